"""The space in which a table's rows are compared, so that a distance says how unusual a difference is."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from riskmin._fit.statistics import deviation, lower_median, quantiles
from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin.kernels._learned import dense_columns
from riskmin.tables._scaling import MAX_FEATURE

# A number is measured linearly up to about so many standard deviations, and logarithmically beyond.
_LINEAR_RANGE = 3.0
# The correlations are shrunk by this share towards none, and are measured on scores of up to this size.
_SHRINKAGE = 0.1
_MAX_CORRELATED_SCORE = 4.0
_MAX_WHITENED = 1000


class OutlierEmbedding(NamedTuple):
    """A map of prepared features to: whitened numbers, the other features scaled, and a flag for each unseen category.

    The whitening is symmetric (ZCA), which leaves each coordinate as near to its own feature as it can be.
    """

    numbers: Indices
    centres: Vector
    spreads: Vector
    whitening: Matrix | None
    others: Indices
    origins: Vector
    factors: Vector
    #: For each column of categories, its first feature, the end of its features, and the factor of an unseen one.
    category_starts: Indices
    category_stops: Indices
    unseen_factors: Vector

    @classmethod
    def fit(cls, X: Rows, weights: Vector, is_quantity: Array, categories: list[slice]) -> Self:
        """X has distinct rows. Features that are neither quantities nor in `categories` are sparse, as words are."""
        shares = weights / weights.sum()
        least_share = 1 / max(weights.sum(), len(weights))
        origins = np.zeros(X.shape[1])
        factors = 1 / np.maximum(as_dense(abs(X).max(axis=0)), 1e-300)
        numbers = []
        for feature in np.flatnonzero(is_quantity).tolist():
            values = dense_columns(X, np.array([feature]))[:, 0]
            low, high = values.min(), values.max()
            if ((values > low) & (values < high)).any():
                numbers.append(feature)
            elif low < high:
                share = float(shares @ (values == high))
                origins[feature] = low if share <= 0.5 else high
                factors[feature] = _surprise(min(share, 1 - share)) / (high - low)
            else:  # Such as the indicator of a column that had no missing cell.
                origins[feature] = low
                factors[feature] = _surprise(least_share) / max(abs(low), 1.0)

        unseen_factors = []
        for features in categories:
            level_shares = shares @ X[:, features]
            factors[features] = _surprise(_share_as_rare(level_shares, np.maximum(level_shares, least_share)))
            unseen_factors.append(_surprise(_share_as_rare(level_shares, least_share) + least_share))

        columns = np.array(numbers, np.intp)
        values = dense_columns(X, columns)
        centres = np.array([lower_median(column, weights) for column in values.T])
        spreads = np.array([_spread(column, weights) for column in values.T])
        others = np.setdiff1d(np.arange(X.shape[1]), columns)
        return cls(
            numbers=columns,
            centres=centres,
            spreads=spreads,
            whitening=_whitening(_scores(values, centres, spreads), shares),
            others=others,
            origins=origins[others],
            factors=factors[others],
            category_starts=np.array([features.start for features in categories], np.intp),
            category_stops=np.array([features.stop for features in categories], np.intp),
            unseen_factors=np.array(unseen_factors, np.float64),
        )

    @property
    def features(self) -> Indices:
        """The feature that each coordinate stands for."""
        return np.concatenate([self.numbers, self.others, self.category_starts])

    def embed(self, X: Rows) -> Rows:
        scores = _scores(dense_columns(X, self.numbers), self.centres, self.spreads)
        if self.whitening is not None:
            scores = scores @ self.whitening
        unseen = np.empty((X.shape[0], len(self.unseen_factors)))
        for k, (start, stop) in enumerate(zip(self.category_starts, self.category_stops, strict=True)):
            unseen[:, k] = self.unseen_factors[k] * (1 - X[:, start:stop].sum(axis=1))
        if not sparse.issparse(X):
            others = (X[:, self.others] - self.origins) * self.factors
            return np.hstack([scores, others.clip(-MAX_FEATURE, MAX_FEATURE), unseen])
        origins = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.origins[None])
        others = (X[:, self.others] - origins) * self.factors
        return sparse.hstack([sparse.csr_array(scores), others, sparse.csr_array(unseen)], format="csr")


def _surprise(share: Array | float) -> Array:
    """About the standard score of a normal variable that is as rare as this share."""
    return np.sqrt(1 - 2 * np.log(np.clip(share, 1e-300, 1.0)))


def _share_as_rare(level_shares: Vector, shares: Vector | float) -> Array:
    """The share of the rows whose category is at most twice as common. Among many rare categories, none is odd."""
    ordered = np.sort(level_shares)
    return np.append(0.0, np.cumsum(ordered))[ordered.searchsorted(2 * (1 + 1e-9) * shares)]


def _spread(values: Vector, weights: Vector) -> float:
    """A standard deviation that outliers do not set, and that a column which is mostly one value still has."""
    low, far_low, high, far_high = quantiles(values, weights, [0.05 - 1e-9, 0.01 - 1e-9, 0.95 + 1e-9, 0.99 + 1e-9])
    winsorised = deviation(values.clip(low, high), weights)
    return max(winsorised, deviation(values.clip(far_low, far_high), weights) / 10) or deviation(values, weights)


def _scores(values: Matrix, centres: Vector, spreads: Vector) -> Matrix:
    with np.errstate(over="ignore"):
        return _LINEAR_RANGE * np.arcsinh(
            ((values - centres) / spreads).clip(-MAX_FEATURE, MAX_FEATURE) / _LINEAR_RANGE
        )


def _whitening(scores: Matrix, shares: Vector) -> Matrix | None:
    """The inverse square root of the shrunk correlations. Under it, values that seldom go together are far out."""
    if not 1 < scores.shape[1] <= _MAX_WHITENED:
        return None
    centred = scores.clip(-_MAX_CORRELATED_SCORE, _MAX_CORRELATED_SCORE)
    centred -= shares @ centred
    covariances = centred.T * shares @ centred
    deviations = np.sqrt(covariances.diagonal()).clip(min=1e-150)
    # Few rows show correlations by chance, and a row that is left out would not share them.
    shrinkage = min(max(_SHRINKAGE, 2 * scores.shape[1] / len(scores)), 1.0)
    eigenvalues, vectors = np.linalg.eigh(covariances / np.outer(deviations, deviations))
    return vectors / np.sqrt((1 - shrinkage) * eigenvalues.clip(min=0) + shrinkage) @ vectors.T
