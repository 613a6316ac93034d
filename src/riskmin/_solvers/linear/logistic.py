"""Logistic and softmax regression by Newton's method.

Two classes need one factorisation a step. More use conjugate gradients, preconditioned by each class's own
block of the Hessian, and keep the sum of the classes' coefficients at 0, as it is at the optimum. Either way
the steps do not depend on the features' units.

With no penalty there may be no minimiser, because the classes can be separated. The solver then has to tell that from
slow convergence: where a minimiser exists the steps shrink, and where none does they keep their size as the gain fades.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Matrix
from riskmin._solvers.linear.joint_hessian import JointHessian
from riskmin._solvers.linear.newton_step import conjugate_gradients, invert_hessian, line_search, max_factor_order
from riskmin._solvers.linear.softmax_step import SoftmaxDirections
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.design.qr import MAX_FACTOR_ENTRIES
from riskmin.certificate import certify_logistic
from riskmin.certificate._logistic import has_no_penalty


class _LossDerivatives:
    """The first two derivatives of the loss in the scores, at some scores."""

    #: The probability that each row gives to classes other than its own.
    errors: Array
    #: Minus the gradient.
    duals: Matrix

    def __init__(self, problem: LinearProblem, scores: Matrix) -> None:
        self.problem = problem
        self.scores = scores
        cost = problem.cost
        labels = problem.multinomial.labels
        if problem.n_classes == 2:
            self._signs = 2.0 * labels - 1
            self._odds = np.exp(np.clip(self._signs * scores, -700.0, 700.0))
            self.errors = 1 / (1 + self._odds)
            self.duals = cost * self._signs * self.errors
            return

        self._own = labels, np.arange(len(labels))
        proba = self.proba = scores - scores.max(axis=0)
        np.exp(proba, out=proba)
        proba /= proba.sum(axis=0)
        own_proba = proba[self._own]
        proba[self._own] = 0.0
        self.errors = proba.sum(axis=0)  # 1 - p[true] would cancel when the error is tiny
        proba[self._own] = own_proba
        self.duals = proba * -cost
        self.duals[self._own] = cost * self.errors

    @cached_property
    def curvature(self) -> Matrix:
        """The diagonal of the Hessian."""
        if self.problem.n_classes == 2:
            return self.problem.cost * (self._odds * self.errors) * self.errors
        curvature = 1 - self.proba
        curvature[self._own] = self.errors
        curvature *= self.proba
        curvature *= self.problem.cost
        return curvature

    @property
    def is_saturated(self) -> bool:
        """Whether some probability is so near 0 or 1 that it adds nothing to the Hessian."""
        return bool((self.curvature < 1e-14 * self.problem.cost).any())

    @property
    def separates_all(self) -> bool:
        """Whether every row is classified correctly, and so surely that the model is of use as it is."""
        return bool(self.errors.max() < 1e-4)

    def hessian_times(self, score_change: Matrix) -> Matrix:
        if self.problem.n_classes == 2:
            return self.curvature * score_change
        margins = self.margins(score_change)
        product = np.subtract(np.einsum("ij,ij->j", self.proba, margins), margins, out=margins)
        product *= self.proba
        product *= self.problem.cost
        return product

    def margins(self, scores: Matrix) -> Matrix:
        """The lead of each row's own class over each other class."""
        if self.problem.n_classes == 2:
            return self._signs * scores
        return scores[self._own] - scores


def solve_logistic(problem: LinearProblem, limits: Limits, guess: Matrix | None = None) -> Solution:
    """Solve from the best constant, or from `guess` if that is better."""
    design = problem.space
    l2_weights = problem.penalty.l2_weights
    is_unpenalised = has_no_penalty(l2_weights, intercept=problem.intercept)
    total_cost = problem.cost.sum()
    tol = limits.tolerance.tol

    w = _best_constant(problem)
    if guess is not None:  # on other data it may be far worse, and so sure of itself that it has no curvature
        w = min(w, _centred(guess), key=lambda start: certify_logistic(problem, start, tol).objective)
    loss = _LossDerivatives(problem, design.times(w))

    # The error is the relative Newton decrement. The step that meets the tolerance is still taken, which squares it.
    error = 1.0
    is_small = design.size * len(w) < 1e5
    decrement_tol = 1e-20 if is_small else max(tol**2, 1e-20)
    softmax = SoftmaxDirections(problem) if JointHessian.suits(problem, len(w)) else None
    if softmax is not None:  # Each digit now costs as much as the last, and the final step still gains two more.
        decrement_tol = max(tol / 4, 1e-20)
    n_iter = n_stalled = n_diverging = 0
    while (stop := limits.reached(n_iter)) is None:
        neg_gradient = design.transposed_times(loss.duals) - l2_weights * w
        # Only an accurate and undamped direction can tell whether there is a minimiser.
        is_deciding = is_unpenalised and error < 1e-5
        forcing = 1e-9 if is_deciding else min(error**0.25, 0.1)
        if softmax is None:
            direction = _newton_direction(
                loss, neg_gradient, limits, forcing, damped=is_unpenalised and not is_deciding
            )
        else:
            direction = softmax.direction(loss.proba, loss.curvature, neg_gradient, limits)
        decrement = float(np.vdot(neg_gradient, direction))
        if not 0 < decrement < math.inf:
            is_separable = is_unpenalised and neg_gradient.any() and loss.is_saturated
            stop = Stop.SEPARABLE if is_separable else Stop.ROUNDING
            break

        # With the errors in place of the losses, this is within a small factor of the objective and needs no logarithm.
        rough_objective = problem.objective((loss.errors @ problem.cost).sum(), w)
        previous_error = error
        error = decrement / max(rough_objective, 1e-300)
        score_change = design.times(direction)
        loss, length = _step(loss, w, direction, score_change, decrement, trusted=error < 1e-10)
        w = w + length * direction
        n_iter += 1
        limits.monitor.report_error(error, decrement_tol)

        may_diverge = is_unpenalised and bool((np.abs(score_change) > 0.05 + 1e-6 * np.abs(loss.scores)).any())
        gains_nothing = decrement < 1e-11 * rough_objective + 1e-14 * total_cost
        if may_diverge and gains_nothing and not _is_held_back(loss, score_change):
            n_diverging += 1
        elif not (may_diverge and error < 1e-6):
            n_diverging = 0
        if is_unpenalised and (n_diverging > 2 or loss.separates_all):
            stop = Stop.SEPARABLE
            break
        if may_diverge:
            continue

        if previous_error / 2 < error < 1e-12:
            n_stalled += 1
        if error <= decrement_tol or n_stalled:
            certificate = certify_logistic(problem, w, tol)
            if certificate.converged or n_stalled > 3:
                return Solution(w, None, n_iter, Stop.SOLVED, certificate)

    certificate = certify_logistic(problem, w, tol)
    if is_unpenalised and stop is not Stop.ROUNDING:  # a small gradient proves nothing until the steps shrink
        certificate = replace(certificate, converged=False)
    return Solution(w, None, n_iter, stop, certificate)


