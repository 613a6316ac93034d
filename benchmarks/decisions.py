"""Intervals against MAPIE, leave-one-out predictions against refitting, and outliers against an isolation forest."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn import kernel_ridge, linear_model, svm
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import riskmin
from benchmarks import table_tasks
from benchmarks.contestants import print_header, print_row
from benchmarks.table_tasks import TABLES, TableTask
from benchmarks.trees import raw
from benchmarks.workloads import split

LEVEL = 0.9
N_SEEDS = 5
N_LEFT_OUT_ROWS = 2000
# No class of outliers is more than this share of the usual rows.
MAX_OUTLIER_SHARE = 0.03


def _tables(*, has_classes: bool) -> list[str]:
    return [name for name, (_, kind, _) in TABLES.items() if (kind == "classes") == has_classes]


def _coverage_and_score(intervals: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Winkler's interval score is the width, plus 2 / (1 - level) times the distance by which it misses."""
    lower, upper = intervals.T
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(misses == 0)), float(np.mean(upper - lower + 2 / (1 - LEVEL) * misses))


def _mapie_intervals(task: TableTask) -> np.ndarray:
    from lightgbm import LGBMRegressor
    from mapie.regression import CrossConformalRegressor

    both = pd.get_dummies(pd.concat([task.X, task.X_test]), dtype=float).to_numpy(float)
    model = CrossConformalRegressor(LGBMRegressor(verbose=-1), LEVEL, cv=KFold(5, shuffle=True, random_state=0))
    model.fit_conformalize(both[: len(task.y)], task.y)
    batches = np.array_split(both[len(task.y) :], 8)  # It holds a number for each pair of a new and a training row.
    return np.concatenate([model.predict_interval(batch)[1][:, :, 0] for batch in batches])


def intervals(data: Path, _: int) -> None:
    print_header("90% intervals", "table", "coverage", "MAPIE's", "interval score", "MAPIE's", "ratio")
    found = []
    for name in _tables(has_classes=False):
        by_seed = []
        for seed in range(N_SEEDS):
            task = table_tasks.load(name, data, None, seed)
            ours = riskmin.TableRegressor().fit(task.X, task.y).predict_interval(task.X_test, LEVEL)
            by_seed.append([_coverage_and_score(each, task.y_test) for each in (ours, _mapie_intervals(task))])
        (coverage, score), (their_coverage, their_score) = np.mean(by_seed, axis=0)
        found.append((coverage, their_coverage, score / their_score))
        scores = f"{score:.4g}", f"{their_score:.4g}", f"{score / their_score:.3f}"
        print_row(name, f"{coverage:.3f}", f"{their_coverage:.3f}", *scores)
    coverage, their_coverage, ratio = np.mean(found, axis=0)
    print_row("mean", f"{coverage:.3f}", f"{their_coverage:.3f}", "", "", f"{ratio:.3f}")


def sets(data: Path, _: int) -> None:
    print_header("90% sets", "table", "coverage", "classes in a set", "empty sets")
    found = []
    for name in _tables(has_classes=True):
        by_seed = []
        for seed in range(N_SEEDS):
            task = table_tasks.load(name, data, None, seed)
            members = riskmin.TableClassifier().fit(task.X, task.y).predict_set(task.X_test, LEVEL)
            sizes = members.sum(axis=1)
            by_seed.append([members[np.arange(len(sizes)), task.y_test].mean(), sizes.mean(), np.mean(sizes == 0)])
        found.append(np.mean(by_seed, axis=0))
        print_row(name, *(f"{figure:.3f}" for figure in found[-1]))
    print_row("mean", *(f"{figure:.3f}" for figure in np.mean(found, axis=0)))


