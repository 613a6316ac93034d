"""The base class of kernels, and the checks of their parameters."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from riskmin._runtime.rows import as_dense, count_rows, take
from riskmin._runtime.types import Matrix, Rows, Vector

# The default `diag` evaluates square blocks of this many rows.
_DIAGONAL_BLOCK = 64


class Kernel(ABC):
    """The base class of kernels, which are symmetric similarities k(x, x').

    Subclass it as a frozen dataclass, and define `__call__`. Set `positive_definite = True` if every Gram matrix is
    positive semidefinite: certificates then have a lower bound.

    See Also
    --------
    Pairwise : A kernel from a function of two objects, with no subclass.
    FeatureMap : A kernel from an explicit feature map.
    check_positive_definite : Test a kernel on a sample.
    """

    __array_ufunc__ = None  # so that NumPy's numbers leave `2 * kernel` to the kernel

    def __init_subclass__(cls) -> None:
        if "__call__" in vars(cls) and "diag" not in vars(cls):  # an inherited one is for another formula
            cls.diag = Kernel.diag  # type: ignore[method-assign]

    @abstractmethod
    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        """Evaluate the kernel on every pair of rows.

        Parameters
        ----------
        X : n_x rows
        Y : n_y rows, optional
            By default, X.

        Returns
        -------
        K : array of shape (n_x, n_y)
            K[i, j] is k(X[i], Y[j]).
        """

    def diag(self, X: Rows) -> Vector:
        """The diagonal of the Gram matrix: k(x, x) for each row of X."""
        diagonals = [np.empty(0)]
        for start in range(0, count_rows(X), _DIAGONAL_BLOCK):
            block = take(X, slice(start, start + _DIAGONAL_BLOCK))
            diagonals.append(np.diagonal(dense_values(self, block, block)))
        return np.concatenate(diagonals)

    @property
    def positive_definite(self) -> bool:
        """Whether every Gram matrix is known to be positive semidefinite."""
        return False

    def normalized(self) -> "Kernel":
        """The cosine kernel k(x, x') / sqrt(k(x, x) k(x', x')), which is 0 wherever k(x, x) is 0."""
        from riskmin.kernels._algebra import Normalized

        return Normalized(self)

    def on(self, columns: int | str | Sequence[int] | Sequence[str]) -> "Kernel":
        """This kernel restricted to some columns, given by position or, for a data frame, by name."""
        from riskmin.kernels._mapped import Columns

        return Columns(self, columns)

    def after(self, function: Callable[[Rows], Rows]) -> "Kernel":
        """The kernel k(g(x), g(x')), where `function` maps a set of rows by g. A fit maps each row once."""
        from riskmin.kernels._mapped import After

        return After(self, function)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        from riskmin.kernels._algebra import Constant, Sum

        if isinstance(other, Kernel):
            return Sum(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        return Sum(self, Constant(other)) if other else self

    def __radd__(self, other: float) -> "Kernel":
        return self.__add__(other)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from riskmin.kernels._algebra import Multiple, Product

        if isinstance(other, Kernel):
            return Product(self, other)
        return Multiple(self, other) if isinstance(other, Real) else NotImplemented

    def __rmul__(self, other: float) -> "Kernel":
        return self.__mul__(other)

    def __pow__(self, exponent: int) -> "Kernel":
        from riskmin.kernels._algebra import Power

        return Power(self, exponent)

    @property
    def _takes_vectors(self) -> bool:
        """Whether rows are numeric vectors for riskmin to check, rather than objects for the kernel to interpret."""
        return False

    def _fields(self) -> dict[str, Any]:
        """The arguments of the constructor, by name."""
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    def _parameters(self) -> dict[str, Any]:
        """The parameters that a search can set as `kernel__<name>`. Nested kernels add `<field>__<name>`."""
        parameters = self._fields()
        for field, inner in self._fields().items():
            if isinstance(inner, Kernel):
                parameters |= {f"{field}__{name}": value for name, value in inner._parameters().items()}
        return parameters

    def _replace(self, **changes: Any) -> Self:
        """A copy with some of `_parameters` changed."""
        fields = self._fields()
        nested_changes: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            field, _, nested_name = key.partition("__")
            if field not in fields:
                raise self._unknown_parameter(key)
            if not nested_name:
                fields[field] = value
            elif isinstance(changes.get(field, fields[field]), Kernel):
                nested_changes.setdefault(field, {})[nested_name] = value
            else:
                raise self._unknown_parameter(key)
        for field, own_changes in nested_changes.items():
            fields[field] = fields[field]._replace(**own_changes)
        return type(self)(**fields)

    def _unknown_parameter(self, name: str) -> ValueError:
        valid = sorted(self._parameters())
        return ValueError(f"Invalid parameter {name!r} for kernel {self!r}. Valid parameters are: {valid}.")


class VectorKernel(Kernel):
    """A kernel on rows of numbers."""

    @property
    def _takes_vectors(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True, repr=False)
class Wrapper(Kernel):
    """A kernel made from one other, whose parameters it offers as its own."""

    kernel: Kernel

    @property
    def positive_definite(self) -> bool:
        return self.kernel.positive_definite

    def _own_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self._fields().items() if name != "kernel"}

    def _parameters(self) -> dict[str, Any]:
        return self.kernel._parameters() | self._own_fields()

    def _replace(self, **changes: Any) -> Self:
        own = {name: changes.pop(name, value) for name, value in self._own_fields().items()}
        return type(self)(self.kernel._replace(**changes) if changes else self.kernel, **own)


def dense_values(kernel: Kernel, X: Rows, Y: Rows | None) -> Matrix:
    """`kernel(X, Y)` as a dense float64 array. A user's class may return booleans, or a sparse matrix."""
    values: Any = kernel(X, Y)
    return np.asarray(as_dense(values), dtype=np.float64)


def operand_repr(kernel: Kernel) -> str:
    """A kernel's repr as an operand: in brackets if the kernel is itself made with an operator."""
    return f"({kernel!r})" if hasattr(kernel, "_symbol") else repr(kernel)


def check_number(name: str, value: Any, *, minimum: float = -math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or value < minimum:
        bound = f" of at least {minimum:g}" if math.isfinite(minimum) else ""
        raise ValueError(f"{name} must be a finite number{bound}, not {value!r}.")


def check_integer(name: str, value: Any, *, minimum: int = 0) -> None:
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
