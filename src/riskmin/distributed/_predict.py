"""Lazy predictions."""

from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from riskmin._rows import count_rows
from riskmin._typing import Array, Rows
from riskmin.distributed._cluster import in_a_task
from riskmin.distributed._collections import Parts
from riskmin.distributed._dataset import parcel, unpacked
from riskmin.erm import KernelRidge
from riskmin.selection._stages import fitted_final

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def predict(model: Any, X: Any, *, method: str = "predict") -> da.Array:
    """A lazy Dask array with the model's prediction for each row of X, in blocks like those of X.

    Parameters
    ----------
    model : fitted estimator
        Any, however it was fitted. A copy of it, as it is now, travels once to each worker.
    X : Dask array or data frame
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}, default="predict"

    Examples
    --------
    >>> import dask.array as da
    >>> from riskmin import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [1, 3])
    >>> predict(model, da.arange(4, chunks=2)[:, None]).compute()
    array([1., 3., 5., 7.])
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
    check_is_fitted(model)
    getattr(model, method)  # whose own error says why it is missing
    tasks, lengths = Parts.of(X, "X")
    expected = getattr(model, "n_features_in_", None)
    if isinstance(X, da.Array) and expected not in (None, X.shape[1]) and not np.isnan(X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} features, but {type(model).__name__} is expecting {expected} as input.")
    empty, shared = _no_outputs(model, method), parcel(model)
    blocks = [
        da.from_delayed(delayed(_outputs)(shared, method, number, task, empty), (length, *empty.shape[1:]), meta=empty)
        for number, (task, length) in enumerate(
            zip(tasks, lengths or np.full(len(tasks), np.nan).tolist(), strict=True)
        )
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _no_outputs(model: Any, method: str) -> Array:
    """An array of no rows, of the type and width that the model gives."""
    final = fitted_final(model)
    if not is_classifier(model):
        if is_outlier_detector(model) and method == "predict":
            return np.empty(0, np.intp)
        # Only a model of several targets keeps a second axis on these.
        if np.ndim(getattr(final, "coef_", ())) == 2 and not hasattr(final, "kernel"):
            return np.empty((0, len(final.coef_)))
        return np.empty((0, *np.shape(final.dual_coef_)[1:]) if isinstance(final, KernelRidge) else 0)
    classes = len(model.classes_)
    if method == "predict":
        return model.classes_[:0]
    if method == "decision_function" and classes == 2:
        return np.empty(0)
    by_pairs = method == "decision_function" and getattr(final, "decision_function_shape", None) == "ovo"
    return np.empty((0, classes * (classes - 1) // 2 if by_pairs else classes))


def _outputs(model: bytes, method: str, number: int, X: Rows, empty: Array) -> Array:
    if not count_rows(X):
        return empty
    with in_a_task(is_muted=False):
        try:
            return getattr(unpacked(model), method)(X)
        except ValueError as error:
            raise ValueError(f"In block {number}: {error}") from error
