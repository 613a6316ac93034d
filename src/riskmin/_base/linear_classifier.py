"""The base class of the linear classifiers."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from riskmin._base import convex
from riskmin._base.classes import check_classes_fit, resolve_class_weights
from riskmin._base.estimator import Estimator, as_configured
from riskmin._base.linear import last_fit, linear_scores, set_predictor
from riskmin._fit.backend import DataSummary, Result, WarmStart
from riskmin._fit.plan import ClassWeights, Plan
from riskmin._runtime.types import Array, Indices, Matrix, Rows


class LinearClassifier(ClassifierMixin, Estimator):
    """A classifier with a score w . x + b for each class, or one score for two classes."""

    class_weight: dict[Any, float] | str | None
    fit_intercept: bool
    verbose: bool | int
    time_limit: float | None
    warm_start: bool
    coef_: Any
    n_iter_: Any

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        (convex.fit_with_callbacks if hasattr(self, "_skl_callbacks") else convex.fit)(self, X, y, sample_weight)
        return self

    def _class_weights(self, summary: DataSummary) -> ClassWeights:
        assert summary.classes is not None
        check_classes_fit(len(summary.classes), summary.shape[0])
        return resolve_class_weights(self.class_weight, summary, min_present=1)

    def _warm_start(self, summary: DataSummary, plan: Plan) -> WarmStart | None:
        assert plan.class_weights is not None
        assert summary.classes is not None
        if not (self.warm_start and plan.class_weights.present.all()):
            return None
        if not np.array_equal(summary.classes, getattr(self, "classes_", ())):
            return None
        return last_fit(self, summary, 1 if plan.n_classes == 2 else plan.n_classes)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        assert summary.classes is not None
        self.classes_ = summary.classes
        set_predictor(self, result.predictor, as_vector=False)
        self.n_iter_ = result.n_iter
        self.certificate_ = result.certificate()

    def _winners(self, scores: Matrix) -> Indices:
        return (scores[:, 0] > 0).astype(np.intp) if len(self.classes_) == 2 else scores.argmax(axis=1)

    def decision_function(self, X: Rows) -> Array:
        """The scores of the rows of X.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            With two classes there is one score a row, which is positive for `classes_[1]`.
        """
        scores = linear_scores(self, X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Rows) -> Array:
        """Predict the class of the highest score, for each row of X."""
        winners = self._winners(linear_scores(self, X))
        return self.classes_[winners]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self._check_fitted()
        self.coef_ = as_configured(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as a fit does."""
        self._check_fitted()
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
