"""What the linear models that choose their own penalty share: their folds, and the fit that follows the choice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from riskmin._base.convex import check_training_data
from riskmin._base.estimator import with_sections
from riskmin._base.private_sklearn import takes_weights
from riskmin._base.route import fit_with, report
from riskmin._base.validation import all_or_nothing
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.data import TrainingData
from riskmin._fit.local.path import RegularisationPath
from riskmin._runtime.monitor import Monitor, deadline_after, progress_bar, reporting_to
from riskmin._runtime.types import Array, Indices, Rows
from riskmin._runtime.warnings import advise, muted
from riskmin._runtime.workers import Workers

Item = TypeVar("Item")

# The trial fits get this share of a time limit and of the progress bar, and the final fit gets the rest.
_TRIAL_SHARE = 0.8
# With fewer entries in X, threads would only fight over the interpreter.
_MIN_THREADED_SIZE = 50_000

documented_cv = with_sections(
    {
        "{cv}": """\
cv : int, splitter or iterable of (train, test), default=None
    The folds. None is five. As in scikit-learn they are not shuffled, and a classifier's are stratified. Any
    `groups` stay whole.""",
    }
)


class HeldOutFold(NamedTuple):
    """A fold's training data, in which the other rows have no weight, and the rows that it is judged on."""

    training: TrainingData
    test: Indices


class Metadata(NamedTuple):
    """The further arguments of `fit`, by where they go."""

    split: dict[str, Any]
    score: dict[str, Any]


class TrialFits:
    """The data and the running of one estimator's trial fits."""

    def __init__(self, data: TrainingData, workers: Workers, monitor: Monitor, cv: Any, metadata: Metadata) -> None:
        self.data = data
        self.workers = workers
        #: Whether every trial fit has met its tolerance.
        self.converged = True
        #: Whether the rows have unequal weights that the scorer could not take.
        self.has_unweighted_scores = False
        self.metadata = metadata
        self._monitor = monitor
        self._cv = cv

    def folds(self) -> list[HeldOutFold]:
        """The folds that have weight on both sides."""
        data = self.data
        y = data.y if data.classes is None else data.classes[data.y]
        folds = []
        for train, test in self._splitter(y).split(data.X, y, **self.metadata.split):
            train, test = np.arange(len(y))[train], np.arange(len(y))[test]
            weights = data.weights * np.bincount(train, minlength=len(y))
            test = test[data.weights[test] > 0]
            if weights.any() and len(test):
                folds.append(HeldOutFold(replace(data, weights=weights), test))
        if not folds:
            raise ValueError("cv gives no fold with weight in both its training rows and its test rows.")
        return folds

    def _splitter(self, y: Array) -> Any:
        # The module takes a tenth of a second to import.
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

        is_classifier = self.data.classes is not None
        if isinstance(self._cv, Integral | None) and self.metadata.split.get("groups") is not None:
            return (StratifiedGroupKFold if is_classifier else GroupKFold)(self._cv or 5)
        return check_cv(self._cv, y, classifier=is_classifier)

    def map(self, task: Callable[[Item, Monitor], Any], items: Sequence[Item]) -> list[Any]:
        """Run tasks that take equal shares of the work, side by side if the data is large enough."""

        def run(item: Item) -> Any:
            with muted(), reporting_to(None):
                return task(item, self._monitor.part(1 / len(items)))

        is_large = self.data.X.size >= _MIN_THREADED_SIZE
        return self.workers.map(run, items) if is_large else [run(item) for item in items]

    def fit_path(self, models: Sequence[Any], fold: HeldOutFold, monitor: Monitor) -> Iterator[Any]:
        """Fit estimators that differ only in their penalty's strength, each from the last, and yield them in turn."""
        path = RegularisationPath(n_fits=len(models), only_predicts=True)
        backend = LocalBackend(fold.training, self.workers, path)
        for done, model in enumerate(models, 1):
            fit_with(model, backend, monitor.deadline)
            model.n_features_in_ = self.data.X.shape[1]
            self.converged &= model.certificate_.converged
            monitor.report(done / len(models))
            yield model

    def score(self, scorer: Any, model: Any, X: Rows, test: Indices, y: Array | None = None) -> float:
        """A scorer's value on some test rows, which are `X`. Their targets are the data's, unless `y` is given."""
        data = self.data
        if y is None:
            y = data.y[test] if data.classes is None else data.classes[data.y[test]]
        arguments = {
            name: np.asarray(value)[test] if np.shape(value)[:1] == data.weights.shape else value
            for name, value in self.metadata.score.items()
        }
        if np.ptp(data.weights[test]) and not _declines_weights(scorer):
            if takes_weights(scorer):
                arguments.setdefault("sample_weight", data.weights[test])
            else:
                self.has_unweighted_scores = True
        return float(scorer(model, X, y, **arguments))


