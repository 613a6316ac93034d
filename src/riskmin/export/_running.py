"""Running an exported model on some rows, to compare it with the original.

The rows are `Cells`: for each of the model's columns, a matrix of numbers or an array of text.
"""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import column_of, is_data_frame
from riskmin._runtime.types import Array, Rows
from riskmin.export._models import ModelGraph
from riskmin.tables._convert import raw_column
from riskmin.tables._dates import SECONDS_PER_DAY
from riskmin.tables._encoders import DateEncoder, QuantityEncoder, VectorEncoder
from riskmin.tables._preprocessor import TablePreprocessor
from riskmin.tables._table import Table
from riskmin.tables._vectors import parse_vectors

Cells: TypeAlias = list[Array]
#: The arrays of "prediction", "probabilities" and "scores", as far as the model has them.
Results: TypeAlias = dict[str, Array]

_C_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O2"]
_METHODS = {"prediction": "predict", "probabilities": "predict_proba", "scores": "decision_function"}


def cells_of(graph: ModelGraph, X: Rows) -> Cells:
    """Rows that the original takes, as its export takes them."""
    preprocessor = getattr(graph.first_stage, "_preprocessor", None)
    if isinstance(preprocessor, TablePreprocessor):
        return _table_cells(preprocessor, X if isinstance(X, Table) else Table(X))
    X = X.matrix() if isinstance(X, Table) else X
    X = X.toarray() if is_sparse(X) else X if is_data_frame(X) else np.asarray(X)
    columns = (column_of(X, position) for position in range(X.shape[1]))
    return [
        np.asarray(cells, np.float64)[:, None] if own.codes is None else np.array(raw_column(cells).as_text.texts())
        for own, cells in zip(graph.inputs.columns, columns, strict=True)
    ]


def _table_cells(preprocessor: TablePreprocessor, table: Table) -> Cells:
    columns = preprocessor.columns_of(table)
    cells = []
    for name, encoder in preprocessor.columns.items():
        if name not in columns:
            cells.append(np.full((table.n_rows, 1), np.nan))
        elif isinstance(encoder, VectorEncoder):
            cells.append(parse_vectors(columns[name], len(encoder.scalers)).values)
        elif isinstance(encoder, QuantityEncoder):
            values = encoder.format.read(columns[name]).values[:, None]
            cells.append(values * SECONDS_PER_DAY if isinstance(encoder, DateEncoder) else values)
        else:
            cells.append(np.array(columns[name].as_text.texts()))
    return cells


def run_original(model: Any, graph: ModelGraph, X: Rows) -> Results:
    return {name: getattr(model, _METHODS[name])(X) for name in graph.outputs.by_name}


def run_onnx(serialised: bytes, graph: ModelGraph, cells: Cells) -> Results:
    import onnxruntime

    session = onnxruntime.InferenceSession(serialised, providers=["CPUExecutionProvider"])
    if graph.inputs.is_matrix:
        given = [np.hstack(cells)]
    else:
        given = [own for own, column in zip(cells, graph.inputs.columns, strict=True) if column.is_used]
    types = {"tensor(double)": np.float64, "tensor(float)": np.float32, "tensor(string)": object}
    feed = {
        declared.name: values.astype(types[declared.type]).reshape(len(values), declared.shape[1])
        for declared, values in zip(session.get_inputs(), given, strict=True)
    }
    return dict(zip(graph.outputs.by_name, session.run(None, feed), strict=True))


def c_compiler() -> list[str] | None:
    """The command of the system's compiler, if there is one that takes the usual flags."""
    candidates = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((command for command in candidates if command and shutil.which(command[0])), None)


def load_c(source: str, compiler: list[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="riskmin-", ignore_cleanup_errors=True) as folder:
        Path(folder, "model.c").write_text(source, encoding="ascii")
        command = [*compiler, *_C_FLAGS, "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            raise OSError(f"{compiler[0]} failed: {result.stderr.strip():.500}")
        return ctypes.CDLL(str(Path(folder, "model.so")))


def run_c(library: ctypes.CDLL, prefix: str, graph: ModelGraph, cells: Cells) -> Results:
    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)((f"{prefix}_{name}", library))

    columns: list[Array] = []
    for own in cells:
        if own.dtype.kind != "f":
            code_of = function("category", ctypes.c_double, ctypes.c_long, ctypes.c_char_p)
            position = sum(column.shape[1] for column in columns)
            own = np.array([[code_of(position, text.encode())] for text in own.tolist()])
        columns.append(own)
    X = np.ascontiguousarray(np.hstack(columns))

    results = {}
    for name, node in graph.outputs.by_name.items():
        if name == "prediction" and node.width == 1:
            predict = function("predict", ctypes.c_double if graph.classes is None else ctypes.c_int, ctypes.c_void_p)
            found = np.array([predict(row.ctypes.data) for row in X])
            results[name] = found if graph.classes is None else graph.classes[found]
        else:
            write = function("predict" if name == "prediction" else name, None, ctypes.c_void_p, ctypes.c_void_p)
            results[name] = np.empty((len(X), node.width))
            for row, out in zip(X, results[name], strict=True):
                write(row.ctypes.data, out.ctypes.data)
    return results
