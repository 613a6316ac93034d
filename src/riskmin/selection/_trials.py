"""Fitting and scoring every candidate on every fold."""

import contextlib
import copy
import functools
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from riskmin._base import convex, route
from riskmin._base.estimator import Estimator, traits_of
from riskmin._base.private_sklearn import validate_parameter_constraints
from riskmin._base.validation import check_rows
from riskmin._fit.folds import Fold
from riskmin._fit.kernel_input import is_precomputed, takes_vectors
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.path import RegularisationPath, SharedKernelMatrix
from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.monitor import deadline_after
from riskmin._runtime.rows import concatenate, count_rows
from riskmin._runtime.types import Rows
from riskmin._runtime.warnings import muted
from riskmin._runtime.workers import Cancelled, Workers, checkpoint
from riskmin.kernels import Kernel
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._private_sklearn import _score
from riskmin.selection._runs import Candidate, Run, has_standard_fit, is_kernel_model, runs_of
from riskmin.selection._stages import Prepared, final_of, prepared
from riskmin.svm import SVC, NuSVC

#: One fit's times, scores and error, under the names that scikit-learn gives them.
Outcome = dict[str, Any]

# On problems of fewer rows, threads would only contend for the GIL.
_MIN_ROWS_FOR_THREADS = 400


@dataclass(frozen=True, kw_only=True)
class Trials:
    """The settings with which a search fits and scores its candidates, and the methods that do so."""

    scorer: Callable[..., Any]
    #: Whether the scorer only asks for predictions, so that the final model can stand in for the whole estimator.
    reads_predictions: bool
    #: Whether the scorer gets the rows' weights.
    is_weighted: bool
    return_train_score: bool
    error_score: Any
    n_jobs: int | None
    #: Bytes for kernel values, over all threads.
    memory: float

    def outcomes(
        self,
        estimator: Any,
        candidates: list[Candidate],
        sample: Sample,
        folds: list[Fold],
        advance: Callable[..., None],
    ) -> list[Outcome]:
        """Fit and score every candidate on every fold. The outcomes are ordered by candidate, and then by fold.

        A task is one run on one fold, and threads take tasks. After each fit, `advance` gets its share of all the fits.
        """
        runs = runs_of(estimator, candidates, may_share=not sample.needs_whole_fits)
        config = get_config() | {"enable_metadata_routing": sample.is_routed}
        # A task takes its entry out, so that a run's kernel values are freed when its last fold ends.
        shared_values = self._shared_values(runs, sample, folds)
        tasks = list(shared_values)
        final_models = [final_of(run.estimator)[1] for run in runs]
        n_threads = thread_count(self.n_jobs) if _suits_threads(final_models, sample, folds[0], self.n_jobs) else 1
        results: dict[tuple[int, int], Outcome] = {}

        def work(task: tuple[int, int]) -> None:
            run_index, fold_index = task
            run = runs[run_index]
            fold = folds[fold_index]
            # The last few tasks take the threads that the others have left.
            n_tasks_left = len(tasks) - (run_index * len(folds) + fold_index)
            threads_per_fit = thread_count(self.n_jobs) // min(n_threads, n_tasks_left)
            with workers.reserve(self._reserved_bytes(run, fold)), config_context(**config), muted():
                outcomes = self.run(run, sample, fold, shared_values.pop(task), threads_per_fit)
                for candidate_index, outcome in zip(run.indices, outcomes, strict=True):
                    results[candidate_index, fold_index] = outcome
                    advance(1 / len(candidates) / len(folds))

        with (
            single_threaded_blas if n_threads > 1 else contextlib.nullcontext(),
            Workers(n_threads, self.memory) as workers,
        ):
            workers.map(work, tasks)
        return [results[key] for key in sorted(results)]

    @property
    def _matrix_limit(self) -> float:
        """The most bytes for one kernel matrix. It must not depend on the threads, or the scores' rounding would."""
        return self.memory / 4

    def _reserved_bytes(self, run: Run, fold: Fold) -> int:
        """The memory that a task may hold in kernel matrices."""
        if not is_kernel_model(final_of(run.estimator)[1]):
            return 0
        train_bytes = 8 * len(fold.train) ** 2
        all_bytes = 8 * (len(fold.train) + len(fold.test)) ** 2
        if train_bytes > 2 * self._matrix_limit:
            return 0
        return int(min(train_bytes, self._matrix_limit) + min(all_bytes, self._matrix_limit))

    def _shared_values(
        self, runs: list[Run], sample: Sample, folds: list[Fold]
    ) -> dict[tuple[int, int], SharedKernelMatrix | None]:
        """For each run and fold, by their indices, any kernel values that all folds of the run share."""
        folds_overlap = sum(len(fold.train) ** 2 for fold in folds) >= count_rows(sample.X) ** 2
        by_task = {}
        for run_index, run in enumerate(runs):
            values = None
            if folds_overlap and _has_one_kernel(run.estimator):
                values = self._values(run.estimator, sample.X)
            for fold_index in range(len(folds)):
                by_task[run_index, fold_index] = values
        return by_task

    def _values(self, model: Any, X: Rows) -> SharedKernelMatrix | None:
        """A store for the kernel matrix of X, if the model has a kernel and the matrix fits in memory."""
        if not is_kernel_model(model) or 8 * count_rows(X) ** 2 > self._matrix_limit:
            return None
        return SharedKernelMatrix(functools.partial(check_rows, copy.copy(model), X, reset=True))

    def run(
        self, run: Run, sample: Sample, fold: Fold, values: SharedKernelMatrix | None, n_threads: int
    ) -> Iterator[Outcome]:
        """Fit and score the candidates of one run on one fold, in the run's order.

        The preprocessing is fitted once, inside the first candidate's trial. If that fails, the next candidate starts
        afresh, and so each gets the error as its own outcome.
        """
        train = sample.subset(run.estimator, fold.train)
        test = sample.subset(run.estimator, fold.test, fold.train)
        with contextlib.ExitStack() as stack:
            fit = None
            for settings in run.settings:
                checkpoint()
                start = time.perf_counter()
                try:
                    if fit is None:
                        stages = prepared(run.estimator, train)
                        model = stages.model
                        queries = stages.transform(test.X)
                        if getattr(model, "n_jobs", 0) is None and isinstance(model, Estimator):
                            model.n_jobs = n_threads
                    vars(model).update(settings)
                    if has_standard_fit(model):
                        unchecked = settings if fit else model.get_params(deep=False)
                        validate_parameter_constraints(model._parameter_constraints, unchecked, type(model).__name__)
                    if fit is None:
                        fit = stack.enter_context(self._fitter(stages, queries, fold, values, len(run.settings)))
                    fit()
                except Exception as error:
                    if self.error_score == "raise" or isinstance(error, Cancelled):
                        raise
                    yield self.failure(time.perf_counter() - start)
                    continue
                yield self._score_stages(stages, queries, train, test, time.perf_counter() - start)

    @contextlib.contextmanager
    def _fitter(
        self, stages: Prepared, queries: Rows, fold: Fold, values: SharedKernelMatrix | None, n_fits: int
    ) -> Iterator[Callable[[], object]]:
        """Yield a function that fits the final model at its current parameters. A convex one keeps its back end."""
        model = stages.model
        sample = stages.sample
        if not (has_standard_fit(model) and traits_of(model).is_convex) or sample.needs_whole_fits:
            yield lambda: fit_estimator(model, sample)
            return
        path = self._path(model, sample.X, queries, fold, values, n_fits)
        with model._workers() as workers:
            backend = LocalBackend(convex.check_training_data(model, sample.X, sample.y, sample.weights), workers, path)
            yield lambda: route.fit_with(model, backend, deadline_after(model.time_limit), may_warm_start=False)

    def _path(
        self, model: Any, X: Rows, queries: Rows, fold: Fold, values: SharedKernelMatrix | None, n_fits: int
    ) -> RegularisationPath:
        are_vectors = all(isinstance(part, np.ndarray) or sparse.issparse(part) for part in (X, queries))
        if values is None and n_fits > 2 and are_vectors and is_kernel_model(model):
            # A fold with features or a kernel of its own has kernel values of its own, which still serve every C.
            n_rows = X.shape[0] + queries.shape[0]
            if not is_precomputed(model.kernel) and n_rows <= 2 * X.shape[0] and 8 * n_rows**2 <= self._matrix_limit:
                values = self._values(model, concatenate(X, queries))
                fold = Fold(np.arange(X.shape[0]), np.arange(X.shape[0], n_rows))
        is_users_subclass = not type(model).__module__.startswith("riskmin.")
        return RegularisationPath(
            n_fits=n_fits,
            only_predicts=self.reads_predictions and not is_users_subclass,
            memory=self._matrix_limit,
            queries=queries,
            shared=values,
            train=fold.train,
            test=fold.test,
        )

    def _score_stages(self, stages: Prepared, queries: Rows, train: Sample, test: Sample, fit_time: float) -> Outcome:
        """The outcome of a fitted final model. `queries` are the held-out rows after preprocessing."""
        model = stages.model

        def score(part: Sample, features: Rows) -> Any:
            if part.is_routed:
                whole = stages.whole(copy.copy(model))
                return _score(whole, part.X, part.y, self.scorer, part.score_arguments, self.error_score)
            if self.reads_predictions:
                scored, X = stages.shortcut(model, features)
                return self.score(scored, X, part.y, part.weights)
            return self.score(stages.whole(copy.copy(model)), part.X, part.y, part.weights)

        return self.outcome(model, lambda: score(test, queries), lambda: score(train, stages.sample.X), fit_time)

    def score(self, model: Any, X: Rows, y: Any, weights: Any) -> Any:
        score_params = {"sample_weight": weights} if self.is_weighted else {}
        return _score(model, X, y, self.scorer, score_params, self.error_score)

    def outcome(
        self, model: Any, score_test: Callable[[], Any], score_train: Callable[[], Any], fit_time: float
    ) -> Outcome:
        """The outcome of a fit that succeeded, given functions that score it on each side of its fold."""
        start = time.perf_counter()
        outcome = {"fit_time": fit_time, "fit_error": None, "test_scores": score_test()}
        outcome["score_time"] = time.perf_counter() - start
        outcome["converged"] = not hasattr(model, "certificate_") or model.certificate_.converged
        if self.return_train_score:
            outcome["train_scores"] = score_train()
        return outcome

    def failure(self, fit_time: float) -> Outcome:
        """The outcome of a fit that raised the exception that is being handled."""
        outcome = {
            "fit_time": fit_time,
            "score_time": 0.0,
            "fit_error": traceback.format_exc(),
            "converged": True,  # it is reported as a failure, and not again as unconverged
            "test_scores": self.error_score,
        }
        if self.return_train_score:
            outcome["train_scores"] = self.error_score
        return outcome


