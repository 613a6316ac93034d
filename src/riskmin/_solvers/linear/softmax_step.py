"""The Newton direction of a softmax on many dense features.

It starts with the one factorisation that all classes share. As the fit sharpens, each class's curvature gathers on rows
of its own, and conjugate gradients slow down. Once they have cost more than factorising each class's block would, those
blocks precondition them instead, and are renewed by the same rule.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from riskmin._problem import LinearProblem
from riskmin._runtime.jit import jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Float32, Indices, Matrix, RealMatrix, RealVector, Vector
from riskmin._solvers.linear.joint_hessian import FORCING, JointHessian, products_per_factorisation
from riskmin._solvers.linear.newton_step import Operator, conjugate_gradients
from riskmin._solvers.solution import Limits
from riskmin._spaces.design.qr import MAX_FACTOR_ENTRIES

# A block is estimated from so many rows for each column, drawn by their curvature. It gets more while all the blocks
# cost no more than so many products.
_ROWS_PER_COLUMN = 3
_CHEAP_PRODUCTS = 6


class SoftmaxDirections:
    """The directions of one solve, for a problem that suits a `JointHessian`."""

    def __init__(self, problem: LinearProblem) -> None:
        n_rows, n_columns = problem.space.shape
        n_classes = problem.n_classes
        self._problem = problem
        self._hessian = JointHessian(problem)
        self._inverses: Array | None = None
        cheap_share = _CHEAP_PRODUCTS / products_per_factorisation(problem.space.shape, n_classes, n_rows)
        self._n_sampled = min(n_rows, max(_ROWS_PER_COLUMN * n_columns, int(cheap_share * n_rows)))
        self._patience = products_per_factorisation(problem.space.shape, n_classes, self._n_sampled)
        if n_classes * n_columns**2 > MAX_FACTOR_ENTRIES:
            self._patience = np.inf
        self._n_products = 0

    def direction(self, proba: Matrix, curvature: Matrix, rhs: Matrix, limits: Limits) -> Matrix:
        """Solve Newton's equations at these probabilities. `curvature` is the diagonal of the loss's Hessian."""
        cost = self._problem.cost
        unit = float(cost.max())
        single_proba = np.where(proba > 1e-20, proba, 0.0).astype(np.float32)  # Subnormal numbers are slow.
        single_cost = (cost / unit).astype(np.float32)
        likeliest = proba.argmax(axis=0)

        def weigh(rows: slice, scores: Array) -> None:
            spare = np.zeros((2, scores.shape[1]), np.float32)
            _weigh_scores(single_proba, rows.start, likeliest[rows], single_cost[rows], spare, scores)

        product = self._hessian.product(weigh, unit)

        def hessian(w: Matrix) -> Matrix:
            self._n_products += 1
            return product(w)

        if self._n_products > self._patience:
            self._invert_blocks(curvature)
            self._n_products = 0
        by_class = self._preconditioner(curvature)

        def precondition(values: Matrix) -> Matrix:
            result = by_class(values - values.mean(axis=0))
            return result - result.mean(axis=0)

        return conjugate_gradients(hessian, precondition, rhs, FORCING, limits)

    def _preconditioner(self, curvature: Matrix) -> Operator:
        inverses = self._inverses
        if inverses is None:
            return self._hessian.preconditioner(curvature.sum(axis=1))
        return lambda values: np.matmul(inverses, values[:, :, None])[:, :, 0]

    def _invert_blocks(self, curvature: Matrix) -> None:
        design = self._problem.space
        n_columns = design.shape[1]
        inverses = np.empty((len(curvature), n_columns, n_columns)) if self._inverses is None else self._inverses
        # The floor keeps the intercept of a class with no curvature left from making its block singular.
        diagonal = self._problem.penalty.l2_weights + 1e-13 * self._problem.cost.sum()

        def invert(k: int) -> None:
            rows, weights = _sample_by_weight(curvature[k], self._n_sampled)
            block = design.block(rows) * np.sqrt(weights)[:, None]
            hessian = block.T @ block
            hessian.flat[:: n_columns + 1] += diagonal
            factor, failed = dpotrf(hessian.T, lower=True, clean=True)
            lower = np.diag(1 / np.diagonal(hessian)) if failed else dpotri(factor, lower=True, overwrite_c=True)[0]
            np.add(lower, lower.T, out=inverses[k])
            inverses[k].flat[:: n_columns + 1] /= 2

        design.workers.share(invert, range(len(curvature)))
        self._inverses = inverses


def _sample_by_weight(weights: Vector, n_draws: int) -> tuple[Indices, Vector]:
    """About `n_draws` rows that stand for all, and their weights: the heavy ones, and a systematic sample of others."""
    threshold = weights.sum() / n_draws + 1e-300
    for _ in range(3):
        is_heavy = weights >= threshold
        threshold = max(weights.sum(where=~is_heavy) / max(n_draws - np.count_nonzero(is_heavy), 1), threshold / 3)
    running = np.minimum(weights / threshold, 1.0).cumsum()
    rows = np.flatnonzero(np.diff(np.floor(running + 0.5), prepend=0.0))
    return rows, np.maximum(weights[rows], threshold)


@jit
def _weigh_scores(
    proba: Float32[RealMatrix],
    start: int,
    likeliest: Indices,
    cost: Float32[RealVector],
    spare: Float32[RealMatrix],
    scores: Float32[RealMatrix],
) -> None:
    """Multiply the scores of the rows from `start` on by  cost (diag(p) - p p').  `spare` is two rows of zeros.

    Scores are measured from that of the likeliest class, so that nothing cancels where its probability is near 1.
    """
    n_classes, n_rows = scores.shape
    origin = spare[0]
    mean = spare[1]
    for i in range(n_rows):
        origin[i] = scores[likeliest[i], i]
    for k in range(n_classes):
        for i in range(n_rows):
            lead = item(scores, k * n_rows + i) - item(origin, i)
            put(mean, i, item(mean, i) + item(proba, k * proba.shape[1] + start + i) * lead)
    for k in range(n_classes):
        for i in range(n_rows):
            centred = item(scores, k * n_rows + i) - item(origin, i) - item(mean, i)
            put(scores, k * n_rows + i, item(cost, i) * item(proba, k * proba.shape[1] + start + i) * centred)
