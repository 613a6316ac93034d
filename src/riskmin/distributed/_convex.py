"""Solving several linear problems on the same rows, from one sample and with shared rounds."""

from collections.abc import Sequence

import numpy as np

from riskmin._estimator.validation import costs
from riskmin._problem import Limits, LinearSolution
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.screening import sample_size
from riskmin.distributed._logistic import solve_logistic_by_rounds
from riskmin.distributed._piecewise import solve_piecewise_by_rounds
from riskmin.distributed._posed import Posed
from riskmin.distributed._rounds import Method
from riskmin.distributed._sampling import Sample
from riskmin.distributed._survey import Survey
from riskmin.losses import PiecewiseLoss

# A sample is solved while the workers wait. So it has this share of the rows, within these limits for each coefficient.
_SHARE, _FEWEST_EACH, _MOST_EACH = 0.02, 80, 200
_BYTES = 2**26
# The bytes of Hessians that one task may hold.
_HESSIANS = 2**26


def start_size(survey: Survey, width: int) -> float:
    """The rows of a sample for a problem of this width."""
    most = min(_BYTES, survey.dataset.cluster.memory / 4) / survey.row_bytes
    enough = min(max(_SHARE * survey.tally.rows, _FEWEST_EACH * width), _MOST_EACH * width)
    return min(sample_size(survey.tally.rows, width), max(enough, 20_000), most)


def solve_all(
    survey: Survey, sample: Sample, problems: Sequence[Posed], limits: Sequence[Limits], workers: Workers
) -> list[LinearSolution]:
    methods: list[Method[LinearSolution]] = []
    for posed, own in zip(problems, limits, strict=True):
        targets = posed.targets
        totals, is_used = targets.totals(survey), targets.unit_costs > 0
        costs(1.0, np.append(totals[totals > 0], targets.unit_costs[is_used] * survey.tally.lightest))
        if isinstance(posed.loss, PiecewiseLoss):
            methods.append(solve_piecewise_by_rounds(posed, *sample, own, workers))
        else:
            assert targets.of_classes is not None
            of_classes = np.bincount(targets.of_classes[is_used], totals[is_used]).astype(np.float64)
            methods.append(solve_logistic_by_rounds(posed, of_classes, sample.rows, own, workers))
    width = max((len(posed.penalty) for posed in problems), default=0)
    return survey.dataset.run(methods, at_once=min(max(_HESSIANS // (8 * width**2 + 1), 1), 32))
