"""Choosing the evaluator that suits a kernel and its data."""

import functools
from typing import Any, TypeGuard

import numpy as np

from riskmin._runtime.cuda import Gpu, open_device, open_device_if_present
from riskmin._runtime.lazy_scipy import CsrArray, is_sparse
from riskmin._runtime.rows import as_rows, as_vectors, count_rows, take
from riskmin._runtime.types import Indices, Matrix, Rows
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram.composite import MappedEvaluator, NormalizedEvaluator, ProductEvaluator, SumEvaluator
from riskmin._spaces.gram.cuda.evaluator import CudaEvaluator
from riskmin._spaces.gram.cuda.tiles import Formula
from riskmin._spaces.gram.dense import DenseEvaluator
from riskmin._spaces.gram.distance import DistanceEvaluator
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.function import FunctionEvaluator
from riskmin._spaces.gram.inspection import infer_properties
from riskmin._spaces.gram.linear import LinearEvaluator, centred, subtract_centre
from riskmin._spaces.gram.matrix import MatrixEvaluator
from riskmin._spaces.gram.packing import median_row, row_statistics
from riskmin._spaces.gram.profile import PROFILED, Profile
from riskmin._spaces.gram.quantised import QuantisedEvaluator, common_step
from riskmin._spaces.gram.sparse import SparseEvaluator
from riskmin._spaces.gram.sparse_layout import SparseLayout, compress
from riskmin._spaces.gram.tiling import block, square_block
from riskmin.kernels import Constant, Gaussian, Kernel, Laplacian, Linear, Matern
from riskmin.kernels._algebra import Multiple, Normalized, Power, Product, Sum
from riskmin.kernels._functions import as_kernel
from riskmin.kernels._mapped import Mapped
from riskmin.kernels._radial import MaternMixture, Radial

_DOT_PRODUCT = Profile(gaussian=False, scale=1.0, offset=0.0, degree=1)

# Dense rows go the sparse way when centring leaves at most this share of non-zeros, as one-hot columns do.
_SPARSE_DENSITY = 0.3
# Sparse rows go the dense way from this share of non-zeros, where that takes no more room. LIBSVM's files often do.
_DENSE_DENSITY = 2 / 3
# Up to so many rows keep the storage that they came in.
_FEW_ROWS = 256

# For a kernel with no sparse sweep, sparse rows are made dense if that takes at most so many times the room.
_MAX_DENSIFICATION = 12

# Fewer points are left to the CPU, which is done with them before a GPU has started.
_MIN_GPU_POINTS = 2000
_MIN_GPU_VALUES = 2e7
#: The GPU makes sparse rows dense, which pays from this share of non-zeros.
MIN_GPU_DENSITY = 0.01


def bind(kernel: Any, X: Rows, order: Indices | None = None, gpu: Gpu | None = None) -> KernelEvaluator:
    """Return an evaluator of the kernel on the points `X[order]`, or for all of X.

    `kernel` is a `Kernel`, a function of two sets of rows, or "precomputed". For a kernel that takes vectors, X
    and later queries are as `as_vectors` leaves them. The `gpu` is used for the kernels and the rows that suit it.
    """
    rows = np.arange(count_rows(X)) if order is None else order
    if isinstance(kernel, str):
        return MatrixEvaluator(X, rows, rows)
    kernel = as_kernel(kernel)
    # These test the exact type or method, because a subclass may have changed the formula.
    if type(kernel) in (Sum, Multiple, Constant, Product, Power):
        return _bind_composite(kernel, X, order, gpu)
    if _is_mapped(kernel):
        return _bind_mapped(kernel, kernel._inner, X, order, gpu)
    if type(kernel) is Normalized:
        if _is_mapped(kernel.kernel):  # so that a query is mapped once, for its values and its length
            return _bind_mapped(kernel.kernel, Normalized(kernel.kernel._inner), X, order, gpu)
        return NormalizedEvaluator(bind(kernel.kernel, X, order, gpu), len(rows), kernel.kernel.diag)
    if type(kernel) in (Gaussian, Laplacian, Matern) and kernel._rate.ndim:
        return _bind_anisotropic(kernel, X, rows, gpu)
    if type(kernel) in (Linear, *PROFILED) and len(rows) > _FEW_ROWS and _is_mostly_full(X):
        X = X[rows].toarray(order="C")
        order = None
        rows = np.arange(len(rows))
    if type(kernel) is Linear:
        return _bind_linear(X if order is None else X[order])
    if type(kernel) in PROFILED:
        if is_sparse(X):
            return _bind_sparse(Profile.of(kernel), X if order is None else X[order], gpu)
        return _bind_dense(Profile.of(kernel), X, rows, gpu)
    if type(kernel) in (Laplacian, Matern, MaternMixture) and kernel._polynomial:
        if not is_sparse(X):
            return _bind_distance(kernel, X, rows, gpu)
        if not stays_sparse(X):
            return _bind_distance(kernel, X[rows].toarray(order="C"), np.arange(len(rows)), gpu)
    return FunctionEvaluator(kernel, X, rows)


