"""Sequential minimal optimisation (SMO) of variables whose kernel matrix is in a `RowCache`.

Each step takes the variable i of largest `grad_up`, and the partner j that promises most by a second-order model (Fan,
Chen and Lin, JMLR 6, 2005):

    gain = slope^2 / curvature,    slope = grad_up[i] - grad_low[j],    curvature = K_ii + K_jj - 2 K_ij

It then moves i up and j down by slope / curvature, or as far as the first breakpoint. A step is two vectorised passes
over the variables, one to select each of the two.

A problem that takes many steps goes on in *bursts*. Each shrinks to the variables that are in a violating pair, works
on a compact copy of their rows, and then brings the others up to date. All bursts but the first have momentum.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper, inlined, jit
from riskmin._runtime.simd import (
    aligned,
    fill,
    fma,
    if_greater,
    item,
    largest,
    load,
    maximum,
    put,
    ramp,
    rough_reciprocal,
    store,
    width,
)
from riskmin._runtime.types import Array, Indices, Matrix, RealMatrix, RealVector, Vector
from riskmin._solvers.kernel.momentum import Momentum, extrapolate, start_run
from riskmin._solvers.kernel.program import (
    Box,
    copy_subproblem,
    count_free,
    gradient_offsets,
    measure_extremes,
    next_breakpoint,
)
from riskmin._spaces.gram.row_cache import RowCache, RowSubset, fetch_row, fetch_subset_row, forget_rows, padded_size

#: The factor by which one run in float32 can reduce the violation. Past five digits, its residuals say nothing.
FLOAT32_REDUCTION = 1e-5
#: The most steps times variables for one call, which keeps Ctrl-C prompt.
MAX_CALL_WORK = 2 * 10**8

# A burst shrinks if that leaves at most this share of the variables, and this many.
_SHRUNK_SHARE = 0.7
_MAX_SHRUNK = 1536
# A burst ends after so many steps for each of its variables, or once its violation has fallen to this share.
_BURST_STEPS = 10
_BURST_REDUCTION = 0.1
# One that does not shrink ends sooner, to see if the next can.
_UNSHRUNK_STEPS = 4
# The steps between two extrapolations: so many for each free variable, and enough to outweigh its cost.
_RUN_STEPS = 0.3
_MIN_RUN_STEPS = 48

# The rows of the scratch matrix. The gradient offsets have a row for each group, in which the other group is barred.
_RESIDUAL = 0
_DIAGONAL = 1
_OFFSET_UP = 2
_OFFSET_LOW = 4
_INITIAL_RESIDUAL = 6
_SCRATCH_ROWS = 7


class SmoMemory(NamedTuple):
    """The working memory for problems of up to some size."""

    scratch: RealMatrix
    extremes: Matrix
    #: The variables of a burst, their `copy_subproblem`, and the `starts` and `values` of a cache of their rows.
    members: Indices
    subproblem: Matrix
    starts: Indices
    values: RealVector
    momentum: Momentum

    @classmethod
    def of(cls, size: int, dtype: type) -> Self:
        n_shrunk = min(int(_SHRUNK_SHARE * size), _MAX_SHRUNK)
        return cls(
            scratch=aligned((_SCRATCH_ROWS, padded_size(size, dtype)), dtype),
            extremes=np.empty((2, 2)),
            members=np.empty(size, np.intp),
            subproblem=np.empty((4, n_shrunk)),
            starts=np.empty(n_shrunk + 1, np.intp),
            values=aligned((n_shrunk * padded_size(n_shrunk, dtype),), dtype),
            momentum=Momentum.of(size, dtype),
        )


class SmoResult(NamedTuple):
    n_iter: int
    #: A model of the time that it took.
    work_ns: float
    #: Whether it stopped because Newton's method should now be quicker.
    prefers_newton: bool


def smo(
    block: Array | RowCache,
    box: Box,
    beta: Vector,
    residual: Vector,
    atol: float,
    max_iter: int,
    newton_setup_ns: float = math.inf,
) -> SmoResult:
    """Improve `beta` and update `residual`, in place, until the violation is at most `atol`.

    It gives way to Newton's method once it has spent what that would cost, on top of `newton_setup_ns`.
    """
    cache = block if isinstance(block, RowCache) else RowCache.of_block(block)
    memory = SmoMemory.of(len(beta), cache.values.dtype.type)
    return smo_loop(cache, box, beta, residual, float(atol), max_iter, newton_setup_ns, memory)


@jit
def smo_loop(
    cache: RowCache,
    box: Box,
    beta: Vector,
    residual: Vector,
    atol: float,
    max_iter: int,
    newton_setup_ns: float,
    memory: SmoMemory,
) -> SmoResult:
    """The body of `smo`, which compiled code can call. The cache may have rows past those of `beta`."""
    size = len(beta)
    n_iter = 0
    work_ns = 0.0
    while n_iter < max_iter:
        violation = measure_extremes(box, beta, residual, memory.extremes)
        if not violation > atol:
            break
        members = memory.members[: _select_members(box, beta, residual, memory) if n_iter else size]
        if n_iter and work_ns > newton_setup_ns + _newton_ns(count_free(box, beta), len(members)):
            return SmoResult(n_iter, work_ns, True)

        is_shrunk = len(members) <= min(_SHRUNK_SHARE * size, size - 48, memory.subproblem.shape[1])
        if is_shrunk:
            part_box, part_beta, part_residual = copy_subproblem(box, beta, residual, members, memory.subproblem)
            forget_rows(memory.starts, memory.values, len(members))
            burst = _Burst(max(atol, _BURST_REDUCTION * violation), _BURST_STEPS * len(members) + 100, True)
            rows = RowSubset(cache, members, memory.starts, memory.values)
        else:
            part_box, part_beta, part_residual = box, beta, residual
            rows = RowSubset(cache, members[:0], cache.starts, cache.values)
            burst = _Burst(atol, min(n_iter, _UNSHRUNK_STEPS * size) if n_iter else size // 2 + 20, n_iter > 0)
        n_allowed = min(burst.max_iter, max_iter - n_iter)
        n_taken = _run_burst(rows, part_box, part_beta, part_residual, burst, n_allowed, memory)
        n_iter += n_taken
        work_ns += (
            n_taken * (1.4 if burst.has_momentum else 1.0) * (90 + len(part_beta) * cache.values.itemsize / 9)
            + 20 * size
        )
        if is_shrunk:
            work_ns += _update_all(cache, members, part_beta, part_residual, beta, residual, memory.scratch)
        if n_taken == 0 or (n_taken < n_allowed and not is_shrunk):
            break
    return SmoResult(n_iter, work_ns, False)


class _Burst(NamedTuple):
    atol: float
    max_iter: int
    has_momentum: bool


@helper
def _newton_ns(n_free: int, n_active: int) -> float:
    """A model of the time that the active-set Newton method takes."""
    return (n_free + 30.0) * (0.2 * n_free * (n_active + 3 * n_free) + 10 * n_active + 200)


@helper
def _select_members(box: Box, beta: Vector, residual: Vector, memory: SmoMemory) -> int:
    """Write the variables that are in a violating pair to `memory.members`, and return their number."""
    extremes = memory.extremes
    n_members = 0
    for i in range(len(beta)):
        group = int(i >= box.split)
        offset_up, offset_low = gradient_offsets(beta[i], box.lower[i], box.upper[i], box.epsilon)
        memory.members[n_members] = i  # writing first and counting after saves a branch
        n_members += (residual[i] + offset_up >= extremes[group, 1]) | (residual[i] + offset_low <= extremes[group, 0])
    return n_members


@helper
def _update_all(
    cache: RowCache,
    members: Indices,
    part_beta: Vector,
    part_residual: Vector,
    beta: Vector,
    residual: Vector,
    scratch: Array,
) -> float:
    """Take over the result of a burst. Return a model of the time that this and the burst's copies took."""
    n_moved = move_variables(cache, members, part_beta, beta, residual, scratch)
    for k in range(len(members)):
        residual[members[k]] = part_residual[k]
    return n_moved * (0.2 * len(beta) + len(members))


