"""What a tree is fitted to, and the losses by which it is judged."""

from dataclasses import dataclass, replace

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._spaces.design.columns import exact_scale

# The criteria are plain numbers, because compiled code branches on them.
SQUARED = 0  # for classes, the Gini impurity, which is the squared error of their indicators
ENTROPY = 1
ZERO_ONE = 2
ABSOLUTE = 3
POISSON = 4  # half the deviance


@dataclass(frozen=True)
class TreeTarget:
    """For each row: a number or a class's index, the positive cost of its loss, and its sample weight.

    `n_classes` is 0 for regression. Numbers and costs are held divided by their units, which are powers of two, so
    that squares and products stay in range. For a greedy tree, y may have a column for each of several outputs. The
    loss is then their mean, and `n_classes` the most that any has.
    """

    y: Array
    cost: Vector
    weight: Vector
    n_classes: int
    y_unit: float
    cost_unit: float

    @classmethod
    def of(cls, y: Array, cost: Vector, weight: Vector, n_classes: int) -> "TreeTarget":
        y_unit = 1.0 if n_classes else float(exact_scale(np.abs(y).max()))
        cost_unit = float(exact_scale(cost.max()))
        return cls(y / y_unit, np.maximum(cost / cost_unit, 1e-300), np.array(weight), n_classes, y_unit, cost_unit)

    @property
    def prediction_loss(self) -> int:
        """The loss of a leaf's prediction, which is what an optimal tree minimises."""
        return ZERO_ONE if self.n_classes else SQUARED

    @property
    def outputs(self) -> Matrix:
        """y with a row for each output."""
        return np.ascontiguousarray(np.atleast_2d(self.y.T))

    def take(self, rows: Indices) -> "TreeTarget":
        return replace(self, y=self.y[rows], cost=self.cost[rows], weight=self.weight[rows])

    def scaled(self, loss: float) -> float:
        """A sum of losses, converted from the user's units to these."""
        return float(loss) / self.y_unit / self.cost_unit / self.y_unit

    def unscaled(self, loss: float) -> float:
        """The inverse of `scaled`."""
        return float(loss) * self.y_unit * self.cost_unit * self.y_unit

    def scaled_mean(self, loss: float, criterion: int) -> float:
        """The sum of losses, in these units, that has this mean in the user's."""
        return float(loss) / self.y_unit / self._second_unit(criterion) * float(self.cost.sum())

    def unscaled_means(self, losses: Vector, criterion: int) -> Vector:
        """Mean losses, converted from these units to the user's."""
        return losses * self.y_unit * self._second_unit(criterion)

    def _second_unit(self, criterion: int) -> float:
        return self.y_unit if criterion == SQUARED else 1.0
