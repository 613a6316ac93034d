"""Crammer and Singer's multi-class SVM, by the augmented Lagrangian method.

A row's loss is  max_k (1 + s_k - s_y)  over the other classes k, or 0. Its dual variable is a distribution over all the
classes. A proximal term on those distributions smooths the loss, and semismooth Newton steps minimise that. Only the
rows whose distribution has several classes give it any curvature.
"""

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Matrix
from riskmin._solvers.linear.newton_step import conjugate_gradients, invert_hessian, line_search, max_factor_order
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.design import Design, qr
from riskmin.certificate._multiclass_hinge import certify_multiclass_hinge, violations

# The step on the duals grows after each subproblem, and the more so if that took few Newton steps.
_MAX_GROWTH = 5.0
_EASY_NEWTON_STEPS = 6
_MAX_STEP = 1e7
# A subproblem ends when its Newton decrement is this share of its proximal term, or after so many Newton steps.
_DECREMENT_SHARE = 0.1
_MAX_NEWTON_STEPS = 60
# The subproblems in a row that may fail to narrow the gap before rounding is blamed.
_MAX_STALLS = 8
# The largest order of the whole Hessian that is factorised.
_MAX_ORDER = 1500


def solve_crammer_singer(problem: LinearProblem, limits: Limits, guess: Matrix | None = None) -> Solution:
    """`max_iter` counts Newton steps."""
    design = problem.space
    tol = limits.tolerance.tol
    goal = min(tol, 1e-10) if design.size * problem.n_classes < 1e5 else tol
    proba = problem.multinomial.one_hot
    w = np.zeros((problem.n_classes, design.shape[1])) if guess is None else guess - guess.mean(axis=0)
    best_w = w
    best = certify_multiclass_hinge(problem, w, proba, tol)
    step = 0.1
    n_iter = n_stalls = 0
    while (best.gap or 0.0) > goal:
        if stop := limits.reached(n_iter) or (Stop.ROUNDING if n_stalls > _MAX_STALLS else None):
            return Solution(best_w, None, n_iter, stop, best)
        subproblem = _SmoothedHinge(problem, proba, step)
        first_iter = n_iter
        is_solved = False
        while not (is_solved or n_iter - first_iter == _MAX_NEWTON_STEPS or limits.reached(n_iter)):
            design.workers.checkpoint()
            w, is_solved = subproblem.newton_step(w, limits)
            n_iter += 1
        proba = subproblem.proba(design.times(w))
        growth = np.clip(2 * _EASY_NEWTON_STEPS / max(n_iter - first_iter, 1), 1.5, _MAX_GROWTH)
        step = min(growth * step, _MAX_STEP)
        certificate = certify_multiclass_hinge(problem, w, proba, tol)
        if (certificate.gap or 0.0) < 0.9 * (best.gap or 0.0):
            n_stalls = 0
        elif step == _MAX_STEP or best.converged:
            n_stalls += 1
        if (certificate.gap, certificate.objective) < (best.gap, best.objective):
            best_w = w
            best = certificate
        limits.monitor.report_error(best.gap or 0.0, goal)
    return Solution(best_w, None, n_iter, Stop.SOLVED, best)