@helper
def move_variables(
    cache: RowCache, variables: Indices, targets: Vector, beta: Vector, residual: Vector, scratch: Array
) -> int:
    """Set `beta[variables] = targets`, and update all residuals from the cache. Return how many variables moved."""
    size = len(beta)
    step = width(scratch, 2)
    scale = 1e-300  # it keeps the changes in float32's range
    for k in range(len(variables)):
        scale = max(scale, abs(targets[k] - beta[variables[k]]))
    for j in range(0, size, step):
        store(scratch, j, fill(scratch, 0.0, 2))

    n_moved = 0
    for k in range(len(variables)):
        i = variables[k]
        if targets[k] != beta[i]:
            change = (targets[k] - beta[i]) / scale
            beta[i] = targets[k]
            row = fetch_row(cache, i)
            for j in range(0, size, step):
                store(scratch, j, fma(change, load(cache.values, row + j, 2), load(scratch, j, 2)))
            n_moved += 1
    for j in range(size):
        residual[j] -= scale * item(scratch, j)
    return n_moved


@helper
def _run_burst(
    rows: RowSubset, box: Box, beta: Vector, residual: Vector, burst: _Burst, max_iter: int, memory: SmoMemory
) -> int:
    """Take runs of steps, with an extrapolation after each. Return the number of steps."""
    _load_diagonal(rows, len(beta), memory.scratch[_DIAGONAL])
    n_iter = 0
    for run in range(max_iter):
        n_allowed = max_iter - n_iter
        if burst.has_momentum:
            n_allowed = min(n_allowed, max(int(_RUN_STEPS * count_free(box, beta)), _MIN_RUN_STEPS))
            start_run(run, beta, residual, memory.momentum)
        n_taken = _take_steps(rows, box, beta, residual, burst.atol, n_allowed, memory)
        n_iter += n_taken
        if n_taken < n_allowed or n_iter == max_iter:
            break
        if run:
            extrapolate(run, rows, memory.scratch[_DIAGONAL], box, beta, residual, memory.momentum)
        if not measure_extremes(box, beta, residual, memory.extremes) > burst.atol:
            break
    return n_iter


