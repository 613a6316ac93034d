"""Copying dense rows, centred and scaled, into the layouts that the compiled sweeps read.

A packed point is its offset (see `profile.py`), followed by its scaled features. There are three layouts:

- a *strip* has a line for each point of the stream;
- *panels* have a lane for each point, and are two registers wide;
- a *point set* has a column for each point, and serves a `RowCache`.

In float64 the data is read where it lies, and packed a few points at a time. A solver's float32 sweeps come back to
the same points often, so for those one strip holds them all.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import fill, fma, item, load, prefetch, put, total, width
from riskmin._runtime.types import Array, Float32, Float64, Indices, Matrix, ReadOnly, RealMatrix, Vector
from riskmin._runtime.workers import in_bands
from riskmin._spaces.gram.profile import FAR_OFFSET, Profile

# The features that are transposed at a time, so that the writes stay in the L1 cache.
_FEATURES_PER_PASS = 64
# The most rows from which a centre is taken.
_CENTRE_SAMPLE = 127


class DensePoints(NamedTuple):
    """Points as compiled code takes them. Point i is `X[order[i]]`. `strip` holds them all, or is empty."""

    X: ReadOnly[Matrix]
    order: Indices
    offsets: Vector
    strip: RealMatrix


class DenseOperand:
    """The rows or the columns of a dense evaluator. Their float32 strip is packed on first use."""

    def __init__(self, profile: Profile, X: Matrix, order: Indices, centre: Vector, squared_norms: Vector) -> None:
        self._points = DensePoints(X, order, profile.offsets(squared_norms), np.empty((0, 0)))
        self._centre = centre
        self._scale = profile.scale
        self._lock = threading.Lock()
        self._packed: DensePoints | None = None

    def points(self, dtype: np.dtype[Any]) -> DensePoints:
        if dtype == np.float64:
            return self._points
        with self._lock:
            if self._packed is None:
                n_points = len(self._points.order)
                strip = np.empty((n_points, 1 + len(self._centre)), dtype)
                points = np.arange(n_points)

                def pack(band: slice) -> None:
                    _pack_whole_strip(self._points, points[band], self._centre, self._scale, strip[band])

                in_bands(pack, *strip.shape)
                self._packed = self._points._replace(strip=strip)
            return self._packed


@helper
def prepare_strip(
    B: DensePoints,
    stream: Indices,
    start: int,
    n_points: int,
    centre: Vector,
    scale: float,
    strip: Array,
    starts: Indices,
) -> bool:
    """Pack stream[start:][:n_points] if need be, and write where each starts in the strip. Return whether any is far.

    The last point is repeated to make a multiple of six.
    """
    has_far_point = False
    if not len(B.strip):
        _pack_strip(B, stream, start, n_points, centre, scale, strip)
    for i in range(n_points + -n_points % 6):
        position = min(i, n_points - 1)
        point = item(stream, start + position)
        line = point if len(B.strip) else position
        put(starts, i, line * strip.shape[1])
        has_far_point |= item(B.offsets, point) < FAR_OFFSET
    return has_far_point


@helper
def _pack_strip(
    B: DensePoints, stream: Indices, start: int, n_points: int, centre: Vector, scale: float, strip: Array
) -> None:
    depth = strip.shape[1]
    for i in range(n_points):
        point = item(stream, start + i)
        first = item(B.order, point) * (depth - 1)
        put(strip, i * depth, item(B.offsets, point))
        for k in range(depth - 1):
            put(strip, i * depth + k + 1, (item(B.X, first + k) - item(centre, k)) * scale)


@jit
def _pack_whole_strip(
    B: Float64[DensePoints], stream: Indices, centre: ReadOnly[Vector], scale: float, strip: Float32[RealMatrix]
) -> None:
    _pack_strip(B, stream, 0, len(stream), centre, scale, strip)


@helper
def pack_panels(
    A: DensePoints, in_lanes: Indices, left: int, n_lanes: int, centre: Vector, scale: float, panels: Array
) -> None:
    """Transpose the points in_lanes[left:][:n_lanes] into panels. The last point is repeated if they run out."""
    if len(A.strip):
        _transpose_strip(A.strip, in_lanes, left, n_lanes, panels)
        return
    n_features = len(centre)
    depth = n_features + 1
    step = width(panels, 2)
    last = len(in_lanes) - 1
    for start in range(0, n_features, _FEATURES_PER_PASS):
        stop = min(start + _FEATURES_PER_PASS, n_features)
        for j in range(n_lanes):
            point = item(in_lanes, min(left + j, last))
            lane = j // step * depth * step + j % step
            first = item(A.order, point) * n_features
            put(panels, lane, item(A.offsets, point))
            upcoming = item(A.order, item(in_lanes, min(left + j + n_lanes, last))) * n_features
            for k in range(start, stop + 7, 8):
                prefetch(A.X, upcoming + k)
            for k in range(start, stop):
                put(panels, lane + (k + 1) * step, (item(A.X, first + k) - item(centre, k)) * scale)


@helper
def _transpose_strip(strip: Array, in_lanes: Indices, left: int, n_lanes: int, panels: Array) -> None:
    """`pack_panels`, for points that are packed already. It takes four at a time, as the lines may be short."""
    depth = strip.shape[1]
    step = width(panels, 2)
    last = len(in_lanes) - 1
    for start in range(0, depth, _FEATURES_PER_PASS):
        stop = min(start + _FEATURES_PER_PASS, depth)
        for j in range(0, n_lanes, 4):
            for ahead in range(4):
                upcoming = item(in_lanes, min(left + j + n_lanes + ahead, last)) * depth
                for k in range(start, stop, 16):
                    prefetch(strip, upcoming + k)
            line0 = item(in_lanes, min(left + j, last)) * depth
            line1 = item(in_lanes, min(left + j + 1, last)) * depth
            line2 = item(in_lanes, min(left + j + 2, last)) * depth
            line3 = item(in_lanes, min(left + j + 3, last)) * depth
            lane = j // step * depth * step + j % step
            for k in range(start, stop):
                put(panels, lane + k * step, item(strip, line0 + k))
                put(panels, lane + k * step + 1, item(strip, line1 + k))
                put(panels, lane + k * step + 2, item(strip, line2 + k))
                put(panels, lane + k * step + 3, item(strip, line3 + k))


@jit
def pack_point_set(
    A: Float64[DensePoints], points: Indices, centre: ReadOnly[Vector], scale: float, out: RealMatrix
) -> None:
    """Pack the point `points[j]` into `out[:, j]`."""
    n_points = len(points)
    for j in range(n_points):
        out[0, j] = A.offsets[points[j]]
        first = A.order[points[j]] * len(centre)
        for k in range(len(centre)):
            put(out, (k + 1) * n_points + j, (item(A.X, first + k) - item(centre, k)) * scale)


def median_row(X: Matrix, order: Indices) -> Vector:
    """The column medians of a sample of `X[order]`. Outliers do not move them, and a majority value is met exactly."""
    stride = -(-len(order) // _CENTRE_SAMPLE)
    sample = X[order[::stride]]
    sample.sort(axis=0)
    return sample[len(sample) // 2].copy()


def row_statistics(X: Matrix, order: Indices, centre: Vector, scale: float) -> tuple[Vector, Indices]:
    """The squared norm and the number of non-zeros of each row of `(X[order] - centre) * scale`."""
    squared_norms = np.empty(len(order))
    n_nonzeros = np.empty(len(order), np.intp)

    def write(band: slice) -> None:
        _row_statistics(X, order[band], centre, scale, squared_norms[band], n_nonzeros[band])

    in_bands(write, len(order), X.shape[1])
    return squared_norms, n_nonzeros


@jit
def _row_statistics(
    X: ReadOnly[Matrix],
    order: Indices,
    centre: ReadOnly[Vector],
    scale: float,
    squared_norms: Vector,
    n_nonzeros: Indices,
) -> None:
    for i in range(len(order)):
        row = X[order[i]]
        upcoming = order[min(i + 4, len(order) - 1)] * len(centre)
        for k in range(0, min(len(centre), 256), 8):
            prefetch(X, upcoming + k)
        squared_norms[i] = squared_distance(row, centre, scale)
        count = 0
        for k in range(len(row)):
            count += row[k] != centre[k]
        n_nonzeros[i] = count


@helper
def squared_distance(x: Vector, z: Vector, scale: float) -> float:
    """|(x - z) scale|^2, from the differences, so that nothing cancels."""
    step = width(x, 1)
    tail = len(x) - len(x) % step
    sums = fill(x, 0.0, 1)
    for k in range(0, tail, step):
        differences = (load(x, k, 1) - load(z, k, 1)) * scale
        sums = fma(differences, differences, sums)
    result = total(sums)
    for k in range(tail, len(x)):
        difference = (x[k] - z[k]) * scale
        result += difference * difference
    return result
