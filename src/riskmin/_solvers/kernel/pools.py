"""Nested pools, which spare most rounds a pass over all the active variables.

Where many variables are active, some rounds in a row select from only a *pool* of them. The others catch up afterwards,
by the net change. A large pool has a smaller one inside it, and so on, down to a few working sets. A GPU takes a pool
whole.

To the `DecompositionSolver`, all the rounds on a pool are one round with a very large working set. So shrinking, the
lazy scores of the other rows and the escalation to float64 need not know of pools.
"""

import math
from collections.abc import Callable

import numpy as np

from riskmin._runtime.types import Indices, Vector
from riskmin._solvers.kernel.active_set import ActiveSet, positions
from riskmin._solvers.kernel.cuda.pools import GpuPools
from riskmin._solvers.kernel.pool import Pool, PoolResult
from riskmin._solvers.kernel.rounds import RoundResult, Rounds

# A pool is so many times as large as the working set, or as the pool inside it.
_GROWTH = 6
# It must leave out a third of the variables that it is chosen from.
_MIN_RATIO = 1.5
# It ends when its violation has fallen to this share, or after so many rounds for each working set that it could fill.
_REDUCTION = 0.5
_ROUNDS_PER_SET = 4 / 3


class Pools:
    """The pools of one solve."""

    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self._gram = rounds.program.gram
        self._gpu = GpuPools(rounds) if self._gram.has_resident_form else None

    def solve(self, active: ActiveSet, atol: float, report: Callable[[float], None]) -> RoundResult | None:
        """Run rounds on a pool of the active variables, if that suits. `report` takes its violation now and then."""
        rounds = self._rounds
        if not rounds.is_usual or not (self._suits_gpu(active) or self._suits_cpu(active)):
            return None
        if rounds.limits.shrinking:
            active.shrink()
        is_for_gpu = self._suits_gpu(active)
        if not is_for_gpu and (not self._suits_cpu(active) or rounds.is_mostly_free(active)):
            return None

        size = self._gpu.pool_size(active) if self._gpu and is_for_gpu else self._pool_size(active)
        variables = active.members
        if size < len(active):
            variables = active.select(size, rounds.carried_over, rounds.n_rounds)
        program = rounds.program
        whole = Pool(program.rows, active)
        pool = whole.take(variables)
        if self._gpu and is_for_gpu:
            result = self._gpu.solve(pool, atol, is_everything=len(variables) == len(active))
        else:
            result = self._solve_pool(pool, positions(rounds.carried_over, variables), atol, report)

        delta = pool.active.beta - active.beta[variables]
        change = active.residual[variables] - pool.active.residual
        old_coefficients = program.coefficients(active.beta).copy()
        whole.put(variables, pool)
        rows = pool.rows
        if program.shares_rows:  # Variables that share a row have the same change in its score.
            rows, firsts = np.unique(rows, return_index=True)
            change = change[firsts]
        self._gram.add_to_estimates(
            old_coefficients, program.coefficients(active.beta), rows, change, result.error_scale
        )
        rounds.carried_over = variables[result.carried_over]
        return RoundResult(variables, delta, result.is_solved, is_whole=False, prefers_newton=False)

    def _suits_gpu(self, active: ActiveSet) -> bool:
        return self._gpu is not None and self._gpu.suits(active)

    def _suits_cpu(self, active: ActiveSet) -> bool:
        rounds = self._rounds
        return not rounds.has_costly_values and len(active) > _MIN_RATIO * _GROWTH * rounds.usual_size

    def _pool_size(self, active: ActiveSet) -> int:
        size = _GROWTH * self._rounds.usual_size
        while len(active) > _MIN_RATIO * _GROWTH * size:
            size *= _GROWTH
        return size

    def _solve_pool(
        self, pool: Pool, carried_over: Indices, atol: float, report: Callable[[float], None] | None = None
    ) -> PoolResult:
        rounds = self._rounds
        active = pool.active
        goal = max(atol, _REDUCTION * active.violation)
        last_round = rounds.n_rounds + _ROUNDS_PER_SET * len(active) / rounds.usual_size
        step = self._solve_inner_pool if self._suits_cpu(active) else self._solve_working_set
        error_scale = 0.0
        while True:
            result = step(pool, carried_over, atol)
            carried_over = result.carried_over
            error_scale = math.hypot(error_scale, result.error_scale)
            is_done = not active.violation > goal or rounds.n_rounds >= last_round or not result.error_scale
            if is_done or not result.is_solved or rounds.is_out_of_budget():
                return PoolResult(error_scale, carried_over, result.is_solved)
            if report:
                report(active.violation)

    def _solve_inner_pool(self, pool: Pool, carried_over: Indices, atol: float) -> PoolResult:
        active = pool.active
        variables = active.select(self._pool_size(active), carried_over, self._rounds.n_rounds)
        part = pool.take(variables)
        result = self._solve_pool(part, positions(carried_over, variables), atol)
        delta = part.active.beta - active.beta[variables]
        pool.put(variables, part)
        error_scale = self._catch_up(pool, np.flatnonzero(~active.mask(variables)), variables, delta)
        return PoolResult(max(error_scale, result.error_scale), variables[result.carried_over], result.is_solved)

    def _solve_working_set(self, pool: Pool, carried_over: Indices, atol: float) -> PoolResult:
        rounds = self._rounds
        active = pool.active
        rounds.n_rounds += 1
        working_set = active.select(rounds.usual_size, carried_over, rounds.n_rounds)
        old_residual = active.residual[working_set]
        result = rounds.solve_working_set(pool.rows, active, working_set, atol, is_whole=False)
        active.residual[working_set] = old_residual  # SMO's own have more rounding error than the bound allows.
        error_scale = self._catch_up(pool, slice(None), working_set, result.delta)
        return PoolResult(error_scale, rounds.to_carry_over(active, working_set, carried_over), result.is_solved)

    def _catch_up(self, pool: Pool, stale: Indices | slice, variables: Indices, delta: Vector) -> float:
        """Bring some residuals up to date with a change in some variables, and return the scale of its error."""
        moved = (delta != 0).nonzero()[0]
        rows = pool.rows[stale]
        change, error_scale = self._gram.float32_product(rows, pool.rows[variables[moved]], delta[moved])
        pool.active.residual[stale] -= change
        pool.active.measure()
        self._rounds.record_update(len(rows), len(moved))
        return error_scale
