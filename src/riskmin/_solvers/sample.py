"""Weighted points and their targets, and the folds that they are dealt into."""

from typing import NamedTuple

from riskmin._runtime.types import Array, Indices, Matrix, Vector


class PointSample(NamedTuple):
    """Some distinct points of a data set, each with the total weight and the mean target of its rows.

    The target of a regression is standardised. That of two classes is the second one's share of the weight, and that of
    more is each one's share. A weight of 1 is about as much evidence as one observation.
    """

    points: Indices
    weights: Vector
    targets: Matrix

    def take(self, positions: Indices | slice | Array) -> "PointSample":
        return PointSample(self.points[positions], self.weights[positions], self.targets[positions])

    @property
    def mean(self) -> Vector:
        return self.weights @ self.targets / self.weights.sum()


class SampleFold(NamedTuple):
    """A fold of a cross-validation."""

    train: PointSample
    test: PointSample
