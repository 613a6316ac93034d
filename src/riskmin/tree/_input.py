"""A user's table as numbers, with a code in place of each category."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from riskmin._base.validation import forget_features, passes_as_it_is, refuse_lazy, refuse_times
from riskmin._runtime.rows import as_dense, canonical, column_names, column_of, is_data_frame, is_pandas
from riskmin._runtime.types import Array, Rows, Vector

# Trees convert these a block at a time, which spares a copy of the whole.
_DTYPES = [np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint16, np.bool_]

Categories = list[Array | None]


def find_categories(X: Rows, setting: Any) -> Categories | None:
    """For each feature, its sorted categories, or None if it is numeric. The result is None if all are numeric.

    `setting` is the estimator's `categorical_features`.
    """
    refuse_lazy(X)
    if setting is None or (isinstance(setting, str) and not is_data_frame(X)):
        return None
    if sparse.issparse(X):
        if (np.asarray(setting).dtype == bool and not np.any(setting)) or not len(setting):
            return None
        raise ValueError("categorical_features needs a dense array or a data frame, but X is sparse.")
    X = _as_table(X)
    features = range(X.shape[1])
    if isinstance(setting, str):
        is_categorical = [_holds_categories(column_of(X, feature)) for feature in features]
    else:
        is_categorical = _categorical_mask(X, setting)
    if not any(is_categorical):
        return None
    return [_sorted_categories(X, feature) if is_categorical[feature] else None for feature in features]


def encode_features(estimator: Any, X: Rows, categories: Categories | None, *, reset: bool) -> Rows:
    """X as a numeric array or a canonical CSR array. A missing category becomes NaN, and an unknown one -1."""
    if reset:
        forget_features(estimator)
    if categories is None and passes_as_it_is(estimator, X, reset=reset):
        return X
    refuse_lazy(X)
    refuse_times(X, skip={feature for feature, known in enumerate(categories or ()) if known is not None})
    takes_missing = estimator.__sklearn_tags__().input_tags.allow_nan
    options = {"accept_sparse": "csr", "dtype": _DTYPES, "ensure_all_finite": "allow-nan" if takes_missing else True}
    try:
        if categories is None:
            X = validate_data(estimator, X, reset=reset, **options)
        else:
            X = _as_table(as_dense(X))
            validate_data(estimator, X, reset=reset, skip_check_array=True)
            columns = [
                _numeric_column(X, feature) if known is None else _category_codes(X, feature, known)
                for feature, known in enumerate(categories)
            ]
            X = check_array(np.column_stack(columns), input_name="X", estimator=estimator, **options)
    except ValueError as error:
        if "convert string" in str(error):
            error.add_note(
                "A column of text must be among the categorical_features when the tree is fitted."
                if takes_missing
                else "An optimal tree takes only numbers. Encode categories first, for example with OneHotEncoder."
            )
        raise
    return canonical(sparse.csr_array(X, dtype=np.float64)) if sparse.issparse(X) else X


def _as_table(X: Rows) -> Rows:
    table = X if is_data_frame(X) or isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if len(table.shape) != 2:
        raise ValueError(f"X must be a table with a row for each sample, but it has shape {table.shape}.")
    return table if is_data_frame(table) else np.asarray(table)


def _holds_categories(column: Any) -> bool:
    """Whether a column is categorical, by the name of its pandas or Polars type. Objects count if one is text."""
    name = str(column.dtype).lower()
    if name == "object":
        return any(isinstance(value, str) for value in _to_list(column))
    return name.startswith(("categor", "str", "large_string", "enum", "dictionary"))


def _categorical_mask(X: Rows, setting: Any) -> list[bool]:
    """Which features are categorical, from a mask or a list of names and indices."""
    n_features = X.shape[1]
    given = list(setting)
    if given and all(isinstance(entry, bool | np.bool_) for entry in given):
        if len(given) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(given)} entries, but X has {n_features} features."
            )
        return given
    names = column_names(X) or []
    mask = [False] * n_features
    for entry in given:
        if isinstance(entry, str) and entry in names:
            mask[names.index(entry)] = True
        elif isinstance(entry, int | np.integer) and -n_features <= entry < n_features:
            mask[entry] = True
        else:
            columns = f"the columns {names}" if names else f"{n_features} columns with no names: give indices"
            raise ValueError(f"categorical_features has {entry!r}, but X has {columns}.")
    return mask


def _to_list(column: Any) -> list[Any]:
    return column.to_list() if hasattr(column, "to_list") else column.tolist()


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True


def _feature_name(X: Rows, feature: int) -> str:
    names = column_names(X)
    return str(feature) if names is None else repr(names[feature])


def _sorted_categories(X: Rows, feature: int) -> Array:
    try:
        known = sorted(value for value in set(_to_list(column_of(X, feature))) if not _is_missing(value))
    except TypeError as error:
        raise ValueError(
            f"The categories of feature {_feature_name(X, feature)} must be of one sortable type: {error}."
        ) from error
    return np.fromiter(known, object, len(known))


def _category_codes(X: Rows, feature: int, known: Array) -> Vector:
    values = _to_list(column_of(X, feature))
    known_codes = {value: code for code, value in enumerate(known)}
    codes = {value: np.nan if _is_missing(value) else known_codes.get(value, -1) for value in set(values)}
    given = [value for value in codes if not _is_missing(value)]
    if len(known) and given and all(isinstance(value, str) != isinstance(known[0], str) for value in given):
        raise ValueError(
            f"Feature {_feature_name(X, feature)} was fitted with categories like {known[0]!r}, but now has "
            f"{given[0]!r}. Text never equals a number: give it in the type that it had."
        )
    return np.fromiter(map(codes.__getitem__, values), np.float64, len(values))


def _numeric_column(X: Rows, feature: int) -> Vector:
    column = column_of(X, feature)
    try:
        if str(column.dtype).startswith("complex"):
            raise TypeError("they cannot be complex")
        if is_pandas(column):
            return column.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(column).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Feature {_feature_name(X, feature)} is not categorical, so it must be numbers: {error}."
        ) from error
