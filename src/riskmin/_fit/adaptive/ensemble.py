"""The predictor of an adaptive model, which adds up functions of its members' scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskmin._fit.adaptive.members import Member, TreeMember
from riskmin._runtime.types import Indices, Matrix, Rows, Tensor, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.stacking import class_shares
from riskmin.kernels._learned import dense_columns

# A least-squares estimate of a probability may be negative, so its logarithm is softened, at each of these scales.
SOFTENINGS = np.array([0.1, 0.02])[:, None, None]
#: Factors on the estimate and on those logarithms that give about the right logits.
USUAL_LINK = np.array([1.0, 0.4, 0.1])
# The numbers that are held for one batch of queries.
_BATCH_ENTRIES = 2**22


def link_terms(member: Member, scores: Matrix, *, are_classes: bool) -> Tensor:
    """The increasing functions of a member's scores that the model combines. For classes, they add up to logits."""
    if not are_classes:
        return scores[None]
    if isinstance(member, TreeMember):
        return (scores * [-0.5, 0.5] if scores.shape[1] == 1 else scores)[None]
    shares = class_shares(scores)
    return np.concatenate([shares[None], np.arcsinh(shares / SOFTENINGS)])


def count_link_terms(member: Member, *, are_classes: bool) -> int:
    return len(USUAL_LINK) if are_classes and not isinstance(member, TreeMember) else 1


class LinkedMember(NamedTuple):
    member: Member
    #: The factor on each of its `link_terms`.
    factors: Vector


class Ensemble(NamedTuple):
    """The standardised target of a regression, or the logit of each of two or more classes."""

    dense_columns: Indices
    members: tuple[LinkedMember, ...]
    intercepts: Vector

    def batches(self, X: Rows, workers: Workers) -> Iterator[Matrix]:
        batch_size = max(_BATCH_ENTRIES // max(len(self.dense_columns), 8 * len(self.intercepts)), 256)
        for start in range(0, X.shape[0], batch_size):
            yield self.scores(X if X.shape[0] <= batch_size else X[start : start + batch_size], workers)

    def scores(self, X: Rows, workers: Workers) -> Matrix:
        dense = dense_columns(X, self.dense_columns)
        scores = np.zeros((len(dense), 1)) + self.intercepts
        for member, factors in self.members:
            terms = link_terms(member, member.scores(X, dense, workers), are_classes=len(self.intercepts) > 1)
            scores += (factors[:, None, None] * terms).sum(axis=0)
        return scores
