"""`explain`, and the choice of a method for each kind of model."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import exprel
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import Array, Matrix, Rows, Tensor, Vector
from riskmin._runtime.warnings import muted
from riskmin.explanation._inputs import FeatureView, references_of, table_columns, view_of
from riskmin.explanation._shapley import shapley_values
from riskmin.explanation._trees import tree_values
from riskmin.selection._stages import unwrap
from riskmin.tables import TableOutlierDetector, TableRegressor
from riskmin.tree._base import TreeModel


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each column's share in a model's output. For every row, `values.sum(axis=1) + base_values` is that output.

    Indexing selects rows.

    Attributes
    ----------
    values : array of shape (n_samples, n_columns), or (n_samples, n_columns, n_outputs) for several classes or targets
    base_values : array of shape (n_samples,) or (n_samples, n_outputs)
        The output for the reference, which is the same for every row.
    feature_names : list of str
        The names of the columns.
    data : array of shape (n_samples, n_columns), or None for a sparse matrix
        The cells, to be shown beside their values.
    output : str
        The method of the model whose result is explained. Of two classes, it is that for `classes_[1]`.
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    data: Array | None
    output: str

    def __repr__(self) -> str:
        return f"Explanation(of {self.output}, with values of shape {self.values.shape})"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Explanation":
        data = None if self.data is None else self.data[rows]
        return replace(self, values=self.values[rows], base_values=self.base_values[rows], data=data)

    def to_shap(self) -> Any:
        """Return the same as a `shap.Explanation`, for `shap.plots`. It needs the package shap."""
        import shap

        data, shown = self.data, None
        if data is not None and data.dtype == object:  # Plots need numbers, and label them with the cells.
            table = data.reshape(-1, len(self.feature_names))
            data = np.column_stack([_as_numbers(cells) for cells in table.T]).reshape(data.shape)
            shown = np.column_stack([_as_labels(cells) for cells in table.T]).reshape(data.shape)
        return shap.Explanation(self.values, self.base_values, data, shown, feature_names=self.feature_names)


def _as_labels(cells: Array) -> Array:
    """A column that has any text is all text."""
    if not any(isinstance(cell, str) for cell in cells):
        return cells
    return np.array([str(cell) if cell == cell else "missing" for cell in cells], object)


def _as_numbers(cells: Array) -> Vector:
    """A column of text becomes the ranks of its values."""
    labels = _as_labels(cells)
    return (cells if labels is cells else np.unique(labels, return_inverse=True)[1]).astype(np.float64)


def explain(
    model: Any, X: Rows, *, output: str | None = None, background: Rows | None = None, n_permutations: int = 8
) -> Explanation:
    """Divide a model's output for each row among the row's own columns, by their Shapley values.

    A value says how far that cell moves the output from that of a reference. For a table model, that is the row of each
    column's median or commonest value. A tree is compared with its mean over the training rows. The values are exact
    for linear models, for trees, and for a row that differs from the reference in up to eight columns. Otherwise they
    are estimates, which still add up exactly. They describe the model, and do not show a cause.

    Parameters
    ----------
    model : fitted estimator
        A table, linear, kernel, adaptive, tree or Bayes model, or a `TableOutlierDetector`. It may be inside a
        pipeline, a search or a conformal model. Any other estimator of numeric rows works too.
    X : as for the model's `predict`
    output : str, optional
        The method to explain. By default it is `predict` for a regressor, `score_samples` for a `TableOutlierDetector`,
        and otherwise `decision_function`, or `predict_proba` if the model lacks that.
    background : rows like those of X, optional
        Rows to compare with in place of the reference, such as the training rows. The base is then their mean output.
        Of over 100, a sample is used.
    n_permutations : int, default=8
        The orders of the columns that an estimate is the mean of.

    Returns
    -------
    Explanation

    References
    ----------
    Lundberg and Lee, "A unified approach to interpreting model predictions", NeurIPS, 2017.

    Examples
    --------
    >>> from riskmin import LinearRegression, TableRegressor
    >>> flats = {"area": [50, 60, 70, 80, 90], "lift": ["no", "no", "yes", "no", "yes"]}
    >>> model = TableRegressor(LinearRegression()).fit(flats, [110, 130, 155, 170, 195])
    >>> why = explain(model, {"area": 80, "lift": "yes"})
    >>> why.feature_names, why.values.round(6), why.base_values.round(6)
    (['area', 'lift'], array([[20.,  5.]]), array([150.]))
    """
    check_is_fitted(model)
    if not (isinstance(n_permutations, Integral) and n_permutations >= 1):
        raise ValueError(f"n_permutations must be a whole number of at least 1, not {n_permutations!r}.")
    model = unwrap(model)
    if isinstance(model, TableOutlierDetector):
        return _explain_oddness(model, X, output, background)

    output = _check_output(model, output)
    view = view_of(model, X, background)
    values, base = _values_of(view, output, n_permutations)
    is_binary = len(base) == 2 and is_classifier(model) and len(model.classes_) == 2
    if is_binary or len(base) == 1:
        values, base = values[:, :, -1], base[-1]
    return Explanation(values, np.full((len(values), *np.shape(base)), base), *view.own, output)


def _check_output(model: Any, output: str | None) -> str:
    names = ["predict"]
    if is_classifier(model):
        names = ["decision_function", "predict_proba"]
    elif is_outlier_detector(model):
        names = ["decision_function", "score_samples"]
    offered = [name for name in names if hasattr(model, name)]
    if not offered:
        raise ValueError(f"{type(model).__name__} gives no predictions or scores that could be explained.")
    if output not in (None, *offered):
        raise ValueError(f"For this model, output must be {' or '.join(offered)}, not {output!r}.")
    return output or offered[0]


def _explain_oddness(model: TableOutlierDetector, X: Rows, output: str | None, background: Rows | None) -> Explanation:
    """A row's oddness is a sum over its columns already."""
    if background is not None:
        raise ValueError("An outlier detector compares a row with its own training rows, so it takes no background.")
    output = _check_output(model, output or "score_samples")
    values, base = model._column_shares(X)
    if output == "decision_function":
        base -= model.offset_
    return Explanation(values, np.full(len(values), base), *table_columns(model, X), output)


