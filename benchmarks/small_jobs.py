"""Jobs that take a millisecond or so, where the fixed cost of a call decides the race with scikit-learn."""

import functools
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn import datasets, linear_model, svm, tree

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.workloads import embeddings, load, tall


def _race(job: str, ours: Callable[[], object], theirs: Callable[[], object], turns: int) -> None:
    """Each side's best call, in interleaved turns of about a tenth of a second."""
    times: dict[Callable[[], object], list[float]] = {ours: [], theirs: []}
    for _ in range(turns):
        for run, taken in times.items():
            n_calls = int(np.clip(0.1 / timeit.timeit(run, number=1), 3, 300))
            taken += timeit.repeat(run, number=1, repeat=n_calls)
    mine, others = (1e3 * min(taken) for taken in times.values())
    print_row(job, f"{mine:.3g}", f"{others:.3g}", f"{others / mine:.1f}")


def one_row(data: Path, turns: int) -> None:
    sets = {name: load(name, data)[:2] for name in ("heart", "spam", "letter", "reuters")}
    sets["embeddings"] = embeddings(np.random.default_rng(0), 150, 128)
    for name, (X, y) in sets.items():
        models = (kind().fit(X[:3000], y[:3000]) for kind in (riskmin.SVC, svm.SVC))
        job = f"SVC.predict of one row of {name}, {len(set(y))} classes"
        _race(job, *(functools.partial(model.predict, X[:1]) for model in models), turns)


def small_fits(data: Path, turns: int) -> None:
    jobs = [("SVC, heart", riskmin.SVC, svm.SVC, load("heart", data)[:2])]
    for shape in ((442, 10), (2000, 50), (100, 1000), (500, 5000)):
        jobs.append((f"Ridge, {shape[0]:,} x {shape[1]:,}", riskmin.Ridge, linear_model.Ridge, tall(*shape)))
    for name, read in (("iris", datasets.load_iris), ("wine", datasets.load_wine)):
        kinds = riskmin.DecisionTreeClassifier, tree.DecisionTreeClassifier
        jobs.append((f"DecisionTreeClassifier, {name}", *kinds, read(return_X_y=True)))
    for job, *kinds, rows in jobs:
        _race(job, *(functools.partial(kind().fit, *rows) for kind in kinds), turns)


JOBS = {"one-row": one_row, "small-fits": small_fits}


def report(jobs: list[str], data: Path, turns: int) -> None:
    print_header("Small jobs, in milliseconds", "job", "riskmin", "sklearn", "sklearn / riskmin")
    for name in jobs:
        JOBS[name](data, turns)
