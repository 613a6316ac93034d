"""Moving the centres of a Gaussian expansion so that it fits some scores better, by stochastic variable projection.

Each step solves for the coefficients on a batch of rows, and moves the centres down the gradient at that solution. A
step on the coefficients as well would hardly progress, as neighbouring Gaussians are nearly dependent.
"""

import functools
from typing import NamedTuple

import numpy as np

from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.reduced_set.ridge import solve_with_ridge

_ROWS_PER_CENTRE = 4
_MIN_BATCH = 512
_RIDGE = 3e-6
# Adam's settings, with one second moment for each centre. The step is in units of the kernel's width.
_STEP = 0.35
_MOMENTUM = 0.65
_SMOOTHING = 0.98
_N_WARM_UP_STEPS = 5
# Smaller kernel values would be subnormal once they are squared, which is slow.
_MIN_EXPONENT = -40.0


class _HalfBatch(NamedTuple):
    """One thread's rows of a batch, as (x, -|x|^2, 1), with their kernel values and their normal equations."""

    rows: Array
    targets: Array
    values: Array
    gram: Array
    right: Array


def moves_of_centres(
    centres: Matrix, X: Matrix, targets: Matrix, shares: Vector, is_free: Array, n_steps: int, workers: Workers
) -> Matrix:
    """The change in each centre of the kernel exp(-|x - z|^2), in the coordinates that are `is_free`.

    Rows are drawn by their `shares`. The work is in float32, so the rows must be centred.
    """
    rows = np.column_stack([X, -np.einsum("ij,ij->i", X, X), np.ones(len(X))]).astype(np.float32)
    targets = (targets / np.abs(targets).max()).astype(np.float32)
    start = centres.astype(np.float32)
    moves, mean, square = np.zeros_like(start), np.zeros_like(start), np.zeros((len(start), 1), np.float32)
    half_batch = max(_ROWS_PER_CENTRE * len(centres), _MIN_BATCH) // 2
    random = np.random.default_rng(0)
    counts = random.multinomial(n_steps * 2 * half_batch, shares)
    batches = random.permutation(np.repeat(np.arange(len(X)), counts)).reshape(n_steps, 2, half_batch)

    for step, halves in enumerate(batches, 1):
        gradient = _gradient(start + moves, rows, targets, halves, workers) * is_free
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _SMOOTHING) * (np.square(gradient).sum(axis=1, keepdims=True) - square)
        schedule = min(1, step / _N_WARM_UP_STEPS, 2 * (n_steps + 1 - step) / n_steps)
        length = _STEP * schedule * (1 - _SMOOTHING**step) ** 0.5 / (1 - _MOMENTUM**step)
        moves -= length * mean / np.sqrt(square + 1e-30)
    return moves.astype(np.float64)


def _gradient(centres: Array, rows: Array, targets: Array, halves: Array, workers: Workers) -> Array:
    """That of the batch's least squared error, but for a constant factor."""
    columns = np.column_stack([2 * centres, np.ones(len(centres), np.float32), -np.square(centres).sum(axis=1)])
    first, second = workers.map(functools.partial(_evaluate, columns, rows, targets), list(halves))
    coef = solve_with_ridge(first.gram + second.gram, first.right + second.right, _RIDGE)
    sums = np.add(*workers.map(functools.partial(_weighted_sums, coef), [first, second]))
    return sums[:, :-2] - sums[:, -1:] * centres


def _evaluate(columns: Array, rows: Array, targets: Array, drawn: Array) -> _HalfBatch:
    rows = rows[drawn]
    targets = targets[drawn]
    values = rows @ columns.T
    np.exp(values.clip(_MIN_EXPONENT, 0, out=values), out=values)
    return _HalfBatch(rows, targets, values, values.T @ values, values.T @ targets)


def _weighted_sums(coef: Array, part: _HalfBatch) -> Array:
    """For each centre, the sum of the rows times their kernel values, their residuals and its coefficients."""
    residuals = part.values @ coef - part.targets
    if coef.shape[1] == 1:
        return coef * (part.values.T @ (part.rows * residuals))
    return (part.values * (residuals @ coef.T)).T @ part.rows
