"""The rules that turn scores into a prediction, a decision function and probabilities."""

from typing import Any, NamedTuple

import numpy as np

from riskmin._fit.calibration import LEAST_PAIR_PROBABILITY
from riskmin._fit.multiclass import pair_numbers
from riskmin._runtime.types import Array
from riskmin.export._graph import (
    Node,
    Solve,
    apply,
    at_least,
    clip,
    expit,
    for_each_row,
    indicator,
    join,
    reduce,
    softmax,
    where,
)
from riskmin.export._predictors import with_absent
from riskmin.losses._deviance import MAX_EXPONENT, Deviance


class Outputs(NamedTuple):
    """A classifier's `prediction` is the position of a class. The others are None if the model lacks them."""

    prediction: Node
    probabilities: Node | None = None
    scores: Node | None = None

    @property
    def by_name(self) -> dict[str, Node]:
        """Those that the model has, in order."""
        return {name: node for name, node in self._asdict().items() if node is not None}


def regression(scores: Node, loss: Any = None) -> Outputs:
    has_log_link = isinstance(loss, Deviance) and loss.link == "log"
    return Outputs(apply("exp", clip(scores, -MAX_EXPONENT, MAX_EXPONENT)) if has_log_link else scores)


def highest_score(scores: Node, *, are_logits: bool) -> Outputs:
    """There is a score for each class, or one for the second of two."""
    by_class = join([for_each_row(scores, np.zeros(1)), scores]) if scores.width == 1 else scores
    return Outputs(reduce("argmax", by_class), softmax(by_class) if are_logits else None, scores)


def most_votes(pair_scores: Node, n_classes: int, *, break_ties: bool = False, gives_votes: bool = True) -> Outputs:
    """As `voting.winners` and `voting.decision_scores` do."""
    if n_classes == 2:
        return highest_score(0.0 - pair_scores, are_logits=False)
    own = pair_scores[pair_numbers(n_classes)]
    is_first = (np.arange(n_classes - 1) >= np.arange(n_classes)[:, None]).ravel()
    signs = np.where(is_first, 1.0, -1.0)
    sums = reduce("sum", own * signs, n_classes - 1)
    tie_breakers = sums / ((apply("abs", sums) + 1.0) * 3)
    ranks = reduce("sum", where(own < 0.0, ~is_first, is_first), n_classes - 1) + tie_breakers
    votes = ranks if break_ties else reduce("sum", where(own > 0.0, is_first, ~is_first), n_classes - 1)
    return Outputs(reduce("argmax", votes), None, ranks if gives_votes else pair_scores)


def coupled(logits: Node, is_present: Array) -> Node:
    """As `calibration.couple` does."""
    first, second = np.triu_indices(len(is_present), 1)
    logits = logits[is_present[first] & is_present[second]]
    n_classes = int(is_present.sum())
    zero = for_each_row(logits, np.zeros(1))
    if n_classes == 2:
        proba = expit(logits * np.array([1.0, -1.0]))
    else:
        wins = clip(expit(logits), LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
        first, second = np.triu_indices(n_classes, 1)
        positions = np.full((n_classes, n_classes), 2 * wins.width)
        positions[first, second] = np.arange(wins.width)
        positions[second, first] = wins.width + np.arange(wins.width)
        entries = join([wins, 1.0 - wins, zero])
        r = entries[positions]
        squares = reduce("sum", r * r, n_classes, n_classes)
        diagonal = squares[np.arange(n_classes).repeat(n_classes)] * np.eye(n_classes)
        solution = at_least(Solve(n_classes, 1.0 - r * entries[positions.T] + diagonal), 1e-16)
        proba = solution / reduce("sum", solution)
    return proba if is_present.all() else with_absent(proba, zero, is_present)


def at_threshold(outputs: Outputs, threshold: float, positive: int) -> Outputs:
    if outputs.probabilities is not None:
        score = outputs.probabilities[positive]
    else:
        assert outputs.scores is not None
        score = outputs.scores if positive else -outputs.scores
    is_below = indicator(score < threshold)
    return outputs._replace(prediction=1.0 - is_below if positive else is_below)
