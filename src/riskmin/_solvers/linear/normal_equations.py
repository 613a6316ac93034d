"""Ridge regression by the Cholesky factor of a penalised Gram matrix: that of the columns or, if fewer, of the rows.

The penalty makes the matrix definite, so the rank of the design is never found, which would take most of the time. A
Gram matrix squares the condition number. Iterative refinement makes up for that, where it is sure to converge.
"""

import operator

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dpocon, dpotrf

from riskmin._problem import LinearProblem
from riskmin._runtime.types import EPS, Matrix, Vector
from riskmin._runtime.vectors import two_sum
from riskmin._solvers.linear.refinement import RefinedFit, accurate_gradient, solve_directly
from riskmin._spaces.design import Basis, SparseDesign, qr
from riskmin._spaces.design.design import fold, row_blocks
from riskmin.certificate._least_squares import ridge_weights

# A design with no more columns, or a wide one with no more rows^2 * columns, takes about a millisecond by any method.
_FEW_COLUMNS = 128
_FEW_PRODUCTS = 10**6
_MAX_ROWS = 2048
# The largest factor by which a step of refinement may shrink the error, and the steps that this takes.
_MAX_CONTRACTION = 1e-2
_MAX_ITER = 8


def gram_of(problem: LinearProblem, *, may_be_tall: bool) -> "RowGram | ColumnGram | None":
    """The smaller Gram matrix of a design, if it would save time."""
    n_rows, n_columns = problem.space.shape
    if n_rows >= n_columns:
        return ColumnGram(problem) if may_be_tall and n_columns > _FEW_COLUMNS else None
    is_worthwhile = 2 < n_rows <= _MAX_ROWS and n_rows**2 * n_columns > _FEW_PRODUCTS
    return RowGram(problem) if is_worthwhile and not isinstance(problem.space, SparseDesign) else None


class ColumnGram:
    """A'QA, for the design A and the weights Q."""

    def __init__(self, problem: LinearProblem) -> None:
        self._gram = problem.space.gram(problem.cost)

    def solve(self, problem: LinearProblem) -> RefinedFit:
        """Return the fit. Raise `LinAlgError` if the penalised matrix is too ill-conditioned."""
        n_columns = len(self._gram)
        alphas = ridge_weights(problem.penalty)
        if alphas.max() > 1e100:  # On features of tiny units, it may have been capped.
            raise linalg.LinAlgError("The penalty is out of range.")
        penalised = self._gram + np.diag(alphas)
        r_factor = qr.by_cholesky(penalised, qr.max_cholesky_condition(n_columns))
        if r_factor is None:
            raise linalg.LinAlgError("The penalised Gram matrix is too ill-conditioned.")
        return solve_directly(problem, Basis.of_all(problem.scaling, r_factor), is_penalised=True)


class RowGram:
    """Z Z', where Z holds the weighted features in their own units, centred beside an intercept.

    The coefficients are  Z' (Z Z' + alpha I)^-1 y,  and the Woodbury identity gives the steps of refinement.
    """

    def __init__(self, problem: LinearProblem) -> None:
        design = problem.space
        scaling = problem.scaling
        self._roots = np.sqrt(problem.cost)
        self._shares = problem.cost / problem.cost.sum()
        rows = self._rows = np.empty((design.shape[0], len(scaling.scale)))

        def write(block: slice) -> None:
            np.multiply(design.block(block)[:, scaling.first_feature :], scaling.scale, out=rows[block])

        def term(columns: slice) -> Matrix:
            with np.errstate(all="ignore"):
                part = rows[:, columns]
                part -= self._means[columns]
                if not has_unit_costs:
                    part *= self._roots[:, None]
                return part @ part.T

        design.for_each_block(write)
        has_unit_costs = bool((problem.cost == 1).all())
        blocks = row_blocks(rows.shape[1], len(rows), min_rows=max(rows.shape[1] // 4 + 1, 2 * 10**7 // len(rows) ** 2))
        with np.errstate(all="ignore"):
            self._means = self._shares @ rows if scaling.intercept else np.zeros(rows.shape[1])
            self._gram = fold(term, operator.iadd, blocks, design.workers, max_tasks=4)
            if scaling.intercept:  # Centring leaves a null vector, whose eigenvalue changes no answer.
                self._gram += np.outer(np.trace(self._gram) / len(rows) * self._shares / self._roots, self._roots)
            self._norm = float(np.abs(self._gram).sum(axis=0).max())

    def solve(self, problem: LinearProblem) -> RefinedFit:
        """Return the fit. Raise `LinAlgError` if the penalty is too small for refinement to converge."""
        alpha = problem.penalty.l2 / 2
        scale = problem.scaling.scale
        first = problem.scaling.first_feature
        if not (1e-200 < self._norm < 1e200 and alpha < 1e200):
            raise linalg.LinAlgError("The Gram matrix or the penalty is out of range.")
        shifted = self._gram.copy()
        shifted.flat[:: len(shifted) + 1] += alpha
        factor, has_failed = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
        inverse_condition = 0.0 if has_failed else dpocon(factor, self._norm + alpha, uplo="L")[0]
        # A step divides a difference of terms as large as the Gram matrix by alpha.
        contraction = 10 * EPS * (1 + self._norm / alpha) / max(inverse_condition, EPS**2) ** 0.5
        if contraction > _MAX_CONTRACTION:
            raise linalg.LinAlgError("The penalty is too small for refinement to converge.")

        def from_duals(targets: Matrix) -> Matrix:
            return linalg.cho_solve((factor, True), targets.T, check_finite=False).T @ self._rows

        def on_design(at_means: Vector, slopes: Matrix) -> Matrix:
            return np.hstack([(at_means - slopes @ self._means)[:, None][:, :first], slopes * scale])

        mean_targets = problem.y @ self._shares if first else np.zeros(len(problem.y))
        w = on_design(mean_targets, from_duals((problem.y - mean_targets[:, None]) * self._roots))
        n_iter = 0
        while n_iter < _MAX_ITER:
            n_iter += 1
            sums = accurate_gradient(problem, w)
            objectives = sums.loss_sums + np.array([problem.penalty.value(row) for row in w])
            neg_gradient = sums.high + sums.low - ridge_weights(problem.penalty) * w
            residual_sums = neg_gradient[:, :first].sum(axis=1)
            centred = neg_gradient[:, first:] * scale - residual_sums[:, None] * self._means
            slope_steps = (centred - from_duals(centred @ self._rows.T)) / alpha
            step = on_design(residual_sums / problem.cost.sum(), slope_steps)
            w, remainder = two_sum(w, step)
            if (contraction * np.abs(slope_steps).max(axis=1) <= EPS * np.abs(w[:, first:] / scale).max(axis=1)).all():
                break

        gains = np.abs((neg_gradient * step).sum(axis=1))
        return RefinedFit(w, remainder, sums.loss_sums, objectives - gains * (1 + contraction), n_iter)
