"""Newton's equations for many outputs on one dense design, solved together by conjugate gradients.

Output k's own block of the Hessian is  A' diag(curvature[k]) A + diag(l2_weights).  Factorising every block at every
step would take most of the time. Instead, all outputs go through one float32 matrix product, and one eigendecomposition
preconditions them all, as if each one's curvature were spread over the rows like the costs.
"""

import operator
from collections.abc import Callable

import numpy as np
from scipy import linalg

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._solvers.linear.least_norm import WEAK_PENALTY
from riskmin._solvers.linear.newton_step import Operator, max_factor_order
from riskmin._spaces.design import DenseDesign
from riskmin._spaces.design.design import fold, row_blocks

#: The relative error to which conjugate gradients solve for a step.
FORCING = 0.2

# With fewer multiplications than this in all the outputs' blocks, a step that factorises them takes milliseconds.
_MIN_BLOCK_WORK = 2e8
_BLOCK_ROWS = 256


def products_per_factorisation(shape: tuple[int, int], n_outputs: int, n_rows_each: float) -> float:
    """The joint products on a design of this shape that take as long as factorising each block on so many rows."""
    n_rows, n_columns = shape
    block_flops = n_columns**2 * (n_rows_each + 2 * n_columns) + 400 * n_rows + 5e6
    # With few outputs, a product waits on memory.
    return n_outputs * block_flops / (2 * (n_outputs + 20) * n_rows * n_columns)


class JointHessian:
    """Products with the Hessian of a problem that `suits`, and a preconditioner for it."""

    def __init__(self, problem: LinearProblem) -> None:
        design = problem.space
        assert isinstance(design, DenseDesign)
        self._workers = design.workers
        self._matrix = design.matrix.astype(np.float32)
        self._blocks = row_blocks(*design.shape, min_rows=_BLOCK_ROWS)
        self._l2_weights = problem.penalty.l2_weights
        self._total_cost = float(problem.cost.sum())
        self._shares = problem.cost / self._total_cost
        self._design = design
        self._eigen: tuple[float, Vector, Array] | None = None

    @staticmethod
    def suits(problem: LinearProblem, n_outputs: int) -> bool:
        """Whether the blocks are costly, and the penalty is strong enough for float32 to resolve it."""
        design = problem.space
        n_rows, n_columns = design.shape
        l2_weights = problem.penalty.l2_weights
        if not isinstance(design, DenseDesign) or n_outputs < 3 or not problem.penalty.is_smooth:
            return False
        if n_outputs * n_columns**2 * (n_rows + n_columns) < _MIN_BLOCK_WORK:
            return False
        is_strong = l2_weights[int(problem.intercept) :].min() > WEAK_PENALTY * problem.cost.sum()
        return bool(is_strong and n_columns <= min(2 * max_factor_order(design, l2_weights), 4 * n_rows))

    def product(self, weigh: Callable[[slice, Array], None], unit: float) -> Operator:
        """The Hessian as an operator. `weigh(rows, scores)` multiplies scores by the loss's Hessian over `unit`."""

        def times(w: Matrix) -> Matrix:
            scale = np.abs(w).max(initial=1e-300)
            single = (w / scale).astype(np.float32)

            def term(rows: slice) -> Array:
                block = self._matrix[rows]
                scores = single @ block.T
                weigh(rows, scores)
                return scores @ block

            product = fold(term, operator.iadd, self._blocks, self._workers, max_tasks=4)
            return product.astype(np.float64) * (scale * unit) + self._l2_weights * w

        return times

    def preconditioner(self, total_curvatures: Vector) -> Operator:
        """The inverse of each output's block, were its total curvature spread like the costs."""
        if self._eigen is None:
            # These vectors make both the Gram matrix and a typical block diagonal, and so every other block too.
            gram = self._design.gram(self._shares)
            typical = max(float(total_curvatures.mean()), WEAK_PENALTY * self._total_cost)
            values, vectors = linalg.eigh(gram, typical * gram + np.diag(self._l2_weights), check_finite=False)
            self._eigen = typical, np.clip(typical * values, 0.0, 1.0), vectors
        typical, loss_shares, vectors = self._eigen
        ratios = np.maximum(total_curvatures / typical, 1e-6)[:, None]
        diagonals = 1 - loss_shares + ratios * loss_shares
        return lambda values: (values @ vectors / diagonals) @ vectors.T
