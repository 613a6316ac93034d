"""The local back end, which binds a plan's space to rows in memory once, and solves any number of plans on it."""

import functools
from dataclasses import replace
from typing import Protocol

import numpy as np

from riskmin._fit.backend import DataSummary, Result, RowSample, WarmStart
from riskmin._fit.local.data import TrainingData
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Exact, Options, Plan
from riskmin._fit.statistics import FeatureSpread, TargetScale
from riskmin._runtime.workers import Workers


class BoundSpace(Protocol):
    def solve(self, plan: Plan, options: Options, start: WarmStart) -> Result: ...


class LocalBackend:
    """Given a `path`, it keeps kernel values, factors and solutions from each plan for the next."""

    def __init__(self, data: TrainingData, workers: Workers, path: RegularisationPath | None = None) -> None:
        self._data = data
        self._workers = workers
        self._path = path
        self._summary = summarise(data)
        self._space: BoundSpace | None = None
        self._kernel_variance: float | None = None

    def summary(self) -> DataSummary:
        return self._summary

    def solve(self, plan: Plan, options: Options, start: WarmStart | None = None) -> Result:
        if self._path is not None and self._path.only_predicts:
            plan = replace(plan, duals=None)  # They would take as long as the solve.
        if self._space is None:
            self._space = self._bind(plan, options)
        result = self._space.solve(plan, options, start or WarmStart())
        if plan.duals != "all rows":
            return result
        from riskmin._fit.local.row_duals import with_row_duals

        return with_row_duals(result, plan, self._data, self._workers)

    def sample(self) -> RowSample:
        return RowSample(self._data.X, self._data.y, self._data.weights, self._kernel_variance)

    def _bind(self, plan: Plan, options: Options) -> BoundSpace:
        """Each kind of space is imported only here, so that a process loads just the solvers that it uses."""
        space = plan.space
        if isinstance(space, Exact) and (plan.scheme != "outputs" or all(each.strength for each in plan.targets)):
            from riskmin._fit.local.exact import ExactSpace

            exact = ExactSpace(plan, space.kernel, self._data, self._workers, self._path)
            self._kernel_variance = exact.variance
            return exact
        from riskmin._fit.local.designs import bind_design

        return bind_design(plan, options, self._data, self._workers, self._path)


def summarise(data: TrainingData) -> DataSummary:
    """Statistics are taken on the merged rows, so that they do not depend on the rows' order even by rounding."""

    def feature_spread() -> FeatureSpread:
        return FeatureSpread.of(data.X, data.unique.first_rows, data.unique.weights)

    def target_scale() -> TargetScale:
        return TargetScale.of(data.y[data.unique.first_rows], data.unique.weights)

    return DataSummary(
        shape=getattr(data.X, "shape", (len(data.y),)),
        n_rows=int(np.count_nonzero(data.weights)),
        total_weight=float(data.weights.sum()),
        classes=data.classes,
        class_totals=None if data.classes is None else np.bincount(data.y, data.weights, len(data.classes)),
        n_targets=data.y.size // len(data.y),
        is_vector=data.y.ndim == 1,
        feature_spread=functools.cache(feature_spread),
        target_scale=functools.cache(target_scale),
        example_rows=data.X,
    )
