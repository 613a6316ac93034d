"""Splitting one node: the choice among its features, and the partition of its rows and entries."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.types import Array, ArrayOf, Indices, Indices32, Mask, Vector
from riskmin._solvers.trees.greedy.columns import Entries, SortedColumns
from riskmin._solvers.trees.greedy.criteria import (
    LabelSums,
    NodeSummary,
    RowTerms,
    prepare_classification,
    prepare_regression,
)
from riskmin._solvers.trees.greedy.subsets import CategoryScratch, best_subset, starts_category
from riskmin._solvers.trees.greedy.thresholds import best_threshold
from riskmin._solvers.trees.splits import subset_key, threshold_between

# A node of a growing tree. If `cut` is not 0, the rows before that position go left, and the children are the nodes
# 2 cut - 1 and 2 cut. No two nodes have the same cut, so threads need no shared counter.
GROWING_NODE = np.dtype(
    [
        ("entries_start", "i8"),
        ("entries_stop", "i8"),
        ("threshold", "f8"),
        ("clearance", "f8"),
        ("rows_start", "i4"),
        ("rows_stop", "i4"),
        ("cut", "i4"),
        ("depth", "i4"),
        ("feature", "i4"),
        ("missing_go_to_left", "?"),
        ("saw_missing", "?"),
    ],
    align=True,
)
GrowingNodes: TypeAlias = Annotated[Array, ArrayOf(GROWING_NODE)]

#: The gain that `split_node` returns for a node that stays a leaf.
NOT_SPLIT = -1.0
UNLIMITED = 2**62

# The number of entries that are partitioned between two checks for Ctrl-C.
_CHUNK_ENTRIES = 2**20


class GrowthLimits(NamedTuple):
    """The stopping rules, which say when a node stays a leaf. Costs and gains are in the target's units."""

    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_leaf_cost: float = 0.0
    min_leaf_rows: int = 1
    min_split_rows: int = 2
    min_gain: float = 0.0


class GrowthState(NamedTuple):
    """What all threads share. A node touches only its own range of `order` and of the arrays after it."""

    y: Vector
    cost: Vector
    weight: Vector
    criterion: int
    cancelled: Mask
    nodes: GrowingNodes
    order: Indices32  # the row at each position
    rows: RowTerms  # a `ROW` record for each position
    goes_to: Indices32  # for each position: first its side, 0 or 1, and then its new position
    spare_order: Indices32
    spare_entries: Entries


class NodeScratch(NamedTuple):
    """What each thread has to itself."""

    sums: LabelSums
    label_of: Indices
    categories: CategoryScratch
    subset_keys: Indices  # their number, and then the keys


@helper
def split_node(
    index: int, columns: SortedColumns, state: GrowthState, limits: GrowthLimits, scratch: NodeScratch
) -> float:
    """Split a node and set up its children, if the limits allow. Return the gain, or `NOT_SPLIT`."""
    node = state.nodes[index]
    order = state.order[node.rows_start : node.rows_stop]
    rows = state.rows[node.rows_start : node.rows_stop]
    if node.depth >= limits.max_depth or len(rows) < max(limits.min_split_rows, 2 * limits.min_leaf_rows):
        return NOT_SPLIT
    summary = _summarise(order, rows, state, limits, scratch)
    if not summary.n_labels:
        return NOT_SPLIT

    entries = columns.entries[node.entries_start : node.entries_stop]
    best = (-np.inf, 0.0)
    best_column = entries[:0]
    low, high = np.nan, np.nan  # the values on either side of the best threshold; `low` is NaN for a subset
    missing_left = False
    start = 0
    while start < len(entries) and best[0] < summary.loss - summary.atol:  # nothing beats two pure children
        if state.cancelled[0]:
            return NOT_SPLIT
        feature = entries[start].feature
        stop = start + len(rows)
        if stop > len(entries) or entries[stop - 1].feature != feature:  # some rows have no entry
            stop = start + 1
            while stop < len(entries) and entries[stop].feature == feature:
                stop += 1
        column = entries[start:stop]
        start = stop
        if len(column) == len(rows) and column[0].value == column[-1].value:
            continue
        if columns.is_categorical[feature]:
            best, is_found = best_subset(
                summary, column, state.rows, scratch.sums, scratch.categories, state.cancelled, best
            )
            if is_found:
                best_column = column
                low = np.nan
        else:
            best, below, above, sends_missing_left = best_threshold(
                summary, column, columns.modes[feature], state.rows, scratch.sums, best
            )
            if not np.isnan(below):
                best_column = column
                low, high = below, above
                missing_left = sends_missing_left
    gain = best[0] if best[0] > summary.atol else 0.0
    if not len(best_column) or gain + summary.atol < limits.min_gain:
        return NOT_SPLIT

    node.feature = best_column[0].feature
    node.saw_missing = np.isnan(best_column[-1].value)
    if np.isnan(low):
        _mark_subset(index, node, best_column, state.goes_to, scratch)
    else:
        node.threshold = threshold_between(low, high) if high < np.inf else np.inf
        node.clearance = node.threshold - low
        node.missing_go_to_left = missing_left
        _mark_threshold(node, best_column, columns.modes[node.feature], state.rows, state.goes_to, summary)
    children_may_split = node.depth + 1 < limits.max_depth and len(rows) > 2
    _partition(node, entries, state, children_may_split)
    return gain if node.cut else NOT_SPLIT


