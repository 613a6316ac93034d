"""What is learnt about one column, and the features that it gives."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize

from riskmin._design.columns import exact_scale
from riskmin._estimator.spread import deviation, mean, quantiles
from riskmin._typing import Array, Matrix, Rows, Vector
from riskmin.tables import _dates, _numerals, _words
from riskmin.tables._cells import MISSING, Parsed
from riskmin.tables._frames import as_text
from riskmin.tables._numerals import Style

_MOST_CATEGORIES, _MOST_WORDS = 200, 50_000
#: Each cycle's length in days.
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}
_NEW_GAP = "missing, as none was in training"

#: From what is odd about some cells, to a mask of them. A user should hear of those that start with "not" at any time.
Oddities = dict[str, Array]


class Encoder(ABC):
    @property
    @abstractmethod
    def suffixes(self) -> list[str]:
        """What follows the column's name in each feature's."""

    @property
    @abstractmethod
    def treatment(self) -> str: ...

    @abstractmethod
    def encode(self, column: pl.Series) -> tuple[Rows, Oddities]:
        """A dense or sparse row of features for each cell."""


class Scaling(NamedTuple):
    """(x - centre) / scale, with `fill` for a missing x. If training rows had gaps, a second feature marks them."""

    centre: float
    scale: float
    fill: float
    low: float
    high: float
    marks_gaps: bool

    @classmethod
    def of(cls, values: Vector, weights: Vector, *, standardise: bool) -> Self:
        known = ~np.isnan(values)
        if not known.any():
            return cls.of_nothing()
        values, weights = values[known], weights[known] / exact_scale(weights.max())
        low, high, median = float(values.min()), float(values.max()), float(quantiles(values, weights, [0.5])[0])
        if not standardise:
            return cls(0.0, 1.0, median, low, high, not known.all())
        spread = None
        if not ((values == low) | (values == high)).all():
            spread = mean(values, weights, median), deviation(values, weights)
        return cls.standard(low, high, median, spread, not known.all())

    @classmethod
    def of_nothing(cls) -> Self:
        return cls(0.0, 1.0, 0.0, 0.0, 0.0, False)

    @classmethod
    def standard(
        cls, low: float, high: float, median: float, spread: tuple[float, float] | None, has_gaps: bool
    ) -> Self:
        """`spread` is the mean and deviation, or None for two values: standardised, a rare flag would outweigh all."""
        centre, scale = spread or (low, 0.0)
        return cls(centre, scale or high - low or abs(low) or 1.0, median, low, high, has_gaps)

    @property
    def suffixes(self) -> list[str]:
        return ["", " is missing"][: 1 + self.marks_gaps]

    def encode(self, parsed: Parsed, what: str) -> tuple[Matrix, Oddities]:
        values, gaps, reach = parsed.values, np.isnan(parsed.values), self.high - self.low
        with np.errstate(over="ignore"):
            scaled = np.clip((np.where(gaps, self.fill, values) - self.centre) / self.scale, -1e100, 1e100)
        oddities = {
            "far outside the training range": (values < self.low - reach) | (values > self.high + reach),
            f"not readable as {what}, and taken as missing": parsed.unreadable,
            _NEW_GAP: gaps & ~parsed.unreadable & (not self.marks_gaps),
        }
        return np.column_stack([scaled, gaps][: 1 + self.marks_gaps]), oddities


def checked(column: pl.Series, parsed: Parsed, what: str, *, is_training: bool = False) -> Parsed:
    if len(bad := np.flatnonzero(np.abs(parsed.values) > 1e300)):
        raise ValueError(
            f"Column {column.name!r} has {parsed.values[bad[0]]} in row {bad[0]}. It must be finite, and below 1e300. "
            "Make such cells missing."
        )
    is_other_type = column.dtype == pl.Datetime if what == "numbers" else column.dtype.is_numeric()
    if (is_training or is_other_type) and parsed.unreadable.any() and not parsed.share_read:
        first = column.filter(parsed.unreadable)[0]
        raise ValueError(
            f"Column {column.name!r} should hold {what}, but has none, only such as {first!r:.60}. Convert it first."
        )
    return parsed


@dataclass(frozen=True)
class Numbers(Encoder):
    style: Style
    scaling: Scaling

    @classmethod
    def of(cls, column: pl.Series, style: Style, weights: Vector, *, standardise: bool) -> Self:
        values, used = (
            checked(column, _numerals.numbers(column, style), "numbers", is_training=True).values,
            weights > 0,
        )
        return cls(style, Scaling.of(values[used], weights[used], standardise=standardise))

    @property
    def suffixes(self) -> list[str]:
        return self.scaling.suffixes

    @property
    def treatment(self) -> str:
        (centre, scale, fill, low, high, marks_gaps), (mark, unit) = self.scaling, self.style
        steps = ["read with a decimal comma"] * (mark == ",") + [f"in {unit}"] * bool(unit)
        if (centre, scale) == (low, high - low):
            steps.append("coded as 0 or 1")
        else:
            steps.append(
                "as it is" if (centre, scale) == (0, 1) else f"standardised (mean {centre:.4g}, deviation {scale:.4g})"
            )
        return "; ".join(steps + [f"missing cells marked, and filled with the median, {fill:.4g}"] * marks_gaps)

    def encode(self, column: pl.Series) -> tuple[Matrix, Oddities]:
        return self.scaling.encode(checked(column, _numerals.numbers(column, self.style), "numbers"), "numbers")


@dataclass(frozen=True)
class Dates(Encoder):
    """The time as a number, and its place in each of some `cycles` as a point on a circle."""

    form: str
    is_zoned: bool
    scaling: Scaling
    cycles: tuple[str, ...]

    @classmethod
    def of(cls, column: pl.Series, form: str, weights: Vector) -> Self:
        parsed, used = checked(column, _dates.days(column, form), "dates", is_training=True), weights > 0
        known = parsed.values[used & ~np.isnan(parsed.values)]
        scaling = Scaling.of(parsed.values[used], weights[used], standardise=True)
        return cls(form, parsed.is_zoned, scaling, cls.cycles_of(scaling, cls.turns(known) / max(len(known), 1)))

    @staticmethod
    def turns(days: Vector) -> Array:
        """For each cycle, the sum of the days' places in it, as points on the unit circle."""
        return np.array([np.exp(2j * np.pi * days / length).sum() for length in CYCLES.values()])

    @staticmethod
    def cycles_of(scaling: Scaling, mean_turns: Array) -> tuple[str, ...]:
        """A cycle that the rows do not go round, or meet at one place only, would say nothing of new ones."""
        span = scaling.high - scaling.low
        return tuple(
            name for name, turn in zip(CYCLES, mean_turns, strict=True) if span >= CYCLES[name] and abs(turn) < 0.99
        )

    @property
    def suffixes(self) -> list[str]:
        return self.scaling.suffixes + [f" in {cycle}, {axis}" for cycle in self.cycles for axis in ("cos", "sin")]

    @property
    def treatment(self) -> str:
        time = f"read as {self.form}; " * (self.form != _dates.ISO) + "the time" + " in UTC" * self.is_zoned
        cycles = f", and its place in the {', '.join(self.cycles)}" * bool(self.cycles)
        return f"{time}, standardised{cycles}" + "; missing cells marked" * self.scaling.marks_gaps

    def encode(self, column: pl.Series) -> tuple[Matrix, Oddities]:
        parsed = checked(column, _dates.days(column, self.form), "dates")
        trend, oddities = self.scaling.encode(parsed, "dates")
        if parsed.is_zoned != self.is_zoned:
            what = f"with{'out' * self.is_zoned} a time zone, unlike those in training, so the hour may be off"
            oddities[what] = ~np.isnan(parsed.values)
        angles = (2 * np.pi * (parsed.values / CYCLES[cycle] % 1) for cycle in self.cycles)
        return np.column_stack([trend, *(np.nan_to_num(f(a)) for a in angles for f in (np.cos, np.sin))]), oddities


