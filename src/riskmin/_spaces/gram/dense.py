"""Kernels with a `Profile`, on dense rows.

The sweep is a blocked matrix product with the kernel as its epilogue. The streamed points are packed into a strip, and
those for the lanes into panels. The micro-kernel then multiplies six lines of the strip by one panel, in twelve
registers.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.simd import add_products, aligned, fma, item, lanes, load, prefetch, put, store, width
from riskmin._runtime.tasks import ParallelTask
from riskmin._runtime.types import (
    Array,
    ArrayOf,
    IndexMatrix,
    Indices,
    Matrix,
    ReadOnly,
    RealTensor,
    Rows,
    Tensor,
    Vector,
)
from riskmin._spaces.gram.compiled import CompiledEvaluator
from riskmin._spaces.gram.epilogue import (
    STRIP_LINES,
    TILE_LINES,
    TILE_REGISTERS,
    SweepOutput,
    finish_tile,
    flush_sums,
    own_part,
)
from riskmin._spaces.gram.packing import (
    DenseOperand,
    DensePoints,
    pack_panels,
    pack_point_set,
    prepare_strip,
    row_statistics,
    squared_distance,
)
from riskmin._spaces.gram.profile import FAR_OFFSET, Profile, repair_threshold
from riskmin._spaces.gram.row_cache import PointSet, padded_size
from riskmin._spaces.gram.row_scorer import Expansion, RowScorer

# The most bytes of the stream that are swept at a time.
_STRIP_BYTES = 4e6
# Short float32 lines are swept several strips at a time, up to so many bytes.
_SHORT_STRIP_BYTES = 40_000
# The most that a `RowCache` may read to compute one row. That much stays in the L2 cache.
_POINT_SET_BYTES = 320_000


#: For each thread: a strip, the starts of its lines, the panels and a tile.
SweepScratch: TypeAlias = tuple[
    RealTensor, IndexMatrix, Annotated[Array, ArrayOf(np.float32, np.float64, ndim=4)], RealTensor
]


class DenseEvaluator(CompiledEvaluator):
    """An evaluator on the points `X[order] - centre`."""

    column_multiple = STRIP_LINES

    def __init__(self, profile: Profile, X: Matrix, order: Indices, centre: Vector, squared_norms: Vector) -> None:
        n_features = X.shape[1]
        self.centre = centre
        self._depth = 1 + n_features
        operand = DenseOperand(profile, X, order, self.centre, squared_norms)
        super().__init__(profile, operand, squared_norms, dot_length=n_features)
        self.ns_per_value = 1.0 + n_features / 22
        self.point_bytes = 4 * len(order) * n_features

    def row_cache_limit(self) -> int:
        return _POINT_SET_BYTES // (4 * self._depth) if self.has_float32 else 0

    def point_set(self, points: Indices, dtype: type) -> PointSet:
        packed = aligned((self._depth, len(points)), dtype)
        pack_point_set(self._columns.points(np.dtype(np.float64)), points, self.centre, self.profile.scale, packed)
        return PointSet(self.profile, packed)

    def row_scorer(self, expansion: Expansion) -> RowScorer | None:
        if self._strip_lines(8) < STRIP_LINES:
            return None
        n_points = len(self.squared_norms)
        padded = np.minimum(np.arange(padded_size(n_points, np.float64)), n_points - 1)
        step = lanes(np.float64, 4)
        panels = aligned((len(padded) // step, self._depth, step), np.float64)
        panels[:] = self.point_set(padded, np.float64).points.reshape(self._depth, -1, step).transpose(1, 0, 2)
        points = self._columns.points(np.dtype(np.float64))
        far_points = np.flatnonzero((points.offsets < FAR_OFFSET) & self.profile.gaussian)

        def write_arguments(queries: Rows, out: Matrix) -> None:
            X = queries if isinstance(queries, np.ndarray) else queries.toarray(order="C")
            query = np.empty(self._depth)
            _write_arguments(self.profile, self.centre, panels, far_points, points.X, points.order, X, query, out)

        return RowScorer(self.profile, write_arguments, STRIP_LINES, expansion)

    def _strip_lines(self, itemsize: int) -> int:
        # Short float32 lines are so quick that packing the panels for each strip would be a tenth of the time.
        n_strips = max(_SHORT_STRIP_BYTES // (4 * self._depth * STRIP_LINES), 1) if itemsize == 4 else 1
        return min(6 * (1 + int(_STRIP_BYTES / (6 * self._depth * itemsize))), n_strips * STRIP_LINES)

    def _operand(self, queries: Rows) -> DenseOperand:
        X = queries.toarray(order="C") if is_sparse(queries) else queries
        order = np.arange(len(X))
        squared_norms, _ = row_statistics(X, order, self.centre, self.profile.scale)
        return DenseOperand(self.profile, X, order, self.centre, squared_norms)

    def _allocate(self, dtype: np.dtype[Any], n_threads: int) -> tuple[Array, ...]:
        n_lines = self._strip_lines(dtype.itemsize)
        # Float32 points bring their own strip.
        strip = np.empty((n_threads, n_lines if dtype == np.float64 else 0, self._depth), dtype)
        starts = np.empty((n_threads, n_lines), np.intp)
        panels = aligned((n_threads, TILE_REGISTERS // 2, self._depth, lanes(dtype, 2)), dtype)
        tile = aligned((n_threads, TILE_LINES, lanes(dtype, TILE_REGISTERS)), dtype)
        return strip, starts, panels, tile

    def _sweep(
        self, task: ParallelTask, A: DenseOperand, in_lanes: Indices, B: DenseOperand, stream: Indices, out: SweepOutput
    ) -> None:
        dtype = out.block.dtype
        scratch = self._scratch(dtype, task)
        _sweep(task, self.profile, self.centre, A.points(dtype), in_lanes, B.points(dtype), stream, scratch, out)


@jit
def _sweep(
    task: ParallelTask,
    profile: Profile,
    centre: ReadOnly[Vector],
    A: DensePoints,
    in_lanes: Indices,
    B: DensePoints,
    stream: Indices,
    scratch: SweepScratch,
    out: SweepOutput,
) -> None:
    in_lanes, stream, out = own_part(task, in_lanes, stream, out)
    strip, starts, panels, tile = own_scratch(task, scratch)
    n_features = strip.shape[1] - 1
    step = width(tile, 2)
    stride = width(tile, TILE_REGISTERS)
    strip = B.strip if len(B.strip) else strip
    for start in range(0, len(stream), len(starts)):
        n_streamed = min(len(starts), len(stream) - start)
        has_far_point = prepare_strip(B, stream, start, n_streamed, centre, profile.scale, strip, starts)
        needs_repair = has_far_point and profile.gaussian
        for left in range(0, len(in_lanes), stride):
            n_lanes = min(stride, len(in_lanes) - left)
            n_padded = n_lanes + -n_lanes % width(tile, 4)  # `finish_tile` reads whole vectors
            pack_panels(A, in_lanes, left, n_padded, centre, profile.scale, panels)
            for top in range(0, n_streamed, TILE_LINES):
                n_lines = min(TILE_LINES, n_streamed - top)
                micro_kernel(strip, starts, top, n_lines, panels, n_padded // step, tile)
                # A far point's arguments have lost digits, so those that matter are computed from differences.
                for i in range(n_lines if needs_repair else 0):
                    offset = item(strip, item(starts, top + i))
                    if offset < FAR_OFFSET:
                        threshold = repair_threshold(offset, n_features, tile)
                        z = B.X[B.order[stream[start + top + i]]]
                        for j in range(n_padded):
                            if not item(tile, i * stride + j) < threshold:
                                x = A.X[A.order[in_lanes[left + min(j, n_lanes - 1)]]]
                                put(tile, i * stride + j, -0.5 * squared_distance(x, z, profile.scale))
                finish_tile(profile, tile, start + top, n_lines, left, n_lanes, out)
            flush_sums(left, n_lanes, out.sums, out.products)


@helper
def own_scratch(task: ParallelTask, scratch: SweepScratch) -> tuple[Array, Indices, Array, Array]:
    strips, starts, panels, tiles = scratch
    return strips[task.thread], starts[task.thread], panels[task.thread], tiles[task.thread]


@helper
def micro_kernel(
    strip: Array, starts: Indices, top: int, n_lines: int, panels: Array, n_panels: int, tile: Array
) -> None:
    """Fill the tile with the arguments of some lines of the strip, six at a time, and the first `n_panels` panels."""
    depth = strip.shape[1]
    step = width(tile, 2)
    stride = width(tile, TILE_REGISTERS)
    for i in range(0, n_lines, 6):
        line0 = item(starts, top + i)
        line1 = item(starts, top + i + 1)
        line2 = item(starts, top + i + 2)
        line3 = item(starts, top + i + 3)
        line4 = item(starts, top + i + 4)
        line5 = item(starts, top + i + 5)
        upcoming = line5 + depth  # the next six lines, if they are in order, as whole columns' are
        for panel in range(n_panels):
            offsets = load(panels, panel * depth * step, 2)
            sum0 = offsets + item(strip, line0)
            sum1 = offsets + item(strip, line1)
            sum2 = offsets + item(strip, line2)
            sum3 = offsets + item(strip, line3)
            sum4 = offsets + item(strip, line4)
            sum5 = offsets + item(strip, line5)
            for k in range(1, depth):
                prefetch(strip, upcoming + 6 * k)
                feature = load(panels, (panel * depth + k) * step, 2)
                sum0 = add_products(item(strip, line0 + k), feature, sum0)
                sum1 = add_products(item(strip, line1 + k), feature, sum1)
                sum2 = add_products(item(strip, line2 + k), feature, sum2)
                sum3 = add_products(item(strip, line3 + k), feature, sum3)
                sum4 = add_products(item(strip, line4 + k), feature, sum4)
                sum5 = add_products(item(strip, line5 + k), feature, sum5)
            corner = i * stride + panel * step
            store(tile, corner, sum0)
            store(tile, corner + stride, sum1)
            store(tile, corner + 2 * stride, sum2)
            store(tile, corner + 3 * stride, sum3)
            store(tile, corner + 4 * stride, sum4)
            store(tile, corner + 5 * stride, sum5)


@jit
def _write_arguments(
    profile: Profile,
    centre: ReadOnly[Vector],
    panels: Tensor,
    far_points: Indices,
    vectors: ReadOnly[Matrix],
    order: Indices,
    X: ReadOnly[Matrix],
    query: Vector,
    out: Matrix,
) -> None:
    """Write the arguments of each row of X and the points `vectors[order]`, which are packed in the panels."""
    depth = len(query)
    step = width(panels, 4)
    for row in range(len(X)):
        x = X[row]
        arguments = out[row]
        query[0] = -0.5 * squared_distance(x, centre, profile.scale) if profile.gaussian else profile.offset
        for k in range(1, depth):
            query[k] = (x[k - 1] - centre[k - 1]) * profile.scale
        for panel in range(len(panels)):
            argument = load(panels, panel * depth * step, 4) + query[0]
            for k in range(1, depth):
                argument = fma(item(query, k), load(panels, (panel * depth + k) * step, 4), argument)
            store(arguments, panel * step, argument)
        for j in far_points:
            if not arguments[j] < repair_threshold(panels[j // step, 0, j % step], depth - 1, out):
                arguments[j] = -0.5 * squared_distance(x, vectors[order[j]], profile.scale)
