"""Checking users' input, and bringing it to the few forms that compiled code takes."""

import contextlib
import sys
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from riskmin._fit.kernel_input import KernelInput, is_precomputed
from riskmin._runtime.rows import as_rows, canonical, column_names, count_rows
from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin._runtime.workers import in_bands


def check_rows(estimator: Any, X: Rows, kernel: Any, *, reset: bool) -> Rows:
    """X as a C-ordered float64 array or a canonical CSR array. It is copied rather than changed.

    For a user's own kernel, X is that kernel's to interpret, and only has to have rows.
    """
    kernel_input = KernelInput.of(kernel)
    if kernel_input is KernelInput.PRECOMPUTED and sparse.issparse(X):
        raise ValueError("Sparse precomputed kernels are not supported: pass a dense matrix, with K.toarray().")
    if kernel_input is KernelInput.OBJECTS:
        if reset:
            forget_features(estimator)
        refuse_lazy(X)
        X = as_rows(X)
        if count_rows(X) == 0:
            raise ValueError("X has no rows.")
        if len(getattr(X, "shape", ())) == 2:
            validate_data(estimator, X, skip_check_array=True, reset=reset)
        return X
    try:
        return check_matrix(estimator, X, reset=reset)
    except ValueError as error:
        if "convert string" in str(error):
            error.add_note("This kernel takes numbers. For text, use riskmin.kernels.BagOfWords or Spectrum.")
        raise


def check_training_rows(estimator: Any, X: Rows) -> Rows:
    """The rows of a convex fit. A linear model reads them in place, and a precomputed kernel must be square."""
    if not estimator._traits.has_kernel:
        return check_matrix(estimator, X, reset=True, in_place=True)
    X = check_rows(estimator, X, estimator.kernel, reset=True)
    if is_precomputed(estimator.kernel) and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, but X has shape {X.shape}.")
    return X


def forget_features(estimator: Any) -> None:
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)


def refuse_lazy(X: Rows) -> None:
    if hasattr(X, "collect") and not hasattr(X, "shape"):
        raise ValueError("X is a lazy frame. Call its collect() first.")
    if hasattr(type(X), "__dask_graph__"):
        raise ValueError(
            "X is a Dask collection, which would be gathered on this machine. Use riskmin.distributed.fit and "
            "riskmin.distributed.predict, or call its compute() first."
        )


def refuse_times(X: Rows, skip: Container[int] = ()) -> None:
    """Refuse dates and durations. As numbers they would depend on their stored unit, and a missing one be huge."""
    names = column_names(X) or []
    if names:
        kinds = list(getattr(X, "dtypes", ()))
    else:
        kinds = [X.dtype] if isinstance(X, np.ndarray) and X.dtype.kind in "mM" else []
    times = {kind for kind in set(kinds) if str(kind).lower().startswith(("date", "time", "duration", "period"))}
    for feature, kind in enumerate(kinds if times else ()):
        if kind in times and feature not in skip:
            raise ValueError(
                f"{f'Feature {names[feature]!r}' if names else 'X'} holds times, of type {kind}. "
                "Convert them to numbers in a unit of your choice, such as days since some date."
            )


def check_matrix(estimator: Any, X: Rows, *, reset: bool, in_place: bool = False) -> Rows:
    """`check_rows` for vectors. `in_place` spares a dense array the copy: it may stay float32, in any order."""
    if reset:
        forget_features(estimator)
    if passes_as_it_is(estimator, X, reset=reset):
        return X
    refuse_lazy(X)
    refuse_times(X)
    form = {"dtype": [np.float64, np.float32]} if in_place else {"dtype": np.float64, "order": "C"}
    X = validate_data(estimator, X, accept_sparse="csr", reset=reset, **form)
    if not sparse.issparse(X):
        return X if X.flags.aligned else X.copy()
    return canonical(sparse.csr_array(X, dtype=np.float64))


