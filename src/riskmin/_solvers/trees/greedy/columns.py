"""Every column in sorted order, without the value that most of its rows share."""

import itertools
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Array, ArrayOf, Indices, Mask, Rows, Vector
from riskmin._runtime.workers import Workers

# `position` is that of the entry's row in the order that keeps each node's rows together, so that a node reads only
# nearby memory.
ENTRY = np.dtype([("value", "f8"), ("position", "i4"), ("feature", "i4")])
Entries: TypeAlias = Annotated[Array, ArrayOf(ENTRY)]

# Short columns are sorted together, in blocks of about this many entries.
_BLOCK_ENTRIES = 2**17
# A block's features must be told apart in 16 bits, which NumPy sorts by radix.
_MAX_BLOCK_FEATURES = 2**15


class SortedColumns(NamedTuple):
    """The entries of X by feature and then by value, with NaN last. A row with no entry has its feature's `mode`.

    So sparse and one-hot columns cost only their other values. A categorical column holds codes, and omits none.
    """

    entries: Entries
    modes: Vector
    is_categorical: Mask


def sort_columns(X: Rows, is_categorical: Array, workers: Workers) -> SortedColumns:
    """Sort the columns of a numeric array, or of a canonical CSR array with no categorical column."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        X = X.tocsc()
        modes = np.zeros(n_features)
        indptr = X.indptr
    else:
        modes = _majority_values(X)
        modes[is_categorical] = np.nan
        indptr = np.arange(n_features + 1) * n_rows
    edges = np.union1d(
        np.searchsorted(indptr, np.arange(0, indptr[-1], _BLOCK_ENTRIES)),
        [*range(0, n_features, _MAX_BLOCK_FEATURES), n_features],
    )
    blocks: dict[int, Array] = {}

    def sort_block(features: tuple[int, int]) -> None:
        start, stop = features
        values, rows, counts = _block_entries(X[:, start:stop], modes[start:stop])
        blocks[start] = _sorted_entries(values, rows, counts, start)

    workers.share(sort_block, list(itertools.pairwise(edges.tolist())))
    entries = np.empty(sum(map(len, blocks.values())), ENTRY)
    n_copied = 0
    for start in sorted(blocks):  # a block at a time, so that the entries are never held twice
        block = blocks.pop(start)
        entries[n_copied : n_copied + len(block)].view(np.int64)[:] = block.view(np.int64)
        n_copied += len(block)
    return SortedColumns(entries, modes, is_categorical)


def _majority_values(X: Array) -> Vector:
    """For each column, the value that most of a sample of its rows have, or NaN. Only speed depends on it."""
    sample = np.sort(X[:: max(len(X) // 64, 1)].astype(np.float64), axis=0)
    median = sample[len(sample) // 2]
    return np.where((sample == median).mean(axis=0) > 0.5, median, np.nan)


def _block_entries(block: Rows, modes: Vector) -> tuple[Vector, Indices, Indices]:
    """The values that differ from their column's mode, their rows, and the number of them in each column."""
    if sparse.issparse(block):
        block.eliminate_zeros()
        return block.data, block.indices, np.diff(block.indptr)
    n_rows, n_features = block.shape
    columns = np.ascontiguousarray(block.T, dtype=np.float64)
    is_entry = columns != modes[:, None]
    flat_indices = np.flatnonzero(is_entry)
    counts = np.count_nonzero(is_entry, axis=1)
    rows = flat_indices - np.repeat(np.arange(n_features) * n_rows, counts)
    return columns.ravel()[flat_indices], rows, counts


def _sorted_entries(values: Vector, rows: Indices, counts: Indices, first_feature: int) -> Array:
    features = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
    order = np.argsort(np.fmin(values, np.inf))  # a NaN would turn off NumPy's vectorised sort
    if len(counts) > 1:
        order = order[np.argsort(features[order], kind="stable")]
    entries = np.empty(len(order), ENTRY)
    entries["value"] = values[order]
    entries["position"] = rows[order]
    entries["feature"] = features
    entries["feature"] += first_feature
    return entries
