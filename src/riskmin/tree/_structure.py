"""A fitted tree, under the names that scikit-learn gives its parts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskmin._base.estimator import as_configured
from riskmin._runtime.rows import canonical
from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.node_stats import split_gains
from riskmin._solvers.trees.splits import Splits


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """The nodes of a fitted tree in preorder, as arrays with an entry for each.

    Attributes
    ----------
    node_count, capacity, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : array of shape (n_outputs,)
        It is 1 for a regression.
    children_left, children_right : array of shape (node_count,)
        The children, or -1 at a leaf.
    feature, threshold : array of shape (node_count,)
        The split, or -2 at a leaf. A threshold of infinity separates the missing values from the rest, and NaN marks
        a split by `left_categories`.
    missing_go_to_left : array of shape (node_count,)
    value : array of shape (node_count, n_outputs, max_n_classes)
        For each output, the classes' shares or the prediction.
    impurity : array of shape (node_count,)
        The mean loss of the node as a leaf.
    n_node_samples, weighted_n_node_samples : array of shape (node_count,)
        The sample weight that reached the node, without and with class weights.
    """

    _splits: Splits
    value: Array
    impurity: Vector
    n_node_samples: Vector
    weighted_n_node_samples: Vector
    n_features: int
    n_classes: Indices

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, n_leaves={self.n_leaves}, max_depth={self.max_depth})"

    @property
    def node_count(self) -> int:
        return len(self._splits)

    capacity = node_count

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def max_depth(self) -> int:
        return int(self._splits.depths().max())

    @property
    def children_left(self) -> Indices:
        return self._splits.children_left

    @property
    def children_right(self) -> Array:
        return self._splits.field("right")

    @property
    def feature(self) -> Array:
        return self._splits.field("feature")

    @property
    def threshold(self) -> Vector:
        return self._splits.field("threshold")

    @property
    def missing_go_to_left(self) -> Array:
        return self._splits.field("missing_go_to_left")

    def left_categories(self, node: int) -> Indices:
        """The categories that a split sends left, as indices into its feature's `categories_`."""
        return np.asarray(self._splits.left_codes(node), np.intp)

    def apply(self, X: Rows) -> Indices:
        """The leaf that each row reaches. X holds numbers, and codes in place of any categories."""
        X = canonical(sparse.csr_array(X, dtype=np.float64)) if sparse.issparse(X) else np.asarray(X, np.float64)
        if X.shape[1:] != (self.n_features,):
            raise ValueError(f"X has shape {X.shape}, but the tree has {self.n_features} features.")
        return self._splits.apply(X, Workers())

    def predict(self, X: Rows) -> Array:
        """The `value` of each row's leaf. With one output, that axis is dropped."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Rows) -> Rows:
        """A sparse matrix with a 1 for each row and each node that it passes through."""
        return as_configured(self._splits.paths_to(self.apply(X)))

    def compute_node_depths(self) -> Indices:
        """The depth of each node, where the root's is 1."""
        return self._splits.depths() + 1

    def compute_feature_importances(self, normalize: bool = True) -> Vector:
        """Each feature's decrease in the tree's mean impurity, or with `normalize` its share of all of that."""
        weights = self.weighted_n_node_samples
        gains = split_gains(self._splits, self.impurity * (weights / weights[0]))
        importances = np.bincount(self.feature[self._splits.internal_nodes], gains, self.n_features)
        return importances / ((importances.sum() or 1.0) if normalize else 1.0)
