"""The interface of an encoder, which turns a column into features, and the encoders of numbers, dates and vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.tables import _dates, _numerals, _vectors
from riskmin.tables._cells import LARGEST_EXACT, ParsedValues, RawColumn
from riskmin.tables._formats import ColumnFormat
from riskmin.tables._numerals import NumberStyle
from riskmin.tables._parser import CellIssues
from riskmin.tables._scaling import MAX_VALUE, Scaler

#: The length in days of each cycle in which a date has a place.
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}
#: Phrases for `CellIssues`.
NEWLY_MISSING = "missing, as none was in training"
UNREADABLE = "not readable as"
FAR_OUTSIDE = "far outside the training range"
UNSEEN = "of an unseen category"


class ColumnEncoder(ABC):
    """A fitted map from the cells of one column to features."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def suffixes(self) -> list[str]:
        """What follows the column's name in the name of each feature."""

    @property
    @abstractmethod
    def treatment(self) -> str:
        """What is done to the column, as a phrase for `describe`."""

    @property
    @abstractmethod
    def typical(self) -> Vector:
        """The features of a typical cell, such as the median or the commonest."""

    @abstractmethod
    def encode(self, column: RawColumn) -> tuple[Rows, CellIssues]:
        """Return a dense or sparse row of features for each cell, and the cells that a user should hear of."""

    def encode_plain(self, cell: Any) -> Sequence[float] | Vector | None:
        """A quicker `encode` for one cell. It returns None unless the cell needs neither parsing nor a warning."""
        return None


class QuantityEncoder(ColumnEncoder):
    """An encoder of numbers or dates, which new rows may write in another way than the training rows did."""

    @property
    @abstractmethod
    def format(self) -> ColumnFormat:
        """The format of the training column."""

    @abstractmethod
    def encode_parsed(self, column: RawColumn, parsed: ParsedValues) -> tuple[Matrix, CellIssues]:
        """Encode cells that have been parsed already."""

    def encode(self, column: RawColumn) -> tuple[Matrix, CellIssues]:
        return self.encode_parsed(column, self.format.read(column))


def check_parsed(column: RawColumn, parsed: ParsedValues, what: str, *, is_training: bool = False) -> ParsedValues:
    """Return `parsed`, but refuse infinite values, and a column that holds another kind of thing than `what`."""
    too_large = np.argwhere(np.abs(parsed.values) > MAX_VALUE)
    if len(too_large):
        index = tuple(too_large[0])
        raise ValueError(
            f"Column {column.name!r} has {parsed.values[index]} in row {index[0]}. It must be finite, and "
            "below 1e300. Make such cells missing."
        )
    if (is_training or not column.is_text) and parsed.unreadable.any() and not parsed.is_read.any():
        example = "objects" if column.dtype == "other" else repr(column.cell(int(np.argmax(parsed.unreadable))))
        raise ValueError(
            f"Column {column.name!r} should hold {what}, but has none, only such as {example:.60}. Convert it first."
        )
    return parsed


def _find_issues(parsed: ParsedValues, are_far: Array, what: str, *, has_indicator: bool) -> CellIssues:
    issues = {FAR_OUTSIDE: are_far, f"{UNREADABLE} {what}, and taken as missing": parsed.unreadable}
    if not has_indicator:
        has_nan = np.isnan(parsed.values.reshape(len(are_far), -1)).any(axis=1)
        issues[NEWLY_MISSING] = has_nan & ~parsed.unreadable
    return issues


@dataclass(frozen=True)
class NumberEncoder(QuantityEncoder):
    """An encoder that scales numbers, and imputes missing ones."""

    kind = "number"
    style: NumberStyle
    scaler: Scaler

    @classmethod
    def fit(cls, column: RawColumn, format: ColumnFormat, weights: Vector, *, standardise: bool) -> Self:
        values = check_parsed(column, format.read(column), "numbers", is_training=True).values
        has_weight = weights > 0
        return cls(format.style, Scaler.fit(values[has_weight], weights[has_weight], standardise=standardise))

    @property
    def format(self) -> ColumnFormat:
        return ColumnFormat("number", self.style.unit, self.style.decimal_mark, bounds=self.scaler.clipped_range)

    @property
    def suffixes(self) -> list[str]:
        return self.scaler.suffixes

    @property
    def treatment(self) -> str:
        return "; ".join(_describe_style(self.style) + _describe_scaler(self.scaler))

    @property
    def typical(self) -> Vector:
        return self.scaler.typical

    def encode_plain(self, cell: Any) -> list[float] | None:
        if type(cell) not in (float, int, bool) or self.style.unit in (_numerals.PERCENT, _numerals.PERCENT_POINTS):
            return None
        if cell != cell:
            return self.scaler.transform_one(cell) if self.scaler.has_indicator else None
        if abs(cell) >= LARGEST_EXACT or self.scaler.are_far_outside(cell):
            return None
        return self.scaler.transform_one(cell)

    def encode_parsed(self, column: RawColumn, parsed: ParsedValues) -> tuple[Matrix, CellIssues]:
        values = check_parsed(column, parsed, "numbers").values
        are_far = self.scaler.are_far_outside(values)
        issues = _find_issues(parsed, are_far, "numbers", has_indicator=self.scaler.has_indicator)
        return self.scaler.transform(values), issues


