"""A regressor's errors: against its predictions, and over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from riskmin._base.validation import check_numbers, check_target
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.plot._style import GREY, check_axes, colours, date_ticks, plain_numbers
from riskmin.tables._convert import raw_column
from riskmin.tables._formats import ColumnFormat
from riskmin.tables._parser import TableParser
from riskmin.tables._targets import parse_numeric_target

_MAX_POINTS = 5000
MAX_TIMES = 400


def residuals(model: Any, X: Rows, y: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each row's residual against its prediction. A curve is a missed pattern, and a fan is uneven noise.

    Parameters
    ----------
    model : fitted regressor
    X, y
        Rows that the model was not fitted to. Of over 5,000, a sample is drawn.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    actual, predicted = _actual_and_predicted(model, X, y)
    return draw_residuals(actual, predicted, check_axes(ax))


def over_time(model: Any, X: Rows, y: Any, times: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the actual and the predicted target against time.

    Rows of one time are drawn as their mean. Of over 400 times, so are the rows of each of 400 stretches.

    Parameters
    ----------
    model : fitted regressor
    X, y
        Rows that the model was not fitted to, in any order.
    times : array of shape (n_samples,)
        Numbers, dates, or text that holds dates.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    actual, predicted = _actual_and_predicted(model, X, y)
    times = _as_times(times)
    if times.shape != actual.shape or np.isnan(times).any():
        raise ValueError(f"times must have a number or a date for each of the {len(actual):,} rows.")
    return draw_over_time(times, actual, predicted, np.ones(len(actual)), check_axes(ax, (8, 3.5)))


def _actual_and_predicted(model: Any, X: Rows, y: Any) -> tuple[Vector, Vector]:
    check_is_fitted(model)
    predicted = np.asarray(model.predict(X))
    if not is_regressor(model) or predicted.size != len(predicted):
        raise ValueError(f"This plot is for a regressor of one target, which this {type(model).__name__} is not.")
    return check_numbers(parse_numeric_target(check_target(model, y, len(predicted)))), predicted.ravel()


def _as_times(times: Any) -> Array:
    column = raw_column(times, "times")
    if not column.is_text:
        return column.values
    days = TableParser().parse([(column, ColumnFormat("date"))])["times"].parsed.values
    return (days * 86_400e6).round().astype("m8[us]") + np.datetime64(0, "us")


def draw_residuals(actual: Vector, predicted: Vector, ax: Axes) -> Axes:
    errors = actual - predicted
    shown = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(errors)))[:_MAX_POINTS]
    alpha = 0.6 if len(shown) < 500 else 0.25
    ax.scatter(predicted[shown], errors[shown], s=9, color=colours(1)[0], alpha=alpha, linewidths=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    plain_numbers(ax.xaxis)
    plain_numbers(ax.yaxis)
    ax.locator_params(axis="x", nbins=6)
    ax.set(xlabel="prediction", ylabel="true value minus prediction")
    return ax


def draw_over_time(
    times: Array, actual: Vector, predicted: Vector, weights: Vector, ax: Axes, max_times: int = MAX_TIMES
) -> Axes:
    """The times are numbers, or `datetime64`."""
    distinct, ranks = np.unique(times, return_inverse=True)
    n_stretches = min(len(distinct), max_times)
    stretches = ranks * n_stretches // len(distinct)
    middles = distinct[((np.arange(n_stretches) + 0.5) * len(distinct) / n_stretches).astype(np.intp)]
    totals = np.bincount(stretches, weights)
    marker = "o" if n_stretches <= 40 else None
    for label, values, colour in ("actual", actual, GREY), ("predicted", predicted, colours(1)[0]):
        means = np.bincount(stretches, weights * values) / totals
        ax.plot(middles, means, color=colour, linewidth=1.2, marker=marker, markersize=3, label=label)
    (date_ticks if times.dtype.kind == "M" else plain_numbers)(ax.xaxis)
    plain_numbers(ax.yaxis)
    ax.legend(fontsize="small", ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    return ax
