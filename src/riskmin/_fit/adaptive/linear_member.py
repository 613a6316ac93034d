"""Fitting the linear member: ridge regression on all columns, with the penalty of least held-out error."""

from dataclasses import replace

import numpy as np

from riskmin._fit.adaptive.members import Candidate, LinearMember
from riskmin._fit.adaptive.outliers import column_limits
from riskmin._fit.adaptive.points import ColumnDistribution, DistinctPoints
from riskmin._fit.adaptive.validation import CrossValidation
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.data import TrainingData
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Features, Options, ridge_plan
from riskmin._fit.predictors import LinearPredictor
from riskmin._fit.statistics import deviation
from riskmin._runtime.lazy_scipy import is_sparse, sparse
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Matrix, Rows, Vector
from riskmin._runtime.workers import Workers, checkpoint
from riskmin._solvers.sample import PointSample
from riskmin.certificate import Certificate
from riskmin.certificate._record import as_one

# The penalty falls from the total weight, by this factor at a time, while the held-out error falls by this share.
_PENALTY_FACTOR = 6.0
_MAX_PENALTIES = 13
_MIN_PROGRESS = 1e-4
_TRIAL_TOL = 1e-4
_MAX_TRIAL_ITER = 200
# With more columns, a Cholesky factor for each penalty is quicker than one singular value decomposition.
_MAX_PATH_COLUMNS = 200


def fit_linear_members(
    points: DistinctPoints, validation: CrossValidation, monitor: Monitor
) -> tuple[list[Candidate], Certificate]:
    """The linear member, and its certificate.

    If there are sparse columns, their terms alone are a second member. Stacking can then add them to what the others
    make of the dense columns, without counting those twice.
    """
    design = _ScaledColumns(points)
    options = Options(method="iterative" if is_sparse(design.X) else "auto", monitor=monitor.silent())
    alpha, predictors = _choose_penalty(design.X, validation, options)
    final, certificate = _solve(_backend(design.X, validation.whole), alpha, options)
    monitor.report(1.0)

    def candidate(predictor: LinearPredictor, of_folds: list[LinearPredictor]) -> Candidate:
        held_out = [
            own.scores(design.X[fold.test.points]) for own, fold in zip(of_folds, validation.folds, strict=True)
        ]
        return Candidate(design.member(predictor), np.concatenate(held_out), design.importances(predictor))

    candidates = [candidate(final, predictors)]
    if len(points.sparse_columns):
        of_folds = [design.sparse_part(own, fold.train) for own, fold in zip(predictors, validation.folds, strict=True)]
        candidates.append(candidate(design.sparse_part(final, validation.whole), of_folds))
    return candidates, certificate


def _choose_penalty(X: Rows, validation: CrossValidation, options: Options) -> tuple[float, list[LinearPredictor]]:
    """The best penalty, and each fold's fit with it."""
    options = replace(options, tol=_TRIAL_TOL, max_iter=_MAX_TRIAL_ITER)
    backends = [_backend(X, fold.train, is_path=X.shape[1] <= _MAX_PATH_COLUMNS) for fold in validation.folds]
    tests = [(X[fold.test.points], fold.test) for fold in validation.folds]
    alpha = float(validation.whole.weights.sum())
    least_error = np.inf
    for _ in range(_MAX_PENALTIES):
        fits = [_solve(backend, alpha, options) for backend in backends]
        error = sum(
            test.weights @ np.square(predictor.scores(rows) - test.targets).sum(axis=1)
            for (predictor, _), (rows, test) in zip(fits, tests, strict=True)
        )
        if not error < (1 - _MIN_PROGRESS) * least_error - 1e-20:
            break
        least_error = error
        best = alpha, [predictor for predictor, _ in fits]
        if options.monitor.expired or not all(certificate.converged for _, certificate in fits):
            break
        alpha /= _PENALTY_FACTOR
    return best


def _backend(X: Rows, sample: PointSample, *, is_path: bool = False) -> LocalBackend:
    """The back end of some points. On a path, one factorisation serves every penalty."""
    weights = np.zeros(X.shape[0])  # With no weight on the other points, X is read in place.
    weights[sample.points] = sample.weights
    y = np.zeros((X.shape[0], sample.targets.shape[1]))
    y[sample.points] = sample.targets
    data = TrainingData(X=X, y=y, weights=weights)
    path = RegularisationPath(n_fits=_MAX_PENALTIES, only_predicts=True) if is_path else None
    return LocalBackend(data, Workers(), path)


def _solve(backend: LocalBackend, alpha: float, options: Options) -> tuple[LinearPredictor, Certificate]:
    checkpoint()
    plan = ridge_plan(Features(), np.full(backend.summary().n_targets, alpha), intercept=True)
    result = backend.solve(plan, options)
    assert isinstance(result.predictor, LinearPredictor)
    return result.predictor, as_one([solution.certificate for solution in result.solutions])


class _ScaledColumns:
    """The dense columns, clipped and less their medians, followed by the sparse ones, each divided by its spread."""

    def __init__(self, points: DistinctPoints) -> None:
        self._points = points
        self._n_dense = len(points.dense_columns)
        self._centres = points.medians
        limits = [column_limits(column) for column in points.distributions]
        self._lows, self._highs = np.array(limits).T.copy()
        self._scales: Vector = np.array(list(map(_spread, points.distributions, limits)))
        self.X: Rows = points.dense.clip(self._lows, self._highs)
        self.X -= self._centres
        self.X /= self._scales
        if len(points.sparse_columns):
            largest = abs(points.sparse).max(axis=0).toarray()
            self._scales = np.append(self._scales, largest)
            scaled = points.sparse.copy()
            scaled.data /= largest[scaled.indices]
            self.X = sparse.hstack([sparse.csr_array(self.X), scaled], format="csr")

    def member(self, predictor: LinearPredictor) -> LinearMember:
        points = self._points
        coef = predictor.coef.T / self._scales[:, None]
        sparse_coef: Matrix | None = None
        if len(points.sparse_columns):
            sparse_coef = np.zeros((points.n_features, coef.shape[1]))
            sparse_coef[points.sparse_columns] = coef[self._n_dense :]
        return LinearMember(
            lows=self._lows,
            highs=self._highs,
            centres=self._centres,
            dense_coef=np.ascontiguousarray(coef[: self._n_dense]),
            sparse_coef=sparse_coef,
            intercepts=predictor.intercepts,
        )

    def sparse_part(self, predictor: LinearPredictor, sample: PointSample) -> LinearPredictor:
        """The terms of the sparse columns, with the intercepts that keep the sample's mean."""
        coef = predictor.coef.copy()
        coef[:, : self._n_dense] = 0.0
        means = sample.weights @ self.X[sample.points] / sample.weights.sum()
        return LinearPredictor(coef, sample.mean - coef @ means)

    def importances(self, predictor: LinearPredictor) -> Vector:
        """The variance of each feature's term, over the points."""
        variances = np.maximum((self.X * self.X).mean(axis=0) - self.X.mean(axis=0) ** 2, 0.0)
        importances = np.zeros(self._points.n_features)
        columns = np.append(self._points.dense_columns, self._points.sparse_columns)
        importances[columns] = variances * np.square(predictor.coef).sum(axis=0)
        return importances


def _spread(column: ColumnDistribution, limits: tuple[float, float]) -> float:
    """The standard deviation, or the range if one value has most of the weight: a rare flag would outweigh all."""
    values = column.values.clip(*limits)
    if column.shares.max() > 0.5 - 1e-9:
        return float(values[-1] - values[0])
    return deviation(values, column.shares)
