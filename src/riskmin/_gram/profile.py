"""The last step of the compiled kernels: from dot products to kernel values, and on to their destination.

Both compiled families are a function of one *argument*, u . v + offset(u) + offset(v), where u and v are
the scaled points:

    Gaussian      2 ^ argument         with offset(u) = -|u|^2 / 2
    polynomial    argument ^ degree    with offset(u) = coef0 / 2
"""

import math
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.simd import exp2, fill, fma, lanes, load, store, total, width
from riskmin._typing import Array, Matrix, Vector
from riskmin.kernels import Gaussian, Polynomial

# Tiles and coefficients are padded to a multiple of this many registers.
PANEL = 8

# The Gaussian argument is a difference of terms as large as the offsets. Up to this size, that costs a
# few bits. Past it, values that matter are computed again from the points' differences.
FAR = 64.0


class Profile(NamedTuple):
    gaussian: bool
    scale: float
    offset: float
    degree: int

    @classmethod
    def of(cls, kernel: Gaussian | Polynomial) -> "Profile":
        if isinstance(kernel, Gaussian):
            return cls(True, math.sqrt(2 * kernel.gamma / math.log(2)), 0.0, 0)
        return cls(False, math.sqrt(kernel.gamma), kernel.coef0 / 2, int(kernel.degree))

    def diagonal(self, squared_norms: Vector) -> Vector:
        """k(x, x), from the squared norms of the scaled points."""
        if self.gaussian:
            return np.ones_like(squared_norms)
        with np.errstate(over="ignore"):
            return (squared_norms + 2 * self.offset) ** self.degree

    def fits_float32(self, squared_norms: Vector) -> bool:
        largest = squared_norms.max(initial=0.0)
        if self.gaussian:
            return bool(largest < 1e30)
        return bool(1e-12 < self._replace(offset=abs(self.offset)).diagonal(largest) < 1e18)


def padded(coefficients: Array) -> Array:
    """The coefficients, with zeros up to a whole number of panels."""
    outputs, count = coefficients.shape
    result = np.zeros((outputs, count + -count % lanes(coefficients.dtype, PANEL)), coefficients.dtype)
    result[:, :count] = coefficients
    return result


@helper
def repair_threshold(offset: float, features: int, tile: Array) -> float:
    """For a far row: the argument below which the rounding error in the kernel value is negligible."""
    unit = 2.0**-23 if tile.itemsize == 4 else 2.0**-52
    return 8.0 * (features + 4) * unit * offset - math.log2(-offset)


@helper
def finish(
    profile: Profile,
    tile: Array,
    shape: tuple[int, int],
    corner: tuple[int, int],
    coefficients: Array,
    products: Matrix,
    block: Array,
) -> None:
    """Turn the arguments in `tile` into kernel values, which belong at `corner` of the whole matrix.

    If there are `coefficients`, the values times those are added to `products`. If not, the values
    are copied to `block`.
    """
    (rows, columns), (top, left) = shape, corner
    step = width(tile, 4)
    for i in range(rows):
        start = i * tile.shape[1]
        if profile.gaussian:
            for at in range(start, start + columns, step):
                store(tile, at, exp2(load(tile, at, 4)))
        else:
            for at in range(start, start + columns, step):
                argument, power = load(tile, at, 4), fill(tile, 1.0, 4)
                for _ in range(profile.degree):
                    power = power * argument
                store(tile, at, power)

        for output in range(len(coefficients)):
            first = output * coefficients.shape[1] + left
            sums = fill(tile, 0.0, 4)
            for j in range(0, columns, step):
                sums = fma(load(tile, start + j, 4), load(coefficients, first + j, 4), sums)
            products[top + i, output] += total(sums)
        if len(coefficients) == 0:
            target = block[top + i, left:]
            for j in range(columns):
                target[j] = tile[i, j]
