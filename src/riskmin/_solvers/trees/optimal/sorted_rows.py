"""A set of rows, sorted by each of their features."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Array, ArrayOf, Indices32, Matrix, Vector
from riskmin._runtime.workers import Workers, checkpoint

#: For each feature, the rows in the order of their values.
Orders: TypeAlias = Annotated[Array, ArrayOf(np.int32, ndim=2)]


class SortedRows(NamedTuple):
    """The rows that reach a node. `order[f]` lists them by feature f, and `values[f]` has their values in that order.

    `n_classes` is 0 for regression.
    """

    order: Orders
    values: Matrix
    y: Vector
    cost: Vector
    n_classes: int

    @classmethod
    def of(cls, X: Matrix, y: Vector, cost: Vector, n_classes: int, workers: Workers) -> "SortedRows":
        data = cls(np.empty(X.T.shape, np.int32), np.empty(X.T.shape), y, cost, n_classes)

        def sort_block(block: slice) -> None:
            columns = np.ascontiguousarray(X.T[block])
            data.order[block] = np.argsort(columns, axis=1)
            data.values[block] = np.take_along_axis(columns, data.order[block], axis=1)

        workers.share(sort_block, list(data.feature_blocks()))
        return data

    def feature_blocks(self) -> Iterator[slice]:
        """Ranges of features, each a bounded amount of work, with a check for Ctrl-C before each."""
        step = max(2**17 // len(self.y), 1)
        for start in range(0, len(self.order), step):
            checkpoint()
            yield slice(start, start + step)

    def side(self, feature: int, position: int, is_right: bool) -> "SortedRows":
        """The rows before a position in a feature's order or, if `is_right`, those from it on."""
        rows = self.order[feature, position:] if is_right else self.order[feature, :position]
        new_index = np.full(len(self.y), -1, np.int32)
        new_index[rows] = np.arange(len(rows))
        shape = (len(self.order), len(rows))
        order = np.empty(shape, np.int32)
        values = np.empty(shape)
        for block in self.feature_blocks():
            _filter(self.order[block], self.values[block], new_index, order[block], values[block])
        return SortedRows(order, values, self.y[rows], self.cost[rows], self.n_classes)

    def leaf_loss(self, rows: Array | slice = slice(None)) -> float:
        """The loss of the best constant prediction on some of the rows."""
        y = self.y[rows]
        cost = self.cost[rows]
        if self.n_classes:
            return float(np.sort(np.bincount(y.astype(np.intp), cost))[:-1].sum())
        deviations = y - y[cost.argmax()]
        deviations -= deviations @ cost / cost.sum()
        return float(np.square(deviations) @ cost)


@jit
def _filter(order: Orders, values: Matrix, new_index: Indices32, new_order: Orders, new_values: Matrix) -> None:
    """Copy the rows that have a new index. Every row is written, as a branch could not be predicted."""
    for feature in range(len(order)):
        i = np.uintp(0)
        n_kept = np.uintp(0)
        while n_kept < new_order.shape[1]:
            index = new_index[np.uintp(order[feature, i])]
            new_values[feature, n_kept] = values[feature, i]
            new_order[feature, n_kept] = index
            i += np.uintp(1)
            n_kept += np.uintp(index >= 0)
