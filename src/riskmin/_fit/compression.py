"""A kernel expansion on fewer vectors, and its distance from the original in the kernel's Hilbert space."""

import functools
from typing import NamedTuple

import numpy as np

from riskmin._fit.multiclass import pair_numbers
from riskmin._fit.predictors import KernelPredictor
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.rows import as_dense, copy_rows, count_rows, take
from riskmin._runtime.types import Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.reduced_set.descent import moves_of_centres
from riskmin._solvers.reduced_set.ridge import solve_with_ridge
from riskmin._solvers.reduced_set.selection import forward_selection
from riskmin._spaces.gram import KernelEvaluator, bind_kept
from riskmin.kernels import Gaussian

_CANDIDATES_PER_VECTOR = 4
_ROWS_PER_VECTOR = 16
_MIN_ROWS = 8000
_BAND_ROWS = 1024
# The weight of the squared distance in the Hilbert space, in rows. It decides the function where there are none.
_DISTANCE_WEIGHT = 0.01
_RIDGE = 1e-11
# The most numbers in the Cholesky factor of a search for a tolerance.
_MAX_FACTOR_ENTRIES = 5 * 10**8
# The descent's steps are this over a power of the number of vectors. For a twentieth, they then take about two fits.
_STEP_BUDGET = 120_000
_STEP_POWER = 1.25
_MIN_STEPS = 10
_MAX_STEPS = 200
_MAX_MOVED_FEATURES = 1000
# Vectors stay where they are if the error is already this share of the scores' spread.
_SMALL_ERROR = 0.01
# Vectors that differ from their median in at most this share of their entries are quick to score, and are kept so.
_SPARSE = 1 / 3


class Compressed(NamedTuple):
    predictor: KernelPredictor
    #: For each output, a bound on the distance between the two functions.
    distances: Vector


class _Fit(NamedTuple):
    vectors: Rows
    coef: Matrix
    #: The original functions' values at the vectors.
    products: Matrix
    #: The weighted mean squared error on the rows.
    error: float


