"""Which kind of model suits a data set, from its size and shape."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from riskmin._base.estimator import traits_of
from riskmin._base.validation import (
    check_numbers,
    check_target,
    check_weights,
    encode_labels,
    refuse_lazy,
    refuse_times,
)
from riskmin._fit.adaptive.points import MIN_DENSE_COLUMNS, MIN_DENSE_SHARE
from riskmin._fit.statistics import bulk_deviation
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.rows import as_vectors
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._spaces.gram import bind
from riskmin.adaptive import AdaptiveKernelClassifier, AdaptiveKernelRegressor
from riskmin.erm import ERMClassifier, ERMRegressor
from riskmin.kernels import Gaussian
from riskmin.kernels._geometry import squared_norms
from riskmin.linear_model import LogisticRegression, Ridge
from riskmin.svm import SVC, SVR

Task = Literal["classification", "regression"]
Kind = Literal["adaptive", "linear", "kernel", "landmarks"]

#: The landmarks of a recommended Nyström model.
LANDMARKS = 1000

# Seconds on two cores, for each nanosecond that a kernel value takes. The "costs" benchmark measures them.
_EXACT_PER_PAIR = {"classification": 2e-10, "regression": 4.5e-10}
_LANDMARKS_PER_ROW = 4e-5
# Seconds for the factorisations of each one-vs-one problem.
_LANDMARKS_PER_PROBLEM = 2.0
# An exact fit that takes no longer than this is not worth approximating.
_QUICK_SECONDS = 10.0
# No recommended fit should take longer than this.
_MAX_SECONDS = 600.0
# With so many features in use, rows are nearly equally far apart, and a kernel has little to add.
_MANY_FEATURES = 100
_MANY_DENSE_FEATURES = 1000
_MANY_SPARSE_FEATURES = 2000
# The seconds of an adaptive fit on two cores: for a row, and for each of its dense features and outputs.
_ADAPTIVE_SECONDS = (1.5e-4, 1.5e-6, 1e-5)
# Its bytes for the same three, and the most that it should take.
_ADAPTIVE_BYTES = (900, 65, 400)
_MAX_ADAPTIVE_BYTES = 1.5e9
_MAX_ADAPTIVE_ROWS = 10**6
# Logistic regression's C, for rows of length 1.
_C_OF_UNIT_ROWS = 100.0
# A target with more distinct whole numbers than this is a quantity, and not a class.
_MAX_NUMBERED_CLASSES = 30


class Recommendation(NamedTuple):
    """The result of `recommend`.

    Attributes
    ----------
    estimator : estimator
        A model that has yet to be fitted.
    reason : str
        Why it suits the data, in a sentence or two.
    kind : {"adaptive", "linear", "kernel", "landmarks"}
        Whether it learns its kernel, is linear, or has a Gaussian kernel, either exactly or on landmarks.
    """

    estimator: Any
    reason: str

    @property
    def kind(self) -> Kind:
        if traits_of(self.estimator).tunes_itself:
            return "adaptive"
        if not hasattr(self.estimator, "kernel"):
            return "linear"
        return "landmarks" if hasattr(self.estimator, "landmarks") else "kernel"


def recommend(X: Rows, y: Any, sample_weight: Any = None, *, task: Task | None = None) -> Recommendation:
    """Choose an adaptive kernel, linear, exact kernel or landmark (Nyström) model from the data's size and sparsity.

    Nothing is fitted. A recommended classifier has probabilities. For any model but the adaptive one, the features
    should be on one scale, as they are after `StandardScaler`.

    Parameters
    ----------
    X : array, data frame or sparse matrix of numbers
    y : array of shape (n_samples,)
    sample_weight : array of shape (n_samples,), optional
    task : {"classification", "regression"}, optional
        By default, y holds classes if it is text, booleans or a few distinct whole numbers.

    Returns
    -------
    Recommendation
        The pair (estimator, reason).

    See Also
    --------
    SearchCV : Tune the recommended model's hyperparameters.
    TableClassifier, TableRegressor : Prepare a raw table, and fit the recommended model to it.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> choice = recommend(*load_digits(return_X_y=True))
    >>> choice.kind, choice.estimator
    ('adaptive', AdaptiveKernelClassifier())
    """
    if task not in (None, "classification", "regression"):
        raise ValueError(f'task must be "classification", "regression" or None, not {task!r}.')
    refuse_lazy(X)
    refuse_times(X)
    try:
        X = as_vectors(check_array(X, accept_sparse="csr", input_name="X"))
    except ValueError as error:
        error.add_note("For a table with text or missing cells, TableClassifier and TableRegressor choose a model.")
        raise
    y = check_target(recommend, y, X.shape[0])
    weights = check_weights(sample_weight, X.shape[0])
    return recommendation(X, y, weights, task or task_of(y[weights > 0]))


def recommendation(
    X: Rows,
    y: Array,
    weights: Vector,
    task: Task,
    *,
    fraction: float = 1.0,
    max_linear_features: float = np.inf,
    may_adapt: bool = True,
    n_ordinary: int | None = None,
) -> Recommendation:
    """The recommendation for rows that are already checked, and may be a sample with this `fraction` of all rows.

    For a table's features, `n_ordinary` counts those that are not words, with each category column as one.
    """
    X = as_vectors(X)
    targets: Array = encode_labels(y)[1] if task == "classification" else check_numbers(y)
    rows = UniqueRows.of(X, targets, weights, by_class=False).first_rows
    n_classes = len(np.unique(targets[rows])) if task == "classification" else 0
    shape = _DataShape.of(X, rows, fraction)
    if may_adapt and (reason := _reason_to_adapt(shape, n_classes, n_ordinary)):
        return Recommendation(AdaptiveKernelClassifier() if n_classes else AdaptiveKernelRegressor(), reason)
    exact_seconds, landmark_seconds = estimate_seconds(X, rows, n_classes, fraction)
    kind, reason = _choose_kind(shape, exact_seconds, landmark_seconds, is_text=n_ordinary == 0)
    if kind == "linear" and X.shape[1] > max_linear_features:
        kind = "kernel" if exact_seconds <= _MAX_SECONDS else "landmarks"
        reason = f"A linear model would suit, but {X.shape[1]:,} features are too many for a distributed linear fit."

    if task == "classification":
        if kind == "linear":
            mean_square = float(np.average(squared_norms(X), weights=weights)) or 1.0
            return Recommendation(
                LogisticRegression(C=max(_round_to_digits(_C_OF_UNIT_ROWS / mean_square, 1), 1.0)), reason
            )
        model = SVC(probability=True) if kind == "kernel" else ERMClassifier("logistic", landmarks=LANDMARKS)
        return Recommendation(model, reason)
    if kind == "linear":
        return Recommendation(Ridge(), reason)
    if kind == "landmarks":
        return Recommendation(ERMRegressor(landmarks=LANDMARKS), reason)
    scale = _round_to_digits(bulk_deviation(targets[weights > 0], weights[weights > 0]) or 1.0, 1)
    if 0.3 <= scale <= 2:
        return Recommendation(SVR(), reason)
    return Recommendation(SVR(C=scale, epsilon=scale / 10), f"{reason} C and epsilon follow the scale of y.")


def task_of(y: Array, n_rows: int | None = None) -> Task:
    """The task that a target implies. If `n_rows` is given, y may hold only the distinct targets of that many rows."""
    try:
        numbers = np.unique(y.astype(np.float64))
    except (TypeError, ValueError):
        return "classification"
    if y.dtype.kind in "bUS" or isinstance(y[0], str):
        return "classification"
    max_classes = max(min(_MAX_NUMBERED_CLASSES, (n_rows or len(y)) / 3), 2)
    are_whole = (numbers == numbers.round()).all()
    return "classification" if len(numbers) <= max_classes and are_whole else "regression"


def estimate_seconds(X: Rows, rows: Array, n_classes: int, fraction: float = 1.0) -> tuple[float, float]:
    """The estimated times of the exact kernel model and of the landmark model. A regression has 0 classes.

    `rows` are the distinct rows of X, and are this `fraction` of all the rows to be fitted.
    """
    ns_per_value = bind(Gaussian(gamma=1.0), X, rows[:1000]).ns_per_value
    per_pair = _EXACT_PER_PAIR["classification" if n_classes else "regression"]
    exact = per_pair * ns_per_value * (len(rows) / fraction) ** 2
    # Of k (k - 1) / 2 one-vs-one problems, each row is in k - 1.
    problems_per_row = max(n_classes - 1, 1)
    factorising = _LANDMARKS_PER_PROBLEM * (problems_per_row + 1) / 2
    reading_rows = _LANDMARKS_PER_ROW * ns_per_value * len(rows) / fraction
    return exact, problems_per_row * (factorising + reading_rows)


class _DataShape(NamedTuple):
    """The size of the data, in distinct rows and in features that are not always 0."""

    n_rows: float
    n_features: int
    nonzeros_per_row: float
    in_words: str

    @classmethod
    def of(cls, X: Rows, rows: Array, fraction: float) -> "_DataShape":
        if sparse.issparse(X):
            X = X[rows]
            n_features = len(np.unique(X.indices[X.data != 0]))
            nonzeros_per_row = np.count_nonzero(X.data) / len(rows)
        else:
            n_features = int(X.any(axis=0).sum())
            nonzeros_per_row = np.count_nonzero(X) / len(X)
        n_rows = len(rows) / fraction
        size = f"{len(rows):,} distinct rows" if fraction == 1 else f"about {_round_to_digits(n_rows, 2):,.0f} rows"
        return cls(n_rows, n_features, float(nonzeros_per_row), f"{size} of {n_features:,} features")

    @property
    def is_wide(self) -> bool:
        return self.n_features >= max(self.n_rows, _MANY_FEATURES)

    @property
    def is_like_text(self) -> bool:
        return self.n_features >= _MANY_SPARSE_FEATURES and self.nonzeros_per_row < 0.05 * self.n_features


def _reason_to_adapt(shape: _DataShape, n_classes: int, n_ordinary: int | None) -> str | None:
    """Why the adaptive model suits the data, or None if it does not."""
    if n_ordinary is None or n_ordinary >= _MANY_DENSE_FEATURES:
        is_mostly_zero = shape.nonzeros_per_row < MIN_DENSE_SHARE * shape.n_features
        if shape.is_like_text or (shape.is_wide and (is_mostly_zero or shape.n_features >= _MANY_DENSE_FEATURES)):
            return None
    elif n_ordinary == 0:
        return None
    n_dense = min(shape.n_features, max(MIN_DENSE_COLUMNS, 2 * shape.nonzeros_per_row))
    n_outputs = n_classes if n_classes > 2 else 1
    sizes = shape.n_rows * np.array([1, n_dense, n_outputs])
    seconds = float(sizes @ _ADAPTIVE_SECONDS)
    if shape.n_rows >= _MAX_ADAPTIVE_ROWS or sizes @ _ADAPTIVE_BYTES > _MAX_ADAPTIVE_BYTES:
        return None
    duration = "a few seconds at most" if seconds < 3 else _duration(seconds)
    return f"With {shape.in_words}, a kernel can be learnt from the data, in {duration} on two cores."


def _choose_kind(shape: _DataShape, exact: float, landmarks: float, *, is_text: bool) -> tuple[Kind, str]:
    """The kind of model that is not adaptive, and the reason, given the seconds that the two kernel models take."""
    size = shape.in_words
    if shape.is_wide:
        return "linear", f"With {size}, a linear model can already fit any target, and a kernel would add little."
    if is_text or shape.is_like_text:
        return "linear", (
            f"With {size}, about {shape.nonzeros_per_row:,.0f} of them non-zero in a row, the data is sparse, like "
            "text. A linear model is then usually as accurate as a kernel, and far quicker."
        )
    if exact <= max(_QUICK_SECONDS, min(2 * landmarks, _MAX_SECONDS)):
        return "kernel", f"With {size}, a Gaussian kernel can be fitted exactly, in {_duration(exact)} on two cores."
    too_slow = f"With {size}, an exact kernel fit would take {_duration(exact)} on two cores"
    if landmarks <= _MAX_SECONDS:
        return "landmarks", (
            f"{too_slow}. One on {LANDMARKS:,} landmarks takes {_duration(landmarks)}, and is usually close."
        )
    return "linear", f"{too_slow}, and even landmarks {_duration(landmarks)}. A linear model takes a few passes."


def _duration(seconds: float) -> str:
    if seconds < 1:
        return "under a second"
    if seconds <= 120:
        return f"about {_round_to_digits(seconds, 1):,.0f} s"
    if seconds <= 7200:
        return f"about {_round_to_digits(seconds / 60, 1):,.0f} min"
    return f"about {_round_to_digits(seconds / 3600, 1):,.0f} h"


def _round_to_digits(value: float, n_digits: int) -> float:
    """The value, rounded to so many significant digits."""
    return float(f"{value:.{n_digits}g}")
