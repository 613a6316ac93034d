"""Sets of rows in any container: an array, a sparse matrix, a data frame, or a list of objects."""

import copy
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import CsrArray, is_sparse, sparse
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin._runtime.workers import in_bands

# These and sparse matrices are told from data frames without Narwhals, which is imported only when needed.
# Its import would delay a command's start, and its tests would slow the prediction of one row.
_PLAIN_CONTAINERS = (np.ndarray, list)


def is_data_frame(X: object) -> bool:
    """Whether X is a data frame in memory, of pandas, Polars, PyArrow or another library that Narwhals knows."""
    if isinstance(X, _PLAIN_CONTAINERS) or is_sparse(X):
        return False
    from narwhals.dependencies import is_into_dataframe

    return is_into_dataframe(X)


def is_pandas(X: object) -> bool:
    """Whether X is a data frame or a series of pandas, or of a library with its interface."""
    if isinstance(X, _PLAIN_CONTAINERS) or is_sparse(X):
        return False
    from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series

    return is_pandas_like_dataframe(X) or is_pandas_like_series(X)


def column_names(X: Rows) -> list[Any] | None:
    """The names of a data frame's columns, or None if X is not a data frame.

    Narwhals would refuse repeated names, which most estimators allow, so the frame itself is asked.
    """
    if not is_data_frame(X):
        return None
    from narwhals.dependencies import is_pyarrow_table

    return list(X.column_names if is_pyarrow_table(X) else X.columns)


def count_rows(X: Rows) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def as_rows(X: Rows, name: str = "X") -> Rows:
    """X in a form that `take` can index. What is in its rows is for a kernel to interpret."""
    if is_sparse(X):
        return X.tocsr()
    is_sized = len(X.shape) > 0 if hasattr(X, "shape") else hasattr(X, "__len__")
    if isinstance(X, str | bytes | dict) or not (is_sized and hasattr(X, "__getitem__")):
        raise ValueError(f"{name} must be an array or a list with one entry for each row, not {type(X).__name__}.")
    return X


def take(X: Rows, rows: Indices | slice) -> Rows:
    """Some rows of X, in the same kind of container."""
    if is_pandas(X):
        return X.iloc[rows]
    if hasattr(X, "shape"):
        return X[rows]
    indices = range(len(X))[rows] if isinstance(rows, slice) else rows
    return [X[index] for index in indices]


def copy_rows(X: Rows, rows: Indices) -> Rows:
    """A copy of some rows, which no later change to the caller's X can reach."""
    if type(X) is np.ndarray and X.ndim == 2 and X.flags.c_contiguous and X.dtype == np.float64:
        out = np.empty((len(rows), X.shape[1]))
        in_bands(lambda band: X.take(rows[band], axis=0, out=out[band], mode="wrap"), *out.shape)
        return out
    taken = take(X, rows)
    if not isinstance(taken, list):
        return taken
    return [copy.copy(row) if is_sequence(row) else row for row in taken]


def is_sequence(row: object) -> bool:
    return isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)


def column_of(X: Rows, index: int | list[int]) -> Rows:
    """One column of a table, or a table of several."""
    return X.iloc[:, index] if is_pandas(X) else X[:, index]


def concatenate(first: Rows, second: Rows) -> Rows:
    """The rows of `first`, followed by those of `second`. Data frames must have the same columns."""
    if is_sparse(first) or is_sparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    if is_data_frame(first) and is_data_frame(second):
        if column_names(first) != column_names(second):
            raise ValueError(f"The columns differ: {column_names(first)} and {column_names(second)}.")
        return type(first)({name: np.concatenate([first[name], second[name]]) for name in first.columns})
    if max(len(getattr(X, "shape", ())) for X in (first, second)) > 1:
        tables = map(np.asarray, (first, second))
        return np.concatenate([X[:, None] if X.ndim == 1 else X for X in tables])
    return [*first, *second]


def as_dense(X: Rows) -> Rows:
    """A sparse matrix as an array, and anything else as it is."""
    return X.toarray() if is_sparse(X) else X