def _describe_style(style: NumberStyle) -> list[str]:
    steps = []
    if style.decimal_mark == ",":
        steps.append("read with a decimal comma")
    if style.unit in (_numerals.PERCENT, _numerals.PERCENT_POINTS):
        steps.append("percentages, as fractions")
    elif style.unit in (_numerals.HOURS_MINUTES, _numerals.MINUTES_SECONDS):
        steps.append(f"read as {style.unit}, in seconds")
    elif style.unit == _numerals.MULTIPLES:
        steps.append("read with k for a thousand and M for a million")
    elif style.unit:
        steps.append(f"in {style.unit}")
    return steps


def _describe_scaler(scaler: Scaler) -> list[str]:
    steps = []
    if clipping := scaler.clipping:
        steps.append(f"outliers clipped to {clipping.low:.4g} to {clipping.high:.4g}, with the excess apart")
    if scaler.centre == scaler.low and scaler.scale == scaler.high - scaler.low:
        steps.append("coded as 0 or 1")
    elif scaler.centre == 0 and scaler.scale == 1:
        steps.append("as it is")
    else:
        steps.append(f"standardised (mean {scaler.centre:.4g}, deviation {scaler.scale:.4g})")
    if scaler.has_indicator:
        steps.append(f"missing cells marked, and filled with the median, {scaler.fill:.4g}")
    return steps


class CalendarStats(NamedTuple):
    """Where some dates fall in the day, week, month and year. Those of several blocks of rows can be merged."""

    weight: float
    #: For each of `CYCLES`, the weighted sum of the dates' phases, as points on the unit circle.
    resultants: Array
    #: The least and the greatest count of days since the month began, and of days until it ends.
    min_days: Array
    max_days: Array

    @classmethod
    def of(cls, days: Vector, weights: Vector) -> "CalendarStats":
        resultants = np.array([weights @ np.exp(2j * np.pi * days / length) for length in CYCLES.values()])
        dates = _dates.to_dates(days)
        months = dates.astype("M8[M]")
        counts = np.array([dates - months, (months + _dates.MONTH) - dates]).astype(np.intp)
        return cls(float(weights.sum()), resultants, counts.min(axis=1), counts.max(axis=1))

    def merged(self, other: "CalendarStats") -> "CalendarStats":
        return CalendarStats(
            weight=self.weight + other.weight,
            resultants=self.resultants + other.resultants,
            min_days=np.minimum(self.min_days, other.min_days),
            max_days=np.maximum(self.max_days, other.max_days),
        )

    def cycles(self, scaler: Scaler) -> tuple[str, ...]:
        """The cycles that the dates go round. One that they meet at one phase only would say nothing of new dates."""
        low, high = scaler.clipped_range
        cycles = [
            name
            for (name, length), resultant in zip(CYCLES.items(), self.resultants, strict=True)
            if high - low >= length and abs(resultant) < 0.99 * self.weight
        ]
        are_monthly = (self.min_days == self.max_days).any()
        if are_monthly and "week" in cycles:
            cycles.remove("week")
        return tuple(cycles)


