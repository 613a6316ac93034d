"""The labels of a fitted tree's nodes and branches, for text, graphs and plots."""

from collections.abc import Mapping, Sequence, Set, Sized
from typing import Any

import numpy as np

from riskmin._runtime.text import truncate
from riskmin._runtime.types import Array, Vector
from riskmin.tree._structure import Tree


class TreeLabels:
    """The text that describes each node of a tree, which may be inside a table model, a search, or both.

    Names are the user's own if given, and otherwise those that the model was fitted with. If `brief`, long lists of
    categories are cut short.
    """

    def __init__(
        self, model: Any, feature_names: Sequence[Any] | None, class_names: Sequence[Any] | None, *, brief: bool
    ) -> None:
        model = getattr(model, "best_estimator_", model)
        in_units = getattr(model, "_in_units_of_y", np.asarray)
        if hasattr(type(model), "feature_names_out_"):  # a table model
            if feature_names is None:
                feature_names = model.feature_names_out_
            model = getattr(model.estimator_, "best_estimator_", model.estimator_)
        if not hasattr(type(model), "_check_fitted") or not hasattr(model, "get_n_leaves"):
            raise TypeError(
                f"The model must be one of riskmin's trees, not {type(model).__module__}.{type(model).__name__}."
            )
        model._check_fitted()

        self.tree: Tree = model.tree_
        self._is_brief = brief
        self._categories = model._categories
        fitted_names = getattr(model, "feature_names_in_", [f"x{feature}" for feature in range(model.n_features_in_)])
        self._features = _check_names(feature_names, fitted_names, "feature_names")
        self.has_classes = hasattr(model, "classes_")
        self._classes = _names_by_output(class_names, getattr(model, "classes_", []), self.tree.n_outputs)
        self._means = in_units(self.tree.value[:, :, 0].T)
        self._mean_digits = [_digits_to_tell_apart(means) for means in self._means]

    def feature(self, node: int) -> str:
        """The name of the feature that a node splits on."""
        return self._features[self.tree.feature[node]]

    def condition(self, parent: int, child: int) -> str:
        """The condition on the parent's feature that sends a row to this child, such as "<= 2.5 or missing"."""
        is_left = child == parent + 1
        threshold = self.tree.threshold[parent]
        detail = self.tree._splits.details[parent]
        takes_missing = is_left == detail["missing_go_to_left"]
        left_codes = self.tree.left_categories(parent) if np.isnan(threshold) else ()
        if len(left_codes):
            categories = self._categories[self.tree.feature[parent]][left_codes]
            listed = ", ".join(_abridged(categories) if self._is_brief else map(_printable, categories))
            text = f"in {{{listed}}}" if is_left else f"not in {{{listed}}}"
        elif threshold < np.inf:
            number = _format_number(threshold, detail["clearance"])
            text = f"<= {number}" if is_left else f"> {number}"
        else:
            return "is missing" if takes_missing else "is not missing"
        return f"{text} or missing" if takes_missing and detail["saw_missing"] else text

    def outcome(self, node: int) -> tuple[str, str]:
        """What a node would predict as a leaf, and the weight that supports it."""
        weight = self.tree.n_node_samples[node]
        size = f"{weight:,.10g}"
        if "." in size:
            size = _format_number(weight, np.inf, min_digits=4)
        if not self.has_classes:
            pairs = zip(self._means[:, node], self._mean_digits, strict=True)
            return ", ".join(_format_number(mean, 2.0, digits) for mean, digits in pairs), f"n = {size}"
        shares = self.tree.value[node]
        winners = ", ".join(names[label] for names, label in zip(self._classes, shares.argmax(axis=1), strict=True))
        # Only a pure node reads 100%.
        percentages = ", ".join(f"{share if share == 1 else min(share, 0.99):.0%}" for share in shares.max(axis=1))
        return winners, f"{percentages} of {size}"


def _names_by_output(given: Sequence[Any] | None, classes: Any, n_outputs: int) -> list[list[str]]:
    """The classes' names. With several outputs, the given ones are a list for each."""
    if n_outputs == 1 or not len(classes):
        return [_check_names(given, classes, "class_names")]
    _check_names(given, classes, "class_names")
    pairs = zip([None] * n_outputs if given is None else given, classes, strict=True)
    return [_check_names(names, own, "Each entry of class_names") for names, own in pairs]


def _check_names(given: Sequence[Any] | None, fitted: Sequence[Any] | Array, parameter: str) -> list[str]:
    is_list = isinstance(given, Sized) and not isinstance(given, str | Mapping | Set)
    if given is not None and not (is_list and len(given) == len(fitted)):
        raise ValueError(
            f"{parameter} must be a list of {len(fitted)} names, in the model's order, but it is {given!r}."
        )
    return [_printable(name) for name in (fitted if given is None else given)]


def _digits_to_tell_apart(means: Vector) -> int:
    """Enough significant digits for the means to differ, even where they share a large offset."""
    halves = means / 2  # so that their range cannot overflow
    spread = np.ptp(halves)
    if not spread:
        return 6
    return 4 + int(min(np.log10(max(np.abs(halves).max() / spread, 1.0)), 13))


def _abridged(categories: Array) -> list[str]:
    shown = categories if len(categories) <= 12 else categories[:8]
    names = [truncate(name, 40) for name in map(_printable, shown)]
    return names if shown is categories else [*names, f"and {len(categories) - len(shown):,} more"]


def _printable(name: Any) -> str:
    """A name as one line of text, quoted if it could not be seen otherwise."""
    text = str(name)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def _format_number(number: float, clearance: float, min_digits: int = 6) -> str:
    """A number with as few digits as keep it well within the clearance, so that a printed rule splits rows truly."""
    for digits in range(min_digits, 17):
        rounded = float(f"{number:.{digits}g}")
        if abs(rounded - number) <= clearance / 4:
            break
    else:
        rounded = float(number)
    return repr(rounded + 0.0).removesuffix(".0")  # the sum turns -0 into 0
