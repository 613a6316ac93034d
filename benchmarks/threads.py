"""The same fits on more and more threads."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

from sklearn.preprocessing import minmax_scale

import riskmin
from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.selection import GUIDE_GRID
from benchmarks.trees import raw
from benchmarks.workloads import LARGE, WORKLOADS, load, overlapping
from riskmin._runtime.cores import usable_cores

#: A function that fits on so many threads.
Fit = Callable[[int], object]

# A fit that takes this many seconds is timed once.
_SLOW = 1.0


def _svm(name: str) -> Callable[[Path], Fit]:
    def prepare(data: Path) -> Fit:
        workload = load(name, data)
        return lambda n_jobs: estimator("riskmin", workload, n_jobs=n_jobs).fit(workload.X, workload.y)

    return prepare


def _wide(_: Path) -> Fit:
    X, y = overlapping(40_000)
    return lambda n_jobs: riskmin.SVC(n_jobs=n_jobs).fit(X, y)


def _search(data: Path) -> Fit:
    X, y = raw(data, "spam")
    X = minmax_scale(X.astype(float), (-1, 1))
    return lambda n_jobs: riskmin.SearchCV(riskmin.SVC(n_jobs=n_jobs), GUIDE_GRID, n_jobs=n_jobs).fit(X, y)


JOBS = {
    **{f"threads-{name}": _svm(name) for name in WORKLOADS | LARGE},
    "threads-40k": _wide,
    "threads-search": _search,
}


def report(jobs: list[str], data: Path, turns: int) -> None:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= usable_cores()]
    print_header("Seconds to fit on so many threads", "job", *map(str, counts), f"1 thread / {counts[-1]}")
    for job in jobs:
        fit = JOBS[job](data)
        seconds: dict[int, list[float]] = {count: [] for count in counts}
        with warnings.catch_warnings(action="ignore"):
            fit(counts[-1])
            for _ in range(turns):
                for count in counts:
                    if max(seconds[count], default=0.0) < _SLOW:
                        start = time.perf_counter()
                        fit(count)
                        seconds[count].append(time.perf_counter() - start)
        medians = [median(each) for each in seconds.values()]
        print_row(job.removeprefix("threads-"), *(f"{each:.2f}" for each in medians), f"{medians[0] / medians[-1]:.1f}")
