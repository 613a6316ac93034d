"""The loss's Hessian in the variables of a working set: stored as a matrix, or applied through the design's columns."""

import itertools
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._solvers.linear.l1.columns import NS_PER_BLAS_TERM, NS_PER_DENSE_ENTRY, ColumnStore
from riskmin._solvers.linear.l1.coordinate_descent import QuadraticModel, sweep_columns, sweep_hessian
from riskmin._solvers.linear.l1.curvature import Curvature
from riskmin._spaces.design import qr

# The most variables whose Hessian is stored.
_MAX_STORED = 4096
_NS_PER_CALL = 1e4
# The share by which a factorisation raises the diagonal. Dependent columns then give a long step along their null
# space, which ends where one of them reaches 0.
_DAMPING = 1e-13


class Variables:
    """The entries of a coefficient matrix that a `mask` picks, in order of output and then of column."""

    def __init__(self, source: ColumnStore, mask: Array) -> None:
        self.source = source
        self.mask = mask
        self.columns = np.flatnonzero(mask) % max(mask.shape[1], 1)
        bounds = [0, *np.count_nonzero(mask, axis=1).cumsum().tolist()]
        #: Each output's variables.
        self.parts = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        source.load(np.flatnonzero(mask.any(axis=0)))

    def __len__(self) -> int:
        return len(self.columns)

    def scores(self, coef: Vector) -> Matrix:
        scores = np.zeros((len(self.parts), self.source.design.shape[0]))
        for part, out in zip(self.parts, scores, strict=True):
            self.source.times(self.columns[part], coef[part], out)
        return scores

    def transposed_times(self, duals: Matrix) -> Vector:
        products = np.empty(len(self))
        for part, values in zip(self.parts, duals, strict=True):
            self.source.transposed_times(self.columns[part], values, products[part])
        return products


class Stored(NamedTuple):
    """A Hessian of one output, in the coefficients of these columns."""

    columns: Indices
    matrix: Matrix


def damped_factor(matrix: Matrix, support: Indices, l2: Vector) -> Matrix:
    """`Hessian.factor`, of a stored matrix."""
    diagonal = np.diagonal(matrix)[support] + l2
    damping = _DAMPING
    while True:
        block = matrix.take(support, axis=0).take(support, axis=1)
        np.fill_diagonal(block, (1 + damping) * diagonal + 1e-300)
        lower, failed = dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
        if not failed or damping > 1:
            return lower.T
        damping *= 100


class Hessian:
    """The Hessian H of some variables. Entries that are `known` from an earlier working set are reused."""

    def __init__(self, variables: Variables, curvature: Curvature, known: Stored | None = None) -> None:
        self.variables = variables
        self.curvature = curvature
        #: The last matrix that was formed.
        self.known = known
        self._matrix: Matrix | None = None

    def sweeper(self, n_sweeps: float) -> "Sweeper":
        """The form in which about so many sweeps take least time."""
        by_columns = ColumnSweeper(self.variables, self.curvature)
        if self.forming_ns <= n_sweeps * (by_columns.sweep_ns - MatrixSweeper.ns_for(len(self.variables))):
            return MatrixSweeper(self.matrix())
        return by_columns

    def times(self, step: Vector) -> Vector:
        return self.matrix() @ step

    def factor(self, support: Indices, l2: Vector) -> Matrix:
        """The upper Cholesky factor of H + diag(l2) on some variables, with as little damping as rounding allows."""
        return damped_factor(self.matrix(), support, l2)

    def factor_ns(self, order: int) -> float:
        """The time that `factor` will take on so many variables."""
        return self.forming_ns + NS_PER_BLAS_TERM * order**3 / 6 + 5 * order**2

    @property
    def forming_ns(self) -> float:
        """The time that `matrix` will take."""
        return self._first_forming_ns if self._matrix is None else 0.0

    @cached_property
    def _first_forming_ns(self) -> float:
        variables = self.variables
        if len(variables) > _MAX_STORED:
            return np.inf
        known_share = np.count_nonzero(self._is_known) / max(len(variables), 1)
        of_products = variables.source.gram_ns(variables.columns) * min(2 * (1 - known_share), 1.0)
        return float(of_products + 3 * len(variables) ** 2 + _NS_PER_CALL * (len(variables.parts) + 1) ** 2)

    @cached_property
    def _is_known(self) -> Array:
        is_known = np.zeros(self.variables.mask.shape[1], np.bool_)
        if self.known is not None:
            is_known[self.known.columns] = True
        return is_known[self.variables.columns]

    def matrix(self) -> Matrix:
        if self._matrix is None:
            self._matrix = self._of_one_output() if self.curvature.proba is None else self._of_softmax()
            self.known = Stored(self.variables.columns, self._matrix)
        return self._matrix

    def _of_one_output(self) -> Matrix:
        source = self.variables.source
        columns = self.variables.columns
        weights = self.curvature.diagonal[0]
        if self.known is None or self._is_known.mean() < 0.5:
            return source.cross_products(columns, columns, weights)
        places = self.known.columns.searchsorted(columns).clip(max=len(self.known.columns) - 1)
        matrix = self.known.matrix.take(places, axis=0).take(places, axis=1)
        new = np.flatnonzero(~self._is_known)
        if len(new):
            matrix[new] = source.cross_products(columns[new], columns, weights)
            matrix[:, new] = matrix[new].T
        return matrix

    def _of_softmax(self) -> Matrix:
        variables = self.variables
        diagonal, cost, proba = self.curvature
        assert proba is not None
        matrix = -variables.source.between_parts(variables.columns, variables.parts, proba * np.sqrt(cost))
        for part, weights in zip(variables.parts, diagonal, strict=True):
            columns = variables.columns[part]
            matrix[part, part] = variables.source.cross_products(columns, columns, weights)
        return matrix


