"""Exported SVMs against skl2onnx's, and compressed ones against their originals."""

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import riskmin
from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.workloads import load
from riskmin.export._models import graph_of
from riskmin.export._running import c_compiler, load_c, run_c


def _seconds(runs: list[Callable[[], Any]], turns: int) -> list[float]:
    """The median time of each, in interleaved turns after a warm-up."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(turns + 1):
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return [median(taken[1:]) for taken in times]


def exported(data: Path, turns: int) -> None:
    import onnxruntime
    import skl2onnx

    warnings.filterwarnings("ignore", "Attribute `prob", FutureWarning)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle threads would slow the next turn.
    columns = "skl2onnx", "float64", "ratio", "float32", "ratio", "C", "float64's error", "float32's error"
    print_header("Seconds to predict the test rows of an exported SVC", "workload", *columns)
    for name in ("adult", "magic", "letter"):
        workload = load(name, data)
        ours, theirs = (estimator(who, workload).fit(workload.X, workload.y) for who in ("riskmin", "sklearn"))
        ours.decision_function_shape = "ovo"
        X, X32 = workload.X_test, workload.X_test.astype(np.float32)
        models = (
            skl2onnx.to_onnx(theirs, X32[:1], options={"zipmap": False}),
            riskmin.to_onnx(ours),
            riskmin.to_onnx(ours, dtype=np.float32),
        )
        sessions = (onnxruntime.InferenceSession(model.SerializeToString(), options) for model in models)
        runs = [
            functools.partial(own.run, None, {"X": rows}) for own, rows in zip(sessions, (X32, X, X32), strict=True)
        ]
        peer, double, single = _seconds(runs, turns)

        graph = graph_of(ours, unix_time=False)
        graph = graph._replace(outputs=graph.outputs._replace(scores=None))
        library = load_c(riskmin.to_c(ours), c_compiler())
        (in_c,) = _seconds([functools.partial(run_c, library, "model", graph, [X])], 1)
        errors = (run()[1] - ours.decision_function(X) for run in runs[1:])
        times = f"{peer:.3f}", f"{double:.3f}", f"{peer / double:.1f}", f"{single:.3f}", f"{peer / single:.1f}"
        print_row(name, *times, f"{in_c:.2f}", *(f"{np.abs(error).max():.0e}" for error in errors))


def _speed_up(model: Any, small: Any, X: np.ndarray, turns: int) -> float:
    """A turn is ten calls, as one may take under a millisecond."""
    before, after = _seconds([lambda own=own: [own.predict(X) for _ in range(10)] for own in (model, small)], 2 * turns)
    return before / after


def compressed(data: Path, turns: int) -> None:
    columns = (
        "vectors",
        "kept",
        "score",
        "change, points",
        "predictions changed",
        "speed-up: test rows",
        "training rows",
        "time in fits",
        "distance",
    )
    print_header("A twentieth of the support vectors", "workload", *columns)
    for name in ("adult", "magic", "flights", "covertype", "letter", "california"):
        workload = load(name, data)
        X, y, X_test, y_test = workload[:4]
        model = estimator("riskmin", workload).fit(X, y)
        n_vectors = len(model.support_) // 20
        compress = functools.partial(riskmin.compress, model, X, n_vectors)
        fit, compressing = _seconds([functools.partial(estimator("riskmin", workload).fit, X, y), compress], turns)
        small = compress()
        speed_ups = [_speed_up(model, small, rows, turns) for rows in (X_test, X)]
        score = model.score(X_test, y_test)
        changed = np.mean(model.predict(X_test) != small.predict(X_test))
        print_row(
            name,
            f"{len(model.support_):,}",
            f"{n_vectors:,}",
            f"{score:.4f}",
            f"{100 * (small.score(X_test, y_test) - score):+.2f}",
            "" if small.change_.predictions is None else f"{changed:.2%}",
            *(f"{speed_up:.1f}" for speed_up in speed_ups),
            f"{compressing / fit:.1f}",
            f"{small.distance_:.3g}",
        )


JOBS = {job.__name__: job for job in (exported, compressed)}


def report(jobs: list[str], data: Path, turns: int) -> None:
    for name in jobs:
        JOBS[name](data, turns)
