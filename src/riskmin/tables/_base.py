"""The base class of the table models, which fits a preprocessor and then an estimator to its features."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskmin._base.private_sklearn import HasMethods
from riskmin._base.validation import all_or_nothing, check_target, check_weights, forget_features
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.certificate import Certificate
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._recommend import Task, recommend
from riskmin.selection._stages import Prepared, fitted_final
from riskmin.tables._convert import raw_column
from riskmin.tables._counters import TargetSample
from riskmin.tables._preprocessor import Column, FeatureRequirements, TablePreprocessor
from riskmin.tables._provenance import Provenance
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._table import Table
from riskmin.tree._base import TreeModel


class PreparedRows(NamedTuple):
    """Rows that have been preprocessed already, which a table model passes straight to its estimator."""

    matrix: Rows


class TableModel(BaseEstimator, ABC):
    """A preprocessor and an estimator. A subclass says how the target is parsed and transformed."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "column_types": [dict, None],
        "weights_are_counts": ["boolean"],
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _task: ClassVar[Task]
    estimator: Any
    column_types: dict[Any, str] | None
    weights_are_counts: bool
    reason_: str | None
    _preprocessor: TablePreprocessor | SparsePreprocessor
    _target_name: str | None = None
    _provenance: Provenance | None = None

    @abstractmethod
    def _parse_target(self, y: Array, weights: Vector) -> Array:
        """Return the target with its text read as a column's would be, or the same array if that changes nothing."""

    @abstractmethod
    def _fit_target(self, y: Array, weights: Vector) -> Array:
        """Check the target, learn any transformation of it, and return what the estimator is to be fitted to."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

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
            The rows' groups, for an estimator that takes them: a search, or an SVM that calibrates.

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

        weight_unit = 1.0 if self.weights_are_counts else _mean_positive_weight(weights)
        weights = weights / weight_unit
        y = self._fit_target(self._parse_target(y, weights), weights)
        self._set_preprocessor(self._new_preprocessor(table, y, weights), table, weight_unit, target_name)
        features = self._preprocessor.transform(table, is_training=True)

        if self.estimator is None:
            model, self.reason_ = recommend(features, y, weights, task=self._task)
        else:
            model = clone(self.estimator)
            self.reason_ = None
        features = _densify_if_needed(features, model)
        return model, Sample(features, y, None if sample_weight is None else weights, groups)

    def _new_preprocessor(self, table: Table, y: Array, weights: Vector) -> TablePreprocessor | SparsePreprocessor:
        if table.is_sparse:
            if self.column_types:
                raise ValueError("column_types is for a data frame or an array. A sparse matrix holds only numbers.")
            return SparsePreprocessor.fit(table, weights, standardise=not self._is_tree)
        requirements = FeatureRequirements(
            standardised=not self._is_tree,
            dense=self.estimator is not None and not get_tags(self.estimator).input_tags.sparse,
        )
        target = TargetSample(y, are_classes=self._task == "classification")
        return TablePreprocessor.fit(table, weights, target, self.column_types or {}, requirements)

    def _set_preprocessor(
        self, preprocessor: TablePreprocessor | SparsePreprocessor, table: Table, weight_unit: float, target_name: Any
    ) -> None:
        """Record a fitted preprocessor and the training table's columns, in place of those of any earlier fit."""
        forget_features(self)
        self._preprocessor = preprocessor
        self._weight_unit = weight_unit
        self._provenance = None
        self._target_name = target_name if isinstance(target_name, str) and target_name else None
        self.n_features_in_ = table.n_columns
        if preprocessor.has_names:
            self.feature_names_in_ = np.array(table.names, dtype=object)

    @property
    def _is_tree(self) -> bool:
        """Whether the estimator is a tree, which is the same in any units, and whose rules read best in the user's."""
        model = self.estimator.estimator if isinstance(self.estimator, SearchCV) else self.estimator
        return isinstance(model, TreeModel)

    def _refuse_target_among(self, table: Table, name: Any, y: Array, *, is_logarithm: bool = False) -> None:
        """Refuse a table that has a column with the target's name and values, which would leak the target."""
        if name is None or table.is_sparse or str(name) not in table or (self.column_types or {}).get(name) == "ignore":
            return
        column = table.column(str(name))
        target = raw_column(y)
        if is_logarithm and column.dtype == "number":
            is_target = np.allclose(column.values, np.exp(y), rtol=1e-12, atol=0)
        elif column.is_text and target.dtype in ("number", "boolean", "text"):
            is_target = column.texts() == target.as_text.texts()
        else:
            is_target = column.dtype in ("number", "boolean") and np.array_equal(column.values, y)
        if is_target:
            raise ValueError(f"X still has the target, {name!r}, which the model would only copy. Drop that column.")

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
        table = X if isinstance(X, Table) else Table(X)
        is_matched_by_name = self._preprocessor.has_names and table.has_names
        if not is_matched_by_name and table.n_columns != self.n_features_in_:
            hint = " An array must have all the training columns, in order." if self._preprocessor.has_names else ""
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                f"features as input.{hint}"
            )
        return _densify_if_needed(self._preprocessor.transform(table), model)

    def _call_estimator(self, method: str, X: Rows) -> Array:
        features = self.prepare(X)
        return getattr(self.estimator_, method)(features)

    @property
    def columns_(self) -> list[Column]:
        check_is_fitted(self, "estimator_")
        return self._preprocessor.report()

    @property
    def feature_names_out_(self) -> Array:
        check_is_fitted(self, "estimator_")
        return np.array(self._preprocessor.feature_names, dtype=object)

    @property
    def certificate_(self) -> Certificate:
        check_is_fitted(self, "estimator_")
        return fitted_final(self).certificate_

    def describe(self) -> str:
        """Describe what was done to each column, to the weights and to the target, and which model was fitted.

        Returns
        -------
        str
            A line for each, to be printed. `columns_` has the columns' lines as records.
        """
        columns = self.columns_
        names = [column.name if column.name.isprintable() else repr(column.name) for column in columns]
        width = min(max(map(len, names)), 30)
        lines = [
            f"{name:{width}}  {column.kind:10}  {column.treatment}" for name, column in zip(names, columns, strict=True)
        ]
        lines += self._notes()
        lines.append(f"Model: {one_line_repr(self.estimator_)}. {self.reason_ or ''}".rstrip())
        return "\n".join(lines)

    def _notes(self) -> list[str]:
        """Sentences on what was done to the weights and the target."""
        notes = []
        if self._weight_unit != 1:
            notes.append(f"Weights: rescaled to a mean of 1, from {self._weight_unit:.6g}.")
        if self.weights_are_counts:
            notes.append("Weights: counts of rows, as they are.")
        return notes


def one_line_repr(estimator: Any) -> str:
    return " ".join(repr(estimator).split())


def _mean_positive_weight(weights: Vector) -> float:
    largest = weights.max()  # Dividing by it keeps the sum finite.
    return float(largest * (weights[weights > 0] / largest).mean())


def _densify_if_needed(features: Rows, model: Any) -> Rows:
    return features.toarray() if sparse.issparse(features) and not get_tags(model).input_tags.sparse else features
