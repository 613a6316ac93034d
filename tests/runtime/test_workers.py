"""The pool of threads: its size, its shared memory and its ending."""

import os
import threading
import time

import pytest

from riskmin._runtime import cores
from riskmin._runtime.cores import thread_count
from riskmin._runtime.workers import Workers, in_bands


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "550000 100000\n"}, 6),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "600000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 6),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({}, 16),
    ],
)
def test_thread_counts(files, expected, monkeypatch, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert [thread_count(n) for n in (None, -1, -2, -99, 9)] == [expected, expected, expected - 1, 1, 9]
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "3")
    assert thread_count(None) == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert thread_count(None) == 2


def test_reservations_share_the_memory():
    inside = []
    occupancies = []

    def task(item):
        with workers.reserve(60):
            inside.append(item)
            workers.share(lambda _: occupancies.append(len(inside)), range(50))
            inside.remove(item)
        return item

    with Workers(4, memory=100) as workers:
        assert workers.map(task, range(30)) == list(range(30))
    assert set(occupancies) == {1}


def test_ctrl_c_while_a_thread_starts_does_not_leave_it_running(monkeypatch):
    start = threading.Thread.start
    running = threading.Event()
    started = []

    def start_then_interrupt(thread):
        start(thread)
        started.append(thread)
        running.wait()
        raise KeyboardInterrupt

    def task(_):
        running.set()
        time.sleep(0.1)

    monkeypatch.setattr(threading.Thread, "start", start_then_interrupt)
    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.map(task, [1, 2])
    assert [thread.is_alive() for thread in started] == [False]


def test_a_thread_that_waits_for_memory_lends_its_core():
    barrier = threading.Barrier(2, timeout=20)
    holding = threading.Event()

    def task(is_first):
        assert is_first or holding.wait(20)
        with workers.reserve(80):
            holding.set()
            while is_first and workers.available < 2:
                threading.Event().wait(0.001)
            if is_first:
                workers.share(lambda _: barrier.wait(), range(2))
        return is_first

    with Workers(2, memory=100) as workers:
        assert workers.map(task, [True, False]) == [True, False]


def test_reservations_that_all_outgrow_the_memory_end_and_only_the_oldest_overdraws():
    barrier = threading.Barrier(4, timeout=20)
    held = {}
    totals = []

    def task(item):
        with workers.reserve(20):
            held[item] = 20
            if item < 4:
                barrier.wait()
            for n_bytes in range(30, 101, 10):
                workers.extend_reservation(n_bytes)
                held[item] = n_bytes
                totals.append(sum(sorted(held.copy().values())[:-1]))
            del held[item]
        return item

    with Workers(4, memory=100) as workers:
        assert workers.map(task, range(12)) == list(range(12))
    assert max(totals) <= 100


def test_bands_cover_the_rows_in_order_whatever_the_threads():
    barrier = threading.Barrier(2, timeout=20)

    def in_two_threads(band):
        barrier.wait()
        return band

    alone = in_bands(lambda band: band, 1000, 2000)
    with Workers(2):
        assert in_bands(in_two_threads, 1000, 2000) == alone
    assert [row for band in alone for row in range(1000)[band]] == list(range(1000))
