"""The variables still in play: their violation, shrinking them, and choosing a working set among them."""

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._solvers.program import Box, shifts
from riskmin._typing import Array, Indices, Matrix, Vector

# The worst violators crowd in one place, where a few moves satisfy them all. So only this share of the
# newcomers to a working set are the worst, and the rest are a sample of all violators.
_WORST_SHARE = 0.3

_GOLDEN = 0.6180339887


class ActiveSet:
    """Starts with every variable. `beta` and `residual` are shared with the caller and change in place.

    `extremes[group]` holds the group's largest rise and its smallest fall.
    """

    def __init__(self, box: Box, beta: Vector, residual: Vector) -> None:
        self.box, self.beta, self.residual = box, beta, residual
        self.members = np.arange(len(beta))
        self.extremes = np.empty((2, 2))
        self.update(np.zeros(len(beta)))

    def __len__(self) -> int:
        return len(self.members)

    def among(self, variables: Indices) -> Array:
        """A mask over all variables."""
        mask = np.zeros(len(self.beta), np.bool_)
        mask[variables] = True
        return mask

    def update(self, change: Vector) -> None:
        """Subtract `change` from the members' residuals, and measure the violation again."""
        self.violation = _update(self.box, self.beta, self.residual, self.members, change, self.extremes)

    def shrink(self) -> None:
        """Drop the variables that are not part of any violating pair. Their residuals go stale."""
        self.members = self.members[: _shrink(self.box, self.beta, self.residual, self.members, self.extremes)]

    def choose(self, size: int, kept: Indices, turn: int) -> Indices:
        """Up to `size` members, in order: `kept`, and violators. Each `turn` samples from another place."""
        sides = 2 * len(self.box.groups())
        room = (size - len(kept)) // sides
        worst = max(int(room * _WORST_SHARE), 1)
        chosen = np.empty(len(self), np.intp)
        count = _choose(
            self.box,
            self.beta,
            self.residual,
            self.members,
            self.extremes,
            self.among(kept),
            np.empty((sides, worst)),
            np.empty((sides, worst), np.intp),
            np.full(sides, room - worst),
            int(turn * _GOLDEN % 1 * len(self)),
            chosen,
        )
        return chosen[:count]

    def least_level(self) -> float:
        """A size that the levels are unlikely to end far below, even while outliers set an extreme."""
        return min((abs(end) for end in self.extremes.ravel().tolist() if abs(end) < np.inf), default=0.0)

    def levels(self) -> list[float]:
        """Each group's multiplier: the mean over its free variables or else, as in LIBSVM, the midpoint."""
        free, slopes = self.box.is_free(self.beta), self.residual - self.box.epsilon * np.sign(self.beta)
        levels = []
        for group, ends in zip(self.box.groups(), self.extremes, strict=False):
            values = slopes[group][free[group]] if free[group].any() else ends[np.isfinite(ends)]
            levels.append(float(values.sum()) / max(len(values), 1))
        return levels


@jit
def _update(box: Box, beta: Vector, residual: Vector, members: Indices, change: Vector, extremes: Matrix) -> float:
    lower, upper, epsilon, split = box
    violation = 0.0
    at = 0
    for group in range(2):
        top, bottom = -np.inf, np.inf
        while at < len(members) and (group == 1 or members[at] < split):
            i = members[at]
            residual[i] -= change[at]
            rise, fall = shifts(beta[i], lower[i], upper[i], epsilon)
            top, bottom = max(top, residual[i] + rise), min(bottom, residual[i] + fall)
            at += 1
        extremes[group, 0], extremes[group, 1] = top, bottom
        violation = max(violation, top - bottom)
    return violation


@jit
def _shrink(box: Box, beta: Vector, residual: Vector, members: Indices, extremes: Matrix) -> int:
    lower, upper, epsilon, split = box
    count = 0
    for i in members:
        group = int(i >= split)
        rise, fall = shifts(beta[i], lower[i], upper[i], epsilon)
        members[count] = i
        count += (residual[i] + rise >= extremes[group, 1]) | (residual[i] + fall <= extremes[group, 0])
    return count


@jit
def _choose(
    box: Box,
    beta: Vector,
    residual: Vector,
    members: Indices,
    extremes: Matrix,
    marks: Array,
    keys: Matrix,
    heaps: Indices,
    quotas: Indices,
    cursor: int,
    chosen: Indices,
) -> int:
    """Each group has two sides, its rises and its falls, and each side has a heap and a quota to sample."""
    lower, upper, epsilon, split = box
    for side in range(len(keys)):
        for place in range(keys.shape[1]):
            # Nothing short of the other side's extreme violates.
            keys[side, place] = -extremes[side // 2, 0] if side % 2 else extremes[side // 2, 1]
            heaps[side, place] = -1
    for at in range(cursor - len(members), cursor):
        i = members[at]
        if marks[i]:
            continue
        group = int(i >= split)
        middle = (extremes[group, 0] + extremes[group, 1]) / 2
        rise, fall = shifts(beta[i], lower[i], upper[i], epsilon)
        for side in range(2 * group, 2 * group + 2):
            key, level = (-residual[i] - fall, -middle) if side % 2 else (residual[i] + rise, middle)
            if quotas[side] > 0 and key > level:
                marks[i] = True
                quotas[side] -= 1
            elif key > keys[side, 0]:
                _replace_least(keys[side], heaps[side], key, i)
    for side in range(len(keys)):
        for place in range(keys.shape[1]):
            if heaps[side, place] >= 0:
                marks[heaps[side, place]] = True
    count = 0
    for i in members:
        chosen[count] = i
        count += marks[i]
    return count


@helper
def _replace_least(keys: Vector, heap: Indices, key: float, member: int) -> None:
    place = 0
    while 2 * place + 1 < len(keys):
        child = 2 * place + 1
        if child + 1 < len(keys):
            child += keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[place], heap[place] = keys[child], heap[child]
        place = child
    keys[place], heap[place] = key, member
