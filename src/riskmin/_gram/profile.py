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
from riskmin._runtime.simd import exp2, fill, fma, item, lanes, load, store, total, width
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


class Sink(NamedTuple):
    """Where kernel values go. The arrays that are not wanted are empty.

    `products` gets K @ coefficients.T added, `column_products` gets row_coefficients @ K added, and `block`
    gets K itself. Whatever is indexed by column, except `block`, is `padded`.
    """

    coefficients: Array
    products: Matrix
    row_coefficients: Array
    column_products: Array
    block: Array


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
def finish(profile: Profile, tile: Array, rows: int, columns: int, top: int, left: int, sink: Sink) -> None:
    """Turn the arguments in `tile` into kernel values, and pass them on as K[top:, left:]."""
    step, coefficients, block = width(tile, 4), sink.coefficients, sink.block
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
            sink.products[top + i, output] += total(sums)
        if len(sink.row_coefficients):
            factor, target = item(sink.row_coefficients, top + i), sink.column_products
            for j in range(0, columns, step):
                store(target, left + j, fma(factor, load(tile, start + j, 4), load(target, left + j, 4)))
        if len(block):
            whole = columns - columns % width(tile, 2)
            for j in range(0, whole, width(tile, 2)):
                store(block, (top + i) * block.shape[1] + left + j, load(tile, start + j, 2))
            for j in range(whole, columns):
                block[top + i, left + j] = item(tile, start + j)
