"""What every kernel has, and the checks that the built-in ones share."""

import dataclasses
import math
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskmin._typing import Matrix, Rows, Vector


class Kernel(ABC):
    """A symmetric similarity k(x, x'). Subclass it as a frozen dataclass, and define `__call__`."""

    @abstractmethod
    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        """The matrix of k(x, y) for the rows x of X and y of Y. Y defaults to X."""

    def diag(self, X: Rows) -> Vector:
        """k(x, x) for each row of X."""
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        blocks = (X[start : start + 64] for start in range(0, count, 64))
        return np.concatenate([np.empty(0), *(np.diagonal(self(block, block)) for block in blocks)])

    @property
    def positive_definite(self) -> bool:
        """Whether every Gram matrix is known to be positive semidefinite."""
        return False

    def _parameters(self) -> dict[str, Any]:
        """What an estimator offers to searches as `kernel__<name>`."""
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: getattr(self, field.name) for field in fields}

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**(self._parameters() | changes))


def check_number(name: str, value: Any, *, least: float = -math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or value < least:
        bound = f" of at least {least:g}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be a finite number{bound}, not {value!r}.")


def as_matrix(X: Rows) -> Rows:
    """X as a float64 array or CSR array."""
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    if X.ndim != 2:
        raise ValueError(f"A kernel takes a matrix with one row for each point, not shape {X.shape}.")
    return X


def as_matrices(X: Rows, Y: Rows | None) -> tuple[Rows, Rows]:
    X = as_matrix(X)
    Y = X if Y is None else as_matrix(Y)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
    return X, Y


def dots(X: Rows, Y: Rows) -> Matrix:
    if sparse.issparse(X) and sparse.issparse(Y) and X.shape[1] > 16 * (X.nnz + Y.nnz):
        # Transposing costs time for every feature, so keep only those in use.
        both = sparse.vstack([X, Y], format="csr")
        used, places = np.unique(both.indices, return_inverse=True)
        both = sparse.csr_array((both.data, places, both.indptr), shape=(both.shape[0], len(used)))
        X, Y = both[: X.shape[0]], both[X.shape[0] :]
    product = X @ Y.T
    return product.toarray() if sparse.issparse(product) else product


def squared_norms(X: Rows) -> Vector:
    return X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
