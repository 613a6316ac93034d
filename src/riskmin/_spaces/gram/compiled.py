"""What the compiled evaluators of dense and sparse rows share."""

import copy
import threading
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import aligned, item, lanes, put
from riskmin._runtime.tasks import SINGLE_TASK, ParallelTask, own_range
from riskmin._runtime.types import Array, Indices, Matrix, RealMatrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram.epilogue import TILE_LINES, TILE_REGISTERS, SweepOutput
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.profile import Profile

# The most rows in a band of a triangle. Each band computes a little of the other side.
_TRIANGLE_BAND_ROWS = 3 * TILE_LINES
# The side of the squares that are transposed at a time, and the time for one entry.
_MIRROR_SIDE = 16
_MIRROR_NS = 1.0

# For each precision, the output of a sweep of which nothing is wanted.
_NO_OUTPUT = {
    np.dtype(dtype): SweepOutput(
        coefficients=np.empty((0, 0), dtype),
        sums=np.empty((0, 0)),
        products=np.empty((0, 0)),
        lane_coefficients=np.empty(0, dtype),
        stream_products=np.empty(0, dtype),
        block=np.empty((0, 0), dtype),
    )
    for dtype in (np.float32, np.float64)
}


class CompiledEvaluator(KernelEvaluator):
    """An evaluator of a kernel with a `Profile`, whose tiles never leave the CPU's cache.

    One compiled sweep gathers points, takes dot products, applies the kernel and multiplies by the
    coefficients. A row's product does not depend on the other rows in the call.

    The rows and the columns are each an *operand*, in whatever form the subclass sweeps. A dot product has at most
    `dot_length` terms.
    """

    def __init__(self, profile: Profile, operand: Any, squared_norms: Vector, dot_length: int) -> None:
        self.profile = profile
        self.squared_norms = squared_norms
        self.has_float32 = profile.fits_float32(squared_norms)
        self.positive_definite = profile.positive_definite
        self.has_error_bound = self.has_float32 and self.positive_definite
        self._dot_length = dot_length
        self._rows = self._columns = operand
        self._thread_local = threading.local()

    @abstractmethod
    def _operand(self, queries: Rows) -> Any:
        """Put queries into the form that `_sweep` takes."""

    @abstractmethod
    def _allocate(self, dtype: np.dtype[Any], n_threads: int) -> tuple[Array, ...]:
        """Allocate the working memory of sweeps. Each array's first axis is for the threads."""

    @abstractmethod
    def _sweep(self, task: ParallelTask, A: Any, in_lanes: Indices, B: Any, stream: Indices, out: SweepOutput) -> None:
        """Evaluate the kernel between the points `in_lanes` of the operand A and the points `stream` of B."""

    def _scratch(self, dtype: np.dtype[Any], task: ParallelTask) -> Any:
        """The working memory of the calling thread and its helpers, for one precision."""
        buffers = vars(self._thread_local)
        if dtype.char not in buffers or len(buffers[dtype.char][0]) < task.n_threads:
            buffers[dtype.char] = self._allocate(dtype, task.n_threads)
        return buffers[dtype.char]

    @property
    def compiled(self) -> Self:
        return self

    def against(self, queries: Rows) -> KernelEvaluator:
        evaluator = copy.copy(self)
        evaluator._rows = self._operand(queries)
        evaluator._thread_local = threading.local()
        return evaluator

    def fill(self, rows: Indices, columns: Indices, out: Array, workers: Workers | None = None) -> None:
        # Each task packs the columns again, which takes as long as a tile's worth of rows.
        task = self._tasks(workers, out.size, out.dtype, max_tasks=len(rows) // TILE_LINES)
        self._sweep(task, self._columns, columns, self._rows, rows, _NO_OUTPUT[out.dtype]._replace(block=out))

    def fill_symmetric(self, points: Indices, out: Array, workers: Workers) -> None:
        """Write K[points, points] from its lower triangle. If `out` has fewer rows, the last columns are padding."""
        n_rows = len(out)
        task = self._tasks(workers, out.size // 2, out.dtype, max_tasks=n_rows // TILE_LINES)
        task = task._replace(n_tasks=max(task.n_tasks, n_rows // _TRIANGLE_BAND_ROWS))
        output = _NO_OUTPUT[out.dtype]._replace(block=out, is_triangle=True)
        self._sweep(task, self._columns, points, self._rows, points[:n_rows], output)
        _mirror(workers.tasks(_MIRROR_NS * out.size / 2, n_rows // _MIRROR_SIDE), out)

    def multiply(
        self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix, workers: Workers | None = None
    ) -> None:
        dtype = coefficients.dtype
        tile_width = lanes(dtype, TILE_REGISTERS)
        task = self._tasks(workers, len(rows) * len(columns), dtype, max_tasks=-(-len(rows) // tile_width))
        shape = (task.n_threads * len(coefficients), tile_width)
        sums = np.empty(shape) if task.n_threads == 1 else aligned(shape, np.float64)  # Threads share no cache line.
        sums.fill(0.0)
        output = _NO_OUTPUT[dtype]._replace(coefficients=np.ascontiguousarray(coefficients), sums=sums, products=out)
        self._sweep(task, self._rows, rows, self._columns, columns, output)

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        tile_width = lanes(np.float64, TILE_REGISTERS)
        output = SweepOutput(
            coefficients=right[None, :],
            sums=np.zeros((1, tile_width)),
            products=np.zeros((len(rows), 1)),
            lane_coefficients=np.append(left, np.zeros(tile_width)),
            stream_products=np.zeros(len(columns)),
            block=np.empty((0, 0)),
        )
        self._sweep(SINGLE_TASK, self._rows, rows, self._columns, columns, output)
        return output.products[:, 0], output.stream_products

    def diagonal(self, points: Indices) -> Vector:
        return self.profile.diagonal(self.squared_norms[points])

    def float32_error_bound(self, points: Indices) -> Vector:
        return self.profile.float32_error_bound(self.squared_norms[points], self._dot_length, TILE_LINES)

    def _tasks(self, workers: Workers | None, n_values: int, dtype: np.dtype[Any], max_tasks: int) -> ParallelTask:
        if workers is None:
            return SINGLE_TASK
        return workers.tasks(self.ns_per_value * n_values * dtype.itemsize / 8, max_tasks)


@jit
def _mirror(task: ParallelTask, block: RealMatrix) -> None:
    """Copy the lower triangle to the upper. Each column past the square gets the values of its last."""
    n_rows, stride = block.shape
    start, stop = own_range(task, n_rows, _MIRROR_SIDE)
    for top in range(start, stop, _MIRROR_SIDE):
        for left in range(top, stride, _MIRROR_SIDE):
            for i in range(top, min(top + _MIRROR_SIDE, stop)):
                for j in range(max(left, i + 1), min(left + _MIRROR_SIDE, stride)):
                    put(block, i * stride + j, item(block, min(j, n_rows - 1) * stride + i))
