"""The exact leave-one-out residuals of ridge regression, for many penalties from one decomposition.

Left out, a row's residual is its residual in the whole fit over 1 - H_ii, where H is the hat matrix. In a suitable
orthonormal basis U of the weighted rows' space, I - H = U diag(k) U', where k is the share of each direction that the
penalty keeps from being fitted. Directions outside the design's span have k = 1.
"""

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._spaces.design import Basis, qr
from riskmin._spaces.design.design import row_blocks

# A leverage is near 1 within this distance.
_NEAR_ONE = 1e-5
# The greatest condition number of the rows' inner products, plus the penalty, whose eigenvectors are trusted.
_MAX_CONDITION = 1e9


def leave_one_out_residuals(problem: LinearProblem, alphas: Vector) -> Array:
    """The residuals by penalty, target and row, for the objectives  sum_i cost_i residual_i^2 + alpha |c|^2."""
    n_rows, n_columns = problem.space.shape
    if n_columns > n_rows:
        residuals, condition = _by_rows(problem, alphas)
        if condition < _MAX_CONDITION or n_rows * n_columns > qr.MAX_FACTOR_ENTRIES:
            return residuals
    return _by_columns(problem, alphas)


def _by_columns(problem: LinearProblem, alphas: Vector) -> Array:
    """From the R factor, whose accuracy does not depend on the features' units."""
    design = problem.space
    basis = Basis.of(design, problem.scaling, problem.cost)
    rank = len(basis.independent)
    r_inverse = qr.solve(basis.r_factor, np.eye(rank)).T
    _, norms, rotation = np.linalg.svd(basis.norm_factor() @ r_inverse)
    with np.errstate(divide="ignore", over="ignore"):
        eigenvalues = 1 / np.square(np.pad(norms, (0, rank - len(norms))))  # An intercept's is infinite.
    kept = alphas[:, None] / (eigenvalues + alphas[:, None])
    directions = np.zeros((rank, design.shape[1]))
    directions[:, basis.independent] = rotation @ r_inverse.T
    coordinates = design.transposed_times(problem.cost * problem.y) @ directions.T
    out = np.empty((len(alphas), *problem.y.shape))
    # These are the residuals with no penalty, and 1 - H_ii with none.
    unpenalised = np.empty(problem.y.shape)
    outside = np.empty(design.shape[0])

    def write(rows: slice | Indices, scores: Matrix, residuals: Matrix) -> None:
        denominators = np.maximum(outside[rows] + kept @ np.square(scores) * problem.cost[rows], 1e-300)
        out[:, :, rows] = (residuals + _scaled(kept, coordinates) @ scores) / denominators[:, None, :]

    def write_block(rows: slice) -> None:
        scores = directions @ design.block(rows).T
        outside[rows] = np.maximum(1 - np.square(scores).sum(axis=0) * problem.cost[rows], 0.0)
        unpenalised[:, rows] = problem.y[:, rows] - coordinates @ scores
        write(rows, scores, unpenalised[:, rows])

    design.for_each_block(write_block)

    # A leverage near 1 leaves both to cancellation. I - H is a projection, so its row gives them again as products.
    levered = np.flatnonzero(outside < _NEAR_ONE)
    for batch in row_blocks(len(levered), design.shape[0], min_rows=16):
        rows = levered[batch]
        scores = directions @ design.block(rows).T
        projections = -design.times(scores.T @ directions)
        projections[np.arange(len(rows)), rows] += 1 / problem.cost[rows]
        outside[rows] = np.square(projections) @ problem.cost * problem.cost[rows]
        write(rows, scores, (unpenalised * problem.cost) @ projections.T)
    return out


def _by_rows(problem: LinearProblem, alphas: Vector) -> tuple[Array, float]:
    """From the eigenvectors of the rows' inner products, with the condition number that limits their accuracy."""
    roots = np.sqrt(problem.cost)
    scales = problem.scaling.scale
    unit = scales.max(initial=1e-300)
    weights = np.pad(np.square(scales / unit), (problem.scaling.first_feature, 0))
    products = problem.space.row_gram(weights) * roots * roots[:, None]
    if problem.intercept:  # Its direction is projected out, and then given the one negative eigenvalue.
        ones = roots / np.linalg.norm(roots)
        products -= np.outer(ones, ones @ products)
        products -= np.outer(products @ ones + (np.trace(products) / len(ones) or 1.0) * ones, ones)
    eigenvalues, vectors = np.linalg.eigh(products)
    first = int(problem.intercept)
    vectors = vectors[:, first:].T
    alphas = alphas[:, None] / unit / unit
    kept = alphas / (np.maximum(eigenvalues[first:], 0.0) + alphas)
    residuals = _scaled(kept, roots * problem.y @ vectors.T) @ vectors / roots
    condition = eigenvalues[-1] / (max(eigenvalues[first], 0.0) + alphas.min())
    return residuals / (kept @ np.square(vectors))[:, None, :], condition


def _scaled(kept: Matrix, coordinates: Matrix) -> Array:
    """Each target's coordinates, times the shares that each penalty keeps."""
    return kept[:, None, :] * coordinates
