"""A run of problems on one kernel matrix, as a search poses them: each starts from the answer to the last.

When C changes, the coefficients follow it if many sit at their bounds, and otherwise stay. Either way their scores
are known. The rows that will move are those nearest the last margin, so they are the first working set.
"""

from collections.abc import Callable

import numpy as np

from riskmin._gram import Gram, Source
from riskmin._problem import Limits, Problem, Solution
from riskmin._runtime.workers import Workers
from riskmin._solvers.active_set import ActiveSet
from riskmin._solvers.decomposition import Search
from riskmin._solvers.formulations import concluded, program_of, snapped, solve
from riskmin._solvers.program import Program
from riskmin._solvers.rounds import SMALL
from riskmin._solvers.smo import smo
from riskmin._typing import Array, Indices, Vector

Solver = Callable[[Problem, Limits, Vector | None], Solution]

# The share of the support vectors at their bounds, above which the coefficients follow C.
_BOUNDED = 0.1
# Up to so many free variables, Newton's method finishes a block sooner than SMO in float32 does.
_FEW_FREE = 500
# SMO on the whole matrix may take so many steps, and so many more for each free variable.
_STEPS, _STEPS_EACH = 1500, 5
# After a problem that took more steps than this, a block is the quicker.
_EASY = 1500


class Path:
    """Its problems must all be posed on `gram`, with the same targets. It `may_hold` the matrix in float32."""

    def __init__(self, gram: Gram, *, may_hold: bool) -> None:
        self.gram, self._may_hold = gram, may_hold and gram.source.has_float32
        self._matrix: Array | None = None
        self._last: Solution | None = None
        self._is_easy = True

    def solve(self, solver: Solver, problem: Problem, limits: Limits) -> Solution:
        last = self._last
        is_plain = solver is solve and not problem.total and np.isfinite(problem.cost).all()
        if is_plain and len(self.gram) > SMALL and limits.max_steps is None:
            self._last = self._follow(problem, limits)
        else:  # a limit on the steps means what it would in a fit of its own
            is_warm = last is not None and limits.max_steps is None
            self._last = solver(problem, limits, last.coefficients if last and is_warm else None)
        return self._last

    def _follow(self, problem: Problem, limits: Limits) -> Solution:
        (program, offset), aim = program_of(problem), limits.tolerance.aim
        if self._last and not self._last.problem.cost[0] <= problem.cost[0]:  # a freer model is a poor start
            self._last, self._is_easy = None, True
        beta, nearness = self._start(problem, program)
        free = int(np.count_nonzero(nearness <= aim))
        steps, near = 0, None
        if self._may_hold and (self._is_easy or 3 * free > len(beta)):
            steps = self._whole_smo(program, beta, aim, free if self._last else len(beta))
        elif self._last and 3 * free <= len(beta):
            size = min(free + max(SMALL, free // 3), len(beta) - 1)
            near = np.sort(np.argpartition(nearness, size)[:size])
        search = Search(program, beta, limits, is_scored=True)
        if near is not None and search.rounds.can_hold(len(near)):
            search.rounds.focus(near, all_free=free <= _FEW_FREE)
        stop = search.run(aim)
        search.rounds.steps += steps
        return concluded(problem, search, stop, offset)

    def _start(self, problem: Problem, program: Program) -> tuple[Vector, Vector]:
        """Feasible coefficients, and each row's distance from a kink of its loss under the last model."""
        last, box = self._last, program.box
        if last is None:
            return np.zeros(len(self.gram)), np.full(len(self.gram), np.inf)
        beta, before = last.coefficients, last.problem.loss.dual_terms(problem.y, last.problem.cost)
        nearness = np.abs(np.abs(problem.y - last.intercept - self.gram.scores(beta)) - box.epsilon)
        bounded = np.count_nonzero(((beta == before.lower) | (beta == before.upper)) & (beta != 0))
        ratio = float(problem.cost[0] / last.problem.cost[0])
        if bounded <= _BOUNDED * np.count_nonzero(beta):
            return beta.copy(), nearness
        start = snapped(beta * ratio, box.lower, box.upper)
        self.gram.rescale(ratio, start)
        return start, nearness

    def _whole_smo(self, program: Program, beta: Vector, aim: float, free: int) -> int:
        """With no block to gather, an easy problem costs only its steps. A larger C makes none easier."""
        if self._matrix is None:
            self._matrix = self.gram.block(program.rows, np.float32)
        steps, budget = 0, min(_STEPS + _STEPS_EACH * free, 2 * 10**8 // len(beta))
        for _ in range(2):  # the second pass mends the rounding of the first
            active = ActiveSet(program.box, beta, program.y - self.gram.scores(beta))
            if active.violation <= aim or steps == budget:
                break
            goal = max(0.9 * aim, 1e-5 * active.violation)
            steps += smo(self._matrix, program.box, beta, active.residual, active.extremes, goal, budget - steps)
        self._is_easy = self._last is None or steps < _EASY
        return steps


class Paths:
    """A path for each problem of a model. Their matrices are held if all of them fit in `memory` bytes."""

    def __init__(self, memory: float, points: int, classes: int) -> None:
        self._holds = 4 * points**2 * (2 if classes > 2 else 1) <= memory
        self._paths: dict[tuple[int, int], Path] = {}

    def of(self, source: Source, points: Indices, workers: Workers) -> Path:
        """The path of these points, which are one or two runs of the source's."""
        key = (int(points[0]), int(points[-1]))
        if key not in self._paths:
            self._paths[key] = Path(Gram(source, points, workers), may_hold=self._holds)
        return self._paths[key]
