"""The certificate of logistic regression."""

import numpy as np
from scipy.special import xlogy

from riskmin._linear_problem import Softmax
from riskmin._typing import Matrix
from riskmin.certificate._gap import CANCELLED, from_gap, gaps_of_coefficients
from riskmin.certificate._record import Certificate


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
        converged = violation <= max(tol, CANCELLED)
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
    return from_gap(objective, gap + float(gaps_of_coefficients(problem, w, duals, sizes).sum()), violation, tol)


def _circulating(flows: Matrix) -> Matrix:
    """Shares in [0, 1] of the flows from each class to each other that leave every class in balance."""
    net = flows.sum(axis=1) - flows.sum(axis=0)
    links = flows + flows.T
    # To first order, scaling the flow from k to l by 1 - (u_k - u_l) is the least change that does it.
    potential = np.linalg.lstsq(np.diag(links.sum(axis=1)) - links, net)[0]
    kept = 1 - (potential[:, None] - potential)
    left = (flows * kept).sum(axis=1) - (flows * kept).sum(axis=0)
    is_balanced = kept.min() >= 0 and np.abs(left).max() <= CANCELLED * flows.sum()
    return kept / kept.max() if is_balanced else np.zeros_like(kept)
