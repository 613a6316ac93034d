"""Standardising a column of numbers, robustly: a few outliers do not set its scale."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from riskmin._fit.statistics import deviation, mean, quantiles
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._spaces.design.columns import exact_scale

#: Values must be smaller than this, so that their differences and sums are finite.
MAX_VALUE = 1e300
#: Features are clipped to this size, so that their squares are finite.
MAX_FEATURE = 1e100

# Outliers lie this many times further from the median than any other value.
_MIN_GAP = 2.5
# They have at most this share of the weight.
_MAX_OUTLIER_SHARE = 0.25
# One value alone, such as a sentinel for "unknown", may have this share.
_MAX_SENTINEL_SHARE = 0.5
# They are clipped only if they make the standard deviation this many times greater.
_MIN_INFLATION = 2.0


class LogHistogram(NamedTuple):
    """A histogram with a bin for each power of two in the values' distance from `centre`, on each side of it.

    It finds the gap that parts outliers from the rest, and those of several blocks of rows can be merged.
    Each bin that is not empty has a key, a total weight, and its lowest and highest value.
    """

    centre: float
    keys: Indices
    weights: Vector
    lows: Vector
    highs: Vector

    @classmethod
    def of(cls, values: Vector, weights: Vector, centre: float) -> "LogHistogram":
        mantissas, exponents = np.frexp(values - centre)
        keys = np.sign(mantissas).astype(np.intp) * (exponents + 1100)  # An exponent is at least -1073.
        return cls(centre, keys, weights, values, values)._join_equal_keys()

    def merged(self, other: "LogHistogram") -> "LogHistogram":
        both = LogHistogram(
            centre=self.centre,
            keys=np.concatenate([self.keys, other.keys]),
            weights=np.concatenate([self.weights, other.weights]),
            lows=np.concatenate([self.lows, other.lows]),
            highs=np.concatenate([self.highs, other.highs]),
        )
        return both._join_equal_keys()

    def _join_equal_keys(self) -> "LogHistogram":
        min_key = self.keys.min()
        bins = self.keys - min_key
        n_bins = bins.max() + 1
        lows = np.full(n_bins, np.inf)
        highs = np.full(n_bins, -np.inf)
        np.minimum.at(lows, bins, self.lows)
        np.maximum.at(highs, bins, self.highs)
        used = np.flatnonzero(lows <= highs)
        weights: Array = np.bincount(bins, self.weights)
        return LogHistogram(self.centre, used + min_key, weights[used], lows[used], highs[used])

    def limits(self) -> tuple[float, float] | None:
        """Limits somewhat beyond the inliers, or None if there are no outliers.

        The bins are taken outwards from the centre, up to the first wide gap that has little weight beyond it.
        """
        distances = np.abs([self.lows - self.centre, self.highs - self.centre])
        order = np.argsort(distances.min(axis=0), kind="stable")
        nearest = distances.min(axis=0)[order]
        farthest = np.maximum.accumulate(distances.max(axis=0)[order])
        # Values at the centre are left out, or the few that are not 0 in a sparse column would all be outliers.
        weight_within = np.cumsum(np.where(nearest > 0, self.weights[order], 0.0))
        max_shares = np.full(len(order) - 1, _MAX_OUTLIER_SHARE)
        if self.lows[order[-1]] == self.highs[order[-1]]:
            max_shares[-1:] = _MAX_SENTINEL_SHARE
        is_wide = nearest[1:] >= _MIN_GAP * farthest[:-1]
        is_gap = is_wide & (weight_within[:-1] >= (1 - max_shares) * weight_within[-1])
        if not is_gap.any():
            return None
        inlier_bins = order[: np.argmax(is_gap) + 1]
        low, high = float(self.lows[inlier_bins].min()), float(self.highs[inlier_bins].max())
        margin = (high - low) / 2
        return (low - margin, high + margin) if margin else None


class Clipping(NamedTuple):
    """Limits on a column's values. What lies beyond them is a feature of its own, divided by `scale`."""

    low: float
    high: float
    scale: float