# An estimator that chooses the parameters of a plain one has these two as its methods. Its own `_choose(trials)` sets
# the attributes that record the trials, and returns the plain estimator, which may be fitted already. `_FINAL_FIT`
# names any further attributes that it takes from that.


def fit(self: Any, X: Rows, y: Any, sample_weight: Any = None, **params: Any) -> Any:
    """Choose the penalty, and fit all rows with it. If this fails or is interrupted, the estimator stays as it was.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts, in the fits and in the scores. A row's copies stay in one fold.
    **params
        `groups` for the folds or, with metadata routing, whatever the splitter and the scorer request.

    Returns
    -------
    self
    """
    self._validate_params()
    deadline = deadline_after(self.time_limit)
    trial_deadline = deadline_after(None if self.time_limit is None else _TRIAL_SHARE * self.time_limit)
    with all_or_nothing(self), self._workers() as workers, progress_bar(self._name, show=bool(self.verbose)) as advance:
        data = check_training_data(self, X, y, sample_weight, params.get("groups"))
        monitor = Monitor(trial_deadline, advance)
        trials = TrialFits(data, workers, monitor.part(_TRIAL_SHARE), self.cv, _route(self, params))
        model = self._choose(trials)
        backend = LocalBackend(data, workers)
        outcome = None if model.__sklearn_is_fitted__() else fit_with(model, backend, deadline)
        for name in ("coef_", "intercept_", "certificate_", "_shifted", "_origin", "_remainder", *self._FINAL_FIT):
            setattr(self, name, getattr(model, name))
        monitor.report(1.0)
    if outcome is not None:
        report(self, backend, outcome)
    if trials.has_unweighted_scores:
        advise(f"{self._name}'s scoring takes no sample_weight, so the rows count equally in the choice.", UserWarning)
    if model.certificate_.converged and not trials.converged:
        advise(
            f"Some of {self._name}'s trial fits did not converge, so it may have chosen a poor penalty. "
            "Raise time_limit or max_iter, or leave out the weakest penalties.",
            ConvergenceWarning,
        )
    return self


def get_metadata_routing(self: Any) -> MetadataRouter:
    """scikit-learn's record of which arguments of `fit` go to the splitter and to the scorer."""
    router = MetadataRouter(owner=self).add_self_request(self)
    if hasattr(self.cv, "split"):
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if _declares_requests(scorer := getattr(self, "scoring", None)):
        router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    return router


def plain_model(estimator: Any, kind: type, *shared: str, **own: Any) -> Any:
    """A plain estimator, with the parameters that it has in common with the one that chooses."""
    return kind(**{name: getattr(estimator, name) for name in ("fit_intercept", "n_jobs", *shared)}, **own)


def _declares_requests(scorer: Any) -> bool:
    if not hasattr(scorer, "get_metadata_routing"):
        return False
    return any(request is not None for request in scorer.get_metadata_routing().score.requests.values())


def _declines_weights(scorer: Any) -> bool:
    return _declares_requests(scorer) and scorer.get_metadata_routing().score.requests.get("sample_weight") is False


def _route(estimator: Any, params: dict[str, Any]) -> Metadata:
    if params and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", **params)
        return Metadata(routed.get("splitter", {}).get("split", {}), routed.get("scorer", {}).get("score", {}))
    if unknown := params.keys() - {"groups"}:
        raise TypeError(f"{estimator._name}.fit got an unexpected keyword argument {min(unknown)!r}.")
    return Metadata(params, {})
