"""The one way in which riskmin compiles a function, and the policy for caching the result."""

import contextlib
import functools
import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from riskmin._typing import Array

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


def jit(function: Function) -> Function:
    """Compile `function` for calls from Python. It releases the GIL and cannot allocate arrays."""
    return _cached(function, _OPTIONS)


def brief(function: Function) -> Function:
    """A `jit` that keeps the GIL, for one pass over a vector. Getting it back from another thread would take longer."""
    return _cached(function, _OPTIONS | {"nogil": False})


def _cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(**options)(function)
    dispatcher.compile = _without_collection(dispatcher.compile)
    # With no writable folder, each process compiles for itself.
    with contextlib.suppress(RuntimeError, OSError):
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile `function` for calls from compiled code only; it is cached as part of its callers."""
    # Unlike `njit`, this does not compile a second copy for each constant argument.
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A `helper` for an inner loop. A call would push seven words for each array."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def read_only(array: Array) -> Array:
    """A read-only view. Numba compiles once for each flag, so users' arrays all enter with this one."""
    view = array.view()
    view.flags.writeable = False
    return view


def _without_collection(compile: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The compiler makes so many objects that the garbage collector would take a fifth of its time."""

    def paused(signature: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return compile(signature)
        finally:
            if was_enabled:
                gc.enable()

    return paused


class _Cache(FunctionCache):
    """A cache that expires when any compiled module changes, and whose faults only cost time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba would watch only the function's own file, and miss a change in a callee.
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first load its whole compiler, which takes longer than all the cached code does.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


class _LabelledFiles(IndexDataCacheFile):
    """Files of code that say what they were compiled from, and for which types.

    Numba writes its index before the file that it names. A full disk, or another process that is compiling too, can
    leave an index that points to the wrong code.
    """

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (self._label(key), code))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[1] if entry and entry[0] == self._label(key) else None

    def _label(self, key: Any) -> tuple[Any, ...]:
        return numba.__version__, _source_digest(), key


@functools.cache
def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = b"@jit", b"@brief", b"@helper", b"@inlined", b"@intrinsic"
    compiled = (text for text in sources if any(mark in text for mark in marks))
    return hashlib.sha256(b"".join(compiled)).hexdigest()
