"""`to_c`, and the functions that a C file offers."""

import re
import textwrap
from typing import Any

import numpy as np

from riskmin import __version__
from riskmin.export._c_nodes import CBuilder, initialiser
from riskmin.export._inputs import MISSING, UNSEEN, Inputs
from riskmin.export._models import ModelGraph, graph_of

_HEADER = """\
/* A model that riskmin {version} has exported. It is C99, needs only <math.h>, and allocates nothing.
 *
 * x is one row: a double for each of the model's columns, in the order of {prefix}_column_name.
 * {missing}
 * A call takes about {n_bytes:,} bytes of stack, and any number may run at once. Do not compile with -ffast-math.
 */

#include <math.h>"""
_COMPARE = """\
const unsigned char *known = (const unsigned char *)category, *given = (const unsigned char *)text;
const int space = {space};
while (*given == space)
    given++;
for (;; known++) {{
    int next = *given;
    if (next == space) {{
        while (*given == space)
            given++;
        next = *given ? space : 0;
    }} else if (next)
        given++;
    if (*known != next || !next)
        return *known - next;
}}"""
_CATEGORY = """\
long low = 0, high = {count};
while (low < high) {{
    const long middle = low + (high - low) / 2;
    long order = ({table}[middle].column > column) - ({table}[middle].column < column);
    if (order == 0)
        order = {compare}({table}[middle].text, text ? text : "");
    if (order == 0)
        return {table}[middle].code == {missing} ? (double)NAN : (double){table}[middle].code;
    if (order < 0)
        low = middle + 1;
    else
        high = middle;
}}
return {unseen}.0;"""


def to_c(model: Any, *, prefix: str = "model", unix_time: bool = False) -> str:
    """Return a fitted model as the text of one C99 file, which needs only `<math.h>` and allocates nothing.

    `model_predict(const double *x)` returns the position of a row's class in `classes_` as an `int`, or its number as a
    `double`. `model_scores` and `model_probabilities` write those of `decision_function` and `predict_proba` to an
    array, if the model has them. The top of the file declares and describes every function.

    Parameters
    ----------
    model : fitted model
        As for `to_onnx`.
    prefix : str, default="model"
        What every name in the file starts with, so that one program can hold several models.
    unix_time : bool, default=False
        Whether a table's dates are to be given as seconds since 1970. Otherwise a column of dates is refused.

    Returns
    -------
    str

    Raises
    ------
    ValueError
        If some part cannot be exported, such as a text kernel or a column of free text. The message names it.

    See Also
    --------
    to_onnx : The same model for ONNX's runtimes.
    riskmin.compress : Makes a kernel model smaller first.

    Examples
    --------
    >>> from riskmin import SVC
    >>> "int spam_predict(const double *x);" in to_c(SVC().fit([[0], [1]], ["no", "yes"]), prefix="spam")
    True
    """
    if not (isinstance(prefix, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix)):
        raise ValueError(f"prefix must be a letter and then any letters, digits and underscores, not {prefix!r}.")
    return _CFile(graph_of(model, unix_time=unix_time), prefix).text()


def string_literal(text: str) -> str:
    """Text as UTF-8 in ASCII. A question mark could start a trigraph, and an octal escape has at most three digits."""
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in _encoded(text))
    return f'"{"".join(plain)}"'


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _fail_if(condition: str, count: int) -> str:
    return f"for (long i = 0; i < {count}; i++)\n    if ({condition})\n        return 0;"


