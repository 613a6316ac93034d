"""Stacking: the non-negative combination of some models' outputs that has the least loss, by projected Newton steps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from riskmin._runtime.types import Matrix, Tensor, Vector
from riskmin._runtime.workers import checkpoint

_MAX_STEPS = 50
# The precision of the prior on each intercept. It only keeps that of an absent class finite.
_INTERCEPT_PRECISION = 1.0


class Stack(NamedTuple):
    """The scores  sum_m factors[m] inputs[m] + intercepts."""

    factors: Vector
    intercepts: Vector

    def scores(self, inputs: Tensor) -> Matrix:
        return np.tensordot(self.factors, inputs, 1) + self.intercepts


def class_shares(targets: Matrix) -> Matrix:
    """A column for each class, from targets or predictions in which two classes have only the second's."""
    return np.hstack([1 - targets, targets]) if targets.shape[1] == 1 else targets


def fit_stack(inputs: Tensor, targets: Matrix, weights: Vector, prior: Vector, precision: float) -> Stack:
    """Minimise  sum_i weight_i loss_i + precision |factors - prior|^2 / 2  over factors of at least 0, and intercepts.

    `inputs` has a matrix like `targets` for each model. With one column the loss is half the squared error, and with
    more it is the log loss of their softmax.
    """
    n_models, _, n_outputs = inputs.shape
    centre = np.append(prior, np.zeros(n_outputs))
    precisions = np.append(np.full(n_models, precision), np.full(n_outputs, _INTERCEPT_PRECISION))
    # Sums over a few classes are quickest with the rows along the last axis.
    inputs = np.ascontiguousarray(inputs.transpose(0, 2, 1))
    targets = np.ascontiguousarray(targets.T)

    def evaluate(parameters: Vector) -> tuple[float, Matrix]:
        scores = np.tensordot(parameters[:n_models], inputs, 1) + parameters[n_models:, None]
        losses, predictions = _losses_and_predictions(scores, targets)
        return float(losses @ weights + precisions @ np.square(parameters - centre) / 2), predictions

    parameters = centre
    objective, predictions = evaluate(parameters)
    for _ in range(_MAX_STEPS):
        checkpoint()
        gradient, hessian = _derivatives(inputs, predictions, targets, weights)
        gradient += precisions * (parameters - centre)
        step = _bounded_newton_step(gradient, hessian + np.diag(precisions), parameters[:n_models])
        descent = -float(gradient @ step)
        if descent <= 1e-9 * (1 + objective):
            parameters = parameters + step
            break
        for length in 0.5 ** np.arange(40):
            trial, predictions = evaluate(parameters + length * step)
            if trial <= objective - length * descent / 10:
                break
        parameters = parameters + length * step
        objective = trial
    return Stack(np.maximum(parameters[:n_models], 0.0), parameters[n_models:])


def _losses_and_predictions(scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
    if len(scores) == 1:
        return np.square(scores - targets)[0] / 2, scores
    scores -= scores.max(axis=0)
    proba = np.exp(scores)
    sums = proba.sum(axis=0)
    return np.log(sums) - np.einsum("ci,ci->i", targets, scores), proba / sums


def _derivatives(inputs: Tensor, predictions: Matrix, targets: Matrix, weights: Vector) -> tuple[Vector, Matrix]:
    """The gradient and the Hessian of the summed loss, in the factors and then the intercepts."""
    n_models, n_outputs, _ = inputs.shape
    slopes = weights * (predictions - targets)
    gradient = np.append(inputs.reshape(n_models, -1) @ slopes.ravel(), slopes.sum(axis=1))
    if n_outputs == 1:
        design = np.vstack([inputs[:, 0], np.ones(len(weights))])
        return gradient, (design * weights) @ design.T
    # The softmax's Hessian in a row's scores is diag(p) - p p', so these are covariances under p.
    masses = weights * predictions
    centred = inputs - np.einsum("mci,ci->mi", inputs, predictions)[:, None]
    weighted = centred * masses
    of_factors = weighted.reshape(n_models, -1) @ centred.reshape(n_models, -1).T
    mixed = weighted.sum(axis=2)
    of_intercepts = np.diag(masses.sum(axis=1)) - masses @ predictions.T
    return gradient, np.block([[of_factors, mixed], [mixed.T, of_intercepts]])


def _bounded_newton_step(gradient: Vector, hessian: Matrix, factors: Vector) -> Vector:
    """The minimiser of the quadratic model that leaves the factors at least 0. The intercepts are eliminated first."""
    n = len(factors)
    eliminated = np.linalg.solve(hessian[n:, n:], np.column_stack([hessian[n:, :n], gradient[n:]]))
    reduced = np.column_stack([hessian[:n, :n], gradient[:n]]) - hessian[:n, n:] @ eliminated
    curvature = reduced[:, :n] + np.diag(1e-12 * np.diagonal(hessian)[:n])  # Equal inputs would make it singular.
    lower = np.linalg.cholesky(curvature)
    new_factors, _ = nnls(lower.T, lower.T @ factors - solve_triangular(lower, reduced[:, n], lower=True))
    step = new_factors - factors
    return np.append(step, -eliminated @ np.append(step, 1.0))
