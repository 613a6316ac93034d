"""The confusion matrix of some predictions, and the precision and recall that follow from it."""

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector
from riskmin.cli._workflow import Summary

_MAX_CLASSES = 30


def summarise_confusion(y_true: Indices, y_pred: Indices, weights: Vector, classes: Array, positive: int) -> Summary:
    """Return the precision, recall and F1 of each class, those of the whole, and the matrix.

    The whole's are the `positive` class's if there are two, and otherwise the mean over the classes that occur or are
    predicted. A true class beyond the `classes` is one that the model does not know.
    """
    n_classes = len(classes)
    actual, predicted, hits = (
        np.bincount(labels, own, n_classes)[:n_classes]
        for labels, own in ((y_true, weights), (y_pred, weights), (y_true, weights * (y_true == y_pred)))
    )
    with np.errstate(invalid="ignore"):
        measures = {"precision": hits / predicted, "recall": hits / actual, "f1": 2 * hits / (actual + predicted)}
    summary: Summary
    if n_classes == 2:
        summary = {"positive": classes.tolist()[positive]}
        summary |= {name: float(values[positive]) for name, values in measures.items()}
    else:  # As in scikit-learn, a class that is never predicted has a precision of 0.
        summary = {
            name: float(np.nan_to_num(values)[actual + predicted > 0].mean()) for name, values in measures.items()
        }
    summary["by_class"] = [
        {"class": label, "rows": float(actual[k]), **{name: float(values[k]) for name, values in measures.items()}}
        for k, label in enumerate(classes.tolist())
    ]
    return summary | {"confusion": _matrix(y_true, y_pred, weights, classes, actual)}


def _matrix(y_true: Indices, y_pred: Indices, weights: Vector, classes: Array, totals: Array) -> Summary:
    """Return a row for each true class, and a column for each predicted one. The rarest of many are pooled."""
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    names = classes[shown].tolist()
    if len(shown) < len(classes) or y_true.max() >= len(classes):
        names.append("all others")
    positions = np.full(max(len(classes), y_true.max() + 1), len(shown))
    positions[shown] = np.arange(len(shown))
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (positions[y_true], positions[y_pred]), weights)
    return {"classes": names, "counts": counts.tolist()}
