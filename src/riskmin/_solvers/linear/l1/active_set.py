"""The active-set step: Newton's method on the variables that are not zero, with their signs held.

With the signs fixed the L1 term is linear, so one factorisation gives the minimum. If a variable reaches 0 on the way
there, it stays at 0, the factor is updated, and the rest go on. This is the inner loop of Lawson and Hanson's method
for non-negative least squares. It settles in one step what coordinate descent is slow at: correlated columns.
"""

import math
from typing import Protocol

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Indices, Mask, Matrix, Vector
from riskmin._runtime.vectors import add_multiple, dot
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.l1.coordinate_descent import QuadraticModel
from riskmin._solvers.solution import Limits

# The entries of the factor that compiled code may read between two checks for an interrupt.
_ENTRIES_PER_CALL = 5e7


class Factorisable(Protocol):
    """The methods of a `Hessian` that the step needs."""

    def times(self, step: Vector) -> Vector: ...

    def factor(self, support: Indices, l2: Vector) -> Matrix: ...


def minimise_on_support(
    model: QuadraticModel, step: Vector, hessian: Factorisable, workers: Workers, limits: Limits
) -> None:
    """Improve the step in place."""
    is_free = model.low == model.high
    support = np.flatnonzero((model.w + step != 0) | is_free)
    if not len(support):
        return
    values = model.w[support] + step[support]
    signs = np.where(is_free[support], 0.0, np.sign(values))
    slopes = np.where(values < 0, model.low[support], model.high[support])
    neg_gradient = (model.neg_gradient - hessian.times(step) - model.l2 * step)[support] - slopes
    factor = hessian.factor(support, model.l2[support])

    moved = np.zeros(len(support))
    is_dropped = np.zeros(len(support), np.bool_)
    scratch = np.empty(len(support))
    max_drops = math.ceil(_ENTRIES_PER_CALL / factor.size)
    while not _descend(factor, values, signs, neg_gradient, moved, is_dropped, scratch, max_drops):
        workers.checkpoint()
        if limits.monitor.expired:
            break
    step[support] = np.where(is_dropped, -model.w[support], step[support] + moved)


@jit
def _descend(
    factor: Matrix,
    values: Vector,
    signs: Vector,
    neg_gradient: Vector,
    moved: Vector,
    is_dropped: Mask,
    direction: Vector,
    max_drops: int,
) -> bool:
    """Move towards the minimum, dropping each variable that reaches 0. Returns whether the minimum was reached."""
    size = len(values)
    for _ in range(max_drops):
        _solve(factor, neg_gradient, direction)
        length = 1.0
        blocking = -1
        for j in range(size):
            rate = -signs[j] * direction[j]
            room = max(signs[j] * (values[j] + moved[j]), 0.0)
            if rate * length > room:
                length = room / rate
                blocking = j
        for j in range(size):
            moved[j] += length * direction[j]
            neg_gradient[j] *= 1 - length
        if blocking < 0:
            return True
        is_dropped[blocking] = True
        neg_gradient[blocking] = 0.0
        _drop(factor, blocking, direction)
    return False


@helper
def _solve(factor: Matrix, right_side: Vector, x: Vector) -> None:
    """Solve R'R x = `right_side`."""
    size = len(x)
    for j in range(size):
        x[j] = right_side[j]
    for j in range(size):
        x[j] /= factor[j, j]
        add_multiple(-x[j], factor[j], x, j + 1, size)
    for j in range(size - 1, -1, -1):
        x[j] = (x[j] - dot(factor[j], x, j + 1, size)) / factor[j, j]


@helper
def _drop(factor: Matrix, dropped: int, row: Vector) -> None:
    """Give a variable the identity's row and column. Givens rotations fold its old row into the rows below."""
    size = len(row)
    for j in range(size):
        row[j] = factor[dropped, j]
        factor[dropped, j] = 0.0
        factor[j, dropped] = 0.0
    factor[dropped, dropped] = 1.0
    for j in range(dropped + 1, size):
        radius = math.hypot(factor[j, j], row[j])
        cosine = factor[j, j] / radius
        sine = row[j] / radius
        upper = factor[j, j:]
        lower = row[j:]
        for k in range(len(lower)):
            upper[k], lower[k] = cosine * upper[k] + sine * lower[k], cosine * lower[k] - sine * upper[k]
