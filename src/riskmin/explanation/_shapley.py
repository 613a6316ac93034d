"""Shapley values of any function of a row, against some reference rows.

A coalition's worth is the function at the row that has the explained one's values in those columns, and a reference's
in the rest. Only the columns in which the two differ take part. If those are few, every coalition is evaluated.
Otherwise the values are the mean over some random orders of the columns, each with its reverse. Such a pair is exact
for a function with no interaction of three columns, and any order makes the values add up.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Array, Indices, Matrix, Rows, Tensor, Vector

_MAX_EXACT_COLUMNS = 8
# The most cells, and the most rows, in one call of the function.
_BATCH_CELLS = 2**22
_BATCH_ROWS = 2**15


class Coalitions(NamedTuple):
    """Coalition c has the columns j with `ranks[orders[c], j] < sizes[c]`. The values are `weights @ worths`."""

    ranks: Array
    orders: Indices
    sizes: Indices
    weights: sparse.csc_array

    def members(self, coalitions: slice) -> Array:
        return self.ranks[self.orders[coalitions]] < self.sizes[coalitions, None]


@functools.cache
def _all_coalitions(n_columns: int) -> Coalitions:
    members = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns)) & 1
    sizes = members.sum(axis=1)
    # The share of the orders in which a column joins just after these others.
    shares = np.array([1 / (n_columns * math.comb(n_columns - 1, size)) for size in range(n_columns)] + [0.0])
    weights = np.where(members.T, shares[sizes - 1], -shares[sizes])
    return Coalitions(1 - members, np.arange(len(members)), np.ones_like(sizes), sparse.csc_array(weights))


@functools.lru_cache(maxsize=256)
def _ordered_coalitions(n_columns: int, n_pairs: int, seed: int) -> Coalitions:
    ranks = np.random.default_rng(seed).random((n_pairs, n_columns)).argsort(axis=1)
    ranks = np.concatenate([ranks, n_columns - 1 - ranks])
    orders, sizes = np.divmod(np.arange(len(ranks) * (n_columns + 1)), n_columns + 1)
    before = (ranks + (n_columns + 1) * np.arange(len(ranks))[:, None]).ravel()
    columns = np.tile(np.arange(n_columns), 2 * len(ranks))
    entries = np.repeat([1 / len(ranks), -1 / len(ranks)], len(before))
    weights = sparse.csc_array((entries, (columns, np.append(before + 1, before))), shape=(n_columns, len(sizes)))
    return Coalitions(ranks, orders, sizes, weights)


class _Hybrids(NamedTuple):
    """Some coalitions' rows, and the weights by which their worths add to the values of some columns of one row."""

    rows: Rows
    row: int
    columns: Indices
    weights: sparse.csc_array


def shapley_values(
    function: Callable[[Rows], Matrix],
    X: Rows,
    references: Rows,
    columns: Indices,
    shape: tuple[int, int],
    n_orders: int,
) -> tuple[Tensor, Vector]:
    """The values by row, column and output, and the base of each output.

    `columns` has the column of each feature, and `shape` the numbers of rows and of columns.
    """
    base = function(references).mean(axis=0)
    values = np.zeros((*shape, len(base)))
    n_references = references.shape[0]
    n_pairs = max(math.ceil(n_orders / 2 / n_references), 1)
    batch: list[_Hybrids] = []

    def evaluate() -> None:
        parts = [hybrids.rows for hybrids in batch]
        worths = function(sparse.vstack(parts, format="csr") if sparse.issparse(X) else np.concatenate(parts)) - base
        start = 0
        for rows, row, own_columns, weights in batch:
            values[row, own_columns] += weights @ worths[start : start + rows.shape[0]]
            start += rows.shape[0]
        batch.clear()

    share_full = 0.0
    for seed in range(n_references):
        reference = _dense_row(references, seed)
        for row in range(X.shape[0]):
            for hybrids in _hybrids_of(X, row, reference, columns, n_pairs, seed):
                batch.append(hybrids)
                share_full += max(hybrids.rows.size / _BATCH_CELLS, hybrids.rows.shape[0] / _BATCH_ROWS)
                if share_full >= 1:
                    evaluate()
                    share_full = 0.0
    if batch:
        evaluate()
    return values / n_references, base


def _hybrids_of(X: Rows, row: int, reference: Vector, columns: Indices, n_pairs: int, seed: int) -> Iterator[_Hybrids]:
    x = _dense_row(X, row)
    differing = np.flatnonzero((x != reference) & ~(np.isnan(x) & np.isnan(reference)))
    own_columns, players = np.unique(columns[differing], return_inverse=True)
    if not len(own_columns):
        return
    if len(own_columns) <= _MAX_EXACT_COLUMNS:
        coalitions = _all_coalitions(len(own_columns))
    else:
        coalitions = _ordered_coalitions(len(own_columns), n_pairs, seed)

    stored = np.flatnonzero((x != 0) | (reference != 0)) if sparse.issparse(X) else np.arange(len(x))
    step = max(_BATCH_CELLS // len(stored), 1)
    for start in range(0, len(coalitions.sizes), step):
        part = slice(start, start + step)
        members = coalitions.members(part)
        cells = np.tile(reference[stored], (len(members), 1))
        cells[:, stored.searchsorted(differing)] = np.where(members[:, players], x[differing], reference[differing])
        weights = coalitions.weights if step >= len(coalitions.sizes) else coalitions.weights[:, part]
        yield _Hybrids(_as_sparse(cells, stored, len(x)) if sparse.issparse(X) else cells, row, own_columns, weights)


def _dense_row(X: Rows, row: int) -> Vector:
    if not sparse.issparse(X):
        return X[row]
    entries = slice(X.indptr[row], X.indptr[row + 1])
    x = np.zeros(X.shape[1])
    x[X.indices[entries]] = X.data[entries]
    return x


def _as_sparse(cells: Matrix, features: Indices, n_features: int) -> sparse.csr_array:
    compact = sparse.csr_array(cells)
    indices = features[compact.indices].astype(compact.indptr.dtype)
    return sparse.csr_array((compact.data, indices, compact.indptr), shape=(len(cells), n_features))
