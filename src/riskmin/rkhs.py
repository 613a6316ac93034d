"""Functions in the reproducing kernel Hilbert space (RKHS) of a kernel."""

import contextlib
import math
import pickle
from collections.abc import Hashable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.lazy_scipy import is_sparse, sparse
from riskmin._runtime.rows import (
    as_rows,
    as_vectors,
    column_names,
    comparable,
    concatenate,
    copy_rows,
    count_rows,
    is_data_frame,
    is_pandas,
    take,
)
from riskmin._runtime.types import Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.columns import dense_rows, exact_scale
from riskmin._spaces.gram import Gram, KernelEvaluator, bind_unchecked, product, query_batches, stays_sparse
from riskmin.kernels import Kernel, Linear
from riskmin.kernels._features import Explicit
from riskmin.kernels._functions import as_kernel
from riskmin.kernels._geometry import dots

__all__ = ["Function"]


class Function:
    """A function in a kernel's Hilbert space: f = sum_i coefficients[i] k(., points[i]).

    It is immutable; `+`, `-`, `*` and `/` make new ones. A fitted kernel model has one as its `function_`.

    Parameters
    ----------
    kernel : Kernel
    points : n_points rows
    coefficients : array of shape (n_points,)

    Attributes
    ----------
    kernel : Kernel
    points, coefficients
        The terms of the sum. They are None for a function that was made from feature coefficients.

    Examples
    --------
    >>> from riskmin.kernels import Polynomial
    >>> f = Function(Polynomial(degree=2), [[1], [-1]], [0.25, -0.25])  # f(x) = x
    >>> f([[3], [5]])
    array([3., 5.])
    >>> f.inner(Function.representer(f.kernel, [3])), round(f.norm() ** 2, 12)
    (3.0, 0.5)
    """

    __array_ufunc__ = None  # so that NumPy's numbers leave `2 * f` to the function

    def __init__(self, kernel: Kernel, points: Rows, coefficients: ArrayLike) -> None:
        self._kernel = as_kernel(kernel)
        self._feature_names = _feature_names_of(points)
        points = as_vectors(points) if self._kernel._takes_vectors else as_rows(points, "points")
        self._coefficients: Any = _as_finite_vector(coefficients, "coefficients")
        if len(self._coefficients) != count_rows(points):
            raise ValueError(f"There are {count_rows(points)} points, but {len(self._coefficients)} coefficients.")
        self._points = copy_rows(points, np.arange(count_rows(points)))
        if isinstance(self._points, np.ndarray):
            self._points.flags.writeable = False
        self._cached_weights: Rows = None
        self._cached_evaluator: KernelEvaluator | None = None

    @classmethod
    def representer(cls, kernel: Kernel, x: Any) -> Self:
        """The representer k(., x) of one point x. Its inner product with any f is f(x)."""
        if is_sparse(x):
            return cls(kernel, x.reshape(1, -1) if x.ndim == 1 else x, [1.0])
        if is_pandas(x) and x.ndim == 1:  # a row of a pandas data frame
            x = x.to_frame().T.infer_objects()
        if is_data_frame(x):
            return cls(kernel, x, [1.0])
        if as_kernel(kernel)._takes_vectors:
            return cls(kernel, np.atleast_2d(x), [1.0])
        return cls(kernel, x[None] if isinstance(x, np.ndarray) else [x], [1.0])

    @classmethod
    def from_features(cls, kernel: Kernel, weights: ArrayLike) -> Self:
        """The function f(x) = weights . phi(x), for a kernel with an explicit feature map phi."""
        _check_explicit(kernel)
        row = _as_finite_vector(weights, "weights")[None, :]
        return cls(kernel, row, [1.0]) if type(kernel) is Linear else cls._from_weights(kernel, row)

    @classmethod
    def _from_weights(cls, kernel: Kernel, row: Rows) -> Self:
        function = cls.__new__(cls)
        function._kernel = kernel
        function._feature_names = None
        function._points = None
        function._coefficients = None
        function._cached_weights = row
        function._cached_evaluator = None
        return function

    def _named(self, names: Any) -> Self:
        """Give a new function these feature names, unless it has some, so that it refuses other columns."""
        self._feature_names = self._feature_names or (None if names is None else list(names))
        return self

    def to_features(self) -> Vector:
        """The weights w with f(x) = w . phi(x), for a kernel with an explicit feature map phi."""
        _check_explicit(self.kernel)
        return dense_rows(self._weights(), slice(None))[0].copy()

    @property
    def kernel(self) -> Kernel:
        return self._kernel

    @property
    def points(self) -> Rows:
        return self._points

    @property
    def coefficients(self) -> Vector | None:
        return self._coefficients

    def __repr__(self) -> str:
        size = f"{self._weights().shape[1]} features" if self._points is None else f"{len(self._coefficients)} points"
        return f"Function({self.kernel!r}, <{size}>)"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cached_evaluator": None}  # it is laid out for this CPU

    def __call__(self, X: Rows) -> Vector:
        """The values f(x), for each row of X."""
        X = self._check_rows(X)
        if self._is_empty:
            return np.zeros(count_rows(X))
        values = [np.empty(0)]
        with _threads() as workers:
            for batch in query_batches(X, 1, stays_sparse=stays_sparse(self._points)):
                if _is_explicit(self.kernel):
                    values.append(_checked_dots(_features(self.kernel, batch), self._weights()))
                else:
                    rows = np.arange(count_rows(batch))
                    columns = np.arange(len(self._coefficients))
                    evaluator = self._evaluator().against(batch)
                    values.append(product(evaluator, rows, columns, self._coefficients[None, :], workers)[:, 0])
        return np.concatenate(values)

    def inner(self, other: "Function") -> float:
        """The inner product <f, g> = sum_ij a_i b_j k(x_i, z_j), for f's terms (a, x) and g's terms (b, z)."""
        self._check_same_space(other)
        if self._is_empty or other._is_empty:
            return 0.0
        if _is_explicit(self.kernel):
            return float(_checked_dots(self._weights(), other._weights())[0])
        return float(other._coefficients @ self(other._points))

    def norm(self) -> float:
        """The RKHS norm |f| = sqrt(<f, f>), which the penalty squares. A smaller norm means a smoother function."""
        if self._is_empty:
            return 0.0
        if _is_explicit(self.kernel):
            weights = self._weights()
            return math.hypot(*(weights.data if is_sparse(weights) else weights[0]))
        scale = float(exact_scale(np.abs(self._coefficients).max()))
        coefficients = self._coefficients / scale
        with _threads() as workers:
            gram = Gram(self._evaluator(), np.arange(len(coefficients)), workers)
            square = gram.squared_norm(coefficients)
        rounding = 1e-12 * np.square(np.abs(coefficients) @ np.sqrt(np.abs(gram.diagonal)))
        if square < -rounding and not self.kernel.positive_definite:
            raise ValueError(
                f"This function has no norm: <f, f> = {square * scale * scale:.3g}, so {self.kernel!r} is not "
                "positive definite."
            )
        return scale * math.sqrt(max(square, 0.0))

    def distance(self, other: "Function") -> float:
        """The distance |f - g|. At any x, the two values differ by at most sqrt(k(x, x)) times this."""
        self._check_same_space(other)
        return (self - other).norm()

    def bound(self, X: Rows) -> Vector:
        """The Cauchy-Schwarz bound sqrt(k(x, x)) |f| on |f(x)|, for each row of X."""
        diagonal = self.kernel.diag(self._check_rows(X))
        if (diagonal < 0).any():
            raise ValueError(
                f"There is no bound: k(x, x) = {diagonal.min():.3g}, so the kernel is not positive definite."
            )
        bound = np.sqrt(diagonal) * self.norm()
        if not self.kernel.positive_definite:
            with_rounding = bound * (1 + 1e-6) + 1e-6 * bound.max(initial=0)
            if (np.abs(self(X)) > with_rounding).any():
                raise ValueError(f"There is no bound: f exceeds it, so {self.kernel!r} is not positive definite.")
        return bound

    def __add__(self, other: "Function") -> "Function":
        if not isinstance(other, Function):
            return NotImplemented
        self._check_same_space(other)
        if self._is_empty or other._is_empty:
            return other if self._is_empty else self
        if self._points is None or other._points is None:
            self.inner(other)  # which compares the numbers of features
            return self._from_weights(self.kernel, (self.to_features() + other.to_features())[None, :])
        # Shared points are merged, so that two close fits do not differ by the rounding in large terms.
        points = concatenate(self._points, self._check_rows(other._points))
        first_index: dict[Hashable, int] = {}
        merged_into = [first_index.setdefault(key, index) for index, key in enumerate(_point_keys(points))]
        sums = np.bincount(merged_into, np.concatenate([self._coefficients, other._coefficients]))
        used = np.flatnonzero(sums) if sums.any() else np.zeros(1, np.intp)  # a point says how many features there are
        total = Function(self.kernel, take(points, used), sums[used])
        return total._named(self._feature_names or other._feature_names)

    def __radd__(self, other: int) -> "Function":
        return self if isinstance(other, Real) and other == 0 else NotImplemented  # for `sum`

    def __sub__(self, other: "Function") -> "Function":
        return self + -other if isinstance(other, Function) else NotImplemented

    def __neg__(self) -> "Function":
        return self * -1.0

    def __mul__(self, factor: float) -> "Function":
        if not isinstance(factor, Real):
            return NotImplemented
        if self._points is None:
            return self.from_features(self.kernel, self.to_features() * float(factor))
        return Function(self.kernel, self._points, self._coefficients * float(factor))._named(self._feature_names)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Function":
        return self * (1 / float(divisor)) if isinstance(divisor, Real) else NotImplemented

    @property
    def _is_empty(self) -> bool:
        return self._points is not None and not len(self._coefficients)

    def _check_names(self, names: list[Any] | None) -> None:
        if self._feature_names and names and names != self._feature_names:
            raise ValueError(f"The function's columns are {self._feature_names}, not {names}.")

    def _check_rows(self, X: Rows) -> Rows:
        self._check_names(_feature_names_of(X))
        if not self.kernel._takes_vectors:
            return as_rows(X)
        return as_vectors(X, None if self._points is None else self._points.shape[1])

    def _evaluator(self) -> KernelEvaluator:
        if self._cached_evaluator is None:
            self._cached_evaluator = bind_unchecked(self.kernel, self._points)
        return self._cached_evaluator

    def _weights(self) -> Rows:
        """The feature coefficients, as a matrix of one row. Sums through them cancel less than through K."""
        if self._cached_weights is None:
            self._cached_weights = sparse.csr_array(self._coefficients[None, :]) @ _features(self.kernel, self._points)
        return self._cached_weights

    def _check_same_space(self, other: object) -> None:
        if not isinstance(other, Function):
            raise TypeError(f"Expected a Function, not {type(other).__name__}. A model's is its function_.")
        if not _are_equal(self.kernel, other.kernel):
            raise ValueError(
                f"These functions are in different spaces: their kernels are {self.kernel!r} and {other.kernel!r}. "
                'To compare two fits, give both the same kernel; gamma="scale" depends on the data.'
            )
        self._check_names(other._feature_names)


