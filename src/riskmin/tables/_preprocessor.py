"""The preprocessor of a data frame or an array, which turns raw columns into a matrix of features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Indices, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin.tables._cells import RawColumn
from riskmin.tables._counters import TargetSample
from riskmin.tables._encoders import (
    FAR_OUTSIDE,
    NEWLY_MISSING,
    UNREADABLE,
    UNSEEN,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
    QuantityEncoder,
    VectorEncoder,
)
from riskmin.tables._kinds import ColumnSpec, infer_column_specs, name_hint
from riskmin.tables._numerals import NumberStyle
from riskmin.tables._parser import CellIssues, ParsedColumn, TableParser
from riskmin.tables._spelling import name_key
from riskmin.tables._table import Table
from riskmin.tables._text_encoders import MAX_DENSE_CATEGORIES, MAX_SPARSE_CATEGORIES, CategoryEncoder, TfidfEncoder

# Features are sparse if there are more than so many, and fewer than this share of them are in use in a row.
_MAX_DENSE_FEATURES = 300
_MAX_SPARSE_DENSITY = 0.2
_MAX_ISSUES_SHOWN = 20


class Column(NamedTuple):
    """What a table model does with one column.

    Attributes
    ----------
    name : str
    kind : str
        One of "number", "category", "date", "text" and "vector". For a column that is set aside, it is "identifier"
        or "ignore".
    treatment : str
        How the column is encoded, or why it is set aside.
    n_features : int
        The number of features that it gives.
    """

    name: str
    kind: str
    treatment: str
    n_features: int


def count_ordinary(columns: list[Column]) -> int:
    """The number of features that are not words, with all those of a category column counted as one."""
    return sum(1 if column.kind == "category" else column.n_features for column in columns if column.kind != "text")


class DroppedColumn(NamedTuple):
    """A column that gives no features."""

    kind: str
    reason: str


class FeatureRequirements(NamedTuple):
    """What the estimator needs of its features."""

    standardised: bool
    dense: bool


@dataclass(frozen=True)
class TablePreprocessor:
    """The encoder of each column, by name. Unless the training table `has_names`, columns are matched by position."""

    columns: dict[str, ColumnEncoder | DroppedColumn]
    has_names: bool

    @classmethod
    def fit(
        cls,
        table: Table,
        weights: Vector,
        target: TargetSample,
        column_types: Mapping[Any, str],
        requirements: FeatureRequirements,
    ) -> Self:
        specs = infer_column_specs(table, weights, target, column_types)
        columns = {name: _fit_encoder(spec, table.column(name), weights, requirements) for name, spec in specs.items()}
        return cls(columns, table.has_names).check_has_features(int(np.count_nonzero(weights)))

    def check_has_features(self, n_rows: int) -> Self:
        """Return this preprocessor, but refuse one that drops every column."""
        report = self.report()
        if not any(column.n_features for column in report):
            reasons = "; ".join(f"{column.name!r}: {column.treatment}" for column in report[:5])
            raise ValueError(
                f"No column of X, with n_samples={n_rows}, can be learnt from ({reasons}). "
                "column_types can say what a column holds."
            )
        return self

    def with_styles(self, styles: Mapping[str, NumberStyle]) -> Self:
        """A copy that knows how some columns of numbers were written, before a file's reader parsed them."""
        restyled = {
            name: replace(encoder, style=styles[name])
            for name, encoder in self.encoders.items()
            if name in styles and isinstance(encoder, NumberEncoder)
        }
        return replace(self, columns=self.columns | restyled)

    def with_indicators(self) -> Self:
        """A copy that marks the missing cells of every column of quantities, even one that had none in training."""
        marked: dict[str, ColumnEncoder] = {}
        for name, encoder in self.encoders.items():
            if isinstance(encoder, NumberEncoder | DateEncoder):
                marked[name] = replace(encoder, scaler=encoder.scaler._replace(has_indicator=True))
            elif isinstance(encoder, VectorEncoder):
                marked[name] = replace(encoder, has_indicator=True)
        return replace(self, columns=self.columns | marked)

    @cached_property
    def encoders(self) -> dict[str, ColumnEncoder]:
        """The encoders of the columns that are not dropped."""
        return {name: each for name, each in self.columns.items() if isinstance(each, ColumnEncoder)}

    @property
    def feature_names(self) -> list[str]:
        return [name + suffix for name, encoder in self.encoders.items() for suffix in encoder.suffixes]

    @property
    def feature_columns(self) -> Indices:
        """For each feature, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.n_features for column in self.report()])

    def typical_row(self) -> Rows:
        """The features of one row with every column's median or commonest value, and no words."""
        return self._stack([encoder.typical[None] for encoder in self.encoders.values()], 1)

    def columns_of(self, table: Table) -> dict[str, RawColumn]:
        """The table's columns that give features, by their names in training."""
        return {name: table.column(match) for name, match in self._match_names(table).items()}

    def report(self) -> list[Column]:
        report = []
        for name, each in self.columns.items():
            if isinstance(each, ColumnEncoder):
                report.append(Column(name, each.kind, each.treatment, len(each.suffixes)))
            else:
                report.append(Column(name, each.kind, f"set aside, as {each.reason}", 0))
        return report

    def transform(self, table: Table, *, is_training: bool = False, expects_novelty: bool = False) -> Rows:
        """Return the table's features, with one warning for all odd cells. In training, only unreadable ones are.

        A model that `expects_novelty` is not warned of values that are far out, or of unseen categories.
        """
        matches = self._match_names(table)
        blocks = {} if is_training else self._encode_plain_cells(table.only_row(), matches)
        columns = {
            name: replace(table.column(matches[name]), name=name) for name in self.encoders if name not in blocks
        }
        parsed = {} if is_training or table.is_parsed or not columns else self._parse_new_rows(columns)
        messages = []
        for name, column in columns.items():
            encoder = self.encoders[name]
            if isinstance(encoder, QuantityEncoder) and name in parsed:
                block, issues = encoder.encode_parsed(column, parsed[name].parsed)
                issues |= parsed[name].issues
            else:
                block, issues = encoder.encode(column)
            blocks[name] = block
            if expects_novelty:
                issues = {phrase: mask for phrase, mask in issues.items() if phrase not in (FAR_OUTSIDE, UNSEEN)}
            messages += _describe_issues(column, issues, is_training=is_training)
        if messages:
            _warn_of_issues(messages, is_training=is_training)
        return self._stack([blocks[name] for name in self.encoders], table.n_rows)

    def _encode_plain_cells(self, cells: dict[str, Any], matches: dict[str, str]) -> dict[str, Rows]:
        """The features of those cells of a single row that need no arrays, whose overhead would be most of the time."""
        if not cells:
            return {}
        found = ((name, encoder.encode_plain(cells[matches[name]])) for name, encoder in self.encoders.items())
        return {name: np.array(features, ndmin=2) for name, features in found if features is not None}

    def _stack(self, blocks: list[Rows], n_rows: int) -> Rows:
        """Put the columns' features side by side, in a sparse array if that suits them."""
        widths = [block.shape[1] for block in blocks]
        kinds = [encoder.kind for encoder in self.encoders.values()]
        n_nonzeros = sum(1 if kind in ("category", "text") else n for kind, n in zip(kinds, widths, strict=True))
        is_sparse = suits_sparse(sum(widths), n_nonzeros)
        if is_sparse and n_rows > 1:
            return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        dense = np.concatenate([block if type(block) is np.ndarray else block.toarray() for block in blocks], axis=1)
        return sparse.csr_array(dense) if is_sparse else dense

    def _parse_new_rows(self, columns: dict[str, RawColumn]) -> dict[str, ParsedColumn]:
        """Parse the numbers and dates together, as they may be written in another way than in training."""
        expected = [
            (column, encoder.format)
            for name, column in columns.items()
            if isinstance(encoder := self.encoders[name], QuantityEncoder)
        ]
        return TableParser().parse(expected)

    def _match_names(self, table: Table) -> dict[str, str]:
        """The table's name for each of the training columns that give features."""
        if self.has_names and table.has_names:
            matches = {name: self._match_name(name, table) for name in self.encoders}
            missing = [name for name, match in matches.items() if match is None]
            if missing:
                raise ValueError(f"X lacks the columns {missing}, which the model needs.{name_hint(missing[0], table)}")
        else:
            matches = dict(zip(self.columns, table.names, strict=True))
        return {name: str(matches[name]) for name in self.encoders}

    def _match_name(self, name: str, table: Table) -> str | None:
        """The table's spelling of a training column's name, or None if it has no such column."""
        if name in table:
            return name
        candidates = [each for each in table.names_by_key.get(name_key(name), []) if each not in self.columns]
        if len(candidates) > 1:
            raise ValueError(f"The model needs the column {name!r}, which could be any of {candidates} in X.")
        return candidates[0] if candidates else None


