"""Minimal cost-complexity pruning: the subtree with the least loss plus a penalty for each leaf."""

import heapq

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Indices, Mask, ReadOnly, Vector
from riskmin._solvers.trees.node_stats import split_gains
from riskmin._solvers.trees.splits import LEAF, Nodes, Splits, renumber_subsets


def prune(splits: Splits, loss: Vector, penalty: float) -> Splits:
    """The smallest of the best subtrees, given the `loss` that each node would have as a leaf."""
    saving = np.zeros(len(splits))
    saving[splits.internal_nodes] = split_gains(splits, loss)
    is_kept = np.zeros(len(splits), np.bool_)
    # With this margin, a penalty that is read off the path prunes the branch that it stands for.
    _mark_kept(splits.nodes, penalty * (1 + 1e-12), saving, is_kept)

    new_index: Indices = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    nodes = splits.nodes[is_kept]
    details = splits.details[is_kept]
    nodes["right"] = new_index[nodes["right"]]
    is_leaf = saving[is_kept] == 0
    nodes[is_leaf] = LEAF
    details[is_leaf] = 0
    return Splits(nodes, details, renumber_subsets(splits.subsets, np.where(saving > 0, new_index, -1)))


def pruning_path(splits: Splits, loss: Vector) -> tuple[Vector, Vector]:
    """The penalties at which branches are pruned, rising from 0, and the tree's loss from each of them on."""
    right = splits.nodes["right"].tolist()
    parents = splits.internal_nodes.tolist()
    gains = split_gains(splits, loss).tolist()
    # Each subtree has a heap of its pruning steps: minus the penalty, the loss that is added, and the leaves saved.
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for node, gain in zip(reversed(parents), reversed(gains), strict=True):
        smaller, heap = sorted((heaps.pop(node + 1, []), heaps.pop(right[node], [])), key=len)
        for step in smaller:
            heapq.heappush(heap, step)
        n_leaves = 1
        while heap and -heap[0][0] >= gain / n_leaves:  # a branch that would outlast this node goes with it
            _, branch_gain, branch_leaves = heapq.heappop(heap)
            gain += branch_gain
            n_leaves += branch_leaves
        heapq.heappush(heap, (-gain / n_leaves, gain, n_leaves))
        heaps[node] = heap

    penalties = [0.0]
    increments = [loss[splits.nodes["right"] < 0].sum()]
    for minus_penalty, added_loss, _ in sorted(heaps.get(0, []), reverse=True):
        penalties.append(-minus_penalty)
        increments.append(added_loss)
    return np.array(penalties), np.cumsum(increments)


@jit
def _mark_kept(nodes: ReadOnly[Nodes], penalty: float, saving: Vector, is_kept: Mask) -> None:
    """Mark the nodes of the best subtree.

    `saving` comes as each split's gain, and leaves as what the best branch from there saves, net of penalties.
    """
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node].right >= 0:
            saving[node] = max(saving[node] + saving[node + 1] + saving[nodes[node].right] - penalty, 0.0)
    is_kept[0] = True
    for node in range(len(nodes)):
        if is_kept[node] and saving[node] > 0:
            is_kept[node + 1] = True
            is_kept[nodes[node].right] = True
