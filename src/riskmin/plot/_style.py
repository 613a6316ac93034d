"""The axes, colours and labels that the plots share."""

from typing import Any

import matplotlib as mpl
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.ticker import FuncFormatter
from sklearn.base import is_classifier

from riskmin._runtime.text import one_line
from riskmin.losses import Loss

Colour = tuple[float, float, float]

GREY = "#767676"
WHITE = (1.0, 1.0, 1.0)
# Okabe and Ito's colours, which stay distinct to colour-blind eyes.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"]


def check_axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # which picks a backend, so a caller with axes of its own is spared it

        _, ax = pyplot.subplots(figsize=figsize, layout="constrained")
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def colours(n_colours: int) -> list[Colour]:
    if n_colours <= len(_COLOURS):
        return [to_rgb(colour) for colour in _COLOURS[:n_colours]]
    return [mpl.colormaps["turbo"]((index + 0.5) / n_colours)[:3] for index in range(n_colours)]


def tint(colour: Colour, strength: float) -> Colour:
    """Mix a colour with white. A `strength` of 1 leaves it as it is."""
    red, green, blue = (1 + strength * (channel - 1) for channel in colour)
    return red, green, blue


def escape(text: Any) -> str:
    """Escape dollar signs, between which Matplotlib would see a formula."""
    return str(text).replace("$", r"\$")


def shorten(text: Any, length: int = 30) -> str:
    """A user's name or label on one line, escaped. One that starts with an underscore would be left out of a legend."""
    text = one_line(text, length)
    return escape(f" {text}" if text.startswith("_") else text)


def plain_numbers(axis: Axis) -> None:
    """Write an axis's numbers in full, with no offset. Those of under five digits, such as years, get no commas."""

    def write(value: float, _: int) -> str:
        comma = "," if max(map(abs, axis.get_view_interval())) >= 10_000 else ""
        return f"{value + 0.0:{comma}.10g}"

    axis.set_major_formatter(FuncFormatter(write))


def date_ticks(axis: Axis) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def metric_title(search: Any, metric: str = "score") -> str:
    """Return a label for one of the metrics in a fitted search's results. That of a negated loss starts with "neg"."""
    scoring = (getattr(search, "default_scoring_", None) or search.scoring) if metric == "score" else metric
    if scoring is None:
        return "accuracy" if is_classifier(search) else "R²"
    if isinstance(scoring, Loss):
        return f"neg {type(scoring).__name__.lower()} loss"
    return scoring.replace("_", " ") if isinstance(scoring, str) else "score"
