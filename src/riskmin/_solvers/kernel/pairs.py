"""The small class pairs of a C-SVC or a nu-SVC, solved, certified and calibrated one after another in compiled code.

That spares them a solver's Python, which takes longer than their arithmetic and holds the GIL. A pair that proves hard
or unusual is left to a solver of its own. After the deadline there is no time for that, and each keeps what it has.
"""

import enum
from typing import Annotated, NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, ArrayOf, Indices, Mask, Matrix, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._solvers.kernel.decomposition import LATE_MAX_ITER
from riskmin._solvers.kernel.formulations import is_gap_wide
from riskmin._solvers.kernel.program import Box, make_feasible
from riskmin._solvers.kernel.small import SmallLimits, SmallMemory, SmallProgram, multipliers, solve_small
from riskmin._solvers.kernel.unfinished import scale_down_pair
from riskmin._solvers.platt import fit_sigmoid
from riskmin._spaces.gram import PairBatch, PairGram, PairKernels, open_pair, scale_coefficients, update_scores
from riskmin.certificate import hinge_sums

# The most work for one pair, and the work after which a compiled call returns. They keep Ctrl-C prompt.
_MAX_PAIR_NS = 2e8
_MAX_CALL_NS = 2e7
# The violation to which a polished pair is solved, unless rounding is larger.
_POLISHED_ATOL = 2e-14
# The share of the support vectors at their bounds, above which a start follows C.
_BOUNDED_SHARE = 0.1


class PairStatus(enum.IntEnum):
    #: It has no model yet. Its coefficients, if it has any, are a start for another solver.
    OPEN = 0
    CONVERGED = 1
    #: The deadline cut it short.
    LATE = 2


class PairProblems(NamedTuple):
    """What the pairs share. The vectors have an entry for each point."""

    cost: Vector
    weights: Vector
    #: The fold of each point in a calibration. It is empty if there is none.
    folds: Indices
    n_folds: int
    #: It is 0 in the C form.
    nu: float
    tol: float
    max_iter: int
    #: Whether to solve to rounding error, whatever `tol` is.
    polishes: bool
    positive_definite: bool
    #: Whether a wide duality gap is worth more work, as it is not if no one will read the certificate.
    narrows_gap: bool
    #: The factor by which C has grown since the answers that the table holds, or 0 if they are no start.
    growth_of_c: float
    #: Along a path, the float64 scores of each pair's answer, laid out as the coefficients. They are NaN if unknown.
    scores: Matrix


