"""The variables still in play: their KKT violation, shrinking them, and selecting a working set among them."""

import math

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Indices, Mask, Matrix, Vector
from riskmin._solvers.kernel.program import Box, QuadraticProgram, gradients, group_multiplier

# The worst violators crowd in one place, where a few moves satisfy them all. So only this share of the
# newcomers to a working set are the worst, and the rest are a sample of all violators.
_WORST_SHARE = 0.25
# A pool takes no more of the worst than this on each side, however large it is.
_MAX_WORST = 700
# Multiples of the golden ratio spread the samples' starting points evenly, with no random numbers.
_GOLDEN_RATIO = 0.6180339887

_NO_ROWS = np.empty(0, np.intp)
_NO_SCORES = np.empty(0)


class ActiveSet:
    """The variables whose residuals are kept up to date. At first they are all `members`.

    `beta` and `residual` cover every variable. They are shared with the caller, and change in place.
    """

    def __init__(self, box: Box, beta: Vector, residual: Vector) -> None:
        self.box = box
        self.beta = beta
        self.residual = residual
        self.members: Indices = np.arange(len(beta))
        #: For each group, its members' largest `grad_up` and their smallest `grad_low`.
        self.extremes = np.empty((2, 2))
        self.measure()

    def __len__(self) -> int:
        return len(self.members)

    def mask(self, variables: Indices) -> Array:
        """A mask over all variables, which is true for these."""
        mask = np.zeros(len(self.beta), np.bool_)
        mask[variables] = True
        return mask

    def measure(self) -> None:
        """Set `extremes` and `violation` from the members' residuals."""
        self._measure(self.residual, _NO_ROWS, _NO_SCORES)

    def add_to_scores(self, change: Vector) -> None:
        """Account for a change in the members' scores, and measure the violation again."""
        self.residual[self.members] -= change
        self.measure()

    def set_scores(self, program: QuadraticProgram, scores: Vector) -> None:
        """Take the members' residuals from the scores of the program's rows, and measure the violation again."""
        self._measure(program.y, program.rows, scores)

    def _measure(self, y: Vector, rows: Indices, scores: Vector) -> None:
        self.violation = kkt_violation(self.box, self.beta, self.residual, self.members, y, rows, scores, self.extremes)

    def shrink(self) -> None:
        """Drop the variables that are not part of any violating pair. Their residuals go stale."""
        n_kept = _shrink(self.box, self.beta, self.residual, self.members, self.extremes)
        self.members = self.members[:n_kept]

    def select(self, size: int, kept: Indices, round_number: int) -> Indices:
        """A working set of up to `size` members, in order: `kept`, the worst violators, and a sample of others."""
        members = self.members
        n_groups = len(self.box.groups())
        n_per_side = (size - len(kept)) // (2 * n_groups)
        n_worst = max(min(int(n_per_side * _WORST_SHARE), _MAX_WORST), 1)
        keys = np.empty((2, len(members)))
        _write_keys(self.box, self.beta, self.residual, members, self.extremes, keys)
        is_selected = np.zeros(len(members), np.bool_)
        is_selected[positions(kept, members)] = True

        worst = np.empty(n_worst), np.empty(n_worst, np.intp)
        split = int(members.searchsorted(self.box.split))
        for group, part in enumerate([slice(0, split), slice(split, None)][:n_groups]):
            up, low = keys[:, part]
            # Nothing short of the other side's extreme violates.
            least_key = (self.extremes[group, 1] - self.extremes[group, 0]) / 2
            first = int(round_number * _GOLDEN_RATIO % 1 * len(up))
            for own, other in ((up, low), (low, up)):
                _select_side(own, other, least_key, first, n_per_side - n_worst, worst, is_selected[part])
        return members[is_selected.nonzero()[0]]

    def multipliers(self) -> list[float]:
        """Each group's Lagrange multiplier."""
        groups = range(len(self.box.groups()))
        return [group_multiplier(self.box, self.beta, self.residual, group, self.extremes) for group in groups]

    def multiplier_scale(self) -> float:
        """A size that the multipliers are unlikely to end far below, even while outliers set an extreme."""
        return min((abs(extreme) for extreme in self.extremes.ravel().tolist() if math.isfinite(extreme)), default=0.0)

    def gap_and_dual(self, y: Vector) -> tuple[float, float]:
        """The duality gap and the dual objective, for a finite box."""
        multipliers = self.multipliers()
        return _gap_and_dual(self.box, self.beta, self.residual, y, (multipliers[0], multipliers[-1]))


