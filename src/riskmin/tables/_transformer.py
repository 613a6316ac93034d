"""TableEncoder."""

import re
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from riskmin._base.estimator import as_configured, with_sections
from riskmin._base.private_sklearn import StrOptions
from riskmin._base.validation import all_or_nothing, check_lengths, check_weights
from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import Array, Rows
from riskmin.selection._recommend import task_of
from riskmin.tables._counters import TargetSample
from riskmin.tables._input import COLUMN_PARAMETERS, TableInput
from riskmin.tables._preprocessor import FeatureRequirements
from riskmin.tables._table import Table

# With `sparse_output="auto"`, up to so many features are always dense, as some estimators take no sparse rows.
_MAX_DENSE_FEATURES = 2000


@with_sections({"{parameters}": COLUMN_PARAMETERS})
class TableEncoder(TransformerMixin, TableInput):
    """A transformer that turns a raw table into numeric features, as the table models do, for any estimator.

    It scales numbers, encodes categories, dates and text, imputes missing values, and sets identifiers aside.

    Parameters
    ----------
    {parameters}
    sparse_output : bool or "auto", default="auto"
        Whether the features are a sparse matrix. With "auto" they are if there are over 2,000, and most are 0.

    Attributes
    ----------
    columns_ : list of Column
        Each column's name, kind, treatment and number of features. `describe` gives them as text.

    See Also
    --------
    TableClassifier, TableRegressor : The same preparation, together with a model.

    Examples
    --------
    >>> import polars as pl
    >>> encoder = TableEncoder().fit(pl.DataFrame({"size": [1.0, 2.0, 3.0], "colour": ["red", "blue", "red"]}))
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'colour = blue', 'colour = red']
    >>> encoder.transform(pl.DataFrame({"colour": ["Red"], "size": [2.0]}))
    array([[0., 0., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableInput._parameter_constraints,
        "sparse_output": ["boolean", StrOptions({"auto"})],
    }

    def __init__(
        self,
        *,
        column_types: dict[Any, str] | None = None,
        weights_are_counts: bool = False,
        sparse_output: bool | str = "auto",
    ) -> None:
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts
        self.sparse_output = sparse_output

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's kind and encoding. If this fails or is interrupted, the encoder stays as it was.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, array or sparse matrix
        y : array of shape (n_samples,), optional
            The target. No feature is computed from it. It only tells a quantity from a column that numbers the rows,
            which without it is set aside.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights. They count in the scaling, the medians and the document frequencies.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Rows:
        """`fit`, and return the features of the same rows."""
        return self._as_output(self._fit(X, y, sample_weight))

    def _fit(self, X: Rows, y: Any, sample_weight: Any) -> Rows:
        self._validate_params()
        with all_or_nothing(self):
            table = Table(X)
            weights = check_weights(sample_weight, table.n_rows)
            weight_unit = self._unit_of(weights)
            requirements = FeatureRequirements(standardised=True, dense=not self.sparse_output)
            preprocessor = self._new_preprocessor(table, self._target(table, y), weights / weight_unit, requirements)
            self._set_preprocessor(preprocessor, table, weight_unit)
            return preprocessor.transform(table, is_training=True)

    def _target(self, table: Table, y: Any) -> TargetSample:
        """The target, if it is one column. A constant stands for any other, as nothing depends on that."""
        values = np.asarray(y)
        if values.ndim:
            check_lengths(table.n_rows, len(values))
        if values.shape not in ((table.n_rows,), (table.n_rows, 1)):
            return TargetSample(np.zeros(table.n_rows), are_classes=False)
        values = values.ravel()
        self._refuse_target_among(table, getattr(y, "name", None), values)
        if task_of(values) == "classification":
            return TargetSample(values.astype(str), are_classes=True)
        return TargetSample(values.astype(np.float64), are_classes=False)

    def transform(self, X: Rows) -> Rows:
        """Return the features of each row. One warning reports unseen categories and values far out of range.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, array or sparse matrix
            Rows with the training columns. A frame's are matched by name, and an array's by position.

        Returns
        -------
        array or sparse matrix of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        return self._as_output(self._features_of(X))

    def _as_output(self, features: Rows) -> Rows:
        is_sparse = self.sparse_output
        if self.sparse_output == "auto":
            is_sparse = sparse.issparse(features) and features.shape[1] > _MAX_DENSE_FEATURES
        if is_sparse:
            return as_configured(features)
        return as_dense(features)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each feature, such as `area`, `area is missing` or `district = north`.

        Parameters
        ----------
        input_features : array of str, optional
            The names of the columns. They must be those of the training table, if that had any.

        Returns
        -------
        array of str, of shape (n_features_out,)
        """
        check_is_fitted(self)
        names = self._preprocessor.feature_names
        if input_features is None:
            return np.array(names, dtype=object)
        if len(input_features) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features ({self.n_features_in_}), "
                f"got {len(input_features)}."
            )
        if not self._preprocessor.has_names:  # Each begins with the x0, x1 and so on of its column.
            names = [re.sub(r"^x(\d+)", lambda match: str(input_features[int(match[1])]), name) for name in names]
        elif list(input_features) != list(self.feature_names_in_):
            raise ValueError("input_features is not equal to feature_names_in_.")
        return np.array(names, dtype=object)
