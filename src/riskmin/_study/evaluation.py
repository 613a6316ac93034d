"""A saved model's scores on a file that has the target."""

from typing import Any

import numpy as np
import polars as pl

from riskmin._datafiles.errors import quoted
from riskmin._datafiles.folders import Part
from riskmin._datafiles.options import Reading
from riskmin._datafiles.typist import Spelling
from riskmin._study import columns
from riskmin._study.models import quantile_of
from riskmin._study.queries import Predictor
from riskmin._study.readers import LABEL
from riskmin._study.scores import Outputs, class_scores, value_scores
from riskmin.selection._stages import fitted_final


def evaluate(
    predictor: Predictor, path: str, reading: Reading, target: str | None, weight: str | None
) -> dict[str, Any]:
    classes, target = predictor.classes, target or predictor.target or LABEL
    others = {target: predictor.spelling_of_target()} | ({weight: Spelling("amount")} if weight else {})
    if not (batches := list(predictor.batches(Part(path), reading, others, "all"))):
        raise ValueError(f"{path}: it has no rows.")
    place, lines = batches[0].place, np.concatenate([batch.lines for batch in batches])
    outputs = Outputs.joined([batch.outputs for batch in batches])
    if outputs.values.ndim > 1:
        raise ValueError("the model predicts several targets, and evaluate scores one.")

    def column(name: str) -> pl.Series:
        parts = [batch.others[name].to_frame() for batch in batches]
        return pl.concat(parts, how="vertical_relaxed").to_series()

    truth = column(target)
    kept = truth.is_not_null().to_numpy()
    columns.warn_of_missing_targets(truth, lines[~kept], place)
    weights = kept.astype(np.float64)
    if weight:
        weights[kept] = columns.weights_of(column(weight).filter(kept), place, lines[kept])
    if not (kept := weights > 0).any():
        raise place.error(f"no row has both a target, {quoted(truth.name)}, and a weight above 0.")
    truth, weights = truth.filter(kept), weights[kept]
    outputs = Outputs(outputs.values[kept], *(None if each is None else each[kept] for each in outputs[1:]))
    if classes is None:
        quantile = quantile_of(fitted_final(predictor.model))
        scores = value_scores(truth.cast(pl.Float64).to_numpy(), outputs.values, weights, quantile)
    else:
        numbers = columns.class_numbers(columns.labels_of(truth), classes, place, lines[kept])
        scores = class_scores(numbers, outputs, weights)
    return {"task": "regression" if classes is None else "classification", "rows": len(weights), **scores}