@dataclass(frozen=True)
class Categories(Encoder):
    """A feature of 0 or 1 for each of `common`, one that all `rare` share, and one if training rows had gaps."""

    common: tuple[str, ...]
    rare: tuple[str, ...]
    marks_gaps: bool

    @classmethod
    def of(cls, column: pl.Series, weights: Vector) -> Self:
        return cls.of_totals(cls.totals(column, weights))

    @staticmethod
    def totals(column: pl.Series, weights: Vector) -> Counter[str | None]:
        totals: Counter[str | None] = Counter()
        for value, weight in zip(as_text(column).to_list(), weights.tolist(), strict=True):
            if weight:
                totals[value] += weight
        return totals

    @classmethod
    def of_totals(cls, totals: Counter[str | None]) -> Self:
        ranked = sorted((value for value in totals if value is not None), key=lambda value: (-totals[value], value))
        return cls(tuple(sorted(ranked[:_MOST_CATEGORIES])), tuple(sorted(ranked[_MOST_CATEGORIES:])), None in totals)

    @property
    def suffixes(self) -> list[str]:
        others = [" is rare"] * bool(self.rare) + [" is missing"] * self.marks_gaps
        return [f" = {value}" for value in self.common] + others

    @property
    def treatment(self) -> str:
        pooled = f", and {len(self.rare):,} rarer ones pooled" * bool(self.rare)
        return f"one-hot, {len(self.common)} categories{pooled}" + "; missing cells marked" * self.marks_gaps

    def encode(self, column: pl.Series) -> tuple[Rows, Oddities]:
        cells, width, gap, unseen = as_text(column).to_list(), len(self.suffixes), -1, -2
        places = {value: place for place, value in enumerate(self.common)} | dict.fromkeys(self.rare, len(self.common))
        missing = width - 1 if self.marks_gaps else gap
        if new := set(cells) - places.keys() - {None}:
            # A file's reader may have made numbers of codes such as 01, if those were all that it met.
            meanings: dict[float | None, int] = {None: unseen}
            for value, place in places.items():
                key = _as_number(value)
                meanings[key] = place if meanings.get(key, place) == place else unseen
            places |= {value: meanings.get(_as_number(value), unseen) for value in new}
            places |= {value: missing for value in new if value.lower() in MISSING}
        codes = np.fromiter((missing if value is None else places[value] for value in cells), np.intp, len(cells))
        rows = np.flatnonzero(codes >= 0)
        features = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(cells), width))
        return features, {"of an unseen category": codes == unseen, _NEW_GAP: codes == gap}


