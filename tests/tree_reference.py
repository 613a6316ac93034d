"""Trees by plain enumeration, and small problems full of ties for them."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy


class Split(NamedTuple):
    gain: float
    goes_left: np.ndarray


class Leaf(NamedTuple):
    """A leaf of a growing tree, with its best split if the limits allow one."""

    rows: np.ndarray
    depth: int
    split: Split | None


def as_integers(values):
    """Floats exactly, as integers over one denominator, which is a power of two."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    common = max(denominator for _, denominator in ratios)
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def exact_squared_error(y, w):
    """sum w y^2 - (sum w y)^2 / sum w, with no rounding until the last division."""
    y, y_denominator = as_integers(y)
    w, w_denominator = as_integers(w)
    first = sum(weight * value for value, weight in zip(y, w, strict=True))
    second = sum(weight * value**2 for value, weight in zip(y, w, strict=True))
    return (second * sum(w) - first**2) / (sum(w) * w_denominator * y_denominator**2)


def leaf_loss(y, w, criterion):
    if y.ndim == 2:
        return float(np.mean([leaf_loss(column, w, criterion) for column in y.T]))
    if criterion == "squared_error":
        return exact_squared_error(y, w)
    if criterion == "absolute_error":
        return min(float(w @ np.abs(y - centre)) for centre in y)
    if criterion == "poisson":  # A leaf of zeros is barred.
        return float(w @ xlogy(y, y / np.average(y, weights=w))) if y.any() else np.inf
    sums = np.bincount(y, w)
    sums = np.sort(sums[sums > 0])
    if criterion == "zero_one":
        return float(sums[:-1].sum())
    shares = sums / sums.sum()
    return float(sums @ (1 - shares if criterion == "gini" else -np.log2(shares)))


def partitions(column, is_categorical=False):
    """Every way for one feature to send rows left, by rising threshold, with missing values first on the right."""
    is_missing = np.isnan(column)
    values = np.unique(column[~is_missing])
    if is_categorical:
        subsets = (subset for size in range(1, len(values) + 1) for subset in itertools.combinations(values, size))
        sides = [np.isin(column, subset) for subset in subsets]
    else:
        sides = [column <= value for value in values]
    if is_missing.any():
        sides += [side | is_missing for side in sides]
    return [side for side in sides if not side.all()]


def best_split(X, y, w, criterion, min_rows=0, categorical=()):
    """The first of the best splits, or None if the rows are pure or no split is allowed."""
    if (y == y[0]).all():
        return None
    loss = leaf_loss(y, w, criterion)
    best = None
    for feature in range(X.shape[1]):
        for left in partitions(X[:, feature], feature in categorical):
            if min(left.sum(), (~left).sum()) >= min_rows:
                gain = loss - sum(leaf_loss(y[side], w[side], criterion) for side in (left, ~left))
                if gain > (-np.inf if best is None else best.gain + 1e-9):
                    best = Split(gain, left)
    return best


def greedy_leaves(X, y, w, criterion, max_leaves=np.inf, max_depth=np.inf, min_rows=0, min_gain=0):
    """The rows of each leaf, from left to right, when the leaf that gains most is split first."""

    def make_leaf(rows, depth):
        split = best_split(X[rows], y[rows], w[rows], criterion, min_rows) if depth < max_depth else None
        is_allowed = split and split.gain >= min_gain * w.sum() - 1e-9
        return Leaf(rows, depth, split if is_allowed else None)

    leaves = [make_leaf(np.arange(len(y)), 0)]
    while len(leaves) < max_leaves and any(leaf.split for leaf in leaves):
        best = int(np.argmax([round(leaf.split.gain, 8) if leaf.split else -1 for leaf in leaves]))
        rows, depth, split = leaves[best]
        leaves[best : best + 1] = [make_leaf(rows[side], depth + 1) for side in (split.goes_left, ~split.goes_left)]
    return [leaf.rows.tolist() for leaf in leaves]


def leaves_of(model, X):
    """The rows of X in each leaf of a fitted tree, from left to right."""
    leaves = model.apply(X)
    return [np.flatnonzero(leaves == leaf).tolist() for leaf in np.unique(leaves)]


def least_objective(X, y, w, criterion, depth, penalty=0.0):
    """The least loss plus `penalty` a leaf, over all trees of at most this depth."""

    @functools.cache
    def best(rows, depth):
        index = np.array(rows)
        if depth == 0:
            return leaf_loss(y[index], w[index], criterion) + penalty
        options = [best(rows, 0)]
        for column in X[index].T:
            for left in partitions(column):
                options.append(sum(best(tuple(index[side].tolist()), depth - 1) for side in (left, ~left)))
        return min(options)

    return best(tuple(np.flatnonzero(w).tolist()), depth)


def tied_problem(seed, n_classes, max_rows=24, n_features=3, missing=0.0):
    """X, y and weights, with 0 classes for a regression.

    It has columns of few values, of many, and of mostly one; a repeated row; and whole or fractional weights.
    """
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, max_rows + 1)
    X = np.column_stack([rng.integers(-1, rng.choice([1, 3, 30]), n_rows) for _ in range(n_features)]) * 0.5
    X[rng.random(X.shape) < rng.choice([0, 0.7], n_features)] = rng.choice([0, 0.5])
    X[rng.random(X.shape) < missing] = np.nan
    y = rng.integers(0, n_classes, n_rows) if n_classes else rng.integers(-4, 5, n_rows) * 0.3
    X[-1] = X[0]
    if seed % 2:
        y[-1] = y[0]
    weightings = [np.ones(n_rows), rng.integers(1, 5, n_rows) * 1.0, rng.uniform(0.1, 2, n_rows)]
    return X, y, weightings[seed % 3]
