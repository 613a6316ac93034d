"""A classifier's decision regions over two features."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, column_or_1d

from riskmin._base.validation import check_weights
from riskmin._runtime.rows import as_dense, column_names, count_rows, is_data_frame
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin._runtime.warnings import muted
from riskmin.losses import Hinge, SquaredHinge
from riskmin.plot._style import WHITE, check_axes, colours, escape, tint
from riskmin.selection._stages import fitted_final, inner_of
from riskmin.svm import SVC, LinearSVC, NuSVC

_INK = "#222222"
_MAX_CLASSES_IN_LEGEND = 12


def decision_boundary(
    model: Any, X: Rows, y: Any = None, *, sample_weight: Any = None, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Plot the region that a model assigns to each class, with its margins, support vectors and landmarks.

    Parameters
    ----------
    model : fitted classifier or OneClassSVM
        It may be inside a pipeline, a table model or a search. Margins are drawn for two classes and a hinge loss.
    X : array or data frame of shape (n_samples, 2)
        The rows to draw. They also set the limits of the axes.
    y : array of shape (n_samples,), optional
        The rows' labels, which set their colours.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights, which set their areas.
    resolution : int, default=300
        The number of points along each side of the grid on which the model is evaluated.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    check_is_fitted(model)
    if not (is_classifier(model) or is_outlier_detector(model)):
        raise ValueError(f"A decision boundary needs a classifier or OneClassSVM, not {type(model).__name__}.")
    _refuse_categories(model)
    points = _check_points(X)
    ax = check_axes(ax)
    classes = np.asarray(getattr(model, "classes_", [-1, 1]))

    xx0, xx1 = _mesh_around(points, resolution)
    mesh = _in_format_of(X, np.column_stack([xx0.ravel(), xx1.ravel()]))
    with muted():
        labels = _class_indices(model.predict(mesh), classes).reshape(xx0.shape)
        has_scores = len(classes) == 2 and hasattr(model, "decision_function")
        scores = model.decision_function(mesh).reshape(xx0.shape) if has_scores else None
        kernel_centres = _kernel_centres(model, X, points)

    x_label, y_label = map(escape, column_names(X) or ["x0", "x1"])
    palette = colours(len(classes)) if is_classifier(model) else [WHITE, *colours(1)]
    # With two classes, the display leaves the colours to its caller.
    display = DecisionBoundaryDisplay(xx0=xx0, xx1=xx1, n_classes=2, response=labels, xlabel=x_label, ylabel=y_label)
    region_colours = ListedColormap([tint(colour, 0.16) for colour in palette])
    display.plot("pcolormesh", ax=ax, cmap=region_colours, vmin=-0.5, vmax=len(classes) - 0.5, rasterized=True)
    _draw_boundaries(ax, xx0, xx1, labels, scores)
    handles: list[Artist] = []
    if scores is not None and _has_margins(fitted_final(model)):
        _draw_contours(ax, xx0, xx1, scores, [-1.0, 1.0], linewidths=0.9, linestyles="dashed")
        handles.append(Line2D([], [], color=_INK, linewidth=0.9, linestyle="dashed", label="margins"))

    class_handles = _draw_rows(ax, points, y if is_classifier(model) else None, sample_weight, classes)
    if len(class_handles) <= _MAX_CLASSES_IN_LEGEND:
        handles = class_handles + handles
    for name, centres in kernel_centres.items():
        handles.append(_draw_centres(ax, name, centres, _marker_area(len(points))))
    ax.set(xlim=(xx0.min(), xx0.max()), ylim=(xx1.min(), xx1.max()))
    if handles:
        # The labels are given, since Matplotlib would drop any that starts with an underscore.
        ax.legend(
            handles, [str(handle.get_label()) for handle in handles], fontsize="small", framealpha=0.9, loc="best"
        )
    return ax


def _refuse_categories(model: Any) -> None:
    has_category_column = any(column.kind == "category" for column in getattr(model, "columns_", ()))
    has_category_feature = any(categories is not None for categories in getattr(model, "categories_", ()))
    if has_category_column or has_category_feature:
        raise ValueError("The model takes a feature as categories, between which there is no boundary to draw.")
    if inner := inner_of(model):
        _, inner_model = inner
        _refuse_categories(inner_model)


def _check_points(X: Rows) -> Matrix:
    try:
        points = _to_dense(X)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A decision boundary needs two features of numbers: {error}.") from error
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(f"A decision boundary is drawn over two features, but X has shape {points.shape}.")
    if not np.isfinite(points).all():
        raise ValueError("X has NaN or infinity, which cannot be drawn. Leave those rows out.")
    return points


def _to_dense(X: Rows) -> Matrix:
    return np.asarray(as_dense(X), dtype=np.float64)


def _mesh_around(points: Matrix, resolution: int) -> tuple[Matrix, Matrix]:
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, 0.08 * (high - low), 1.0)
    x0, x1 = (np.linspace(start, stop, resolution) for start, stop in zip(low - padding, high + padding, strict=True))
    return np.meshgrid(x0, x1)


def _in_format_of(X: Rows, points: Matrix) -> Rows:
    """Return the points as a data frame, if X is one."""
    return type(X)(dict(zip(X.columns, points.T, strict=True))) if is_data_frame(X) else points


def _class_indices(labels: Array, classes: Array) -> Indices:
    matches = labels[:, None] == classes
    unknown = labels[~matches.any(axis=1)]
    if len(unknown):
        raise ValueError(f"y has the label {unknown.tolist()[0]!r}, which is not among {classes.tolist()}.")
    return matches.argmax(axis=1)


def _draw_boundaries(ax: Axes, xx0: Matrix, xx1: Matrix, labels: Indices, scores: Matrix | None) -> None:
    """Draw the smooth curve where the score is 0 if that is the boundary, and otherwise each region's outline."""
    # A model that predicts by its probabilities changes class at another score than 0.
    if scores is not None and not np.where(labels == 1, scores < 0, scores > 0).any():
        _draw_contours(ax, xx0, xx1, scores, [0.0], linewidths=1.6)
        return
    for label in np.unique(labels):
        _draw_contours(ax, xx0, xx1, labels == label, [0.5], linewidths=0.8)


