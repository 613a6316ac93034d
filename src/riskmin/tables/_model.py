"""TableClassifier and TableRegressor."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from riskmin._base.estimator import with_sections
from riskmin._base.validation import check_numbers, encode_labels
from riskmin._fit.statistics import deviation, mean
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.tables._base import TableModel
from riskmin.tables._input import COLUMN_PARAMETERS
from riskmin.tables._targets import match_label_spellings, merge_label_spellings, needs_raw_target, parse_numeric_target

_documented = with_sections(
    {
        "{parameters}": """\
estimator : estimator, default=None
    The model, of which a clone is fitted to the preprocessed features. None leaves the choice to `recommend`,
    which for most tables is the adaptive kernel model.
"""
        + COLUMN_PARAMETERS,
        "{attributes}": """\
estimator_ : estimator
    The fitted model. Its features are those of `prepare`, and are named in `feature_names_out_`.
columns_ : list of Column
    Each column's name, kind, treatment and number of features. `describe` gives them as text.
reason_ : str or None
    Why `recommend` chose the estimator, if it did.
certificate_ : Certificate
    The estimator's certificate.""",
    }
)


def _if_estimator_has(method: str) -> Any:
    """A decorator that offers a method only if the estimator has it. A recommended classifier has them all."""

    def check(table: TableModel) -> bool:
        model = getattr(table, "estimator_", table.estimator)
        if hasattr(model, method) or model is None:
            return True
        message = f"The table's estimator has no {method}."
        if "proba" in method:
            message += (
                " For probabilities, leave estimator=None, or pass SVC(probability=True) or LogisticRegression()."
            )
        raise AttributeError(message)

    return available_if(check)


@_documented
class TableClassifier(ClassifierMixin, TableModel):
    """A classifier for a raw table: it scales numbers, encodes categories, dates and text, and imputes missing values.

    Identifiers are set aside. Columns are matched by name, and any others are ignored.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : array
        The classes. Spellings that differ only in case, spacing or a final full stop are one class.
    {attributes}

    See Also
    --------
    TableRegressor : The same preprocessing, for a numeric target.
    recommend : The rule that chooses the estimator.

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"size": [1.0, 2.0, None, 8.0, 9.0], "colour": ["red", "red", "blue", "blue", "blue"]})
    >>> model = TableClassifier().fit(table, ["small", "small", "large", "large", "large"])
    >>> model.predict(pl.DataFrame({"colour": ["red"], "size": [1.5]})).tolist()
    ['small']
    """

    _task = "classification"

    def __init__(
        self, estimator: Any = None, *, column_types: dict[Any, str] | None = None, weights_are_counts: bool = False
    ) -> None:
        self.estimator = estimator
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts

    def _parse_target(self, y: Array, weights: Vector) -> Array:
        return merge_label_spellings(y, weights)

    def _fit_target(self, y: Array, weights: Vector) -> Array:
        encode_labels(y)
        return y

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on these rows. A label counts as the class that it is a spelling of."""
        check_is_fitted(self, "estimator_")
        return super().score(X, match_label_spellings(column_or_1d(y), self.classes_), sample_weight)

    @property
    def classes_(self) -> Array:
        check_is_fitted(self, "estimator_")
        return self.estimator_.classes_

    def predict(self, X: Rows) -> Array:
        """Predict each row's class. One warning reports unseen categories and values far outside the training range."""
        return self._call_estimator("predict", X)

    @_if_estimator_has("decision_function")
    def decision_function(self, X: Rows) -> Array:
        """Return the estimator's scores for each row."""
        return self._call_estimator("decision_function", X)

    @_if_estimator_has("predict_proba")
    def predict_proba(self, X: Rows) -> Matrix:
        """Return the estimator's probability of each class, for each row."""
        return self._call_estimator("predict_proba", X)

    @_if_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Rows) -> Matrix:
        """Return the logarithm of `predict_proba`."""
        return self._call_estimator("predict_log_proba", X)


@_documented
class TableRegressor(RegressorMixin, TableModel):
    """A regressor for a raw table, which it preprocesses as `TableClassifier` does.

    The estimator is fitted to the standardised target, so its C and epsilon are in standard deviations.
    A tree, or an estimator that needs a positive target, such as a Poisson regression, gets y as it is.

    Parameters
    ----------
    {parameters}
    log_target : bool, default=False
        Whether to fit the logarithm of y, so that errors count as ratios. A prediction is then nearer the median of
        y than its mean.

    Attributes
    ----------
    target_mean_, target_scale_ : float
        The weighted mean and standard deviation of y, or of its logarithm.
    {attributes}

    See Also
    --------
    TableClassifier : The same preprocessing, for classes.
    recommend : The rule that chooses the estimator.

    Examples
    --------
    >>> import polars as pl
    >>> from riskmin import LinearRegression
    >>> model = TableRegressor(LinearRegression(), log_target=True).fit(pl.DataFrame({"x": [0, 1, 2]}), [1, 10, 100])
    >>> model.predict(pl.DataFrame({"x": [3]})).round(6)
    array([1000.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableModel._parameter_constraints,
        "log_target": ["boolean"],
    }
    _task = "regression"

    def __init__(
        self,
        estimator: Any = None,
        *,
        column_types: dict[Any, str] | None = None,
        weights_are_counts: bool = False,
        log_target: bool = False,
    ) -> None:
        self.estimator = estimator
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts
        self.log_target = log_target

    def _parse_target(self, y: Array, weights: Vector) -> Array:
        return parse_numeric_target(y)

    def _fit_target(self, y: Array, weights: Vector) -> Array:
        y = check_numbers(y)
        has_weight = weights > 0
        y = np.where(has_weight, y, y[has_weight][0])  # A row of no weight must not spoil a logarithm or a sum.
        if self.log_target:
            bad_rows = np.flatnonzero(has_weight & (y <= 0))
            if len(bad_rows):
                raise ValueError(f"log_target=True needs a positive y, but row {bad_rows[0]} has {y[bad_rows[0]]:g}.")
            y = np.log(y)
        if self._is_tree or needs_raw_target(self.estimator):
            self._set_target_scaling(0.0, 1.0)
            return y
        self._set_target_scaling(mean(y, weights), deviation(y, weights / weights.sum()))
        return (y - self.target_mean_) / self.target_scale_

    def _set_target_scaling(self, centre: float, spread: float) -> None:
        """Record how the target, or its logarithm, is standardised."""
        self._is_logarithm = bool(self.log_target)
        self.target_mean_ = centre
        self.target_scale_ = spread or 1.0

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return R², the coefficient of determination. A target that is text is read as in training."""
        return super().score(X, parse_numeric_target(column_or_1d(y), self._provenance), sample_weight)

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self.target_mean_ != 0 or self.target_scale_ != 1:
            what = "its logarithm, standardised" if self._is_logarithm else "standardised"
            notes.append(f"Target: {what} (mean {self.target_mean_:.4g}, deviation {self.target_scale_:.4g}).")
        elif self._is_logarithm:
            notes.append("Target: its logarithm.")
        return notes

    def predict(self, X: Rows) -> Vector:
        """Predict each row's target, in the units of y. It warns as `TableClassifier.predict` does."""
        return self._in_units_of_y(self._call_estimator("predict", X))

    def _in_units_of_y(self, values: Vector) -> Vector:
        values = values * self.target_scale_ + self.target_mean_
        with np.errstate(over="ignore"):
            return np.exp(values) if self._is_logarithm else values
