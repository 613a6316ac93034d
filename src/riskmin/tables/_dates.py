"""Dates and times as people write them."""

import re

import numpy as np
import polars as pl

from riskmin.tables._cells import Parsed, filled_text

ISO = "%Y-%m-%d"
#: The forms of a day. Between its parts may stand -, /, . or a space, and after it a time.
FORMS = [
    *(ISO, "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y", "%Y-%m", "%B-%Y", "%Y%m%d"),
    *("%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d-%B-%y"),
]
_SHAPES = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%B": "[a-z]{3,9}"}
_CELL = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?(?<day>.+?)"
    r"(?:(?:t|,?\s+)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:\.\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>z|utc|gmt|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_PYTHON_CELL = re.compile(_CELL.replace("(?<", "(?P<"))
_BETWEEN = r"[-/., ]+"
# The years 1500 and 2500. Beyond them, a date such as 9999-12-31 stands for "none" or "never".
_EARLIEST, _LATEST = -171_664, 193_579


def plain_form(form: str) -> str:
    """A user's form as it is spelt in `FORMS`."""
    return form.replace(", ", "-").translate(str.maketrans("/. b", "---B"))


def days(column: pl.Series, form: str) -> Parsed:
    """Days since 1970 began, in UTC if there is a zone. Text is read in this form, or else in ISO 8601."""
    if isinstance(column.dtype, pl.Datetime):
        source, found, is_zoned = column, column.cast(pl.Int64) / 86_400e6, column.dtype.time_zone is not None
    else:
        source = filled_text(column)
        parts = source.str.to_lowercase().str.extract_groups(_CELL).struct.unnest()
        is_zoned = parts["zone"].null_count() < len(parts)
        found = parts.select(pl.coalesce(_day(form), _day(ISO)) + _seconds() / 86_400).to_series()
    return Parsed.of(source, found.set(~found.is_between(_EARLIEST, _LATEST), None))._replace(is_zoned=is_zoned)


def _shape(form: str) -> str:
    """Of a day whose parts have a hyphen between them."""
    if form == "%Y%m%d":
        return r"^\d{8}$"
    for code, digits in _SHAPES.items():
        form = form.replace(code, digits)
    return f"^{form}$"


def _day(form: str) -> pl.Expr:
    day = pl.col("day").str.replace_all(_BETWEEN, "-").str.replace(r"\bsept\b", "sep")
    # The parser alone would take the 21 of 21-03-04 for a year of the first century.
    day = pl.when(day.str.contains(_shape(form))).then(day)
    day, form = (day, form) if "%d" in form else (day + "-01", form + "-%d")
    return day.str.to_date(form, strict=False).cast(pl.Float64)


def _seconds() -> pl.Expr:
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    ahead = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (hours * 3600 + minutes * 60)
    return hour * 3600 + minute * 60 + second - ahead


def forms_of(column: pl.Series, least: float) -> list[str]:
    """The form in which most cells are dates, if more than the `least` share are; then any as good that differ."""
    if column.dtype == pl.Datetime:
        return [ISO]
    cells = filled_text(column).drop_nulls().unique().sort()
    # Polars takes milliseconds to set out on a form, so a sample's shapes are looked at first.
    matches = (_PYTHON_CELL.match(cell[:80].lower()) for cell in cells.gather_every(len(cells) // 100 + 1))
    some = [re.sub(_BETWEEN, "-", match["day"]) if match else "" for match in matches]
    shares = {form: sum(bool(re.match(_shape(form), day)) for day in some) / max(len(some), 1) for form in FORMS}
    forms = [form for form in FORMS if shares[form] and shares[form] + shares[ISO] > least / 2]
    found = {form: days(cells, form) for form in forms}
    best = max(found, key=lambda form: found[form].share_read, default=None)
    if best is None or found[best].share_read <= least:
        return []
    rivals = [form for form in found if found[form].share_read == found[best].share_read]
    rivals = [form for form in rivals if not np.array_equal(found[form].values, found[best].values, True)]
    # Few people put a short year first, and read so, days would scatter these dates over far more years.
    if "%y-%m-%d" in rivals and _count_years(found["%y-%m-%d"]) > 2 * _count_years(found[best]):
        rivals.remove("%y-%m-%d")
    return [best, *rivals]


def _count_years(dates: Parsed) -> int:
    return len(np.unique(np.floor((dates.values + 0.75) / 365.25)))


def form_of(column: pl.Series, least: float) -> str | None:
    """The only one of `forms_of`."""
    if len(forms := forms_of(column, least)) > 1:
        raise ValueError(
            f"The dates in column {column.name!r}, such as {filled_text(column).drop_nulls().sort()[0]!r}, could be "
            f"{forms[0]} or {forms[1]}. Say which, as in column_types={{{column.name!r}: {forms[0]!r}}}, or give the "
            "column another type there."
        )
    return forms[0] if forms else None
