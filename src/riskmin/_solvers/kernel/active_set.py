"""The variables still in play: their KKT violation, shrinking them, and selecting a working set among them."""

import math

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Array, IndexMatrix, Indices, Mask, Matrix, Vector
from riskmin._solvers.kernel.program import Box, QuadraticProgram, gradient_offsets, group_multiplier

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
        self._members_before_pools: list[Indices] = []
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

    @property
    def is_pool(self) -> bool:
        return bool(self._members_before_pools)

    def enter_pool(self, size: int, kept: Indices, round_number: int) -> None:
        """Set aside, for a while, all members but those that `select` would take. Their residuals go stale."""
        pool = self.select(size, kept, round_number)
        self._members_before_pools.append(self.members)
        self.members = pool

    def leave_pool(self) -> None:
        """Take back the members that were last set aside. They must be scored next."""
        self.members = self._members_before_pools.pop()

    def select(self, size: int, kept: Indices, round_number: int) -> Indices:
        """A working set of up to `size` members, in order: `kept`, the worst violators, and a sample of others."""
        n_sides = 2 * len(self.box.groups())
        n_per_side = (size - len(kept)) // n_sides
        n_worst = max(min(int(n_per_side * _WORST_SHARE), _MAX_WORST), 1)
        selected = np.empty(len(self), np.intp)
        n_selected = _select(
            self.box,
            self.beta,
            self.residual,
            self.members,
            self.extremes,
            self.mask(kept),
            np.empty((n_sides, n_worst)),
            np.empty((n_sides, n_worst), np.intp),
            np.full(n_sides, n_per_side - n_worst),
            int(round_number * _GOLDEN_RATIO % 1 * len(self)),
            selected,
        )
        return selected[:n_selected]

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
    lower, upper, epsilon, split = box
    violation = 0.0
    k = 0
    for group in range(2):
        max_grad_up = -np.inf
        min_grad_low = np.inf
        while k < len(members) and (group == 1 or members[k] < split):
            i = members[k]
            if len(scores):
                residual[i] = y[i] - scores[rows[i]]
            offset_up, offset_low = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
            max_grad_up = max(max_grad_up, residual[i] + offset_up)
            min_grad_low = min(min_grad_low, residual[i] + offset_low)
            k += 1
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
    lower, upper, epsilon, split = box
    n_kept = 0
    for i in members:
        group = int(i >= split)
        offset_up, offset_low = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
        members[n_kept] = i  # writing first and counting after saves a branch
        n_kept += (residual[i] + offset_up >= extremes[group, 1]) | (residual[i] + offset_low <= extremes[group, 0])
    return n_kept


@jit
def _select(
    box: Box,
    beta: Vector,
    residual: Vector,
    members: Indices,
    extremes: Matrix,
    is_selected: Mask,
    heap_keys: Matrix,
    heap_members: IndexMatrix,
    quotas: Indices,
    first: int,
    selected: Indices,
) -> int:
    """Write the working set to `selected` and return its size, from one pass that starts at member `first`.

    Each group has two sides: the variables that should go up, and those that should go down. A side takes the first
    violators that it meets, up to its quota, and keeps the worst of the rest in a min-heap. A violator's key is how far
    its gradient lies past the middle of the group's extremes.
    """
    lower, upper, epsilon, split = box
    for side in range(len(heap_keys)):
        for slot in range(heap_keys.shape[1]):
            # Nothing short of the other side's extreme violates.
            heap_keys[side, slot] = (extremes[side // 2, 1] - extremes[side // 2, 0]) / 2
            heap_members[side, slot] = -1

    for k in range(first - len(members), first):
        i = members[k]
        group = int(i >= split)
        middle = (extremes[group, 0] + extremes[group, 1]) / 2
        offset_up, offset_low = gradient_offsets(beta[i], lower[i], upper[i], epsilon)
        key_up = residual[i] + offset_up - middle
        key_low = middle - (residual[i] + offset_low)
        # Only the worse side is looked at, so that the test is the one branch, and is seldom passed.
        side = 2 * group + (key_low > key_up)
        key = max(key_low, key_up)
        if (key > heap_keys[side, 0]) | ((key > 0) & (quotas[side] > 0)) and not is_selected[i]:
            if quotas[side] > 0 and key > 0:
                is_selected[i] = True
                quotas[side] -= 1
            else:
                _heap_replace(heap_keys[side], heap_members[side], key, i)

    for side in range(len(heap_keys)):
        for slot in range(heap_keys.shape[1]):
            if heap_members[side, slot] >= 0:
                is_selected[heap_members[side, slot]] = True
    n_selected = 0
    for i in members:
        selected[n_selected] = i
        n_selected += is_selected[i]
    return n_selected


@helper
def _heap_replace(keys: Vector, members: Indices, key: float, member: int) -> None:
    """Replace the least entry of a binary min-heap."""
    slot = 0
    while 2 * slot + 1 < len(keys):
        child = 2 * slot + 1
        if child + 1 < len(keys):
            child += keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[slot] = keys[child]
        members[slot] = members[child]
        slot = child
    keys[slot] = key
    members[slot] = member
