"""The Gaussian kernel."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from riskmin._typing import Matrix, Rows, Vector
from riskmin.kernels._base import Kernel, as_matrices, as_matrix, check_number, dots, squared_norms


@dataclass(frozen=True, init=False, repr=False)
class Gaussian(Kernel):
    """k(x, x') = exp(-gamma |x - x'|^2) = exp(-|x - x'|^2 / (2 sigma^2))

    Give the width as `sigma` or as `gamma`; both are then attributes. The default is sigma = 1.

    >>> Gaussian(sigma=2)
    Gaussian(gamma=0.125)
    >>> Gaussian(gamma=np.log(2))([[0], [1]])
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    gamma: float
    sigma: float = field(compare=False)

    def __init__(self, *, sigma: float | None = None, gamma: float | None = None) -> None:
        if sigma is not None and gamma is not None:
            raise ValueError("Give sigma or gamma, not both: gamma = 1 / (2 sigma^2).")
        if gamma is None:
            sigma = 1.0 if sigma is None else sigma
            check_number("sigma", sigma, least=1e-150)
            gamma = 0.5 / sigma / sigma
        else:
            check_number("gamma", gamma, least=0)
            sigma = math.sqrt(0.5 / gamma) if gamma > 0 else math.inf
        object.__setattr__(self, "gamma", float(gamma))
        object.__setattr__(self, "sigma", float(sigma))

    def __repr__(self) -> str:
        return f"Gaussian(gamma={self.gamma!r})"

    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        return np.exp(-self.gamma * _squared_distances(*as_matrices(X, Y)))

    def diag(self, X: Rows) -> Vector:
        return np.ones(as_matrix(X).shape[0])

    @property
    def positive_definite(self) -> bool:
        return True

    def _replace(self, **changes: Any) -> Self:
        # One width replaces the other, unless `get_params` is being handed back as it was.
        changed = {name: value for name, value in changes.items() if value != getattr(self, name)}
        return type(self)(**changed) if changed else self


def _squared_distances(X: Rows, Y: Rows) -> Matrix:
    if not (sparse.issparse(X) or sparse.issparse(Y)):
        return cdist(X, Y, "sqeuclidean")
    X, Y = sparse.csr_array(X), sparse.csr_array(Y)
    norms = squared_norms(X)[:, None] + squared_norms(Y)
    distances = norms - 2 * dots(X, Y)
    # Where that subtraction cancelled most digits, take the differences themselves.
    i, j = np.nonzero(distances < norms / 16)
    for start in range(0, len(i), 4096):
        rows, columns = i[start : start + 4096], j[start : start + 4096]
        distances[rows, columns] = squared_norms(X[rows] - Y[columns])
    return distances
