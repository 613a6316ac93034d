"""Kernels with a `Profile`, on sparse rows.

The points for the lanes are scattered into a dense panel, with one line for each feature that they use. A
streamed point then costs one pass over its non-zeros, each of which multiplies a whole line.
"""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.jit import helper, inlined, jit
from riskmin._runtime.lazy_scipy import CsrArray
from riskmin._runtime.simd import accumulate, aligned, exp2, fill, fma, item, lanes, load, prefetch, put, store, width
from riskmin._runtime.tasks import ParallelTask
from riskmin._runtime.types import Array, ArrayOf, Indices, Matrix, ReadOnly, RealTensor, RealVector, Rows, Vector
from riskmin._spaces.gram.compiled import CompiledEvaluator
from riskmin._spaces.gram.epilogue import TILE_LINES, TILE_REGISTERS, SweepOutput, finish_tile, flush_sums, own_part
from riskmin._spaces.gram.profile import FAR_OFFSET, Profile, repair_threshold
from riskmin._spaces.gram.row_scorer import Expansion, RowScorer
from riskmin._spaces.gram.sparse_layout import SparseLayout
from riskmin._spaces.gram.tiling import max_call_shape

# The most points in one panel, in either precision.
_MAX_PANEL_POINTS = lanes(np.float32, TILE_REGISTERS)
# So many unused features keep two threads off the same cache line.
_GAP_FEATURES = 32
# A panel with a line for each of so many features is small enough.
_FEW_FEATURES = 256


class _SparsePoints(NamedTuple):
    """CSR rows as compiled code takes them."""

    indptr: ReadOnly[Indices]
    indices: ReadOnly[Annotated[Array, ArrayOf(np.uint32)]]
    data: ReadOnly[Vector]
    #: The data times the profile's scale, in the working precision.
    scaled: ReadOnly[RealVector]
    offsets: ReadOnly[Vector]


class _SparseOperand:
    """The rows or the columns of a sparse evaluator, in each precision that has been asked for."""

    def __init__(self, profile: Profile, X: CsrArray | CsrRows) -> None:
        self._profile = profile
        self._X = X
        self._points: dict[Any, _SparsePoints] = {}
        self._indptr = X.indptr.astype(np.intp)
        self.squared_norms = np.empty(X.shape[0])
        _write_squared_norms(self._indptr, X.data, profile.scale, self.squared_norms)

    @functools.cached_property
    def max_panel_features(self) -> int:
        """The most features that the points of one panel can use."""
        if self._X.shape[1] <= _FEW_FEATURES:
            return self._X.shape[1]
        longest_rows = np.sort(self._indptr[1:] - self._indptr[:-1])[-_MAX_PANEL_POINTS:]
        return min(self._X.shape[1], int(longest_rows.sum()))

    def points(self, dtype: np.dtype[Any]) -> _SparsePoints:
        if dtype not in self._points:
            X = self._X
            self._points[dtype] = _SparsePoints(
                indptr=self._indptr,
                indices=X.indices.astype(np.int32, copy=False).view(np.uint32),
                data=X.data,
                scaled=(X.data * self._profile.scale).astype(dtype, copy=False),
                offsets=self._profile.offsets(self.squared_norms),
            )
        return self._points[dtype]


@jit
def _write_squared_norms(indptr: ReadOnly[Indices], data: ReadOnly[Vector], scale: float, out: Vector) -> None:
    for i in range(len(out)):
        squares = 0.0
        for entry in range(indptr[i], indptr[i + 1]):
            squares += (item(data, entry) * scale) * (item(data, entry) * scale)
        out[i] = squares


