"""The report's pictures, as data URLs that can be embedded in the page."""

import base64
import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskmin import plot
from riskmin._runtime.types import Array, Vector
from riskmin.cli._workflow.effects import ColumnEffect
from riskmin.cli._workflow.trainer import PARAM_PREFIX
from riskmin.plot._class_curves import ScoredRows, draw_calibration, draw_precision_recall, draw_roc
from riskmin.plot._errors import draw_over_time, draw_residuals
from riskmin.plot._style import GREY, colours, date_ticks, plain_numbers, shorten
from riskmin.selection import SearchCV

_MAX_CATEGORIES = 8


def residual_plot(y_true: Vector, y_pred: Vector) -> str:
    """Draw the residuals against the predictions, beside a histogram of them."""
    figure = Figure((8, 3.4), layout="constrained")
    scatter_ax, histogram_ax = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    low, high = draw_residuals(y_true, y_pred, scatter_ax).get_ylim()
    residuals = y_true - y_pred
    edges = np.linspace(low, high, 51).tolist()
    histogram_ax.hist(residuals[np.isfinite(residuals)], edges, orientation="horizontal", color=colours(1)[0])
    histogram_ax.axhline(0, color=GREY, linewidth=0.8)
    histogram_ax.set(xlabel="rows", ylim=(low, high))
    return _to_data_url(figure)


def class_curves(rows: ScoredRows, *, with_calibration: bool) -> str:
    """Draw the ROC curve, the precision-recall curve, and perhaps the calibration curve."""
    draws = [draw_roc, draw_precision_recall, *[draw_calibration] * with_calibration]
    figure = Figure((9.6, 3.4), layout="constrained")
    for draw, ax, title in zip(draws, figure.subplots(1, 3), ["ROC", "Precision-recall", "Calibration"], strict=False):
        draw(rows, ax).set_title(title, fontsize="medium")
    figure.axes[-1].set_visible(with_calibration)
    return _to_data_url(figure)


def time_plot(times: Array, actual: Vector, predicted: Vector, weights: Vector, label: str, max_times: int) -> str:
    figure = Figure((8, 3.2), layout="constrained")
    draw_over_time(times, actual, predicted, weights, figure.subplots(), max_times).set_ylabel(shorten(label))
    return _to_data_url(figure)


def effect_plots(effects: list[ColumnEffect]) -> str:
    """Draw each column's contribution against its cells, on one scale."""
    n_rows = -(-len(effects) // 3)
    figure = Figure((9.6, 2.9 * n_rows), layout="constrained")
    axes = figure.subplots(n_rows, 3, sharey=True, squeeze=False, gridspec_kw={"hspace": 0.08}).ravel()
    has_one_output = len({effect.output for effect in effects}) == 1
    for number, (effect, ax) in enumerate(zip(effects, axes, strict=False)):
        _draw_effect(effect, ax)
        if number % 3 == 0 or not has_one_output:
            ax.set_ylabel(f"change in {shorten(effect.output, 28)}", fontsize="small")
    for ax in axes[len(effects) :]:
        ax.set_visible(False)
    return _to_data_url(figure)


def _draw_effect(effect: ColumnEffect, ax: Axes) -> None:
    cells, values = effect.cells, effect.values
    if cells.dtype == object:
        means = effect.category_means()
        shown = sorted(list(means)[:_MAX_CATEGORIES], key=means.__getitem__)
        positions = np.array([shown.index(cell) if cell in shown else np.nan for cell in cells])
        cells = positions + np.random.default_rng(0).uniform(-0.2, 0.2, len(cells))
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(shown) * max(map(len, shown)) > 30 else {}
        ax.set_xticks(range(len(shown)), [shorten(name, 16) for name in shown], **slant)
        ax.set_xlim(-0.6, len(shown) - 0.4)
    elif cells.dtype.kind == "M":
        date_ticks(ax.xaxis)
    else:
        plain_numbers(ax.xaxis)
        ax.locator_params(axis="x", nbins=4)
    ax.scatter(cells, values, s=9, color=colours(1)[0], alpha=0.5, linewidths=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    plain_numbers(ax.yaxis)
    ax.tick_params(labelsize="small")
    ax.set_title(shorten(effect.name), fontsize="medium")


def search_heat_map(search: SearchCV, score_title: str) -> str | None:
    """Draw a search's scores over two hyperparameters, or return None if fewer than two vary."""
    if sum(len(values) > 1 for values in search.param_grid_.values()) < 2:
        return None
    figure = Figure((6.4, 4.2), layout="constrained")
    with mpl.rc_context({"axes.titlesize": "medium"}):
        ax = plot.heat_map(search, ax=figure.subplots())
    ax.set(
        xlabel=ax.get_xlabel().removeprefix(PARAM_PREFIX), ylabel=ax.get_ylabel().removeprefix(PARAM_PREFIX), title=""
    )
    colour_bar = figure.axes[-1]
    colour_bar.set_ylabel(score_title)
    return _to_data_url(figure)


def _to_data_url(figure: Figure) -> str:
    for ax in figure.axes:
        if ax.lines:  # A heat map keeps its frame.
            ax.spines[["top", "right"]].set_visible(False)
    png = io.BytesIO()
    # The page's text has any letter that the font lacks.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(png, format="png", dpi=160, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