class _CFile:
    def __init__(self, graph: ModelGraph, prefix: str) -> None:
        self._graph = graph
        self._prefix = prefix
        self._builder = CBuilder(prefix)
        self._outputs = graph.outputs.by_name
        self._declarations: list[str] = []
        self._functions: list[str] = []

    def text(self) -> str:
        graph = self._graph
        self._add_computation()
        self._add_predict()
        for name in list(self._outputs)[1:]:
            self._add_writer(name, name, f"N_{name.upper()}")
        names = [column.name for column in graph.inputs.columns for _ in range(column.width)]
        self._add_names("column", names)
        if graph.classes is not None:
            self._add_names("class", list(map(str, graph.classes)))
        self._add_category(graph.inputs)

        counts = {"COLUMNS": len(names)} | ({} if graph.classes is None else {"CLASSES": len(graph.classes)})
        counts |= {name.upper(): node.width for name, node in list(self._outputs.items())[1:]}
        if graph.outputs.prediction.width > 1:
            counts["TARGETS"] = graph.outputs.prediction.width
        macros = "\n".join(f"#define {self._prefix.upper()}_N_{name} {count}" for name, count in counts.items())
        missing = "A missing cell is NAN." if graph.inputs.allows_missing else "It must have no missing cell."
        n_bytes = 8 * (self._builder.n_stored + sum(node.width for node in self._outputs.values())) + 200
        header = _HEADER.format(version=__version__, prefix=self._prefix, missing=missing, n_bytes=n_bytes)
        parts = [header, macros, *self._declarations, *self._builder.definitions.values(), *self._functions]
        return "\n\n".join(parts) + "\n"

    def _add_function(self, signature: str, statements: list[str], comment: str | None = None) -> None:
        """A function with no comment is private."""
        body = textwrap.indent("\n".join(statements), "    ")
        self._functions.append(f"{'' if comment else 'static '}{signature}\n{{\n{body}\n}}")
        if comment:
            self._declarations.append(f"/* {comment} */\n{signature};")

    def _add_computation(self) -> None:
        inputs = self._graph.inputs
        builder = self._builder
        used = inputs.used
        cell = "x[i]" if len(used) == inputs.width else f"x[{builder.table(used)}[i]]"
        is_bad = f"isinf({cell})" if inputs.allows_missing else f"!isfinite({cell})"
        builder.statements.append(_fail_if(is_bad, len(used)))
        for name, node in self._outputs.items():
            builder.fill(name, node)
        name, node = list(self._outputs.items())[-1]
        builder.statements.append(_fail_if(f"!isfinite({name}[i])", node.width))
        parameters = ", ".join(f"double *{name}" for name in self._outputs)
        self._add_function(
            f"int {self._prefix}_compute(const double *x, {parameters})", [*builder.statements, "return 1;"]
        )

    def _call(self, given: str | None = None) -> tuple[list[str], str]:
        """The declarations of all outputs but the one that the caller has `given`, and the call that computes them."""
        arrays = [f"double {name}[{node.width}];" for name, node in self._outputs.items() if name != given]
        return arrays, f"{self._prefix}_compute(x, {', '.join(self._outputs)})"

    @property
    def _bad_row(self) -> str:
        return f"a row with {self._graph.inputs.bad_value}, or an overflow"

    def _add_predict(self) -> None:
        if self._graph.outputs.prediction.width > 1:
            self._add_writer("predict", "prediction", "N_TARGETS")
            return
        arrays, call = self._call()
        if self._graph.classes is None:
            kind, result, what = "double", "prediction[0] : (double)NAN", "The prediction, or NAN"
        else:
            kind, result, what = "int", "(int)prediction[0] : -1", "The position of the predicted class, or -1"
        signature = f"{kind} {self._prefix}_predict(const double *x)"
        self._add_function(signature, [*arrays, f"return {call} ? {result};"], f"{what} for {self._bad_row}.")

    def _add_writer(self, function: str, name: str, count: str) -> None:
        arrays, call = self._call(name)
        fill = f"if (!{call})\n    for (long i = 0; i < {self._outputs[name].width}; i++)\n        {name}[i] = NAN;"
        comment = f"Write the {self._prefix.upper()}_{count} numbers of the {name}, which are NAN for {self._bad_row}."
        self._add_function(f"void {self._prefix}_{function}(const double *x, double *{name})", [*arrays, fill], comment)

    def _add_names(self, kind: str, names: list[str]) -> None:
        statements = [
            f"static const char *const names[] = {initialiser(list(map(string_literal, names)), 4)};",
            f"return position >= 0 && position < {len(names)} ? names[position] : 0;",
        ]
        comment = f"The name of a {kind} in UTF-8, or a null pointer if there is no such position."
        self._add_function(f"const char *{self._prefix}_{kind}_name(long position)", statements, comment)

    def _add_category(self, inputs: Inputs) -> None:
        starts = np.cumsum([0, *(column.width for column in inputs.columns)]).tolist()
        entries = [
            f"{{{start}, {string_literal(text)}, {column.codes[text]}}}"
            for start, column in zip(starts, inputs.columns, strict=False)
            if column.codes is not None
            for text in sorted(column.codes, key=_encoded)
            if "\0" not in text
        ]
        if not entries:
            return
        table = f"{self._prefix}_categories"
        kind = "struct {\n    long column;\n    const char *text;\n    long code;\n}"
        self._builder.definitions[table] = f"static const {kind} {table}[] = {initialiser(entries, 4)};"
        compare = f"{self._prefix}_compare"
        body = _COMPARE.format(space="' '" if inputs.ignores_spaces else -1)
        self._add_function(f"int {compare}(const char *category, const char *text)", [body])
        body = _CATEGORY.format(compare=compare, table=table, count=len(entries), missing=MISSING, unseen=UNSEEN)
        comment = (
            "The number to put in x[column] for a category, from its UTF-8. Empty text or a null pointer is missing."
        )
        self._add_function(f"double {self._prefix}_category(long column, const char *text)", [body], comment)
