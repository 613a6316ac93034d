"""Solving the quadratic program a working set at a time.

A *phase* is a run of rounds, which use float32 while it serves and shrink the active set as they go. It
ends in float64 residuals for all variables. Only those can end the search, so rounding and shrinking can
cost time but not accuracy.

Where rounds make slow progress, the search escalates, and never goes back:

- to float64, when a phase fails to raise the true objective or SMO runs out of patience on a block;
- to working sets of all the free variables, once it has spent what factorising them would cost.
"""

import math

import numpy as np

from riskmin._problem import Limits, Stop
from riskmin._solvers.active_set import ActiveSet
from riskmin._solvers.growth import capacity_for, grow
from riskmin._solvers.program import Program
from riskmin._solvers.rounds import Rounds
from riskmin._solvers.smo import smo
from riskmin._typing import Array, Vector


class Search:
    """The state of one solve, from a feasible `start`. `run` may be called again with a smaller aim.

    A start `is_scored` if the Gram knows its scores, or nearly.
    """

    def __init__(self, program: Program, start: Vector, limits: Limits, *, is_scored: bool = False) -> None:
        self.program, self.limits, self.beta = program, limits, start
        self.rounds = Rounds(program, limits)
        # The rounds will soon change much of a start, so its residuals need no more precision than theirs.
        self._refresh(self.rounds.dtype if start.any() and not is_scored else np.float64)
        self._first_violation = self.active.violation
        # With no limit from the user, a fit still ends: after the work of a thousand whole kernel matrices.
        unlimited = limits.max_steps is None and not limits.watch.has_deadline
        self._most_work = 5e10 + 1000 * program.gram.source.cost * len(start) ** 2 if unlimited else math.inf

    def run(self, aim: float) -> Stop:
        """Improve `beta` until the violation is at most `aim`, or rounding or a limit prevents it."""
        failures = 0
        while True:
            target = max(aim, self.rounding / 4)
            stop = Stop.SOLVED if self.active.violation <= target else self._limit_reached()
            if stop and self._exact:
                return stop
            if stop:
                self._refresh(np.float64)
                continue

            beta, residual, dtype = self.beta.copy(), self.active.residual.copy(), self.rounds.dtype
            # The slack lets float32 residuals pass the float64 test.
            if self._should_grow():
                grow(self.rounds, self.active, 0.9 * target)
                if self.active.violation > 10 * target and not self._limit_reached():
                    self._phase(0.9 * target)
            else:
                self._phase(0.9 * target)
            self._refresh(np.float64)
            if self.active.violation <= target:
                return Stop.SOLVED
            if self.active.violation <= self.rounding or not self._gain_since(beta, residual) > 0:
                failures += dtype is np.float64
                self.rounds.dtype = np.float64
                if failures > 3:
                    return Stop.ROUNDING
                self._refresh(np.float64)

    def sprint(self, matrix: Array, aim: float, budget: int) -> None:
        """Up to so many steps of SMO on the whole float32 matrix. With no block to gather, they are all it costs."""
        rounds, budget = self.rounds, min(budget, 2 * 10**8 // len(self.beta))
        for _ in range(2):  # the second pass mends the rounding of the first
            active = self.active
            if active.violation <= aim or rounds.steps >= budget:
                return
            goal, left = max(0.9 * aim, 1e-5 * active.violation), budget - rounds.steps
            rounds.steps += smo(matrix, self.program.box, self.beta, active.residual, active.extremes, goal, left)
            self._refresh(np.float64)

    def refine(self, aim: float) -> None:
        """Spend about as much work again on a smaller aim. The violation will be no larger than it is."""
        beta, violation = self.beta.copy(), self.active.violation
        self._most_work = 2 * self.rounds.work + 1e8
        self.run(aim)
        if self.active.violation > violation:
            self.beta[:] = beta
            self._refresh(np.float64)

    def _refresh(self, dtype: type) -> None:
        """Make every variable active, with its residual computed anew."""
        program, gram = self.program, self.program.gram
        coefficients = program.coefficients(self.beta)
        self._exact = dtype is np.float64
        if not self._exact:
            scores = gram.estimates(coefficients)
        elif self.rounds.dtype is np.float32:
            scores = gram.screened_scores(coefficients, self._may_violate)
        else:
            scores = gram.scores(coefficients)
        self.active = ActiveSet(
            program.box, self.beta, program.y - (scores[program.rows] if program.shares_rows else scores)
        )
        sizes = program.coefficients(np.abs(self.beta))  # a row's variables may cancel
        self.rounding = gram.rounding(sizes, scores, self.active.least_level() + program.box.epsilon)

    def _may_violate(self, scores: Vector, allowances: Vector) -> Array:
        """The rows that could be part of a violating pair, or set a level, were their scores off by so much."""
        program, box, beta = self.program, self.program.box, self.beta
        residual, slack = program.y - scores[program.rows], allowances[program.rows]
        rise = np.where(beta < box.upper, residual + np.where(beta >= 0, -box.epsilon, box.epsilon), -np.inf)
        fall = np.where(beta > box.lower, residual + np.where(beta > 0, -box.epsilon, box.epsilon), np.inf)
        marks = np.zeros(len(scores), np.bool_)
        for group in box.groups():
            ends = (rise - slack)[group].max(), (fall + slack)[group].min()
            idle = ((rise + slack)[group] < min(ends)) & ((fall - slack)[group] > max(ends))
            marks[program.rows[group][~idle]] = True
        return marks

    def _phase(self, target: float) -> None:
        active, rounds, gram = self.active, self.rounds, self.program.gram
        start, work, unit = self.beta.copy(), rounds.work, float(np.finfo(rounds.dtype).eps)
        noise = 0.0
        while True:
            move = rounds.solve(active, target)
            if not move.solved and rounds.dtype is np.float32:
                rounds.dtype = np.float64
                return
            if (move.whole and move.solved) or not move.delta.any() or self._limit_reached():
                return
            # A float32 solver that chases its own rounding errors can cycle for ever. This grows until it stops.
            reach = gram.reach(self.program.rows[move.chosen], move.delta)
            noise = math.hypot(noise, unit * reach, unit * active.violation)
            rounds.spread(active, move, max(target, noise))
            self._report(target)
            if active.violation <= max(target, noise):
                return
            if rounds.count % 4 == 0:
                if self._should_take_all_free():
                    rounds.all_free, rounds.dtype = True, np.float64
                    return
                # Shrinking may have been wrong: look again before spending many times what a look costs.
                if rounds.work - work > 3 * self._refresh_cost(int(np.count_nonzero(self.beta != start))):
                    return

    def _should_grow(self) -> bool:
        rounds, program = self.rounds, self.program
        is_new = not (rounds.count or self.beta.any()) and self.limits.max_steps is None
        return (
            is_new and rounds.dtype is np.float32 and len(program.box.groups()) == 1 and capacity_for(program.gram) > 0
        )

    def _refresh_cost(self, changed: int) -> float:
        return self.program.gram.source.product_cost(len(self.beta), changed) + 100 * len(self.beta)

    def _should_take_all_free(self) -> bool:
        rounds = self.rounds
        free = int(np.count_nonzero(self.program.box.is_free(self.beta)))
        usual = 1e7 + 4 * self._refresh_cost(int(np.count_nonzero(self.beta)))
        return not rounds.all_free and rounds.can_hold(free) and rounds.work > usual + free**3 / 2

    def _gain_since(self, beta: Vector, residual: Vector) -> float:
        """The rise in the objective since the given point, without subtracting two large objectives."""
        box, move = self.program.box, self.beta - beta
        slope = (residual + self.active.residual) / 2
        gain = -box.epsilon * (np.abs(self.beta) - np.abs(beta)).sum()
        for group, level in zip(box.groups(), self.active.levels(), strict=True):
            gain += move[group] @ (slope[group] - level)
        return float(gain)

    def _limit_reached(self) -> Stop | None:
        limits, rounds = self.limits, self.rounds
        self.program.gram.workers.checkpoint()
        if limits.max_steps is not None and rounds.steps >= limits.max_steps:
            return Stop.STEP_LIMIT
        if rounds.count and limits.watch.expired:  # one round gives every problem a model
            return Stop.TIME_LIMIT
        return Stop.TOO_SLOW if rounds.work > self._most_work else None

    def _report(self, target: float) -> None:
        """Progress is the share of the digits gained, or at first of the variables shrunk away."""
        first, now = self._first_violation, self.active.violation
        if now > target > 0 and first > target:
            digits = max(math.log(first / now) / math.log(first / target), 0.0)
            self.limits.watch.report(0.45 * digits + 0.45 * (1 - len(self.active) / len(self.beta)))
