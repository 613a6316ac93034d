"""Whole columns of a kernel matrix, computed once and kept in float32, for compiled code to read."""

from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import aligned, fill, fma, lanes, load, prefetch, store, total, width
from riskmin._runtime.tasks import ParallelTask, own_range
from riskmin._runtime.types import Array, Float32, Indices, RealMatrix, RealVector, Vector

#: Columns are added in multiples of this number, which fills one SIMD vector.
COLUMN_MULTIPLE = lanes(np.float32, 4)
# The rows by which prefetching leads reading.
_PREFETCH_ROWS = 6


class ColumnCache(NamedTuple):
    """Room for `len(columns)` columns, which are added a chunk at a time. The caller counts how many are in use."""

    n_rows: int
    #: The point whose column is in each slot.
    columns: Indices
    #: The chunk that starts at slot p ends at slot `chunk_ends[p]`.
    chunk_ends: Indices
    #: The chunks, one after another, each a C-ordered matrix of its own.
    values: Float32[RealVector]
    #: K[columns, columns], in the top left corner.
    square: Float32[RealMatrix]

    @classmethod
    def empty(cls, n_rows: int, capacity: int) -> Self:
        return cls(
            n_rows=n_rows,
            columns=np.empty(capacity, np.intp),
            chunk_ends=np.empty(capacity, np.intp),
            values=aligned((n_rows * capacity,), np.float32),
            square=aligned((capacity, capacity), np.float32),
        )

    def add_chunk(self, start: int, stop: int) -> Array:
        """Return the matrix to which the values of `columns[start:stop]` must be written."""
        self.chunk_ends[start] = stop
        return self.values[self.n_rows * start : self.n_rows * stop].reshape(self.n_rows, -1)


@helper
def extend_square(cache: ColumnCache, n_old: int, n_columns: int) -> None:
    """Extend `cache.square` from the first `n_old` columns to the first `n_columns`."""
    stride = len(cache.square)
    start = 0
    while start < n_columns:
        chunk_width = cache.chunk_ends[start] - start
        first_missing_row = n_old if start < n_old else 0
        for i in range(first_missing_row, n_columns):
            first = cache.n_rows * start + cache.columns[i] * chunk_width
            for j in range(0, chunk_width, width(cache.values, 4)):
                store(cache.square, i * stride + start + j, load(cache.values, first + j, 4))
        start += chunk_width


@jit
def multiply_columns(
    task: ParallelTask, cache: ColumnCache, coefficients: Float32[RealVector], scale: float, out: Vector
) -> None:
    """Write scale * K[:, columns] @ coefficients to `out`, for as many columns as have a coefficient."""
    step = width(cache.values, 4)
    top, bottom = own_range(task, len(out), 1)
    for i in range(top, bottom):
        sums = fill(cache.values, 0.0, 4)
        start = 0
        while start < len(coefficients):
            chunk_width = cache.chunk_ends[start] - start
            for j in range(0, chunk_width, step):
                position = cache.n_rows * start + i * chunk_width + j
                for k in range(0, step, 16):  # the chunks are too many streams for the CPU to follow
                    prefetch(cache.values, position + _PREFETCH_ROWS * chunk_width + k)
                sums = fma(load(cache.values, position, 4), load(coefficients, start + j, 4), sums)
            start += chunk_width
        out[i] = scale * total(sums)
