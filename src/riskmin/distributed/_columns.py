"""What a table's encoders need to know of a column, in a form that merges over blocks."""

import math
import operator
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskmin._estimator.spread import deviation, mean
from riskmin._typing import Array, Vector
from riskmin.distributed._medians import Bins, Bracket
from riskmin.distributed._rounds import by_field
from riskmin.tables import _dates, _numerals
from riskmin.tables._cells import Parsed
from riskmin.tables._encoders import Categories, Dates, Encoder, Numbers, Scaling, Words, checked
from riskmin.tables._kinds import Reading

# A column with more categories than this is surely none, and its counts would fill the memory.
_MOST_VALUES = 10**6


class Level(NamedTuple):
    """The weighted mean and standard deviation of some values."""

    weight: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Vector, weights: Vector) -> "Level":
        return cls(float(weights.sum()), mean(values, weights), deviation(values, weights))

    def merged(self, other: "Level") -> "Level":
        total, apart = self.weight + other.weight, other.mean - self.mean
        ours, theirs = math.sqrt(self.weight / total), math.sqrt(other.weight / total)
        spread = math.hypot(ours * self.deviation, theirs * other.deviation, ours * theirs * apart)
        return Level(total, self.mean + other.weight / total * apart, spread)


class _Known(NamedTuple):
    """Of the cells that hold a number or a date. `ends` has every value if there are two at most, and else more."""

    rows: int
    level: Level
    ends: Vector
    bins: Bins
    turns: Array

    def merged(self, other: "_Known") -> "_Known":
        ends = np.union1d(self.ends, other.ends)
        level, bins = self.level.merged(other.level), self.bins.merged(other.bins)
        return _Known(self.rows + other.rows, level, np.append(ends[:-1][:2], ends[-1]), bins, self.turns + other.turns)


class Quantities(NamedTuple):
    """`example` is one of the cells that are `unreadable`."""

    known: _Known | None
    has_gaps: bool
    is_zoned: bool
    unreadable: int
    example: Any

    @classmethod
    def of(cls, column: pl.Series, reading: Reading, weights: Vector, bracket: Bracket) -> "Quantities":
        found, known = parsed(column, reading), None
        is_known = ~np.isnan(found.values)
        if is_known.any():
            values, weights = (found.values, weights) if is_known.all() else (found.values[is_known], weights[is_known])
            low, high = values.min(), values.max()
            ends = np.unique([low, high, values[np.argmax((values != low) & (values != high))]])
            turns = Dates.turns(values) if reading.kind == "date" else np.empty(0)
            known = _Known(len(values), Level.of(values, weights), ends, Bins.of(values, weights, bracket), turns)
        example = column[int(np.argmax(found.unreadable))] if found.unreadable.any() else None
        return cls(known, not is_known.all(), found.is_zoned, int(found.unreadable.sum()), example)

    def merged(self, other: "Quantities") -> "Quantities":
        return by_field(self, other, _Known.merged, max, max, operator.add, lambda first, _: first)

    def encoder(self, reading: Reading, median: float) -> Encoder:
        known, scaling = self.known, Scaling.of_nothing()
        if known is not None:
            low, high, spread = float(known.ends[0]), float(known.ends[-1]), known.level[1:]
            scaling = Scaling.standard(low, high, median, None if len(known.ends) <= 2 else spread, self.has_gaps)
        if reading.kind == "number":
            return Numbers(reading.style, scaling)
        cycles = () if known is None else Dates.cycles_of(scaling, known.turns / known.rows)
        return Dates(reading.detail, self.is_zoned, scaling, cycles)


def parsed(column: pl.Series, reading: Reading) -> Parsed:
    if reading.kind == "date":
        return checked(column, _dates.days(column, reading.detail), "dates")
    return checked(column, _numerals.numbers(column, reading.style), "numbers")


class Counts(NamedTuple):
    """The weight of the rows that have each category, or each word, and that of all rows."""

    name: str
    totals: Counter[Any]
    weight: float

    @classmethod
    def of(cls, column: pl.Series, reading: Reading, weights: Vector) -> "Counts":
        totals = (Categories if reading.kind == "category" else Words).totals(column, weights)
        return cls(column.name, totals, float(weights.sum()))

    def merged(self, other: "Counts") -> "Counts":
        if len(totals := self.totals + other.totals) > _MOST_VALUES:
            raise ValueError(
                f"Column {self.name!r} has over {_MOST_VALUES:,} different values. Leave it out, or coarsen it."
            )
        return Counts(self.name, totals, self.weight + other.weight)

    def encoder(self, reading: Reading) -> Encoder:
        return (
            Categories.of_totals(self.totals)
            if reading.kind == "category"
            else Words.of_totals(self.totals, self.weight)
        )
