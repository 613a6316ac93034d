"""The splits of a tree, and the routing of rows through them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeAlias

import numpy as np
from scipy import sparse

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import prefetch
from riskmin._runtime.types import Array, ArrayOf, IndexMatrix, Indices, Matrix, ReadOnly, Rows, SparseIndices, Vector
from riskmin._runtime.workers import Workers

# All that a row needs at most nodes, packed so that four nodes share a cache line.
NODE = np.dtype([("threshold", "f8"), ("feature", "i4"), ("right", "i4")])
Nodes: TypeAlias = Annotated[Array, ArrayOf(NODE)]
LEAF = (-2.0, -2, -1)

# What is seldom needed of a node. `clearance` is the distance from the threshold to the nearest training value.
DETAIL = np.dtype([("clearance", "f8"), ("missing_go_to_left", "?"), ("saw_missing", "?")])
Details: TypeAlias = Annotated[Array, ArrayOf(DETAIL)]

# The number of rows that descend together.
_N_LANES = 64
# The number of levels that they descend before those at a leaf make way for others.
_LEVELS_PER_ROUND = 4
# A row of up to this many features is quicker to fetch whole than a value at a time.
_MAX_PREFETCHED_FEATURES = 128


@dataclass(frozen=True, eq=False)
class Splits:
    """The structure of a binary tree. Its nodes are in preorder, so a left child follows its parent.

    A row goes left if its value is at most the threshold. Where that is NaN, the value is a category's code, and
    the row goes left if `subsets`, which is sorted, holds the `subset_key` of the node and that code.
    """

    nodes: Array
    details: Array
    subsets: Array

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def internal_nodes(self) -> Indices:
        """The indices of the nodes that are not leaves."""
        return np.flatnonzero(self.nodes["right"] >= 0)

    @cached_property
    def children_left(self) -> Indices:
        return _read_only(np.where(self.nodes["right"] >= 0, np.arange(1, len(self) + 1), -1))

    def field(self, name: str) -> Array:
        """A field of `NODE` or `DETAIL`, as a view that cannot be edited: compiled code trusts the tree."""
        records = self.nodes if name in (NODE.names or ()) else self.details
        return _read_only(records[name])

    def depths(self) -> Indices:
        depths = np.zeros(len(self), np.intp)
        _measure_depths(self.nodes, depths)
        return depths

    def depth_within(self, max_nodes: int) -> int:
        """The greatest depth down to which the tree has at most `max_nodes` nodes."""
        return int(np.cumsum(np.bincount(self.depths())).searchsorted(max_nodes, side="right")) - 1

    def left_codes(self, node: int) -> Indices:
        """The codes of the categories that a node sends left."""
        start, stop = np.searchsorted(self.subsets, [subset_key(node, 0), subset_key(node + 1, 0)])
        return self.subsets[start:stop] - subset_key(node, 0)

    def paths_to(self, leaves: Indices) -> sparse.csr_array:
        """A matrix with a row for each of these leaves, which has a 1 for it and for each of its ancestors."""
        indptr = np.append(0, np.cumsum(self.depths()[leaves] + 1))
        indices = np.empty(indptr[-1], np.intp)
        _list_paths(self.nodes, leaves, indices)
        return sparse.csr_array((np.ones(len(indices), np.intp), indices, indptr), shape=(len(leaves), len(self)))

    def apply(self, X: Rows, workers: Workers) -> Indices:
        """The leaf that each row reaches, for a numeric array or a canonical CSR array."""
        leaves = np.zeros(X.shape[0], np.intp)
        tree = (self.nodes, self.details, self.subsets)
        block_rows = 4096 if sparse.issparse(X) else int(np.clip(2**17 // X.shape[1], 1, 4096))

        def route(start: int) -> None:
            stop = start + block_rows
            if sparse.issparse(X):
                csr = (X.indptr[start : stop + 1], X.indices, X.data)
                _route_sparse(*tree, csr, np.zeros(X.shape[1]), leaves[start:stop])
            else:
                block = np.require(X[start:stop], np.float64, ["C", "A"])
                _route_dense(*tree, block, np.empty((2, _N_LANES), np.intp), leaves[start:stop])

        workers.share(route, range(0, len(leaves), block_rows))
        return leaves


def renumber_subsets(subsets: Array, new_index: Indices) -> Array:
    """The subset keys once each node has taken its new index. An index of -1 drops a node's subset."""
    nodes = new_index[subsets >> 32]
    keys = (nodes << 32) + (subsets & 0xFFFFFFFF)
    return np.sort(keys[nodes >= 0])


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


