"""The tasks of one call of a parallel entry point, and how threads that do not hold the GIL share them.

The calling thread posts a *job* on a *board*, which its helpers are polling. They all claim tasks from one counter, and
the caller returns once every helper has left the job. It never waits for a helper that has not joined, so a call is
right with any number of them. `team.py` starts the helpers.
"""

from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.jit import helper, jit, primitive
from riskmin._runtime.types import Indices

# The words of a board. Those that different threads write are on different cache lines.
# The open job's number times `_JOB_UNIT`, plus its number of threads. It is 0 between jobs.
_OPEN_JOB = 0
_N_JOBS = 1
_FUNCTION = 2
_ARGUMENTS = 3
_N_TASKS = 4
_HAS_FAILED = 5
#: If this is set, the helpers leave.
IS_DISMISSED = 6
#: The address of the system's function that offers the core to another thread.
YIELD_FUNCTION = 7
_NEXT_TASK = 24
_N_INSIDE = 40
BOARD_WORDS = 56

_JOB_UNIT = 2**20
# A thread that waits offers its core after so many polls, which take about a microsecond.
_POLLS_PER_YIELD = 32
# A helper leaves after so many polls with no job. They outlast what a solver does between two products.
_MAX_IDLE_POLLS = 100_000


class ParallelTask(NamedTuple):
    """The first argument of a parallel entry point. The caller gives the first three fields."""

    board: Indices
    n_threads: int
    n_tasks: int
    #: Which task this is, and which of the threads is running it.
    number: int = 0
    thread: int = 0


#: A call of one task, in the calling thread.
SINGLE_TASK = ParallelTask(np.empty(0, np.intp), n_threads=1, n_tasks=1)


@helper
def own_range(task: ParallelTask, length: int, multiple: int) -> tuple[int, int]:
    """A task's share of `range(length)`, which is cut at multiples of a number."""
    n_units = -(-length // multiple)
    start = multiple * (n_units * task.number // task.n_tasks)
    stop = multiple * (n_units * (task.number + 1) // task.n_tasks)
    return min(start, length), min(stop, length)


@helper
def run_tasks(task: ParallelTask, function: int, arguments: int) -> bool:
    """Run all the tasks of a call, and return whether any raised an exception. An entry point's wrapper calls this."""
    board = task.board
    if task.n_threads == 1:
        has_failed = False
        for number in range(task.n_tasks):
            has_failed |= call_task(function, arguments, number, 0)
        return has_failed

    board[_FUNCTION] = function
    board[_ARGUMENTS] = arguments
    board[_N_TASKS] = task.n_tasks
    board[_NEXT_TASK] = 0
    board[_HAS_FAILED] = 0
    board[_N_JOBS] += 1
    atomic_store(board, _OPEN_JOB, board[_N_JOBS] * _JOB_UNIT + task.n_threads)
    _claim_tasks(board, 0)
    atomic_store(board, _OPEN_JOB, 0)
    n_polls = 0
    while atomic_load(board, _N_INSIDE):
        n_polls += 1
        _wait(board, n_polls)
    return board[_HAS_FAILED] != 0


@jit
def serve(board: Indices, thread: int) -> None:
    """Help with each job that has room for this thread, until the board is dismissed or has long had no such job."""
    last_job = 0
    n_polls = 0
    while n_polls < _MAX_IDLE_POLLS and not atomic_load(board, IS_DISMISSED):
        job = atomic_load(board, _OPEN_JOB)
        if job == last_job or job % _JOB_UNIT <= thread:
            n_polls += 1
            _wait(board, n_polls)
            continue
        # The caller closes the job and then counts who is inside. So either it sees this thread, or this sees it close.
        atomic_add(board, _N_INSIDE, 1)
        if atomic_load(board, _OPEN_JOB) == job:
            _claim_tasks(board, thread)
        atomic_add(board, _N_INSIDE, -1)
        last_job = job
        n_polls = 0


@helper
def _claim_tasks(board: Indices, thread: int) -> None:
    while True:
        number = atomic_add(board, _NEXT_TASK, 1)
        if number >= board[_N_TASKS]:
            return
        if call_task(board[_FUNCTION], board[_ARGUMENTS], number, thread):
            atomic_store(board, _HAS_FAILED, 1)


@helper
def _wait(board: Indices, n_polls: int) -> None:
    if n_polls % _POLLS_PER_YIELD:
        pause()
    else:
        call_procedure(board[YIELD_FUNCTION])


# The code of these is generated in `compiler/synchronisation.py`. The atomic operations are sequentially consistent.


@primitive
def atomic_load(words: Indices, position: int) -> Any:
    """`words[position]`."""


@primitive
def atomic_store(words: Indices, position: int, value: int) -> None:
    """`words[position] = value`."""


@primitive
def atomic_add(words: Indices, position: int, value: int) -> Any:
    """Add to `words[position]`, and return its former value."""


@primitive
def pause() -> None:
    """Tell the CPU that this is a loop that waits, so that another thread on the same core may run faster."""


@primitive
def call_procedure(function: int) -> None:
    """Call the C function at this address, with no arguments."""


@primitive
def call_task(function: int, arguments: int, number: int, thread: int) -> Any:
    """Run one task, through the function that an entry point's wrapper has for that. Return whether it failed."""