@helper
def _take_steps(
    rows: RowSubset, box: Box, beta: Vector, residual: Vector, atol: float, max_iter: int, memory: SmoMemory
) -> int:
    """Take steps from a point whose extremes are in the memory. Return their number."""
    _, _, starts, values = rows
    lower, upper, epsilon, split = box
    scratch = memory.scratch
    extremes = memory.extremes
    size = len(beta)
    noise = 2.0**-21 if values.itemsize == 4 else 2.0**-50
    n_groups = 1 if split == size else 2

    # Residuals are held as distances from their multiplier, in units of the violation: that is what float32 can hold.
    unit = max(extremes[0, 0] - extremes[0, 1], extremes[1, 0] - extremes[1, 1])
    _load_variables(box, beta, residual, unit, extremes, scratch)

    n_iter = n_solved_groups = group = row_i = row_j = 0
    move = 0.0
    while n_solved_groups < n_groups:
        group = n_groups - 1 - group
        i, grad_up = _update_and_select_first(values, row_i, row_j, size, move / unit, scratch, _OFFSET_UP + group)
        if n_iter == max_iter:
            break
        row_i = starts[i] if starts[i] >= 0 else fetch_subset_row(rows, i)
        k_ii = item(values, row_i + i)
        j, violation = _select_second(values, row_i, size, k_ii, grad_up, noise, scratch, _OFFSET_LOW + group)
        if not violation * unit > atol:
            n_solved_groups += 1
            move = 0.0
            continue

        grad_low = scratch[_RESIDUAL, j] + scratch[_OFFSET_LOW + group, j]
        slope = (grad_up - grad_low) * unit
        row_j = starts[j] if starts[j] >= 0 else fetch_subset_row(rows, j)
        trace = np.float64(k_ii) + item(values, row_j + j)
        curvature = max(trace - 2.0 * item(values, row_i + j), noise * abs(trace) + 1e-290)
        ceiling = next_breakpoint(beta[i], lower[i], upper[i], epsilon, True)
        floor = next_breakpoint(beta[j], lower[j], upper[j], epsilon, False)
        move = min(slope / curvature, min(ceiling - beta[i], beta[j] - floor))
        if not 0.0 < move < np.inf:
            break

        # A variable that only rounding kept from its breakpoint would count as free, and would set the multiplier.
        reach = move * (1 + 2.0**-48)
        beta[i] = ceiling if reach >= ceiling - beta[i] else min(beta[i] + move, ceiling)
        beta[j] = floor if reach >= beta[j] - floor else max(beta[j] - move, floor)
        _set_offsets(box, beta, i, unit, scratch)
        _set_offsets(box, beta, j, unit, scratch)
        n_iter += 1
        n_solved_groups = 0

    stride = scratch.shape[1]
    for k in range(size):
        change = np.float64(item(scratch, _RESIDUAL * stride + k)) - item(scratch, _INITIAL_RESIDUAL * stride + k)
        put(residual, k, item(residual, k) + change * unit)
    return n_iter