class SquareRootHessian(Hessian):
    """A Hessian of one output that is never formed, as that would square the columns' condition number.

    It is far slower, and is for the last digits among columns that are nearly dependent.
    """

    @staticmethod
    def is_affordable(variables: Variables) -> bool:
        n_entries = len(variables) * (len(variables) + variables.source.design.shape[0])
        return len(variables.parts) == 1 and n_entries <= qr.MAX_FACTOR_ENTRIES

    def sweeper(self, n_sweeps: float) -> "Sweeper":
        return ColumnSweeper(self.variables, self.curvature)

    def times(self, step: Vector) -> Vector:
        return self.variables.transposed_times(self.curvature.times(self.variables.scores(step)))

    def factor(self, support: Indices, l2: Vector) -> Matrix:
        weights = self.curvature.diagonal[0]
        columns = np.zeros((len(support), len(weights)))
        for column, out in zip(self.variables.columns[support, None], columns, strict=True):
            self.variables.source.times(column, np.ones(1), out)
        columns *= np.sqrt(weights)
        floor = _DAMPING**2 * np.square(columns).sum(axis=1) + 1e-300
        return np.ascontiguousarray(qr.of_rows(np.vstack([columns.T, np.diag(np.sqrt(l2 + floor))])))

    def factor_ns(self, order: int) -> float:
        return 0.0  # Sweeps have been tried.


class Sweeper(ABC):
    """A form of the Hessian on which coordinate descent can sweep. It keeps an image of the step, which is linear."""

    sweep_ns: float

    @abstractmethod
    def image_of(self, step: Vector) -> Array: ...

    @abstractmethod
    def quadratic_form(self, step: Vector, image: Array) -> float:
        """s' H s."""

    @abstractmethod
    def sweep(self, model: QuadraticModel, step: Vector, image: Array) -> float:
        """Improve a step and its image in place. Returns a measure of the decrease."""


class MatrixSweeper(Sweeper):
    """The image of a step s is H s, so a sweep reads no rows."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = np.ascontiguousarray(matrix)
        self.sweep_ns = self.ns_for(len(matrix))

    @staticmethod
    def ns_for(n_variables: int) -> float:
        return NS_PER_DENSE_ENTRY * n_variables**2 / 2 + _NS_PER_CALL

    def image_of(self, step: Vector) -> Array:
        return self._matrix @ step

    def quadratic_form(self, step: Vector, image: Array) -> float:
        return float(step @ image)

    def sweep(self, model: QuadraticModel, step: Vector, image: Array) -> float:
        return sweep_hessian(model, step, self._matrix, image)


class ColumnSweeper(Sweeper):
    """The image of a step is the change in the scores, times the curvature's diagonal."""

    def __init__(self, variables: Variables, curvature: Curvature) -> None:
        self._variables = variables
        self._curvature = curvature
        self._diagonal = np.full(len(variables), np.nan)
        self.sweep_ns = 1.5 * variables.source.product_ns(variables.columns) + _NS_PER_CALL * len(variables.parts)
        if curvature.proba is not None:
            self.sweep_ns += 4 * curvature.proba.size

    def image_of(self, step: Vector) -> Array:
        return self._curvature.diagonal * self._variables.scores(step)

    def quadratic_form(self, step: Vector, image: Array) -> float:
        change = image * self._inverse
        return float(np.vdot(change, self._curvature.times(change)))

    def sweep(self, model: QuadraticModel, step: Vector, image: Array) -> float:
        _, cost, proba = self._curvature
        if proba is None:
            return self._sweep_output(model, step, 0, image[0])

        # With the other classes held, a class has a model of one output, whose gradient is offset by their changes.
        shares = proba * self._inverse
        mean_change = (shares * image).sum(axis=0)
        gain = 0.0
        for k, own in enumerate(image):
            mean_change -= shares[k] * own
            offset = cost * proba[k] * mean_change
            own -= offset
            gain += self._sweep_output(model, step, k, own)
            own += offset
            mean_change += shares[k] * own
        return gain

    @cached_property
    def _inverse(self) -> Matrix:
        return 1 / np.maximum(self._curvature.diagonal, 1e-300)

    def _sweep_output(self, model: QuadraticModel, step: Vector, output: int, image: Vector) -> float:
        variables = self._variables
        part = variables.parts[output]
        weights = self._curvature.diagonal[output]
        columns = variables.columns[part]
        return sweep_columns(model, step, part.start, columns, variables.source.matrix, weights, self._diagonal, image)
