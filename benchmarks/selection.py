"""SearchCV against GridSearchCV, and the costs behind `recommend`."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import kernel_ridge, linear_model, svm
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import minmax_scale, scale

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.duel import duel
from benchmarks.trees import raw
from benchmarks.workloads import all_flights, load, split, tall
from riskmin.selection._recommend import estimate_seconds

GUIDE_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
COLUMNS = ("job", "peer", "riskmin", "peer's", "peer / riskmin", "best score / peer's - 1")


def _race(job: str, ours: Any, theirs: Any, grid: dict, X: np.ndarray, y: np.ndarray, turns: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        runs = riskmin.SearchCV(ours, grid), GridSearchCV(theirs, grid, n_jobs=2)
        fits = (lambda search=search: search.fit(X, y) for search in runs)
        duel(job, "GridSearchCV", *fits, lambda search: search.best_score_, turns)


def search(data: Path, turns: int) -> None:
    print_header("110 candidates on 5 folds, in seconds", *COLUMNS)
    for name in ("svmguide1", "spam"):
        X, y = raw(data, name)
        _race(name, riskmin.SVC(), svm.SVC(), GUIDE_GRID, minmax_scale(X.astype(float), (-1, 1)), y, turns)
    for name in ("covertype", "letter"):
        X, y, *_ = load(name, data)
        _race(name, riskmin.SVC(), svm.SVC(), GUIDE_GRID, X[:2500], y[:2500], turns)


def ridge_search(data: Path, turns: int) -> None:
    print_header("30 penalties on 5 folds, in seconds", *COLUMNS)
    grid = {"alpha": np.logspace(-3, 3, 30)}
    _race("Ridge, 50,000 x 200", riskmin.Ridge(), linear_model.Ridge(), grid, *tall(50_000, 200), turns)
    X, y, *_ = split(*raw(data, "california_housing"), 2000)
    models = riskmin.KernelRidge(kernel="rbf", fit_intercept=False), kernel_ridge.KernelRidge(kernel="rbf")
    _race("KernelRidge, 2,000 x 8", *models, grid, X, y / 1e5, turns)


def costs(data: Path, _: int) -> None:
    print_header(
        "Seconds for a default fit", "data", "rows x features", "exact", "estimate", "1,000 landmarks", "estimate"
    )
    flights, delays = all_flights(data)
    jobs = {
        name: (*load(name, data)[:2], "classification")
        for name in ("magic", "adult", "covertype", "flights", "flights-full")
    }
    jobs["california"] = (*load("california", data)[:2], "regression")
    jobs |= {
        f"delays, {count:,}": (flights[:count], scale(delays[:count]), "regression") for count in (50_000, 150_000)
    }
    for name, (X, y, task) in jobs.items():
        models = (
            (riskmin.SVC(), riskmin.ERMClassifier(landmarks=1000))
            if task == "classification"
            else (riskmin.SVR(), riskmin.ERMRegressor(landmarks=1000))
        )
        cells, classes = [], len(set(y)) if task == "classification" else 0
        for model, estimate in zip(models, estimate_seconds(X, np.arange(len(X)), classes), strict=True):
            model.fit(X[:3000], y[:3000])
            start = time.perf_counter()
            model.fit(X, y)
            cells += [f"{time.perf_counter() - start:.2g}", f"{estimate:.2g}"]
        print_row(name, f"{len(X):,} x {X.shape[1]}", *cells)


JOBS = {job.__name__: job for job in (search, ridge_search, costs)}


def report(jobs: list[str], data: Path, turns: int) -> None:
    for name in jobs:
        JOBS[name](data, turns)
