"""The decomposition method: solving the quadratic program a working set at a time.

A *phase* is a run of rounds, which use float32 while it serves and shrink the active set as they go. It ends in
float64 residuals for every variable that is not 0, or that float32's error leaves in doubt. Only those can end the
solve, so rounding and shrinking can cost time but not accuracy. Where the kernel values that it needs fit in memory,
the first phase opens with a method that computes none of them twice.

Where rounds make slow progress, the solver escalates, and never goes back:

- to float64, when a phase fails to raise the true objective or SMO runs out of patience on a part of the problem;
- to working sets of all the free variables, once it has spent what factorising them would cost.
"""

import functools
import math

import numpy as np

from riskmin._runtime.types import Array, Vector
from riskmin._solvers.kernel.active_set import ActiveSet
from riskmin._solvers.kernel.growth import column_capacity, grow_working_set
from riskmin._solvers.kernel.pools import Pools
from riskmin._solvers.kernel.program import QuadraticProgram, mark_possible_extremes
from riskmin._solvers.kernel.rounds import Rounds
from riskmin._solvers.kernel.smo import FLOAT32_REDUCTION, MAX_CALL_WORK, smo
from riskmin._solvers.solution import Limits, Stop
from riskmin._spaces.gram.row_cache import RowCache

# Up to so many variables, a solve opens with *full SMO*: on them all, with a `RowCache`.
_MAX_FULL_SMO = 2500
# From this time for a value, a block is computed much sooner than the same values a row at a time.
_BLOCK_VALUE_NS = 3.0
#: The steps of SMO for a problem that starts after the deadline. They take about as long as its certificate.
LATE_MAX_ITER = 128
# The scoring that is done between two looks at the clock.
_CLOCK_INTERVAL_NS = 1e8
# The rounds between two looks at whether to escalate or to end the phase, each of which reads every variable.
_REVIEW_ROUNDS = 4
# The float64 phases that may fail to gain anything before rounding is taken to be the limit.
_MAX_STALLS = 3


