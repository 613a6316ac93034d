"""The interface between a kernel's arithmetic and everything that uses it."""

from abc import ABC, abstractmethod

import numpy as np

from riskmin._typing import Array, Indices, Matrix, Rows, Vector

# The side of a tile that is held in memory: it should stay in the L2 cache.
TILE = 256


class Source(ABC):
    """Evaluates k(row, column) for numbered points, in the calling thread.

    The columns are the points that it was bound to. So are the rows, unless it came from `against`.
    Each method may be called from several threads at once.
    """

    #: Roughly the nanoseconds that one float64 value takes. It sizes tasks and working sets.
    cost: float
    #: Whether float32 values are cheaper than float64 ones, and in range.
    has_float32 = False
    positive_definite: bool

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        """Write K[rows, columns] to `out`, in its precision."""

    @abstractmethod
    def diagonal(self, points: Indices) -> Vector:
        """k(x, x) for some of the bound points."""

    @abstractmethod
    def against(self, queries: Rows) -> "Source":
        """A source with the same columns, whose rows are `queries`."""

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        """Add K[rows, columns] @ coefficients.T to `out`, working in the coefficients' precision."""
        for i in range(0, len(rows), TILE):
            for j in range(0, len(columns), TILE):
                some_rows, some_columns = rows[i : i + TILE], columns[j : j + TILE]
                tile = np.empty((len(some_rows), len(some_columns)), coefficients.dtype)
                self.fill(some_rows, some_columns, tile)
                out[i : i + TILE] += tile @ coefficients[:, j : j + TILE].T

    def product_cost(self, rows: int, columns: int) -> float:
        """Roughly the nanoseconds that `multiply` takes."""
        return self.cost * rows * columns
