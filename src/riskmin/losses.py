"""Losses L(y, z) of a target y and a score z, on whole arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._typing import Vector

__all__ = ["EpsilonInsensitive", "Hinge"]


class DualTerms(NamedTuple):
    """A loss's part of the dual: beta y - epsilon |beta|, for lower <= beta <= upper."""

    lower: Vector
    upper: Vector
    epsilon: float = 0.0


class Loss(ABC):
    """A convex loss. Instances are immutable and hold no data."""

    @abstractmethod
    def value(self, y: Vector, score: Vector) -> Vector:
        """The loss of each row."""

    @abstractmethod
    def dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        """The dual form of `cost * value(y, score)`."""


@dataclass(frozen=True)
class Hinge(Loss):
    """L(y, z) = max(0, 1 - y z), for y in {-1, +1}.

    >>> Hinge().value(np.array([1.0, -1.0]), np.array([2.0, 0.5]))
    array([0. , 1.5])
    """

    def value(self, y: Vector, score: Vector) -> Vector:
        return np.maximum(0.0, 1.0 - y * score)

    def dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=np.minimum(0.0, y * cost), upper=np.maximum(0.0, y * cost))


@dataclass(frozen=True)
class EpsilonInsensitive(Loss):
    """L(y, z) = max(0, |y - z| - epsilon).

    >>> EpsilonInsensitive(0.5).value(np.array([1.0, 1.0]), np.array([1.25, 3.0]))
    array([0. , 1.5])
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon < math.inf:
            raise ValueError(f"epsilon must be a finite number of at least 0, not {self.epsilon!r}.")

    def value(self, y: Vector, score: Vector) -> Vector:
        return np.maximum(0.0, np.abs(y - score) - self.epsilon)

    def dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=-cost, upper=cost, epsilon=float(self.epsilon))


@dataclass(frozen=True)
class Shortfall(Loss):
    """L(y, z) = max(0, y - z). With y = 0 it is the loss of a one-class SVM."""

    def value(self, y: Vector, score: Vector) -> Vector:
        return np.maximum(0.0, y - score)

    def dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        return DualTerms(lower=np.zeros_like(cost), upper=cost)
