"""Reading a table's numbers and dates, with one decimal mark and one order of day and month where it shows them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from riskmin._typing import Array
from riskmin.tables import _dates, _numerals
from riskmin.tables._cells import Parsed, RawColumn
from riskmin.tables._dates import ORDERS
from riskmin.tables._formats import Format
from riskmin.tables._marks import Ambiguity, DecimalMarks, are_within

#: From what is odd about some cells, to a mask of them.
Oddities = dict[str, Array]


class ParsedColumn(NamedTuple):
    """A column's values, the format in which they were read, and where that was not as in training."""

    parsed: Parsed
    format: Format
    oddities: Oddities


class TableParser:
    """Reads one table, whole or a batch of rows at a time. What the first rows show is held to in the later ones.

    `forms` are the forms of dates that the user gave, by column. A cell that is left in doubt raises an `Ambiguity`.
    """

    def __init__(self, marks: DecimalMarks | None = None, forms: Mapping[str, str] | None = None) -> None:
        self.marks = marks or DecimalMarks()
        self.forms = dict(forms or {})
        self._are_points: dict[str, bool] = {}

    def parse(self, columns: list[tuple[RawColumn, Format]]) -> dict[str, ParsedColumn]:
        """Read each column in about the format that comes with it."""
        numbers = [
            (column, expected._replace(unit=_numerals.unit_for(column, expected.unit)))
            for column, expected in columns
            if expected.kind == "number"
        ]
        dates = [(column, expected) for column, expected in columns if expected.kind == "date"]
        self.marks.settle([(column, expected) for column, expected in numbers if column.is_text])
        forms = self._settle_forms(dates)
        found = {column.name: self._numbers(column, expected) for column, expected in numbers}
        return found | {column.name: _dates_in(forms[column.name], column, expected) for column, expected in dates}

    def _numbers(self, column: RawColumn, expected: Format) -> ParsedColumn:
        settled = expected._replace(decimal_mark=self.marks.of(column.name) or expected.decimal_mark)
        parsed = settled.read(column)
        if expected.bounds is None or expected.unit != _numerals.PERCENT:
            return ParsedColumn(parsed, settled, {})
        has_sign = _numerals.have_percent_sign(column)
        is_bare = parsed.is_read & ~has_sign
        if _fit_better(100 * parsed.values[has_sign], parsed.values[has_sign], expected.bounds):
            oddity = "read as fractions for their % sign, though the training values were a hundred times greater"
            return ParsedColumn(parsed, settled, {oddity: has_sign})
        if is_bare.any() and column.name not in self._are_points:
            bare = parsed.values[is_bare]
            self._are_points[column.name] = _fit_better(bare / 100, bare, expected.bounds)
        if not self._are_points.get(column.name):
            return ParsedColumn(parsed, settled, {})
        parsed = parsed._replace(values=np.where(is_bare, parsed.values / 100, parsed.values))
        return ParsedColumn(parsed, settled, {"too large for a fraction, and read as if they had a % sign": is_bare})

    def _settle_forms(self, columns: list[tuple[RawColumn, Format]]) -> dict[str, str]:
        """A column's own cells decide first, then the table's other columns, and last the training table."""
        trained = {column.name: ORDERS.get(expected.form or "") for column, expected in columns}
        candidates = {column.name: _dates.forms_of(column) for column, _ in columns if column.name not in self.forms}
        for column, _ in columns:
            forms = candidates.get(column.name, [])
            if len(forms) == 1 and _shows_order(column, forms[0]):
                self.forms[column.name] = forms[0]
        shown = {name: ORDERS[form] for name, form in self.forms.items() if form in ORDERS}
        # A column that is as it was in training says nothing new of the others.
        changed = {order for name, order in shown.items() if order != trained.get(name)}
        for column, _ in columns:
            if column.name not in self.forms and len(forms := candidates[column.name]) > 1:
                self.forms[column.name] = _preferred_form(
                    column, forms, [changed, [trained[column.name]], shown.values(), trained.values()]
                )
        return {name: self.forms.get(name) or candidates[name][0] for name in trained}


def _fit_better(values: Array, others: Array, bounds: tuple[float, float]) -> bool:
    """Whether most of `values` are of the size of the training values, and most of `others` are not."""
    half = len(values) / 2
    return bool(are_within(values, bounds).sum() > half >= are_within(others, bounds).sum())


def _shows_order(column: RawColumn, form: str) -> bool:
    """Cells such as 1/1/2020 are the same in either order, and so show none."""
    if form not in ORDERS:
        return False
    other = "%m-%d-%Y" if ORDERS[form] == "day" else "%d-%m-%Y"
    own, swapped = (Format("date", form=each).read(column) for each in (form, other))
    return bool(swapped.unreadable.sum() > own.unreadable.sum())


def _preferred_form(column: RawColumn, forms: list[str], preferences: list[Collection[str | None]]) -> str:
    for orders in preferences:
        if len(matching := [form for form in forms if ORDERS[form] in orders]) == 1:
            return matching[0]
    first, second = (Format("date", form=form).read(column).values for form in forms[:2])
    row = int(np.argmax(np.abs(first - second) > 0))
    raise Ambiguity(column, row, "date", [form.replace("-", "/") for form in forms])


def _dates_in(form: str, column: RawColumn, expected: Format) -> ParsedColumn:
    settled = expected._replace(form=form, last_year=expected.last_year or _dates.last_year_of(column, form))
    parsed = settled.read(column)
    oddities = {}
    if expected.form in ORDERS and form in ORDERS and ORDERS[form] != ORDERS[expected.form]:
        differs = parsed.is_read & (parsed.values != expected.read(column).values)
        oddities[f"read as {form}, as the table's dates show, and not as {expected.form} as in training"] = differs
    return ParsedColumn(parsed, settled, oddities)
