"""Class weights, and what follows from the sizes of the classes."""

from typing import Any

import numpy as np

from riskmin._fit.backend import DataSummary
from riskmin._fit.plan import ClassWeights
from riskmin._runtime.types import Array, Matrix, Vector


def classes_with_weight(totals: Array, least: int = 2) -> Array:
    """A mask of the classes that have any weight, of which there must be at `least` so many."""
    present = totals > 0
    if present.sum() < least:
        needed = "two classes" if least == 2 else "one class"
        raise ValueError(
            f"A classifier needs at least {needed} with positive weight, but got {present.sum()} class. "
            "Check sample_weight and class_weight."
        )
    return present


def weighted_classes(setting: Any, classes: Array, totals: Array, least: int = 2) -> tuple[Vector, Array]:
    """The `class_weights`, and a mask of the classes that have any weight after them."""
    factors = class_weights(setting, classes, totals)
    return factors, classes_with_weight(totals * factors, least)


def resolve_class_weights(setting: Any, summary: DataSummary, *, min_present: int) -> ClassWeights:
    """What a `class_weight` parameter means for this data. At least `min_present` classes must be left with weight."""
    assert summary.classes is not None
    assert summary.class_totals is not None
    return ClassWeights(*weighted_classes(setting, summary.classes, summary.class_totals, min_present))


def logits(scores: Array) -> Matrix:
    """A column for each class, from a `decision_function` of log odds."""
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores


def largest_nu(totals: Vector) -> tuple[float, int, int]:
    """The largest feasible nu for classes of these weights, and the lightest and heaviest class, which set it."""
    lightest = int(np.argmin(np.where(totals > 0, totals, np.inf)))
    heaviest = int(np.argmax(totals))
    return float(2 * totals[lightest] / (totals[lightest] + totals[heaviest])), lightest, heaviest


def class_weights(setting: dict[Any, float] | str | None, classes: Array, totals: Array) -> Vector:
    """The factor on each class's costs. `totals` are the classes' sample weights, which "balanced" evens out."""
    if setting is None:
        return np.ones(len(classes))
    if isinstance(setting, str):
        present = totals > 0
        return np.divide(totals.sum() / present.sum(), totals, out=np.ones(len(classes)), where=present)

    names = classes.tolist()
    unknown = [key for key in setting if key not in names]
    unlisted = [name for name in names if name not in setting]
    # A key for a class that this sample happens to lack is harmless, unless it may be a misspelling.
    if unknown and unlisted:
        raise ValueError(f"class_weight has the keys {unknown}, which are not in y, and lacks the classes {unlisted}.")
    weights = np.array([setting.get(name, 1.0) for name in names], dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, but it is {setting}.")
    return weights


def check_classes_fit(n_classes: int, n_rows: int) -> None:
    """Refuse to hold gigabytes, a number for each class and row, where y looks like a regression target."""
    if n_classes * n_rows > 250_000_000 and n_rows < 10 * n_classes:
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows. With under ten rows a class, the limit is 250 million "
            "for their product, as this model holds a number for each. Is y a number? Then use a regressor. If these "
            "really are classes, merge the rare ones."
        )
