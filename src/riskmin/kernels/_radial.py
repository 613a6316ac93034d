"""Radial kernels, which fall with distance. Each takes one width, or one for each feature."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Never, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from riskmin._runtime.lazy_scipy import special
from riskmin._runtime.rows import as_matrix
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.kernels._base import VectorKernel, check_number
from riskmin.kernels._geometry import as_matrices, distances

Width: TypeAlias = float | tuple[float, ...]

# The Matern kernel is a polynomial in t, with these coefficients, times exp(-t).
_MATERN_POLYNOMIALS = {0.5: (1.0, 0.0, 0.0), 1.5: (1.0, 1.0, 0.0), 2.5: (1.0, 1.0, 1 / 3)}


class Radial(VectorKernel):
    """A kernel that is a function of the distance  sum_k rate_k |x_k - x'_k|^power."""

    _power: ClassVar[int] = 2

    @property
    @abstractmethod
    def _rate(self) -> Array:
        """The factor on each feature's term of the distance: a scalar, or one for each feature."""

    @abstractmethod
    def _at_unit_rate(self) -> "Radial":
        """The same kernel with a rate of 1, for features that have been scaled already."""

    def _of_distance(self, distance: Array) -> Array:
        return np.exp(-distance)

    @property
    def _polynomial(self) -> tuple[float, float, float] | None:
        """If the kernel is exp(-t) times a quadratic in t, the `_power`-th root of the distance, its coefficients."""
        return None

    def _rate_for(self, n_features: int) -> Array:
        """`_rate`, checked against the number of features."""
        rate = self._rate
        if rate.ndim and len(rate) != n_features:
            raise ValueError(f"{type(self).__name__} has {len(rate)} widths, but X has {n_features} features.")
        return rate

    def __call__(self, X: Rows, Y: Rows | None = None) -> Matrix:
        X, Y = as_matrices(X, Y)
        rate = self._rate_for(X.shape[1])
        if rate.ndim:
            return self._of_distance(distances(X, Y, self._power, weights=rate))
        return self._of_distance(rate * distances(X, Y, self._power))

    def diag(self, X: Rows) -> Vector:
        return np.ones(as_matrix(X).shape[0])

    @property
    def positive_definite(self) -> bool:
        return True


@dataclass(frozen=True, init=False, repr=False)
class _Exponential(Radial):
    """The kernel exp(-distance), whose width is given as sigma or as gamma = 1 / (power sigma^power)."""

    gamma: Width
    sigma: Width = field(compare=False)

    def __init__(self, *unnamed: Never, sigma: ArrayLike | None = None, gamma: ArrayLike | None = None) -> None:
        if unnamed:
            name = type(self).__name__
            raise TypeError(f"Say which width this is: {name}(sigma=...) or {name}(gamma=...).")
        if sigma is not None and gamma is not None:
            raise ValueError("Give sigma or gamma, not both: each determines the other.")
        if gamma is None:
            sigma = _check_width("sigma", 1.0 if sigma is None else sigma, minimum=1e-150)
            gamma = 1 / sigma if self._power == 1 else 0.5 / sigma / sigma
        else:
            gamma = _check_width("gamma", gamma, minimum=0)
            with np.errstate(divide="ignore", over="ignore"):
                sigma = 1 / gamma if self._power == 1 else np.sqrt(0.5 / gamma)
        object.__setattr__(self, "gamma", _hashable(gamma))
        object.__setattr__(self, "sigma", _hashable(sigma))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma!r})"

    @property
    def _rate(self) -> Array:
        return np.array(self.gamma)

    def _at_unit_rate(self) -> Self:
        return type(self)(gamma=1.0)

    def _replace(self, **changes: Any) -> Self:
        unknown = changes.keys() - {"gamma", "sigma"}
        if unknown:
            raise self._unknown_parameter(min(unknown))
        # One width replaces the other, unless `get_params` is being handed back as it was.
        changed = {name: value for name, value in changes.items() if not np.array_equal(value, getattr(self, name))}
        return type(self)(**changed) if changed else self


class Gaussian(_Exponential):
    """The Gaussian or RBF kernel, k(x, x') = exp(-gamma |x - x'|^2) = exp(-|x - x'|^2 / (2 sigma^2)).

    Parameters
    ----------
    sigma, gamma : float, or one for each feature
        The width (bandwidth), in either form. Give at most one; both are then attributes. The default is sigma = 1.

    See Also
    --------
    Matern : A family of rougher kernels, which tends to this one.
    GaussianSeries : The first terms of its feature map.

    Examples
    --------
    >>> Gaussian(sigma=2), Gaussian(sigma=[1, 2])
    (Gaussian(gamma=0.125), Gaussian(gamma=(0.5, 0.125)))
    >>> Gaussian(gamma=np.log(2))([[0], [1]])
    array([[1. , 0.5],
           [0.5, 1. ]])
    """


