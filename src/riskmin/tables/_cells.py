"""A column as the user gave it, and the result of reading its cells as numbers or dates.

Columns are held in NumPy arrays and Python strings, and never computed on with Polars.
Its threads do not survive a fork, so a preloading web server's workers would wait for them for ever.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector

T = TypeVar("T")
DType = Literal["number", "boolean", "datetime", "text", "categorical", "vector", "other"]

#: Beyond this, float64 does not hold every whole number. Such a column is kept as text, as it may be a code.
LARGEST_EXACT = 2**53
#: The usual markers of a missing cell, in lower case.
MISSING_MARKERS = ("?", "na", "n/a", "nan", "null", "#n/a")
# Among numbers or dates, more cells count as missing. Elsewhere these could be categories.
_BLANK_MARKERS = frozenset(
    [*MISSING_MARKERS, "", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "nat", "none", "0000-00-00"]
)


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct cells of a text column. The first is the empty string, which stands for a missing cell."""

    texts: list[str]
    _results: dict[Any, Any] = field(default_factory=dict)

    def apply(self, function: Callable[[list[str]], T]) -> T:
        """Return `function(texts)`, computed once however many rules ask for it."""
        if function not in self._results:
            self._results[function] = function(self.texts)
        return self._results[function]


@dataclass(frozen=True, eq=False)
class RawColumn:
    """A named column of one of a few plain types.

    `values` has an entry for each row. Numbers and booleans are float64, with NaN where missing, and vectors are
    rows of those. Datetimes are in microseconds, and in UTC if `is_zoned`. Text is an index into `levels`.
    """

    name: str
    dtype: DType
    values: Array
    levels: Levels = field(default_factory=lambda: Levels([""]))
    is_zoned: bool = False

    @classmethod
    def of_text(cls, name: str, cells: Sequence[str | None], dtype: DType = "text") -> Self:
        """Build a text column. Outer spaces are dropped, and an empty cell is missing."""
        distinct = list(dict.fromkeys(cells))
        positions = {"": 0}
        codes = [positions.setdefault(text, len(positions)) for text in _strip_cells(distinct)]
        code_of = dict(zip(distinct, codes, strict=True))
        values = np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells))
        return cls(name, dtype, values, Levels(list(positions)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_text(self) -> bool:
        return self.dtype in ("text", "categorical")

    @property
    def is_missing(self) -> Array:
        if self.is_text:
            return self.values == 0
        return _are_nan(self.values)

    def take(self, rows: Array) -> Self:
        """Return some rows, given by their indices or by a mask."""
        return replace(self, values=self.values[rows])

    @cached_property
    def as_text(self) -> "RawColumn":
        """The column as text. 3 and 3.0 agree, as one missing cell makes pandas turn the one into the other."""
        if self.is_text:
            return self
        if self.dtype in ("vector", "other"):
            raise ValueError(f"Column {self.name!r} holds lists or other objects, which cannot be read as text.")
        distinct, codes = np.unique(self.values, return_inverse=True)
        texts = [None if np.isnan(value) else self._format_value(value) for value in distinct]
        return RawColumn.of_text(self.name, texts).take(codes)

    def _format_value(self, value: Any) -> str:
        if self.dtype == "datetime":
            return str(value).replace("T", " ") + ("+00:00" if self.is_zoned else "")
        if self.dtype == "boolean":
            return "true" if value else "false"
        return repr(float(value)).removesuffix(".0")

    def level_totals(self, weights: Vector | None = None) -> Array:
        """The total weight, or else the number, of the rows that have each level of a text column."""
        return np.bincount(self.values, weights, len(self.levels.texts))

    def distinct_codes(self) -> Indices:
        """The levels that occur in a text column, without the missing one."""
        return np.flatnonzero(self.level_totals()[1:]) + 1

    @cached_property
    def sorted_texts(self) -> list[str]:
        """The distinct cells of a text column that are not blank, in sorted order."""
        return sorted(self.levels.texts[code] for code in filled_codes(self).tolist())

    def texts(self) -> list[str]:
        """The cell in each row of a text column."""
        return [self.levels.texts[code] for code in self.values.tolist()]

    def cell(self, row: int) -> str:
        """One cell as text, for a message."""
        if self.dtype == "vector":
            return str(self.values[row].tolist())
        text = self.take(np.array([row])).as_text
        return text.levels.texts[text.values[0]]


def _strip_cells(cells: list[str | None]) -> list[str]:
    """Drop outer spaces, except those after a lone dash, which is how a spreadsheet's accounting format writes 0."""
    trimmed = [cell.strip() if cell else "" for cell in cells]
    if "-" not in trimmed:
        return trimmed
    is_aligned = any(cell.endswith("  ") and cell.rstrip()[-1:].isdigit() for cell in cells if cell)
    if is_aligned:
        return trimmed
    return [cell.lstrip() if cell and text == "-" else text for cell, text in zip(cells, trimmed, strict=True)]


class ParsedValues(NamedTuple):
    """A column's cells as numbers, or as days since 1970. A missing cell is NaN, and so is an `unreadable` one."""

    values: Array
    unreadable: Array
    #: Whether any of the dates has a time zone.
    is_zoned: bool = False

    @classmethod
    def of_values(cls, values: Array) -> Self:
        """The result for a column that holds its values already, and needs no parsing."""
        return cls(values, np.zeros(len(values), np.bool_))

    @classmethod
    def all_unreadable(cls, column: RawColumn) -> Self:
        """The result for a column of the wrong type, in which no cell can be read."""
        return cls(np.full(len(column), np.nan), ~column.is_missing)

    @classmethod
    def of_levels(cls, column: RawColumn, values: Array) -> Self:
        """The result for a text column, given the value of each of its levels."""
        is_unreadable = _are_nan(values) & ~column.levels.apply(_are_blank)
        return cls(values[column.values], is_unreadable[column.values])

    @property
    def is_read(self) -> Array:
        return ~_are_nan(self.values)

    @property
    def share_read(self) -> float:
        """The share of the cells that could be read, leaving out the missing ones."""
        n_read = int(self.is_read.sum())
        return n_read / max(n_read + int(self.unreadable.sum()), 1)


def _are_nan(values: Array) -> Array:
    """Whether each number, or each whole row of a matrix, is NaN."""
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).all(axis=1))


def _are_blank(texts: list[str]) -> Array:
    return np.array([len(text) <= 10 and text.rstrip().lower() in _BLANK_MARKERS for text in texts])


def filled_codes(column: RawColumn) -> Indices:
    """The levels that occur in a text column, without the markers of a missing number or date."""
    codes = column.distinct_codes()
    return codes[~column.levels.apply(_are_blank)[codes]]


def sample_cells(column: RawColumn, size: int = 200) -> list[str]:
    """A sample of a text column's distinct cells that are not blank. It does not depend on the order of the rows."""
    texts = column.sorted_texts
    return texts[:: len(texts) // size + 1]
