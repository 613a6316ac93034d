"""What the pictures share."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

Colour = tuple[float, float, float]

# Okabe and Ito's colours, which stay distinct to colour-blind eyes.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"]


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which picks a backend, so a caller with axes of its own is spared it

        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def colours(count: int) -> list[Colour]:
    if count <= len(_COLOURS):
        return [to_rgb(colour) for colour in _COLOURS[:count]]
    return [mpl.colormaps["turbo"]((place + 0.5) / count)[:3] for place in range(count)]


def tint(colour: Colour, strength: float) -> Colour:
    red, green, blue = (1 + strength * (part - 1) for part in colour)
    return red, green, blue


def literal(text: Any) -> str:
    """Matplotlib would take what is between two dollar signs for a formula."""
    return str(text).replace("$", r"\$")
