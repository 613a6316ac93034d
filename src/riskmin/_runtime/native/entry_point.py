"""A compiled function that Python calls, with the machine code for each of its signatures."""

import functools
import importlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from riskmin._runtime.garbage import collector_paused
from riskmin._runtime.native import cpu, loader
from riskmin._runtime.native.signatures import Signature, accepts, conformed, declared_signatures
from riskmin._runtime.native.sources import is_unchanged, source_digest
from riskmin._runtime.native.store import CodeFile
from riskmin._runtime.stopwatch import compiling

# One thread at a time loads or compiles. A fork waits for it, so that the child inherits no lock that is held.
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

#: Those that the modules imported so far define, by name.
entry_points: dict[str, "EntryPoint"] = {}


class EntryPoint:
    """A function whose code is loaded a signature at a time, on first use, and compiled if no file has it."""

    def __init__(self, function: Callable[..., Any], *, nogil: bool, uses_vnni: bool) -> None:
        self.function = function
        self.nogil = nogil
        self.uses_vnni = uses_vnni
        self.name = f"{function.__module__}.{function.__qualname__}"
        #: The built-in functions that have been loaded. Each returns `NotImplemented` for another's arguments.
        self.loaded: tuple[Callable[..., Any], ...] = ()
        self._by_signature: dict[Signature, Callable[..., Any]] = {}
        # A module that is reloaded after an edit no longer has the source that the digest describes.
        is_edited = self.name in entry_points and not is_unchanged(function.__module__)
        self._source_digest = None if is_edited else source_digest(function.__module__)
        entry_points[self.name] = self

    @functools.cached_property
    def signatures(self) -> list[Signature]:
        return declared_signatures(self.function)

    def file(self, signature: Signature, level: cpu.Level) -> CodeFile | None:
        """The file for a signature's code. Without the source there is none, as it could not be told to be stale."""
        if self._source_digest is None:
            return None
        return CodeFile.of(f"{self.name}.{self.signatures.index(signature)}", self._source_digest, level)

    def code(self, signature: Signature, level: cpu.Level) -> bytes:
        """The object file for a level that has the register width of this process."""
        file = self.file(signature, level)
        code = file.read() if file else None
        if code is None:
            code = self._compile(signature, level)
            if file and is_unchanged(self.function.__module__):
                file.cache(code)
        return code

    def call_slowly(self, arguments: tuple[Any, ...]) -> Any:
        """Make a call that none of the `loaded` functions takes. An input that is not as declared is copied."""
        signature = next((each for each in self.signatures if accepts(each.arguments, arguments)), None)
        if signature is None:
            raise TypeError(f"The arguments of {self.name} do not have the types that its annotations declare.")
        copies: list[tuple[Any, Any]] = []
        result = self._builtin(signature)(*conformed(signature.arguments, arguments, copies))
        if result is NotImplemented:
            raise OverflowError(f"An integer argument of {self.name} does not fit in 64 bits.")
        if any(original.astype(copy.dtype).tobytes() != copy.tobytes() for original, copy in copies):
            raise ValueError(f"An output of {self.name} is read-only, or does not have the declared dtype or layout.")
        return result

    def _builtin(self, signature: Signature) -> Callable[..., Any]:
        if signature not in self._by_signature:
            with compiling.running(), _lock:
                if signature not in self._by_signature:
                    level = cpu.level.with_vnni() if self.uses_vnni else cpu.level
                    builtin = loader.load(self.code(signature, level), self.name, signature)
                    self._by_signature[signature] = builtin
                    self.loaded = (*self.loaded, builtin)
        return self._by_signature[signature]

    def _compile(self, signature: Signature, level: cpu.Level) -> bytes:
        with collector_paused():
            return _compiler().compile_entry_point(self.function, signature, level, nogil=self.nogil)


@functools.cache
def _compiler() -> Any:
    """Import the compiler in another thread. Ctrl-C in this one would leave Numba half imported for good."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(importlib.import_module, "riskmin._runtime.compiler").result()
