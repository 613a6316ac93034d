"""Kernels that transform each row, and hand the results to another kernel."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import as_callback_input, as_rows, column_names, column_of, count_rows, is_sequence
from riskmin._runtime.types import Matrix, Rows, Vector
from riskmin.kernels._base import Kernel, Wrapper, operand_repr


class Mapped(Kernel):
    """The kernel k(x, x') = inner(map(x), map(x')). A fit maps each row once, however many blocks follow."""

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
    """The kernel `kernel.after(function)`."""

    function: Callable[[Rows], Rows]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"after() takes a function of a set of rows, not {self.function!r}.")

    def __repr__(self) -> str:
        return f"{operand_repr(self.kernel)}.after({name_of(self.function)})"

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
    """The kernel `kernel.on(columns)`.

    A vector kernel always gets a matrix. Any other gets the entries of a single column, unless that is in a list.
    """

    columns: Any

    def __post_init__(self) -> None:
        given = np.array(self.columns, dtype=object)
        are_positions = all(_is_position(column) for column in given.flat)
        are_names = all(isinstance(column, str) for column in given.flat)
        if given.ndim > 1 or not given.size or not (are_positions or are_names):
            raise ValueError(
                f"columns must be one or more positions from 0, or one or more names, not {self.columns!r}."
            )
        columns = tuple(map(int if are_positions else str, given.flat))
        object.__setattr__(self, "columns", columns if given.ndim else columns[0])

    def __repr__(self) -> str:
        columns = list(self.columns) if isinstance(self.columns, tuple) else self.columns
        return f"{operand_repr(self.kernel)}.on({columns!r})"

    @property
    def _inner(self) -> Kernel:
        return self.kernel

    def _map(self, X: Rows) -> Rows:
        X = as_rows(X)
        if not hasattr(X, "shape"):
            X = np.array(X, dtype=np.float64 if all(map(_is_vector, X)) else object)
        if len(X.shape) != 2:
            raise ValueError(f"{self!r} needs rows that have columns, but X has shape {X.shape}.")
        if isinstance(self.columns, tuple):
            return column_of(X, [column_position(X, column) for column in self.columns])
        position = column_position(X, self.columns)
        needs_matrix = self.kernel._takes_vectors or is_sparse(X)
        return column_of(X, [position] if needs_matrix else position)


def _is_position(column: Any) -> bool:
    return isinstance(column, Integral) and not isinstance(column, bool) and int(column) >= 0


def column_position(X: Rows, column: int | str) -> int:
    names = column_names(X) or []
    if isinstance(column, str):
        if column not in names:
            found = f"its columns are {names}" if names else "only a data frame's columns have names"
            raise ValueError(f"X has no column {column!r}: {found}.")
        return names.index(column)
    if column in names and names.index(column) != column:
        raise ValueError(f"Column {column} could be a position or a label of X, which differ. Label them with strings.")
    if column >= X.shape[1]:
        raise ValueError(f"X has no column {column}: it has {X.shape[1]}, counted from 0.")
    return column


def as_argument(X: Rows) -> Rows:
    """A set of rows as a user's map gets it. Lists of numbers are float64 arrays, whatever the other rows are."""
    X = as_rows(X)
    if not isinstance(X, list | tuple):
        return as_callback_input(X)
    rows = [as_callback_input(np.array([row]))[0] if _is_vector(row) else row for row in X]
    is_table = all(map(_is_vector, X)) and len({len(row) for row in rows}) == 1
    return np.array(rows) if is_table else rows


def _is_vector(row: Any) -> bool:
    return is_sequence(row) and all(isinstance(value, float | int | np.number) for value in row)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)
