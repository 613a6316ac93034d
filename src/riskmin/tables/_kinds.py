"""Deciding what a column holds.

The rules read only the table's distinct rows and its total weight, so a weight and a repetition give one answer.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._estimator.advice import warn
from riskmin._typing import Vector
from riskmin.tables import _dates, _numerals
from riskmin.tables._cells import filled_text
from riskmin.tables._frames import as_text, is_usable
from riskmin.tables._numerals import Style
from riskmin.tables._words import UNSPACED

KINDS = ("number", "category", "date", "text", "ignore")

# These are matched against a name's words, in lower case and with a space between them.
_KEY = re.compile(r"\b(id|uuid|guid|key)$|^(id|unnamed)\b|^(user|customer|order|product|item|patient|record|row)id$|^$")
_SERIAL = re.compile(r".\b(no|nr|num|number)$|^(index|idx|row|rownum|phone)$")
_QUANTITY = re.compile(r"\b(time(stamp)?|year|month|week|day|hour|date|step|period|epoch|age|rank)s?\b|^[txyz]?\d*$")
_DAY = re.compile(r"\b(date|day|dt)\b")
_MONTH = r"(?i)^\d*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]?\d+$"
# Text is numbers or dates if this share of its cells can be read so.
_MOSTLY = 0.9
# With fewer rows, all values of an ordinary column may well differ.
_ENOUGH_ROWS, _ENOUGH_TO_COUNT = 20, 50
_NAMED_KEY = "it is named like a key, and nearly every row has a value of its own"


class Reading(NamedTuple):
    """`detail` is the form of a date, or the reason why a column is set aside."""

    kind: str
    detail: str = ""
    style: Style = Style()


class Context(NamedTuple):
    """Where whole rows recur often, as in a table of a few categories, a value of their own identifies nothing."""

    rows_recur: bool
    is_only_column: bool
    #: Of all rows, if these are a sample.
    share: float = 1.0


def declared_reading(column: pl.Series, kind: str) -> Reading:
    if kind == "ignore":
        return Reading(kind, "column_types says so")
    if kind == "date":
        return Reading(kind, _dates.form_of(column, 0.0) or _dates.ISO)
    if kind == "number":
        return Reading(kind, style=_numerals.style_of(column))
    return Reading(kind) if kind in KINDS else Reading("date", _dates.plain_form(kind))


def inferred_reading(column: pl.Series, context: Context) -> Reading:
    """`column` has the distinct rows of positive weight."""
    if not is_usable(column):
        return Reading("ignore", f"its values are of type {column.dtype}")
    is_text = column.dtype in (pl.String, pl.Categorical)
    cells = as_text(column).drop_nulls() if is_text else column.to_numpy()
    cells = cells if is_text or column.dtype == pl.Boolean else cells[~np.isnan(cells)]
    if column.null_count() == len(column) or not len(cells):
        return Reading("ignore", "it is empty")
    if len(cells) == len(column) and (cells == cells[0]).all():
        return Reading("ignore", "it is constant")
    if column.dtype in (pl.Datetime, pl.Boolean):
        return Reading("number") if column.dtype == pl.Boolean else Reading("date", _dates.ISO)
    if not isinstance(cells, pl.Series):
        return _of_numbers(column, cells, context)
    is_varied = len(column) >= _ENOUGH_ROWS and cells.n_unique() > max(0.8 * len(cells), 10)
    if column.dtype == pl.Categorical and not is_varied and cells.n_unique() <= 200:
        return Reading("category")
    return _of_text(cells, context, is_varied=is_varied, may_be_numbers=column.dtype == pl.String)


def _of_text(cells: pl.Series, context: Context, *, is_varied: bool, may_be_numbers: bool) -> Reading:
    if may_be_numbers and not are_codes(cells):
        parsed = _numerals.numbers(cells, style := _numerals.style_of(cells))
        values = parsed.values[~np.isnan(parsed.values)]
        # A few words that recur, such as "unknown", stand for missing numbers however often they do.
        is_mostly = parsed.share_read >= _MOSTLY or cells.filter(parsed.unreadable).n_unique() <= 3
        if parsed.share_read == 1 or (is_mostly and len(np.unique(values)) > 10):
            return _of_numbers(cells, values, context)._replace(style=style)
    if not is_key(cells.name) and (form := _dates.form_of(cells, _MOSTLY)):
        return Reading("date", form)
    words = cells.str.count_matches(r"\w+(\s+|[,;|]|$)|\W\s+") + cells.str.count_matches(f"[{UNSPACED}]") / 2
    if words.to_numpy().mean() >= 3 and cells.n_unique() > min(50, len(cells) / 2):
        found = Reading("text")
    elif is_varied and is_key(cells.name):
        return Reading("identifier", _NAMED_KEY)
    elif is_varied and not context.rows_recur:
        found = Reading("identifier", "nearly every row has a value of its own")
    else:
        found = Reading("category")
    if not is_key(cells.name) and _look_numeric(cells):
        warn(
            f"Column {cells.name!r} looks like numbers or dates, such as {cells[0]!r:.40}, in a form that cannot be "
            f"read, and is taken as {found.kind!r}. Convert it first, or give its type in column_types."
        )
    return found


def _look_numeric(cells: pl.Series) -> bool:
    digits, letters = (int(cells.str.count_matches(pattern).sum()) for pattern in (r"\d", r"\w"))
    are_spelt = (
        cells.str.contains(r"\d[.,:/\s]\d|\d\s?[%\p{Sc}]|\p{Sc}\s?\d|^(EUR|USD|GBP|CHF) ?\d|" + _MONTH).sum()
        > len(cells) / 2
    )
    return are_spelt and digits >= 0.4 * letters and cells.n_unique() > 30


def are_codes(cells: pl.Series) -> bool:
    """A postcode's leading zero is no number's, but one stray 07 does not make a code of every cell."""
    padded = int(cells.str.contains(r"^0\d+$").sum())
    return padded > 0.1 * len(cells) or (padded > 0 and filled_text(cells).drop_nulls().str.len_chars().n_unique() == 1)


def _words_of(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def is_key(name: str) -> bool:
    return bool(_KEY.search(_words_of(name)) or _SERIAL.search(_words_of(name)))


def _of_numbers(column: pl.Series, values: Vector, context: Context) -> Reading:
    if not (np.isfinite(values).all() and (values == values.round()).all()):
        return Reading("number")
    name, distinct = _words_of(column.name), len(np.unique(values))
    if _DAY.search(name) and _dates.days(column, "%Y%m%d").share_read > _MOSTLY:
        return Reading("date", "%Y%m%d")
    if context.is_only_column or distinct <= 2:
        return Reading("number")
    if distinct > 0.8 * len(values) and (_KEY.search(name) or (_SERIAL.search(name) and distinct >= _ENOUGH_ROWS)):
        return Reading("identifier", _NAMED_KEY)
    if _KEY.search(name):
        return Reading("category")
    is_a_count = (
        distinct == len(values) >= _ENOUGH_TO_COUNT
        and float(values.max()) - float(values.min()) < 2 * distinct / context.share
    )
    if is_a_count and not context.rows_recur and not _QUANTITY.search(name):
        return Reading("identifier", "it gives each row a number of its own")
    return Reading("number")
