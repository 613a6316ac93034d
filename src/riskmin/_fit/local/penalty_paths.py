"""Least squares under many penalties at once, on rows in memory."""

from dataclasses import replace

import numpy as np

from riskmin._fit.assembly import linear_predictor
from riskmin._fit.least_squares import LeastSquaresUnits
from riskmin._fit.local.data import Points, TrainingData
from riskmin._fit.local.features import DesignProblems
from riskmin._fit.plan import Features, Options, Plan, ridge_plan
from riskmin._fit.predictors import LinearPredictor
from riskmin._runtime.types import Array, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.l1.path import solve_path
from riskmin._solvers.linear.leave_one_out import leave_one_out_residuals
from riskmin._solvers.solution import Solution, Stop
from riskmin._spaces.design import design_of
from riskmin.certificate import objective_certificate


def elastic_net_path(
    plan: Plan, factors: Vector, options: Options, data: TrainingData, workers: Workers
) -> tuple[LinearPredictor, bool]:
    """A predictor with an output for each falling multiple of the plan's penalty, and whether they all converged."""
    points = Points.unmerged(data, plan)
    design, scaling = design_of(data.X, points.rows, workers, intercept=plan.intercept, copy="if sparse")
    problem, _, units = DesignProblems(design, scaling, points, is_path=False).pose(plan, 0)
    path, converged = solve_path(problem, factors, options.design_limits(plan, 1.0))
    unstated = objective_certificate(np.nan)
    solutions = [Solution(units.unit * w, None, 0, Stop.SOLVED, unstated, intercept=units.origin) for w in path]
    return linear_predictor(replace(plan, targets=len(path) * tuple(plan.targets)), scaling, solutions), converged


def ridge_leave_one_out(alphas: Vector, data: TrainingData, workers: Workers, *, intercept: bool) -> Array:
    """The residual of each row when it is left out, by row, target and alpha. A row of no weight gets 0."""
    points = Points.unmerged(data, ridge_plan(Features(), alphas, intercept=intercept))
    if len(points) < 2:
        raise ValueError("Leaving one row out needs at least two that have weight, but there is only one sample.")
    design, scaling = design_of(data.X, points.rows, workers, intercept=intercept, copy=False)
    y = points.y.reshape(len(points), -1)
    units = LeastSquaresUnits.of(scaling, y.min(axis=0), y.max(axis=0), points.weights.max())
    residuals = leave_one_out_residuals(units.problem(design, y, points.weights), alphas / units.weight_unit)
    residuals *= units.target_units[:, None]
    if points.rows is None:
        return residuals.T
    every = np.zeros((len(data.y), y.shape[1], len(alphas)))
    every[points.rows] = residuals.T
    return every
