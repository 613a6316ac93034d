"""Kernels that only Python can evaluate."""

import contextlib
import copy
import threading

import numpy as np

from riskmin._runtime.rows import count_rows, take
from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin.kernels import Kernel, Laplacian, Matern, Pairwise
from riskmin.kernels._functions import Blockwise, block_of

_DIAGONAL_CHUNK = 1024


class FunctionEvaluator(KernelEvaluator):
    """An evaluator that calls `kernel(X[rows], X[columns])`, a tile at a time, on the points `X[order]`."""

    def __init__(self, kernel: Kernel, X: Rows, order: Indices) -> None:
        self.positive_definite = kernel.positive_definite
        self.is_user_defined = type(kernel) not in (Laplacian, Matern)
        if isinstance(kernel, Pairwise | Laplacian | Matern):
            self.ns_per_value = 1000.0 if self.is_user_defined else 200.0
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            self.ns_per_value = 10.0 + X.shape[1] / 20
        else:
            self.ns_per_value = 30.0
        self._kernel = kernel
        self._rows = self._columns = (X, order)
        # A kernel object is a pure value. A plain function may keep state, so it gets one call at a time.
        self._lock = threading.Lock() if isinstance(kernel, Blockwise | Pairwise) else contextlib.nullcontext()

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        X, row_order = self._rows
        Z, column_order = self._columns
        with self._lock:
            out[:] = block_of(self._kernel, take(X, row_order[rows]), take(Z, column_order[columns]))

    def diagonal(self, points: Indices) -> Vector:
        X, order = self._columns
        parts = [np.empty(0)]
        with self._lock:
            for start in range(0, len(points), _DIAGONAL_CHUNK):
                chunk = points[start : start + _DIAGONAL_CHUNK]
                parts.append(self._kernel.diag(take(X, order[chunk])))
        return np.concatenate(parts)

    def against(self, queries: Rows) -> KernelEvaluator:
        evaluator = copy.copy(self)
        evaluator._rows = (queries, np.arange(count_rows(queries)))
        return evaluator
