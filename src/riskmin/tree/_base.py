"""What greedy and optimal trees share: targets and weights going in, and predictions coming out."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metadata_routing import UNUSED

from riskmin._base.classes import check_classes_fit, class_weights, classes_with_weight
from riskmin._base.estimator import N_JOBS, Estimator, as_configured, with_sections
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
from riskmin._solvers.trees.monotonic import clipped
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
    tree_: Tree

    # `check_input` is not metadata for a pipeline to route.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_missing
        tags.target_tags.multi_output = self._traits.multi_output
        return tags

    @property
    def feature_importances_(self) -> Vector:
        """Each feature's share of the total decrease in impurity."""
        self._check_fitted()
        return self._importances

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        self._check_fitted()
        return self.tree_.n_outputs

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            A greedy tree also takes a column for each of several outputs.
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.
        check_input : bool, default=True
            It has no effect, here or in the other methods: input is always checked.

        Returns
        -------
        self
        """
        self._validate_params()
        with all_or_nothing(self), self._workers() as workers:
            self._fit(X, y, sample_weight, workers)
        self._warn_of_result()
        return self

    def apply(self, X: Rows, check_input: bool = True) -> Indices:
        """The index in `tree_` of the leaf that each row of X reaches."""
        self._check_fitted()
        X = encode_features(self, X, self._categories, reset=False)
        with Workers(thread_count(self.n_jobs)) as workers:  # Routing rows needs no limit on the BLAS.
            return self.tree_._splits.apply(X, workers)

    def decision_path(self, X: Rows, check_input: bool = True) -> Rows:
        """A sparse matrix of shape (n_samples, node_count), with a 1 for each node that a row of X passes through."""
        leaves = self.apply(X)
        return as_configured(self.tree_._splits.paths_to(leaves))

    def predict(self, X: Rows, check_input: bool = True) -> Array:
        """Predict from the training rows in the leaf that each row of X reaches.

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            For a classifier, the class of most weight, or the first of several. For a regressor, the weighted mean, or
            with the absolute error the weighted median.
        """
        leaves = self.apply(X)
        values = self.tree_.value
        has_one_output = values.shape[1] == 1
        if not isinstance(self, ClassifierMixin):
            return values[leaves, 0, 0] if has_one_output else values[leaves, :, 0]
        # There may be fewer nodes to search than rows.
        labels = values.argmax(axis=2)[leaves] if len(values) < len(leaves) else values[leaves].argmax(axis=2)
        if has_one_output:
            return self.classes_[labels[:, 0]]
        return np.column_stack([classes[own] for classes, own in zip(self.classes_, labels.T, strict=True)])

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

    def _check_data(self, X: Rows, y: Any, sample_weight: Any) -> TreeData:
        X = encode_features(self, X, self._categories, reset=True)
        n_rows = X.shape[0]
        if n_rows >= _MAX_ROWS:
            raise ValueError(f"A tree takes fewer than {_MAX_ROWS:,} rows, but X has {n_rows:,}.")
        weights = check_weights(sample_weight, n_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            y = check_target(self, y, n_rows, multi_output=self._traits.multi_output)
            y = y[:, 0] if y.shape[1:] == (1,) else y
            if isinstance(self, ClassifierMixin):
                y, cost = self._encode_classes(y, weights)
                n_classes = int(np.max(self.n_classes_))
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
        """Set `classes_`, and return each row's class index in each output, and its cost."""
        columns = np.atleast_2d(y.T)
        settings = _weights_by_output(vars(self).get("class_weight"), len(columns))
        classes, labels = zip(*(encode_labels(column, may_be_one=True) for column in columns), strict=True)
        cost = weights
        for own_classes, own_labels, setting in zip(classes, labels, settings, strict=True):
            check_classes_fit(len(own_classes), len(y))
            cost = cost * class_weights(setting, own_classes, np.bincount(own_labels, weights))[own_labels]
        classes_with_weight(np.bincount(labels[0], cost != 0), least=1)
        self.classes_ = classes[0] if y.ndim == 1 else list(classes)
        self.n_classes_ = len(classes[0]) if y.ndim == 1 else np.array([len(each) for each in classes])
        return labels[0] if y.ndim == 1 else np.column_stack(labels), cost

    def _set_tree(
        self, splits: Splits, data: TreeData, criterion: int, workers: Workers, directions: Indices | None = None
    ) -> Indices:
        """Set `tree_` and `feature_importances_` from the rows that reach each node. Return each row's leaf."""
        target = data.target
        leaves = splits.apply(data.X, workers)
        stats = node_stats(splits, leaves, target, criterion)
        with np.errstate(over="ignore"):
            impurity = target.unscaled_means(stats.loss / stats.cost, criterion)
        value = stats.value
        if directions is not None and directions.any():
            value[:, 0, -1] = clipped(splits, value[:, 0, -1], directions)
            value[:, 0, :-1] = 1 - value[:, 0, -1:]
        self.tree_ = Tree(
            splits,
            value=value * target.y_unit,
            impurity=impurity,
            n_node_samples=node_totals(splits, leaves, target.weight)[:, 0],
            weighted_n_node_samples=stats.cost * target.cost_unit,
            n_features=self.n_features_in_,
            n_classes=np.atleast_1d(self.n_classes_) if target.n_classes else np.ones(value.shape[1], np.intp),
        )
        features = splits.nodes["feature"][splits.internal_nodes]
        importances = np.bincount(features, split_gains(splits, stats.loss), self.n_features_in_)
        self._importances: Vector = importances / (importances.sum() or 1.0)
        return leaves


def _weights_by_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if class_weight is None or isinstance(class_weight, str):
        return [class_weight] * n_outputs
    settings = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(settings) != n_outputs or not all(isinstance(setting, dict) for setting in settings):
        raise ValueError(
            f"y has {n_outputs} outputs, so class_weight must be 'balanced' or a list of as many dicts. The number of "
            "elements in class_weight should match number of outputs."
        )
    return settings


def predict_proba(self: TreeModel, X: Rows, check_input: bool = True) -> Matrix | list[Matrix]:
    """Estimate the probability of each class by its share of the weight in a row's leaf.

    Returns
    -------
    proba : array of shape (n_samples, n_classes), or for several outputs a list of them
    """
    leaves = self.apply(X)
    tree = self.tree_
    each = [tree.value[:, output, :count].take(leaves, axis=0) for output, count in enumerate(tree.n_classes.tolist())]
    return each[0] if len(each) == 1 else each


def predict_log_proba(self: TreeModel, X: Rows) -> Matrix | list[Matrix]:
    """The logarithm of `predict_proba`: -inf for a class that a leaf lacks."""
    proba = self.predict_proba(X)
    with np.errstate(divide="ignore"):
        return [np.log(each) for each in proba] if isinstance(proba, list) else np.log(proba)
