"""The certificate of logistic and softmax regression.

A dual point is a table of probabilities, and a row's share of the gap is their Kullback-Leibler divergence from the
model's. With an intercept, a dual point is feasible only if each class's duals sum to 0.
"""

from typing import NamedTuple

import numpy as np

from riskmin._problem import LinearProblem, Penalty
from riskmin._runtime.lazy_scipy import special
from riskmin._runtime.types import Matrix, Vector
from riskmin.certificate._gap import CANCELLED, gap_certificate, penalty_gaps
from riskmin.certificate._record import Certificate
from riskmin.losses._smooth import MultinomialLoss


class LogisticSums(NamedTuple):
    """What the certificate needs of the rows. Each field adds over them."""

    loss: float
    #: A' duals, |A|' |duals| and the sum of |duals|, for the duals that the model's own probabilities give.
    neg_gradient: Matrix
    gradient_sizes: Matrix
    dual_norm: float
    #: A' duals once the duals are balanced, and the losses' share of the gap there.
    balanced_neg_gradient: Matrix
    fenchel_gap: float

    @classmethod
    def of(cls, problem: LinearProblem, w: Matrix, flows: Matrix | None = None) -> "LogisticSums":
        """Sum over the problem's rows. If those are only some of the rows, `flows` is the `class_flows` of them all."""
        design = problem.space
        risk = problem.multinomial
        log_proba = risk.log_proba(design.times(w))
        wrong_proba = risk.wrong_proba(np.exp(log_proba))
        duals = risk.duals(wrong_proba)
        neg_gradient = balanced_neg_gradient = design.transposed_times(duals)
        fenchel_gap = 0.0
        if problem.intercept and not has_no_penalty(problem.penalty.l2_weights, intercept=True):
            change = balancing_change(risk, wrong_proba, flows)
            fenchel_gap = kl_divergence(risk, log_proba, change)
            balanced_neg_gradient = design.transposed_times(risk.duals(wrong_proba + change))
        return cls(
            loss=risk.cross_entropy(log_proba),
            neg_gradient=neg_gradient,
            gradient_sizes=design.abs_transposed_times(duals),
            dual_norm=float(np.abs(duals).sum()),
            balanced_neg_gradient=balanced_neg_gradient,
            fenchel_gap=fenchel_gap,
        )


def certify_logistic(problem: LinearProblem, w: Matrix, tol: float) -> Certificate:
    return certify_logistic_sums(LogisticSums.of(problem, w), problem.penalty, w, tol, intercept=problem.intercept)


def certify_logistic_sums(
    sums: LogisticSums, penalty: Penalty, w: Matrix, tol: float, *, intercept: bool
) -> Certificate:
    """Certify w by the duality gap if there is a penalty, and otherwise by the gradient.

    The violation is the largest component of the gradient, relative to the size of the terms that it sums.
    """
    l2_weights = penalty.l2_weights
    objective = sums.loss + penalty.value(w)
    sizes = sums.gradient_sizes + l2_weights * np.abs(w)
    violation = float((np.abs(sums.neg_gradient - l2_weights * w) / np.maximum(sizes, 1e-300)).max(initial=0.0))
    if has_no_penalty(l2_weights, intercept=intercept):
        converged = violation <= max(tol, CANCELLED)
        return Certificate(
            kind="gradient", objective=objective, lower_bound=None, gap=None, violation=violation, converged=converged
        )
    gaps = penalty_gaps(sums.balanced_neg_gradient, lambda: (sizes, sums.dual_norm), penalty, w, intercept=intercept)
    return gap_certificate(objective, sums.fenchel_gap + float(gaps.sum()), violation, tol)


def has_no_penalty(l2_weights: Vector, *, intercept: bool) -> bool:
    """Whether there are features, and none of them is penalised."""
    return len(l2_weights) > int(intercept) and not l2_weights.any()


def class_flows(risk: MultinomialLoss, wrong_proba: Matrix) -> Matrix:
    """The soft confusion matrix: the cost-weighted probability that each class's rows give to each other class."""
    return (risk.cost * risk.one_hot) @ wrong_proba.T


def balancing_change(risk: MultinomialLoss, wrong_proba: Matrix, flows: Matrix | None = None) -> Matrix:
    """A change in `wrong_proba` after which each class's duals sum to 0, so that what flows in also flows out."""
    if flows is None:
        flows = class_flows(risk, wrong_proba)
    return wrong_proba * (_balancing_fractions(flows).T @ risk.one_hot - 1)


def kl_divergence(risk: MultinomialLoss, log_proba: Matrix, wrong_change: Matrix) -> float:
    """The losses' share of the gap, at duals whose `wrong_proba` differs from the model's by `wrong_change`."""
    proba = np.exp(log_proba)
    change = wrong_change - risk.one_hot * wrong_change.sum(axis=0)
    dual_proba = np.maximum(proba + change, 0.0)
    # Written so, each term is non-negative. Where it would cancel, the chi-squared bound on it is the more accurate.
    terms = np.maximum(special.xlogy(dual_proba, dual_proba) - dual_proba * log_proba - change, 0.0)
    chi_squared = change**2 / np.maximum(proba, 1e-300)
    return float(np.minimum(terms, chi_squared).sum(axis=0) @ risk.cost)


def _balancing_fractions(flows: Matrix) -> Matrix:
    """A fraction in [0, 1] to keep of the flow from each class to each other, which leaves every class in balance."""
    adjacency = flows + flows.T
    laplacian = np.diag(adjacency.sum(axis=1)) - adjacency
    # To first order, scaling the flow from k to l by 1 - (u_k - u_l) is the least change that does it.
    potential = np.linalg.lstsq(laplacian, _net_outflow(flows))[0]
    kept = 1 - (potential[:, None] - potential)
    is_balanced = kept.min() >= 0 and np.abs(_net_outflow(flows * kept)).max() <= CANCELLED * flows.sum()
    return kept / kept.max() if is_balanced else np.zeros_like(kept)


def _net_outflow(flows: Matrix) -> Vector:
    return flows.sum(axis=1) - flows.sum(axis=0)
