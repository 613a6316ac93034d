"""Any data frame, array, sparse matrix or records as named columns."""

from functools import cached_property
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from scipy import sparse
from sklearn.utils import check_array

from riskmin._base.validation import refuse_lazy
from riskmin._runtime.rows import as_vectors, column_of, is_pandas
from riskmin._runtime.types import Rows
from riskmin.tables._cells import RawColumn
from riskmin.tables._convert import raw_column
from riskmin.tables._records import Records
from riskmin.tables._spelling import names_by_key


class Table:
    """The rows given to a table model. Columns are converted when asked for, and an array's are named x0, x1 and so on.

    `is_parsed` says that a file's reader has read the numbers and dates already, by the same rules.
    """

    def __init__(self, X: Rows, *, is_parsed: bool = False) -> None:
        refuse_lazy(X)
        self.is_parsed = is_parsed
        if Records.are_in(X):
            X = Records(X)
        self.has_names = hasattr(X, "columns")  # `is_data_frame` would miss a PyArrow RecordBatch.
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse:
            X = as_vectors(check_array(X, accept_sparse="csr", input_name="X"))
        elif not self.has_names:
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if 0 in X.shape:
            raise ValueError(f"X has no {'rows' if X.shape[1] else 'columns'}: its shape is {X.shape}.")
        self._X = X
        self._columns: dict[str, RawColumn] = {}
        self.n_rows = int(X.shape[0])
        self.n_columns = int(X.shape[1])

    @property
    def _is_arrow(self) -> bool:
        return type(self._X).__module__.startswith("pyarrow")

    @cached_property
    def names(self) -> list[str]:
        if not self.has_names:
            return [f"x{position}" for position in range(self.n_columns)]
        return [str(name) for name in (self._X.column_names if self._is_arrow else self._X.columns)]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        return positions

    @cached_property
    def names_by_key(self) -> dict[str, list[str]]:
        return names_by_key(self.names)

    def matrix(self) -> sparse.csr_array:
        """The whole table as a sparse array. All its cells must be finite numbers."""
        if self.is_sparse:
            return self._X
        return sparse.csr_array(check_array(self._X, dtype=np.float64, input_name="X"))

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def only_row(self) -> dict[str, Any]:
        """The cells of a table of one row as Python objects, by name. It is empty for any other table."""
        if self.n_rows > 1 or self.is_sparse or self._is_arrow or len(self._positions) < self.n_columns:
            return {}
        if is_polars_dataframe(self._X) or isinstance(self._X, Records):
            cells = self._X.row(0)
        elif is_pandas(self._X):
            cells = self._X.to_numpy(dtype=object)[0]
        elif isinstance(self._X, np.ndarray) and self._X.dtype.kind in "biufUO":
            cells = self._X[0].tolist()
        else:
            return {}
        return dict(zip(self.names, cells, strict=True))

    def column(self, name: str) -> RawColumn:
        if name not in self._columns:
            self._columns[name] = raw_column(self._cells(name), name)
        return self._columns[name]

    def _cells(self, name: str) -> Rows:
        positions = self._positions[name]
        if len(positions) > 1:
            raise ValueError(f"X has {len(positions)} columns named {name!r}. Columns are matched by name.")
        position = positions[0]
        if self.is_sparse:  # The model was fitted to dense rows.
            self._X = self._X.toarray()
            self.is_sparse = False
        if is_polars_dataframe(self._X):
            return self._X.to_series(position)
        if self._is_arrow or isinstance(self._X, Records):
            return self._X.column(position)
        return column_of(self._X, position)
