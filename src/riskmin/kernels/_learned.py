"""The kernels that the adaptive models learn: a radial kernel on features that have been warped and then mixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import as_vectors
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin.kernels._base import Kernel, VectorKernel, Wrapper, check_integer
from riskmin.kernels._mapped import Mapped
from riskmin.kernels._warps import interpolate, locate


@dataclass(frozen=True, eq=False, repr=False)
class Warped(Wrapper, Mapped, VectorKernel):
    """The kernel k(g(x) A, g(x') A), where g applies a piecewise-linear function to each of some `columns` of x.

    The function of the j-th of them goes through the points (knots[j], values[j]), and is constant beyond them.
    A column with fewer knots than the others repeats its last. A is the `matrix`, or with None the identity.
    """

    n_features: int
    columns: Indices
    knots: Matrix
    values: Matrix
    matrix: Matrix | None = None

    def __post_init__(self) -> None:
        check_integer("n_features", self.n_features, minimum=1)
        columns = self._freeze("columns", np.intp, ndim=1)
        knots = self._freeze("knots", np.float64, ndim=2)
        values = self._freeze("values", np.float64, ndim=2)
        if not len(columns) or columns[0] < 0 or columns[-1] >= self.n_features or (np.diff(columns) <= 0).any():
            raise ValueError(f"columns must be rising positions among {self.n_features} features.")
        if knots.shape != values.shape or len(knots) != len(columns) or knots.shape[1] < 2:
            raise ValueError("knots and values must each have a row of two or more numbers for each column.")
        if (knots[:, 1:] < knots[:, :-1]).any():
            raise ValueError("The knots of each column must be in order.")
        if self.matrix is not None and self._freeze("matrix", np.float64, ndim=2).shape != (len(columns),) * 2:
            raise ValueError("matrix must have a row and a column for each of the columns.")

    def _freeze(self, name: str, dtype: type, *, ndim: int) -> Array:
        """Replace a field by a read-only copy, and return that."""
        array: Array = np.array(getattr(self, name), dtype, order="C")
        if array.ndim != ndim or not np.isfinite(array).all():
            raise ValueError(f"{name} must be a {ndim}-D array of finite numbers.")
        array.flags.writeable = False
        object.__setattr__(self, name, array)
        return array

    def __repr__(self) -> str:
        return f"Warped({self.kernel!r}, <{len(self.columns)} of {self.n_features} features>)"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Warped) or self.kernel != other.kernel:
            return False
        return all(np.array_equal(value, getattr(other, name)) for name, value in self._own_fields().items())

    def __hash__(self) -> int:
        return hash((self.kernel, self.values.shape))

    def _parameters(self) -> dict[str, Any]:
        return self.kernel._parameters()

    @property
    def _inner(self) -> Kernel:
        return self.kernel

    def _map(self, X: Rows) -> Matrix:
        return self.embed(dense_columns(as_vectors(X, self.n_features), self.columns))

    def embed(self, X: Matrix) -> Matrix:
        """g(x) A, for rows that hold only the `columns`."""
        warped = interpolate(locate(X, self.knots), self.values)
        return warped if self.matrix is None else warped @ self.matrix


def dense_columns(X: Rows, columns: Indices) -> Matrix:
    """Some columns, in rising order, of a dense or sparse matrix as a C-ordered array. It may be X itself."""
    if is_sparse(X):
        return X[:, columns].toarray(order="C")
    return X if len(columns) == X.shape[1] else X.take(columns, axis=1)
