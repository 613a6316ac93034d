"""Kernels with a `Profile`, on wide rows whose values are whole multiples of one step, as pixels and counts are.

The multiples fit in 16 bits, so their dot products are exact in 32, and take half the time of float32's. A packed point
is as in `packing.py`, but each of its words after the offset holds two features. The multiples are doubled, which makes
the Gaussian's offset a whole number too. So an argument has only the error of its last rounding, however far out it is.
"""

import threading
from typing import Annotated, Any, NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import (
    absolute,
    aligned,
    convert,
    fill,
    fma,
    item,
    lanes,
    largest,
    load,
    maximum,
    put,
    rint,
    store,
    total,
    width,
)
from riskmin._runtime.tasks import ParallelTask
from riskmin._runtime.types import (
    EPS,
    Array,
    ArrayOf,
    Float64,
    Indices,
    Int32,
    Matrix,
    ReadOnly,
    RealMatrix,
    RealTensor,
    Vector,
)
from riskmin._runtime.workers import in_bands
from riskmin._spaces.gram.dense import DenseEvaluator, SweepScratch, micro_kernel, own_scratch
from riskmin._spaces.gram.epilogue import (
    STRIP_LINES,
    TILE_LINES,
    TILE_REGISTERS,
    SweepOutput,
    finish_tile,
    flush_sums,
    own_part,
)
from riskmin._spaces.gram.packing import DenseOperand, DensePoints, pack_panels, prepare_strip
from riskmin._spaces.gram.profile import Profile

# With fewer features the dot products are a small part of the work, and with fewer points so are the kernel's values.
_MIN_FEATURES = 64
_MIN_POINTS = 257
_MAX_MULTIPLE = 2**14 - 1
# The most that a packed point's squared norm may be, so that no argument overflows.
_MAX_SQUARED_NORM = 2**30 - 1
_SAMPLED_VALUES = 10_000
# How far values may be from their multiples: a few roundings of the largest, or of a scaled distance that matters.
_ALLOWED_ERRORS: dict[type, float] = {np.float32: 2.0**-22, np.float64: 4 * EPS}
_GAUSSIAN_REACH = 8.0


