"""Folds for cross-validation that need no splitter of scikit-learn."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector


class Fold(NamedTuple):
    """The indices of the training rows and of the held-out rows."""

    train: Indices
    test: Indices


class HeldOut(NamedTuple):
    """A model's outputs for rows that it had not seen. A row appears once for each fold that held it out."""

    rows: Indices
    #: Predictions, or a score for each class.
    outputs: Array
    weights: Vector
    #: A number for each set of rows that depend on each other, or None if all are independent.
    clusters: Indices | None


def stratified_folds(strata: Array, n_folds: int, shuffler: "np.random.Generator | None" = None) -> list[Fold]:
    """Shuffled folds that each span the classes or values, however rare some are. By default they never change.

    The rows are sorted by stratum, with ties broken at random, and then go to the folds in turn.
    """
    tie_breakers = (shuffler or np.random.default_rng(0)).random(len(strata))
    order = np.lexsort((tie_breakers, strata))
    fold_of_row = np.argsort(order) % n_folds
    return [
        Fold(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(min(n_folds, len(strata)))
    ]
