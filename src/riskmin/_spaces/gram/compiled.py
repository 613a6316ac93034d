"""What the compiled evaluators of dense and sparse rows share."""

import copy
import threading
from abc import abstractmethod
from typing import Any

import numpy as np

from riskmin._runtime.simd import lanes
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._spaces.gram.epilogue import TILE_LINES, TILE_REGISTERS, SweepOutput
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.profile import Profile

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
    def _allocate(self, dtype: np.dtype[Any]) -> tuple[Array, ...]:
        """Allocate the working memory of one thread's sweeps."""

    @abstractmethod
    def _sweep(self, A: Any, in_lanes: Indices, B: Any, stream: Indices, out: SweepOutput) -> None:
        """Evaluate the kernel between the points `in_lanes` of the operand A and the points `stream` of B."""

    def _scratch(self, dtype: np.dtype[Any]) -> Any:
        """The calling thread's working memory, for one precision."""
        buffers = vars(self._thread_local)
        if dtype.char not in buffers:
            buffers[dtype.char] = self._allocate(dtype)
        return buffers[dtype.char]

    def against(self, queries: Rows) -> KernelEvaluator:
        evaluator = copy.copy(self)
        evaluator._rows = self._operand(queries)
        evaluator._thread_local = threading.local()
        return evaluator

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._sweep(self._columns, columns, self._rows, rows, _NO_OUTPUT[out.dtype]._replace(block=out))

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        output = _NO_OUTPUT[coefficients.dtype]._replace(
            coefficients=np.ascontiguousarray(coefficients),
            sums=np.zeros((len(coefficients), lanes(coefficients.dtype, TILE_REGISTERS))),
            products=out,
        )
        self._sweep(self._rows, rows, self._columns, columns, output)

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
        self._sweep(self._rows, rows, self._columns, columns, output)
        return output.products[:, 0], output.stream_products

    def diagonal(self, points: Indices) -> Vector:
        return self.profile.diagonal(self.squared_norms[points])

    def float32_error_bound(self, points: Indices) -> Vector:
        return self.profile.float32_error_bound(self.squared_norms[points], self._dot_length, TILE_LINES)
