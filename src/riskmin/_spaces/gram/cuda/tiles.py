"""A kernel on points in the GPU's memory. This is the Python side of `tiles.cu`, and mirrors its structures."""

import enum
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.cuda import DeviceArray, Gpu, Program, address, record
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin._runtime.workers import checkpoint
from riskmin._spaces.gram.distance import RadialForm
from riskmin._spaces.gram.profile import Profile

#: The side of a tile of kernel values.
GPU_TILE = 128
#: The rows of a tile whose products with their coefficients are summed together.
ROWS_PER_COLUMN_SUM = 32

_SOURCE = Path(__file__).with_name("tiles.cu")
_N_THREADS = 256
_UNIT_BYTES = 16
_CHUNK_UNITS = 8
_CHUNK_BYTES = GPU_TILE * _CHUNK_UNITS * _UNIT_BYTES
# The bytes of X that are copied between two looks for Ctrl-C.
_UPLOAD_BYTES = 2**26


class _Family(enum.IntEnum):
    GAUSSIAN = 0
    POLYNOMIAL = 1
    SIGMOID = 2
    EUCLIDEAN = 3
    MANHATTAN = 4


class Formula(NamedTuple):
    """A kernel on points that are measured from `centre`. With a `radial` form, the profile gives only their scale."""

    profile: Profile
    centre: Vector
    radial: RadialForm | None = None

    @property
    def family(self) -> _Family:
        if self.radial is not None:
            return _Family.EUCLIDEAN if self.radial.euclidean else _Family.MANHATTAN
        if self.profile.gaussian:
            return _Family.GAUSSIAN
        return _Family.SIGMOID if self.profile.sigmoid else _Family.POLYNOMIAL

    @property
    def ns_per_value(self) -> float:
        """Roughly the time of a float64 value inside a product, on an H100."""
        return 0.002 + len(self.centre) / (20_000 if self.radial is None else 5_000)


