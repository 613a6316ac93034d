"""The R factor of a QR factorisation: upper triangular, with R'R = A' diag(weights) A.

It is all that least squares needs to know of A, and the factors of several sets of rows merge.
"""

import numpy as np

from riskmin._runtime.lazy_scipy import lapack
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._spaces.design.design import Design

#: The most entries of an R factor that is made without the user's asking for it.
MAX_FACTOR_ENTRIES = 3e7


def of_rows(rows: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def merge(first: Matrix, second: Matrix) -> Matrix:
    """The R factor of two sets of rows, each given as its own R factor or as the rows themselves."""
    return of_rows(np.vstack([first, second]))


def by_householder(design: Design, weights: Vector) -> Matrix:
    """The R factor by Householder reflections, a block at a time, which is accurate at any condition number.

    With fewer rows than columns, it has only as many rows as the design.
    """

    def term(rows: slice) -> Matrix:
        return of_rows(design.weighted_block(rows, weights))

    n_columns = design.shape[1]
    return design.fold(term, merge, min_rows=min(16 * n_columns, max(2 * n_columns, 2048)))


def by_cholesky(gram: Matrix, max_condition: float) -> Matrix | None:
    """The R factor from the Gram matrix, or None if its condition number is above `max_condition`.

    This is several times quicker than `by_householder`, but its error grows with the square of the condition number.
    """
    try:
        r_factor: Array = np.linalg.cholesky(gram).T
    except np.linalg.LinAlgError:
        return None
    return r_factor if condition(r_factor, np.sqrt(np.diagonal(gram))) <= max_condition else None


def max_cholesky_condition(n_columns: int) -> float:
    """The condition number up to which `by_cholesky` is as useful as `by_householder`.

    `condition` estimates it in the 1-norm, which overstates it by up to the number of columns.
    """
    return 1e3 * max(n_columns, 10)


def condition(r_factor: Matrix, norms: Vector | None = None) -> float:
    """An estimate of the condition number once the columns are divided by `norms`, by default their largest entries."""
    if not len(r_factor):
        return 1.0
    if norms is None:
        norms = np.abs(r_factor).max(axis=0)
    reciprocal, _ = lapack.dtrcon(r_factor / norms)
    return 1 / float(reciprocal) if reciprocal > 1e-300 else np.inf


def solve(r_factor: Matrix, values: Array, *, transposed: bool = False) -> Array:
    """Solve R x = values, or R' x = values, along the last axis."""
    if not values.size:
        return values.copy()
    solution, _ = lapack.dtrtrs(r_factor, values.T, trans=int(transposed))
    return solution.T


def solve_normal(r_factor: Matrix, values: Array) -> Array:
    """Solve the normal equations R'R x = values, along the last axis."""
    return solve(r_factor, solve(r_factor, values, transposed=True))
