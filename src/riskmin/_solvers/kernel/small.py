"""A whole solve of a small quadratic program in compiled code, for a `PairGram`.

It is the decomposition method in brief. SMO runs in float32 on all the variables, float64 scores check its answer, and
the active-set Newton method takes over where SMO is slow or float32 is too coarse. It gives up on anything unusual.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.types import Float32, Indices, Matrix, Vector
from riskmin._runtime.vectors import top_indices
from riskmin._solvers.kernel.newton import NewtonMemory, newton_loop
from riskmin._solvers.kernel.program import (
    Box,
    copy_subproblem,
    count_free,
    gradient_offsets,
    group_multiplier,
    is_free,
    measure_extremes,
)
from riskmin._solvers.kernel.smo import FLOAT32_REDUCTION, MAX_CALL_WORK, SmoMemory, move_variables, smo_loop
from riskmin._spaces.gram import PairGram, error_gain, exact_block, padded_size, update_scores

# A pass is one run of SMO or of Newton's method.
_MAX_PASSES = 30
# The distance from a bound, over the largest coefficient, that the rounding of many steps may leave.
_STRAY_SHARE = 2.0**-42
# The most variables in a pass of Newton's method.
_MAX_NEWTON = 700
# A generous relative error of a cached float32 value, and of a float64 one.
_FLOAT32_ERROR = 2.0**-18
_FLOAT64_ERROR = 2.0**-50


class SmallMemory(NamedTuple):
    """The working memory for programs of up to some size."""

    smo: Float32[SmoMemory]
    newton: NewtonMemory
    block: Matrix
    subproblem: Matrix
    members: Indices
    extremes: Matrix
    #: Room for a number for each variable.
    spare: Vector

    @classmethod
    def of(cls, size: int) -> Self:
        n_newton = min(size, _MAX_NEWTON)
        return cls(
            smo=SmoMemory.of(size, np.float32),
            newton=NewtonMemory.of(n_newton),
            block=np.empty((n_newton, padded_size(n_newton, np.float64))),
            subproblem=np.empty((4, n_newton)),
            members=np.empty(size, np.intp),
            extremes=np.empty((2, 2)),
            spare=np.empty(size),
        )


class SmallProgram(NamedTuple):
    """A program and its current point. With two groups, it is a nu form."""

    gram: PairGram
    box: Box
    y: Vector
    beta: Vector
    residual: Vector


class SmallLimits(NamedTuple):
    #: In a nu form, it is multiplied by the margin if that is below 1.
    atol: float
    max_iter: int
    max_work_ns: float
    #: Whether float32 residuals may end the solve, if their error is small beside `atol`.
    may_estimate: bool
    positive_definite: bool


class SmallResult(NamedTuple):
    is_solved: bool
    n_iter: int
    work_ns: float


@helper
def solve_small(program: SmallProgram, start: Vector, limits: SmallLimits, memory: SmallMemory) -> SmallResult:
    """Move the program's point, whose residuals must be exact, to the feasible `start` and on to the optimum.

    `memory.extremes` are then those of the last point.
    """
    gram, box, _, beta, residual = program
    size = len(beta)
    for i in range(size):
        memory.members[i] = i
        memory.spare[i] = start[i] - beta[i]
    # The residuals' error beyond float64's, and float64's own.
    noise = _FLOAT32_ERROR * error_gain(gram, memory.spare[:size])
    rounding = 0.0
    move_variables(gram.cache, memory.members[:size], start, beta, residual, memory.smo.scratch)

    n_iter = 0
    work_ns = 30.0 * size
    uses_newton = False
    last_violation = np.inf
    n_added = 64
    for _ in range(_MAX_PASSES):
        violation, goal = _violation_and_goal(program, limits.atol, memory.extremes)
        may_end = limits.may_estimate and 4 * noise <= goal
        if noise > 0 and (uses_newton or 4 * noise > violation or violation <= goal) and not may_end:
            rounding = _refresh(program)
            work_ns += (2.0 + len(gram.points) / 20) * size * math.sqrt(size)
            noise = 0.0
            violation, goal = _violation_and_goal(program, limits.atol, memory.extremes)
            uses_newton |= violation > max(last_violation / 2, 2 * goal)
        goal = max(goal, rounding)
        if violation <= goal:
            return SmallResult(True, n_iter, work_ns)
        if n_iter >= limits.max_iter or not work_ns < limits.max_work_ns or not violation < np.inf:
            break

        n_free = count_free(box, beta)
        # Newton's method zigzags between sets that are too small to hold all the variables that must move.
        n_added = max(n_free // 2, n_added * (2 if violation > last_violation / 2 and n_added < size else 1))
        last_violation = violation
        may_use_newton = limits.positive_definite and min(size, n_free + 64) <= len(memory.block)
        iter_left = min(limits.max_iter - n_iter, MAX_CALL_WORK // size)
        if uses_newton and may_use_newton and noise == 0:
            n_taken, n_members = _newton_pass(program, n_free, n_added, 0.9 * goal, iter_left, memory)
            n_iter += n_taken
            work_ns += (n_taken + n_free / 8) * n_members * (0.6 * n_free + 10) + 2.0 * n_members**2
            noise = np.inf
            uses_newton = n_taken > 0
            continue

        for i in range(size):
            memory.spare[i] = beta[i]
        # The margin of a nu form is known only once the violation is small beside it.
        reduction = FLOAT32_REDUCTION if box.split == size else 1e-2
        atol = max(0.9 * goal, reduction * violation)
        newton_setup_ns = 1e3 + 20 * size * math.sqrt(size) if may_use_newton else np.inf
        result = smo_loop(gram.cache, box, beta, residual, atol, iter_left, newton_setup_ns, memory.smo)
        n_iter += result.n_iter
        work_ns += result.work_ns
        uses_newton = result.prefers_newton
        for i in range(size):
            memory.spare[i] -= beta[i]
        noise = np.inf if uses_newton else noise + _FLOAT32_ERROR * (error_gain(gram, memory.spare[:size]) + violation)
    return SmallResult(False, n_iter, work_ns)


@helper
def multipliers(program: SmallProgram, extremes: Matrix) -> tuple[float, float]:
    """The Lagrange multiplier of each group, given the program's extremes. A single group has both."""
    _, box, _, beta, residual = program
    first = group_multiplier(box, beta, residual, 0, extremes)
    return first, (first if box.split == len(beta) else group_multiplier(box, beta, residual, 1, extremes))


