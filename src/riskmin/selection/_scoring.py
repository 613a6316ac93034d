"""The scorers by which a search ranks its candidates, and the choice of one when the user gives no `scoring`."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from riskmin._base.classes import class_weights
from riskmin._fit.plan import KKT_TOL
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.losses import Absolute, Huber, Loss, Pinball
from riskmin.selection._folds import Sample
from riskmin.selection._out_of_fold import has_score_for_each_class
from riskmin.selection._private_sklearn import _BaseScorer, _MultimetricScorer, _PassthroughScorer
from riskmin.selection._risk import empirical_risk
from riskmin.selection._runs import has_standard_fit
from riskmin.selection._stages import fitted_final, innermost, quantile_of
from riskmin.svm import SVC, NuSVC

# A class is rare if it has less than this fraction of the commonest one's weight.
_RARE_FRACTION = 0.5
# An SVM's scores are in no reliable order if their deviation is under so many times tol, and small beside the margin.
_TOL_MULTIPLE = 4
_SMALL_DEVIATION = 0.04


def default_scoring(models: Iterable[Any], sample: Sample, *, is_automatic: bool) -> Loss | str | None:
    """The loss that all the candidate models share, the name of `AucAndAccuracy`, or None for their own `score`."""
    models = iter(models)
    first = next(models)
    if not _has_standard_score(first):
        return None
    if is_classifier(first):
        return AucAndAccuracy.metric if is_automatic and has_rare_class(sample) else None
    loss = own_loss(first)
    if loss is not None and all(own_loss(model) == loss for model in models):
        return loss
    return None


def scorer_of(scoring: Loss | str, estimator: Any) -> "NegativeRisk | AucAndAccuracy":
    """The scorer for a result of `default_scoring`."""
    if isinstance(scoring, Loss):
        return NegativeRisk(scoring)
    return AucAndAccuracy(getattr(innermost(estimator), "class_weight", None))


def own_loss(estimator: Any) -> Loss | None:
    """The loss by which to judge a regressor that does not aim at the mean, in any wrapper.

    Huber's loss is judged as the absolute one, which is as robust and is the same whatever delta is.
    """
    if not is_regressor(estimator):
        return None
    model = innermost(estimator)
    quantile = quantile_of(model)
    if quantile is not None:
        return Pinball(quantile) if 0 < quantile < 1 else None  # the fit will name a bad one
    loss = getattr(model, "loss", None)
    if isinstance(loss, Absolute | Huber) or loss in ("absolute", "absolute_error", "huber"):
        return Absolute()
    return None


def has_rare_class(sample: Sample) -> bool:
    """Whether accuracy would hardly see one of the classes."""
    labels = np.unique(np.ravel(sample.y), return_inverse=True)[1]
    totals = np.bincount(labels, sample.all_weights)
    return bool(totals[totals > 0].min() < _RARE_FRACTION * totals.max())


def _has_standard_score(estimator: Any) -> bool:
    """Whether `score` is a library's. One that a user's subclass defines is the user's choice, and is kept."""
    models = [model for model in (estimator, innermost(estimator)) if not isinstance(model, Pipeline)]
    modules = [getattr(getattr(model, "score", None), "__module__", "") for model in models]
    return all(module.startswith(("sklearn.", "riskmin.")) for module in modules)


@dataclass(frozen=True)
class NegativeRisk:
    """A scorer: minus the weighted mean loss."""

    loss: Loss
    _reads_predictions: ClassVar[bool] = True

    def __call__(self, model: Any, X: Rows, y: Any, sample_weight: Any = None) -> float:
        return -empirical_risk(model, X, y, self.loss, sample_weight)


