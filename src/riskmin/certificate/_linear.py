"""The certificates of linear models."""

import numpy as np
from scipy.special import xlogy

from riskmin._dual import DualTerms
from riskmin._linear_problem import LeastSquares, Piecewise, Softmax
from riskmin._typing import Array, Matrix, Vector
from riskmin.certificate._record import Certificate, relative_gap

_EPS = float(np.finfo(np.float64).eps)
# A sum counts as 0 if it is below this share of its terms' sizes.
_CANCELLED = 1e-11
# No relative gap smaller than this can be told from rounding.
_LEAST_GAP = 1e-12


def certify_least_squares(problem: LeastSquares, w: Matrix, tol: float) -> list[Certificate]:
    """One for each target. The violation is the largest |x_j . residual - alpha w_j| / (|x_j| |y|).

    A penalty counts in |x_j|, as the extra row that it amounts to.
    """
    design, frame, weights, lengths = problem.design, problem.frame, problem.weights, problem.lengths
    residuals = problem.targets - design.times(w)
    gradients = design.transposed_times(weights * residuals) - problem.penalty * w
    objectives = np.square(residuals) @ weights + (problem.penalty * w * w).sum(axis=1)
    sizes = np.sqrt(np.square(problem.targets) @ weights)[:, None]
    sizes[sizes == 0] = 1.0
    breaches = np.abs(gradients) / np.sqrt(lengths**2 + problem.penalty) / sizes

    # Rounding enters through the scores, and through the digits that a column's offset took from it.
    in_scores = np.minimum(32 * _EPS * (1 + np.abs(w) @ lengths[:, None] / sizes), 1e-3)
    offsets = np.concatenate([np.zeros(frame.first), np.abs(frame.origin / frame.scale)])
    # Beside a small residual, a gradient that is small only beside y can hide a far better fit.
    left = np.sqrt(objectives)[:, None] / sizes
    aim = np.where(left <= tol, tol, tol * left)
    met = (breaches <= aim + in_scores + 2 * _EPS * offsets * np.sqrt(weights.sum()) / lengths).all(axis=1)
    return [
        Certificate(
            kind="residual",
            objective=float(objective),
            lower_bound=None,
            gap=None,
            violation=float(breach.max(initial=0.0)),
            converged=bool(converged),
        )
        for objective, breach, converged in zip(objectives, breaches, met, strict=True)
    ]


def certify_piecewise(problem: Piecewise, w: Vector, duals: Vector, tol: float) -> Certificate:
    """Certify w by the duality gap. Any `duals` will do: they are made feasible first.

    The violation is in the units of the scores. With kinks, it is the largest row's share of the gap for each
    unit of its cost.
    """
    terms, cost = problem.terms, problem.cost
    residual = problem.y - problem.design.times(w)
    if not terms.softness:
        _round_to_kinks(problem, w, residual)
    objective = float(terms.value(residual, cost).sum() + (problem.penalty * w) @ w / 2)

    def by(duals: Vector) -> tuple[Certificate, Vector, Vector]:
        duals = np.clip(duals, terms.lower, terms.upper)
        duals = _balanced(duals, terms) if problem.intercept else duals
        of_rows, of_columns = terms.shortfall(duals, residual, cost), _gaps_of_coefficients(problem, w, duals)
        violation = (terms.breach(duals, residual, cost) if terms.softness else of_rows / cost).max()
        gap, rounding = of_rows.sum() + of_columns.sum(), 64 * _EPS * np.abs(duals) @ np.abs(problem.y)
        return _from_gap(objective, float(gap), float(violation), tol, float(rounding)), duals, of_columns

    certificate, duals, of_columns = by(duals)
    if certificate.converged or not of_columns.sum() > tol * objective / 2:
        return certificate
    return max(certificate, by(_matched(problem, w, duals, of_columns))[0], key=lambda each: each.lower_bound or 0.0)


def certify_logistic(problem: Softmax, w: Matrix, tol: float) -> Certificate:
    """By the duality gap if there is a penalty, and else by the gradient.

    The violation is the largest component of the gradient, relative to the size of the terms that it sums.
    """
    design, cost, is_own = problem.design, problem.cost, problem.is_own
    scores = problem.all_scores(design.times(w))
    scores -= scores.max(axis=0)
    powers = np.exp(scores)
    # The largest power is 1. Leaving it out keeps the digits of a tiny loss.
    is_top = scores == 0
    logarithms = scores - np.log1p((powers - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1))
    chances = np.exp(logarithms)
    objective = float(-(logarithms * is_own).sum(axis=0) @ cost + (problem.penalty * w * w).sum() / 2)

    rivals = chances * (1 - is_own)
    duals = (cost * (is_own * rivals.sum(axis=0) - rivals))[-len(w) :]
    sizes = design.transposed_magnitudes(duals) + problem.penalty * np.abs(w)
    breaches = np.abs(design.transposed_times(duals) - problem.penalty * w) / np.maximum(sizes, 1e-300)
    violation = float(breaches.max(initial=0.0))
    if len(problem.penalty) > problem.intercept and not problem.penalty.any():
        converged = violation <= max(tol, _CANCELLED)
        return Certificate(
            kind="gradient", objective=objective, lower_bound=None, gap=None, violation=violation, converged=converged
        )

    gap = 0.0
    if problem.intercept:
        # Each class's duals must sum to 0, so what flows into a class must flow out of it.
        kept = _circulating((cost * is_own) @ rivals.T)
        changes = rivals * (kept.T @ is_own - 1)
        rivals += changes
        changes -= is_own * changes.sum(axis=0)
        moved = np.maximum(chances + changes, 0.0)
        # The Kullback-Leibler divergence of the moved chances, each term of which is non-negative.
        divergence = xlogy(moved, moved) - moved * logarithms - changes
        gap = float(
            np.minimum(np.maximum(divergence, 0.0), changes**2 / np.maximum(chances, 1e-300)).sum(axis=0) @ cost
        )
        duals = (cost * (is_own * rivals.sum(axis=0) - rivals))[-len(w) :]
    return _from_gap(objective, gap + float(_gaps_of_coefficients(problem, w, duals, sizes).sum()), violation, tol)


