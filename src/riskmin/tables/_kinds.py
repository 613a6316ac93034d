"""Deciding what a column holds.

The rules read only the table's distinct rows and its total weight, so a weight and a repetition give one answer.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin.tables import _parsing
from riskmin.tables._frames import as_text, is_usable

KINDS = ("number", "category", "date", "text", "ignore")

_KEY = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^(id|unnamed)[\W_]|^(index|idx|row_?(num(ber)?|no|nr|index)?)$|^$)|[a-z]I[dD]$"
)
_TIME = re.compile(r"(?i)time|year|month|week|day|hour|date|step|period|epoch|age|^[txyz]\d*$|^\d+$")
# Text is numbers or dates if this share of its cells can be read so.
_MOSTLY = 0.9
# With fewer rows, all values of an ordinary column may well differ.
_ENOUGH_ROWS, _ENOUGH_TO_COUNT = 20, 50


class Reading(NamedTuple):
    """`detail` is the form of a date, or the reason why a column is set aside."""

    kind: str
    detail: str = ""


def reading_of(column: pl.Series, declared: str | None, weight: float, *, is_alone: bool) -> Reading:
    """`column` has the distinct rows of positive weight, which together have this `weight`."""
    if declared == "ignore":
        return Reading("ignore", "as column_types says")
    if declared:
        return Reading(declared, _date_form(column, 0.0) or _parsing.DAYS[0] if declared == "date" else "")
    if not is_usable(column):
        return Reading("ignore", f"its values are of type {column.dtype}")
    filled = (as_text(column) if column.dtype == pl.String else column).drop_nulls()
    if filled.is_empty():
        return Reading("ignore", "it is empty")
    if filled.n_unique() == 1 and len(filled) == len(column):
        return Reading("ignore", "it is constant")
    if column.dtype == pl.Datetime:
        return Reading("date", _parsing.DAYS[0])
    # Where whole rows recur often, as in a table of a few categories, a value of their own identifies nothing.
    are_few_repeats = weight < 4 * len(column)
    if column.dtype == pl.Categorical:
        return _of_labels(filled, len(column), are_few_repeats)
    if column.dtype != pl.String:
        return _of_numbers(column.name, filled, are_few_repeats, is_alone=is_alone)

    parsed = _parsing.numbers(filled)
    numbers = pl.Series(parsed.values).drop_nans()
    are_codes = filled.str.contains(r"^0\d+$").any()  # a postcode's leading zero is no number's
    is_numeric = parsed.share_read == 1 or (parsed.share_read >= _MOSTLY and numbers.n_unique() > 10)
    if is_numeric and not are_codes:
        return _of_numbers(column.name, numbers, are_few_repeats, is_alone=is_alone)
    if form := _date_form(filled, _MOSTLY):
        return Reading("date", form)
    words = filled.str.count_matches(r"\w+(\s+|$)|\W\s+").to_numpy()
    if words.mean() >= 3 and filled.n_unique() > min(50, len(filled) / 2):
        return Reading("text")
    return _of_labels(filled, len(column), are_few_repeats)


def _of_labels(filled: pl.Series, rows: int, are_few_repeats: bool) -> Reading:
    if are_few_repeats and rows >= _ENOUGH_ROWS and filled.n_unique() > max(0.8 * len(filled), 10):
        return Reading("identifier", "nearly every row has a value of its own")
    return Reading("category")


def _of_numbers(name: str, filled: pl.Series, are_few_repeats: bool, *, is_alone: bool) -> Reading:
    values, distinct = filled.cast(pl.Float64).to_numpy(), filled.n_unique()
    if is_alone or distinct <= 2 or not (np.isfinite(values).all() and (values == values.round()).all()):
        return Reading("number")
    if _KEY.search(name):
        if distinct > 0.8 * len(filled):
            return Reading("identifier", "it is named like a key, and nearly every row has a value of its own")
        return Reading("category")
    is_a_count = distinct == len(filled) >= _ENOUGH_TO_COUNT and np.ptp(values) < 2 * distinct
    if is_a_count and are_few_repeats and not _TIME.search(name):
        return Reading("identifier", "it numbers the rows")
    return Reading("number")


def _date_form(column: pl.Series, least: float) -> str | None:
    """The form in which most cells are dates, if more than the `least` share are."""
    if column.dtype == pl.Datetime:
        return None
    sample = column.drop_nulls().unique().sort()
    if _some_form_fits(sample.gather_every(len(sample) // 50 + 1), least / 2):
        found = {form: _parsing.days(sample, form) for form in _parsing.DAYS}
        best = max(found, key=lambda form: found[form].share_read)
        if found[best].share_read > least:
            for form, other in found.items():
                is_rival = other.share_read == found[best].share_read
                if is_rival and not np.array_equal(other.values, found[best].values, equal_nan=True):
                    raise ValueError(
                        f"The dates in column {column.name!r}, such as {sample[0]!r}, could be {best} or {form}. "
                        "Convert the column to dates first, or set it aside with column_types."
                    )
            return best
    return None


def _some_form_fits(sample: pl.Series, least: float) -> bool:
    has_year = as_text(sample).str.contains(r"\d{4}").to_numpy()
    return bool(len(sample)) and np.mean(has_year.astype(bool)) > least
