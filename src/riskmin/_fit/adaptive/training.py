"""The stages of an adaptive fit.

1. The linear member and the boosted trees are fitted, and each fold learns a Euclidean and an L1 metric of its own.
2. Each fold's kernels score the rows that the fold held out. The mean of the folds' metrics is fitted to all rows.
3. The members are calibrated and weighted on their held-out scores.

A metric that has seen a row makes even that row's leave-one-out score far too good. So every score in the last stage
comes from a metric, as well as a fit, that did not see the row.
"""

import itertools
import operator
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from riskmin._fit.adaptive.blend import blend
from riskmin._fit.adaptive.cells import MAX_WHOLE
from riskmin._fit.adaptive.ensemble import Ensemble
from riskmin._fit.adaptive.kernel_member import (
    fit_kernel_member,
    held_out_scores,
    initial_warps,
    kernel_importances,
    kernel_of,
)
from riskmin._fit.adaptive.linear_member import fit_linear_members
from riskmin._fit.adaptive.members import Candidate, TreeMember
from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._fit.adaptive.validation import CrossValidation
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.metric.descent import learn_metric
from riskmin._solvers.metric.parameters import MIN_NOISE, LearnedMetric, mean_metric
from riskmin._solvers.stacking import class_shares
from riskmin._solvers.trees.boosted.binning import MAX_BINS
from riskmin._solvers.trees.boosted.boosting import boost
from riskmin.certificate import Certificate
from riskmin.certificate._record import combine, objective_certificate
from riskmin.kernels import Constant, Kernel

LINEAR, SPARSE, TREES, EUCLIDEAN, L1 = MEMBER_NAMES = ("linear", "sparse", "trees", "euclidean", "l1")
_KERNEL_NAMES = (EUCLIDEAN, L1)

_CERTIFIED = "that of the final ridge regressions, given the learned kernels"

# The shares of the work.
_LINEAR_SHARE = 0.05
_TREES_SHARE = 0.25
_METRICS_SHARE = 0.25
_KERNELS_SHARE = 0.45
# With fewer points, threads would only wait for the interpreter.
_MIN_THREADED_POINTS = 200
# A column has a bin for every so many points, within limits.
_POINTS_PER_BIN = 40
_MIN_BINS = 32


class AdaptiveFit(NamedTuple):
    ensemble: Ensemble
    #: The median of each of the ensemble's dense columns.
    medians: Vector
    kernel: Kernel
    #: Each of `MEMBER_NAMES` that was fitted, with its weight.
    weights: dict[str, float]
    importances: Vector
    #: The out-of-fold scores of each row.
    held_out: Matrix
    certificate: Certificate
    #: Whether the deadline cut it short.
    is_unfinished: bool = False


def constant_fit(points: DistinctPoints, validation: CrossValidation, *, are_classes: bool) -> AdaptiveFit:
    """The fit where the target or every feature is constant."""
    intercepts = validation.whole.mean
    if are_classes:
        intercepts = np.log(class_shares(intercepts[None])[0].clip(min=1e-300))
    return AdaptiveFit(
        ensemble=Ensemble(np.empty(0, np.intp), (), intercepts),
        medians=np.empty(0),
        kernel=Constant(1.0),
        weights={},
        importances=np.zeros(points.n_features),
        held_out=np.tile(intercepts, (len(points.point_of_row), 1)),
        certificate=objective_certificate(0.0),  # There is no ridge regression to certify.
    )


