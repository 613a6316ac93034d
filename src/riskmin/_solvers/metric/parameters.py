"""The parameters of a learned kernel, and the kernel and the noise that they stand for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from riskmin._runtime.types import Array, Matrix, Vector
from riskmin.kernels import Laplacian
from riskmin.kernels._radial import MaternMixture
from riskmin.kernels._warps import interpolate

#: The least noise, in units of the kernel's diagonal. It keeps every system within the reach of float32.
MIN_NOISE = 1e-4
#: The positions of the numbers in `MetricParameters.scalars`. Each is a logarithm, but the smoothness is a log-odds.
SCALE, NOISE, SHARPNESS, SMOOTHNESS = range(4)


class MetricParameters(NamedTuple):
    """Unconstrained parameters, or a gradient in them. All but the scalars are 0 for the initial metric."""

    scalars: Vector
    #: The logarithm of a factor on each column.
    columns: Vector
    #: The logarithm of a factor on each segment between two knots of a column.
    segments: Matrix
    #: The matrix that mixes the columns, less the identity. It is empty if they are not mixed.
    mixing: Array


class LearnedMetric(NamedTuple):
    """A radial kernel of the Euclidean or the L1 distance, on warped columns."""

    is_euclidean: bool
    #: The initial rise of each column's warp over each of its segments.
    initial_rises: Matrix
    parameters: MetricParameters

    @property
    def rises(self) -> Matrix:
        scalars, columns, segments, _ = self.parameters
        return self.initial_rises * np.exp(segments + (columns + scalars[SCALE])[:, None])

    @property
    def values(self) -> Matrix:
        """The warps' values at their knots."""
        return values_of(self.rises)

    @property
    def matrix(self) -> Array | None:
        mixing = self.parameters.mixing
        return mixing + np.eye(len(mixing), dtype=mixing.dtype) if len(mixing) else None

    @property
    def smoothness(self) -> float:
        return float(expit(self.parameters.scalars[SMOOTHNESS]))

    @property
    def radial_kernel(self) -> MaternMixture | Laplacian:
        return MaternMixture(self.smoothness) if self.is_euclidean else Laplacian()

    @property
    def penalty(self) -> float:
        """The ridge penalty, which is the noise of a point of weight 1 but for `MIN_NOISE`."""
        return math.exp(self.parameters.scalars[NOISE])

    def embed(self, positions: Array) -> Array:
        """The warped and mixed points, given their positions among the knots."""
        warped = interpolate(positions, self.values)
        matrix = self.matrix
        return warped if matrix is None else warped @ matrix

    def noise(self, weights: Vector) -> Vector:
        return self.penalty / weights + MIN_NOISE


def values_of(rises: Matrix) -> Matrix:
    values = np.zeros((len(rises), rises.shape[1] + 1))
    np.cumsum(rises, axis=1, out=values[:, 1:])
    return values


def mean_metric(metrics: Sequence[LearnedMetric]) -> LearnedMetric:
    """The metric with the mean parameters of several, which began from the same warps."""
    groups = zip(*(metric.parameters for metric in metrics), strict=True)
    return metrics[0]._replace(parameters=MetricParameters._make(np.mean(group, axis=0) for group in groups))
