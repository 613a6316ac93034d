"""The exact Shapley values of a tree (path-dependent TreeSHAP), in one pass over its nodes.

A column that is absent from a coalition sends a row down both branches of its splits, by their shares of the training
weight. On the path to a leaf, let z_j be the product of column j's shares, and o_j be 1 if the row takes all those
branches, or else 0. With F_j(t) = z_j (1 - t) + o_j t, the leaf adds to column j's value

    leaf value * integral from 0 to 1 of (o_j - z_j) / F_j(t) * product_k F_k(t) dt.

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. The products pass down the tree, and their sums
over the leaves pass up (Yu, Bifet, Read and Xu, Linear TreeShap, 2022).
"""

from dataclasses import dataclass

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Rows, Tensor, Vector
from riskmin.kernels._learned import dense_columns
from riskmin.tree._structure import Tree

# The numbers that are held for one batch of rows.
_BATCH_ENTRIES = 2**23


@dataclass
class _Branch:
    """The edge into a node on the current path."""

    node: int
    column: int
    #: The column's z and o before this edge.
    before: tuple[float, Array]
    #: The product of the F, by row and quadrature point.
    product: Matrix
    #: What the sum over the leaves below is integrated against, for this column's value.
    factors: Matrix
    #: That sum so far, by row, point and output.
    total: Tensor | float = 0.0
    n_children_done: int = 0


def tree_values(tree: Tree, X: Rows, columns: Indices, shape: tuple[int, int]) -> tuple[Tensor, Vector]:
    """The values by row, column and output, and the base of each output. `columns` has the column of each feature."""
    leaf_values = tree.value.reshape(tree.node_count, -1)
    is_leaf = tree.children_right < 0
    weights = tree.weighted_n_node_samples
    base = weights[is_leaf] / weights[0] @ leaf_values[is_leaf]
    values = np.zeros((*shape, len(base)))
    used = np.unique(tree.feature[~is_leaf])
    n_points = min(tree.max_depth, len(np.unique(columns[used]))) // 2 + 1
    step = max(_BATCH_ENTRIES // ((tree.max_depth + 1) * n_points * (len(base) + 2) + len(used)), 1)
    for start in range(0, shape[0] if len(used) else 0, step):
        cells = np.asarray(dense_columns(X[start : start + step], used), np.float64)
        by_feature = dict(zip(used.tolist(), cells.T.copy(), strict=True))
        _add_values(tree, leaf_values - base, by_feature, columns, n_points, values[start : start + step])
    return values, base


def _add_values(
    tree: Tree, leaf_values: Matrix, by_feature: dict[int, Vector], columns: Indices, n_points: int, values: Tensor
) -> None:
    points, point_weights = np.polynomial.legendre.leggauss(n_points)
    t = (points + 1) / 2
    weights = tree.weighted_n_node_samples
    children = np.column_stack([tree.children_left, tree.children_right]).tolist()
    features = tree.feature.tolist()
    unsplit = (1.0, np.ones(len(values), np.bool_))
    fractions: dict[int, tuple[float, Array]] = {}

    def terms(z: float, o: Array) -> tuple[Matrix, Matrix]:
        """F, and the quadrature's weights times (o - z) / F."""
        by_outcome = np.array([z * (1 - t), z * (1 - t) + t])
        slopes = np.array([[-z], [1 - z]]) / by_outcome * (point_weights / 2)
        outcomes = o.view(np.uint8)
        return by_outcome.take(outcomes, axis=0), slopes.take(outcomes, axis=0)

    path = [_Branch(0, -1, unsplit, np.ones((len(values), n_points)), np.empty(0))]
    while True:
        branch = path[-1]
        node = branch.node
        if features[node] >= 0 and branch.n_children_done < 2:
            child = children[node][branch.n_children_done]
            column = int(columns[features[node]])
            z, o = before = fractions.get(column, unsplit)
            takes_branch = _goes_left(tree, node, by_feature[features[node]]) == (branch.n_children_done == 0)
            fractions[column] = max(z * weights[child] / weights[node], 1e-300), o & takes_branch
            old, old_slopes = terms(z, o)
            new, new_slopes = terms(*fractions[column])
            path.append(_Branch(child, column, before, branch.product / old * new, new_slopes - old_slopes))
            branch.n_children_done += 1
            continue
        path.pop()
        if not path:
            return
        total = branch.total if features[node] >= 0 else branch.product[:, :, None] * leaf_values[node]
        values[:, branch.column] += np.einsum("ip,ipk->ik", branch.factors, total)
        fractions[branch.column] = branch.before
        path[-1].total = path[-1].total + total


def _goes_left(tree: Tree, node: int, values: Vector) -> Array:
    threshold = tree.threshold[node]
    goes_left = np.isin(values, tree.left_categories(node)) if np.isnan(threshold) else values <= threshold
    return goes_left | np.isnan(values) if tree.missing_go_to_left[node] else goes_left
