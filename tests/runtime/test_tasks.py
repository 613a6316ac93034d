"""Parallel entry points, and the helpers that poll for their tasks."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from riskmin._runtime.jit import jit
from riskmin._runtime.tasks import SINGLE_TASK, ParallelTask, atomic_add, atomic_load, own_range, pause
from riskmin._runtime.types import Indices
from riskmin._runtime.workers import Workers

LONG_NS = 1e9


@jit
def count_visits(task: ParallelTask, multiple: int, visits: Indices) -> None:
    start, stop = own_range(task, len(visits), multiple)
    for i in range(start, stop):
        atomic_add(visits, i, 1)


@jit
def meet(task: ParallelTask, n_arrived: Indices, threads: Indices) -> None:
    """Hold each task until all have started, which takes as many threads. It gives up within a second."""
    threads[task.number] = task.thread
    atomic_add(n_arrived, 0, 1)
    for _ in range(10**7):
        if atomic_load(n_arrived, 0) == task.n_tasks:
            return
        pause()


@jit
def fail_in_last(task: ParallelTask, visits: Indices) -> None:
    for i in range(task.number, task.number + 1, task.n_tasks - 1 - task.number):  # A step of 0 is an error.
        visits[i] += 1


@given(st.integers(1, 9), st.integers(0, 500), st.integers(1, 40), st.integers(1, 70))
def test_the_tasks_cover_a_range_once(n_threads, length, multiple, max_tasks):
    visits = np.zeros(length, np.intp)
    with Workers(n_threads) as workers:
        for _ in range(20):
            count_visits(workers.tasks(LONG_NS, max_tasks), multiple, visits)
    assert_array_equal(visits, 20)


def test_tasks_run_at_once_and_each_thread_has_its_own_number():
    def threads_of_a_call():
        threads = np.full(4, -1)
        meet(workers.tasks(LONG_NS, 4), np.zeros(1, np.intp), threads)
        return sorted(threads)

    with Workers(4) as workers:  # The helpers leave if the call is late, as it is when it must be compiled.
        assert any(threads_of_a_call() == [0, 1, 2, 3] for _ in range(50))


def test_little_work_starts_no_thread():
    before = threading.active_count()
    with Workers(8) as workers:
        assert workers.tasks(1e4, 100) is SINGLE_TASK
        assert threading.active_count() == before


def test_no_helper_outlives_its_pool():
    before = set(threading.enumerate())
    with Workers(8) as workers:
        count_visits(workers.tasks(LONG_NS, 64), 1, np.zeros(64, np.intp))
    assert set(threading.enumerate()) <= before


def test_an_error_in_one_task_reaches_the_caller_and_the_next_call_works():
    visits = np.zeros(12, np.intp)
    with Workers(3) as workers:
        with pytest.raises(RuntimeError, match="fail_in_last raised an exception"):
            fail_in_last(workers.tasks(LONG_NS, 12), visits)
        assert_array_equal(visits, [1] * 11 + [0])
        count_visits(workers.tasks(LONG_NS, 12), 1, visits)
    assert_array_equal(visits, [2] * 11 + [1])


def test_problems_that_run_side_by_side_each_get_their_own_helpers():
    def visit(length):
        visits = np.zeros(length, np.intp)
        for _ in range(200):
            count_visits(workers.tasks(LONG_NS, 16), 1, visits)
        return set(visits)

    with Workers(8) as workers:
        assert workers.map(visit, [100, 1000, 10_000]) == [{200}] * 3