class SparseEvaluator(CompiledEvaluator):
    """An evaluator on the rows of X, which `layout` has arranged."""

    min_columns = _MAX_PANEL_POINTS

    def __init__(self, profile: Profile, X: CsrArray | CsrRows, layout: SparseLayout) -> None:
        n_rows, n_features = X.shape
        operand = _SparseOperand(profile, X)
        super().__init__(profile, operand, operand.squared_norms, dot_length=int(np.diff(X.indptr).max(initial=0)))
        self.ns_per_value = 1.0 + len(X.data) / n_rows / (18 if n_features < 256 else 8)
        self._layout = layout
        self._n_features = n_features

    def _operand(self, queries: Rows) -> _SparseOperand:
        return _SparseOperand(self.profile, self._layout.arrange_rows(queries))

    def row_scorer(self, expansion: Expansion) -> RowScorer:
        points = self._columns.points(np.dtype(np.float64))

        def write_arguments(X: Rows, out: Matrix) -> None:
            queries = self._operand(X).points(np.dtype(np.float64))
            _write_arguments(self.profile, queries, points, np.zeros(self._n_features), out)

        return RowScorer(self.profile, write_arguments, max_call_shape(self)[1], expansion)

    def _allocate(self, dtype: np.dtype[Any], n_threads: int) -> tuple[Array, ...]:
        n_lines = 2 + max(self._rows.max_panel_features, self._columns.max_panel_features)
        n_lanes = lanes(dtype, TILE_REGISTERS)
        line_of_feature = np.zeros((n_threads, self._n_features + _GAP_FEATURES), np.uint32)
        panel = aligned((n_threads, n_lines, n_lanes), dtype)
        tile = aligned((n_threads, TILE_LINES, n_lanes), dtype)
        return line_of_feature, panel, tile

    def _sweep(
        self,
        task: ParallelTask,
        A: _SparseOperand,
        in_lanes: Indices,
        B: _SparseOperand,
        stream: Indices,
        out: SweepOutput,
    ) -> None:
        dtype = out.block.dtype
        scratch = self._scratch(dtype, task)
        _sweep(task, self.profile, A.points(dtype), in_lanes, B.points(dtype), stream, scratch, out)


@jit
def _sweep(
    task: ParallelTask,
    profile: Profile,
    A: _SparsePoints,
    in_lanes: Indices,
    B: _SparsePoints,
    stream: Indices,
    scratch: tuple[Annotated[Array, ArrayOf(np.uint32, ndim=2)], RealTensor, RealTensor],
    out: SweepOutput,
) -> None:
    in_lanes, stream, out = own_part(task, in_lanes, stream, out)
    lines_of_features, panels, tiles = scratch
    line_of_feature = lines_of_features[task.thread]
    panel = panels[task.thread]
    tile = tiles[task.thread]
    step = width(tile, TILE_REGISTERS)
    # In the commonest case, the exponential runs while the next point's loads are waited for.
    skips_tile = profile.gaussian and len(out.coefficients) == 1 and not len(out.lane_coefficients)
    for left in range(0, len(in_lanes), step):
        panel_points = in_lanes[left : left + step]
        _scatter(A, panel_points, line_of_feature, panel)
        for top in range(0, len(stream), TILE_LINES):
            n_lines = min(TILE_LINES, len(stream) - top)
            partial = fill(tile, 0.0, TILE_REGISTERS)
            upcoming = _fetch(B, item(stream, top))
            for i in range(n_lines):
                point, start, stop, offset = upcoming
                upcoming = _fetch(B, item(stream, min(top + i + 1, len(stream) - 1)))
                arguments = load(panel, step, TILE_REGISTERS) + offset
                for entry in range(start, stop):
                    line = item(line_of_feature, item(B.indices, entry))
                    arguments = fma(item(B.scaled, entry), load(panel, line * step, TILE_REGISTERS), arguments)
                if profile.gaussian and offset < FAR_OFFSET:
                    store(tile, i * step, arguments)
                    _repair(A, panel_points, B, point, profile.scale, tile[i])
                    arguments = load(tile, i * step, TILE_REGISTERS)
                if skips_tile:
                    partial = fma(item(out.coefficients, top + i), exp2(arguments), partial)
                else:
                    store(tile, i * step, arguments)
            if skips_tile:
                accumulate(out.sums, 0, partial)
            else:
                finish_tile(profile, tile, top, n_lines, left, len(panel_points), out)
        flush_sums(left, len(panel_points), out.sums, out.products)
        for point in panel_points:  # the next panel needs every feature back on line 0
            for entry in range(item(A.indptr, point), item(A.indptr, point + 1)):
                put(line_of_feature, item(A.indices, entry), 0)


