"""The back end for rows in Dask's blocks."""

import functools

from riskmin._fit.backend import DataSummary, Result, RowSample, WarmStart
from riskmin._fit.plan import Exact, Features, Nystroem, Options, Plan
from riskmin._fit.statistics import FeatureSpread
from riskmin._runtime.workers import Workers
from riskmin._spaces.design import ColumnScaling
from riskmin.distributed._kernel.plans import solve_exact
from riskmin.distributed._linear.least_squares import solve_least_squares
from riskmin.distributed._linear.plans import solve_on_features, solve_on_landmarks
from riskmin.distributed._refusal import refuse
from riskmin.distributed._spaces import MAX_FEATURES
from riskmin.distributed._statistics.first_round import CheckedData
from riskmin.distributed._statistics.sampling import ImportanceSample
from riskmin.distributed._statistics.target_scale import target_scale
from riskmin.losses import Deviance, MulticlassHinge, Pinball


class DaskBackend:
    """A `Backend` on a cluster. `workers` are for what is solved in this process, and `name` is for errors."""

    def __init__(self, data: CheckedData, workers: Workers, name: str, feature_names: object) -> None:
        self._data = data
        self._workers = workers
        self._name = name
        self._feature_names = feature_names
        self._summary = _summarise(data)
        self._sample: ImportanceSample | None = None

    def summary(self) -> DataSummary:
        return self._summary

    def solve(self, plan: Plan, options: Options, start: WarmStart | None = None) -> Result:
        """Solve a plan. Every algorithm starts from a fit to a sample, and so has no use for a warm start."""
        self._check_plan(plan)
        data = self._data
        workers = self._workers
        match plan.space:
            case Exact(kernel):
                result, self._sample = solve_exact(plan, kernel, options, data, workers)
            case Nystroem() as space:
                result, self._sample = solve_on_landmarks(plan, space, options, data, self._feature_names, workers)
            case Features():
                scaling = ColumnScaling.of(data.feature_ranges, data.n_features, intercept=plan.intercept)
                _check_n_features(len(scaling.features))
                if options.method is not None:
                    return solve_least_squares(plan, options, data, scaling)
                result, self._sample = solve_on_features(plan, scaling, options, data, workers)
        return result

    def sample(self) -> RowSample | None:
        if self._sample is None:
            return None
        rows = self._sample.rows
        return RowSample(rows.X, rows.y, rows.weights)

    def _check_plan(self, plan: Plan) -> None:
        if isinstance(plan.loss, Deviance):
            refuse(f"{self._name} with the loss {plan.loss}", "Use another loss.")
        if isinstance(plan.loss, MulticlassHinge):
            refuse(f"{self._name} with multi_class='crammer_singer'", "Use multi_class='ovr'.")
        if plan.penalty.positive:
            refuse(f"{self._name} with positive=True", "Leave the coefficients free.")
        if plan.penalty.l1 and (plan.penalty.l2 or not isinstance(plan.loss, Pinball)):
            refuse(f"{self._name} with an L1 or elastic-net penalty", "Use the L2 penalty.")


def _check_n_features(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features that vary, but a distributed linear fit takes at most {MAX_FEATURES:,}, "
            "as each block returns a square matrix of them. Use fewer, or a kernel model."
        )


def _summarise(data: CheckedData) -> DataSummary:
    row_stats = data.row_stats

    def feature_spread() -> FeatureSpread:
        assert data.feature_spread is not None
        return data.feature_spread

    return DataSummary(
        shape=(row_stats.n_rows, data.n_features),
        n_rows=data.n_rows,
        total_weight=data.weights.total,
        classes=row_stats.classes,
        class_totals=None if row_stats.labels is None else row_stats.labels.totals,
        n_targets=1 if row_stats.target_ranges is None else len(row_stats.target_ranges.low),
        is_vector=row_stats.is_vector,
        feature_spread=feature_spread,
        target_scale=functools.cache(lambda: target_scale(data)),
    )
