"""The whole of an ONNX model: its inputs, its loop over blocks of rows, and its outputs."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from riskmin import __version__
from riskmin._runtime.types import Array
from riskmin.export._graph import Node, in_order
from riskmin.export._inputs import MISSING, UNSEEN, Inputs
from riskmin.export._models import ModelGraph
from riskmin.export._onnx_nodes import OnnxBuilder, entries_per_row

# Only the operators of text need the later opsets.
_OPSETS = {"": 18}
_TEXT_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9
# A model that has arrays of more entries for each row works on blocks of rows, whose arrays have so many in all.
_MAX_UNBLOCKED_ENTRIES = 256
_BLOCK_ENTRIES = 2**20


def input_names(inputs: Inputs) -> dict[int, str]:
    """The name of each input, by the position of its column."""
    if inputs.is_matrix:
        return {0: "X"}
    names = [column.name for column in inputs.columns]
    return {
        position: column.name or _unused(f"x{position}", names)
        for position, column in enumerate(inputs.columns)
        if column.is_used
    }


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def onnx_model(graph: ModelGraph, dtype: np.dtype[Any]) -> Any:
    names = input_names(graph.inputs)
    prefix = "_"
    while any(name.startswith(prefix) for name in names.values()):
        prefix += "_"
    builder = OnnxBuilder(dtype, prefix)
    row, inputs = _row(builder, graph.inputs, names)
    nodes = graph.outputs.by_name
    values = _results(builder, graph, list(nodes.values()), row)

    outputs = []
    for (name, node), value in zip(nodes.items(), values, strict=True):
        is_prediction = name == "prediction"
        is_flat = node.width == 1 and (name == "scores" or (is_prediction and not graph.predicts_array))
        kind = builder.float_type
        if is_flat:
            value = builder.add("Reshape", value, [-1])
        if is_prediction and graph.classes is not None:
            value, kind = _labels(builder, value, graph.classes)
        elif is_prediction and graph.predicts_integer:
            value, kind = builder.as_indices(value), TensorProto.INT64
        value = builder.add("Identity", value, output=_unused(name, list(names.values())))
        outputs.append(helper.make_tensor_value_info(value, kind, ["rows"] if is_flat else ["rows", node.width]))

    body = helper.make_graph(builder.operators, "riskmin", inputs, outputs, builder.initializers)
    has_text = any(column.codes is not None for column in graph.inputs.columns)
    opsets = [helper.make_opsetid(*opset) for opset in (_TEXT_OPSETS if has_text else _OPSETS).items()]
    model = helper.make_model(
        body, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="riskmin", producer_version=__version__
    )
    lists = {"columns": [column.name for column in graph.inputs.columns]}
    if graph.classes is not None:
        lists["classes"] = list(map(str, graph.classes))
    helper.set_model_props(model, {key: json.dumps(texts) for key, texts in lists.items()})
    return model


def _row(builder: OnnxBuilder, inputs: Inputs, names: dict[int, str]) -> tuple[str, list[Any]]:
    """The matrix of all the columns, and the declarations of the inputs."""
    describe = helper.make_tensor_value_info
    if inputs.is_matrix:
        return names[0], [describe(names[0], builder.float_type, ["rows", inputs.width])]
    declared = []
    values = {}
    for position, name in names.items():
        column = inputs.columns[position]
        kind = builder.float_type if column.codes is None else TensorProto.STRING
        declared.append(describe(name, kind, ["rows", column.width]))
        values[position] = name if column.codes is None else _codes(builder, column.codes, name, inputs.ignores_spaces)
    if len(values) < len(inputs.columns):
        first = builder.add("Gather", next(iter(values.values())), [0], axis=1)
        values = dict.fromkeys(range(len(inputs.columns)), first) | values  # No operation reads the other columns.
    return builder.add("Concat", *values.values(), axis=1), declared


def _codes(builder: OnnxBuilder, codes: dict[str, int], name: str, ignores_spaces: bool) -> str:
    keys = list(codes)
    if ignores_spaces:
        n_words = max(key.count(" ") for key in keys) + 2  # The last shows that a text has too many.
        name = _first_words(builder, name, n_words)
        keys = [key + " " * (n_words - 1 - key.count(" ")) for key in keys]
    table: dict[str, Any] = {"keys_strings": keys, "values_int64s": list(codes.values())}
    found = builder.add("LabelEncoder", name, domain="ai.onnx.ml", default_int64=UNSEEN, **table)
    return builder.add("Where", builder.add("Equal", found, MISSING), np.nan, builder.as_floats(found))


def _first_words(builder: OnnxBuilder, texts: str, n_words: int) -> str:
    """So many words of each text, some of which may be empty, with one space between them."""
    space = builder.exact_constant(np.array(" ", object))
    words = builder.new_name()
    builder.operators.append(helper.make_node("StringSplit", [texts], [words, builder.new_name()]))
    shape = builder.add("Concat", builder.add("Shape", texts), [n_words], axis=0)
    words = builder.add(
        "Concat", words, builder.add("Expand", builder.exact_constant(np.array("", object)), shape), axis=2
    )
    joined = builder.add("Gather", words, 0, axis=2)
    for position in range(1, n_words):
        word = builder.add("Gather", words, position, axis=2)
        joined = builder.add("StringConcat", builder.add("StringConcat", joined, space), word)
    return joined


def _checked(builder: OnnxBuilder, values: str, width: int, cells: str, message: str, *, allows_nan: bool) -> str:
    """The values, unless any of the `cells` is not finite.

    ONNX has no assertion. An index out of range is an error, and the runtime's message has the operator's name.
    """
    is_bad = builder.add("IsInf", cells)
    if not allows_nan:
        is_bad = builder.add("Or", is_bad, builder.add("IsNaN", cells))
    n_bad = builder.as_indices(builder.add("ReduceSum", builder.as_floats(is_bad), keepdims=0))
    return builder.add("Reshape", values, builder.add("Gather", [[-1, width]], n_bad, name=message))


def _results(builder: OnnxBuilder, graph: ModelGraph, nodes: list[Node], row: str) -> list[str]:
    """The prediction and any others, of which the last is checked for overflow."""
    inputs = graph.inputs
    cells = row if len(inputs.used) == inputs.width else builder.add("Gather", row, inputs.used, axis=1)
    message = f"The input has {inputs.bad_value}"
    row = _checked(builder, row, inputs.width, cells, message, allows_nan=inputs.allows_missing)
    values = _compute(builder, nodes, row, inputs.width)
    values[0] = _checked(builder, values[0], nodes[0].width, values[-1], "The scores overflow", allows_nan=False)
    return values


def _compute(builder: OnnxBuilder, nodes: list[Node], row: str, width: int) -> list[str]:
    """A large model takes the rows in equal blocks, so that a large batch needs little memory."""
    n_entries = max(map(entries_per_row, in_order(nodes)))
    if n_entries <= _MAX_UNBLOCKED_ENTRIES:
        return builder.compute(nodes, row)

    def divided_up(count: Any, divisor: Any) -> str:
        return builder.add("Add", builder.add("Div", builder.add("Sub", count, [1]), divisor), [1])

    n_rows = builder.add("Shape", row, end=1)
    at_least_one = builder.add("Max", n_rows, [1])
    n_blocks = divided_up(at_least_one, [max(_BLOCK_ENTRIES // n_entries, 1)])
    height = divided_up(at_least_one, n_blocks)
    n_added = builder.add("Sub", builder.add("Mul", n_blocks, height), n_rows)
    padded = builder.add(
        "Concat", row, builder.add("Expand", 0.0, builder.add("Concat", n_added, [width], axis=0)), axis=0
    )
    blocks = builder.add("Reshape", padded, builder.add("Concat", n_blocks, height, [width], axis=0))

    block = builder.new_name()
    with builder.subgraph() as operators:
        results = [builder.add("Identity", value) for value in builder.compute(nodes, block)]
    inputs = [helper.make_tensor_value_info(block, builder.float_type, [None, width])]
    outputs = [
        helper.make_tensor_value_info(result, builder.float_type, [None, node.width])
        for result, node in zip(results, nodes, strict=True)
    ]
    stacked = [builder.new_name() for _ in nodes]
    body = helper.make_graph(operators, "block", inputs, outputs)
    builder.operators.append(helper.make_node("Scan", [blocks], stacked, body=body, num_scan_inputs=1))
    return [
        builder.add("Slice", builder.add("Reshape", value, [-1, node.width]), [0], n_rows, [0])
        for value, node in zip(stacked, nodes, strict=True)
    ]


def _labels(builder: OnnxBuilder, positions: str, classes: Array) -> tuple[str, int]:
    """Labels that are neither numbers nor booleans become text."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind in "iu" and labels.max() < 2**63:
        labels = labels.astype(np.int64)
    elif labels.dtype.kind == "f":
        labels = labels.astype(np.float64)
    elif labels.dtype.kind != "b":
        labels = np.array(list(map(str, classes)), object)
    table = builder.exact_constant(labels)
    return builder.add("Gather", table, builder.as_indices(positions)), helper.np_dtype_to_tensor_dtype(labels.dtype)
