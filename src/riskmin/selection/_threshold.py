"""Choosing the score from which a classifier predicts its positive class."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from riskmin._runtime.types import Array, Vector
from riskmin._runtime.warnings import advise

_COSTS = ("false_positive", "false_negative")
_FLOORS = ("precision", "recall")


class Outcomes(NamedTuple):
    """The weights of the four outcomes at each of some falling thresholds, from above every score to below them all."""

    thresholds: Vector
    true_positives: Vector
    false_positives: Vector
    false_negatives: Vector
    true_negatives: Vector

    @classmethod
    def of(cls, is_positive: Array, scores: Vector, weights: Vector) -> Self:
        """A row is predicted positive if its score is at least the threshold. That lies halfway between two scores."""
        values, ranks = np.unique(-scores, return_inverse=True)
        shares = weights / weights.max()
        shares = shares / shares.sum()
        true_positives = np.append(0.0, np.cumsum(np.bincount(ranks, np.where(is_positive, shares, 0.0))))
        false_positives = np.append(0.0, np.cumsum(np.bincount(ranks, np.where(is_positive, 0.0, shares))))
        higher, lower = -values[:-1], -values[1:]
        middles = higher / 2 + lower / 2
        middles = np.where(middles > lower, middles, higher)  # Rounding must not take in the lower score.
        return cls(
            thresholds=np.concatenate([[np.inf], middles, [-np.inf]]),
            true_positives=true_positives,
            false_positives=false_positives,
            false_negatives=true_positives[-1] - true_positives,
            true_negatives=false_positives[-1] - false_positives,
        )

    @property
    def recall(self) -> Vector:
        return _ratio(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def precision(self) -> Vector:
        return _ratio(self.true_positives, self.true_positives + self.false_positives)

    @property
    def false_positive_rate(self) -> Vector:
        return _ratio(self.false_positives, self.false_positives + self.true_negatives)

    def f_score(self, beta: float) -> Vector:
        hits = (1 + beta**2) * self.true_positives
        return _ratio(hits, hits + beta**2 * self.false_negatives + self.false_positives)

    @property
    def matthews_correlation(self) -> Vector:
        _, tp, fp, fn, tn = self
        return _ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def _ratio(numerators: Vector, denominators: Vector) -> Vector:
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)


METRICS: dict[str, Callable[[Outcomes], Vector]] = {
    "accuracy": lambda outcomes: outcomes.true_positives + outcomes.true_negatives,
    "balanced_accuracy": lambda outcomes: outcomes.recall - outcomes.false_positive_rate,
    "f1": lambda outcomes: outcomes.f_score(1),
    "f2": lambda outcomes: outcomes.f_score(2),
    "matthews_corrcoef": lambda outcomes: outcomes.matthews_correlation,
}


def is_goal(threshold: Any) -> bool:
    """Whether a `threshold` parameter asks for one to be chosen."""
    return isinstance(threshold, str | Mapping)


def is_valid_goal(goal: str | Mapping[Any, Any]) -> bool:
    """Whether it names a metric, or gives the costs of the two errors, or the least precision or recall."""
    if isinstance(goal, str):
        return goal in METRICS
    are_numbers = all(isinstance(value, Real) and 0 < float(value) < math.inf for value in goal.values())
    is_floor = len(goal) == 1 and goal.keys() <= set(_FLOORS) and are_numbers and max(goal.values()) <= 1
    return is_floor or (are_numbers and goal.keys() == set(_COSTS))


def treats_classes_alike(goal: Any) -> bool:
    """Whether the same predictions result whichever class is the positive one."""
    return goal in ("accuracy", "balanced_accuracy", "matthews_corrcoef")


def describe_goal(goal: Any) -> str:
    if isinstance(goal, str):
        return f"the best {goal}"
    if len(goal) == 1:
        ((name, floor),) = goal.items()
        return f"a {name} of at least {floor:g}"
    return "the least cost, at {false_positive:g} a false positive and {false_negative:g} a false negative".format(
        **goal
    )


def best_threshold(goal: Any, is_positive: Array, scores: Vector, weights: Vector) -> float:
    """The threshold that best meets a goal on held-out rows. Of several that tie, it is the middle one."""
    if is_positive.all() or not is_positive.any():
        raise ValueError("A threshold is chosen on held-out rows, and those must have both classes. Give a number.")
    outcomes = Outcomes.of(is_positive, scores, weights)
    merits = _merits(goal, outcomes)
    best = np.flatnonzero(merits >= merits.max() - 1e-12)
    return float(outcomes.thresholds[best[len(best) // 2]])


def _merits(goal: Any, outcomes: Outcomes) -> Vector:
    if isinstance(goal, str):
        return METRICS[goal](outcomes)
    if "recall" in goal:
        return np.where(outcomes.recall >= goal["recall"] - 1e-12, outcomes.precision, -1.0)
    if "precision" in goal:
        highest = float(outcomes.precision.max())
        if highest < goal["precision"] - 1e-12:
            advise(f"No threshold has a held-out precision of {goal['precision']:g}. The one chosen has {highest:.3g}.")
        return np.where(outcomes.precision >= min(goal["precision"], highest) - 1e-12, outcomes.recall, -1.0)
    costs = goal["false_positive"] * outcomes.false_positives + goal["false_negative"] * outcomes.false_negatives
    return -costs / min(goal.values())