@contextlib.contextmanager
def _threads() -> Iterator[Workers]:
    with single_threaded_blas, Workers(thread_count(None)) as workers:
        yield workers


def _feature_names_of(X: Rows) -> list[Any] | None:
    names = column_names(X)
    return names if names and all(isinstance(name, str) for name in names) else None


def _as_finite_vector(values: ArrayLike, name: str) -> Vector:
    vector = np.array(values, dtype=np.float64)
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be a vector of finite numbers, not {values!r:.80}.")
    vector.flags.writeable = False
    return vector


def _is_explicit(kernel: Kernel) -> bool:
    return type(kernel) is Linear or (isinstance(kernel, Explicit) and type(kernel).__call__ is Explicit.__call__)


def _check_explicit(kernel: Kernel) -> None:
    if not _is_explicit(kernel):
        raise ValueError(
            f"{kernel!r} has no explicit feature map, as Linear, FeatureMap, Monomials and GaussianSeries do."
        )


def _features(kernel: Kernel, X: Rows) -> Rows:
    return kernel.features(X) if isinstance(kernel, Explicit) else X


def _checked_dots(features: Rows, weights: Rows) -> Vector:
    if features.shape[1] != weights.shape[1]:
        raise ValueError(f"The numbers of features differ: {features.shape[1]} and {weights.shape[1]}.")
    return dots(features, weights)[:, 0]


def _point_keys(points: Rows) -> list[Hashable]:
    """A hashable key for each point. Equal keys mean the same point."""
    X = comparable(points)
    if X is None:
        return list(map(id, points)) if isinstance(points, list) else list(range(count_rows(points)))
    if not is_sparse(X):
        return [row.tobytes() for row in X]
    return [(X.indices[i:j].tobytes(), X.data[i:j].tobytes()) for i, j in zip(X.indptr, X.indptr[1:], strict=False)]


def _are_equal(first: Kernel, second: Kernel) -> bool:
    """Whether two kernels are the same.

    Cloning an estimator copies its kernel, and a user's class may not equal its own copy, so pickles are compared too.
    """
    with contextlib.suppress(ValueError):  # from comparing arrays
        if first is second or first == second:
            return True
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(first) == pickle.dumps(second)
    return False
