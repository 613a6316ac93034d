"""Successive halving: dropping candidates on growing subsamples, so that few are fitted to all the rows."""

import itertools
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from riskmin._fit.folds import Fold
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin.selection._folds import Sample
from riskmin.selection._runs import Candidate

# The rows of the first subsample. A kernel fit's time grows with their square; other fits are quick on far more.
_FIRST_SIZE = 2400
_FIRST_SIZE_WITHOUT_KERNEL = 40_000
# Each subsample has this many times the rows of the last.
_GROWTH = 3
# Every subsample has this many rows of each class, if there are so many.
_MIN_ROWS_PER_CLASS = 10
# The best candidates that go on to another subsample, and to all the rows.
_N_SURVIVORS = 5
_N_FINALISTS = 2
# Each parameter's sign in the direction of more flexibility, which is the way that its best value moves with more rows.
_FLEXIBILITY_SIGN = {
    "C": 1,
    "gamma": 1,
    "max_depth": 1,
    "alpha": -1,
    "length_scale": -1,
    "sigma": -1,
    "min_samples_leaf": -1,
    "shrinkage": -1,
}


def subsample_sizes(n_rows: int, *, has_kernel: bool) -> list[int]:
    """The training rows of each subsample, for folds that train on `n_rows`. The last is still well below that."""
    sizes = []
    size = _FIRST_SIZE if has_kernel else _FIRST_SIZE_WITHOUT_KERNEL
    while 2.5 * size <= n_rows:
        sizes.append(size)
        size *= _GROWTH
    return sizes


class Subsampler:
    """Nested random subsamples of the rows that have weight: a smaller draw is part of a larger one.

    If they are `stratified`, every draw has every class.
    """

    def __init__(self, sample: Sample, random: np.random.Generator, *, stratified: bool) -> None:
        self._weights = sample.all_weights
        n_rows = len(self._weights)
        self._priorities = random.permutation(n_rows)
        self._labels = np.zeros(n_rows, np.intp)
        if stratified:
            y = np.asarray(sample.y)
            if y.size == len(y):  # one label a row
                self._labels = np.unique(y.ravel(), return_inverse=True)[1]

    def draw(self, rows: Indices, size: int) -> Indices:
        """A sorted subsample of `rows`. It has `size` of them, or two a class if that is more."""
        rows = rows[self._weights[rows] > 0]
        rows = rows[np.lexsort((self._priorities[rows], self._labels[rows]))]
        labels = self._labels[rows]
        class_sizes = np.bincount(labels)
        class_starts = np.cumsum(class_sizes) - class_sizes
        rank_in_class = np.arange(len(rows)) - class_starts[labels]
        # The first few rows of every class are drawn first, and the rest in proportion to the classes' sizes.
        draw_order = np.where(
            rank_in_class < _MIN_ROWS_PER_CLASS,
            rank_in_class - _MIN_ROWS_PER_CLASS,
            rank_in_class / class_sizes[labels],
        )
        n_drawn = max(size, 2 * int(np.count_nonzero(class_sizes)))
        return np.sort(rows[np.argsort(draw_order, kind="stable")[:n_drawn]])

    def thin(self, folds: list[Fold], size: int) -> list[Fold]:
        """The same folds with fewer rows, so that no group crosses a fold and time still runs forward."""
        return [Fold(self.draw(train, size), self.draw(test, size)) for train, test in folds]


def survivors(grid: list[Candidate], tried: list[int], scores: Matrix, *, is_last: bool) -> list[int]:
    """The grid indices of the candidates for the next round: the best, and the leader's more flexible neighbours.

    `scores` has a row for each index in `tried`, and a column for each fold. Flexible models are the slowest, so after
    the last subsample a neighbour goes on only if the step to it has not lost clearly.
    """
    mean_scores = scores.mean(axis=1)
    if np.isnan(mean_scores).all():
        return tried
    ranking = np.argsort(-np.nan_to_num(mean_scores, nan=-np.inf), kind="stable")
    ranked = [grid[tried[rank]] for rank in ranking]
    kept = {tried[rank] for rank in ranking[: _N_FINALISTS if is_last else _N_SURVIVORS]}
    leader = ranked[0]
    for key, neighbour in _flexible_neighbours(grid, leader):
        if not (is_last and _step_loses(key, leader[key], grid[neighbour][key], ranked, scores[ranking])):
            kept.add(neighbour)
    return sorted(kept)


def standard_error(fold_scores: Vector) -> float:
    """The standard error of the mean over the folds."""
    return fold_scores.std() / np.sqrt(max(len(fold_scores) - 1, 1))


def _step_loses(key: str, old_value: Any, new_value: Any, ranked: list[Candidate], scores: Matrix) -> bool:
    """Whether changing one parameter lost by over two standard errors, from the best candidate that tried it."""
    for (before, scores_before), (after, scores_after) in itertools.product(zip(ranked, scores, strict=True), repeat=2):
        if (
            _same(before.get(key), old_value)
            and _same(after.get(key), new_value)
            and _differ_only_in(key, before, after)
        ):
            drops = scores_before - scores_after
            return not drops.mean() <= 2 * standard_error(drops)  # a failed fit, whose score is NaN, has lost too
    return False


def _flexible_neighbours(grid: list[Candidate], leader: Candidate) -> Iterator[tuple[str, int]]:
    """Each of the leader's keys, with the index of the candidate that is one step more flexible in it alone."""
    for key in leader:
        sign = _FLEXIBILITY_SIGN.get(key.rpartition("__")[2])
        if sign is None:
            continue
        index_at = {
            _flexibility(candidate[key], sign): index
            for index, candidate in enumerate(grid)
            if _differ_only_in(key, candidate, leader)
        }
        beyond = [flexibility for flexibility in index_at if flexibility > _flexibility(leader[key], sign)]
        if beyond:
            yield key, index_at[min(beyond)]


def _flexibility(value: Any, sign: int) -> float:
    """A number that rises with the model's flexibility, or NaN for a value that has no place in that order."""
    if value is None:  # no limit at all
        return np.inf
    return sign * float(value) if isinstance(value, Real) else np.nan


def _same(a: Any, b: Any) -> bool:
    return a is b or (np.isscalar(a) and np.isscalar(b) and a == b)


def _differ_only_in(key: str, first: Candidate, second: Candidate) -> bool:
    return first.keys() == second.keys() and all(_same(first[name], second[name]) for name in first if name != key)
