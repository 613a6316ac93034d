"""Greedy trees against scikit-learn's, optimal ones against ConTree, and how far the exact search reaches."""

import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn import tree

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.duel import duel
from benchmarks.spaces import measure

GREEDY = [("covertype_sample", "y", "DecisionTreeClassifier"), ("flights", "arr_delay", "DecisionTreeRegressor")]
OPTIMAL = [("magic", 2), ("spam", 2), ("skin", 3), ("svmguide1", 3), ("svmguide3", 3), ("heart_scale", 3)]
REACH = ["heart_scale", "svmguide1", "spam", "magic", "california_housing", "covertype_sample"]
COLUMNS = ("job", "peer", "riskmin", "peer's", "peer / riskmin")


def raw(data: Path, name: str, target: str = "y") -> tuple[np.ndarray, np.ndarray]:
    with np.load(data / f"{name}.npz") as file:
        return file["X"], file[target]


def greedy(data: Path, turns: int) -> None:
    print_header("Full-depth greedy trees, in seconds", *COLUMNS, "leaves / peer's - 1")
    for name, target, kind in GREEDY:
        _race_greedy(
            name, *raw(data, name, target), getattr(riskmin, kind)(), getattr(tree, kind)(random_state=0), turns
        )


def _race_greedy(name: str, X: np.ndarray, y: np.ndarray, ours: Any, theirs: Any, turns: int) -> None:
    for job, run in (
        ("fit", lambda model: model.fit(X, y)),
        ("predict", lambda model: (model.predict(X), model)[1]),
    ):
        runs = (lambda model=model, run=run: run(model) for model in (ours, theirs))
        duel(f"{name}, {job}", "sklearn", *runs, lambda model: model.get_n_leaves(), turns)


def greedy_memory(data: Path, _: int) -> None:
    print_header("Their memory, in megabytes", "workload", "rows", "X as float64", "riskmin", "sklearn")
    for name, target, kind in GREEDY:
        X, y = raw(data, name, target)
        for count in (len(y) // 4, len(y)):
            peaks = (measure(getattr(library, kind)(), X[:count], y[:count])[1] for library in (riskmin, tree))
            print_row(name, f"{count:,}", f"{X[:count].size * 8e-6:.0f}", *(f"{peak:.0f}" for peak in peaks))


def optimal(data: Path, turns: int) -> None:
    if not find_spec("pycontree"):
        print("\npycontree is not installed.")
        return
    from pycontree import ConTree

    print_header("Optimal trees, in seconds", *COLUMNS, "errors / peer's - 1")
    ratios = []
    for name, depth in OPTIMAL:
        X, labels = raw(data, name)
        X, y = X.astype(float), np.unique(labels, return_inverse=True)[1]
        runs = (
            lambda make=make, X=X, y=y, depth=depth: make(max_depth=depth).fit(X, y)
            for make in (riskmin.OptimalTreeClassifier, ConTree)
        )
        ratios.append(
            duel(f"{name}, depth {depth}", "pycontree", *runs, lambda m, X=X, y=y: (m.predict(X) != y).sum(), turns)
        )
    print_row("geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}", "")


def reach(data: Path, _: int) -> None:
    print_header("Seconds for the exact search, or its gap at the time limit", "data", "rows x features", *"2345")
    for name in REACH:
        X, y = raw(data, name)
        make = riskmin.OptimalTreeRegressor if name == "california_housing" else riskmin.OptimalTreeClassifier
        make().fit(X[:: len(X) // 100], y[:: len(X) // 100])
        cells = []
        for depth in range(2, 6):
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                certificate = make(depth).fit(X, y).certificate_
            cells.append(
                f"{time.perf_counter() - start:.2g}" if certificate.converged else f"gap {certificate.gap:.0%}"
            )
            if not certificate.converged:
                break
        print_row(name, f"{len(X):,} x {X.shape[1]}", *cells, *[""] * (4 - len(cells)))


JOBS = {job.__name__: job for job in (greedy, greedy_memory, optimal, reach)}


def report(jobs: list[str], data: Path, turns: int) -> None:
    for name in jobs:
        JOBS[name](data, turns)