def leave_one_out(data: Path, turns: int) -> None:
    print_header("Leave-one-out on 2,000 rows, in seconds", "job", "riskmin", "scikit-learn", "ratio", "difference")
    magic, spam, letter, houses = (
        split(*raw(data, name), N_LEFT_OUT_ROWS)[:2] for name in ("magic", "spam", "letter", "california_housing")
    )
    houses = houses[0], houses[1] / 1e5
    jobs = {
        "SVC, magic": (riskmin.SVC(gamma=0.1), svm.SVC(gamma=0.1), magic),
        "SVC, spam": (riskmin.SVC(C=10, gamma=0.02), svm.SVC(C=10, gamma=0.02), spam),
        "SVC, letter": (riskmin.SVC(C=10, gamma=0.06), svm.SVC(C=10, gamma=0.06), letter),
        "SVR, california": (riskmin.SVR(gamma=0.1), svm.SVR(gamma=0.1), houses),
        "Ridge, california": (riskmin.Ridge(), linear_model.Ridge(), houses),
        "KernelRidge, california": (
            riskmin.KernelRidge(kernel="rbf", gamma=0.1, fit_intercept=False),
            kernel_ridge.KernelRidge(kernel="rbf", gamma=0.1),
            houses,
        ),
    }
    for job, (ours, theirs, (X, y)) in jobs.items():
        seconds = []
        for _ in range(turns + 1):
            start = time.perf_counter()
            found = riskmin.leave_one_out(ours, X, y)
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        expected = cross_val_predict(theirs, X, y, cv=LeaveOneOut(), n_jobs=2)
        their_seconds, our_seconds = time.perf_counter() - start, np.median(seconds[1:])
        is_classifier = isinstance(ours, riskmin.SVC)
        difference = f"{np.sum(found != expected)} rows" if is_classifier else f"{np.abs(found - expected).max():.0e}"
        print_row(job, f"{our_seconds:.3f}", f"{their_seconds:.1f}", f"{their_seconds / our_seconds:.0f}", difference)


def _outlier_tasks(data: Path, name: str, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The commonest class, with a sample of each other class in turn. Yields the rows, and which are outliers."""
    X, y = raw(data, name)
    random = np.random.default_rng(seed)
    classes, counts = np.unique(y, return_counts=True)
    usual = random.permutation(np.flatnonzero(y == classes[counts.argmax()]))[:20_000]
    for label in np.delete(classes, counts.argmax()):
        odd = random.permutation(np.flatnonzero(y == label))[: int(MAX_OUTLIER_SHARE * len(usual))]
        rows = random.permutation(np.append(usual, odd))
        yield X[rows].astype(float), y[rows] == label


def outliers(data: Path, turns: int) -> None:
    print_header("Outliers' AUC", "data", "classes", "riskmin", "IsolationForest", "time over its time")
    found = []
    for name in ("shuttle", "covertype_sample", "letter", "magic", "spam", "skin", "svmguide1"):
        aucs, ratios = [], []
        for seed in range(turns):
            for X, is_odd in _outlier_tasks(data, name, seed):
                start = time.perf_counter()
                ours = riskmin.TableOutlierDetector().fit(X).training_scores_
                middle = time.perf_counter()
                theirs = IsolationForest(random_state=seed, n_jobs=2).fit(X).score_samples(X)
                ratios.append((middle - start) / (time.perf_counter() - middle))
                aucs.append([roc_auc_score(is_odd, -scores) for scores in (ours, theirs)])
        found.append(np.mean(aucs, axis=0))
        print_row(name, len(aucs) // turns, *(f"{auc:.3f}" for auc in found[-1]), f"{geometric_mean(ratios):.2f}")
    print_row("mean", "", *(f"{auc:.3f}" for auc in np.mean(found, axis=0)), "")


JOBS = {job.__name__: job for job in (intervals, sets, leave_one_out, outliers)}


def report(jobs: list[str], data: Path, turns: int) -> None:
    with warnings.catch_warnings(action="ignore"):  # Held-out rows may have unseen categories.
        for name in jobs:
            JOBS[name](data, turns)
