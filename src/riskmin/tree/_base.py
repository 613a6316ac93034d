"""What greedy and optimal trees share: targets and weights going in, and predictions coming out."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin

from riskmin._base.classes import check_classes_fit, classes_with_weight
from riskmin._base.estimator import N_JOBS, Estimator, with_sections
from riskmin._base.validation import (
    all_or_nothing,
    check_numbers,
    check_target,
    check_total_weight,
    check_weights,
    encode_labels,
)
from riskmin._runtime.cores import thread_count
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.node_stats import node_stats, node_totals, split_gains
from riskmin._solvers.trees.splits import Splits
from riskmin._solvers.trees.target import TreeTarget
from riskmin.tree._export import overview
from riskmin.tree._input import Categories, encode_features
from riskmin.tree._structure import Tree

# A tree has up to twice as many nodes as rows, and their indices are 32-bit.
_MAX_ROWS = 2**30

CONSTRAINTS: dict[str, list[Any]] = {"n_jobs": N_JOBS, "verbose": ["verbose"]}

with_tree_docs = with_sections(
    {
        "{running}": """\
n_jobs : int, optional
    The number of threads; by default, every usable core. The tree does not depend on it.
verbose : bool, default=False
    Show a progress bar.""",
        "{attributes}": """\
tree_ : Tree
    The nodes, as arrays.
feature_importances_ : array of shape (n_features,)
    Each feature's share of the total decrease in impurity.""",
    }
)


class TreeData(NamedTuple):
    """The training rows that have any cost. `y` is in the user's units, and holds indices for classes."""

    X: Rows
    y: Array
    target: TreeTarget


class TreeModel(Estimator, ABC):
    """The base class of the four trees. A subclass finds the splits, and scikit-learn's mixin says what y is.

    What only two of the trees share is written once as a function, which both take as a method.
    """

    #: Whether X may hold NaN.
    _allows_missing: ClassVar[bool] = False
    _categories: Categories | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_missing
        return tags

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        self._validate_params()
        with all_or_nothing(self), self._workers() as workers:
            self._fit(X, y, sample_weight, workers)
        self._warn_of_result()
        return self

    def apply(self, X: Rows) -> Indices:
        """The index in `tree_` of the leaf that each row of X reaches."""
        self._check_fitted()
        X = encode_features(self, X, self._categories, reset=False)
        with Workers(thread_count(self.n_jobs)) as workers:  # Routing rows needs no limit on the BLAS.
            return self.tree_._splits.apply(X, workers)

    def predict(self, X: Rows) -> Array:
        """Predict from the training rows in the leaf that each row of X reaches.

        Returns
        -------
        y : array of shape (n_samples,)
            For a classifier, the class of most weight, or the first of several. For a regressor, the weighted mean.
        """
        leaves = self.apply(X)
        values = self.tree_.value[:, 0]
        if not isinstance(self, ClassifierMixin):
            return values[leaves, 0]
        if len(values) < len(leaves):  # there are fewer nodes to search than rows
            return self.classes_[values.argmax(axis=1)[leaves]]
        return self.classes_[values[leaves].argmax(axis=1)]

    def get_depth(self) -> int:
        """The greatest number of splits between the root and a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    def __str__(self) -> str:
        """The rules of a fitted tree: all of them if it is small, and its top levels if it is large."""
        return overview(self) if self.__sklearn_is_fitted__() else repr(self)

    @abstractmethod
    def _fit(self, X: Rows, y: Any, sample_weight: Any, workers: Workers) -> None:
        """Set the fitted attributes."""

    def _warn_of_result(self) -> None:
        """Warn of anything that is amiss with the fitted tree, which is kept even if warnings are errors."""

    def _class_weights(self, totals: Array) -> Vector:
        """The factor on each class's costs, given the classes' total sample weights."""
        return np.ones(len(totals))

    def _check_data(self, X: Rows, y: Any, sample_weight: Any) -> TreeData:
        X = encode_features(self, X, self._categories, reset=True)
        n_rows = X.shape[0]
        if n_rows >= _MAX_ROWS:
            raise ValueError(f"A tree takes fewer than {_MAX_ROWS:,} rows, but X has {n_rows:,}.")
        weights = check_weights(sample_weight, n_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            y = check_target(self, y, n_rows)
            if isinstance(self, ClassifierMixin):
                y, cost = self._encode_classes(y, weights)
                n_classes = self.n_classes_
            else:
                y = check_numbers(y)
                cost = weights
                n_classes = 0
        check_total_weight(cost)

        rows = np.flatnonzero(cost)
        if len(rows) < n_rows:
            return TreeData(X[rows], y[rows], TreeTarget.of(y[rows], cost[rows], weights[rows], n_classes))
        return TreeData(X, y, TreeTarget.of(y, cost, weights, n_classes))

    def _encode_classes(self, y: Array, weights: Vector) -> tuple[Indices, Vector]:
        """Set `classes_`, and return each row's class index and cost."""
        self.classes_, labels = encode_labels(y, may_be_one=True)
        self.n_classes_ = len(self.classes_)
        check_classes_fit(self.n_classes_, len(labels))
        cost = weights * self._class_weights(np.bincount(labels, weights))[labels]
        classes_with_weight(np.bincount(labels, cost != 0), least=1)
        return labels, cost

    def _set_tree(self, splits: Splits, data: TreeData, criterion: int, workers: Workers) -> Indices:
        """Set `tree_` and `feature_importances_` from the rows that reach each node. Return each row's leaf."""
        target = data.target
        leaves = splits.apply(data.X, workers)
        stats = node_stats(splits, leaves, target, criterion)
        with np.errstate(over="ignore"):
            impurity = stats.loss / stats.cost * target.y_unit * target.y_unit
        self.tree_ = Tree(
            splits,
            value=stats.value[:, None, :] * target.y_unit,
            impurity=impurity,
            n_node_samples=node_totals(splits, leaves, target.weight)[:, 0],
            weighted_n_node_samples=stats.cost * target.cost_unit,
        )
        features = splits.nodes["feature"][splits.internal_nodes]
        importances = np.bincount(features, split_gains(splits, stats.loss), self.n_features_in_)
        self.feature_importances_ = importances / (importances.sum() or 1.0)
        return leaves


def predict_proba(self: TreeModel, X: Rows) -> Matrix:
    """Estimate the probability of each class by its share of the weight in a row's leaf.

    Returns
    -------
    proba : array of shape (n_samples, n_classes)
    """
    leaves = self.apply(X)
    return self.tree_.value[:, 0].take(leaves, axis=0)


def predict_log_proba(self: TreeModel, X: Rows) -> Matrix:
    """The logarithm of `predict_proba`: -inf for a class that a leaf lacks."""
    with np.errstate(divide="ignore"):
        return np.log(self.predict_proba(X))
