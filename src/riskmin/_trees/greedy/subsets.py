"""The best subset of one categorical feature's values at one node. Missing values are one more category."""

from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._trees.greedy.criteria import Whole, beats, worth
from riskmin._trees.greedy.heap import SLOT, coarse, pop, push
from riskmin._typing import Array, Indices, Matrix

_MOST_TO_ENUMERATE = 12


class Groups(NamedTuple):
    """Scratch space, with a row for each category at a node. `sums` holds its cost, its size and each label's sum."""

    sums: Matrix
    heap: Array
    order: Indices
    goes_left: Array

    @classmethod
    def for_up_to(cls, categories: int, labels: int) -> "Groups":
        kinds = (SLOT, np.intp, np.bool_)
        return cls(np.empty((categories, 2 + labels)), *(np.empty(categories, kind) for kind in kinds))


@helper
def starts_group(run: Array, at: int) -> bool:
    return at == 0 or not (run[at].value == run[at - 1].value or np.isnan(run[at - 1].value))


@helper
def best_subset(
    whole: Whole, run: Array, rows: Array, tallies: Array, groups: Groups, cancelled: Array, best: tuple[float, float]
) -> tuple[tuple[float, float], bool]:
    """The worth of the best split, and whether that beats `best`. If so, `groups.goes_left` marks its smaller side.

    With numbers or two classes, and no least size, the best subset is a prefix of the categories in the order of their
    means. Otherwise every subset is tried if they are few, and if not, the prefixes of each class's order.
    """
    sums, count = groups.sums, 0
    for at in range(len(run)):
        if starts_group(run, at):
            for column in range(2 + whole.labels):
                sums[count, column] = 0.0
            count += 1
        row = rows[run[at].place]
        sums[count - 1, 0] += row.cost
        sums[count - 1, 1] += row.size
        sums[count - 1, 2 + row.label] += row.amount

    found = False
    if count <= _MOST_TO_ENUMERATE and (whole.labels > 2 or whole.least_size > 0 or whole.least_cost > 0):
        best, found = _enumerate(whole, count, tallies, groups, best)
    else:
        for label in range(whole.labels if whole.labels > 2 else 1):
            if cancelled[0]:
                break
            best, is_better = _sweep(whole, count, label, tallies, groups, best)
            found |= is_better
    if found:
        lead = 0.0
        for group in range(count):
            lead += sums[group, 1] if groups.goes_left[group] else -sums[group, 1]
        if lead > 0 if abs(lead) > 1e-12 * whole.size else not groups.goes_left[0]:
            for group in range(count):
                groups.goes_left[group] = not groups.goes_left[group]
    return best, found


@helper
def _sweep(
    whole: Whole, count: int, label: int, tallies: Array, groups: Groups, best: tuple[float, float]
) -> tuple[tuple[float, float], bool]:
    sums, heap = groups.sums, groups.heap
    # The offset keeps a mean that is 0 but for rounding from being ordered by that rounding.
    offset = np.sqrt(whole.loss / whole.cost) * np.pi
    for group in range(count):
        push(heap, group, coarse(sums[group, 2 + label] / sums[group, 0] + offset), group)
    for each in range(whole.labels):
        tallies[each].left = 0.0
    cost, size, taken = 0.0, 0.0, 0
    for at in range(count):
        group = groups.order[at] = heap[0].item
        pop(heap, count - at)
        cost, size = _move(whole, sums[group], 1.0, tallies, cost, size)
        trial = worth(whole, tallies, cost, size)
        if at + 1 < count and beats(whole, trial, best):
            best, taken = trial, at + 1
    for at in range(count if taken else 0):
        groups.goes_left[groups.order[at]] = at < taken
    return best, taken > 0


@helper
def _enumerate(
    whole: Whole, count: int, tallies: Array, groups: Groups, best: tuple[float, float]
) -> tuple[tuple[float, float], bool]:
    """In the order of a Gray code, which moves one category at a time. The last stays on the right."""
    for each in range(whole.labels):
        tallies[each].left = 0.0
    cost, size, subset, chosen = 0.0, 0.0, 0, 0
    for step in range(1, 1 << (count - 1)):
        group = 0
        while not (step >> group) & 1:
            group += 1
        subset ^= 1 << group
        cost, size = _move(whole, groups.sums[group], 1.0 if (subset >> group) & 1 else -1.0, tallies, cost, size)
        trial = worth(whole, tallies, cost, size)
        if beats(whole, trial, best):
            best, chosen = trial, subset
    for group in range(count if chosen else 0):
        groups.goes_left[group] = (chosen >> group) & 1
    return best, chosen > 0


@helper
def _move(whole: Whole, sums: Array, sign: float, tallies: Array, cost: float, size: float) -> tuple[float, float]:
    for label in range(whole.labels):
        tallies[label].left += sign * sums[2 + label]
    return cost + sign * sums[0], size + sign * sums[1]
