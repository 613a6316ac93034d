"""The kernel matrix of one problem."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import lanes
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram.column_cache import COLUMN_MULTIPLE, ColumnCache, multiply_columns
from riskmin._spaces.gram.epilogue import TILE_LINES
from riskmin._spaces.gram.evaluator import TILE, KernelEvaluator
from riskmin._spaces.gram.inspection import seems_definite
from riskmin._spaces.gram.matrix import MatrixEvaluator
from riskmin._spaces.gram.row_cache import RowCache, padded_size
from riskmin._spaces.gram.score_cache import ScoreCache
from riskmin._spaces.gram.tiling import fill, product, square_block, symmetric_product

if TYPE_CHECKING:
    from riskmin._spaces.gram.cuda.evaluator import ResidentKernel

# Screening saves nothing on a float64 pass that is quicker than its own work, in all and for each row.
_SCREENING_NS = 1e6
_SCREENING_ROW_NS = 150
# Float32 scores are trusted while the errors that are seen stay below this share of their bound.
_TRUSTED_SHARE = 0.25
# So many rows, evenly spread, are always scored in both precisions.
_N_SPOT_CHECKS = 64
# A float64 score is computed afresh once its updates have left so many times the rounding error that this would.
_MAX_DRIFT = 4.0
# The share of a column cache that is reserved at first. Most use little more, so several problems can run at once.
_FIRST_RESERVATION = 0.2
# The time to read a cached value.
_READ_NS = 0.25


class Gram:
    """The kernel matrix K of some of an evaluator's points, numbered from 0.

    It serves blocks and products, spread over threads, and is never held whole. What it keeps is the latest *scores*,
    K @ coefficients: exact ones in float64, and estimates from float32 values.
    """

    def __init__(self, evaluator: KernelEvaluator, points: Indices, workers: Workers) -> None:
        self.evaluator = evaluator
        self.points = points
        self.workers = workers
        self.diagonal = evaluator.diagonal(points)
        if not np.isfinite(self.diagonal).all():
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or the degree.")
        self._all_rows = np.arange(len(points))
        self._exact = ScoreCache(len(points))

    @functools.cached_property
    def _estimates(self) -> ScoreCache:
        return ScoreCache(len(self))

    @functools.cached_property
    def _float32_error_bounds(self) -> Vector:
        return self.evaluator.float32_error_bound(self.points)

    @functools.cached_property
    def _rows_are_points(self) -> bool:
        return np.array_equal(self.points, self._all_rows)

    def __len__(self) -> int:
        return len(self.points)

    def subset(self, rows: Indices) -> "Gram":
        return Gram(self.evaluator, self.points[rows], self.workers)

    def stored(self) -> "Gram":
        """The same matrix, computed once and held whole in float64."""
        evaluator = MatrixEvaluator.storing(self.block(self._all_rows, np.float64), self.evaluator)
        return Gram(evaluator, self._all_rows, self.workers)

    # What a solver may know of the kernel. `KernelEvaluator` describes each.

    @property
    def positive_definite(self) -> bool:
        return self.evaluator.positive_definite

    @property
    def has_float32(self) -> bool:
        return self.evaluator.has_float32

    @property
    def ns_per_value(self) -> float:
        return self.evaluator.ns_per_value

    @property
    def min_columns(self) -> int:
        return self.evaluator.min_columns

    @property
    def stored_bytes(self) -> int:
        return self.evaluator.stored_bytes

    @property
    def has_resident_form(self) -> bool:
        return self.evaluator.has_resident_form

    def resident(self) -> "ResidentKernel":
        return self.evaluator.resident()

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        return self.evaluator.product_ns(n_rows, n_columns)

    def row_cache_limit(self) -> int:
        return self.evaluator.row_cache_limit()

    def seems_definite(self) -> bool:
        """Whether the kernel is known to be positive definite, or a sample of the rows does not refute it."""
        return seems_definite(self.evaluator, self.points)

    # Blocks and products, computed afresh.

    def block(self, rows: Indices, dtype: type) -> Array:
        """K[rows, rows], with further finite columns that pad each row to a multiple of two vector registers."""
        n_padded = len(rows) + -len(rows) % lanes(dtype, 2)
        padded = rows.take(np.arange(n_padded), mode="clip")
        return square_block(self.evaluator, self.points[padded], len(rows), dtype, self.workers)

    def product(self, rows: Indices, columns: Indices, coefficients: Vector, dtype: type) -> Vector:
        """K[rows, columns] @ coefficients, from kernel values of type `dtype`."""
        # Scaling keeps the coefficients in float32's range.
        scale = np.abs(coefficients).max(initial=1e-300) if dtype == np.float32 else 1.0
        scaled: Array = (coefficients / scale).astype(dtype)[None, :]
        if not self._rows_are_points:
            rows, columns = self.points[rows], self.points[columns]
        out = product(self.evaluator, rows, columns, scaled, self.workers)[:, 0]
        out *= scale
        return out

    def float32_product(self, rows: Indices, columns: Indices, coefficients: Vector) -> tuple[Vector, float]:
        """`product` in float32, and the scale of its rounding error."""
        return self.product(rows, columns, coefficients, np.float32), _error_scale(self.diagonal[columns], coefficients)

    def times(self, coefficients: Matrix, rows: Indices | None = None) -> Matrix:
        """K[rows] @ each row of the coefficients, in float64."""
        if rows is None and len(coefficients) == 1:
            self._exact = ScoreCache(len(self))
            return self.scores(coefficients[0])[None, :]
        columns = np.flatnonzero(coefficients.any(axis=0))
        points = self.points if rows is None else self.points[rows]
        return product(self.evaluator, points, self.points[columns], coefficients[:, columns], self.workers).T.copy()

    # Caches of float32 values, for compiled SMO.

    def row_cache(self, rows: Indices) -> RowCache | None:
        """An empty cache of K[rows, rows], for up to `row_cache_limit` rows, or None if a point is too far out."""
        padded = rows.take(np.arange(padded_size(len(rows), np.float32)), mode="clip")
        point_set = self.evaluator.point_set(self.points[padded], np.float32)
        return RowCache.of_points(point_set, self.diagonal[rows]) if point_set.are_near().all() else None

    @contextlib.contextmanager
    def column_cache(self, capacity: int) -> Iterator[ColumnCache]:
        """An empty cache for so many columns and their square block. It reserves working memory as it fills."""
        with self.workers.reserve(self._column_bytes(int(_FIRST_RESERVATION * capacity), capacity)):
            yield ColumnCache.empty(len(self), capacity)

    def _column_bytes(self, n_columns: int, capacity: int) -> int:
        return 4 * n_columns * (len(self) + capacity)

    def fill_columns(self, cache: ColumnCache, start: int, stop: int) -> None:
        """Compute `cache.columns[start:stop]` as one chunk."""
        self.workers.extend_reservation(self._column_bytes(stop, len(cache.columns)))
        columns = self.points[cache.columns[start:stop]]
        fill(self.evaluator, self.points, columns, cache.add_chunk(start, stop), self.workers)

    def multiply_columns(self, cache: ColumnCache, coefficients: Vector, out: Vector) -> None:
        """Write the product of the first cached columns and their coefficients to `out`."""
        scale = np.abs(coefficients).max(initial=1e-300)  # It keeps them in float32's range.
        scaled = (coefficients / scale).astype(np.float32)
        tasks = self.workers.tasks(_READ_NS * len(out) * len(scaled), len(out) // TILE)
        multiply_columns(tasks, cache, scaled, scale, out)

    # Scores, which cost time only for the coefficients that have changed since the last call.

    def scores(self, coefficients: Vector) -> Vector:
        """K @ coefficients in float64."""
        self._update_exact(coefficients, self._all_rows)
        return self._exact.scores.copy()

    def squared_norm(self, coefficients: Vector) -> float:
        """|f|^2 = coefficients' K coefficients, in float64."""
        support = np.flatnonzero(coefficients != 0)
        self._update_exact(coefficients, support)
        return float(coefficients[support] @ self._exact.scores[support])

    def estimated_scores(
        self, coefficients: Vector, rows: Indices | None = None, moved: Indices | None = None
    ) -> Vector:
        """K @ coefficients from float32 values. It is valid for these rows, given in order, and until the next call.

        A caller that knows which coefficients have `moved` since the last call can spare it a search for them.
        """
        self._estimates.update(coefficients, self._all_rows if rows is None else rows, self.float32_product, moved)
        return self._estimates.scores

    def screened_scores(self, coefficients: Vector, may_matter: Callable[[Vector, Vector], Array]) -> Vector:
        """K @ coefficients in float64, but for estimates in some rows that have no coefficient and cannot matter.

        `may_matter(scores, error_bounds)` marks the rows that might, were each score off by up to its bound.
        """
        if not self._is_worth_screening(coefficients):
            return self.scores(coefficients)
        is_exact = self._exact.is_current(coefficients)
        if is_exact.all():
            return self.scores(coefficients)

        needs_exact = is_exact | (coefficients != 0)
        needs_estimate = ~needs_exact
        spot_checks = slice(None, None, -(-len(self) // _N_SPOT_CHECKS))
        needs_exact[spot_checks] = needs_estimate[spot_checks] = True
        self.estimated_scores(coefficients, np.flatnonzero(needs_estimate))

        estimates = self._estimates
        unit_bounds = self._float32_error_bounds
        if self._replace_estimates(coefficients, np.flatnonzero(needs_exact), unit_bounds):
            is_in_doubt = ~needs_exact & may_matter(estimates.scores, unit_bounds * estimates.error_scale)
            self._replace_estimates(coefficients, np.flatnonzero(is_in_doubt), unit_bounds)
        return estimates.scores.copy()

    def store_estimates(self, coefficients: Vector, scores: Vector, n_columns: int) -> None:
        """Keep the `scores` that have just been computed from so many columns of a `ColumnCache`."""
        if self._is_worth_screening(coefficients):  # otherwise they are about as quick to compute again
            relative_sum_length = max(n_columns / COLUMN_MULTIPLE / TILE_LINES, 1.0)
            error_scale = relative_sum_length * _error_scale(self.diagonal, coefficients)
            self._estimates.store(coefficients, self._all_rows, scores, error_scale)

    def add_to_estimates(self, old: Vector, new: Vector, rows: Indices, change: Vector, error_scale: float) -> None:
        """Take from elsewhere the float32 `change` in some rows' scores, between `old` and `new` coefficients."""
        self._estimates.add(old, new, rows, change, error_scale)

    def rescale(self, factor: float, old: Vector, new: Vector) -> None:
        """Carry the known scores over to `new` coefficients, which are `factor` times the `old` to within rounding."""
        self._exact.rescale(factor, old, new)
        self._estimates.rescale(factor, old, new)

    # Rounding errors.

    def error_gain(self, columns: Indices | slice, coefficients: Vector) -> float:
        """A product's error for each unit of relative error in the kernel values. Errors add like a random walk."""
        error_scale, largest_diagonal = _error_scale_and_diagonal(self.diagonal[columns], coefficients)
        return error_scale * math.sqrt(largest_diagonal)

    def rounding(self, coefficients: Vector, scores: Vector, intercept: float) -> float:
        """A generous estimate of float64's rounding error in `scores + intercept`."""
        return 2.0**-50 * (self.error_gain(slice(None), coefficients) + float(np.abs(scores).max()) + abs(intercept))

    def _is_worth_screening(self, coefficients: Vector) -> bool:
        n_support = int(np.count_nonzero(coefficients))
        own_ns = max(_SCREENING_NS, _SCREENING_ROW_NS * len(self))
        return self.evaluator.has_error_bound and self.product_ns(len(self) - n_support, n_support) > own_ns

    def _replace_estimates(self, coefficients: Vector, rows: Indices, unit_bounds: Vector) -> bool:
        """Replace some rows' estimates by exact scores, and return whether the error bounds held.

        The bounds are statistical, so every row that is known both ways puts them to the test. If they fail, every
        estimate is replaced.
        """
        exact = self._exact
        estimates = self._estimates
        self._update_exact(coefficients, rows)
        known = rows[estimates.is_current(coefficients)[rows] & (estimates.error_scale[rows] > 0)]
        errors = np.abs(estimates.scores - exact.scores)[known]
        if (errors <= _TRUSTED_SHARE * (unit_bounds * estimates.error_scale)[known]).all():
            estimates.store(coefficients, rows, exact.scores[rows])
            return True
        estimates.store(coefficients, self._all_rows, self.scores(coefficients))
        return False

    def _update_exact(self, coefficients: Vector, rows: Indices) -> None:
        exact = self._exact
        exact.update(coefficients, rows, self._float64_product)
        # A coefficient that has come and gone leaves its rounding error behind, and an outlier's is huge.
        drifted = rows[exact.error_scale[rows] > _MAX_DRIFT * _error_scale(self.diagonal, coefficients)]
        if len(drifted):
            support = np.flatnonzero(coefficients)
            scores, error_scale = self._float64_product(drifted, support, coefficients[support])
            exact.store(coefficients, drifted, scores, error_scale)

    def _float64_product(self, rows: Indices, columns: Indices, coefficients: Vector) -> tuple[Vector, float]:
        """A product and its error scale. Where the rows include the columns, that square costs half its values."""
        error_scale = _error_scale(self.diagonal[columns], coefficients)
        if len(columns) > 2 * TILE and self.evaluator.gains_from_symmetry:
            is_column = np.zeros(len(self), np.bool_)
            is_column[columns] = True
            in_square = is_column[rows]
            if np.count_nonzero(in_square) == len(columns):
                out = np.empty(len(rows))  # the rows and the columns are both in order
                out[in_square] = symmetric_product(self.evaluator, self.points[columns], coefficients, self.workers)
                out[~in_square] = self.product(rows[~in_square], columns, coefficients, np.float64)
                return out, error_scale
        return self.product(rows, columns, coefficients, np.float64), error_scale


def _error_scale(diagonal: Vector, coefficients: Vector) -> float:
    """sqrt(sum_j K_jj c_j^2), to which the rounding error of K @ c is proportional."""
    return _error_scale_and_diagonal(diagonal, coefficients)[0]


@jit(nogil=False)
def _error_scale_and_diagonal(diagonal: Vector, coefficients: Vector) -> tuple[float, float]:
    """`_error_scale`, computed without overflow, and the largest K_jj that has a coefficient."""
    scale = 1e-300
    largest_diagonal = 0.0
    for j in range(len(diagonal)):
        scale = max(scale, abs(coefficients[j]))
        largest_diagonal = max(largest_diagonal, abs(diagonal[j]) * (coefficients[j] != 0))
    per_scale = 1 / scale
    squares = 0.0
    for j in range(len(diagonal)):
        share = coefficients[j] * per_scale
        squares += share * share * abs(diagonal[j])
    return scale * math.sqrt(squares), largest_diagonal
