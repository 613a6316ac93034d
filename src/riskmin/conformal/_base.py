"""The base class of the conformal models, which fits an estimator and cross-validates it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskmin._base.private_sklearn import HasMethods
from riskmin._base.validation import all_or_nothing, check_groups, check_target, check_weights
from riskmin._fit.conformal.scores import typical_weight
from riskmin._fit.folds import HeldOut
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.certificate import Certificate
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._out_of_fold import out_of_fold
from riskmin.selection._stages import fitted_final, fresh, is_table_model, without_intervals

PARAMETERS = """\
estimator : estimator
    Any of riskmin's or scikit-learn's, a pipeline or a search. A clone is fitted to all rows, and one to each fold.
cv : int, cross-validation splitter or iterable of folds, default=None
    None is the folds that an adaptive model has already, and for another estimator five shuffled folds, of which large
    data needs only the first few. For rows in time order, give `TimeSeriesSplit()`."""


class ConformalModel(MetaEstimatorMixin, BaseEstimator, ABC):
    """A subclass turns the out-of-fold outputs into intervals or sets."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict"])],
        "cv": ["cv_object"],
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _is_conformal = True
    _conformal: Any

    def __init__(self, estimator: Any, *, cv: Any = None) -> None:
        self.estimator = estimator
        self.cv = cv

    @abstractmethod
    def _learn_from(self, held_out: HeldOut, sample: Sample, new_weight: float) -> None:
        """Set the conformal predictor."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_conformal" in vars(self)

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the estimator, and cross-validate it. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X, y
            As for the estimator's `fit`, with one target.
        sample_weight : array of shape (n_samples,), optional
            They count in the fits and in the coverage. Under covariate shift, give `importance_weights`.
        groups : array of shape (n_samples,), optional
            The folds keep each group whole, so that the coverage holds for new groups.

        Returns
        -------
        self
        """
        self._validate_params()
        kind = get_tags(self.estimator).estimator_type
        if kind != get_tags(self).estimator_type:
            raise ValueError(f"{type(self).__name__} cannot wrap {self.estimator!r}, which is of the kind {kind!r}.")
        sample = Sample.of(X, None, sample_weight, groups)
        n_rows = count_rows(sample.X)
        check_groups(groups, n_rows)
        target = check_target(self, y, n_rows)
        sample = sample._replace(y=y if getattr(y, "name", None) else target)  # A table model reads the name.
        with all_or_nothing(self):
            self.estimator_ = fit_estimator(without_intervals(fresh(self.estimator)), sample)
            weights = sample.all_weights
            if is_table_model(self.estimator_):
                target = self.estimator_._as_read(target, weights)
            sample = sample._replace(y=target)
            held_out = out_of_fold(self.estimator_, sample, self.cv, weights)
            assert held_out is not None
            self._learn_from(held_out, sample, typical_weight(weights))
        return self

    def _call_estimator(self, method: str, X: Rows) -> Array:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(X)

    def predict(self, X: Rows) -> Array:
        """Return the predictions of the estimator, which was fitted to all the rows."""
        return self._call_estimator("predict", X)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the estimator's own score."""
        check_is_fitted(self)
        return self.estimator_.score(X, y, **{} if sample_weight is None else {"sample_weight": sample_weight})

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        check_is_fitted(self)
        return self.estimator_.feature_names_in_

    @property
    def certificate_(self) -> Certificate:
        check_is_fitted(self)
        return fitted_final(self).certificate_


def weights_of_new_rows(sample_weight: Any, n_rows: int) -> Vector | None:
    return None if sample_weight is None else check_weights(sample_weight, n_rows, may_be_zero=True)
