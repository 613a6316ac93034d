"""The descent: Adam on batches of a few hundred points, with a Gaussian prior about the initial metric.

A random batch shows the target's large-scale shape. Most batches are instead the points nearest to a random one, which
lie as close together as they will in the final fit, and so show the detail that it can resolve.
"""

import math

import numpy as np

from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._solvers.metric.gradient import metric_gradient
from riskmin._solvers.metric.parameters import NOISE, SCALE, SHARPNESS, LearnedMetric, MetricParameters, values_of
from riskmin._solvers.sample import PointSample
from riskmin.kernels._warps import interpolate

_BATCH_SIZE = 256
# Batches are drawn from at most so many points.
_MAX_POINTS = 2**16
# With fewer points, the initial metric is kept.
_MIN_POINTS = 12
# The numbers of steps for 2,000 points, with few columns and with many. They grow with the points' square root.
_FEW_AND_MANY_COLUMNS = (10, 50)
_STEPS = (24, 42)
_MAX_STEPS = 150
# One batch in so many is random, as are all in the first fifth of the steps.
_RANDOM_PERIOD = 4
# The steps between two embeddings of all points, in which neighbours are sought.
_EMBEDDING_PERIOD = 8
# With more columns, the Euclidean metric only scales them.
_MAX_MIXED_COLUMNS = 300

_INITIAL_PENALTY = 0.1
_INITIAL_SHARPNESS = 7.0
# For each group of `MetricParameters`: Adam's step, and the precision of the prior.
_STEP_SIZES = (0.25, 0.27, 0.22, 0.15)
_PRECISIONS = (0.0, 0.9, 1.8, 1.8)
_MOMENTUM = 0.7
_SQUARES_MOMENTUM = 0.95


def learn_metric(
    positions: Array,
    initial_rises: Matrix,
    sample: PointSample,
    random: np.random.Generator,
    monitor: Monitor,
    *,
    is_euclidean: bool,
    are_classes: bool,
) -> LearnedMetric:
    """Learn a metric from the sample, whose points must be in a random order. The deadline cuts the descent short.

    `positions` are those of all points among their columns' knots, in float32.
    """
    total_weight = sample.weights.sum()
    n_steps = _count_steps(len(sample.points), len(initial_rises))
    sample = sample.take(slice(_MAX_POINTS))
    metric = _initial_metric(positions[sample.points[:500]], initial_rises, is_euclidean=is_euclidean)
    batches = _BatchSampler(positions, sample, random, are_classes=are_classes)
    # A row of the mixing matrix has as much freedom as one column's factor, whatever its length.
    n_columns = len(initial_rises)
    step_sizes = [*_STEP_SIZES[:3], _STEP_SIZES[3] / math.sqrt(n_columns)]
    precisions = [*_PRECISIONS[:3], _PRECISIONS[3] * n_columns]
    optimisers = [_Adam(own_share) for own_share in (1.0, 0.5, 0.5, 0.0)]

    for step in range(n_steps):
        checkpoint()
        if monitor.expired:
            break
        is_local = step >= n_steps // 5 and step % _RANDOM_PERIOD != 0
        batch = batches.neighbours(metric, step) if is_local else batches.at_random()
        gradient = metric_gradient(metric, positions, batch, are_classes=are_classes)
        share = float(batch.weights.sum() / total_weight)
        decay = min(2 * (1 - step / n_steps), 1.0)
        for values, slopes, optimiser, step_size, precision in zip(
            metric.parameters, gradient, optimisers, step_sizes, precisions, strict=True
        ):
            if values.size:
                values -= decay * step_size * optimiser.direction(slopes + share * precision * values)
        monitor.report((step + 1) / n_steps)
    return metric


