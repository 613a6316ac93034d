"""Where an estimator's regularisation path starts: the L1 penalty at which its first coefficient leaves 0."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

from riskmin._base.convex import check_training_data
from riskmin._fit.local.backend import summarise
from riskmin._fit.local.data import Points
from riskmin._fit.plan import Features, Plan
from riskmin._runtime.types import Rows
from riskmin._runtime.warnings import muted
from riskmin._spaces.design import design_of


def l1_threshold(
    estimator: Any, X: Rows, y: Any, sample_weight: Any, revise: Callable[[Plan], Plan] | None = None
) -> float:
    """The least factor on an estimator's penalty that makes every coefficient 0. The penalty must have an L1 term.

    It is the factor by which to multiply alpha, or to divide C. It is 0 if no feature is of any use. `revise` may
    change the estimator's plan first.
    """
    from riskmin._fit.local.features import DesignProblems
    from riskmin._solvers.linear.l1.threshold import zeroing_penalty

    estimator = clone(estimator)
    estimator._validate_params()
    data = check_training_data(estimator, X, y, sample_weight)
    with muted():
        plan = estimator._plan(summarise(data))
    if revise is not None:
        plan = revise(plan)
    points = Points.merged(data) if plan.space == Features(merges_duplicates=True) else Points.unmerged(data, plan)
    with estimator._workers() as workers:
        design, scaling = design_of(data.X, points.rows, workers, intercept=plan.intercept, copy=False)
        problems = DesignProblems(design, scaling, points, is_path=False)
        posed = (problems.pose(plan, k)[0] for k, targets in enumerate(plan.targets) if targets.constant is None)
        return max((zeroing_penalty(problem) / problem.penalty.l1 for problem in posed), default=0.0)
