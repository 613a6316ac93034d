"""Sorting a training file's columns by their roles, and reading further files in the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._runtime.types import Array, Indices, Rows
from riskmin.cli._datafiles.column_parser import AMOUNT, TEXT, ColumnParser, ParseRule
from riskmin.cli._datafiles.errors import FileReporter, quote, quote_list
from riskmin.cli._datafiles.libsvm import LibsvmRows, LibsvmSource
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.sources import DataSource
from riskmin.cli._datafiles.table import RowBatch, TableSource
from riskmin.selection._recommend import Task
from riskmin.tables._numerals import PERCENT, PERCENT_POINTS, NumberStyle
from riskmin.tables._provenance import Provenance
from riskmin.tables._spelling import name_key

#: The name by which flags and messages refer to the target in LIBSVM's text.
LIBSVM_TARGET = "label"
_TARGET_RULES = {"regression": AMOUNT, "classification": ParseRule("class"), None: ParseRule("label")}


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The user's names for the columns that are not plain features."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    ignore: tuple[str, ...] = ()

    @property
    def named(self) -> dict[str, str]:
        """The name of the column for each role that has one."""
        names = {"target": self.target, "weight": self.weight, "group": self.group, "time": self.time}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def header_hint(self) -> list[str]:
        """The name by which the header is recognised, if any column has been named."""
        return list(self.named.values())[:1]


class LabelledRows(NamedTuple):
    """Parsed rows of a file: their features, and their other columns by role."""

    reporter: FileReporter
    lines: Indices
    X: Rows
    by_role: dict[str, pl.Series]

    @property
    def target(self) -> pl.Series:
        return self.by_role["target"]

    def filter(self, mask: Array) -> "LabelledRows":
        if mask.all():
            return self
        X = self.X[np.flatnonzero(mask)] if sparse.issparse(self.X) else self.X.filter(mask)
        by_role = {role: column.filter(mask) for role, column in self.by_role.items()}
        return LabelledRows(self.reporter, self.lines[mask], X, by_role)


@dataclass(frozen=True)
class FileMetadata:
    """What reading the training file showed: for the table model, for the user, and for reading later files."""

    column_types: dict[str, str] = field(default_factory=dict)
    #: For each column that is not a feature, the reason.
    unused_columns: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    #: The index of the first feature in LIBSVM's text.
    first_index: int = 1
    decimal_mark: str | None = None
    missing: tuple[str, ...] = ()
    target_unit: str = ""
    #: How the columns of numbers were written, where that was not plainly.
    number_styles: dict[str, NumberStyle] = field(default_factory=dict)

    def provenance(self, n_rows: int, validation: str = "", scores: dict[str, float] | None = None) -> Provenance:
        """What a model of this file remembers of it."""
        return Provenance(
            first_index=self.first_index,
            decimal_mark=self.decimal_mark,
            missing=self.missing,
            target_unit=self.target_unit,
            n_rows=n_rows,
            validation=validation,
            scores=scores or {},
        )


class LibsvmReader:
    """A training file in LIBSVM's text, as `rows` and `metadata`, and the reader of a test file like it."""

    def __init__(self, source: LibsvmSource, roles: ColumnRoles, options: ReadOptions) -> None:
        check_libsvm_names([*roles.named.values(), *roles.ignore, *options.types], source.reporter)
        if roles.named.keys() - {"target"} or roles.ignore:
            raise source.reporter.error("the label is the target, and can have no other role.")
        rows = source.read_all()
        if not rows.X.nnz:
            raise source.reporter.error("it has labels, but no features.")
        first_index = min(int(rows.X.indices.min()), 1)
        self._n_features = rows.max_index + 1 - first_index
        remark = f"LIBSVM's text, indices {first_index} to {rows.max_index}"
        self.metadata = FileMetadata(first_index=first_index, remarks=[remark])
        self.rows = self._label(rows, source.reporter)

    def read_test(self, source: DataSource) -> LabelledRows:
        if isinstance(source, TableSource):
            raise source.reporter.error("it is a table, but the training file is LIBSVM's text.")
        return self._label(source.read_all(), source.reporter)

    def _label(self, rows: LibsvmRows, reporter: FileReporter) -> LabelledRows:
        warn_of_unknown_features(rows, self.metadata.first_index, self._n_features, reporter)
        X = known_features(rows, self.metadata.first_index, self._n_features)
        return LabelledRows(reporter, rows.lines, X, {"target": pl.Series(LIBSVM_TARGET, rows.labels)})


