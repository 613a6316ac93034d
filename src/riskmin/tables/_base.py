"""The base class of the table models, which fits a preprocessor and then an estimator to its features."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskmin._base.private_sklearn import HasMethods
from riskmin._base.validation import all_or_nothing, check_target, check_weights
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.certificate import Certificate
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._recommend import Task, recommendation
from riskmin.selection._stages import Prepared, fitted_final
from riskmin.tables._counters import TargetSample
from riskmin.tables._input import TableInput
from riskmin.tables._preprocessor import FeatureRequirements, count_ordinary
from riskmin.tables._provenance import Provenance
from riskmin.tables._table import Table
from riskmin.tree._base import TreeModel


class PreparedRows(NamedTuple):
    """Rows that have been preprocessed already, which a table model passes straight to its estimator."""

    matrix: Rows


class TableModel(TableInput, ABC):
    """A preprocessor and an estimator. A subclass says how the target is parsed and transformed."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        **TableInput._parameter_constraints,
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _task: ClassVar[Task]
    estimator: Any
    reason_: str | None
    _target_name: str | None = None
    _provenance: Provenance | None = None

    @abstractmethod
    def _parse_target(self, y: Array, weights: Vector) -> Array:
        """Return the target with its text read as a column's would be, or the same array if that changes nothing."""

    @abstractmethod
    def _fit_target(self, y: Array, weights: Vector) -> Array:
        """Check the target, learn any transformation of it, and return what the estimator is to be fitted to."""

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the preprocessing and then the estimator. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, array or sparse matrix
            The training rows.
        y : array of shape (n_samples,)
            The target.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights. They count in the scaling, the medians, the document frequencies and the estimator.
        groups : array of shape (n_samples,), optional
            The rows' groups, for an estimator that takes them: a search, the default model, or an SVM that calibrates.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            model, sample = self._fit_preprocessor(X, y, sample_weight, groups)
            self.estimator_ = fit_estimator(model, sample)
        return self

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.estimator is None:
            return
        kind = get_tags(self.estimator).estimator_type
        if kind != get_tags(self).estimator_type:
            raise ValueError(
                f"{type(self).__name__} is for {self._task}, but {self.estimator!r} is of the kind {kind!r}."
            )

    def _fit_preprocessor(self, X: Rows, y: Any, sample_weight: Any, groups: Any) -> tuple[Any, Sample]:
        """Fit all but the estimator. Return that, unfitted, and the preprocessed rows to fit it to."""
        self._validate_params()
        table = Table(X)
        target_name = getattr(y, "name", None)
        y = check_target(self, y, table.n_rows)
        weights = check_weights(sample_weight, table.n_rows)
        self._refuse_target_among(table, target_name, y)

        weight_unit = self._unit_of(weights)
        weights = weights / weight_unit
        y = self._fit_target(self._parse_target(y, weights), weights)
        requirements = FeatureRequirements(
            standardised=not self._is_tree,
            dense=self.estimator is not None and not get_tags(self.estimator).input_tags.sparse,
        )
        target = TargetSample(y, are_classes=self._task == "classification")
        self._set_preprocessor(self._new_preprocessor(table, target, weights, requirements), table, weight_unit)
        self._set_target_name(target_name)
        features = self._preprocessor.transform(table, is_training=True)

        if self.estimator is None:
            n_ordinary = None if table.is_sparse else count_ordinary(self._preprocessor.report())
            model, self.reason_ = recommendation(features, y, weights, self._task, n_ordinary=n_ordinary)
        else:
            model = clone(self.estimator)
            self.reason_ = None
        features = _densify_if_needed(features, model)
        return model, Sample(features, y, None if sample_weight is None else weights, groups)

    def _set_target_name(self, name: Any) -> None:
        """Record the target's name, and forget any earlier fit's file."""
        self._provenance = None
        self._target_name = name if isinstance(name, str) and name else None

    @property
    def _is_tree(self) -> bool:
        """Whether the estimator is a tree, which is the same in any units, and whose rules read best in the user's."""
        model = self.estimator.estimator if isinstance(self.estimator, SearchCV) else self.estimator
        return isinstance(model, TreeModel)

    def _as_read(self, y: Any, weights: Vector) -> Any:
        """Parse a target that has yet to be checked, so that a search can score held-out rows against it."""
        values = np.asarray(y)
        if values.shape != weights.shape:
            return y
        parsed = self._parse_target(values, weights)
        return y if parsed is values else parsed

    def _prepared(self, sample: Sample) -> Prepared:
        """Fit only the preprocessing, for a search that fits the estimator itself."""
        model, preprocessed = self._fit_preprocessor(sample.X, sample.y, sample.weights, sample.groups)

        def with_estimator(fitted: Any) -> Any:
            table_model = copy.copy(self)
            table_model.estimator_ = fitted
            return table_model

        return Prepared(
            model=model,
            sample=preprocessed,
            transform=lambda X: self._transform(X, model),
            whole=with_estimator,
            shortcut=lambda fitted, X: (with_estimator(fitted), PreparedRows(X)),
        )

    def prepare(self, X: Rows) -> Rows:
        """Transform raw rows into the features that the estimator gets.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, array or sparse matrix
            Rows with the training columns. A frame's are matched by name, and an array's by position.

        Returns
        -------
        array or sparse array of shape (n_samples, len(feature_names_out_))
            It is sparse if the features are many and mostly zero, and the estimator takes sparse rows.
        """
        check_is_fitted(self, "estimator_")
        return X.matrix if isinstance(X, PreparedRows) else self._transform(X, self.estimator_)

    def _as_prepared(self, X: Rows) -> PreparedRows:
        """Preprocess rows once, for several calls such as `predict` and `predict_proba`."""
        return PreparedRows(self.prepare(X))

    def _transform(self, X: Rows, model: Any) -> Rows:
        return _densify_if_needed(self._features_of(X), model)

    def _call_estimator(self, method: str, X: Rows) -> Array:
        features = self.prepare(X)
        return getattr(self.estimator_, method)(features)

    @property
    def feature_names_out_(self) -> Array:
        check_is_fitted(self, "estimator_")
        return np.array(self._preprocessor.feature_names, dtype=object)

    @property
    def certificate_(self) -> Certificate:
        check_is_fitted(self, "estimator_")
        return fitted_final(self).certificate_

    def _model_lines(self) -> list[str]:
        return [f"Model: {one_line_repr(self.estimator_)}. {self.reason_ or ''}".rstrip()]


def one_line_repr(estimator: Any) -> str:
    return " ".join(repr(estimator).split())


def _densify_if_needed(features: Rows, model: Any) -> Rows:
    return features.toarray() if sparse.issparse(features) and not get_tags(model).input_tags.sparse else features
