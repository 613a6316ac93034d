"""Randomly pivoted Cholesky: the low-rank approximation K ~ L'L, from the columns of a few well-spread points.

Each pivot is drawn in proportion to its weight times its squared distance from the span of those before it (Chen,
Epperly, Tropp and Webber, arXiv 2207.06503). They are proposed a block at a time, and rejection sampling keeps
that distribution while the work goes into matrix products (Epperly, Tropp and Webber, arXiv 2410.03969).
"""

import numpy as np

from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._spaces.design import qr
from riskmin._spaces.gram.gram import Gram

_N_PROPOSALS = 160
_POINTS_PER_TASK = 2048
# A point counts as in the span once its squared distance from it is below this share of its squared length.
_SPAN_RTOL = 1e-11


class PivotedCholesky:
    """A factor L that grows on demand, to at most `max_rank` rows. Memory is touched only as it grows."""

    def __init__(self, gram: Gram, weights: Vector, max_rank: int, random: "np.random.Generator") -> None:
        self.weights = weights
        self.max_rank = min(max_rank, len(gram))
        self.pivots: Indices = np.empty(0, np.intp)
        self._gram = gram
        self._random = random
        self._rows = np.empty((self.max_rank, len(gram)))
        # The diagonal of K - L'L: each point's squared distance from the span of the pivots.
        self._residual_diagonal = np.maximum(gram.diagonal, 0.0)

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Matrix:
        return self._rows[: self.rank]

    @property
    def error(self) -> float:
        """The weighted trace of K - L'L."""
        return float(self.weights @ self._residual_diagonal)

    def grow(self, rank: int, max_error: float = 0.0, monitor: Monitor | None = None) -> None:
        """Add pivots until there are `rank`, the error is down to `max_error`, or a block ends after the deadline."""
        rank = min(rank, self.max_rank)
        while self.rank < rank and self.error > max_error:
            masses = self.weights * self._residual_diagonal
            proposed = self._random.choice(len(masses), _N_PROPOSALS, p=masses / masses.sum())
            pivots, r_factor = self._accept(proposed, rank - self.rank)
            self._extend(pivots, qr.solve(r_factor, np.eye(len(pivots))))
            if monitor is not None and monitor.expired:
                break

    def _accept(self, proposed: Indices, max_accepted: int) -> tuple[Indices, Matrix]:
        """Return the proposals that rejection sampling accepts, and the upper factor of their residual block."""
        gram = self._gram
        known = self.factor[:, proposed]
        residual = gram.evaluator.block(gram.points[proposed], gram.points[proposed]) - known.T @ known
        diagonal = np.diagonal(residual).copy()
        floors = _SPAN_RTOL * gram.diagonal[proposed]
        self._residual_diagonal[proposed[diagonal <= floors]] = 0.0
        thresholds = np.maximum(self._random.random(len(proposed)) * diagonal, floors)

        rows = np.empty_like(residual)
        accepted: list[int] = []
        for j in range(len(proposed)):
            if diagonal[j] > thresholds[j] and len(accepted) < max_accepted:
                earlier = rows[: len(accepted)]
                row = (residual[j] - earlier[:, j] @ earlier) / np.sqrt(diagonal[j])
                rows[len(accepted)] = row
                diagonal -= row * row
                accepted.append(j)
        return proposed[accepted], np.triu(rows[: len(accepted), accepted])

    def _extend(self, pivots: Indices, whitening: Matrix) -> None:
        """Add the factor's rows for new pivots, given the matrix that whitens their residual block."""
        gram = self._gram
        factor = self.factor
        known = factor[:, pivots].T.copy()
        new_rows = self._rows[self.rank : self.rank + len(pivots)]

        def write(start: int) -> None:
            chunk = slice(start, start + _POINTS_PER_TASK)
            residual = gram.evaluator.block(gram.points[pivots], gram.points[chunk])
            residual -= known @ factor[:, chunk]
            values = whitening @ residual
            new_rows[:, chunk] = values
            self._residual_diagonal[chunk] -= np.einsum("ij,ij->j", values, values)

        if len(pivots):
            gram.workers.share(write, range(0, len(gram), _POINTS_PER_TASK))
        self._residual_diagonal[pivots] = 0.0
        is_outside_span = self._residual_diagonal > _SPAN_RTOL * np.abs(gram.diagonal)
        self._residual_diagonal[~is_outside_span] = 0.0
        self.pivots = np.append(self.pivots, pivots)
