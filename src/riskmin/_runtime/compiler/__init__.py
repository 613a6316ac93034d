"""The compiler: from a Python function, through Numba's translation and LLVM's optimiser, to an object file.

It is imported only to build a wheel, or when no file has the code for a call.
"""

from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from riskmin._runtime.compiler import backend, frontend, intrinsics, wrapper  # noqa: F401
from riskmin._runtime.native.cpu import Level
from riskmin._runtime.native.signatures import Signature


def compile_entry_point(function: Callable[..., Any], signature: Signature, level: Level, *, nogil: bool) -> bytes:
    with global_compiler_lock:
        translation = frontend.translate_entry_point(function, signature)
        module = frontend.link(wrapper.generate(translation, signature, nogil=nogil), translation)
        return backend.emit(module, level)
