"""Each operation of the graph as C statements on one row.

A node is stored in an array only if an operation needs all of it at once. Any other is computed an element at a time,
inside the loop that uses it. So the values of a kernel take no memory, however many support vectors there are.
"""

import functools
import itertools
import math
import textwrap

import numpy as np

from riskmin._runtime.types import Array
from riskmin.export import _graph as graph
from riskmin.export._graph import Node

_EXPRESSIONS = {
    **{name: f"{name}({{}})" for name in ("exp", "log", "sqrt", "tanh", "sin", "floor")},
    **{"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}", "negative": "-{}"},
    **{"abs": "fabs({})", "less": "{} < {}", "equal": "{} == {}", "is_nan": "isnan({}) != 0", "where": "{} ? {} : {}"},
}
_CONDITIONS = ("less", "equal", "is_nan")
# Each has four running sums, which a processor adds side by side.
_SUMS = {
    "dot": ("", "x[{0}] * z[{0}]"),
    "l1": (", const double *rates", "rates[{0}] * fabs(x[{0}] - z[{0}])"),
    "l2": (", const double *rates", "rates[{0}] * (x[{0}] - z[{0}]) * (x[{0}] - z[{0}])"),
}
_SUM = """\
static double {name}(const double *x, const double *z{parameters}, long n)
{{
    double sums[4] = {{0.0, 0.0, 0.0, 0.0}};
    const long whole = n - n % 4;
    for (long k = 0; k < whole; k += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += {in_lane};
    for (long k = whole; k < n; k++)
        sums[0] += {alone};
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}}"""
_SOLVE = """\
/* Solve a p = 1 by Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix. It overwrites a. */
static void {name}(double *a, double *p, long n)
{{
    for (long i = 0; i < n; i++)
        p[i] = 1.0;
    for (long k = 0; k < n; k++)
        for (long i = 0; i < n; i++) {{
            const double factor = i == k ? 0.0 : a[i * n + k] / a[k * n + k];
            for (long j = k; j < n; j++)
                a[i * n + j] -= factor * a[k * n + j];
            p[i] -= factor * p[k];
        }}
    for (long i = 0; i < n; i++)
        p[i] /= a[i * n + i];
}}"""


def number(value: float) -> str:
    """The shortest text that gives exactly this double."""
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "HUGE_VAL" if value > 0 else "-HUGE_VAL"
    return repr(value)


def initialiser(items: list[str], per_line: int) -> str:
    lines = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    return "{\n    " + ",\n    ".join(lines) + "\n}"


class _Scope:
    """The statements of a loop's body, and the variables that hold nodes' elements at its `index`."""

    def __init__(self, index: str) -> None:
        self.index = index
        self.lines: list[str] = []
        self.elements: dict[Node, str] = {}

    def block(self, header: str, *last_lines: str) -> str:
        return "\n".join([f"{header} {{", textwrap.indent("\n".join([*self.lines, *last_lines]), "    "), "}"])


