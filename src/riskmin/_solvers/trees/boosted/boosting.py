"""Newton boosting on each fold of a cross-validation, until their held-out loss stops falling.

The model is the mean of the folds' forests. The trees and their randomised gains follow Prokhorenkova et al. (2018).
With many classes, splits are chosen from a random projection of the gradients (Iosipoi and Vakhrushev, 2022).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.sample import SampleFold
from riskmin._solvers.stacking import class_shares
from riskmin._solvers.trees.boosted.binning import bin_points
from riskmin._solvers.trees.boosted.forest import ObliviousForest
from riskmin._solvers.trees.boosted.growth import BinnedPoints, TreeScratch, add_leaves, grow_tree

_MAX_TREES = 400
# The held-out loss is measured after each round of so many trees. It must fall by this share within two rounds.
_TREES_PER_ROUND = 10
_MIN_PROGRESS = 5e-4
_PATIENCE = 2
_RATE = 0.15
# From so many points on, trees have a sixth level.
_MANY_POINTS = 5000
# The ridge penalty on a leaf, in units of curvature. Each of several classes has less curvature than two have together.
_L2 = 5.0
_MULTICLASS_L2 = 1.5
_SKETCH_SIZE = 3
# The shares of the rows that choose a tree's splits, and of the columns that each level may use.
_ROW_SHARE = 0.5
_COLUMN_SHARE = 0.5
# With less work in a round, the folds stay in one thread.
_MIN_SHARED_ENTRIES = 5000


class BoostedTrees(NamedTuple):
    forest: ObliviousForest
    #: The scores of each fold's held-out points. Those of classes are log-odds.
    held_out: list[Matrix]
    #: The total gain of each column's splits.
    gains: Vector


def boost(
    X: Matrix,
    thresholds: Sequence[Vector],
    folds: Sequence[SampleFold],
    random: np.random.Generator,
    workers: Workers,
    monitor: Monitor,
    *,
    are_classes: bool,
) -> BoostedTrees:
    """Boost trees that split each column only at its `thresholds`. The deadline leaves the best forest so far."""
    points = bin_points(X, thresholds)
    boosters = [
        _Booster(points, fold, own_random, are_classes=are_classes)
        for fold, own_random in zip(folds, random.spawn(len(folds)), strict=True)
    ]

    def grow_round(booster: _Booster) -> None:
        for _ in range(_TREES_PER_ROUND):
            workers.checkpoint()
            if not monitor.expired:
                booster.add_tree()

    best_loss = sum(booster.held_out_loss() for booster in boosters)
    held_out = [booster.held_out_scores() for booster in boosters]
    n_best = 0
    for n_trees in range(_TREES_PER_ROUND, _MAX_TREES + 1, _TREES_PER_ROUND):
        (workers if len(points.splits) >= _MIN_SHARED_ENTRIES else Workers()).share(grow_round, boosters)
        loss = sum(booster.held_out_loss() for booster in boosters)
        if loss < (1 - _MIN_PROGRESS) * best_loss:
            best_loss = loss
            held_out = [booster.held_out_scores() for booster in boosters]
            n_best = n_trees
        monitor.report(n_trees / _MAX_TREES)
        if monitor.expired or n_trees >= n_best + _PATIENCE * _TREES_PER_ROUND:
            break
    monitor.report(1.0)

    trees = [tree for booster in boosters for tree in booster.trees[:n_best]]
    depth = boosters[0].depth
    splits = np.array([tree.splits for tree in trees], np.intp).reshape(-1, depth)
    features = points.split_columns[splits]
    first_thresholds = np.cumsum([0, *map(len, thresholds)])
    forest = ObliviousForest(
        features=features,
        thresholds=np.concatenate(thresholds)[first_thresholds[features] + points.split_bins[splits]],
        values=np.array([tree.values for tree in trees]).reshape(-1, held_out[0].shape[1], 2**depth) / len(boosters),
        intercepts=np.mean([booster.intercepts for booster in boosters], axis=0),
    )
    gains = np.array([tree.gains for tree in trees]).clip(min=0)
    return BoostedTrees(forest, held_out, np.bincount(features.ravel(), gains.ravel(), X.shape[1]).astype(np.float64))


class _GrownTree(NamedTuple):
    splits: Indices
    gains: Vector
    values: Matrix


class _Booster:
    """The forest of one fold, and its scores for all points. Its arrays have a row for each output."""

    def __init__(
        self, points: BinnedPoints, fold: SampleFold, random: np.random.Generator, *, are_classes: bool
    ) -> None:
        train = fold.train
        n_points = points.bins.shape[1]
        n_outputs = train.targets.shape[1]
        self.depth = 6 if n_points >= _MANY_POINTS else 5
        self.trees: list[_GrownTree] = []
        self.intercepts = train.mean
        if are_classes:
            log_counts = np.log(train.weights @ class_shares(train.targets) + 0.5)
            self.intercepts = np.diff(log_counts) if n_outputs == 1 else log_counts - log_counts.max()

        self._points = points
        self._fold = fold
        self._random = random
        self._are_classes = are_classes
        self._l2 = _L2 if n_outputs == 1 else _MULTICLASS_L2
        self._weights = np.zeros(n_points, np.float32)
        self._weights[train.points] = train.weights
        self._targets = np.zeros((n_outputs, n_points), np.float32)
        self._targets[:, train.points] = train.targets.T
        self._scores = np.repeat(self.intercepts.astype(np.float32)[:, None], n_points, axis=1)
        self._leaves = np.empty(n_points, np.uint8)
        self._node_sums = np.empty((2, 2 ** (self.depth + 1)))
        shape = (2 ** (self.depth - 1), 1 + min(n_outputs, _SKETCH_SIZE), len(points.nests))
        self._scratch = TreeScratch(np.empty(shape), np.empty(shape[:2]), np.empty(shape[2]))

    def held_out_scores(self) -> Matrix:
        return self._scores[:, self._fold.test.points].T.astype(np.float64)

    def held_out_loss(self) -> float:
        test = self._fold.test
        scores = self._scores[:, test.points]
        targets = test.targets.T
        if not self._are_classes:
            return float(np.square(scores - targets)[0] @ test.weights)
        if len(scores) == 1:
            log_sums = np.logaddexp(0, scores[0])
        else:
            scores = scores - scores.max(axis=0)
            log_sums = np.log(np.exp(scores).sum(axis=0))
        return float((log_sums - (targets * scores).sum(axis=0)) @ test.weights)

    def add_tree(self) -> None:
        gradients, curvatures = self._derivatives()
        train = self._fold.train.points
        rows = train[self._random.random(len(train), np.float32) < _ROW_SHARE]
        channels = self._channels(gradients.take(rows, axis=1), curvatures.take(rows, axis=1))
        tree = _GrownTree(
            np.empty(self.depth, np.intp), np.empty(self.depth), np.empty((len(gradients), 2**self.depth))
        )
        bonuses = self._bonuses(channels)
        grow_tree(self._points, rows, channels, bonuses, _L2, self._scratch, self._leaves, tree.splits, tree.gains)
        add_leaves(self._leaves, gradients, curvatures, self._l2, _RATE, self._node_sums, tree.values, self._scores)
        self.trees.append(tree)

    def _derivatives(self) -> tuple[Array, Array]:
        """Minus the weighted loss's slopes in the scores, and the diagonal of its Hessian."""
        scores = self._scores
        if not self._are_classes:
            return (self._targets - scores) * self._weights, self._weights[None, :]
        if len(scores) == 1:
            proba = 0.5 + 0.5 * np.tanh(0.5 * scores)
        else:
            proba = np.exp(np.maximum(scores - scores.max(axis=0), -30))
            proba /= proba.sum(axis=0)
        return (self._targets - proba) * self._weights, proba * (1 - proba) * self._weights

    def _channels(self, gradients: Array, curvatures: Array) -> Array:
        if len(gradients) == 1:
            return np.concatenate([curvatures, gradients])
        if len(gradients) > _SKETCH_SIZE:
            projection = self._random.standard_normal((_SKETCH_SIZE, len(gradients)), np.float32)
            gradients = projection @ gradients / math.sqrt(_SKETCH_SIZE)
        return np.concatenate([curvatures.mean(axis=0, keepdims=True), gradients])

    def _bonuses(self, channels: Array) -> Array:
        """For each level and split, noise as large as a useless split's gain. A column that is left out gets -1e30."""
        size = float(np.vdot(channels[1:], channels[1:])) / (float(channels[0].sum()) + _L2)
        shape = (self.depth, len(self._points.bins))
        of_columns = size * self._random.standard_normal(shape, np.float32)
        of_columns[self._random.random(shape) > _COLUMN_SHARE] = -1e30
        bonuses = self._random.random((self.depth, len(self._points.nests)), np.float32)
        bonuses *= 2 * size
        bonuses += of_columns.take(self._points.split_columns, axis=1)
        return bonuses
