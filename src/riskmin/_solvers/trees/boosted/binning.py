"""Replacing each value by its bin, and listing the splits between the bins."""

from collections.abc import Sequence

import numpy as np

from riskmin._runtime.types import Matrix, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._solvers.trees.boosted.growth import BinnedPoints

MAX_BINS = 256


def bin_points(X: Matrix, thresholds: Sequence[Vector]) -> BinnedPoints:
    """Bin the points, given from 1 to 255 rising thresholds for each column."""
    bins = np.empty(X.shape[::-1], np.uint8)
    split_of_value = np.empty(X.shape, np.int32)
    split_bins = []
    nests = []
    n_splits = 0
    for column, edges in enumerate(thresholds):
        checkpoint()
        bins[column] = edges.searchsorted(X[:, column])
        commonest = int(np.bincount(bins[column]).argmax())
        # The splits go inwards from each end towards the commonest bin, so that their sides grow.
        below = np.arange(commonest)
        above = np.arange(len(edges), commonest, -1)
        split_of_bin = np.full(len(edges) + 1, -1, np.int32)
        split_of_bin[np.append(below, above)] = n_splits + np.arange(len(edges))
        split_of_value[:, column] = split_of_bin[bins[column]]
        split_bins += [below, above - 1]
        nests += [below > 0, above < len(edges)]
        n_splits += len(edges)
    has_split = split_of_value >= 0
    return BinnedPoints(
        bins=bins,
        starts=np.append(0, np.cumsum(np.count_nonzero(has_split, axis=1))),
        splits=split_of_value[has_split],
        split_columns=np.repeat(np.arange(len(thresholds)), [len(edges) for edges in thresholds]),
        split_bins=np.concatenate(split_bins),
        nests=np.concatenate(nests).astype(np.float64),
    )
