"""A set of rows, sorted by each of their features."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.workers import Workers
from riskmin._typing import Array, Matrix, Vector


class Sample(NamedTuple):
    """`order[f]` lists the rows by feature f, and `values[f]` has their values. `classes` is 0 for regression."""

    order: Array
    values: Matrix
    y: Vector
    cost: Vector
    classes: int

    @classmethod
    def of(cls, X: Matrix, y: Vector, cost: Vector, classes: int, workers: Workers) -> "Sample":
        order, values = np.empty(X.T.shape, np.int32), np.empty(X.T.shape)
        step = max(2**16 // len(X), 1)

        def sort(first: int) -> None:
            part = slice(first, first + step)
            columns = np.ascontiguousarray(X.T[part])
            order[part] = np.argsort(columns, axis=1)
            values[part] = np.take_along_axis(columns, order[part], axis=1)

        workers.share(sort, range(0, len(order), step))
        return cls(order, values, y if classes else y - np.median(y), cost, classes)

    def side(self, feature: int, place: int, right: bool) -> "Sample":
        """The rows before a place in a feature's order, or those from it on."""
        rows = self.order[feature, place:] if right else self.order[feature, :place]
        numbers = np.full(len(self.y), -1, np.int32)
        numbers[rows] = np.arange(len(rows))
        shape = len(self.order), len(rows)
        order, values = np.empty(shape, np.int32), np.empty(shape)
        _filter(self.order, self.values, numbers, order, values)
        return Sample(order, values, self.y[rows], self.cost[rows], self.classes)

    def leaf_loss(self) -> float:
        if self.classes:
            return float(np.sort(np.bincount(self.y.astype(np.intp), self.cost))[:-1].sum())
        deviations = self.y - self.y[0]
        deviations -= deviations @ self.cost / self.cost.sum()
        return float(np.square(deviations) @ self.cost)


@jit
def _filter(order: Array, values: Matrix, numbers: Array, new_order: Array, new_values: Matrix) -> None:
    for feature in range(len(order)):
        at = kept = np.uintp(0)
        while kept < new_order.shape[1]:
            number = numbers[np.uintp(order[feature, at])]
            new_order[feature, kept], new_values[feature, kept] = number, values[feature, at]
            at, kept = at + np.uintp(1), kept + np.uintp(number >= 0)
