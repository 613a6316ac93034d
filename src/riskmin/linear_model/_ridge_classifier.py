"""RidgeClassifier."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from riskmin._base.classes import check_classes_fit, resolve_class_weights
from riskmin._base.convex import check_training_data
from riskmin._base.estimator import CLASS_WEIGHT
from riskmin._base.linear import documented, linear_scores, set_predictor
from riskmin._base.linear_classifier import LinearClassifier
from riskmin._base.route import fit_with, report
from riskmin._base.traits import Traits
from riskmin._base.validation import all_or_nothing, check_lengths
from riskmin._fit.local.backend import LocalBackend, summarise
from riskmin._fit.local.data import TrainingData
from riskmin._fit.predictors import LinearPredictor
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.monitor import deadline_after, progress_bar, reporting_to
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Array, Rows
from riskmin.linear_model._least_squares import Ridge

# The score of a class that has no weight.
_NEVER = -1e30


@documented
class RidgeClassifier(LinearClassifier):
    """Ridge regression on targets of +1 for a class's own rows and -1 for the others. The highest score wins.

    All classes share one factorisation, which makes it the quickest classifier here. It has no probabilities. If y is a
    matrix of 0 and 1, each column is a label that a row may or may not have.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    {fit_intercept}
    {class_weight}
    solver, tol, max_iter, positive, copy_X, random_state
        As for `Ridge`.
    {running}

    Attributes
    ----------
    {attributes}
    classes_, solver_, n_iter_

    See Also
    --------
    Ridge : The regression that is fitted.
    LogisticRegression : A linear classifier with probabilities.

    Examples
    --------
    >>> RidgeClassifier().fit([[0], [1], [5], [6]], ["low", "low", "high", "high"]).predict([[2], [4]])
    array(['low', 'high'], dtype='<U4')
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Ridge._parameter_constraints,
        "class_weight": CLASS_WEIGHT,
    }
    _traits = Traits(regularisation="alpha")

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_labels)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        self._validate_params()
        deadline = deadline_after(self.time_limit)
        ridge = Ridge(**{name: getattr(self, name) for name in Ridge._get_param_names() if name != "verbose"})
        with all_or_nothing(self), self._workers() as workers:
            self._is_multilabel = is_multilabel(y)
            data = (self._label_targets if self._is_multilabel else self._class_targets)(X, y, sample_weight)
            backend = LocalBackend(data, workers)
            with progress_bar(self._name, show=bool(self.verbose)) as advance, reporting_to(advance):
                outcome = fit_with(ridge, backend, deadline)
            predictor = outcome.result.predictor
            assert isinstance(predictor, LinearPredictor)
            set_predictor(self, predictor, as_vector=False)
            self.coef_ = ridge.coef_  # As in scikit-learn, it is a vector for two classes.
            if not self._is_multilabel:
                self.intercept_ = np.where(data.weights @ (data.y > 0) > 0, predictor.intercepts, _NEVER)
                if len(self.classes_) == 2 and not data.weights @ (data.y[:, 0] < 0):
                    self.intercept_ = np.array([-_NEVER])
            self.solver_ = ridge.solver_
            self.n_iter_ = ridge.n_iter_
            self.certificate_ = ridge.certificate_
        report(self, backend, outcome)
        return self

    def _class_targets(self, X: Rows, y: Any, sample_weight: Any) -> TrainingData:
        data = check_training_data(self, X, y, sample_weight)
        assert data.classes is not None
        self.classes_ = data.classes
        n_classes = len(data.classes)
        check_classes_fit(n_classes, len(data.y))
        factors = resolve_class_weights(self.class_weight, summarise(data), min_present=1).factors
        signs = np.where(data.y[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)
        return replace(data, y=signs, weights=data.weights * factors[data.y], classes=None)

    def _label_targets(self, X: Rows, y: Any, sample_weight: Any) -> TrainingData:
        y = y.toarray() if is_sparse(y) else np.asarray(y)
        check_lengths(count_rows(X), len(y))
        if not np.isin(y, (-1, 0, 1)).all():
            raise ValueError(f"A matrix of labels must hold 0 and 1, but y holds {np.unique(y).tolist()}.")
        data = check_training_data(self, X, np.arange(len(y)) % 2, sample_weight)
        self.classes_ = np.arange(y.shape[1])
        weights = data.weights * (compute_sample_weight(self.class_weight, y) if self.class_weight else 1.0)
        return replace(data, y=np.where(y > 0, 1.0, -1.0), weights=weights, classes=None)

    def predict(self, X: Rows) -> Array:
        """Predict the class of the highest score or, for a matrix of labels, 1 for each score that is positive."""
        self._check_fitted()
        return (linear_scores(self, X) > 0).astype(int) if self._is_multilabel else super().predict(X)
