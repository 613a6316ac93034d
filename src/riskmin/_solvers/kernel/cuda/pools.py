"""Which variables the GPU gets, and for how long."""

import numpy as np

from riskmin._solvers.kernel.active_set import ActiveSet
from riskmin._solvers.kernel.cuda import rounds as gpu_rounds
from riskmin._solvers.kernel.pool import Pool, PoolResult
from riskmin._solvers.kernel.rounds import Rounds

# Fewer active variables are left to the CPU, which takes them in one block.
_MIN_SIZE = 1500
# The GPU takes about as many variables as it can update in this time, which SMO on a working set also takes.
_UPDATE_NS = 3e5
# It hands them back for shrinking at this share of their violation, unless updating them takes less than this time.
_REDUCTION = 0.25
_CHEAP_UPDATE_NS = 1e5
# It also does so once its working sets have held each variable about so many times.
_MAX_PASSES = 1.5
_MIN_ROUNDS = 32
# The steps for each support vector that an easy problem takes at most.
_EASY_STEPS = 10


class GpuPools:
    """The GPU's share of one solve."""

    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self._has_given_up = False
        # A float32 value takes about a quarter of the time of a float64 one.
        self._variable_ns = rounds.program.gram.product_ns(1, gpu_rounds.SLOTS) / 4
        rounds.easy_steps_ns = _EASY_STEPS * gpu_rounds.STEP_NS

    def suits(self, active: ActiveSet) -> bool:
        """Whether to use the GPU now. A hard problem needs the CPU's momentum and Newton steps."""
        rounds = self._rounds
        if self._has_given_up or len(active) <= _MIN_SIZE:
            return False
        if len(active) > rounds.max_float32_size:
            return True
        return rounds.n_iter <= _EASY_STEPS * max(int(np.count_nonzero(active.beta)), gpu_rounds.SLOTS)

    def pool_size(self, active: ActiveSet) -> int:
        size = max(int(_UPDATE_NS / self._variable_ns), 8 * gpu_rounds.SLOTS)
        return size if len(active) > 1.5 * size else len(active)

    def solve(self, pool: Pool, atol: float, *, is_everything: bool) -> PoolResult:
        """Improve a pool's variables and residuals in place. It `is_everything` if no other variable is active."""
        rounds = self._rounds
        size = len(pool.rows)
        if not is_everything or size * self._variable_ns > _CHEAP_UPDATE_NS:
            atol = max(atol, _REDUCTION * pool.active.violation)
        max_rounds = max(int(_MAX_PASSES * size / gpu_rounds.SLOTS), _MIN_ROUNDS)
        gram = rounds.program.gram
        result = gpu_rounds.run_rounds(gram, pool, atol, rounds.iter_left(), max_rounds, rounds.limits.monitor)
        self._has_given_up = result.is_slow
        rounds.n_rounds += 1
        rounds.n_iter += result.n_iter
        rounds.work_ns += result.work_ns
        return PoolResult(result.error_scale, carried_over=np.empty(0, np.intp))