def _best_constant(problem: LinearProblem) -> Matrix:
    intercepts = problem.multinomial.best_constant()
    w = np.zeros((len(intercepts), problem.space.shape[1]))
    if problem.intercept:
        w[:, 0] = intercepts
    return w


def _centred(w: Matrix) -> Matrix:
    """The coefficients of a softmax, less their mean over the classes."""
    return w if len(w) == 1 else w - w.mean(axis=0)


def _newton_direction(
    loss: _LossDerivatives, neg_gradient: Matrix, limits: Limits, forcing: float, *, damped: bool
) -> Matrix:
    design = loss.problem.space
    diagonal = loss.problem.penalty.l2_weights
    n_outputs = len(neg_gradient)
    max_order = min(max_factor_order(design, diagonal), int(math.sqrt(MAX_FACTOR_ENTRIES / n_outputs)))
    if damped and loss.is_saturated:
        # A direction may now rest on rows with no curvature left, and rounding must not send a step down it.
        diagonal = 1e-14 * design.gram_diagonal(loss.curvature.sum(axis=0))
    blocks = [invert_hessian(design, curvature, diagonal, max_order) for curvature in loss.curvature]
    if n_outputs == 1 and blocks[0].is_exact:
        return blocks[0].apply(neg_gradient)

    def hessian(w: Array) -> Array:
        design.workers.checkpoint()
        return design.transposed_times(loss.hessian_times(design.times(w))) + diagonal * w

    def precondition(values: Array) -> Array:
        return _centred(np.array([block.apply(row) for block, row in zip(blocks, _centred(values), strict=True)]))

    return conjugate_gradients(hessian, precondition, neg_gradient, forcing, limits)


def _step(
    loss: _LossDerivatives, w: Matrix, direction: Matrix, score_change: Matrix, decrement: float, *, trusted: bool
) -> tuple[_LossDerivatives, float]:
    """Search along the direction, and return the loss's derivatives at the new point and the step's length.

    A `trusted` step gains so little that rounding would mislead a line search, so it is taken whole if it is short.
    """
    problem = loss.problem
    scores = loss.scores
    largest_change = np.abs(score_change).max()
    if trusted and largest_change < 0.05:
        return _LossDerivatives(problem, scores + score_change), 1.0
    max_length = math.inf
    if largest_change > 5:  # the quadratic model would throw a light row so far that it had no curvature left
        relative_change = np.abs(loss.margins(score_change)) / (3 * np.abs(loss.margins(scores)) + 20)
        max_length = 1 / max(float(relative_change.max()), 1e-300)
    penalised_direction = problem.penalty.l2_weights * direction

    def derivatives(length: float) -> tuple[float, float]:
        nonlocal loss
        loss = _LossDerivatives(problem, scores + length * score_change)
        neg_slope = np.vdot(loss.duals, score_change) - np.vdot(penalised_direction, w + length * direction)
        curvature = np.vdot(loss.hessian_times(score_change), score_change) + np.vdot(penalised_direction, direction)
        return float(neg_slope), float(curvature)

    length = line_search(derivatives, decrement, max_length)
    return loss, length


def _is_held_back(loss: _LossDerivatives, score_change: Matrix) -> bool:
    """Whether the rows that a step hardly moved would gain from more of it. Then a far outlier kept it short."""
    hardly_moved = np.abs(score_change).max(axis=0) < 1e-6
    gains = (loss.duals * score_change).sum(axis=0)[hardly_moved]
    return bool(gains.sum() > 1e-3 * np.abs(gains).sum())
