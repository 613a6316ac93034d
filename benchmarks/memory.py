"""The growth of a process's peak memory during a fit. It needs Linux."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scipy import sparse

from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.workloads import load


def process_status(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def growth_of_peak(run: Callable[[], object]) -> float:
    """In megabytes."""
    ctypes.CDLL(None).malloc_trim(0)  # memory that was freed earlier would hide the run's use of it
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = process_status("VmRSS")
    run()
    return process_status("VmHWM") - before


def measure(name: str, data: Path) -> tuple[float, float, float, float]:
    """The input's size, the growth and its allowance, in megabytes, and the seconds."""
    workload = load(name, data)
    X, model = workload.X, estimator("riskmin", workload)
    size = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes) / 1e6
    estimator("riskmin", workload).fit(X[:3000], workload.y[:3000])
    start = time.perf_counter()
    growth = growth_of_peak(lambda: model.fit(X, workload.y))
    seconds = time.perf_counter() - start
    if not model.certificate_.converged:
        raise RuntimeError(f"{name} did not converge")
    return size, growth, model.cache_size + 2 * size + 150, seconds


def report(workloads: list[str], data: Path) -> None:
    print_header("Memory, in megabytes", "workload", "input", "growth of the peak", "allowance", "fit, in seconds")
    for name in workloads:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            *sizes, seconds = process.submit(measure, name, data).result()
        print_row(name, *(f"{size:.0f}" for size in sizes), f"{seconds:.1f}")
