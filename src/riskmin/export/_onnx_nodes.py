"""Each operation of the graph in ONNX's standard operators. A node is a matrix, with a row for each of a batch."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from riskmin._runtime.types import Array
from riskmin.export import _graph as graph
from riskmin.export._graph import Node

_OPERATORS = {
    **{name: name.title() for name in ("add", "exp", "log", "sqrt", "tanh", "sin", "abs", "floor", "less", "equal")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "is_nan": "IsNaN", "where": "Where"},
}
# A squared distance from a matrix product has an error of some roundings of the point's squared norm. That harms a
# smooth kernel if this norm is large, and any other if the distance is a small share of it.
_LARGE_SQUARED_NORM = 1000.0
_SMALL_SHARE = 1e-3


def entries_per_row(node: Node) -> int:
    """The size of the largest array that computing a node takes."""
    if isinstance(node, graph.Distances) and (node.power == 1 or node.subset is not None):
        return node.width * node.x.width
    if isinstance(node, graph.MatrixProduct) and node.choice is not None:
        return node.width * node.x.width
    return node.width


class OnnxBuilder:
    """The operators and the constants of an ONNX graph. Every name of its own starts with the `prefix`."""

    def __init__(self, dtype: np.dtype[Any], prefix: str) -> None:
        self.dtype = dtype
        self.float_type = helper.np_dtype_to_tensor_dtype(dtype)
        self.operators: list[Any] = []
        self.initializers: list[Any] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._values: dict[Node, str] = {}

    def new_name(self) -> str:
        return next(self._names)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add an operator of one output. An input is a name, or else the numbers of a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or self.new_name()
        self.operators.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, values: Any) -> str:
        """Whole numbers become int64, and other numbers take the model's precision."""
        array = np.asarray(values)
        if array.dtype.kind != "f":
            return self.exact_constant(array if array.dtype == bool else array.astype(np.int64))
        with np.errstate(over="ignore"):
            return self.exact_constant(array.astype(self.dtype))

    def exact_constant(self, array: Array) -> str:
        self.initializers.append(numpy_helper.from_array(array, self.new_name()))
        return self.initializers[-1].name

    def as_indices(self, values: str) -> str:
        return self.add("Cast", values, to=TensorProto.INT64)

    def as_floats(self, values: str) -> str:
        return self.add("Cast", values, to=self.float_type)

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[list[Any]]:
        """Operators that are added meanwhile go to the list that this gives."""
        outer = self.operators
        self.operators = []
        yield self.operators
        self.operators = outer

    def compute(self, outputs: Sequence[Node], row: str) -> list[str]:
        for node in graph.in_order(outputs):
            self._values[node] = row if isinstance(node, graph.Row) else self._write(node)
        return [self._values[output] for output in outputs]

    @functools.singledispatchmethod
    def _write(self, node: Node) -> str:
        raise NotImplementedError

    @_write.register
    def _constant(self, node: graph.Numbers) -> str:
        return self.constant(node.values)

    @_write.register
    def _elementwise(self, node: graph.Elementwise) -> str:
        return self.add(_OPERATORS[node.function], *(self._values[argument] for argument in node.arguments))

    @_write.register
    def _take(self, node: graph.Take) -> str:
        return self.add("Gather", self._values[node.x], node.indices, axis=1)

    @_write.register
    def _join(self, node: graph.Join) -> str:
        return self.add("Concat", *(self._values[part] for part in node.parts), axis=1)

    @_write.register
    def _reduce(self, node: graph.Reduce) -> str:
        groups = self.add("Reshape", self._values[node.x], [-1, node.size, node.inner])
        if node.function == "sum":
            reduced = self.add("ReduceSum", groups, [1])
        elif node.function == "max":
            reduced = self.add("ReduceMax", groups, [1])
        else:
            reduced = self.as_floats(self.add("ArgMax", groups, axis=1))
        return self.add("Reshape", reduced, [-1, node.width])

    @_write.register
    def _product(self, node: graph.MatrixProduct) -> str:
        x = self._values[node.x]
        if node.choice is None:
            return self.add("MatMul", x, node.matrices[0].astype(np.float64))
        matrices = self.add("Gather", node.matrices, self.as_indices(self._values[node.choice]))
        return self.add("Reshape", self.add("MatMul", self.add("Unsqueeze", x, [1, 2]), matrices), [-1, node.width])

    @_write.register
    def _lookup(self, node: graph.Lookup) -> str:
        rows = self.add("Gather", node.table, self.as_indices(self._values[node.indices]))
        return self.add("Reshape", rows, [-1, node.width])

    @_write.register
    def _distances(self, node: graph.Distances) -> str:
        x = self._values[node.x]
        if node.power == 2 and node.subset is None:
            return self._distances_by_product(node, x)
        points = self.constant(node.points)
        if node.subset is not None:
            points = self.add("Gather", points, self.as_indices(self._values[node.subset]))
        return self._distances_by_differences(node, self.add("Unsqueeze", x, [1]), points)

    def _distances_by_differences(self, node: graph.Distances, x: str, points: str) -> str:
        differences = self.add("Sub", x, points)
        sizes = self.add("Abs", differences) if node.power == 1 else self.add("Mul", differences, differences)
        return self.add("Squeeze", self.add("MatMul", sizes, node.rates[:, None]), [-1])

    def _distances_by_product(self, node: graph.Distances, x: str) -> str:
        """|x|^2 - 2 x . z + |z|^2 about the points' median. Any that lose too many digits are computed again."""
        centre = np.median(node.points, axis=0).astype(self.dtype)
        scales = np.sqrt(node.rates)
        points = (node.points - centre) * scales
        norms = np.square(points).sum(axis=1)
        centred = self.add("Mul", self.add("Sub", x, centre), scales)
        rows = self.add("Concat", centred, self.add("ReduceSumSquare", centred, [1]), axis=1)
        distances = self.add("Gemm", rows, np.vstack([-2 * points.T, np.ones(len(points))]), norms)
        limits = _SMALL_SHARE * norms
        if node.is_smooth:
            if norms.max() <= _LARGE_SQUARED_NORM:
                return distances
            limits[norms <= _LARGE_SQUARED_NORM] = -np.inf

        pairs = self.add("NonZero", self.add("Less", distances, limits))
        near_rows = self.add("Gather", x, self.add("Gather", pairs, 0))
        near_points = self.add("Gather", node.points, self.add("Gather", pairs, 1))
        exact = self._distances_by_differences(node, near_rows, near_points)
        return self.add("ScatterND", distances, self.add("Transpose", pairs), exact)

    @_write.register
    def _leaf(self, node: graph.Leaf) -> str:
        x = self._values[node.x]
        current = self.new_name()
        with self.subgraph() as operators:
            values = self.add("GatherElements", x, self.add("Gather", node.features, current), axis=1)
            is_above = self.add("Greater", values, self.add("Gather", self._rounded(node.thresholds), current))
            side = self.add("Where", self.add("IsNaN", values), 2, self.as_indices(is_above))
            child = self.add("Gather", node.children.ravel(), self.add("Add", self.add("Mul", current, 3), side))
        roots = self.add("Expand", 0, self.add("Shape", self.add("Gather", x, [0], axis=1)))
        return self.as_floats(self._loop(node.depth, roots, TensorProto.INT64, operators, current, child))

    def _rounded(self, thresholds: Array) -> Array:
        """Thresholds round as inputs do, but one halfway between two numbers of the model's precision parts them."""
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = thresholds.astype(self.dtype)
            below = np.nextafter(rounded, -np.inf)
            return np.where((rounded > thresholds) & (rounded - thresholds == thresholds - below), below, rounded)

    @_write.register
    def _solve(self, node: graph.Solve) -> str:
        """Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix."""
        size = node.width
        matrix = self.add("Reshape", self._values[node.matrix], [-1, size, size])
        start = self.add("Pad", matrix, [0, 0, 0, 0, 0, 1], 1.0)
        step, current = self.new_name(), self.new_name()
        with self.subgraph() as operators:
            position = self.add("Reshape", step, [1])
            row = self.add("Gather", current, position, axis=1)
            row = self.add("Div", row, self.add("Gather", row, position, axis=2))
            unit = self.add("Gather", np.eye(size), position, axis=1)
            factors = self.add("Sub", self.add("Gather", current, position, axis=2), unit)
            eliminated = self.add("Sub", current, self.add("Mul", factors, row))
        solved = self._loop(size, start, self.float_type, operators, current, eliminated, step)
        return self.add("Gather", solved, size, axis=2)

    def _loop(
        self, n_steps: int, start: str, kind: int, operators: list[Any], before: str, after: str, step: str = ""
    ) -> str:
        """Repeat some operators that make `after` of `before`."""
        condition, goes_on = self.new_name(), self.new_name()
        describe = helper.make_tensor_value_info
        inputs = [
            describe(step or self.new_name(), TensorProto.INT64, []),
            describe(condition, TensorProto.BOOL, []),
            describe(before, kind, None),
        ]
        outputs = [describe(goes_on, TensorProto.BOOL, []), describe(after, kind, None)]
        operators = [*operators, helper.make_node("Identity", [condition], [goes_on])]
        return self.add("Loop", n_steps, True, start, body=helper.make_graph(operators, "step", inputs, outputs))
