"""The gradient of the leave-one-out loss of kernel ridge regression, in its kernel matrix.

Let P be the inverse of C = K + diag(noise), with the intercept projected out. The coefficients are a = P y, and the
residual of point i, when it is left out, is r_i = a_i / P_ii. Since dP = -P dC P, a loss with slopes s in r has the
gradient  P diag(s a / P_ii^2) P - P (s / P_ii) a'.  See Rasmussen and Williams (2006), section 5.4.2.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._solvers.kernel.smooth.direct import solve_with_noise
from riskmin._solvers.sample import PointSample
from riskmin._solvers.stacking import class_shares


class LossGradient(NamedTuple):
    #: The gradient in the kernel matrix, whose diagonal is also that in the noise.
    in_matrix: Array
    in_log_sharpness: float


def leave_one_out_gradient(K: Array, noise: Vector, batch: PointSample, sharpness: float | None) -> LossGradient:
    """The gradient for a float32 kernel matrix, which is overwritten.

    The loss of a classification is the log loss of softmax(sharpness * predictions). A regression has no sharpness.
    """
    P = np.eye(len(K), dtype=K.dtype)
    solve_with_noise(K, noise, P)
    sums = P.sum(axis=0)
    floor = 1e-5 * P.diagonal()  # If one point has nearly all the weight, its entry cancels to rounding error.
    P -= sums[:, None] * (sums / sums.sum())

    diagonal = np.maximum(P.diagonal(), floor)[:, None]
    coefficients = P @ batch.targets.astype(K.dtype)
    residuals = (coefficients / diagonal).astype(np.float64)
    if sharpness is None:
        slopes = _huber_slopes(residuals, batch.weights)
        in_log_sharpness = 0.0
    else:
        slopes, in_log_sharpness = _log_loss_slopes(residuals, batch, sharpness)

    slopes = slopes.astype(K.dtype) / diagonal
    curvatures = (slopes * coefficients).sum(axis=1) / diagonal[:, 0]
    pushed = P @ slopes / 2
    gradient = (P * curvatures) @ P
    gradient -= np.hstack([pushed, coefficients]) @ np.hstack([coefficients, pushed]).T
    return LossGradient(gradient, in_log_sharpness)


def _huber_slopes(residuals: Matrix, weights: Vector) -> Matrix:
    """The slopes of a pseudo-Huber loss in units of the mean absolute residual, so that no outlier sets the metric."""
    scale = max(float(weights @ np.abs(residuals[:, 0]) / weights.sum()), 1e-6)
    return weights[:, None] * residuals / (scale * np.hypot(residuals, scale))


def _log_loss_slopes(residuals: Matrix, batch: PointSample, sharpness: float) -> tuple[Matrix, float]:
    """The slopes in the residuals, and in the logarithm of the sharpness."""
    logits = sharpness * class_shares(batch.targets - residuals)
    in_logits = batch.weights[:, None] * (softmax(logits, axis=1) - class_shares(batch.targets))
    in_predictions = in_logits[:, 1:] - in_logits[:, :1] if residuals.shape[1] == 1 else in_logits
    return -sharpness * in_predictions, float(np.vdot(in_logits, logits))
