"""Training and validation risk beside a baseline, and what they say about a model."""

import contextlib
import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from riskmin._base.estimator import generator
from riskmin._fit.folds import Fold
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.linear_model._generalised import GeneralisedLinearModel
from riskmin.losses import Loss, Squared, ZeroOne, as_loss
from riskmin.selection._constant import best_constant
from riskmin.selection._folds import Sample, fit_estimator, folds_of
from riskmin.selection._held_out import RiskEstimate
from riskmin.selection._scoring import own_loss
from riskmin.selection._stages import fresh, innermost
from riskmin.selection._verdict import Evidence, Verdict


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """The result of `diagnose`: a verdict, advice, and the risks behind them.

    Printing it gives a short report. Each field that ends in `_error` is a standard error.

    Attributes
    ----------
    verdict : {"good fit", "overfitting", "underfitting", "inconclusive"}
    advice : str
        The reason for the verdict, and what to change.
    training_risk, training_error, validation_risk, validation_error : float
        The weighted mean loss of the folds' models, on their own rows and on those held out.
    baseline : {"best constant", "Bayes risk", "given predictions"}
    baseline_risk, baseline_error : float
        On the held-out rows, unless it is a Bayes risk.
    effective_sample_size : float
        (sum q)^2 / sum q^2, over the weights of the held-out rows, or of their groups.
    loss : riskmin.losses object
    """

    verdict: Verdict
    advice: str
    training_risk: float
    training_error: float
    validation_risk: float
    validation_error: float
    baseline: str
    baseline_risk: float
    baseline_error: float
    effective_sample_size: float
    loss: Loss

    def __str__(self) -> str:
        risks = [
            ("training", self.training_risk, self.training_error),
            ("validation", self.validation_risk, self.validation_error),
            (self.baseline, self.baseline_risk, self.baseline_error),
        ]
        lines = [f"Risk under {self.loss}, at an effective sample size of {self.effective_sample_size:,.0f}"]
        for name, risk, error in risks:
            uncertainty = f" +- {error:.2g}" if error else ""
            lines.append(f"  {name:18}{risk:.4g}{uncertainty}")
        lines += textwrap.wrap(f"{self.verdict.capitalize()}. {self.advice}", 100)
        return "\n".join(lines)


def diagnose(
    model: Any,
    X: Rows,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    loss: Loss | str | None = None,
    baseline: Any = None,
    probe: bool = True,
) -> Diagnosis:
    """Cross-validate copies of a model, and say whether it overfits or underfits, and what to change.

    Parameters
    ----------
    model : estimator
        A classifier or a regressor. It need not be fitted, and is not changed.
    X, y
        The rows and their targets, as the model takes them.
    cv : int, splitter or list of (train, test), default=5
        As in `SearchCV`. A number of folds is shuffled if the rows are sorted. For a time series, pass
        `TimeSeriesSplit()`.
    groups : array of shape (n_samples,), optional
        Groups stay whole, and each counts as one observation in the standard errors.
    sample_weight : array of shape (n_samples,), optional
        For the fits and for the risks.
    loss : a `riskmin.losses` object or its name, optional
        By default the 0/1 loss for a classifier, its own for a quantile or a generalised linear model, the absolute
        loss for a model of that or of Huber's, and otherwise the squared loss.
    baseline : float or array of shape (n_samples,), optional
        By default the best constant. A number is the Bayes risk, the least that any model can have. An array holds
        a prediction for each row that the model should beat, such as the value of the day before.
    probe : bool, default=True
        Whether to test the verdict by changing up to two hyperparameters in each direction. Each change costs another
        cross-validation.

    Returns
    -------
    Diagnosis
        The verdict, the advice, and the training, validation and baseline risks with their standard errors.

    See Also
    --------
    SearchCV : Tune the hyperparameters by cross-validation.
    empirical_risk : The risk of one fitted model on given rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskmin import SVC
    >>> diagnose(SVC(gamma=0.01), *load_digits(return_X_y=True)).verdict
    'overfitting'
    """
    if not hasattr(model, "__sklearn_tags__") or isinstance(model, type):
        raise ValueError(f"model must be an estimator, which diagnose fits again on each fold, not {model!r}.")
    if y is None or not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"diagnose needs a classifier or a regressor and its y, but got {type(model).__name__}.")
    sample = Sample.of(X, y, sample_weight, groups)
    loss = _default_loss(model) if loss is None else as_loss(loss)
    is_sorted = _is_sorted(sample, by_target=is_regressor(model))
    folds = folds_of(cv, model, sample, generator(None) if is_sorted else None)
    return diagnosis_of(_fit_each_fold(model, sample, folds), sample, folds, loss, baseline, probe=probe)


def _fit_each_fold(model: Any, sample: Sample, folds: list[Fold]) -> Iterator[Any]:
    for fold in folds:
        yield fit_estimator(fresh(model), sample.subset(model, fold.train))


