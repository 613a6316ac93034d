"""The one way in which riskmin compiles a function, and the time that this takes."""

import contextlib
import functools
import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, overload

import numba

from riskmin._runtime.compile_cache import CompileCache
from riskmin._runtime.subroutines import register_subroutine
from riskmin._runtime.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Spelt out so that a caller's flags cannot leak in: infinities and NaN keep their meaning.
    "fastmath": False,
    # Neither C callbacks nor array expressions are used, and both add compile time.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    # Callers own all memory. Without reference counts, code compiles sooner and slices are free.
    "_nrt": False,
}


@overload
def jit(function: Function) -> Function: ...
@overload
def jit(*, nogil: bool) -> Callable[[Function], Function]: ...
def jit(function: Any = None, *, nogil: bool = True) -> Any:
    """Compile `function` for calls from Python. It cannot allocate arrays.

    It releases the GIL while it runs. Use `nogil=False` for a single pass over a vector, which takes less time than
    getting the GIL back from another thread would.
    """
    decorate = functools.partial(_compile_cached, options=_OPTIONS | {"nogil": nogil})
    return decorate if function is None else decorate(function)


def _compile_cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(**options)(function)
    dispatcher.compile = _compiling()(dispatcher.compile)
    # With no writable folder, each process compiles for itself.
    with contextlib.suppress(RuntimeError, OSError):
        dispatcher._cache = CompileCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile `function` for calls from compiled code only; it is cached as part of its callers."""
    register_subroutine(function, _OPTIONS)
    return function


def inlined(function: Function) -> Function:
    """Compile a `helper` that is always inlined, for an inner loop: a call pushes seven words for each array."""
    register_subroutine(function, _OPTIONS | {"forceinline": True})
    return function


def read_only(array: Array) -> Array:
    """A read-only view. Numba compiles once for each flag, so users' arrays all enter with this one."""
    view = array.view()
    view.flags.writeable = False
    return view


def compiling_seconds() -> float:
    """The wall-clock time so far during which any thread of this process was compiling or loading compiled code."""
    return _stopwatch.seconds()


class _Stopwatch:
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


_stopwatch = _Stopwatch()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stopwatch.forget_threads)


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Time the compiler, and pause the garbage collector, which would take a fifth of that time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with _stopwatch.running():
            yield
    finally:
        if was_enabled:
            gc.enable()
