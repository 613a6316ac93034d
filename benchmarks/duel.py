"""One job, timed for riskmin and for a peer."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

from benchmarks.contestants import print_row

Run = Callable[[], Any]


def duel(job: str, peer: str, ours: Run, theirs: Run, objective: Callable[[Any], float], turns: int) -> float:
    """Time both in interleaved turns. Quick jobs get more turns, and a peer that takes over 5 s only one.

    Print a row, and return the ratio.
    """
    ours()
    times: dict[Run, list[float]] = {ours: [], theirs: []}
    results = {}
    while len(times[ours]) < turns or (len(times[ours]) < 15 and sum(times[ours] + times[theirs]) < 3):
        for run, taken in times.items():
            if run is ours or not taken or taken[0] < 5:
                time.sleep(0.2)  # a BLAS's threads spin for a while after their work, and would slow the next turn
                start = time.perf_counter()
                results[run] = run()
                taken.append(time.perf_counter() - start)
    mine, others = median(times[ours]), median(times[theirs])
    excess = objective(results[ours]) / objective(results[theirs]) - 1
    print_row(job, peer, f"{mine:.3f}", f"{others:.3f}", f"{others / mine:.1f}", f"{excess:+.0e}")
    return others / mine
