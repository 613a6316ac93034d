"""Decision functions. Each gives a column of scores for each of its intercepts, for rows that have been checked."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from riskmin._fit.multiclass import class_pairs, output_numbers, pair_numbers
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import count_rows, take
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.columns import dense_rows
from riskmin._spaces.design.design import row_blocks
from riskmin._spaces.gram import (
    PROFILED,
    Expansion,
    KernelEvaluator,
    RowScorer,
    bind_kept,
    bind_on_gpu,
    product,
    query_batches,
    stays_sparse,
)
from riskmin.kernels import Linear
from riskmin.kernels._geometry import dots
from riskmin.rkhs import Function

# Scores of up to so many multiplications are computed with no threads, whose setting up would take longer.
_FEW_PRODUCTS = 3 * 10**5
_FEW_BLAS_PRODUCTS = 10**5
# So many rows are always quicker one at a time than in a sweep, whose lanes they would leave empty.
_FEW_ROWS = 3


@dataclass
class LinearPredictor:
    """X @ coef.T + intercepts.

    The `shifted` features are measured from an `origin`, so that a large offset costs the scores no digits. The
    `remainder` is the part of the score at that origin which the intercept has no digits for.
    """

    coef: Rows
    intercepts: Vector
    shifted: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    origin: Vector = field(default_factory=lambda: np.empty(0))
    remainder: Vector | float = 0.0
    uses_blas = True

    @classmethod
    def about(cls, origin: Vector, coef: Matrix, intercepts: Vector, at_origin: Vector) -> Self:
        """The predictor whose scores at `origin`, which has an entry for every feature, are exactly `at_origin`."""
        shifted = np.flatnonzero(origin)
        predictor = cls(coef, intercepts, shifted, origin[shifted])
        predictor.remainder = at_origin - predictor._rounded_scores_at_origin()
        return predictor

    def batches(self, X: Rows, workers: Workers) -> Iterator[Matrix]:
        for batch in query_batches(X, len(self.intercepts), stays_sparse=True):
            yield self.scores(batch)

    def scores_if_few(self, X: Rows) -> Matrix | None:
        """The scores, if they are so little work that they need neither threads nor batches."""
        return self.scores(X) if X.shape[0] * self.coef.size <= _FEW_BLAS_PRODUCTS else None

    def scores(self, X: Rows) -> Matrix:
        """Dense rows may be float32, and in any order. They are never copied whole."""
        if X.dtype == np.float64 and not len(self.shifted):
            return dots(X, self.coef) + (self.intercepts + self.remainder)

        unshifted = self.coef.copy()
        unshifted[:, self.shifted] = 0.0
        scores = np.empty((X.shape[0], len(self.coef)))
        dense_width = len(self.shifted) if is_sparse(X) else X.shape[1]
        for rows in row_blocks(X.shape[0], dense_width // 8, min_rows=16):
            block = X[rows]
            scores[rows] = block @ unshifted.T
            if len(self.shifted):
                centred = dense_rows(block[:, self.shifted], slice(None)) - self.origin
                scores[rows] += centred @ self.coef[:, self.shifted].T
        return scores + self.scores_at_origin()

    def scores_at_origin(self) -> Vector:
        return self._rounded_scores_at_origin() + self.remainder

    def functions(self, sign: float) -> list[Function]:
        """Each output without its intercept, times `sign`, as a member of the linear kernel's space."""
        return [Function(Linear(), self.coef[row : row + 1] * sign, [1.0]) for row in range(len(self.intercepts))]

    def _rounded_scores_at_origin(self) -> Vector:
        return self.intercepts + (self.coef[:, self.shifted] * self.origin).sum(axis=1)


