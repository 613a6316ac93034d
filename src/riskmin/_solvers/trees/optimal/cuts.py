"""The candidate splits of the root, or cuts, with lower bounds on their two subtrees.

A cut is open while it may still beat the best tree so far. Two facts carry a bound from one cut to the other cuts of
its feature. More rows never lower a subtree's least objective. And under the 0/1 loss, fewer rows lower it by no
more than their cost.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, inlined, jit
from riskmin._runtime.types import Array, ArrayOf, Indices, Matrix, Vector
from riskmin._solvers.trees.optimal.sorted_rows import Orders, SortedRows

# The rows before `position` in the feature's order go left. `index` counts all the feature's cuts, so it jumps where
# some have been closed.
CUT = np.dtype([("index", "i4"), ("position", "i4"), ("left_cost", "f8"), ("left_bound", "f8"), ("right_bound", "f8")])
CutTable: TypeAlias = Annotated[Array, ArrayOf(CUT, ndim=2)]
# `length` open cuts with no closed one between them, of which `n_probes` are to be tried.
RUN = np.dtype([("start", "i8"), ("length", "i8"), ("n_probes", "i8")])
Runs: TypeAlias = Annotated[Array, ArrayOf(RUN)]


class OpenCuts(NamedTuple):
    """The open cuts of every feature.

    Those of feature f are `table[f, : counts[f]]`, from left to right, and their least bound is `lower_bounds[f]`.
    """

    table: CutTable
    counts: Indices
    lower_bounds: Vector

    @classmethod
    def of(cls, data: SortedRows, penalty: float) -> "OpenCuts":
        """Every cut between two different values, bounded by the penalty of a leaf on each side."""
        n_features = len(data.order)
        table = np.empty(data.order.shape, CUT)
        counts = np.empty(n_features, np.intp)
        lower_bounds = np.empty(n_features)
        for block in data.feature_blocks():
            _list_cuts(
                data.order[block],
                data.values[block],
                data.cost,
                penalty,
                table[block],
                counts[block],
                lower_bounds[block],
            )
        return cls(table, counts, lower_bounds)

    def most_promising(self, feature: int) -> int:
        """The place in `table[feature]` of the middle of the first run of cuts that have the least bound."""
        cuts = self.table[feature, : self.counts[feature]]
        is_least = np.append(cuts["left_bound"] + cuts["right_bound"] <= self.lower_bounds[feature], False)
        start = int(is_least.argmax())
        length = int(is_least[start:].argmin())
        return start + length // 2


@jit
def propagate_bounds(open_cuts: OpenCuts, feature: int, upper_bound: float, is_zero_one: bool) -> None:
    """Spread a feature's bounds among its cuts, and close the cuts that cannot get below `upper_bound`."""
    cuts = open_cuts.table[feature, : open_cuts.counts[feature]]

    # From left to right, the left side gains rows and the right side loses them.
    left_bound = 0.0
    carried = -np.inf
    for cut in cuts:
        left_bound = max(left_bound, cut.left_bound)
        cut.left_bound = left_bound
        if is_zero_one:
            carried = max(carried, cut.right_bound + cut.left_cost)
            cut.right_bound = max(cut.right_bound, carried - cut.left_cost)

    right_bound = 0.0
    carried = -np.inf
    for i in range(len(cuts) - 1, -1, -1):
        cut = cuts[i]
        right_bound = max(right_bound, cut.right_bound)
        cut.right_bound = right_bound
        if is_zero_one:
            carried = max(carried, cut.left_bound - cut.left_cost)
            cut.left_bound = max(cut.left_bound, carried + cut.left_cost)

    n_open = 0
    lower_bound = np.inf
    for cut in cuts:
        bound = cut.left_bound + cut.right_bound
        if bound < upper_bound:
            lower_bound = min(lower_bound, bound)
            cuts[n_open] = cut
            n_open += 1
    open_cuts.counts[feature] = n_open
    open_cuts.lower_bounds[feature] = lower_bound


@helper
def choose_probes(cuts: Array, runs: Array, probes: Indices) -> None:
    """Fill `probes` with the cuts that best break up the longest runs, which have the weakest bounds.

    Cuts spaced evenly over all that are open would land beside the last ones whenever those had closed nothing.
    """
    # Keep the longest runs: each longer one replaces the shortest so far.
    for run in runs:
        run.start = run.length = run.n_probes = 0
    shortest = runs[0]
    start = 0
    for stop in range(1, len(cuts) + 1):
        if stop == len(cuts) or cuts[stop].index != cuts[stop - 1].index + 1:
            if stop - start > shortest.length:
                shortest.start = start
                shortest.length = stop - start
                for run in runs:
                    if run.length < shortest.length:
                        shortest = run
            start = stop

    # Deal each probe to the run whose probes are furthest apart.
    for _ in range(len(probes)):
        coarsest = runs[0]
        for run in runs:
            if _spacing(run) > _spacing(coarsest):
                coarsest = run
        coarsest.n_probes += 1

    n_chosen = 0
    for run in runs:
        for probe in range(1, run.n_probes + 1):
            probes[n_chosen] = run.start + probe * run.length // (run.n_probes + 1)
            n_chosen += 1


@inlined
def _spacing(run: Any) -> float:
    """The mean number of cuts between a run's probes."""
    return float((run.length - run.n_probes) / (run.n_probes + 1))


@jit
def _list_cuts(
    order: Orders, values: Matrix, cost: Vector, penalty: float, table: CutTable, counts: Indices, lower_bounds: Vector
) -> None:
    for feature in range(len(order)):
        n_cuts = 0
        left_cost = 0.0
        for position in range(1, order.shape[1]):
            left_cost += cost[np.uintp(order[feature, position - 1])]
            cut = table[feature, n_cuts]
            cut.index = n_cuts
            cut.position = position
            cut.left_cost = left_cost
            cut.left_bound = cut.right_bound = penalty
            # A cut between equal values is overwritten by the next. A branch could not be predicted.
            n_cuts += values[feature, position] > values[feature, position - 1]
        counts[feature] = n_cuts
        lower_bounds[feature] = 2 * penalty if n_cuts else np.inf
