"""Least squares by an R factor, with iterative refinement until every digit is right.

With R'R = A'QA for the weights Q, the step  w += (R'R)^-1 A'Q (y - A w)  shrinks the error by a factor that depends on
the rounding in R. Its fixed point depends only on how accurately the gradient is known, so that is computed in
twice the working precision. The result is the exact answer for the given floats, rounded.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riskmin._problem import LinearProblem, Penalty
from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import fill, lanes, load, product_error, store, width
from riskmin._runtime.types import EPS, Matrix, ReadOnly, Vector
from riskmin._runtime.vectors import two_sum
from riskmin._spaces.design import Basis, qr
from riskmin.certificate._least_squares import ridge_weights

_MAX_ITER = 12


class RefinedFit(NamedTuple):
    """The result of refinement. Each array has a row or an entry for each target."""

    w: Matrix
    #: The digits of the coefficients that w has no room for.
    remainder: Matrix
    #: The weighted sums of squared residuals.
    loss_sums: Vector
    #: The objectives, less what the R factor says that a further Newton step could gain.
    lower_bounds: Vector
    n_iter: int


class CompensatedGradient(NamedTuple):
    """A'Q r as the unevaluated sum high + low, and r'Q r, for each target's residual r."""

    high: Matrix
    low: Matrix
    loss_sums: Vector

    def merged(self, other: "CompensatedGradient") -> "CompensatedGradient":
        high, error = two_sum(self.high, other.high)
        return CompensatedGradient(high, self.low + other.low + error, self.loss_sums + other.loss_sums)


def solve_directly(problem: LinearProblem, basis: Basis, *, is_penalised: bool = False) -> RefinedFit:
    rhs = problem.space.transposed_times(problem.cost * problem.y)
    return refine(basis, problem.penalty, rhs, lambda w: accurate_gradient(problem, w), is_penalised=is_penalised)


def refine(
    basis: Basis,
    penalty: Penalty,
    rhs: Matrix,
    gradient_at: Callable[[Matrix], CompensatedGradient],
    *,
    is_penalised: bool = False,
) -> RefinedFit:
    """Find the minimiser of least norm, given rhs = A'Q y.

    Each step is solved for in the coefficients t of the independent columns, and then spread over all. The basis's
    R factor `is_penalised` if it has the penalty's rows in it already.
    """
    alphas = ridge_weights(penalty)
    alpha = penalty.l2 / 2
    r_factor = basis.r_factor
    if alpha and basis.rank and not is_penalised:
        r_factor = qr.merge(r_factor, np.sqrt(alpha) * basis.norm_factor())
    # A bound on the factor by which each step shrinks the error.
    contraction = 100 * EPS * min(qr.condition(r_factor), 1e20) ** 2

    t = qr.solve_normal(r_factor, rhs[:, basis.independent])
    w = basis.least_norm(t)
    least_decrements = np.full(len(t), np.inf)
    n_iter = 0
    while n_iter < _MAX_ITER:
        n_iter += 1
        sums = gradient_at(w)
        objectives = sums.loss_sums + np.array([penalty.value(row) for row in w])
        neg_gradient = (sums.high + sums.low)[:, basis.independent] - basis.least_norm_adjoint(alphas * w)
        whitened = qr.solve(r_factor, neg_gradient, transposed=True)
        decrements = np.linalg.norm(whitened, axis=1)
        step = qr.solve(r_factor, whitened)
        t += step
        w, remainder = two_sum(w, basis.least_norm(step))

        sizes = np.abs(t)
        smallest = np.maximum(sizes.min(axis=1, initial=np.inf), EPS * sizes.max(axis=1, initial=0.0))
        is_exact = contraction * np.abs(step).max(axis=1, initial=0.0) <= EPS * smallest
        has_stalled = decrements >= least_decrements / 2
        if (is_exact | has_stalled).all():
            break
        least_decrements = np.minimum(least_decrements, decrements)

    gains = decrements**2
    return RefinedFit(
        w=w,
        remainder=remainder,
        loss_sums=np.maximum(sums.loss_sums - gains, 0.0),
        lower_bounds=objectives - gains * (1 + min(contraction, 1.0)),
        n_iter=n_iter,
    )


def accurate_gradient(problem: LinearProblem, w: Matrix) -> CompensatedGradient:
    """Compute A'Q (y - A w) for each target, in twice the working precision."""
    w = np.ascontiguousarray(w)

    def term(rows: slice) -> CompensatedGradient:
        block = problem.space.block(rows)
        weights = problem.cost[rows]
        high, low = np.zeros(w.shape), np.zeros(w.shape)
        scratch = np.empty(lanes(np.float64, 1))
        loss_sums = [
            _add_gradient(block, y[rows], weights, w[k], high[k], low[k], scratch) for k, y in enumerate(problem.y)
        ]
        return CompensatedGradient(high, low, np.array(loss_sums))

    return problem.space.fold(term, CompensatedGradient.merged, min_rows=16)


@jit
def _add_gradient(
    A: ReadOnly[Matrix],
    y: ReadOnly[Vector],
    weights: ReadOnly[Vector],
    w: Vector,
    high: Vector,
    low: Vector,
    scratch: Vector,
) -> float:
    """Add A'Q (y - A w) to high + low, and return the weighted sum of squared residuals."""
    n_columns = len(w)
    n_lanes = width(w, 1)
    n_vectorised = n_columns - n_columns % n_lanes
    loss_sum = 0.0
    for i in range(len(y)):
        row = A[i]

        # The residual, as two parts.
        sums, errors = fill(w, 0.0, 1), fill(w, 0.0, 1)
        for j in range(0, n_vectorised, n_lanes):
            sums, errors = _add_product(sums, errors, load(row, j, 1), load(w, j, 1))
        excess, excess_low = -y[i], 0.0
        if n_vectorised:
            store(scratch, 0, sums)
            for lane in range(n_lanes):
                excess, error = two_sum(excess, scratch[lane])
                excess_low += error
            store(scratch, 0, errors)
            for lane in range(n_lanes):
                excess_low += scratch[lane]
        for j in range(n_vectorised, n_columns):
            excess, excess_low = _add_product(excess, excess_low, row[j], w[j])
        residual, residual_low = two_sum(-excess, -excess_low)

        # The row times its weighted residual.
        weighted = weights[i] * residual
        weighted_low = weights[i] * residual_low + product_error(weights[i], residual)
        loss_sum += weighted * residual
        for j in range(0, n_vectorised, n_lanes):
            sums, errors = _add_product(load(high, j, 1), load(low, j, 1), load(row, j, 1), fill(w, weighted, 1))
            store(high, j, sums)
            store(low, j, errors + load(row, j, 1) * weighted_low)
        for j in range(n_vectorised, n_columns):
            high[j], low[j] = _add_product(high[j], low[j] + row[j] * weighted_low, row[j], weighted)
    return loss_sum


@helper
def _add_product(high: Any, low: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """(high + low) + a b, as two parts again. The arguments are all floats or all SIMD vectors."""
    rounded, error = two_sum(high, a * b)
    return rounded, low + (error + product_error(a, b))