def _count_steps(n_points: int, n_columns: int) -> int:
    if n_points < _MIN_POINTS:
        return 0
    n_steps = float(np.interp(n_columns, _FEW_AND_MANY_COLUMNS, _STEPS))
    return min(round(n_steps * math.sqrt(max(n_points / 2000, 1))), n_points // 4, _MAX_STEPS)


def _initial_metric(positions: Array, initial_rises: Matrix, *, is_euclidean: bool) -> LearnedMetric:
    """The metric of the initial warps, scaled so that two of these points are about 0.8 apart."""
    warped = interpolate(positions, values_of(initial_rises))
    differences = np.abs(warped - np.roll(warped, 1, axis=0))
    distance = math.sqrt(np.square(differences).sum(axis=1).mean()) if is_euclidean else differences.sum(axis=1).mean()
    scalars = np.zeros(4)
    scalars[SCALE] = math.log(0.8 / (distance or 1.0))
    scalars[NOISE] = math.log(_INITIAL_PENALTY)
    scalars[SHARPNESS] = math.log(_INITIAL_SHARPNESS)
    n_columns = len(initial_rises)
    n_mixed = n_columns if is_euclidean and n_columns <= _MAX_MIXED_COLUMNS else 0
    mixing = np.zeros((n_mixed, n_mixed), np.float32)
    parameters = MetricParameters(scalars, np.zeros(n_columns), np.zeros_like(initial_rises), mixing)
    return LearnedMetric(is_euclidean, initial_rises, parameters)


class _Adam:
    """Adam's running means for one array of parameters (Kingma and Ba, 2015).

    Each slope is divided by a root mean square in which its own past has `own_share`, and the whole array's the rest.
    So a parameter that the data says little about moves little.
    """

    def __init__(self, own_share: float) -> None:
        self._own_share = own_share
        self._n_steps = 0
        self._mean: Array | float = 0.0
        self._mean_square: Array | float = 0.0

    def direction(self, slopes: Array) -> Array:
        squares: Array | float = float(np.vdot(slopes, slopes)) / slopes.size * (1 - self._own_share)
        if self._own_share:
            squares = squares + self._own_share * slopes * slopes
        self._n_steps += 1
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * slopes
        self._mean_square = _SQUARES_MOMENTUM * self._mean_square + (1 - _SQUARES_MOMENTUM) * squares
        root = (self._mean_square / (1 - _SQUARES_MOMENTUM**self._n_steps)) ** 0.5
        return self._mean / ((1 - _MOMENTUM**self._n_steps) * (root + 1e-6))


class _BatchSampler:
    def __init__(
        self, positions: Array, sample: PointSample, random: np.random.Generator, *, are_classes: bool
    ) -> None:
        self._positions = positions
        self._sample = sample
        self._random = random
        self._unused: Indices = np.empty(0, np.intp)
        self._embedded_at = -_EMBEDDING_PERIOD
        self._embedded: Array = np.empty(0)
        self._squared_norms: Array = np.empty(0)
        # A point of a rare class is the centre of a batch more often, or most batches would have none.
        masses = sample.weights
        if are_classes:
            masses = masses * (np.abs(sample.targets - sample.mean).sum(axis=1) + 1e-9)
        self._cumulative_masses: Vector = np.cumsum(masses)

    def at_random(self) -> PointSample:
        """The next points of a shuffle."""
        n_points = len(self._sample.points)
        if n_points <= _BATCH_SIZE:
            return self._sample
        if len(self._unused) < _BATCH_SIZE:
            self._unused = self._random.permutation(n_points)
        chosen, self._unused = np.split(self._unused, [_BATCH_SIZE])
        return self._sample.take(chosen)

    def neighbours(self, metric: LearnedMetric, step: int) -> PointSample:
        """The points nearest to a random one, in a recent metric."""
        if len(self._sample.points) <= _BATCH_SIZE:
            return self._sample
        if step >= self._embedded_at + _EMBEDDING_PERIOD:
            self._embedded = metric.embed(self._positions[self._sample.points])
            self._squared_norms = np.einsum("ij,ij->i", self._embedded, self._embedded)
            self._embedded_at = step
        centre = self._cumulative_masses.searchsorted(self._random.random() * self._cumulative_masses[-1])
        remoteness = self._squared_norms - self._embedded @ (2 * self._embedded[centre])
        return self._sample.take(np.argpartition(remoteness, _BATCH_SIZE)[:_BATCH_SIZE])
