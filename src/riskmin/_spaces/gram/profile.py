"""The Gaussian, polynomial and sigmoid kernels, as compiled code evaluates them.

Each is a scalar function, its *profile*, of the *argument*  u . v + offset(u) + offset(v),  where u and v are the
scaled points:

    Gaussian      2 ^ argument         with offset(u) = -|u|^2 / 2
    polynomial    argument ^ degree    with offset(u) = coef0 / 2
    sigmoid       tanh(argument)       with the same offset
"""

import math
from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, inlined
from riskmin._runtime.simd import exp2, fill, tanh
from riskmin._runtime.types import Array, Vector
from riskmin.kernels import Gaussian, Polynomial, Sigmoid

#: The kernels that have a profile. A subclass may have changed the formula, and has none.
PROFILED = (Gaussian, Polynomial, Sigmoid)

#: A point whose Gaussian offset is below this is *far* from the centre. The argument is a difference of terms as large
#: as the offsets, which costs near points a few bits. For far ones, the values that matter are recomputed from u - v.
FAR_OFFSET = -64.0


class Profile(NamedTuple):
    """A kernel's parameters. Points are multiplied by `scale`; the Gaussian uses no `offset` or `degree`."""

    gaussian: bool
    scale: float
    offset: float = 0.0
    degree: int = 0
    sigmoid: bool = False

    @classmethod
    def of(cls, kernel: Gaussian | Polynomial | Sigmoid) -> "Profile":
        if isinstance(kernel, Gaussian):
            return cls(gaussian=True, scale=math.sqrt(2 * float(kernel._rate) / math.log(2)))
        profile = cls(gaussian=False, scale=math.sqrt(kernel.gamma), offset=kernel.coef0 / 2)
        if isinstance(kernel, Sigmoid):
            return profile._replace(sigmoid=True)
        return profile._replace(degree=int(kernel.degree))

    @property
    def positive_definite(self) -> bool:
        return not self.sigmoid and (self.offset >= 0 or self.degree == 0)

    def offsets(self, squared_norms: Vector) -> Vector:
        """offset(u), from the squared norms of the scaled points."""
        return -0.5 * squared_norms if self.gaussian else np.full(len(squared_norms), self.offset)

    def diagonal(self, squared_norms: Vector) -> Vector:
        """k(x, x), from the squared norms of the scaled points."""
        if self.gaussian:
            return np.ones_like(squared_norms)
        if self.sigmoid:
            return np.tanh(squared_norms + 2 * self.offset)
        with np.errstate(over="ignore"):
            return (squared_norms + 2 * self.offset) ** self.degree

    def fits_float32(self, squared_norms: Vector) -> bool:
        """Whether the arguments and the values are safely within float32's range."""
        largest = squared_norms.max(initial=0.0)
        if self.gaussian:
            return bool(largest < 1e30)
        largest_value = self._replace(offset=abs(self.offset)).diagonal(largest)
        return bool(1e-12 < largest_value < 1e18 and largest + abs(self.offset) < 1e30)

    def float32_error_bound(self, squared_norms: Vector, dot_length: int, sum_length: int) -> Vector:
        """`KernelEvaluator.float32_error_bound`, for dot products and float32 sums of these lengths.

        Each rounding is given its largest possible size, and they are taken to be independent. By Hoeffding's
        inequality, their sum then passes six times the root of their squares in under one row in ten million.
        Near duplicates do round alike, so a `Gram` also tests the bound on the rows that it has.
        """
        six_roundings = 6 * 2.0**-24
        of_sum = sum_length / math.sqrt(3) + 3  # partial sums may all be of one sign; then the value's own digits
        of_dot = math.sqrt(dot_length + 4)
        if self.gaussian:  # a partial argument is at most |u|^2 + |v|^2, and k falls faster than that can grow
            return six_roundings * np.sqrt(of_sum**2 + (of_dot * (1.75 * squared_norms + 1.5)) ** 2)
        return six_roundings * math.hypot(of_sum, of_dot * self.degree) * self.diagonal(squared_norms) ** 0.5


@inlined
def apply_profile(profile: Profile, argument: Any, like: Array) -> Any:
    """The kernel's values for four registers of arguments, in the precision of `like`."""
    if profile.gaussian:
        return exp2(argument)
    if profile.sigmoid:
        return tanh(argument)
    value = fill(like, 1.0, 4)
    for _ in range(profile.degree):
        value = value * argument
    return value


@helper
def repair_threshold(offset: float, n_features: int, like: Array) -> float:
    """The argument below which a far point's kernel value is so small that its rounding error is negligible."""
    eps = 2.0**-23 if like.itemsize == 4 else 2.0**-52
    return 8.0 * (n_features + 4) * eps * offset - math.log2(-offset)