@helper
def _summarise(
    order: Array, rows: Array, state: GrowthState, limits: GrowthLimits, scratch: NodeScratch
) -> NodeSummary:
    """Gather a node's rows into `rows`, and sum them."""
    cost = 0.0
    weight = 0.0
    for i in range(len(rows)):
        source = np.uintp(order[i])
        row_cost = state.cost[source]
        row_weight = state.weight[source]
        rows[i].cost = row_cost
        rows[i].weight = row_weight
        cost += row_cost
        weight += row_weight
    criterion = state.criterion
    if len(scratch.label_of):
        n_labels, loss = prepare_classification(state.y, order, rows, scratch.sums, cost, scratch.label_of, criterion)
        atol = 1e-12 * loss + 1e-14 * cost
    else:
        n_labels, loss = prepare_regression(state.y, order, rows, scratch.sums, cost)
        atol = 1e-12 * loss
    # With no limit, even a side that rounding takes below zero is allowed.
    min_leaf_cost = limits.min_leaf_cost if limits.min_leaf_cost > 0 else -np.inf
    return NodeSummary(criterion, n_labels, len(rows), cost, weight, min_leaf_cost, limits.min_leaf_rows, loss, atol)


@helper
def _mark_threshold(node: Any, column: Array, mode: float, rows: Array, goes_to: Array, summary: NodeSummary) -> None:
    """Set `goes_to` to 1 for the rows that go right. If none was missing, such values will join the heavier side."""
    threshold = node.threshold
    missing_right = not node.missing_go_to_left
    if len(column) < summary.n_rows:
        for i in range(node.rows_start, node.rows_stop):
            goes_to[i] = mode > threshold
    for i in range(len(column)):
        value = column[i].value
        goes_to[np.uintp(column[i].position)] = (value > threshold) | (np.isnan(value) & missing_right)
    if not node.saw_missing:
        right_weight = 0.0
        for i in range(node.rows_start, node.rows_stop):
            right_weight += rows[i].weight * goes_to[i]
        node.missing_go_to_left = right_weight < summary.weight * (0.5 - 1e-12)


@helper
def _mark_subset(index: int, node: Any, column: Array, goes_to: Array, scratch: NodeScratch) -> None:
    """Set `goes_to` to 1 for the rows that go right, and record the categories that go left."""
    node.threshold = np.nan
    node.clearance = 0.0
    node.missing_go_to_left = False
    keys = scratch.subset_keys
    goes_left = scratch.categories.goes_left
    category = -1
    for i in range(len(column)):
        if starts_category(column, i):
            category += 1
            if np.isnan(column[i].value):
                node.missing_go_to_left = goes_left[category]
            elif goes_left[category]:
                keys[0] += 1
                keys[keys[0]] = subset_key(index, column[i].value)
        goes_to[column[i].position] = not goes_left[category]


@helper
def _partition(node: Any, entries: Array, state: GrowthState, with_entries: bool) -> None:
    """Move the marked rows and their entries behind the others, keeping each side's order, and set up the children.

    A row's side enters as arithmetic, and an entry is written to both sides, of which only one advances: a branch
    there could not be predicted.
    """
    goes_to = state.goes_to
    order = state.order
    spare_order = state.spare_order
    cut = np.intp(node.rows_stop)
    for i in range(node.rows_start, node.rows_stop):
        cut -= goes_to[np.uintp(i)]
    next_left = np.intp(node.rows_start)
    next_right = cut
    for i in range(node.rows_start, node.rows_stop):
        side = goes_to[np.uintp(i)]
        position = next_left + side * (next_right - next_left)
        goes_to[np.uintp(i)] = position
        spare_order[np.uintp(position)] = order[np.uintp(i)]
        next_left += 1 - side
        next_right += side
    for i in range(node.rows_start, node.rows_stop):
        order[np.uintp(i)] = spare_order[np.uintp(i)]

    spare = state.spare_entries[node.entries_start : node.entries_stop]
    n_left = 0
    n_right = 0
    for start in range(0, len(entries) if with_entries else 0, _CHUNK_ENTRIES):
        if state.cancelled[0]:
            return
        chunk = entries[start : start + _CHUNK_ENTRIES]
        for i in range(len(chunk)):
            value = chunk[i].value
            position = goes_to[np.uintp(chunk[i].position)]
            feature = chunk[i].feature
            for entry in (entries[np.uintp(n_left)], spare[np.uintp(n_right)]):
                entry.value = value
                entry.position = position
                entry.feature = feature
            n_left += position < cut
            n_right += position >= cut
    for i in range(n_right):
        entries[np.uintp(n_left + i)] = spare[i]

    node.cut = cut
    left, right = state.nodes[2 * cut - 1], state.nodes[2 * cut]
    entries_cut = node.entries_start + n_left
    left.rows_start, left.rows_stop = node.rows_start, cut
    right.rows_start, right.rows_stop = cut, node.rows_stop
    left.entries_start, left.entries_stop = node.entries_start, entries_cut
    right.entries_start, right.entries_stop = entries_cut, node.entries_stop
    left.depth = right.depth = node.depth + 1
    left.cut = right.cut = 0