def _values_of(view: FeatureView, output: str, n_permutations: int) -> tuple[Tensor, Vector]:
    """The values by row, column and output, and the base of each output."""
    shape = (view.features.shape[0], len(view.own.names))
    if isinstance(view.final, TreeModel):
        if is_classifier(view.final) and view.final.n_outputs_ > 1:
            raise ValueError("A tree that predicts several sets of classes cannot be explained. Fit one for each.")
        if view.background is None:
            values, base = tree_values(view.final.tree_, view.features, view.columns, shape)
            return (
                _in_units_of_y(view.model, values, base) if isinstance(view.model, TableRegressor) else (values, base)
            )
        if view.final._categories is not None:
            raise ValueError(
                "A tree with categorical_features is compared with its own training rows, and no background."
            )

    def function(features: Rows) -> Matrix:
        outputs = np.asarray(getattr(view.model, output)(view.as_input(features)), np.float64)
        return outputs[:, None] if outputs.ndim == 1 else outputs

    outputs = function(view.features)  # The model checks the rows, and warns of them, only here.
    references = references_of(view)
    with muted():
        if hasattr(view.final, "coef_"):
            base = function(references).mean(axis=0)
            values = _linear_values(view, references, shape)
            if _add_up(values, base, outputs):  # Behind a link, such as the logistic, the output is not linear.
                return values, base
        return shapley_values(function, view.features, references, view.columns, shape, n_permutations)


def _linear_values(view: FeatureView, references: Rows, shape: tuple[int, int]) -> Tensor:
    """Each feature's coefficient times its difference from the references' mean, summed by column."""
    coef = view.final.coef_
    coef = np.atleast_2d(as_dense(coef)) * getattr(view.model, "target_scale_", 1.0)
    centre = references.mean(axis=0)
    values = np.empty((*shape, len(coef)))
    for k, own in enumerate(coef):
        by_column = sparse.csr_array((own, view.columns, np.arange(len(own) + 1)), shape=(len(own), shape[1]))
        if sparse.issparse(view.features):
            values[:, :, k] = (view.features @ by_column).toarray() - centre @ by_column
        else:
            values[:, :, k] = (view.features - centre) @ by_column
    return values


def _add_up(values: Tensor, base: Vector, outputs: Matrix) -> bool:
    if values.shape[2] != len(base):
        return False
    sizes = np.abs(values).sum(axis=1) + np.abs(base)
    return bool((np.abs(values.sum(axis=1) + base - outputs) <= 1e-10 * sizes).all())


def _in_units_of_y(model: TableRegressor, values: Tensor, base: Vector) -> tuple[Tensor, Vector]:
    """Under `log_target`, each value keeps its share of the row's whole difference from the base."""
    values = values * model.target_scale_
    base = model._in_units_of_y(base)
    if model._is_logarithm:
        values *= base * exprel(values.sum(axis=1, keepdims=True))
    return values, base
