"""The state of online least squares, with forgetting, a penalty and a sliding window.

Taking a row back out of a factor (downdating) is unstable, so a window never does. It keeps a *ladder* of factors
instead. The one at level l is built every 2^l rows, from the one above it, and holds only rows that will still be in
the window 2^l rows later. So a row is added about once at each level, and one that has left leaves no trace.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Tensor, Vector
from riskmin._solvers.linear.rotations import (
    MEAN_HIGH,
    MEAN_LOW,
    N_EXTRA_ROWS,
    N_SCRATCH_ROWS,
    SQUARES,
    TOTAL_WEIGHT,
    add_penalty,
    add_row,
    copy_factor,
    decay,
    predict_row,
    solve_least_norm,
)

# The multiplications that one compiled call may do, so that Ctrl-C gets in.
_MAX_WORK_PER_CALL = 2e8
# The entries of a cursor: the number of the next row, and the rows that a half-built level has been given.
_NEXT_ROW, _LEVEL_PROGRESS = range(2)


class OnlineSettings(NamedTuple):
    """The hyperparameters, which cannot change during a stream. A `window` of 0 is none."""

    alpha: float
    forgetting: float
    window: int
    intercept: bool


class OnlineModel(NamedTuple):
    """The scores  coef @ (x - origin) + at_origin,  and the objective, for each target."""

    coef: Matrix
    origin: Vector
    at_origin: Vector
    objectives: Vector


class _RowBuffer(NamedTuple):
    """Rows of the stream, from number `first_row`. Those numbered from `start` up to `stop` are new."""

    rows: ReadOnly[Matrix]
    weights: ReadOnly[Vector]
    first_row: int
    start: int
    stop: int


@dataclass(frozen=True)
class OnlineState:
    """What is kept of the rows seen so far. `update` gives a new state, and leaves this one valid."""

    settings: OnlineSettings
    #: `ladders[0, 0]` is the current factor. With a penalty and no forgetting, a second ladder has the penalty in it
    #: from the start, which saves adding it for each answer.
    ladders: Array
    #: The number of rows that had been seen when each level was built.
    built_at: Indices
    n_seen: int
    #: With a window, the latest rows from number `first_row` on. A weight of NaN marks spare capacity.
    first_row: int
    rows: Matrix
    weights: Vector

    @staticmethod
    def shape(settings: OnlineSettings, n_features: int, n_targets: int) -> tuple[int, ...]:
        """The shape of `ladders`."""
        n_ladders = 2 if settings.alpha and settings.forgetting == 1 else 1
        # The top level of a window stays empty.
        n_levels = max(settings.window.bit_length(), 2) if settings.window else 1
        return n_ladders, n_levels, n_features + N_EXTRA_ROWS, n_features + n_targets

    @classmethod
    def empty(cls, settings: OnlineSettings, n_features: int, n_targets: int) -> "OnlineState":
        ladders = np.zeros(cls.shape(settings, n_features, n_targets))
        diagonal = np.arange(n_features)
        ladders[1:, :, diagonal, diagonal] = settings.alpha
        return cls.resumed(settings, 0, ladders, np.empty((0, n_features + n_targets)), np.empty(0))

    @classmethod
    def resumed(
        cls, settings: OnlineSettings, n_seen: int, ladders: Array, rows: Matrix, weights: Vector
    ) -> "OnlineState":
        """The state that has these ladders after so many rows, given the last rows that are still in the window."""
        built_at = [n_seen >> level << level for level in range(ladders.shape[1] - 1)]
        return cls(settings, ladders, np.array([*built_at, 0], np.intp), n_seen, n_seen - len(rows), rows, weights)

    @property
    def n_features(self) -> int:
        return self.ladders.shape[2] - N_EXTRA_ROWS

    @property
    def n_targets(self) -> int:
        return self.ladders.shape[3] - self.n_features

    def update(self, rows: Matrix, weights: Vector, predictions: Matrix | None = None) -> "OnlineState":
        """The state after more rows, each of which is its features followed by its targets.

        If `predictions` is given, it is filled with each row's prediction from just before that row was added.
        """
        window = self.settings.window
        state = replace(self, ladders=np.array(self.ladders), n_seen=self.n_seen + len(rows))
        if window:
            state = state._with_rows_stored(self.n_seen, rows, weights)
            rows, weights = state.rows, state.weights
        first_row = state.first_row if window else self.n_seen
        buffer = _RowBuffer(rows, weights, first_row, self.n_seen, state.n_seen)

        scratch, w, equations = self._workspace()
        penalised = np.empty_like(equations)
        no_predictions = np.empty((0, self.n_targets))
        for index, ladder in enumerate(state.ladders):
            is_last = index == len(state.ladders) - 1
            out = predictions if is_last and predictions is not None else no_predictions
            settings = self.settings._replace(alpha=0.0) if index else self.settings  # a second ladder has it already
            built_at = np.array(self.built_at)
            cursor = np.array([self.n_seen, 0], np.intp)
            while not _advance(ladder, built_at, settings, buffer, cursor, out, scratch, w, equations, penalised):
                pass  # Ctrl-C gets in between the calls
        state = replace(state, built_at=built_at)
        if window and len(state.weights) > 3 * window:
            return state._reallocated(state.n_seen, 0)
        return state

    def model(self) -> OnlineModel:
        n_features = self.n_features
        last = self.ladders[-1, 0]
        # A penalty that is tiny beside dependent columns is lost in their rounding, unless it is added last.
        is_well_conditioned = (np.diagonal(last)[:n_features] > 1e-6 * last[SQUARES, :n_features]).all()
        has_penalty = len(self.ladders) == 2 and is_well_conditioned
        factor = np.array(last if has_penalty else self.ladders[0, 0])
        scratch, w, equations = self._workspace()
        _solve_penalised(factor, 0.0 if has_penalty else self.settings.alpha, scratch, w, equations)

        x_high, y_high = factor[MEAN_HIGH, :n_features], factor[MEAN_HIGH, n_features:]
        x_low, y_low = factor[MEAN_LOW, :n_features], factor[MEAN_LOW, n_features:]
        # Only a feature that its offset dominates needs an origin of its own.
        has_offset = np.square(x_high) * factor[TOTAL_WEIGHT, 0] > 100 * factor[SQUARES, :n_features]
        origin = x_high * has_offset
        at_origin = y_high + (y_low - w @ (x_high - origin + x_low))
        return OnlineModel(w, origin, at_origin, factor[SQUARES, n_features:])

    def _with_rows_stored(self, start: int, rows: Matrix, weights: Vector) -> "OnlineState":
        """Store new rows of the window from number `start` on, in place if there is spare capacity."""
        spare = self.weights[start - self.first_row :][: len(rows)]
        # The capacity may have been used by a batch that was then refused, or by a copy of this state.
        has_capacity = len(spare) == len(rows) and np.isnan(spare).all() and spare.flags.writeable
        state = self if has_capacity else self._reallocated(start, len(rows))
        offset = start - state.first_row
        state.rows[offset : offset + len(rows)] = rows
        state.weights[offset : offset + len(rows)] = weights
        return state

    def _reallocated(self, stop: int, n_new: int) -> "OnlineState":
        """Keep a window's worth of rows before number `stop`, with capacity for as many again and `n_new` more."""
        first_row = max(stop - self.settings.window, 0)
        kept = slice(first_row - self.first_row, stop - self.first_row)
        n_spare = stop - first_row + n_new
        return replace(
            self,
            first_row=first_row,
            rows=np.vstack([self.rows[kept], np.zeros((n_spare, self.rows.shape[1]))]),
            weights=np.append(self.weights[kept], np.full(n_spare, np.nan)),
        )

    def _workspace(self) -> tuple[Matrix, Matrix, Matrix]:
        """Uninitialised arrays for the compiled code: its scratch rows, its coefficients, and its equations."""
        factor_shape = self.ladders.shape[2:]
        scratch = np.empty((N_SCRATCH_ROWS, factor_shape[1]))
        return scratch, np.empty((self.n_targets, self.n_features)), np.empty(factor_shape)