def positions(wanted: Indices, variables: Indices) -> Indices:
    """The positions among `variables`, which are in order, of those `wanted` ones that they have."""
    found = variables.searchsorted(wanted)
    return found[variables.take(found, mode="clip") == wanted]


@jit(nogil=False)
def kkt_violation(
    box: Box,
    beta: Vector,
    residual: Vector,
    members: Indices,
    y: Vector,
    rows: Indices,
    scores: Vector,
    extremes: Matrix,
) -> float:
    """Write the members' extremes and return their violation. Any `scores` give them new residuals first."""
    violation = 0.0
    split = np.searchsorted(members, box.split)
    for group in range(2):
        max_grad_up = -np.inf
        min_grad_low = np.inf
        for k in range(split if group else 0, len(members) if group else split):
            i = item(members, k)
            if len(scores):
                put(residual, i, item(y, i) - item(scores, item(rows, i)))
            grad_up, grad_low = gradients(box, beta, i, item(residual, i))
            max_grad_up = max(max_grad_up, grad_up)
            min_grad_low = min(min_grad_low, grad_low)
        extremes[group, 0] = max_grad_up
        extremes[group, 1] = min_grad_low
        violation = max(violation, max_grad_up - min_grad_low)
    return violation


@jit(nogil=False)
def _gap_and_dual(
    box: Box, beta: Vector, residual: Vector, y: Vector, multipliers: tuple[float, float]
) -> tuple[float, float]:
    lower, upper, epsilon, split = box
    gap = dual = 0.0
    for i in range(len(beta)):
        error = residual[i] - (multipliers[0] if i < split else multipliers[1])
        loss = max(upper[i] * max(error - epsilon, 0.0), lower[i] * min(error + epsilon, 0.0))
        l1_term = epsilon * abs(beta[i])
        gap += loss - beta[i] * error + l1_term
        dual += beta[i] * (y[i] + residual[i]) / 2 - l1_term
    return gap, dual


@jit
def _shrink(box: Box, beta: Vector, residual: Vector, members: Indices, extremes: Matrix) -> int:
    """Move the members that are in a violating pair to the front, and return their number."""
    n_kept = 0
    for i in members:
        group = int(i >= box.split)
        grad_up, grad_low = gradients(box, beta, i, item(residual, i))
        put(members, n_kept, i)  # writing first and counting after saves a branch
        n_kept += (grad_up >= item(extremes, 2 * group + 1)) | (grad_low <= item(extremes, 2 * group))
    return n_kept


@jit
def _write_keys(box: Box, beta: Vector, residual: Vector, members: Indices, extremes: Matrix, keys: Matrix) -> None:
    """Write how far each member's gradients lie past the middle of its group's extremes: a row for up, and for down."""
    first_middle = (extremes[0, 0] + extremes[0, 1]) / 2
    second_middle = (extremes[1, 0] + extremes[1, 1]) / 2
    for k in range(len(members)):
        i = item(members, k)
        up, low = gradients(box, beta, i, item(residual, i) - (first_middle if i < box.split else second_middle))
        put(keys, k, up)
        put(keys, len(members) + k, -low)


@jit
def _select_side(
    keys: Vector,
    other_keys: Vector,
    least_key: float,
    first: int,
    n_sampled: int,
    worst: tuple[Vector, Indices],
    is_selected: Mask,
) -> None:
    """Select some variables that should move one way, of those for which that is the worse side.

    They are the first violators from position `first` on, and then the worst of the rest in each of some buckets.
    """
    n_keys = len(keys)
    k = first
    for _ in range(n_keys):
        if not n_sampled:
            break
        is_new = (item(keys, k) > max(item(other_keys, k), 0.0)) & (not item(is_selected, k))
        put(is_selected, k, item(is_selected, k) | is_new)
        n_sampled -= is_new
        k = k + 1 if k + 1 < n_keys else 0

    worst_keys, worst_positions = worst
    worst_keys[:] = least_key
    worst_positions[:] = -1
    for start in range(0, n_keys, len(worst_keys)):
        for bucket in range(min(len(worst_keys), n_keys - start)):
            k = start + bucket
            key = item(keys, k)
            is_worse = (key > item(worst_keys, bucket)) & (key >= item(other_keys, k)) & (not item(is_selected, k))
            put(worst_keys, bucket, key if is_worse else item(worst_keys, bucket))
            put(worst_positions, bucket, k if is_worse else item(worst_positions, bucket))
    for k in worst_positions:
        if k >= 0:
            is_selected[k] = True
