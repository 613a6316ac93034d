"""The interface between a kernel's arithmetic and everything that uses it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.types import Array, IndexMatrix, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._spaces.gram.row_cache import PointSet
from riskmin._spaces.gram.row_scorer import Expansion, RowScorer

if TYPE_CHECKING:
    from riskmin._spaces.gram.compiled import CompiledEvaluator
    from riskmin._spaces.gram.cuda.evaluator import ResidentKernel

#: The side of a square tile of kernel values that is held in memory. It should stay in the L2 cache.
TILE = 256
# The rows of `summed_blocks` that are summed at a time.
_STRIP_ROWS = 64


class KernelEvaluator(ABC):
    """An evaluator of k(row, column) for numbered points, which works in the calling thread.

    The columns are the points that it was bound to. So are the rows, unless it came from `against`.
    Each method may be called from several threads at once.
    """

    #: Roughly the time that one float64 value of a block takes. It sizes tasks and working sets.
    ns_per_value: float
    positive_definite: bool
    #: Whether k(b, a) may stand for k(a, b) in a float64 product.
    symmetric = True
    #: Whether the user's own code or matrix gives the values, which may then be slow, or not a kernel's at all.
    is_user_defined = False
    #: Whether it works on a GPU, and so is given blocks and products whole, to cut up as it sees fit.
    is_on_gpu = False
    #: Whether it has a `resident` form.
    has_resident_form = False

    #: Whether float32 values are cheaper than float64 ones, and in range.
    has_float32 = False
    #: Whether `float32_error_bound` is finite.
    has_error_bound = False
    #: The columns that are computed together in float32, so that fewer take just as long.
    min_columns = 1
    #: A product's columns are cut only at multiples of this number, at which its sums are cut anyway.
    column_multiple = TILE

    #: The bytes of kernel values that it has stored, out of the fit's memory budget.
    stored_bytes = 0
    #: The bytes that its points take in float32. Costly values deserve more cache, so a fit adds these to its budget.
    point_bytes = 0

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        """Write K[rows, columns] to the C-ordered `out`, in its precision."""

    @abstractmethod
    def diagonal(self, points: Indices) -> Vector:
        """Return k(x, x) for some of the bound points."""

    @abstractmethod
    def against(self, queries: Rows) -> "KernelEvaluator":
        """Return an evaluator with the same columns, whose rows are `queries`."""

    def block(self, rows: Indices, columns: Indices, dtype: DTypeLike = np.float64) -> Array:
        """Return K[rows, columns]."""
        out = np.empty((len(rows), len(columns)), dtype)
        self.fill(rows, columns, out)
        return out

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        """Add K[rows, columns] @ coefficients.T to `out`, working in the coefficients' precision."""
        for i, j, tile in self._tiles(rows, columns, coefficients.dtype):
            out[i] += tile @ coefficients[:, j].T

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        """Return K @ right and left @ K for the block K[rows, columns], whose float64 values are computed once."""
        by_row = np.zeros(len(rows))
        by_column = np.zeros(len(columns))
        for i, j, tile in self._tiles(rows, columns, np.float64):
            by_row[i] += tile @ right[j]
            by_column[j] += left[i] @ tile
        return by_row, by_column

    def summed_blocks(self, rows: IndexMatrix, factors: Matrix, columns: Indices) -> Matrix:
        """Return the sum over k of K[rows[k], columns], with its rows multiplied by factors[k]."""
        sums = np.zeros((rows.shape[1], len(columns)))
        for top in range(0, len(sums), _STRIP_ROWS):
            checkpoint()
            strip = slice(top, top + _STRIP_ROWS)
            for own_rows, own_factors in zip(rows[:, strip], factors[:, strip], strict=True):
                values = self.block(own_rows, columns)
                values *= own_factors[:, None]
                sums[strip] += values
        return sums

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        """Roughly the nanoseconds that `multiply` takes."""
        return self.ns_per_value * n_rows * n_columns

    @property
    def gains_from_symmetry(self) -> bool:
        """Whether a square product is quicker from the values on one side of the diagonal."""
        return self.symmetric and bool(self.product_ns(1, 1))

    @property
    def compiled(self) -> "CompiledEvaluator | None":
        """The evaluator whose compiled sweeps are all that this one does, if there is one. Those can use threads."""
        return None

    def float32_error_bound(self, points: Indices) -> Vector:
        """A bound on each row's error in a float32 product K @ c, in units of sqrt(sum_j K_jj c_j^2)."""
        return np.full(len(points), np.inf)

    def row_cache_limit(self) -> int:
        """The most points for which a `RowCache` computes values about as quickly as blocks do. 0 declines it."""
        return 0

    def point_set(self, points: Indices, dtype: type) -> PointSet:
        """Lay out some points for a `RowCache`. It needs a positive `row_cache_limit`."""
        raise NotImplementedError

    def row_scorer(self, expansion: Expansion) -> RowScorer | None:
        """A quicker way to score a few dense rows by an expansion over all the columns, if it has one."""
        return None

    def resident(self) -> "ResidentKernel":
        """The kernel in float32, for a solver that keeps its own arrays on the GPU. It needs `has_resident_form`."""
        raise NotImplementedError

    def _tiles(self, rows: Indices, columns: Indices, dtype: DTypeLike) -> Iterator[tuple[slice, slice, Array]]:
        for top, left in itertools.product(range(0, len(rows), TILE), range(0, len(columns), TILE)):
            i = slice(top, top + TILE)
            j = slice(left, left + TILE)
            yield i, j, self.block(rows[i], columns[j], dtype)
