"""The certificate of logistic regression."""

import numpy as np
from scipy.special import xlogy

from riskmin._linear_problem import Softmax
from riskmin._smooth import LogRisk
from riskmin._typing import Matrix
from riskmin.certificate._gap import CANCELLED, from_gap, gaps_of_coefficients
from riskmin.certificate._record import Certificate


def certify_logistic(problem: Softmax, w: Matrix, tol: float) -> Certificate:
    """By the duality gap if there is a penalty, and else by the gradient.

    The violation is the largest component of the gradient, relative to the size of the terms that it sums.
    """
    design, risk = problem.design, problem.risk
    logarithms = risk.logarithms(design.times(w))
    objective = float(-(logarithms * risk.is_own).sum(axis=0) @ risk.cost + (problem.penalty * w * w).sum() / 2)

    rivals = np.exp(logarithms) * (1 - risk.is_own)
    duals = risk.duals(rivals)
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
        changes = balanced_rivals(risk, rivals)
        gap, duals = divergence(risk, logarithms, changes), risk.duals(rivals + changes)
    return from_gap(objective, gap + float(gaps_of_coefficients(problem, w, duals, sizes).sum()), violation, tol)


def balanced_rivals(risk: LogRisk, rivals: Matrix) -> Matrix:
    """A change in the rival classes' chances after which each class's duals sum to 0: what flows in flows out."""
    return rivals * (_circulating((risk.cost * risk.is_own) @ rivals.T).T @ risk.is_own - 1)


def divergence(risk: LogRisk, logarithms: Matrix, changes: Matrix) -> float:
    """The losses' share of the gap, at duals whose rival classes' chances differ from the model's by `changes`."""
    chances, changes = np.exp(logarithms), changes - risk.is_own * changes.sum(axis=0)
    moved = np.maximum(chances + changes, 0.0)
    # The Kullback-Leibler divergence of the moved chances, each term of which is non-negative.
    terms = np.maximum(xlogy(moved, moved) - moved * logarithms - changes, 0.0)
    return float(np.minimum(terms, changes**2 / np.maximum(chances, 1e-300)).sum(axis=0) @ risk.cost)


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
