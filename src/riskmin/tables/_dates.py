"""Parsing dates and times as people write them. A date is held as a float, the days since 1970 began."""

import calendar
import functools
import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector
from riskmin.tables._cells import ParsedValues, RawColumn, filled_codes, sample_cells

ISO = "%Y-%m-%d"
COMPACT = "%Y%m%d"
MONTH = np.timedelta64(1, "M")
SECONDS_PER_DAY = 86_400
#: The forms whose cells could be read in another order, and the part that comes first in each.
ORDERS = {"%d-%m-%Y": "day", "%m-%d-%Y": "month", "%d-%m-%y": "day", "%m-%d-%y": "month", "%y-%m-%d": "year"}
_NAMED_MONTHS = ["%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d-%B-%y", "%B-%d-%y"]
_PERIODS = ["%Y-%m", "%m-%Y", "%B-%Y", "%Y-%B", "%B-%y", "%y-%B", "%Y-M%m", "Q%q-%Y", "Q%q-%y", "%Y-Q%q", "%Y-W%V"]
#: The forms of a date, in the codes of `strftime`, with %q for a quarter. Between its parts may stand -, /, . or a
#: space, and after it a time.
FORMS = [ISO, *ORDERS, *_NAMED_MONTHS, COMPACT, *_PERIODS]
_YEAR_FIRST = "%y-%m-%d"
_MONTH_AND_SHORT_YEAR = ("%B-%y", "%y-%B")
_PATTERNS = {
    "%Y": r"(?P<Y>\d{4})",
    "%y": r"'?(?P<y>\d\d)",
    "%m": r"(?P<m>\d\d?)",
    "%d": r"(?P<d>\d\d?)(?:st|nd|rd|th)?",
    "%B": r"(?P<B>[a-z]{3,9})",
    "Q%q": r"(?:q(?P<q>[1-4])|(?P<q_first>[1-4])q)",
    "M%m": r"m(?P<m>\d\d?)",
    "W%V": r"w(?P<V>\d\d)",
}
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_TIME = re.compile(
    r"(?:t|,?\s+(?:at\s+)?)"
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$"
)
_SEPARATORS = re.compile(r"[-/., ]+")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")

# The years 1500 and 2500, in days since 1970. A date outside them is a typing error, unless it is in the year 1 or
# 9999, where it stands for "none" or "never".
_EARLIEST, _LATEST = -171_664, 193_579
_YEAR_2, _YEAR_9999 = -718_797, 2_932_532
# A spreadsheet counts days from the end of 1899. Only counts that fall in the years 1927 to 2119 are taken for dates.
_SERIAL_OF_1970 = 25_569
_MIN_SERIAL, _MAX_SERIAL = 10_000, 80_000
# As in Excel, a year of two digits is by default from 1930 to 2029.
DEFAULT_LAST_YEAR = 2029


class DateStyle(NamedTuple):
    """How a column's dates are written. A year of two digits is the latest such that is not after `last_year`."""

    form: str = ISO
    last_year: int = DEFAULT_LAST_YEAR


def normalise_form(form: str) -> str:
    """A user's form as it is spelt in `FORMS`."""
    return form.replace(", ", "-").translate(str.maketrans("/. b", "---B"))


@functools.cache
def _pattern(form: str) -> re.Pattern[str]:
    if form == COMPACT:
        return re.compile(r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)")
    # Beside a letter, the separator may be left out, as in 05JAN2020 or 2015Q1.
    separator = "-?" if re.search("%[BqV]|M", form) and form not in ("%B-%d-%Y", "%B-%d-%y") else "-"
    return re.compile(separator.join(_PATTERNS[part] for part in form.split("-")))


class _Day(NamedTuple):
    """The parts of a cell's date. In a form with an order, `month` and `day` are as if the day came first.

    `form` is an index into `FORMS`, or -1 if the cell is not a date.
    """

    form: int = -1
    year: int = 0
    month: int = 1
    day: int = 1


_NO_DAY = _Day()
# Cells with an order are all matched as if the day came first. A month and a short year come last, as Jan-20 is the
# least certain form.
_MATCHED_FORMS = sorted(
    (form for form in FORMS if ORDERS.get(form, "day") == "day"), key=lambda form: form in _MONTH_AND_SHORT_YEAR
)


