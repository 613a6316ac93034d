"""Polars' threads do not survive a fork, and a child that asks for them waits for ever."""

import functools
import multiprocessing
import os
import threading

import polars as pl

_FIRST_PROCESS = os.getpid()
# Seconds, for a query that takes a thousandth of one.
_PATIENCE = 5.0


def refuse_dead_polars() -> None:
    may_be_forked = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process() is not None
    if may_be_forked and not _answers(os.getpid()):
        raise RuntimeError(
            "Table models use Polars, which cannot work in a process that was forked after its parent had used it. "
            'Start processes with multiprocessing.get_context("spawn"), "forkserver" or joblib, or fork first.'
        )


@functools.cache
def _answers(process: int) -> bool:
    probe = threading.Thread(target=lambda: pl.DataFrame({"x": [0, 1]}).filter(pl.Series([True, False])), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
