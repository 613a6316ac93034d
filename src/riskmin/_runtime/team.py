"""The threads that help one thread with its calls of parallel entry points."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable

import numpy as np

from riskmin._runtime import tasks
from riskmin._runtime.tasks import SINGLE_TASK, ParallelTask

# The least work for which a call starts any helper.
_MIN_STARTING_NS = 4e5
# Helpers start one after another, each in about this time. So the best number of them grows as the root of the work.
_START_NS = 2e5
# The least work that repays a helper which is already polling.
_MIN_THREAD_NS = 2e4
# A thread gets up to so many tasks of at least this length, so that a slow one does not hold up the others.
_TASKS_PER_THREAD = 8
_TASK_NS = 2e5


class Team:
    """One thread's helpers, which `submit` starts. They poll between calls, and soon leave if none comes."""

    def __init__(self, submit: Callable[[Callable[[], None]], object]) -> None:
        self._submit = submit
        self._work_ns = 0.0
        self._open_board()

    def tasks(self, work_ns: float, max_threads: int, max_tasks: int) -> ParallelTask:
        """The first argument for a call that would take one thread so long."""
        self._work_ns += work_ns
        n_threads = min(max_threads, max_tasks, int(work_ns / _MIN_THREAD_NS))
        if work_ns < _MIN_STARTING_NS:
            n_threads = min(n_threads, 1 + len(self._helpers))
        else:
            n_threads = min(n_threads, max(int(math.sqrt(self._work_ns / _START_NS)), 2))
        if n_threads < 2:
            return SINGLE_TASK

        missing = [thread for thread in range(1, n_threads) if thread not in self._helpers]
        if missing:
            self._helpers.update(missing)
            self._submit(functools.partial(self._help, self._board, self._helpers, missing))
        tasks_per_thread = min(1 + int(work_ns / n_threads / _TASK_NS), _TASKS_PER_THREAD)
        return ParallelTask(self._board, n_threads, min(n_threads * tasks_per_thread, max_tasks))

    def dismiss(self) -> None:
        """Free the helpers' cores at once. A later call starts others."""
        if self._helpers:
            self._board[tasks.IS_DISMISSED] = 1
            self._open_board()

    def _open_board(self) -> None:
        self._board = np.zeros(tasks.BOARD_WORDS, np.intp)
        self._board[tasks.YIELD_FUNCTION] = _yield_function()
        # The numbers of the threads that serve this board, or are about to.
        self._helpers: set[int] = set()

    def _help(self, board: np.ndarray, helpers: set[int], threads: list[int]) -> None:
        """Serve as the first of these threads. The caller would be held up if it had to start the others itself."""
        thread, *others = threads
        try:
            for half in (others[::2], others[1::2]):
                if half and not board[tasks.IS_DISMISSED]:
                    self._submit(functools.partial(self._help, board, helpers, half))
            tasks.serve(board, thread)
        finally:
            helpers.discard(thread)


@functools.cache
def _yield_function() -> int:
    function = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
