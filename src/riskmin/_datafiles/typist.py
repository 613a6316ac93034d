"""Turning a file's text into numbers and dates, or saying where it cannot be, and which flag settles that.

A table model would take a cell that it cannot read as missing. A file's cell has a line, so here it is an error.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._datafiles.errors import FileError, quoted
from riskmin._datafiles.options import Reading
from riskmin._datafiles.sheet import Cells, Sheet
from riskmin._typing import Array, Indices
from riskmin.tables import _dates, _numerals
from riskmin.tables._cells import MISSING, Parsed
from riskmin.tables._frames import as_text, plain
from riskmin.tables._kinds import are_codes, is_key
from riskmin.tables._numerals import Style

_MARKS = {".": "point", ",": "comma"}
_TWO_WAYS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class Spelling(NamedTuple):
    """`kind` is "number", "date" or "text". Two more are settled by the cells: an "amount" is a number in whatever
    unit they have, and a "label" is a number only if they are plainly so.

    `detail` is a number's unit, or a date's form. `literal` has marks for a missing cell that are values here.
    """

    kind: str
    detail: str = ""
    literal: frozenset[str] = frozenset()


class Typist:
    """For one file. What its first rows show of decimal marks and dates is held to in the later ones.

    `habit` is the training file's decimal mark, for numbers that could be read either way.
    """

    def __init__(self, sheet: Sheet, reading: Reading, habit: str | None = None) -> None:
        self._place, self._reading, self._separator, self._habit = sheet.place, reading, sheet.separator, habit
        self._missing = [*MISSING, *(mark.strip().lower() for mark in reading.missing)]
        self.spellings: dict[str, Spelling] = {}
        #: The user's own word on some columns, by the file's names for them.
        self.declared = {sheet.find(name, "for --type"): _checked(kind) for name, kind in reading.types.items()}
        self._marks: dict[str, str] = {}
        self._forms = {name: kind for name, kind in self.declared.items() if kind in _dates.FORMS}

    @property
    def decimal_mark(self) -> str | None:
        """That of the whole file, if it has shown one."""
        marks = set(self._marks.values())
        return self._reading.decimal or (marks.pop() if len(marks) == 1 else None)

    def typed(self, cells: Cells, wanted: Mapping[str, Spelling | None]) -> dict[str, pl.Series]:
        """The `wanted` columns. One with no spelling is judged by its cells, and `spellings` then has the verdict."""
        columns, lines, self._is_free = {}, cells.lines, None in wanted.values()
        numbers: dict[str, dict[str, Parsed]] = {}
        dates: dict[str, list[str]] = {}
        for name, given in wanted.items():
            if name in self.declared and (given is None or given.kind == "label"):
                given = _declared_spelling(cells.columns[name], self.declared[name])
            column = plain(cells.columns[name])
            if column.dtype == pl.Categorical and given and given.kind != "label":
                column = column.cast(pl.String)
            column = columns[name] = self._filled(column, given)
            if column.dtype != pl.String:
                self.spellings[name] = self._stored(column, given, lines)
                continue
            if given and given.kind == "amount":
                given = Spelling("number", _numerals.unit_of(column))
            spelling = self._judged(column, given, lines) if given is None or given.kind == "label" else given
            self.spellings[name] = spelling
            if spelling.kind == "number":
                numbers[name] = self._readings(column, spelling.detail)
            elif spelling.kind == "date":
                dates[name] = self._date_forms(column, spelling.detail)
        # Only now, as one column may settle what another leaves open.
        mark = self.decimal_mark
        for name, readings in numbers.items():
            columns[name] = self._numbers(columns[name], readings, mark, lines)
        for name, forms in dates.items():
            columns[name] = self._dates(columns[name], forms, lines)
        return columns

    def _filled(self, column: pl.Series, given: Spelling | None) -> pl.Series:
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype != pl.String and not (self._reading.missing and column.dtype.is_numeric()):
            return column
        text = as_text(column) if column.dtype != pl.String else column
        is_missing = text.str.to_lowercase().is_in(self._missing)
        if given and given.literal:
            is_missing &= ~text.is_in(given.literal)
        return column.set(is_missing.fill_null(False), None) if is_missing.any() else column

    def _stored(self, column: pl.Series, given: Spelling | None, lines: Indices) -> Spelling:
        """For a column that came with a type."""
        kind = "date" if column.dtype == pl.Datetime else "number" if column.dtype.is_numeric() else "text"
        if column.dtype.is_float() and (bad := (column.abs() > 1e300).fill_null(False).to_numpy()).any():
            raise self._unreadable(column, bad, "numbers", lines)
        if given is None or given.kind == "label":
            return Spelling("number" if column.dtype == pl.Boolean and given is None else kind)
        if given.kind in ("number", "amount") and (kind == "date" or column.dtype.is_nested()):
            raise self._unreadable(column, column.is_not_null().to_numpy(), "numbers", lines)
        return Spelling("number") if given.kind == "amount" else given

    def _judged(self, column: pl.Series, given: Spelling | None, lines: Indices) -> Spelling:
        """A column that is nearly all numbers, or dates, is taken to be so, and its other cells are then errors."""
        cells, text = column.drop_nulls(), Spelling("text", literal=given.literal if given else frozenset())
        has_digits = cells.str.contains(r"\d")
        if not has_digits.any():
            are_flags = given is None and len(cells) > 0 and cells.str.to_lowercase().is_in(["true", "false"]).all()
            return Spelling("number") if are_flags else text
        if not cells.cast(pl.Float64, strict=False).has_nulls():
            return text if are_codes(cells) else Spelling("number")
        if are_codes(cells):
            return text
        unit = "" if given and cells.n_unique() <= 30 else _numerals.unit_of(cells)
        readings = [_numerals.numbers(column, Style(mark, unit)) for mark in _MARKS]
        is_bad = readings[0].unreadable & readings[1].unreadable
        is_read = ~(np.isnan(readings[0].values) & np.isnan(readings[1].values))
        read, bad = int(is_read.sum()), int(is_bad.sum())
        are_few_words = column.filter(is_bad).n_unique() <= 3 and column.filter(is_read).n_unique() > 10
        if read > bad and (bad <= max(0.1 * (read + bad), 1) or are_few_words):
            return Spelling("number", unit)
        if given is None and not is_key(column.name) and (forms := _dates.forms_of(cells, 0.5)):
            is_bad = _dates.days(column, forms[0]).unreadable
            if is_bad.sum() <= max(0.1 * len(cells), 1):
                return Spelling("date")
            self._warn_of_mixture(column, is_bad, "dates", lines)
        elif read >= bad > 0 or are_few_words:
            self._warn_of_mixture(column, is_bad, "numbers", lines)
        return text

    def _warn_of_mixture(self, column: pl.Series, is_bad: Array, what: str, lines: Indices) -> None:
        first, name = int(np.argmax(is_bad)), column.name
        self._place.warn(
            f"column {quoted(name)} has {what}, but also {int(is_bad.sum()):,} cells such as {quoted(column[first])}, "
            f"so it is read as text. If those are missing, say so with --missing; if not, {_flag(name, 'category')}.",
            lines[first],
        )

    def _readings(self, column: pl.Series, unit: str) -> dict[str, Parsed]:
        """The column under each decimal mark that is still open. If its cells speak for one, that is kept."""
        name = column.name
        mark = self._marks.get(name) or self._reading.decimal
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() == column.null_count():  # plain numbers, which is the usual case
            has_point = column.str.contains(".", literal=True)
            if not has_point.any():
                return {"": Parsed.of(column, values)}
            if mark == "." or (mark is None and not column.filter(has_point).str.contains(_TWO_WAYS).all()):
                self._marks[name] = "."
                return {".": Parsed.of(column, values)}
        readings = {each: _numerals.numbers(column, Style(each, unit)) for each in mark or _MARKS}
        if mark is None:
            point, comma = (int(each.unreadable.sum()) for each in readings.values())
            if point != comma or (readings["."].unreadable != readings[","].unreadable).any():
                mark = self._marks[name] = "." if point <= comma else ","
                return {mark: readings[mark]}
        return readings

    def _numbers(self, column: pl.Series, readings: dict[str, Parsed], mark: str | None, lines: Indices) -> pl.Series:
        parsed, other = next(iter(readings.values())), readings.get(",")
        if len(readings) == 2 and other and (differ := np.abs(parsed.values - other.values) > 0).any():
            first = int(np.argmax(differ))
            if not (mark := mark or self._likely_mark(column.filter(differ))):
                raise self._place.error(
                    f"{quoted(column[first])} in column {quoted(column.name)} could be {parsed.values[first]:g} or "
                    f"{other.values[first]:g}, and nothing else in the file shows which. Give the decimal mark, with "
                    "--decimal . or --decimal ,",
                    lines[first],
                )
            self._marks[column.name], parsed = mark, readings[mark]
        if (bad := parsed.unreadable | (np.abs(parsed.values) > 1e300)).any():
            mark, unit = self._marks.get(column.name) or self._reading.decimal, self.spellings[column.name].detail
            what = "numbers" + f" in {unit}" * bool(unit)
            if mark and any(each in column[int(np.argmax(bad))] for each in _MARKS if each != mark):
                what += f" with a decimal {_MARKS[mark]} (see --decimal)"
            raise self._unreadable(column, bad, what, lines)
        wholes = column.cast(pl.Int64, strict=False)  # which keeps all the digits of a long key
        if wholes.null_count() == column.null_count():
            return wholes
        return pl.Series(column.name, parsed.values, nan_to_null=True)

    def _likely_mark(self, cells: pl.Series) -> str | None:
        """Where decimal commas are used, cells are parted by semicolons, or at times by tabs."""
        if len(set(self._marks.values())) > 1:
            return None
        if self._separator == ",":
            return "." if not self._habit or not cells.str.contains(",", literal=True).any() else self._habit
        is_plain = self._separator != ";" and not cells.str.contains(",", literal=True).any()
        return self._habit or ("." if is_plain else None)

    def _date_forms(self, column: pl.Series, known: str) -> list[str]:
        name = column.name
        if name in self._forms:
            return [self._forms[name]]
        forms = _dates.forms_of(column, 0.0)
        forms = [known] if known in forms else forms
        if len(forms) == 1 and forms != [_dates.ISO]:
            self._forms[name] = forms[0]
        return forms or [known or _dates.ISO]

    def _dates(self, column: pl.Series, forms: list[str], lines: Indices) -> pl.Series:
        name, shown = column.name, [form for form in forms if form in self._forms.values()]
        if len(forms) > 1 and len(shown) != 1:
            days = [_dates.days(column, form).values for form in forms[:2]]
            first, usual = int(np.argmax(np.abs(days[0] - days[1]) > 0)), [form.replace("-", "/") for form in forms]
            raise self._place.error(
                f"the dates in column {quoted(name)}, such as {quoted(column[first])}, could be {' or '.join(usual)}. "
                f"Say which, as in {_flag(name, usual[0])}.",
                lines[first],
            )
        form = forms[0] if len(forms) == 1 else self._forms.setdefault(name, shown[0])
        parsed = _dates.days(column, form)
        if parsed.unreadable.any():
            raise self._unreadable(column, parsed.unreadable, f"dates as {form}", lines)
        self.spellings[name] = Spelling("date", form)
        moments = pl.Series(name, np.round(parsed.values * 86_400e6), nan_to_null=True).cast(pl.Int64)
        return moments.cast(pl.Datetime("us", "UTC" if parsed.is_zoned else None))

    def _unreadable(self, column: pl.Series, is_bad: Array, what: str, lines: Indices) -> FileError:
        first, others = int(np.argmax(is_bad)), int(is_bad.sum()) - 1
        more = f", nor are {others:,} more" * bool(others)
        other_way = f" If the column holds categories, give {_flag(column.name, 'category')}." * self._is_free
        return self._place.error(
            f"column {quoted(column.name)} holds {what}, but {quoted(column[first])} is not one{more}. Correct it, or "
            f"have it taken as missing with --missing {quoted(column[first])}.{other_way}",
            lines[first],
        )


def _checked(kind: str) -> str:
    if kind in ("number", "category", "date", "text"):
        return kind
    if _dates.plain_form(kind) not in _dates.FORMS:
        forms = ", ".join(form.replace("-", "/") for form in _dates.FORMS)
        raise ValueError(f"--type takes number, category, text, date, or a date's form ({forms}), not {kind!r}.")
    return _dates.plain_form(kind)


def _declared_spelling(column: pl.Series, kind: str) -> Spelling:
    """In a column that is said to hold categories, NA may be North America."""
    if column.dtype != pl.String:
        return Spelling("text" if kind in ("category", "text") else "number" if kind == "number" else "date")
    if kind in ("category", "text"):
        return Spelling("text", literal=frozenset(column.filter(column.str.to_lowercase().is_in(MISSING)).unique()))
    return Spelling("number", _numerals.unit_of(column)) if kind == "number" else Spelling("date")


def _flag(name: str, kind: str) -> str:
    return f"--type {quoted(f'{name}={kind}')}"
