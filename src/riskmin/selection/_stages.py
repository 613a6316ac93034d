"""Looking inside pipelines, table models and searches.

An estimator is taken as some preprocessing followed by a final model, so that the first can serve many fits.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator, clone, is_outlier_detector
from sklearn.pipeline import Pipeline

from riskmin._base.estimator import is_instance_of
from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.types import Rows
from riskmin._runtime.workers import Workers
from riskmin.linear_model import QuantileRegressor
from riskmin.losses import Pinball
from riskmin.selection._folds import Sample, fit_arguments, fit_estimator


class Prepared(NamedTuple):
    """An estimator whose preprocessing is fitted, and whose final model is not."""

    #: The final model.
    model: Any
    #: The training rows, after preprocessing.
    sample: Sample
    #: Preprocesses other rows.
    transform: Callable[[Rows], Rows]
    #: Given the fitted final model, returns the whole estimator, which takes raw rows.
    whole: Callable[[Any], Any]
    #: Given the fitted final model and preprocessed rows, returns a model and rows that predict as the whole does.
    shortcut: Callable[[Any, Rows], tuple[Any, Rows]] = lambda model, X: (model, X)


def is_table_model(estimator: Any) -> bool:
    """Whether it is a `TableClassifier` or a `TableRegressor`. Their package imports this one, and not the reverse."""
    return hasattr(estimator, "_prepared")


def _is_conformal(estimator: Any) -> bool:
    return hasattr(estimator, "_is_conformal")


def without_intervals(estimator: Any) -> Any:
    """Set an unfitted table model to do no cross-validation that its predictions do not need, and return it."""
    if is_table_model(estimator) and not estimator._chooses_threshold:
        estimator.cv = False
    return estimator


def final_of(estimator: Any) -> tuple[str, Any]:
    """The prefix of the final model's parameters, and that model, which is None if a table model will choose it.

    A subclass of `Pipeline` is a final model itself: it may do anything between its steps, such as resample the rows.
    """
    if type(estimator) is Pipeline:
        return _last_step(estimator)
    if is_table_model(estimator):
        return "estimator__", estimator.estimator
    return "", estimator


def _last_step(pipeline: Pipeline) -> tuple[str, Any]:
    name, step = pipeline.steps[-1]
    return f"{name}__", step


def innermost(estimator: Any) -> Any:
    """The model inside any pipelines and wrappers that have yet to be fitted, for reading its parameters."""
    if isinstance(estimator, Pipeline):
        return innermost(estimator.steps[-1][1])
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return estimator if inner is None else innermost(inner)


def inner_of(model: Any) -> tuple[str, Any] | None:
    """The prefix of the parameters of the model inside a fitted wrapper, and that model. None for other models."""
    if isinstance(model, Pipeline):
        return _last_step(model)
    if is_table_model(model) or _is_conformal(model):
        return "estimator__", model.estimator_
    if hasattr(model, "regressor_"):
        return "regressor__", model.regressor_
    if hasattr(model, "best_estimator_"):
        return "", model.best_estimator_
    return None


def fitted_final(model: Any) -> Any:
    """The innermost model of a fitted pipeline, table or search."""
    inner = inner_of(model)
    return model if inner is None else fitted_final(inner[1])


@contextlib.contextmanager
def workers_for(model: Any) -> Iterator[Workers]:
    """As many threads as the model's own fit may use."""
    n_jobs = getattr(fitted_final(model), "n_jobs", None)
    with single_threaded_blas, Workers(thread_count(n_jobs)) as workers:
        yield workers


def unwrap_search(model: Any) -> Any:
    """The model that a fitted search chose, or any other model itself."""
    return getattr(model, "best_estimator_", model)


def unwrap(model: Any) -> Any:
    """The model inside any fitted searches and conformal models, which takes the same rows and predicts the same."""
    inner = model.estimator_ if _is_conformal(model) else unwrap_search(model)
    return model if inner is model else unwrap(inner)


def positive_position(model: Any) -> int:
    """The position of the positive class among a fitted model's two. An outlier detector's is that of -1."""
    return 0 if is_outlier_detector(model) else getattr(unwrap(model), "_positive", 1)


def quantile_of(estimator: Any) -> float | None:
    """The quantile that a model of the pinball loss aims at, be it riskmin's or scikit-learn's. None for others."""
    loss = getattr(estimator, "loss", None)
    if loss == "pinball" or isinstance(loss, Pinball):
        return float(getattr(loss, "quantile", 0.5))
    is_sklearns = is_instance_of(estimator, "sklearn.linear_model", "QuantileRegressor")
    if loss == "quantile" or is_sklearns or isinstance(estimator, QuantileRegressor):
        return getattr(estimator, "quantile" if hasattr(estimator, "quantile") else "alpha", None)
    return None


def fresh(estimator: Any) -> Any:
    """An unfitted copy whose transformers do not write to their input, which will be used again."""
    estimator = clone(estimator)
    if not isinstance(estimator, Pipeline):
        return estimator
    in_place = [key for key, value in estimator.get_params().items() if key.endswith("__copy") and value is False]
    return estimator.set_params(**dict.fromkeys(in_place, True))


def prepared(estimator: Any, sample: Sample) -> Prepared:
    """Fit the preprocessing of a copy of the estimator."""
    estimator = fresh(estimator)
    if sample.needs_whole_fits:
        return Prepared(estimator, sample, _identity, _identity)
    if is_table_model(estimator):
        return estimator._prepared(sample)
    if type(estimator) is not Pipeline:
        return Prepared(estimator, sample, _identity, _identity)
    head = estimator[:-1]
    name, final = estimator.steps[-1]

    def whole(model: Any) -> Any:
        pipeline = copy.copy(estimator)
        pipeline.steps = [*head.steps, (name, model)]
        return pipeline

    if not head.steps:
        return Prepared(final, sample, _identity, whole)
    X = head.fit_transform(sample.X, sample.y, **fit_arguments(head, sample, is_final=False))

    def transform(rows: Rows) -> Rows:
        for _, step in head.steps:
            if hasattr(step, "transform"):  # and so not "passthrough"
                rows = step.transform(rows)
        return rows

    return Prepared(final, sample._replace(X=X), transform, whole)


def wrapped_rows(wrapper: Any, sample: Sample) -> tuple[str, Any, Sample] | None:
    """For one of scikit-learn's wrappers of a model, the prefix of its parameters, that model, and the rows it gets."""
    if is_instance_of(wrapper, "sklearn.calibration", "CalibratedClassifierCV") and wrapper.estimator is not None:
        return "estimator__", wrapper.estimator, sample
    if is_instance_of(wrapper, "sklearn.compose", "TransformedTargetRegressor") and wrapper.regressor is not None:
        recorder = fit_estimator(clone(wrapper).set_params(regressor=_Recorder()), sample).regressor_
        return "regressor__", wrapper.regressor, recorder.sample_
    return None


def last_step_rows(pipeline: Pipeline, sample: Sample) -> tuple[str, Any, Sample]:
    """The prefix of a pipeline's last step, that step, and the rows that the pipeline's own `fit` would give it."""
    prefix, step = _last_step(pipeline)
    recording = fresh(pipeline).set_params(**{prefix.removesuffix("__"): _Recorder()})
    _, recorder = fit_estimator(recording, sample).steps[-1]
    return prefix, step, recorder.sample_


class _Recorder(BaseEstimator):
    """A last step that keeps what it is given."""

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        self.sample_ = Sample.of(X, y, sample_weight)
        return self

    def predict(self, X: Rows) -> None:
        """It is never called, but a wrapper may require it."""


def _identity(value: Any) -> Any:
    return value
