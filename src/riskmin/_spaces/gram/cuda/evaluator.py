"""The evaluator whose kernel values are computed on a GPU."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.cuda import Gpu
from riskmin._runtime.types import Array, IndexMatrix, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._spaces.gram.compiled import CompiledEvaluator
from riskmin._spaces.gram.cuda.tiles import GPU_TILE, ROWS_PER_COLUMN_SUM, Formula, PackedPoints, ResidentPoints, Tiles
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.row_cache import PointSet

# The CPU does float64 work that would take it less than a round trip to the GPU.
_ROUND_TRIP_NS = 1e5
# The time to bring one value of a block to the CPU's memory.
_TRANSFER_NS = 1.0
# A launch is bounded, so that Ctrl-C is prompt even on a GPU whose float64 is a sixtieth as fast as an H100's.
_MAX_LAUNCH_NS = 5e6
# These bound the GPU's memory for a block, and for the partial sums of a product's two directions, to about 64 MB each.
_MAX_BLOCK_VALUES = 2**23
_MAX_TWO_WAY_VALUES = 2**23 * ROWS_PER_COLUMN_SUM
# A product's columns are divided into spans, so that a launch has about so many blocks of threads, of bounded length.
_BLOCKS_PER_LAUNCH = 2048
_MAX_SPAN_TILES = 32
_MIN_BAND_ROWS = 16 * GPU_TILE

# A dot product of split float16 features errs like a float32 one with so many more terms.
_SPLITTING_TERMS = 144
# The terms that the tensor cores add at a time, and those of a float32 sum in a product.
_TERMS_PER_STEP = 16
_SUM_LENGTH = 18


class ResidentKernel(NamedTuple):
    """A kernel in one precision, for a solver that keeps its own arrays on the GPU."""

    gpu: Gpu
    tiles: Tiles
    points: PackedPoints


class CudaEvaluator(KernelEvaluator):
    """An evaluator on the points `X[order]`, beside a `host` on the same points, which does what is too small to send.

    `arrange` brings queries to the columns of X.
    """

    is_on_gpu = True
    has_resident_form = True
    ns_per_value = _TRANSFER_NS

    def __init__(
        self,
        gpu: Gpu,
        host: CompiledEvaluator,
        formula: Formula,
        X: Rows,
        order: Indices,
        arrange: Callable[[Rows], Rows] = lambda queries: queries,
    ) -> None:
        self.positive_definite = host.positive_definite
        self.has_float32 = host.has_float32
        self.has_error_bound = host.has_error_bound
        self._gpu = gpu
        self._host: Any = host
        self._formula = formula
        self._arrange = arrange
        self._tiles_by_dtype: dict[np.dtype, Tiles] = {}
        self._rows = self._columns = ResidentPoints(gpu, X, order)

    def against(self, queries: Rows) -> KernelEvaluator:
        evaluator = copy.copy(self)
        evaluator._host = self._host.against(queries)
        evaluator._rows = ResidentPoints(self._gpu, self._arrange(queries), np.arange(queries.shape[0]))
        return evaluator

    def diagonal(self, points: Indices) -> Vector:
        return self._host.diagonal(points)

    def row_cache_limit(self) -> int:
        return self._host.row_cache_limit()

    def point_set(self, points: Indices, dtype: type) -> PointSet:
        return self._host.point_set(points, dtype)

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        return self._formula.ns_per_value * n_rows * n_columns

    def float32_error_bound(self, points: Indices) -> Vector:
        n_features = len(self._formula.centre)
        dot_length = n_features if self._formula.radial else _SPLITTING_TERMS + n_features // _TERMS_PER_STEP
        return self._host.profile.float32_error_bound(self._host.squared_norms[points], dot_length, _SUM_LENGTH)

    def resident(self) -> ResidentKernel:
        tiles = self._tiles_for(np.float32)
        return ResidentKernel(self._gpu, tiles, self._columns.packed(tiles))

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        if self._is_for_host(out.size, out.dtype):
            self._host.fill(rows, columns, out)
            return
        gpu = self._gpu
        tiles = self._tiles_for(out.dtype)
        row_points = self._rows.packed(tiles)
        column_points = self._columns.packed(tiles)
        max_values = min(_MAX_BLOCK_VALUES, int(_MAX_LAUNCH_NS / self._formula.ns_per_value))
        height = min(max(max_values // max(len(columns), 1), 1), len(rows))
        with gpu.stream():
            chosen_columns = column_points.take(gpu.upload(columns, np.int32))
            chosen_rows = gpu.upload(rows, np.int32)
            values = gpu.empty((height, len(columns)), out.dtype)
            for top in range(0, len(rows), height):
                checkpoint()
                band = row_points.take(chosen_rows[top : top + height])
                tiles.fill(band, chosen_columns, values)
                gpu.read(values[: band.size], out[top : top + height])

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        if self._is_for_host(len(rows) * len(columns), coefficients.dtype):
            self._host.multiply(rows, columns, coefficients, out)
            return
        step = self._tiles_for(coefficients.dtype).max_outputs
        for first in range(0, len(coefficients), step):
            out[:, first : first + step] += self._products(rows, columns, coefficients[first : first + step], None)[0]

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        if self._is_for_host(len(rows) * len(columns), np.float64):
            return self._host.multiply_both_ways(rows, columns, left, right)
        by_row, by_column = self._products(rows, columns, right[None, :], left)
        return by_row[:, 0], by_column

    def summed_blocks(self, rows: IndexMatrix, factors: Matrix, columns: Indices) -> Matrix:
        gpu = self._gpu
        tiles = self._tiles_for(np.float64)
        row_points = self._rows.packed(tiles)
        column_points = self._columns.packed(tiles)
        with gpu.stream():
            chosen_columns = column_points.take(gpu.upload(columns, np.int32))
            chosen_rows = gpu.upload(rows, np.int32)
            own_factors = gpu.upload(factors, np.float64)
            values = gpu.empty((rows.shape[1], len(columns)), np.float64)
            sums = gpu.zeros(values.shape, np.float64)
            for k in range(len(rows)):
                checkpoint()
                tiles.fill(row_points.take(chosen_rows[k]), chosen_columns, values)
                tiles.add_scaled_rows(values, own_factors[k], sums)
            return gpu.download(sums)

    def _is_for_host(self, n_values: int, dtype: DTypeLike) -> bool:
        """Float32 work is never the host's, which would first have to pack all the points."""
        return not n_values or (dtype == np.float64 and n_values * self._host.ns_per_value < _ROUND_TRIP_NS)

    def _tiles_for(self, dtype: DTypeLike) -> Tiles:
        dtype = np.dtype(dtype)
        if dtype not in self._tiles_by_dtype:
            with self._gpu.stream():
                self._tiles_by_dtype[dtype] = Tiles(self._gpu, self._formula, dtype)
        return self._tiles_by_dtype[dtype]

    def _products(
        self, rows: Indices, columns: Indices, coefficients: Array, row_coefficients: Vector | None
    ) -> tuple[Matrix, Vector]:
        """K[rows, columns] @ coefficients.T, and row_coefficients @ K[rows, columns] if there are any."""
        gpu = self._gpu
        tiles = self._tiles_for(coefficients.dtype)
        row_points = self._rows.packed(tiles)
        column_points = self._columns.packed(tiles)
        n_outputs = len(coefficients)
        is_two_way = row_coefficients is not None
        height, width, span = self._launch_shape(len(rows), len(columns), n_outputs, is_two_way)
        n_spans = -(-width // span)

        with gpu.stream():
            chosen_rows = gpu.upload(rows, np.int32)
            by_row = gpu.zeros((len(rows), n_outputs), np.float64)
            if row_coefficients is not None:
                left_factors = gpu.upload(row_coefficients, np.float64)
                by_column = gpu.zeros(len(columns), np.float64)
                column_sums = gpu.empty((_whole_tiles(height) // ROWS_PER_COLUMN_SUM, width), np.float64)

            for left in range(0, len(columns), width):
                chunk = column_points.take(gpu.upload(columns[left : left + width], np.int32))
                factors = gpu.upload(coefficients[:, left : left + width], tiles.dtype)
                for top in range(0, len(rows), height):
                    if top or left:
                        gpu.wait()
                        checkpoint()
                    band = row_points.take(chosen_rows[top : top + height])
                    own_sums = by_row[top : top + height]
                    sums = own_sums if n_spans == 1 else gpu.zeros((n_spans, band.size, n_outputs), np.float64)
                    transposed = (left_factors[top : top + height], column_sums) if is_two_way else None
                    tiles.multiply(band, chunk, factors, sums, span=span, transposed=transposed)
                    if n_spans > 1:
                        tiles.add_rows(sums, n_spans, own_sums)
                    if is_two_way:
                        n_sums = -(-band.size // ROWS_PER_COLUMN_SUM)
                        tiles.add_rows(column_sums, n_sums, by_column[left : left + width])
            return gpu.download(by_row), gpu.download(by_column) if is_two_way else np.empty(0)

    def _launch_shape(self, n_rows: int, n_columns: int, n_outputs: int, is_two_way: bool) -> tuple[int, int, int]:
        """The rows and the columns of one launch, and the span of columns for each block of threads."""
        n_values = int(_MAX_LAUNCH_NS / self._formula.ns_per_value / (1 + (n_outputs - 1) / 8))
        if is_two_way:
            n_values = min(n_values, _MAX_TWO_WAY_VALUES)
        height = min(_whole_tiles(max(n_values // n_columns, _MIN_BAND_ROWS)), n_rows)
        width = min(_whole_tiles(max(n_values // _whole_tiles(height), 1)), n_columns)
        n_tiles = _whole_tiles(height) * _whole_tiles(width) // GPU_TILE**2
        return height, width, GPU_TILE * min(max(n_tiles // _BLOCKS_PER_LAUNCH, 1), _MAX_SPAN_TILES)


def _whole_tiles(n_points: int) -> int:
    return n_points + -n_points % GPU_TILE
