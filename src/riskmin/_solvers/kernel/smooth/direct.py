"""Kernel ridge regression with an intercept, by one Cholesky factorisation that serves all targets."""

import numpy as np

from riskmin._runtime.cholesky import solve_in_place
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._spaces.gram import Gram

# The intercept absorbs a constant that is added to the kernel. This one keeps the factor clear of subnormal numbers.
_OFFSET = 2.0**-10


def solve_ridge(gram: Gram, noise: Vector, y: Matrix, dtype: type) -> tuple[Matrix, Vector]:
    """For each row of y, minimise  sum_i (y_i - f(x_i) - b)^2 / noise_i + |f|^2.  Return the coefficients and each b.

    It works in the precision of `dtype`, or in float64 if that is too low.
    """
    matrix = gram.block(np.arange(len(gram)), dtype)
    solved: Array = np.ones((len(y) + 1, len(gram)), dtype)
    solved[1:] = y
    try:
        solve_with_noise(matrix, noise, solved)
    except np.linalg.LinAlgError:
        if dtype == np.float64:
            raise
        return solve_ridge(gram, noise, y, np.float64)
    solved = solved.astype(np.float64, copy=False)
    intercepts = solved[1:].sum(axis=1) / solved[0].sum()
    return solved[1:] - np.outer(intercepts, solved[0]), intercepts


def solve_with_noise(matrix: Array, noise: Vector, values: Array) -> None:
    """`solve_in_place` for a kernel matrix plus a diagonal, in a model that has an intercept."""
    matrix += _OFFSET
    matrix.ravel()[:: matrix.shape[1] + 1] += noise.astype(matrix.dtype)
    solve_in_place(matrix, values)
