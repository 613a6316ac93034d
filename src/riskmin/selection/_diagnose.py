"""Training and validation risk beside a baseline, and what they say about a model."""

import math
import textwrap
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from riskmin._rows import count_rows
from riskmin._typing import Array, Indices, Rows, Vector
from riskmin.losses import Loss, Pinball, Squared, ZeroOne, as_loss
from riskmin.selection._constant import best_constant
from riskmin.selection._folds import Sample, fitted, folds_of
from riskmin.selection._knobs import knobs
from riskmin.selection._row_losses import row_losses
from riskmin.selection._stages import final_of

Verdict = Literal["good fit", "overfitting", "underfitting", "inconclusive"]

# Shares of the risk that there is to remove. A smaller gap or excess is not worth acting on; and with no Bayes
# risk to go by, a model underfits if it leaves this much on its own training rows.
_LARGE_GAP, _LARGE_EXCESS, _MOST_LEFT = 0.1, 0.05, 0.75
# With fewer observations, a standard error is itself too uncertain to go by.
_LEAST_SIZE = 30


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """Printing it gives a short report. Each `_error` is a standard error.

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
        lines += [f"  {name:18}{risk:.4g}{f' +- {error:.2g}' * bool(error)}" for name, risk, error in risks]
        return "\n".join([*lines, *textwrap.wrap(f"{self.verdict.capitalize()}. {self.advice}", 100)])


class _Losses:
    """Each row's mean loss over the folds that it has one in. Rows of one `unit` are not independent."""

    def __init__(self, weights: Vector, units: Indices) -> None:
        self._weights, self._units = weights / weights.max(), units
        self._sums, self._counts = np.zeros((2, len(weights)))

    def add(self, model: Any, part: Sample, rows: Indices, loss: Loss) -> None:
        used = np.flatnonzero(self._weights[rows])
        np.add.at(self._sums, rows[used], row_losses(model, part.X, np.asarray(part.y), used, loss))
        np.add.at(self._counts, rows[used], 1)

    @property
    def _shares(self) -> Vector:
        weights = self._weights * (self._counts > 0)
        return weights / weights.sum()

    @property
    def risk(self) -> float:
        return float(self._shares @ (self._sums / np.maximum(self._counts, 1)))

    @property
    def size(self) -> float:
        return float(1 / np.square(np.bincount(self._units, self._shares)).sum())

    def error(self, other: "_Losses | None" = None) -> float:
        """The standard error of the risk, or of its difference from another's on the same rows."""
        with np.errstate(invalid="ignore", over="ignore"):
            pulls = self._pulls() - (0 if other is None else other._pulls())
            variance = float(pulls @ pulls) / (1 - 1 / self.size) if self.size > 1 + 1e-9 else math.inf
        return math.inf if math.isnan(variance) else math.sqrt(variance)

    def _pulls(self) -> Array:
        return np.bincount(self._units, self._shares * (self._sums / np.maximum(self._counts, 1) - self.risk))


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
) -> Diagnosis:
    """Cross-validate copies of a model, and say whether it overfits or underfits, and what to change.

    Parameters
    ----------
    model : estimator
        It need not be fitted, and is not changed.
    X, y
        As the model takes them.
    cv : int, splitter or list of (train, test), default=5
        As in `SearchCV`. For rows in order of time, pass `TimeSeriesSplit()`.
    groups : array of shape (n_samples,), optional
        Groups stay whole, and each counts as one observation in the standard errors.
    sample_weight : array of shape (n_samples,), optional
        For the fits and for the risks.
    loss : a `riskmin.losses` object or its name, optional
        By default the 0/1 loss for a classifier, its own for a quantile model, and otherwise the squared loss.
    baseline : float or array of shape (n_samples,), optional
        By default the best constant. A number is the Bayes risk, the least that any model can have. An array holds
        a prediction for each row that the model should beat, such as the value of the day before.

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
    sample, loss = Sample.of(X, y, sample_weight), _default_loss(model) if loss is None else as_loss(loss)
    folds, weights, targets = folds_of(cv, model, sample, groups), sample.all_weights, np.asarray(sample.y)
    bayes_risk, given = _checked_baseline(baseline, len(weights))
    units = np.arange(len(weights)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1].ravel()
    training, validation, constant, rival = (_Losses(weights, units) for _ in range(4))
    for train, test in folds:
        own, held = sample.part(model, train), sample.part(model, test, train)
        trial = fitted(clone(model), own)
        training.add(trial, own, train, loss)
        validation.add(trial, held, test, loss)
        in_training: Array = np.bincount(train, weights[train], len(weights))
        constant.add(best_constant(loss, targets, in_training), held, test, loss)
        if given is not None:
            rival.add(lambda _, rows=test: given[rows], held, test, loss)

    reference = constant if given is None else rival
    verdict, advice = _verdict(trial, training, validation, constant, bayes_risk)
    name = "best constant" if given is None else "given predictions"
    if validation.risk > reference.risk - 2 * validation.error(reference):
        is_worse = validation.risk > reference.risk + 2 * validation.error(reference)
        advice += f" On held-out rows it is {'worse' if is_worse else 'not clearly better'} than the {name}."
        if verdict == "good fit" and given is not None:
            verdict = "underfitting"
            advice = (
                f"The model is {'worse' if is_worse else 'not clearly better'} than the given predictions, though it "
                f"does not overfit. Give it what they know as a feature, or {knobs(trial, freer=True)}."
            )
    return Diagnosis(
        verdict=verdict,
        advice=advice,
        training_risk=training.risk,
        training_error=training.error(),
        validation_risk=validation.risk,
        validation_error=validation.error(),
        baseline=name if bayes_risk is None else "Bayes risk",
        baseline_risk=reference.risk if bayes_risk is None else bayes_risk,
        baseline_error=reference.error() if bayes_risk is None else 0.0,
        effective_sample_size=validation.size,
        loss=loss,
    )


def _default_loss(model: Any) -> Loss:
    final = final_of(model)[1]
    if is_classifier(model):
        return ZeroOne()
    if (
        isinstance(quantile := getattr(final, "quantile", None), float)
        and getattr(final, "loss", "quantile") == "quantile"
    ):
        return Pinball(quantile)
    return final.loss if isinstance(getattr(final, "loss", None), Pinball) else Squared()


def _checked_baseline(baseline: Any, count: int) -> tuple[float | None, Array | None]:
    if baseline is None:
        return None, None
    if isinstance(baseline, Real) and 0 <= float(baseline) < math.inf:
        return float(baseline), None
    if np.ndim(baseline) and count_rows(baseline) == count:
        return None, np.asarray(baseline)
    raise ValueError(
        f"baseline must be a Bayes risk of at least 0, or {count} predictions, one a row, not {baseline!r:.80}."
    )


def _verdict(
    model: Any, training: _Losses, validation: _Losses, constant: _Losses, bayes_risk: float | None
) -> tuple[Verdict, str]:
    least = bayes_risk or 0.0
    room, gap, error = constant.risk - least, validation.risk - training.risk, validation.error()
    restrain = f"To restrain the model, {knobs(model, freer=False)}. More rows would help too."
    free = f"To give the model more freedom, {knobs(model, freer=True)}."
    if math.isinf(validation.risk) and math.isfinite(training.risk):
        return "overfitting", f"The model gives no chance at all to the label of some held-out row. {restrain}"
    is_gap_clear = gap > 2 * validation.error(training)
    if bayes_risk is None and is_gap_clear and gap > _LARGE_GAP * room:
        return "overfitting", f"The training risk is far below the validation risk. {restrain}"
    if bayes_risk is not None and validation.risk - least > max(2 * error, _LARGE_EXCESS * room):
        if is_gap_clear and gap > training.risk - least:
            return "overfitting", f"The training risk is far below the validation risk. {restrain}"
        return "underfitting", f"Training and validation risk are both well above the Bayes risk. {free}"
    if validation.size < _LEAST_SIZE or not 4 * error < (room if room > 0 else constant.risk):
        return "inconclusive", "There are too few independent rows, or too little to predict, to tell. Collect more."
    if bayes_risk is not None:
        if validation.risk < least - 3 * max(error, least / validation.size):
            return "inconclusive", (
                "The validation risk is below the Bayes risk, which no model can be. Either that figure is too high, "
                "or held-out rows leak into training, as repeated, grouped or consecutive rows do."
            )
        return "good fit", "The validation risk is near the Bayes risk, so no model could do much better."
    if training.risk > _MOST_LEFT * constant.risk:
        return "underfitting", (
            f"Even on its training rows, the model is little better than a constant. {free} If that does not help, "
            "the features say little about y."
        )
    return "good fit", (
        "The training and validation risks are close, and well below a constant's. Only a Bayes risk, or a search, "
        "can show whether a freer model would do better still."
    )
