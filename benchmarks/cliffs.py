"""Settings far from the usual ones, against scikit-learn: is there any on which riskmin is the slower?"""

import multiprocessing
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.workloads import Workload, classify, load

COSTS = [1e-2, 1.0, 1e2, 1e3, 1e4, 1e5]
# As multiples of gamma="scale".
WIDTHS = [0.01, 0.1, 1.0, 10.0, 100.0]

# scikit-learn is stopped after so many times riskmin's time, but never sooner than so many seconds.
_PATIENCE, _LEAST_SECONDS = 3, 3.0


def _variant(name: str, kind: str, **params: object) -> Callable[[Path], Workload]:
    def make(data: Path) -> Workload:
        workload = classify(data, "shuttle", 40000) if name == "shuttle" else load(name, data)
        return workload._replace(estimator=kind, params=params)

    return make


def _weighted(name: str, weight: float) -> Callable[[Path], Workload]:
    def make(data: Path) -> Workload:
        workload = load(name, data)
        labels, counts = np.unique(workload.y, return_counts=True)
        return workload._replace(params={"class_weight": {labels[counts.argmin()]: weight}})

    return make


def _as_sparse(data: Path) -> Workload:
    workload = load("letter", data)
    return workload._replace(X=sparse.csr_matrix(workload.X))


def _small_classes(kind: str, **params: object) -> Callable[[Path], Workload]:
    def make(data: Path) -> Workload:
        workload = _variant("letter", kind, **params)(data)
        return workload._replace(X=workload.X[:2000], y=workload.y[:2000])

    return make


VARIANTS = {
    "poly, magic": _variant("magic", "SVC", kernel="poly"),
    "poly, spam": _variant("spam", "SVC", kernel="poly", coef0=1.0),
    "linear, magic": _variant("magic", "SVC", kernel="linear"),
    "linear, spam": _variant("spam", "SVC", kernel="linear"),
    "linear, reuters": _variant("reuters", "SVC", kernel="linear"),
    "sigmoid, spam": _variant("spam", "SVC", kernel="sigmoid"),
    "NuSVC(nu=0.4), magic": _variant("magic", "NuSVC", nu=0.4),
    "NuSVC(nu=0.1), spam": _variant("spam", "NuSVC", nu=0.1),
    "NuSVC(nu=0.1), letter": _variant("letter", "NuSVC", nu=0.1),
    "NuSVR, california": _variant("california", "NuSVR"),
    "OneClassSVM(nu=0.5), shuttle": _variant("shuttle", "OneClassSVM"),
    "OneClassSVM(nu=0.01), shuttle": _variant("shuttle", "OneClassSVM", nu=0.01),
    "SVC, shuttle": _variant("shuttle", "SVC", C=100.0),
    "probability=True, spam": _variant("spam", "SVC", C=10.0, probability=True),
    "probability=True, letter": _variant("letter", "SVC", C=10.0, probability=True),
    "class weight 1,000, magic": _weighted("magic", 1000.0),
    "class weight 1,000, spam": _weighted("spam", 1000.0),
    "CSR input, letter": _as_sparse,
    "2,000 rows of letter": _small_classes("SVC", C=10.0),
    "linear, 2,000 rows of letter": _small_classes("SVC", kernel="linear"),
    "sigmoid, 2,000 rows of letter": _small_classes("SVC", kernel="sigmoid"),
    "NuSVC(nu=0.1), 2,000 rows of letter": _small_classes("NuSVC", nu=0.1),
}


def _seconds(name: str, workload: Workload, **more: object) -> float:
    start = time.perf_counter()
    model = estimator(name, workload, **more).fit(workload.X, workload.y)
    if name == "riskmin" and not model.certificate_.converged:
        raise RuntimeError(f"{model} did not converge")
    return time.perf_counter() - start


def _send_peer_time(workload: Workload, pipe: Connection) -> None:
    pipe.send(_seconds("sklearn", workload))


def race(workload: Workload, **more: object) -> tuple[float, str]:
    """riskmin's seconds, and scikit-learn's time over that."""
    with warnings.catch_warnings(action="ignore"):  # advice on these settings, and deprecations
        ours = _seconds("riskmin", workload, **more)
        if ours < 15:  # it may have compiled something
            ours = _seconds("riskmin", workload, **more)
        context, limit = multiprocessing.get_context("fork"), max(_PATIENCE * ours, _LEAST_SECONDS)
        results, pipe = context.Pipe(duplex=False)
        peer = context.Process(target=_send_peer_time, args=(workload, pipe))
        peer.start()
    ratio = f"{results.recv() / ours:.1f}" if results.poll(limit) else f"> {limit / ours:.0f}"
    peer.kill()
    peer.join()
    return ours, ratio


def _sweep(name: str, data: Path) -> None:
    workload = load(name, data)
    scale = 1 / workload.X.shape[1] / workload.X.var()
    columns = (f"gamma x {width:g}" for width in WIDTHS)
    print_header(f"{name}: scikit-learn / riskmin (riskmin's seconds)", "C", *columns)
    for C in COSTS:
        races = (race(workload._replace(params={"C": C, "gamma": width * scale})) for width in WIDTHS)
        print_row(f"{C:g}", *(f"{ratio} ({ours:.2f})" for ours, ratio in races))


def _variants(data: Path) -> None:
    print_header("Other settings", "setting", "riskmin, in seconds", "scikit-learn / riskmin", "with n_jobs=1")
    for name, make in VARIANTS.items():
        ours, ratio = race(workload := make(data))
        print_row(name, f"{ours:.2f}", ratio, race(workload, n_jobs=1)[1])


JOBS = ["sweep-magic", "sweep-spam", "variants"]


def report(jobs: list[str], data: Path, turns: int) -> None:
    for job in jobs:
        if job == "variants":
            _variants(data)
        else:
            _sweep(job.removeprefix("sweep-"), data)
