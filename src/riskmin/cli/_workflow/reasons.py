"""One line of contributions for each row, and the largest of them in words."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from riskmin._runtime.text import one_line
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin.explanation import Explanation, explain
from riskmin.selection._out_of_fold import has_score_for_each_class
from riskmin.selection._stages import positive_position, unwrap
from riskmin.tables import TableOutlierDetector
from riskmin.tables._table import Table

_MAX_REASONS = 3
# A contribution is named only if it is this share of the row's largest.
_MIN_SHARE = 0.1
_MAX_CELL_LENGTH = 40


class Contributions(NamedTuple):
    """Each column's share in one output for each row, which `titles` names."""

    titles: list[str]
    base: Vector
    values: Matrix
    names: list[str]
    #: The rows' cells, as an array or a sparse matrix.
    cells: Rows

    def main_columns(self, row: int, *, only_raising: bool = False) -> list[int]:
        sizes = self.values[row] if only_raising else np.abs(self.values[row])
        largest = np.argsort(-sizes, kind="stable")[:_MAX_REASONS].tolist()
        return [column for column in largest if sizes[column] > _MIN_SHARE * max(sizes[largest[0]], 0)]

    def describe_cell(self, row: int, column: int) -> str:
        name = self.names[column]
        cell = self.cells[row, column]
        if cell is None:
            return name
        return f"{name} is missing" if cell != cell else f"{name} = {format_cell(cell)}"

    def reasons(self, row: int) -> str:
        return "; ".join(
            f"{self.describe_cell(row, column)} ({_format_change(self.values[row, column])})"
            for column in self.main_columns(row)
        )


def explain_for_people(model: Any, X: Rows) -> tuple[Explanation, str]:
    """Return the explanation of the output that is easiest to read, and what that is called."""
    if not is_classifier(model):
        found = explain(model, X)
        return found, "prediction" if found.output == "predict" else "score"
    if hasattr(model, "predict_proba"):
        return explain(model, X, output="predict_proba"), "probability"
    if not has_score_for_each_class(model):
        raise ValueError("the model has a score for each pair of classes, and none for a class, to explain.")
    return explain(model, X), "score"


def contributions_of(model: Any, X: Rows, predictions: Array, classes: Array | None) -> Contributions:
    """Explain the prediction or the oddness. Of two classes it explains the positive one, and of more the predicted."""
    found, title = explain_for_people(model, X)
    values, base = found.values, found.base_values
    titles = [title] * len(values)
    if isinstance(unwrap(model), TableOutlierDetector):
        values, base, titles = 0.0 - values, -base, ["oddness"] * len(values)
    elif is_classifier(model):
        assert classes is not None
        values, base = by_class(found)
        chosen: Indices = np.argsort(model.classes_)[predictions]
        if len(classes) == 2:
            chosen = np.full(len(values), positive_position(model))
        rows = np.arange(len(values))
        values, base = values[rows, :, chosen], base[rows, chosen]
        titles = [f"{title} of {label}" for label in model.classes_[chosen].tolist()]
    elif values.ndim > 2:
        raise ValueError("the model predicts several targets, and --explain is for one.")
    cells = found.data
    if cells is None:
        cells = X.matrix() if isinstance(X, Table) else sparse.csr_array(X)
    return Contributions(titles, base, values, found.feature_names, cells)


def by_class(found: Explanation) -> tuple[Array, Array]:
    """Return a classifier's values and base with an axis for its classes, even if there are two."""
    if found.values.ndim == 3:
        return found.values, found.base_values
    total = 1.0 if found.output == "predict_proba" else 0.0
    return np.stack([0.0 - found.values, found.values], -1), np.stack(
        [total - found.base_values, found.base_values], -1
    )


def format_cell(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.10g}"
    return one_line(cell, _MAX_CELL_LENGTH)


def _format_change(value: float) -> str:
    return f"{value:+,.0f}" if 100 <= abs(value) < 1e12 else f"{value:+.3g}"
