"""Numbers and dates from columns that may hold them as text."""

from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._typing import Array, Vector
from riskmin.tables._frames import as_text

_MISSING = ["?", "-", "na", "n/a", "nan", "nat", "null", "none", "#n/a"]
_TRUTH = {"true": "1", "false": "0"}
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z"]
#: Each is tried with each form of the time of day. The first is also how a date's own type is spelt.
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %B %Y", "%B %d, %Y"]


class Parsed(NamedTuple):
    """`values` is NaN for a cell that is missing, and for one that is `unreadable`."""

    values: Vector
    unreadable: Array

    @property
    def share_read(self) -> float:
        read = int(np.count_nonzero(~np.isnan(self.values)))
        return read / max(read + int(self.unreadable.sum()), 1)


def numbers(column: pl.Series) -> Parsed:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return _parsed(column, column)
    text = _filled(column)
    return _parsed(text, text.str.to_lowercase().replace(_TRUTH).cast(pl.Float64, strict=False))


def days(column: pl.Series, form: str = DAYS[0]) -> Parsed:
    """Days since 1970 began. Text is read in this form, or else in ISO 8601."""
    if column.dtype == pl.Datetime:
        return _parsed(column, column.cast(pl.Int64) / 86_400e6)
    text = _filled(column)
    spaced = text.str.replace(r"(\d)T(\d)", "$1 $2")
    # The parser would take the "21" of 21/03/04 for a year of the first century.
    spaced = spaced.set(~spaced.str.contains(r"^\D*(\d\d?\D+){0,2}\d{4}"), None) if len(spaced) else spaced
    found = pl.Series([None] * len(text), dtype=pl.Int64)
    for spelling in (day + time for day in dict.fromkeys([form, DAYS[0]]) for time in _TIMES):
        if found.null_count() > spaced.null_count():
            moments = spaced.str.to_datetime(spelling, strict=False, time_unit="us")
            found = found.fill_null(moments.cast(pl.Int64))
    return _parsed(text, found / 86_400e6)


def _filled(column: pl.Series) -> pl.Series:
    text = as_text(column)
    return text.set(text.str.to_lowercase().is_in(_MISSING), None) if len(text) else text


def _parsed(source: pl.Series, values: pl.Series) -> Parsed:
    return Parsed(values.cast(pl.Float64).to_numpy(), (values.is_null() & source.is_not_null()).to_numpy())
