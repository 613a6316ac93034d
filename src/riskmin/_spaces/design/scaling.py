"""The centring and scaling that turn features into a design's columns, and the way back for coefficients."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._spaces.design.columns import Ranges, exact_centre, exact_scale


@dataclass(frozen=True)
class ColumnScaling:
    """The map from a row x to (1, (x[features] - origin) / scale), without the 1 if there is no intercept.

    The map does not round, and leaves every entry within [-1, 1]. The rest of the `n_features` are dropped, as they
    can have no effect on the fit: they are zero, or constant beside an intercept.
    """

    n_features: int
    features: Indices
    origin: Vector
    scale: Vector
    intercept: bool
    #: Whether one of the dropped features is a constant that could take the intercept's place.
    has_constant: bool = False

    @classmethod
    def of(cls, ranges: Ranges, n_features: int, *, intercept: bool) -> "ColumnScaling":
        origin = exact_centre(ranges.low, ranges.high) if intercept else np.zeros(len(ranges.features))
        radius = np.maximum(ranges.high - origin, origin - ranges.low)
        is_kept = radius > 0
        return cls(
            n_features=n_features,
            features=ranges.features[is_kept],
            origin=origin[is_kept],
            scale=exact_scale(radius[is_kept]),
            intercept=intercept,
            has_constant=bool(origin[~is_kept].any()),
        )

    @property
    def first_feature(self) -> int:
        """The design's column at which the features start: 1 after an intercept, and otherwise 0."""
        return int(self.intercept)

    @property
    def n_columns(self) -> int:
        return self.first_feature + len(self.features)

    def select(self, columns: Indices) -> "ColumnScaling":
        """The scaling of some of the design's columns, which must start with the intercept's if there is one."""
        kept = columns[self.first_feature :] - self.first_feature
        return replace(self, features=self.features[kept], origin=self.origin[kept], scale=self.scale[kept])

    def coefficients(self, w: Array) -> Array:
        """The coefficients of all the original features, along the last axis."""
        coef = np.zeros((*w.shape[:-1], self.n_features))
        coef[..., self.features] = w[..., self.first_feature :] / self.scale
        return coef

    def intercepts(self, *terms: Matrix) -> Vector:
        """The score at x = 0 for each row of w = sum(terms), in exact arithmetic that is rounded only at the end."""
        if not self.intercept:
            return np.zeros(len(terms[0]))
        shifted = np.flatnonzero(self.origin)
        zero_row = np.concatenate([[1.0], (-self.origin / self.scale)[shifted]])
        w = np.stack(terms, axis=1)[:, :, np.concatenate([[0], shifted + 1])]
        # Halves of mantissas have exact products, and the exponents are kept apart so that nothing overflows.
        x_high, x_low, x_exponents = _split(zero_row)
        w_high, w_low, w_exponents = _split(w)
        products = np.stack([x_high * w_high, x_high * w_low, x_low * w_high, x_low * w_low], axis=-1)
        exponents = np.where(w == 0, -(2**20), x_exponents + w_exponents)[..., None]
        shifts = exponents.max(axis=(1, 2, 3)) - 900
        products = np.ldexp(products, exponents - shifts[:, None, None, None])
        with np.errstate(over="ignore"):
            return np.ldexp([math.fsum(each.ravel().tolist()) for each in products], shifts)

    def to_design(self, coef: Matrix, intercepts: Vector) -> Matrix:
        """The coefficients w of the design's columns, for a model that is given on the original features."""
        slopes = coef[:, self.features]
        at_origin = (intercepts + slopes @ self.origin)[:, None]
        return np.hstack([at_origin[:, : self.first_feature], slopes * self.scale])


def _split(values: Array) -> tuple[Array, Array, Array]:
    """The high and the low 26 bits of each value's mantissa, and its exponent."""
    mantissas, exponents = np.frexp(values)
    high = np.rint(mantissas * 2.0**26) / 2.0**26
    return high, mantissas - high, exponents
