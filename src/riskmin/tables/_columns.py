"""What is learnt about one column, and the features that it gives."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from riskmin._design.columns import exact_scale
from riskmin._estimator.spread import quantiles
from riskmin._typing import Array, Matrix, Rows, Vector
from riskmin.tables import _parsing
from riskmin.tables._frames import as_text

_MOST_CATEGORIES, _MOST_WORDS = 200, 50_000
#: Each cycle's length in days. Day 0 was a Thursday, and the first of January.
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}


class Column(NamedTuple):
    """What a table model does with one column.

    `kind` is "number", "category", "date" or "text"; or, for one that is set aside, "identifier" or "ignore".
    """

    name: str
    kind: str
    treatment: str
    n_features: int


class Oddity(NamedTuple):
    """Cells of one column that a user should hear of."""

    what: str
    cells: pl.Series


class Encoder(ABC):
    @property
    @abstractmethod
    def suffixes(self) -> list[str]:
        """What follows the column's name in each feature's."""

    @property
    @abstractmethod
    def treatment(self) -> str: ...

    @abstractmethod
    def encode(self, column: pl.Series) -> tuple[Rows, list[Oddity]]:
        """A dense or sparse row of features for each cell."""


@dataclass(frozen=True)
class Numbers(Encoder):
    """(x - centre) / scale, with `fill` for a missing x. If training rows had gaps, a second feature marks them."""

    centre: float
    scale: float
    fill: float
    low: float
    high: float
    marks_gaps: bool

    @classmethod
    def of(cls, values: Vector, weights: Vector) -> Self:
        known = ~np.isnan(values)
        if not known.any():
            return cls(0.0, 1.0, 0.0, 0.0, 0.0, False)
        values, weights, has_gaps = values[known], weights[known] / exact_scale(weights.max()), not known.all()
        low, high, median = float(values.min()), float(values.max()), float(quantiles(values, weights, [0.5])[0])
        if ((values == low) | (values == high)).all():  # standardised, a rare flag would outweigh all else
            return cls(low, high - low or abs(low) or 1.0, median, low, high, has_gaps)
        unit = float(exact_scale(max(high - median, median - low)))  # so that no square overflows
        scaler = StandardScaler().fit(((values - median) / unit)[:, None], sample_weight=weights)
        return cls(float(median + unit * scaler.mean_[0]), float(unit * scaler.scale_[0]), median, low, high, has_gaps)

    @property
    def suffixes(self) -> list[str]:
        return ["", " is missing"][: 1 + self.marks_gaps]

    @property
    def treatment(self) -> str:
        is_flag = (self.centre, self.scale) == (self.low, self.high - self.low)
        scaling = "coded as 0 or 1" if is_flag else f"standardised (mean {self.centre:.4g}, deviation {self.scale:.4g})"
        return scaling + f"; missing cells marked, and filled with the median, {self.fill:.4g}" * self.marks_gaps

    def encode(self, column: pl.Series) -> tuple[Matrix, list[Oddity]]:
        return self.encode_parsed(column, checked(column, _parsing.numbers(column), "numbers"), "numbers")

    def encode_parsed(self, column: pl.Series, parsed: _parsing.Parsed, what: str) -> tuple[Matrix, list[Oddity]]:
        values, gaps, reach = parsed.values, np.isnan(parsed.values), self.high - self.low
        with np.errstate(over="ignore"):
            scaled = np.clip((np.where(gaps, self.fill, values) - self.centre) / self.scale, -1e100, 1e100)
        oddities = [
            Oddity(
                "far outside the training range",
                column.filter((values < self.low - reach) | (values > self.high + reach)),
            ),
            Oddity(f"not {what}, and taken as missing", column.filter(parsed.unreadable)),
        ]
        return np.column_stack([scaled, gaps][: 1 + self.marks_gaps]), oddities


def checked(column: pl.Series, parsed: _parsing.Parsed, what: str) -> _parsing.Parsed:
    if len(bad := np.flatnonzero(np.abs(parsed.values) > 1e300)):
        raise ValueError(
            f"Column {column.name!r} has {parsed.values[bad[0]]} in row {bad[0]}. It must be finite, and below 1e300. "
            "Make such cells missing."
        )
    is_other_type = column.dtype == pl.Datetime or column.dtype.is_numeric()
    if parsed.unreadable.sum() > (0 if is_other_type else 20) and not parsed.share_read:
        first = column.filter(parsed.unreadable)[0]
        raise ValueError(f"Column {column.name!r} should hold {what}, but has none: it starts with {first!r:.60}.")
    return parsed


@dataclass(frozen=True)
class Dates(Encoder):
    """The time as a number, and its place in each of some `cycles` as a point on a circle."""

    form: str
    trend: Numbers
    cycles: tuple[str, ...]

    @classmethod
    def of(cls, form: str, days: Vector, weights: Vector) -> Self:
        known = days[~np.isnan(days)]
        # A cycle that the rows do not go round, or meet at one place only, would say nothing of new ones.
        cycles = [
            name
            for name, length in CYCLES.items()
            if len(known) and np.ptp(known) >= length and np.abs(np.exp(2j * np.pi * known / length).mean()) < 0.99
        ]
        return cls(form, Numbers.of(days, weights), tuple(cycles))

    @property
    def suffixes(self) -> list[str]:
        return self.trend.suffixes + [f" in {cycle}, {axis}" for cycle in self.cycles for axis in ("cos", "sin")]

    @property
    def treatment(self) -> str:
        cycles = f", and its place in the {', '.join(self.cycles)}" * bool(self.cycles)
        return f"the time, standardised{cycles}" + "; missing cells marked" * self.trend.marks_gaps

    def encode(self, column: pl.Series) -> tuple[Matrix, list[Oddity]]:
        parsed = checked(column, _parsing.days(column, self.form), "dates")
        trend, oddities = self.trend.encode_parsed(column, parsed, "dates")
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
        text = as_text(column)
        totals: Counter[str | None] = Counter()
        for value, weight in zip(text.to_list(), weights.tolist(), strict=True):
            totals[value] += weight
        ranked = sorted((value for value in totals if value is not None), key=lambda value: (-totals[value], value))
        return cls(tuple(sorted(ranked[:_MOST_CATEGORIES])), tuple(sorted(ranked[_MOST_CATEGORIES:])), None in totals)

    @property
    def suffixes(self) -> list[str]:
        return (
            [f" = {value}" for value in self.common]
            + [" is rare"] * bool(self.rare)
            + [" is missing"] * self.marks_gaps
        )

    @property
    def treatment(self) -> str:
        pooled = f", and {len(self.rare):,} rarer ones pooled" * bool(self.rare)
        return f"one-hot, {len(self.common)} categories{pooled}" + "; missing cells marked" * self.marks_gaps

    def encode(self, column: pl.Series) -> tuple[Rows, list[Oddity]]:
        text, width = as_text(column), len(self.suffixes)
        places: dict[str | None, int] = {value: place for place, value in enumerate(self.common)}
        places |= dict.fromkeys(self.rare, len(self.common)) | {None: width - 1 if self.marks_gaps else -1}
        codes = np.fromiter((places.get(value, -2) for value in text.to_list()), np.intp, len(text))
        rows = np.flatnonzero(codes >= 0)
        features = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(text), width))
        return features, [Oddity("of an unseen category", text.filter(codes == -2))]


@dataclass(frozen=True, eq=False)
class Words(Encoder):
    """tf-idf: (1 + log of a word's count) times its rarity, with each row scaled to length 1."""

    words: tuple[str, ...]
    rarities: Vector

    @classmethod
    def of(cls, column: pl.Series, weights: Vector) -> Self:
        """scikit-learn's own tf-idf takes no weights."""
        texts, counter = as_text(column).fill_null(""), _counter(None)
        if not texts.str.contains(r"[\p{L}\p{Nd}]").any():
            return cls((), np.empty(0))
        shares: Array = weights @ (counter.fit_transform(texts.to_list()) > 0)
        kept = np.sort(np.argsort(-shares, kind="stable")[:_MOST_WORDS])
        rarities = 1 + np.log((weights.sum() + 1) / (shares[kept] + 1))
        return cls(tuple(counter.get_feature_names_out()[kept].tolist()), rarities)

    @property
    def suffixes(self) -> list[str]:
        return [f" has {word}" for word in self.words]

    @property
    def treatment(self) -> str:
        return f"tf-idf of {len(self.words):,} words"

    def encode(self, column: pl.Series) -> tuple[Rows, list[Oddity]]:
        if not self.words:
            return sparse.csr_array((len(column), 0)), []
        counts = sparse.csr_array(_counter(self.words).transform(as_text(column).fill_null("").to_list()))
        counts.data = (1 + np.log(counts.data)) * self.rarities[counts.indices]
        return normalize(counts, copy=False), []


def _counter(words: tuple[str, ...] | None) -> CountVectorizer:
    return CountVectorizer(token_pattern=r"\w+", vocabulary=words, dtype=np.float64)
