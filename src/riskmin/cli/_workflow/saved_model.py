"""A saved model that reads the rows of a file as it needs them, and predicts them a batch at a time."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils import get_tags

from riskmin._runtime.types import Array, Indices, Rows
from riskmin._runtime.warnings import WarningLimit, collected
from riskmin.cli._datafiles.column_parser import AMOUNT, NUMBER, TEXT, ColumnParser, ParseRule
from riskmin.cli._datafiles.errors import FileReporter, quote_list
from riskmin.cli._datafiles.folders import FilePart
from riskmin.cli._datafiles.header import is_numeral
from riskmin.cli._datafiles.kept_numbers import numbers_among
from riskmin.cli._datafiles.libsvm import LibsvmSource
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.sources import open_data_file
from riskmin.cli._datafiles.table import TableSource
from riskmin.cli._workflow.readers import (
    LIBSVM_TARGET,
    FileMetadata,
    check_libsvm_names,
    known_features,
    warn_of_unknown_features,
)
from riskmin.cli._workflow.role_columns import check_no_missing
from riskmin.modelfile import load
from riskmin.selection._stages import unwrap, unwrap_search
from riskmin.tables._cells import MISSING_MARKERS
from riskmin.tables._encoders import QuantityEncoder
from riskmin.tables._formats import ColumnFormat
from riskmin.tables._input import TableInput
from riskmin.tables._preprocessor import TablePreprocessor
from riskmin.tables._table import Table
from riskmin.tables._text_encoders import CategoryEncoder

Result = TypeVar("Result")
#: Columns to read besides the model's own, each with its rule, or with None to leave it as it is in the file.
ExtraColumns = Mapping[str, ParseRule | None]

# What is assumed of a model that was fitted in Python.
_NO_PROVENANCE = FileMetadata().provenance(0)
# So many of a model's outputs are held at once, however many classes it has.
_OUTPUTS_PER_BATCH = 2**21


class InputBatch(NamedTuple):
    """Some rows of a file, as the model takes them."""

    reporter: FileReporter
    lines: Indices
    X: Rows
    #: The extra columns, by the names under which they were asked for.
    extras: dict[str, pl.Series]
    #: If asked for, the numbers among those extra cells that are text, as a workbook is to store them.
    numbers: dict[str, pl.Series]

    def take(self, rows: slice) -> "InputBatch":
        extras, numbers = ({name: column[rows] for name, column in own.items()} for own in (self.extras, self.numbers))
        return InputBatch(self.reporter, self.lines[rows], self.X[rows], extras, numbers)


class ReadRequest(NamedTuple):
    """What to read of a file besides the model's own columns."""

    extras: ExtraColumns
    #: Whether every column is an extra one too, as it is in the file.
    keeps_all: bool = False
    finds_numbers: bool = False


