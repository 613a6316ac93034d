"""The order in which nodes are split, and their spreading over threads."""

import threading

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Indices, Rows
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.greedy.columns import ENTRY, SortedColumns, sort_columns
from riskmin._solvers.trees.greedy.criteria import LABEL_SUMS, ROW
from riskmin._solvers.trees.greedy.heap import HEAP_SLOT, Heap, pop, push, round_key
from riskmin._solvers.trees.greedy.medians import count_slots
from riskmin._solvers.trees.greedy.node import (
    GROWING_NODE,
    NOT_SPLIT,
    GrowingNodes,
    GrowthLimits,
    GrowthState,
    NodeScratch,
    SplitChoices,
    split_node,
)
from riskmin._solvers.trees.greedy.subsets import CategoryScratch
from riskmin._solvers.trees.splits import DETAIL, LEAF, NODE, Details, Nodes, Splits, renumber_subsets
from riskmin._solvers.trees.target import ABSOLUTE, TreeTarget

# The entries times labels that one compiled call works through.
_WORK_PER_CALL = 2**22
# A node with fewer entries is not worth sharing among threads.
_MIN_TASK_ENTRIES = 2**13
# The most levels that are split to make tasks for the threads.
_MAX_SHARED_LEVELS = 32
# The subset keys that a compiled call may record before it returns them.
_KEYS_PER_CALL = 4096


def grow(
    X: Rows,
    n_categories: Indices,
    target: TreeTarget,
    criterion: int,
    limits: GrowthLimits,
    workers: Workers,
    monitor: Monitor,
    choices: SplitChoices | None = None,
) -> Splits:
    """Grow the greedy tree. `n_categories` has the number of codes of each feature, or -1 for a numeric one.

    With a limit on the leaves, growth is best first: the leaf that gains most is split next. Without one the order
    makes no difference, so subtrees grow in parallel.
    """
    columns = sort_columns(X, n_categories >= 0, workers)
    builder = _TreeBuilder(
        columns, n_categories, target, criterion, limits, workers, monitor, choices or SplitChoices()
    )
    if len(columns.entries) * builder.work_per_entry > _WORK_PER_CALL // 4:
        workers.run_interruptibly(builder.run)  # a single node may take long, and this thread must be free for Ctrl-C
    else:
        builder.run()
    return builder.splits()


