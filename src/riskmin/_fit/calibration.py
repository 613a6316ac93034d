"""Probabilities from an SVM's scores: Platt scaling of each class pair, and pairwise coupling."""

from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.lazy_scipy import special
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._solvers.platt import fit_sigmoid

#: The folds of the cross-validation whose held-out scores a sigmoid is fitted to.
FOLDS = 5

LEAST_PAIR_PROBABILITY = 1e-7


class PlattScaling(NamedTuple):
    """P(y = +1) = expit(slope * score + offset). `converged` says whether all the fits behind it did."""

    slope: float = 0.0
    offset: float = 0.0
    converged: bool = True

    @classmethod
    def fit(cls, scores: Vector, y: Vector, weights: Vector, *, converged: bool = True) -> Self:
        """Maximise the likelihood of Platt's smoothed targets, with a positive slope."""
        vectors = (np.array(vector, np.float64) for vector in (scores, y, weights))
        return cls(*fit_sigmoid(*vectors), converged)


class PairScalings(NamedTuple):
    """The `PlattScaling` of each class pair. A model with no calibration has none."""

    slopes: Vector = np.empty(0)
    offsets: Vector = np.empty(0)
    converged: bool = True


def couple(logits: Matrix, present: Array) -> Matrix:
    """Class probabilities from each pair's log odds for its first class. Classes that are not `present` get 0.

    For more than two classes, this solves the second method of Wu, Lin and Weng (JMLR 5, 2004) exactly.
    """
    if not present.all():
        first, second = np.triu_indices(len(present), 1)
        logits = logits[:, present[first] & present[second]]
    n_classes = int(present.sum())
    proba = np.zeros((len(logits), len(present)))
    if n_classes == 2:
        proba[:, present] = special.expit(np.column_stack([logits, -logits]))
        return proba

    first, second = np.triu_indices(n_classes, 1)
    classes = np.arange(n_classes)
    step = max(2**20 // n_classes**2, 1)
    for start in range(0, len(logits), step):
        wins = np.clip(special.expit(logits[start : start + step]), LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
        r = np.zeros((len(wins), n_classes, n_classes))
        r[:, first, second] = wins
        r[:, second, first] = 1 - wins
        # The minimiser of p' Q p with sum(p) = 1 is proportional to the solution of (Q + 1) p = 1.
        system = 1 - r * r.transpose(0, 2, 1)
        system[:, classes, classes] += (r * r).sum(axis=1)
        with single_threaded_blas:
            p = np.maximum(np.linalg.solve(system, np.ones((len(r), n_classes, 1)))[:, :, 0], 1e-16)
        proba[start : start + step, present] = p / p.sum(axis=1, keepdims=True)
    return proba
