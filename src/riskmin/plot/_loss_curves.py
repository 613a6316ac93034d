"""Loss functions, and the training risk of an iterative fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskmin.losses import Deviance, Loss, MarginLoss, as_loss
from riskmin.plot._style import check_axes, colours, escape
from riskmin.selection._stages import fitted_final

_DEFAULT_LOSSES = ("zero_one", "hinge", "squared_hinge", "logistic")


def loss_curves(losses: Iterable[Loss | str] | Loss | str = _DEFAULT_LOSSES, *, ax: Axes | None = None) -> Axes:
    """Plot classification losses against the margin y f(x), or regression losses against the residual y - f(x).

    Parameters
    ----------
    losses : Loss, str, or a list of them
        Objects from `riskmin.losses`, or their names. They must be all margin losses or all regression losses.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    if isinstance(losses, str | Loss):
        losses = [losses]
    functions = [as_loss(loss) for loss in losses]
    if len({isinstance(loss, MarginLoss) for loss in functions}) != 1:
        raise ValueError("losses must be some margin losses or some regression losses: the two have different axes.")
    if any(isinstance(loss, Deviance) for loss in functions):
        raise ValueError("A deviance has no curve: it depends on y itself, and not only on the residual.")
    is_margin = isinstance(functions[0], MarginLoss)
    ax = check_axes(ax)

    kinks = [getattr(loss, "epsilon", 0) or getattr(loss, "delta", 0) for loss in functions]
    x_max = 3 * max(1.0, *kinks)
    x = np.linspace(-x_max, x_max, 1201)
    heights = []
    for loss, colour in zip(functions, colours(len(functions)), strict=True):
        values = loss.value(np.ones(len(x)), x) if is_margin else loss.value(x, np.zeros(len(x)))
        ax.plot(x, values, color=colour, label=escape(loss).removesuffix("()"))
        heights.append(max(values[100], values[-100]))
    # A steep loss runs off the top, rather than flattening the others.
    y_max = max(1.4 * x_max, float(np.median(heights)))
    x_label = "margin, y f(x)" if is_margin else "residual, y - f(x)"
    ax.set(xlim=(-x_max, x_max), ylim=(-0.02 * y_max, y_max), xlabel=x_label, ylabel="loss")
    ax.legend()
    return ax


def risk_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the training risk after each iteration of a least-squares fit.

    Parameters
    ----------
    model : fitted LinearRegression or Ridge
        With `solver="gd"` or `solver="iterative"`. It may be inside a pipeline, a table model or a search.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    risks = getattr(fitted_final(model), "risk_curve_", None)
    if risks is None:
        raise ValueError('The model has no risk_curve_. Fit LinearRegression or Ridge with solver="gd" or "iterative".')
    ax = check_axes(ax)
    ax.plot(risks, color=colours(1)[0])
    falls_far = risks[0] > 30 * risks.min() > 0
    ax.set(xlabel="step", ylabel="training risk", yscale="log" if falls_far else "linear")
    return ax
