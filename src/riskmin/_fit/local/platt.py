"""The cross-validation behind Platt scaling, on rows in memory."""

from dataclasses import replace

import numpy as np

from riskmin._fit.calibration import FOLDS, PlattScaling
from riskmin._fit.local.data import Points, TrainingData
from riskmin._fit.plan import Calibration
from riskmin._problem import KernelProblem
from riskmin._runtime.types import Indices, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.formulations import solve_c_form
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.gram import KernelEvaluator, first_duplicates


def assign_folds(
    request: Calibration, data: TrainingData, points: Points, evaluator: KernelEvaluator, workers: Workers
) -> Indices:
    """Stratified folds that keep identical points together, or whole groups.

    The points are sorted by class and dealt in turn, so each fold spans the classes.
    """
    labels = points.y
    # Each point follows a leader, which follows itself.
    leaders = np.arange(len(points)) if data.unique.compared else first_duplicates(evaluator, labels, workers)
    if data.groups is not None:
        groups = np.asarray(data.groups)[points.rows]
        _, firsts, group_of_point = np.unique(groups, return_index=True, return_inverse=True)
        leaders = firsts[group_of_point]

    order = np.unique(leaders)
    if request.random is not None:
        order = order[np.lexsort((request.random.random(len(order)), labels[order]))]
    folds = np.empty(len(labels), np.intp)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds[leaders]


def calibrate(problem: KernelProblem, full: Solution, weights: Vector, folds: Indices, limits: Limits) -> PlattScaling:
    """Fit a sigmoid to each point's score from a fit without its fold. Those fits start from the `full` one.

    A fold that holds a whole class cannot be left out, and nor can any after the deadline. Their points keep the
    scores of the full fit.
    """
    if full.stop is Stop.NO_MARGIN:  # Nor has any fold one, and its C would be beyond float64.
        return PlattScaling.fit(np.zeros(len(folds)), problem.y, weights)
    if full.cost is not None:
        problem = replace(problem, cost=full.cost, nu=None)

    gram = problem.space
    scores = np.empty(len(folds))
    converged = True
    for fold in range(FOLDS):
        test = np.flatnonzero(folds == fold)
        train = np.flatnonzero(folds != fold)
        is_late = limits.monitor.expired
        if is_late or not len(test) or len(np.unique(problem.y[train])) < 2:
            scores[test] = gram.scores(full.coef)[test] + full.intercept
            converged &= not is_late
            continue
        own_limits = replace(limits, monitor=limits.monitor.part(1 / FOLDS))
        part = replace(problem, space=gram.subset(train), y=problem.y[train], cost=problem.cost[train])
        fitted = solve_c_form(part, own_limits, full.coef[train])
        own_limits.monitor.report(1.0)
        used = np.flatnonzero(fitted.coefficients)
        scores[test] = gram.product(test, train[used], fitted.coefficients[used], np.float64) + fitted.intercept
        converged &= fitted.stop in (Stop.SOLVED, Stop.ROUNDING)
    return PlattScaling.fit(scores, problem.y, weights, converged=converged)
