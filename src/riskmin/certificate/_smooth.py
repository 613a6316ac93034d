"""The certificate of a kernel expansion under a smooth loss."""

import numpy as np

from riskmin._runtime.types import EPS, Matrix, Vector
from riskmin._spaces.gram import Gram
from riskmin.certificate._expansion import Tolerance
from riskmin.certificate._gap import meets_tol
from riskmin.certificate._logistic import balancing_change, kl_divergence
from riskmin.certificate._piecewise import balance_duals
from riskmin.certificate._record import Certificate, relative_gap
from riskmin.losses._smooth import DevianceRisk, MultinomialLoss, PiecewiseQuadraticRisk, SmoothRisk


def certify_smooth(
    gram: Gram, risk: SmoothRisk, coefficients: Matrix, f: Matrix, intercepts: Vector | None, tol: float
) -> Certificate:
    """Certify a minimiser of  risk(f + b) + |f|^2 / 2,  given the values f = K @ coefficients at the points.

    At the optimum each coefficient is minus its loss's slope. The violation is the largest difference, in the
    units of the scores. It must be within `tol`, unless rounding prevents that. The relative gap always must.
    """
    b = np.zeros(len(f)) if intercepts is None else intercepts
    scores = f + b[:, None]
    duals, S = risk.derivatives(scores)
    squared_norm = float(np.vdot(coefficients, f))
    objective = risk.value(scores) + (abs(squared_norm) if gram.positive_definite else squared_norm) / 2
    violation = float((np.abs(duals - coefficients) / risk.coef_per_score(S, gram.diagonal)).max())

    rounding = max(map(gram.rounding, coefficients, f, b.tolist()))
    # Points are sorted by class, so a sum can grow as large as its terms allow before it cancels.
    norms = np.sqrt(np.abs(gram.diagonal))
    rounding += 2.0**-50 * float((np.abs(coefficients) @ norms).max() * norms.max())

    # With an intercept, each output's coefficients must sum to 0.
    max_imbalance = 1e-9 * np.abs(coefficients).sum()
    if violation <= rounding:
        max_imbalance += 2.0**-50 * risk.cost.sum()
    is_balanced = intercepts is None or np.abs(coefficients.sum(axis=1)).max() <= max_imbalance
    converged = bool(is_balanced and Tolerance(tol).is_met(violation, rounding))

    lower_bound = None
    if gram.positive_definite:
        feasible, gap = _nearest_feasible(risk, coefficients, scores, intercept=intercepts is not None)
        # The triangle inequality bounds the distance between the two functions, at no cost in kernel values.
        gap += float(np.square(np.abs(coefficients - feasible) @ norms).sum()) / 2
        gap += gap_of_rounding(gram, coefficients)
        lower_bound = max(objective - gap, 0.0)
        converged &= meets_tol(objective, lower_bound, tol)
    return Certificate(
        kind="stationarity" if lower_bound is None else "duality-gap",
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        violation=violation,
        converged=converged,
    )


def gap_of_rounding(gram: Gram, coefficients: Matrix) -> float:
    """The part of the gap that rounding in K accounts for.

    The kernel's values are rounded independently, and each moves |f|^2 by its error times two coefficients.
    """
    return 4 * EPS * float(np.square(coefficients * np.sqrt(np.abs(gram.diagonal))).sum())


def _nearest_feasible(risk: SmoothRisk, beta: Matrix, scores: Matrix, *, intercept: bool) -> tuple[Matrix, float]:
    """A feasible dual point near the coefficients, and the losses' share of its gap."""
    if isinstance(risk, PiecewiseQuadraticRisk):
        duals = np.clip(beta[0], risk.terms.lower, risk.terms.upper)
        duals = balance_duals(duals, risk.terms) if intercept else duals
        return duals[None, :], float(risk.terms.fenchel_gap(duals, risk.y - scores[0], risk.cost).sum())
    if isinstance(risk, DevianceRisk):
        return risk.dual_point(scores, intercept=intercept)
    assert isinstance(risk, MultinomialLoss)
    # A dual point of the softmax is a distribution for each row, given by the probabilities of its wrong classes.
    is_wrong = 1 - risk.one_hot
    minus_beta = np.vstack([beta, -beta]) if risk.n_classes == 2 else -beta
    wrong_proba = np.maximum(minus_beta, 0.0) / risk.cost * is_wrong
    wrong_proba /= np.maximum(wrong_proba.sum(axis=0), 1.0)
    if intercept:
        wrong_proba = wrong_proba + balancing_change(risk, wrong_proba)
    log_proba = risk.log_proba(scores)
    return risk.duals(wrong_proba), kl_divergence(risk, log_proba, wrong_proba - np.exp(log_proba) * is_wrong)
