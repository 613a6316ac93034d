"""The quadratic program that every kernel machine reduces to.

    maximise    y . beta - epsilon |beta|_1 - beta' K beta / 2
    subject to  lower <= beta <= upper,  and a fixed sum of beta within each group

There is one group, or two: the variables before `split` and the rest. With the *residual* r = y - K beta, the
objective has two one-sided derivatives in each variable, which differ only at the kink beta = 0:

    grad_up  = r -+ epsilon    as the variable goes up, or -inf if it is at its upper bound
    grad_low = r -+ epsilon    as it goes down, or +inf if it is at its lower bound

Moving one variable up and another down keeps their sum, and gains grad_up - grad_low. So the KKT conditions say that

    max grad_up <= min grad_low    within each group.

Those two numbers are the group's *extremes*, and the excess of the first over the second is the *violation*. At the
optimum, the Lagrange *multiplier* of the group's sum lies between them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, inlined, jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Indices, Mask, Matrix, Vector
from riskmin._runtime.vectors import two_sum
from riskmin._spaces.gram import Gram


class Box(NamedTuple):
    """The constraints and the kink at zero, in a form that compiled code takes."""

    lower: Vector
    upper: Vector
    epsilon: float
    #: The number of variables in the first group.
    split: int

    def groups(self) -> list[slice]:
        n_variables = len(self.lower)
        if self.split == n_variables:
            return [slice(0, n_variables)]
        return [slice(0, self.split), slice(self.split, n_variables)]

    def take(self, variables: Indices) -> "Box":
        """The box of some variables, which must be in order."""
        split = int(variables.searchsorted(self.split))
        return Box(self.lower[variables], self.upper[variables], self.epsilon, split)

    def is_free(self, beta: Vector) -> Array:
        """Whether each variable is free: off its bounds, and off the kink."""
        is_inside = (self.lower < beta) & (beta < self.upper)
        return is_inside & (beta != 0) if self.epsilon > 0 else is_inside


@dataclass(frozen=True)
class QuadraticProgram:
    """The program's data. Variable t belongs to row `rows[t]` of the Gram matrix, and two may share a row."""

    gram: Gram
    rows: Indices
    y: Vector
    box: Box

    @property
    def shares_rows(self) -> bool:
        """Whether there are more variables than rows. If not, variable t is row t."""
        return len(self.rows) > len(self.gram)

    def rows_of(self, variables: Indices) -> Indices:
        """The rows of some variables, each once. Both are in order."""
        return np.flatnonzero(np.bincount(self.rows[variables])) if self.shares_rows else variables

    def coefficients(self, beta: Vector) -> Vector:
        """The sum of each row's variables. It may be `beta` itself."""
        if not self.shares_rows:
            return beta
        return np.bincount(self.rows, beta, len(self.gram)).astype(np.float64, copy=False)


@helper
def gradient_offsets(beta: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """What a variable's residual needs added, to give its `grad_up` and its `grad_low`."""
    offset_up = -epsilon if beta >= 0 else epsilon
    offset_low = -epsilon if beta > 0 else epsilon
    return (offset_up if beta < upper else -np.inf), (offset_low if beta > lower else np.inf)


@inlined
def gradients(box: Box, beta: Vector, i: int, residual: float) -> tuple[float, float]:
    """The `grad_up` and the `grad_low` of variable i, if it has this residual."""
    offset_up, offset_low = gradient_offsets(item(beta, i), item(box.lower, i), item(box.upper, i), box.epsilon)
    return residual + offset_up, residual + offset_low


@helper
def next_breakpoint(beta: float, lower: float, upper: float, epsilon: float, upwards: bool) -> float:
    """The value at which a moving variable meets a bound or the kink, and the objective stops being one quadratic."""
    if upwards:
        return 0.0 if epsilon > 0 and beta < 0 else upper
    return 0.0 if epsilon > 0 and beta > 0 else lower


def snap_to_bounds(beta: Vector, lower: Vector, upper: Vector) -> Vector:
    """Put variables that are within rounding of a bound on it, so that they do not count as free."""
    return np.where(beta > upper * (1 - 1e-14), upper, np.where(beta < lower * (1 - 1e-14), lower, beta))


def feasible_near(guess: Vector, lower: Vector, upper: Vector, total: float) -> Vector:
    """A point in the box that sums to `total`, and differs from `guess` in few variables."""
    beta = guess.copy()
    make_feasible(beta, lower, upper, float(total))
    return beta


@jit(nogil=False)
def make_feasible(beta: Vector, lower: Vector, upper: Vector, total: float) -> None:
    """`feasible_near`, in place."""
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], lower[i]), upper[i])
    # Taking back what is in excess comes before adding support vectors on the other side.
    for towards_zero in (True, False):
        missing, l1_norm = _missing_and_norm(beta, total)
        if abs(missing) <= 2.0**-50 * l1_norm:
            return
        # The first variables go all the way to their ends, and the next takes up what remains.
        remaining = abs(missing)
        for i in range(len(beta)):
            end = upper[i] if missing > 0 else lower[i]
            if towards_zero:
                end = 0.0 if beta[i] * missing < 0 else beta[i]
            remaining -= abs(end - beta[i])
            if remaining < 0:
                beta[i] = min(max(beta[i] + _missing_and_norm(beta, total)[0], lower[i]), upper[i])
                break
            beta[i] = end


