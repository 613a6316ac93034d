"""Building a design from the user's rows: a scaled copy, dense or sparse, or a view that scales them as it reads."""

from typing import Literal

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.lazy_scipy import CsrArray, is_sparse, sparse
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, Rows, SparseIndices, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.columns import Ranges, dense_rows, feature_positions
from riskmin._spaces.design.design import DenseDesign, Design, fold, row_blocks
from riskmin._spaces.design.scaling import ColumnScaling
from riskmin._spaces.design.sparse import SparseDesign

# Dense rows are stored as sparse below this density, where sparse products are the quicker.
_SPARSIFY_BELOW = 0.2
# Sparse rows are stored as dense above this density.
_DENSIFY_ABOVE = 1 / 3


def design_of(
    X: Rows, rows: Indices | None, workers: Workers, *, intercept: bool, copy: bool | Literal["if sparse"]
) -> tuple[Design, ColumnScaling]:
    """Build the design of some rows of X, or of all, and return it with its scaling.

    With `copy`, the rows are stored in whichever form is quicker, whatever form they came in. Without, dense
    rows are read in place, and may have any order and numeric type. "if sparse" copies only into a sparse form.
    """
    if is_sparse(X):
        return _design_of_sparse(X if rows is None else X[rows], workers, intercept=intercept)

    def ranges_of(block: slice) -> Ranges:
        return Ranges.of_dense(dense_rows(X, block if rows is None else rows[block]))

    n_rows = X.shape[0] if rows is None else len(rows)
    n_features = X.shape[1]
    reads_columns = copy == "if sparse" and rows is None and X.flags.f_contiguous and not X.flags.c_contiguous
    if reads_columns:
        ranges = Ranges.of_columns(X, row_blocks(n_features, n_rows))
    else:
        ranges = fold(ranges_of, Ranges.merged, row_blocks(n_rows, n_features // 4, min_rows=16), workers)
    scaling = ColumnScaling.of(ranges, n_features, intercept=intercept)
    view = ScaledView(X, rows, scaling, workers)
    if not copy:
        return view, scaling
    if ranges.nnz < _SPARSIFY_BELOW * n_rows * scaling.n_columns:
        return SparseDesign(view.to_csr(ranges.nnz), workers), scaling
    if copy == "if sparse":
        return (ColumnMajorView(X, None, scaling, workers) if reads_columns else view), scaling
    matrix = np.empty(view.shape)
    view.for_each_block(lambda block: view.block(block, out=matrix[block]))
    return DenseDesign(matrix, workers), scaling


def _design_of_sparse(X: CsrArray, workers: Workers, *, intercept: bool) -> tuple[Design, ColumnScaling]:
    n_rows, n_features = X.shape
    scaling = ColumnScaling.of(Ranges.of_sparse(X, *feature_positions(X)), n_features, intercept=intercept)
    design = SparseDesign(scaled_sparse(X, scaling), workers)
    if design.size > _DENSIFY_ABOVE * n_rows * scaling.n_columns:
        return DenseDesign(design.block(slice(None)), workers), scaling
    return design, scaling


class ScaledView(Design):
    """A design that scales dense rows a block at a time as it reads them, so that they are never copied whole."""

    def __init__(self, X: Rows, rows: Indices | None, scaling: ColumnScaling, workers: Workers) -> None:
        self._X = X
        self._rows = rows
        self._scaling = scaling
        self.workers = workers
        self.shape = (X.shape[0] if rows is None else len(rows), scaling.n_columns)
        self._inverse_scale = 1 / scaling.scale
        # With nothing to subtract, and no risk of overflow, a product can scale the coefficients instead.
        self._only_scaled = not scaling.origin.any() and bool((np.abs(np.log2(scaling.scale)) < 200).all())

    def _raw_block(self, rows: slice | Indices) -> Matrix:
        return dense_rows(self._X, rows if self._rows is None else self._rows[rows])

    def block(self, rows: slice | Indices, out: Matrix | None = None) -> Matrix:
        raw = self._raw_block(rows)
        if out is None:
            out = np.empty((len(raw), self.shape[1]))
        _scale_dense_rows(raw, self._scaling.features, self._scaling.origin, self._inverse_scale, out)
        return out

    def _block_of_columns(self, rows: slice, columns: Indices) -> Matrix:
        scaling = self._scaling
        has_intercept = scaling.intercept and 0 in columns[:1]
        kept = columns[int(has_intercept) :] - scaling.first_feature
        source = self._X[rows if self._rows is None else self._rows[rows]]
        block = (source[:, scaling.features[kept]] - scaling.origin[kept]) * self._inverse_scale[kept]
        return np.column_stack([np.ones(len(block)), block]) if has_intercept else block

    def times(self, w: Array) -> Array:
        if not self._only_scaled:
            return super().times(w)
        coef = self._scaling.coefficients(w)
        result = np.empty((*w.shape[:-1], self.shape[0]))
        self.for_each_block(lambda rows: np.matmul(coef, self._raw_block(rows).T, out=result[..., rows]), min_rows=16)
        if self._scaling.intercept:
            result += w[..., :1]
        return result

    def transposed_times(self, values: Array) -> Array:
        if not self._only_scaled:
            return super().transposed_times(values)
        scaling = self._scaling
        raw_sums = self.fold(lambda rows: values[..., rows] @ self._raw_block(rows), min_rows=16)
        intercept_sum = values.sum(axis=-1, keepdims=True)[..., : scaling.first_feature]
        return np.concatenate([intercept_sum, raw_sums[..., scaling.features] / scaling.scale], axis=-1)

    def to_csr(self, raw_nnz: int) -> CsrArray:
        """All rows as a CSR array, given the number of non-zeros that they had before scaling."""
        n_rows = self.shape[0]
        indptr, indices, data = _allocate_csr(n_rows, capacity=raw_nnz + n_rows + 1)
        for rows in row_blocks(*self.shape):
            _append_non_zeros(self.block(rows), indptr[rows.start :], indices, data)
        nnz = indptr[-1]
        return sparse.csr_array((data[:nnz], indices[:nnz], indptr), shape=self.shape)


class ColumnMajorView(ScaledView):
    """A view of all rows of a Fortran-ordered array, such as a data frame's. It reads by column where it can."""

    def _columns(self, kept: Indices) -> Matrix:
        """Some of the kept features, as rows."""
        block = self._X.T[self._scaling.features[kept]].astype(np.float64, copy=False)
        block -= self._scaling.origin[kept, None]
        block *= self._inverse_scale[kept, None]
        return block

    def copy_columns(self, columns: Indices, out: Matrix) -> None:
        n_ones = int(self._scaling.intercept and 0 in columns[:1])
        out[:n_ones] = 1.0
        kept = columns[n_ones:] - self._scaling.first_feature
        for some in row_blocks(len(kept), self.shape[0]):
            self.workers.checkpoint()
            out[n_ones:][some] = self._columns(kept[some])

    def transposed_times(self, values: Array) -> Array:
        scaling = self._scaling
        if self._only_scaled and self._X.dtype == np.float64:
            sums = (values @ self._X)[..., scaling.features] / scaling.scale
        else:
            kept = np.arange(len(scaling.features))
            blocks = row_blocks(len(kept), self.shape[0])
            sums = np.concatenate([values @ self._columns(kept[some]).T for some in blocks], axis=-1)
        return np.concatenate([values.sum(axis=-1, keepdims=True)[..., : scaling.first_feature], sums], axis=-1)


def scaled_sparse(X: CsrArray, scaling: ColumnScaling) -> CsrArray:
    """Apply a scaling to sparse rows that it was made for. A shifted column has no zeros, so none are filled in."""
    n_rows = X.shape[0]
    positions = np.full(scaling.n_features, -1)
    positions[scaling.features] = np.arange(len(scaling.features))
    indptr, indices, data = _allocate_csr(n_rows, capacity=X.nnz + n_rows)
    raw = (X.indptr.astype(np.intp), positions[X.indices], X.data)
    _scale_sparse_rows(*raw, scaling.origin, 1 / scaling.scale, scaling.first_feature, indptr, indices, data)
    nnz = indptr[-1]
    return sparse.csr_array((data[:nnz], indices[:nnz], indptr), shape=(n_rows, scaling.n_columns))


def _allocate_csr(n_rows: int, capacity: int) -> tuple[Array, Array, Vector]:
    """The arrays `indptr`, `indices` and `data` of an empty CSR matrix that can take so many entries."""
    index_type = np.int32 if capacity < 2**31 else np.int64
    return np.zeros(n_rows + 1, index_type), np.empty(capacity, index_type), np.empty(capacity)


@jit
def _scale_dense_rows(
    X: ReadOnly[Matrix], features: Indices, origin: Vector, inverse_scale: Vector, out: Matrix
) -> None:
    first_feature = out.shape[1] - len(features)
    for i in range(X.shape[0]):
        if first_feature:
            out[i, 0] = 1.0
        row = out[i, first_feature:]
        if len(features) == X.shape[1]:
            for j in range(len(features)):
                row[j] = (X[i, j] - origin[j]) * inverse_scale[j]
        else:
            for j in range(len(features)):
                row[j] = (X[i, features[j]] - origin[j]) * inverse_scale[j]


@jit
def _append_non_zeros(block: Matrix, indptr: SparseIndices, indices: SparseIndices, data: Vector) -> None:
    """Append dense rows to a CSR matrix. `indptr` starts at the first of them."""
    end = np.uintp(indptr[0])
    for i in range(block.shape[0]):
        start = end
        for j in range(block.shape[1]):
            indices[end] = j  # written before it is known whether to keep it, which avoids a branch
            end += np.uintp(block[i, j] != 0)
        for k in range(start, end):
            data[k] = block[i, np.uintp(indices[k])]
        indptr[i + 1] = end


@jit
def _scale_sparse_rows(
    raw_indptr: ReadOnly[Indices],
    positions: Indices,
    raw_data: ReadOnly[Vector],
    origin: Vector,
    inverse_scale: Vector,
    first_feature: int,
    indptr: SparseIndices,
    indices: SparseIndices,
    data: Vector,
) -> None:
    """Write the scaled rows as CSR. `positions` holds each entry's place among the kept features, or -1."""
    end = 0
    for i in range(len(indptr) - 1):
        indices[end] = 0  # the intercept's entry, which is overwritten if there is none
        data[end] = 1.0
        end += first_feature
        for k in range(raw_indptr[i], raw_indptr[i + 1]):
            j = positions[k]
            if j >= 0:
                indices[end] = first_feature + j
                data[end] = (raw_data[k] - origin[j]) * inverse_scale[j]
                end += 1
        indptr[i + 1] = end
