"""The compiler: from a Python function, through Numba's translation and LLVM's optimiser, to an object file.

It is imported only to build a wheel, or when no file has the code for a call.
"""

from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from riskmin._runtime import tasks
from riskmin._runtime.compiler import backend, frontend, intrinsics, synchronisation, wrapper  # noqa: F401
from riskmin._runtime.native.cpu import Level
from riskmin._runtime.native.signatures import Signature, declared_signatures


def compile_entry_point(function: Callable[..., Any], signature: Signature, level: Level, *, nogil: bool) -> bytes:
    with global_compiler_lock:
        translation = frontend.translate_entry_point(function, signature)
        if runner_signature := _runner_signature(signature):
            runner = frontend.translate_entry_point(tasks.run_tasks, runner_signature)
            module = frontend.link(wrapper.generate_parallel(translation, runner, signature), translation, runner)
        else:
            module = frontend.link(wrapper.generate(translation, signature, nogil=nogil), translation)
        return backend.emit(module, level)


def _runner_signature(signature: Signature) -> Signature | None:
    """The signature of `run_tasks`, if the entry point is parallel."""
    (runner,) = declared_signatures(tasks.run_tasks)
    return runner if signature.arguments.items[:1] == runner.arguments.items[:1] else None
