"""The deadline and the progress bar of one fit."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from riskmin._runtime.stopwatch import compiling

_lock = threading.RLock()
_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


class Monitor:
    """One problem's view of the fit: whether time is up, and where to report progress."""

    def __init__(self, deadline: float = math.inf, advance: Callable[[float], None] | None = None) -> None:
        self.deadline = deadline
        self._advance = advance
        self._done = 0.0

    def part(self, share: float) -> "Monitor":
        """The monitor of a problem that makes up this share of the work."""
        if self._advance is None:
            return self
        return Monitor(self.deadline, lambda step: self._report_more(share * step))

    def _report_more(self, step: float) -> None:
        with _lock:  # Parts report from several threads.
            self.report(min(self._done + step, 1.0))

    @property
    def is_shown(self) -> bool:
        """Whether progress goes to a bar."""
        return self._advance is not None

    @property
    def has_deadline(self) -> bool:
        return self.deadline < math.inf

    @property
    def expired(self) -> bool:
        return self.has_deadline and _now() >= self.deadline

    @property
    def seconds_left(self) -> float:
        return self.deadline - _now()

    def silent(self) -> "Monitor":
        """A monitor with the same deadline, for preliminary work that should not move the bar."""
        return Monitor(self.deadline)

    def report(self, done: float) -> None:
        """Report the share of the problem that is done, from 0 to 1. The bar never moves back."""
        if self._advance is not None and done > self._done:
            self._advance(done - self._done)
            self._done = done

    def report_error(self, error: float, goal: float) -> None:
        """Report progress as the share of the digits gained, for a relative error that falls from about 1 to `goal`."""
        if 0 < error < 1 and 0 < goal < 1:
            self.report(min(math.log(error) / math.log(goal), 0.99))


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else _now() + seconds


def _now() -> float:
    """The time on a clock that stands still while code is being compiled."""
    return time.monotonic() - compiling.seconds()


@contextlib.contextmanager
def reporting_to(advance: Callable[[float], None] | None) -> Iterator[None]:
    """Have this thread's fits advance the caller's own bar."""
    token = _listener.set(advance)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def progress_bar(title: str, *, show: bool) -> Iterator[Callable[[float], None] | None]:
    """Draw a bar on standard error, if `show`, and yield the function that advances it by a share."""
    advance = _listener.get()
    if advance is not None:
        with reporting_to(None):  # the fits inside this one have no bar
            yield advance
        return
    if not show:
        yield None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(title, total=1 - 1e-9)
        yield lambda amount: bar.advance(task, amount)
