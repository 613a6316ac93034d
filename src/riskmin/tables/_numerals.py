"""Numbers as people write them: 1,234.5 or 1.234,5, with a currency or a unit."""

from typing import NamedTuple

import polars as pl

from riskmin.tables._cells import Parsed, filled_text

_UNIT = r"(\p{Sc}|%)|^[-+\d.,'\u2019\s]+?\s?([°\p{L}][\p{L}/²³]{0,5})$"
# Separators must part whole groups of three digits.
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{group}'\u2019\s]\d{{3}})+(\{mark}\d*)?$"


class Style(NamedTuple):
    """A cell with another `unit` than the column's cannot be read: 500 g is not more than 3 kg."""

    decimal_mark: str = "."
    unit: str = ""


def style_of(column: pl.Series) -> Style:
    """The one in which most cells can be read. Where both marks would do, as for 1,234, the decimal mark is a point."""
    if column.dtype not in (pl.String, pl.Categorical):
        return Style()
    cells = filled_text(column).drop_nulls().unique().sort()
    unit = unit_of(cells)
    return max((Style(mark, unit) for mark in ".,"), key=lambda style: numbers(cells, style).share_read)


def unit_of(column: pl.Series) -> str:
    """The commonest, if most of the different cells have one."""
    cells = filled_text(column).drop_nulls().unique()
    found = cells.filter(cells.str.contains(r"\d")).str.extract_groups(_UNIT).struct.unnest()
    units = found.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    return str(units.mode().sort()[0]) if 2 * len(units) > len(cells) else ""


def numbers(column: pl.Series, style: Style) -> Parsed:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return Parsed.of(column, column)
    if style == Style() and column.dtype == pl.String:  # most text that holds numbers holds plain ones
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() == column.null_count():
            return Parsed.of(column, values)
    text, (mark, unit) = filled_text(column), style
    cell, group = pl.col("cell"), "," if mark == "." else "."
    if unit:
        cell = cell.str.replace(unit, "", literal=True).str.strip_chars()
    cell = cell.str.replace(r"^\(\s*(\d[^()]*?)\s*\)$", "-$1")  # an accountant's minus
    cell = cell.str.replace("\N{MINUS SIGN}", "-", literal=True).str.to_lowercase().replace({"true": "1", "false": "0"})
    is_grouped = cell.str.contains(_GROUPED.format(group=group, mark=mark))
    cell = (
        pl.when(is_grouped)
        .then(cell.str.replace_all(rf"[{group}'\u2019\s]", ""))
        .when(~cell.str.contains(group, literal=True))
        .then(cell)
    )
    found = text.to_frame("cell").select(cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    return Parsed.of(text, found.to_series())