@dataclass(frozen=True)
class DateEncoder(QuantityEncoder):
    """An encoder of dates: the time as a number, and the cosine and sine of its phase in each of some `cycles`."""

    kind = "date"
    form: str
    is_zoned: bool
    scaler: Scaler
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, column: RawColumn, format: ColumnFormat, weights: Vector) -> Self:
        parsed = check_parsed(column, format.read(column), "dates", is_training=True)
        has_weight = weights > 0
        scaler = Scaler.fit(parsed.values[has_weight], weights[has_weight], standardise=True)
        is_known = has_weight & parsed.is_read
        cycles = CalendarStats.of(parsed.values[is_known], weights[is_known]).cycles(scaler) if is_known.any() else ()
        return cls(format.form or _dates.ISO, parsed.is_zoned, scaler, cycles)

    @property
    def format(self) -> ColumnFormat:
        last_year = _dates.last_year_around(self.scaler.low, self.scaler.fill, self.scaler.high)
        return ColumnFormat("date", form=self.form, last_year=last_year)

    @property
    def suffixes(self) -> list[str]:
        return self.scaler.suffixes + [f" in {cycle}, {axis}" for cycle in self.cycles for axis in ("cos", "sin")]

    @property
    def treatment(self) -> str:
        steps = [] if self.form == _dates.ISO else [f"read as {self.form}"]
        if self.scaler.clipping:
            steps.append("outliers clipped, with the excess apart")
        time = "the time in UTC, standardised" if self.is_zoned else "the time, standardised"
        steps.append(f"{time}, and its place in the {', '.join(self.cycles)}" if self.cycles else time)
        if self.scaler.has_indicator:
            steps.append("missing cells marked")
        return "; ".join(steps)

    def encode_parsed(self, column: RawColumn, parsed: ParsedValues) -> tuple[Matrix, CellIssues]:
        days = check_parsed(column, parsed, "dates").values
        are_far = self.scaler.are_far_outside(days)
        issues = _find_issues(parsed, are_far, "dates", has_indicator=self.scaler.has_indicator)
        if parsed.is_zoned != self.is_zoned and "day" in self.cycles:
            zone = "with a time zone" if parsed.is_zoned else "without a time zone"
            issues[f"{zone}, unlike those in training, so the hour may be off"] = parsed.is_read
        return self._features_of(days), issues

    @property
    def typical(self) -> Vector:
        return self._features_of(np.array([self.scaler.fill]))[0]

    def _features_of(self, days: Vector) -> Matrix:
        features = [self.scaler.transform(days)]
        for cycle in self.cycles:
            phases = 2 * np.pi * (days / CYCLES[cycle] % 1)
            features += [np.nan_to_num(np.cos(phases)), np.nan_to_num(np.sin(phases))]
        return np.column_stack(features)


@dataclass(frozen=True)
class VectorEncoder(ColumnEncoder):
    """An encoder that scales each entry of a vector as a column of its own. All share one indicator of missing ones."""

    kind = "vector"
    scalers: tuple[Scaler, ...]
    has_indicator: bool

    @classmethod
    def fit(cls, column: RawColumn, n_entries: int, weights: Vector, *, standardise: bool) -> Self:
        has_weight = weights > 0
        vectors = check_parsed(column, _vectors.parse_vectors(column, n_entries), "vectors").values[has_weight]
        scalers = [Scaler.fit(values, weights[has_weight], standardise=standardise) for values in vectors.T]
        return cls.of_scalings(scalers)

    @classmethod
    def of_scalings(cls, scalers: list[Scaler]) -> Self:
        has_indicator = any(scaler.has_indicator for scaler in scalers)
        return cls(tuple(scaler._replace(has_indicator=False) for scaler in scalers), has_indicator)

    @property
    def suffixes(self) -> list[str]:
        entries = [f"[{entry}]{suffix}" for entry, scaler in enumerate(self.scalers) for suffix in scaler.suffixes]
        return [*entries, " is missing"] if self.has_indicator else entries

    @property
    def treatment(self) -> str:
        treatment = f"{len(self.scalers):,} entries, each as a column of numbers"
        return f"{treatment}; missing cells marked" if self.has_indicator else treatment

    @property
    def typical(self) -> Vector:
        return np.concatenate([*(scaler.typical for scaler in self.scalers), np.zeros(int(self.has_indicator))])

    def encode(self, column: RawColumn) -> tuple[Matrix, CellIssues]:
        what = f"vectors of {len(self.scalers):,} numbers"
        parsed = check_parsed(column, _vectors.parse_vectors(column, len(self.scalers)), what)
        entries = list(zip(self.scalers, parsed.values.T, strict=True))
        features = [scaler.transform(values) for scaler, values in entries]
        if self.has_indicator:
            features.append(np.array(np.isnan(parsed.values).any(axis=1, keepdims=True), np.float64))
        are_far = np.any([scaler.are_far_outside(values) for scaler, values in entries], axis=0)
        return np.hstack(features), _find_issues(parsed, are_far, what, has_indicator=self.has_indicator)
