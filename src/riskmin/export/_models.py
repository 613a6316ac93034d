"""A whole model as a graph: its inputs, its features, its predictor and its decision rule."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskmin._base.linear import LinearRegressor, predictor_of
from riskmin._base.linear_classifier import LinearClassifier
from riskmin._fit.predictors import KernelPredictor
from riskmin._runtime.types import Array
from riskmin.adaptive import AdaptiveKernelClassifier, AdaptiveKernelRegressor
from riskmin.adaptive._models import ABSENT_MARGIN
from riskmin.bayes import GaussianBayesClassifier
from riskmin.erm import ERMClassifier
from riskmin.export import _decisions as decisions
from riskmin.export import _predictors as predictors
from riskmin.export._decisions import Outputs
from riskmin.export._errors import CannotExport
from riskmin.export._features import table_features, transformed, tree_features
from riskmin.export._graph import Node, Row, apply, lookup, reduce, softmax, where
from riskmin.export._inputs import Inputs, inputs_of
from riskmin.export._kernels import kernel_refusal
from riskmin.linear_model._generalised import GeneralisedLinearModel
from riskmin.selection._stages import fitted_final, unwrap
from riskmin.svm._classifier_base import KernelClassifier
from riskmin.tables._base import TableModel
from riskmin.tables._input import TableInput
from riskmin.tree._base import TreeModel


class ModelGraph(NamedTuple):
    #: The estimator that the rows go to.
    first_stage: Any
    inputs: Inputs
    outputs: Outputs
    #: The labels whose positions a classifier predicts.
    classes: Array | None
    #: Whether a row's prediction is an array, as that of several targets is.
    predicts_array: bool
    #: Whether the prediction is a whole number, as an outlier detector's is.
    predicts_integer: bool


def graph_of(model: Any, *, unix_time: bool) -> ModelGraph:
    check_is_fitted(model)
    *steps, final = stages = stages_of(model)
    first = stages[0]
    _check_own(final)
    if isinstance(final, TableInput) and not isinstance(final, TableModel):
        raise _unknown(final)
    if any(isinstance(stage, TableInput) and _has_categories(stage) for stage in stages[1:]):
        raise CannotExport("The pipeline", "a table model or encoder that reads categories must be its first step")
    if not hasattr(first, "n_features_in_"):
        raise kernel_refusal(first.kernel_) if hasattr(first, "kernel_") else _unknown(first)
    before_imputing = next((n + 1 for n, stage in enumerate(stages) if isinstance(stage, TableInput)), len(stages))
    allows_missing = all(get_tags(stage).input_tags.allow_nan for stage in stages[:before_imputing])
    inputs = inputs_of(first, allows_missing=allows_missing, unix_time=unix_time)

    x: Node = Row(inputs.width)
    for step in steps:
        x = transformed(step, x)
    outputs = _outputs(final, x)
    inner = fitted_final(final)
    is_column = isinstance(inner, LinearRegressor) and np.ndim(inner.coef_) == 2
    predicts_array = outputs.prediction.width > 1 or is_column or not getattr(inner, "_is_vector", True)
    classes = final.classes_ if is_classifier(final) else None
    return ModelGraph(first, inputs, outputs, classes, predicts_array, is_outlier_detector(final))


def stages_of(model: Any) -> list[Any]:
    """The fitted steps that a row passes through, without the pipelines, searches and conformal models around them."""
    model = unwrap(model)
    if type(model) is not Pipeline:
        return [model]
    return [stage for _, step in model.steps if hasattr(step, "fit") for stage in stages_of(step)]


def _has_categories(table: TableInput) -> bool:
    return any(column.n_features and column.kind != "number" for column in table.columns_)


def _check_own(model: Any) -> None:
    if not type(model).__module__.startswith("riskmin."):
        reason = "it is not one of riskmin's own classes"
        raise CannotExport(type(model).__name__, reason if hasattr(model, "predict") else "it makes no predictions")


def _unknown(model: Any) -> CannotExport:
    reason = "it has no exported form" if hasattr(model, "predict") else "it makes no predictions"
    return CannotExport(type(model).__name__, reason)


def _outputs(model: Any, x: Node) -> Outputs:
    _check_own(model)
    if isinstance(model, TableModel):
        return _table_outputs(model, x)
    if isinstance(model, TreeModel):
        return _tree_outputs(model, x)
    if isinstance(model, AdaptiveKernelRegressor):
        return Outputs(predictors.ensemble_scores(model._ensemble, x) * model._scale + model._centre)
    if isinstance(model, AdaptiveKernelClassifier):
        return _adaptive_outputs(model, predictors.ensemble_scores(model._ensemble, x))
    if isinstance(model, GaussianBayesClassifier):
        scores = predictors.gaussian_scores(model._mixture, x)
        return decisions.highest_score(scores[1] - scores[0] if scores.width == 2 else scores, are_logits=True)
    if isinstance(model, LinearClassifier | LinearRegressor | GeneralisedLinearModel):
        return _linear_outputs(model, predictors.linear_scores(predictor_of(model), x))
    if hasattr(model, "_predictor"):
        is_expansion = isinstance(model._predictor, KernelPredictor)
        scores = (predictors.kernel_scores if is_expansion else predictors.linear_scores)(model._predictor, x)
        return _kernel_outputs(model, scores)
    raise _unknown(model)


def _table_outputs(model: Any, x: Node) -> Outputs:
    x = table_features(model._preprocessor, x)
    *steps, final = stages_of(model.estimator_)
    for step in steps:
        x = transformed(step, x)
    outputs = _outputs(final, x)
    if not is_classifier(model):
        values = outputs.prediction * model.target_scale_ + model.target_mean_
        return Outputs(apply("exp", values) if model._is_logarithm else values)
    if model.threshold_ is None:
        return outputs
    return decisions.at_threshold(outputs, model.threshold_, model._positive)


def _tree_outputs(model: TreeModel, x: Node) -> Outputs:
    categories = model._categories or []
    if categories:
        x = tree_features(categories, x)
    leaf = predictors.leaf_of(model.tree_._splits, x, [0 if known is None else len(known) for known in categories])
    values = model.tree_.value
    if not is_classifier(model):
        return Outputs(lookup(values, leaf))
    if model.n_outputs_ > 1:
        raise CannotExport(model._name, "it predicts several sets of classes. Fit a tree for each")
    return Outputs(lookup(values.argmax(axis=2), leaf), lookup(values, leaf))


def _adaptive_outputs(model: AdaptiveKernelClassifier, logits: Node) -> Outputs:
    if not model._is_present.all():
        logits = logits[: model._is_present.sum()]
        logits = predictors.with_absent(logits, -reduce("max", -logits) - ABSENT_MARGIN, model._is_present)
    shifted = logits - reduce("max", logits)
    log_proba = shifted - apply("log", reduce("sum", apply("exp", shifted)))
    return Outputs(reduce("argmax", logits), softmax(logits), logits[1] - logits[0] if logits.width == 2 else log_proba)


def _linear_outputs(model: Any, scores: Node) -> Outputs:
    if getattr(model, "_is_multilabel", False):
        raise CannotExport(model._name, "it predicts several labels. Fit a model for each")
    if is_classifier(model):
        return decisions.highest_score(scores, are_logits=hasattr(model, "predict_proba"))
    return decisions.regression(scores, getattr(model, "_fitted_loss", None))


def _kernel_outputs(model: Any, scores: Node) -> Outputs:
    if is_outlier_detector(model):
        return Outputs(where(scores < 0.0, -1.0, 1.0), None, scores)
    if isinstance(model, ERMClassifier):
        if model._is_softmax or hasattr(model, "predict_proba"):
            return decisions.highest_score(scores if model._is_softmax else 0.0 - scores, are_logits=True)
        return decisions.most_votes(scores, len(model.classes_))
    if not isinstance(model, KernelClassifier):
        return decisions.regression(scores, vars(model).get("loss_"))

    gives_votes = model.decision_function_shape == "ovr"
    outputs = decisions.most_votes(scores, len(model.classes_), break_ties=model.break_ties, gives_votes=gives_votes)
    if not (hasattr(model, "predict_proba") and len(model.probA_)):
        return outputs
    proba = decisions.coupled(-(scores * model.probA_ + model.probB_), model._present)
    prediction = outputs.prediction if model._predicts_by_vote else reduce("argmax", proba * model.class_weight_)
    return Outputs(prediction, proba, outputs.scores)
