"""`device="cuda"` against all the CPU's cores."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.workloads import WORKLOADS, Workload, load, overlapping
from riskmin._runtime.cuda import open_device

# A fit that takes this many seconds is timed once.
_SLOW = 3.0
_WARM_UP_ROWS = 20_000


def _synthetic(n_rows: int, estimator: str = "SVC", **params: Any) -> Callable[[Path], Workload]:
    def workload(_: Path) -> Workload:
        X, y = overlapping(n_rows)
        return Workload(X, y, X[:0], y[:0], estimator, params)

    return workload


def _flights(estimator: str, n_rows: int, **params: Any) -> Callable[[Path], Workload]:
    def workload(data: Path) -> Workload:
        X, y, *_ = load("flights-full", data)
        return Workload(X[:n_rows], y[:n_rows], X[:0], y[:0], estimator, params)

    return workload


def _named(name: str) -> Callable[[Path], Workload]:
    return lambda data: load(name, data)


JOBS = {
    "gpu-flights-full": _named("flights-full"),
    "gpu-fashion-full": _named("fashion-full"),
    "gpu-195k": _synthetic(195_000),
    "gpu-2m": _synthetic(2_000_000),
    "gpu-kernel-ridge": _synthetic(40_000, "KernelRidge", kernel="rbf"),
    "gpu-logistic": _flights("ERMClassifier", 40_000, loss="logistic"),
    "gpu-landmarks": _flights("ERMClassifier", 320_000, loss="logistic", landmarks=1000),
    **{f"gpu-{name}": _named(name) for name in WORKLOADS if name != "reuters"},
}
# The CPU would take most of an hour.
_GPU_ONLY = ["gpu-2m"]


def _time(workload: Workload, device: str, turns: int) -> tuple[float, Any]:
    model = getattr(riskmin, workload.estimator)(**workload.params, device=device)
    n_rows = min(len(workload.y) // 3, _WARM_UP_ROWS)
    model.fit(workload.X[:n_rows], workload.y[:n_rows])
    seconds: list[float] = []
    while len(seconds) < turns and max(seconds, default=0.0) < _SLOW:
        start = time.perf_counter()
        model.fit(workload.X, workload.y)
        seconds.append(time.perf_counter() - start)
    assert model.certificate_.converged
    return median(seconds), model


def report(jobs: list[str], data: Path, turns: int) -> None:
    try:
        gpu = open_device("cuda")
    except ValueError as error:
        print(f"\nThe GPU's benchmarks are skipped. {error}")
        return
    columns = "job", "rows x features", "support vectors", "GPU", "CPU", "CPU / GPU", "lower bound / the CPU's - 1"
    print_header(f"Seconds to fit on the {gpu.name}", *columns)
    for job in jobs:
        workload = JOBS[job](data)
        seconds, model = _time(workload, "cuda", turns)
        cells = ["", "", ""]
        if job not in _GPU_ONLY:
            cpu_seconds, cpu_model = _time(workload, "cpu", turns)
            excess = model.certificate_.lower_bound / cpu_model.certificate_.lower_bound - 1
            cells = [f"{cpu_seconds:.2f}", f"{cpu_seconds / seconds:.1f}", f"{excess:+.0e}"]
        n_rows, n_features = np.shape(workload.X)
        n_support = f"{len(model.support_):,}" if hasattr(model, "support_") else ""
        print_row(job.removeprefix("gpu-"), f"{n_rows:,} x {n_features}", n_support, f"{seconds:.2f}", *cells)
