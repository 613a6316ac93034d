"""The search at depth two, where nearly all of the time goes."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import REGISTER_BYTES, aligned, load, minimum, store, width
from riskmin._runtime.types import Indices, Vector
from riskmin._solvers.trees.optimal.cuts import RUN, OpenCuts, Runs, choose_probes, propagate_bounds
from riskmin._solvers.trees.optimal.lanes import sweep_binary, sweep_multiclass, sweep_regression
from riskmin._solvers.trees.optimal.sorted_rows import SortedRows

# The rows times features that one compiled call sweeps.
_WORK_PER_CALL = 2**23


class _SweepScratch(NamedTuple):
    rank: Vector
    stack: Vector
    class_costs: Vector
    lanes: Vector  # three SIMD vectors: the probes' positions, and the objectives of their left and right sides
    runs: Runs
    probes: Indices


def probe_cuts(
    data: SortedRows, cuts: OpenCuts, features: range, penalty: float, best: float, atol: float
) -> tuple[float, int, int]:
    """Solve some of these features' cuts, and close all that the results rule out.

    Return the objective, feature and position of the best. The feature is -1 if none beats `best` by more than `atol`.
    """
    n_rows = len(data.y)
    n_lanes = REGISTER_BYTES // 8
    scratch = _SweepScratch(
        rank=aligned((n_rows,), np.float64),
        stack=aligned((n_rows if data.n_classes == 2 else 2 * n_lanes * n_rows,), np.float64),
        class_costs=aligned((2 * n_lanes * data.n_classes,), np.float64),
        lanes=aligned((3 * n_lanes,), np.float64),
        runs=np.empty(n_lanes, RUN),
        probes=np.empty(n_lanes, np.intp),
    )
    n_sweeps = max(_WORK_PER_CALL // data.order.size, 1)
    return _probe_cuts(data, cuts, features.start, features.stop, penalty, best, atol, n_sweeps, scratch)


@jit
def _probe_cuts(
    data: SortedRows,
    cuts: OpenCuts,
    start: int,
    stop: int,
    penalty: float,
    best: float,
    atol: float,
    n_sweeps: int,
    scratch: _SweepScratch,
) -> tuple[float, int, int]:
    """Each sweep takes the feature of the least bound, and solves one of its cuts in each lane."""
    rank = scratch.rank
    lanes = scratch.lanes
    n_lanes = width(rank, 1)
    is_zero_one = data.n_classes > 0
    best_feature = best_position = -1
    for _ in range(n_sweeps):
        feature = start
        for other in range(start, stop):
            if cuts.lower_bounds[other] < cuts.lower_bounds[feature]:
                feature = other
        if not cuts.counts[feature]:
            break
        propagate_bounds(cuts, feature, best - atol, is_zero_one)
        candidates = cuts.table[feature, : cuts.counts[feature]]
        if not len(candidates):
            continue

        for position in range(len(rank)):
            rank[np.uintp(data.order[feature, position])] = position
        choose_probes(candidates, scratch.runs, scratch.probes)
        for lane in range(n_lanes):
            lanes[lane] = candidates[scratch.probes[lane]].position
        positions = load(lanes, 0, 1)
        if data.n_classes == 2:
            losses = sweep_binary(data, rank, positions, scratch.stack)
        elif data.n_classes:
            losses = sweep_multiclass(data, rank, positions, scratch.stack, scratch.class_costs)
        else:
            losses = sweep_regression(data, rank, positions, scratch.stack)
        left_leaf, left_stump, right_leaf, right_stump = losses
        store(lanes, n_lanes, minimum(left_leaf, left_stump + penalty) + penalty)
        store(lanes, 2 * n_lanes, minimum(right_leaf, right_stump + penalty) + penalty)

        for lane in range(n_lanes):
            cut = candidates[scratch.probes[lane]]
            cut.left_bound = lanes[n_lanes + lane]
            cut.right_bound = lanes[2 * n_lanes + lane]
            objective = cut.left_bound + cut.right_bound
            if objective < best - atol:
                best = objective
                best_feature = feature
                best_position = cut.position
        propagate_bounds(cuts, feature, best - atol, is_zero_one)
    return best, best_feature, best_position
