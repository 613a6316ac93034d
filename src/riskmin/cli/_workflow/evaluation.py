"""Scoring a saved model on files that have the target."""

from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._runtime.types import Array, Rows, Vector
from riskmin.cli._datafiles.column_parser import AMOUNT
from riskmin.cli._datafiles.errors import FileReporter, quote
from riskmin.cli._datafiles.folders import FilePart, expand_path
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._workflow import Summary, role_columns
from riskmin.cli._workflow.confusion import summarise_confusion
from riskmin.cli._workflow.outputs import ModelOutputs, prepared_for
from riskmin.cli._workflow.readers import LIBSVM_TARGET
from riskmin.cli._workflow.saved_model import InputBatch, ReadRequest, SavedModel
from riskmin.cli._workflow.scores import classification_scores, regression_scores
from riskmin.selection._stages import fitted_final, positive_position, quantile_of


class _ScorableRows(NamedTuple):
    """The rows of a file that have a target and a positive weight."""

    #: The targets, or the indices of their classes.
    y_true: Array
    outputs: ModelOutputs
    weights: Vector
    #: Their intervals or sets, if those were asked for.
    regions: Array | None


_Predicted = tuple[InputBatch, tuple[ModelOutputs, Array | None]]


def evaluate_model(
    saved: SavedModel, path: str, options: ReadOptions, target: str | None, weight: str | None, level: float | None
) -> Summary:
    """Return the scores of a model on a file, a folder or a pattern. `target` and `weight` name columns."""
    target = target or saved.target_name or LIBSVM_TARGET
    extras = {target: saved.target_rule()}
    if weight:
        extras[weight] = AMOUNT
    paths = expand_path(path) or [path]
    regions_of = None if level is None else saved.interval_function(level)

    def predict(X: Rows) -> tuple[ModelOutputs, Array | None]:
        X = prepared_for(saved.model, X)
        outputs = ModelOutputs.compute(saved.model, X, saved.classes)
        return outputs, None if regions_of is None else regions_of(X)

    files = []
    for file in paths:
        batches = list(saved.apply_to_file(predict, FilePart(file), options, ReadRequest(extras)))
        if batches:
            files.append(_scorable_rows(saved, batches, target, weight, is_only_file=len(paths) == 1))
    if not files:
        raise FileReporter(path).error("it has no rows.")

    y_true = np.concatenate([file.y_true for file in files])
    weights = np.concatenate([file.weights for file in files])
    outputs = ModelOutputs.concat([file.outputs for file in files])
    if not len(y_true):
        raise FileReporter(path).error(f"no row has both a target, {quote(target)}, and a weight above 0.")
    summary: Summary = {"task": "regression" if saved.classes is None else "classification", "rows": len(y_true)}
    if saved.classes is None:
        summary |= regression_scores(y_true, outputs.predictions, weights, quantile_of(fitted_final(saved.model)))
    else:
        summary |= classification_scores(y_true, outputs, weights)
        summary |= summarise_confusion(
            y_true, outputs.predictions, weights, saved.classes, positive_position(saved.model)
        )
    if level is not None:
        summary["interval"] = _summarise_regions(
            level, np.concatenate([file.regions for file in files]), y_true, weights
        )
    return summary


def _summarise_regions(level: float, regions: Array, y_true: Array, weights: Vector) -> Summary:
    """Return how often some intervals or sets hold the truth, and their mean size."""
    if regions.dtype == bool:
        is_covered = (regions & (y_true[:, None] == np.arange(regions.shape[1]))).any(axis=1)
        sizes = regions.sum(axis=1)
    else:
        is_covered = (regions[:, 0] <= y_true) & (y_true <= regions[:, 1])
        sizes = regions[:, 1] - regions[:, 0]
    coverage, size = (float(np.average(values, weights=weights)) for values in (is_covered, sizes))
    return {"level": level, "coverage": coverage, "size": size}


def _scorable_rows(
    saved: SavedModel, predicted: list[_Predicted], target: str, weight: str | None, *, is_only_file: bool
) -> _ScorableRows:
    batches = [batch for batch, _ in predicted]
    reporter = batches[0].reporter
    lines = np.concatenate([batch.lines for batch in batches])
    outputs = ModelOutputs.concat([own for _, (own, _) in predicted])
    if outputs.predictions.ndim > 1:
        raise ValueError("the model predicts several targets, and evaluate scores one.")

    targets = saved.in_model_units(_concat_column(batches, target))
    has_target = targets.is_not_null().to_numpy()
    role_columns.warn_of_missing_targets(targets, reporter, lines[~has_target])
    weights = has_target.astype(np.float64)
    if weight:
        weight_column = _concat_column(batches, weight).filter(has_target)
        weights[has_target] = role_columns.as_weights(weight_column, reporter, lines[has_target])

    is_kept = weights > 0
    targets = targets.filter(is_kept)
    y_true: Array
    if not is_kept.any():
        y_true = np.empty(0, np.intp)
    elif saved.classes is None:
        y_true = role_columns.as_floats(targets)
    else:
        labels = role_columns.as_labels(targets)
        y_true = role_columns.encode_labels(
            labels, saved.classes, reporter, lines[is_kept], needs_known_label=is_only_file
        )
    regions = [own for _, (_, own) in predicted if own is not None]
    return _ScorableRows(
        y_true, outputs.filter(is_kept), weights[is_kept], np.concatenate(regions)[is_kept] if regions else None
    )


def _concat_column(batches: list[InputBatch], name: str) -> pl.Series:
    return pl.concat([batch.extras[name].to_frame() for batch in batches], how="vertical_relaxed").to_series()
