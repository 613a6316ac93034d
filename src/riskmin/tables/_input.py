"""The base class of every estimator that takes a raw table: it fits a preprocessor, and applies it to new rows."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from riskmin._base.validation import forget_features
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.tables._convert import raw_column
from riskmin.tables._counters import TargetSample
from riskmin.tables._preprocessor import Column, FeatureRequirements, TablePreprocessor
from riskmin.tables._records import Records, is_empty
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._table import Table

COLUMN_PARAMETERS = """\
column_types : dict, default=None
    The types of some columns, by name: "number", "category", "date", "text", "vector" or "ignore", or the form of
    their dates, such as "%d/%m/%Y". The other columns' types are inferred.
weights_are_counts : bool, default=False
    Whether each weight is a number of rows. Otherwise the weights are rescaled to a mean of 1."""


class TableInput(BaseEstimator):
    """The parameters, the preprocessor and the description that the table models and `TableEncoder` share."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "column_types": [dict, None],
        "weights_are_counts": ["boolean"],
    }
    column_types: dict[Any, str] | None
    weights_are_counts: bool
    _preprocessor: TablePreprocessor | SparsePreprocessor
    _expects_novelty: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _unit_of(self, weights: Vector) -> float:
        """The weight that counts as one row."""
        if self.weights_are_counts:
            return 1.0
        largest = weights.max()  # Dividing by it keeps the sum finite.
        return float(largest * (weights[weights > 0] / largest).mean())

    def _new_preprocessor(
        self, table: Table, target: TargetSample, weights: Vector, requirements: FeatureRequirements
    ) -> TablePreprocessor | SparsePreprocessor:
        if not table.is_sparse:
            return TablePreprocessor.fit(table, weights, target, self.column_types or {}, requirements)
        if self.column_types:
            raise ValueError("column_types is for a data frame or an array. A sparse matrix holds only numbers.")
        return SparsePreprocessor.fit(table, weights, standardise=requirements.standardised)

    def _set_preprocessor(
        self, preprocessor: TablePreprocessor | SparsePreprocessor, table: Table, weight_unit: float
    ) -> None:
        """Record a fitted preprocessor and the training table's columns, in place of those of any earlier fit."""
        forget_features(self)
        self._preprocessor = preprocessor
        self._weight_unit = weight_unit
        self.n_features_in_ = table.n_columns
        if preprocessor.has_names:
            self.feature_names_in_ = np.array(table.names, dtype=object)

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

    def _features_of(self, X: Rows) -> Rows:
        if is_empty(X):
            return self._preprocessor.typical_row()[:0]
        table = X if isinstance(X, Table) else Table(X)
        if table.has_names and not self._preprocessor.has_names and Records.are_in(X):
            raise ValueError("The model was fitted to columns with no names, so it takes arrays, and not dicts.")
        is_matched_by_name = self._preprocessor.has_names and table.has_names
        if not is_matched_by_name and table.n_columns != self.n_features_in_:
            hint = " An array must have all the training columns, in order." if self._preprocessor.has_names else ""
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                f"features as input.{hint}"
            )
        return self._preprocessor.transform(table, expects_novelty=self._expects_novelty)

    @property
    def _column_names(self) -> list[str]:
        """The training table's own columns, including those that are set aside."""
        names = getattr(self, "feature_names_in_", None)
        return [f"x{position}" for position in range(self.n_features_in_)] if names is None else list(names)

    @property
    def columns_(self) -> list[Column]:
        check_is_fitted(self)
        return self._preprocessor.report()

    def describe(self) -> str:
        """Describe what was done to each column and to the weights, and for a model its target and its estimator.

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
        return "\n".join(lines + self._notes() + self._model_lines())

    def _notes(self) -> list[str]:
        """Sentences on what was done to the weights and the target."""
        notes = []
        if self._weight_unit != 1:
            notes.append(f"Weights: rescaled to a mean of 1, from {self._weight_unit:.6g}.")
        if self.weights_are_counts:
            notes.append("Weights: counts of rows, as they are.")
        return notes

    def _model_lines(self) -> list[str]:
        return []
