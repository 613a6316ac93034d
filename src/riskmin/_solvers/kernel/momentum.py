"""Momentum for SMO, by the method of parallel tangents (Shah, Buehler and Kempthorne, J. SIAM 12, 1964).

On an ill-conditioned problem SMO zigzags along a valley. Its net change over the last two runs of steps points along
that valley, and an exact line search in that direction saves half of the steps or more. The change in the residuals
gives the product of K and the direction, so that needs no kernel values.

A variable that cannot follow the direction, because of a bound or the kink, hands its part to its nearest free
neighbour. That keeps the group's sum, and changes the function least.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.simd import aligned, fill, fma, if_greater, item, largest, load, maximum, put, ramp, store, width
from riskmin._runtime.types import Array, Indices, Matrix, RealMatrix, Vector
from riskmin._runtime.vectors import add_multiple
from riskmin._solvers.kernel.program import Box, is_free, next_breakpoint
from riskmin._spaces.gram.row_cache import RowSubset, fetch_subset_row, padded_size

# The longest step, as a multiple of the net change. It multiplies the residuals' rounding error too.
_MAX_LENGTH = 30.0


class Momentum(NamedTuple):
    """The working memory for problems of up to some size."""

    #: `beta` and the residuals at the start of the last two runs, a row for each run.
    betas: Matrix
    residuals: Matrix
    #: For each group, -K_jj / 2 for its variables that can follow the direction, and -inf for all others.
    offsets: RealMatrix
    #: The variables that have a part in the direction.
    moved: Indices

    @classmethod
    def of(cls, size: int, dtype: type) -> Self:
        betas, residuals = np.empty((2, 2, size))
        return cls(betas, residuals, aligned((2, padded_size(size, dtype)), dtype), np.empty(size, np.intp))


@helper
def start_run(run: int, beta: Vector, residual: Vector, memory: Momentum) -> None:
    first = run % 2 * memory.betas.shape[1]
    for k in range(len(beta)):
        put(memory.betas, first + k, item(beta, k))
        put(memory.residuals, first + k, item(residual, k))


@helper
def extrapolate(
    run: int, rows: RowSubset, diagonal: Array, box: Box, beta: Vector, residual: Vector, memory: Momentum
) -> None:
    """Go on along the net change of this run and the one before, whose start is used up."""
    size = len(beta)
    direction = memory.betas[(run - 1) % 2][:size]
    score_change = memory.residuals[(run - 1) % 2][:size]
    offsets = memory.offsets
    for k in range(size):
        put(direction, k, item(beta, k) - item(direction, k))
        put(score_change, k, item(score_change, k) - item(residual, k))
    for k in range(0, size, width(offsets, 2)):
        store(offsets, k, fill(offsets, -np.inf, 2))
        store(offsets, offsets.shape[1] + k, fill(offsets, -np.inf, 2))
    n_moved = 0
    for k in range(size):
        put(memory.moved, n_moved, k)  # writing first and counting after saves a branch
        n_moved += item(direction, k) != 0
    moved = memory.moved[:n_moved]
    _cancel_sums(moved, box.split, direction)

    # The first pass stops the variables that are not free. The second stops those that the best step takes too far.
    length = 0.0
    for _ in range(2):
        for k in moved:
            may_follow = is_free(box, beta, k) & (
                abs(length * item(direction, k)) <= abs(_room(box, beta, direction, k))
            )
            put(offsets, (k >= box.split) * offsets.shape[1] + k, -item(diagonal, k) / 2 if may_follow else -np.inf)
        for k in moved:
            if item(offsets, (k >= box.split) * offsets.shape[1] + k) == -np.inf and direction[k] != 0:
                kept = _room(box, beta, direction, k) / length if length else 0.0
                if not _hand_over(k, kept, rows, offsets[int(k >= box.split)], direction, score_change):
                    return
        length, max_length = _line_search(box, beta, residual, moved, direction, score_change)
        if length <= max_length:
            break

    length = min(length, max_length)
    if length > 0:
        for k in moved:
            move = length * item(direction, k)
            is_stopped = abs(move) * (1 + 2.0**-48) > abs(_room(box, beta, direction, k))
            put(beta, k, _end(box, beta, direction, k) if is_stopped else item(beta, k) + move)
        add_multiple(-length, score_change, residual, 0, size)


@helper
def _cancel_sums(moved: Indices, split: int, direction: Vector) -> None:
    """Take the rounding error out of each group's sum, where one extrapolation after another would multiply it."""
    total = 0.0
    largest_part = -1
    for position in range(len(moved)):
        k = moved[position]
        total += direction[k]
        largest_part = k if largest_part < 0 or abs(direction[k]) > abs(direction[largest_part]) else largest_part
        if position == len(moved) - 1 or k < split <= moved[position + 1]:
            direction[largest_part] -= total
            total = 0.0
            largest_part = -1


@inlined
def _end(box: Box, beta: Vector, direction: Vector, k: int) -> float:
    return next_breakpoint(item(beta, k), item(box.lower, k), item(box.upper, k), box.epsilon, item(direction, k) > 0)


@inlined
def _room(box: Box, beta: Vector, direction: Vector, k: int) -> float:
    return _end(box, beta, direction, k) - item(beta, k)


@helper
def _hand_over(k: int, kept: float, rows: RowSubset, offsets: Array, direction: Vector, score_change: Vector) -> bool:
    """Give all but `kept` of a variable's part in the direction to its nearest neighbour. Say if it has one."""
    values = rows.values
    row = fetch_subset_row(rows, k)
    step = width(values, 2)
    best = fill(values, -np.inf, 2)
    best_index = fill(values, 0.0, 2)
    index = ramp(best_index)
    for j in range(0, len(direction), step):
        nearness = load(values, row + j, 2) + load(offsets, j, 2)
        best_index = if_greater(nearness, best, index, best_index)
        best = maximum(nearness, best)
        index = index + step
    if not largest(best) > -np.inf:
        return False

    neighbour = int(largest(if_greater(largest(best), best, 0.0, best_index)))
    other_row = fetch_subset_row(rows, neighbour)
    part = direction[k] - kept
    direction[k] = kept
    direction[neighbour] += part
    for j in range(len(direction)):
        difference = np.float64(item(values, other_row + j)) - item(values, row + j)
        put(score_change, j, fma(part, difference, item(score_change, j)))
    return True


@helper
def _line_search(
    box: Box, beta: Vector, residual: Vector, moved: Indices, direction: Vector, score_change: Vector
) -> tuple[float, float]:
    """The length of the best step, and the length at which a variable meets a breakpoint."""
    slope = curvature = 0.0
    max_length = np.inf
    for k in moved:
        move = item(direction, k)
        # A group's direction sums to 0, so any origin will do. One near its multiplier keeps the most digits.
        origin = item(residual, item(moved, 0 if k < box.split else len(moved) - 1))
        slope += move * (item(residual, k) - origin - math.copysign(box.epsilon, item(beta, k)))
        curvature += move * item(score_change, k)
        ratio = _room(box, beta, direction, k) / move
        max_length = ratio if 0 < ratio < max_length else max_length
    if not slope > 0:
        return 0.0, max_length
    return slope / max(curvature, slope / _MAX_LENGTH), max_length
