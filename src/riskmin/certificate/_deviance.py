"""The certificate of a generalised linear model."""

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Matrix
from riskmin.certificate._gap import CANCELLED, gap_certificate, penalty_gaps
from riskmin.certificate._logistic import has_no_penalty
from riskmin.certificate._record import Certificate
from riskmin.losses._smooth import DevianceRisk

# The terms of a group whose y is all 0 never cancel, but they vanish beside this share of all rows' terms.
_FLOOR = 1e-6


def certify_deviance(problem: LinearProblem, w: Matrix, tol: float) -> Certificate:
    """Certify w by the duality gap, given a penalty and a convex loss with the log link. Otherwise use the gradient.

    The violation is the largest component of the gradient, relative to the size of the terms that it sums.
    """
    design = problem.space
    risk = problem.smooth_risk
    assert isinstance(risk, DevianceRisk)
    penalty = problem.penalty
    scores = design.times(w)
    objective = problem.objective(risk.value(scores), w)
    predicted, observed = risk.slope_terms(scores)
    term_sizes = predicted + np.abs(observed)
    sizes = design.abs_transposed_times(term_sizes) + penalty.l2_weights * np.abs(w)
    gradient = design.transposed_times(predicted - observed) + penalty.l2_weights * w
    violation = float((np.abs(gradient) / (sizes + _FLOOR * term_sizes.sum() + 1e-300)).max(initial=0.0))

    has_gap = risk.loss.is_convex and risk.loss.link == "log"
    if not has_gap or has_no_penalty(penalty.l2_weights, intercept=problem.intercept):
        converged = violation <= max(tol, CANCELLED)
        return Certificate(
            kind="gradient", objective=objective, lower_bound=None, gap=None, violation=violation, converged=converged
        )
    duals, fenchel_gap = risk.dual_point(scores, intercept=problem.intercept)
    neg_gradient = design.transposed_times(duals)
    gaps = penalty_gaps(neg_gradient, lambda: (sizes, float(term_sizes.sum())), penalty, w, intercept=problem.intercept)
    return gap_certificate(objective, fenchel_gap + float(gaps.sum()), violation, tol, risk.rounding(scores))
