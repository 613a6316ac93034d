"""Which kind of model suits a data set, from its size and shape."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from riskmin._base.validation import (
    check_numbers,
    check_target,
    check_weights,
    encode_labels,
    refuse_lazy,
    refuse_times,
)
from riskmin._fit.statistics import bulk_deviation
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.rows import as_vectors
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._spaces.gram import bind
from riskmin.erm import ERMClassifier, ERMRegressor
from riskmin.kernels import Gaussian
from riskmin.linear import Ridge
from riskmin.svm import SVC, SVR, LinearSVC

Task = Literal["classification", "regression"]
Kind = Literal["linear", "kernel", "landmarks"]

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
_MANY_SPARSE_FEATURES = 2000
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
    kind : {"linear", "kernel", "landmarks"}
        Whether it is linear, an exact kernel model, or a Nyström approximation on landmarks.
    """

    estimator: Any
    reason: str

    @property
    def kind(self) -> Kind:
        if not hasattr(self.estimator, "kernel"):
            return "linear"
        return "landmarks" if hasattr(self.estimator, "landmarks") else "kernel"


def recommend(X: Rows, y: Any, sample_weight: Any = None, *, task: Task | None = None) -> Recommendation:
    """Choose a linear, exact kernel or landmark (Nyström) model from the data's size and sparsity.

    Nothing is fitted. The features should be on one scale, as they are after `StandardScaler`.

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
    ('kernel', SVC())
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
    X: Rows, y: Array, weights: Vector, task: Task, fraction: float = 1.0, max_linear_features: float = np.inf
) -> Recommendation:
    """The recommendation for rows that are already checked, and may be a sample with this `fraction` of all rows."""
    X = as_vectors(X)
    targets: Array = encode_labels(y)[1] if task == "classification" else check_numbers(y)
    rows = UniqueRows.of(X, targets, weights, by_class=False).first_rows
    n_classes = len(np.unique(targets[rows])) if task == "classification" else 0
    kind, reason = _choose_kind(X, rows, n_classes, fraction)
    if kind == "linear" and X.shape[1] > max_linear_features:
        exact_seconds, _ = estimate_seconds(X, rows, n_classes, fraction)
        kind = "kernel" if exact_seconds <= _MAX_SECONDS else "landmarks"
        reason = f"A linear model would suit, but {X.shape[1]:,} features are too many for a distributed linear fit."

    if task == "classification":
        models = {"linear": LinearSVC(), "kernel": SVC(), "landmarks": ERMClassifier(landmarks=LANDMARKS)}
        return Recommendation(models[kind], reason)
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


def _choose_kind(X: Rows, rows: Array, n_classes: int, fraction: float) -> tuple[Kind, str]:
    """The kind of model for these distinct rows, and the reason."""
    n_rows = len(rows)
    if sparse.issparse(X):
        X = X[rows]
        rows = np.arange(n_rows)
        n_features = len(np.unique(X.indices[X.data != 0]))
        nonzeros_per_row = np.count_nonzero(X.data) / n_rows
    else:
        n_features = int(X.any(axis=0).sum())
        nonzeros_per_row = np.count_nonzero(X) / len(X)
    size = f"{n_rows:,} distinct rows" if fraction == 1 else f"about {_round_to_digits(n_rows / fraction, 2):,.0f} rows"
    size += f" of {n_features:,} features"

    if n_features >= max(n_rows / fraction, _MANY_FEATURES):
        return "linear", f"With {size}, a linear model can already fit any target, and a kernel would add little."
    if n_features >= _MANY_SPARSE_FEATURES and nonzeros_per_row < 0.05 * n_features:
        return "linear", (
            f"With {size}, about {nonzeros_per_row:,.0f} of them non-zero in a row, the data is sparse, like text. A "
            "linear model is then usually as accurate as a kernel, and far quicker."
        )
    exact, landmarks = estimate_seconds(X, rows, n_classes, fraction)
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