def _parse_day(text: str) -> _Day:
    text = _SEPARATORS.sub("-", text).removesuffix("-")
    for form in _MATCHED_FORMS:
        match = _pattern(form).fullmatch(text)
        day = _matched_day(form, match.groupdict()) if match else None
        if day is not None:
            return day
    return _NO_DAY


def _matched_day(form: str, parts: dict[str, str | None]) -> _Day | None:
    year = int(parts.get("Y") or parts["y"] or 0)
    month = int(parts.get("m") or 1)
    day = int(parts.get("d") or 1)
    if name := parts.get("B"):
        if name not in _MONTHS:
            return None
        month = _MONTHS[name]
    elif quarter := parts.get("q") or parts.get("q_first"):
        month = 3 * int(quarter) - 2
    elif week := parts.get("V"):
        if not (year and 1 <= int(week) <= 53):
            return None
        day = 7 * int(week) - 3 - calendar.weekday(year, 1, 4)  # This Monday's day of January, which may pass 31.
    return _Day(FORMS.index(form), year, month, day)


def _parse_time(match: re.Match[str]) -> float:
    """The seconds since midnight in a match of `_TIME`, in UTC if there is a zone."""
    hours = int(match["hour"])
    if match["half"]:
        hours = hours % 12 + (12 if match["half"] == "pm" else 0)
    local = hours * 3600 + int(match["minute"]) * 60 + float(match["second"] or 0)
    offset = int(match["zone_hours"] or 0) * 3600 + int(match["zone_minutes"] or 0) * 60
    return local + offset if match["sign"] == "-" else local - offset


class _DateParts(NamedTuple):
    """The parts of each level of a text column: the fields of `_Day`, the time in seconds, and if it has a zone."""

    forms: Indices
    years: Indices
    months: Indices
    days: Indices
    seconds: Vector
    are_zoned: Array

    @classmethod
    def of_texts(cls, texts: list[str]) -> "_DateParts":
        if parts := cls._of_iso(texts):
            return parts
        parse_day = functools.cache(_parse_day)
        days = []
        seconds = []
        are_zoned = []
        for text in texts:
            text = unicodedata.normalize("NFKC", text[:80]).lower()
            weekday = _WEEKDAY.match(text)
            time = _TIME.search(text) if ":" in text else None
            start = weekday.end() if weekday else 0
            end = time.start() if time else None
            days.append(parse_day(text[start:end]))
            seconds.append(_parse_time(time) if time else 0.0)
            are_zoned.append(bool(time and time["zone"]))
        forms, years, months, day_numbers = np.array(days, np.intp).T
        return cls(forms, years, months, day_numbers, np.array(seconds), np.array(are_zoned))

    @classmethod
    def _of_iso(cls, texts: list[str]) -> "_DateParts | None":
        """The parts as NumPy reads them, which is quicker, or None unless all cells are in ISO 8601 with no zone."""
        if not all(map(_PLAIN_ISO.fullmatch, texts[1:])):
            return None
        try:
            datetimes = np.array(["1970-01-01", *texts[1:]], "M8[us]")
        except ValueError:
            return None
        days = datetimes.astype("M8[D]")
        months = datetimes.astype("M8[M]")
        years_since_1970, month_indices = np.divmod(months.astype(np.intp), 12)
        forms = np.full(len(texts), FORMS.index(ISO))
        forms[0] = -1  # The first level is the missing cell.
        return cls(
            forms=forms,
            years=years_since_1970 + 1970,
            months=month_indices + 1,
            days=(days - months).astype(np.intp) + 1,
            seconds=(datetimes - days) / np.timedelta64(1, "s"),
            are_zoned=np.zeros(len(texts), np.bool_),
        )

    def have_form(self, *forms: str) -> Array:
        return np.isin(self.forms, [FORMS.index(form) for form in forms])

    @property
    def have_short_year(self) -> Array:
        return self.have_form(*(form for form in FORMS if "%y" in form))

    def in_order(self, order: str | None) -> "_DateParts":
        """The parts if the "day", "month" or "year" comes first. With no order, cells that need one are unreadable."""
        needs_order = self.have_form(*ORDERS)
        if order == "day" or not needs_order.any():
            return self
        if order == "month":
            return self._replace(
                months=np.where(needs_order, self.days, self.months),
                days=np.where(needs_order, self.months, self.days),
            )
        is_year_first = needs_order & self.have_short_year & (order == "year")
        return self._replace(
            forms=np.where(needs_order & ~is_year_first, -1, self.forms),
            years=np.where(is_year_first, self.days, self.years),
            days=np.where(is_year_first, self.years, self.days),
        )

    def epoch_days(self, last_year: int) -> Vector:
        """The days since 1970 began, or NaN where the parts make no date."""
        years = np.where(self.have_short_year, _full_years(self.years, last_year), self.years)
        months = ((years - 1970) * 12 + self.months - 1).astype("M8[M]")
        month_starts = months.astype("M8[D]").astype(np.intp)
        month_ends = (months + MONTH).astype("M8[D]").astype(np.intp)
        days = month_starts + self.days - 1
        is_day = ((days >= month_starts) & (days < month_ends)) | self.have_form("%Y-W%V")
        is_valid = (self.forms >= 0) & (self.months >= 1) & (self.months <= 12) & is_day
        return np.where(is_valid, days + self.seconds / SECONDS_PER_DAY, np.nan)