class _TreeBuilder:
    """The growth of one tree."""

    def __init__(
        self,
        columns: SortedColumns,
        n_categories: Indices,
        target: TreeTarget,
        criterion: int,
        limits: GrowthLimits,
        workers: Workers,
        monitor: Monitor,
        choices: SplitChoices,
    ) -> None:
        n_rows = len(target.y)
        nodes = np.zeros(2 * n_rows, GROWING_NODE)
        nodes[0]["rows_stop"] = n_rows
        nodes[0]["entries_stop"] = len(columns.entries)
        nodes[0]["low"], nodes[0]["high"] = -np.inf, np.inf
        nodes[0]["key"] = choices.seed
        y = target.outputs
        #: Roughly, in additions.
        self.work_per_entry = len(y) * (3 * n_rows.bit_length() if criterion == ABSOLUTE else max(target.n_classes, 1))
        self._state = GrowthState(
            y=y,
            cost=target.cost,
            weight=target.weight,
            criterion=criterion,
            choices=choices,
            cancelled=workers.cancelled,
            nodes=nodes,
            order=np.arange(n_rows, dtype=np.int32),
            rows=np.empty(y.size, ROW),
            goes_to=np.empty(n_rows, np.int32),
            spare_order=np.empty(n_rows, np.int32),
            spare_entries=np.empty(len(columns.entries), ENTRY),
        )
        self._columns = columns
        self._limits = limits
        self._workers = workers
        self._monitor = monitor
        self._is_best_first = limits.max_leaves < n_rows
        self._n_classes = target.n_classes
        self._max_categories = int(n_categories.max()) + 1  # missing values are one more

        self._lock = threading.Lock()
        self._subset_keys = [np.empty(0, np.int64)]
        self._progress = 0.0

    def run(self) -> None:
        roots = [0] if self._is_best_first or self._workers.threads == 1 else self._split_top_levels()
        self._workers.share(self._grow_subtree, sorted(roots, key=self._n_entries, reverse=True))

    def splits(self) -> Splits:
        """The grown tree, in preorder."""
        grown = self._state.nodes
        nodes = np.empty(len(grown), NODE)
        details = np.zeros(len(grown), DETAIL)
        new_index = np.full(len(grown), -1, np.intp)
        n_nodes = _list_in_preorder(grown, np.empty(len(grown), np.intp), nodes, details, new_index)
        subsets = renumber_subsets(np.hstack(self._subset_keys), new_index)
        return Splits(nodes[:n_nodes].copy(), details[:n_nodes].copy(), subsets)

    def _n_entries(self, node: int) -> int:
        nodes = self._state.nodes
        return int(nodes["entries_stop"][node] - nodes["entries_start"][node])

    def _split_top_levels(self) -> list[int]:
        """Split the large nodes level by level until there are subtrees enough for the threads. Return their roots."""
        max_entries = max(self._n_entries(0) // (4 * self._workers.threads), _MIN_TASK_ENTRIES)
        roots = [0]
        for _ in range(_MAX_SHARED_LEVELS):
            large = [node for node in roots if self._n_entries(node) > max_entries]
            if not large:
                break
            self._workers.share(lambda node: self._grow_subtree(node, root_only=True), large)
            roots = [node for node in roots if self._n_entries(node) <= max_entries]
            for cut in self._state.nodes["cut"][large].tolist():
                if cut:
                    roots += [2 * cut - 1, 2 * cut]
        return roots

    def _grow_subtree(self, root: int, *, root_only: bool = False) -> None:
        """Split a node and, unless `root_only`, its descendants."""
        state = self._state
        limits = self._limits
        n_labels = len(state.y) * max(self._n_classes, 1)
        n_rows = int(state.nodes["rows_stop"][root] - state.nodes["rows_start"][root])
        n_categories = min(self._max_categories, n_rows)
        keys = np.zeros(1 + _KEYS_PER_CALL + n_categories, np.int64)
        is_absolute = state.criterion == ABSOLUTE
        scratch = NodeScratch(
            sums=np.empty(n_labels * (2 * count_slots(n_rows) if is_absolute else 1), LABEL_SUMS),
            ranking=np.empty(n_rows if is_absolute else 0, HEAP_SLOT),
            label_of=np.empty(self._n_classes, np.intp),
            categories=CategoryScratch.allocate(n_categories, n_labels),
            subset_keys=keys,
        )
        heap = np.empty(n_rows + 1, HEAP_SLOT)
        heap[0] = (np.inf, root)
        heap_size = 1
        n_leaves = 1
        budget = 1 if root_only else max(_WORK_PER_CALL // self.work_per_entry, 1)
        while heap_size and n_leaves < limits.max_leaves:
            self._workers.checkpoint()
            heap_size, n_leaves, n_settled = _split_nodes(
                self._columns, state, limits, scratch, heap, heap_size, n_leaves, self._is_best_first, budget
            )
            with self._lock:
                self._subset_keys.append(keys[1 : 1 + keys[0]].copy())
                self._progress += n_settled / len(state.cost)
                self._monitor.report(max(self._progress, n_leaves / limits.max_leaves))
            keys[0] = 0
            if root_only:
                return
        state.nodes["cut"][heap["item"][:heap_size]] = 0  # undo the trial splits that were never reached


@jit
def _split_nodes(
    columns: SortedColumns,
    state: GrowthState,
    limits: GrowthLimits,
    scratch: NodeScratch,
    heap: Heap,
    heap_size: int,
    n_leaves: int,
    is_best_first: bool,
    budget: int,
) -> tuple[int, int, int]:
    """Split the heap's nodes until about `budget` entries have been read.

    Return the heap's new size, the number of leaves, and the number of rows that reached their final leaf.
    To go best first, a node is split on trial and put back with its gain, and counts once it comes up again.
    """
    keys = scratch.subset_keys
    n_settled = 0
    while heap_size and n_leaves < limits.max_leaves and budget > 0 and keys[0] <= _KEYS_PER_CALL:
        index = heap[0].item
        heap_size = pop(heap, heap_size)
        node = state.nodes[index]
        if not node.cut:
            n_rows = node.rows_stop - node.rows_start
            budget -= node.entries_stop - node.entries_start + n_rows
            gain = split_node(index, columns, state, limits, scratch)
            if gain == NOT_SPLIT:
                n_settled += n_rows
                continue
            if is_best_first:
                heap_size = push(heap, heap_size, round_key(gain), index)
                continue
        n_leaves += 1
        for child in range(2 * node.cut - 1, 2 * node.cut + 1):
            heap_size = push(heap, heap_size, np.inf, child)
    return heap_size, n_leaves, n_settled


@jit
def _list_in_preorder(grown: GrowingNodes, stack: Indices, nodes: Nodes, details: Details, new_index: Indices) -> int:
    """Copy the grown tree to `nodes` and `details`, and return its size. Each split node gets its `new_index`.

    The stack holds the nodes whose right subtree is still to come.
    """
    n_nodes = 0
    height = 0
    index = 0
    while True:
        source = grown[index]
        node = nodes[n_nodes]
        detail = details[n_nodes]
        if source.cut:
            node.threshold = source.threshold
            node.feature = source.feature
            detail.clearance = source.clearance
            detail.missing_go_to_left = source.missing_go_to_left
            detail.saw_missing = source.saw_missing
            new_index[index] = n_nodes
            stack[height] = index
            height += 1
            index = 2 * source.cut - 1
        else:
            node.threshold, node.feature, node.right = LEAF
            if not height:
                return n_nodes + 1
            height -= 1
            parent = stack[height]
            nodes[new_index[parent]].right = n_nodes + 1
            index = 2 * grown[parent].cut
        n_nodes += 1