class Laplacian(_Exponential):
    """The Laplacian kernel of the L1 distance, k(x, x') = exp(-gamma sum_k |x_k - x'_k|), as in scikit-learn.

    Parameters
    ----------
    sigma, gamma : float, or one for each feature
        The width, in either form: gamma = 1 / sigma. Give at most one. The default is sigma = 1.

    See Also
    --------
    Matern : With nu=0.5, the same function of the Euclidean distance.

    Examples
    --------
    >>> Laplacian(gamma=np.log(2))([[0, 0]], [[1, -1]])
    array([[0.25]])
    """

    _power = 1

    @property
    def _polynomial(self) -> tuple[float, float, float]:
        return 1.0, 0.0, 0.0


@dataclass(frozen=True, kw_only=True)
class Matern(Radial):
    """The Matern kernel, k(x, x') = 2^(1 - nu) t^nu K_nu(t) / Gamma(nu), for t = sqrt(2 nu) |x - x'| / length_scale.

    Parameters
    ----------
    nu : float in [0.01, 50], default=1.5
        The smoothness. As it grows, the kernel tends to `Gaussian(sigma=length_scale)`. Values other than 0.5, 1.5
        and 2.5 need the Bessel function K_nu, which is hundreds of times slower.
    length_scale : float, or one for each feature, default=1.0

    References
    ----------
    Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, chapter 4.

    Examples
    --------
    >>> Matern(nu=0.5, length_scale=5 / np.log(2))([[0, 0]], [[3, 4]])
    array([[0.5]])
    """

    nu: float = 1.5
    length_scale: Width = 1.0

    def __post_init__(self) -> None:
        check_number("nu", self.nu, minimum=0.01)
        if self.nu > 50:
            raise ValueError(f"nu must be at most 50, not {self.nu!r}. Beyond that, use Gaussian(sigma=length_scale).")
        object.__setattr__(self, "nu", float(self.nu))
        length_scale = _check_width("length_scale", self.length_scale, minimum=1e-150)
        object.__setattr__(self, "length_scale", _hashable(length_scale))

    @property
    def _rate(self) -> Array:
        return np.array(2 * self.nu / np.array(self.length_scale) / self.length_scale)

    def _at_unit_rate(self) -> "Matern":
        return Matern(nu=self.nu, length_scale=math.sqrt(2 * self.nu))

    @property
    def _polynomial(self) -> tuple[float, float, float] | None:
        return _MATERN_POLYNOMIALS.get(self.nu)

    def _of_distance(self, distance: Array) -> Array:
        nu = self.nu
        t = np.minimum(np.sqrt(distance), 1e4)  # the kernel is 0 by then, and powers of t stay finite
        if polynomial := self._polynomial:
            return np.polyval(polynomial[::-1], t) * np.exp(-t)
        bessel = special.kve(nu, t)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.exp((1 - nu) * math.log(2) - special.gammaln(nu) + nu * np.log(t) + np.log(bessel) - t)
        # So near 0 that the Bessel function overflows, two terms of the series are exact.
        return np.where(np.isinf(bessel), 1 - t * t / (4 * max(nu - 1, 1)), np.minimum(values, 1.0))


@dataclass(frozen=True)
class MaternMixture(Radial):
    """The kernel (1 + smoothness r) exp(-r) of the Euclidean distance r: a mean of those of nu = 0.5 and nu = 1.5."""

    smoothness: float

    def __post_init__(self) -> None:
        check_number("smoothness", self.smoothness, minimum=0)
        if self.smoothness > 1:
            raise ValueError(f"smoothness must be at most 1, not {self.smoothness!r}.")

    @property
    def _rate(self) -> Array:
        return np.array(1.0)

    def _at_unit_rate(self) -> Self:
        return self

    @property
    def _polynomial(self) -> tuple[float, float, float]:
        return 1.0, self.smoothness, 0.0

    def _of_distance(self, distance: Array) -> Array:
        r = np.minimum(np.sqrt(distance), 1e4)
        return (1 + self.smoothness * r) * np.exp(-r)


def _check_width(name: str, width: Any, *, minimum: float) -> Array:
    values = np.array(width, dtype=object)
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{name} must be a number, or one number for each feature, not {width!r}.")
    for value in values.flat:
        check_number(name, value, minimum=minimum)
    return values.astype(np.float64)


def _hashable(values: Any) -> Width:
    return tuple(values.tolist()) if np.ndim(values) else float(values)


def has_one_width(kernel: object) -> bool:
    """Whether a kernel is a built-in radial one that is isotropic: all features share its width."""
    return isinstance(kernel, Radial) and type(kernel) in (Gaussian, Laplacian, Matern) and not kernel._rate.ndim
