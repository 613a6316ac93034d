"""The threads and the working memory of one fit or prediction."""

import _thread as raw_threads
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Self, TypeVar

import numpy as np

from riskmin._runtime.blas import limit_this_thread
from riskmin._runtime.tasks import SINGLE_TASK, ParallelTask
from riskmin._runtime.team import Team

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(Exception):
    """The exception that unwinds a worker after Ctrl-C, or after an error in another thread."""


# The entries of a band of rows, which take about half a millisecond to read.
_BAND_ENTRIES = 2**19

_thread = threading.local()


def checkpoint() -> None:
    """Call the `checkpoint` of the pool that owns this thread. The main thread has none, and needs none."""
    workers = getattr(_thread, "workers", None)
    if workers is not None:
        workers.checkpoint()


def in_bands(task: Callable[[slice], Result], n_rows: int, row_size: int) -> list[Result]:
    """Return `task(band)` for runs of rows of so many entries, from the idle threads of the pool that is in use.

    It is for passes over the data in code that is given no pool. The runs do not depend on the threads.
    """
    height = max(_BAND_ENTRIES // max(row_size, 1), 1)
    if n_rows <= height:
        return [task(slice(0, n_rows))]
    workers = getattr(_thread, "in_use", None) or Workers()
    results = {}

    def run(top: int) -> None:
        results[top] = task(slice(top, min(top + height, n_rows)))

    workers.share(run, range(0, n_rows, height))
    return [results[top] for top in sorted(results)]


def _consume(queue: deque[Item]) -> Iterator[Item]:
    """Yield items from a queue that other threads are also emptying."""
    while True:
        try:
            item = queue.popleft()
        except IndexError:
            return
        yield item


def _wait_for(futures: list[Future[Result]]) -> list[Result]:
    """Wait for the futures, and raise the first error as soon as it occurs."""
    pending = set(futures)
    while pending:  # on Windows, only a wait with a timeout lets Ctrl-C in
        checkpoint()
        done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()
    return [future.result() for future in futures]


class Workers:
    """A pool that lives for one call, so that forks and concurrent fits share nothing.

    `map` spreads whole problems over the threads. `share` and `tasks` spread one problem over the threads that `map`
    leaves idle: the first in Python, and the second in compiled code, at a hundredth of the cost.
    A pool that is made in another's thread stops when that one does.
    """

    def __init__(self, threads: int = 1, memory: float = 200e6, device: str = "cpu") -> None:
        self.threads = threads
        self.memory = memory
        #: Where kernel values are to be computed.
        self.device = device
        self._pool: ThreadPoolExecutor | None = None
        self._name = f"riskmin-{id(self):x}"
        self._outer: Workers | None = getattr(_thread, "workers", None)
        self._n_busy = 1
        self._teams: dict[int, Team] = {}
        # A lock for each helper outside the pool, which it releases as it ends.
        self._helper_locks: list[threading.Lock] = []
        # The bytes that each thread has reserved, the oldest first, and the number of threads that wait for more.
        self._reserved: dict[int, int] = {}
        self._n_extending = 0
        self._changed = threading.Condition()
        #: One flag, which compiled code can poll.
        self.cancelled = np.zeros(1, np.bool_)

    def __enter__(self) -> Self:
        self._last_in_use = getattr(_thread, "in_use", None)
        _thread.in_use = self
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.in_use = self._last_in_use
        self.cancelled[0] = True
        for team in list(self._teams.values()):
            team.dismiss()
        while self._helper_locks:
            self._helper_locks.pop().acquire(timeout=1)  # Ctrl-C may have come before its thread was started.
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
            # The pool does not know of a thread if Ctrl-C came while it was starting it.
            for thread in threading.enumerate():
                if thread.name.startswith(f"{self._name}_") and thread.is_alive():
                    thread.join()

    @property
    def available(self) -> int:
        """The threads that `share` would use now: this one, and its part of the idle ones."""
        return -(-self.threads // max(self._n_busy, 1))

    def checkpoint(self) -> None:
        """Raise `Cancelled` if the work has been stopped. Call it between bounded pieces of work."""
        if self.cancelled[0]:
            raise Cancelled
        if self._outer is not None:
            self._outer.checkpoint()

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], max_threads: int | None = None
    ) -> list[Result]:
        """Return `task(item)` for each item, started in order. Tasks may call `share`, but not `map`."""
        if self.threads == 1 or len(items) < 2:
            return [task(item) for item in items]

        queue = deque(enumerate(items))
        results = {}

        def drain() -> None:
            try:
                for index, item in _consume(queue):
                    self.checkpoint()
                    results[index] = task(item)
            finally:
                self._dismiss_team()
                with self._changed:
                    self._n_busy -= 1

        self._dismiss_team()
        self._n_busy = min(self.threads, len(items), max_threads or self.threads)
        _wait_for([self._submit(drain) for _ in range(self._n_busy)])
        self._n_busy = 1
        return [results[index] for index in range(len(items))]

    def run_interruptibly(self, task: Callable[[], Result]) -> Result:
        """Run `task` in another thread, so that this one can take Ctrl-C. Long compiled calls must poll `cancelled`."""
        return _wait_for([self._submit(task)])[0]

    def share(self, task: Callable[[Item], None], items: Sequence[Item]) -> None:
        """Run `task(item)` for each item, in any order, in this thread and in any idle ones."""
        queue = deque(items)

        def drain() -> None:
            self.checkpoint()
            for item in _consume(queue):
                task(item)
                self.checkpoint()

        n_helpers = min(self.available, len(items)) - 1
        if n_helpers > 0:
            self._dismiss_team()
        helpers = [self._submit(drain) for _ in range(n_helpers)]
        drain()
        for future in helpers:
            if not future.cancel():  # waiting for a helper that has not started could deadlock
                future.result()

    def tasks(self, work_ns: float, max_tasks: int) -> ParallelTask:
        """The first argument for a call of a parallel entry point, which would take one thread so long."""
        if self.available == 1:
            return SINGLE_TASK
        thread = threading.get_ident()
        if thread not in self._teams:
            self._teams[thread] = Team(self._start_helper)
        return self._teams[thread].tasks(work_ns, self.available, max_tasks)

    @contextlib.contextmanager
    def reserve(self, n_bytes: int) -> Iterator[None]:
        """Wait until `n_bytes` bytes fit in `memory` beside the other threads' reservations, and lend them the core."""
        thread = threading.get_ident()
        with self._changed:
            self._wait_until(lambda: not self._reserved or (not self._n_extending and self._has_room(n_bytes)))
            self._reserved[thread] = n_bytes
        try:
            self.checkpoint()
            yield
        finally:
            with self._changed:
                del self._reserved[thread]
                self._changed.notify_all()

    def extend_reservation(self, n_bytes: int) -> None:
        """Raise this thread's reservation to `n_bytes`. The oldest never waits, or all might wait for each other."""
        thread = threading.get_ident()
        with self._changed:
            n_missing = n_bytes - self._reserved[thread]
            if n_missing <= 0:
                return
            self._n_extending += 1
            try:
                self._wait_until(lambda: next(iter(self._reserved)) == thread or self._has_room(n_missing))
            finally:
                self._n_extending -= 1
                self._changed.notify_all()
            self._reserved[thread] = n_bytes

    def _dismiss_team(self) -> None:
        if team := self._teams.get(threading.get_ident()):
            team.dismiss()

    def _has_room(self, n_bytes: int) -> bool:
        return sum(self._reserved.values()) + n_bytes <= self.memory

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        self._n_busy -= 1
        self._changed.wait_for(condition)
        self._n_busy += 1

    def _start_helper(self, serve: Callable[[], None]) -> None:
        """Starting a pool waits for its thread to run, which takes as long as a small prediction. This does not."""
        if self._pool is not None:
            self._submit(serve)
            return
        lock = threading.Lock()

        def run() -> None:
            try:
                limit_this_thread()
                serve()
            finally:
                lock.release()

        lock.acquire()
        self._helper_locks.append(lock)
        raw_threads.start_new_thread(run, ())

    def _submit(self, function: Callable[[], Result]) -> Future[Result]:
        if self._pool is None:
            # Beside each thread that waits for memory, there is one to use its core.
            self._pool = ThreadPoolExecutor(2 * self.threads - 1, self._name, initializer=self._start_thread)
        return self._pool.submit(function)

    def _start_thread(self) -> None:
        _thread.workers = _thread.in_use = self
        limit_this_thread()  # the limit ends with the thread
