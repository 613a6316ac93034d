"""LIBSVM's layout of the support vectors and their dual coefficients."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from riskmin._runtime.types import Indices, Matrix, Vector


@dataclass(frozen=True)
class SupportVectors:
    """The indices of the support vectors, grouped by class, with the `counts` of the classes and the `coefficients`.

    The support vectors of a class have one row of coefficients for each other class, in order. A pair's score is
    positive for its first class. Any other model counts as one class, and has a row for each output.
    """

    support: Indices
    counts: Indices
    coefficients: Matrix

    @classmethod
    def of_outputs(cls, support: Indices, coefficients: Matrix) -> Self:
        return cls(support, np.array([len(support)]), coefficients)

    @classmethod
    def used_by_outputs(cls, coefficients: Matrix) -> Self:
        """The columns that have any of these coefficients, which have a row for each output."""
        used = np.flatnonzero(coefficients.any(axis=0))
        return cls.of_outputs(used, coefficients[:, used])

    @classmethod
    def of_pairs(cls, coefficients: Matrix, labels: Indices, n_classes: int) -> Self:
        """The columns that have any of these coefficients, which are laid out for points of these classes."""
        support = np.flatnonzero(coefficients.any(axis=0))
        support = support[labels[support].argsort(kind="stable")]
        return cls(support, np.bincount(labels[support], minlength=n_classes), coefficients.take(support, axis=1))

    def positions_by_class(self) -> list[Indices]:
        ends = np.cumsum(self.counts).tolist()
        return [np.arange(start, stop) for start, stop in itertools.pairwise([0, *ends])]

    def of_pair(self, first: int, second: int) -> tuple[Indices, Vector]:
        """The positions of a pair's support vectors, and their coefficients."""
        if first == second:
            return np.arange(len(self.support)), self.coefficients[0]
        ends = np.cumsum(self.counts)
        of_first = np.arange(ends[first] - self.counts[first], ends[first])
        of_second = np.arange(ends[second] - self.counts[second], ends[second])
        values = np.concatenate([self.coefficients[second - 1, of_first], self.coefficients[first, of_second]])
        return np.concatenate([of_first, of_second]), values
