"""The schemes that turn classes into convex problems: one-vs-one, one-vs-rest and multinomial.

Each takes a mask of the classes that are present, which are those with any weight. The others stay among a model's
classes, and are never predicted.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._fit.plan import Plan, Targets
from riskmin._runtime.types import Array, Indices, Matrix
from riskmin.losses import Logistic, Loss, MarginLoss

#: A lead in log odds that leaves the other class a probability of 0 in float64.
CERTAIN = 750.0

# So many make two million pairs, whose fits take minutes and gigabytes.
_MOST_PAIRED_CLASSES = 2000


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    """The pairs in LIBSVM's order. A single problem without classes is the pair (0, 0)."""
    return list(itertools.combinations(range(n_classes), 2)) or [(0, 0)]


@functools.lru_cache(maxsize=2)
def pair_numbers(n_classes: int) -> Indices:
    """For each class, the numbers of its pairs with the other classes, in order. They must not be changed."""
    own = np.arange(n_classes)[:, None]
    other = np.arange(n_classes - 1) + (np.arange(n_classes - 1) >= own)
    first = np.minimum(own, other)
    numbers = first * (2 * n_classes - first - 3) // 2 + np.maximum(own, other) - 1
    return numbers if n_classes > 1 else np.zeros((1, 1), np.intp)


def output_numbers(n_classes: int, n_outputs: int) -> Indices:
    """For each class of a `SupportVectors`, the output to which each row of the coefficients adds."""
    return pair_numbers(n_classes) if n_classes > 1 else np.arange(n_outputs)[None]


def pair_at(number: int, n_classes: int) -> tuple[int, int]:
    """`class_pairs(n_classes)[number]`."""
    if n_classes == 1:
        return 0, 0
    n_later = math.comb(n_classes, 2) - 1 - number
    first = n_classes - 2 - (math.isqrt(8 * n_later + 1) - 1) // 2
    return first, number - first * (2 * n_classes - first - 3) // 2 + 1


@dataclass(frozen=True)
class _OneVsOne(Sequence[Targets]):
    """The targets of each pair, made when they are asked for, as there may be millions."""

    present: tuple[bool, ...]
    values: tuple[float, ...]
    sign: float
    lead: float

    def __len__(self) -> int:
        return math.comb(len(self.present), 2)

    def __getitem__(self, number: Any) -> Any:
        first, second = pair_at(range(len(self))[number], len(self.present))
        if self.present[first] and self.present[second]:
            return Targets((first, second), self.values, sign=self.sign)
        return Targets(constant=self.lead if self.present[first] else -self.lead)


def one_vs_one(present: Array, loss: Loss) -> Sequence[Targets]:
    """A problem for each pair of classes, whose score is positive for the pair's first class."""
    _check_pair_count(len(present))
    values: tuple[float, ...] = (1, 0) if type(loss) is Logistic else (1.0, -1.0)
    sign = 1.0
    # Of two classes the second is +1 to the user, which matters to a loss that is not symmetric.
    if len(present) == 2 and not isinstance(loss, MarginLoss):
        values = (-1.0, 1.0)
        sign = -1.0
    return _OneVsOne(tuple(present.tolist()), values, sign, _winning_lead(loss))


def one_vs_rest(present: Array, loss: Loss) -> tuple[Targets, ...]:
    """A problem for each class against all the others. Of two classes, only the second has one."""
    classes = tuple(np.flatnonzero(present).tolist())
    if len(classes) == 1:
        return (_one_class(present, loss),)
    positives = classes[1:] if len(classes) == 2 else classes
    return tuple(
        Targets(classes, tuple(1.0 if label == positive else -1.0 for label in classes)) for positive in positives
    )


def multinomial(present: Array) -> tuple[Targets, ...]:
    """One problem with the softmax loss, whose targets number the classes that are present."""
    classes = tuple(np.flatnonzero(present).tolist())
    if len(classes) == 1:
        return (_one_class(present, Logistic()),)
    return (Targets(classes, tuple(range(len(classes)))),)


def with_absent_classes(plan: Plan, coef: Matrix, intercepts: Array) -> tuple[Matrix, Array]:
    """Coefficients and intercepts for every class, from those of a one-vs-rest or multinomial fit to the present ones.

    An absent class trails the mean score of the others.
    """
    if plan.class_weights is None or plan.scheme == "one-vs-one" or plan.n_classes == 2:
        return coef, intercepts
    present = plan.class_weights.present
    if present.all():
        return coef, intercepts

    fitted = np.column_stack([intercepts, coef])
    if present.sum() == 2:  # The one score is the difference of two log odds, or each class's own against the rest.
        share = 0.5 if plan.scheme == "multinomial" else 1.0
        fitted = np.vstack([-fitted, fitted]) * share
    every = np.tile(fitted.mean(axis=0), (len(present), 1))
    every[present] = fitted
    every[~present, 0] -= _winning_lead(plan.loss)
    return every[:, 1:], every[:, 0]


def _one_class(present: Array, loss: Loss) -> Targets:
    """The problem where one class has all the weight, as in a bootstrap sample that misses a rare class."""
    if len(present) > 2:
        return Targets(constant=0.0)
    lead = _winning_lead(loss)
    return Targets(constant=lead if present[1] else -lead)


def _winning_lead(loss: Loss) -> float:
    """A lead in score that leaves no loss."""
    return CERTAIN if type(loss) is Logistic else 1.0


def _check_pair_count(n_classes: int) -> None:
    if n_classes > _MOST_PAIRED_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, but the limit is {_MOST_PAIRED_CLASSES:,}, as this model fits each of their "
            f"{math.comb(n_classes, 2):,} pairs. Is y a number? Then use a regressor, such as SVR. If these really are "
            "classes, merge the rare ones, or use a model that fits no pairs, such as GaussianBayesClassifier."
        )
