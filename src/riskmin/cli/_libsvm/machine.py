"""One fit of an SVM by the estimators' route, but without scikit-learn, whose import takes longer than most fits."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from riskmin._base import route, svm_plans
from riskmin._base.kernel_choice import resolve_libsvm_kernel
from riskmin._fit import voting
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.data import TrainingData
from riskmin._fit.plan import Calibration, Exact, Plan
from riskmin._fit.predictors import check_scores
from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.monitor import deadline_after
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin._runtime.workers import Workers


class LibsvmMachine:
    """A `ConvexEstimator` for rows that have been checked. Its parameters have the estimators' names."""

    verbose: bool | int = False
    time_limit: float | None = None
    max_iter = -1
    classes: Array
    kernel: str
    nu: float
    cache_size: float
    device = "cpu"
    probability: bool

    _resolve_kernel = resolve_libsvm_kernel
    _options = svm_plans.options

    def __init__(self, svm_type: svm_plans.SvmType, parameters: dict[str, Any]) -> None:
        vars(self).update(parameters)
        self._parameters = parameters | {"max_iter": self.max_iter}
        self._svm_type = svm_type
        self._name = svm_type.name
        self._traits = svm_type.traits

    def fit(self, X: Rows, y: Array, *, is_classifier: bool) -> Self:
        self.classes, y = np.unique(y, return_inverse=True) if is_classifier else (np.empty(0), y)
        data = TrainingData(
            X=X,
            y=y if self._traits.requires_y else np.zeros(len(y)),
            weights=np.ones(len(y)),
            classes=self.classes if is_classifier else None,
            kernel_input=KernelInput.of(self.kernel),
            feature_names=None,
            groups=None,
        )
        with self._workers() as workers:
            backend = LocalBackend(data, workers)
            outcome = route.fit_with(self, backend, deadline_after(None))
        route.report(self, backend, outcome)
        return self

    def from_scores(self, X: Rows, convert: Callable[[Matrix], Array]) -> Array:
        with self._workers() as workers:
            batches = self.result.predictor.batches(X, workers)
            return np.concatenate([convert(check_scores(scores)) for scores in batches])

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return self._parameters

    def _plan(self, summary: DataSummary) -> Plan:
        return self._svm_type.plan(self, summary)

    def _calibration(self) -> Calibration | None:
        return Calibration(None) if self.probability else None

    def _warm_start(self, summary: DataSummary, plan: Plan) -> None:
        return None

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        assert isinstance(plan.space, Exact)
        self.kernel_ = plan.space.kernel
        self.certificate_ = result.certificate()
        self.result = result

    def _winners(self, scores: Matrix) -> Indices:
        return voting.by_votes(scores, len(self.classes))

    @contextlib.contextmanager
    def _workers(self) -> Iterator[Workers]:
        with single_threaded_blas, Workers(thread_count(None), 1e6 * self.cache_size, self.device) as workers:
            yield workers
