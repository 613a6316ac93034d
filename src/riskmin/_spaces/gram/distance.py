"""Laplacian and Matérn kernels on dense rows.

They have a cusp where points meet, which would magnify the rounding in |x|^2 + |z|^2 - 2 x.z. So the sweep is
that of `dense.py`, with differences in place of dot products.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import absolute, exp2, fill, fma, item, load, maximum, sqrt, store, width
from riskmin._runtime.tasks import ParallelTask
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Vector
from riskmin._spaces.design.columns import exact_scale
from riskmin._spaces.gram.dense import DenseEvaluator, SweepScratch, own_scratch
from riskmin._spaces.gram.epilogue import TILE_LINES, TILE_REGISTERS, SweepOutput, finish_tile, flush_sums, own_part
from riskmin._spaces.gram.packing import (
    DenseOperand,
    DensePoints,
    median_row,
    pack_panels,
    prepare_strip,
    row_statistics,
)
from riskmin._spaces.gram.profile import Profile
from riskmin._spaces.gram.row_scorer import Expansion
from riskmin.kernels._radial import Radial


class RadialForm(NamedTuple):
    """The kernel (1 + linear u + quadratic u^2) 2^u, where u is `slope` times the distance of the scaled points."""

    #: If not, the distance is the L1 norm.
    euclidean: bool
    slope: float
    linear: float
    quadratic: float


class DistanceEvaluator(DenseEvaluator):
    """An evaluator of a Laplacian or Matérn kernel of one width, on the points `X[order]`."""

    def __init__(self, kernel: Radial, X: Matrix, order: Indices) -> None:
        rate = float(kernel._rate) ** (1 / kernel._power) / math.log(2)
        scale = float(exact_scale(rate))
        centre = median_row(X, order)
        squared_norms, _ = row_statistics(X, order, centre, scale)
        super().__init__(Profile(gaussian=True, scale=scale), X, order, centre, squared_norms)
        self.ns_per_value = 1.2 + X.shape[1] / 14
        self.has_float32 = bool(squared_norms.max() < 1e10)

        assert kernel._polynomial is not None
        _, linear, quadratic = kernel._polynomial
        self.form = RadialForm(
            euclidean=kernel._power == 2,
            slope=-rate / scale,
            linear=-linear * math.log(2),
            quadratic=quadratic * math.log(2) ** 2,
        )
        # The tiles reach `finish_tile` as exponents or, with a polynomial factor, as finished kernel values.
        self._tile_profile = self.profile._replace(gaussian=not linear, degree=1)
        self._origin = np.zeros(X.shape[1])

    def row_cache_limit(self) -> int:
        return 0  # a `RowCache` would compute the Gaussian's values

    def row_scorer(self, expansion: Expansion) -> None:
        return None

    def _sweep(
        self, task: ParallelTask, A: DenseOperand, in_lanes: Indices, B: DenseOperand, stream: Indices, out: SweepOutput
    ) -> None:
        dtype = out.block.dtype
        scratch = self._scratch(dtype, task)
        # Float32 needs centred points. In float64, differences of the points themselves lose nothing.
        centre = self.centre if dtype == np.float32 else self._origin
        operands = A.points(dtype), in_lanes, B.points(dtype), stream
        _sweep(task, self._tile_profile, self.form, centre, *operands, scratch, out)


@jit
def _sweep(
    task: ParallelTask,
    profile: Profile,
    form: RadialForm,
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
    step = width(tile, 2)
    stride = width(tile, TILE_REGISTERS)
    strip = B.strip if len(B.strip) else strip
    for start in range(0, len(stream), len(starts)):
        n_streamed = min(len(starts), len(stream) - start)
        prepare_strip(B, stream, start, n_streamed, centre, profile.scale, strip, starts)
        for left in range(0, len(in_lanes), stride):
            n_lanes = min(stride, len(in_lanes) - left)
            n_padded = n_lanes + -n_lanes % width(tile, 4)
            pack_panels(A, in_lanes, left, n_padded, centre, profile.scale, panels)
            for top in range(0, n_streamed, TILE_LINES):
                n_lines = min(TILE_LINES, n_streamed - top)
                _micro_kernel(form, strip, starts, top, n_lines, panels, n_padded // step, tile)
                if form.euclidean:
                    _apply_form(form, n_lines, n_padded, tile)
                finish_tile(profile, tile, start + top, n_lines, left, n_lanes, out)
            flush_sums(left, n_lanes, out.sums, out.products)


@helper
def _micro_kernel(
    form: RadialForm, strip: Array, starts: Indices, top: int, n_lines: int, panels: Array, n_panels: int, tile: Array
) -> None:
    """Fill the tile, three lines at a time, with squared Euclidean distances or with `slope` times L1 distances."""
    depth = strip.shape[1]
    step = width(tile, 2)
    stride = width(tile, TILE_REGISTERS)
    slope = fill(tile, form.slope, 2)
    for i in range(0, n_lines, 3):
        line0 = item(starts, top + i)
        line1 = item(starts, top + i + 1)
        line2 = item(starts, top + i + 2)
        for panel in range(n_panels):
            sum0 = sum1 = sum2 = fill(tile, 0.0, 2)
            if form.euclidean:
                for k in range(1, depth):
                    feature = load(panels, (panel * depth + k) * step, 2)
                    difference0 = feature - item(strip, line0 + k)
                    difference1 = feature - item(strip, line1 + k)
                    difference2 = feature - item(strip, line2 + k)
                    sum0 = fma(difference0, difference0, sum0)
                    sum1 = fma(difference1, difference1, sum1)
                    sum2 = fma(difference2, difference2, sum2)
            else:
                for k in range(1, depth):
                    feature = load(panels, (panel * depth + k) * step, 2)
                    sum0 = fma(absolute(feature - item(strip, line0 + k)), slope, sum0)
                    sum1 = fma(absolute(feature - item(strip, line1 + k)), slope, sum1)
                    sum2 = fma(absolute(feature - item(strip, line2 + k)), slope, sum2)
            corner = i * stride + panel * step
            store(tile, corner, sum0)
            store(tile, corner + stride, sum1)
            store(tile, corner + 2 * stride, sum2)


@helper
def _apply_form(form: RadialForm, n_lines: int, n_lanes: int, tile: Array) -> None:
    """Turn a tile of squared distances into exponents u or, with a polynomial factor, into kernel values."""
    stride = width(tile, TILE_REGISTERS)
    for i in range(n_lines):
        for position in range(i * stride, i * stride + n_lanes, width(tile, 4)):
            u: Any = maximum(sqrt(load(tile, position, 4)) * form.slope, -1e4)
            if form.linear:
                u = exp2(u) * ((u * form.quadratic + form.linear) * u + 1.0)
            store(tile, position, u)
