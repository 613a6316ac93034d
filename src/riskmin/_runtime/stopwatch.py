"""The time that this process has spent compiling, which does not count against a time limit."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator


class Stopwatch:
    """A clock that runs while at least one thread is inside `running`."""

    def __init__(self) -> None:
        self._total = 0.0
        self._since = 0.0
        self.forget_threads()

    def forget_threads(self) -> None:
        """Forget the threads that were compiling, which do not exist in the child of a fork."""
        self._lock = threading.Lock()
        self._n_running = 0

    def seconds(self) -> float:
        with self._lock:
            if self._n_running == 0:
                return self._total
            return self._total + (time.monotonic() - self._since)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            if self._n_running == 0:
                self._since = time.monotonic()
            self._n_running += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_running -= 1
                if self._n_running == 0:
                    self._total += time.monotonic() - self._since


#: It runs while any thread is compiling or loading machine code.
compiling = Stopwatch()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=compiling.forget_threads)