def bind_kept(kernel: Any, points: Rows | None, indices: Indices) -> KernelEvaluator:
    """Bind a kernel to the points that a model has kept. With a precomputed kernel it has only their `indices`."""
    return bind(kernel, np.empty((0, 0)), indices) if isinstance(kernel, str) else bind(kernel, points)


def bind_on_gpu(kernel: Any, points: Rows, n_queries: int, workers: Workers) -> KernelEvaluator | None:
    """Bind a model's kernel on the GPU, if one is wanted and present, and so many queries repay sending the points."""
    if isinstance(kernel, str) or not wants_gpu(n_queries, workers) or n_queries * count_rows(points) < _MIN_GPU_VALUES:
        return None
    gpu = open_device_if_present(workers.device)
    return None if gpu is None else bind(kernel, points, gpu=gpu)


def bind_unchecked(kernel: Kernel, X: Rows, order: Indices | None = None, gpu: Gpu | None = None) -> KernelEvaluator:
    """Bind a kernel to rows in any form, which are checked and converted here, as its queries will be."""
    if not kernel._takes_vectors:
        return MappedEvaluator(bind(kernel, as_rows(X), order, gpu), as_rows)
    X = as_vectors(X if order is None else take(X, order))
    return MappedEvaluator(bind(kernel, X, gpu=gpu), functools.partial(as_vectors, n_features=X.shape[1]))


def bind_for_training(
    kernel: Any, X: Rows, order: Indices, workers: Workers, *, store_matrix: bool = True
) -> KernelEvaluator:
    """Bind a kernel and, where its values are the user's own, find out whether it is symmetric and definite.

    Such values may be arbitrarily slow, so with `store_matrix` they are all computed once, if they fit in memory.
    """
    evaluator = bind(kernel, X, order, open_device(workers.device) if wants_gpu(len(order), workers) else None)
    if not evaluator.is_user_defined:
        return evaluator
    n_points = len(order)
    if store_matrix and callable(kernel) and 8 * n_points**2 <= workers.memory:
        points = np.arange(n_points)
        if isinstance(kernel, Kernel):  # mirrored, but for the blocks on the diagonal, which still test symmetry
            matrix = square_block(evaluator, points, n_points, np.float64, workers)
        else:
            matrix = block(evaluator, points, points, workers)
        evaluator = MatrixEvaluator.storing(matrix, evaluator)
    infer_properties(evaluator, n_points)
    if isinstance(kernel, Kernel):
        evaluator.positive_definite &= kernel.positive_definite
    return evaluator


def wants_gpu(n_points: int, workers: Workers) -> bool:
    """Whether the user has asked for the GPU, and so many points are worth sending there."""
    return workers.device != "cpu" and n_points >= _MIN_GPU_POINTS


def stays_sparse(points: Rows | None) -> bool:
    """Whether these points are so sparse that no evaluator on them makes sparse queries dense."""
    if points is None or not is_sparse(points):
        return False
    return bool(points.shape[1] > _MAX_DENSIFICATION * (1 + points.nnz / max(points.shape[0], 1)))


def _is_mostly_full(X: Rows) -> bool:
    return is_sparse(X) and bool(X.nnz >= _DENSE_DENSITY * X.shape[0] * X.shape[1])


def _is_mapped(kernel: Any) -> TypeGuard[Mapped]:
    return type(kernel).__call__ is Mapped.__call__


def _bind_mapped(outer: Mapped, inner: Kernel, X: Rows, order: Indices | None, gpu: Gpu | None) -> KernelEvaluator:
    mapped_rows = outer._map(X if order is None else take(X, order))
    return MappedEvaluator(bind_unchecked(inner, mapped_rows, gpu=gpu), outer._map)