def _draw_contours(ax: Axes, xx0: Matrix, xx1: Matrix, values: Array, levels: list[float], **style: Any) -> None:
    crossed = [level for level in levels if values.min() < level < values.max()]
    if crossed:
        ax.contour(xx0, xx1, values.astype(np.float64), levels=crossed, colors=_INK, **style)


def _has_margins(estimator: Any) -> bool:
    has_hinge_loss = isinstance(getattr(estimator, "_loss", None), Hinge | SquaredHinge)
    return has_hinge_loss or isinstance(estimator, SVC | NuSVC | LinearSVC)


def _marker_area(n_rows: int) -> float:
    return float(np.clip(5000 / n_rows, 3, 20))


def _draw_rows(ax: Axes, points: Matrix, y: Any, sample_weight: Any, classes: Array) -> list[Artist]:
    """Draw the rows, and return a legend entry for each class if they have labels."""
    n_rows = len(points)
    weights = check_weights(sample_weight, n_rows)
    areas = _marker_area(n_rows) * np.minimum(weights / weights[weights > 0].mean(), 20)
    if y is None:
        ax.scatter(points[:, 0], points[:, 1], s=areas, color="#555555", linewidths=0, zorder=2)
        return []
    y = column_or_1d(y)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)}.")
    palette = colours(len(classes))
    row_colours = np.array(palette)[_class_indices(y, classes)]
    order = np.random.default_rng(0).permutation(n_rows)  # or else a class would paint over those before it
    ax.scatter(points[order, 0], points[order, 1], s=areas[order], c=row_colours[order], linewidths=0, zorder=2)
    return [
        Line2D([], [], color=colour, linestyle="", marker="o", markersize=4, label=escape(label))
        for label, colour in zip(classes, palette, strict=True)
    ]


def _draw_centres(ax: Axes, name: str, centres: Matrix, row_area: float) -> Artist:
    """Ring the support vectors, or put crosses on the landmarks."""
    style: dict[str, Any]
    if name == "support vectors":
        style = {"s": 3.2 * row_area, "facecolors": "none", "edgecolors": _INK, "linewidths": 0.7}
    else:
        style = {"s": 2.5 * row_area + 15, "marker": "X", "facecolors": _INK, "edgecolors": "white", "linewidths": 0.6}
    return ax.scatter(centres[:, 0], centres[:, 1], label=name, zorder=3, **style)


def _kernel_centres(model: Any, X: Rows, points: Matrix) -> dict[str, Matrix]:
    """Return a model's "support vectors" or "landmarks" in the units of X, or nothing if they cannot be placed."""
    estimator = fitted_final(model)
    name = "support vectors"
    if getattr(estimator, "landmarks_", None) is not None:
        name = "landmarks"
        centres = estimator.landmarks_
    elif getattr(estimator, "solver_", None) == "decomposition":
        centres = estimator._predictor.vectors
    else:
        centres = getattr(estimator, "support_vectors_", None)
    transforms = _preprocessing_steps(model)
    if centres is None or not count_rows(centres) or transforms is None:
        return {}
    centres = _to_dense(centres)
    if not transforms:
        return {name: centres}
    # Preprocessing need not have an inverse, so the centres are looked for among the transformed rows of X.
    for transform in transforms:
        X = transform(X)
    known = {row.tobytes() for row in centres.astype(np.float32)}
    is_centre = [row.tobytes() in known for row in _to_dense(X).astype(np.float32)]
    return {name: points[is_centre]}


def _preprocessing_steps(model: Any) -> list[Callable[[Rows], Rows]] | None:
    """Return what is done to the rows before the final estimator sees them, or None if that is unknown."""
    if type(model) is Pipeline:
        steps = [step.transform for _, step in model.steps[:-1] if hasattr(step, "transform")]
        inner_steps = _preprocessing_steps(model[-1])
    elif hasattr(model, "_prepared"):  # a table model
        steps = [model.prepare]
        inner_steps = _preprocessing_steps(model.estimator_)
    elif hasattr(model, "best_estimator_"):
        return _preprocessing_steps(model.best_estimator_)
    else:
        return None if isinstance(model, Pipeline) else []  # a subclass of Pipeline may do anything
    return None if inner_steps is None else steps + inner_steps