class PairTable(NamedTuple):
    """The answers. The coefficients have LIBSVM's layout, and the vectors an entry for each pair, in its order."""

    coefficients: Matrix
    intercepts: Vector
    squared_norms: Vector
    #: The factor on the costs at which the C form has a nu form's answer.
    cost_factors: Vector
    objectives: Vector
    gaps: Vector
    violations: Vector
    slopes: Vector
    offsets: Vector
    n_iter: Indices
    status: Annotated[Array, ArrayOf(np.int8)]
    #: Whether the fits behind the sigmoid converged.
    is_calibrated: Mask

    @classmethod
    def zeros(cls, n_classes: int, n_points: int) -> Self:
        """A table with no answers. A problem with no classes counts as one pair."""
        n_pairs = max(n_classes * (n_classes - 1) // 2, 1)
        coefficients = np.zeros((max(n_classes - 1, 1), n_points))
        numbers = np.zeros((8, n_pairs))
        n_iter = np.zeros(n_pairs, np.intp)
        return cls._make([coefficients, *numbers, n_iter, np.zeros(n_pairs, np.int8), np.ones(n_pairs, np.bool_)])


class _PairVectors(NamedTuple):
    """Room for the vectors of one pair."""

    y: Vector
    weights: Vector
    lower: Vector
    upper: Vector
    beta: Vector
    residual: Vector
    start: Vector
    last_scores: Vector
    held_out: Vector
    fold_lower: Vector
    fold_upper: Vector
    fold_beta: Vector
    fold_residual: Vector


def solve_pairs(
    batch: PairBatch, kernels: PairKernels, problems: PairProblems, table: PairTable, monitor: Monitor
) -> None:
    """Solve the pairs of a batch, and write their answers to the table."""
    gram = PairGram.of(kernels, batch.size)
    vectors = _PairVectors._make(np.empty((len(_PairVectors._fields), batch.size)))
    memory = SmallMemory.of(batch.size)
    n_done = 0
    while n_done < len(batch.first):
        checkpoint()
        pairs = batch.first[n_done:], batch.second[n_done:]
        n_done += _solve_some(*pairs, kernels, problems, monitor.expired, table, gram, vectors, memory)
        monitor.report(n_done / len(batch.first))


@jit
def _solve_some(
    firsts: Indices,
    seconds: Indices,
    kernels: PairKernels,
    problems: PairProblems,
    is_late: bool,
    table: PairTable,
    gram_memory: PairGram,
    vectors: _PairVectors,
    memory: SmallMemory,
) -> int:
    """Solve the leading pairs, until it is time to return to Python. Return their number."""
    class_starts = kernels.class_starts
    n_classes = len(class_starts) - 1
    work_ns = 0.0
    for n_done in range(len(firsts)):
        if work_ns > _MAX_CALL_NS:
            return n_done
        first = firsts[n_done]
        second = seconds[n_done]
        number = first * (2 * n_classes - first - 3) // 2 + second - 1
        gram = open_pair(kernels, first, second, gram_memory)
        size = gram.cache.source.size
        n_first = class_starts[first + 1] - class_starts[first]
        points = _PairPoints(class_starts[first], n_first, class_starts[second] - n_first)

        for i in range(size):
            point = _point(points, i)
            vectors.y[i] = 1.0 if i < n_first else -1.0
            vectors.weights[i] = problems.weights[point]
            vectors.lower[i] = 0.0 if i < n_first else -problems.cost[point]
            vectors.upper[i] = problems.cost[point] if i < n_first else 0.0
            vectors.start[i] = vectors.beta[i] = 0.0
            if problems.growth_of_c:
                opponent = second - 1 if i < n_first else first
                vectors.start[i] = table.coefficients[opponent, point]
                vectors.last_scores[i] = problems.scores[opponent, point]
        box = Box(vectors.lower[:size], vectors.upper[:size], 0.0, size)
        program = SmallProgram(gram, box, vectors.y[:size], vectors.beta[:size], vectors.residual[:size])
        pair_ns = _solve_pair(program, n_first, problems, is_late, table, number, vectors, memory)
        if len(problems.folds) and table.status[number] != PairStatus.OPEN:
            pair_ns += _calibrate(program, points, problems, is_late, table, number, vectors, memory)
        if len(problems.scores):
            update_scores(gram, program.beta)
            for i in range(size):
                score = np.nan if table.status[number] == PairStatus.OPEN else gram.scores[i]
                problems.scores[second - 1 if i < n_first else first, _point(points, i)] = score

        n_support = 0
        for i in range(size):
            table.coefficients[second - 1 if i < n_first else first, _point(points, i)] = program.beta[i]
            n_support += program.beta[i] != 0
        work_ns += pair_ns + (2.0 + len(kernels.points) / 12) * n_support * size
    return len(firsts)


class _PairPoints(NamedTuple):
    """What a variable's number needs added to give its point, in the first class and in the second."""

    first_shift: int
    n_first: int
    second_shift: int


@helper
def _point(points: _PairPoints, i: int) -> int:
    return i + (points.first_shift if i < points.n_first else points.second_shift)


@helper
def _solve_pair(
    program: SmallProgram,
    n_first: int,
    problems: PairProblems,
    is_late: bool,
    table: PairTable,
    number: int,
    vectors: _PairVectors,
    memory: SmallMemory,
) -> float:
    """Solve and certify a pair, and return a model of the time. A nu form is left as the C form with its answer."""
    gram, box, y, beta, residual = program
    size = len(beta)
    start = vectors.start[:size]
    posed = program
    atol = problems.tol
    if problems.nu:
        atol /= 2
        posed = _nu_program(program, n_first, problems.nu, start, vectors.held_out[:size])
    elif problems.growth_of_c:
        _start_from_last(program, start, vectors.last_scores[:size], problems.growth_of_c)
    for i in range(size):
        residual[i] = posed.y[i] - gram.scores[i]
    atol = min(atol, _POLISHED_ATOL) if problems.polishes else atol
    max_iter = min(problems.max_iter, LATE_MAX_ITER) if is_late else problems.max_iter

    table.status[number] = PairStatus.OPEN
    table.n_iter[number] = 0
    table.cost_factors[number] = 1.0
    work_ns = 0.0
    for is_narrowing in (False, True):
        iter_left = max_iter - table.n_iter[number]
        limits = SmallLimits(atol, iter_left, _MAX_PAIR_NS - work_ns, False, problems.positive_definite)
        result = solve_small(posed, start, limits, memory)
        table.n_iter[number] += result.n_iter
        work_ns += result.work_ns
        if not result.is_solved and (problems.nu or not is_late):
            break
        positive, negative = multipliers(posed, memory.extremes)
        intercept = (positive + negative) / 2
        if problems.nu:
            margin = (negative - positive) / 2
            if not margin > 0:
                break
            table.cost_factors[number] = 1 / margin
            _to_c_form(program, 1 / margin)
            intercept /= margin
        elif not result.is_solved:
            intercept = scale_down_pair(gram, box, y, beta)

        sums = hinge_sums(gram, y, box.lower, box.upper, beta, intercept, residual, memory.spare)
        is_converged = sums.is_feasible and sums.violation <= problems.tol
        if not (sums.rounding < problems.tol / 100 and sums.is_feasible and (is_converged or is_late)):
            break
        dual = sums.objective - sums.gap
        may_narrow = problems.narrows_gap and not (problems.nu or problems.polishes or is_narrowing or is_late)
        if may_narrow and is_gap_wide(sums.gap, dual, problems.tol):
            atol = sums.violation * problems.tol * dual / sums.gap
            for i in range(size):
                start[i] = beta[i]
                residual[i] += intercept
            continue

        table.status[number] = PairStatus.CONVERGED if is_converged else PairStatus.LATE
        table.intercepts[number] = intercept
        table.squared_norms[number] = sums.squared_norm
        table.objectives[number] = sums.objective
        table.gaps[number] = sums.gap
        table.violations[number] = sums.violation
        break
    return work_ns


@helper
def _start_from_last(program: SmallProgram, start: Vector, last_scores: Vector, growth_of_c: float) -> None:
    """Turn the answer at the last C into a start. It follows C if many coefficients were at their bounds.

    If its scores are known, the program moves there at no cost in kernel values.
    """
    gram, box, _, beta, _ = program
    n_support = n_bounded = 0
    for i in range(len(start)):
        n_support += start[i] != 0
        n_bounded += abs(start[i]) * growth_of_c > (box.upper[i] - box.lower[i]) * (1 - 1e-14)
    factor = growth_of_c if n_bounded > _BOUNDED_SHARE * n_support else 1.0
    for i in range(len(start)):
        bound = box.upper[i] + box.lower[i]
        start[i] = bound if abs(factor * start[i]) > abs(bound) * (1 - 1e-14) else factor * start[i]
    if not np.isnan(last_scores[0]):
        for i in range(len(start)):
            beta[i] = gram.scored[i] = start[i]
            gram.scores[i] = factor * last_scores[i]
    make_feasible(start, box.lower, box.upper, 0.0)


@helper
def _nu_program(program: SmallProgram, n_first: int, nu: float, start: Vector, zeros: Vector) -> SmallProgram:
    """Return the nu form on the same variables, and write a feasible start for it."""
    lower, upper, _, _ = program.box
    total_cost = 0.0
    for i in range(len(start)):
        start[i] = zeros[i] = 0.0
        total_cost += upper[i] - lower[i]
    make_feasible(start[:n_first], lower[:n_first], upper[:n_first], nu * total_cost / 2)
    make_feasible(start[n_first:], lower[n_first:], upper[n_first:], -nu * total_cost / 2)
    return SmallProgram(program.gram, Box(lower, upper, 0.0, n_first), zeros, program.beta, program.residual)


@helper
def _to_c_form(program: SmallProgram, factor: float) -> None:
    scale_coefficients(program.gram, program.beta, factor)
    for i in range(len(program.beta)):
        program.box.lower[i] *= factor
        program.box.upper[i] *= factor


@helper
def _calibrate(
    full: SmallProgram,
    points: _PairPoints,
    problems: PairProblems,
    is_late: bool,
    table: PairTable,
    number: int,
    vectors: _PairVectors,
    memory: SmallMemory,
) -> float:
    """Fit a sigmoid to each point's score from a fit without its fold, and return a model of the time.

    Those fits start from the full one, whose residuals must be y - f - b. A fold is left out by having no cost. One
    that holds a whole class cannot be, and nor can any after the deadline. Their points keep the full fit's scores.
    """
    y = full.y
    size = len(y)
    held_out = vectors.held_out[:size]
    start = vectors.start[:size]
    box = Box(vectors.fold_lower[:size], vectors.fold_upper[:size], 0.0, size)
    program = SmallProgram(full.gram, box, y, vectors.fold_beta[:size], vectors.fold_residual[:size])
    atol = min(problems.tol, _POLISHED_ATOL) if problems.polishes else problems.tol
    for i in range(size):
        held_out[i] = y[i] - full.residual[i]

    work_ns = 200.0 * size
    for fold in range(0 if is_late else problems.n_folds):
        n_first_kept = n_second_kept = 0
        for i in range(size):
            is_kept = problems.folds[_point(points, i)] != fold
            n_first_kept += is_kept and i < points.n_first
            n_second_kept += is_kept and i >= points.n_first
            box.lower[i] = full.box.lower[i] if is_kept else 0.0
            box.upper[i] = full.box.upper[i] if is_kept else 0.0
            program.beta[i] = start[i] = full.beta[i]
            program.residual[i] = full.residual[i] + table.intercepts[number]
        if not n_first_kept or not n_second_kept or n_first_kept + n_second_kept == size:
            continue

        make_feasible(start, box.lower, box.upper, 0.0)
        limits = SmallLimits(atol, problems.max_iter, _MAX_PAIR_NS - work_ns, True, problems.positive_definite)
        result = solve_small(program, start, limits, memory)
        work_ns += result.work_ns
        if not result.is_solved:
            table.status[number] = PairStatus.OPEN
            return work_ns
        intercept, _ = multipliers(program, memory.extremes)
        for i in range(size):
            if problems.folds[_point(points, i)] == fold:
                held_out[i] = y[i] - program.residual[i] + intercept

    table.slopes[number], table.offsets[number] = fit_sigmoid(held_out, y, vectors.weights[:size])
    table.is_calibrated[number] = not is_late
    return work_ns
