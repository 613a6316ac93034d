"""The state of online least squares, with forgetting, a penalty and a window.

Taking a row back out of a factor is unstable, so a window never does. It keeps a ladder of factors instead.
The one at level l is built every 2^l rows, from the one above it, and holds only rows that will still be in
the window 2^l rows later. So a row is added about once at each level, and one that has left leaves no trace.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit, read_only
from riskmin._solvers.linear import rotations
from riskmin._solvers.linear.rotations import EXTRA_ROWS, copy, fade, forecast, learn, penalise, solve
from riskmin._typing import Array, Indices, Matrix, Vector

# Multiplications that one compiled call may do.
_SLICE = 2e8


class Settings(NamedTuple):
    """A `window` of 0 is none."""

    alpha: float
    forgetting: float
    window: int
    intercept: bool


class Model(NamedTuple):
    """Each row of `coefficients` scores `levels` at `origin`."""

    coefficients: Matrix
    origin: Vector
    levels: Vector
    objectives: Vector


@dataclass(frozen=True)
class Stream:
    """What is kept of the `seen` rows. `after` gives a new state, and leaves this one valid.

    `factors[0]` is the current factor, and `built` the number of rows seen when each was made. With a window,
    `rows` and `weights` start with row number `first`. A weight of NaN marks room to spare.
    """

    settings: Settings
    factors: Array
    built: Indices
    seen: int
    first: int
    rows: Matrix
    weights: Vector

    @classmethod
    def empty(cls, settings: Settings, features: int, targets: int) -> "Stream":
        # The last level of a window stays empty.
        levels = max(settings.window.bit_length() - 1, 1) + bool(settings.window)
        factors = np.zeros((levels, features + EXTRA_ROWS, features + targets))
        if settings.forgetting == 1:  # else the penalty would fade, so it is added for each answer
            factors[:, np.arange(features), np.arange(features)] = settings.alpha
        return cls(settings, factors, np.zeros(levels, np.intp), 0, 0, np.empty((0, features + targets)), np.empty(0))

    @property
    def features(self) -> int:
        return self.factors.shape[1] - EXTRA_ROWS

    @property
    def targets(self) -> int:
        return self.factors.shape[2] - self.features

    def after(self, rows: Matrix, weights: Vector, predictions: Matrix | None = None) -> "Stream":
        """The state after more rows of features and targets. It writes any `predictions`, each before its row."""
        state = replace(self, factors=np.array(self.factors), built=np.array(self.built), seen=self.seen + len(rows))
        first, window = self.seen, self.settings.window
        if window:
            place = self.seen - self.first
            free = self.weights[place : place + len(rows)]
            # The room may have been used by a batch that was then refused, or by a copy of this state.
            if len(free) < len(rows) or not (np.isnan(free).all() and free.flags.writeable):
                state = state._with_room(self.seen, len(rows))
            place = self.seen - state.first
            state.rows[place : place + len(rows)], state.weights[place : place + len(rows)] = rows, weights
            rows, weights, first = state.rows, state.weights, state.first

        out, time = np.empty((0, self.targets)) if predictions is None else predictions, self.seen
        data = (read_only(rows), read_only(weights), first, self.seen, state.seen)
        while time < state.seen:
            time = _run(state.factors, state.built, self.settings, *data, time, out, *self._scratch())
        return state._with_room(state.seen, 0) if window and len(state.weights) > 3 * window else state

    def _with_room(self, stop: int, count: int) -> "Stream":
        """Keep a window's worth of rows before `stop`, with room for as many again and `count` more."""
        first = max(stop - self.settings.window, 0)
        kept, room = slice(first - self.first, stop - self.first), stop - first + count
        rows = np.vstack([self.rows[kept], np.zeros((room, self.rows.shape[1]))])
        return replace(self, first=first, rows=rows, weights=np.append(self.weights[kept], np.full(room, np.nan)))

    def _scratch(self) -> tuple[Vector, Matrix, Matrix, Matrix]:
        shape = self.factors.shape[1:]
        return np.empty(shape[1]), np.empty((self.targets, self.features)), np.empty(shape), np.empty(shape)

    def model(self) -> Model:
        (x, w, scratch, _), factor, features = self._scratch(), np.array(self.factors[0]), self.features
        _answer(factor, self.settings.alpha if self.settings.forgetting < 1 else 0.0, x, w, scratch)
        high, low = factor[rotations.HIGH], factor[rotations.LOW]
        # Only a feature that its offset dominates needs an origin of its own.
        is_far = np.square(high[:features]) * factor[rotations.TOTAL, 0] > 100 * factor[rotations.SQUARES, :features]
        origin = high[:features] * is_far
        levels = high[features:] + (low[features:] - w @ (high[:features] - origin + low[:features]))
        return Model(w, origin, levels, factor[rotations.SQUARES, features:])


@jit
def _answer(factor: Matrix, alpha: float, x: Vector, w: Matrix, scratch: Matrix) -> None:
    if alpha:
        penalise(factor, alpha, x)
    solve(factor, w, scratch)


@jit
def _run(
    factors: Array,
    built: Indices,
    settings: Settings,
    rows: Matrix,
    weights: Vector,
    first: int,
    start: int,
    stop: int,
    time: int,
    out: Matrix,
    x: Vector,
    w: Matrix,
    scratch: Matrix,
    spare: Matrix,
) -> int:
    """Go on from row number `time` towards `stop`, and return how far. `rows` starts at `first`, `out` at `start`."""
    alpha, forgetting, window, intercept = settings
    # With forgetting, any pivot can fade to where rounding would move it.
    settled, work, features = alpha if forgetting == 1 else np.inf, 0.0, w.shape[1]
    while time < stop and work < _SLICE:
        passes = len(built)
        if len(out):
            factor = factors[0]
            if alpha and forgetting < 1:
                copy(factor, spare)
                penalise(spare, alpha, x)
                factor, passes = spare, passes + features
            passes += features * forecast(factor, rows[time - first], x, w, scratch, out[time - start])
        if window:
            time = time + 1 if len(out) else stop
            _climb(factors, built, time, forgetting, window, intercept, settled, rows, weights, first, x)
        else:
            if forgetting < 1:
                fade(factors[0], forgetting)
            learn(factors[0], rows[time - first], weights[time - first], intercept, settled, x)
            time += 1
        work += passes * (features + 8) * len(x)
    return time


@helper
def _climb(
    factors: Array,
    built: Indices,
    time: int,
    forgetting: float,
    window: int,
    intercept: bool,
    settled: float,
    rows: Matrix,
    weights: Vector,
    first: int,
    x: Vector,
) -> None:
    """Bring the ladder to `time`. Level l, built at t, holds the rows from t + 2^l - 1 - window up to t."""
    for level in range(len(built) - 2, -1, -1):
        now = time >> level << level
        if now == built[level]:
            continue
        factor, then = factors[level], built[level + 1]
        copy(factors[level + 1], factor)
        if forgetting < 1:
            fade(factor, forgetting ** float(now - then))
        oldest, held = now + (1 << level) - 1 - window, then + (2 << level) - 1 - window
        for part in range(2):  # the rows before those that the level above holds, and the rows after
            for i in range(max(oldest, then * part, 0), now if part else min(held, then)):
                age = forgetting ** float(now - 1 - i) if forgetting < 1 else 1.0
                learn(factor, rows[i - first], age * weights[i - first], intercept, settled, x)
        built[level] = now
