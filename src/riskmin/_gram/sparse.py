"""Gaussian and polynomial kernels on sparse rows.

A few columns at a time are scattered into a dense panel, with one line for each feature that they use.
A row then costs one pass over its non-zeros, each of which multiplies a whole line.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riskmin._gram.compiled import CompiledSource
from riskmin._gram.profile import FAR, PANEL, Profile, Sink, finish, repair_threshold
from riskmin._gram.source import Source
from riskmin._gram.sparse_layout import SparseLayout
from riskmin._runtime.jit import helper, jit, read_only
from riskmin._runtime.simd import aligned, fill, fma, item, lanes, load, store, width
from riskmin._typing import Array, Indices, Rows, Vector
from riskmin.kernels._base import squared_norms

_STRIP = 32


class _Points(NamedTuple):
    """CSR rows, with their values also scaled and rounded to the working precision."""

    starts: Indices
    features: Array
    values: Vector
    scaled: Array
    offsets: Vector


class _Side:
    """The rows or the columns of a source, in each precision that has been asked for."""

    def __init__(self, profile: Profile, X: sparse.csr_array) -> None:
        self._profile, self._X = profile, X
        self._points: dict[Any, _Points] = {}
        with np.errstate(over="ignore"):
            self.squared_norms = squared_norms(X * profile.scale)

    def points(self, dtype: np.dtype[Any]) -> _Points:
        if dtype not in self._points:
            X, profile = self._X, self._profile
            offsets = -0.5 * self.squared_norms if profile.gaussian else np.full(X.shape[0], profile.offset)
            features = X.indices.astype(np.int32, copy=False).view(np.uint32)
            scaled = (X.data * profile.scale).astype(dtype, copy=False)
            arrays = (X.indptr.astype(np.intp), features, X.data, scaled, offsets)
            self._points[dtype] = _Points(*map(read_only, arrays))
        return self._points[dtype]


class SparseSource(CompiledSource):
    """The kernel on the rows of X, which `layout` has arranged."""

    def __init__(self, profile: Profile, X: sparse.csr_array, layout: SparseLayout) -> None:
        self._rows = self._columns = _Side(profile, X)
        super().__init__(profile, self._columns.squared_norms)
        self.cost = 1.0 + X.nnz / X.shape[0] / (18 if X.shape[1] < 256 else 8)
        self._layout, self._features = layout, X.shape[1]
        # A panel needs a line for each feature of its columns, and a line of zeros for all the others.
        longest = np.sort(np.diff(X.indptr))[-lanes(np.float32, PANEL) :]
        self._lines = 1 + min(X.shape[1], int(longest.sum()))

    def against(self, queries: Rows) -> Source:
        source = copy.copy(self)
        source._rows = _Side(self.profile, self._layout.arrange(queries))
        return source

    def _sweep(self, rows: Indices, columns: Indices, sink: Sink) -> None:
        dtype = sink.block.dtype
        _sweep(
            self.profile,
            self._rows.points(dtype),
            rows,
            self._columns.points(dtype),
            columns,
            np.zeros(self._features, np.uint32),
            aligned((self._lines + 1, lanes(dtype, PANEL)), dtype),
            aligned((_STRIP, lanes(dtype, PANEL)), dtype),
            sink,
        )


@jit
def _sweep(
    profile: Profile,
    X: _Points,
    rows: Indices,
    Z: _Points,
    columns: Indices,
    line_of: Array,
    panel: Array,
    tile: Array,
    sink: Sink,
) -> None:
    height, step = len(tile), width(tile, PANEL)
    for left in range(0, len(columns), step):
        chunk = columns[left : left + step]
        _scatter(Z, chunk, line_of, panel)
        for top in range(0, len(rows), height):
            n_rows = min(height, len(rows) - top)
            for i in range(n_rows):
                row = rows[top + i]
                start, stop = item(X.starts, row), item(X.starts, row + 1)
                sums = load(panel, step, PANEL) + X.offsets[row]
                for at in range(start, stop):
                    line = line_of[item(X.features, at)]
                    sums = fma(item(X.scaled, at), load(panel, line * step, PANEL), sums)
                store(tile, i * step, sums)
                if profile.gaussian and X.offsets[row] < -FAR:
                    threshold = repair_threshold(X.offsets[row], stop - start, tile)
                    for j in range(step):
                        if j >= len(chunk):
                            tile[i, j] = 0.0
                        elif not tile[i, j] < threshold:
                            tile[i, j] = -0.5 * _squared_distance(X, row, Z, chunk[j], profile.scale)
            finish(profile, tile, n_rows, len(chunk), top, left, sink)
        for column in chunk:
            for at in range(Z.starts[column], Z.starts[column + 1]):
                line_of[Z.features[at]] = 0


@helper
def _scatter(Z: _Points, chunk: Indices, line_of: Array, panel: Array) -> None:
    """Line 0 is zeros, line 1 holds the offsets, and the rest are handed out as features turn up."""
    step, zeros = width(panel, PANEL), fill(panel, 0.0, PANEL)
    store(panel, 0, zeros)
    store(panel, step, zeros)
    lines = 2
    for j in range(len(chunk)):
        column = chunk[j]
        panel[1, j] = Z.offsets[column]
        for at in range(Z.starts[column], Z.starts[column + 1]):
            feature = Z.features[at]
            if line_of[feature] == 0:
                store(panel, lines * step, zeros)
                line_of[feature] = lines
                lines += 1
            panel[line_of[feature], j] = Z.scaled[at]


@helper
def _squared_distance(X: _Points, row: int, Z: _Points, column: int, scale: float) -> float:
    i, i_stop, j, j_stop = X.starts[row], X.starts[row + 1], Z.starts[column], Z.starts[column + 1]
    result = 0.0
    while i < i_stop or j < j_stop:
        in_row = j == j_stop or (i < i_stop and X.features[i] <= Z.features[j])
        in_column = i == i_stop or (j < j_stop and Z.features[j] <= X.features[i])
        gap = ((X.values[i] if in_row else 0.0) - (Z.values[j] if in_column else 0.0)) * scale
        result += gap * gap
        i += in_row
        j += in_column
    return result
