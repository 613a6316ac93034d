"""Kernel ridge regression, landmark models and composed kernels: all with gamma = 1 / features, and C or alpha of 1."""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from sklearn import kernel_ridge, svm
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.memory import growth_of_peak
from benchmarks.workloads import all_flights, load, split, twisted
from riskmin.kernels import Gaussian, Laplacian


def _measure(model: Any, X: np.ndarray, y: np.ndarray, threads: int | None) -> tuple[float, float, Any]:
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        model.fit(X[:3000], y[:3000])
        start = time.perf_counter()
        growth = growth_of_peak(lambda: model.fit(X, y))
        seconds = time.perf_counter() - start
    if hasattr(model, "certificate_") and not model.certificate_.converged:
        raise RuntimeError(f"{model} did not converge")
    return seconds, growth, model


def measure(model: Any, X: np.ndarray, y: np.ndarray, threads: int | None = None) -> tuple[float, float, Any]:
    """The seconds, the growth of the peak in megabytes, and the fitted model, from a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, model, X, y, threads).result()


def in_turns(runs: list[Callable[[], tuple[float, float, Any]]], turns: int) -> list[tuple[float, float, Any]]:
    """The median of each run's interleaved turns. One that takes over a minute gets only one."""
    results: list[list[tuple[float, float, Any]]] = [[] for _ in runs]
    for _ in range(turns):
        for run, own in zip(runs, results, strict=True):
            if not own or own[0][0] < 60:
                own.append(run())
    return [sorted(own, key=lambda result: result[0])[len(own) // 2] for own in results]


def standardised(y: np.ndarray) -> np.ndarray:
    return (y - y.mean()) / y.std()


def ridge(data: Path, turns: int) -> None:
    X, y, X_test, *_ = load("california", data)
    y, peer, threads = standardised(y), kernel_ridge.KernelRidge(kernel="rbf"), None
    try:
        measure(peer, X, y)
    except BrokenExecutor:  # some builds of OpenBLAS crash in a threaded Cholesky factorisation of this size
        threads = 1
    model = riskmin.KernelRidge(kernel="rbf", fit_intercept=False, n_jobs=threads)
    ours, theirs = in_turns([lambda each=each: measure(each, X, y, threads) for each in (model, peer)], turns)
    difference = np.abs(ours[2].predict(X_test) - theirs[2].predict(X_test)).max()
    print_header("KernelRidge", "job", "seconds", "megabytes", "ratio", "largest difference")
    for name, (seconds, growth, _) in zip(("riskmin", "sklearn"), (ours, theirs), strict=True):
        job = f"california, {name}" + ", one thread" * bool(threads)
        print_row(job, f"{seconds:.2f}", f"{growth:.0f}", f"{seconds / ours[0]:.1f}", f"{difference:.0e}")
    X, y = (part[:100_000] for part in all_flights(data))
    seconds, growth, _ = measure(riskmin.KernelRidge(kernel="rbf"), X, standardised(y))
    print_row("100,000 flights", f"{seconds:.1f}", f"{growth:.0f}", "", "")


def landmarks(data: Path, turns: int) -> None:
    with np.load(data / "flights.npz") as file:  # flights-full, with all the other rows held out
        X, y, X_test, y_test = split(file["X"], file["y"], 320_000, len(file["y"]))
    model = riskmin.ERMClassifier(gamma="auto", landmarks=1000)
    peer = make_pipeline(Nystroem(n_components=1000, random_state=0), svm.LinearSVC(loss="hinge", random_state=0))
    ours, theirs = in_turns([lambda: measure(model, X, y), lambda: measure(peer, X, y)], turns)
    norms = ours[2].function_.norm(), np.linalg.norm(theirs[2][-1].coef_)
    print_header("Hinge loss on 1,000 landmarks", "job", "seconds", "megabytes", "ratio", "accuracy", "objective")
    for name, (seconds, growth, fitted), norm in zip(("riskmin", "sklearn"), (ours, theirs), norms, strict=True):
        objective = np.maximum(1 - (2.0 * y - 1) * fitted.decision_function(X), 0.0).sum() + norm**2 / 2
        figures = (f"{seconds / ours[0]:.1f}", f"{fitted.score(X_test, y_test):.4f}", f"{objective:.0f}")
        print_row(f"flights-full, {name}", f"{seconds:.1f}", f"{growth:.0f}", *figures)


def growth(_: Path, turns: int) -> None:
    model, counts = riskmin.ERMClassifier(gamma="auto", landmarks=1000), (320_000, 3_200_000)
    results = in_turns([lambda count=count: measure(model, *twisted(count)) for count in counts], turns)
    print_header("The same on synthetic rows", "rows", "seconds", "megabytes", "ratio", "the features would take")
    for count, (seconds, peak, _model) in zip(counts, results, strict=True):
        print_row(
            f"{count:,}", f"{seconds:.1f}", f"{peak:.0f}", f"{seconds / results[0][0]:.1f}", f"{count * 0.008:.0f}"
        )


def composed(data: Path, turns: int) -> None:
    X, y, *_ = load("magic", data)
    gamma = 1 / X.shape[1]
    kernels = (Gaussian(gamma=gamma), Gaussian(gamma=gamma) + Laplacian(gamma=gamma))
    print_header("SVC on magic, in seconds", "C", "Gaussian", "Gaussian + Laplacian", "ratio")
    for C in (1, 10):
        times: dict[Any, list[float]] = {kernel: [] for kernel in kernels}
        for _turn in range(1 + 5 * turns):
            for kernel, taken in times.items():
                start = time.perf_counter()
                riskmin.SVC(kernel=kernel, C=C).fit(X, y)
                taken.append(time.perf_counter() - start)
        alone, both = (median(taken[1:]) for taken in times.values())
        print_row(str(C), f"{alone:.3f}", f"{both:.3f}", f"{both / alone:.1f}")


JOBS = {job.__name__: job for job in (ridge, landmarks, growth, composed)}


def report(jobs: list[str], data: Path, turns: int) -> None:
    for name in jobs:
        JOBS[name](data, turns)