@dataclass(frozen=True)
class AucAndAccuracy:
    """A scorer: (AUC + 1 - e / 2 e0) / 2, for the model's error rate e and the best constant's e0.

    Both halves are 1/2 for a constant and 1 for a perfect model. Accuracy alone cannot tell apart the models that never
    predict a rare class, and AUC alone would take one of those where the classes are easy to separate. Errors count
    by `class_weight`.
    """

    class_weight: Any = None
    metric: ClassVar[str] = "auc_and_accuracy"
    _reads_predictions: ClassVar[bool] = True

    def __call__(self, model: Any, X: Rows, y: Any, sample_weight: Any = None) -> float:
        y = np.ravel(y)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / np.max(sample_weight)
        classes, labels = np.unique(y, return_inverse=True)
        totals = np.bincount(labels, weights)
        class_costs = self._class_costs(classes, totals)
        is_wrong = model.predict(X) != y
        constant_error = np.sort(totals * class_costs)[:-1].sum()
        if constant_error == 0:  # a fold of one class
            return float(1 - np.average(is_wrong, weights=weights))
        accuracy = float(1 - (weights * class_costs[labels]) @ is_wrong / (2 * constant_error))
        scores = _class_scores(model, X)
        if scores is None:
            return accuracy
        return (_one_vs_rest_auc(y, model.classes_, scores, weights) + accuracy) / 2

    def _class_costs(self, classes: Array, totals: Array) -> Vector:
        if isinstance(self.class_weight, dict):  # it may name classes that this fold lacks
            return np.array([float(self.class_weight.get(label, 1.0)) for label in classes.tolist()])
        return class_weights(self.class_weight, classes, totals)


def _class_scores(model: Any, X: Rows) -> Matrix | None:
    """The model's scores or probabilities with a column for each class, or None if it has neither."""
    if has_score_for_each_class(model):
        scores = model.decision_function(X)
        if _is_constant_within_tol(scores, fitted_final(model)):
            scores = np.zeros_like(scores)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return model.predict_proba(X) if hasattr(model, "predict_proba") else None


def _is_constant_within_tol(scores: Array, model: Any) -> bool:
    """Whether an SVM is constant to within its tolerance. Its AUC is then luck, which another fit would not repeat."""
    if not (isinstance(model, SVC | NuSVC) or getattr(model, "solver_", None) == "decomposition"):
        return False
    tol = model.tol or KKT_TOL
    return bool(scores.std(axis=0).max() < min(_TOL_MULTIPLE * tol, _SMALL_DEVIATION))


def _one_vs_rest_auc(y: Array, classes: Array, scores: Matrix, weights: Vector) -> float:
    """The mean AUC of each class against the rest, over the classes that have weight in y."""
    areas = []
    for column, label in enumerate(classes):
        is_positive = y == label
        if weights[is_positive].any():
            areas.append(weighted_auc(is_positive, scores[:, column], weights))
    return float(np.mean(areas)) if areas else 0.5


def weighted_auc(is_positive: Array, scores: Vector, weights: Vector) -> float:
    """The probability that a positive row scores above a negative one, with ties counting half.

    scikit-learn's takes longer to check its input than a fit on a path takes.
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, np.where(is_positive, weights, 0.0))
    negatives = np.bincount(ranks, np.where(is_positive, 0.0, weights))
    negatives_below = np.cumsum(negatives) - negatives / 2
    return float(positives @ (negatives_below / negatives.sum()) / positives.sum())


def fast_accuracy_or(scorer: Callable[..., float], model: Any, X: Rows, y: Any = None, **params: Any) -> float:
    """The accuracy of a riskmin classifier whose `score` is that, and the scorer's value for any other model.

    scikit-learn's accuracy takes as long to check its input as a fit on a path takes.
    """
    if has_standard_fit(model) and getattr(type(model), "score", None) is ClassifierMixin.score:
        predictions = model.predict(X)
        if predictions.ndim == 1:
            return float(np.average(predictions == np.asarray(y).ravel(), weights=params.get("sample_weight")))
    return scorer(model, X, y, **params)


class FunctionScorer(functools.partial[float]):
    """A plain function as one of several scorers, each of which scikit-learn asks whether it takes weights."""

    def _accept_sample_weight(self) -> bool:
        return "sample_weight" in inspect.signature(self).parameters


def needs_probabilities(scorer: Any) -> bool:
    return any(getattr(member, "_response_method", None) == "predict_proba" for member in _members(scorer))


def reads_only_predictions(scorer: Any) -> bool:
    """Whether a scorer is known to ask a model for its outputs, and to read none of its other attributes."""
    return all(
        isinstance(member, _BaseScorer | _PassthroughScorer) or hasattr(member, "_reads_predictions")
        for member in _members(scorer)
    )


def _members(scorer: Any) -> list[Any]:
    return list(scorer._scorers.values()) if isinstance(scorer, _MultimetricScorer) else [scorer]
