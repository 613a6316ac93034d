"""A classifier's ROC, precision-recall and calibration curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from riskmin._base.estimator import with_sections
from riskmin._base.validation import check_target, check_weights
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin.plot._style import GREY, Colour, check_axes, colours, shorten
from riskmin.selection._out_of_fold import class_scores, positions_among
from riskmin.selection._stages import positive_position
from riskmin.selection._threshold import Outcomes
from riskmin.tables._targets import match_label_spellings

_MAX_CLASSES = 6
_MAX_BINS = 10
_MIN_ROWS_PER_BIN = 20

_documented = with_sections(
    {
        "{arguments}": """\
Of two classes, the positive one is drawn. Of more, each of the six commonest is drawn against the rest.

Parameters
----------
model : fitted classifier
X, y
    Rows that the model was not fitted to.
sample_weight : array of shape (n_samples,), optional
ax : matplotlib.axes.Axes, optional
    By default, those of a new figure.

Returns
-------
ax : matplotlib.axes.Axes"""
    }
)


class ScoredRows(NamedTuple):
    """Rows with their true and predicted classes, as positions among the `classes`, and a score for each class."""

    classes: Array
    labels: Indices
    predictions: Indices
    scores: Matrix
    weights: Vector
    positive: int

    @classmethod
    def of(cls, model: Any, X: Rows, y: Any, sample_weight: Any) -> Self:
        check_is_fitted(model)
        if not is_classifier(model):
            raise ValueError(f"This curve is for a classifier, and not for {type(model).__name__}.")
        classes = model.classes_
        scores = class_scores(model, X)
        y = match_label_spellings(check_target(model, y, len(scores)), classes)
        if not np.isin(y, classes).all():
            raise ValueError(f"y has labels other than the model's classes, {classes.tolist()!r:.200}.")
        predictions = positions_among(classes, model.predict(X))
        weights = check_weights(sample_weight, len(y))
        rows = cls(classes, positions_among(classes, y), predictions, scores, weights, positive_position(model))
        if not rows.drawn_classes:
            raise ValueError("A curve needs rows of two or more classes, but y has one.")
        return rows

    @property
    def drawn_classes(self) -> list[int]:
        totals = np.bincount(self.labels, self.weights, len(self.classes))
        if np.count_nonzero(totals) < 2:
            return []
        if len(self.classes) == 2:
            return [self.positive]
        return sorted(k for k in np.argsort(-totals, kind="stable")[:_MAX_CLASSES].tolist() if totals[k])

    def curves(self) -> Iterator[tuple[str, Colour, Outcomes, Outcomes]]:
        """For each class that is drawn: its name and colour, its outcomes by score, and those of the predictions."""
        drawn = self.drawn_classes
        for k, colour in zip(drawn, colours(len(drawn)), strict=True):
            is_own = self.labels == k
            # A row of no weight on each side makes the predictions' outcomes the middle ones, whatever they are.
            predicted = np.append(self.predictions == k, [False, True]).astype(np.float64)
            decided = Outcomes.of(np.append(is_own, [False, False]), predicted, np.append(self.weights, [0.0, 0.0]))
            yield shorten(self.classes[k]), colour, Outcomes.of(is_own, self.scores[:, k], self.weights), decided


@_documented
def roc_curve(model: Any, X: Rows, y: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Plot recall against the false positive rate at every threshold. A dot marks the model's own predictions.

    {arguments}
    """
    rows = ScoredRows.of(model, X, y, sample_weight)
    return draw_roc(rows, check_axes(ax))


@_documented
def precision_recall_curve(model: Any, X: Rows, y: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Plot precision against recall at every threshold. A dot marks the model's own predictions.

    {arguments}
    """
    rows = ScoredRows.of(model, X, y, sample_weight)
    return draw_precision_recall(rows, check_axes(ax))


@_documented
def calibration_curve(model: Any, X: Rows, y: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Plot how often a class occurs against its predicted probability, in bins of the probability.

    {arguments}
    """
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise ValueError("A calibration curve needs probabilities, and the model has no predict_proba.")
    rows = ScoredRows.of(model, X, y, sample_weight)
    return draw_calibration(rows, check_axes(ax))


def draw_roc(rows: ScoredRows, ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    for name, colour, outcomes, decided in rows.curves():
        area = np.trapezoid(outcomes.recall, outcomes.false_positive_rate)
        ax.plot(outcomes.false_positive_rate, outcomes.recall, color=colour, label=f"{name} (AUC {area:.3f})")
        ax.plot(decided.false_positive_rate[1], decided.recall[1], "o", color=colour)
    return _finish(ax, "false positive rate", "recall", "lower right")


def draw_precision_recall(rows: ScoredRows, ax: Axes) -> Axes:
    for name, colour, outcomes, decided in rows.curves():
        recall = outcomes.recall
        precision = np.append(outcomes.precision[1], outcomes.precision[1:])  # With no row flagged it has no value.
        label = f"{name} (AP {np.diff(recall) @ precision[1:]:.3f})"
        ax.plot(recall, precision, color=colour, drawstyle="steps-pre", label=label)
        if decided.true_positives[1] or decided.false_positives[1]:
            ax.plot(decided.recall[1], decided.precision[1], "o", color=colour)
        if len(rows.classes) == 2:
            ax.axhline(precision[-1], color=GREY, linewidth=0.8, linestyle="--")
    return _finish(ax, "recall", "precision", "lower left")


def draw_calibration(rows: ScoredRows, ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    drawn = rows.drawn_classes
    for k, colour in zip(drawn, colours(len(drawn)), strict=True):
        proba = rows.scores[:, k]
        bins = _bins(proba, rows.weights)
        totals = np.bincount(bins, rows.weights)
        predicted, observed = (np.bincount(bins, rows.weights * each)[totals > 0] for each in (proba, rows.labels == k))
        totals = totals[totals > 0]
        ax.plot(predicted / totals, observed / totals, "o-", markersize=4, color=colour, label=shorten(rows.classes[k]))
    return _finish(ax, "predicted probability", "observed share", "upper left")


def _bins(proba: Vector, weights: Vector) -> Indices:
    """Tenths of the range, of which those with few rows are joined to the next."""
    tenths = (proba * _MAX_BINS).astype(np.intp).clip(0, _MAX_BINS - 1)
    joined = np.empty(_MAX_BINS, np.intp)
    n_full = n_rows = 0
    for tenth, count in enumerate(np.bincount(tenths[weights > 0], minlength=_MAX_BINS).tolist()):
        joined[tenth] = n_full
        n_rows += count
        if n_rows >= _MIN_ROWS_PER_BIN:
            n_full += 1
            n_rows = 0
    return joined.clip(max=max(n_full - 1, 0))[tenths]


def _finish(ax: Axes, x_label: str, y_label: str, legend_place: Any) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label, aspect="equal")
    ax.legend(loc=legend_place, fontsize="small")
    return ax
