"""Forward selection (orthogonal least squares) of the candidates whose span is nearest to some functions.

It is a pivoted Cholesky factorisation of the candidates' Gram matrix, whose pivot is the one that most lowers the
squared distances. Each round draws a shortlist by that gain and pivots within it, so that most work is matrix products.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._runtime.workers import Workers

# A candidate is dependent once this share of its squared norm is left outside the span.
_DEPENDENT = 1e-10
# A round adds a quarter as many pivots as there are already, within these limits.
_MIN_PIVOTS = 8
_MAX_PIVOTS = 128
_SHORTLISTED_PER_PIVOT = 3
_BAND = 512


class Pivots(NamedTuple):
    candidates: Indices
    #: For each pivot and each function, the fall in its squared distance from the span.
    gains: Matrix


def forward_selection(
    gram: Callable[[Indices, Indices], Matrix], diagonal: Vector, products: Matrix, workers: Workers
) -> Iterator[Pivots]:
    """Yield more and more pivots, until all the other candidates depend on them.

    `gram` gives a block of the candidates' inner products, and `products` has theirs with each function.
    """
    random = np.random.default_rng(0)
    residuals = products.copy()
    outside = diagonal.copy()
    factor: list[Matrix] = []
    while True:
        workers.checkpoint()
        gains = _gains(residuals, outside, _DEPENDENT * diagonal)
        n_wanted = int(np.clip(sum(map(len, factor)) // 4, _MIN_PIVOTS, _MAX_PIVOTS))
        priorities = gains**2 / random.exponential(size=len(gains))
        shortlist = np.argsort(-priorities)[: min(_SHORTLISTED_PER_PIVOT * n_wanted, np.count_nonzero(gains))]
        if not len(shortlist):
            return
        complement = _schur_complement(gram, factor, shortlist, shortlist)
        order, lower = _pivot(complement, residuals[shortlist], _DEPENDENT * diagonal[shortlist], n_wanted)
        if not len(order):
            outside[shortlist] = 0.0
            continue

        chosen = shortlist[order]
        coordinates = solve_triangular(lower, residuals[chosen], lower=True)
        yield Pivots(chosen, coordinates**2)
        bands = np.array_split(np.arange(len(diagonal)), -(-len(diagonal) // _BAND))
        complement = np.hstack(workers.map(functools.partial(_schur_complement, gram, factor, chosen), bands))
        rows = solve_triangular(lower, complement, lower=True, check_finite=False)
        factor.append(rows)
        residuals -= rows.T @ coordinates
        outside -= np.einsum("ij,ij->j", rows, rows)
        outside[chosen] = 0.0


def _gains(residuals: Matrix, outside: Vector, floors: Vector) -> Vector:
    squares = np.einsum("ij,ij->i", residuals, residuals)
    return np.divide(squares, outside, out=np.zeros(len(outside)), where=outside > floors)


def _schur_complement(
    gram: Callable[[Indices, Indices], Matrix], factor: list[Matrix], rows: Indices, columns: Indices
) -> Matrix:
    block = gram(rows, columns)
    for part in factor:
        block -= part[:, rows].T @ part[:, columns]
    return block


def _pivot(gram: Matrix, residuals: Matrix, floors: Vector, n_wanted: int) -> tuple[list[int], Matrix]:
    """The best pivots of a small matrix in turn, and their Cholesky factor. It changes the `residuals`."""
    outside = gram.diagonal().copy()
    rows = np.zeros((n_wanted, len(gram)))
    order: list[int] = []
    for step in range(n_wanted):
        gains = _gains(residuals, outside, floors)
        best = int(gains.argmax())
        if not gains[best] > 0:
            break
        length = np.sqrt(outside[best])
        rows[step] = (gram[best] - rows[:step, best] @ rows[:step]) / length
        residuals -= np.outer(rows[step], residuals[best] / length)
        outside -= rows[step] ** 2
        outside[best] = 0.0
        order.append(best)
    return order, rows[: len(order), order].T
