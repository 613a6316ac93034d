"""Each row's score from a kernel model that is fitted without it.

For the squared loss there is a closed form. For a loss with kinks, leaving out a row that has no coefficient changes
nothing. Any other has its coefficient fixed at 0, and SMO repairs the whole solution, on a kernel matrix that all rows
share.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riskmin._problem import KernelProblem
from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.expansion import BoundExpansion
from riskmin._solvers.kernel.formulations import dual_program, solve_c_form
from riskmin._solvers.kernel.program import Box, group_multiplier, measure_extremes
from riskmin._solvers.kernel.smo import MAX_CALL_WORK, SmoMemory, smo_loop
from riskmin._solvers.solution import Limits, Stop
from riskmin._spaces.gram import Gram
from riskmin._spaces.gram.row_cache import RowCache

#: The most bytes for a kernel matrix.
MAX_MATRIX_BYTES = 4e9
# A generous relative error of a float32 kernel value, and the share of the tolerance that such errors may take.
_FLOAT32_ERROR = 2.0**-20
_ERROR_SHARE = 0.1
# The time that a solver of its own takes for a row, before its first step.
_SOLVER_SETUP_NS = 1e7
# The work after which a compiled call returns, which keeps Ctrl-C prompt.
_MAX_CALL_NS = 2e7
# With fewer rows times variables, threads would take longer to start than they save.
_MIN_SHARED_ENTRIES = 50_000
# What is left of a coefficient is only rounding if it is this share of it.
_STRAY_SHARE = 2.0**-42


def ridge_residuals(gram: Gram, noise: Vector, y: Matrix, *, intercept: bool) -> Matrix | None:
    """The left-out residuals of kernel ridge regression, or None if K + diag(noise) is not positive definite.

    With G the inverse of that matrix, the coefficients are G y, and row i's residual is its coefficient over G_ii. An
    intercept takes G 1 1' G / (1' G 1) off G.
    """
    n_rows = len(gram)
    matrix = np.ascontiguousarray(gram.block(np.arange(n_rows), np.float64)[:, :n_rows])
    matrix[np.diag_indices(n_rows)] += noise
    factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if status:
        return None
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)  # G = root' root
    if intercept:
        y = y - np.median(y, axis=0)
        ones = root.sum(axis=1)
        ones /= np.linalg.norm(ones)
        for start in range(0, n_rows, 256):
            columns = root[:, start : start + 256]
            columns -= np.outer(ones, ones @ columns)
    return root.T @ (root @ y) / np.einsum("ij,ij->j", root, root)[:, None]


class LeftOutSolver:
    """A solved C-SVC or epsilon-SVR, from which single rows are left out."""

    def __init__(self, problem: KernelProblem, limits: Limits) -> None:
        self._problem = problem
        self._limits = limits
        self._program, self._y_offset = dual_program(problem)
        self.whole = solve_c_form(problem, limits)
        #: Whether every solve so far has reached its tolerance.
        self.converged = _has_converged(self.whole)
        self._beta = self.whole.coefficients
        self._residual = self._program.y - problem.space.scores(self._beta)
        #: With no free variable, an interval of intercepts is optimal, and any row may set its ends.
        self._has_free = bool(self._program.box.is_free(self._beta).any())

    def scores(self, *, signs_only: bool) -> Vector:
        """Each row's left-out score. With `signs_only`, one whose sign cannot change keeps its score in the whole."""
        problem = self._problem
        gram = problem.space
        scores = problem.y - self._residual + (self.whole.intercept - self._y_offset)
        may_change = (self._beta != 0) | (not self._has_free)
        if signs_only and self._has_free and gram.positive_definite:
            # Leaving a row out never lowers its loss, so an error stays one.
            may_change &= problem.y * scores > -2 * self._limits.tolerance.atol
        rows = np.flatnonzero(may_change)
        scores[rows] = np.nan
        if len(rows) and (matrix := self._matrix()) is not None:
            n_parts = 1 if len(rows) * len(gram) < _MIN_SHARED_ENTRIES else 4 * gram.workers.available
            gram.workers.share(lambda part: self._repair(part, matrix, scores), np.array_split(rows, n_parts))
        gram.workers.share(lambda row: self._solve_again(row, scores), np.flatnonzero(np.isnan(scores)).tolist())
        return scores

    def _matrix(self) -> Array | None:
        """The kernel matrix, in float32 if that is accurate enough, or None if it is too large."""
        gram = self._problem.space
        error = _FLOAT32_ERROR * np.abs(self._beta).max() * np.abs(gram.diagonal).max()
        is_single = gram.has_float32 and error < _ERROR_SHARE * self._limits.tolerance.atol
        dtype = np.float32 if is_single else np.float64
        if np.dtype(dtype).itemsize * len(gram) ** 2 > MAX_MATRIX_BYTES:
            return None
        return gram.block(np.arange(len(gram)), dtype)

    def _repair(self, rows: Indices, matrix: Array, scores: Vector) -> None:
        """Write the scores of those rows whose problems suit SMO."""
        gram = self._problem.space
        box = self._program.box
        own_box = box._replace(lower=box.lower.copy(), upper=box.upper.copy())
        whole = _WholeSolution(self._problem.y, gram.diagonal, self._beta, self._residual)
        cache = RowCache.of_block(matrix)
        room = np.empty((2, len(gram)))
        memory = SmoMemory.of(len(gram), matrix.dtype.type)
        while len(rows):
            gram.workers.checkpoint()
            rows = rows[_repair_some(rows, whole, own_box, cache, self._limits.tolerance.atol, room, memory, scores) :]

    def _solve_again(self, row: int, scores: Vector) -> None:
        """Write a row's score from a solver of its own."""
        problem = self._problem
        others = np.delete(np.arange(len(problem.y)), row)
        y = problem.y[others]
        if problem.n_classes and (y == y[0]).all():
            scores[row] = y[0]
            return
        gram = Gram(problem.space.evaluator, problem.space.points, Workers())  # The other threads have rows too.
        part = replace(problem, space=gram.subset(others), y=y, cost=problem.cost[others])
        fitted = solve_c_form(part, self._limits, self._beta[others])
        if not _has_converged(fitted):
            self.converged = False
        used = np.flatnonzero(fitted.coefficients)
        (score,) = gram.product(np.array([row]), others[used], fitted.coefficients[used], np.float64)
        scores[row] = score + fitted.intercept