def _bind_composite(kernel: Any, X: Rows, order: Indices | None, gpu: Gpu | None) -> KernelEvaluator:
    n_points = count_rows(X) if order is None else len(order)
    bind_part = bind if kernel._takes_vectors else bind_unchecked
    if type(kernel) is Power:
        return ProductEvaluator([bind_part(kernel.kernel, X, order)], int(kernel.exponent), n_points)
    if type(kernel) is Product:
        return ProductEvaluator([bind_part(part, X, order) for part in (kernel.left, kernel.right)], 1, n_points)

    # Nested sums and multiples are flattened into  constant + sum of factor * part.
    parts = []
    factors = []
    constant = 0.0
    pending = [(1.0, kernel)]
    while pending:
        factor, term = pending.pop()
        if type(term) is Sum:
            pending += [(factor, term.right), (factor, term.left)]
        elif type(term) is Multiple:
            pending.append((factor * term.factor, term.kernel))
        elif type(term) is Constant:
            constant += factor * term.value
        else:
            parts.append(bind_part(term, X, order, gpu))
            factors.append(factor)
    return SumEvaluator(parts, factors, float(constant), n_points)


def _bind_anisotropic(kernel: Radial, X: Rows, order: Indices, gpu: Gpu | None) -> KernelEvaluator:
    """Bind a kernel with a width for each feature, as one of unit width on scaled features."""
    scales = kernel._rate_for(X.shape[1]) ** (1 / kernel._power)
    points, centre = centred(X, order)  # scaling first would lose the digits of a feature with a large offset
    evaluator = bind(kernel._at_unit_rate(), as_vectors(points * scales), gpu=gpu)
    return MappedEvaluator(evaluator, lambda queries: as_vectors(subtract_centre(queries, centre) * scales))


def _bind_linear(X: Rows) -> KernelEvaluator:
    if not is_sparse(X):
        return LinearEvaluator(X, _bind_dense(_DOT_PRODUCT, X, np.arange(len(X)), None))
    layout = SparseLayout.of(X, centred=False)
    X = layout.arrange(X)
    return LinearEvaluator(X, SparseEvaluator(_DOT_PRODUCT, X, layout))


def _bind_distance(kernel: Radial, X: Matrix, order: Indices, gpu: Gpu | None) -> KernelEvaluator:
    host = DistanceEvaluator(kernel, X, order)
    return host if gpu is None else CudaEvaluator(gpu, host, Formula(host.profile, host.centre, host.form), X, order)


def _bind_sparse(profile: Profile, X: CsrArray, gpu: Gpu | None) -> KernelEvaluator:
    layout = SparseLayout.of(X, centred=profile.gaussian)
    X = layout.arrange(X)
    host = SparseEvaluator(profile, X, layout)
    n_rows, n_features = X.shape
    if gpu is None or MIN_GPU_DENSITY * n_rows * n_features > X.nnz:
        return host
    return CudaEvaluator(gpu, host, Formula(profile, np.zeros(n_features)), X, np.arange(n_rows), layout.arrange)


def _bind_dense(profile: Profile, X: Matrix, order: Indices, gpu: Gpu | None) -> KernelEvaluator:
    n_features = X.shape[1]
    # Moving the origin leaves a Gaussian kernel as it is, and keeps digits that an offset would take.
    centre = median_row(X, order) if profile.gaussian else np.zeros(n_features)
    squared_norms, n_nonzeros = row_statistics(X, order, centre, profile.scale)
    if gpu is not None:
        host = DenseEvaluator(profile, X, order, centre, squared_norms)
        return CudaEvaluator(gpu, host, Formula(profile, centre), X, order)
    is_mostly_zero = len(order) > _FEW_ROWS and n_features >= 16 and n_nonzeros.mean() <= _SPARSE_DENSITY * n_features
    # The sparse form holds only centred values, whose rounding would show in rows very far from the centre.
    if is_mostly_zero and (squared_norms.max() < 1e6 or not centre.any()):
        return SparseEvaluator(profile, compress(X, order, centre), SparseLayout(centre))
    if step := common_step(X, order, centre):
        return QuantisedEvaluator(profile, X, order, centre, squared_norms, step)
    return DenseEvaluator(profile, X, order, centre, squared_norms)