def _as_number(text: str) -> float | None:
    """To the digits that float32 has, unless it is whole."""
    with contextlib.suppress(ValueError):
        number = float({"true": "1", "false": "0"}.get(text.lower(), text))
        return (number if abs(number) < 2**53 else None) if number.is_integer() else float(f"{number:.6g}")
    return None


@dataclass(frozen=True, eq=False)
class Words(Encoder):
    """tf-idf: (1 + log of a word's count) times its rarity, with each row scaled to length 1."""

    words: tuple[str, ...]
    rarities: Vector

    @classmethod
    def of(cls, column: pl.Series, weights: Vector) -> Self:
        """scikit-learn's own tf-idf takes no weights."""
        return cls.of_totals(cls.totals(column, weights), float(weights.sum()))

    @staticmethod
    def totals(column: pl.Series, weights: Vector) -> Counter[str]:
        """The weight of the rows that have each word."""
        texts, counter = _words.words_of(column.filter(weights > 0)), _words.counter(None)
        if not any(texts):
            return Counter()
        shares: Array = weights[weights > 0] @ (counter.fit_transform(texts) > 0)
        return Counter(dict(zip(counter.get_feature_names_out().tolist(), shares.tolist(), strict=True)))

    @classmethod
    def of_totals(cls, totals: Counter[str], weight: float) -> Self:
        kept = sorted(sorted(totals, key=lambda word: (-totals[word], word))[:_MOST_WORDS])
        return cls(tuple(kept), 1 + np.log((weight + 1) / (np.array([totals[word] for word in kept]) + 1)))

    @property
    def suffixes(self) -> list[str]:
        return [f" has {word}" for word in self.words]

    @property
    def treatment(self) -> str:
        return f"tf-idf of {len(self.words):,} words"

    def encode(self, column: pl.Series) -> tuple[Rows, Oddities]:
        if not self.words:
            return sparse.csr_array((len(column), 0)), {}
        counts = sparse.csr_array(_words.counter(self.words).transform(_words.words_of(column)))
        counts.data = (1 + np.log(counts.data)) * self.rarities[counts.indices]
        is_text = column.dtype in (pl.String, pl.Categorical)
        oddities = {} if is_text else {f"of type {column.dtype}, not text": as_text(column).is_not_null().to_numpy()}
        return normalize(counts, copy=False), oddities
