"""Translating Python functions to LLVM's IR, which is not yet optimised and suits any CPU.

Numba's public decorators would optimise each function for this CPU and emit its machine code, and then do so again
inside every caller up the chain. So this module drives Numba's pipeline through its private names.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import VarArg, unliteral
from numba.extending import lower_builtin, type_callable

from riskmin._runtime import jit
from riskmin._runtime.native.signatures import ArrayType, Signature, TupleType, Type

#: Numba's `CompileResult`.
Translation = Any

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    # Spelt out so that a caller's flags cannot leak in: infinities and NaN keep their meaning.
    "fastmath": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    # Array expressions are not used, and looking for them takes time.
    "no_rewrites": True,
    # Callers own all memory. Without reference counts, slices are free and the code needs no runtime of Numba's.
    "_nrt": False,
}
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64, type(None): types.none}

_registered: set[jit.Subroutine] = set()


class _UnfinishedLibrary(JITCodeLibrary):
    """A library that links its modules, and neither optimises them nor emits machine code."""

    def add_ir_module(self, module: Any) -> None:
        # Vectors that are spilled to an unaligned stack can cross cache lines, which slows a sweep by up to a fifth.
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("nounwind")  # llvmlite writes the alignment only beside another attribute.
                function.attributes.alignstack = 64
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def numba_type(declared: Type) -> Any:
    if isinstance(declared, ArrayType):
        layout: Any = "A" if declared.is_strided else "C"
        return types.Array(numba.from_dtype(declared.dtype), declared.ndim, layout, readonly=declared.is_read_only)
    if isinstance(declared, TupleType):
        return BaseTuple.from_types([numba_type(item) for item in declared.items], declared.kind)
    return _SCALARS[declared]


def translate_entry_point(function: Callable[..., Any], signature: Signature) -> Translation:
    for subroutine in list(jit.subroutines):
        if subroutine not in _registered:
            _register(subroutine)
            _registered.add(subroutine)
    return _translate(function, tuple(map(numba_type, signature.arguments.items)), False)


def link(module: Any, *translations: Translation) -> Any:
    """One module of LLVM's, with the code of `module` and all that the translations need."""
    library = _new_library(module.name)
    library.add_ir_module(module)
    for translation in translations:
        library.add_linking_library(translation.library)
    library.finalize()
    return library._final_module


def _new_library(name: str) -> _UnfinishedLibrary:
    return _UnfinishedLibrary(cpu_target.target_context.codegen(), name)


@functools.cache
def _translate(function: Callable[..., Any], argument_types: tuple[Any, ...], is_inlined: bool) -> Translation:
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"forceinline": is_inlined})
    flags.no_compile = True
    contexts = (cpu_target.typing_context, cpu_target.target_context)
    library = _new_library(function.__qualname__)
    return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, library=library)


def _register(subroutine: jit.Subroutine) -> None:
    """Teach Numba to call a subroutine, which is translated once for each set of argument types."""

    @functools.wraps(subroutine.source)  # Numba reads the parameters from it.
    def signature_for(*argument_types: Any) -> Any:
        return _translate(subroutine.source, tuple(map(unliteral, argument_types)), subroutine.is_inlined).signature

    def generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        translation = _translate(subroutine.source, tuple(signature.args), subroutine.is_inlined)
        context.active_code_library.add_linking_library(translation.library)
        return context.call_internal(builder, translation.fndesc, signature, values)

    type_callable(subroutine.callee)(lambda _: signature_for)
    lower_builtin(subroutine.callee, VarArg(types.Any))(generate_call)
