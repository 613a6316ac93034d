"""An active-set Newton method for a working set whose kernel block is in memory, in float64.

It takes over where SMO is slow: its steps do not depend on C or on the conditioning. The free variables
move together to their joint optimum. One that meets a bound on the way leaves them; once there, the worst
violator enters. A Cholesky factor follows each change in O(n_free^2).

The factored matrix is K + rho (1 within a group) + a tiny ridge. The middle term is constant wherever the
sums are fixed. The ridge makes a flat direction a very long one, which a bound then cuts short, so a
singular K needs no special case. The line search uses K itself.
"""

from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.lazy_scipy import lapack
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._runtime.vectors import add_multiple, dot
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.program import Box, gradient_offsets, is_free, next_breakpoint

# The relative ridges that are tried, until one gives a factor.
_RIDGES = (3e-15, 1e-13, 1e-11, 1e-8, 1e-5)
# A factor that is built a variable at a time has no second try, so its ridge must be safe for any singular block.
_SMALL_BLOCK_RIDGE = 1e-12
# The matrix entries that one compiled call may visit.
_MAX_CALL_ENTRIES = 5e7
# The rows that are copied at a time, which bounds the temporary arrays.
_BAND_ROWS = 128
# NumPy factorises a copy. Up to so many rows that costs little, and spares LIBSVM's programs the import of SciPy.
_MAX_COPIED_ROWS = 256
# Full steps that bring no variable in only refine the solve, and after so many have reached its rounding error.
_MAX_REFINEMENTS = 8


class _Face(NamedTuple):
    """The face of the box on which the free variables move. Their number is kept apart, as it changes."""

    free: Indices
    #: What each variable's residual needs added to give its gradient, which says on which side of the kink it is.
    offset: Vector
    #: The upper Cholesky factor of the free variables' matrix, in the top left corner.
    factor: Matrix
    rho: float
    ridge: float


class NewtonMemory(NamedTuple):
    """The working memory for blocks of up to some size."""

    free: Indices
    offset: Vector
    factor: Matrix
    scratch: Matrix

    @classmethod
    def of(cls, size: int) -> Self:
        return cls(np.empty(size, np.intp), np.empty(size), np.empty((size, size)), np.empty((5, size)))


@helper
def newton_loop(
    block: Matrix, box: Box, beta: Vector, residual: Vector, atol: float, max_iter: int, memory: NewtonMemory
) -> int:
    """`active_set_newton` for compiled code, on a small positive definite block, which may be the corner of `block`."""
    rho = 0.0
    for i in range(len(beta)):
        rho += block[i, i] / len(beta)
    face = _Face(memory.free, memory.offset, memory.factor, rho if rho > 0 else 1.0, _SMALL_BLOCK_RIDGE)
    n_free = 0
    for i in range(len(beta)):
        face.offset[i] = -box.epsilon * np.sign(beta[i])
        if is_free(box, beta, i):
            _add_variable(block, box.split, face, n_free, i, face.offset[i], memory.scratch[0])
            n_free += 1
    return _iterate(block, box, beta, residual, face, n_free, atol, max_iter, memory.scratch)[0]


