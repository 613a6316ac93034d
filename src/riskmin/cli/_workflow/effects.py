"""Which way the main columns push the final model's output."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import isotonic_regression

from riskmin._runtime.rows import take
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._runtime.warnings import muted
from riskmin.cli._workflow.data import FitData
from riskmin.cli._workflow.reasons import by_class, explain_for_people
from riskmin.selection._stages import positive_position
from riskmin.tables._base import TableModel
from riskmin.tables._frames import as_text

_MAX_EFFECTS = 6
# The rows that are explained, and the most columns for which that is quick. Wide tables get fewer rows.
_MAX_ROWS = 400
_MIN_ROWS = 50
_MAX_CELLS = 8000
_MAX_COLUMNS = 1000
# A monotone curve that accounts for this share of the contributions' variance is a steady direction.
_STEADY = 0.7
# One that accounts for this share is a tendency, unless a curve the other way accounts for a third as much.
_TENDENCY = 0.15
# A column is left out if it moves the output by less than this share of what the first does.
_MIN_SHARE = 0.02


class ColumnEffect(NamedTuple):
    name: str
    #: What the column moves, such as "probability of yes".
    output: str
    #: Some rows' cells, as numbers, `datetime64` or text, and the column's contribution to each.
    cells: Array
    values: Vector

    def category_means(self) -> dict[str, float]:
        """Return the mean contribution of each category, from the commonest on."""
        names, codes, counts = np.unique(self.cells, return_inverse=True, return_counts=True)
        means = np.bincount(codes, self.values) / counts
        return {names[k]: float(means[k]) for k in np.argsort(-counts, kind="stable")}

    def direction(self) -> str:
        if self.cells.dtype == object:
            means = self.category_means()
            high, low = max(means, key=means.__getitem__), min(means, key=means.__getitem__)
            return f"The {self.output} is highest for “{high}”, and lowest for “{low}”."
        is_known = ~np.isnan(self.cells)
        cells, values = self.cells[is_known].astype(np.float64), self.values[is_known]
        if not (len(cells) and np.ptp(cells) and np.ptp(values)):
            return f"The {self.output} depends on whether it is missing."
        rising, falling = _rising_share(cells, values), _rising_share(-cells, values)
        best = max(rising, falling)
        if best < _TENDENCY or best < 3 * min(rising, falling):
            return f"It moves the {self.output} both ways."
        greater = "Later dates" if self.cells.dtype.kind == "M" else "Higher values"
        verb = "raise" if rising > falling else "lower"
        return f"{greater} {verb if best >= _STEADY else f'tend to {verb}'} the {self.output}."


def _rising_share(cells: Vector, values: Vector) -> float:
    """Return the share of the values' variance that their isotonic regression on the cells accounts for."""
    values = (values - values.mean()) / np.ptp(values)
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    curve = isotonic_regression(np.bincount(codes, values) / counts, weights=counts).x
    return float(counts @ curve**2 / (values @ values))


def main_effects(model: TableModel, data: FitData) -> list[ColumnEffect]:
    """Return the columns of numbers, dates or categories that move the output most, on a sample of the rows."""
    if model.n_features_in_ > _MAX_COLUMNS:
        return []
    n_rows = int(np.clip(_MAX_CELLS // model.n_features_in_, _MIN_ROWS, _MAX_ROWS))
    X = take(data.sample.X, np.sort(np.random.default_rng(0).permutation(data.n_train)[:n_rows]))
    with muted():
        try:
            found, title = explain_for_people(model, X)
        except ValueError:  # It has only the scores of pairs of classes.
            return []
    values = found.values[:, :, None]
    titles = [title]
    if data.task == "classification":
        values, _ = by_class(found)
        titles = [f"{title} of {label}" for label in model.classes_.tolist()]
        if len(titles) == 2:
            values, titles = values[:, :, [positive_position(model)]], [titles[positive_position(model)]]

    sizes = np.abs(values - np.median(values, axis=0)).mean(axis=0)
    totals = sizes.sum(axis=1)
    kinds = {column.name: column.kind for column in model.columns_}
    effects: list[ColumnEffect] = []
    for column in np.argsort(-totals, kind="stable").tolist():
        if len(effects) == _MAX_EFFECTS or not totals[column] > _MIN_SHARE * totals.max():
            break
        name = f"index {column + data.metadata.first_index}" if sparse.issparse(X) else found.feature_names[column]
        cells = _cells_of(X, column, kinds.get(name, "number"))
        if cells is not None:
            output = int(sizes[column].argmax())
            effects.append(ColumnEffect(name, titles[output], cells, values[:, column, output]))
    return effects


def _cells_of(X: Rows, position: int, kind: str) -> Array | None:
    if sparse.issparse(X):
        return X[:, [position]].toarray()[:, 0]
    column = X.to_series(position)
    if kind == "category" or column.dtype == pl.Boolean:
        return as_text(column).fill_null("(missing)").to_numpy().astype(object)
    if kind == "date" and column.dtype == pl.Datetime:
        return column.to_numpy()
    return column.cast(pl.Float64).to_numpy() if kind == "number" and column.dtype.is_numeric() else None
