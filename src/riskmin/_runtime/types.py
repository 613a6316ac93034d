"""Names for the kinds of array that cross module boundaries.

A compiled entry point is compiled for the types that its annotations state. So each name here also records what a type
checker cannot see: the number of dimensions, and the choice of dtypes.
"""

from enum import Enum, auto
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")


class ArrayOf:
    """The annotation of a C-contiguous array that may be written to.

    With several dtypes, an entry point is compiled once for each. Its arrays that have the same choice share one dtype.
    """

    def __init__(self, *dtypes: DTypeLike, ndim: int = 1) -> None:
        self.dtypes = tuple(np.dtype(dtype) for dtype in dtypes)
        self.ndim = ndim

    def __repr__(self) -> str:
        return f"{self.ndim}-D"


class Access(Enum):
    READ_ONLY = auto()
    STRIDED = auto()


Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = Annotated[NDArray[np.float64], ArrayOf(np.float64)]
Matrix: TypeAlias = Annotated[NDArray[np.float64], ArrayOf(np.float64, ndim=2)]
Tensor: TypeAlias = Annotated[NDArray[np.float64], ArrayOf(np.float64, ndim=3)]
Indices: TypeAlias = Annotated[NDArray[np.intp], ArrayOf(np.intp)]
IndexMatrix: TypeAlias = Annotated[NDArray[np.intp], ArrayOf(np.intp, ndim=2)]
Indices32: TypeAlias = Annotated[Array, ArrayOf(np.int32)]
Mask: TypeAlias = Annotated[Array, ArrayOf(np.bool_)]

# These are in either precision.
RealVector: TypeAlias = Annotated[Array, ArrayOf(np.float32, np.float64)]
RealMatrix: TypeAlias = Annotated[Array, ArrayOf(np.float32, np.float64, ndim=2)]
RealTensor: TypeAlias = Annotated[Array, ArrayOf(np.float32, np.float64, ndim=3)]

# The `indptr` or the `indices` of a SciPy sparse matrix.
SparseIndices: TypeAlias = Annotated[Array, ArrayOf(np.int32, np.int64)]

# Each of these qualifies an array, or all the arrays in a tuple. The first three replace a choice of dtypes.
Float32: TypeAlias = Annotated[T, np.dtype(np.float32)]
Float64: TypeAlias = Annotated[T, np.dtype(np.float64)]
Int32: TypeAlias = Annotated[T, np.dtype(np.int32)]
ReadOnly: TypeAlias = Annotated[T, Access.READ_ONLY]
Strided: TypeAlias = Annotated[T, Access.STRIDED]

# A dense matrix, a SciPy sparse matrix or, for a callable kernel, any sequence of objects.
Rows: TypeAlias = Any

EPS = float(np.finfo(np.float64).eps)
