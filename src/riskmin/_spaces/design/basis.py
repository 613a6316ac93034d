"""A basis of independent columns, and the minimum-norm coefficients when other columns depend on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmin._runtime.lazy_scipy import lapack, linalg
from riskmin._runtime.types import EPS, Array, Indices, Matrix, Vector
from riskmin._spaces.design import qr
from riskmin._spaces.design.design import Design, row_blocks
from riskmin._spaces.design.scaling import ColumnScaling

#: A column is dependent if its distance from the others' span is within this fraction of its norm.
RANK_TOL = 1e-13
_TINY = np.finfo(np.float64).tiny


class _MinimumNormMap(NamedTuple):
    """The map from coefficients t at some `positions` of the basis to  w = scale (Q L t)  on the `columns`.

    The positions are those that dependent columns combine, and the columns are theirs and the dependent ones.
    Q is `orthonormal` and L is `r_inverse`, so |L t| is the norm of w in the features' own units.
    """

    positions: Indices
    columns: Indices
    scale: Vector
    orthonormal: Matrix
    r_inverse: Matrix


@dataclass(frozen=True)
class Basis:
    """A split of a design's columns, such that  A[:, dependent] = A[:, independent] @ combinations.

    `r_factor` is that of the independent columns. An intercept is always among them, and comes first. The split does
    not depend on the features' units.
    """

    scaling: ColumnScaling
    independent: Indices
    r_factor: Matrix
    dependent: Indices
    combinations: Matrix

    @classmethod
    def of(cls, design: Design, scaling: ColumnScaling, weights: Vector, *, quick: bool = False) -> "Basis":
        r_factor = r_factor_of(design, weights, quick=quick)
        return cls.from_r_factor(r_factor, scaling, float(weights.sum() - weights.max()))

    @classmethod
    def of_all(cls, scaling: ColumnScaling, r_factor: Matrix) -> "Basis":
        """The basis in which every column is independent."""
        columns = np.arange(scaling.n_columns)
        return cls(scaling, columns, r_factor, columns[:0], np.empty((scaling.n_columns, 0)))

    @classmethod
    def from_r_factor(cls, r_factor: Matrix, scaling: ColumnScaling, light_weight: float) -> "Basis":
        """Find the basis by a rank-revealing QR factorisation of the R factor of all the columns.

        `light_weight` is the weight of all rows but the heaviest, whose own rounding an intercept takes up.
        """
        first = scaling.first_feature
        columns = np.arange(scaling.n_columns)
        # What rounding may have put in each column: here, and when its values were stored with their offset.
        norms = np.linalg.norm(r_factor, axis=0)
        noise = RANK_TOL * norms[first:] + _TINY
        if scaling.intercept:
            noise += EPS * np.sqrt(light_weight) * np.abs(scaling.origin / scaling.scale)
        centred = r_factor[first:, first:] / noise
        is_square = centred.shape[0] == centred.shape[1]
        if not len(noise) or (is_square and _smallest_singular_value(centred) > 10):
            return cls.of_all(scaling, r_factor)

        if len(centred):
            pivoted, pivots = linalg.qr(centred, mode="r", pivoting=True)
        else:  # a single row, which the intercept fits
            pivoted = centred
            pivots = np.arange(len(noise))
        rank = first + int(np.count_nonzero(np.abs(np.diagonal(pivoted)) > 1))
        order = np.concatenate([columns[:first], first + pivots])
        independent, dependent = order[:rank], order[rank:]
        feature_rows = np.pad(pivoted * noise[pivots], ((0, 0), (first, 0)))
        rows = np.vstack([r_factor[:first, order], feature_rows])[:rank]
        leading = np.ascontiguousarray(rows[:, :rank])
        combinations = qr.solve(leading, rows[:, rank:].T).T

        # Left in, a term that is only rounding would let a column of huge units stand in for one of tiny units.
        sensitivity = np.linalg.norm(qr.solve(leading, np.eye(rank)), axis=0)
        rounding = np.outer(sensitivity, noise[dependent - first])
        negligible = 1e-9 * np.outer(1 / norms[independent], norms[dependent])
        combinations[np.abs(combinations) <= np.minimum(rounding, negligible)] = 0.0
        return cls(scaling, independent, leading, dependent, combinations)

    @property
    def rank(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        return len(self.independent) - self.scaling.first_feature

    @cached_property
    def _map(self) -> _MinimumNormMap:
        first = self.scaling.first_feature
        positions = first + np.flatnonzero(self.combinations[first:].any(axis=1))
        columns = np.concatenate([self.independent[positions], self.dependent])
        scale = self.scaling.scale[columns - first]
        if not len(positions):
            return _MinimumNormMap(positions, columns, scale, np.empty((len(columns), 0)), np.empty((0, 0)))
        identity = np.eye(len(positions))
        constraints = np.vstack([identity, self.combinations[positions].T]) * scale[:, None]
        # With its rows sorted and its columns pivoted, QR is accurate however much the units differ.
        rows = np.argsort(-np.abs(constraints).max(axis=1), kind="stable")
        orthonormal, r_factor, pivots = linalg.qr(constraints[rows], mode="economic", pivoting=True)
        return _MinimumNormMap(positions[pivots], columns[rows], scale[rows], orthonormal, qr.solve(r_factor, identity))

    def coordinates(self, w: Array) -> Array:
        """The coefficients t on the independent columns alone that give the same scores as w."""
        return w[..., self.independent] + w[..., self.dependent] @ self.combinations.T

    def least_norm(self, t: Array) -> Array:
        """The w of least norm that gives the same scores as the coefficients t on the independent columns.

        The norm is that of the original features' coefficients, without the intercept.
        """
        w = np.zeros((*t.shape[:-1], self.scaling.n_columns))
        w[..., self.independent] = t
        if len(self.dependent):
            first = self.scaling.first_feature
            map_ = self._map
            w[..., map_.columns] = t[..., map_.positions] @ map_.r_inverse.T @ map_.orthonormal.T * map_.scale
            w[..., :first] -= w[..., self.dependent] @ self.combinations[:first].T
        return w

    def least_norm_adjoint(self, gradient: Array) -> Array:
        """The transpose of `least_norm`, which turns a gradient in w into one in t."""
        result = gradient[..., self.independent]
        if len(self.dependent):
            first = self.scaling.first_feature
            map_ = self._map
            gradient = gradient.copy()
            gradient[..., self.dependent] -= gradient[..., :first] @ self.combinations[:first]
            result[..., map_.positions] = gradient[..., map_.columns] * map_.scale @ map_.orthonormal @ map_.r_inverse
        return result

    def norm_factor(self) -> Matrix:
        """The matrix E such that |E t| is the norm of `least_norm(t)`."""
        first = self.scaling.first_feature
        scale = self.scaling.scale[self.independent[first:] - first]
        factor = np.diag(np.concatenate([np.zeros(first), 1 / scale]))
        factor[np.ix_(self._map.positions, self._map.positions)] = self._map.r_inverse
        return factor[first:]

    def singular_values(self) -> Array:
        """The non-zero singular values of the weighted features in their own units, centred beside an intercept."""
        first = self.scaling.first_feature
        centred = self.r_factor[first:]
        scale = self.scaling.scale[np.append(self.independent[first:], self.dependent) - first]
        rows = np.hstack([centred[:, first:], centred @ self.combinations]) * scale
        # Columns in falling order of size keep the digits of the small values.
        order = np.argsort(-np.abs(rows).max(axis=0, initial=0.0))
        return np.linalg.svd(rows[:, order], compute_uv=False)


def r_factor_of(design: Design, weights: Vector, *, quick: bool = False) -> Matrix:
    """The R factor of the weighted design: from its Gram matrix where that is safe, and otherwise by Householder QR.

    Unless asked to be `quick`, a small problem gets Householder QR in any case, as that is the more accurate.
    """
    n_rows, n_columns = design.shape
    if n_rows >= n_columns and (quick or n_rows * n_columns**2 > 1e6):
        gram = design.gram(weights)
        max_condition = qr.max_cholesky_condition(n_columns)
        r_factor = qr.by_cholesky(gram, max_condition)
        if r_factor is None:
            r_factor = _by_pivoted_cholesky(design, weights, gram, max_condition)
        if r_factor is not None:
            return r_factor
    return qr.by_householder(design, weights)


def _by_pivoted_cholesky(design: Design, weights: Vector, gram: Matrix, max_condition: float) -> Matrix | None:
    """The R factor from a singular Gram matrix, or None unless each column is plainly independent or exactly dependent.

    One-hot columns beside an intercept are the usual case.
    """
    norms = np.sqrt(np.diagonal(gram)) + _TINY
    _, pivots, rank, _ = lapack.dpstrf(gram / norms / norms[:, None], tol=1e-9)
    independent, dependent = pivots[:rank] - 1, pivots[rank:] - 1  # LAPACK counts from 1
    leading = qr.by_cholesky(gram[np.ix_(independent, independent)], max_condition)
    if leading is None:
        return None

    # Each dependent column gives a null vector, which is refined once and then checked against the rows themselves.
    null = np.zeros((len(dependent), len(gram)))
    null[np.arange(len(dependent)), dependent] = 1.0
    null[:, independent] = -qr.solve_normal(leading, gram[np.ix_(dependent, independent)])
    for batch in row_blocks(len(dependent), design.shape[0] // 64):
        gradient = design.transposed_times(weights * design.times(null[batch]))
        null[batch, independent] -= qr.solve_normal(leading, gradient[:, independent])
        distances = np.sqrt(np.square(design.times(null[batch])) @ weights)
        if (distances > RANK_TOL / 10 * norms[dependent[batch]]).any():
            return None

    rows = np.empty((rank, len(gram)))
    rows[:, independent] = leading
    rows[:, dependent] = -leading @ null[:, independent].T
    return qr.of_rows(rows)


def _smallest_singular_value(r_factor: Matrix) -> float:
    """An estimate of the smallest singular value that errs on the low side."""
    one_norm = float(np.abs(r_factor).sum(axis=0).max())
    return one_norm / qr.condition(r_factor, np.ones(len(r_factor))) / np.sqrt(len(r_factor))
