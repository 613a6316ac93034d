"""Python values as JSON, and back. Anything but None, booleans, finite numbers, text and lists names its `type`."""

import datetime
import decimal
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._rows import column_of
from riskmin._typing import Array
from riskmin.modelfile import _objects
from riskmin.modelfile._errors import Fault, at, require

Node = dict[str, Any]

_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}


class Encoder:
    """It gathers the `arrays`, each once however often it is used."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
            value = float(value) if isinstance(value, np.floating) else value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"type": "float", "text": repr(value)}
        if isinstance(value, list | tuple | range):
            items = self._each(value)
            return {"type": "tuple", "items": items} if isinstance(value, tuple) else items
        if isinstance(value, dict):
            if "type" not in value and all(type(key) is str for key in value):
                return self._by_name(value)
            return {"type": "dict", "keys": self._each(value), "values": self._each(value.values())}
        if isinstance(value, np.ndarray) or sparse.issparse(value):
            return self._array(value)
        for name, (kind, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return {"type": name, "text": str(value)}
        return self._table(value) or self._by_name(_objects.packed(value))

    def _each(self, values: Any) -> list[Any]:
        items = []
        for place, value in enumerate(values):
            if type(value) is str:  # a vocabulary has many
                items.append(value)
                continue
            with at(place):
                items.append(self.encode(value))
        return items

    def _by_name(self, values: dict[str, Any]) -> Node:
        node = {}
        for name, value in values.items():
            with at(name):
                node[name] = self.encode(value)
        return node

    def _array(self, value: Any) -> Node:
        if sparse.issparse(value):
            rows = value.tocsr()
            parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": list(rows.shape)}
            return {"type": "sparse", "is_matrix": isinstance(value, sparse.spmatrix), **self._by_name(parts)}
        if value.dtype.kind in "OT":
            return {"type": "objects", "shape": list(value.shape), "items": self._each(value.ravel().tolist())}
        require(value.dtype.kind in "biufSUMm", f"is an array of type {value.dtype}, which cannot be stored")
        name = self._names.setdefault(id(value), f"arrays/{len(self._names)}.npy")
        self.arrays[name] = value
        return {"type": "array", "member": name}

    def _table(self, value: Any) -> Node | None:
        library = type(value).__module__.partition(".")[0]
        if library not in ("pandas", "polars"):
            return None
        if type(value).__name__ == "Interval":
            return {
                "type": "interval",
                **self._by_name({"left": value.left, "right": value.right, "closed": value.closed}),
            }
        if hasattr(value, "columns"):
            columns = [np.array(column_of(value, place)) for place in range(value.shape[1])]
            return {
                "type": "frame",
                "library": library,
                "names": self._each(value.columns),
                "columns": self._each(columns),
            }
        return self._array(np.array(value)) if hasattr(value, "shape") else None


class Decoder:
    def __init__(self, array: Callable[[str], Array]) -> None:
        self._array = array

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [each if type(each) is str else self._under(place, each) for place, each in enumerate(node)]
        if not isinstance(node, dict):
            return node
        parts = {name: self._under(name, value) for name, value in node.items() if name != "type"}
        if "type" not in node:
            return parts
        kind = node["type"]
        require(isinstance(kind, str), "has a type that is not a name")
        if kind in _AS_TEXT:
            return _AS_TEXT[kind][1](_text(**parts))
        builders = _BUILDERS | {"array": lambda member: self._array(_text(member))}
        return builders[kind](**parts) if kind in builders else _objects.unpacked(kind, parts)

    def _under(self, key: str | int, node: Any) -> Any:
        with at(key):
            return self.decode(node)


def _text(text: Any) -> str:
    require(isinstance(text, str), "should have text")
    return str(text)


def _list(items: Any) -> list[Any]:
    require(isinstance(items, list), "should have a list")
    return list(items)


def _object_array(shape: Any, items: Any) -> Array:
    return np.fromiter(_list(items), object, len(items)).reshape(_list(shape))


def _sparse(is_matrix: Any, data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    """SciPy's own checks let some faults through, and its routines trust the rest."""
    for part, kinds in ((data, "biuf"), (indices, "i"), (indptr, "i")):
        require(
            isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype.kind in kinds, "has a part of the wrong type"
        )
    require(
        [type(side) for side in _list(shape)] == [int, int] and 0 <= min(shape) <= max(shape) < 2**63, "has a bad shape"
    )
    is_sound = len(indptr) == shape[0] + 1 and indptr[0] == 0 and indptr[-1] == len(data) == len(indices)
    require(is_sound and (indptr[1:] >= indptr[:-1]).all(), "has row starts that do not fit its entries")
    require(((indices >= 0) & (indices < shape[1])).all(), f"has a column outside its {shape[1]}")
    return (sparse.csr_matrix if is_matrix else sparse.csr_array)((data, indices, indptr), shape=tuple(shape))


def _library(name: Any) -> Any:
    require(name in ("pandas", "polars"), f"is a table of an unknown library, {name!r:.40}")
    try:
        return import_module(name)
    except ImportError as error:
        raise Fault(f"needs {name}, which is not installed") from error


def _frame(library: Any, names: Any, columns: Any) -> Any:
    is_table = all(isinstance(each, np.ndarray) and each.shape == (len(columns[0]),) for each in _list(columns))
    require(is_table and len(set(_list(names))) == len(names) == len(columns), "is not a table")
    if library == "polars":
        require(all(isinstance(name, str) for name in names), "has a column name that is not text")
        columns = [each if each.dtype.kind in "biuf" else _list_of_one_type(each) for each in columns]
    return _library(library).DataFrame(dict(zip(names, columns, strict=True)))


def _list_of_one_type(column: Array) -> list[Any]:
    values = column.tolist()
    kinds = set(map(type, values)) - {type(None)}
    require(len(kinds) <= 1 and kinds <= {str, bool, datetime.date, datetime.datetime}, "has a column of odd values")
    return list(values)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(_text(text)),
    "tuple": lambda items: tuple(_list(items)),
    "dict": lambda keys, values: dict(zip(_list(keys), _list(values), strict=True)),
    "objects": _object_array,
    "sparse": _sparse,
    "frame": _frame,
    "interval": lambda left, right, closed: _library("pandas").Interval(left, right, closed),
}
