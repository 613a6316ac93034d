"""Kernels that change each row, and hand the results to another kernel."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._rows import as_rows, count_rows
from riskmin._typing import Matrix, Rows, Vector
from riskmin.kernels._base import Kernel, Wrapper, operand


class Mapped(Kernel):
    """k(x, x') = inner(map(x), map(x')). Binding one to data maps each row once, however many blocks follow."""

    @property
    @abstractmethod
    def _inner(self) -> Kernel: ...

    @abstractmethod
    def _map(self, X: Rows) -> Rows: ...

    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        mapped = self._map(X)
        return self._inner(mapped, mapped if Y is None or Y is X else self._map(Y))

    def diag(self, X: Rows) -> Vector:
        return self._inner.diag(self._map(X))

    @property
    def positive_definite(self) -> bool:
        return self._inner.positive_definite


@dataclass(frozen=True, repr=False)
class After(Wrapper, Mapped):
    function: Callable[[Rows], Rows]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"after() takes a function of a set of rows, not {self.function!r}.")

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.after({name_of(self.function)})"

    @property
    def _inner(self) -> Kernel:
        return self.kernel

    def _map(self, X: Rows) -> Rows:
        mapped = as_rows(self.function(as_argument(X)), "The function's result")
        if count_rows(mapped) != count_rows(X):
            raise ValueError(
                f"{name_of(self.function)} returned {count_rows(mapped)} rows for {count_rows(X)}. It must take a "
                "set of rows, and return one for each."
            )
        return mapped


@dataclass(frozen=True, repr=False)
class Columns(Wrapper, Mapped):
    """A vector kernel always gets a matrix. Another gets the entries of a single column, if not given as a list."""

    columns: Any

    def __post_init__(self) -> None:
        given = np.array(self.columns, dtype=object)
        are_places = all(isinstance(each, Integral) and not isinstance(each, bool) for each in given.flat)
        if given.ndim > 1 or not given.size or not (are_places or all(isinstance(each, str) for each in given.flat)):
            raise ValueError(f"columns must be one or more positions, or one or more names, not {self.columns!r}.")
        columns = tuple(map(int if are_places else str, given.flat))
        object.__setattr__(self, "columns", columns if given.ndim else columns[0])

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.on({list(self.columns) if isinstance(self.columns, tuple) else self.columns!r})"

    @property
    def _inner(self) -> Kernel:
        return self.kernel

    def _map(self, X: Rows) -> Rows:
        X = as_argument(X)
        X = X if hasattr(X, "shape") else np.array(X, dtype=object)
        if len(X.shape) != 2:
            raise ValueError(f"{self!r} needs rows that have columns, but X has shape {X.shape}.")
        is_single = not isinstance(self.columns, tuple)
        places = [_place(X, column) for column in ((self.columns,) if is_single else self.columns)]
        index = places[0] if is_single and not (self.kernel._takes_vectors or sparse.issparse(X)) else places
        return X.iloc[:, index] if hasattr(X, "iloc") else X[:, index]


def _place(X: Rows, column: int | str) -> int:
    if isinstance(column, str):
        names = list(getattr(X, "columns", ()))
        if column not in names:
            found = f"its columns are {names}" if names else "only a data frame's columns have names"
            raise ValueError(f"X has no column {column!r}: {found}.")
        return names.index(column)
    if not -X.shape[1] <= column < X.shape[1]:
        raise ValueError(f"X has no column {column}: it has {X.shape[1]}, counted from 0.")
    return column % X.shape[1]


def as_argument(X: Rows) -> Rows:
    """Rows as a user's map gets them: a table of numbers that is written as lists becomes an array."""
    X = as_rows(X)
    if isinstance(X, list | tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in X):
        try:
            table = np.array(X)
        except ValueError:  # rows of different lengths
            return X
        return table if table.dtype.kind in "biuf" else X
    return X


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)