class CBuilder:
    """The statements of a function of the row `x`, and the tables and functions that they need."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._numbers = itertools.count()
        self._arrays: dict[Node, str] = {}
        self._tables: dict[tuple[str, bytes], str] = {}
        self.definitions: dict[str, str] = {}
        self.statements: list[str] = []
        self.n_stored = 0

    def fill(self, target: str, node: Node, start: int = 0) -> None:
        """Write a node's elements to an array."""
        scope = _Scope("i" if node.width > 1 else "0")
        value = self._element(node, scope)
        if node.width > 1:
            position = f"{start} + i" if start else "i"
            self.statements.append(scope.block(_loop("i", node.width), f"{target}[{position}] = {value};"))
        else:
            self.statements += [*scope.lines, f"{target}[{start}] = {value};"]

    def _array(self, node: Node) -> str:
        """The name of an array that holds the node."""
        if isinstance(node, graph.Row):
            return "x"
        if node not in self._arrays:
            name = self._declare(node.width)
            if _is_computed_whole(node):
                self._store(node, name)
            else:
                self.fill(name, node)
            self._arrays[node] = name
        return self._arrays[node]

    def _declare(self, width: int) -> str:
        name = f"v{next(self._numbers)}"
        self.statements.append(f"double {name}[{width}];")
        self.n_stored += width
        return name

    def table(self, values: Array) -> str:
        kind = "double" if values.dtype.kind == "f" else "unsigned short" if values.max() < 2**16 else "long"
        values = values.astype(np.float64 if kind == "double" else np.int64).ravel()
        key = kind, values.tobytes()
        if key not in self._tables:
            name = self._tables[key] = f"{self._prefix}_table_{len(self._tables)}"
            items = initialiser(list(map(number, values.tolist())), 5 if kind == "double" else 16)
            self.definitions[name] = f"static const {kind} {name}[{len(values)}] = {items};"
        return self._tables[key]

    def _sum_function(self, kind: str) -> str:
        name = f"{self._prefix}_{kind}"
        parameters, term = _SUMS[kind]
        terms = {"in_lane": term.format("k + lane"), "alone": term.format("k")}
        self.definitions[name] = _SUM.format(name=name, parameters=parameters, **terms)
        return name

    def _element(self, node: Node, scope: _Scope) -> str:
        """An expression for the node's element at the scope's index, which may stand as any operand."""
        index = scope.index if node.width > 1 else "0"
        if isinstance(node, graph.Numbers):
            text = number(float(node.values[0])) if node.width == 1 else f"{self.table(node.values)}[{index}]"
            return f"({text})" if text.startswith("-") else text
        is_condition = isinstance(node, graph.Elementwise) and node.function in _CONDITIONS
        is_invariant = index != scope.index and not is_condition
        if isinstance(node, graph.Row) or node in self._arrays or is_invariant or _is_computed_whole(node):
            return f"{self._array(node)}[{index}]"
        if node not in scope.elements:
            expression = self._expression(node, scope)
            scope.elements[node] = name = f"t{next(self._numbers)}"
            scope.lines.append(f"const {'int' if is_condition else 'double'} {name} = {expression};")
        return scope.elements[node]

    @functools.singledispatchmethod
    def _expression(self, node: Node, scope: _Scope) -> str:
        raise NotImplementedError

    @_expression.register
    def _elementwise(self, node: graph.Elementwise, scope: _Scope) -> str:
        return _EXPRESSIONS[node.function].format(*(self._element(argument, scope) for argument in node.arguments))

    @_expression.register
    def _take(self, node: graph.Take, scope: _Scope) -> str:
        first = int(node.indices[0])
        if (node.indices == first).all():
            return f"{self._array(node.x)}[{first}]"
        if (np.diff(node.indices) == 1).all():
            return f"{self._array(node.x)}[{first} + {scope.index}]"
        return f"{self._array(node.x)}[{self.table(node.indices)}[{scope.index}]]"

    @_expression.register
    def _lookup(self, node: graph.Lookup, scope: _Scope) -> str:
        table, indices, index, size = (
            self.table(node.table),
            self._array(node.indices),
            scope.index,
            node.table.shape[1],
        )
        if size == 1:
            return f"{table}[(long){indices}[{index}]]"
        return f"{table}[(long){indices}[{index} / {size}] * {size} + {index} % {size}]"

    @_expression.register
    def _dot(self, node: graph.MatrixProduct, scope: _Scope) -> str:
        column = f"{self.table(node.matrices[0].T.astype(np.float64))} + {scope.index} * {node.x.width}"
        return f"{self._sum_function('dot')}({self._array(node.x)}, {column}, {node.x.width})"

    @_expression.register
    def _distance(self, node: graph.Distances, scope: _Scope) -> str:
        position = scope.index if node.subset is None else f"(long){self._element(node.subset, scope)}"
        point = f"{self.table(node.points)} + {position} * {node.x.width}"
        function = self._sum_function(f"l{node.power}")
        return f"{function}({self._array(node.x)}, {point}, {self.table(node.rates)}, {node.x.width})"

    @functools.singledispatchmethod
    def _store(self, node: Node, name: str) -> None:
        raise NotImplementedError

    @_store.register
    def _join(self, node: graph.Join, name: str) -> None:
        starts = itertools.accumulate((part.width for part in node.parts), initial=0)
        for part, start in zip(node.parts, starts, strict=False):
            self.fill(name, part, start)

    @_store.register
    def _reduce(self, node: graph.Reduce, name: str) -> None:
        by_groups = f"(j / {node.inner} * {node.size} + k) * {node.inner} + j % {node.inner}"
        inner = _Scope(f"({by_groups})" if node.inner > 1 else f"(j * {node.size} + k)" if node.width > 1 else "k")
        value = self._element(node.x, inner)
        outer = _Scope("j")
        if node.function == "sum":
            outer.lines = ["double result = 0.0;", inner.block(_loop("k", node.size), f"result += {value};")]
        else:
            found = "(double)k" if node.function == "argmax" else "best"
            update = f"if ({value} > best) {{\n    best = {value};\n    result = {found};\n}}"
            outer.lines = ["double best = -HUGE_VAL, result = 0.0;", inner.block(_loop("k", node.size), update)]
        self.statements.append(outer.block(_loop("j", node.width), f"{name}[j] = result;"))

    @_store.register
    def _product(self, node: graph.MatrixProduct, name: str) -> None:
        scope = _Scope("i")
        value = self._element(node.x, scope)
        row = "i" if node.choice is None else f"((long){self._array(node.choice)}[0] * {node.x.width} + i)"
        entry = f"{self.table(node.matrices.astype(np.float64))}[{row} * {node.width} + j]"
        self.statements.append(f"{_loop('j', node.width)}\n    {name}[j] = 0.0;")
        add = f"{_loop('j', node.width)}\n    {name}[j] += {value} * {entry};"
        self.statements.append(scope.block(_loop("i", node.x.width), add))

    @_store.register
    def _leaf(self, node: graph.Leaf, name: str) -> None:
        x, children = self._array(node.x), self.table(node.children)
        step = _Scope("node")
        step.lines = [
            f"const double value = {x}[{self.table(node.features)}[node]];",
            f"node = {children}[3 * node + (isnan(value) ? 2 : value > {self.table(node.thresholds)}[node])];",
        ]
        descent = _Scope("node")
        descent.lines = ["long node = 0;", step.block(f"while ((long){children}[3 * node] != node)")]
        self.statements.append(descent.block("", f"{name}[0] = (double)node;").lstrip())

    @_store.register
    def _solve(self, node: graph.Solve, name: str) -> None:
        function = f"{self._prefix}_solve"
        self.definitions[function] = _SOLVE.format(name=function)
        matrix = self._declare(node.matrix.width)
        self.fill(matrix, node.matrix)
        self.statements.append(f"{function}({matrix}, {name}, {node.width});")


def _is_computed_whole(node: Node) -> bool:
    """A product that narrows its operand takes that an element at a time, and one that widens it needs it stored."""
    if isinstance(node, graph.MatrixProduct):
        return node.choice is not None or node.width <= node.x.width
    return isinstance(node, graph.Join | graph.Reduce | graph.Leaf | graph.Solve)


def _loop(variable: str, count: int) -> str:
    return f"for (long {variable} = 0; {variable} < {count}; {variable}++)"
