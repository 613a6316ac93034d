"""Ridge regression with more features than rows, from the Gram matrix of the rows.

Let Z hold the weighted features in their own units, centred beside an intercept. The coefficients are then
Z' (Z Z' + alpha I)^-1 y,  and one step of refinement, by the Woodbury identity, makes their last digits right. That
squares the condition number, so it serves only rows that are plainly independent and a penalty that is not tiny.
"""

import operator

import numpy as np
from scipy import linalg

from riskmin._problem import LinearProblem
from riskmin._runtime.types import EPS, Matrix, Vector
from riskmin._runtime.vectors import two_sum
from riskmin._solvers.linear.refinement import RefinedFit, accurate_gradient
from riskmin._spaces.design import SparseDesign
from riskmin._spaces.design.design import fold, row_blocks
from riskmin.certificate._least_squares import ridge_weights

# The most that the largest eigenvalue of Z Z' may be, over the least that is not 0, and over alpha.
_MAX_CONDITION = 1e5
_MAX_OVER_PENALTY = 1e7
_MAX_ROWS = 2048


class RowGram:
    """Z Z' and its eigenvalues, for a problem that `suits`."""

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
        self._means = self._shares @ rows if scaling.intercept else np.zeros(rows.shape[1])
        blocks = row_blocks(rows.shape[1], len(rows), min_rows=max(rows.shape[1] // 4 + 1, 2 * 10**7 // len(rows) ** 2))
        with np.errstate(all="ignore"):
            self._gram = fold(term, operator.iadd, blocks, design.workers, max_tasks=4)
        is_in_range = 1e-200 < np.trace(self._gram) < 1e200
        values = np.linalg.eigvalsh(self._gram) if is_in_range else np.zeros(len(rows))
        # Centring makes one of them 0.
        self._eigenvalues = values[scaling.first_feature :][::-1]

    @staticmethod
    def suits(problem: LinearProblem) -> bool:
        """Whether the design is dense and wide, and so large that its R factor would take more than a millisecond."""
        n_rows, n_columns = problem.space.shape
        is_wide = 2 < n_rows <= min(n_columns - 2, _MAX_ROWS) and n_rows**2 * n_columns > 10**5
        return is_wide and not isinstance(problem.space, SparseDesign)

    def is_accurate(self, alpha: float) -> bool:
        """Whether it can solve for this penalty, and knows the singular values, to nearly all digits."""
        largest = self._eigenvalues[0]
        return bool(0 < largest < _MAX_CONDITION * self._eigenvalues[-1] and largest < _MAX_OVER_PENALTY * alpha)

    def singular_values(self) -> Vector:
        """Those of Z that are not 0, the largest first."""
        return np.sqrt(self._eigenvalues)

    def solve(self, problem: LinearProblem) -> RefinedFit:
        alpha = problem.penalty.l2 / 2
        scale = problem.scaling.scale
        first = problem.scaling.first_feature
        shifted = self._gram + np.diag(np.full(len(self._gram), alpha))
        factor = linalg.cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)

        def from_duals(targets: Matrix) -> Matrix:
            return linalg.cho_solve(factor, targets.T, check_finite=False).T @ self._rows

        def on_design(at_means: Vector, slopes: Matrix) -> Matrix:
            return np.hstack([(at_means - slopes @ self._means)[:, None][:, :first], slopes * scale])

        mean_targets = problem.y @ self._shares if first else np.zeros(len(problem.y))
        w = on_design(mean_targets, from_duals((problem.y - mean_targets[:, None]) * self._roots))

        sums = accurate_gradient(problem, w)
        neg_gradient = sums.high + sums.low - ridge_weights(problem.penalty) * w
        residual_sums = neg_gradient[:, :first].sum(axis=1)
        centred = neg_gradient[:, first:] * scale - residual_sums[:, None] * self._means
        step = on_design(residual_sums / problem.cost.sum(), (centred - from_duals(centred @ self._rows.T)) / alpha)

        gains = np.abs((neg_gradient * step).sum(axis=1))
        objectives = sums.loss_sums + np.array([problem.penalty.value(row) for row in w])
        contraction = 100 * EPS * (1 + self._eigenvalues[0] / alpha)
        w, remainder = two_sum(w, step)
        return RefinedFit(w, remainder, sums.loss_sums, objectives - gains * (1 + contraction), n_iter=1)