class AdaptiveTrainer:
    """One fit, on points that have some dense columns and two or more folds."""

    def __init__(
        self,
        points: DistinctPoints,
        validation: CrossValidation,
        workers: Workers,
        monitor: Monitor,
        *,
        are_classes: bool,
    ) -> None:
        self._points = points
        self._validation = validation
        self._workers = workers if len(points) >= _MIN_THREADED_POINTS else Workers()
        self._monitor = monitor
        self._are_classes = are_classes
        self._warps = initial_warps(points)

    def run(self, random: np.random.Generator) -> AdaptiveFit:
        fold_numbers = range(len(self._validation.folds))
        tasks: dict[Hashable, Callable[[], Any]] = {
            LINEAR: partial(fit_linear_members, self._points, self._validation, self._monitor.part(_LINEAR_SHARE)),
            TREES: partial(self._boost, *random.spawn(1)),
        }
        for name, fold in itertools.product(_KERNEL_NAMES, fold_numbers):
            tasks[name, fold] = partial(self._learn_metric, name, fold, *random.spawn(1))
        results = dict(zip(tasks, self._workers.map(operator.call, list(tasks.values())), strict=True))

        linear, linear_certificate = results[LINEAR]
        candidates: dict[str, Candidate] = dict(zip((LINEAR, SPARSE), linear, strict=False))
        if len(results[TREES].member.forest.features):
            candidates[TREES] = results[TREES]
        of_folds = {name: [results[name, fold] for fold in fold_numbers] for name in _KERNEL_NAMES}
        kernels, kernel_certificates = self._fit_kernels(of_folds)
        candidates |= kernels

        blended = blend(list(candidates.values()), self._validation, self._workers, are_classes=self._are_classes)
        weights = dict(zip(candidates, blended.weights.tolist(), strict=True))
        certificate = replace(combine([linear_certificate, *kernel_certificates]), restricted_to=_CERTIFIED)
        is_unfinished = len(kernels) < len(of_folds)
        if is_unfinished:
            certificate = replace(certificate, lower_bound=None, gap=None, converged=False)
        self._monitor.report(1.0)
        return AdaptiveFit(
            ensemble=Ensemble(self._points.dense_columns, blended.members, blended.intercepts),
            medians=self._points.medians,
            kernel=self._sum_of_kernels(of_folds, weights),
            weights=weights,
            importances=_normalised(blended.weights @ [_normalised(each.importances) for each in candidates.values()]),
            held_out=blended.held_out[self._validation.held_out_position],
            certificate=certificate,
            is_unfinished=is_unfinished,
        )

    def _boost(self, random: np.random.Generator) -> Candidate:
        points = self._points
        n_bins = min(max(len(points) // _POINTS_PER_BIN, _MIN_BINS), MAX_BINS)
        thresholds = [column.thresholds(n_bins) for column in points.distributions]
        monitor = self._monitor.part(_TREES_SHARE)
        folds = self._validation.folds
        trees = boost(points.dense, thresholds, folds, random, self._workers, monitor, are_classes=self._are_classes)
        importances = np.zeros(points.n_features)
        importances[points.dense_columns] = trees.gains
        return Candidate(TreeMember(trees.forest), np.concatenate(trees.held_out), importances)

    def _learn_metric(self, name: str, fold: int, random: np.random.Generator) -> LearnedMetric:
        folds = self._validation.folds
        return learn_metric(
            self._warps.positions,
            self._warps.rises,
            folds[fold].train,
            random,
            self._monitor.part(_METRICS_SHARE / len(_KERNEL_NAMES) / len(folds)),
            is_euclidean=name == EUCLIDEAN,
            are_classes=self._are_classes,
        )

    def _fit_kernels(self, of_folds: dict[str, list[LearnedMetric]]) -> tuple[dict[str, Candidate], list[Certificate]]:
        """The kernel members that are finished by the deadline, and their certificates."""
        points = self._points
        whole, folds, _ = self._validation
        workers = self._workers
        share = _KERNELS_SHARE / len(of_folds) / (len(folds) + 2)

        def fit_all(metric: LearnedMetric) -> Any:
            kernel = kernel_of(metric, self._warps, points)
            monitor = self._monitor.part(2 * share)
            return fit_kernel_member(kernel, metric.noise(whole.weights), points, whole, workers, monitor)

        def unless_expired(task: Callable[[], Any]) -> Any:
            return None if self._monitor.expired else task()

        tasks: dict[Hashable, Callable[[], Any]] = {}
        for name, metrics in of_folds.items():
            tasks[name] = partial(fit_all, mean_metric(metrics))
            for number, (metric, fold) in enumerate(zip(metrics, folds, strict=True)):
                monitor = self._monitor.part(share)
                tasks[name, number] = partial(held_out_scores, metric, self._warps, fold, workers, monitor)
        # A task of many cells shares them among the threads itself.
        has_many_cells = min(len(fold.train.points) for fold in folds) > MAX_WHOLE
        outcomes = (Workers() if has_many_cells else workers).map(unless_expired, list(tasks.values()))
        results = dict(zip(tasks, outcomes, strict=True))

        candidates = {}
        certificates = []
        for name in of_folds:
            held_out = [results[name, number] for number in range(len(folds))]
            if all(result is not None for result in (results[name], *held_out)):
                member, certificate = results[name]
                importances = kernel_importances(member.kernel, self._warps, whole)
                candidates[name] = Candidate(member, np.concatenate(held_out), importances)
                certificates.append(certificate)
        return candidates, certificates

    def _sum_of_kernels(self, of_folds: dict[str, list[LearnedMetric]], weights: dict[str, float]) -> Kernel:
        """The kernels by their shares of the weight, each divided by its penalty, so that C = 1 suits their sum."""
        shares = _normalised(np.array([weights.get(name, 0.0) for name in of_folds]))
        if not shares.any():
            shares += 1 / len(shares)
        terms = [
            float(share / (metric.penalty + MIN_NOISE)) * kernel_of(metric, self._warps, self._points)
            for share, metric in zip(shares, map(mean_metric, of_folds.values()), strict=True)
            if share
        ]
        return reduce(operator.add, terms)


def _normalised(values: Vector) -> Vector:
    return values / (values.sum() or 1.0)
