"""Rewriting a document of an earlier format as one of the next. The rest of the package knows only the newest."""

from collections.abc import Callable, Iterator
from typing import Any


def migrate(model: Any, version: int) -> None:
    """Bring a document's model up to date, in place. A part that is damaged is left for the checks to name."""
    for step in _STEPS[version - 1 :]:
        step(model)


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value."""
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in list(node.values() if isinstance(node, dict) else node):
            yield from _nodes(child)


def _from_version_1(model: Any) -> None:
    for node in _nodes(model):
        if node.get("class") in ("TableClassifier", "TableRegressor"):
            _upgrade_table(_part(node, "fitted"))
        elif node.get("class") in ("SVC", "NuSVC"):
            _part(node, "fitted")["predicts_by_vote"] = True
        elif node.get("class") == "SearchCV":
            _part(node, "fitted")["default_scoring"] = None


def _upgrade_table(fitted: dict[str, Any]) -> None:
    """Version 1 clipped no outliers, and read 45% as 45."""
    for column in fitted["columns"] if isinstance(fitted.get("columns"), list) else ():
        _upgrade_scaling(column)
    _part(fitted, "matrix")["outliers"] = []
    origin = _part(fitted, "origin")
    origin["target_range"] = None
    if origin.get("target_unit") == "%":
        origin["target_unit"] = "% points"


def _upgrade_scaling(column: Any) -> None:
    """For percentages, dividing the whole scaling by 100 gives 45% the feature that it had."""
    scaling = _part(column, "scaling")
    scaling["clipping"] = None
    if _part(column, "style").get("unit") == "%":
        column["style"]["unit"] = "% points"
        for key in ("centre", "scale", "fill", "low", "high"):
            if type(scaling.get(key)) in (int, float):
                scaling[key] /= 100


def _part(node: Any, key: str) -> dict[str, Any]:
    """The object under this key, or a new one if there is none."""
    part = node.get(key) if isinstance(node, dict) else None
    return part if isinstance(part, dict) else {}


_STEPS: list[Callable[[Any], None]] = [_from_version_1]
#: The format that `save` writes.
VERSION = len(_STEPS) + 1