class Scaler(NamedTuple):
    """The map (x - centre) / scale, with `fill` imputed for a missing x. `low` and `high` are the training range.

    If the training values had outliers, x is clipped first, and a second feature has the excess. The two still add
    up to x, so a linear model loses nothing. If any was missing, a last feature indicates a missing x.
    """

    centre: float
    scale: float
    fill: float
    low: float
    high: float
    has_indicator: bool
    clipping: Clipping | None = None

    @classmethod
    def fit(cls, values: Vector, weights: Vector, *, standardise: bool) -> Self:
        is_known = ~np.isnan(values)
        if not is_known.any():
            return cls.identity()
        has_missing = not is_known.all()
        values = values[is_known]
        weights = weights[is_known] / exact_scale(weights.max())
        low, high = float(values.min()), float(values.max())
        median = float(quantiles(values, weights, [0.5])[0])
        if not standardise:
            return cls(centre=0.0, scale=1.0, fill=median, low=low, high=high, has_indicator=has_missing)
        if ((values == low) | (values == high)).all():
            return cls.from_statistics(low, high, median, None, has_missing)

        def moments(values: Vector) -> tuple[float, float]:
            return mean(values, weights, median), deviation(values, weights)

        scaler = cls.from_statistics(low, high, median, moments(values), has_missing)
        limits = LogHistogram.of(values, weights, median).limits()
        if limits is None:
            return scaler
        return scaler.with_clipping(limits, moments(values.clip(*limits)))

    @classmethod
    def identity(cls) -> Self:
        """The scaler of a column that has no values."""
        return cls(centre=0.0, scale=1.0, fill=0.0, low=0.0, high=0.0, has_indicator=False)

    @classmethod
    def from_statistics(
        cls, low: float, high: float, median: float, moments: tuple[float, float] | None, has_missing: bool
    ) -> Self:
        """The scaler of a column with these `moments`, its mean and standard deviation.

        They are None for a column of two values, which become 0 and 1: standardised, a rare flag would outweigh all.
        """
        centre, std = moments or (low, 0.0)
        scale = std or high - low or abs(low) or 1.0
        return cls(centre, scale, median, low, high, has_missing)

    def with_clipping(self, limits: tuple[float, float], moments: tuple[float, float]) -> Self:
        """This scaler with limits, if they matter. `moments` are the mean and deviation of the clipped values."""
        centre, scale = moments
        if not 0 < _MIN_INFLATION * scale < self.scale:
            return self
        return self._replace(centre=centre, scale=scale, clipping=Clipping(*limits, self.scale))

    @property
    def clipped_range(self) -> tuple[float, float]:
        """The range of the training values after any clipping."""
        if self.clipping is None:
            return self.low, self.high
        return max(self.low, self.clipping.low), min(self.high, self.clipping.high)

    @property
    def suffixes(self) -> list[str]:
        suffixes = [""]
        if self.clipping:
            suffixes.append(" beyond its limits")
        if self.has_indicator:
            suffixes.append(" is missing")
        return suffixes

    @property
    def typical(self) -> Vector:
        """The features of the median."""
        return np.array(self.transform_one(self.fill))

    def transform(self, values: Vector) -> Matrix:
        is_missing = np.isnan(values)
        values = np.where(is_missing, self.fill, values)
        with np.errstate(over="ignore"):
            if self.clipping is None:
                features = [(values - self.centre) / self.scale]
            else:
                clipped = values.clip(self.clipping.low, self.clipping.high)
                features = [(clipped - self.centre) / self.scale, (values - clipped) / self.clipping.scale]
        if self.has_indicator:
            features.append(is_missing)
        return np.column_stack(features).clip(-MAX_FEATURE, MAX_FEATURE)

    def transform_one(self, value: float) -> list[float]:
        """`transform` for one value, without the overhead of arrays."""
        is_missing = math.isnan(value)
        value = self.fill if is_missing else value
        if self.clipping is None:
            features = [(value - self.centre) / self.scale]
        else:
            clipped = min(max(value, self.clipping.low), self.clipping.high)
            features = [(clipped - self.centre) / self.scale, (value - clipped) / self.clipping.scale]
        if self.has_indicator:
            features.append(float(is_missing))
        return [min(max(feature, -MAX_FEATURE), MAX_FEATURE) for feature in features]

    def are_far_outside(self, values: Any) -> Any:
        """Whether each value is further outside the training range than its width."""
        width = self.high - self.low
        return (values < self.low - width) | (values > self.high + width)
