"""Fitting a kernel member: its initial warps, and kernel ridge regression in each cell under a learned metric."""

import math
from typing import NamedTuple

import numpy as np

from riskmin._fit.adaptive.cells import make_cells
from riskmin._fit.adaptive.members import CellExpansion, KernelMember
from riskmin._fit.adaptive.points import ColumnDistribution, DistinctPoints
from riskmin._fit.plan import SMOOTH_TOL
from riskmin._fit.statistics import deviation
from riskmin._problem import Problem
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.smooth.direct import solve_ridge
from riskmin._solvers.metric.parameters import LearnedMetric
from riskmin._solvers.sample import PointSample, SampleFold
from riskmin._spaces.gram import Gram, bind, product
from riskmin.certificate import Certificate, certify_smooth
from riskmin.certificate._record import as_one
from riskmin.kernels._learned import Warped
from riskmin.kernels._warps import interpolate, locate
from riskmin.losses import Squared

# A column's knots are at its ends, at these quantiles, and evenly between.
_TAIL_LEVELS = [0.01, 0.99]
_N_SEGMENTS = 16
# A standard score is clipped softly, to less than this size.
_SOFT_LIMIT = 3.0


class InitialWarps(NamedTuple):
    knots: Matrix
    rises: Matrix
    #: The position of each point's value among its column's knots, in float32.
    positions: Array


def initial_warps(points: DistinctPoints) -> InitialWarps:
    """Warps that begin halfway between a column's standard score and its rank. Two values begin 1 apart."""
    levels = np.append(np.arange(1, _N_SEGMENTS) / _N_SEGMENTS, _TAIL_LEVELS)
    warps = [_initial_warp(column, levels) for column in points.distributions]
    n_knots = max(len(own_knots) for own_knots, _ in warps)
    knots = np.empty((len(warps), n_knots))
    rises = np.zeros((len(warps), n_knots - 1), np.float32)
    for column, (own_knots, own_rises) in enumerate(warps):
        knots[column] = own_knots[-1]
        knots[column, : len(own_knots)] = own_knots
        rises[column, : len(own_rises)] = own_rises
    # In float32 they are free of the rounding that a change of units brings, and so the descent is too.
    return InitialWarps(knots, rises.astype(np.float64), locate(points.dense, knots).astype(np.float32))


def _initial_warp(column: ColumnDistribution, levels: Vector) -> tuple[Vector, Vector]:
    values, shares = column
    if len(values) == 2:
        return values, np.ones(1)
    chosen = np.arange(len(values))
    if len(values) > len(levels) + 2:
        chosen = np.union1d(column.spread_positions(levels), chosen[[0, -1]])
    offsets = values - values[column.median_position]
    scores = (offsets[chosen] - shares @ offsets) / deviation(offsets, shares)
    clipped = scores / np.hypot(1, scores / _SOFT_LIMIT)
    ranks = (np.cumsum(shares) - shares / 2)[chosen] * math.sqrt(12)
    return values[chosen], np.diff(clipped + ranks) / 2


def kernel_of(metric: LearnedMetric, warps: InitialWarps, points: DistinctPoints) -> Warped:
    arguments = (points.n_features, points.dense_columns, warps.knots, metric.values, metric.matrix)
    return Warped(metric.radial_kernel, *arguments)


def held_out_scores(
    metric: LearnedMetric, warps: InitialWarps, fold: SampleFold, workers: Workers, monitor: Monitor
) -> Matrix | None:
    """The scores of a fold's held-out points, from fits in float32, or None if the deadline comes first."""
    train, test = fold
    Z = metric.embed(warps.positions[np.append(train.points, test.points)]).astype(np.float64)
    n_train = len(train.points)
    evaluator = bind(metric.radial_kernel, Z)
    tree, cells = make_cells(Z[:n_train])
    noise = metric.noise(train.weights)
    scores = np.empty(test.targets.shape)
    finished = []
    reached = tree.route(Z[n_train:])

    def score_cell(number_and_rows: tuple[int, Indices]) -> None:
        number, rows = number_and_rows
        if monitor.expired:
            return
        own = cells[number]
        own_workers = workers if len(cells) == 1 else Workers()
        coef, intercepts = solve_ridge(Gram(evaluator, own, own_workers), noise[own], train.targets[own].T, np.float32)
        scores[rows] = product(evaluator, n_train + rows, own, coef.astype(np.float32), own_workers) + intercepts
        finished.append(number)
        monitor.part(1 / len(reached)).report(1.0)

    workers.share(score_cell, reached)
    return scores if len(finished) == len(reached) else None


def fit_kernel_member(
    kernel: Warped, noise: Vector, points: DistinctPoints, whole: PointSample, workers: Workers, monitor: Monitor
) -> tuple[KernelMember, Certificate] | None:
    """Fit all points in float64, and certify every cell's fit. It is None if the deadline comes first."""
    Z = kernel.embed(points.dense)
    evaluator = bind(kernel.kernel, Z)
    tree, cells = make_cells(Z)
    fitted: dict[int, tuple[CellExpansion, list[Certificate]]] = {}

    def fit_cell(number: int) -> None:
        if monitor.expired:
            return
        own = cells[number]
        gram = Gram(evaluator, own, workers if len(cells) == 1 else Workers())
        y = whole.targets[own].T
        expansion = CellExpansion(own, *solve_ridge(gram, noise[own], y, np.float64))
        fitted[number] = expansion, _certify(gram, noise[own], y, expansion)
        monitor.part(1 / len(cells)).report(1.0)

    workers.share(fit_cell, range(len(cells)))
    if len(fitted) < len(cells):
        return None
    member = KernelMember(kernel, Z, tree, tuple(fitted[number][0] for number in range(len(cells))))
    return member, as_one([part for number in range(len(cells)) for part in fitted[number][1]])


def _certify(gram: Gram, noise: Vector, y: Matrix, expansion: CellExpansion) -> list[Certificate]:
    """The certificate of each output, from kernel values that are computed afresh."""
    _, coef, intercepts = expansion
    f = gram.times(coef)
    cost = 0.5 / noise
    risks = (Problem(gram, Squared(), targets, cost).smooth_risk for targets in y)
    return [
        certify_smooth(gram, risk, coef[k : k + 1], f[k : k + 1], intercepts[k : k + 1], SMOOTH_TOL)
        for k, risk in enumerate(risks)
    ]


def kernel_importances(kernel: Warped, warps: InitialWarps, whole: PointSample) -> Vector:
    """The variance that each feature gives the embedded points, were the features independent."""
    sample = whole.take(slice(5000))
    warped = interpolate(warps.positions[sample.points].astype(np.float64), kernel.values)
    shares = sample.weights / sample.weights.sum()
    variances = shares @ np.square(warped - shares @ warped)
    importances = np.zeros(kernel.n_features)
    importances[kernel.columns] = variances if kernel.matrix is None else variances * np.square(kernel.matrix).sum(1)
    return importances
