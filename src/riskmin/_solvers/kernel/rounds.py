"""One round of the decomposition method: select a working set, solve its subproblem, and update the other residuals."""

import math
from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector
from riskmin._solvers.kernel.active_set import ActiveSet
from riskmin._solvers.kernel.newton import active_set_newton
from riskmin._solvers.kernel.program import QuadraticProgram
from riskmin._solvers.kernel.smo import FLOAT32_REDUCTION, MAX_CALL_WORK, SmoResult, smo
from riskmin._solvers.solution import Limits

#: A problem with no more variables than this is solved in one piece to rounding error, whatever `tol` is.
SMALL_PROBLEM = 256
#: The SMO steps for each variable after which Newton's method is the quicker way to finish.
SMO_PATIENCE = 40
_SMO_PATIENCE_WITH_ALL_FREE = 5
# The share of the violation that a round leaves, unless it holds every active variable.
_REDUCTION = 0.35
_REDUCTION_WITH_ALL_FREE = 0.1

# The largest working set of the usual kind. Rows of a power of two in length would compete for the same cache lines.
_MAX_USUAL_SIZE = 960
# Kernel values that take longer than this outweigh a round's other costs.
_COSTLY_VALUE_NS = 5.0
# The bytes for each entry of a float64 block: its own, and its place in a Cholesky factor.
_BYTES_PER_ENTRY = 16


class RoundResult(NamedTuple):
    working_set: Indices
    #: The change in the working set's variables.
    delta: Vector
    #: Whether the subproblem reached its tolerance within its budget of steps.
    is_solved: bool
    #: Whether the working set held every active variable, or was asked for by `Rounds.force_next`.
    is_whole: bool
    #: Whether SMO gave way because Newton's method should be quicker.
    prefers_newton: bool


