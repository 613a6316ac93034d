"""The certificate of a least-squares fit."""

from typing import NamedTuple

import numpy as np

from riskmin._design import Frame
from riskmin._linear_problem import LeastSquares
from riskmin._typing import EPS, Matrix, Vector
from riskmin.certificate._record import Certificate


class ResidualSums(NamedTuple):
    """A'Q r, r'Q r and y'Q y for each target; the diagonal of A'Q A; and the total weight. They add over rows."""

    pulls: Matrix
    of_residuals: Vector
    of_targets: Vector
    of_columns: Vector
    weight: float

    @classmethod
    def of(cls, problem: LeastSquares, w: Matrix) -> "ResidualSums":
        residuals, weights = problem.targets - problem.design.times(w), problem.weights
        squares = np.square(residuals) @ weights, np.square(problem.targets) @ weights, np.square(problem.lengths)
        return cls(problem.design.transposed_times(weights * residuals), *squares, float(weights.sum()))


def certify_least_squares(problem: LeastSquares, w: Matrix, tol: float) -> list[Certificate]:
    return certify_residuals(ResidualSums.of(problem, w), problem.frame, problem.penalty, w, tol)


def certify_residuals(sums: ResidualSums, frame: Frame, penalty: Vector, w: Matrix, tol: float) -> list[Certificate]:
    """One for each target. The violation is the largest |x_j . residual - alpha w_j| / (|x_j| |y|).

    A penalty counts in |x_j|, as the extra row that it amounts to.
    """
    gradients, lengths = sums.pulls - penalty * w, np.sqrt(sums.of_columns)
    objectives = sums.of_residuals + (penalty * w * w).sum(axis=1)
    sizes = np.sqrt(sums.of_targets)[:, None]
    sizes[sizes == 0] = 1.0
    breaches = np.abs(gradients) / np.sqrt(lengths**2 + penalty) / sizes

    # Rounding enters through the scores, and through the digits that a column's offset took from it.
    in_scores = np.minimum(32 * EPS * (1 + np.abs(w) @ lengths[:, None] / sizes), 1e-3)
    offsets = np.concatenate([np.zeros(frame.first), np.abs(frame.origin / frame.scale)])
    # Beside a small residual, a gradient that is small only beside y can hide a far better fit.
    left = np.sqrt(objectives)[:, None] / sizes
    aim = np.where(left <= tol, tol, tol * np.minimum(1e3 * left, 1.0))
    met = (breaches <= aim + in_scores + 2 * EPS * offsets * np.sqrt(sums.weight) / lengths).all(axis=1)
    return [
        Certificate(
            kind="residual",
            objective=float(objective),
            lower_bound=None,
            gap=None,
            violation=float(breach.max(initial=0.0)),
            converged=bool(converged),
        )
        for objective, breach, converged in zip(objectives, breaches, met, strict=True)
    ]