class DecompositionSolver:
    """The state of one solve, from a feasible `start`. `run` may be called again with a smaller tolerance.

    A start `is_scored` if the Gram knows its scores, or nearly. The optimal f `may_vanish` if the targets are 0, so
    that the objective is -|f|^2 / 2. The solve then ends once f is 0 to within rounding.
    """

    #: The variables' residuals, and their violation.
    active: ActiveSet
    #: An estimate of float64's rounding error in the residuals.
    rounding: float

    def __init__(
        self,
        program: QuadraticProgram,
        start: Vector,
        limits: Limits,
        *,
        is_scored: bool = False,
        may_vanish: bool = False,
    ) -> None:
        self.program = program
        self.limits = limits
        self.beta = start
        self.rounds = Rounds(program, limits)
        self._pools = Pools(self.rounds)
        self._is_scored = is_scored
        self._may_vanish = may_vanish and program.gram.positive_definite
        self._best_beta: Vector | None = None
        self._best_objective = math.inf
        # Whether a float64 check may skip the rows that float32 shows cannot matter.
        self._screens = self.rounds.dtype is np.float32
        # With no limit on its steps, a fit still ends: after the work of a thousand whole kernel matrices.
        matrix_ns = program.gram.ns_per_value * len(start) ** 2
        self._max_work_ns = 5e10 + 1000 * matrix_ns if limits.max_iter is None else math.inf

        # The rounds will soon change much of a start, so its residuals need no more precision than theirs.
        may_estimate = self.rounds.dtype is np.float32 and start.any() and not is_scored
        self._started_late = may_estimate and not self._estimate_start_in_time()
        self._refresh(np.float32 if may_estimate and not self._started_late else np.float64)
        self._initial_violation = self.active.violation

    @property
    def n_iter(self) -> int:
        return self.rounds.n_iter

    @property
    def is_within_tolerance(self) -> bool:
        return self.limits.tolerance.is_met(self.active.violation, self.rounding)

    @property
    def scores(self) -> Vector:
        """K @ coefficients, for each row."""
        return (self.program.y - self.active.residual)[: len(self.program.gram)]

    def run(self, atol: float) -> Stop:
        """Improve `beta` until the violation is at most `atol`, or rounding or a limit prevents it.

        A solve that fails goes back to the point of least primal objective among those that ended a phase.
        """
        stop = self._run_phases(atol)
        has_failed = self.active.violation > atol and not self.is_within_tolerance and stop is not Stop.NO_MARGIN
        if has_failed and self._best_beta is not None and self._best_objective < self._primal_objective():
            self._restore(self._best_beta)
        return stop

    def refine(self, atol: float) -> None:
        """Spend about as much work again on a smaller tolerance. The violation will be no larger than it is."""
        old_beta = self.beta.copy()
        old_violation = self.active.violation
        self._max_work_ns = 2 * self.rounds.work_ns + 1e8
        self.run(atol)
        if self.active.violation > old_violation:
            self._restore(old_beta)

    def run_on_matrix(self, matrix: Array, atol: float, max_iter: int) -> None:
        """Take some steps of SMO on the whole float32 matrix. With no block to gather, they are all that it costs."""
        max_iter = min(max_iter, MAX_CALL_WORK // len(self.beta))
        for _ in range(2):  # the second pass mends the rounding of the first
            active = self.active
            if active.violation <= atol or self.n_iter >= max_iter:
                return
            inner_atol = max(0.9 * atol, FLOAT32_REDUCTION * active.violation)
            iter_left = max_iter - self.n_iter
            self.rounds.n_iter += smo(
                matrix, self.program.box, self.beta, active.residual, inner_atol, iter_left
            ).n_iter
            self._refresh(np.float64)

    # The outer loop.

    def _run_phases(self, atol: float) -> Stop:
        n_stalls = 0
        while True:
            if self._has_vanished():
                return Stop.NO_MARGIN
            attainable = max(atol, self.rounding / 4)
            stop = Stop.SOLVED if self.active.violation <= attainable else self._limit_reached()
            if stop and self._is_exact:
                return stop
            if stop:
                self._refresh(np.float64)
                continue

            self._keep_if_best()
            old_beta = self.beta.copy()
            old_residual = self.active.residual.copy()
            was_float64 = self.rounds.dtype is np.float64
            is_far_off = self._run_phase(0.9 * attainable)  # the slack lets float32 residuals pass the float64 test
            self._refresh(self.rounds.dtype if is_far_off else np.float64)
            if self.active.violation <= attainable:
                continue

            # The residuals' rounding errors alone can show a gain, and would keep a solve going for ever.
            noise = self.rounding * float(np.abs(self.beta - old_beta).max())
            if self.active.violation <= self.rounding or not self._gain_since(old_beta, old_residual) > noise:
                if was_float64:
                    n_stalls += 1
                self.rounds.dtype = np.float64
                self._screens = False
                if n_stalls > _MAX_STALLS:
                    return Stop.ROUNDING
                self._refresh(np.float64)

    def _run_phase(self, atol: float) -> bool:
        """Run rounds. Return whether they stopped only to look at the shrunk variables, for which float32 will do."""
        active = self.active
        rounds = self.rounds
        if self._run_opening(atol):
            if rounds.takes_all_free:
                rounds.dtype = np.float64
            if rounds.takes_all_free or active.violation <= 10 * atol or self._limit_reached():
                return False

        start_beta = self.beta.copy()
        start_work_ns = rounds.work_ns
        eps = float(np.finfo(rounds.dtype).eps)
        noise = 0.0
        next_review = rounds.n_rounds + _REVIEW_ROUNDS - rounds.n_rounds % _REVIEW_ROUNDS
        report = functools.partial(self._report_progress, atol)
        while True:
            result = self._pools.solve(active, atol, report) or rounds.solve(active, atol)
            if not result.is_solved and rounds.dtype is np.float32:
                # SMO on all the active variables goes on in float32, for as long as Newton's method would cost more.
                rounds.takes_all_free |= result.is_whole and (result.prefers_newton or self._should_take_all_free())
                if rounds.takes_all_free or not result.is_whole:
                    rounds.dtype = np.float64
                return False
            if (result.is_whole and result.is_solved) or not result.delta.any() or self._limit_reached():
                return False

            # A float32 solver that chases its own rounding errors can cycle for ever. This grows until it stops.
            error_gain = self.program.gram.error_gain(self.program.rows[result.working_set], result.delta)
            noise = math.hypot(noise, eps * error_gain, eps * active.violation)
            rounds.update_residuals(active, result)
            report(active.violation)
            if active.violation <= max(atol, noise):
                return False

            if rounds.n_rounds >= next_review:
                next_review = rounds.n_rounds + _REVIEW_ROUNDS
                if self._should_take_all_free():
                    rounds.takes_all_free = True
                    rounds.dtype = np.float64
                    return False
                # Shrinking may have been wrong: look again before spending many times what a look costs.
                n_changed = int(np.count_nonzero(self.beta != start_beta))
                if rounds.work_ns - start_work_ns > 3 * self._refresh_ns(n_changed):
                    return active.violation > 30 * noise

    def _run_opening(self, atol: float) -> bool:
        """Begin the first phase with a method that computes no value twice, if one suits. Return whether one did."""
        rounds = self.rounds
        gram = self.program.gram
        n_support = int(np.count_nonzero(self.beta))
        if rounds.n_rounds or rounds.dtype is np.float64 or self.limits.max_iter is not None:
            return False

        atol = max(atol, FLOAT32_REDUCTION * self.active.violation)
        if self._run_full_smo(atol):
            return True
        is_nearly_solved = n_support and self._is_scored  # a round or two will finish it
        if not is_nearly_solved and len(self.program.box.groups()) == 1 and column_capacity(gram) > 2 * n_support:
            grow_working_set(rounds, self.active, atol)
            return True
        return False

    def _run_full_smo(self, atol: float) -> bool:
        """Run SMO on all the variables, if their matrix fits in a `RowCache`. Return whether it did."""
        gram = self.program.gram
        active = self.active
        n_variables = len(self.beta)
        if n_variables > min(_MAX_FULL_SMO, math.sqrt(gram.workers.memory / 4), gram.row_cache_limit()):
            return False
        # Most rows will be read if many have a coefficient at the start.
        takes_block = np.count_nonzero(self.beta) > n_variables / 3 and gram.ns_per_value > _BLOCK_VALUE_NS
        rows = self.program.rows
        cache = RowCache.of_block(gram.block(rows, np.float32)) if takes_block else gram.row_cache(rows)
        if cache is None:
            return False

        # On fewer variables, stopping early would save less than it takes to finish the model off.
        is_late = n_variables > _MAX_FULL_SMO / 4 and self.limits.monitor.expired
        max_iter = LATE_MAX_ITER if is_late else MAX_CALL_WORK // n_variables
        with gram.workers.reserve(cache.values.nbytes):
            newton_setup_ns = self.rounds.newton_setup_ns()
            result = smo(cache, self.program.box, self.beta, active.residual, atol, max_iter, newton_setup_ns)
        self.rounds.record(result, gram.product_ns(n_variables, cache.n_fetched) / 2)
        active.measure()
        return True

    # Residuals.

    def _refresh(self, dtype: type) -> None:
        """Make every variable active, with its residual computed anew."""
        program = self.program
        gram = program.gram
        coefficients = program.coefficients(self.beta)
        self._is_exact = dtype is np.float64
        if not np.count_nonzero(coefficients):
            scores = np.zeros(len(gram))
        elif not self._is_exact:
            scores = gram.estimated_scores(coefficients)
        elif self._screens:
            scores = gram.screened_scores(coefficients, self._may_be_extreme)
        else:
            scores = gram.scores(coefficients)
        residual = program.y - (scores[program.rows] if program.shares_rows else scores)
        self.active = ActiveSet(program.box, self.beta, residual)
        # Variables that share a row may cancel, but their rounding errors do not.
        magnitudes = program.coefficients(np.abs(self.beta)) if program.shares_rows else self.beta
        self.rounding = gram.rounding(magnitudes, scores, self.active.multiplier_scale() + program.box.epsilon)

    def _refresh_ns(self, n_changed: int) -> float:
        return self.program.gram.product_ns(len(self.beta), n_changed) + 100 * len(self.beta)

    def _restore(self, beta: Vector) -> None:
        self.beta[:] = beta
        self._refresh(np.float64)

    def _may_be_extreme(self, scores: Vector, error_bounds: Vector) -> Array:
        """Mark the rows that could set an extreme, were their scores off by up to these bounds."""
        program = self.program
        may_be_extreme = np.zeros(len(scores), np.bool_)
        mark_possible_extremes(program.box, self.beta, program.y, program.rows, scores, error_bounds, may_be_extreme)
        at_zero = program.coefficients(self.beta) == 0
        self._screens = int(np.count_nonzero(may_be_extreme & at_zero)) < len(scores) / 4
        return may_be_extreme

    def _estimate_start_in_time(self) -> bool:
        """Score a large start in float32, a part at a time. Return whether that ended before the deadline."""
        gram = self.program.gram
        monitor = self.limits.monitor
        coefficients = self.program.coefficients(self.beta)
        n_parts = int(gram.product_ns(len(gram), int(np.count_nonzero(coefficients))) / _CLOCK_INTERVAL_NS)
        if n_parts < 2 or not monitor.has_deadline:
            return True
        # The rows with no coefficient come first, since the certificate can use their estimates.
        for rows in np.array_split(np.argsort(coefficients != 0, kind="stable"), n_parts):
            if monitor.expired:
                return False
            gram.estimated_scores(coefficients, np.sort(rows))
        return True

    # Progress, and when to stop.

    def _gain_since(self, old_beta: Vector, old_residual: Vector) -> float:
        """The rise in the dual objective since the given point, without subtracting two large objectives."""
        box = self.program.box
        delta = self.beta - old_beta
        mean_residual = (old_residual + self.active.residual) / 2
        gain = -box.epsilon * (np.abs(self.beta) - np.abs(old_beta)).sum()
        for group, multiplier in zip(box.groups(), self.active.multipliers(), strict=True):
            gain += delta[group] @ (mean_residual[group] - multiplier)
        return float(gain)

    def _primal_objective(self) -> float:
        """The primal objective, with as much added as rounding may hide. It is NaN if the box is infinite."""
        box = self.program.box
        gap, dual = self.active.gap_and_dual(self.program.y)
        with np.errstate(over="ignore", invalid="ignore"):
            return gap + dual + self.rounding * float(np.linalg.norm(np.maximum(box.upper, -box.lower)))

    def _keep_if_best(self) -> None:
        if not (self._is_exact and self.rounds.n_rounds):
            return
        objective = self._primal_objective()
        if objective < self._best_objective:
            self._best_beta = self.beta.copy()
            self._best_objective = objective

    def _has_vanished(self) -> bool:
        """Whether |f|^2, which bounds that of the optimum, is no more than its own rounding error."""
        if not (self._may_vanish and self._is_exact):
            return False
        return bool(-self.beta @ self.active.residual <= self.rounding * np.abs(self.beta).sum())

    def _should_take_all_free(self) -> bool:
        """Whether the rounds have cost more than a usual solve and a factorisation of the free variables together."""
        rounds = self.rounds
        n_free = int(np.count_nonzero(self.program.box.is_free(self.beta)))
        usual_ns = rounds.usual_ns(int(np.count_nonzero(self.beta)))
        return not rounds.takes_all_free and rounds.can_hold(n_free) and rounds.work_ns > usual_ns + n_free**3 / 4

    def _limit_reached(self) -> Stop | None:
        self.program.gram.workers.checkpoint()
        if self.limits.max_iter is not None and self.n_iter >= self.limits.max_iter:
            return Stop.STEP_LIMIT
        has_model = self.rounds.n_rounds or self._started_late
        if has_model and self.limits.monitor.expired:
            return Stop.TIME_LIMIT
        return Stop.TOO_SLOW if self.rounds.work_ns > self._max_work_ns else None

    def _report_progress(self, atol: float, current: float) -> None:
        """Report progress by the share of the digits gained and the share of the variables shrunk away."""
        initial = self._initial_violation
        if current > atol > 0 and initial > atol:
            digits_share = max(math.log(initial / current) / math.log(initial / atol), 0.0)
            shrunk_share = 1 - len(self.active) / len(self.beta)
            self.limits.monitor.report(0.45 * digits_share + 0.45 * shrunk_share)
