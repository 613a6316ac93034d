"""TableClassifier and TableRegressor.

What each column holds is judged from a sample. Its scale, median, categories and words are those of all rows.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from riskmin._estimator.advice import muted, warn
from riskmin._typing import Vector
from riskmin.distributed._blocks import Piece, place_of
from riskmin.distributed._columns import Counts, Level, Quantities, parsed
from riskmin.distributed._dataset import Dataset
from riskmin.distributed._features import MOST_FEATURES
from riskmin.distributed._medians import Bins, Bracket
from riskmin.distributed._methods import Fit
from riskmin.distributed._raw import as_table, census_of, raw_sample
from riskmin.distributed._rounds import either
from riskmin.distributed._survey import weights_of
from riskmin.selection._recommend import recommendation
from riskmin.tables._encoders import Encoder
from riskmin.tables._frames import Table
from riskmin.tables._kinds import Reading
from riskmin.tables._preparation import Preparation, SetAside, readings_of

#: The rows from which the kinds of the columns, and of the model, are judged.
SAMPLE_ROWS = 20_000
_MOST_CELLS = 2**23


def fit_table(table: Any, dataset: Dataset, fit: Fit) -> None:
    census, columns, size = census_of(table, dataset)
    tally, dataset = census.checked(), dataset.viewed(_with_weight).viewed(as_table).held(size)
    is_logarithm = bool(getattr(table, "log_target", False))
    if is_logarithm and census.targets is not None and census.targets.low[0] <= 0:
        raise ValueError(f"log_target=True needs a positive y, but it has {census.targets.low[0]:g}.")
    unit = 1.0 if table.weights_are_counts else tally.weight / tally.rows
    dataset = dataset.viewed(functools.partial(_rescaled, unit, is_logarithm, census.labels is None))

    wanted = max(min(SAMPLE_ROWS, _MOST_CELLS / columns.width), 500)
    sample = raw_sample(dataset, census, wanted, with_witnesses=True)
    rows, share = Table(sample.X), len(sample.y) / tally.rows
    table._refuse_target_among(rows, dataset.target_name, sample.y, is_logarithm=is_logarithm)
    readings = readings_of(rows, sample.weights, table.column_types or {}, share)
    encoders, level = _learnt(dataset, readings, sample, census.labels is None)
    found = {name: encoders.get(name) or SetAside(*reading[:2]) for name, reading in readings.items()}
    table._preparation = Preparation(found, columns.names is not None).checked(tally.rows)
    table._weight_unit = unit
    table._note_columns(columns.width, None if columns.names is None else rows.names, dataset.target_name)
    scaling = None
    if level is not None:
        table._is_logarithm, table.target_mean_, table.target_scale_ = is_logarithm, level.mean, level.deviation or 1.0
        scaling = table.target_mean_, table.target_scale_

    prepared = functools.partial(_prepared, table._preparation, scaling)
    if table.estimator is None:
        with_features = prepared(sample)
        model, table.reason_ = recommendation(*with_features[:3], table._task, share, MOST_FEATURES)
    else:
        model, table.reason_ = clone(table.estimator), None
    fit(model, replace(dataset.viewed(prepared), classes=census.classes))
    table.estimator_ = model


def _with_weight(piece: Piece) -> Piece | None:
    weights = weights_of(piece)
    return piece._replace(y=piece.y.ravel(), weights=weights).where(weights > 0)


def _rescaled(unit: float, is_logarithm: bool, is_regression: bool, piece: Piece) -> Piece:
    y = piece.y.astype(np.float64) if is_regression else piece.y
    return piece._replace(y=np.log(y) if is_logarithm else y, weights=piece.weights / unit)


def _prepared(preparation: Preparation, scaling: tuple[float, float] | None, piece: Piece) -> Piece:
    y = piece.y if scaling is None else (piece.y - scaling[0]) / scaling[1]
    with muted():
        return piece._replace(X=preparation.features(Table(piece.X), is_training=True), y=y)


def _learnt(
    dataset: Dataset, readings: dict[str, Reading], sample: Piece, is_regression: bool
) -> tuple[dict[str, Encoder], Level | None]:
    """With the level of a regression's target."""
    used = {name: each for name, each in readings.items() if each.kind in ("number", "date", "category", "text")}
    rows, brackets = Table(sample.X), {}
    for name, reading in used.items():
        if reading.kind in ("number", "date"):
            values = parsed(rows.column(name), reading).values
            brackets[name] = Bracket.around_median(values[~np.isnan(values)], sample.weights[~np.isnan(values)])
    found = dataset.scan(functools.partial(_summaries, used, brackets, is_regression), _merged)
    quantities = {name: found[name] for name in brackets}
    _report_unreadable(quantities, used)
    brackets = {name: each.known.bins.of_median() for name, each in quantities.items() if each.known}
    while unsettled := {name: each for name, each in brackets.items() if each.low < each.high}:
        narrowed = dataset.scan(functools.partial(_bins, used, unsettled), _merged)
        brackets |= {name: each.of_median() for name, each in narrowed.items()}
    encoders = {name: found[name].encoder(used[name]) for name in used.keys() - quantities}
    encoders |= {
        name: each.encoder(used[name], brackets[name].low if each.known else 0.0) for name, each in quantities.items()
    }
    return encoders, found.get(None)


def _summaries(
    readings: dict[str, Reading], brackets: dict[str, Bracket], is_regression: bool, piece: Piece
) -> dict[Any, Any]:
    """By each column's name. That of the target is under None."""
    table, found = Table(piece.X), {None: Level.of(piece.y, piece.weights)} if is_regression else {}
    try:
        return found | {
            name: Quantities.of(table.column(name), reading, piece.weights, brackets[name])
            if name in brackets
            else Counts.of(table.column(name), reading, piece.weights)
            for name, reading in readings.items()
        }
    except ValueError as error:
        block, row = place_of(piece.numbers[0])
        raise ValueError(f"In block {block}, counting from its row {row}: {error}") from error


def _bins(readings: dict[str, Reading], brackets: dict[str, Bracket], piece: Piece) -> dict[str, Bins]:
    table, found = Table(piece.X), {}
    for name, bracket in brackets.items():
        values: Vector = parsed(table.column(name), readings[name]).values
        if (is_known := ~np.isnan(values)).any():
            found[name] = Bins.of(values[is_known], piece.weights[is_known], bracket)
    return found


def _merged(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    merge = either(lambda ours, theirs: ours.merged(theirs))
    return {name: merge(first.get(name), second.get(name)) for name in first | second}


def _report_unreadable(quantities: dict[str, Quantities], readings: dict[str, Reading]) -> None:
    remarks = []
    for name, each in quantities.items():
        what = f"{readings[name].kind}s"
        if each.unreadable and each.known is None:
            raise ValueError(f"Column {name!r} should hold {what}, but has none, only such as {each.example!r:.60}.")
        if each.unreadable:
            remarks.append(f"{each.unreadable:,} of {name!r}, such as {each.example!r:.40}, as {what}")
    if remarks:
        warn(f"Some cells could not be read, and are taken as missing: {'; '.join(remarks[:20])}.")
