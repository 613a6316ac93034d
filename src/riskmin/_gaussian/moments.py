"""The weights, means and scatter of each class. Those of separate batches merge exactly."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._design.columns import dense_rows
from riskmin._design.design import fold, row_blocks
from riskmin._runtime.workers import Workers
from riskmin._typing import Indices, Matrix, Rows, Vector


class Scatter(NamedTuple):
    """A sum of outer products: its diagonal and, if the rest is wanted, either the `square` or its `rows`.

    The rows are kept while there are fewer of them than features, so wide data never needs the square.
    """

    diagonal: Vector
    rows: Matrix | None = None
    square: Matrix | None = None

    @classmethod
    def of(cls, rows: Matrix, *, is_diagonal: bool) -> "Scatter":
        if is_diagonal or len(rows) < rows.shape[1]:
            return cls(np.einsum("ij,ij->j", rows, rows), None if is_diagonal else rows)
        square = rows.T @ rows
        return cls(np.diagonal(square).copy(), square=square)

    @property
    def is_diagonal(self) -> bool:
        return self.rows is None and self.square is None

    def matrix(self) -> Matrix:
        if self.rows is not None:
            return self.rows.T @ self.rows
        return np.diag(self.diagonal) if self.square is None else self.square

    def plus(self, other: "Scatter") -> "Scatter":
        if self.is_diagonal:
            return Scatter(self.diagonal + other.diagonal)
        if self.rows is not None and other.rows is not None:
            return Scatter.of(np.vstack([self.rows, other.rows]), is_diagonal=False)
        return Scatter(self.diagonal + other.diagonal, square=self.matrix() + other.matrix())


@dataclass(frozen=True)
class Moments:
    """A class's mean is its origin, which is one of its rows, plus its offset.

    So a large offset costs no digits, and a feature that is constant in a class has a scatter of exactly 0.
    There is a scatter for each class, or one that is pooled over all.
    """

    weights: Vector
    origins: Matrix
    offsets: Matrix
    scatters: tuple[Scatter, ...]
    is_pooled: bool

    @classmethod
    def of(
        cls,
        X: Rows,
        labels: Indices,
        classes: int,
        weights: Vector,
        workers: Workers,
        *,
        is_pooled: bool,
        is_diagonal: bool,
    ) -> "Moments":
        width = X.shape[1]
        order = np.argsort(np.where(weights > 0, labels, classes).astype(np.min_scalar_type(classes)), kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(labels[weights > 0], minlength=classes))])

        def of_rows(rows: Indices) -> Moments:
            block, own = dense_rows(X, rows), weights[rows]
            origin = block[np.argmax(own)].copy()
            with np.errstate(over="ignore", invalid="ignore"):  # the caller looks at the result
                block -= origin
                offset = own @ block / own.sum()
                block -= offset
                if (own != 1).any():
                    block *= np.sqrt(own)[:, None]
                scatter = Scatter.of(block, is_diagonal=is_diagonal)
            return cls(own.sum(keepdims=True), origin[None, :], offset[None, :], (scatter,), is_pooled)

        totals, (origins, offsets) = np.zeros(classes), np.zeros((2, classes, width))
        scatters = [Scatter.of(np.empty((0, width)), is_diagonal=is_diagonal)] * (1 if is_pooled else classes)
        for k in np.flatnonzero(np.diff(starts)):
            members = order[starts[k] : starts[k + 1]]
            blocks = [
                members[rows] for rows in row_blocks(len(members), width // 2, 16 if is_diagonal else min(width, 1024))
            ]
            found, place = fold(of_rows, cls.merged, blocks, workers), 0 if is_pooled else k
            totals[k], origins[k], offsets[k] = found.weights[0], found.origins[0], found.offsets[0]
            with np.errstate(over="ignore", invalid="ignore"):
                scatters[place] = scatters[place].plus(found.scatters[0])
        return cls(totals, origins, offsets, tuple(scatters), is_pooled)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both batches together, by the formula of Chan, Golub and LeVeque."""
        weights, is_ours = self.weights + other.weights, (self.weights >= other.weights)[:, None]
        lighter = np.minimum(self.weights, other.weights) / np.where(weights > 0, weights, 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            apart = (other.origins - self.origins) + (other.offsets - self.offsets)
            offsets = np.where(
                is_ours, self.offsets + lighter[:, None] * apart, other.offsets - lighter[:, None] * apart
            )
            between = np.sqrt(lighter * np.maximum(self.weights, other.weights))[:, None] * apart
            groups = [between] if self.is_pooled else between[:, None]
            scatters = tuple(
                a.plus(b).plus(Scatter.of(rows[rows.any(axis=1)], is_diagonal=a.is_diagonal))
                for a, b, rows in zip(self.scatters, other.scatters, groups, strict=True)
            )
        return Moments(weights, np.where(is_ours, self.origins, other.origins), offsets, scatters, self.is_pooled)

    def placed(self, places: Indices, classes: int) -> "Moments":
        """The same, with these classes at `places` among more, which have no rows."""
        width = self.origins.shape[1]
        weights, (origins, offsets) = np.zeros(classes), np.zeros((2, classes, width))
        weights[places], origins[places], offsets[places] = self.weights, self.origins, self.offsets
        scatters = self.scatters
        if not self.is_pooled:
            empty = Scatter.of(np.empty((0, width)), is_diagonal=scatters[0].is_diagonal)
            own = dict(zip(places.tolist(), scatters, strict=True))
            scatters = tuple(own.get(k, empty) for k in range(classes))
        return Moments(weights, origins, offsets, scatters, self.is_pooled)

    @functools.cached_property
    def pooled_variances(self) -> Vector:
        return sum(scatter.diagonal for scatter in self.scatters) / self.weights.sum()

    @property
    def scatter_weights(self) -> Vector:
        """The weight behind each scatter."""
        return self.weights.sum(keepdims=True) if self.is_pooled else self.weights