def active_set_newton(
    block: Matrix,
    box: Box,
    beta: Vector,
    residual: Vector,
    atol: float,
    max_iter: int,
    monitor: Monitor,
    workers: Workers,
) -> int:
    """Improve `beta` and update `residual`, in place, until the violation is at most `atol`. Return the steps taken.

    It takes none if the block is indefinite.
    """
    size = len(beta)
    free = np.flatnonzero(box.is_free(beta))
    diagonal = np.abs(np.diagonal(block))
    rho = float(np.sort(diagonal)[size // 2] or diagonal.max() or 1.0)
    memory = NewtonMemory.of(size)
    factor = memory.factor
    for ridge in _RIDGES:
        if _factorise(block, box, free, rho, ridge, factor):
            break
    else:
        return 0

    n_free = len(free)
    face = _Face(memory.free, -box.epsilon * np.sign(beta), factor, rho, ridge)
    face.free[:n_free] = free
    n_iter = 0
    while n_iter < max_iter and not (n_iter and monitor.expired):
        workers.checkpoint()
        n_allowed = min(max_iter - n_iter, int(_MAX_CALL_ENTRIES / (size * (n_free + 64))) + 1)
        n_taken, n_free = _iterate(block, box, beta, residual, face, n_free, atol, n_allowed, memory.scratch)
        n_iter += n_taken
        if n_taken < n_allowed:
            break
    return n_iter


def _factorise(block: Matrix, box: Box, free: Indices, rho: float, ridge: float, factor: Matrix) -> bool:
    """Write the upper Cholesky factor to the corner of `factor`, with no other large array. Say if it exists."""
    n_free = len(free)
    split = free.searchsorted(box.split)
    matrix = factor.reshape(-1)[: n_free * n_free].reshape(n_free, n_free)
    bands = [slice(start, min(start + _BAND_ROWS, n_free)) for start in range(0, n_free, _BAND_ROWS)]
    for band in bands:
        matrix[band] = block[free[band, None], free]
    matrix[:split, :split] += rho
    matrix[split:, split:] += rho
    matrix.flat[:: n_free + 1] *= 1 + ridge
    if not _cholesky_in_place(matrix):
        return False
    for band in reversed(bands):  # from the end, so that no row is overwritten before it has moved
        factor[band, :n_free] = matrix[band].copy()
    return True


def _cholesky_in_place(matrix: Matrix) -> bool:
    """Overwrite the upper triangle with its Cholesky factor, and say if that exists."""
    if len(matrix) > _MAX_COPIED_ROWS:
        return bool(lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[1] == 0)
    try:
        matrix.T[:] = np.linalg.cholesky(matrix.T)
    except np.linalg.LinAlgError:
        return False
    return True


@jit
def _iterate(
    block: Matrix,
    box: Box,
    beta: Vector,
    residual: Vector,
    face: _Face,
    n_free: int,
    atol: float,
    max_iter: int,
    scratch: Matrix,
) -> tuple[int, int]:
    """Take `max_iter` steps, or fewer if there is no more to gain. Return their number, and the new `n_free`."""
    lower, upper, epsilon, split = box
    free = face.free
    size = len(beta)
    direction = scratch[0]
    gradient = scratch[1]
    score_change = scratch[2]
    was_blocked = True
    n_refinements = 0
    for n_iter in range(max_iter):
        worst, entering, offset = _worst_violator(box, beta, residual, face, n_free, gradient)
        n_refinements = 0 if was_blocked or entering >= 0 else n_refinements + 1
        if 2 * worst <= atol or n_refinements > _MAX_REFINEMENTS:
            return n_iter, n_free
        if entering >= 0 and (n_free == 0 or not was_blocked):
            _add_variable(block, split, face, n_free, entering, offset, direction)
            n_free += 1
            _worst_violator(box, beta, residual, face, n_free, gradient)
        _newton_direction(face, n_free, split, gradient, direction, scratch[3:])

        # The exact line search, and the ratio test for the first variable to meet a breakpoint.
        for i in range(size):
            score_change[i] = 0.0
        for k in range(n_free):
            add_multiple(direction[k], block[free[k]], score_change, 0, size)
        slope = curvature = blocking_value = 0.0
        length = np.inf
        blocking = -1
        for k in range(n_free):
            i = free[k]
            slope += direction[k] * gradient[k]
            curvature += direction[k] * score_change[i]
            # A variable at the kink belongs to the side that its offset names.
            end = next_breakpoint(-face.offset[i], lower[i], upper[i], epsilon, direction[k] > 0)
            if direction[k] != 0 and (end - beta[i]) / direction[k] < length:
                length = max((end - beta[i]) / direction[k], 0.0)
                blocking = k
                blocking_value = end
        if not slope > 0:
            if entering < 0 or slope != 0:
                return n_iter, n_free
            was_blocked = False
            continue
        if curvature > 0 and slope / curvature < length:
            length = slope / curvature
            blocking = -1
        elif blocking < 0:
            length = 1.0

        for k in range(n_free):
            i = free[k]
            beta[i] = min(max(beta[i] + length * direction[k], lower[i]), upper[i])
        add_multiple(-length, score_change, residual, 0, size)
        was_blocked = blocking >= 0
        if was_blocked:
            beta[free[blocking]] = blocking_value
            _remove_variable(face, n_free, blocking)
            n_free -= 1
    return max_iter, n_free


@helper
def _worst_violator(
    box: Box, beta: Vector, residual: Vector, face: _Face, n_free: int, gradient: Vector
) -> tuple[float, int, float]:
    """Return how far the worst gradient lies past its group's multiplier, the variable to enter, and its offset.

    No variable (-1) should enter while the free variables' own gradients still differ. Those, less their multiplier,
    are written to `gradient`.
    """
    lower, upper, epsilon, split = box
    worst = worst_free = entering_offset = 0.0
    entering = -1
    for group in range(2):
        start, stop = (split, len(beta)) if group else (0, split)
        multiplier = 0.0
        n_members = 0
        for k in range(n_free):
            i = face.free[k]
            if start <= i < stop:
                multiplier += residual[i] + face.offset[i]
                n_members += 1
        multiplier /= max(n_members, 1)
        for k in range(n_free):
            i = face.free[k]
            if start <= i < stop:
                gradient[k] = residual[i] + face.offset[i] - multiplier
                worst_free = max(worst_free, abs(gradient[k]))
        if n_members == 0:
            multiplier = -np.inf
            for i in range(start, stop):
                offset_up, _ = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
                multiplier = max(multiplier, residual[i] + offset_up)

        for i in range(start, stop):
            offset_up, offset_low = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
            violation_up = residual[i] + offset_up - multiplier
            violation_low = multiplier - (residual[i] + offset_low)
            if violation_up > worst:
                worst = violation_up
                entering = i
                entering_offset = offset_up
            if violation_low > worst:
                worst = violation_low
                entering = i
                entering_offset = offset_low
    for k in range(n_free):
        if face.free[k] == entering:
            entering = -1
    return worst, (entering if worst > 2 * worst_free else -1), entering_offset


@helper
def _newton_direction(
    face: _Face, n_free: int, split: int, gradient: Vector, direction: Vector, normals: Matrix
) -> None:
    """Write the Newton direction that keeps each group's sum, by projecting between the two triangular solves.

    `normals` is room for the normals of those two constraints.
    """
    factor = face.factor
    for k in range(n_free):
        direction[k] = gradient[k]
        normals[0, k] = face.free[k] < split
        normals[1, k] = face.free[k] >= split
    for k in range(n_free):
        _forward_substitute(factor, n_free, k, direction)
        _forward_substitute(factor, n_free, k, normals[0])
        _forward_substitute(factor, n_free, k, normals[1])
    _project_out(normals[0], normals[1], n_free)
    _project_out(normals[0], direction, n_free)
    _project_out(normals[1], direction, n_free)
    for k in range(n_free - 1, -1, -1):
        direction[k] = (direction[k] - dot(factor[k], direction, k + 1, n_free)) / factor[k, k]
    # The sums must hold to rounding however ill-conditioned the solves were.
    for group in range(2):
        for k in range(n_free):
            normals[0, k] = int(face.free[k] >= split) == group
        _project_out(normals[0], direction, n_free)


@helper
def _add_variable(
    block: Matrix, split: int, face: _Face, n_free: int, entering: int, offset: float, column: Vector
) -> None:
    """Append a variable to the face, and a column to its factor. `column` is room to work in."""
    for k in range(n_free):
        is_same_group = (face.free[k] < split) == (entering < split)
        column[k] = block[entering, face.free[k]] + (face.rho if is_same_group else 0.0)
    for k in range(n_free):
        _forward_substitute(face.factor, n_free, k, column)
        face.factor[k, n_free] = column[k]
    diagonal = abs(block[entering, entering]) + face.rho
    face.factor[n_free, n_free] = np.sqrt(abs(diagonal - dot(column, column, 0, n_free)) + face.ridge * diagonal)
    face.free[n_free] = entering
    face.offset[entering] = offset


@helper
def _remove_variable(face: _Face, n_free: int, position: int) -> None:
    """Delete a variable's column from the factor, and make that triangular again by Givens rotations."""
    factor = face.factor
    last = n_free - 1
    # Unsigned indices need no test for a negative value, which lets these loops vectorise.
    for k in range(position + 1):
        row = factor[k]
        for j in range(np.uintp(position), np.uintp(last)):
            row[j] = row[j + np.uintp(1)]
    for k in range(position, last):
        face.free[k] = face.free[k + 1]
        above = factor[k]
        below = factor[k + 1]
        radius = np.sqrt(above[k] * above[k] + below[k + 1] * below[k + 1])
        cosine = above[k] / radius
        sine = below[k + 1] / radius
        for j in range(np.uintp(k), np.uintp(last)):
            a = above[j]
            b = below[j + np.uintp(1)]
            above[j] = cosine * a + sine * b
            below[j] = cosine * b - sine * a


@helper
def _forward_substitute(factor: Matrix, n_free: int, k: int, vector: Vector) -> None:
    """Take step k of solving  factor' x = vector  in place."""
    if vector[k] != 0:
        vector[k] /= factor[k, k]
        add_multiple(-vector[k], factor[k], vector, k + 1, n_free)


@helper
def _project_out(axis: Vector, vector: Vector, length: int) -> None:
    squared_norm = dot(axis, axis, 0, length)
    if squared_norm > 0:
        add_multiple(-dot(axis, vector, 0, length) / squared_norm, axis, vector, 0, length)