class Compressor:
    """The functions of a kernel predictor, without their intercepts, which no compression changes."""

    def __init__(self, predictor: KernelPredictor, workers: Workers) -> None:
        self._predictor = predictor
        self._workers = workers
        self._n_vectors = len(predictor.support.support)

    @functools.cached_property
    def _evaluator(self) -> KernelEvaluator:
        return self._bind(self._predictor.vectors)

    @functools.cached_property
    def _diagonal(self) -> Vector:
        return self._evaluator.diagonal(np.arange(self._n_vectors))

    @functools.cached_property
    def _coef(self) -> Matrix:
        """A row for each support vector, and a column for each output."""
        support = self._predictor.support
        if len(support.counts) == 1:
            return support.coefficients.T
        coef = np.zeros((self._n_vectors, len(self._predictor.intercepts)))
        for pairs, own in zip(pair_numbers(len(support.counts)), support.positions_by_class(), strict=True):
            coef[np.ix_(own, pairs)] = support.coefficients[:, own].T
        return coef

    @functools.cached_property
    def _at_vectors(self) -> Matrix:
        return self._values_at(self._predictor.vectors)

    @functools.cached_property
    def _squared_norms(self) -> Vector:
        return np.einsum("ij,ij->j", self._coef, self._at_vectors)

    def unchanged(self) -> Compressed:
        vectors = copy_rows(self._predictor.vectors, np.arange(self._n_vectors))
        predictor = self._predictor_of(vectors, self._coef.copy())
        return Compressed(predictor, np.zeros(len(predictor.intercepts)))

    def within(self, tol: float) -> Compressed:
        """The projection on the span of as few support vectors as forward selection needs for this distance."""
        if self._n_vectors <= 1:
            return self.unchanged()
        chosen = np.empty(0, np.intp)
        left = self._squared_norms
        for pivots in forward_selection(self._evaluator.block, self._diagonal, self._at_vectors, self._workers):
            remaining = left - pivots.gains.cumsum(axis=0)
            n_needed = np.count_nonzero(remaining.max(axis=1) > (0.999 * tol) ** 2) + 1
            chosen = np.append(chosen, pivots.candidates[:n_needed])
            left = remaining[-1]
            if n_needed <= len(remaining) and len(chosen) < self._n_vectors:
                coef = solve_with_ridge(self._evaluator.block(chosen, chosen), self._at_vectors[chosen], 1e-14)
                found = self._finish(copy_rows(self._predictor.vectors, chosen), coef, self._at_vectors[chosen])
                if found.distances.max() <= tol:
                    return found
            if len(chosen) * self._n_vectors > _MAX_FACTOR_ENTRIES:
                raise ValueError(
                    f"With {len(chosen):,} vectors the distance is still {np.sqrt(left.max()):.3g}, and a search for "
                    "more would take too much memory. Raise tol, or give n_vectors."
                )
        return self.unchanged()

    def to_count(self, n_vectors: int, X: Rows, scores: Matrix, weights: Vector) -> Compressed:
        """The expansion on so many vectors that best fits the predictor's `scores` on some weighted rows."""
        if n_vectors >= self._n_vectors:
            return self.unchanged()
        targets = scores - self._predictor.intercepts
        shares = weights / weights.sum()
        rows, row_weights = _sample(shares, max(_ROWS_PER_VECTOR * n_vectors, _MIN_ROWS))
        fit = functools.partial(self._fit, X=take(X, rows), targets=targets[rows], weights=row_weights)
        best = fit(copy_rows(self._predictor.vectors, self._select(n_vectors)))
        variance = shares @ np.square(targets - shares @ targets).mean(axis=1)
        if (
            best.error > _SMALL_ERROR**2 * variance
            and (moved := self._moved(best.vectors, X, targets, shares)) is not None
        ):
            best = min(best, fit(moved), key=lambda found: found.error)
        return self._finish(best.vectors, best.coef, best.products)

    def _select(self, n_vectors: int) -> Indices:
        """Support vectors whose span is near the functions, from a sample of those with large coefficients."""
        sizes = np.linalg.norm(self._coef, axis=1) * np.sqrt(self._diagonal)
        priorities = sizes / np.random.default_rng(0).exponential(size=len(sizes))
        pool = np.sort(np.argsort(-priorities)[: max(_CANDIDATES_PER_VECTOR * n_vectors, 500)])

        def gram(rows: Indices, columns: Indices) -> Matrix:
            return self._evaluator.block(pool[rows], pool[columns])

        chosen = np.empty(0, np.intp)
        for pivots in forward_selection(gram, self._diagonal[pool], self._at_vectors[pool], self._workers):
            chosen = np.append(chosen, pivots.candidates)
            if len(chosen) >= n_vectors:
                break
        return pool[chosen[:n_vectors]] if len(chosen) else pool[:1]

    def _fit(self, vectors: Rows, X: Rows, targets: Matrix, weights: Vector) -> _Fit:
        """Minimise the weighted squared error, plus a little of the squared distance from the original functions."""
        evaluator = self._bind(vectors)
        against_rows = evaluator.against(X)
        columns = np.arange(count_rows(vectors))
        roots = np.sqrt(weights)[:, None]

        def normal_equations(rows: Indices) -> Matrix:
            values = against_rows.block(rows, columns) * roots[rows]
            return np.hstack([values.T @ values, values.T @ (targets[rows] * roots[rows])])

        bands = np.array_split(np.arange(len(weights)), 2 * min(-(-len(weights) // (2 * _BAND_ROWS)), 8))
        sums = functools.reduce(np.add, self._workers.map(normal_equations, [band for band in bands if len(band)]))
        gram, right = np.hsplit(sums, [len(columns)])
        products = self._values_at(vectors)
        penalty = _DISTANCE_WEIGHT / len(weights) * self._diagonal.mean()
        coef = solve_with_ridge(gram + penalty * evaluator.block(columns, columns), right + penalty * products, _RIDGE)
        error = np.sum(np.square(targets * roots)) + np.sum(coef * (gram @ coef - 2 * right))
        return _Fit(vectors, coef, products, float(error) / coef.shape[1])

    def _moved(self, vectors: Rows, X: Rows, targets: Matrix, shares: Vector) -> Matrix | None:
        """Better vectors, which need not be rows. It is None unless the kernel is Gaussian and X has enough rows."""
        kernel = self._predictor.kernel
        n_vectors = count_rows(vectors)
        n_steps = min(int(_STEP_BUDGET / n_vectors**_STEP_POWER), _MAX_STEPS)
        if type(kernel) is not Gaussian or n_steps < _MIN_STEPS or X.shape[1] > _MAX_MOVED_FEATURES:
            return None
        if X.shape[0] < _ROWS_PER_VECTOR * n_vectors // 2 or not kernel._rate.all():
            return None
        rows, shares = _sample(shares, 10**7 // X.shape[1])
        vectors, X = as_dense(vectors), as_dense(X[rows])
        centre = np.sort(vectors, axis=0)[n_vectors // 2]
        scale = np.sqrt(kernel._rate)
        is_free = vectors != centre
        is_free |= is_free.mean() > _SPARSE
        centres, X = (((own - centre) * scale).clip(-1e6, 1e6) for own in (vectors, X))
        return vectors + moves_of_centres(centres, X, targets[rows], shares, is_free, n_steps, self._workers) / scale

    def _finish(self, vectors: Rows, coef: Matrix, products: Matrix) -> Compressed:
        """|f - g|^2 = |f|^2 - 2 <f, g> + |g|^2, with an allowance for the rounding of those three sums."""
        columns = np.arange(len(coef))
        gram = self._bind(vectors).block(columns, columns)
        squares = self._squared_norms + np.einsum("ij,ij->j", coef, gram @ coef - 2 * products)
        sizes = np.sqrt(self._diagonal) @ np.abs(self._coef) + np.sqrt(gram.diagonal()) @ np.abs(coef)
        distances = np.sqrt(squares.clip(min=0) + np.finfo(np.float64).eps * sizes**2)
        return Compressed(self._predictor_of(vectors, coef), distances)

    def _predictor_of(self, vectors: Rows, coef: Matrix) -> KernelPredictor:
        support = SupportVectors.of_outputs(np.arange(len(coef)), np.ascontiguousarray(coef.T))
        return KernelPredictor(self._predictor.kernel, vectors, support, self._predictor.intercepts.copy())

    def _bind(self, vectors: Rows) -> KernelEvaluator:
        return bind_kept(self._predictor.kernel, vectors, np.arange(count_rows(vectors)))

    def _values_at(self, X: Rows) -> Matrix:
        return self._predictor.scores(X, self._workers) - self._predictor.intercepts


def _sample(shares: Vector, n_rows: int) -> tuple[Indices, Vector]:
    """A priority sample of up to so many distinct rows, and weights that sum to 1 and stand for the shares of all."""
    if len(shares) <= n_rows:
        return np.arange(len(shares)), shares
    priorities = shares / (1 - np.random.default_rng(0).random(len(shares)))
    order = np.argpartition(-priorities, n_rows)
    rows = np.sort(order[:n_rows])
    weights = np.maximum(shares[rows], priorities[order[n_rows]])
    return rows, weights / weights.sum()
