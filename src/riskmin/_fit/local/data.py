"""Training data in memory, and the rows of each problem of a plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.multiclass import pair_at
from riskmin._fit.plan import Plan, Targets
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.types import Array, Indices, Rows, Vector


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Checked rows, targets and weights. For a classification, y numbers the `classes`."""

    X: Rows
    y: Array
    weights: Vector
    classes: Array | None = None
    kernel_input: KernelInput = KernelInput.VECTORS
    feature_names: Any = None
    #: A label for each row, which the folds of a calibration keep together.
    groups: Any = None

    @cached_property
    def unique(self) -> UniqueRows:
        """The rows, merged where they agree in X and y, and sorted by class."""
        keys = self.y if self.y.ndim == 1 else np.unique(self.y, axis=0, return_inverse=True)[1].ravel()
        return UniqueRows.of(self._comparable, keys, self.weights, by_class=self.classes is not None)

    def unique_features(self, weights: Vector) -> UniqueRows:
        """The rows with these weights, merged where they agree in X."""
        return UniqueRows.of(self._comparable, np.zeros(len(weights)), weights, by_class=False)

    def weights_in(self, plan: Plan) -> Vector:
        """The rows' weights, times those of their classes."""
        return self.weights if plan.class_weights is None else self.weights * plan.class_weights.factors[self.y]

    @cached_property
    def _comparable(self) -> Rows | None:
        return self.kernel_input.comparable(self.X)


class Subset(NamedTuple):
    """The points of one problem, with their targets and their weights. `cost` has C and the class weights besides."""

    indices: Indices
    y: Array
    weights: Vector
    cost: Vector


class Points:
    """The weighted points on which a space is bound. Point i is row `rows[i]` of the data, or row i if that is None."""

    def __init__(self, rows: Indices | None, y: Array, weights: Vector, class_starts: Indices | None = None) -> None:
        self.rows = rows
        self.y = y
        self.weights = weights
        #: If the points are sorted by class, where each class starts, and where the last ends.
        self.class_starts = class_starts
        self._starts = [] if class_starts is None else class_starts.tolist()

    @classmethod
    def merged(cls, data: TrainingData) -> Self:
        """One for each set of identical rows."""
        rows = data.unique.first_rows
        y = data.y[rows]
        starts = None if data.classes is None else y.searchsorted(np.arange(len(data.classes) + 1))
        return cls(rows, y, data.unique.weights, starts)

    @classmethod
    def unmerged(cls, data: TrainingData, plan: Plan) -> Self:
        """One for each row that has weight. Every problem of the plan must take them all."""
        weights = data.weights_in(plan)
        if weights.all():
            return cls(None, data.y, data.weights)
        rows = np.flatnonzero(weights)
        return cls(rows, data.y[rows], data.weights[rows])

    def __len__(self) -> int:
        return len(self.y)

    def unit_costs(self, plan: Plan, C: float, indices: Indices | slice = slice(None)) -> Vector | float:
        """The cost of a unit of weight, for each of some points or for all alike."""
        return float(C) if plan.class_weights is None else C * plan.class_weights.factors[self.y[indices]]

    def subset(self, plan: Plan, targets: Targets, C: float) -> Subset:
        own: Indices | slice = slice(None)
        if not targets.classes:
            y = self.y if self.y.ndim == 1 else np.ascontiguousarray(self.y[:, targets.column])
        elif self.class_starts is None:
            values = np.array(targets.values)
            of_class = np.zeros(plan.n_classes, values.dtype)
            of_class[list(targets.classes)] = values
            y = of_class[self.y]
        else:
            runs = [np.arange(self._starts[label], self._starts[label + 1]) for label in targets.classes]
            own = np.concatenate(runs)
            y = np.array(targets.values).repeat([len(run) for run in runs])
        indices = np.arange(len(self)) if isinstance(own, slice) else own
        weights = self.weights[own]
        with np.errstate(over="ignore"):
            return Subset(indices, y, weights, self.unit_costs(plan, C, own) * weights)

    def size(self, targets: Targets) -> int:
        """The number of points in a problem. One that is only a constant has none."""
        if targets.constant is not None:
            return 0
        if not targets.classes or self.class_starts is None:
            return len(self)
        return sum(self._starts[label + 1] - self._starts[label] for label in targets.classes)

    def shares(self, plan: Plan, problems: Sequence[int]) -> list[float]:
        """Some problems' shares of the plan's work."""
        if plan.scheme == "one-vs-one" and len(plan.targets) > 1:
            first, second = np.array([pair_at(k, plan.n_classes) for k in problems]).T
            return self._pair_shares(plan, first, second).tolist()
        n_posed = sum(targets.constant is None for targets in plan.targets)
        return [1 / n_posed if plan.targets[k].constant is None else 0.0 for k in problems]

    def share_of_pairs(self, plan: Plan, first: Indices, second: Indices) -> float:
        """The share of the work that some class pairs have together."""
        return float(self._pair_shares(plan, first, second).sum())

    def _pair_shares(self, plan: Plan, first: Indices, second: Indices) -> Vector:
        assert plan.class_weights is not None
        sizes = np.diff(self._starts) * plan.class_weights.present
        return sizes[first] * sizes[second] / max((sizes.sum() ** 2 - sizes @ sizes) / 2, 1.0)


def largest_first(shares: list[float]) -> list[int]:
    """An order of the problems in which no long one starts last."""
    return sorted(range(len(shares)), key=shares.__getitem__, reverse=True)
