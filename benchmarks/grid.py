"""A grid of C and gamma that goes far past the usual values, against scikit-learn."""

import multiprocessing
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.workloads import Workload, load

COSTS = [1e-2, 1.0, 1e2, 1e3, 1e4, 1e5]
# As multiples of gamma="scale".
WIDTHS = [0.01, 0.1, 1.0, 10.0, 100.0]

# scikit-learn is stopped after so many times riskmin's time, but never sooner than so many seconds.
_PATIENCE, _LEAST_SECONDS = 3, 3.0


def _seconds(name: str, workload: Workload) -> float:
    start = time.perf_counter()
    model = estimator(name, workload).fit(workload.X, workload.y)
    if name == "riskmin" and not model.certificate_.converged:
        raise RuntimeError(f"{model} did not converge")
    return time.perf_counter() - start


def _send_peer_time(workload: Workload, pipe: Connection) -> None:
    pipe.send(_seconds("sklearn", workload))


def _race(workload: Workload) -> tuple[float, str]:
    """riskmin's seconds, and scikit-learn's time over that."""
    with warnings.catch_warnings(action="ignore"):  # advice on these settings, and deprecations
        ours = _seconds("riskmin", workload)
        if ours < 15:  # it may have compiled something
            ours = _seconds("riskmin", workload)
        context, limit = multiprocessing.get_context("fork"), max(_PATIENCE * ours, _LEAST_SECONDS)
        results, pipe = context.Pipe(duplex=False)
        peer = context.Process(target=_send_peer_time, args=(workload, pipe))
        peer.start()
    ratio = f"{results.recv() / ours:.1f}" if results.poll(limit) else f"> {limit / ours:.0f}"
    peer.kill()
    peer.join()
    return ours, ratio


def report(data: Path) -> None:
    workload = load("spam", data)
    scale = 1 / workload.X.shape[1] / workload.X.var()
    columns = (f"gamma x {width:g}" for width in WIDTHS)
    print_header("spam: scikit-learn / riskmin (riskmin's seconds)", "C", *columns)
    for C in COSTS:
        races = (_race(workload._replace(params={"C": C, "gamma": width * scale})) for width in WIDTHS)
        print_row(f"{C:g}", *(f"{ratio} ({ours:.2f})" for ours, ratio in races))