class Tiles:
    """The launches for one formula and precision. They are queued on the current stream."""

    def __init__(self, gpu: Gpu, formula: Formula, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self._gpu = gpu
        self._formula = formula
        itemsize = self.dtype.itemsize
        n_features = len(formula.centre)
        self._n_units = 4 * -(-n_features * itemsize // (4 * _UNIT_BYTES))
        profile = formula.profile
        _, slope, linear, quadratic = formula.radial or RadialForm(False, 0.0, 0.0, 0.0)
        constants = map(float, (profile.scale, profile.offset, slope, linear, quadratic))
        self._form = record(*constants, profile.degree, n_features, self._n_units)
        self._program: Program = gpu.program(_SOURCE, SINGLE=itemsize == 4, FAMILY=formula.family)

        self._staging_bytes = 3 * GPU_TILE * 2 * itemsize + 2 * _CHUNK_BYTES
        self._output_bytes = 2 * GPU_TILE * (8 + itemsize)
        #: The most rows of coefficients in one launch.
        self.max_outputs = (gpu.max_shared_bytes - self._staging_bytes - 2 * _CHUNK_BYTES) // self._output_bytes

    def pack(self, source: DeviceArray, source_rows: DeviceArray) -> "PackedPoints":
        """Lay out the points `source[source_rows]` for the tensor cores."""
        gpu = self._gpu
        n_points = len(source_rows)
        units = gpu.empty((n_points, self._n_units * _UNIT_BYTES), np.uint8)
        packed = PackedPoints(units, gpu.empty((n_points, 2), self.dtype), source, source_rows)
        centre = gpu.upload(self._formula.centre, np.float64)
        grid = (-(-32 * n_points // _N_THREADS),)
        self._program.launch(
            "pack", grid, _N_THREADS, self._form, packed.take(source_rows).fields, centre, units, packed.headers
        )
        return packed

    def fill(self, rows: "ChosenPoints", columns: "ChosenPoints", out: DeviceArray) -> None:
        """Write K[rows, columns] to `out`."""
        self._sweep("fill", rows, columns, GPU_TILE, 0, out)

    def multiply(
        self,
        rows: "ChosenPoints",
        columns: "ChosenPoints",
        coefficients: DeviceArray,
        sums: DeviceArray,
        *,
        span: int,
        factor: float = 1.0,
        transposed: tuple[DeviceArray, DeviceArray] | None = None,
    ) -> None:
        """Add `factor` times K[rows, columns] @ coefficients.T to `sums`, a matrix for each `span` of columns.

        `transposed` is the rows' own coefficients, and room for their products by K, a few rows to a sum.
        """
        n_outputs, stride = coefficients.shape
        row_coefficients, column_sums = transposed or (None, None)
        pointers = address(sums), address(row_coefficients), address(column_sums)
        product = record(address(coefficients), stride, n_outputs, float(factor), *pointers)
        self._sweep("multiply", rows, columns, span, n_outputs, product)

    def add_rows(self, matrix: DeviceArray, n_rows: int, out: DeviceArray) -> None:
        """Add the first rows of a float64 matrix, which are as long as `out`, to it."""
        self._program.launch("add_rows", (-(-out.size // _N_THREADS),), _N_THREADS, matrix, n_rows, out.size, out)

    def add_scaled_rows(self, values: DeviceArray, factors: DeviceArray, out: DeviceArray) -> None:
        """Add each row of a float64 matrix, times its factor, to that row of `out`."""
        grid = (-(-values.size // _N_THREADS),)
        self._program.launch("add_scaled_rows", grid, _N_THREADS, values, factors, *values.shape, out)

    def _sweep(
        self, name: str, rows: "ChosenPoints", columns: "ChosenPoints", span: int, n_outputs: int, out: Array
    ) -> None:
        other_bytes = self._staging_bytes + n_outputs * self._output_bytes
        # The rows' features stay in shared memory if they fit. In float32, two blocks share a multiprocessor.
        room = self._gpu.max_shared_bytes * self.dtype.itemsize // 8 - other_bytes
        n_chunks = -(-self._n_units // _CHUNK_UNITS)
        n_row_chunks = n_chunks if n_chunks * _CHUNK_BYTES <= room else 2
        grid = (-(-rows.size // GPU_TILE), -(-columns.size // span))
        arguments = self._form, rows.fields, columns.fields, span, n_row_chunks, out
        self._program.launch(name, grid, _N_THREADS, *arguments, shared_bytes=other_bytes + n_row_chunks * _CHUNK_BYTES)


class ChosenPoints(NamedTuple):
    """Some packed points, as a kernel takes them. It keeps the array of their numbers alive."""

    fields: Array
    size: int
    chosen: DeviceArray


class PackedPoints(NamedTuple):
    units: DeviceArray
    headers: DeviceArray
    source: DeviceArray
    source_rows: DeviceArray

    def take(self, chosen: DeviceArray, late_count: int = 0) -> ChosenPoints:
        """The points with these int32 numbers. `late_count` may be the address at which a kernel will leave fewer."""
        return ChosenPoints(record(*map(address, self), address(chosen), len(chosen), late_count), len(chosen), chosen)


class ResidentPoints:
    """The points `X[order]`, copied to the GPU as dense rows, and packed for each precision on first use."""

    def __init__(self, gpu: Gpu, X: Rows, order: Indices) -> None:
        if 2 * len(order) < X.shape[0]:
            X = X[order]
            order = np.arange(len(order))
        self._gpu = gpu
        self._lock = threading.Lock()
        self._packed: dict[np.dtype, PackedPoints] = {}
        with gpu.stream():
            self._source = gpu.empty(X.shape, np.float64)
            self._source_rows = gpu.upload(order, np.int32)
            height = max(_UPLOAD_BYTES // (8 * X.shape[1]), 1)
            for top in range(0, X.shape[0], height):
                checkpoint()
                band = X[top : top + height]
                gpu.write(band.toarray(order="C") if is_sparse(band) else band, self._source[top : top + height])

    def packed(self, tiles: Tiles) -> PackedPoints:
        with self._lock:
            if tiles.dtype not in self._packed:
                with self._gpu.stream():
                    packed = tiles.pack(self._source, self._source_rows)
                self._packed[tiles.dtype] = packed
            return self._packed[tiles.dtype]
