"""Which cells of a copied column a workbook may store as numbers. In doubt, a cell stays the text that it was."""

import polars as pl

from riskmin.cli._datafiles.column_parser import ColumnParser
from riskmin.cli._datafiles.table import RowBatch
from riskmin.tables._cells import MISSING_MARKERS

# A spreadsheet shows these just as they are written, unlike 007, 1.10 and a number of sixteen digits.
_WHOLE = r"^(0|-?[1-9][0-9]*)$"
_WHOLE_OR_DECIMAL = r"^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.([0-9]*[1-9]|0))$"
_MAX_WHOLE_DIGITS = 15
_MAX_DIGITS = 17


def numbers_among(
    batch: RowBatch, name: str, parsed: pl.Series | None, parser: ColumnParser, separator: str
) -> pl.Series | None:
    """Return a column's numbers, with null for its other cells. `parsed` is the column if a model has read it."""
    text = batch.columns[name]
    if text.dtype != pl.String:
        return None
    if batch.stored_numbers:
        return batch.stored_numbers[name]
    is_short = ~text.str.contains(rf"^-?[0-9]{{{_MAX_WHOLE_DIGITS + 1}}}") & (
        text.str.replace(r"^-?[0.]*", "").str.len_chars() <= _MAX_DIGITS + 1
    )
    if parsed is not None:
        is_plain = parsed.dtype.is_numeric() and not parser.rules[name].unit
        is_number = is_short & text.str.contains("[0-9]") & ~text.str.contains("^0[0-9]")  # TRUE is read as 1.
        return parsed.set(~is_number.fill_null(False), None) if is_plain else None

    may_group_by_points = parser.decimal_mark == "," or (parser.decimal_mark is None and separator != ",")
    is_number = text.str.contains(_WHOLE if may_group_by_points else _WHOLE_OR_DECIMAL) & is_short
    if parser.decimal_mark == ",":
        is_number |= text.str.contains(_WHOLE_OR_DECIMAL.replace(r"\.", ",")) & is_short
        text = text.str.replace(",", ".", literal=True)
    if parser.declared_types.get(name, "number") != "number":
        return None
    is_missing = text.str.to_lowercase().is_in(MISSING_MARKERS)
    return text.set(is_missing.fill_null(False), None).cast(pl.Float64) if (is_number | is_missing).all() else None