def as_matrix(X: Rows) -> Rows:
    """X as a float64 array or CSR array."""
    try:
        if is_sparse(X):
            X = sparse.csr_array(X, dtype=np.float64)
        else:
            X = np.asarray(X)
            if X.dtype.kind in "mMc":
                raise TypeError(f"{X.dtype} is not a real number. Give times in a unit of your choice")
            X = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"This kernel takes rows of numbers: {error}. For text, use BagOfWords or Spectrum."
        ) from error
    if X.ndim != 2:
        raise ValueError(f"A kernel takes a matrix with one row for each point, not shape {X.shape}.")
    return X


def as_vectors(X: Rows, n_features: int | None = None) -> Rows:
    """X as compiled code takes it: finite, and C-ordered or canonical CSR. It is copied rather than changed."""
    X = as_matrix(X)
    if n_features is not None and X.shape[1] != n_features:
        raise ValueError(f"X has {X.shape[1]} features, but the kernel's other points have {n_features}.")
    X = canonical(X) if is_sparse(X) else np.require(X, requirements=["C", "A"])
    if not np.isfinite(X.data if is_sparse(X) else X).all():
        raise ValueError("The kernel's input contains NaN or infinity.")
    return X


def canonical(X: CsrArray) -> CsrArray:
    """X with sorted, distinct and contiguous indices. It is copied if it must change."""
    X.check_format()  # compiled code trusts the indices
    if not X.has_canonical_format or not (X.data.flags.c_contiguous and X.indices.flags.c_contiguous):
        X = X.copy()
        X.sum_duplicates()
    return X


def hash_strings(strings: Iterable[str], n_words: int) -> Array:
    """A hash of each string, as a row of 64-bit words. It is the same in every process."""
    hashes = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8 * n_words) for text in strings)
    return np.frombuffer(b"".join(each.digest() for each in hashes), "<u8").reshape(-1, n_words)


def comparable(X: Rows) -> Rows | None:
    """A float64 matrix whose rows are equal where those of X are, or None unless X holds only numbers and strings."""
    if is_sparse(X):
        return canonical(sparse.csr_array(X, dtype=np.float64)) if X.dtype.kind in "biuf" else None
    if isinstance(X, np.ndarray) and X.ndim == 2:
        numbers = _exact_float64(X)
        if numbers is not None:
            return numbers
    keys = []
    for column in _columns(X):
        key = _column_keys(column)
        if key is None:
            return None
        keys.append(key)
    return np.hstack(keys) if keys else None


def _columns(X: Rows) -> list[Any]:
    """The columns of a data frame, or of sequences of one length. Any other rows make up a single column."""
    if is_data_frame(X):
        return [column_of(X, index) for index in range(X.shape[1])]
    rows = list(take(X, slice(None)))
    lengths = {len(row) if is_sequence(row) else None for row in rows}
    is_table = len(lengths) == 1 and None not in lengths
    return list(zip(*rows, strict=True)) if is_table else [rows]


def _column_keys(column: Any) -> Matrix | None:
    """`comparable` for one column: its numbers, or 106 bits of each string's hash."""
    if hasattr(column, "dtype"):
        numbers = _exact_float64(np.asarray(column)[:, None])
        if numbers is not None:
            return numbers
    values = list(column)
    if all(isinstance(value, str) for value in values):
        return (hash_strings(values, 2) >> 11).astype(np.float64)
    if all(isinstance(value, float | int | np.number | np.bool_) for value in values):
        return _exact_float64(np.array(values)[:, None])
    return None


def _exact_float64(values: Array) -> Matrix | None:
    """The values as float64, or None if they are not numbers that it holds exactly."""
    kind = values.dtype.kind
    is_exact = kind in "bf" or (kind in "iu" and -(2**53) < values.min(initial=0) <= values.max(initial=0) < 2**53)
    return np.ascontiguousarray(values, dtype=np.float64) if is_exact else None


def as_callback_input(X: Rows) -> Rows:
    """X as a user's function receives it. An array is read-only, and a matrix is float64, which cannot wrap round."""
    if not isinstance(X, np.ndarray):
        return X
    numbers = _exact_float64(X) if X.ndim == 2 and X.dtype.kind != "b" else None
    view = (X if numbers is None else numbers).view()
    view.flags.writeable = False
    return view
