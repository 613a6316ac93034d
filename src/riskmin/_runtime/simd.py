"""Explicit vector arithmetic for compiled code.

A `SimdVector` is a run of float32, float64 or int32 lanes that fills a whole number of vector registers. Such vectors
support `+ - * /` with each other and with scalars, and the functions below. LLVM maps them to whatever the CPU
has, so the code is portable. Nothing is reordered: a lane's result does not depend on its neighbours or its position.

`load` and `store` address a C-contiguous array by flat position and do not check bounds.
The code of these primitives is generated in `compiler/intrinsics.py`.
"""

import functools
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.jit import jit, primitive
from riskmin._runtime.native import cpu
from riskmin._runtime.types import Array, ArrayOf

REGISTER_BYTES = cpu.level.register_bytes

_CACHE_LINE = 64


@functools.cache
def lanes(dtype: Any, registers: int) -> int:
    """The number of values in a vector."""
    return registers * REGISTER_BYTES // np.dtype(dtype).itemsize


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line: a load across two lines costs double."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, _misalignment(raw))


@jit(nogil=False)
def _misalignment(raw: Annotated[Array, ArrayOf(np.uint8)]) -> int:
    return int(-np.intp(raw.ctypes.data) % _CACHE_LINE)  # From Python, asking for an address takes microseconds.


@primitive
def load(array: Array, position: Any, registers: int) -> Any:
    """The vector that starts at `array.flat[position]`. `registers` must be a constant."""


@primitive
def item(array: Array, position: Any) -> Any:
    """`array.flat[position]`, without the test for a negative position."""


@primitive
def put(array: Array, position: Any, value: Any) -> None:
    """`array.flat[position] = value`, without the test for a negative position."""


@primitive
def lowest_bit(bits: Any) -> Any:
    """The position of the lowest 1 in an integer that is not 0."""


@primitive
def prefetch(array: Array, position: Any) -> None:
    """Start fetching the cache line of `array.flat[position]`, without waiting for it."""


@primitive
def store(array: Array, position: Any, vector: Any) -> None:
    """Write a vector from `array.flat[position]` on."""


@primitive
def accumulate(array: Array, position: Any, vector: Any) -> None:
    """Add a vector of either precision to a float64 array, from `array.flat[position]` on."""


@primitive
def fill(array: Array, value: Any, registers: int) -> Any:
    """A vector of `array`'s precision with `value` in every lane."""


@primitive
def width(array: Array, registers: int) -> Any:
    """The number of `lanes`, as a constant in compiled code."""


@primitive
def ramp(vector: Any) -> Any:
    """The lane numbers 0, 1, 2, ... in a vector of the same kind."""


@primitive
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it. If c is a scalar, all three must have its type."""


@primitive
def add_products(a: Any, b: Any, c: Any) -> Any:
    """A step of a dot product. It is `fma` on floats. An int32 lane holds two int16, and gets both their products."""


@primitive
def convert(array: Array, position: Any, like: Any) -> Any:
    """The integers from `array.flat[position]` on, as a vector of floats of the same kind as `like`."""


@primitive
def absolute(vector: Any) -> Any:
    """The absolute value of each lane."""


@primitive
def sqrt(vector: Any) -> Any:
    """The square root of each lane."""


@primitive
def rint(vector: Any) -> Any:
    """Each lane rounded to the nearest whole number, with ties to even."""


@primitive
def rough_reciprocal(vector: Any) -> Any:
    """1 / x to within 5%, for normal x > 0: the bits of x are nearly its logarithm. A division takes far longer."""


@primitive
def product_error(a: Any, b: Any) -> Any:
    """The exact rounding error of a * b, for vectors or for two float64 scalars."""


@primitive
def if_greater(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest."""


@primitive
def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""


@primitive
def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""


@primitive
def total(vector: Any) -> Any:
    """The sum of the lanes."""


@primitive
def largest(vector: Any) -> Any:
    """The largest lane."""


@primitive
def exp2(vector: Any) -> Any:
    """2^x to about one unit in the last place, for x up to 100.

    Very negative x and NaN give 0 in float64. In float32 they give 2^-60, which saves a tenth of the time.
    """


@primitive
def tanh(vector: Any) -> Any:
    """The hyperbolic tangent to a few units in the last place, from t = exp(-2 |x|) - 1, which is found directly."""
