"""TableRegressor."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from riskmin._base.validation import check_numbers
from riskmin._fit.conformal.predictors import IntervalPredictor
from riskmin._fit.folds import HeldOut
from riskmin._fit.statistics import deviation, mean
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.selection._folds import Sample
from riskmin.selection._out_of_fold import predictions_of, within_range_of
from riskmin.selection._stages import workers_for
from riskmin.tables._base import TableModel, documented
from riskmin.tables._targets import needs_raw_target, parse_numeric_target


@documented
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
        cv: Any = None,
        log_target: bool = False,
    ) -> None:
        self.estimator = estimator
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts
        self.cv = cv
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

    def _learn_from(self, held_out: HeldOut, sample: Sample) -> None:
        with workers_for(self.estimator_) as workers:
            self._conformal = IntervalPredictor.fit(held_out, sample.X, sample.y, self._new_row_weight(sample), workers)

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

    def predict_interval(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Matrix:
        """Return a range for each row that holds its target with this probability, and is wider where errors are.

        It is a conformal interval, from the errors of out-of-fold predictions. The level is an average over new rows
        that are like the training rows, and no promise for each. Too few rows give infinite intervals, and a warning.

        Parameters
        ----------
        X : as for `predict`
        confidence_level : float, default=0.9
        sample_weight : array of shape (n_samples,), optional
            If the training weights were density ratios, those of these rows. By default each has their expected value.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper end, in the units of y.
        """
        rows, level, weights = self._conformal_inputs(X, confidence_level, sample_weight)
        predictions = self._call_estimator(predictions_of, rows)
        intervals = self._in_units_of_y(self._conformal.intervals(rows.matrix, predictions, level, weights))
        return intervals if self._is_logarithm else within_range_of(self.estimator_, intervals)

    def _in_units_of_estimator(self, y: Vector) -> Vector:
        return ((np.log(y) if self._is_logarithm else y) - self.target_mean_) / self.target_scale_

    def _in_units_of_y(self, values: Array) -> Array:
        values = values * self.target_scale_ + self.target_mean_
        with np.errstate(over="ignore"):
            return np.exp(values) if self._is_logarithm else values