def _fit_encoder(
    spec: ColumnSpec, column: RawColumn, weights: Vector, requirements: FeatureRequirements
) -> ColumnEncoder | DroppedColumn:
    if spec.format and spec.kind == "number":
        return NumberEncoder.fit(column, spec.format, weights, standardise=requirements.standardised)
    if spec.format and spec.kind == "date":
        return DateEncoder.fit(column, spec.format, weights)
    if spec.kind == "vector":
        return VectorEncoder.fit(column, spec.width, weights, standardise=requirements.standardised)
    if spec.kind == "category":
        totals = CategoryEncoder.totals(column, weights, is_literal=spec.is_literal)
        return CategoryEncoder.of_totals(totals, MAX_DENSE_CATEGORIES if requirements.dense else MAX_SPARSE_CATEGORIES)
    if spec.kind == "text":
        return TfidfEncoder.of_totals(TfidfEncoder.totals(column, weights), float(weights.sum()))
    return DroppedColumn(spec.kind, spec.reason)


def suits_sparse(n_features: int, nonzeros_per_row: float) -> bool:
    return n_features > _MAX_DENSE_FEATURES and nonzeros_per_row < _MAX_SPARSE_DENSITY * n_features


def _describe_issues(column: RawColumn, issues: CellIssues, *, is_training: bool) -> list[str]:
    messages = []
    for phrase, mask in issues.items():
        if not mask.any() or (is_training and not phrase.startswith(UNREADABLE)):
            continue
        rows = np.flatnonzero(mask)
        cells = f"1 cell of {column.name!r} is" if len(rows) == 1 else f"{len(rows):,} cells of {column.name!r} are"
        examples = "" if phrase == NEWLY_MISSING else f" ({_example_cells(column.take(rows))})"
        messages.append(f"{cells} {phrase}{examples}")
    return messages


def _example_cells(column: RawColumn) -> str:
    """The first three distinct cells, for a message."""
    _, first_rows = np.unique(column.values, axis=0, return_index=True)
    cells = [column.cell(row) for row in np.sort(first_rows)[:3]]
    examples = [f"{cell!r:.40}" if column.is_text else f"{cell:.40}" for cell in cells]
    if len(first_rows) > 3:
        examples.append("...")
    return ", ".join(examples)


def _warn_of_issues(messages: list[str], *, is_training: bool) -> None:
    lead = "Some cells could not be read" if is_training else "Some predictions may be unreliable"
    shown = messages[:_MAX_ISSUES_SHOWN]
    if len(messages) > _MAX_ISSUES_SHOWN:
        shown.append(f"and {len(messages) - _MAX_ISSUES_SHOWN} more")
    advise(f"{lead}: {'; '.join(shown)}.")
