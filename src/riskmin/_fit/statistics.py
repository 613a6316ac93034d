"""Weighted statistics of the features, the target and the kernel."""

import functools
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.simd import item, load, maximum, minimum, prefetch, store, width
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Rows, Vector
from riskmin._runtime.workers import in_bands
from riskmin._spaces.design.columns import Ranges, feature_positions
from riskmin._spaces.gram import Gram, KernelEvaluator
from riskmin.certificate import Tolerance

#: The two quantiles of |y - median| that make up a `TargetScale`, and their values for a standard normal y.
SCALE_LEVELS = [0.5, 0.75]
_OF_STANDARD_NORMAL = np.array([0.6745, 1.1503])
#: The draws of rows that give a rough variance.
DRAWS_FOR_VARIANCE = 24
_FEW_VALUES = 500
_ROWS_PER_SUM = 256
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class FeatureSpread(NamedTuple):
    """Statistics of the columns `features`. Any others, up to `width`, are all zero."""

    width: int
    features: Indices
    means: Vector
    variances: Vector
    ranges: Vector

    @classmethod
    def of(cls, X: Rows, rows: Indices, weights: Vector) -> "FeatureSpread":
        measure = _spread_of_sparse if is_sparse(X) else _spread_of_dense
        with np.errstate(over="ignore", invalid="ignore"):
            return measure(X, rows, weights / weights.sum())

    def of_all_features(self) -> "FeatureSpread":
        table = np.zeros((3, self.width))
        table[:, self.features] = self.means, self.variances, self.ranges
        return FeatureSpread(self.width, np.arange(self.width), *table)

    def pooled(self, other: "FeatureSpread", share: float) -> "FeatureSpread":
        """The means and variances with more rows, of the same features, that have this share of all the weight."""
        with np.errstate(over="ignore", invalid="ignore"):
            shift = other.means - self.means
            variances = (1 - share) * (self.variances + share * shift**2) + share * other.variances
            return self._replace(means=self.means + share * shift, variances=variances)

    def overall_variance(self) -> float:
        """The variance of all entries together, as `X.var()` on repeated rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            n_empty = self.width - len(self.features)
            origin = 0.0 if n_empty else self.means[0]  # so that equal means differ by exactly 0
            means = self.means - origin
            grand_mean = means.sum() / self.width
            between = ((means - grand_mean) ** 2).sum()
            return float((self.variances.sum() + between + n_empty * grand_mean**2) / self.width)


def _spread_of_dense(X: Rows, rows: Indices, shares: Vector) -> FeatureSpread:
    n_features = X.shape[1]
    if X.dtype != np.float64 or not X.flags.c_contiguous:
        X = np.ascontiguousarray(X[rows], np.float64)
        rows = np.arange(len(rows))
    origin = X[rows[shares.argmax()]]

    def statistics_of(band: slice) -> Matrix:
        statistics = np.zeros((6, n_features))
        _add_moments_and_ranges(X, rows[band], shares[band], origin, statistics)
        return statistics[:4].copy()

    # Bands of very wide rows must not be so thin that their statistics outweigh them.
    statistics, *others = in_bands(statistics_of, len(rows), min(n_features, 4096))
    first_moment, second_moment, low, high = statistics
    for other in others:
        statistics[:2] += other[:2]
        np.minimum(low, other[2], out=low)
        np.maximum(high, other[3], out=high)
    variances = np.maximum(second_moment - first_moment**2, 0.0)
    return FeatureSpread(n_features, np.arange(n_features), origin + first_moment, variances, high - low)


@jit
def _add_moments_and_ranges(
    X: ReadOnly[Matrix], rows: Indices, shares: Vector, origin: ReadOnly[Vector], out: Matrix
) -> None:
    """Write the two moments, the least and the greatest of the rows less the origin to four rows of `out`.

    Its last two rows hold the moments of a few rows at a time, so that a long sum gathers little rounding error.
    """
    n_features = len(origin)
    step = width(out, 1)
    tail = n_features - n_features % step
    for top in range(0, len(rows), _ROWS_PER_SUM):
        for i in range(top, min(top + _ROWS_PER_SUM, len(rows))):
            first = rows[i] * n_features
            upcoming = rows[min(i + 2, len(rows) - 1)] * n_features
            share = shares[i]
            for k in range(0, tail, step):
                prefetch(X, upcoming + k)
                offsets = load(X, first + k, 1) - load(origin, k, 1)
                store(out, 2 * n_features + k, minimum(offsets, load(out, 2 * n_features + k, 1)))
                store(out, 3 * n_features + k, maximum(offsets, load(out, 3 * n_features + k, 1)))
                store(out, 4 * n_features + k, load(out, 4 * n_features + k, 1) + offsets * share)
                store(out, 5 * n_features + k, load(out, 5 * n_features + k, 1) + offsets * offsets * share)
            for k in range(tail, n_features):
                offset = item(X, first + k) - origin[k]
                out[2, k] = min(offset, out[2, k])
                out[3, k] = max(offset, out[3, k])
                out[4, k] += offset * share
                out[5, k] += offset * offset * share
        for moment in range(2):
            for k in range(n_features):
                out[moment, k] += out[4 + moment, k]
                out[4 + moment, k] = 0.0


def _spread_of_sparse(X: Rows, rows: Indices, shares: Vector) -> FeatureSpread:
    X = X[rows]
    features, columns = feature_positions(X)
    ranges = Ranges.of_sparse(X, features, columns)
    entry_shares = np.repeat(shares, np.diff(X.indptr))

    def sum_by_column(values: Vector) -> Array:
        return np.bincount(columns, values, len(features))

    means = np.clip(sum_by_column(entry_shares * X.data), ranges.low, ranges.high)
    has_zeros = np.bincount(columns, minlength=len(features)) < len(rows)
    zero_shares = np.where(has_zeros, np.maximum(1 - sum_by_column(entry_shares), 0.0), 0.0)
    variances = sum_by_column(entry_shares * (X.data - means[columns]) ** 2) + zero_shares * means**2
    return FeatureSpread(X.shape[1], features, means, variances, ranges.high - ranges.low)


class TargetScale(NamedTuple):
    """Two robust estimates of y's standard deviation. Rows at the median do not count, so a mostly zero y has one.

    `narrow` ignores up to half of the rows as outliers. `wide` ignores a quarter, and so sees a y of two levels.
    """

    narrow: float = 1.0
    wide: float = 1.0

    @classmethod
    def of(cls, y: Vector, weights: Vector) -> Self:
        median = float(quantiles(y, weights, [0.5])[0])
        distances, weights = distances_from(median, y, weights)
        return cls.of_quantiles(quantiles(distances, weights, SCALE_LEVELS)) if len(distances) else cls()

    @classmethod
    def of_quantiles(cls, distances: Vector) -> Self:
        """The scale whose distances from the median have these quantiles at `SCALE_LEVELS`."""
        narrow, wide = (distances / _OF_STANDARD_NORMAL).tolist()
        return cls(min(narrow, wide), wide)


def distances_from(median: float, y: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The distances of y from its median that are not 0, and their weights."""
    is_counted = (y != median) & (weights > 0)
    return np.abs(y[is_counted] - median), weights[is_counted]


