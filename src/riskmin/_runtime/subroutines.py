"""Functions that only compiled code calls, which are translated to LLVM's code and left for their caller to finish.

Numba's `register_jitable` would optimise each one and emit its machine code, and then do so again inside every caller
up the chain. That takes two thirds of the time to compile a solver that is several calls deep.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.types.misc import VarArg, unliteral
from numba.extending import lower_builtin, type_callable


class _UnfinishedLibrary(JITCodeLibrary):
    """A library that is only ever linked into others."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def register_subroutine(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call a Python function. It is compiled with Numba's `options`, once for each set of types."""

    @functools.cache
    def compiled(argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"nopython": True, "no_cpython_wrapper": True})
        flags.no_compile = True
        context = cpu_target.target_context
        library = _UnfinishedLibrary(context.codegen(), function.__qualname__)
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, argument_types, None, flags, {}, library=library
        )

    @functools.wraps(function)  # Numba reads the parameters from it.
    def signature_for(*argument_types: Any) -> Any:
        return compiled(tuple(map(unliteral, argument_types))).signature

    def generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(tuple(signature.args))
        context.active_code_library.add_linking_library(result.library)
        return context.call_internal(builder, result.fndesc, signature, values)

    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, VarArg(types.Any))(generate_call)
