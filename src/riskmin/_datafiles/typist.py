"""Turning a file's text into numbers and dates, or saying where it cannot be, and which flag settles that.

A table model would take a cell that it cannot read as missing. A file's cell has a line, so here it is an error.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._datafiles.errors import FileError, quoted
from riskmin._datafiles.marks import NAMES, Marks, Readings
from riskmin._datafiles.options import Reading
from riskmin._datafiles.plain import plain_columns
from riskmin._datafiles.sheet import Cells, Sheet
from riskmin._typing import Array, Indices
from riskmin.tables import _dates, _numerals
from riskmin.tables._cells import MISSING, Parsed
from riskmin.tables._frames import is_usable, plain
from riskmin.tables._kinds import are_codes, is_key
from riskmin.tables._numerals import Style

# A number starts with a digit, after any sign or currency, and a date has two numbers or a year.
_MAY_BE_QUANTITY = r"^[^\p{L}\d]*\d|\d\D+\d|\D\d{4}$"
_YEAR_2050 = 29_220
_SWAPS = [{"%d-%m-%Y", "%m-%d-%Y"}, {"%d-%m-%y", "%m-%d-%y"}]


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
        self._place, self._marks = sheet.place, Marks(sheet.place, sheet.separator, reading.decimal, habit)
        self._missing = [*MISSING, *(mark.strip().lower() for mark in reading.missing)]
        self._missing_numbers = _as_numbers(pl.Series(reading.missing, dtype=pl.String)).drop_nulls().to_list()
        self.spellings: dict[str, Spelling] = {}
        #: The user's own word on some columns, by the file's names for them.
        self.declared = {sheet.find(name, "for --type"): _checked(kind) for name, kind in reading.types.items()}
        self._forms = {name: kind for name, kind in self.declared.items() if kind in _dates.FORMS}

    @property
    def decimal_mark(self) -> str | None:
        """That of the whole file, if it has shown one."""
        return self._marks.of_file

    @property
    def choices(self) -> dict[str, str]:
        """For each column that has shown one, its decimal mark or the form of its dates."""
        marks = {name: mark for name in self.spellings if (mark := self._marks.of(name))}
        return marks | {name: form for name, form in self._forms.items() if any(form in pair for pair in _SWAPS)}

    def typed(self, cells: Cells, wanted: Mapping[str, Spelling | None]) -> dict[str, pl.Series]:
        """The `wanted` columns. One with no spelling is judged by its cells, and `spellings` then has the verdict."""
        columns, lines, self._is_free = self._plain(cells, wanted), cells.lines, None in wanted.values()
        numbers: dict[str, tuple[pl.Series, Readings]] = {}
        dates: dict[str, list[str]] = {}
        for name, given in [each for each in wanted.items() if each[0] not in columns]:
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
                written = column.set(cells.stored[name].is_not_null(), None) if cells.stored else column
                numbers[name] = written, self._marks.readings(written, spelling.detail)
                if spelling.detail == "%" and column.count() and not column.str.contains("%", literal=True).any():
                    self._place.warn(
                        f"column {quoted(name)} had % signs in training, so 0.15 is read as 0.15%, not 15%."
                    )
            elif spelling.kind == "date":
                dates[name] = self._date_forms(column, spelling.detail, lines)
        # Only now, as one column may settle what another leaves open.
        for name, (written, readings) in numbers.items():
            parsed = self._marks.chosen(written, readings, lines)
            if cells.stored:
                stored = cells.stored[name].set(columns[name].is_null(), None).to_numpy()
                parsed = parsed._replace(values=np.where(np.isnan(stored), parsed.values, stored))
            columns[name] = self._numbers(columns[name], parsed, lines)
        for name, forms in dates.items():
            columns[name] = self._dates(columns[name], forms, lines)
        return columns

    def _plain(self, cells: Cells, wanted: Mapping[str, Spelling | None]) -> dict[str, pl.Series]:
        """The columns that are numbers beyond doubt."""
        if cells.stored or self._missing_numbers:
            return {}
        names = [
            name for name, given in wanted.items() if given in (None, Spelling("number")) and name not in self.declared
        ]
        found = plain_columns(
            [cells.columns[name] for name in names if cells.columns[name].dtype == pl.String], self._missing
        )
        columns = {
            each.numbers.name: each.numbers for each in found if self._marks.admits(each.numbers.name, *each[1:])
        }
        self.spellings |= dict.fromkeys(columns, Spelling("number"))
        return columns

    def _filled(self, column: pl.Series, given: Spelling | None) -> pl.Series:
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype != pl.String:
            is_marked = self._missing_numbers and column.dtype.is_numeric()
            return column.set(column.cast(pl.Float64).is_in(self._missing_numbers), None) if is_marked else column
        is_missing = column.str.to_lowercase().is_in(self._missing)
        if self._missing_numbers:
            is_missing |= _as_numbers(column).is_in(self._missing_numbers)
        if given and given.literal:
            is_missing &= ~column.is_in(given.literal)
        return column.set(is_missing.fill_null(False), None) if is_missing.any() else column

    def _stored(self, column: pl.Series, given: Spelling | None, lines: Indices) -> Spelling:
        """For a column that came with a type."""
        kind = "date" if column.dtype == pl.Datetime else "number" if column.dtype.is_numeric() else "text"
        if column.dtype.is_float() and (bad := (column.abs() > 1e300).fill_null(False).to_numpy()).any():
            raise self._unreadable(column, bad, "numbers", lines)
        if given is not None and not is_usable(column):
            raise self._place.error(f"column {quoted(column.name)} is of type {column.dtype}, which cannot be read.")
        if given is None or given.kind == "label":
            return Spelling("number" if column.dtype == pl.Boolean and given is None else kind)
        if given.kind in ("number", "amount") and kind == "date":
            raise self._unreadable(column, column.is_not_null().to_numpy(), "numbers", lines)
        return Spelling("number") if given.kind == "amount" else given

    def _judged(self, column: pl.Series, given: Spelling | None, lines: Indices) -> Spelling:
        """A column that is nearly all numbers, or dates, is taken to be so, and its other cells are then errors."""
        cells, text = column.drop_nulls(), Spelling("text", literal=given.literal if given else frozenset())
        if len(cells) and not cells.cast(pl.Float64, strict=False).has_nulls():
            return text if are_codes(cells) else Spelling("number")
        if not cells.str.contains(r"\d").any():
            are_flags = given is None and len(cells) > 0 and cells.str.to_lowercase().is_in(["true", "false"]).all()
            return Spelling("number") if are_flags else text
        # Labels such as "3 stars" are to come back as they were written.
        are_names = given and cells.n_unique() <= 30 and not cells.str.contains(r"\d[.,]\d").any()
        if not cells.str.contains(_MAY_BE_QUANTITY).any() or are_codes(cells):
            return text
        unit = "" if are_names else _numerals.unit_of(cells)
        readings = [_numerals.numbers(column, Style(mark, unit)) for mark in NAMES]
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

    def _numbers(self, column: pl.Series, parsed: Parsed, lines: Indices) -> pl.Series:
        if (bad := parsed.unreadable | (np.abs(parsed.values) > 1e300)).any():
            mark, unit = self._marks.of(column.name), self.spellings[column.name].detail
            what = "numbers" + f" in {unit}" * bool(unit)
            if mark and any(each in column[int(np.argmax(bad))] for each in NAMES if each != mark):
                what += f" with a decimal {NAMES[mark]} (see --decimal)"
            raise self._unreadable(column, bad, what, lines)
        wholes = column.cast(pl.Int64, strict=False)  # which keeps all the digits of a long key
        if wholes.null_count() == column.null_count():
            return wholes
        return pl.Series(column.name, parsed.values, nan_to_null=True)

    def _date_forms(self, column: pl.Series, known: str, lines: Indices) -> list[str]:
        name = column.name
        if name in self._forms:
            return [self._forms[name]]
        forms = _dates.forms_of(column, 0.0)
        forms = [known] if known in forms else forms
        if {known, *forms[:1]} in _SWAPS:
            if not (is_bad := _dates.days(column, known).unreadable).any():  # as with 1/1 and 2/2, which show nothing
                return [known]
            first = int(np.argmax(is_bad))
            remark = f"{quoted(column[first])} is not {known}, as in training, so all of {quoted(name)} is read as"
            self._place.warn(f"{remark} {forms[0]}.", lines[first])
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
        if "%y" in form and name not in self.declared and (late := parsed.values >= _YEAR_2050).any():
            first = int(np.argmax(late))
            raise self._place.error(
                f"{quoted(column[first])} in column {quoted(name)} could be of either century. Write years in full, or "
                f"give {_flag(name, form)} if it is after 2049.",
                lines[first],
            )
        self.spellings[name] = Spelling("date", form)
        moments = pl.Series(name, np.round(parsed.values * 86_400e6), nan_to_null=True).cast(pl.Int64)
        return moments.cast(pl.Datetime("us", "UTC" if parsed.is_zoned else None))

    def _unreadable(self, column: pl.Series, is_bad: Array, what: str, lines: Indices) -> FileError:
        first, others = int(np.argmax(is_bad)), int(is_bad.sum()) - 1
        if others + 1 == column.count() > 1:
            cause = f"column {quoted(column.name)} should hold {what}, but has only such as {quoted(column[first])}."
            return self._place.error(cause, lines[first])
        more = f", nor are {others:,} more" * bool(others)
        other_way = f" If the column holds categories, give {_flag(column.name, 'category')}." * self._is_free
        return self._place.error(
            f"column {quoted(column.name)} holds {what}, but {quoted(column[first])} is not one{more}. Correct it, or "
            f"have it taken as missing with --missing {quoted(column[first])}.{other_way}",
            lines[first],
        )


def _as_numbers(text: pl.Series) -> pl.Series:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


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