@jit
def _solve_penalised(factor: Matrix, alpha: float, scratch: Matrix, w: Matrix, equations: Matrix) -> None:
    if alpha:
        add_penalty(factor, alpha, scratch)
    solve_least_norm(factor, w, equations)


@jit
def _advance(
    ladder: Tensor,
    built_at: Indices,
    settings: OnlineSettings,
    buffer: _RowBuffer,
    cursor: Indices,
    out: Matrix,
    scratch: Matrix,
    w: Matrix,
    equations: Matrix,
    penalised: Matrix,
) -> bool:
    """Move the cursor through the new rows for a bounded amount of work, and return whether they are all done."""
    n_features = w.shape[1]
    is_forgetting = settings.forgetting < 1
    # The budget counts passes over a factor. Adding a row takes one, and a solve takes one for each feature.
    budget = int(_MAX_WORK_PER_CALL / ((n_features + 8) * scratch.shape[1])) + 1
    while budget > 0:
        if settings.window:
            budget -= _rebuild_levels(ladder, built_at, settings, buffer, cursor, budget, scratch)
        if cursor[_LEVEL_PROGRESS]:
            return False
        time = cursor[_NEXT_ROW]
        if time == buffer.stop:
            return True

        row = buffer.rows[time - buffer.first_row]
        if len(out):
            factor = ladder[0]
            if settings.alpha:
                copy_factor(factor, penalised)
                add_penalty(penalised, settings.alpha, scratch)
                factor = penalised
                budget -= n_features
            if predict_row(factor, row, scratch, w, equations, out[time - buffer.start]):
                budget -= n_features
        if not settings.window:
            if is_forgetting:
                decay(ladder[0], settings.forgetting)
            add_row(ladder[0], row, buffer.weights[time - buffer.first_row], settings.intercept, is_forgetting, scratch)
        # With no predictions to make, a window needs only its last factors.
        cursor[_NEXT_ROW] = buffer.stop if settings.window and not len(out) else time + 1
        budget -= 1
    return False


