"""Merging identical rows into weighted points, in an order that depends only on their contents.

Repeating a row, weighting it, shuffling the rows and adding rows of no weight all give the same points,
and so the same model. The order is that of a hash, so any run of points is also a fair sample. Rows that
cannot be compared keep their own order, in which a precomputed matrix is quickest to read.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.types import (
    Array,
    ArrayOf,
    Indices,
    Matrix,
    ReadOnly,
    RealMatrix,
    Rows,
    SparseIndices,
    Strided,
    Vector,
)
from riskmin._runtime.workers import in_bands

_Keys: TypeAlias = Annotated[Array, ArrayOf(np.uint64)]


@dataclass(frozen=True)
class UniqueRows:
    """Rows grouped into points. Those of point p are `rows[starts[p] : starts[p + 1]]`, in their original order.

    Unless the rows were `compared`, each is a point, and some of those may be identical.
    """

    rows: Indices
    starts: Indices
    row_weights: Vector
    compared: bool

    @classmethod
    def of(cls, X: Rows | None, y: Array, weights: Vector, *, by_class: bool) -> "UniqueRows":
        """Merge the rows that agree in X and y, or none if X is None. `by_class` sorts by y first."""
        rows = np.flatnonzero(weights)
        # A class of no weight must not change the other classes' hashes.
        salts = np.cumsum(np.bincount(y, weights) > 0)[y] - 1 if by_class else y
        keys = np.arange(len(rows)) if X is None else hashes(X, salts.astype(np.float64), rows)
        order = np.arange(len(rows)) if X is None else _stable_order(keys)
        if by_class:  # Small integers get a radix sort.
            order = order[y[rows[order]].astype(np.min_scalar_type(y.max())).argsort(kind="stable")]
        rows = rows[order]
        keys = keys[order]

        is_repeat = np.zeros(len(rows) + 1, np.bool_)
        if X is not None:
            collisions = np.flatnonzero(keys[1:] == keys[:-1]) + 1
            for start in range(0, len(collisions), 1024):
                positions = collisions[start : start + 1024]
                current = rows[positions]
                previous = rows[positions - 1]
                n_differences = np.asarray((X[current] != X[previous]).sum(axis=1)).ravel()
                is_repeat[positions] = (n_differences == 0) & (y[current] == y[previous])
        return cls(rows, np.flatnonzero(~is_repeat), weights[rows], compared=X is not None)

    @cached_property
    def first_rows(self) -> Indices:
        """One row that stands for each point."""
        return self.rows[self.starts[:-1]]

    @cached_property
    def weights(self) -> Vector:
        """The weight of each point."""
        return np.add.reduceat(self.row_weights, self.starts[:-1])

    @property
    def points(self) -> Indices:
        """The point of each of `rows`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def point_of_row(self, n_rows: int) -> Indices:
        """The point of each of all rows. It is undefined for a row of no weight."""
        points = np.empty(n_rows, np.intp)
        points[self.rows] = self.points
        return points

    def merge(self, values: Array) -> Vector:
        """For each point, the sum of `values` over its rows."""
        return np.add.reduceat(values[self.rows], self.starts[:-1])

    def spread(self, values: Matrix, n_rows: int) -> Matrix:
        """For each of all rows, its share by weight of its point's row of `values`."""
        points = self.points
        shared = np.zeros((n_rows, values.shape[1]))
        shared[self.rows] = values[points] * (self.row_weights / self.weights[points])[:, None]
        return shared

    def split(self, points: Indices, coefficients: Vector, unit_cost: Vector) -> tuple[Indices, Vector, Indices]:
        """Share out the coefficients of some points. Return rows, their non-zero shares, and whose shares they are.

        A row can hold `unit_cost` times its weight. A point's rows are filled in turn, so that few become support
        vectors.
        """
        if len(self.rows) == len(self.weights):
            return self.rows[points], coefficients, np.arange(len(points))

        counts = np.diff(self.starts)[points]
        owner = np.repeat(np.arange(len(points)), counts)
        positions = np.arange(len(owner)) + (self.starts[points] - (np.cumsum(counts) - counts))[owner]
        size = np.abs(coefficients)[owner]
        unit = unit_cost[owner]
        weight_before = self._weight_before[positions]
        capacity = unit * self.row_weights[positions]
        remaining = size - np.where(weight_before > 0, unit, 0.0) * weight_before
        # The slack keeps rounding from leaving a row just short of its bound, or just above zero.
        slack = 1e-15 * size
        is_full = (size >= unit * self.weights[points][owner] - slack) | (remaining >= capacity - slack)
        shares = np.where(is_full, capacity, np.where(remaining > slack, remaining, 0.0))
        used = np.flatnonzero(shares)
        return self.rows[positions[used]], np.copysign(shares[used], coefficients[owner[used]]), owner[used]

    @cached_property
    def _weight_before(self) -> Vector:
        """The weight of each row's earlier duplicates, by a scan. A running sum over all would lose small weights."""
        rank = np.arange(len(self.rows)) - np.repeat(self.starts[:-1], np.diff(self.starts))
        before = np.where(rank > 0, np.roll(self.row_weights, 1), 0.0)
        stride = 1
        while len(positions := np.flatnonzero(rank > stride)):
            before[positions] += before[positions - stride]
            stride *= 2
        return before


def _stable_order(keys: Array) -> Indices:
    """A stable argsort of hashes. Their leading bits nearly always decide it, which a plain sort finds sooner."""
    low_bits = np.uint64(2 ** len(keys).bit_length() - 1)
    numbered = keys & ~low_bits | np.arange(len(keys), dtype=np.uint64)
    numbered.sort()
    order = (numbered & low_bits).astype(np.intp)
    ordered = keys[order]
    return order if (ordered[:-1] <= ordered[1:]).all() else order[ordered.argsort(kind="stable")]


def hash_uniform(X: Rows, rows: Indices, salt: float) -> Vector:
    """For each row a number in (0, 1], as if drawn at random. It depends only on the row's contents and the salt."""
    keys = hashes(X, np.full(X.shape[0], salt), rows)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # The salt only shifts a hash, so this must mix it.
        keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(factor)
    return ((keys >> np.uint64(11)) + 1.0) / 2**53


def hashes(X: Rows, y: Vector, rows: Indices) -> Array:
    """A hash of each of these rows and its y. Zeros add nothing to it, so dense and sparse rows agree."""
    keys = np.empty(len(rows), np.uint64)
    if is_sparse(X):
        _hash_sparse(X.indptr, X.indices, X.data, y, rows, keys)
    else:
        in_bands(lambda band: _hash_dense(X, y, rows[band], keys[band]), len(rows), X.shape[1])
    return keys


@helper
def _mix(value: float, feature: int) -> np.uint64:
    bits = np.float64(value).view(np.uint64) + np.uint64(feature + 2) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32)) if value != 0 else np.uint64(0)


@jit
def _hash_dense(X: ReadOnly[Strided[RealMatrix]], y: Vector, rows: Indices, keys: _Keys) -> None:
    for i in range(len(rows)):
        key = _mix(y[rows[i]], -1)
        for k in range(X.shape[1]):
            key += _mix(X[rows[i], k], k)
        keys[i] = key


@jit
def _hash_sparse(
    starts: ReadOnly[SparseIndices],
    features: ReadOnly[SparseIndices],
    values: ReadOnly[Vector],
    y: Vector,
    rows: Indices,
    keys: _Keys,
) -> None:
    for i in range(len(rows)):
        key = _mix(y[rows[i]], -1)
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            key += _mix(values[at], features[at])
        keys[i] = key