@inlined
def _fetch(B: _SparsePoints, point: int) -> tuple[int, int, int, float]:
    """A point, the range of its entries, and its offset. Asking one point ahead hides this chain of loads."""
    start = item(B.indptr, point)
    stop = item(B.indptr, point + 1)
    prefetch(B.indices, start)
    prefetch(B.scaled, start)
    prefetch(B.indices, stop)
    prefetch(B.scaled, stop)
    return point, start, stop, item(B.offsets, point)


@helper
def _repair(A: _SparsePoints, panel_points: Indices, B: _SparsePoints, point: int, scale: float, line: Array) -> None:
    """A far point's arguments have lost digits, so compute those that matter from differences."""
    threshold = repair_threshold(B.offsets[point], B.indptr[point + 1] - B.indptr[point], line)
    for j in range(len(panel_points)):
        if not line[j] < threshold:
            line[j] = -0.5 * _squared_distance(B, point, A, panel_points[j], scale)


@jit
def _write_arguments(profile: Profile, A: _SparsePoints, B: _SparsePoints, dense_row: Vector, out: Matrix) -> None:
    """Write the arguments of each point of A and all those of B. `dense_row` must be zeros."""
    for row in range(len(out)):
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            put(dense_row, item(A.indices, entry), item(A.scaled, entry))
        for point in range(len(B.offsets)):
            start = item(B.indptr, point)
            stop = item(B.indptr, point + 1)
            offset = item(B.offsets, point)
            argument = A.offsets[row] + offset
            for entry in range(start, stop):
                argument = fma(item(B.scaled, entry), item(dense_row, item(B.indices, entry)), argument)
            if profile.gaussian and offset < FAR_OFFSET and not argument < repair_threshold(offset, stop - start, out):
                argument = -0.5 * _squared_distance(B, point, A, row, profile.scale)
            out[row, point] = argument
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            put(dense_row, item(A.indices, entry), 0.0)


@helper
def _scatter(A: _SparsePoints, points: Indices, line_of_feature: Array, panel: Array) -> None:
    """Fill the panel. Line 0 is zeros, line 1 holds the offsets, and the rest are handed out as features turn up."""
    step = width(panel, TILE_REGISTERS)
    zeros = fill(panel, 0.0, TILE_REGISTERS)
    store(panel, 0, zeros)
    store(panel, step, zeros)
    n_lines = 2
    for j in range(len(points)):
        point = item(points, j)
        put(panel, step + j, item(A.offsets, point))
        for entry in range(item(A.indptr, point), item(A.indptr, point + 1)):
            feature = item(A.indices, entry)
            if item(line_of_feature, feature) == 0:
                store(panel, n_lines * step, zeros)
                put(line_of_feature, feature, n_lines)
                n_lines += 1
            put(panel, item(line_of_feature, feature) * step + j, item(A.scaled, entry))


@helper
def _squared_distance(X: _SparsePoints, x_row: int, Z: _SparsePoints, z_row: int, scale: float) -> float:
    """|(x - z) scale|^2, by merging the two rows' sorted features."""
    i, i_stop = X.indptr[x_row], X.indptr[x_row + 1]
    j, j_stop = Z.indptr[z_row], Z.indptr[z_row + 1]
    result = 0.0
    while i < i_stop or j < j_stop:
        is_in_x = j == j_stop or (i < i_stop and X.indices[i] <= Z.indices[j])
        is_in_z = i == i_stop or (j < j_stop and Z.indices[j] <= X.indices[i])
        difference = ((X.data[i] if is_in_x else 0.0) - (Z.data[j] if is_in_z else 0.0)) * scale
        result += difference * difference
        i += is_in_x
        j += is_in_z
    return result
