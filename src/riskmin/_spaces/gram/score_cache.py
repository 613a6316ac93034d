"""The scores K @ coefficients, updated lazily as the coefficients change.

A solver asks about fewer and fewer rows as it goes. A row that it has left out keeps the score that it had then, and
catches up later by the net change, which is far less work than either the moves in between or a fresh start.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Indices, Vector

#: From (rows, columns, coefficients) to K[rows, columns] @ coefficients, and the scale of its rounding error.
ProductFunction = Callable[[Indices, Indices, Vector], tuple[Vector, float]]

# The version of a row whose score cannot be brought up to date.
_UNSCORED = -1
# The history holds at most so many changes for each row. Then the rows that lag behind lose their scores.
_MAX_HISTORY = 16


class _PendingUpdate(NamedTuple):
    """The product K[rows, columns] @ coefficients, which some rows lack."""

    rows: Indices
    columns: Indices
    coefficients: Vector
    #: Whether the product replaces their scores, rather than adding to them.
    replaces: bool


class ScoreCache:
    """A cache whose `scores` are K @ coefficients in the rows that were last brought up to date.

    Each change in the coefficients makes a new *version*, and the history holds what is needed to undo it.
    """

    def __init__(self, n_rows: int) -> None:
        self.scores = np.zeros(n_rows)
        #: For each row, the scale of its rounding error: the root of the summed squares of those of its products.
        self.error_scale = np.zeros(n_rows)
        self._coefficients = np.zeros(n_rows)
        # The version that each row's score belongs to, as a number of entries of the history.
        self._versions = np.zeros(n_rows, np.intp)
        # For each change, the columns that changed and their former coefficients.
        self._history: list[tuple[Indices, Vector]] = []
        self._history_size = 0

    def is_current(self, coefficients: Vector) -> Array:
        """Whether each row's score is that of these coefficients."""
        self._record(coefficients)
        return self._versions == len(self._history)

    def update(
        self, coefficients: Vector, rows: Indices, product: ProductFunction, moved: Indices | None = None
    ) -> None:
        """Bring some rows, given in order, up to date. `moved` may list the coefficients that can have changed."""
        self._record(coefficients, moved)
        for pending in self._pending_updates(rows):
            values, error_scale = product(pending.rows, pending.columns, pending.coefficients)
            self._apply(pending.rows, values, error_scale, pending.replaces)

    def store(self, coefficients: Vector, rows: Indices, scores: Vector, error_scale: float = 0.0) -> None:
        """Take the scores of some rows from elsewhere."""
        self._record(coefficients)
        self._apply(rows, scores, error_scale, replaces=True)

    def add(self, old: Vector, new: Vector, rows: Indices, change: Vector, error_scale: float) -> None:
        """Take the change in some rows' scores from elsewhere. It is of use to those that have the `old` scores."""
        is_current = self.is_current(old)[rows]
        self._record(new)
        self._apply(rows[is_current], change[is_current], error_scale, replaces=False)

    def rescale(self, factor: float, old: Vector, new: Vector) -> None:
        """Move from the `old` coefficients to the `new`, which are `factor` times them to within rounding."""
        self._record(old)
        self._forget_history()
        self.scores = factor * self.scores
        self.error_scale = abs(factor) * self.error_scale
        self._coefficients = new.copy()

    def _apply(self, rows: Indices, values: Vector, error_scale: float, replaces: bool) -> None:
        version = len(self._history)
        _apply_product(rows, values, error_scale, replaces, version, self.scores, self.error_scale, self._versions)

    def _record(self, coefficients: Vector, moved: Indices | None = None) -> None:
        """Make these coefficients the latest version."""
        if self._history_size > _MAX_HISTORY * len(coefficients):
            self._forget_history()
        if moved is None:
            changed = (coefficients != self._coefficients).nonzero()[0]
        else:
            changed = moved[coefficients[moved] != self._coefficients[moved]]
        if len(changed):
            self._history.append((changed, self._coefficients[changed]))
            self._history_size += len(changed)
            self._coefficients[changed] = coefficients[changed]

    def _forget_history(self) -> None:
        self._versions = np.where(self._versions == len(self._history), 0, _UNSCORED)
        self._history = []
        self._history_size = 0

    def _pending_updates(self, rows: Indices) -> Iterator[_PendingUpdate]:
        """Yield the products that bring the rows up to date. Each must be applied before the next is asked for."""
        current = self._coefficients
        latest = len(self._history)
        stale_rows = np.empty_like(rows)
        n_stale, oldest, newest = _find_stale(self._versions, rows, latest, stale_rows)
        if not n_stale:
            return
        rows = stale_rows[:n_stale]
        if oldest == newest == latest - 1 >= 0:  # the usual case: every row is one version behind
            columns, former = self._history[-1]
            change = current[columns] - former
            if _is_small(change, current):
                yield _PendingUpdate(rows, columns, change, replaces=False)
                return
        elif newest != _UNSCORED:
            yield from self._net_changes(rows)
            rows = rows[self._versions[rows] != latest]
        if len(rows):
            columns = (current != 0).nonzero()[0]
            yield _PendingUpdate(rows, columns, current[columns], replaces=True)

    def _net_changes(self, rows: Indices) -> Iterator[_PendingUpdate]:
        """Yield, for the rows of each earlier version, newest first, the net change since then if that is small."""
        current = self._coefficients
        latest = len(self._history)
        starts = np.zeros(latest + 3, np.intp)
        by_version = np.empty_like(rows)
        _sort_by_version(self._versions, rows, starts, by_version)

        past = current.copy()
        past_version = latest
        for version in np.flatnonzero(np.diff(starts[1 : latest + 2]))[::-1].tolist():
            for columns, former in reversed(self._history[version:past_version]):
                past[columns] = former
            past_version = version
            columns = (current != past).nonzero()[0]
            change = current[columns] - past[columns]
            if _is_small(change, current):
                cohort = by_version[starts[version + 1] : starts[version + 2]]
                yield _PendingUpdate(cohort, columns, change, replaces=False)


