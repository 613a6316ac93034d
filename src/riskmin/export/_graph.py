"""A model's computation on one row, as a graph of a few operations on vectors. Both export formats are made from it.

Every node is a vector of floating-point numbers, of a fixed `width`. An index is a number too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Tensor, Vector

Operand: TypeAlias = "Node | Array | float"


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Arithmetic on nodes is elementwise, and an operand of width 1 stands for any width."""

    width: int
    __array_ufunc__ = None  # An array leaves its arithmetic with a node to the node.

    @property
    def operands(self) -> list["Node"]:
        values = (getattr(self, field.name) for field in fields(self))
        flat = (item for value in values for item in (value if isinstance(value, tuple) else [value]))
        return [item for item in flat if isinstance(item, Node)]

    def __add__(self, other: Operand) -> "Node":
        return self if _is_all(other, 0, self) else apply("add", self, other)

    def __sub__(self, other: Operand) -> "Node":
        return self if _is_all(other, 0, self) else apply("subtract", self, other)

    def __mul__(self, other: Operand) -> "Node":
        return self if _is_all(other, 1, self) else apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Node":
        return self if _is_all(other, 1, self) else apply("divide", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> "Node":
        return apply("subtract", other, self)

    def __rtruediv__(self, other: Operand) -> "Node":
        return apply("divide", other, self)

    def __neg__(self) -> "Node":
        return apply("negative", self)

    def __lt__(self, other: Any) -> "Node":
        return apply("less", self, other)

    def __gt__(self, other: Any) -> "Node":
        return apply("less", other, self)

    def __matmul__(self, matrix: Matrix) -> "Node":
        return MatrixProduct(matrix.shape[1], self, matrix[None], None)

    def __getitem__(self, positions: Any) -> "Node":
        indices = np.arange(self.width)[positions].ravel()
        return self if np.array_equal(indices, np.arange(self.width)) else Take(len(indices), self, indices)


@dataclass(frozen=True, eq=False, repr=False)
class Row(Node):
    """The input, with a code in place of each category."""


@dataclass(frozen=True, eq=False, repr=False)
class Numbers(Node):
    values: Vector


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Node):
    """The result of a comparison, or of `is_nan`, may only be the first argument of `where`."""

    function: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Take(Node):
    x: Node
    indices: Indices


@dataclass(frozen=True, eq=False, repr=False)
class Join(Node):
    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    """x is laid out as (outer, `size`, `inner`), and the middle axis is reduced. `argmax` is the first greatest."""

    function: Literal["sum", "max", "argmax"]
    x: Node
    size: int
    inner: int


@dataclass(frozen=True, eq=False, repr=False)
class MatrixProduct(Node):
    """x times the matrix that `choice` numbers, or else the only one."""

    x: Node
    matrices: Tensor
    choice: Node | None


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Node):
    """The rows of a table that some indices number, side by side."""

    table: Matrix
    indices: Node


@dataclass(frozen=True, eq=False, repr=False)
class Distances(Node):
    """The sum over k of rates_k |x_k - z_k|^power, for each of the points z, or for those that `subset` numbers.

    If what follows `is_smooth` at a distance of 0, an absolute error of some roundings does no harm there.
    """

    x: Node
    points: Matrix
    rates: Vector
    power: int
    is_smooth: bool
    subset: Node | None


@dataclass(frozen=True, eq=False, repr=False)
class Leaf(Node):
    """The leaf of a binary tree that x reaches from node 0. A leaf is both of its own children."""

    x: Node
    features: Indices
    thresholds: Vector
    #: For each node, its child for a value of at most its threshold, for a greater one, and for NaN.
    children: Array
    depth: int


@dataclass(frozen=True, eq=False, repr=False)
class Solve(Node):
    """The solution p of A p = 1, for a positive definite matrix A that is laid out by rows."""

    matrix: Node


def _is_all(operand: Operand, value: float, other: Node) -> bool:
    return not isinstance(operand, Node) and np.size(operand) <= other.width and bool(np.all(operand == value))


def apply(function: str, *operands: Operand) -> Node:
    arguments = tuple(operand if isinstance(operand, Node) else _constant(operand) for operand in operands)
    width = max(np.size(operand) if not isinstance(operand, Node) else operand.width for operand in operands)
    if any(argument.width == width for argument in arguments):
        return Elementwise(width, function, arguments)
    # A constant of equal entries is stored as one number, so another argument has to supply the width.
    widened = (own if isinstance(own, Numbers) else own[np.zeros(width, np.intp)] for own in arguments)
    return Elementwise(width, function, tuple(widened))


def _constant(values: Array | float) -> Numbers:
    vector = np.asarray(values, np.float64).ravel()
    vector = vector[:1] if (vector == vector[0]).all() else vector
    return Numbers(len(vector), vector)


def where(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    return apply("where", condition, if_true, if_false)


def indicator(condition: Node) -> Node:
    return where(condition, 1.0, 0.0)


def for_each_row(x: Node, values: Vector) -> Node:
    """Constants, as a node that has them once for each row."""
    return where(apply("is_nan", x[0]), values, values)


def at_least(x: Node, low: Operand) -> Node:
    return where(x < low, low, x)


def clip(x: Node, low: Operand, high: Operand) -> Node:
    """NaN stays NaN."""
    return where(x > high, high, at_least(x, low))


def power(x: Node, exponent: int) -> Node:
    if exponent <= 1:
        return x if exponent else x * 0.0 + 1.0
    half = power(x * x, exponent // 2)
    return half * x if exponent % 2 else half


def join(parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Join(sum(part.width for part in parts), tuple(parts))


def reduce(function: Literal["sum", "max", "argmax"], x: Node, size: int | None = None, inner: int = 1) -> Node:
    """By default all of x is reduced to one number."""
    size = size or x.width
    return Reduce(x.width // size, function, x, size, inner)


def lookup(table: Array, indices: Node) -> Node:
    rows = np.asarray(table, np.float64).reshape(len(table), -1)
    return Lookup(indices.width * rows.shape[1], rows, indices)


def softmax(logits: Node) -> Node:
    powers = apply("exp", logits - reduce("max", logits))
    return powers / reduce("sum", powers)


def expit(x: Node) -> Node:
    return 1.0 / (1.0 + apply("exp", -x))


def arcsinh(x: Node) -> Node:
    size = apply("log", apply("abs", x) + apply("sqrt", x * x + 1.0))
    return where(x < 0.0, -size, size)


def in_order(outputs: Sequence[Node]) -> Iterator[Node]:
    """Every node that the outputs need, once, and after its operands."""
    seen: set[Node] = set()
    pending = [(output, False) for output in reversed(outputs)]
    while pending:
        current, is_ready = pending.pop()
        if is_ready:
            yield current
        elif current not in seen:
            seen.add(current)
            pending += [(current, True), *((operand, False) for operand in reversed(current.operands))]