def _full_years(short_years: Indices, last_year: int) -> Indices:
    """The latest years, up to `last_year`, that end in these two digits."""
    return last_year - (last_year - short_years) % 100


def _parts(column: RawColumn) -> _DateParts:
    return column.levels.apply(_DateParts.of_texts)


def parse_dates(column: RawColumn, style: DateStyle) -> ParsedValues:
    """Read the cells as days since 1970 began, in UTC if there is a zone.

    Text may be in any form, but takes its order of day and month from the style's. Numbers may be as 20240305, or a
    spreadsheet's serial numbers.
    """
    if column.dtype == "datetime":
        values = (column.values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        parsed = ParsedValues.of_values(values)._replace(is_zoned=column.is_zoned)
    elif column.dtype == "number" or column.is_text:
        column = column.as_text
        parts = _parts(column).in_order(ORDERS.get(style.form))
        values = parts.epoch_days(style.last_year)
        if (parts.forms[1:] < 0).any():
            values = np.where(parts.forms < 0, column.levels.apply(_serial_days), values)
        is_zoned = bool(parts.are_zoned[column.values].any())
        parsed = ParsedValues.of_levels(column, values)._replace(is_zoned=is_zoned)
    else:
        return ParsedValues.all_unreadable(column)
    is_outside = (parsed.values < _EARLIEST) | (parsed.values > _LATEST)
    is_typo = is_outside & (parsed.values >= _YEAR_2) & (parsed.values < _YEAR_9999)
    return parsed._replace(values=np.where(is_outside, np.nan, parsed.values), unreadable=parsed.unreadable | is_typo)


def _serial_days(texts: list[str]) -> Vector:
    """The days since 1970 for each text that is a spreadsheet's serial number, and NaN for the others."""
    serials = np.array([float(text.replace(",", ".")) if _is_serial(text) else math.nan for text in texts])
    return np.where((serials >= _MIN_SERIAL) & (serials <= _MAX_SERIAL), serials - _SERIAL_OF_1970, np.nan)


def _is_serial(text: str) -> bool:
    return re.fullmatch(r"\d{5}(?:[.,]\d+)?", text) is not None


def may_be_dates(column: RawColumn) -> bool:
    """Whether many of a sample of a text column's cells have the shape of a date."""
    cells = ["", *sample_cells(column, 100)]
    parts = _DateParts.of_texts(cells)
    if 4 * np.count_nonzero((parts.forms >= 0) & ~parts.have_form(COMPACT)) < len(cells):
        return False
    return not _are_days_of_months(parts)


def _are_days_of_months(parts: _DateParts) -> bool:
    """Whether cells such as Jan-20 are days, and not years: the numbers run through a month, or the months are few."""
    has_form = parts.have_form(*_MONTH_AND_SHORT_YEAR)
    numbers = np.unique(parts.years[has_form])
    months = np.unique(parts.months[has_form])
    if len(numbers) < 4 or numbers[0] < 1 or numbers[-1] > 31:
        return False
    return bool(len(months) < 4 or (len(numbers) > 15 and numbers[-1] >= 30))


def candidate_forms(column: RawColumn, *, expects_year_last: bool = False) -> list[str]:
    """The form in which most cells of the column are dates, and then any as good that would give other dates."""
    if not column.is_text:
        return [ISO]
    parts = _parts(column)
    codes = filled_codes(column)
    if parts.have_form(*ORDERS)[codes].any():
        return _candidate_orders(parts, codes, expects_year_last=expects_year_last)
    forms = parts.forms[codes]
    counts = Counter(forms[forms >= 0].tolist())
    if not counts:
        return [ISO]
    commonest = min(counts, key=lambda form: (-counts[form], form))
    return [FORMS[commonest]]


def _candidate_orders(parts: _DateParts, codes: Indices, *, expects_year_last: bool) -> list[str]:
    """The candidate forms of a column with cells such as 01/02/03, from reading these levels in each order."""
    has_short_years = not parts.have_form("%d-%m-%Y")[codes].any()
    dates = {
        form: parts.in_order(order).epoch_days(DEFAULT_LAST_YEAR)[codes]
        for form, order in ORDERS.items()
        if ("%y" in form) == has_short_years
    }
    n_read = {form: np.count_nonzero(~np.isnan(days)) for form, days in dates.items()}
    if expects_year_last and has_short_years and 2 * max(n_read["%d-%m-%y"], n_read["%m-%d-%y"]) >= n_read[_YEAR_FIRST]:
        del dates[_YEAR_FIRST]
    best = max(dates, key=n_read.__getitem__)
    tied = [form for form in dates if n_read[form] == n_read[best]]
    alternatives = [form for form in tied if not np.array_equal(dates[form], dates[best], equal_nan=True)]
    # Few people put a short year first. If read so, the days would scatter these dates over far more years.
    if _YEAR_FIRST in alternatives and _count_years(dates[_YEAR_FIRST]) > 2 * _count_years(dates[best]):
        alternatives.remove(_YEAR_FIRST)
    candidates = [best, *alternatives]
    monthly = [form for form in candidates if _are_firsts_of_months(dates[form])]
    return monthly if len(monthly) == 1 else candidates


def _are_firsts_of_months(days: Vector) -> bool:
    """Whether the dates are the firsts of over twelve months. In the other order, all would be in early January."""
    dates = to_dates(days[~np.isnan(days)])
    return len(np.unique(dates)) > 12 and bool((dates == dates.astype("M8[M]")).all())


def _count_years(days: Vector) -> int:
    return len(np.unique(_years(days[~np.isnan(days)])))


def to_dates(days: Vector) -> Array:
    """NumPy's dates for some days since 1970."""
    return np.floor(days).astype(np.intp).astype("M8[D]")


def _years(days: Vector) -> Indices:
    return to_dates(days).astype("M8[Y]").astype(np.intp) + 1970


def infer_last_year(column: RawColumn, form: str) -> int:
    """The end of the century in which a training column's years of two digits fall.

    It is 2029, unless the years run on past 29 into the 30s. The century then ends in the widest gap between them.
    """
    if not column.is_text:
        return DEFAULT_LAST_YEAR
    parts = _parts(column).in_order(ORDERS.get(form))
    codes = filled_codes(column)
    short_years = parts.years[codes][parts.have_short_year[codes]]
    years = np.unique(_full_years(short_years, DEFAULT_LAST_YEAR))
    if not len(years):
        return DEFAULT_LAST_YEAR
    gaps = np.diff(years, append=years[0] + 100)
    if gaps[-1] > 10 or gaps[-1] == gaps.max():
        return DEFAULT_LAST_YEAR
    last = int(years[np.argmax(gaps)])
    return last + 100 if last < 1970 else last


def last_year_around(low: float, median: float, high: float) -> int:
    """The end of the century that is centred on a model's training dates, and holds them all if one can."""
    first, middle, last = _years(np.clip([low, median, high], _EARLIEST, _LATEST)).tolist()
    if last - first >= 100:
        return middle + 50
    return int(np.clip(middle + 50, last, first + 99))