@jit(nogil=False)
def _is_small(change: Vector, coefficients: Vector) -> bool:
    """Whether adding a change is quicker than a fresh start, and leaves no more rounding error."""
    change_norm = 0.0
    for value in change:
        change_norm += abs(value)
    norm = 0.0
    n_nonzero = 0
    for value in coefficients:
        norm += abs(value)
        n_nonzero += value != 0
        if norm >= change_norm and 0.8 * n_nonzero >= len(change):
            return True
    return False


@jit(nogil=False)
def _sort_by_version(versions: Indices, rows: Indices, starts: Indices, out: Indices) -> None:
    """A stable counting sort. The rows of version v begin at `starts[v + 1]`, which must be 0 beforehand."""
    for row in rows:
        starts[versions[row] + 1] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    for k in range(len(rows) - 1, -1, -1):
        slot = versions[rows[k]] + 1
        starts[slot] -= 1
        out[starts[slot]] = rows[k]


@jit(nogil=False)
def _find_stale(versions: Indices, rows: Indices, latest: int, out: Indices) -> tuple[int, int, int]:
    """Write the rows that lack the latest version. Return their number, and their oldest and newest versions."""
    n_stale = 0
    oldest, newest = latest, _UNSCORED
    for row in rows:
        version = item(versions, row)
        put(out, n_stale, row)  # writing first and counting after saves a branch
        n_stale += version != latest
        oldest = min(oldest, version)
        newest = max(newest, version if version != latest else _UNSCORED)
    return n_stale, oldest, newest


@jit(nogil=False)
def _apply_product(
    rows: Indices,
    values: Vector,
    error_scale: float,
    replaces: bool,
    version: int,
    scores: Vector,
    error_scales: Vector,
    versions: Indices,
) -> None:
    for k in range(len(rows)):
        row = item(rows, k)
        old_score = 0.0 if replaces else item(scores, row)
        old_scale = item(error_scales, row)
        put(scores, row, old_score + item(values, k))
        put(error_scales, row, error_scale if replaces else np.sqrt(old_scale * old_scale + error_scale * error_scale))
        put(versions, row, version)
