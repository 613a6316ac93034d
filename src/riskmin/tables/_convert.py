"""Converting a column of pandas, Polars, PyArrow or NumPy to a `RawColumn`."""

import datetime
import decimal
import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_series

from riskmin._runtime.rows import is_pandas
from riskmin._runtime.types import Array
from riskmin.tables._cells import LARGEST_EXACT, RawColumn

_SEQUENCES = (list, tuple, np.ndarray)
_PANDAS_MISSING = ("NAType", "NaTType")


def raw_column(cells: Any, name: str | None = None) -> RawColumn:
    """Convert a series or a one-dimensional array. A Polars series needs no `name`."""
    if is_polars_series(cells):
        return _from_polars(cells.name if name is None else name, cells)
    name = name or ""
    if is_pandas(cells):
        return _from_pandas(name, cells)
    if hasattr(cells, "to_pylist"):
        import polars as pl

        return _from_polars(name, pl.Series(cells))
    return _from_array(name, np.asarray(cells))


def _from_polars(name: str, cells: Any) -> RawColumn:
    """Convert a Polars series, using only methods that copy the cells out. Those need none of Polars' threads."""
    import polars as pl  # Other tables do not wait for it.

    dtype = cells.dtype
    if dtype == pl.String:
        return RawColumn.of_text(name, cells.to_list())
    if dtype in (pl.Categorical, pl.Enum):
        return RawColumn.of_text(name, cells.to_list(), "categorical")
    if dtype in (pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.Duration):
        is_zoned = getattr(dtype, "time_zone", None) is not None
        return replace(_from_array(name, cells.to_numpy()), is_zoned=is_zoned)
    if dtype.is_integer() and not str(dtype).endswith("128"):
        values = cells.to_numpy()
        if _fit_in_float64(values):
            return _from_array(name, values)
    return _from_objects(name, cells.to_list())


def _from_pandas(name: str, cells: Any) -> RawColumn:
    dtype = str(cells.dtype)
    if dtype == "category":
        categories = _from_objects(name, [*cells.cat.categories, None]).as_text
        return replace(categories.take(cells.cat.codes.to_numpy()), dtype="categorical")
    if dtype.startswith("interval"):
        return _from_pandas(name, cells.astype("category"))
    if dtype.startswith("period"):
        return _from_pandas(name, cells.dt.to_timestamp())
    if getattr(cells.dtype, "tz", None) is not None:
        return replace(_from_array(name, cells.dt.tz_convert(None).to_numpy()), is_zoned=True)
    if isinstance(cells.dtype, np.dtype):
        return _from_array(name, cells.to_numpy())
    return _from_objects(name, cells.to_numpy(dtype=object, na_value=None).tolist())


def _from_array(name: str, values: Array) -> RawColumn:
    kind = values.dtype.kind
    if kind == "M":
        return RawColumn(name, "datetime", values.astype("M8[us]"))
    if kind == "m":
        return RawColumn(name, "number", values.astype("m8[us]") / np.timedelta64(1, "s"))
    if kind == "f" or (kind in "iu" and _fit_in_float64(values)):
        return RawColumn(name, "number", values.astype(np.float64))
    if kind == "b":
        return RawColumn(name, "boolean", values.astype(np.float64))
    return _from_objects(name, values.tolist())


def _fit_in_float64(integers: Array) -> bool:
    return not (np.abs(integers) >= LARGEST_EXACT).any()


def _from_objects(name: str, cells: list[Any]) -> RawColumn:
    """Convert a list of Python objects to the narrowest type of column that holds them all."""
    types = set(map(type, cells))
    if not types <= {str, type(None)}:
        cells = [_to_builtin(cell) for cell in cells]
        types = set(map(type, cells))
    types.discard(type(None))

    def all_are(*classes: Any) -> bool:
        return all(issubclass(each, classes) for each in types)

    if types and all_are(bool):
        return RawColumn(name, "boolean", np.array(cells, np.float64))
    has_long_integers = types == {int} and any(abs(cell or 0) >= LARGEST_EXACT for cell in cells)
    if all_are(int, float) and not has_long_integers:
        return RawColumn(name, "number", np.array(cells, np.float64))
    if all_are(datetime.date):
        datetimes = np.array([cell and _to_utc(cell) for cell in cells], "M8[us]")
        return RawColumn(name, "datetime", datetimes, is_zoned=any(getattr(cell, "tzinfo", None) for cell in cells))
    if all_are(*_SEQUENCES):
        return _from_sequences(name, cells)
    if any(issubclass(each, (*_SEQUENCES, set, dict, complex, bytes)) for each in types):
        return _unusable_column(name, len(cells))
    if all_are(str) and "".join(filter(None, cells)).isascii():
        return RawColumn.of_text(name, cells)
    return RawColumn.of_text(name, [None if cell is None else _to_text(cell) for cell in cells])


def _to_builtin(cell: Any) -> Any:
    """The cell as a built-in type, or None if it is missing. Durations and times of day become seconds."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
    elif isinstance(cell, np.number | np.bool_) or (isinstance(cell, np.ndarray) and not cell.ndim):
        cell = cell.item()
    if isinstance(cell, decimal.Decimal):
        cell = float(cell)
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if type(cell).__name__ in _PANDAS_MISSING:
        return None
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, datetime.time):
        return cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6
    if type(cell).__name__ == "Period":
        return cell.to_timestamp()
    return cell


def _to_utc(cell: datetime.date) -> datetime.date:
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        return cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return cell


def _from_sequences(name: str, cells: list[Any]) -> RawColumn:
    """Convert lists of numbers of one length to vectors, and join lists of strings, such as tags, into text."""
    filled = [cell for cell in cells if cell is not None and len(cell)]
    entry_types = {cell.dtype.type for cell in filled if isinstance(cell, np.ndarray) and cell.dtype != object}
    for cell in filled:
        if not isinstance(cell, np.ndarray) or cell.dtype == object:
            entry_types.update(map(type, cell))
    if all(issubclass(each, str) for each in entry_types):
        return RawColumn.of_text(name, [None if cell is None else ", ".join(cell) for cell in cells])
    are_numbers = all(issubclass(each, numbers.Real | np.bool_ | None) for each in entry_types)
    if not are_numbers or len({np.shape(cell) for cell in filled}) > 1:
        return _unusable_column(name, len(cells))
    vectors = np.array(filled, np.float64).reshape(len(filled), -1)
    values = np.full((len(cells), vectors.shape[1]), np.nan)
    values[[cell is not None and len(cell) > 0 for cell in cells]] = vectors
    return RawColumn(name, "vector", values)


def _unusable_column(name: str, n_rows: int) -> RawColumn:
    return RawColumn(name, "other", np.zeros(n_rows))


def _to_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).encode(errors="replace").decode()  # A lone surrogate could not be saved.
