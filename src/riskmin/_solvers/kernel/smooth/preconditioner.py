"""Approximate inverses of I + S'KS, which get better as the solver spends more on going without.

The best is a Cholesky factor of the matrix itself. Short of that, K is replaced by a low-rank factor L'L, and
Woodbury's identity leaves a system of the factor's size. All work is counted in nanoseconds of one core.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._runtime.lazy_scipy import linalg
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._spaces.design import qr
from riskmin._spaces.design.design import fold
from riskmin._spaces.gram import Gram, PivotedCholesky
from riskmin.losses._smooth import HessianFactor

Operator = Callable[[Matrix], Matrix]

# A system with no more unknowns than this is always factorised.
_ALWAYS_EXACT = 1500
_NS_PER_FLOP = 0.02
_POINTS_PER_TASK = 4096


class _CachedInverse(NamedTuple):
    band: Indices
    hessian_diagonal: Matrix
    inverse: Operator


class Preconditioner:
    """The preconditioner of all the Newton steps of one problem. Only a `definite` kernel has a low-rank factor."""

    def __init__(self, gram: Gram, cost: Vector, n_outputs: int, *, definite: bool) -> None:
        n_points = len(gram)
        self._gram = gram
        self._n_outputs = n_outputs
        memory = max(gram.workers.memory - gram.stored_bytes, gram.workers.memory / 5)
        # Room for the factor, and for the few copies of the small system that summing and factorising it take.
        max_rank = min(int(0.8 * memory / 8 / n_points), int(math.sqrt(memory / 48) / n_outputs)) if definite else 0
        self._cholesky = PivotedCholesky(gram, cost, max_rank, np.random.default_rng(0))
        # At this rank, making the preconditioner costs about as much as five products by K.
        self._rank = max(int(math.sqrt(2 * self.product_ns(n_points) / (_NS_PER_FLOP * n_points)) / n_outputs), 16)
        # The most unknowns that memory allows to be factorised, and the most that are so far worth it.
        self._max_exact_order = int(math.sqrt(memory / 24))
        self._exact_order = min(_ALWAYS_EXACT, self._max_exact_order)
        # With several outputs, an unknown counts three times against that second limit.
        self._order_per_point = 1 if n_outputs == 1 else 3 * n_outputs
        self._cached: _CachedInverse | None = None

    def set_cost(self, cost: Vector) -> None:
        self._cholesky.weights = cost

    def product_ns(self, n_points: int) -> float:
        """The time of one product by K on so many points."""
        ns_per_value = self._gram.product_ns(1, 1) or self._gram.ns_per_value
        return 1e5 + n_points * n_points * (ns_per_value / 4 + min(0.05, ns_per_value / 8) * (self._n_outputs - 1))

    def is_exact(self, n_points: int) -> bool:
        """Whether the inverse for so many points is a factorisation of the system itself."""
        return n_points * self._order_per_point <= self._exact_order

    def improvement_ns(self, n_points: int) -> float:
        """The time that the next better inverse would take, or infinity if there is none."""
        return min(self._factorising_ns(n_points), self._doubling_ns(n_points))

    def improve(self, n_points: int) -> None:
        """Move to the exact inverse or to twice the rank, whichever is cheaper."""
        self._cached = None
        if self._factorising_ns(n_points) <= self._doubling_ns(n_points):
            self._exact_order = n_points * self._order_per_point
        else:
            self._rank *= 2

    def _factorising_ns(self, n_points: int) -> float:
        order = n_points * self._n_outputs
        if order > self._max_exact_order or self.is_exact(n_points):
            return math.inf
        return _NS_PER_FLOP * order**3 / 2 + 3 * order**2

    def _doubling_ns(self, n_points: int) -> float:
        cholesky = self._cholesky
        can_grow = cholesky.rank < cholesky.max_rank and cholesky.error > 1
        if not can_grow or self.is_exact(n_points):
            return math.inf
        return _NS_PER_FLOP * 3 * len(self._gram) * (2 * self._rank * self._n_outputs) ** 2

    def inverse(self, band: Indices, S: HessianFactor, monitor: Monitor) -> Operator:
        """The approximate inverse on the band's points, to which S belongs. The deadline may cut its rank short."""
        if self._cached is not None and _is_same_system(self._cached, band, S):
            return self._cached.inverse
        self._cached = None  # its memory is needed
        if self.is_exact(len(band)):
            inverse = self._exact_inverse(band, S)
        else:
            self._cholesky.grow(self._rank, max_error=1.0, monitor=monitor)
            inverse = self._low_rank_inverse(band, S) if self._cholesky.rank else np.copy
        self._cached = _CachedInverse(band, S.diagonal, inverse)
        return inverse

    def _exact_inverse(self, band: Indices, S: HessianFactor) -> Operator:
        n_outputs = self._n_outputs
        K = self._gram.block(band, np.float64)[:, : len(band)]
        if S.null_direction is None:
            system = K
            system *= S.diagonal[0]
            system *= S.diagonal[0][:, None]
        else:
            rows = np.array([S.transposed_times(unit[:, None]) for unit in np.eye(n_outputs)]).reshape(n_outputs, -1)
            system = rows.T @ rows
            system *= np.tile(K, (n_outputs, n_outputs))
        solve = _invert_plus_identity(system)
        return lambda values: solve(values.ravel()).reshape(values.shape)

    def _low_rank_inverse(self, band: Indices, S: HessianFactor) -> Operator:
        """Woodbury's identity:  (I + S'L'LS)^-1 = I - S'L' (I + LSS'L')^-1 LS."""
        L = self._cholesky.factor
        workers = self._gram.workers
        rank, n_points = L.shape

        def capacitance_term(chunk: slice) -> Matrix:
            """Some points' share of LSS'L'."""
            part = S.take(chunk)
            scaled = part.diagonal[:, None, :] * L[:, band[chunk]]
            if part.null_direction is None:
                return scaled[0] @ scaled[0].T
            shared = (scaled * part.null_direction[:, None, :]).reshape(-1, scaled.shape[2])
            return linalg.block_diag(*(each @ each.T for each in scaled)) - shared @ shared.T

        chunk_size = max(-(-len(band) // 23), 64)  # so few chunks that `fold` keeps two sums
        solve = _invert_plus_identity(fold(capacitance_term, operator.iadd, _slices(len(band), chunk_size), workers))
        chunks = _slices(n_points, _POINTS_PER_TASK)

        def apply(values: Matrix) -> Matrix:
            coefficients = np.zeros((self._n_outputs, n_points))
            coefficients[:, band] = S.times(values)
            reduced = fold(lambda chunk: coefficients[:, chunk] @ L[:, chunk].T, operator.iadd, chunks, workers)
            weights = solve(reduced.ravel()).reshape(-1, rank)
            scores = np.zeros((self._n_outputs, n_points))

            def write(chunk: slice) -> None:
                scores[:, chunk] = weights @ L[:, chunk]

            workers.share(write, chunks)
            return values - S.transposed_times(scores[:, band])

        return apply


def _is_same_system(cached: _CachedInverse, band: Indices, S: HessianFactor) -> bool:
    return np.array_equal(cached.band, band) and np.array_equal(cached.hessian_diagonal, S.diagonal)


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _invert_plus_identity(matrix: Matrix) -> Callable[[Vector], Vector]:
    """The inverse of I + matrix, which is overwritten. Where rounding would swallow the I, it is made larger."""
    diagonal = np.diagonal(matrix)
    np.fill_diagonal(matrix, diagonal + np.maximum(1.0, 2.0**-49 * np.abs(diagonal)))
    try:
        r_factor: Array = np.linalg.cholesky(matrix).T
    except np.linalg.LinAlgError:
        lu, pivots, is_singular = linalg.lapack.dgetrf(matrix)
        if is_singular:
            return np.copy
        return lambda values: linalg.lu_solve((lu, pivots), values, check_finite=False)
    return lambda values: qr.solve_normal(r_factor, values)
