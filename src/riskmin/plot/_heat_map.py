"""A search's scores over two of its parameters."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm
from matplotlib.patches import Rectangle
from sklearn.utils.validation import check_is_fitted

from riskmin.plot._curves import metric_name
from riskmin.plot._style import axes, literal


def heat_map(
    search: Any, x: str | None = None, y: str | None = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The mean validation score at each pair of values, such as of C and gamma, with the best one outlined.

    Where further parameters vary, a cell shows the best score over them. The colours are finest near the best
    score, so that poor corners do not hide the differences that matter.

    Parameters
    ----------
    search : fitted SearchCV or GridSearchCV
        For one that narrowed its grid, the picture is of the first subsample, where it tried the whole.
    x, y : str, optional
        The parameters. By default, the two that have most values, with any gamma across.
    metric : str, optional
        One of several metrics. By default, the one that chose the best.
    """
    check_is_fitted(search, "cv_results_")
    stages = getattr(search, "narrowing_", [])
    results = stages[0]["cv_results"] if stages else search.cv_results_
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    metric = metric or (search.refit if search.refit in metrics else metrics[0])
    if metric not in metrics:
        raise ValueError(f"metric must be one of the search's, {metrics}, not {metric!r}.")
    values = _values(results["params"])
    x, y = _chosen(values, x, y)
    scores = np.full((len(values[y]), len(values[x])), np.nan)
    means, spelt = results[f"mean_test_{metric}"], {key: list(map(repr, values[key])) for key in (y, x)}
    cells = {
        place: tuple(spelt[key].index(repr(candidate[key])) for key in (y, x))
        for place, candidate in enumerate(results["params"])
        if x in candidate and y in candidate and np.isfinite(means[place])
    }
    places = sorted(cells, key=lambda place: (means[place], -place))  # the search's choice comes last
    for place in places:
        scores[cells[place]] = means[place]
    if not places:
        raise ValueError(f"No candidate with both {x!r} and {y!r} has a score.")

    ax, known = axes(ax), scores[np.isfinite(scores)]
    # A shade's step grows with the distance from the best, starting from about the noise in that.
    best, worst = known.max(), known.min()
    noise = max(results[f"std_test_{metric}"][places[-1]] / np.sqrt(search.n_splits_), 1e-6 * (best - worst), 1e-12)
    scale = (
        lambda score: -np.log1p(np.maximum(best - score, 0) / noise),
        lambda shade: best - noise * np.expm1(-shade),
    )
    norm = FuncNorm(scale, vmin=min(worst, best - noise), vmax=best)
    image = ax.imshow(
        scores,
        origin="lower",
        aspect="auto",
        cmap="viridis",
        norm=norm,
        interpolation="nearest",
        interpolation_stage="rgba",
    )
    name = metric_name(search, metric)
    ax.figure.colorbar(
        image, ax=ax, ticks=norm.inverse(np.linspace(0, 1, 6)), format="%.4g", label=f"validation {name}"
    )
    row, column = cells[places[-1]]
    ax.add_patch(
        Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, edgecolor="#d55e00", linewidth=2.5, clip_on=False)
    )
    ax.set_xticks(range(len(values[x])), _labels(values[x]))
    ax.set_yticks(range(len(values[y])), _labels(values[y]))
    if sum(len(label) for label in _labels(values[x]) if not label.startswith("$")) > 45:
        ax.tick_params("x", labelrotation=45)
    sample = f", on a subsample of {stages[0]['n_samples']:,} rows" if stages else ""
    ax.set(xlabel=x, ylabel=y, title=f"Best {name}: {known.max():.4g}{sample}")
    return ax


def _values(candidates: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each parameter's values: the numbers in order, and then the rest."""
    found: dict[str, dict[str, Any]] = {}
    for candidate in candidates:
        for key, value in candidate.items():
            found.setdefault(key, {})[repr(value)] = value
    return {
        key: sorted(own.values(), key=lambda value: float(value) if isinstance(value, Real) else np.inf)
        for key, own in found.items()
    }


def _chosen(values: dict[str, list[Any]], x: str | None, y: str | None) -> tuple[str, str]:
    for name in (x, y):
        if name is not None and name not in values:
            raise ValueError(f"The search has no parameter {name!r}. It has {list(values)}.")
    rest = sorted((key for key in values if key not in (x, y)), key=lambda key: -len(values[key]))[: [x, y].count(None)]
    if len(rest) < [x, y].count(None) or (x is not None and x == y):
        raise ValueError(f"A heat map needs two parameters, but the search has {list(values)}. Use validation_curve.")
    rest.sort(key=lambda key: key.endswith("gamma"))
    return x or rest.pop(), y or rest.pop()


def _labels(values: list[Any]) -> list[str]:
    if all(isinstance(value, float) and 0 < value < np.inf for value in values):
        for base, logarithms in ((10, np.log10(values)), (2, np.log2(values))):
            if np.allclose(logarithms, logarithms.round(), rtol=0, atol=1e-9):
                return [f"${base}^{{{round(power)}}}$" for power in logarithms]
    return [f"{value:.3g}" if isinstance(value, float) else literal(f"{value!s:.30}") for value in values]
