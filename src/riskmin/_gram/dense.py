"""Gaussian and polynomial kernels on dense rows.

The data is read where it lies. A run of the stream is gathered into a strip, the points for the lanes are
transposed into panels two registers wide, and each six lines of the strip meet each panel in twelve registers.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riskmin._gram.compiled import CompiledSource
from riskmin._gram.profile import FAR, LINES, PANEL, RUN, Profile, Sink, finish, flush, repair_threshold
from riskmin._runtime.jit import helper, jit, read_only
from riskmin._runtime.simd import aligned, fill, fma, item, lanes, load, prefetch, put, store, total, width
from riskmin._typing import Array, Indices, Matrix, Rows, Vector

_STRIP_BYTES = 4e6
# Features that are transposed at a time, so that the writes stay in the L1 cache.
_TRANSPOSED = 64


class Points(NamedTuple):
    """Point i is `X[order[i]]`."""

    X: Matrix
    order: Indices
    offsets: Vector


class DenseSource(CompiledSource):
    """The kernel on the points `X[order] - centre`."""

    def __init__(self, profile: Profile, X: Matrix, order: Indices, centre: Vector, squared_norms: Vector) -> None:
        super().__init__(profile, Points(read_only(X), order, profile.offsets(squared_norms)), squared_norms)
        self.cost = 1.0 + X.shape[1] / 22
        self._centre = read_only(centre)

    def _side(self, queries: Rows) -> Points:
        X = queries.toarray(order="C") if sparse.issparse(queries) else queries
        order = np.arange(len(X))
        return Points(read_only(X), order, self.profile.offsets(survey(X, order, self._centre, self.profile.scale)[0]))

    def _allocate(self, dtype: np.dtype[Any]) -> tuple[Array, ...]:
        size = 1 + len(self._centre)
        run = min(6 * (1 + int(_STRIP_BYTES / (6 * size * dtype.itemsize))), RUN)
        panels = aligned((PANEL // 2, size, lanes(dtype, 2)), dtype)
        return np.zeros((run, size), dtype), panels, aligned((LINES, lanes(dtype, PANEL)), dtype)

    def _sweep(self, lane_side: Points, in_lanes: Indices, stream_side: Points, stream: Indices, sink: Sink) -> None:
        strip, panels, tile = self._scratch(sink.block.dtype)
        _sweep(self.profile, self._centre, lane_side, in_lanes, stream_side, stream, strip, panels, tile, sink)


@jit
def _sweep(
    profile: Profile,
    centre: Vector,
    A: Points,
    in_lanes: Indices,
    B: Points,
    stream: Indices,
    strip: Array,
    panels: Array,
    tile: Array,
    sink: Sink,
) -> None:
    size, step, stride = strip.shape[1], width(tile, 2), width(tile, PANEL)
    for start in range(0, len(stream), len(strip)):
        run = min(len(strip), len(stream) - start)
        far = gather(B, stream, start, run, centre, profile.scale, strip) and profile.gaussian
        for left in range(0, len(in_lanes), stride):
            count = min(stride, len(in_lanes) - left)
            # `finish` reads whole packs, so the last point is repeated to fill them.
            filled = count + -count % width(tile, 4)
            transpose(A, in_lanes, left, filled, centre, profile.scale, panels)
            for top in range(0, run, LINES):
                lines = min(LINES, run - top)
                _arguments(strip, top, lines, panels, filled // step, tile)
                for i in range(lines if far else 0):
                    offset = item(strip, (top + i) * size)
                    if offset < -FAR:
                        threshold = repair_threshold(offset, size - 1, tile)
                        z = B.X[B.order[stream[start + top + i]]]
                        for j in range(filled):
                            if not item(tile, i * stride + j) < threshold:
                                x = A.X[A.order[in_lanes[left + min(j, count - 1)]]]
                                put(tile, i * stride + j, -0.5 * _squared_distance(x, z, profile.scale))
                finish(profile, tile, start + top, lines, left, count, sink)
            flush(left, count, sink.sums, sink.products)


@helper
def gather(B: Points, stream: Indices, start: int, run: int, centre: Vector, scale: float, strip: Array) -> bool:
    """Centre and scale some points into the lines of the strip, each after its offset. Says whether any is far."""
    size, far = strip.shape[1], False
    for i in range(run):
        point = item(stream, start + i)
        first = item(B.order, point) * (size - 1)
        put(strip, i * size, item(B.offsets, point))
        far |= item(B.offsets, point) < -FAR
        for k in range(size - 1):
            put(strip, i * size + k + 1, (item(B.X, first + k) - item(centre, k)) * scale)
    return far


@helper
def transpose(A: Points, in_lanes: Indices, left: int, count: int, centre: Vector, scale: float, panels: Array) -> None:
    """Centre and scale some points into the lanes of the panels, below a line of their offsets."""
    features, step = len(centre), width(panels, 2)
    for start in range(0, features, _TRANSPOSED):
        for j in range(count):
            point = item(in_lanes, min(left + j, len(in_lanes) - 1))
            first, at = item(A.order, point) * features, j // step * (features + 1) * step + j % step
            put(panels, at, item(A.offsets, point))
            stop = min(start + _TRANSPOSED, features)
            later = item(A.order, item(in_lanes, min(left + j + count, len(in_lanes) - 1))) * features
            for k in range(start, stop + 7, 8):
                prefetch(A.X, later + k)
            for k in range(start, stop):
                put(panels, at + (k + 1) * step, (item(A.X, first + k) - item(centre, k)) * scale)


@helper
def _squared_distance(x: Vector, z: Vector, scale: float) -> float:
    step = width(x, 1)
    whole = len(x) - len(x) % step
    sums = fill(x, 0.0, 1)
    for k in range(0, whole, step):
        gaps = (load(x, k, 1) - load(z, k, 1)) * scale
        sums = fma(gaps, gaps, sums)
    result = total(sums)
    for k in range(whole, len(x)):
        gap = (x[k] - z[k]) * scale
        result += gap * gap
    return result


@helper
def _arguments(strip: Array, top: int, lines: int, panels: Array, used: int, tile: Array) -> None:
    """Fill the tile from some lines of the strip, six at a time, and the first `used` panels."""
    size, step, stride = strip.shape[1], width(tile, 2), width(tile, PANEL)
    for i in range(0, lines, 6):
        p = (top + i) * size
        q, r, s, t, u = p + size, p + 2 * size, p + 3 * size, p + 4 * size, p + 5 * size
        for panel in range(used):
            z = load(panels, panel * size * step, 2)
            a, b, c = z + item(strip, p), z + item(strip, q), z + item(strip, r)
            d, e, f = z + item(strip, s), z + item(strip, t), z + item(strip, u)
            for k in range(1, size):
                z = load(panels, (panel * size + k) * step, 2)
                a, b = fma(item(strip, p + k), z, a), fma(item(strip, q + k), z, b)
                c, d = fma(item(strip, r + k), z, c), fma(item(strip, s + k), z, d)
                e, f = fma(item(strip, t + k), z, e), fma(item(strip, u + k), z, f)
            at = i * stride + panel * step
            store(tile, at, a)
            store(tile, at + stride, b)
            store(tile, at + 2 * stride, c)
            store(tile, at + 3 * stride, d)
            store(tile, at + 4 * stride, e)
            store(tile, at + 5 * stride, f)


def typical_row(X: Matrix, order: Indices) -> Vector:
    """Column medians of a sample: outliers do not move them, and a majority value is met exactly."""
    sample = X[order[:: -(-len(order) // 127)]]
    sample.sort(axis=0)
    return sample[len(sample) // 2].copy()


def survey(X: Matrix, order: Indices, centre: Vector, scale: float) -> tuple[Vector, Indices]:
    """For each centred row, its squared norm after scaling and its number of non-zeros."""
    norms, counts = np.empty(len(order)), np.empty(len(order), np.intp)
    _survey(read_only(X), order, read_only(centre), scale, norms, counts)
    return norms, counts


@jit
def _survey(X: Matrix, order: Indices, centre: Vector, scale: float, norms: Vector, counts: Indices) -> None:
    for i in range(len(order)):
        point = X[order[i]]
        norms[i] = _squared_distance(point, centre, scale)
        count = 0
        for k in range(len(point)):
            count += point[k] != centre[k]
        counts[i] = count
