"""Splitting one node: the choice among its features, and the partition of its rows and entries."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.types import Array, ArrayOf, Indices, Indices32, Mask, Matrix, Vector
from riskmin._solvers.trees.greedy.columns import Entries, SortedColumns
from riskmin._solvers.trees.greedy.criteria import (
    LabelSums,
    NodeSummary,
    RowTerms,
    add_row,
    prepare_classification,
    prepare_counts,
    prepare_regression,
    side_values,
)
from riskmin._solvers.trees.greedy.draws import IS_TRIED, child_key, uniform
from riskmin._solvers.trees.greedy.heap import Heap
from riskmin._solvers.trees.greedy.medians import count_slots, prepare_ranks
from riskmin._solvers.trees.greedy.subsets import CategoryScratch, best_subset, starts_category
from riskmin._solvers.trees.greedy.thresholds import ThresholdRule, best_threshold, random_rule
from riskmin._solvers.trees.monotonic import children_bounds
from riskmin._solvers.trees.splits import subset_key, threshold_between
from riskmin._solvers.trees.target import ABSOLUTE, POISSON

# A node of a growing tree. If `cut` is not 0, the rows before that position go left, and the children are the nodes
# 2 cut - 1 and 2 cut. No two nodes have the same cut, so threads need no shared counter.
GROWING_NODE = np.dtype(
    [
        ("entries_start", "i8"),
        ("entries_stop", "i8"),
        ("threshold", "f8"),
        ("clearance", "f8"),
        ("low", "f8"),  # the bounds on its value, under monotonic constraints
        ("high", "f8"),
        ("key", "i8"),  # the seed of its random draws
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


class SplitChoices(NamedTuple):
    """Which splits a node may try."""

    #: For each feature, +1 or -1 if the prediction may only rise or fall with it, and 0 if it is free. It may be empty.
    directions: Indices = np.empty(0, np.intp)
    #: The number of features that are drawn at each node, among those that vary there.
    max_features: int = UNLIMITED
    #: Whether each numeric feature offers one random threshold, and not its best.
    is_random: bool = False
    seed: int = 0


class GrowthState(NamedTuple):
    """What all threads share. A node touches only its own range of `order` and of the arrays after it."""

    y: Matrix  # a row for each output
    cost: Vector
    weight: Vector
    criterion: int
    choices: SplitChoices
    cancelled: Mask
    nodes: GrowingNodes
    order: Indices32  # the row at each position
    rows: RowTerms  # a `ROW` record for each output and position
    goes_to: Indices32  # for each position: first its side, 0 or 1, and then its new position
    spare_order: Indices32
    spare_entries: Entries


class NodeScratch(NamedTuple):
    """What each thread has to itself."""

    sums: LabelSums
    label_of: Indices
    ranking: Heap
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
    summary = _summarise(node, order, rows, state, limits, scratch)
    if not summary.n_labels:
        return NOT_SPLIT

    entries = columns.entries[node.entries_start : node.entries_stop]
    best = (-np.inf, 0.0)
    best_column = entries[:0]
    low, high = np.nan, np.nan  # the values on either side of the best threshold; `low` is NaN for a subset
    missing_left = False
    drawn = np.nan  # the best threshold, if it is a random one
    choices = state.choices
    n_wanted = choices.max_features
    n_untried = _count_varying(entries, len(rows)) if n_wanted < len(columns.modes) else 0
    start = 0
    # Nothing beats two pure children.
    while start < len(entries) and n_wanted and best[0] < summary.loss - summary.atol:
        if state.cancelled[0]:
            return NOT_SPLIT
        column = entries[start : _end_of_column(entries, start, len(rows))]
        feature = column[0].feature
        start += len(column)
        if _is_constant(column, len(rows)):
            continue
        if n_untried:  # selection sampling, which gives each set of features the same probability
            is_tried = uniform(node.key, feature, IS_TRIED) * n_untried < n_wanted
            n_untried -= 1
            if not is_tried:
                continue
        n_wanted -= 1
        if columns.is_categorical[feature]:
            best, is_found = best_subset(
                summary, column, state.rows, scratch.sums, scratch.categories, state.cancelled, best
            )
            if is_found:
                best_column = column
                low = np.nan
        else:
            mode = columns.modes[feature]
            rule = ThresholdRule(_direction(choices, feature), np.nan, False)
            if choices.is_random:
                rule = random_rule(column, mode, len(rows), rule.direction, node.key)
            best, below, above, sends_missing_left = best_threshold(
                summary, column, mode, rule, state.rows, scratch.sums, best
            )
            if not np.isnan(below):
                best_column = column
                low, high = below, above
                missing_left = sends_missing_left
                drawn = rule.only
    gain = best[0] if best[0] > summary.atol else 0.0
    if not len(best_column) or gain + summary.atol < limits.min_gain:
        return NOT_SPLIT

    node.feature = best_column[0].feature
    node.saw_missing = np.isnan(best_column[-1].value)
    if np.isnan(low):
        _mark_subset(index, node, best_column, state.goes_to, scratch)
    else:
        node.threshold = np.inf if high == np.inf else threshold_between(low, high) if np.isnan(drawn) else drawn
        node.clearance = node.threshold - low if np.isnan(drawn) else min(drawn - low, high - drawn)
        node.missing_go_to_left = missing_left
        _mark_threshold(node, best_column, columns.modes[node.feature], state.rows, state.goes_to, summary)
    children_may_split = node.depth + 1 < limits.max_depth and len(rows) > 2
    bounds = _bounds_of_children(node, summary, state, scratch.sums)
    _partition(node, entries, state, children_may_split)
    if not node.cut:
        return NOT_SPLIT
    for side in range(2):
        child = state.nodes[2 * node.cut - 1 + side]
        child.low, child.high = bounds[2 * side], bounds[2 * side + 1]
        child.key = child_key(node.key, side)
    return gain


@inlined
def _end_of_column(entries: Array, start: int, n_rows: int) -> int:
    """Where the entries of the feature that begins at `start` end."""
    feature = entries[start].feature
    stop = start + n_rows
    if stop > len(entries) or entries[stop - 1].feature != feature:  # some rows have no entry
        stop = start + 1
        while stop < len(entries) and entries[stop].feature == feature:
            stop += 1
    return stop


@inlined
def _is_constant(column: Array, n_rows: int) -> bool:
    return len(column) == n_rows and (column[0].value == column[-1].value or np.isnan(column[0].value))


@helper
def _count_varying(entries: Array, n_rows: int) -> int:
    count = start = 0
    while start < len(entries):
        column = entries[start : _end_of_column(entries, start, n_rows)]
        start += len(column)
        count += not _is_constant(column, n_rows)
    return count


@helper
def _direction(choices: SplitChoices, feature: int) -> int:
    return choices.directions[feature] if len(choices.directions) else 0


@helper
def _bounds_of_children(
    node: Any, summary: NodeSummary, state: GrowthState, sums: Array
) -> tuple[float, float, float, float]:
    """`children_bounds`, once the rows have been marked."""
    direction = _direction(state.choices, node.feature)
    left_value = right_value = left_cost = 0.0
    if direction:
        for label in range(summary.n_labels):
            sums[label].left = 0.0
        for position in range(node.rows_start, node.rows_stop):
            if not state.goes_to[position]:
                add_row(summary, state.rows, position, sums, 1.0)
                left_cost += state.rows[position].cost
        left_value, right_value = side_values(summary, sums, left_cost)
    return children_bounds(node.low, node.high, direction, left_value, right_value)


@helper
def _summarise(
    node: Any, order: Array, rows: Array, state: GrowthState, limits: GrowthLimits, scratch: NodeScratch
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
    sums = scratch.sums
    n_outputs, stride = state.y.shape
    n_labels = 0
    origin = loss = scale = 0.0
    is_pure = True
    for output in range(n_outputs):
        y = state.y[output]
        terms = state.rows[output * stride + node.rows_start : output * stride + node.rows_stop]
        is_pure &= _are_equal(y, order)
        if len(scratch.label_of):
            n_labels, own_loss = prepare_classification(
                y, order, rows, terms, sums, n_labels, cost, scratch.label_of, criterion
            )
            scale += cost
        elif criterion == ABSOLUTE:
            slots = sums[n_labels : n_labels + 2 * count_slots(len(rows))]
            origin, own_loss = prepare_ranks(y, order, rows, terms, slots, scratch.ranking)
            n_labels += len(slots)
        elif criterion == POISSON:
            own_loss = prepare_counts(y, order, rows, terms, sums, output, cost)
            scale += sums[output].total
            n_labels += 1
        else:
            origin, own_loss = prepare_regression(y, order, rows, terms, sums, output, cost)
            n_labels += 1
        loss += own_loss
    return NodeSummary(
        criterion,
        0 if is_pure else n_labels,
        n_outputs,
        stride,
        len(rows),
        cost,
        weight,
        limits.min_leaf_cost if limits.min_leaf_cost > 0 else -np.inf,  # rounding may take a side below zero
        limits.min_leaf_rows,
        loss,
        1e-12 * loss + 1e-14 * scale,
        origin,
        node.low,
        node.high,
    )


@helper
def _are_equal(y: Vector, order: Array) -> bool:
    for row in order:  # noqa: SIM110
        if y[row] != y[order[0]]:
            return False
    return True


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
