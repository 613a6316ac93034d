"""The absolute error of each side of a trial split, which is least at its weighted median.

For each output, a node's rows are ranked by their targets, and its label sums hold a Fenwick tree over those ranks. A
slot is two labels: one sums costs, and the next sums costs times targets. The first one's `share` is the target at that
rank. So a row changes sides, and a median is found, in logarithmic time.
"""

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.types import Array, Vector
from riskmin._solvers.trees.greedy.heap import pop, push


@helper
def count_slots(n_rows: int) -> int:
    """A power of two, so that the last slot holds the sums of all."""
    n_slots = 1
    while n_slots < n_rows:
        n_slots *= 2
    return n_slots


@helper
def prepare_ranks(y: Vector, order: Array, rows: Array, terms: Array, slots: Array, heap: Array) -> tuple[float, float]:
    """Fill in one output's `terms` and `slots`. Return the origin of the targets in them, and the node's loss."""
    n_rows = len(rows)
    n_slots = len(slots) // 2
    cost = 0.0
    for i in range(n_rows):
        push(heap, i, -y[order[i]], i)
        cost += rows[i].cost
    origin = np.nan
    below = 0.0
    for rank in range(n_rows):
        i = heap[0].item
        pop(heap, n_rows - rank)
        terms[i].label = rank
        below += rows[i].cost
        if np.isnan(origin) and 2 * below >= cost:
            origin = y[order[i]]

    for label in range(len(slots)):
        slots[label].total = slots[label].share = 0.0
    loss = 0.0
    for i in range(n_rows):
        deviation = y[order[i]] - origin
        rank = terms[i].label
        terms[i].amount = rows[i].cost * deviation
        slots[2 * rank].share = deviation
        slots[2 * rank].total = rows[i].cost
        slots[2 * rank + 1].total = terms[i].amount
        loss += abs(terms[i].amount)
    for slot in range(n_slots):
        if slot >= n_rows:
            slots[2 * slot].share = slots[2 * slot - 2].share
        parent = slot | (slot + 1)
        if parent < n_slots:
            slots[2 * parent].total += slots[2 * slot].total
            slots[2 * parent + 1].total += slots[2 * slot + 1].total
    return origin, loss


@helper
def add_at_rank(slots: Array, rank: int, cost: float, amount: float) -> None:
    """Add to the left side."""
    slot = rank
    while 2 * slot < len(slots):
        slots[2 * slot].left += cost
        slots[2 * slot + 1].left += amount
        slot |= slot + 1


@helper
def quantile_and_loss(slots: Array, is_left: bool, share: float) -> tuple[float, float]:
    """The least target with this share of one side's cost at or below it, and the side's absolute error about it."""
    cost = _on_side(slots, len(slots) - 2, is_left)
    amount = _on_side(slots, len(slots) - 1, is_left)
    cost_below = amount_below = 0.0
    rank = 0
    step = len(slots) // 4
    while step:
        label = 2 * (rank + step - 1)
        more = _on_side(slots, label, is_left)
        if cost_below + more < share * cost:
            cost_below += more
            amount_below += _on_side(slots, label + 1, is_left)
            rank += step
        step //= 2
    target = slots[2 * rank].share
    return target, (amount - 2 * amount_below) - target * (cost - 2 * cost_below)


@helper
def _on_side(slots: Array, label: int, is_left: bool) -> float:
    return slots[label].left if is_left else slots[label].total - slots[label].left