def _has_converged(fitted: BoundExpansion) -> bool:
    return fitted.stop in (Stop.SOLVED, Stop.ROUNDING)


class _WholeSolution(NamedTuple):
    y: Vector
    diagonal: Vector
    beta: Vector
    residual: Vector


@jit
def _repair_some(
    rows: Indices,
    whole: _WholeSolution,
    box: Box,
    cache: RowCache,
    atol: float,
    room: Matrix,
    memory: SmoMemory,
    scores: Vector,
) -> int:
    """Write the left-out scores of the leading rows, until it is time to return to Python. Return their number."""
    size = len(whole.beta)
    beta = room[0]
    residual = room[1]
    work_ns = 0.0
    for n_done in range(len(rows)):
        if work_ns > _MAX_CALL_NS:
            return n_done
        row = rows[n_done]
        bounds = box.lower[row], box.upper[row]
        box.lower[row] = box.upper[row] = 0.0
        for i in range(size):
            beta[i] = whole.beta[i]
            residual[i] = whole.residual[i]
        if _hand_over(row, whole.diagonal, box, cache, beta, residual):
            result = smo_loop(cache, box, beta, residual, 0.9 * atol, MAX_CALL_WORK // size, _SOLVER_SETUP_NS, memory)
            work_ns += result.work_ns + 10.0 * size
            if measure_extremes(box, beta, residual, memory.extremes) <= atol:
                scores[row] = whole.y[row] - residual[row] + group_multiplier(box, beta, residual, 0, memory.extremes)
        box.lower[row], box.upper[row] = bounds
    return len(rows)


@helper
def _hand_over(row: int, diagonal: Vector, box: Box, cache: RowCache, beta: Vector, residual: Vector) -> bool:
    """Move a row's coefficient to the nearest rows that have room, which keeps the sum. Return whether they had."""
    own_values = cache.values[cache.starts[row] :]
    while beta[row] != 0:
        ends = box.upper if beta[row] > 0 else box.lower
        taker = -1
        least = np.inf
        for i in range(len(beta)):
            distance = diagonal[i] - 2 * own_values[i]
            if distance < least and beta[i] != ends[i] and i != row:
                taker = i
                least = distance
        if taker < 0:
            return False
        fits = abs(beta[row]) < abs(ends[taker] - beta[taker])
        moved = beta[row] if fits else ends[taker] - beta[taker]
        beta[taker] = beta[taker] + moved if fits else ends[taker]
        beta[row] -= moved
        if abs(beta[row]) < _STRAY_SHARE * abs(moved):
            beta[row] = 0.0
        values = cache.values[cache.starts[taker] :]
        for i in range(len(beta)):
            residual[i] += moved * (np.float64(own_values[i]) - values[i])
    return True
