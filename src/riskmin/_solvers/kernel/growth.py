"""A working set that only grows, for a problem of one group whose support vectors' columns fit in memory.

Each round admits some of the worst violators, caches their whole columns, and solves the whole set. No kernel
value is computed twice, and most of those that are computed belong to support vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Float32, Indices, Matrix, Vector
from riskmin._runtime.vectors import count_above, top_indices
from riskmin._solvers.kernel.active_set import ActiveSet
from riskmin._solvers.kernel.program import Box, copy_subproblem, gradient_offsets
from riskmin._solvers.kernel.rounds import Rounds
from riskmin._solvers.kernel.smo import MAX_CALL_WORK, SmoMemory, SmoResult, smo_loop
from riskmin._spaces.gram import Gram
from riskmin._spaces.gram.column_cache import COLUMN_MULTIPLE, ColumnCache, extend_square
from riskmin._spaces.gram.row_cache import RowCache

# A round may add this share to the set, so that reading the cached columns costs little beside computing them.
_GROWTH = 0.25
# The share of the violation that a round leaves while there are many violators outside.
_REDUCTION = 0.1
# The SMO steps for each variable after which the ordinary rounds take over.
_SMO_PATIENCE = 30
# The columns for each nanosecond that a value takes. Past that, reading them is no quicker than computing them again.
_COLUMNS_PER_NS = 600


class _GrowingProgram(NamedTuple):
    """The program and its working memory, as compiled code takes them."""

    box: Box
    beta: Vector
    residual: Vector
    extremes: Matrix
    #: Room for the working set's `copy_subproblem`.
    subproblem: Matrix
    #: Room for each variable's violation upwards and downwards, a row each.
    keys: Matrix
    #: Columns are best computed in multiples of this number.
    chunk_size: int
    smo: Float32[SmoMemory]


def column_capacity(gram: Gram) -> int:
    """The most columns that are worth caching, or 0 if the support vectors would probably soon outgrow them."""
    n_rows = len(gram)

    def columns_within(n_bytes: float) -> float:
        """The m for which m columns and their square block take  4 m (n_rows + m) = n_bytes."""
        return math.sqrt(n_rows**2 + n_bytes) / 2 - n_rows / 2

    n_fitting = columns_within(gram.workers.memory / 2)  # half the memory lets two problems run side by side
    if n_fitting <= n_rows / 2:
        n_fitting = columns_within(gram.workers.memory)
    capacity = int(min(n_rows, n_fitting, _COLUMNS_PER_NS * gram.ns_per_value))
    if capacity * gram.ns_per_value < 0.4 * n_rows:
        return 0
    return capacity - capacity % COLUMN_MULTIPLE


def grow_working_set(rounds: Rounds, active: ActiveSet, atol: float) -> None:
    """Run rounds until the violation is at most `atol`, or the cache is full.

    All variables must be active, and the support vectors must fit in the cache.
    """
    program = rounds.program
    gram = program.gram
    n_rows = len(active)
    capacity = column_capacity(gram)
    scores = np.zeros(n_rows)
    state = _GrowingProgram(
        box=program.box,
        beta=active.beta,
        residual=active.residual,
        extremes=active.extremes,
        subproblem=np.empty((4, capacity)),
        keys=np.empty((2, n_rows)),
        chunk_size=max(gram.min_columns, COLUMN_MULTIPLE),
        smo=SmoMemory.of(capacity, np.float32),
    )
    with gram.column_cache(capacity) as cache:
        square = RowCache.of_block(cache.square)
        support = active.beta.nonzero()[0]
        cache.columns[: len(support)] = support
        # The first `n_cached` columns have their values, and the working set is the first `size`.
        n_cached = 0
        size = _admit_violators(state, cache.columns, len(support))
        while not (n_cached and rounds.limits.monitor.expired):
            gram.workers.checkpoint()
            inner_atol = atol
            if size > n_cached:
                gram.fill_columns(cache, n_cached, size)
                inner_atol = max(atol, _REDUCTION * active.violation)
            max_iter = min(_SMO_PATIENCE * size, MAX_CALL_WORK // size)
            limits = inner_atol, max_iter, rounds.newton_setup_ns()
            result = _solve_working_set(state, cache, square, n_cached, size, *limits)
            gram.multiply_columns(cache, active.beta[cache.columns[:size]], scores)
            active.set_scores(program, scores)
            next_size = _admit_violators(state, cache.columns, size)
            rounds.record(result, gram.product_ns(n_rows, size - n_cached) / 2)

            # With the cache full, the working set gets a last round only if little is left to do.
            is_outgrown = size == capacity and active.violation > 100 * atol
            is_slow = result.n_iter == max_iter or result.prefers_newton
            if not active.violation > atol or is_slow or next_size == n_cached or is_outgrown:
                break
            n_cached = size
            size = next_size
    gram.store_estimates(active.beta, scores, size)


@jit
def _solve_working_set(
    state: _GrowingProgram,
    cache: ColumnCache,
    square: Float32[RowCache],
    n_old: int,
    size: int,
    atol: float,
    max_iter: int,
    newton_setup_ns: float,
) -> SmoResult:
    """Solve for the first `size` columns' variables, of which `n_old` are in the square block already."""
    box = state.box
    extend_square(cache, n_old, size)
    part_box, beta, residual = copy_subproblem(box, state.beta, state.residual, cache.columns[:size], state.subproblem)
    result = smo_loop(square, part_box, beta, residual, atol, max_iter, newton_setup_ns, state.smo)

    for k in range(size):
        state.beta[cache.columns[k]] = beta[k]
    return result