class _SmoothedHinge:
    """The objective, with each row's distribution held near its `centre` by a proximal term."""

    def __init__(self, problem: LinearProblem, centre: Matrix, step: float) -> None:
        self._problem = problem
        self._centre = centre
        self._step = step

    def proba(self, scores: Matrix) -> Matrix:
        """The distributions that attain the smoothed loss."""
        return _onto_simplex(self._centre + self._step * violations(self._problem, scores))

    def newton_step(self, w: Matrix, limits: Limits) -> tuple[Matrix, bool]:
        """The coefficients after one step, and whether they solve the subproblem well enough."""
        problem = self._problem
        design = problem.space
        l2_weights = problem.penalty.l2_weights
        scores = design.times(w)
        proba = self.proba(scores)
        neg_gradient = design.transposed_times(self._duals(proba)) - l2_weights * w
        direction = self._direction(proba > 0, neg_gradient, limits)
        direction -= direction.mean(axis=0)  # A score that all classes share only adds to the penalty.
        decrement = float(np.vdot(neg_gradient, direction))
        if not decrement > 0:
            return w, True
        score_change = design.times(direction)
        penalised_direction = l2_weights * direction

        def derivatives(length: float) -> tuple[float, float]:
            proba = self.proba(scores + length * score_change)
            neg_slope = np.vdot(self._duals(proba), score_change) - np.vdot(penalised_direction, w + length * direction)
            of_loss = self._step * np.square(_centred_on(proba > 0, score_change)).sum(axis=0) @ problem.cost
            return float(neg_slope), float(of_loss + np.vdot(penalised_direction, direction))

        proximal_term = np.square(proba - self._centre).sum(axis=0) @ problem.cost / self._step
        return w + line_search(derivatives, decrement) * direction, bool(decrement <= _DECREMENT_SHARE * proximal_term)

    def _duals(self, proba: Matrix) -> Matrix:
        risk = self._problem.multinomial
        return risk.duals(risk.wrong_proba(proba))

    def _direction(self, support: Array, neg_gradient: Matrix, limits: Limits) -> Matrix:
        problem = self._problem
        rows = np.flatnonzero(support.sum(axis=0) > 1)
        # An intercept has no penalty, and may have no rows to curve it either.
        diagonal = np.maximum(problem.penalty.l2_weights, 1e-13 * self._step * problem.cost.mean())
        if problem.intercept:
            diagonal[0] = diagonal[1:].min(initial=1e-4 * self._step * problem.cost.min())
        if not len(rows):
            return neg_gradient / diagonal
        design = problem.space.take(rows)
        support = support[:, rows]
        weights = self._step * problem.cost[rows]
        if neg_gradient.size <= _MAX_ORDER:
            r_factor = qr.by_cholesky(_hessian(design, support, weights, diagonal), max_condition=np.inf)
            if r_factor is not None:
                return qr.solve_normal(r_factor, neg_gradient.ravel()).reshape(neg_gradient.shape)

        max_order = min(max_factor_order(design, diagonal), int(np.sqrt(qr.MAX_FACTOR_ENTRIES / len(support))))
        curvatures = weights * support * (1 - 1 / support.sum(axis=0))
        blocks = [invert_hessian(design, curvature, diagonal, max_order) for curvature in curvatures]

        def hessian_times(w: Array) -> Array:
            design.workers.checkpoint()
            return design.transposed_times(weights * _centred_on(support, design.times(w))) + diagonal * w

        def precondition(values: Array) -> Array:
            return np.array([block.apply(row) for block, row in zip(blocks, values, strict=True)])

        return conjugate_gradients(hessian_times, precondition, neg_gradient, 0.03, limits)


def _hessian(design: Design, support: Array, weights: Array, diagonal: Array) -> Matrix:
    """The whole Hessian. Two classes are coupled by the rows whose distributions have them both."""
    n_classes = len(support)
    hessian = np.zeros((n_classes, len(diagonal), n_classes, len(diagonal)))
    shares = weights / support.sum(axis=0)
    for first in range(n_classes):
        hessian[first, :, first] += np.diag(diagonal)
        for second in range(first):
            rows = np.flatnonzero(support[first] & support[second])
            if len(rows):
                coupling = design.take(rows).gram(shares[rows])
                hessian[first, :, second] = hessian[second, :, first] = -coupling
                hessian[first, :, first] += coupling
                hessian[second, :, second] += coupling
    return hessian.reshape(n_classes * len(diagonal), -1)


def _centred_on(support: Array, values: Matrix) -> Matrix:
    """Each column less its mean over its support, and 0 elsewhere. It is the derivative of `_onto_simplex`."""
    values = values * support
    return (values - values.sum(axis=0) / support.sum(axis=0)) * support


def _onto_simplex(values: Matrix) -> Matrix:
    """The distribution that is nearest to each column."""
    values = values - values.max(axis=0)
    proba = (values == 0).astype(np.float64)
    shared = np.flatnonzero((values > -1).sum(axis=0) > 1)
    values = values[:, shared]
    sums = np.cumsum(np.sort(values, axis=0)[::-1], axis=0)
    threshold = ((sums - 1) / np.arange(1, len(values) + 1)[:, None]).max(axis=0)
    proba[:, shared] = np.maximum(values - threshold, 0.0)
    return proba
