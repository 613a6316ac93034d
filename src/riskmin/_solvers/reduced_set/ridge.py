"""Normal equations that may be singular to rounding."""

import numpy as np
from scipy.linalg import get_lapack_funcs

from riskmin._runtime.types import Array


def solve_with_ridge(gram: Array, right: Array, ridge: float) -> Array:
    """Solve (gram + r I) x = right, where r is `ridge` times the mean diagonal, or more if rounding needs it."""
    (posv,) = get_lapack_funcs(["posv"], [gram])
    shift = ridge * float(gram.trace()) / len(gram)
    while 0 < shift < np.inf:
        shifted = gram.T.copy(order="F")
        shifted.flat[:: len(gram) + 1] += shift
        _, solution, info = posv(shifted, right, lower=True, overwrite_a=True)
        if not info:
            return solution
        shift *= 10
    return np.zeros_like(right)
