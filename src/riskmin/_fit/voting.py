"""One-vs-one voting. A pair's score is positive for its first class."""

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, Indices, Matrix, Tensor


def class_scores(scores: Matrix, n_classes: int) -> Matrix:
    """Each class's votes, plus its summed scores squeezed into (-1/3, 1/3), where they can only break ties."""
    votes, sums = _tally(scores, n_classes, zero_is_for_first=True)
    return votes + sums / (3 * (np.abs(sums) + 1))


def decision_scores(scores: Matrix, n_classes: int, *, votes: bool) -> Array:
    """The scores as `decision_function` gives them: positive for the second of two classes, or else perhaps `votes`."""
    if n_classes == 2:
        return 0.0 - scores[:, 0]
    return class_scores(scores, n_classes) if votes else scores


def winners(scores: Matrix, n_classes: int, *, break_ties: bool) -> Indices:
    """The class with most votes: on a tie the first, or with `break_ties` the one with the larger scores."""
    if n_classes == 2:
        return (scores[:, 0] < 0).astype(np.intp)
    if break_ties:
        return class_scores(scores, n_classes).argmax(axis=1)
    return by_votes(scores, n_classes)


def by_votes(scores: Matrix, n_classes: int) -> Indices:
    """The first class with most votes. A score of 0 is a vote for the second of its pair."""
    return _tally(scores, n_classes, zero_is_for_first=False)[0].argmax(axis=1)


def _tally(scores: Matrix, n_classes: int, *, zero_is_for_first: bool) -> Array:
    """Two matrices: each class's votes, and the sum of its pairs' scores in its favour."""
    tallies = np.zeros((2, len(scores), n_classes))
    _add_up_pairs(np.ascontiguousarray(scores), zero_is_for_first, tallies)
    return tallies


@jit
def _add_up_pairs(scores: Matrix, zero_is_for_first: bool, tallies: Tensor) -> None:
    n_classes = tallies.shape[2]
    for row in range(len(scores)):
        votes = tallies[0][row]
        sums = tallies[1][row]
        position = row * scores.shape[1]
        for first in range(n_classes - 1):
            own_votes = 0
            own_sum = 0.0
            for second in range(first + 1, n_classes):
                score = item(scores, position)
                first_wins = (score > 0) | ((score == 0) & zero_is_for_first)
                own_votes += first_wins
                own_sum += score
                put(votes, second, item(votes, second) + (not first_wins))
                put(sums, second, item(sums, second) - score)
                position += 1
            votes[first] += own_votes
            sums[first] += own_sum
