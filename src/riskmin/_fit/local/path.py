"""A regularisation path: the fits of a search on one fold, which differ only in C, alpha, nu or epsilon."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskmin._fit.kernel_input import is_precomputed
from riskmin._fit.multiclass import pair_numbers
from riskmin._fit.predictors import KernelPredictor
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Indices, Matrix, Rows
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import (
    KernelEvaluator,
    MatrixEvaluator,
    bind,
    bind_for_training,
    block,
    square_block,
    wants_gpu,
)

# Nanoseconds a value. A cheaper one takes no longer to compute again than to fetch.
_WORTH_SHARING = 5.0
# More held-out rows are scored in batches, as any others are.
_MOST_QUERIES = 8192
# The most kernel values of the held-out rows that are kept for a model of many class pairs.
_MOST_HELD_VALUES = 2 * 10**6


class SharedKernelMatrix:
    """One kernel's values on the rows of all folds. The first fold to ask computes them.

    `checked_rows` gives those rows, checked for a kernel.
    """

    def __init__(self, checked_rows: Callable[[Any], Rows]) -> None:
        self._checked_rows = checked_rows
        self._lock = threading.Lock()
        self._is_settled = False
        self._matrix: MatrixEvaluator | None = None

    def get(self, kernel: Any, workers: Workers) -> MatrixEvaluator | None:
        """The matrix, unless its values are too cheap to be worth storing. Every call must be for the same kernel."""
        with self._lock:
            if not self._is_settled:
                self._matrix = self._compute(kernel, workers)
                self._is_settled = True
            return self._matrix

    def _compute(self, kernel: Any, workers: Workers) -> MatrixEvaluator | None:
        if is_precomputed(kernel):
            return None
        X = self._checked_rows(kernel)
        rows = np.arange(count_rows(X))
        if wants_gpu(len(rows), workers) or bind(kernel, X, rows[:300]).product_ns(1, 1) < _WORTH_SHARING:
            return None
        evaluator = bind_for_training(kernel, X, rows, workers, store_matrix=False)
        stored = MatrixEvaluator.storing(square_block(evaluator, rows, len(rows), np.float64, workers), evaluator)
        stored.has_float32 = evaluator.has_float32
        stored.stored_bytes = 0  # They come out of the search's budget.
        return stored


@dataclass(frozen=True, kw_only=True)
class RegularisationPath:
    """What a search tells a back end: there will be `n_fits` plans, and each model will be asked about `queries`.

    Only kernel models need the fields that have defaults.
    """

    n_fits: int
    #: Whether only the models' predictions will be read.
    only_predicts: bool
    #: The bytes of kernel values that may be held from one fit to the next.
    memory: float = 0.0
    queries: Rows = None
    #: A matrix of which the training rows are the rows `train`, and the queries the rows `test`.
    shared: SharedKernelMatrix | None = None
    train: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    test: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    def bind(
        self, kernel: Any, X: Rows, unique: UniqueRows, workers: Workers
    ) -> tuple[KernelEvaluator, "HeldOutScores | None"]:
        """An evaluator of the merged training rows, and the means to score the queries with no further binding."""
        point_of_row = unique.point_of_row(count_rows(X))
        shared = None if self.shared is None else self.shared.get(kernel, workers)
        if shared is not None:
            points = self.train[unique.first_rows]
            held_out = HeldOutScores(self.queries, lambda _: shared.among(self.test, points), unique, point_of_row)
            return shared.among(points, points), held_out
        evaluator = bind_for_training(kernel, X, unique.first_rows, workers)
        if evaluator.is_user_defined or len(self.test) > _MOST_QUERIES:
            return evaluator, None
        return evaluator, HeldOutScores(self.queries, evaluator.against, unique, point_of_row)


class HeldOutScores:
    """A `KernelPredictor.shortcut` that binds the queries to the training points once, for all fits of a path."""

    def __init__(
        self, queries: Rows, against: Callable[[Rows], KernelEvaluator], unique: UniqueRows, point_of_row: Indices
    ) -> None:
        self._queries = queries
        self._against = against
        self._point_of_row = point_of_row
        self._n_points = len(unique.weights)
        self._evaluator: KernelEvaluator | None = None
        self._values: Matrix | None = None

    def __call__(
        self, predictor: KernelPredictor, X: Rows, checked: Callable[[], Rows], workers: Workers
    ) -> Matrix | None:
        if X is not self._queries:
            return None
        if self._evaluator is None:
            self._evaluator = self._against(checked())
        columns = self._point_of_row[predictor.support.support]
        n_rows = count_rows(X)
        if len(predictor.support.counts) <= 2 or n_rows * self._n_points > _MOST_HELD_VALUES:
            return predictor.scores_from(self._evaluator, n_rows, columns, workers)
        if self._values is None:
            self._values = block(self._evaluator, np.arange(n_rows), np.arange(self._n_points), workers).T.copy()

        support = predictor.support
        scores = np.repeat(predictor.intercepts[:, None], n_rows, axis=1)
        for own_pairs, own in zip(pair_numbers(len(support.counts)), support.positions_by_class(), strict=True):
            scores[own_pairs] += support.coefficients[:, own] @ self._values[columns[own]]
        return scores.T.copy()
