"""A covariance matrix by its eigendecomposition, in units of the features' pooled standard deviations."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._solvers.gaussian.moments import Scatter

# The variance that a density is given in a direction where the covariance has none.
_VARIANCE_FLOOR = 1e-10
# A direction has no variance if its standard deviation is below this share of the largest.
_RANK_RTOL = 1e-12


@dataclass(frozen=True)
class Covariance:
    """The matrix  (1 - shrinkage) V' diag(eigenvalues) V + shrinkage I,  where V has `eigenvectors` as rows.

    A diagonal covariance has no `eigenvectors`: V is I. A singular one has fewer than `n_features`, and the
    directions that they do not span are its null space.
    """

    eigenvectors: Matrix | None
    eigenvalues: Vector
    shrinkage: float
    n_features: int
    #: The norm of the rounding error with which a row was stored.
    rounding: float

    @classmethod
    def of(
        cls,
        scatter: Scatter,
        weight: float,
        features: Indices,
        scale: Vector,
        rounding: Vector,
        shrinkage: float | Literal["auto"],
    ) -> "Covariance":
        """The covariance of `features / scale`, from the scatter of rows that have this total weight.

        `rounding` is the error with which each feature was stored, in those units.
        """
        divisor = scale * np.sqrt(weight or 1.0)
        if scatter.factor is None:
            eigenvectors = None
            eigenvalues = scatter.diagonal[features] / divisor / divisor
        else:
            _, deviations, directions = np.linalg.svd(scatter.factor[:, features] / divisor, full_matrices=False)
            noise = _RANK_RTOL * deviations.max(initial=0.0) + np.linalg.norm(directions * rounding, axis=1)
            eigenvectors = directions[deviations > noise]
            eigenvalues = np.square(deviations[deviations > noise])
        if shrinkage == "auto":
            shrinkage = _estimate_shrinkage(eigenvalues, len(features), weight, is_diagonal=eigenvectors is None)
        return cls(eigenvectors, eigenvalues, float(shrinkage), len(features), float(np.linalg.norm(rounding)))

    @property
    def _shrunk_eigenvalues(self) -> Vector:
        return (1 - self.shrinkage) * self.eigenvalues + self.shrinkage

    @property
    def variances(self) -> Vector:
        """The density's variance along each eigenvector."""
        return np.where(self._shrunk_eigenvalues > 1e-250, self._shrunk_eigenvalues, _VARIANCE_FLOOR)

    @property
    def null_variance(self) -> float:
        """The density's variance in the null space."""
        return max(self.shrinkage, _VARIANCE_FLOOR)

    def _project(self, z: Matrix) -> tuple[Matrix, Matrix | None]:
        """Each row's coordinates along the eigenvectors, and its part in the null space, if there is one."""
        if self.eigenvectors is None:
            return z, None
        coordinates = z @ self.eigenvectors.T
        if len(self.eigenvectors) >= self.n_features:
            return coordinates, None
        return coordinates, z - coordinates @ self.eigenvectors

    def _from_coordinates(self, coordinates: Matrix) -> Matrix:
        return coordinates if self.eigenvectors is None else coordinates @ self.eigenvectors

    def log_determinant(self) -> float:
        nullity = self.n_features - len(self.eigenvalues)
        return float(np.log(self.variances).sum() + nullity * np.log(self.null_variance))

    def mahalanobis(self, z: Matrix) -> Vector:
        """The squared Mahalanobis length of each row."""
        coordinates, null_part = self._project(z)
        squares = np.square(coordinates) @ (1 / self.variances)
        if null_part is None:
            return squares
        return squares + np.einsum("ij,ij->i", null_part, null_part) / self.null_variance

    def mean_mahalanobis(self) -> float:
        """The mean of `mahalanobis` over the rows that gave the covariance."""
        return float((self.eigenvalues / self.variances).sum())

    def solve(self, z: Matrix) -> Matrix:
        """The inverse covariance times each row. A part in the null space that is only rounding is dropped."""
        coordinates, null_part = self._project(z)
        result = self._from_coordinates(coordinates / self.variances)
        if null_part is not None and np.linalg.norm(null_part) > 1e-11 * np.linalg.norm(z) + self.rounding:
            _, null_part = self._project(null_part)  # again, as the tiny variance would magnify what rounding left
            assert null_part is not None
            result += null_part / self.null_variance
        return result

    def correlate(self, noise: Matrix) -> Matrix:
        """Rows with this covariance, made from standard normal ones."""
        coordinates, null_part = self._project(noise)
        result = self._from_coordinates(coordinates * np.sqrt(self._shrunk_eigenvalues))
        return result if null_part is None else result + np.sqrt(self.shrinkage) * null_part


def _estimate_shrinkage(eigenvalues: Vector, n_features: int, weight: float, *, is_diagonal: bool) -> float:
    """The estimate's sampling variance over its squared distance from I, as in Chen et al.'s oracle approximation."""
    squared_norm = float(eigenvalues @ eigenvalues)
    trace = eigenvalues.sum()
    distance = squared_norm - 2 * trace + n_features
    variance = (squared_norm + (squared_norm if is_diagonal else trace**2)) / (weight + 1)
    # A class with one row has no scatter, and so no evidence against I.
    return float(variance / distance) if 0 < variance < distance else 1.0
