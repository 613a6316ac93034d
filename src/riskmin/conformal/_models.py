"""ConformalRegressor and ConformalClassifier."""

import contextlib
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskmin._base.estimator import with_sections
from riskmin._base.validation import check_numbers
from riskmin._fit.conformal.predictors import IntervalPredictor, SetPredictor
from riskmin._fit.conformal.scores import check_level
from riskmin._fit.folds import HeldOut
from riskmin._runtime.types import Array, Matrix, Rows
from riskmin._runtime.warnings import muted
from riskmin.conformal._base import PARAMETERS, ConformalModel, weights_of_new_rows
from riskmin.selection._folds import Sample
from riskmin.selection._out_of_fold import class_scores, positions_among, predictions_of, within_range_of
from riskmin.selection._stages import unwrap, workers_for
from riskmin.tables import TableEncoder
from riskmin.tables._input import TableInput

_documented = with_sections(
    {
        "{parameters}": PARAMETERS,
        "{references}": """\
Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free predictive inference for regression", JASA 113, 2018.

Sadinle, Lei and Wasserman, "Least ambiguous set-valued classifiers with bounded error levels", JASA 114, 2019.

Tibshirani, Barber, Candès and Ramdas, "Conformal prediction under covariate shift", NeurIPS, 2019.""",
    }
)


@_documented
class ConformalRegressor(RegressorMixin, ConformalModel):
    """A regressor with prediction intervals, which come from its out-of-fold errors and are wider where those are.

    Boosted trees learn the size of the errors from the prediction and the columns of X. If X is no table, as a list of
    texts or a kernel matrix is not, they have only the prediction.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    estimator_ : estimator
        The model of all the rows.

    See Also
    --------
    riskmin.TableRegressor : It has `predict_interval` itself.

    References
    ----------
    {references}

    Examples
    --------
    >>> import numpy as np
    >>> from riskmin import Ridge
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(size=(2000, 1))
    >>> model = ConformalRegressor(Ridge()).fit(X, 5 * X[:, 0] + X[:, 0] * random.normal(size=2000))
    >>> narrow, wide = np.ptp(model.predict_interval([[0.2], [0.8]]), axis=1)
    >>> bool(wide > 3 * narrow)
    True
    """

    _encoder: TableEncoder | None

    @property
    def _feature_source(self) -> TableInput | None:
        """What turns X into the features of the errors' size: a table model inside, or else an encoder of its own."""
        inner = unwrap(self.estimator_)
        return inner if isinstance(inner, TableInput) else self._encoder

    def _features_of(self, X: Rows) -> Rows | None:
        with muted():  # The estimator has judged the rows.
            return None if self._feature_source is None else self._feature_source._features_of(X)

    def _learn_from(self, held_out: HeldOut, sample: Sample, new_weight: float) -> None:
        self._encoder = None
        features = self._features_of(sample.X)
        if features is None and not get_tags(self).input_tags.pairwise:
            with muted(), contextlib.suppress(TypeError, ValueError):  # X need not be a table.
                encoder = TableEncoder()
                features = encoder._fit(sample.X, None, sample.weights)
                self._encoder = encoder
        with workers_for(self.estimator_) as workers:
            self._conformal = IntervalPredictor.fit(held_out, features, check_numbers(sample.y), new_weight, workers)
        if self._conformal.spread is None:
            self._encoder = None

    def predict_interval(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Matrix:
        """Return a range for each row that holds its target with this probability.

        The level is an average over new rows that are like the training rows, and no promise for each. Too few rows
        give infinite intervals, and a warning.

        Parameters
        ----------
        X : as for `predict`
        confidence_level : float, default=0.9
        sample_weight : array of shape (n_samples,), optional
            If the training weights were density ratios, those of these rows. By default each has their expected value.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper end.
        """
        check_is_fitted(self)
        level = check_level(confidence_level)
        predictions = predictions_of(self.estimator_, X)
        weights = weights_of_new_rows(sample_weight, len(predictions))
        return within_range_of(
            self.estimator_, self._conformal.intervals(self._features_of(X), predictions, level, weights)
        )


def _if_estimator_has(method: str) -> Any:
    return available_if(lambda model: hasattr(getattr(model, "estimator_", model.estimator), method))


@_documented
class ConformalClassifier(ClassifierMixin, ConformalModel):
    """A classifier with prediction sets, which come from its out-of-fold probabilities, or else from its scores.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    estimator_ : estimator
        The model of all the rows.
    classes_ : array

    See Also
    --------
    riskmin.TableClassifier : It has `predict_set` itself.

    References
    ----------
    {references}

    Examples
    --------
    >>> import numpy as np
    >>> from riskmin import LogisticRegression
    >>> y = np.arange(1000) % 2
    >>> X = np.random.default_rng(0).normal(y)[:, None]
    >>> ConformalClassifier(LogisticRegression()).fit(X, y).predict_set([[-2], [0.5], [3]]).tolist()
    [[True, False], [True, True], [False, True]]
    """

    def _learn_from(self, held_out: HeldOut, sample: Sample, new_weight: float) -> None:
        self._conformal = SetPredictor.fit(held_out, positions_among(self.estimator_.classes_, sample.y), new_weight)

    @property
    def classes_(self) -> Array:
        check_is_fitted(self)
        return self.estimator_.classes_

    def predict_set(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Array:
        """Return, for each row, a set of classes that holds its true one with this probability.

        The level is an average over new rows that are like the training rows. If the model's accuracy is above it, the
        rows that it is least sure of get an empty set. Too few rows give sets of every class, and a warning.

        Parameters
        ----------
        X : as for `predict`
        confidence_level : float, default=0.9
        sample_weight : array of shape (n_samples,), optional
            If the training weights were density ratios, those of these rows. By default each has their expected value.

        Returns
        -------
        array of bool, of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        check_is_fitted(self)
        level = check_level(confidence_level)
        scores = class_scores(self.estimator_, X)
        return self._conformal.sets(scores, level, weights_of_new_rows(sample_weight, len(scores)))

    @_if_estimator_has("decision_function")
    def decision_function(self, X: Rows) -> Array:
        """Return the estimator's scores for each row."""
        return self._call_estimator("decision_function", X)

    @_if_estimator_has("predict_proba")
    def predict_proba(self, X: Rows) -> Matrix:
        """Return the estimator's probability of each class, for each row."""
        return self._call_estimator("predict_proba", X)
