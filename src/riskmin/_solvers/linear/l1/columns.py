"""A design's columns in column-major order, which is how coordinate descent and a working set read them.

Methods that end in `_ns` estimate a time in nanoseconds. The solvers choose by these, and never by the clock.
"""

import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import fill, fma, item, load, put, store, total, width
from riskmin._runtime.types import Array, Indices, Indices32, Matrix, Vector
from riskmin._spaces.design import Design, SparseDesign
from riskmin._spaces.design.design import fold, row_blocks

#: The nanoseconds of one multiplication and addition in a matrix product or a factorisation.
NS_PER_BLAS_TERM = 0.06
NS_PER_DENSE_ENTRY = 0.4
_NS_PER_SPARSE_ENTRY = 1.2
# The entries that compiled code may read between two checks for an interrupt.
_ENTRIES_PER_CALL = 10**8


class ColumnMajor(NamedTuple):
    """A matrix whose column j has `lengths[j]` entries from `starts[j]` on. A dense one has no `rows`."""

    starts: Indices
    lengths: Indices
    rows: Indices32
    values: Vector


class ColumnStore(ABC):
    """Products with some of a design's columns, which must have been loaded."""

    matrix: ColumnMajor

    def __init__(self, design: Design) -> None:
        self.design = design

    @staticmethod
    def of(design: Design) -> "ColumnStore":
        return SparseColumnStore(design) if isinstance(design, SparseDesign) else DenseColumnStore(design)

    def load(self, columns: Indices) -> None:  # noqa: B027
        """Make sure that `matrix` holds these columns, which are distinct."""

    def times(self, columns: Indices, coef: Vector, out: Vector) -> None:
        """Add A[:, columns] @ coef to `out`."""
        _add_columns(self.matrix, columns, coef, out)

    def transposed_times(self, columns: Indices, values: Vector, out: Vector) -> None:
        """Write A[:, columns]' values to `out`."""
        _dot_columns(self.matrix, columns, values, out)

    @abstractmethod
    def cross_products(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """A[:, left]' diag(weights) A[:, right]. It takes half the time if `left is right`. No weight is negative."""

    @abstractmethod
    def between_parts(self, columns: Indices, parts: list[slice], factors: Matrix) -> Matrix:
        """B'B but for its diagonal blocks, where B is A[:, columns] with each part times its row of `factors`."""

    @abstractmethod
    def product_ns(self, columns: Indices) -> float:
        """The time to read these columns once."""

    @abstractmethod
    def gram_ns(self, columns: Indices) -> float:
        """The time of the `cross_products` of these columns with themselves."""


class DenseColumnStore(ColumnStore):
    """Each column is copied when it is first loaded. Memory that is reserved for the others is never touched."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        n_rows, n_columns = design.shape
        self._copies = np.empty((n_columns, n_rows))
        self._slots = np.full(n_columns, -1)
        self._n_loaded = 0
        starts = np.zeros(n_columns, np.intp)
        self.matrix = ColumnMajor(starts, np.full(n_columns, n_rows), np.empty(0, np.int32), self._copies.ravel())

    def load(self, columns: Indices) -> None:
        missing = columns[self._slots[columns] < 0]
        if not len(missing):
            return
        slots = self._n_loaded + np.arange(len(missing))
        self.design.copy_columns(missing, self._copies[self._n_loaded : self._n_loaded + len(missing)])
        self._slots[missing] = slots
        self.matrix.starts[missing] = slots * self.design.shape[0]
        self._n_loaded += len(missing)

    def cross_products(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        roots = np.sqrt(weights)

        def scaled(columns: Indices, rows: slice) -> Matrix:
            block = self._copies[self._slots[columns], rows]
            block *= roots[rows]
            return block

        def term(rows: slice) -> Matrix:
            block = scaled(left, rows)
            return block @ (block if left is right else scaled(right, rows)).T

        return self._sum_over_rows(term, max(len(left), len(right)))

    def between_parts(self, columns: Indices, parts: list[slice], factors: Matrix) -> Matrix:
        def term(rows: slice) -> Matrix:
            block = self._copies[self._slots[columns], rows]
            for part, own in zip(parts, factors, strict=True):
                block[part] *= own[rows]
            return block @ block.T

        return self._sum_over_rows(term, len(columns))

    def _sum_over_rows(self, term: Callable[[slice], Matrix], order: int) -> Matrix:
        blocks = row_blocks(self.design.shape[0], order, min_rows=1024)
        return fold(term, operator.iadd, blocks, self.design.workers, 2 if order > 256 else None)

    def product_ns(self, columns: Indices) -> float:
        return NS_PER_DENSE_ENTRY * len(columns) * self.design.shape[0]

    def gram_ns(self, columns: Indices) -> float:
        return NS_PER_BLAS_TERM * self.design.shape[0] * len(columns) ** 2 / 2 + 3 * self.product_ns(columns)


class SparseColumnStore(ColumnStore):
    def __init__(self, design: SparseDesign) -> None:
        super().__init__(design)
        matrix = design.by_column
        bounds = matrix.indptr.astype(np.intp)
        rows = matrix.indices.astype(np.int32, copy=False)
        self.matrix = ColumnMajor(bounds[:-1], np.diff(bounds), rows, matrix.data)

    def cross_products(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        products = self._with_shorter(left, right, weights)
        return products + (products if left is right else self._with_shorter(right, left, weights)).T

    def between_parts(self, columns: Indices, parts: list[slice], factors: Matrix) -> Matrix:
        products = np.zeros((len(columns), len(columns)))
        used = [(part, own) for part, own in zip(parts, factors, strict=True) if part.stop > part.start]
        for (first, of_first), (second, of_second) in itertools.combinations(used, 2):
            products[first, second] = self.cross_products(columns[first], columns[second], of_first * of_second)
        return products + products.T

    def _with_shorter(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        products = np.zeros((len(left), len(right)))
        spread = np.zeros(len(weights))
        n_at_once = _ENTRIES_PER_CALL // (int(self.matrix.lengths[right].sum()) + 1) + 1
        for start in range(0, len(left), n_at_once):
            self.design.workers.checkpoint()
            some = slice(start, start + n_at_once)
            _multiply_by_shorter(self.matrix, left[some], right, weights, spread, products[some])
        return products

    def product_ns(self, columns: Indices) -> float:
        return _NS_PER_SPARSE_ENTRY * float(self.matrix.lengths[columns].sum())

    def gram_ns(self, columns: Indices) -> float:
        lengths = np.sort(self.matrix.lengths[columns])
        return _NS_PER_SPARSE_ENTRY / 2 * float(lengths @ np.arange(len(lengths) + 3.0, 3, -1)) + 5 * len(columns) ** 2


@jit
def _add_columns(matrix: ColumnMajor, columns: Indices, coef: Vector, out: Vector) -> None:
    for j in range(len(columns)):
        if coef[j] != 0:
            add_column(coef[j], matrix, columns[j], out)


@jit
def _dot_columns(matrix: ColumnMajor, columns: Indices, values: Vector, out: Vector) -> None:
    for j in range(len(columns)):
        out[j] = dot_column(matrix, columns[j], values)


@jit
def _multiply_by_shorter(
    matrix: ColumnMajor, left: Indices, right: Indices, weights: Vector, spread: Vector, products: Matrix
) -> None:
    """Each sparse column's weighted product with those that have fewer entries, and half of that with itself.

    The longer of two is spread into a dense vector, which is 0 before and after, and only the shorter is read.
    """
    for a in range(len(left)):
        longer = left[a]
        add_weighted_column(1.0, matrix, longer, weights, spread)
        for b in range(len(right)):
            shorter = right[b]
            lead = matrix.lengths[longer] - matrix.lengths[shorter]
            if lead > 0 or (lead == 0 and longer >= shorter):
                products[a, b] = dot_column(matrix, shorter, spread) * (0.5 if longer == shorter else 1.0)
        for entry in range(matrix.starts[longer], matrix.starts[longer] + matrix.lengths[longer]):
            put(spread, item(matrix.rows, entry), 0.0)


@helper
def dot_column(matrix: ColumnMajor, column: int, x: Vector) -> float:
    """The product of a column with x."""
    start = matrix.starts[column]
    length = matrix.lengths[column]
    values = matrix.values
    if len(matrix.rows) == 0:
        n_packed = length - length % width(x, 4)
        sums = fill(x, 0.0, 4)
        for i in range(0, n_packed, width(x, 4)):
            sums = fma(load(values, start + i, 4), load(x, i, 4), sums)
        result = total(sums)
        for i in range(n_packed, length):
            result += item(values, start + i) * item(x, i)
        return result

    # With two sums, an addition need not wait for the last one.
    odd = item(values, start) * item(x, item(matrix.rows, start)) if length % 2 else 0.0
    even = 0.0
    for entry in range(start + length % 2, start + length, 2):
        even += item(values, entry) * item(x, item(matrix.rows, entry))
        odd += item(values, entry + 1) * item(x, item(matrix.rows, entry + 1))
    return even + odd


@helper
def add_column(factor: float, matrix: ColumnMajor, column: int, x: Vector) -> None:
    """x += factor * column."""
    start = matrix.starts[column]
    if len(matrix.rows) == 0:
        add_dense(factor, matrix.values, start, x)
        return
    for entry in range(start, start + matrix.lengths[column]):
        i = item(matrix.rows, entry)
        put(x, i, item(x, i) + factor * item(matrix.values, entry))


@helper
def add_weighted_column(factor: float, matrix: ColumnMajor, column: int, weights: Vector, x: Vector) -> None:
    """x += factor * weights * column."""
    start = matrix.starts[column]
    values = matrix.values
    if len(matrix.rows) == 0:
        n_packed = len(x) - len(x) % width(x, 2)
        for i in range(0, n_packed, width(x, 2)):
            store(x, i, fma(factor * load(weights, i, 2), load(values, start + i, 2), load(x, i, 2)))
        for i in range(n_packed, len(x)):
            put(x, i, item(x, i) + factor * item(weights, i) * item(values, start + i))
        return
    for entry in range(start, start + matrix.lengths[column]):
        i = item(matrix.rows, entry)
        put(x, i, item(x, i) + factor * item(weights, i) * item(values, entry))


@helper
def add_dense(factor: float, values: Array, start: int, x: Vector) -> None:
    """x += factor * values.flat[start : start + len(x)]."""
    n_packed = len(x) - len(x) % width(x, 2)
    for i in range(0, n_packed, width(x, 2)):
        store(x, i, fma(factor, load(values, start + i, 2), load(x, i, 2)))
    for i in range(n_packed, len(x)):
        put(x, i, item(x, i) + factor * item(values, start + i))
