"""A sum of oblivious trees, and its scores."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.types import IndexMatrix, Indices32, Matrix, ReadOnly, Tensor, Vector
from riskmin._runtime.workers import Workers

# The rows that go through each tree together.
_BLOCK_ROWS = 256


class ObliviousForest(NamedTuple):
    """In tree t, bit l of a row's leaf is 1 if its value of `features[t, l]` is above `thresholds[t, l]`."""

    features: IndexMatrix
    thresholds: Matrix
    #: For each tree and output, what each leaf adds to the score.
    values: Tensor
    intercepts: Vector

    def scores(self, X: Matrix, workers: Workers) -> Matrix:
        out = np.empty((len(X), len(self.intercepts)))

        def score_block(start: int) -> None:
            columns = X[start : start + _BLOCK_ROWS].T.copy()
            sums = np.zeros((len(self.intercepts), columns.shape[1]))
            _add_trees(self.features, self.thresholds, self.values, columns, np.empty(sums.shape[1], np.int32), sums)
            out[start : start + _BLOCK_ROWS] = sums.T + self.intercepts

        workers.share(score_block, range(0, len(X), _BLOCK_ROWS))
        return out


@jit
def _add_trees(
    features: ReadOnly[IndexMatrix],
    thresholds: ReadOnly[Matrix],
    values: ReadOnly[Tensor],
    columns: Matrix,
    leaves: Indices32,
    sums: Matrix,
) -> None:
    for tree in range(len(features)):
        leaves[:] = 0
        for level in range(features.shape[1]):
            feature = features[tree, level]
            threshold = thresholds[tree, level]
            for i in range(len(leaves)):
                leaves[i] |= (1 << level) if columns[feature, i] > threshold else 0
        for output in range(len(sums)):
            for i in range(len(leaves)):
                sums[output, i] += values[tree, output, np.uintp(leaves[i])]
