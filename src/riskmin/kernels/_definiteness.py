"""Testing a kernel's positive definiteness on a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._rows import as_rows, count_rows
from riskmin._typing import Rows, Vector
from riskmin.kernels._functions import as_kernel, block_of

_MOST_ROWS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Definiteness:
    """What a sample says of a kernel. It is true or false as `is_positive_definite` is.

    Attributes
    ----------
    is_positive_definite : bool
        Whether the sample's Gram matrix K is positive semidefinite, but for rounding.
    min_eigenvalue : float
        The least eigenvalue of K.
    tolerance : float
        How far below 0 rounding alone could put it.
    witness : array of shape (n_samples,) or None
        On failure, a unit vector c with c'Kc = `min_eigenvalue` < 0.
    """

    is_positive_definite: bool
    min_eigenvalue: float
    tolerance: float
    witness: Vector | None

    def __bool__(self) -> bool:
        return self.is_positive_definite


def check_positive_definite(kernel: Callable[[Rows, Rows], Any], X: Rows) -> Definiteness:
    """Look for coefficients c with sum_ij c_i c_j k(x_i, x_j) < 0 among the rows of X.

    A sample can refute definiteness, but never prove it. `kernel` is a `Kernel`, or a function of two sets of
    rows. The time grows as the cube of the number of rows.

    >>> from riskmin.kernels import Pairwise
    >>> found = check_positive_definite(Pairwise(lambda a, b: (a - b) ** 2), [0, 1])
    >>> found.is_positive_definite, found.min_eigenvalue, found.witness.round(3)
    (False, -1.0, array([ 0.707, -0.707]))
    """
    as_kernel(kernel)
    X = as_rows(X)
    if not 0 < (count := count_rows(X)) <= _MOST_ROWS:
        raise ValueError(f"X must have from 1 to {_MOST_ROWS:,} rows, not {count:,}. A few hundred usually suffice.")
    values = block_of(kernel, X, X)
    unit, gram = float(np.finfo(values.dtype).eps), values.astype(np.float64)
    size, asymmetry = float(np.abs(gram).max()), float(np.abs(gram - gram.T).max())
    if asymmetry > np.sqrt(unit) * size:
        raise ValueError(f"The kernel is not symmetric: k(a, b) and k(b, a) differ by up to {asymmetry:.3g}.")
    eigenvalues, vectors = np.linalg.eigh(gram / 2 + gram.T / 2)
    # Errors of a few units in each entry move an eigenvalue by at most their sum along a row.
    least, tolerance = float(eigenvalues[0]), count * (16 * unit * size + asymmetry)
    witness = None if least >= -tolerance else vectors[:, 0] * np.copysign(1.0, vectors[0, 0])
    return Definiteness(
        is_positive_definite=witness is None, min_eigenvalue=least, tolerance=tolerance, witness=witness
    )