def common_step(X: Matrix, order: Indices, centre: Vector) -> float:
    """The step of which some rows of `X[order] - centre` are multiples, or 0 if there is none or it would not pay."""
    n_features = X.shape[1]
    if n_features < _MIN_FEATURES or len(order) < _MIN_POINTS:
        return 0.0
    n_rows = _SAMPLED_VALUES // n_features + 2
    sizes = np.abs(X[order[:: len(order) // n_rows + 1]] - centre)
    greatest = float(sizes.max())
    smallest = float(sizes.min(where=sizes > 0, initial=np.inf))
    if not 1e-100 < smallest <= greatest < min(_MAX_MULTIPLE * smallest, 1e100):
        return 0.0
    step = greatest / round(greatest / smallest)  # The largest multiple has the most digits of it.
    multiples = sizes / step
    return step if np.abs(multiples - multiples.round()).max() < 0.01 else 0.0


class _Quantised(NamedTuple):
    points: DensePoints
    #: The precisions in which the multiples are as accurate as the rows themselves.
    dtypes: tuple[type, ...]


class QuantisedEvaluator(DenseEvaluator):
    """A dense evaluator whose sweeps among its own points use integers, if they all prove to be multiples of `step`."""

    column_multiple = 4 * STRIP_LINES

    def __init__(
        self, profile: Profile, X: Matrix, order: Indices, centre: Vector, squared_norms: Vector, step: float
    ) -> None:
        super().__init__(profile, X, order, centre, squared_norms)
        self.ns_per_value = 1.0 + X.shape[1] / 44
        self._step = step
        self._lock = threading.Lock()
        self._quantised: _Quantised | None = None

    def _sweep(
        self, task: ParallelTask, A: DenseOperand, in_lanes: Indices, B: DenseOperand, stream: Indices, out: SweepOutput
    ) -> None:
        dtype = out.block.dtype
        if A is not B or dtype.type not in (quantised := self._quantise()).dtypes:
            super()._sweep(task, A, in_lanes, B, stream, out)
            return
        factor = (self.profile.scale * self._step / 2) ** 2
        scratch = self._scratch(np.dtype(np.int32), task)
        tiles = self._scratch(dtype, task)[-1]
        _sweep(task, self.profile, factor, quantised.points, in_lanes, stream, scratch, tiles, out)

    def _allocate(self, dtype: np.dtype[Any], n_threads: int) -> tuple[Array, ...]:
        if dtype != np.int32:
            return super()._allocate(dtype, n_threads)
        n_words = (len(self.centre) + 1) // 2
        panels = aligned((n_threads, TILE_REGISTERS // 2, 1 + n_words, lanes(dtype, 2)), dtype)
        tile = aligned((n_threads, TILE_LINES, lanes(dtype, TILE_REGISTERS)), dtype)
        no_strip = np.empty((n_threads, 0, 0), dtype)
        return no_strip, np.empty((n_threads, self.column_multiple), np.intp), panels, tile

    def _quantise(self) -> _Quantised:
        with self._lock:
            self._quantised = self._quantised or self._packed()
            return self._quantised

    def _packed(self) -> _Quantised:
        points = self._columns.points(np.dtype(np.float64))
        n_features = len(self.centre)
        gaussian = self.profile.gaussian
        strip = np.zeros((len(points.order), 1 + (n_features + 1) // 2), np.int32)

        def pack(band: slice) -> tuple[float, float]:
            own = points._replace(order=points.order[band])
            row = np.zeros(n_features + lanes(np.float64, 1))
            return _pack(own, self.centre, self._step, gaussian, row, strip[band], strip[band].view(np.int16))

        error, size = np.max(in_bands(pack, len(strip), n_features), axis=0)
        if gaussian:
            size = min(size, _GAUSSIAN_REACH / max(self.profile.scale * self._step, 1e-300))
        dtypes = tuple(dtype for dtype, eps in _ALLOWED_ERRORS.items() if error <= eps * size)
        return _Quantised(points._replace(strip=strip) if dtypes else points, dtypes)


@jit
def _pack(
    points: Float64[DensePoints],
    centre: ReadOnly[Vector],
    step: float,
    gaussian: bool,
    row: Vector,
    strip: Int32[RealMatrix],
    halves: Annotated[Array, ArrayOf(np.int16, ndim=2)],
) -> tuple[float, float]:
    """Fill the strip, of which `halves` is a 16-bit view. `row` is zeros, and has room for a padded point.

    Return the largest error and the largest multiple, in steps. The error is infinite if a point is out of range.
    """
    n_features = len(centre)
    errors = sizes = fill(row, 0.0, 1)
    for i in range(len(strip)):
        first = points.order[i] * n_features
        for k in range(n_features):
            put(row, k, (item(points.X, first + k) - item(centre, k)) / step)
        squares = fill(row, 0.0, 1)
        for k in range(0, n_features, width(row, 1)):
            multiples = rint(load(row, k, 1))
            errors = maximum(absolute(load(row, k, 1) - multiples), errors)
            sizes = maximum(absolute(multiples), sizes)
            squares = fma(multiples, multiples, squares)
            store(row, k, multiples)
        if not (largest(sizes) <= _MAX_MULTIPLE and 4 * total(squares) <= _MAX_SQUARED_NORM and largest(errors) < 0.01):
            return np.inf, 0.0
        strip[i, 0] = -2 * total(squares) if gaussian else 0.0
        for k in range(n_features):
            put(halves, i * halves.shape[1] + 2 + k, 2 * np.int32(item(row, k)))
    return largest(errors), largest(sizes)


@jit(uses_vnni=True)
def _sweep(
    task: ParallelTask,
    profile: Profile,
    factor: float,
    points: Int32[DensePoints],
    in_lanes: Indices,
    stream: Indices,
    scratch: Int32[SweepScratch],
    tiles: RealTensor,
    out: SweepOutput,
) -> None:
    """The dense sweep in integers. An argument is `factor` times their result, plus any constant offsets."""
    in_lanes, stream, out = own_part(task, in_lanes, stream, out)
    _, starts, panels, integers = own_scratch(task, scratch)
    tile = tiles[task.thread]
    no_centre = points.offsets[:0]  # The points are packed already.
    stride = width(tile, TILE_REGISTERS)
    step = width(tile, 4)
    offsets = fill(tile, 2 * profile.offset, 4)
    for start in range(0, len(stream), len(starts)):
        n_streamed = min(len(starts), len(stream) - start)
        prepare_strip(points, stream, start, n_streamed, no_centre, 0.0, points.strip, starts)
        for left in range(0, len(in_lanes), stride):
            n_lanes = min(stride, len(in_lanes) - left)
            n_padded = n_lanes + -n_lanes % step
            pack_panels(points, in_lanes, left, n_padded, no_centre, 0.0, panels)
            for top in range(0, n_streamed, TILE_LINES):
                n_lines = min(TILE_LINES, n_streamed - top)
                micro_kernel(points.strip, starts, top, n_lines, panels, n_padded // width(integers, 2), integers)
                for i in range(n_lines):
                    for j in range(0, n_padded, step):
                        exact = convert(integers, i * integers.shape[1] + j, offsets)
                        store(tile, i * stride + j, fma(factor, exact, offsets))
                finish_tile(profile, tile, start + top, n_lines, left, n_lanes, out)
            flush_sums(left, n_lanes, out.sums, out.products)