class KernelPredictor:
    """A kernel expansion. Each kernel value is computed once, in float64, and serves every class pair that needs it.

    `vectors` are the support vectors. They are None for a precomputed kernel, whose columns `support` numbers.
    """

    #: In a search, a function that scores the fold's held-out rows from kernel values at hand, and no other rows.
    shortcut: Callable[["KernelPredictor", Rows, Callable[[], Rows], Workers], Matrix | None] | None = None

    def __init__(self, kernel: Any, vectors: Rows, support: SupportVectors, intercepts: Vector) -> None:
        self.kernel = kernel
        self.vectors = vectors
        self.support = support
        self.intercepts = intercepts

    def __getstate__(self) -> dict[str, Any]:
        # What it has cached is laid out for this CPU.
        return {name: vars(self)[name] for name in ("kernel", "vectors", "support", "intercepts")}

    @functools.cached_property
    def _evaluator(self) -> KernelEvaluator:
        return bind_kept(self.kernel, self.vectors, self.support.support)

    @property
    def uses_blas(self) -> bool:
        """Whether scoring may call the BLAS. Limiting its threads takes a tenth of a small prediction's time."""
        return type(self.kernel) not in PROFILED

    @property
    def expansion(self) -> Expansion:
        support = self.support
        counts = support.counts if len(self.intercepts) > 1 else support.counts.sum(keepdims=True)
        outputs = output_numbers(len(counts), len(self.intercepts))
        return Expansion(counts, support.coefficients, outputs, self.intercepts)

    @functools.cached_property
    def _row_scorer(self) -> RowScorer | None:
        return self._evaluator.row_scorer(self.expansion)

    def scores_if_few(self, X: Rows) -> Matrix | None:
        """The scores, if the rows are so few that they are best scored one at a time."""
        if type(self.kernel) not in PROFILED or not len(self.support.support):
            return None
        n_rows = X.shape[0]
        n_products = self.vectors.size + self.support.coefficients.size + X.shape[1]
        is_few = n_rows <= _FEW_ROWS or n_rows * n_products <= _FEW_PRODUCTS
        return self._row_scorer.scores(X) if is_few and self._row_scorer is not None else None

    def batches(self, X: Rows, workers: Workers) -> Iterator[Matrix]:
        indices = self.support.support
        batches = query_batches(X, len(self.intercepts), stays_sparse=stays_sparse(self.vectors))
        if not len(indices):
            yield from (np.tile(self.intercepts, (count_rows(batch), 1)) for batch in batches)
            return
        evaluator = bind_on_gpu(self.kernel, self.vectors, count_rows(X), workers) or self._evaluator
        for batch in batches:
            yield self.scores_from(evaluator.against(batch), count_rows(batch), np.arange(len(indices)), workers)

    def scores(self, X: Rows, workers: Workers) -> Matrix:
        return check_scores(np.concatenate(list(self.batches(X, workers))))

    def functions(self, sign: float) -> list[Function]:
        """Each output without its intercept, times `sign`, as a member of the kernel's space."""
        support = self.support
        if len(support.counts) == 1:
            terms = [(np.arange(len(row)), row) for row in support.coefficients]
        else:
            terms = [support.of_pair(*pair) for pair in class_pairs(len(support.counts))]
        return [
            Function(self.kernel, take(self.vectors, positions[values != 0]), sign * values[values != 0])
            for positions, values in terms
        ]

    def scores_from(self, evaluator: KernelEvaluator, n_rows: int, columns: Indices, workers: Workers) -> Matrix:
        """The scores of an evaluator's rows, given which of its columns are the support vectors."""
        support = self.support
        rows = np.arange(n_rows)
        if len(self.intercepts) == 1 or len(support.counts) == 1:
            return product(evaluator, rows, columns, support.coefficients, workers) + self.intercepts

        scores = np.zeros((n_rows, len(self.intercepts)))
        for own_pairs, own in zip(pair_numbers(len(support.counts)), support.positions_by_class(), strict=True):
            scores[:, own_pairs] += product(evaluator, rows, columns[own], support.coefficients[:, own], workers)
        return scores + self.intercepts


def check_scores(scores: Array) -> Array:
    """The scores, unless any is not finite."""
    if not np.isfinite(scores).all():
        raise ValueError("The scores overflow: X holds values far larger than the training data did.")
    return scores
