"""The default table models against CatBoost and LightGBM: held-out loss, time, memory and the speed of predicting."""

import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contestants import print_header, print_row
from benchmarks.memory import process_status
from benchmarks.table_tasks import CONTESTANTS, TABLES, for_riskmin, load

SIZES = {"At most 2,500 training rows": 2500, "All rows": None}


class Measurement(NamedTuple):
    """A held-out loss, and the seconds to fit and to predict one row."""

    loss: float
    fit: float
    one_row: float


#: For each size, table and contestant, the mean over the seeds of its measurements divided by CatBoost's.
Ratios = dict[str, dict[str, dict[str, Measurement]]]


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@functools.cache
def _measure(who: str, name: str, data: Path, n_rows: int, seed: int) -> Measurement:
    model, task = CONTESTANTS[who](load(name, data, n_rows, seed))
    time.sleep(0.2)  # The last contestant's threads spin for a while.
    fit = _seconds(lambda: model.fit(task.X, task.y))
    rows = [task.X_test.iloc[[row]] for row in range(3 if who == "LightGBM" else 41)]
    with warnings.catch_warnings(action="ignore"):  # Held-out rows may have unseen categories.
        one_row = median(_seconds(functools.partial(task.outputs, model, row)) for row in rows)
        return Measurement(task.loss(model), fit, one_row)


def report(data: Path, n_seeds: int) -> Ratios:
    for who in CONTESTANTS:
        _measure(who, "hpc", data, 300, 0)
    ratios: Ratios = {}
    for size, max_rows in SIZES.items():
        columns = ["loss", "LightGBM's loss", "time", "LightGBM's time", "one row"]
        print_header(f"{size}, over CatBoost's", "table", "rows x columns", "CatBoost's loss", "its seconds", *columns)
        ratios[size] = {}
        for name in TABLES:
            n_rows, n_columns = load(name, data, max_rows, 0).X.shape
            found = np.array(
                [[_measure(who, name, data, n_rows, seed) for who in CONTESTANTS] for seed in range(n_seeds)]
            )
            ours, _, lightgbm = means = [Measurement(*own) for own in (found / found[:, 1:2]).mean(axis=0)]
            ratios[size][name] = dict(zip(CONTESTANTS, means, strict=True))
            catboost = Measurement(*found[:, 1].mean(axis=0))
            cells = (f"{ratio:.2f}" for ratio in (ours.fit, lightgbm.fit, ours.one_row))
            losses = (f"{catboost.loss:.4g}", f"{catboost.fit:.1f}", f"{ours.loss:.3f}", f"{lightgbm.loss:.3f}")
            print_row(name, f"{n_rows:,} x {n_columns}", *losses, *cells)
    _summarise(ratios)
    return ratios


def _summarise(ratios: Ratios) -> None:
    print_header("Over CatBoost's", "rows", "model", "loss: geometric mean", "median", "worst", "wins", "time")
    for size, tables in ratios.items():
        for who in ("riskmin", "LightGBM"):
            losses = [own[who].loss for own in tables.values()]
            figures = (f"{summary(losses):.3f}" for summary in (geometric_mean, median, max))
            slowness = geometric_mean(own[who].fit for own in tables.values())
            print_row(size, who, *figures, str(sum(loss < 1 for loss in losses)), f"{slowness:.2f}")


def _measure_scale(name: str, data: Path, n_rows: int | None) -> tuple[str, ...]:
    model, task = for_riskmin(load(name, data, n_rows, 0))
    model.fit(task.X[:300], task.y[:300])
    fit = _seconds(lambda: model.fit(task.X, task.y))
    queries = task.X_test.sample(10_000, replace=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        predict = _seconds(lambda: task.outputs(model, queries))
    megabytes = process_status("VmHWM")
    return f"{len(task.y):,}", f"{fit:.1f}", f"{predict:.2f}", f"{predict / fit:.3f}", f"{megabytes:,.0f}"


def report_scale(data: Path) -> None:
    """Each fit has a process of its own, whose whole peak is measured. It needs Linux."""
    print_header("Large tables", "table", "rows", "fit, seconds", "predict 10,000 rows", "over the fit", "peak MB")
    large = ["magic", "letter", "california", "adult", "diamonds", "covertype"]
    for name, n_rows in [*dict.fromkeys(large).items(), ("flights", 32_000), ("flights", 320_000)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print_row(name, *process.submit(_measure_scale, name, data, n_rows).result())
