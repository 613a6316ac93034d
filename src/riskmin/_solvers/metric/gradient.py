"""The gradient of a batch's leave-one-out loss in a metric's parameters, by the chain rule."""

import math

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import fill, if_greater, load, total, width
from riskmin._runtime.types import Array, Float32, Matrix, RealMatrix
from riskmin._solvers.metric.leave_one_out import leave_one_out_gradient
from riskmin._solvers.metric.parameters import SHARPNESS, LearnedMetric, MetricParameters, values_of
from riskmin._solvers.sample import PointSample
from riskmin._spaces.gram import bind
from riskmin.kernels import Laplacian, Matern
from riskmin.kernels._warps import interpolate

# Each is exp(-distance).
_OF_EUCLIDEAN = Matern(nu=0.5)
_OF_L1 = Laplacian()
# The gradient of a Euclidean distance has no direction at 0, and float32 blurs it below this.
_MIN_DISTANCE = 1e-3


def metric_gradient(
    metric: LearnedMetric, positions: Array, batch: PointSample, *, are_classes: bool
) -> MetricParameters:
    """The gradient, given the float32 positions of all points among their columns' knots."""
    positions = positions[batch.points]
    rises = metric.rises
    matrix = metric.matrix
    warped = interpolate(positions, values_of(rises))
    points = warped if matrix is None else warped @ matrix

    rows = np.arange(len(points))
    evaluator = bind(_OF_EUCLIDEAN if metric.is_euclidean else _OF_L1, points.astype(np.float64))
    decay = evaluator.block(rows, rows, np.float32)
    noise = metric.noise(batch.weights)
    sharpness = math.exp(metric.parameters.scalars[SHARPNESS]) if are_classes else None
    if metric.is_euclidean:
        # k = (1 + smoothness r) exp(-r), so dk/dr = -(1 - smoothness + smoothness r) exp(-r).
        smoothness = metric.smoothness
        distances = -np.log(decay)
        in_matrix, in_sharpness = leave_one_out_gradient((smoothness * distances + 1) * decay, noise, batch, sharpness)
        decay *= in_matrix
        in_smoothness = float(np.vdot(decay, distances)) * smoothness * (1 - smoothness)
        decay *= (1 - smoothness) / np.maximum(distances, _MIN_DISTANCE) + smoothness
        np.fill_diagonal(decay, 0)
        in_points = 2 * (decay @ points - decay.sum(axis=1)[:, None] * points)
    else:
        in_matrix, in_sharpness = leave_one_out_gradient(decay.copy(), noise, batch, sharpness)
        in_smoothness = 0.0
        in_points = -2 * _l1_gradient(points, decay * in_matrix)

    in_mixing = metric.parameters.mixing if matrix is None else warped.T @ in_points
    in_segments = np.zeros_like(rises)
    _add_rise_gradient(positions, in_points if matrix is None else in_points @ matrix.T, in_segments)
    in_segments *= rises
    in_columns = in_segments.sum(axis=1)
    in_noise = metric.penalty * float(in_matrix.diagonal() @ (1 / batch.weights))
    scalars = np.array([in_columns.sum(), in_noise, in_sharpness, in_smoothness])
    return MetricParameters(scalars, in_columns, in_segments, in_mixing)


def _l1_gradient(points: Array, factors: Array) -> Array:
    """For each point i and feature k, the sum over j of  factors[i, j] sign(points[i, k] - points[j, k])."""
    out = np.empty_like(points)
    _sum_signs(np.ascontiguousarray(points.T), factors, out)
    return out


@jit
def _sum_signs(columns: Float32[RealMatrix], factors: Float32[RealMatrix], out: Float32[RealMatrix]) -> None:
    n_features, n_points = columns.shape
    step = width(columns, 2)
    n_whole = n_points - n_points % step
    zero = fill(columns, 0.0, 2)
    for i in range(n_points):
        for k in range(n_features):
            own = fill(columns, columns[k, i], 2)
            below = above = zero
            for j in range(0, n_whole, step):
                others = load(columns, k * n_points + j, 2)
                factor = load(factors, i * n_points + j, 2)
                below = below + if_greater(own, others, factor, zero)
                above = above + if_greater(others, own, factor, zero)
            result = total(below - above)
            for j in range(n_whole, n_points):
                result += factors[i, j] * np.sign(columns[k, i] - columns[k, j])
            out[i, k] = result


@jit
def _add_rise_gradient(positions: Float32[RealMatrix], in_warped: Float32[RealMatrix], out: Matrix) -> None:
    """A warped value is the rises of the segments before its own, plus its share of that one's."""
    last_segment = out.shape[1] - 1
    for i in range(positions.shape[0]):
        for k in range(positions.shape[1]):
            segment = min(int(positions[i, k]), last_segment)
            part = in_warped[i, k] * (positions[i, k] - segment)
            out[k, segment] += part
            if segment:
                out[k, segment - 1] += in_warped[i, k] - part
    # Those are the differences between each segment's gradient and the next one's.
    for k in range(out.shape[0]):
        for segment in range(last_segment - 1, -1, -1):
            out[k, segment] += out[k, segment + 1]