@helper
def _rebuild_levels(
    ladder: Array,
    built_at: Indices,
    settings: OnlineSettings,
    buffer: _RowBuffer,
    cursor: Indices,
    budget: int,
    scratch: Matrix,
) -> int:
    """Bring the ladder up to the cursor, adding about `budget` rows at most, and return how many were added.

    Level l, built at time t, holds the rows from t + 2^l - 1 - window up to t.
    """
    forgetting = settings.forgetting
    is_forgetting = forgetting < 1
    n_added = 0
    for level in range(len(built_at) - 2, -1, -1):
        time = cursor[_NEXT_ROW] >> level << level
        if time == built_at[level]:
            continue
        factor = ladder[level]
        parent_time = built_at[level + 1]
        if cursor[_LEVEL_PROGRESS] == 0:
            copy_factor(ladder[level + 1], factor)
            if is_forgetting:
                decay(factor, forgetting ** float(time - parent_time))

        # It lacks some rows that are older than those of the level above, and some that are newer.
        oldest = max(time + (1 << level) - 1 - settings.window, 0)
        parent_oldest = min(parent_time + (2 << level) - 1 - settings.window, parent_time)
        n_older = max(parent_oldest - oldest, 0)
        first_newer = max(oldest, parent_time)
        for k in range(cursor[_LEVEL_PROGRESS], n_older + time - first_newer):
            if k and n_added >= budget:
                cursor[_LEVEL_PROGRESS] = k
                return n_added
            i = oldest + k if k < n_older else first_newer + k - n_older
            discount = forgetting ** float(time - 1 - i) if is_forgetting else 1.0
            weight = discount * buffer.weights[i - buffer.first_row]
            add_row(factor, buffer.rows[i - buffer.first_row], weight, settings.intercept, is_forgetting, scratch)
            n_added += 1
        built_at[level] = time
        cursor[_LEVEL_PROGRESS] = 0
    return n_added
