"""The leave-one-out scores of a plan in a kernel's whole space, on rows in memory."""

from typing import NamedTuple

import numpy as np

from riskmin._fit.local.data import Points, TrainingData
from riskmin._fit.local.exact import tolerance_of
from riskmin._fit.plan import Exact, Options, Plan
from riskmin._problem import Problem
from riskmin._runtime.types import Indices, Matrix
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.leave_one_out import MAX_MATRIX_BYTES, LeftOutSolver, ridge_residuals
from riskmin._spaces.gram import Gram, KernelEvaluator, bind_for_training, centred, product
from riskmin.kernels import Linear


class LeftOutScores(NamedTuple):
    #: A column for each problem of the plan. A row that takes no part in one has the score of its whole fit.
    scores: Matrix
    converged: bool


def svm_scores(
    plan: Plan, options: Options, data: TrainingData, workers: Workers, *, signs_only: bool
) -> LeftOutScores:
    """The scores of a C-SVC's class pairs, or of an epsilon-SVR. With `signs_only`, only their signs are exact."""
    evaluator = _bind(plan, data, workers)
    points = _sorted_by_class(plan, data)
    assert points.rows is not None
    scores = np.empty((len(data.y), len(plan.targets)))
    converged = True
    for k, targets in enumerate(plan.targets):
        if targets.constant is not None:
            scores[:, k] = targets.constant
            continue
        subset = points.subset(plan, targets, plan.C)
        rows = points.rows[subset.indices]
        problem = Problem(
            Gram(evaluator, rows, workers), plan.loss, subset.y, subset.cost, n_classes=len(targets.classes)
        )
        solver = LeftOutSolver(problem, options.limits(tolerance_of(plan, options, problem, subset), 1.0))
        scores[rows, k] = solver.scores(signs_only=signs_only)
        converged &= solver.converged

        others = np.setdiff1d(np.arange(len(data.y)), rows)
        used = np.flatnonzero(solver.whole.coefficients)
        scores[others, k] = solver.whole.intercept
        if len(others) and len(used):
            scores[others, k] += product(evaluator, others, rows[used], solver.whole.coefficients[None, used], workers)[
                :, 0
            ]
    return LeftOutScores(scores, converged)


def kernel_ridge_residuals(plan: Plan, data: TrainingData, workers: Workers) -> Matrix:
    """Each row's left-out residual for each target. A row of no weight gets 0."""
    rows: Indices = np.flatnonzero(data.weights)
    if 8 * len(rows) ** 2 > MAX_MATRIX_BYTES:
        most = int((MAX_MATRIX_BYTES / 8) ** 0.5)
        raise ValueError(
            f"Leaving each row out of a kernel ridge regression holds the whole kernel matrix, so it takes at most "
            f"{most:,} rows, and X has {len(rows):,}. With so many, five-fold cross-validation is as good."
        )
    gram = Gram(_bind(plan, data, workers), rows, workers)
    y = data.y.reshape(len(data.y), -1)
    alphas = np.array([targets.strength for targets in plan.targets])
    residuals = np.zeros(y.shape)
    for alpha in np.unique(alphas).tolist():
        own = np.ix_(rows, np.flatnonzero(alphas == alpha))
        found = ridge_residuals(gram, alpha / data.weights[rows], y[own], intercept=plan.intercept) if alpha else None
        if found is None:
            raise ValueError(
                f"The kernel matrix plus alpha={alpha:g} is not safely positive definite, so its inverse cannot give "
                "the left-out predictions. Raise alpha, and use a positive definite kernel."
            )
        residuals[own] = found
    return residuals


def _bind(plan: Plan, data: TrainingData, workers: Workers) -> KernelEvaluator:
    assert isinstance(plan.space, Exact)
    rows = np.arange(len(data.y))
    X = data.X
    if type(plan.space.kernel) is Linear and plan.intercept:  # Moving the origin changes only the intercept.
        X, _ = centred(X, rows)
    return bind_for_training(plan.space.kernel, X, rows, workers)


def _sorted_by_class(plan: Plan, data: TrainingData) -> Points:
    """A point for each row that has weight. Identical rows stay apart, as each is left out alone."""
    rows = np.flatnonzero(data.weights_in(plan))
    if data.classes is None:
        return Points(rows, data.y[rows], data.weights[rows])
    rows = rows[data.y[rows].argsort(kind="stable")]
    return Points(rows, data.y[rows], data.weights[rows], data.y[rows].searchsorted(np.arange(len(data.classes) + 1)))
