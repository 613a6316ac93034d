"""Nested pools, which spare most rounds a pass over all the active variables.

Where many variables are active, some rounds in a row select from only a *pool* of them. The others catch up afterwards,
by the net change. A large pool has a smaller one inside it, and so on, down to a few working sets.
"""

from typing import NamedTuple

from riskmin._runtime.types import Indices
from riskmin._solvers.kernel.active_set import ActiveSet

# A pool is so many times as large as the working set, or as the pool inside it.
_GROWTH = 6
# It must leave out a third of the variables that it is chosen from.
_MIN_RATIO = 1.5
# It ends when its violation has fallen to this share, or after so many rounds for each working set that it could fill.
_REDUCTION = 0.5
_ROUNDS_PER_SET = 4 / 3


class _Pool(NamedTuple):
    atol: float
    last_round: int


class Pools:
    """The pools that an `ActiveSet` is in, for working sets of `set_size` variables."""

    def __init__(self, set_size: int) -> None:
        self._set_size = set_size
        self._open: list[_Pool] = []

    def would_narrow(self, active: ActiveSet) -> bool:
        return len(active) > _MIN_RATIO * _GROWTH * self._set_size

    def enter(self, active: ActiveSet, kept: Indices, round_number: int) -> None:
        """Narrow the active set, a pool at a time, to a few working sets. Each pool has the variables `kept`."""
        if not active.is_pool:  # A phase that ends abandons its pools.
            self._open.clear()
        while self.would_narrow(active):
            n_sets = _GROWTH
            while len(active) > _MIN_RATIO * _GROWTH * n_sets * self._set_size:
                n_sets *= _GROWTH
            self._open.append(_Pool(_REDUCTION * active.violation, round_number + round(_ROUNDS_PER_SET * n_sets)))
            active.enter_pool(n_sets * self._set_size, kept, round_number)

    def leave_if_done(self, active: ActiveSet, atol: float, round_number: int) -> bool:
        """Leave the innermost pool, if there is one and it is done. Return whether the members must now be scored."""
        if not active.is_pool:
            return False
        pool = self._open[-1]
        if active.violation > max(atol, pool.atol) and round_number < pool.last_round:
            return False
        self._open.pop()
        active.leave_pool()
        return True