@helper
def _missing_and_norm(beta: Vector, total: float) -> tuple[float, float]:
    """total - sum(beta), by a compensated sum, and the sum of |beta|."""
    missing = total
    correction = l1_norm = 0.0
    for value in beta:
        missing, error = two_sum(missing, -value)
        correction += error
        l1_norm += abs(value)
    return missing + correction, l1_norm


@helper
def measure_extremes(box: Box, beta: Vector, residual: Vector, extremes: Matrix) -> float:
    """Write each group's extremes, and return the violation."""
    split = box.split
    violation = 0.0
    for group in range(2):
        max_grad_up = -np.inf
        min_grad_low = np.inf
        for i in range(split if group else 0, len(beta) if group else split):
            grad_up, grad_low = gradients(box, beta, i, item(residual, i))
            max_grad_up = max(max_grad_up, grad_up)
            min_grad_low = min(min_grad_low, grad_low)
        extremes[group, 0] = max_grad_up
        extremes[group, 1] = min_grad_low
        violation = max(violation, max_grad_up - min_grad_low)
    return violation


@jit(nogil=False)
def mark_possible_extremes(
    box: Box, beta: Vector, y: Vector, rows: Indices, scores: Vector, error_bounds: Vector, out: Mask
) -> None:
    """Mark the rows whose variables could set an extreme, were their scores off by up to these bounds."""
    for group in range(2):
        start = box.split if group else 0
        stop = len(beta) if group else box.split
        sure_max = -np.inf
        sure_min = np.inf
        for i in range(start, stop):
            row = item(rows, i)
            grad_up, grad_low = gradients(box, beta, i, item(y, i) - item(scores, row))
            sure_max = max(sure_max, grad_up - item(error_bounds, row))
            sure_min = min(sure_min, grad_low + item(error_bounds, row))
        for i in range(start, stop):
            row = item(rows, i)
            grad_up, grad_low = gradients(box, beta, i, item(y, i) - item(scores, row))
            is_clear = (grad_up + item(error_bounds, row) < sure_max) & (grad_low - item(error_bounds, row) > sure_min)
            put(out, row, item(out, row) | (not is_clear))


@helper
def is_free(box: Box, beta: Vector, i: int) -> bool:
    """`Box.is_free`, for one variable."""
    value = item(beta, i)
    return (item(box.lower, i) < value) & (value < item(box.upper, i)) & ((value != 0) | (box.epsilon == 0))


@helper
def count_free(box: Box, beta: Vector) -> int:
    n_free = 0
    for i in range(len(beta)):
        n_free += is_free(box, beta, i)
    return n_free


@jit(nogil=False)
def group_multiplier(box: Box, beta: Vector, residual: Vector, group: int, extremes: Matrix) -> float:
    """A group's Lagrange multiplier: its free variables' mean gradient or else, as in LIBSVM, the midpoint."""
    total = 0.0
    n_terms = 0
    for i in range(box.split if group else 0, len(beta) if group else box.split):
        if is_free(box, beta, i):
            total += residual[i] - (box.epsilon if beta[i] > 0 else -box.epsilon)
            n_terms += 1
    for side in range(0 if n_terms else 2):
        if abs(extremes[group, side]) < np.inf:
            total += extremes[group, side]
            n_terms += 1
    return total / max(n_terms, 1)


@helper
def copy_subproblem(
    box: Box, beta: Vector, residual: Vector, members: Indices, out: Matrix
) -> tuple[Box, Vector, Vector]:
    """Copy the box, `beta` and `residual` of some variables to the four rows of `out`. The first group comes first."""
    size = len(members)
    split = 0
    for k in range(size):
        i = members[k]
        out[0, k] = box.lower[i]
        out[1, k] = box.upper[i]
        out[2, k] = beta[i]
        out[3, k] = residual[i]
        split += i < box.split
    return Box(out[0][:size], out[1][:size], box.epsilon, split), out[2][:size], out[3][:size]