def _has_one_kernel(model: Any) -> bool:
    """Whether the model has a kernel that is the same on every fold."""
    if not is_kernel_model(model):
        return False
    return not (isinstance(model.kernel, str) and isinstance(model.gamma, str) and model.gamma == "scale")


def _suits_threads(models: list[Any], sample: Sample, fold: Fold, n_jobs: int | None) -> bool:
    """Whether it is safe and worthwhile to fit several of these final models at once."""
    # Another library's fit may draw on a global seed, and in a thread it cannot be interrupted.
    if n_jobs is None and not all(model is None or has_standard_fit(model) for model in models):
        return False
    n_rows = float(len(fold.train))
    if isinstance(models[0], SVC | NuSVC):  # each one-vs-one problem has the rows of two classes
        n_classes = len(set(np.asarray(sample.y).ravel().tolist()))
        n_rows *= 2 / max(n_classes, 2)
    return n_rows >= _MIN_ROWS_FOR_THREADS and not any(map(_has_callable_kernel, models))


def _has_callable_kernel(model: Any) -> bool:
    """Whether a model's kernel is the user's own code, which may keep state, and so gets one call at a time."""
    kernel = getattr(model, "kernel", "")
    if takes_vectors(kernel):
        return False
    if not isinstance(kernel, Kernel):
        return True
    return any(callable(part) and not isinstance(part, Kernel) for part in kernel._parameters().values())