def check_libsvm_names(names: list[str], reporter: FileReporter) -> None:
    """Refuse any name of a column but the label's."""
    for name in names:
        if name_key(name) != LIBSVM_TARGET:
            raise reporter.error(
                f"it is LIBSVM's text, which has no column {quote(name)}: its target is the {LIBSVM_TARGET} on each "
                "line. If it is a table, give --format csv."
            )


def known_features(rows: LibsvmRows, first_index: int, n_features: int) -> sparse.csr_array:
    """Return the columns that a model knows: `n_features` of them, from `first_index` on."""
    X = rows.X
    known = X.filter(_is_known(X.indices, first_index, n_features))
    return known._replace(indices=known.indices - first_index, shape=(X.shape[0], n_features)).to_scipy()


def warn_of_unknown_features(rows: LibsvmRows, first_index: int, n_features: int, reporter: FileReporter) -> bool:
    """Warn if `known_features` drops a value that is not zero, and return whether it does."""
    unknown = np.flatnonzero(~_is_known(rows.X.indices, first_index, n_features) & (rows.X.data != 0))
    if not len(unknown):
        return False
    reporter.warn(
        f"the model knows the indices {first_index} to {first_index + n_features - 1}, "
        f"so {rows.X.indices[unknown[0]]} is passed over, as are any others.",
        rows.line_of(unknown[0]),
    )
    return True


def _is_known(indices: Indices, first_index: int, n_features: int) -> Array:
    return (indices >= first_index) & (indices - first_index < n_features)


