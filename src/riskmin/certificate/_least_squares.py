"""The certificate of a least-squares fit."""

import numpy as np

from riskmin._linear_problem import LeastSquares
from riskmin._typing import EPS, Matrix
from riskmin.certificate._record import Certificate


def certify_least_squares(problem: LeastSquares, w: Matrix, tol: float) -> list[Certificate]:
    """One for each target. The violation is the largest |x_j . residual - alpha w_j| / (|x_j| |y|).

    A penalty counts in |x_j|, as the extra row that it amounts to.
    """
    design, frame, weights, lengths = problem.design, problem.frame, problem.weights, problem.lengths
    residuals = problem.targets - design.times(w)
    gradients = design.transposed_times(weights * residuals) - problem.penalty * w
    objectives = np.square(residuals) @ weights + (problem.penalty * w * w).sum(axis=1)
    sizes = np.sqrt(np.square(problem.targets) @ weights)[:, None]
    sizes[sizes == 0] = 1.0
    breaches = np.abs(gradients) / np.sqrt(lengths**2 + problem.penalty) / sizes

    # Rounding enters through the scores, and through the digits that a column's offset took from it.
    in_scores = np.minimum(32 * EPS * (1 + np.abs(w) @ lengths[:, None] / sizes), 1e-3)
    offsets = np.concatenate([np.zeros(frame.first), np.abs(frame.origin / frame.scale)])
    # Beside a small residual, a gradient that is small only beside y can hide a far better fit.
    left = np.sqrt(objectives)[:, None] / sizes
    aim = np.where(left <= tol, tol, tol * np.minimum(1e3 * left, 1.0))
    met = (breaches <= aim + in_scores + 2 * EPS * offsets * np.sqrt(weights.sum()) / lengths).all(axis=1)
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