@helper
def _load_variables(box: Box, beta: Vector, residual: Vector, unit: float, extremes: Matrix, scratch: Array) -> None:
    """Write the residuals and the gradient offsets to the scratch matrix. Its padding can never be selected."""
    size = len(beta)
    stride = scratch.shape[1]
    for k in range(0, size, width(scratch, 2)):
        store(scratch, _RESIDUAL * stride + k, fill(scratch, 0.0, 2))
        for group in range(2):
            store(scratch, (_OFFSET_UP + group) * stride + k, fill(scratch, -np.inf, 2))
            store(scratch, (_OFFSET_LOW + group) * stride + k, fill(scratch, np.inf, 2))
    epsilon = box.epsilon / unit
    for group in range(2):
        origin = min(extremes[group, 0], extremes[group, 1])
        origin = origin if origin > -np.inf else 0.0
        for k in range(box.split if group else 0, size if group else box.split):
            offset_up, offset_low = gradient_offsets(item(beta, k), item(box.lower, k), item(box.upper, k), epsilon)
            put(scratch, (_OFFSET_UP + group) * stride + k, offset_up)
            put(scratch, (_OFFSET_LOW + group) * stride + k, offset_low)
            put(scratch, _RESIDUAL * stride + k, (item(residual, k) - origin) / unit)
    for k in range(0, size, width(scratch, 2)):
        store(scratch, _INITIAL_RESIDUAL * stride + k, load(scratch, _RESIDUAL * stride + k, 2))


@helper
def _load_diagonal(rows: RowSubset, size: int, out: Array) -> None:
    """A block gives its own diagonal, and not the true one: duplicates must have no curvature between them."""
    cache, members, _, _ = rows
    for k in range(size):
        i = members[k] if len(members) else k
        out[k] = cache.diagonal[i] if len(cache.diagonal) else cache.values[cache.starts[i] + i]
    for k in range(size, size + -size % width(out, 2)):
        out[k] = 1.0


@inlined
def _set_offsets(box: Box, beta: Vector, k: int, unit: float, scratch: Array) -> None:
    offset_up, offset_low = gradient_offsets(beta[k], box.lower[k], box.upper[k], box.epsilon / unit)
    group = int(k >= box.split)
    scratch[_OFFSET_UP + group, k] = offset_up
    scratch[_OFFSET_LOW + group, k] = offset_low


@inlined
def _update_and_select_first(
    values: Array, row_i: int, row_j: int, size: int, move: float, scratch: Array, offset_row: int
) -> tuple[int, float]:
    """Apply the last step to the residuals. Return the variable of largest `grad_up`, and that value."""
    stride = scratch.shape[1]
    step = width(values, 2)
    # Each lane keeps its own best value, and the index at which it found it.
    best = fill(values, -np.inf, 2)
    best_index = fill(values, 0.0, 2)
    index = ramp(best_index)
    for k in range(0, size, step):
        difference = load(values, row_j + k, 2) - load(values, row_i + k, 2)
        residual = fma(move, difference, load(scratch, _RESIDUAL * stride + k, 2))
        store(scratch, _RESIDUAL * stride + k, residual)
        grad_up = residual + load(scratch, offset_row * stride + k, 2)
        best_index = if_greater(grad_up, best, index, best_index)
        best = maximum(grad_up, best)
        index = index + step
    top = largest(best)
    return int(largest(if_greater(top, best, 0.0, best_index))), top


@inlined
def _select_second(
    values: Array, row_i: int, size: int, k_ii: float, grad_up: float, noise: float, scratch: Array, offset_row: int
) -> tuple[int, float]:
    """Return the partner of largest gain for the first variable, and the violation."""
    stride = scratch.shape[1]
    step = width(values, 2)
    best = best_index = violation = fill(values, 0.0, 2)
    index = ramp(best_index)
    min_curvature = noise * abs(k_ii) + 1e-36
    for k in range(0, size, step):
        grad_low = load(scratch, _RESIDUAL * stride + k, 2) + load(scratch, offset_row * stride + k, 2)
        slope = maximum(grad_up - grad_low, 0.0)
        curvature = fma(-2.0, load(values, row_i + k, 2), load(scratch, _DIAGONAL * stride + k, 2) + k_ii)
        gain = slope * slope * rough_reciprocal(maximum(curvature, min_curvature))
        best_index = if_greater(gain, best, index, best_index)
        best = maximum(gain, best)
        violation = maximum(slope, violation)
        index = index + step
    return int(largest(if_greater(largest(best), best, 0.0, best_index))), largest(violation)