@helper
def subset_key(node: int, code: float) -> np.int64:
    """A node's index and a category's code in one integer, which sorts by node first."""
    return (np.int64(node) << 32) + np.int64(code)


@helper
def threshold_between(low: float, high: float) -> float:
    """A threshold that separates two values: their midpoint, unless rounding makes that the higher one."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@helper
def _goes_left_unordered(details: Array, subsets: Array, node: int, value: float) -> bool:
    """Whether a missing value or a category goes left."""
    if np.isnan(value):
        return details[node].missing_go_to_left
    key = subset_key(node, value)
    low, high = 0, len(subsets)
    while low < high:
        middle = (low + high) // 2
        if subsets[middle] < key:
            low = middle + 1
        else:
            high = middle
    return value >= 0 and low < len(subsets) and subsets[low] == key


@jit
def _route_dense(
    nodes: ReadOnly[Nodes],
    details: ReadOnly[Details],
    subsets: ReadOnly[Indices],
    X: ReadOnly[Matrix],
    lanes: IndexMatrix,
    leaves: Indices,
) -> None:
    """Write each row's leaf to `leaves`. `lanes` is scratch space.

    Many rows descend side by side, so that their waits for memory overlap. Comparisons enter as arithmetic, as a
    branch on them could not be predicted.
    """
    lane_row = lanes[0]
    lane_node = lanes[1]
    n_prefetched = X.shape[1] if X.shape[1] <= _MAX_PREFETCHED_FEATURES else 0
    n_busy = 0
    next_row = 0
    while n_busy or next_row < len(X):
        while n_busy < len(lane_row) and next_row < len(X):
            for column in range(0, n_prefetched, 8):
                prefetch(X, next_row * X.shape[1] + column)
            lane_row[n_busy] = next_row
            lane_node[n_busy] = 0
            n_busy += 1
            next_row += 1

        for _ in range(_LEVELS_PER_ROUND):
            for lane in range(n_busy):
                node = lane_node[lane]
                split = nodes[np.uintp(node)]
                value = X[np.uintp(lane_row[lane]), np.uintp(max(split.feature, 0))]
                goes_left = value <= split.threshold
                if np.isnan(value + split.threshold):
                    goes_left = _goes_left_unordered(details, subsets, node, value)
                right = max(split.right, node)  # a leaf holds on to its rows
                lane_node[lane] = right - goes_left * max(right - node - 1, 0)
                prefetch(nodes, lane_node[lane])

        n_kept = 0
        for lane in range(n_busy):
            row = lane_row[lane]
            node = lane_node[lane]
            leaves[np.uintp(row)] = node
            lane_row[np.uintp(n_kept)] = row
            lane_node[np.uintp(n_kept)] = node
            n_kept += nodes[np.uintp(node)].right >= 0
        n_busy = n_kept


@jit
def _route_sparse(
    nodes: ReadOnly[Nodes],
    details: ReadOnly[Details],
    subsets: ReadOnly[Indices],
    X: tuple[ReadOnly[SparseIndices], ReadOnly[SparseIndices], ReadOnly[Vector]],
    dense_row: Vector,
    leaves: Indices,
) -> None:
    """Write each row's leaf to `leaves`. Each row is scattered into `dense_row`, which comes and leaves as zeros."""
    indptr, indices, data = X
    for row in range(len(leaves)):
        for i in range(indptr[row], indptr[row + 1]):
            dense_row[np.uintp(indices[i])] = data[i]
        node = 0
        while nodes[np.uintp(node)].right >= 0:
            split = nodes[np.uintp(node)]
            value = dense_row[np.uintp(split.feature)]
            goes_left = value <= split.threshold
            if np.isnan(value + split.threshold):
                goes_left = _goes_left_unordered(details, subsets, node, value)
            node = node + 1 if goes_left else split.right
        leaves[row] = node
        for i in range(indptr[row], indptr[row + 1]):
            dense_row[np.uintp(indices[i])] = 0.0


@jit
def _measure_depths(nodes: ReadOnly[Nodes], depths: Indices) -> None:
    for node in range(len(nodes)):
        if nodes[node].right >= 0:
            depths[node + 1] = depths[node] + 1
            depths[nodes[node].right] = depths[node] + 1


@jit
def _list_paths(nodes: ReadOnly[Nodes], leaves: Indices, out: Indices) -> None:
    """Write the paths from the root to the leaves, one after another."""
    n_written = 0
    for leaf in leaves:
        node = 0
        while node < leaf:
            out[n_written] = node
            n_written += 1
            node = node + 1 if leaf < nodes[node].right else nodes[node].right
        out[n_written] = leaf
        n_written += 1
