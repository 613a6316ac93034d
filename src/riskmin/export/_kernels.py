"""The values of a kernel between a row and some points."""

import itertools
from typing import Any

import numpy as np

from riskmin._runtime.rows import as_dense, as_matrix, count_rows
from riskmin._runtime.types import Matrix, Rows
from riskmin.export._errors import CannotExport
from riskmin.export._graph import Distances, Node, apply, clip, for_each_row, join, power, reduce, where
from riskmin.kernels import (
    Constant,
    Gaussian,
    GaussianSeries,
    Laplacian,
    Linear,
    Matern,
    Monomials,
    Polynomial,
    Sigmoid,
)
from riskmin.kernels._algebra import Multiple, Normalized, Power, Product, Sum, inverse_lengths
from riskmin.kernels._features import monomials
from riskmin.kernels._learned import Warped
from riskmin.kernels._mapped import Columns, column_position
from riskmin.kernels._radial import MaternMixture, Radial

# An ONNX file holds 2 GB.
_MAX_ENTRIES = 2 * 10**8
_RADIAL = (Gaussian, Laplacian, Matern, MaternMixture)


def kernel_values(kernel: Any, x: Node, points: Rows, *, with_itself: bool = False) -> Node:
    """k(x, z) for each of the points z. `with_itself` gives k(x, x) instead, and the points only name the columns."""

    def of(inner: Any) -> Node:
        return kernel_values(inner, x, points, with_itself=with_itself)

    kind = type(kernel)  # A subclass may have another formula.
    if kind in (Linear, Polynomial, Sigmoid):
        return _of_dots(kernel, reduce("sum", x * x) if with_itself else x @ dense(points).T)
    if kind in _RADIAL:
        return for_each_row(x, np.ones(1)) if with_itself else radial_values(kernel, x, dense(points))
    if kind is Constant:
        return for_each_row(x, np.full(1 if with_itself else count_rows(points), kernel.value))
    if kind in (Sum, Product):
        terms = [of(kernel.right)]
        while type(kernel := kernel.left) is kind:  # A term for each feature would nest too deeply.
            terms.append(of(kernel.right))
        return _combined("add" if kind is Sum else "multiply", [*terms, of(kernel)])
    if kind is Multiple:
        return of(kernel.kernel) * kernel.factor
    if kind is Power:
        return power(of(kernel.kernel), kernel.exponent)
    if kind is Normalized:
        own = kernel_values(kernel.kernel, x, points, with_itself=True)
        if with_itself:
            return where(own > 0.0, 1.0, 0.0)
        scale = where(own > 0.0, 1.0 / apply("sqrt", own), 0.0)
        return of(kernel.kernel) * scale * inverse_lengths(kernel.kernel.diag(points))
    mapped = _mapped(kernel, x, points)
    return kernel_values(kernel._inner, mapped, kernel._map(points), with_itself=with_itself)


def _combined(function: str, terms: list[Node]) -> Node:
    if len(terms) == 1:
        return terms[0]
    return apply(function, _combined(function, terms[::2]), _combined(function, terms[1::2]))


def _mapped(kernel: Any, x: Node, points: Rows) -> Node:
    if type(kernel) is Columns:
        columns = kernel.columns if isinstance(kernel.columns, tuple) else [kernel.columns]
        table = points if hasattr(points, "shape") else np.array(points, object)
        return x[[column_position(table, column) for column in columns]]
    if type(kernel) is Warped:
        return embedded(kernel, x[kernel.columns])
    if type(kernel) is Monomials:
        return _monomials(x, kernel.degree, factorials=False)
    if type(kernel) is GaussianSeries:
        x = x / kernel.sigma
        return _monomials(x, kernel.degree, factorials=True) * apply("exp", reduce("sum", x * x) * -0.5)
    raise kernel_refusal(kernel)


def kernel_refusal(kernel: Any) -> CannotExport:
    reason = "only the built-in kernels of numbers can be, and not those of text, or any Python code"
    if isinstance(kernel, str):
        reason = "the model does not know how its values were computed"
    return CannotExport(f"The kernel {kernel!r:.80}", reason)


def _of_dots(kernel: Any, dots: Node) -> Node:
    if type(kernel) is Linear:
        return dots
    dots = dots * kernel.gamma + kernel.coef0
    return power(dots, kernel.degree) if type(kernel) is Polynomial else apply("tanh", dots)


def radial_values(kernel: Radial, x: Node, points: Matrix, subset: Node | None = None) -> Node:
    polynomial = kernel._polynomial
    if polynomial is None and type(kernel) is not Gaussian:
        raise CannotExport(f"The kernel {kernel!r:.80}", "it needs a Bessel function. Use nu=0.5, 1.5 or 2.5")
    rates = np.broadcast_to(kernel._rate, x.width)
    width = len(points) if subset is None else subset.width
    distances = Distances(width, x, points, rates, kernel._power, polynomial is None, subset)
    if polynomial is None or kernel._power == 1:
        return apply("exp", -distances)
    t = apply("sqrt", clip(distances, 0.0, 1e8))
    _, linear, quadratic = polynomial
    decay = apply("exp", -t)
    if quadratic:
        return ((t * quadratic + linear) * t + 1.0) * decay
    return (t * linear + 1.0) * decay if linear else decay


def embedded(kernel: Warped, x: Node) -> Node:
    """`kernel.embed`. A piecewise-linear function is a sum of ramps, of which one of no length is a step."""
    knots, values = kernel.knots, kernel.values
    n_segments = knots.shape[1] - 1
    lengths = np.diff(knots).ravel()
    beyond = clip(x, knots[:, 0], knots[:, -1])[np.arange(x.width).repeat(n_segments)] - knots[:, :-1]
    shares = where(beyond > 0.0, where(beyond < lengths, beyond / np.where(lengths > 0, lengths, 1.0), 1.0), 0.0)
    warped = reduce("sum", shares * np.diff(values), n_segments) + values[:, 0]
    return warped if kernel.matrix is None else warped @ kernel.matrix


def _monomials(x: Node, degree: int, *, factorials: bool) -> Node:
    """Each is a product of `degree` factors, of which some are 1."""
    factors = join([for_each_row(x, np.ones(1)), x])
    terms = np.array(list(itertools.combinations_with_replacement(range(factors.width), max(degree, 1))))
    terms = terms if degree else terms[:1]
    divisors = monomials(np.ones((1, x.width)), np.ones(1), degree, factorials=factorials)[0]
    return _combined("multiply", [factors[column] for column in terms.T]) * divisors


def dense(points: Rows) -> Matrix:
    points = as_matrix(points)
    if points.shape[0] * points.shape[1] > _MAX_ENTRIES:
        size = f"{points.shape[0]:,} vectors of {points.shape[1]:,} features"
        raise CannotExport(f"A model with {size}", "stored densely, it is too large. riskmin.compress makes it smaller")
    return as_dense(points)
