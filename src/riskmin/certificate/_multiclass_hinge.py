"""The certificate of Crammer and Singer's multi-class SVM, whose dual point is a table of probabilities."""

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Matrix
from riskmin.certificate._gap import gap_certificate, penalty_gaps
from riskmin.certificate._logistic import balancing_change
from riskmin.certificate._record import Certificate


def violations(problem: LinearProblem, scores: Matrix) -> Matrix:
    """By how much each row's own class fails to lead each class by 1. It is 0 for that class itself."""
    risk = problem.multinomial
    return 1 - risk.one_hot + (scores - scores[risk.labels, np.arange(scores.shape[1])])


def certify_multiclass_hinge(problem: LinearProblem, w: Matrix, proba: Matrix, tol: float) -> Certificate:
    """The violation is the most that any row's loss exceeds its mean under the row's distribution."""
    design = problem.space
    risk = problem.multinomial
    wrong_proba = risk.wrong_proba(proba)
    if problem.intercept:
        wrong_proba = wrong_proba + balancing_change(risk, wrong_proba)
    duals = risk.duals(wrong_proba)
    excesses = violations(problem, design.times(w))
    losses = excesses.max(axis=0)
    row_gaps = np.maximum(losses - (wrong_proba * excesses).sum(axis=0), 0.0)

    def term_sizes() -> tuple[Matrix, float]:
        return design.abs_transposed_times(duals), float(np.abs(duals).sum())

    gaps = penalty_gaps(design.transposed_times(duals), term_sizes, problem.penalty, w, intercept=problem.intercept)
    objective = problem.objective(losses @ problem.cost, w)
    return gap_certificate(objective, float(row_gaps @ problem.cost + gaps.sum()), float(row_gaps.max()), tol)
