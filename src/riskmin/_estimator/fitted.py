"""The fitted state of a kernel machine: scikit-learn's attributes, and the scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._estimator.base import as_configured
from riskmin._estimator.distinct import Distinct
from riskmin._estimator.kernel_choice import KernelParameters, takes_vectors
from riskmin._estimator.layout import Layout
from riskmin._estimator.scorer import KernelScorer, LinearScorer
from riskmin._estimator.training import Part
from riskmin._estimator.validation import check_rows
from riskmin._rows import count_rows, take
from riskmin._typing import Array, Matrix, Rows
from riskmin.certificate import combine


class FittedMachine(KernelParameters):
    """Inside, a pair's score is positive for its first class. scikit-learn flips that for two classes."""

    cache_size: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _class_count(self) -> int:
        return 1

    def _store(
        self, X: Rows, y: Array, distinct: Distinct, kernel: Any, parts: list[Part], linear: tuple[Rows, Any] | None
    ) -> None:
        """`linear` holds, for the linear kernel, the points that were solved on and their origin."""
        classes = self._class_count()
        labels = y if classes > 1 else np.zeros(len(y), np.intp)
        by_point = zip(*((part.points, part.coefficients, part.unit_cost) for part in parts), strict=True)
        rows, values, owners = distinct.split(*map(np.concatenate, by_point))
        pairs = np.repeat(np.arange(len(parts)), [len(part.points) for part in parts])[owners]
        layout = Layout.of(rows, values, pairs, labels, classes)
        intercepts = np.array([part.intercept for part in parts])
        vectors = None if kernel == "precomputed" else take(X, layout.support)
        self._layout = layout
        self._scorer = LinearScorer.of(parts, *linear) if linear else KernelScorer(kernel, vectors, layout, intercepts)
        if not (np.isfinite(layout.coefficients).all() and np.isfinite(self._scorer.intercepts).all()):
            raise ValueError("The coefficients overflow. Scale the features and the target, or lower C.")

        sign = -1.0 if classes == 2 else 1.0
        self.kernel_ = kernel
        self._gamma = getattr(kernel, "gamma", 0.0)  # programs written for scikit-learn read this
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (count_rows(X),)
        self.support_ = layout.support.astype(np.int32)
        self.n_support_ = layout.counts.astype(np.int32)
        self.support_vectors_: Rows = vectors if vectors is not None and takes_vectors(kernel) else np.empty((0, 0))
        self.dual_coef_: Rows = sign * layout.coefficients + 0.0
        if sparse.issparse(self.support_vectors_):
            self.support_vectors_, self.dual_coef_ = map(as_configured, (self.support_vectors_, self.dual_coef_))
        self.intercept_ = sign * self._scorer.intercepts + 0.0
        self.certificate_ = combine([part.certificate for part in parts])
        self.fit_status_ = int(not self.certificate_.converged)
        steps = np.array([min(part.steps, 2**31 - 1) for part in parts], np.int32)
        self.n_iter_ = steps if classes > 1 else int(steps[0])
        with np.errstate(divide="ignore", invalid="ignore"):
            self.margin_ = 2 / np.sqrt([part.squared_norm + 0.0 for part in parts])

    @property
    def coef_(self) -> Rows:
        """The weight of each feature, one row for each class pair. Only for the linear kernel; read-only."""
        self._check_fitted()
        if not isinstance(self._scorer, LinearScorer):
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._scorer.weights * (-1.0 if self._class_count() == 2 else 1.0)
        weights = as_configured(weights) if sparse.issparse(weights) else weights
        (weights.data if sparse.issparse(weights) else weights).flags.writeable = False
        return weights

    def _from_scores(self, X: Rows, convert: Callable[[Matrix], Array]) -> Array:
        """`convert(scores)`, a batch of rows at a time, so that many class pairs take little memory."""
        self._check_fitted()
        X = check_rows(self, X, self.kernel_, reset=False)
        results = []
        with self._workers(self.cache_size * 1e6) as workers:
            for scores in self._scorer.batches(X, workers):
                if not np.isfinite(scores).all():
                    raise ValueError("The scores overflow: X holds values far larger than the training data did.")
                results.append(convert(scores))
        return np.concatenate(results)