def diagnosis_of(
    models: Iterable[Any],
    sample: Sample,
    folds: list[Fold],
    loss: Loss,
    baseline: Any,
    *,
    probe: bool,
    report_rmse: bool = False,
) -> Diagnosis:
    """Diagnose models that are already fitted, one to each fold.

    With `report_rmse`, the advice quotes a squared risk as its square root.
    """
    weights = sample.all_weights
    targets = np.asarray(sample.y)
    bayes_risk, predictions = _check_baseline(baseline, weights, folds)
    clusters = np.arange(len(weights))
    if sample.groups is not None:
        clusters = np.unique(sample.groups, return_inverse=True)[1].ravel()

    def add_held_out(estimate: RiskEstimate, model: Any, fold: Fold) -> None:
        held_out = sample.subset(model, fold.test, fold.train)
        try:
            estimate.add(model, held_out, fold.test, loss)
        except ValueError as error:
            error.add_note("This was on a held-out fold. A rare class may have had no rows left to train on.")
            raise

    def cross_validate(estimator: Any) -> RiskEstimate:
        estimate = RiskEstimate(weights, clusters)
        for model, fold in zip(_fit_each_fold(estimator, sample, folds), folds, strict=True):
            add_held_out(estimate, model, fold)
        return estimate

    training = RiskEstimate(weights, clusters)
    validation = RiskEstimate(weights, clusters)
    for model, fold in zip(models, folds, strict=True):
        training.add(model, sample.subset(model, fold.train), fold.train, loss)
        add_held_out(validation, model, fold)

    constant = RiskEstimate(weights, clusters)
    given = RiskEstimate(weights, clusters)
    for train, test in folds:
        training_weights: Array = np.bincount(train, weights[train], len(weights))
        # Neither baseline reads features, so the rows' indices stand in for X.
        held_out = Sample(test, targets[test], None)
        constant.add(best_constant(loss, targets, training_weights), held_out, test, loss)
        if predictions is not None:
            given.add(predictions.__getitem__, held_out, test, loss)

    evidence = Evidence(model, training, validation, constant, bayes_risk, report_rmse)
    verdict, advice = evidence.verdict_by_probing(cross_validate) if probe else evidence.verdict_by_rule()
    reference = constant if predictions is None else given
    name = "best constant" if predictions is None else "given predictions"
    if not validation.is_clearly_below(reference):
        standing = f"{'worse' if reference.is_clearly_below(validation) else 'not clearly better'} than the {name}"
        advice += f" On held-out rows it is {standing}."
        if verdict == "good fit" and predictions is not None:
            verdict = "underfitting"
            advice = f"The model is {standing}, though it does not overfit. Give it what they know as a feature."
    return Diagnosis(
        verdict=verdict,
        advice=advice,
        training_risk=training.risk,
        training_error=training.standard_error(),
        validation_risk=validation.risk,
        validation_error=validation.standard_error(),
        baseline=name if bayes_risk is None else "Bayes risk",
        baseline_risk=reference.risk if bayes_risk is None else bayes_risk,
        baseline_error=reference.standard_error() if bayes_risk is None else 0.0,
        effective_sample_size=validation.effective_size,
        loss=loss,
    )


def _default_loss(model: Any) -> Loss:
    if is_classifier(model):
        return ZeroOne()
    final = innermost(model)
    if isinstance(final, GeneralisedLinearModel) and final._loss().power:
        return final._loss()
    return own_loss(model) or Squared()


def _is_sorted(sample: Sample, *, by_target: bool) -> bool:
    """Whether the rows are in the order of some feature, or of y, so that an unshuffled fold is unlike the rest."""
    tables = [] if sparse.issparse(sample.X) else [sample.X]
    if by_target:
        tables.append(sample.y)
    for table in tables:
        with contextlib.suppress(ValueError):  # rows of different lengths have no columns
            cells = np.asarray(table, dtype=object if isinstance(table, list) else None)
            if any(map(_is_monotonic, cells.reshape(len(cells), -1).T)):
                return True
    return False


def _is_monotonic(column: Array) -> bool:
    try:
        rises = (column[1:] > column[:-1]).any()
        falls = (column[1:] < column[:-1]).any()
    except TypeError:  # missing cells, or objects that have no order
        return False
    return bool(rises != falls)


def _check_baseline(baseline: Any, weights: Vector, folds: list[Fold]) -> tuple[float | None, Array | None]:
    """The baseline as a Bayes risk or as predictions, with None for whichever it is not."""
    if baseline is None:
        return None, None
    if isinstance(baseline, Real) and 0 <= float(baseline) < math.inf:
        return float(baseline), None
    if not np.ndim(baseline) or count_rows(baseline) != len(weights):
        raise ValueError(
            f"baseline must be a Bayes risk of at least 0, or {len(weights)} predictions, not {baseline!r:.80}."
        )
    predictions = np.asarray(baseline)
    held_out = np.concatenate([fold.test[weights[fold.test] > 0] for fold in folds])
    missing = np.argwhere(predictions[held_out] != predictions[held_out])  # np.isnan would refuse text labels
    if len(missing):
        row = held_out[missing[0, 0]]
        raise ValueError(f"baseline is NaN for row {row}, which is held out. Fill it, or drop that row.")
    return None, predictions
