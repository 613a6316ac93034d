"""Any table as named Polars columns of a few plain types."""

import datetime
import decimal
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array

from riskmin._estimator.validation import refuse_lazy
from riskmin._rows import as_vectors, column_of
from riskmin._typing import Array, Rows
from riskmin.tables._fork import refuse_dead_polars


class Table:
    """Columns are converted only when asked for. Those of an array are named x0, x1 and so on."""

    def __init__(self, X: Rows) -> None:
        refuse_lazy(X)
        refuse_dead_polars()
        self.has_names, self.is_sparse = hasattr(X, "columns"), sparse.issparse(X)
        if self.is_sparse:
            X = as_vectors(check_array(X, accept_sparse="csr", input_name="X"))
        elif not self.has_names:
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if 0 in X.shape:
            raise ValueError(f"X has no {'rows' if X.shape[1] else 'columns'}: its shape is {X.shape}.")
        self._columns: dict[str, pl.Series] = {}
        self._X, self.height, self.width = X, int(X.shape[0]), int(X.shape[1])

    @functools.cached_property
    def names(self) -> list[str]:
        return [str(name) for name in self._X.columns] if self.has_names else [f"x{k}" for k in range(self.width)]

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(name, []).append(place)
        return places

    def matrix(self) -> sparse.csr_array:
        """All columns, which must be finite numbers."""
        if self.is_sparse:
            return self._X
        return sparse.csr_array(check_array(self._X, dtype=np.float64, input_name="X"))

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def column(self, name: str) -> pl.Series:
        """Numbers, booleans, text, categories of text, datetimes in UTC or with no zone, or other objects."""
        if name not in self._columns:
            self._columns[name] = self._converted(name)
        return self._columns[name]

    def _converted(self, name: str) -> pl.Series:
        place, *twins = self._places[name]
        if twins:
            raise ValueError(f"X has {1 + len(twins)} columns named {name!r}. Columns are matched by name.")
        if self.is_sparse:  # for a model that was fitted to an array
            self._X, self.is_sparse = self._X.toarray(), False
        column = self._X.to_series(place) if isinstance(self._X, pl.DataFrame) else column_of(self._X, place)
        if not isinstance(column, pl.Series):
            column = _of_pandas(column) if hasattr(column, "iloc") else _of_array(np.asarray(column))
        return plain(column).alias(name)


def _of_pandas(column: Any) -> pl.Series:
    kind = str(column.dtype)
    if kind == "category":
        return as_text(plain(_of_objects(_objects(column)))).cast(pl.Categorical)
    if kind.startswith("period"):
        column = column.dt.to_timestamp()
    elif kind.startswith("interval"):
        return _of_pandas(column.astype("category"))
    elif getattr(column.dtype, "tz", None) is not None:
        return _of_array(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    return (
        _of_array(column.to_numpy())
        if isinstance(column.dtype, np.dtype) and kind != "object"
        else _of_objects(_objects(column))
    )


def _objects(column: Any) -> Array:
    values: Array = column.astype(object).to_numpy(copy=True)
    values[column.isna().to_numpy()] = None
    return values


def _of_array(values: Array) -> pl.Series:
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype({"b": bool, "i": np.int64, "u": np.uint64, "f": np.float64}[values.dtype.kind]))
    return _of_objects(values.tolist())


def _of_objects(objects: Iterable[Any]) -> pl.Series:
    values = [value.item() if isinstance(value, np.number | np.bool_) else value for value in objects]
    values = [None if isinstance(value, float) and value != value else value for value in values]
    kinds = set(map(type, values)) - {type(None)}

    def all_are(kind: Any) -> bool:
        return all(issubclass(each, kind) for each in kinds)

    if all_are(bool):
        return pl.Series(values, dtype=pl.Boolean)
    if all_are(int) and all(-(2**63) <= (value or 0) < 2**63 for value in values):
        return pl.Series([None if value is None else int(value) for value in values], dtype=pl.Int64)
    if all_are(int | float | decimal.Decimal):
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if all_are(datetime.date):
        moments = pl.Series([value and _moment(value) for value in values], dtype=pl.Datetime("us"))
        return (
            moments.dt.replace_time_zone("UTC") if any(getattr(value, "tzinfo", None) for value in values) else moments
        )
    if all_are(datetime.time) or all_are(datetime.timedelta):
        return pl.Series(values, dtype=pl.Time if all_are(datetime.time) else pl.Duration("us"))
    if any(issubclass(kind, list | tuple | set | dict | np.ndarray | complex) for kind in kinds):
        return pl.Series(values, dtype=pl.Object)
    return pl.Series([None if value is None else _spelt(value) for value in values], dtype=pl.String)


def _moment(value: datetime.date) -> datetime.datetime:
    if not isinstance(value, datetime.datetime):
        return datetime.datetime(value.year, value.month, value.day)
    return value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value


def _spelt(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value).encode(errors="replace").decode()


def plain(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_float() or kind.is_decimal():
        return column.cast(pl.Float64)
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if kind in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us"))
    if kind == pl.Duration:  # in seconds, whatever unit it was stored in
        return column.dt.total_microseconds() / 1e6
    if kind == pl.Time:
        return column.cast(pl.Int64) / 1e9
    if kind == pl.Null:
        return column.cast(pl.Float64)
    return column.cast(pl.String).cast(pl.Categorical) if kind == pl.Enum else column


def is_usable(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String, pl.Categorical, pl.Datetime)


def as_text(column: pl.Series) -> pl.Series:
    """Without outer spaces, and missing if empty. 3 and 3.0 agree, as one missing cell turns the one into the other."""
    if not is_usable(column):
        raise ValueError(f"Column {column.name!r} holds values of type {column.dtype}, which cannot be read.")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text == "", None)


def stacked_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A column that is empty in one of them takes its type from the others."""
    typed = [
        each.with_columns(pl.lit(None).alias(c.name) for c in each if not c.count() and is_usable(c)) for each in frames
    ]
    try:
        return pl.concat(typed, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"A column of X is of different types in different blocks ({cause}).") from error
