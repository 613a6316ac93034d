"""Finding the oddest rows of a file, and the columns that make them so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._runtime.rows import take
from riskmin._runtime.types import Indices
from riskmin._runtime.warnings import muted
from riskmin.cli._datafiles.kept_numbers import numbers_among
from riskmin.cli._datafiles.libsvm import LibsvmSource
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.sources import open_data_file
from riskmin.cli._datafiles.table_writer import TableWriter
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.readers import ColumnRoles, LibsvmReader, TableReader
from riskmin.cli._workflow.reasons import Contributions, contributions_of, format_cell
from riskmin.tables import Column, TableOutlierDetector
from riskmin.tables._table import Table

# So many contributions are held at once.
_BATCH_ENTRIES = 2**22


class _Reason(NamedTuple):
    """A column that makes a row odd."""

    column: str
    #: The cell as the file has it, or None if it is missing.
    cell: str | None
    #: The column's median or commonest value.
    typical: str | None
    #: Its share of all that the row's columns add to the oddness.
    share: float


class OutlierSearch:
    """A detector that has been fitted to a file, and the file's rows from the oddest on."""

    def __init__(
        self, path: str, options: ReadOptions, ignore: list[str], keep: list[str], contamination: float
    ) -> None:
        roles = ColumnRoles(ignore=tuple(ignore))
        reader: LibsvmReader | TableReader
        with open_data_file(path, options, [*ignore, *keep][:1]) as source:
            if isinstance(source, LibsvmSource):
                reader = LibsvmReader(source, replace(roles, ignore=(*ignore, *keep)), options)
                self._kept = []
            else:
                self._kept = [source.find_column(name, "to keep") for name in dict.fromkeys(keep)]
                self._separator = source.separator
                reader = TableReader(source, roles, options, task=None, has_target=False)
        self._reader = reader
        self._rows = reader.rows
        metadata = reader.metadata
        self.model = TableOutlierDetector(contamination, column_types=metadata.column_types or None)
        try:
            self.model.fit(self._rows.X)
        except ValueError as error:
            raise self._rows.reporter.error(str(error)) from error
        self.model._provenance = metadata.provenance(len(self._rows.lines))
        if metadata.number_styles:
            self.model._preprocessor = self.model._preprocessor.with_styles(metadata.number_styles)  # type: ignore[union-attr]
        self._oddness = 0.0 - self.model.training_scores_
        self._is_outlier = self.model.training_scores_ < self.model.offset_
        self._order = np.argsort(-self._oddness, kind="stable")
        self._typical: dict[str, str | None] = {}

    def summary(self, n_listed: int) -> Summary:
        metadata = self._reader.metadata
        unused = [
            Column(name, "ignore", f"no feature, as it is {why}", 0) for name, why in metadata.unused_columns.items()
        ]
        rows = self._order[:n_listed]
        listed = [
            {
                "line": int(self._rows.lines[row]),
                "oddness": float(self._oddness[row]),
                "is_outlier": bool(self._is_outlier[row]),
                "kept": {column.name: column[int(row)] for column in self._kept_columns},
                "columns": [reason._asdict() for reason in reasons],
            }
            for row, reasons in zip(rows, self._reasons(rows), strict=True)
        ]
        return {
            "file": self._rows.reporter.name,
            "rows": len(self._order),
            "remarks": metadata.remarks,
            "unit": self._rows.reporter.unit,
            "columns": [column._asdict() for column in self.model.columns_ + unused],
            "median": float(np.median(self._oddness)),
            "limit": -self.model.offset_,
            "n_outliers": int(np.count_nonzero(self._is_outlier)),
            "outliers": listed,
        }

    def write(self, writer: TableWriter) -> None:
        """Write all the rows, from the oddest on. Only the outliers have reasons."""
        order = self._order
        is_outlier = self._is_outlier[order]
        reasons = [describe_reasons([each._asdict() for each in own]) for own in self._reasons(order[is_outlier])]
        columns = [
            pl.Series(self._rows.reporter.unit, self._rows.lines[order]),
            *(column.gather(order) for column in self._kept_columns),
            pl.Series("oddness", self._oddness[order]),
            pl.Series("is_outlier", is_outlier),
            pl.Series("reasons", reasons + [None] * (len(order) - len(reasons)), pl.String),
        ]
        numbers = {}
        if isinstance(reader := self._reader, TableReader) and writer.has_types:
            found = {
                name: numbers_among(reader.batch, name, None, reader.parser, self._separator) for name in self._kept
            }
            numbers = {name: column.gather(order) for name, column in found.items() if column is not None}
        writer.write(columns, numbers)

    @property
    def _kept_columns(self) -> list[pl.Series]:
        reader = self._reader
        return (
            [reader.batch.columns[name].alias(name) for name in self._kept] if isinstance(reader, TableReader) else []
        )

    def _reasons(self, rows: Indices) -> list[list[_Reason]]:
        reasons = []
        step = max(_BATCH_ENTRIES // self.model.n_features_in_, 1)
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            with muted():
                found = contributions_of(self.model, Table(take(self._rows.X, own), is_parsed=True), own, None)
            reasons += [self._reasons_of(found, position, row) for position, row in enumerate(own.tolist())]
        return reasons

    def _reasons_of(self, found: Contributions, position: int, row: int) -> list[_Reason]:
        values = found.values[position]
        reasons = []
        for column in found.main_columns(position, only_raising=True):
            share = float(values[column] / values[values > 0].sum())
            if isinstance(self._reader, TableReader):
                name = found.names[column]
                reasons.append(
                    _Reason(name, self._cell(self._reader, name, row), self._typical_cell(self._reader, name), share)
                )
            else:
                name = f"index {column + self._reader.metadata.first_index}"
                reasons.append(_Reason(name, format_cell(self._rows.X[row, column]), None, share))
        return reasons

    def _cell(self, reader: TableReader, name: str, row: int) -> str | None:
        return None if self._rows.X[name][row] is None else format_cell(reader.batch.columns[name][row])

    def _typical_cell(self, reader: TableReader, name: str) -> str | None:
        if name not in self._typical:
            row = _typical_row(self._rows.X[name], self.model._preprocessor.columns[name].kind)  # type: ignore[union-attr]
            self._typical[name] = None if row is None else self._cell(reader, name, row)
        return self._typical[name]


def _typical_row(column: pl.Series, kind: str) -> int | None:
    """Return a row that has the column's median or commonest value."""
    if kind in ("number", "date"):
        return int(column.arg_sort(nulls_last=True)[(column.count() - 1) // 2])
    if kind == "category":
        return int((column == column.drop_nulls().mode().sort()[0]).arg_max() or 0)
    return None


def describe_reasons(reasons: list[Summary]) -> str:
    parts = []
    for reason in reasons:
        text = f"{reason['column']} is missing" if reason["cell"] is None else f"{reason['column']} = {reason['cell']}"
        parts.append(text if reason["typical"] in (None, reason["cell"]) else f"{text} (typically {reason['typical']})")
    return "; ".join(parts)
