"""What the two compiled sources share."""

from abc import abstractmethod

import numpy as np

from riskmin._gram.profile import Profile, padded
from riskmin._gram.source import Source
from riskmin._typing import Array, Indices, Matrix, Vector

_NO_PRODUCTS = np.empty((0, 0))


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
    def _sweep(self, rows: Indices, columns: Indices, coefficients: Array, products: Matrix, block: Array) -> None:
        """See `profile.finish` for the last three arguments."""

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._sweep(rows, columns, np.empty((0, 0), out.dtype), _NO_PRODUCTS, out)

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        self._sweep(rows, columns, padded(coefficients), out, np.empty((0, 0), coefficients.dtype))

    def diagonal(self, points: Indices) -> Vector:
        return self.profile.diagonal(self.squared_norms[points])
