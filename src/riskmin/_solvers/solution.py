"""When a solver stops, and what it returns."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Indices, Vector
from riskmin.certificate import Certificate, Tolerance

#: The methods for least squares.
Method = Literal["direct", "iterative", "gd"]


class Stop(enum.Enum):
    """Why a solver stopped. Whether that is good enough is for the certificate to say."""

    SOLVED = enum.auto()
    ROUNDING = enum.auto()
    STEP_LIMIT = enum.auto()
    TIME_LIMIT = enum.auto()
    TOO_SLOW = enum.auto()
    NO_MARGIN = enum.auto()
    SEPARABLE = enum.auto()
    ZERO_MEAN = enum.auto()

    @property
    def is_limit(self) -> bool:
        """Whether it is one of the user's own limits."""
        return self in (Stop.STEP_LIMIT, Stop.TIME_LIMIT)


@dataclass(frozen=True)
class Limits:
    """The stopping rules of one solve."""

    tolerance: Tolerance
    max_iter: int | None = None
    shrinking: bool = True
    monitor: Monitor = field(default_factory=Monitor)
    #: It is told the number of iterations so far, and says whether to stop.
    on_iteration: Callable[[int], bool] | None = None

    def reached(self, n_iter: int) -> Stop | None:
        """The limit that ends a solve after so many iterations, if any."""
        is_stopped = self.on_iteration is not None and self.on_iteration(n_iter)
        if is_stopped or (self.max_iter is not None and n_iter >= self.max_iter):
            return Stop.STEP_LIMIT
        return Stop.TIME_LIMIT if self.monitor.expired else None


@dataclass(slots=True)
class Solution:
    """The answer to a `Problem`. It refers to no space, so that the space's memory can be freed."""

    #: The coefficients of a design's columns, or of a Gram's rows. A softmax has a row of them for each class.
    coef: Array
    #: The rows' dual variables on a design, where the solver has any. On a Gram they are `coef` itself.
    dual: Vector | None
    n_iter: int
    stop: Stop
    certificate: Certificate
    #: What is added to the scores of `coef`, for each output. On a design, b is part of `coef` instead.
    intercept: Vector | float = 0.0
    #: The columns or rows that `coef` belongs to. None is all of them.
    indices: Indices | None = None

    #: |f|^2, from the decomposition method.
    squared_norm: float = np.nan
    #: From a nu form, the costs at which the C form has this answer.
    cost: Vector | None = None

    #: From least squares, the digits that `coef` has no room for.
    remainder: Vector | None = None
    #: From least squares by a factorisation, the weighted sum of squared residuals.
    loss_sum: float = np.nan
    #: From iterative least squares, the objective at the start and after each step.
    objectives: Sequence[float] = ()
