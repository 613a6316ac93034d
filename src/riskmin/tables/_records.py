"""Rows as plain Python objects, such as JSON gives: one dict, a list of dicts, or a dict of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Rows


class Records:
    """Named columns. In a list of dicts, a key that only some have is a missing cell in the others."""

    def __init__(self, X: Any) -> None:
        if isinstance(X, Mapping) and _holds_columns(X):
            cells = dict(X)
        else:
            records = [X] if isinstance(X, Mapping) else X
            odd_row = next((row for row, record in enumerate(records) if not isinstance(record, Mapping)), None)
            if odd_row is not None:
                raise ValueError(f"X is a list of dicts, but row {odd_row} is {records[odd_row]!r:.60}.")
            names = dict.fromkeys(name for record in records for name in record)
            cells = {name: [record.get(name) for record in records] for name in names}
        lengths = {name: len(column) for name, column in cells.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"X is a dict of columns, but their lengths differ: {lengths!r:.200}.")
        self.columns = list(cells)
        self.shape = (max(lengths.values(), default=1), len(cells))
        self._cells = list(cells.values())

    @staticmethod
    def are_in(X: Rows) -> bool:
        return _is_mapping(X) or (isinstance(X, list | tuple) and bool(X) and _is_mapping(X[0]))

    def column(self, position: int) -> Rows:
        cells = self._cells[position]
        return cells if hasattr(cells, "shape") else np.fromiter(cells, object, len(cells))

    def row(self, position: int) -> list[Any]:
        return [list(cells)[position] for cells in self._cells]


def _is_mapping(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # A DOK matrix is a dict.


def _holds_columns(X: Mapping[Any, Any]) -> bool:
    """Whether every value is a sequence. Beside a single cell, a list is a cell too: a vector, or some words."""
    return all(isinstance(cells, list | tuple | range) or getattr(cells, "shape", ()) for cells in X.values())


def is_empty(X: Rows) -> bool:
    """Whether X is a batch of no rows."""
    if _is_mapping(X):
        return bool(X) and _holds_columns(X) and not any(map(len, X.values()))
    if isinstance(X, list | tuple):
        return not X
    return tuple(getattr(X, "shape", ()))[:1] == (0,)
