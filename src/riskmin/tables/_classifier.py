"""TableClassifier."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from riskmin._base.classes import weighted_classes
from riskmin._base.estimator import CLASS_WEIGHT
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.validation import encode_labels
from riskmin._fit.conformal.predictors import SetPredictor
from riskmin._fit.folds import HeldOut
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin.selection import _threshold as thresholds
from riskmin.selection._folds import Sample
from riskmin.selection._out_of_fold import class_scores, positions_among
from riskmin.tables._base import TableModel, documented
from riskmin.tables._targets import match_label_spellings, merge_label_spellings

# A class with this share of the rows is seldom the one that is being looked for.
_CLEAR_MAJORITY = 0.6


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


@documented
class TableClassifier(ClassifierMixin, TableModel):
    """A classifier for a raw table: it scales numbers, encodes categories, dates and text, and imputes missing values.

    Identifiers are set aside. Columns are matched by name, and any others are ignored.

    Parameters
    ----------
    {parameters}
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class. "balanced" gives every class the same total weight.
    threshold : float, str or dict, default=None
        With two classes, the probability from which `predict` gives the positive one, or the score if the estimator has
        no probabilities. None leaves `predict` to the estimator. It can be chosen on out-of-fold predictions:

        - for a metric: "accuracy", "balanced_accuracy", "f1", "f2" or "matthews_corrcoef";
        - for the costs of the two errors, as in `{"false_positive": 1, "false_negative": 5}`;
        - for the best precision at `{"recall": 0.8}` or more, or the best recall at `{"precision": 0.8}` or more.
    pos_label : label, default=None
        The positive class, which the threshold is for. None is `classes_[1]`.

    Attributes
    ----------
    classes_ : array
        The classes. Spellings that differ only in case, spacing or a final full stop are one class.
    threshold_ : float or None
        The threshold that `predict` uses.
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableModel._parameter_constraints,
        "class_weight": CLASS_WEIGHT,
        "threshold": [None, Interval(Real, None, None, closed="neither"), StrOptions(set(thresholds.METRICS)), dict],
        "pos_label": [None, Real, str, "boolean"],
    }
    _task = "classification"
    _threshold: float | None = None
    #: The position of the positive class among two.
    _positive = 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        column_types: dict[Any, str] | None = None,
        weights_are_counts: bool = False,
        cv: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        threshold: float | str | dict[str, float] | None = None,
        pos_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts
        self.cv = cv
        self.class_weight = class_weight
        self.threshold = threshold
        self.pos_label = pos_label

    def _validate_params(self) -> None:
        super()._validate_params()
        if isinstance(self.threshold, dict) and not thresholds.is_valid_goal(self.threshold):
            raise ValueError(
                "As a dict, threshold gives a positive cost to both errors, as in "
                '{"false_positive": 1, "false_negative": 5}, or asks for a "precision" or a "recall" of up to 1. '
                f"It cannot be {self.threshold!r}."
            )
        if self._chooses_threshold and self.cv is False:
            raise ValueError(f"threshold={self.threshold!r} is chosen on held-out rows, so cv cannot be False.")
        if self.class_weight is not None and getattr(self.estimator, "class_weight", None) is not None:
            raise ValueError("Both the table model and its estimator have a class_weight. Set only one of them.")
        is_number = self.threshold is not None and not self._chooses_threshold
        has_proba = self.estimator is None or hasattr(self.estimator, "predict_proba")
        if is_number and has_proba and not 0 <= self.threshold <= 1:  # type: ignore[operator]
            raise ValueError(f"threshold is a probability, so it must be from 0 to 1, not {self.threshold!r}.")

    @property
    def _chooses_threshold(self) -> bool:
        return thresholds.is_goal(self.threshold)

    def _parse_target(self, y: Array, weights: Vector) -> Array:
        return merge_label_spellings(y, weights)

    def _fit_target(self, y: Array, weights: Vector) -> Array:
        classes, labels = encode_labels(y)
        self._check_classes(classes, np.bincount(labels, weights))
        return y

    def _check_classes(self, classes: Array, totals: Array) -> None:
        """Check the threshold against the classes and their total weights, and find the positive class."""
        names = classes.tolist()
        if self.threshold is not None and len(names) != 2:
            raise ValueError(f"A threshold decides between two classes, but y has {len(names)}. Use class_weight.")
        self._positive = 1
        if self.pos_label is not None:
            (label,) = match_label_spellings(np.array([self.pos_label]), classes).tolist()
            if len(names) != 2 or label not in names:
                raise ValueError(f"pos_label must be one of two classes, but it is {label!r} and y has {names!r:.200}.")
            self._positive = names.index(label)
        elif self.threshold is not None and not thresholds.treats_classes_alike(self.threshold):
            is_named = isinstance(names[1], str) and names[1].lower() not in ("yes", "y", "true")
            if is_named and totals[1] > _CLEAR_MAJORITY * totals.sum():
                advise(
                    f"The threshold takes {names[1]!r} as the positive class, though it is the commoner. "
                    f"If the one to find is {names[0]!r}, name it with pos_label."
                )

    def _class_factors(self, model: Any, classes: Array, totals: Array) -> Vector | None:
        """The factor on each class's weights. It is None if there is none, or the model has been given them instead."""
        setting = self.class_weight
        if setting is None:
            return None
        if isinstance(setting, dict):
            keys = match_label_spellings(np.fromiter(setting, object), classes).tolist()
            setting = dict(zip(keys, setting.values(), strict=True))
        if "class_weight" in model.get_params(deep=False):
            model.set_params(class_weight=setting)
            return None
        return weighted_classes(setting, classes, totals, least=1)[0]

    def _weigh_classes(self, model: Any, sample: Sample) -> Sample:
        if self.class_weight is None:
            return sample
        classes, labels = np.unique(sample.y, return_inverse=True)
        factors = self._class_factors(model, classes, np.bincount(labels, sample.all_weights))
        return sample if factors is None else sample._replace(weights=sample.all_weights * factors[labels])

    def _set_estimator(self, fitted: Any) -> None:
        super()._set_estimator(fitted)
        self._threshold = float(self.threshold) if isinstance(self.threshold, Real) else None

    def _learn_from(self, held_out: HeldOut, sample: Sample) -> None:
        labels = positions_among(self.classes_, sample.y)
        self._conformal = SetPredictor.fit(held_out, labels, self._new_row_weight(sample))
        if self._chooses_threshold:
            is_positive = labels[held_out.rows] == self._positive
            scores = held_out.outputs[:, self._positive]
            self._threshold = thresholds.best_threshold(self.threshold, is_positive, scores, held_out.weights)
            if self._threshold <= scores.min():
                advise(
                    f"The threshold for {thresholds.describe_goal(self.threshold)} flags every held-out row, so the "
                    "model will too. Its scores are too coarse, or tell the classes apart too little."
                )
                self._threshold = 0.0 if hasattr(self, "predict_proba") else self._threshold

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self.class_weight is not None:
            how = "to have equal totals" if self.class_weight == "balanced" else f"by {self.class_weight}"
            notes.append(f"Classes: weighted {how}.")
        if self.threshold_ is not None:
            score = "probability" if hasattr(self, "predict_proba") else "score"
            why = (
                f", chosen out of fold for {thresholds.describe_goal(self.threshold)}"
                if self._chooses_threshold
                else ""
            )
            label = self.classes_.tolist()[self._positive]
            notes.append(f"Threshold: {label!r} from a {score} of {self.threshold_:.4g}{why}.")
        return notes

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on these rows. A label counts as the class that it is a spelling of."""
        check_is_fitted(self, "estimator_")
        return super().score(X, match_label_spellings(column_or_1d(y), self.classes_), sample_weight)

    @property
    def classes_(self) -> Array:
        check_is_fitted(self, "estimator_")
        return self.estimator_.classes_

    @property
    def threshold_(self) -> float | None:
        check_is_fitted(self, "estimator_")
        return self._threshold

    def predict(self, X: Rows) -> Array:
        """Predict each row's class. One warning reports unseen categories and values far outside the training range."""
        if self.threshold_ is None:
            return self._call_estimator("predict", X)
        is_positive = self._call_estimator(class_scores, X)[:, self._positive] >= self.threshold_
        return self.classes_[np.where(is_positive, self._positive, 1 - self._positive)]

    def predict_set(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Array:
        """Return, for each row, a set of classes that holds its true one with this probability.

        It is a conformal set: the classes whose probability, or else score, reaches a limit that is set out of fold.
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
        rows, level, weights = self._conformal_inputs(X, confidence_level, sample_weight)
        return self._conformal.sets(self._call_estimator(class_scores, rows), level, weights)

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