class TableReader:
    """A training table, as `rows` and `metadata`, and the reader of further files like it."""

    def __init__(
        self,
        table: TableSource,
        roles: ColumnRoles,
        options: ReadOptions,
        *,
        task: Task | None,
        has_target: bool = True,
    ) -> None:
        if has_target and roles.target is None:
            raise table.reporter.error(f"name the column to predict, with --target. It has {quote_list(table.names)}.")
        self.options = options
        self.column_keys = set(map(name_key, table.names))
        self._role_columns = {role: table.find_column(name, f"the {role}") for role, name in roles.named.items()}
        self.target_name = self._role_columns.get("target", "")
        unused = self._unused_columns(table, roles)

        #: The cells as the file has them.
        self.batch = batch = table.read_all()
        self.parser = ColumnParser(table, options)
        blank = {name for name in table.names if name.startswith("unnamed ") and not batch.columns[name].count()}
        non_features = {self.target_name, *unused, *blank}
        self._features = [name for name in table.names if name not in non_features]
        if not self._features:
            raise table.reporter.error("it has no column left to learn from.", table.header_line)
        columns = self.parser.parse(batch, self._initial_rules(task))
        self._rules = {name: _with_bounds(rule, columns[name]) for name, rule in self.parser.rules.items()}

        self.rows = self._label(table.reporter, batch.lines, columns)
        self.schema = self.rows.X.schema
        self.has_numeric_target = has_target and self.rows.target.dtype.is_numeric()
        if self.parser.decimal_mark == ",":
            table.remarks.append("decimal commas")
        self.metadata = self._collect_metadata(unused, table.remarks)

    def read_test(self, source: DataSource) -> LabelledRows:
        if isinstance(source, LibsvmSource):
            raise source.reporter.error("it is LIBSVM's text, but the training file is a table.")
        parser = self.parser_for(source)
        return next(self.read_batches(source, parser, [source.read_all()], "which the training file has"))

    def parser_for(self, table: TableSource) -> ColumnParser:
        """Return a parser for another file, which knows the training file's decimal mark."""
        types = {name: kind for name, kind in self.options.types.items() if table.has_column(name)}
        return ColumnParser(table, replace(self.options, types=types), self.parser.decimal_mark)

    def read_batches(
        self, table: TableSource, parser: ColumnParser, batches: Iterable[RowBatch], purpose: str
    ) -> Iterator[LabelledRows]:
        """Parse another file's batches as the training file was parsed. `purpose` is for a missing column's error."""
        file_names = {name: table.find_column(name, purpose) for name in self._rules}
        rules: dict[str, ParseRule | None] = {}
        for name, rule in self._rules.items():
            # In a column that is declared to hold categories, NA is one, even if the training file lacked it.
            is_declared_text = parser.declared_types.get(file_names[name]) in ("category", "text")
            rules[file_names[name]] = None if is_declared_text and rule.kind == "text" else rule
        for batch in batches:
            parsed = parser.parse(batch, rules)
            columns = {name: parsed[file_name].alias(name) for name, file_name in file_names.items()}
            yield self._label(table.reporter, batch.lines, columns)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the training rows, which need not travel to a worker."""
        return {name: value for name, value in vars(self).items() if name not in ("rows", "batch")}

    def _unused_columns(self, table: TableSource, roles: ColumnRoles) -> dict[str, str]:
        """Return the columns that are neither features nor the target, each with the reason."""
        role_names = set(self._role_columns.values())
        ignored = [table.find_column(name, "to ignore") for name in roles.ignore]
        if self.target_name in ignored or len(role_names) < len(self._role_columns):
            raise ValueError("the target, the weight, the group and the time must each have a column of its own.")
        unused = {name: "pandas' index" for name in table.index_columns if name not in role_names}
        unused |= dict.fromkeys(ignored, "ignored")
        if "weight" in self._role_columns:
            unused[self._role_columns["weight"]] = "the weight"
        if self._holds_out_groups:
            unused[self._role_columns["group"]] = "the group"
        return unused

    @property
    def _holds_out_groups(self) -> bool:
        """Whether held-out groups are new, so that their names say nothing. Forward in time, they come again."""
        return "group" in self._role_columns and "time" not in self._role_columns

    def _initial_rules(self, task: Task | None) -> dict[str, ParseRule | None]:
        rules: dict[str, ParseRule | None] = dict.fromkeys([*self._features, *self._role_columns.values()])
        if self.target_name:
            rules[self.target_name] = _TARGET_RULES[task]
        if "weight" in self._role_columns:
            rules[self._role_columns["weight"]] = AMOUNT
        if self._holds_out_groups:
            rules[self._role_columns["group"]] = TEXT
        return rules

    def _collect_metadata(self, unused: dict[str, str], remarks: list[str]) -> FileMetadata:
        """Record how the file wrote its numbers and dates, since the model is given them already parsed."""
        parser = self.parser
        column_types = {}
        number_styles = {}
        for name in self._features:
            format = parser.rules[name].format
            if format and format.kind == "date" and format.form:
                column_types[name] = format.form
            elif name in parser.declared_types:
                column_types[name] = parser.declared_types[name]
            elif format and format.unit:
                column_types[name] = "number"
            if format and format.style != NumberStyle():
                number_styles[name] = NumberStyle(format.style.decimal_mark, _unit_after_parsing(format.unit))
        return FileMetadata(
            column_types=column_types,
            unused_columns=unused,
            remarks=remarks,
            decimal_mark=parser.decimal_mark,
            missing=self.options.missing,
            target_unit=_unit_after_parsing(parser.rules[self.target_name].unit) if self.target_name else "",
            number_styles=number_styles,
        )

    def _label(self, reporter: FileReporter, lines: Indices, columns: dict[str, pl.Series]) -> LabelledRows:
        X = pl.DataFrame([columns[name].alias(name) for name in self._features])
        return LabelledRows(reporter, lines, X, {role: columns[name] for role, name in self._role_columns.items()})


def _with_bounds(rule: ParseRule, column: pl.Series) -> ParseRule:
    """Add the range of a training column to its rule, to settle cells that are ambiguous in another file."""
    if rule.format is None or not column.dtype.is_numeric() or not column.count():
        return rule
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    return ParseRule.from_format(rule.format._replace(bounds=(float(values.min()), float(values.max()))))


def _unit_after_parsing(unit: str) -> str:
    return PERCENT if unit == PERCENT_POINTS else unit
