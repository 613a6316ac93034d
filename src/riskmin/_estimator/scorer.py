"""The scores of a fitted kernel machine: one column for each class pair, in LIBSVM's signs."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskmin._estimator.layout import Layout, class_pairs
from riskmin._estimator.training import Part
from riskmin._gram import Source, bind, product
from riskmin._rows import count_rows, take
from riskmin._runtime.workers import Workers
from riskmin._typing import Matrix, Rows, Vector
from riskmin.kernels._geometry import dots

# Numbers held for one batch of queries.
_BATCH = 2**22


class LinearScorer:
    """X @ weights.T + intercepts"""

    def __init__(self, weights: Rows, intercepts: Vector) -> None:
        self.weights, self.intercepts = weights, intercepts

    @classmethod
    def of(cls, parts: Sequence[Part], points: Rows, origin: Rows | None) -> Self:
        """From parts that were solved on `points`, which are measured from `origin`."""
        values = np.concatenate([part.coefficients for part in parts])
        starts = np.cumsum([0, *(len(part.points) for part in parts)])
        places = np.concatenate([part.points for part in parts])
        weights = sparse.csr_array((values, places, starts), shape=(len(parts), points.shape[0])) @ points
        intercepts = np.array([part.intercept for part in parts])
        return cls(weights, intercepts if origin is None else intercepts - dots(weights, origin)[:, 0])

    def batches(self, X: Rows, workers: Workers) -> Iterator[Matrix]:
        step = max(_BATCH // len(self.intercepts), 1)
        for start in range(0, X.shape[0], step):
            yield dots(X[start : start + step], self.weights) + self.intercepts


class KernelScorer:
    """Each kernel value is computed once, in float64, and serves every pair that its support vector is in.

    `vectors` are the support vectors, or None for a precomputed kernel.
    """

    def __init__(self, kernel: Any, vectors: Rows, layout: Layout, intercepts: Vector) -> None:
        self.kernel, self.vectors, self.layout, self.intercepts = kernel, vectors, layout, intercepts
        self._source: Source | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_source": None}  # it is laid out for this CPU

    def batches(self, X: Rows, workers: Workers) -> Iterator[Matrix]:
        count, width = count_rows(X), len(self.intercepts)
        # Sparse queries may be made dense, and dense ones sparse, a batch at a time.
        converted = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 0
        if sparse.issparse(X):
            converted = 1 + X.nnz // count if sparse.issparse(self.vectors) else X.shape[1]
        step = max(_BATCH // max(width, converted), 256)
        for start in range(0, count, step):
            batch = X if count <= step else take(X, slice(start, start + step))
            yield self._scores(batch, workers)

    def _scores(self, X: Rows, workers: Workers) -> Matrix:
        layout, rows = self.layout, np.arange(count_rows(X))
        scores = np.zeros((len(rows), len(self.intercepts)))
        if not len(layout.support):
            return scores + self.intercepts
        if self._source is None:
            precomputed = self.vectors is None
            self._source = (
                bind(self.kernel, np.empty((0, 0)), layout.support) if precomputed else bind(self.kernel, self.vectors)
            )
        source = self._source.against(X)
        if len(self.intercepts) == 1:
            return product(source, rows, np.arange(len(layout.support)), layout.coefficients, workers) + self.intercepts

        pairs = np.array(class_pairs(len(layout.counts)))
        for label, columns in enumerate(layout.segments()):
            own_pairs = np.flatnonzero((pairs == label).any(axis=1))
            scores[:, own_pairs] += product(source, rows, columns, layout.coefficients[:, columns], workers)
        return scores + self.intercepts