def rough_median(values: Vector) -> float:
    """The median of a few thousand of the values: an origin that costs the others no digits."""
    return float(np.median(values[:: len(values) // 4096 + 1]))


def mean(values: Vector, weights: Vector, origin: float | None = None) -> float:
    """The weighted mean, taken about an origin, by default the first value, so that an offset costs no digits."""
    origin = values[0] if origin is None else origin
    return float(origin + weights / weights.sum() @ (values - origin))


def deviation(values: Vector, weights: Vector) -> float:
    """The weighted standard deviation, at any scale that float64 holds."""
    values = values - values[np.argmax(weights)]
    scale = float(np.abs(values).max()) or 1.0
    values = values / scale
    shares = weights / weights.sum()
    return scale * float(np.sqrt(shares @ (values - shares @ values) ** 2))


def bulk_deviation(values: Vector, weights: Vector) -> float:
    """The standard deviation after winsorising at 5% on each side, unless that leaves no spread."""
    low, high = quantiles(values, weights, [0.05, 0.95])
    return deviation(values.clip(low, high), weights) or deviation(values, weights)


def quantiles(values: Vector, weights: Vector, levels: list[float]) -> Vector:
    """For each level, the least value with that share of the weight at or below it."""
    if len(values) > _FEW_VALUES and weights.min() == weights.max():  # Then a selection gives what a sort would.
        running = np.cumsum(weights)
        ranks = running.searchsorted(running[-1] * np.array(levels))
        return np.partition(values, ranks)[ranks]
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return values[order[running.searchsorted(running[-1] * np.array(levels))]]


def lower_median(values: Vector, weights: Vector) -> float:
    """The weighted median. Of two middle values it is the lower, however the sums of the weights round."""
    return float(quantiles(values, weights, [0.5 - 1e-9])[0])


def regression_tolerance(tol: float, y: Vector, weights: Vector) -> Tolerance:
    """The tolerance of a kernel regression, which tightens where y varies by less than 1."""
    spread = deviation(y, weights)
    if not spread:  # A constant's own size is the only scale.
        return Tolerance(tol, abs(float(y[0])) or 1.0)
    # Outliers must not loosen it for the other rows; nor must a target that is mostly flat make it 0.
    bulk = min(bulk_deviation(y, weights), 1.0) / min(spread, 1.0)
    return Tolerance(tol * max(bulk, 1e-4), spread)


def weighted_sample(weights: Vector, n_draws: int) -> tuple[Indices, Vector]:
    """Distinct rows, and their shares of the weight. Steps of the golden ratio follow no cycle in the rows' order."""
    running = weights.cumsum()
    drawn = running.searchsorted(_golden_positions(n_draws) * running[-1])
    is_new = np.ones(n_draws + 1, np.bool_)
    np.not_equal(drawn[1:], drawn[:-1], out=is_new[1:-1])
    starts = is_new.nonzero()[0]
    return drawn[starts[:-1]], (starts[1:] - starts[:-1]) / n_draws


@functools.lru_cache(maxsize=4)
def _golden_positions(n_draws: int) -> Vector:
    return np.sort(np.arange(1, n_draws + 1) * _GOLDEN_RATIO % 1)


def kernel_variance(evaluator: KernelEvaluator, weights: Vector) -> float:
    """The variance in the kernel's space of an evaluator's points, which have these weights, from a sample."""
    points, shares = weighted_sample(weights, DRAWS_FOR_VARIANCE)
    values = evaluator.block(points, points)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = abs(float(shares @ np.diagonal(values) - shares @ values @ shares))
    return variance if variance > 1e-14 * np.abs(values).max() else 0.0  # Less is rounding error.


def kernel_spread(gram: Gram, weights: Vector) -> float:
    """Half the squared distance between points in the kernel's space, from a sample. It is 0 if they coincide.

    It is the lower quartile over pairs. A mean would describe only the outliers.
    """
    sample = np.arange(0, len(gram), -(-len(gram) // 64))
    block = gram.block(sample, np.float64)[:, : len(sample)]
    shares = weights[sample] / weights[sample].sum()
    diagonal = np.diagonal(block)
    distances = np.abs((diagonal[:, None] + diagonal) / 2 - block)
    is_apart = distances > 0
    if not is_apart.any():
        return 0.0
    return float(quantiles(distances[is_apart], np.outer(shares, shares)[is_apart], [0.25])[0])
