"""Gaussian and polynomial kernels on dense rows.

The data is read where it lies. Columns are gathered a chunk at a time into panels two registers wide,
rows a strip at a time, and each six rows meet each panel in twelve registers.
"""

import copy

import numpy as np
from scipy import sparse

from riskmin._gram.compiled import CompiledSource
from riskmin._gram.profile import FAR, PANEL, Profile, Sink, finish, repair_threshold
from riskmin._gram.source import Source
from riskmin._runtime.jit import helper, jit, read_only
from riskmin._runtime.simd import aligned, fill, fma, item, lanes, load, store, total, width
from riskmin._typing import Array, Indices, Matrix, Rows, Vector

_CHUNK = 256
_CHUNK_BYTES = 4e6
_L1_BYTES = 16384


class DenseSource(CompiledSource):
    """The kernel on the points `X[order] - centre`."""

    def __init__(self, profile: Profile, X: Matrix, order: Indices, centre: Vector, squared_norms: Vector) -> None:
        super().__init__(profile, squared_norms)
        self.cost = 1.0 + X.shape[1] / 22
        self._centre = centre
        self._rows = self._columns = (X, order)

    def against(self, queries: Rows) -> Source:
        queries = queries.toarray(order="C") if sparse.issparse(queries) else queries
        source = copy.copy(self)
        source._rows = (queries, np.arange(len(queries)))
        return source

    def _sweep(self, rows: Indices, columns: Indices, sink: Sink) -> None:
        (X, row_order), (Z, column_order) = self._rows, self._columns
        dtype, features = sink.block.dtype, len(self._centre)
        unit = lanes(dtype, PANEL)
        chunk = unit * max(min(_CHUNK, int(_CHUNK_BYTES / features / dtype.itemsize)) // unit, 1)
        # Narrow rows keep their tile in the L1 cache; wide ones need more reuse of each panel.
        height = 12 if features < 64 else 24
        _sweep(
            self.profile,
            read_only(X),
            row_order[rows],
            read_only(Z),
            column_order[columns],
            read_only(self._centre),
            np.zeros((height, features + 1), dtype),
            aligned((chunk // lanes(dtype, 2), features + 1, lanes(dtype, 2)), dtype),
            aligned((height, chunk), dtype),
            sink,
        )


@jit
def _sweep(
    profile: Profile,
    X: Matrix,
    rows: Indices,
    Z: Matrix,
    columns: Indices,
    centre: Vector,
    strip: Array,
    panels: Array,
    tile: Array,
    sink: Sink,
) -> None:
    height, chunk = tile.shape
    features, lane_count = len(centre), width(tile, 2)
    group = max(_L1_BYTES // panels.strides[0], 1)
    for left in range(0, len(columns), chunk):
        n_columns = min(chunk, len(columns) - left)
        # `finish` reads whole packs, so the last column is repeated to fill them.
        n_panels = (n_columns + -n_columns % width(tile, 4)) // lane_count
        for j in range(n_panels * lane_count):
            _gather(profile, Z[columns[left + min(j, n_columns - 1)]], centre, strip[0])
            for k in range(features + 1):
                panels[j // lane_count, k, j % lane_count] = strip[0, k]

        for top in range(0, len(rows), height):
            n_rows = min(height, len(rows) - top)
            for i in range(n_rows):
                _gather(profile, X[rows[top + i]], centre, strip[i])
            for panel in range(0, n_panels, group):
                for i in range(0, n_rows, 6):
                    _six_rows(strip, i, panels, panel, min(panel + group, n_panels), tile)
            for i in range(n_rows):
                if profile.gaussian and strip[i, 0] < -FAR:
                    threshold = repair_threshold(strip[i, 0], features, tile)
                    for j in range(n_panels * lane_count):
                        if not tile[i, j] < threshold:
                            z = Z[columns[left + min(j, n_columns - 1)]]
                            tile[i, j] = -0.5 * _squared_distance(X[rows[top + i]], z, profile.scale)
            finish(profile, tile, n_rows, n_columns, top, left, sink)


@helper
def _gather(profile: Profile, point: Vector, centre: Vector, out: Array) -> None:
    """Centre and scale a point, and put its offset in front."""
    for k in range(len(point)):
        out[k + 1] = (point[k] - centre[k]) * profile.scale
    offset = -0.5 * _squared_distance(point, centre, profile.scale) if profile.gaussian else profile.offset
    out[0] = offset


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
def _six_rows(strip: Array, first: int, panels: Array, start: int, stop: int, tile: Array) -> None:
    """The arguments of six rows of the strip, from `first` on, against a range of panels."""
    size, step, stride = strip.shape[1], width(tile, 2), tile.shape[1]
    p = first * size
    q, r, s, t, u = p + size, p + 2 * size, p + 3 * size, p + 4 * size, p + 5 * size
    for panel in range(start, stop):
        z = load(panels, panel * size * step, 2)
        a, b, c = z + item(strip, p), z + item(strip, q), z + item(strip, r)
        d, e, f = z + item(strip, s), z + item(strip, t), z + item(strip, u)
        for k in range(1, size):
            z = load(panels, (panel * size + k) * step, 2)
            a, b = fma(item(strip, p + k), z, a), fma(item(strip, q + k), z, b)
            c, d = fma(item(strip, r + k), z, c), fma(item(strip, s + k), z, d)
            e, f = fma(item(strip, t + k), z, e), fma(item(strip, u + k), z, f)
        at = first * stride + panel * step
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


@jit
def survey(X: Matrix, order: Indices, centre: Vector, scale: float, norms: Vector, counts: Indices) -> None:
    """For each centred row, its squared norm after scaling and its number of non-zeros."""
    for i in range(len(order)):
        point = X[order[i]]
        norms[i] = _squared_distance(point, centre, scale)
        count = 0
        for k in range(len(point)):
            count += point[k] != centre[k]
        counts[i] = count
