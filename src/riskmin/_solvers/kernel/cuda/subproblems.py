"""Which variables the GPU gets, and for how long.

To the `DecompositionSolver`, a stretch of the GPU's rounds is one round with a very large working set. So shrinking,
the lazy scores of the other rows and the escalation to float64 work as they do on the CPU.
"""

import numpy as np

from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Indices, Vector
from riskmin._solvers.kernel.active_set import ActiveSet
from riskmin._solvers.kernel.cuda import rounds
from riskmin._solvers.kernel.program import QuadraticProgram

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


def easy_steps_ns(n_support: int) -> float:
    """The most time that SMO on the GPU takes, on an easy problem with so many support vectors."""
    return _EASY_STEPS * rounds.STEP_NS * n_support


class GpuSubproblems:
    """The GPU's share of one solve. The CPU could take up to `max_block` variables in one block."""

    def __init__(self, program: QuadraticProgram, max_block: int) -> None:
        self._program = program
        self._max_block = max_block
        self._has_given_up = False
        # A float32 value takes about a quarter of the time of a float64 one.
        self._variable_ns = program.gram.product_ns(1, rounds.SLOTS) / 4

    def suits(self, active: ActiveSet, n_iter: int) -> bool:
        """Whether to use the GPU after so many steps. A hard problem needs the CPU's momentum and Newton steps."""
        is_hard = n_iter > _EASY_STEPS * max(int(np.count_nonzero(active.beta)), rounds.SLOTS)
        return not self._has_given_up and len(active) > (self._max_block if is_hard else _MIN_SIZE)

    def select(self, active: ActiveSet, kept: Indices, round_number: int) -> Indices:
        size = max(int(_UPDATE_NS / self._variable_ns), 8 * rounds.SLOTS)
        return active.select(size, kept, round_number) if len(active) > 1.5 * size else active.members

    def solve(
        self, active: ActiveSet, variables: Indices, atol: float, max_iter: int, monitor: Monitor
    ) -> rounds.GpuResult:
        """Improve some variables and their residuals in place, and tell the Gram how their scores have changed."""
        program = self._program
        if len(variables) < len(active) or len(active) * self._variable_ns > _CHEAP_UPDATE_NS:
            atol = max(atol, _REDUCTION * active.violation)
        max_rounds = max(int(_MAX_PASSES * len(variables) / rounds.SLOTS), _MIN_ROUNDS)
        old_residual = active.residual[variables]
        subproblem = rounds.GpuSubproblem(
            rows=program.rows[variables],
            box=program.box.take(variables),
            beta=active.beta[variables],
            residual=old_residual.copy(),
            violation=active.violation,
            multipliers=active.multipliers(),
        )
        result = rounds.run_rounds(program.gram, subproblem, atol, max_iter, max_rounds, monitor)
        self._has_given_up = result.is_slow

        old_coefficients = program.coefficients(active.beta).copy()
        active.beta[variables] = subproblem.beta
        active.residual[variables] = subproblem.residual
        rows, change = self._by_row(subproblem.rows, old_residual - subproblem.residual)
        coefficients = program.coefficients(active.beta)
        program.gram.add_to_estimates(old_coefficients, coefficients, rows, change, result.error_scale)
        return result

    def _by_row(self, rows: Indices, change: Vector) -> tuple[Indices, Vector]:
        """Each row once, with the change in its score. Variables that share a row have the same."""
        if not self._program.shares_rows:
            return rows, change
        rows, firsts = np.unique(rows, return_index=True)
        return rows, change[firsts]
