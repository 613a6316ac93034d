"""The report's sections on the held-out rows: curves, thresholds, errors over time, and the worst predictions."""

from typing import Any

import numpy as np

from riskmin._fit.statistics import quantiles
from riskmin._runtime.rows import take
from riskmin._runtime.warnings import muted
from riskmin.cli._report import pictures
from riskmin.cli._workflow.validation import Validation
from riskmin.plot._class_curves import ScoredRows
from riskmin.plot._errors import MAX_TIMES
from riskmin.selection._stages import positive_position

_N_WORST = 10
_PROBABILITIES = [0.1, 0.2, 0.3, 0.5, 0.7, 0.9]
_MAX_INTERVAL_ROWS = 2000


def held_out_sections(validation: Validation, model: Any) -> dict[str, Any]:
    """Return the sections that suit the task. `model` is the final one."""
    outputs = validation.outputs
    assert outputs is not None
    rows = validation.held_out
    y_true = validation.y_true[rows]
    weights = validation.weights[rows]
    if validation.classes is None:
        return {
            "residuals": pictures.residual_plot(y_true, outputs.predictions),
            "interval": _interval_section(validation, model),
            "over_time": _time_picture(validation, y_true, outputs.predictions, validation.data.target_name),
            "worst": _worst_numbers(validation),
        }

    classes = validation.classes
    scores = outputs.class_scores(len(classes))
    scored = ScoredRows(classes, y_true, outputs.predictions, scores, weights, positive_position(model))
    has_proba = outputs.proba is not None
    sections: dict[str, Any] = {"worst": _worst_classes(validation, scored, has_proba=has_proba)}
    if scored.drawn_classes and (has_proba or outputs.scores is not None):
        sections["curves"] = {
            "picture": pictures.class_curves(scored, with_calibration=has_proba),
            "has_proba": has_proba,
        }
        if len(classes) == 2 and has_proba:
            sections["thresholds"] = _threshold_rows(scored)
    shown = scored.positive if len(classes) == 2 else int(np.bincount(y_true, weights).argmax())
    predicted = scores[:, shown] if has_proba else outputs.predictions == shown
    sections["over_time"] = _time_picture(validation, y_true == shown, predicted, f"share of {classes[shown]}")
    return sections


def _time_picture(validation: Validation, actual: Any, predicted: Any, label: str) -> str | None:
    data = validation.data
    if data.times is None:
        return None
    times = data.times[validation.held_out]
    times = times.astype(np.int64).astype("M8[us]") if data.has_dates else times
    max_times = MAX_TIMES if validation.classes is None else max(len(times) // 50, 2)  # A share needs many rows.
    return pictures.time_plot(times, actual, predicted, validation.weights[validation.held_out], label, max_times)


def _interval_section(validation: Validation, model: Any) -> list[float] | None:
    """Return the tenth, the median and the ninetieth percentile of the widths of the 90% intervals."""
    if model._conformal is None:
        return None
    rows = np.random.default_rng(0).permutation(validation.held_out)[:_MAX_INTERVAL_ROWS]
    with muted():
        widths = np.ptp(model.predict_interval(take(validation.data.sample.X, rows)), axis=1)
    return quantiles(widths, validation.weights[rows], [0.1, 0.5, 0.9]).tolist() if np.isfinite(widths).all() else None


def _threshold_rows(rows: ScoredRows) -> list[tuple[float, float, float | None, float]]:
    """Return some thresholds, each with the share of the rows that it flags, its precision and its recall."""
    shares = rows.weights / rows.weights.sum()
    is_positive = rows.labels == rows.positive
    table = []
    for threshold in _PROBABILITIES:
        is_flagged = rows.scores[:, rows.positive] >= threshold
        flagged, hits = float(shares @ is_flagged), float(shares @ (is_flagged & is_positive))
        table.append((threshold, flagged, hits / flagged if flagged else None, hits / float(shares @ is_positive)))
    return table


def _worst_numbers(validation: Validation) -> list[tuple[int, float, float, float]]:
    """Return the line, the target, the prediction and the residual of the rows with the largest errors."""
    assert validation.outputs is not None
    if validation.data.lines is None:
        return []
    lines = validation.data.lines[validation.held_out]
    y_true = validation.y_true[validation.held_out]
    predictions = validation.outputs.predictions
    errors = y_true - predictions
    worst = np.argsort(-np.abs(errors), kind="stable")[:_N_WORST]
    return [(int(lines[row]), y_true[row], predictions[row], errors[row]) for row in worst if errors[row]]


def _worst_classes(
    validation: Validation, rows: ScoredRows, *, has_proba: bool
) -> list[tuple[int, str, str, float | None]]:
    """Return the line, the true class, the prediction and the true class's probability of the surest mistakes."""
    if validation.data.lines is None:
        return []
    lines = validation.data.lines[validation.held_out]
    of_true = rows.scores[np.arange(len(lines)), rows.labels]
    wrong = np.flatnonzero(rows.labels != rows.predictions)
    return [
        (
            int(lines[row]),
            str(rows.classes[rows.labels[row]]),
            str(rows.classes[rows.predictions[row]]),
            of_true[row] if has_proba else None,
        )
        for row in wrong[np.argsort(of_true[wrong], kind="stable")[:_N_WORST]]
    ]