@jit
def _admit_violators(state: _GrowingProgram, columns: Indices, size: int) -> int:
    """Follow the first `size` columns with the worst violators, and return the new size.

    The last chunk is filled up with the variables that are nearest to violating.
    """
    lower, upper, epsilon, _ = state.box
    beta = state.beta
    residual = state.residual
    total = 0.0
    n_free = 0
    for k in range(size):
        i = columns[k]
        if beta[i] != 0 and lower[i] < beta[i] < upper[i]:
            total = total + residual[i] - math.copysign(epsilon, beta[i])
            n_free += 1
    multiplier = total / n_free if n_free else (state.extremes[0, 0] + state.extremes[0, 1]) / 2

    # Each variable outside the set is a candidate on its worse side only.
    keys_up = state.keys[0]
    keys_low = state.keys[1]
    for i in range(len(beta)):
        offset_up, offset_low = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
        key_up = residual[i] + offset_up - multiplier
        key_low = multiplier - residual[i] - offset_low
        keys_up[i] = key_up if key_up >= key_low else -np.inf
        keys_low[i] = -np.inf if key_up >= key_low else key_low
    for k in range(size):
        keys_up[columns[k]] = keys_low[columns[k]] = -np.inf

    n_up = count_above(keys_up, 0.0)
    n_low = count_above(keys_low, 0.0)
    n_violators = n_up + n_low
    chunk_size = state.chunk_size
    n_new = min(n_violators + -n_violators % chunk_size, chunk_size * max(int(_GROWTH * size / chunk_size), 1))
    n_new = min(n_new + -size % COLUMN_MULTIPLE, len(columns) - size)
    # Each side gets half, unless the other has violators to spare, and as far as it has candidates.
    n_new_up = (n_new + n_up - n_low) // 2 if n_violators <= n_new else min(max(n_new // 2, n_new - n_low), n_up)
    n_new_up = min(max(n_new_up, n_new - count_above(keys_low, -np.inf)), count_above(keys_up, -np.inf))
    middle = size + top_indices(keys_up, columns[size : size + n_new_up])
    return middle + top_indices(keys_low, columns[middle : size + n_new])