def _from_gap(objective: float, gap: float, violation: float, tol: float, rounding: float = 0.0) -> Certificate:
    lower_bound = objective - gap if gap < objective else 0.0  # no loss is negative
    return Certificate(
        kind="duality-gap",
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        violation=violation,
        converged=objective - lower_bound <= max(tol, _LEAST_GAP) * objective + rounding,
    )


def _gaps_of_coefficients(problem: Piecewise | Softmax, w: Array, duals: Array, sizes: Array | None = None) -> Array:
    """The parts of the gap that come from penalty * w differing from A' duals.

    With no penalty it is infinite unless they are equal. So a difference that is only rounding is charged at
    first order, which makes the bound exact for features that differ from the given ones in the 11th digit.
    """
    penalty = problem.penalty
    difference = np.abs(problem.design.transposed_times(duals) - penalty * w)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        shares = np.where(difference > 0, difference / penalty * difference / 2, 0.0)
    linear = difference * np.abs(w)
    if problem.intercept:  # the duals have been balanced
        shares[..., 0] = linear[..., 0]
    if shares.sum() > 2 * linear.sum():
        sizes = problem.design.transposed_magnitudes(duals) if sizes is None else sizes
        cancelled = difference <= _CANCELLED * (sizes + 1e-3 * np.abs(duals).sum() * (penalty == 0))
        shares = np.where(cancelled, np.minimum(shares, linear), shares)
    return shares


def _round_to_kinks(problem: Piecewise, w: Vector, residual: Vector) -> None:
    """Put on its kink each residual that misses it only by rounding. An exact fit then has an objective of 0."""
    epsilon = problem.terms.epsilon
    distance = np.abs(np.abs(residual) - epsilon)
    targets = np.abs(problem.y[:: len(residual) // 1024 + 1])
    typical = float(np.median(targets[targets > 0])) if targets.any() else 0.0
    # No entry of the design is above 1, so the rows that could qualify are known without reading it.
    near = np.flatnonzero(distance <= 64 * _EPS * (np.abs(w).sum() + epsilon + typical))
    if len(near):
        sizes = problem.design.take(near).magnitudes(w) + epsilon
        near = near[distance[near] <= 16 * _EPS * (sizes + max(float(np.median(sizes)), typical))]
        residual[near] = np.copysign(epsilon, residual[near])


def _balanced(duals: Vector, terms: DualTerms) -> Vector:
    """Duals that sum to 0. The excess is taken from those strictly inside their bounds, where it costs least."""
    excess = duals.sum()
    heavy = duals * np.sign(excess) > 0
    for donors in (heavy & (terms.lower < duals) & (duals < terms.upper), heavy):
        if held := duals @ donors:
            share = min(excess / held, 1.0)
            duals, excess = duals - share * (duals * donors), excess - share * held
            if share < 1:
                break
    return duals


def _matched(problem: Piecewise, w: Vector, duals: Vector, gaps: Vector) -> Vector:
    """Duals that leave no gap in the few columns that have most. A column of huge units magnifies any error."""
    terms, columns = problem.terms, np.union1d(np.argsort(-gaps)[:16], np.arange(problem.intercept))
    room = np.minimum(np.minimum(duals - terms.lower, terms.upper - duals), np.abs(duals))
    free = np.flatnonzero(room)
    missing = (problem.penalty * w - problem.design.transposed_times(duals))[columns]
    roots, moved = np.sqrt(room[free]), duals.copy()
    moved[free] += (
        roots * np.linalg.lstsq(problem.design.take(free).select(columns).block(slice(None)).T * roots, missing)[0]
    )
    return moved


def _circulating(flows: Matrix) -> Matrix:
    """Shares in [0, 1] of the flows from each class to each other that leave every class in balance."""
    net = flows.sum(axis=1) - flows.sum(axis=0)
    links = flows + flows.T
    # To first order, scaling the flow from k to l by 1 - (u_k - u_l) is the least change that does it.
    potential = np.linalg.lstsq(np.diag(links.sum(axis=1)) - links, net)[0]
    kept = 1 - (potential[:, None] - potential)
    left = (flows * kept).sum(axis=1) - (flows * kept).sum(axis=0)
    is_balanced = kept.min() >= 0 and np.abs(left).max() <= _CANCELLED * flows.sum()
    return kept / kept.max() if is_balanced else np.zeros_like(kept)