def passes_as_it_is(estimator: Any, X: Rows, *, reset: bool) -> bool:
    """Whether X is an array that scikit-learn's check would return unchanged. With `reset`, its width is recorded.

    That check takes several times as long as predicting one row, and reads a large array in one thread.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype != np.float64 or not X.size:
        return False
    if not (X.flags.c_contiguous and X.flags.aligned):
        return False
    if not all(in_bands(lambda band: np.isfinite(X[band]).all(), *X.shape)):
        return False
    fitted = vars(estimator)
    if reset:
        fitted["n_features_in_"] = X.shape[1]
    return fitted.get("n_features_in_") == X.shape[1] and "feature_names_in_" not in fitted


def check_target(estimator: Any, y: Any, n_rows: int, *, multi_output: bool = False) -> Array:
    """y as an array with an entry for each row or, with `multi_output`, perhaps several."""
    if y is None:
        name = getattr(estimator, "__name__", type(estimator).__name__)
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if multi_output and not sparse.issparse(y) and np.asarray(y).ndim == 2:
        y = np.asarray(y)
        if not y.shape[1]:
            raise ValueError("y has no columns.")
    elif not _is_plain_vector(y):
        y = column_or_1d(y, warn=True)
    check_lengths(n_rows, len(y))
    return y


def _is_plain_vector(y: Any) -> bool:
    """Whether scikit-learn's check would return y as it is, after a twentieth of a small fit's time."""
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufU" and y.flags.c_contiguous


def check_lengths(rows: int, targets: int) -> None:
    if rows != targets:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {rows} rows, y has {targets}.")


def check_numbers(y: Any, *, copy: bool = True) -> Array:
    """A regression target as finite float64."""
    try:
        y = y.astype(np.float64, casting="unsafe" if y.dtype.kind in "OUS" else "same_kind", copy=copy)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression target must be numbers, but y is not: {error}.") from error
    assert_all_finite(y, input_name="y")
    return y


def check_alphas(alpha: Any, n_targets: int) -> Vector:
    """A ridge penalty for each target."""
    alphas = np.array(alpha, dtype=np.float64).ravel()
    if len(alphas) not in (1, n_targets) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(
            f"alpha must be one finite number of at least 0, or one for each of the {n_targets} targets, not {alpha!r}."
        )
    return np.broadcast_to(alphas, n_targets)


def check_penalties(name: str, values: Any, may_be_zero: bool = False, most: float = sys.float_info.max) -> Vector:
    """One or more candidates for a parameter of the penalty."""
    try:
        candidates = np.array(values, np.float64, ndmin=1)
    except (TypeError, ValueError):
        candidates = np.empty(0)
    is_valid = ((candidates >= 0) if may_be_zero else (candidates > 0)) & (candidates <= most)
    if candidates.ndim > 1 or not len(candidates) or not is_valid.all():
        limits = ("of at least 0" if may_be_zero else "above 0") + (f" and at most {most:g}" if most <= 1 else "")
        raise ValueError(f"{name} must be one or more numbers {limits}, not {values!r:.80}.")
    return candidates


def check_weights(sample_weight: Any, n_rows: int, *, may_be_zero: bool = False) -> Vector:
    """One weight for each row. Only a model that learns in parts can take a batch whose weights `may_be_zero`."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows: expected ({n_rows},).")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}. "
            "A weight is a number of repetitions of its row."
        )
    if not (may_be_zero or weights.any()):
        raise ValueError("Every sample_weight is zero, which leaves no rows. At least one weight must be positive.")
    check_total_weight(weights)
    return weights


def check_groups(groups: Any, n_rows: int) -> None:
    if groups is None:
        return
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
    try:
        np.unique(groups)
    except TypeError as error:
        raise ValueError(
            f"The groups cannot be sorted, as missing values or mixed types would cause: {error}."
        ) from error


def check_total_weight(weights: Vector) -> None:
    """Refuse weights whose sum nearly overflows, as solvers multiply it by residuals."""
    with np.errstate(over="ignore"):
        if not weights.sum() < 1e304:
            raise ValueError("The weights are so large that their sum overflows. Divide them by a constant.")


@contextlib.contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Leave the estimator as it was if the body fails or is interrupted."""
    before = estimator.__dict__.copy()
    try:
        yield
    except BaseException:
        estimator.__dict__.clear()
        estimator.__dict__.update(before)
        raise


def encode_labels(y: Array, *, may_be_one: bool = False, is_part: bool = False) -> tuple[Array, Indices]:
    """The sorted classes, and each row's index among them.

    `is_part` says that y is only a part of the target, so that many classes for its length are expected.
    """
    try:
        assert_all_finite(y, input_name="y")
    except (TypeError, ValueError) as error:
        if y.dtype != object:
            raise
        raise ValueError("Input y contains NaN or another missing label. Drop those rows.") from error
    try:
        classes, labels = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"The labels in y cannot be sorted, as missing values or mixed types would cause: {error}."
        ) from error
    # Few classes of integers or text are always valid, and the check takes as long as a small fit.
    if y.dtype.kind not in "biuU" or 2 * len(classes) > len(y):
        check_classification_targets(np.repeat(classes, 2) if is_part else y)
    if len(classes) < 2 and not may_be_one:
        raise ValueError(f"A classifier needs at least two classes, but got 1 class, {classes.tolist()[0]!r}.")
    return classes, labels
