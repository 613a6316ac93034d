"""A race against the fastest peer on each of many everyday fits. Fixed workloads would hide the slow ones."""

import contextlib
import multiprocessing
import time
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.contestants import MODULES, estimator, print_header, print_row, rows_for
from benchmarks.everyday import SOURCES, draw_workloads
from benchmarks.workloads import Workload

_CASES = 4 * len(SOURCES)
# A time is the best of so many fits, or of those that start within so many seconds.
_FITS = 5
_SECONDS = 2.0
# The peers are stopped at so many times riskmin's time, but never sooner than so many seconds.
_PATIENCE = 5
_LEAST_LIMIT = 20.0
# Below this ratio, the two models are compared.
_CLOSE = 2


class Outcome(NamedTuple):
    estimator: str
    ours: float
    #: The seconds of the fastest peer.
    theirs: float


def report(data: Path, seed: int, peers: list[str]) -> list[Outcome]:
    columns = ("fit", "data", "riskmin", "fastest peer", "its time", "ratio", "training scores, if it is close")
    print_header(f"Everyday fits of seed {seed}, in milliseconds", *columns)
    outcomes = []
    for source, workload in draw_workloads(data, seed, _CASES):
        ours = _best_seconds("riskmin", workload)
        theirs, peer = _fastest_peer(workload, peers, max(_LEAST_LIMIT, _PATIENCE * ours))
        outcomes.append(Outcome(workload.estimator, ours, theirs))
        settings = (
            f"{name}={value:.3g}" if type(value) is float else f"{name}={value!r}"
            for name, value in workload.params.items()
        )
        fit = f"{workload.estimator}({', '.join(settings)})"
        shape = f"{source}, {workload.X.shape[0]:,} x {workload.X.shape[1]:,}"
        scores = _training_scores(workload, peer) if theirs < _CLOSE * ours else ""
        print_row(fit, shape, f"{1e3 * ours:.1f}", peer, f"{1e3 * theirs:.1f}", f"{theirs / ours:.2f}", scores)
    ratios = [outcome.theirs / outcome.ours for outcome in outcomes]
    print(f"\nThe ratios have a geometric mean of {geometric_mean(ratios):.2f}, and the least is {min(ratios):.2f}.")
    return outcomes


def _best_seconds(name: str, workload: Workload) -> float:
    X = rows_for(name, workload.X)
    times: list[float] = []
    with warnings.catch_warnings(action="ignore"):  # advice on these settings, and deprecations
        model = estimator(name, workload)
        if name == "riskmin" and not model.fit(X, workload.y).certificate_.converged:  # It may also have to compile.
            raise RuntimeError(f"{model} did not converge")
        while len(times) < _FITS and sum(times) < _SECONDS:
            start = time.perf_counter()
            model.fit(X, workload.y)
            times.append(time.perf_counter() - start)
    return min(times)


def _training_scores(workload: Workload, peer: str) -> str:
    """riskmin's score and the peer's. With a small nu, LIBSVM's stopping rule ends far from the optimum."""
    if workload.estimator == "OneClassSVM":
        return ""
    with warnings.catch_warnings(action="ignore"):
        rows = {name: (rows_for(name, workload.X), workload.y) for name in ("riskmin", peer)}
        return ", ".join(f"{estimator(name, workload).fit(*own).score(*own):.3f}" for name, own in rows.items())


def _fastest_peer(workload: Workload, peers: list[str], limit: float) -> tuple[float, str]:
    """Each peer has a process of its own, which is ended once it cannot win."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *(MODULES[peer] for peer in peers)])
    best = limit, "none within the limit"
    for peer in reversed(peers):
        # intelex lacks one of the estimators, and refuses some problems.
        cannot_win = (multiprocessing.TimeoutError, AttributeError, ValueError, RuntimeError)
        with context.Pool(1) as pool, contextlib.suppress(*cannot_win):
            seconds = pool.apply_async(_best_seconds, (peer, workload)).get(best[0] + _SECONDS + 1.5)
            best = min(best, (seconds, peer))
    return best
