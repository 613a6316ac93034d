"""Rounds that never leave the GPU, on a pool of up to hundreds of thousands of variables.

A round is four kernels: select a working set, compute its block, run SMO on it, and update every residual. Each reads
its sizes from the GPU's memory, so the CPU queues several rounds at a time, and only looks at whether they are over.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riskmin._runtime.cuda import address, record
from riskmin._runtime.monitor import Monitor
from riskmin._solvers.kernel.pool import Pool
from riskmin._spaces.gram import Gram

#: The size of a working set.
SLOTS = 1024
# The slots that one block of threads selects, and those that each thread of SMO holds.
_BUCKET_SLOTS = 8
_SLOTS_PER_THREAD = 8
# The share of a working set that may be free variables of the last one.
_CARRIED_SHARE = 0.5
# The share of the violation that a round leaves in its working set.
_REDUCTION = 0.35
# A round that takes so many steps for each slot ends the rounds. The CPU's methods suit such a problem better.
_PATIENCE = 10
_ROUNDS_PER_LOOK = 8
# The time of a step of SMO, and of a round's other kernels besides its update.
STEP_NS = 600
_ROUND_NS = 4e4

_SOURCE = Path(__file__).with_name("rounds.cu")
_COUNTS = ["n_rounds", "n_iter", "n_columns", "n_slots", "n_moved", "n_carried", "is_slow"]
_REALS = [("violation", np.float64), ("squared_moves", np.float64), ("multipliers", np.float64, 2)]
_STATE = np.dtype([(name, np.int64) for name in _COUNTS] + _REALS)


class GpuResult(NamedTuple):
    n_iter: int
    #: A model of the time that it took.
    work_ns: float
    #: The root of the sum of K_jj delta_j^2 over all moves, to which the residuals' new errors are proportional.
    error_scale: float
    #: Whether a round ran out of patience.
    is_slow: bool


def run_rounds(gram: Gram, pool: Pool, atol: float, max_iter: int, max_rounds: int, monitor: Monitor) -> GpuResult:
    """Run rounds in float32 until the violation is at most `atol`, or a limit is reached."""
    gpu, tiles, packed = gram.resident()
    active = pool.active
    box = active.box
    size = len(active)
    multipliers = active.multipliers()
    start = np.zeros(1, _STATE)
    start["n_slots"] = SLOTS
    start["multipliers"] = multipliers[0], multipliers[-1]
    # A move is about as large as the box, or as the violation over the curvature.
    widest = max(float(box.upper.max()), -float(box.lower.min()))
    scale = min(widest, active.violation / max(float(np.abs(gram.diagonal).max()), 1e-30))

    n_threads = max(SLOTS // _SLOTS_PER_THREAD, 32)

    with gpu.stream():
        shape = {"SLOTS": SLOTS, "BUCKET_SLOTS": _BUCKET_SLOTS, "SMO_THREADS": n_threads}
        program = gpu.program(_SOURCE, GROUPS=len(box.groups()), **shape)
        lower, upper, beta, residual = (
            gpu.upload(vector, np.float64) for vector in (box.lower, box.upper, active.beta, active.residual)
        )
        points = gpu.upload(gram.points[pool.rows], np.int32)
        flags = gpu.empty(size, np.uint8)
        state = gpu.upload(start.view(np.int64), np.int64)
        slots = gpu.empty(SLOTS, np.int32)
        slot_points = gpu.zeros(SLOTS, np.int32)
        extremes = gpu.empty((SLOTS // _BUCKET_SLOTS, 2), np.float64)
        moved_points = gpu.empty(SLOTS, np.int32)
        moves = gpu.empty((1, SLOTS), np.float32)
        block = gpu.empty((SLOTS, SLOTS), np.float32)
        task = record(
            *(size, box.split, float(box.epsilon)),
            *map(address, (lower, upper, beta, residual, points, flags)),
            *(float(atol), _REDUCTION, max_iter, _PATIENCE * SLOTS, int(_CARRIED_SHARE * SLOTS), scale),
            *map(address, (state, slots, slot_points, extremes, moved_points, moves)),
        )
        everyone = packed.take(points)
        working_set = packed.take(slot_points, late_count=address(state) + _offset_of("n_slots"))
        moved = packed.take(moved_points, late_count=address(state) + _offset_of("n_moved"))

        program.launch("set_flags", (-(-size // 256),), 256, task)
        while True:
            for _ in range(_ROUNDS_PER_LOOK):
                program.launch("select_working_set", (SLOTS // _BUCKET_SLOTS,), 16 * _BUCKET_SLOTS, task)
                tiles.fill(working_set, working_set, block)
                program.launch("solve_working_set", (1,), n_threads, task, block, shared_bytes=36 * SLOTS + 512)
                tiles.multiply(everyone, moved, moves, residual, span=SLOTS, factor=-scale)
            (latest,) = gpu.download(state).view(_STATE)
            gram.workers.checkpoint()
            if not latest["n_slots"] or latest["n_rounds"] >= max_rounds or monitor.expired:
                break
        gpu.read(beta, active.beta)
        gpu.read(residual, active.residual)

    n_iter = int(latest["n_iter"])
    update_ns = gram.product_ns(size, int(latest["n_columns"])) / 4
    work_ns = STEP_NS * n_iter + _ROUND_NS * int(latest["n_rounds"]) + update_ns
    return GpuResult(n_iter, work_ns, scale * math.sqrt(latest["squared_moves"]), bool(latest["is_slow"]))


def _offset_of(field: str) -> int:
    return _STATE.fields[field][1]  # type: ignore[index]
