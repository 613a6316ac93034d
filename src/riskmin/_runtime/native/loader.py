"""Linking an object file into this process, as a built-in function of Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding as llvm

from riskmin._runtime.native.cpu import TRIPLE
from riskmin._runtime.native.signatures import ArrayType, Signature, TupleType, parts

#: The one symbol that an object file exports.
ENTRY_SYMBOL = "riskmin_entry"
_METH_VARARGS = 1


class _MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def constants(signature: Signature) -> tuple[Any, ...]:
    """The Python objects that the code of a signature needs. They are its `self`, in which it finds them by index."""
    dtypes = [part.dtype for part in parts(signature.arguments) if isinstance(part, ArrayType)]
    result_kinds = [part.kind for part in parts(signature.result) if isinstance(part, TupleType)]
    return None, NotImplemented, RuntimeError, np.ndarray, *dict.fromkeys([*dtypes, *result_kinds])


def load(code: bytes, name: str, signature: Signature) -> Callable[..., Any]:
    """A function that runs the code, or returns `NotImplemented` if its arguments do not have the signature's types."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(jit=True)
    # An engine must start with a module. Left there, even an empty one would take a millisecond to compile.
    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, machine)
    engine.remove_module(empty)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    definition = _MethodDefinition(name.encode(), engine.get_function_address(ENTRY_SYMBOL), _METH_VARARGS, None)
    # Neither is ever freed, as a daemon thread may be running the code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, definition)))
    return _new_builtin(ctypes.addressof(definition), constants(signature), None)
