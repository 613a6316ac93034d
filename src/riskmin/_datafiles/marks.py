"""Deciding whether 1,234 and 1.234 are about one or about a thousand."""

from collections import Counter

import numpy as np
import polars as pl

from riskmin._datafiles.errors import Place, quoted
from riskmin._typing import Indices
from riskmin.tables import _numerals
from riskmin.tables._cells import Parsed
from riskmin.tables._numerals import Style

NAMES = {".": "point", ",": "comma"}
TWO_WAYS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"

#: A column's cells under each mark that is still open.
Readings = dict[str, Parsed]


class Marks:
    """The decimal marks of one file's columns. Once a column has shown one, its later rows are held to that.

    `given` is the user's word, and `habit` the mark of the training file.
    """

    def __init__(self, place: Place, separator: str, given: str | None, habit: str | None) -> None:
        self._place, self._separator, self._given, self._habit = place, separator, given, habit
        self._of_column: dict[str, str] = {}
        #: How many cells can be read only with each mark.
        self._votes: Counter[str] = Counter()

    @property
    def of_file(self) -> str | None:
        marks = set(self._of_column.values())
        return self._given or (marks.pop() if len(marks) == 1 else None)

    def of(self, name: str) -> str | None:
        return self._given or self._of_column.get(name)

    def admits(self, name: str, points: int, two_ways: int) -> bool:
        """Whether a column of plain numbers can be taken as it stands, given how many have a point."""
        mark = self.of(name)
        if mark is None and points > two_ways:
            self._votes["."] += points - two_ways
            mark = self._of_column[name] = "."
        return not points or mark == "."

    def readings(self, column: pl.Series, unit: str) -> Readings:
        """The first pass over a batch, which gathers every column's evidence."""
        mark = self.of(column.name)
        found = {each: _numerals.numbers(column, Style(each, unit)) for each in mark or NAMES}
        if mark is None:
            self._votes.update(_votes_of(found))
        return found

    def chosen(self, column: pl.Series, readings: Readings, lines: Indices) -> Parsed:
        """The second pass."""
        if len(readings) == 1:
            return next(iter(readings.values()))
        votes = _votes_of(readings)
        point, comma = readings["."], readings[","]
        differ = (np.abs(point.values - comma.values) > 0) & ~(point.unreadable | comma.unreadable)
        mark = max(NAMES, key=votes.__getitem__) if votes.total() else None
        if differ.any():
            first = int(np.argmax(differ))
            if (mark := self._settled(mark, votes, column.filter(differ))) is None:
                raise self._place.error(
                    f"{quoted(column[first])} in column {quoted(column.name)} could be {point.values[first]:g} or "
                    f"{comma.values[first]:g}, and the rest of the file does not settle which. Give the decimal mark, "
                    "with --decimal . or --decimal ,",
                    lines[first],
                )
        if mark is not None:
            self._of_column[column.name] = mark
        return readings[mark or "."]

    def _settled(self, own: str | None, votes: Counter[str], cells: pl.Series) -> str | None:
        """For cells that can be read either way. Where commas part the cells, the mark is seldom a comma."""
        written = "," if cells.str.contains(",", literal=True).any() else "."
        usual = "." if self._separator == "," or (self._separator != ";" and written == ".") else None
        if own is not None:
            # A slip or two must not make thousands of a whole column.
            is_firm = own in (written, usual, self._habit) or votes[own] >= max(3, len(cells) / 20)
            return own if is_firm else None
        if len(shown := +self._votes) == 1:
            ((mark, count),) = shown.items()
            is_firm = mark in (written, usual, self._habit) or (count >= 3 and self._separator != ",")
            return mark if is_firm else None
        if shown:
            return usual if self._separator == "," else None
        if self._habit and self._separator == ",":
            return self._habit if self._habit in (usual, written) else None
        return self._habit or usual


def _votes_of(readings: Readings) -> Counter[str]:
    point, comma = readings["."].unreadable, readings[","].unreadable
    return Counter({".": int((comma & ~point).sum()), ",": int((point & ~comma).sum())})