class Rounds:
    """The rounds of one solve: how they are run, and what they have cost so far."""

    def __init__(self, program: QuadraticProgram, limits: Limits) -> None:
        gram = program.gram
        n_variables = len(program.y)
        self.program = program
        self.limits = limits
        self.is_small = n_variables <= SMALL_PROBLEM
        self.dtype: type = np.float32 if gram.has_float32 and not self.is_small else np.float64
        #: Whether working sets hold every free variable, which ends the zigzag between overlapping sets.
        self.takes_all_free = False

        self.n_rounds = 0
        self.n_iter = 0
        #: A model of the time so far. Choices rest on it, not on a clock, so that they repeat.
        self.work_ns = 0.0

        # A block costs size^2 values and an update up to size * n_variables: a root keeps the two in balance.
        self.has_costly_values = gram.ns_per_value > _COSTLY_VALUE_NS
        factor = 7 if self.has_costly_values else 16
        self.usual_size = min(max(int(factor * math.sqrt(n_variables)), SMALL_PROBLEM), _MAX_USUAL_SIZE)
        self._max_size = max(int(math.sqrt(gram.workers.memory / _BYTES_PER_ENTRY)), self.usual_size)
        self.max_float32_size = 2 * self._max_size - SMALL_PROBLEM

        #: The time that an easy problem's steps of SMO take for each support vector, where that is not negligible.
        self.easy_steps_ns = 0.0
        #: The free variables that the next working set will have.
        self.carried_over = np.empty(0, np.intp)
        self._forced_set: Indices | None = None
        self._last_estimated: ActiveSet | None = None

    @property
    def is_usual(self) -> bool:
        """Whether the next round is in float32, and selects its own working set."""
        return self.dtype is np.float32 and self._forced_set is None

    def iter_left(self) -> int:
        return 2**62 if self.limits.max_iter is None else self.limits.max_iter - self.n_iter

    def is_out_of_budget(self) -> bool:
        """Whether the steps or the time have run out."""
        self.program.gram.workers.checkpoint()
        return self.iter_left() <= 0 or self.limits.monitor.expired

    def force_next(self, working_set: Indices, *, takes_all_free: bool) -> None:
        """Have the next round solve these variables as if they were the only active ones."""
        self._forced_set = working_set
        self.takes_all_free = takes_all_free
        if takes_all_free:
            self.dtype = np.float64

    def can_hold(self, n_free: int) -> bool:
        """Whether so many free variables, and some violators, fit in one float64 working set."""
        return n_free + SMALL_PROBLEM // 2 <= self._max_size

    def record(self, result: SmoResult, kernel_ns: float) -> None:
        """Count a round that was run elsewhere."""
        self.n_rounds += 1
        self.n_iter += result.n_iter
        self.work_ns += kernel_ns + result.work_ns
        if result.prefers_newton:
            self.takes_all_free = True

    def newton_setup_ns(self) -> float:
        """A model of the cost of turning from SMO to Newton's method, which also ends the use of float32."""
        gram = self.program.gram
        if not gram.positive_definite:
            return math.inf
        return 1e5 if self.dtype is np.float64 else 1e6 + gram.product_ns(len(gram), len(gram) // 4)

    def solve(self, active: ActiveSet, atol: float) -> RoundResult:
        """Select a working set, and improve its variables and its own residuals in place."""
        self.n_rounds += 1
        if self._forced_set is None:
            working_set = self._select(active)
            is_whole = len(working_set) == len(active)
        else:
            working_set = self._forced_set
            self._forced_set = None
            is_whole = True
        result = self.solve_working_set(self.program.rows, active, working_set, atol, is_whole=is_whole)
        self.carried_over = self.to_carry_over(active, working_set, self.carried_over)
        return result

    def solve_working_set(
        self, rows: Indices, active: ActiveSet, working_set: Indices, atol: float, *, is_whole: bool
    ) -> RoundResult:
        """Improve some variables and their own residuals in place. `rows` has each variable's row."""
        old_beta = active.beta[working_set]
        inner_atol = self._inner_atol(atol, active.violation, len(working_set), is_whole)
        bytes_per_entry = _BYTES_PER_ENTRY if self.dtype is np.float64 else 4
        with self.program.gram.workers.reserve(len(working_set) ** 2 * bytes_per_entry):
            is_solved, prefers_newton = self._solve_subproblem(rows[working_set], active, working_set, inner_atol)
        return RoundResult(working_set, active.beta[working_set] - old_beta, is_solved, is_whole, prefers_newton)

    def to_carry_over(self, active: ActiveSet, working_set: Indices, carried_over: Indices) -> Indices:
        """Half of the next working set is free variables of this one, the newest first: they will move again."""
        free = working_set[active.box.take(working_set).is_free(active.beta[working_set])]
        was_carried = active.mask(carried_over)[free]
        return np.concatenate([free[~was_carried], free[was_carried]])[: self.usual_size // 2]

    def update_residuals(self, active: ActiveSet, result: RoundResult) -> None:
        """Bring the other active residuals up to date."""
        program = self.program
        working_set = result.working_set
        moved = (result.delta != 0).nonzero()[0]
        if self.dtype is np.float32:
            self._estimate_residuals(active, working_set)
        else:
            is_outside = ~active.mask(working_set)[active.members]
            rows = program.rows[active.members[is_outside]]
            columns = program.rows[working_set[moved]]
            change = np.zeros(len(active))
            change[is_outside] = program.gram.product(rows, columns, result.delta[moved], np.float64)
            active.add_to_scores(change)
        self.record_update(len(active), len(moved))

    def record_update(self, n_rows: int, n_moved: int) -> None:
        """Count the work of updating so many residuals."""
        relative_cost = 1.0 if self.dtype is np.float64 else 0.5
        self.work_ns += relative_cost * self.program.gram.product_ns(n_rows, n_moved) + 30 * n_rows

    def usual_ns(self, n_support: int) -> float:
        """A generous model of the time that an easy problem with so many support vectors takes."""
        n_variables = len(self.program.y)
        kernel_ns = self.program.gram.product_ns(n_variables, n_support)
        return 1e7 + 4 * (kernel_ns + 100 * n_variables) + self.easy_steps_ns * n_support

    def is_mostly_free(self, active: ActiveSet) -> bool:
        """Whether small sets would zigzag among many free variables, and one block can hold all that is left."""
        min_size = 1.2 * self.usual_size
        max_size = self.max_float32_size if self.dtype is np.float32 else self._max_size
        return min_size < len(active) <= max_size and len(self._free(active)) > max(min_size, len(active) / 2)

    def _estimate_residuals(self, active: ActiveSet, working_set: Indices) -> None:
        program = self.program
        # Within a phase, which has an active set of its own, only the working sets move.
        moved = program.rows_of(working_set) if active is self._last_estimated else None
        self._last_estimated = active
        coefficients = program.coefficients(active.beta)
        scores = program.gram.estimated_scores(coefficients, program.rows_of(active.members), moved)
        active.set_scores(program, scores)

    def _select(self, active: ActiveSet) -> Indices:
        """Return the next working set. On the way, the active set may shrink."""
        kept = self.carried_over
        size = self.usual_size
        # Rows that leave together catch up together, so they leave only every other round.
        if self.limits.shrinking and len(active) > size and self.n_rounds % 2 == 0:
            active.shrink()

        if self.is_mostly_free(active):
            return active.members
        if self.dtype is np.float32 and self.has_costly_values:
            # Each free variable that moves costs a column, beside which a block of them all is cheap.
            free = self._free(active)
            larger_size = min(int(math.sqrt(len(free) * len(active))), self.max_float32_size)
            if larger_size > max(size, 1.2 * len(free)):
                return active.members if len(active) <= larger_size else active.select(larger_size, free, self.n_rounds)
        if self.takes_all_free:
            free = self._free(active)
            if self.can_hold(len(free)):
                kept = free
                size = min(len(free) + max(SMALL_PROBLEM, len(free) // 3), self._max_size)

        if len(active) <= min(size + self.usual_size, self._max_size):
            return active.members
        return active.select(size, kept, self.n_rounds)

    def _free(self, active: ActiveSet) -> Indices:
        return np.flatnonzero(self.program.box.is_free(active.beta))

    def _inner_atol(self, atol: float, violation: float, size: int, is_whole: bool) -> float:
        """The violation to which a subproblem is solved. Going further is wasted if other variables will move next."""
        if not is_whole:
            is_large = self.takes_all_free or size > self.usual_size
            return max(atol, violation * (_REDUCTION_WITH_ALL_FREE if is_large else _REDUCTION))
        if self.is_small:
            return min(atol, 1e-14 * violation)
        return max(atol, violation * FLOAT32_REDUCTION) if self.dtype is np.float32 else atol

    def _solve_subproblem(
        self, rows: Indices, active: ActiveSet, working_set: Indices, atol: float
    ) -> tuple[bool, bool]:
        """Run SMO, then Newton's method if SMO is slow. Return `RoundResult.is_solved` and `prefers_newton`."""
        gram = self.program.gram
        size = len(working_set)
        block: Array = gram.block(rows, self.dtype)
        box = active.box.take(working_set)
        beta = active.beta[working_set]
        residual = active.residual[working_set]
        iter_left = self.iter_left()

        patience = _SMO_PATIENCE_WITH_ALL_FREE if self.takes_all_free else SMO_PATIENCE
        max_iter = min(iter_left, size * patience, MAX_CALL_WORK // size)
        n_iter, smo_ns, prefers_newton = smo(block, box, beta, residual, atol, max_iter, self.newton_setup_ns())
        # A large float32 block may only have run into the bound on one call.
        is_solved = n_iter < (max_iter if self.dtype is np.float64 else min(iter_left, size * SMO_PATIENCE))
        is_solved &= not prefers_newton
        self.work_ns += 1e5 + smo_ns + size**2 * gram.ns_per_value * block.itemsize / 8

        if not is_solved and self.dtype is np.float64 and n_iter < iter_left:
            max_iter = min(iter_left - n_iter, 20 * size)
            n_newton = active_set_newton(block, box, beta, residual, atol, max_iter, self.limits.monitor, gram.workers)
            n_iter += n_newton
            is_solved = 0 < n_newton < max_iter
            self.work_ns += n_newton * size * (np.count_nonzero(box.is_free(beta)) + 30)

        self.n_iter += n_iter
        active.beta[working_set] = beta
        active.residual[working_set] = residual
        return is_solved, prefers_newton