class SavedModel:
    """A model file, from `riskmin fit` or from Python, ready to predict the rows of data files."""

    def __init__(self, path: str) -> None:
        self._path = path
        loaded = load(path)
        self.model = unwrap_search(loaded)
        if not hasattr(self.model, "predict"):
            raise ValueError(f"{path} holds a {type(loaded).__name__} that makes no predictions.")
        #: The sorted classes, or None for a regressor.
        self.classes: Array | None = None
        if is_classifier(self.model):
            self.classes = np.unique(self.model.classes_)
        elif is_outlier_detector(self.model):
            self.classes = np.array([-1, 1])
        self.target_name: str | None = None
        self._provenance = _NO_PROVENANCE
        #: The table model or outlier detector that reads the rows, if any does.
        self._table_model = inner if isinstance(inner := unwrap(loaded), TableInput) else None
        if self._table_model is not None:
            self.target_name = getattr(inner, "_target_name", None)
            self._provenance = inner._provenance or _NO_PROVENANCE
        #: The columns of the last table of which all were kept.
        self.kept_names: list[str] = []
        self._feature_names = list(getattr(self.model, "feature_names_in_", ()))
        #: None for a model whose rows are not vectors, such as one with a string kernel.
        self._n_features: int | None = getattr(self.model, "n_features_in_", None)
        self._warning_limit = WarningLimit()

    def interval_function(self, level: float) -> Callable[[Rows], Array]:
        """Return the function that gives rows their intervals, or their sets with a column for each of `classes`."""
        method = getattr(self.model, "predict_interval" if self.classes is None else "predict_set", None)
        if method is None:
            raise ValueError(
                f"the model in {self._path} gives no intervals or sets. Those of `riskmin fit` do, and so do the table "
                "models, ConformalRegressor and ConformalClassifier."
            )
        columns = slice(None) if self.classes is None else np.argsort(self.model.classes_)
        return lambda X: method(X, level)[:, columns]

    def used_columns(self) -> dict[int, str]:
        """Return the name of each column that the model reads, by its position among the training columns."""
        first_index = self._provenance.first_index
        model = self._table_model
        if model is None:
            return dict(enumerate(self._feature_names or [f"x{index}" for index in range(self._n_features or 0)]))
        positions = np.unique(model._preprocessor.feature_columns).tolist()
        if self._preprocessor is None and self._provenance is not _NO_PROVENANCE:
            return {position: f"index {position + first_index}" for position in positions}
        names = model._column_names
        return {position: names[position] for position in positions}

    def target_rule(self) -> ParseRule:
        """Return the rule by which to parse a file's target."""
        provenance = self._provenance
        if self.classes is not None and self.classes.dtype.kind not in "iuf":
            return ParseRule("text", literals=frozenset(map(str, self.classes.tolist())))
        if self.classes is None and provenance.target_range is None and not provenance.target_unit:
            return AMOUNT
        return ParseRule.from_format(ColumnFormat("number", provenance.target_unit, bounds=provenance.target_range))

    def in_model_units(self, target: pl.Series) -> pl.Series:
        """Convert a target that was parsed by `target_rule` to the units in which the model predicts."""
        factor = self._provenance.target_factor
        return target if factor == 1 or not target.dtype.is_numeric() else (target * factor).round(10)

    def apply_to_file(
        self,
        function: Callable[[Rows], Result],
        part: FilePart,
        options: ReadOptions,
        request: ReadRequest,
        outputs_per_row: int = 1,
    ) -> Iterator[tuple[InputBatch, Result]]:
        """Yield each batch of a file's rows, with the result of a function that calls the model on them."""
        extras = request.extras
        # A model that was fitted with --header 0 has numbers for names.
        names = [*self._feature_names, self.target_name or "1"]
        is_numbered = bool(self._feature_names) and all(str(name).isdigit() for name in names)
        options = replace(options, missing=(*options.missing, *self._provenance.missing), may_lack_header=is_numbered)
        expected = [*self._feature_names, *extras]
        with open_data_file(part.path, options, expected, needs_labels=bool(extras), rows=part.rows) as source:
            if isinstance(source, LibsvmSource):
                if request.keeps_all:
                    raise source.reporter.error("it is LIBSVM's text, which has no columns to keep. Try --keep label.")
                batches = self._read_libsvm(source, extras)
            else:
                batches = self._read_table(source, options, request)
            step = max(_OUTPUTS_PER_BATCH // outputs_per_row // (1 if self.classes is None else len(self.classes)), 1)
            for whole in batches:
                for start in range(0, len(whole.lines), step):
                    batch = whole.take(slice(start, start + step))
                    with self._locating_messages(source.reporter, batch.lines):
                        result = function(Table(batch.X, is_parsed=True) if self._table_model is not None else batch.X)
                    yield batch, result

    def _read_libsvm(self, source: LibsvmSource, extras: ExtraColumns) -> Iterator[InputBatch]:
        if self._feature_names or self._n_features is None:
            raise source.reporter.error("it is LIBSVM's text, but the model takes a table.")
        check_libsvm_names([name for name in extras if name != self.target_name], source.reporter)
        first_index = self._provenance.first_index
        has_warned = False
        for rows in source.batches:
            if not has_warned:
                has_warned = warn_of_unknown_features(rows, first_index, self._n_features, source.reporter)
            X = known_features(rows, first_index, self._n_features)
            if not get_tags(self.model).input_tags.sparse:
                X = X.toarray()
            yield InputBatch(
                source.reporter, rows.lines, X, dict.fromkeys(extras, pl.Series(LIBSVM_TARGET, rows.labels)), {}
            )

    def _read_table(self, table: TableSource, options: ReadOptions, request: ReadRequest) -> Iterator[InputBatch]:
        extras = request.extras
        extra_columns = {name: table.find_column(name, "which was asked for") for name in extras}
        feature_rules = self._feature_rules(table)
        if self._feature_names:
            feature_columns = table.find_columns(feature_rules)
        else:
            in_order = self._columns_in_order(table, options, set(extra_columns.values()))
            feature_columns = dict(zip(feature_rules, in_order, strict=True))
        if request.keeps_all:
            extra_columns = {name: name for name in table.names}
            extras = dict.fromkeys(table.names)
            self.kept_names = table.names
        rules = {extra_columns[name]: rule for name, rule in extras.items() if rule}
        rules |= {feature_columns[name]: rule for name, rule in feature_rules.items()}

        parser = ColumnParser(table, options, self._provenance.decimal_mark)
        for batch in table.batches:
            parsed = parser.parse(batch, rules)
            X: Rows = pl.DataFrame([parsed[column].alias(name) for name, column in feature_columns.items()])
            if self._preprocessor is None:
                for column in feature_columns.values():
                    check_no_missing(parsed[column], "model's feature", table.reporter, batch.lines)
                if not self._feature_names:
                    X = X.to_series().to_list() if self._n_features is None else X.to_numpy()
            extra_values = {
                name: parsed[column] if extras[name] else batch.columns[column]
                for name, column in extra_columns.items()
            }
            numbers = {}
            for name, column in extra_columns.items() if request.finds_numbers else ():
                found = numbers_among(batch, column, parsed.get(column), parser, table.separator)
                if found is not None:
                    numbers[name] = found
            yield InputBatch(table.reporter, batch.lines, X, extra_values, numbers)
        if table.blank_line and not any(extras.values()):  # predictions are often pasted beside their rows
            text = "an empty row gets no prediction. To have one, write NA in a cell of it."
            table.reporter.warn(text, table.blank_line)

    @property
    def _preprocessor(self) -> TablePreprocessor | None:
        preprocessor = getattr(self._table_model, "_preprocessor", None)
        return preprocessor if isinstance(preprocessor, TablePreprocessor) else None

    def _feature_rules(self, table: TableSource) -> dict[str, ParseRule]:
        """Return the rule for each column that the model needs, by the model's name for it."""
        preprocessor = self._preprocessor
        if preprocessor is not None:
            # Without names, even the columns that were dropped are needed, to keep the others in their positions.
            names = preprocessor.encoders if preprocessor.has_names else preprocessor.columns
            return {name: _rule_for_encoder(preprocessor.columns[name]) for name in names}
        if self._feature_names:
            return dict.fromkeys(self._feature_names, ParseRule("label") if self._n_features else TEXT)
        if not self._n_features:
            return {"x0": TEXT}
        # A model that is wider than the file will be refused, and may have millions of features.
        return {f"x{index}": NUMBER for index in range(min(self._n_features, len(table.names) + 1))}

    def _columns_in_order(self, table: TableSource, options: ReadOptions, extra_columns: set[str]) -> list[str]:
        """Return the file's columns for a model that was fitted to an array, and so takes them by position."""
        is_default_header = table.names[:2] in (["0"], ["0", "1"])  # as pandas writes for an array
        is_numeric_header = all(map(is_numeral, table.names)) and not is_default_header
        if is_numeric_header and options.header is None and table.header_line:
            cause = "this looks like a row, and not like names. Give --header 0 if it is, or its line if not."
            raise table.reporter.error(cause, table.header_line)
        columns = [name for name in table.names if name not in extra_columns and name not in table.index_columns]
        n_needed = self._n_features or 1
        if len(columns) != n_needed:
            raise table.reporter.error(
                f"the model was fitted to {n_needed:,} columns with no names, which it takes in order, but the file "
                f"has {len(columns):,}: {quote_list(columns)}.",
                table.header_line,
            )
        return columns

    @contextlib.contextmanager
    def _locating_messages(self, reporter: FileReporter, lines: Indices) -> Iterator[None]:
        """Prefix the model's own errors and warnings with the lines that they concern, and limit their number."""
        name = f"{reporter.name}, {reporter.unit}s {lines[0]} to {lines[-1]}" if len(lines) > 1 else reporter.name
        batch_reporter = FileReporter(name)
        try:
            with collected() as messages:
                yield
        except ValueError as error:
            raise batch_reporter.error(str(error)) from error
        for text in self._warning_limit.of(messages):
            batch_reporter.warn(text)


def _rule_for_encoder(encoder: Any) -> ParseRule:
    if isinstance(encoder, QuantityEncoder):
        return ParseRule.from_format(encoder.format)
    categories = (*encoder.common, *encoder.rare) if isinstance(encoder, CategoryEncoder) else ()
    return ParseRule("text", literals=frozenset(value for value in categories if value.lower() in MISSING_MARKERS))
