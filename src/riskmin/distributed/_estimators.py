"""Which estimators have a distributed form, and how each is fitted."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from riskmin._base import route
from riskmin._base.estimator import traits_of
from riskmin._fit.kernel_input import KernelInput
from riskmin._runtime.monitor import deadline_after
from riskmin._runtime.workers import Workers
from riskmin._solvers.gaussian.moments import FORMS, Moments
from riskmin.bayes import GaussianBayesClassifier
from riskmin.distributed._backend import DaskBackend
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.dataset import Dataset
from riskmin.distributed._refusal import NoDistributedForm, refuse
from riskmin.distributed._statistics.first_round import check_dataset
from riskmin.erm import ERMClassifier, ERMRegressor, KernelRidge
from riskmin.kernels import Linear
from riskmin.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from riskmin.selection import SearchCV
from riskmin.selection._candidates import candidates_of
from riskmin.selection._runs import has_standard_fit, with_params
from riskmin.svm import SVC, SVR, LinearSVC, LinearSVR
from riskmin.tables._base import TableModel

#: A function that fits an estimator, in place, to a dataset.
FitFunction = Callable[[Any, Dataset], None]

_SUPPORTED = (
    LinearRegression,
    Ridge,
    GaussianBayesClassifier,
    LogisticRegression,
    LinearSVC,
    LinearSVR,
    QuantileRegressor,
    ERMClassifier,
    ERMRegressor,
    KernelRidge,
    SVC,
    SVR,
)


def check_supported(estimator: Any) -> None:
    """Check an estimator's parameters, and refuse what has no distributed form, before any data is read."""
    if isinstance(estimator, type):
        raise ValueError(f"The estimator must be an instance, such as {estimator.__name__}(), and not the class.")
    is_wrapper = isinstance(estimator, SearchCV | TableModel)
    if not is_wrapper and not (isinstance(estimator, _SUPPORTED) and has_standard_fit(estimator)):
        names = ", ".join(kind.__name__ for kind in _SUPPORTED)
        advice = f"These have one: {names}; and TableClassifier, TableRegressor and SearchCV around them."
        refuse(type(estimator).__name__, advice)
    estimator._validate_params()

    if isinstance(estimator, SearchCV):
        _check_search(estimator)
    elif isinstance(estimator, TableModel):
        if estimator._chooses_threshold:
            refuse("A threshold that is chosen out of fold", "Choose it on a sample in memory, and give the number.")
        if estimator.estimator is not None:
            check_supported(estimator.estimator)
    elif traits_of(estimator).has_kernel:
        _check_space(estimator)


def _check_search(search: SearchCV) -> None:
    if isinstance(search.estimator, SearchCV):
        refuse(f"{type(search).__name__} around another search", "Search one grid.")
    for candidate in candidates_of(search.param_grid or {}, search.n_iter, copy.deepcopy(search.random_state)):
        try:
            check_supported(with_params(search.estimator, candidate))
        except NoDistributedForm:
            raise
        except ValueError:  # Any other fault is that candidate's, and gives it `error_score`.
            continue


def _check_space(estimator: Any) -> None:
    name = type(estimator).__name__
    kernel = estimator.kernel
    if estimator.device != "cpu":
        refuse(f"{name} with device={estimator.device!r}", "Fit it on one machine, or use the device 'cpu'.")
    if KernelInput.of(kernel) is not KernelInput.VECTORS or kernel in ("chi2", "additive_chi2"):
        refuse(f"{name} with kernel={kernel!r}", "Use one of riskmin's own kernels on vectors.")
    if isinstance(estimator, KernelRidge):
        if estimator.landmarks is None:
            refuse(f"{name} without landmarks", "Give it some, as with landmarks=1000, or use Ridge.")
        if not np.all(estimator.alpha):
            refuse(f"{name} with alpha=0", "Give it a small penalty.")
    is_erm = isinstance(estimator, ERMClassifier | ERMRegressor)
    if is_erm and estimator.landmarks is None and kernel not in ("linear", Linear()):
        refuse(f"{name} without landmarks", "Give it some, as with landmarks=1000, or use SVC or SVR.")


def fit_convex(estimator: Any, dataset: Dataset) -> None:
    """Fit by the route that `fit` takes on one machine, with the Dask back end."""
    deadline = deadline_after(estimator.time_limit)
    data = check_dataset(estimator, dataset)
    with estimator._workers() as workers:
        backend = DaskBackend(data, workers, type(estimator).__name__, getattr(estimator, "feature_names_in_", None))
        outcome = route.fit_with(estimator, backend, deadline)
    route.report(estimator, backend, outcome)


def fit_bayes(estimator: GaussianBayesClassifier, dataset: Dataset) -> None:
    """Fit Gaussian Bayes, whose classes' moments merge over chunks."""
    data = check_dataset(estimator, dataset)
    classes = data.labels.classes
    moments = data.dataset.map_reduce(functools.partial(_moments, estimator.covariance, len(classes)), Moments.merged)
    estimator._set_fitted(classes, moments)


def _moments(form: str, n_classes: int, chunk: Chunk) -> Moments:
    return Moments.of(chunk.X, chunk.y, n_classes, chunk.weights, FORMS[form], Workers())
