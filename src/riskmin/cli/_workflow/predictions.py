"""The table that `predict` writes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from riskmin._runtime.types import Array, Rows
from riskmin._runtime.warnings import muted
from riskmin.cli._datafiles.folders import FilePart
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.table_writer import TableWriter
from riskmin.cli._workflow.outputs import ModelOutputs, prepared_for
from riskmin.cli._workflow.saved_model import ReadRequest, SavedModel
from riskmin.tables import TableOutlierDetector

# A model of more columns gets its reasons, but no column for each contribution.
_MAX_CONTRIBUTIONS = 1000


@dataclass(frozen=True, kw_only=True)
class PredictionRequest:
    """What the table is to have besides the predictions."""

    keep: list[str]
    keep_all: bool
    proba: bool
    #: That of the intervals or sets, if there are to be any.
    level: float | None
    explain: bool


class PredictionTable:
    """A table of the kept columns, the prediction, and any probabilities, intervals or sets, and explanations."""

    def __init__(self, model_path: str, options: ReadOptions, request: PredictionRequest) -> None:
        self._saved = saved = SavedModel(model_path)
        self._options = options
        self._request = request
        self._is_detector = isinstance(saved.model, TableOutlierDetector)
        labels = [] if saved.classes is None else saved.classes.tolist()
        self._proba_names: list[str] = []
        if request.proba:
            cause = f"the model in {model_path} gives no probabilities."
            if saved.classes is None:
                raise ValueError(f"{cause} It is a regression.")
            if not hasattr(saved.model, "predict_proba"):
                raise ValueError(f"{cause} Fit one with --loss logistic, or with --model kernel.")
            self._proba_names = [f"probability_{label}" for label in labels]
        self._interval_names: list[str] = []
        if request.level is not None:
            saved.interval_function(request.level)  # It refuses a model that has none.
            self._interval_names = [f"in_set_{label}" for label in labels] or ["lower", "upper"]
        self._explained = saved.used_columns() if request.explain else {}

    def write_part(self, part: FilePart, writer: TableWriter) -> None:
        """Predict the rows of a file, or of a part of one, and write them."""
        request = ReadRequest(dict.fromkeys(self._request.keep), self._request.keep_all, writer.has_types)
        per_row = getattr(self._saved.model, "n_features_in_", 1) if self._request.explain else 1
        for batch, columns in self._saved.apply_to_file(self._columns_for, part, self._options, request, per_row):
            writer.write([*batch.extras.values(), *columns], batch.numbers)

    def finish(self, writer: TableWriter) -> None:
        """Write the header, if there have been no rows to write it with."""
        if not writer.names:
            kept = self._saved.kept_names or dict.fromkeys(self._request.keep)
            names = [*kept, "prediction", *["oddness"] * self._is_detector, *self._proba_names, *self._interval_names]
            writer.write([pl.Series(name, [], pl.String) for name in names + self._explanation_names])

    def _columns_for(self, X: Rows) -> list[pl.Series]:
        model = self._saved.model
        rows = prepared_for(model, X)
        outputs = ModelOutputs.compute(
            model, rows, self._saved.classes, "proba" if self._proba_names else "predictions"
        )
        columns = self._prediction_columns(outputs.predictions)
        if self._is_detector:
            with muted():
                columns.append(pl.Series("oddness", 0.0 - model.score_samples(X)))
        if outputs.proba is not None:
            columns += map(pl.Series, self._proba_names, outputs.proba.T)
        if self._request.level is not None:
            columns += map(pl.Series, self._interval_names, self._saved.interval_function(self._request.level)(rows).T)
        if self._request.explain:
            columns += self._explanation_columns(X, outputs.predictions)
        return columns

    def _prediction_columns(self, predictions: Array) -> list[pl.Series]:
        if self._saved.classes is not None:
            return [pl.Series("prediction", self._saved.classes.tolist()).gather(predictions)]
        if predictions.ndim == 1:
            return [pl.Series("prediction", predictions)]
        return [pl.Series(f"prediction_{number}", column) for number, column in enumerate(predictions.T, 1)]

    @property
    def _explanation_names(self) -> list[str]:
        if not self._request.explain:
            return []
        names = self._explained.values() if len(self._explained) <= _MAX_CONTRIBUTIONS else ()
        return ["explains", "reasons", "base_value", *(f"contribution_{name}" for name in names)]

    def _explanation_columns(self, X: Rows, predictions: Array) -> list[pl.Series]:
        from riskmin.cli._workflow.reasons import contributions_of

        with muted():
            found = contributions_of(self._saved.model, X, predictions, self._saved.classes)
        found = found._replace(names=[self._explained.get(position, "") for position in range(len(found.names))])
        reasons = [found.reasons(row) for row in range(len(predictions))]
        values = found.values[:, np.array(list(self._explained)[:_MAX_CONTRIBUTIONS], np.intp)]
        columns: list[Any] = [found.titles, reasons, found.base, *values.T]
        return list(map(pl.Series, self._explanation_names, columns))
