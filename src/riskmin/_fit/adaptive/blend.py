"""Calibrating each member, and then weighing them against each other, on their held-out scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmin._fit.adaptive.ensemble import USUAL_LINK, LinkedMember, link_terms
from riskmin._fit.adaptive.members import Candidate
from riskmin._fit.adaptive.validation import CrossValidation
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.sample import PointSample
from riskmin._solvers.stacking import Stack, class_shares, fit_stack

# The precisions of the priors on a member's link, and on equal weights.
_LINK_PRECISION = 0.3
_WEIGHT_PRECISION = 10.0
# A member with a smaller share of the weight is left out.
_MIN_SHARE = 0.02
# With fewer observations, a held-out one is too unlike the rest to judge by, and the priors are kept.
_MIN_OBSERVATIONS = 10
# The most held-out scores of each member that are read.
_MAX_SCORES = 400_000


class Blend(NamedTuple):
    members: tuple[LinkedMember, ...]
    intercepts: Vector
    #: The weight of each candidate.
    weights: Vector
    #: The blended scores of the held-out points of all folds in turn.
    held_out: Matrix


def blend(
    candidates: Sequence[Candidate], validation: CrossValidation, workers: Workers, *, are_classes: bool
) -> Blend:
    held_out = validation.held_out
    used = _positions_to_judge_by(validation, are_classes=are_classes)
    sample = held_out.take(used)
    if are_classes:
        sample = sample._replace(targets=class_shares(sample.targets))

    def calibrate(candidate: Candidate) -> tuple[Stack, Matrix]:
        terms = link_terms(candidate.member, candidate.held_out, are_classes=are_classes)
        link = Stack(np.ones(1), np.zeros(terms.shape[2]))
        if len(terms) > 1:
            link = _fit(terms[:, used], sample, USUAL_LINK, _LINK_PRECISION)
        return link, link.scores(terms)

    links, calibrated = zip(*workers.map(calibrate, candidates), strict=True)
    inputs = np.array(calibrated)
    if not are_classes and len(used):  # The squared loss is a log loss in units of the noise's variance.
        least_error = (np.square(inputs[:, used] - sample.targets)[:, :, 0] @ sample.weights).min()
        sample = sample._replace(weights=sample.weights / max(least_error / sample.weights.sum(), 1e-10))

    kept = np.arange(len(candidates))
    while True:
        stack = _fit(inputs[kept][:, used], sample, np.full(len(kept), 1 / len(kept)), _WEIGHT_PRECISION)
        is_needed = stack.factors >= min(_MIN_SHARE * stack.factors.sum(), stack.factors.max())
        if is_needed.all():
            break
        kept = kept[is_needed]
    weights = np.zeros(len(candidates))
    weights[kept] = stack.factors
    return Blend(
        members=tuple(
            LinkedMember(candidates[k].member, weights[k] * links[k].factors) for k in np.flatnonzero(weights).tolist()
        ),
        intercepts=stack.intercepts + weights @ [link.intercepts for link in links],
        weights=weights,
        held_out=stack.scores(inputs[kept]),
    )


def _positions_to_judge_by(validation: CrossValidation, *, are_classes: bool) -> Indices:
    """Positions among the held-out points. One whose class its fold never saw says nothing of the final model."""
    held_out = validation.held_out
    is_fair = np.ones(len(held_out.points), np.bool_)
    if are_classes:
        of_unseen = [
            class_shares(test.targets) @ (class_shares(train.mean[None])[0] < 1e-15) for train, test in validation.folds
        ]
        is_fair = np.concatenate(of_unseen) < 1e-15
    if held_out.weights[is_fair].sum() < _MIN_OBSERVATIONS - 1e-6:
        return np.empty(0, np.intp)
    return np.flatnonzero(is_fair & (held_out.points < _MAX_SCORES / held_out.targets.shape[1]))


def _fit(inputs: Matrix, sample: PointSample, prior: Vector, precision: float) -> Stack:
    if not len(sample.points):
        return Stack(prior, np.zeros(inputs.shape[2]))
    return fit_stack(inputs, sample.targets, sample.weights, prior, precision)
