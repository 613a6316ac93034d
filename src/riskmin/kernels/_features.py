"""Kernels with an explicit feature map."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import as_callback_input, as_dense, as_rows, as_vectors, count_rows, is_data_frame, take
from riskmin._runtime.types import Matrix, Rows
from riskmin.kernels._base import Kernel, VectorKernel, check_integer, check_number
from riskmin.kernels._dot import Linear
from riskmin.kernels._mapped import Mapped, as_argument, name_of

_MAX_MONOMIALS = 100_000
_VECTORIZED_HINT = (
    "It must take all rows at once, and return a row of features for each. For a function of one row, pass "
    "vectorized=False."
)


class Explicit(Mapped):
    """A kernel with an explicit feature map phi: k(x, x') = phi(x) . phi(x')."""

    @abstractmethod
    def features(self, X: Rows) -> Rows:
        """The matrix of features, with a row phi(x) for each row of X."""

    @property
    def _inner(self) -> Kernel:
        return Linear()

    def _map(self, X: Rows) -> Rows:
        return self.features(X)


@dataclass(frozen=True, repr=False)
class FeatureMap(Explicit):
    """The kernel of a feature map, k(x, x') = phi(x) . phi(x'), on rows of any kind.

    Parameters
    ----------
    phi : callable
        It takes a set of rows, and returns a dense or sparse matrix with a row for each. A row's features must not
        depend on the other rows.
    vectorized : bool, default=True
        If False, `phi` takes one row and returns its features.

    Examples
    --------
    >>> lift = FeatureMap(lambda x: [x[0], x[1], x[0] * x[1]], vectorized=False)
    >>> lift.features([[2, 3]]), lift([[2, 3]], [[1, 1]])
    (array([[2., 3., 6.]]), array([[11.]]))
    """

    phi: Callable[[Rows], Rows]
    _: KW_ONLY
    vectorized: bool = True

    def __post_init__(self) -> None:
        if not callable(self.phi) or isinstance(self.phi, Kernel):
            raise ValueError(f"phi must be a function from rows to their features, not {self.phi!r}.")

    def __repr__(self) -> str:
        option = "" if self.vectorized else ", vectorized=False"
        return f"FeatureMap({name_of(self.phi)}{option})"

    def features(self, X: Rows) -> Rows:
        if not count_rows(as_rows(X)):
            raise ValueError("With no rows to map, the number of features is unknown.")
        if not self.vectorized:
            return self._checked([np.ravel(self.phi(row)) for row in each_row(X)], count_rows(X))
        X = as_argument(X)
        try:
            features = self._checked(self.phi(X), count_rows(X))
            # On a few rows, a function of one row can return the right shape by chance. On a single row it cannot.
            if 1 < features.shape[0] <= 64:
                self._checked(self.phi(take(X, slice(0, 1))), 1)
        except (IndexError, TypeError, AttributeError) as error:
            error.add_note(f"This came from phi. {_VECTORIZED_HINT}")
            raise
        return features

    def _checked(self, features: Rows, n_rows: int) -> Rows:
        try:
            features = as_vectors(features)
            if features.shape[0] != n_rows or not features.shape[1]:
                raise ValueError(f"It has shape {features.shape}, for {n_rows} rows.")
        except ValueError as error:
            hint = f" {_VECTORIZED_HINT}" if self.vectorized else ""
            raise ValueError(f"phi did not return a matrix of finite features. {error}{hint}") from error
        return features


@dataclass(frozen=True)
class Monomials(Explicit, VectorKernel):
    """The kernel of polynomial features: all products of up to `degree` coordinates, 1, x1, x2, x1^2, x1 x2, ...

    They span the same polynomials as `Polynomial(degree)`, which weights them differently.

    >>> Monomials(3).features([[2]])
    array([[1., 2., 4., 8.]])
    """

    degree: int = 2

    def __post_init__(self) -> None:
        check_integer("degree", self.degree)

    def features(self, X: Rows) -> Matrix:
        X = _check_expandable(X, self.degree)
        return monomials(X, np.ones(len(X)), self.degree, factorials=False)


@dataclass(frozen=True)
class GaussianSeries(Explicit, VectorKernel):
    """The Gaussian kernel's own feature map, cut off after the terms of `degree`.

    With u = x / sigma, the features are exp(-|u|^2 / 2) u^n / sqrt(n!), for the powers n of `Monomials`. The
    kernel is near `Gaussian(sigma=sigma)` where |u|^2 is well below the degree.

    >>> GaussianSeries(12)([[0.5]], [[-0.5]]) - np.exp(-0.5) < 1e-15
    array([[ True]])
    """

    degree: int = 10
    _: KW_ONLY
    sigma: float = 1.0

    def __post_init__(self) -> None:
        check_integer("degree", self.degree)
        check_number("sigma", self.sigma, minimum=1e-150)

    def features(self, X: Rows) -> Matrix:
        X = _check_expandable(X, self.degree) / self.sigma
        return monomials(X, np.exp(-np.einsum("ij,ij->i", X, X) / 2), self.degree, factorials=True)


def each_row(X: Rows) -> list[Rows]:
    """The rows of X as a list. A sparse matrix gives matrices of one row, and a data frame gives arrays."""
    X = as_rows(X)
    if is_sparse(X):
        return [X[row : row + 1] for row in range(X.shape[0])]
    return list(as_callback_input(np.asarray(X) if is_data_frame(X) else X))


def _check_expandable(X: Rows, degree: int) -> Matrix:
    """X as a dense matrix, provided that its monomials are few enough to write out."""
    X = as_vectors(X)
    n_monomials = math.comb(X.shape[1] + degree, degree)
    if n_monomials > _MAX_MONOMIALS:
        raise ValueError(
            f"{X.shape[1]} features have {n_monomials:,} monomials up to degree {degree}, which is too many to write "
            "out. Lower the degree, or use the Polynomial or Gaussian kernel."
        )
    return as_dense(X)


def monomials(X: Matrix, factor: Matrix, degree: int, *, factorials: bool) -> Matrix:
    """The monomials of each row, times its `factor`. With `factorials`, x^n is divided by sqrt(n!).

    Each is an earlier one times a coordinate, so that a tiny `factor` keeps large powers from overflowing.
    """
    columns: dict[tuple[int, ...], Matrix] = {(): factor}
    for order in range(1, degree + 1):
        for term in itertools.combinations_with_replacement(range(X.shape[1]), order):
            divisor = math.sqrt(term.count(term[-1])) if factorials else 1.0
            columns[term] = columns[term[:-1]] * (X[:, term[-1]] / divisor)
    return np.column_stack(list(columns.values()))
