"""Times to fit and to predict, in interleaved turns."""

import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from benchmarks.contestants import estimator, print_header, print_row, rows_for, warm_up
from benchmarks.objective import dual_objective
from benchmarks.workloads import Workload, load

# A peer that takes this many seconds, and twice as long as another peer, is timed only once.
SLOW = 10.0


class Result(NamedTuple):
    fit: float
    predict: float
    model: Any


def race(workload: Workload, names: list[str], turns: int) -> dict[str, Result]:
    fits, predictions, models = defaultdict(list), defaultdict(list), {}
    for name in names:
        warm_up(name, workload)
    for turn in range(turns):
        for name in names:
            if turn and name != "riskmin" and fits[name][0] > max(SLOW, 2 * min(fits[peer][0] for peer in names[1:])):
                continue
            X, X_test = rows_for(name, workload.X), rows_for(name, workload.X_test)
            start = time.perf_counter()
            models[name] = estimator(name, workload).fit(X, workload.y)
            middle = time.perf_counter()
            models[name].predict(X_test)
            predictions[name].append(time.perf_counter() - middle)
            fits[name].append(middle - start)
    return {name: Result(median(fits[name]), median(predictions[name]), models[name]) for name in names}


def report(workloads: list[str], data: Path, peers: list[str], turns: int) -> dict[str, dict[str, float]]:
    """Returns each contestant's seconds to fit each workload."""
    names, ratios, table = ["riskmin", *peers], [], {}
    print_header("Fit, in seconds", "workload", *names, "fastest peer / riskmin", f"dual objective / {peers[0]}'s - 1")
    for name in workloads:
        workload = load(name, data)
        results = table[name] = race(workload, names, turns)
        ratios.append(min(results[peer].fit for peer in peers) / results["riskmin"].fit)
        ours, theirs = (dual_objective(results[who].model, workload) for who in names[:2])
        times = (f"{result.fit:.2f}" for result in results.values())
        print_row(name, *times, f"{ratios[-1]:.1f}", f"{ours / theirs - 1:+.0e}")
    print_row("geometric mean", *[""] * len(names), f"{geometric_mean(ratios):.1f}", "")

    rivals = [peer for peer in peers if peer != "intelex32"]  # it would be given other input
    print_header("Predict, in seconds", "workload", "riskmin", *rivals, *(f"{peer} / riskmin" for peer in rivals))
    gains = {
        name: [results[peer].predict / results["riskmin"].predict for peer in rivals] for name, results in table.items()
    }
    for name, results in table.items():
        times = (f"{results[who].predict:.3f}" for who in ["riskmin", *rivals])
        print_row(name, *times, *(f"{gain:.1f}" for gain in gains[name]))
    means = (f"{geometric_mean(column):.1f}" for column in zip(*gains.values(), strict=True))
    print_row("geometric mean", *[""] * (1 + len(rivals)), *means)
    return {name: {who: result.fit for who, result in results.items()} for name, results in table.items()}


def report_large(workloads: list[str], data: Path, peers: list[str]) -> dict[str, dict[str, float]]:
    """One turn, and without scikit-learn, which takes from many minutes to hours."""
    names, table = ["riskmin", *(peer for peer in peers if peer != "sklearn")], {}
    ratios = (f"{peer} / riskmin" for peer in names[1:])
    print_header("Large fits, in seconds", "workload", *names, *ratios, "dual objective / the peers' best - 1")
    for name in workloads:
        workload = load(name, data)
        results = race(workload, names, turns=1)
        ours, *theirs = (seconds := {who: result.fit for who, result in results.items()}).values()
        own, *others = (dual_objective(result.model, workload) for result in results.values())
        cells = (f"{figure:.1f}" for figure in (ours, *theirs, *(each / ours for each in theirs)))
        print_row(name, *cells, f"{own / max(others, default=own) - 1:+.0e}")
        table[name] = seconds
    return table
