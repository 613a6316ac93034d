"""Narrowing a search on growing subsamples, so that few candidates are fitted to all the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from riskmin._typing import Array, Matrix, Vector
from riskmin.selection._folds import Fold, Sample, with_weight
from riskmin.selection._runs import Candidate

_FIRST_SIZE, _GROWTH = 3000, 3
# Predicting is far quicker than fitting, and a larger held-out set tells close candidates apart.
_HELD_OUT = 4
# Rows of each class that every subsample has, if there are so many.
_OF_EACH_CLASS = 10
# The direction in which the best value moves as rows are added: towards more freedom.
_DRIFT = {"C": 1, "gamma": 1, "max_depth": 1, "alpha": -1, "length_scale": -1, "sigma": -1, "min_samples_leaf": -1}


def sizes(count: int) -> list[int]:
    """The rows of each subsample, for data of so many rows. Each is well below the next, and the last below all."""
    found, size = [], _FIRST_SIZE
    while 2.5 * size <= count:
        found.append(size)
        size *= _GROWTH
    return found


def ranks(sample: Sample, random: np.random.Generator, *, stratified: bool) -> Array:
    """A random order in which any first part is a fair sample. Rows of no weight come last."""
    rows = random.permutation(np.flatnonzero(sample.all_weights))
    keys = np.full(len(sample.all_weights), np.inf)
    keys[rows] = np.arange(len(rows))
    if stratified:
        labels = np.unique(np.asarray(sample.y).ravel()[rows], return_inverse=True)[1]
        counts, order = np.bincount(labels), np.argsort(labels, kind="stable")
        within = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        keys[rows[order]] = np.where(within < _OF_EACH_CLASS, -1.0, within / counts[labels[order]])
    return np.argsort(np.argsort(keys, kind="stable"))


def thinned(folds: list[Fold], order: Array, size: int, weights: Vector) -> list[Fold]:
    """The same folds with fewer rows, so that groups stay whole and time still runs forward."""
    parts = [Fold(train[order[train] < size], test[order[test] < _HELD_OUT * size]) for train, test in folds]
    return with_weight(parts, weights) or folds


def survivors(grid: list[Candidate], tried: list[int], scores: Matrix, *, is_last: bool) -> list[int]:
    """The places in the grid of the best that were `tried`, and of the best one's freer neighbours.

    `scores` has a column for each fold. Freer models are the slowest, so a neighbour goes on to all the rows only if
    it has not lost clearly.
    """
    ranking = np.argsort(-np.nan_to_num(scores.mean(axis=1), nan=-np.inf), kind="stable")
    kept = {tried[place] for place in ranking[: 2 if is_last else 5]}
    for neighbour in _freer_neighbours(grid, grid[tried[ranking[0]]]):
        if is_last and neighbour in tried:
            leads = scores[ranking[0]] - scores[tried.index(neighbour)]
            if not leads.mean() <= 2 * leads.std() / np.sqrt(max(len(leads) - 1, 1)):
                continue
        kept.add(neighbour)
    return sorted(kept)


def _freer_neighbours(grid: list[Candidate], leader: Candidate) -> Iterator[int]:
    for key, value in leader.items():
        if (sign := _DRIFT.get(key.rpartition("__")[2])) and isinstance(value, int | float | np.number):
            beyond = {
                sign * each[key]: place
                for place, each in enumerate(grid)
                if _differ_only_in(key, each, leader) and sign * each[key] > sign * value
            }
            if beyond:
                yield beyond[min(beyond)]


def _differ_only_in(key: str, first: Candidate, second: Candidate) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (np.isscalar(a) and np.isscalar(b) and a == b)

    return (
        first.keys() == second.keys()
        and isinstance(first[key], int | float | np.number)
        and all(same(first[name], second[name]) for name in first if name != key)
    )
