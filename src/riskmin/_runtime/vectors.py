"""Operations on contiguous vectors, for compiled code."""

from typing import Any

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.simd import fill, fma, load, store, total, width
from riskmin._runtime.types import Indices, Vector


@helper
def add_multiple(scale: float, x: Vector, y: Vector, start: int, stop: int) -> None:
    """y[start:stop] += scale * x[start:stop]."""
    while start + width(x, 2) <= stop:
        store(y, start, fma(scale, load(x, start, 2), load(y, start, 2)))
        start += width(x, 2)
    while start < stop:
        y[start] += scale * x[start]
        start += 1


@helper
def dot(x: Vector, y: Vector, start: int, stop: int) -> float:
    """x[start:stop] . y[start:stop]."""
    sums = fill(x, 0.0, 2)
    while start + width(x, 2) <= stop:
        sums = fma(load(x, start, 2), load(y, start, 2), sums)
        start += width(x, 2)
    result = total(sums)
    while start < stop:
        result += x[start] * y[start]
        start += 1
    return result


@helper
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Knuth's TwoSum: a + b and its exact rounding error. It takes scalars, SIMD vectors, or arrays from Python."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@helper
def count_above(keys: Vector, threshold: float) -> int:
    count = 0
    for i in range(len(keys)):
        count += keys[i] > threshold
    return count


@helper
def top_indices(keys: Vector, out: Indices) -> int:
    """Fill `out` with the indices of about the largest finite keys, and return their number.

    The threshold comes from bisection, which has no branches to mispredict.
    """
    low, high = np.inf, -np.inf
    for key in keys:
        low = min(low, key if key > -np.inf else np.inf)
        high = max(high, key)
    for _ in range(30 if len(out) else 0):
        middle = (low + high) / 2
        n_above = count_above(keys, middle)
        low = middle if n_above >= len(out) else low
        high = middle if n_above <= len(out) else high
        if low >= high:
            break

    # The keys above the bracket come first, and those within it fill what is left.
    n_found = 0
    for wants_above in (True, False):
        for i in range(len(keys)):
            is_wanted = keys[i] > high if wants_above else (low <= keys[i] <= high and keys[i] > -np.inf)
            if is_wanted and n_found < len(out):
                out[n_found] = i
                n_found += 1
    return n_found
