"""Trees by plain enumeration, and small problems full of ties for them."""

import functools
import itertools
from fractions import Fraction

import numpy as np


def leaf_loss(y, w, criterion):
    if criterion == "squared_error":
        y, w = [Fraction(value) for value in y.tolist()], [Fraction(value) for value in w.tolist()]
        first, second = (sum(weight * value**power for value, weight in zip(y, w, strict=True)) for power in (1, 2))
        return float(second - first**2 / sum(w))
    sums = np.sort([w[y == label].sum() for label in set(y)])
    shares = sums / sums.sum()
    if criterion == "zero_one":
        return float(sums[:-1].sum())
    return float(sums @ (1 - shares if criterion == "gini" else -np.log2(shares)))


def partitions(column, is_categorical=False):
    """Every way for one feature to send rows left, by rising threshold, with missing values first on the right."""
    missing, values = np.isnan(column), np.unique(column[~np.isnan(column)])
    if is_categorical:
        subsets = (subset for size in range(1, len(values) + 1) for subset in itertools.combinations(values, size))
        sides = [np.isin(column, subset) for subset in subsets]
    else:
        sides = [column <= value for value in values]
    sides += [side | missing for side in sides if missing.any()]
    return [side for side in sides if not side.all()]


def best_split(X, y, w, criterion, least=0, categorical=()):
    """The gain, the feature and the left side of the first best split, or None."""
    loss, best = leaf_loss(y, w, criterion), None
    for feature in range(X.shape[1] if len(set(y)) > 1 else 0):
        for left in partitions(X[:, feature], feature in categorical):
            if min(left.sum(), (~left).sum()) >= least:
                gain = loss - sum(leaf_loss(y[side], w[side], criterion) for side in (left, ~left))
                if best is None or gain > best[0] + 1e-9:
                    best = gain, feature, left
    return best


def greedy_leaves(X, y, w, criterion, max_leaves=np.inf, max_depth=np.inf, least=0, least_gain=0):
    """The rows of each leaf, from left to right, when the leaf that gains most is split first."""

    def leaf(rows, depth):
        split = best_split(X[rows], y[rows], w[rows], criterion, least) if depth < max_depth else None
        return rows, depth, split if split and split[0] >= least_gain * w.sum() - 1e-9 else None

    leaves = [leaf(np.arange(len(y)), 0)]
    while len(leaves) < max_leaves and any(split for *_, split in leaves):
        at = int(np.argmax([round(split[0], 8) if split else -1 for *_, split in leaves]))
        rows, depth, (*_, left) = leaves[at]
        leaves[at : at + 1] = leaf(rows[left], depth + 1), leaf(rows[~left], depth + 1)
    return [rows.tolist() for rows, *_ in leaves]


def leaves_of(model, X):
    leaves = model.apply(X)
    return [np.flatnonzero(leaves == leaf).tolist() for leaf in np.unique(leaves)]


def least_objective(X, y, w, criterion, depth, penalty=0.0):
    """Over all trees of at most this depth."""

    @functools.cache
    def as_leaf(rows):
        return leaf_loss(y[list(rows)], w[list(rows)], criterion) + penalty

    @functools.cache
    def best(rows, depth):
        options, index = [as_leaf(rows)], np.array(rows)
        for column in X[index].T if depth else ():
            for left in partitions(column):
                options.append(best(tuple(index[left]), depth - 1) + best(tuple(index[~left]), depth - 1))
        return min(options)

    return best(tuple(np.flatnonzero(w)), depth)


def tied_problem(seed, classes, count=24, width=3, missing=0.0):
    """Columns of few values, of many, and of mostly one; repeated rows; and whole or fractional weights."""
    random = np.random.default_rng(seed)
    count = random.integers(2, count + 1)
    X = np.column_stack([random.integers(-1, random.choice([1, 3, 30]), count) for _ in range(width)]) * 0.5
    X[random.random(X.shape) < random.choice([0, 0.7], width)] = random.choice([0, 0.5])
    X[random.random(X.shape) < missing] = np.nan
    y = random.integers(0, classes, count) if classes else random.integers(-4, 5, count) * 0.3
    X[-1], y[-1] = X[0], y[seed % 2 - 1]
    return X, y, [np.ones(count), random.integers(1, 5, count) * 1.0, random.uniform(0.1, 2, count)][seed % 3]
