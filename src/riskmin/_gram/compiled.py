"""What the two compiled sources share."""

from abc import abstractmethod

import numpy as np

from riskmin._gram.profile import Profile, Sink, padded
from riskmin._gram.source import Source
from riskmin._typing import Array, Indices, Matrix, Vector

_NOWHERE = {
    np.dtype(kind): Sink(
        np.empty((0, 0), kind), np.empty((0, 0)), np.empty(0, kind), np.empty(0, kind), np.empty((0, 0), kind)
    )
    for kind in (np.float32, np.float64)
}


class CompiledSource(Source):
    """A Gaussian or polynomial kernel whose tiles never leave the cache.

    One compiled sweep gathers points, takes dot products, applies the kernel and multiplies by the
    coefficients. A row's result does not depend on the other rows in the call.
    """

    def __init__(self, profile: Profile, squared_norms: Vector) -> None:
        self.profile = profile
        self.squared_norms = squared_norms
        self.has_float32 = profile.fits_float32(squared_norms)
        self.positive_definite = profile.offset >= 0 or profile.degree == 0

    @abstractmethod
    def _sweep(self, rows: Indices, columns: Indices, sink: Sink) -> None: ...

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._sweep(rows, columns, _NOWHERE[out.dtype]._replace(block=out))

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        sink = _NOWHERE[coefficients.dtype]._replace(coefficients=padded(coefficients), products=out)
        self._sweep(rows, columns, sink)

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        coefficients, by_row = padded(right[None, :]), np.zeros((len(rows), 1))
        by_column = np.zeros(coefficients.shape[1])
        self._sweep(rows, columns, Sink(coefficients, by_row, left, by_column, np.empty((0, 0))))
        return by_row[:, 0], by_column[: len(columns)]

    def diagonal(self, points: Indices) -> Vector:
        return self.profile.diagonal(self.squared_norms[points])
