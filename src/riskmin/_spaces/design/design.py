"""The design matrix A of a linear model, which is read a block of rows at a time."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.columns import dense_rows

T = TypeVar("T")

# The entries of a block that stays in the CPU's cache while it is worked on.
_BLOCK_ENTRIES = 2**16
# With fewer entries than this, a product is one call of BLAS.
_MIN_BLOCKED_ENTRIES = 64 * _BLOCK_ENTRIES
_MAX_TASKS = 16


def row_blocks(n_rows: int, n_columns: int, min_rows: int = 1) -> list[slice]:
    """Split the rows into blocks that fit in the cache. There is always at least one block, which may be empty."""
    step = max(_BLOCK_ENTRIES // max(n_columns, 1), min_rows)
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]


def fold(
    term: Callable[[Any], T],
    combine: Callable[[T, T], T],
    blocks: list[Any],
    workers: Workers,
    max_tasks: int | None = None,
) -> T:
    """Map `term` over the blocks and reduce by `combine`, in an order that does not depend on the number of threads.

    Each task holds a result until the end. By default there is a task for each eight blocks.
    """

    def interruptible_term(block: Any) -> T:
        workers.checkpoint()
        return term(block)

    n_blocks = len(blocks)
    if n_blocks == 1:
        return interruptible_term(blocks[0])
    n_tasks = min(max_tasks or max(n_blocks // 8, 1), n_blocks, _MAX_TASKS)
    results: dict[int, T] = {}

    def run(task: int) -> None:
        start, stop = n_blocks * task // n_tasks, n_blocks * (task + 1) // n_tasks
        results[task] = functools.reduce(combine, map(interruptible_term, blocks[start:stop]))

    workers.share(run, range(n_tasks))
    return functools.reduce(combine, (results.pop(task) for task in range(n_tasks)))


class Design(ABC):
    """A matrix A, with the products that linear solvers need.

    Coefficients and the rows' values lie along the last axis, so several models go through at once.
    """

    shape: tuple[int, int]
    workers: Workers
    #: Whether rows are expensive to compute, while products are cheap. Such a design has a `sketch`.
    is_streamed = False
    #: The order up to which a Hessian is worth factorising at each step, where that is above the solvers' own limit.
    max_factor_order = 0

    @abstractmethod
    def block(self, rows: slice | Indices) -> Matrix:
        """Some rows, dense and C-ordered. The caller must not change them."""

    @property
    def size(self) -> int:
        """The number of entries that a product reads."""
        return self.shape[0] * self.shape[1]

    def fold(self, term: Callable[[slice], T], combine: Callable[[T, T], T] = operator.add, min_rows: int = 1) -> T:
        """Map `term` over the blocks of rows, and reduce by `combine`."""
        return fold(term, combine, row_blocks(*self.shape, min_rows), self.workers)

    def for_each_block(self, action: Callable[[slice], object], min_rows: int = 1) -> None:
        """Call `action` on each block of rows, in parallel."""
        self.fold(action, lambda first, second: None, min_rows)

    def take(self, rows: Indices) -> "Design":
        """The design of some of the rows."""
        return DenseDesign(self.block(rows), self.workers)

    def select(self, columns: Indices) -> "Design":
        """The design of some of the columns."""
        return DenseDesign(self.block(slice(None)).take(columns, axis=1), self.workers)

    def copy_columns(self, columns: Indices, out: Matrix) -> None:
        """Write some of the columns, given in rising order, to the rows of `out`."""

        def write(rows: slice) -> None:
            out[:, rows] = self._block_of_columns(rows, columns).T

        self.for_each_block(write, min_rows=64)

    def _block_of_columns(self, rows: slice, columns: Indices) -> Matrix:
        return self.block(rows).take(columns, axis=1)

    def append_rows(self, rows: Any) -> "Design":
        """A new design with more rows, dense or sparse, under these."""
        return DenseDesign(np.vstack([self.block(slice(None)), dense_rows(rows, slice(None))]), self.workers)

    def times(self, w: Array) -> Array:
        """A w."""
        result = np.empty((*w.shape[:-1], self.shape[0]))

        def write(rows: slice) -> None:
            result[..., rows] = w @ self.block(rows).T

        self.for_each_block(write, min_rows=16)
        return result

    def transposed_times(self, values: Array) -> Array:
        """A' values."""
        return self.fold(lambda rows: values[..., rows] @ self.block(rows), min_rows=16)

    def abs_times(self, w: Array) -> Array:
        """|A| |w|, which bounds the rounding error of `times`."""
        return np.concatenate([np.abs(w) @ np.abs(self.block(rows)).T for rows in row_blocks(*self.shape)], axis=-1)

    def abs_transposed_times(self, values: Array) -> Array:
        """|A|' |values|, which bounds the rounding error of `transposed_times`."""
        return self.fold(lambda rows: np.abs(values[..., rows]) @ np.abs(self.block(rows)))

    def weighted_block(self, rows: slice, weights: Vector) -> Matrix:
        """Some rows, times the square roots of their weights."""
        if (weights[rows] == 1).all():
            return self.block(rows)
        return self.block(rows) * np.sqrt(weights[rows])[:, None]

    def gram(self, weights: Vector) -> Matrix:
        """A' diag(weights) A."""

        def term(rows: slice) -> Matrix:
            block = self.weighted_block(rows, weights)
            return block.T @ block

        n_rows, n_columns = self.shape
        quarter = (n_rows + 3) // 4
        blocks = row_blocks(n_rows, n_columns, min_rows=min(n_columns, 1024, max(quarter, 128)))
        # With many columns, one block is enough work for a task, and a task's result is large.
        max_tasks = max(2**23 // n_columns**2, 2) if n_columns > 256 else None
        return fold(term, operator.iadd, blocks, self.workers, max_tasks)

    def gram_diagonal(self, weights: Array) -> Array:
        """The diagonal of `gram`."""
        return self.fold(lambda rows: weights[..., rows] @ np.square(self.block(rows)))

    def row_gram(self, weights: Vector) -> Matrix:
        """A diag(weights) A'."""
        block = self.block(slice(None)) * np.sqrt(weights)
        return block @ block.T

    def sketch(self, weights: Vector) -> "Design":
        """A short matrix B, with B'B near enough to `gram(weights)` to precondition it."""
        raise NotImplementedError


class DenseDesign(Design):
    """A design that is a dense array in memory."""

    def __init__(self, matrix: Matrix, workers: Workers) -> None:
        self.matrix = matrix
        self.workers = workers
        self.shape = (matrix.shape[0], matrix.shape[1])

    def block(self, rows: slice | Indices) -> Matrix:
        return self.matrix[rows] if isinstance(rows, slice) else self.matrix.take(rows, axis=0)

    def take(self, rows: Indices) -> Design:
        design = super().take(rows)
        design.max_factor_order = self.max_factor_order
        return design

    def times(self, w: Array) -> Array:
        return w @ self.matrix.T if self.size < _MIN_BLOCKED_ENTRIES else super().times(w)

    def transposed_times(self, values: Array) -> Array:
        return values @ self.matrix if self.size < _MIN_BLOCKED_ENTRIES else super().transposed_times(values)
