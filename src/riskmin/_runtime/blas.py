"""Holding the BLAS at one thread while riskmin's own threads run."""

import os
import threading
from typing import Any

from threadpoolctl import ThreadpoolController


class _SingleThreadedBlas:
    """A reference-counted limit. Separate limits that overlap would leave the process at one thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._controller: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                if self._controller is None:  # finding the libraries takes milliseconds
                    self._controller = ThreadpoolController().select(user_api="blas")
                self._limit = self._controller.limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            if self._holders == 1:
                self._limit.restore_original_limits()
            self._holders = max(self._holders - 1, 0)

    def after_fork(self) -> None:
        """The threads that held the limit do not exist in the child."""
        self._lock = threading.Lock()
        self._holders = min(self._holders, 1)
        self.__exit__()


single_threaded_blas = _SingleThreadedBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.after_fork)
