"""The joint distribution of a label and its features, with Gaussian classes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from riskmin._runtime.types import EPS, Indices, Matrix, Vector
from riskmin._solvers.gaussian.covariance import Covariance
from riskmin._solvers.gaussian.moments import Moments


@dataclass(frozen=True)
class Mixture:
    """A mixture with one Gaussian for each class. There is a covariance for each class, or one for all.

    It works on standardised rows, z = (x - centre)[features] / scale, and `means` are in those units. The other
    features were constant, and are ignored.
    """

    priors: Vector
    centre: Vector
    features: Indices
    scale: Vector
    means: Matrix
    covariances: tuple[Covariance, ...]

    @classmethod
    def of(cls, moments: Moments, priors: Vector, shrinkage: float | Literal["auto"]) -> "Mixture":
        shares = moments.weights / moments.weights.sum()
        reference = moments.origins[np.argmax(shares)]  # differences from a row keep their digits
        centre = reference + shares @ ((moments.origins - reference) + moments.offsets)
        has_rows = moments.weights > 0
        means = ((moments.origins - centre) + moments.offsets) * has_rows[:, None]

        # A feature that varies only between classes takes its scale from that.
        variances = np.where(moments.pooled_variances > 0, moments.pooled_variances, shares @ np.square(means))
        features = np.flatnonzero(variances > 0)
        scale = np.sqrt(variances[features])

        magnitudes = np.abs(moments.means)[:, features]
        if moments.is_pooled:
            magnitudes = magnitudes.max(axis=0, keepdims=True)
        roundings = 2 * EPS * magnitudes / scale
        covariances = tuple(
            Covariance.of(scatter, weight, features, scale, rounding, shrinkage)
            for scatter, weight, rounding in zip(
                moments.scatters, moments.scatter_weights.tolist(), roundings, strict=True
            )
        )
        return cls(priors, centre, features, scale, means[:, features] / scale, covariances)

    @property
    def is_shared(self) -> bool:
        return len(self.covariances) == 1

    @property
    def log_priors(self) -> Vector:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)

    def covariance(self, k: int) -> Covariance:
        """The covariance of class k."""
        return self.covariances[0 if self.is_shared else k]

    @cached_property
    def linear_rule(self) -> tuple[Matrix, Vector]:
        """The coefficients and intercept of each class's score, which is linear in z if the covariance is shared."""
        coef = self.covariances[0].solve(self.means)
        return coef, self.log_priors - (coef * self.means).sum(axis=1) / 2

    @cached_property
    def discriminants(self) -> tuple[Matrix, Vector]:
        """Fisher's directions in z, for a shared covariance, and the variance of the class means along each.

        There is one for each class but one, the best first. The variance within a class is 1 along each, unless the
        means do not vary along it, and then it is all zeros. The first class whose mean is off centre is negative.
        """
        spread = np.sqrt(self.priors)[:, None] * (self.means - self.priors @ self.means)
        solved = self.covariances[0].solve(spread)
        variances, mixes = np.linalg.eigh(spread @ solved.T)
        variances, mixes = variances[:0:-1], mixes.T[:0:-1]
        is_used = variances > 1e-14 * variances.max(initial=0.0)
        signs = -np.sign(mixes[np.arange(len(mixes)), (np.abs(mixes) > 1e-6).argmax(axis=1)])
        factors = is_used * signs / np.sqrt(np.where(is_used, variances, 1.0))
        return factors[:, None] * mixes @ solved, is_used * variances

    def standardise(self, X: Matrix) -> Matrix:
        z = X - self.centre
        if len(self.features) < len(self.centre):
            z = z.take(self.features, axis=1)
        z /= self.scale
        return z

    def scores(self, z: Matrix) -> Matrix:
        """The log posterior of each class, plus a number that depends only on the row."""
        return self._linear_scores(z) if self.is_shared else self._quadratic_scores(z)

    @property
    def has_distant_means(self) -> bool:
        """Whether the terms of the `linear_rule` are so large that differences between classes would lose digits."""
        _, intercepts = self.linear_rule
        return bool(len(intercepts) > 2 and intercepts[self.priors > 0].min() < -1e5)

    def _linear_scores(self, z: Matrix) -> Matrix:
        coef, intercepts = self.linear_rule
        scores = z @ coef.T + intercepts
        if self.has_distant_means:
            # Terms this large cancel, so measure each row again from the mean of the class that seems nearest.
            nearest = scores.argmax(axis=1)
            for k in np.unique(nearest):
                rows = nearest == k
                relative_coef = coef - coef[k]
                scores[rows] = (z[rows] - self.means[k]) @ relative_coef.T + self.log_priors
                scores[rows] -= (relative_coef * (self.means - self.means[k])).sum(axis=1) / 2
        return scores

    def _quadratic_scores(self, z: Matrix) -> Matrix:
        scores = np.full((len(z), len(self.priors)), -np.inf)
        for k in np.flatnonzero(self.priors):
            covariance = self.covariances[k]
            distances = covariance.mahalanobis(z - self.means[k])
            scores[:, k] = self.log_priors[k] - (distances + covariance.log_determinant()) / 2
        return scores

    def sample(self, n_rows: int, rng: np.random.Generator | np.random.RandomState) -> tuple[Matrix, Indices]:
        """Draw standardised rows, and return them with their classes."""
        labels = rng.choice(len(self.priors), n_rows, p=self.priors)
        z = rng.standard_normal((n_rows, len(self.features)))
        for k in np.unique(labels):
            z[labels == k] = self.covariance(k).correlate(z[labels == k]) + self.means[k]
        return z, labels

    def unstandardise(self, z: Matrix) -> Matrix:
        X = np.tile(self.centre, (len(z), 1))
        X[:, self.features] += z * self.scale
        return X

    def negative_log_likelihood(self, moments: Moments) -> float:
        """The negative log-likelihood of the labelled rows behind these moments, over the features that vary."""
        constant = len(self.features) * math.log(2 * math.pi) + 2 * np.log(self.scale).sum()
        deviances = [
            constant + covariance.log_determinant() + covariance.mean_mahalanobis() for covariance in self.covariances
        ]
        has_rows = moments.weights > 0
        return float(moments.scatter_weights @ deviances / 2 - moments.weights[has_rows] @ self.log_priors[has_rows])
