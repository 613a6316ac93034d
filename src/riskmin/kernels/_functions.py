"""Kernels that are Python functions: of two objects, or of two sets of rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Matrix, Rows, Vector
from riskmin._runtime.workers import checkpoint
from riskmin.kernels._base import Kernel
from riskmin.kernels._features import each_row
from riskmin.kernels._mapped import name_of

_PAIRWISE_HINT = "A function of two single objects goes in riskmin.kernels.Pairwise(function)."


@dataclass(frozen=True, repr=False)
class Pairwise(Kernel):
    """The kernel k(x, x') = function(x, x'), on objects of any kind.

    Parameters
    ----------
    function : callable
        A symmetric function of two single objects. Work that depends on only one of them belongs in `after`, where
        it is done once.
    positive_definite : bool, default=False
        Declare it if it is known: certificates then have a lower bound.

    Examples
    --------
    >>> shared = Pairwise(lambda a, b: len(a & b), positive_definite=True).after(lambda words: [*map(set, words)])
    >>> shared(["tea"], ["eat", "tin"])
    array([[3., 1.]])
    """

    function: Callable[[Any, Any], float]
    _: KW_ONLY
    positive_definite: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"Pairwise takes a function of two objects, not {self.function!r}.")

    def __repr__(self) -> str:
        option = ", positive_definite=True" if self.positive_definite else ""
        return f"Pairwise({name_of(self.function)}{option})"

    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        rows = each_row(X)
        columns = each_row(X if Y is None else Y)
        values = np.empty((len(rows), len(columns)))
        for a, line in zip(rows, values, strict=True):
            checkpoint()  # the function may be so slow that a whole tile would hold up Ctrl-C
            line[:] = self._as_numbers([self.function(a, b) for b in columns])
        return values

    def diag(self, X: Rows) -> Vector:
        return self._as_numbers([self.function(row, row) for row in each_row(X)])

    def _as_numbers(self, values: list[Any]) -> Vector:
        try:
            return np.array(values, dtype=np.float64).reshape(len(values))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self!r} must give one number for two objects, but gave {values[0]!r:.60}.") from error


@dataclass(frozen=True, repr=False)
class Blockwise(Kernel):
    """A plain function of two sets of rows, as scikit-learn's SVC takes it."""

    function: Callable[[Rows, Rows], Any]

    def __repr__(self) -> str:
        return name_of(self.function)

    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        return block_of(self.function, X, X if Y is None else Y).astype(np.float64, copy=False)


def as_kernel(kernel: Any) -> Kernel:
    """A `Kernel` as it is, or a function of two sets of rows wrapped as one."""
    if isinstance(kernel, type) or not callable(kernel):
        hint = f" Did you mean {kernel.__name__}()?" if isinstance(kernel, type) else ""
        raise ValueError(f"kernel must be a riskmin.kernels object or a function, not {kernel!r}.{hint}")
    return kernel if isinstance(kernel, Kernel) else Blockwise(kernel)


def block_of(function: Callable[[Rows, Rows], Any], X: Rows, Y: Rows) -> Matrix:
    """The values `function(X, Y)`, checked to be finite and of the right shape. Float32 values stay float32."""
    try:
        values = function(X, Y)
    except (TypeError, AttributeError, ValueError) as error:
        if not isinstance(function, Kernel):
            error.add_note(f"The kernel function was given two sets of rows. {_PAIRWISE_HINT}")
        raise
    values = values.toarray() if is_sparse(values) else np.asarray(values)
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    shape = (count_rows(X), count_rows(Y))
    if values.shape != shape:
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} rows. "
            f"It must return one value for each pair of rows, in shape {shape}. {_PAIRWISE_HINT}"
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values
