"""LAPACK's Cholesky solver, called in place and without the GIL.

SciPy's wrappers hold the GIL, so threads could not factorise side by side. NumPy's make copies, and work in float64.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from riskmin._runtime.types import Array

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def solve_in_place(matrix: Array, values: Array) -> None:
    """Overwrite each row b of `values` with the x of  matrix @ x = b.  The symmetric matrix is overwritten too.

    Both are C-ordered, and of one precision. The matrix may have further columns as padding.
    It raises `LinAlgError` if the matrix is not positive definite in that precision.
    """
    n = len(matrix)
    assert matrix.flags.c_contiguous
    assert values.flags.c_contiguous
    assert values.dtype == matrix.dtype
    assert values.shape[1] == n <= matrix.shape[1]
    order, n_values, stride, failed = map(ctypes.c_int, (n, len(values), matrix.shape[1], 0))
    _posv(matrix.dtype.char)(b"L", order, n_values, matrix.ctypes.data, stride, values.ctypes.data, order, failed)
    if failed.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


@functools.cache
def _posv(precision: str) -> Callable[..., None]:
    capsule = LowLevelCallable.from_cython(cython_lapack, {"f": "sposv", "d": "dposv"}[precision]).function
    integer = ctypes.POINTER(ctypes.c_int)
    array = ctypes.c_void_p
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, integer, integer, array, integer, array, integer, integer)
    return prototype(_capsule_pointer(capsule, _capsule_name(capsule)))
