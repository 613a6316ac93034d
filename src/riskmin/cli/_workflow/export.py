"""Exporting a saved model, and trying the result on some rows."""

import contextlib
import importlib.util
from typing import Any

import numpy as np

from riskmin._runtime.rows import take
from riskmin._runtime.types import Rows
from riskmin._runtime.warnings import advise, muted
from riskmin.cli._datafiles.errors import FileReporter
from riskmin.cli._datafiles.folders import FilePart
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.saved_model import ReadRequest, SavedModel
from riskmin.export import _running as running
from riskmin.export import to_c, to_onnx
from riskmin.export._models import graph_of
from riskmin.export._sample_rows import sample_rows
from riskmin.tables._table import Table

_N_ROWS = 1000
# A larger difference, as a share of the largest output, is more than the rounding of each precision.
_ROUNDING = {"float64": 1e-7, "float32": 1e-2}


class Export:
    """A model as the bytes of a C file, or else of an ONNX one."""

    def __init__(self, path: str, *, is_c: bool, prefix: str, precision: str, unix_time: bool) -> None:
        self._saved = SavedModel(path)
        self._model = model = self._saved.model
        self._is_c = is_c
        self._prefix = prefix
        self._precision = precision
        self._graph = graph_of(model, unix_time=unix_time)
        if is_c:
            self.content = to_c(model, prefix=prefix, unix_time=unix_time).encode("ascii")
        elif importlib.util.find_spec("onnx") is None:
            raise ValueError("this needs the package onnx. Install it with: pip install 'riskmin[onnx]'")
        else:
            self.content = to_onnx(model, dtype=precision, unix_time=unix_time).SerializeToString()

    def rows_of(self, path: str | None, options: ReadOptions, ignore: list[str]) -> Rows:
        """The first rows of a file, or made-up ones."""
        if path is None:
            return sample_rows(self._model, _N_ROWS)
        batches = self._saved.apply_to_file(lambda X: X, FilePart(path), options, ReadRequest(dict.fromkeys(ignore)))
        with contextlib.closing(batches):  # type: ignore[type-var]
            for batch, X in batches:
                rows = take(batch.X, np.arange(min(len(batch.lines), _N_ROWS)))
                return Table(rows, is_parsed=True) if isinstance(X, Table) else rows
        raise FileReporter(path).error("it has no rows.")

    def check(self, X: Rows) -> Summary:
        """Return how far the export agrees with the model on these rows, or why it could not be run."""
        graph = self._graph
        with muted():
            expected = running.run_original(self._model, graph, X)
            cells = running.cells_of(graph, X)
        if self._is_c:
            compiler = running.c_compiler()
            if compiler is None:
                return {"reason": "there is no C compiler"}
            try:
                library = running.load_c(self.content.decode(), compiler)
            except OSError as error:
                advise(f"The file could not be compiled and loaded here: {error}")
                return {"reason": "it could not be compiled"}
            runtime, found = compiler[0], running.run_c(library, self._prefix, graph, cells)
        elif importlib.util.find_spec("onnxruntime") is None:
            return {"reason": "onnxruntime is not installed"}
        else:
            runtime, found = "onnxruntime", running.run_onnx(self.content, graph, cells)
        return {"runtime": runtime, "rows": len(cells[0]), **self._compare(found, expected)}

    def _compare(self, found: running.Results, expected: running.Results) -> Summary:
        summary: dict[str, Any] = {"differences": {}}
        is_close = True
        for name, values in expected.items():
            own = found[name].reshape(values.shape)
            if name == "prediction" and self._saved.classes is not None:
                is_same = (own == values) | (own.astype(str) == values.astype(str))
                summary["n_different"] = int(np.count_nonzero(~is_same))
                is_close &= self._precision == "float32" or is_same.all()
            else:
                summary["differences"][name] = difference = float(np.abs(own - values).max())
                is_close &= difference <= _ROUNDING[self._precision] * np.abs(values).max()
        if not is_close:
            cause = "It may need more digits than float32 has."
            if self._precision == "float64":
                cause = "If the rows spell a category in an unusual way, the export takes it as unseen."
            advise(f"The export differs from the model by more than rounding. {cause}")
        return summary