@helper
def _violation_and_goal(program: SmallProgram, atol: float, extremes: Matrix) -> tuple[float, float]:
    _snap_if_none_is_free(program.box, program.beta)
    violation = measure_extremes(program.box, program.beta, program.residual, extremes)
    if program.box.split == len(program.beta):
        return violation, atol
    positive, negative = multipliers(program, extremes)
    return violation, atol * min(max((negative - positive) / 2, 0.0), 1.0)


@helper
def _snap_if_none_is_free(box: Box, beta: Vector) -> None:
    """Put the variables on their bounds if only rounding keeps any off them.

    A whole interval of intercepts is then optimal. One stray variable would move the choice from its middle to an end.
    """
    slack = 0.0
    for value in beta:
        slack = max(slack, _STRAY_SHARE * abs(value))
    for i in range(len(beta)):
        if min(beta[i] - box.lower[i], box.upper[i] - beta[i]) > slack:
            return
    for i in range(len(beta)):
        beta[i] = box.lower[i] if beta[i] - box.lower[i] < box.upper[i] - beta[i] else box.upper[i]


@helper
def _refresh(program: SmallProgram) -> float:
    """Compute the residuals in float64, and return an estimate of their rounding error."""
    update_scores(program.gram, program.beta)
    scores = program.gram.scores[: len(program.beta)]
    largest_score = 0.0
    for i in range(len(scores)):
        program.residual[i] = program.y[i] - scores[i]
        largest_score = max(largest_score, abs(scores[i]))
    return _FLOAT64_ERROR * (error_gain(program.gram, program.beta) + largest_score)


@helper
def _newton_pass(
    program: SmallProgram, n_free: int, n_added: int, atol: float, max_iter: int, memory: SmallMemory
) -> tuple[int, int]:
    """Solve the free variables and the worst violators. Return the steps, and the number of those variables."""
    gram, box, _, beta, residual = program
    size = len(beta)
    keys = memory.spare[:size]
    first, second = multipliers(program, memory.extremes)
    for i in range(size):
        offset_up, offset_low = gradient_offsets(beta[i], box.lower[i], box.upper[i], box.epsilon)
        error = residual[i] - (first if i < box.split else second)
        keys[i] = -np.inf if is_free(box, beta, i) else max(error + offset_up, -error - offset_low)
    n_wanted = min(n_added, len(memory.block) - n_free, size - n_free)
    for k in range(top_indices(keys, memory.members[:n_wanted])):
        keys[memory.members[k]] = np.inf
    n_members = 0
    for i in range(size):
        if keys[i] == np.inf or is_free(box, beta, i):
            memory.members[n_members] = i
            n_members += 1

    members = memory.members[:n_members]
    exact_block(gram, members, memory.block)
    part_box, part_beta, part_residual = copy_subproblem(box, beta, residual, members, memory.subproblem)
    max_iter = min(max_iter, 20 * n_members, 5 * 10**8 // (n_members * n_members + 1))
    n_iter = newton_loop(memory.block, part_box, part_beta, part_residual, atol, max_iter, memory.newton)
    for k in range(n_members):
        beta[members[k]] = part_beta[k]
    return n_iter, n_members
