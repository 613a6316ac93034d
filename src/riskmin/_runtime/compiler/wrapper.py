"""The code around an entry point that makes it a built-in function of Python.

It checks and unpacks the arguments, makes the call, and packs the result. If an argument does not have its declared
type, it returns `NotImplemented` before anything has run. It uses only Python's stable ABI and the public fields of a
NumPy array, so one wheel serves every version of Python.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from riskmin._runtime.compiler.frontend import Translation, numba_type
from riskmin._runtime.compiler.synchronisation import TASK_FUNCTION
from riskmin._runtime.native.loader import ENTRY_SYMBOL, constants
from riskmin._runtime.native.signatures import ArrayType, Signature, TupleType, Type
from riskmin._runtime.tasks import ParallelTask

_BIT = ir.IntType(1)
_INT = ir.IntType(32)
_INT64 = ir.IntType(64)
_LONG = ir.IntType(8 * ctypes.sizeof(ctypes.c_long))
_SIZE = ir.IntType(8 * ctypes.sizeof(ctypes.c_ssize_t))
_DOUBLE = ir.DoubleType()
_OBJECT = ir.IntType(8).as_pointer()

# This is NumPy's `PyArrayObject_fields`, as far as it is read.
_HEADER = ir.ArrayType(ir.IntType(8), object.__basicsize__)
_ARRAY = ir.LiteralStructType([_HEADER, _OBJECT, _INT, _SIZE.as_pointer(), _SIZE.as_pointer(), _OBJECT, _OBJECT, _INT])
_DATA, _NDIM, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(1, 8)
_C_CONTIGUOUS = 0x001
_ALIGNED = 0x100
_WRITEABLE = 0x400
_PY_EQ = 2


def generate(translation: Translation, signature: Signature, *, nogil: bool) -> ir.Module:
    """A module with the wrapper, which is a `PyCFunction` that takes its arguments as a tuple."""
    module = translation.target_context.create_module("wrapper")
    function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT]), ENTRY_SYMBOL)
    _BuiltinBuilder(function, translation, signature, nogil=nogil).build()
    return module


def generate_parallel(translation: Translation, runner: Translation, signature: Signature) -> ir.Module:
    """`generate`, for a parallel entry point. `runner` is the translation of `run_tasks`."""
    if signature.result is not type(None):
        raise TypeError(f"{translation.fndesc.qualname} is parallel, so it cannot return a value.")
    module = translation.target_context.create_module("wrapper")
    function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT]), ENTRY_SYMBOL)
    _ParallelBuiltinBuilder(function, translation, runner, signature).build()
    return module


def _call(builder: ir.IRBuilder, translation: Translation, arguments: list[Any]) -> tuple[Any, Any]:
    """Call a translated function. Return whether it raised an exception, and its result."""
    context = translation.target_context
    described = translation.fndesc
    callee = context.declare_function(builder.module, described)
    status, result = context.call_conv.call_function(
        builder, callee, described.restype, described.argtypes, arguments, attrs=("noinline",)
    )
    return status.is_error, result


class _BuiltinBuilder:
    def __init__(self, function: ir.Function, translation: Translation, signature: Signature, *, nogil: bool) -> None:
        self._nogil = nogil
        self._translation = translation
        self._signature = signature
        self._context = translation.target_context
        self._constants, self._arguments = function.args
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._mismatch = function.append_basic_block()

    def build(self) -> None:
        builder = self._builder
        arguments = self._unpack_items(self._signature.arguments, self._arguments)
        thread_state = self._api("PyEval_SaveThread", _OBJECT) if self._nogil else None
        has_failed, result = self._call_entry_point(arguments)
        if self._nogil:
            self._api("PyEval_RestoreThread", ir.VoidType(), thread_state)
        with builder.if_then(has_failed, likely=False):
            self._raise(f"The compiled function {self._translation.fndesc.qualname} raised an exception.")
        builder.ret(self._pack(self._signature.result, result, self._translation.signature.return_type))

        builder.position_at_end(self._mismatch)
        self._api("PyErr_Clear", ir.VoidType())
        builder.ret(self._new_reference(NotImplemented))

    def _call_entry_point(self, arguments: list[Any]) -> tuple[Any, Any]:
        return _call(self._builder, self._translation, arguments)

    def _unpack(self, declared: Type, value: Any) -> Any:
        if isinstance(declared, ArrayType):
            return self._unpack_array(declared, value)
        if isinstance(declared, TupleType):
            return self._context.make_tuple(self._builder, numba_type(declared), self._unpack_items(declared, value))
        if declared is float:
            scalar = self._api("PyFloat_AsDouble", _DOUBLE, value)
        elif declared is int:
            scalar = self._api("PyLong_AsLongLong", _INT64, value)
        else:
            scalar = self._builder.trunc(self._api("PyObject_IsTrue", _INT, value), _BIT)
        self._require_equal(self._api("PyErr_Occurred", _OBJECT), None)
        return scalar

    def _unpack_items(self, declared: TupleType, value: Any) -> list[Any]:
        self._require_equal(self._api("PyTuple_Size", _SIZE, value), len(declared.items))
        return [self._unpack(item, self._item(value, index)) for index, item in enumerate(declared.items)]

    def _unpack_array(self, declared: ArrayType, value: Any) -> Any:
        builder = self._builder
        self._require_equal(self._api("PyObject_IsInstance", _INT, value, self._constant(np.ndarray)), 1)
        structure = builder.bitcast(value, _ARRAY.as_pointer())

        def field(index: int) -> Any:
            return builder.load(builder.gep(structure, [_INT(0), _INT(index)]))

        def per_axis(index: int) -> list[Any]:
            return [builder.load(builder.gep(field(index), [_INT(axis)])) for axis in range(declared.ndim)]

        flags = _ALIGNED | (0 if declared.is_strided else _C_CONTIGUOUS) | (0 if declared.is_read_only else _WRITEABLE)
        self._require_equal(builder.and_(field(_FLAGS), _INT(flags)), flags)
        self._require_equal(field(_NDIM), declared.ndim)
        dtypes = (field(_DTYPE), self._constant(declared.dtype))
        self._require_equal(self._api("PyObject_RichCompareBool", _INT, *dtypes, _INT(_PY_EQ)), 1)

        array = self._context.make_array(numba_type(declared))(self._context, builder)
        data = builder.bitcast(field(_DATA), array.data.type)
        populate_array(array, data, per_axis(_SHAPE), per_axis(_STRIDES), declared.dtype.itemsize, meminfo=None)
        return array._getvalue()

    def _pack(self, declared: Type, value: Any, inferred: Any) -> Any:
        """A new reference to a result, for which Numba inferred a type that may be narrower than the declared one."""
        builder = self._builder
        if isinstance(declared, TupleType):
            pairs = enumerate(zip(declared.items, inferred, strict=True))
            items = [self._pack(item, builder.extract_value(value, index), own) for index, (item, own) in pairs]
            layout = self._string(f"({'N' * len(items)})")
            if declared.kind is tuple:
                return self._api("Py_BuildValue", _OBJECT, layout, varargs=items)
            return self._api("PyObject_CallFunction", _OBJECT, self._constant(declared.kind), layout, varargs=items)
        assert not isinstance(declared, ArrayType)
        if declared is type(None):
            return self._new_reference(None)
        scalar = self._context.cast(builder, value, inferred, numba_type(declared))
        if declared is bool:
            return self._api("PyBool_FromLong", _OBJECT, builder.zext(scalar, _LONG))
        return self._api("PyFloat_FromDouble" if declared is float else "PyLong_FromLongLong", _OBJECT, scalar)

    def _raise(self, message: str) -> None:
        self._api("PyErr_SetString", ir.VoidType(), self._constant(RuntimeError), self._string(message))
        self._builder.ret(_OBJECT(None))

    def _require_equal(self, value: Any, expected: int | None) -> None:
        matched = self._builder.append_basic_block()
        self._builder.cbranch(self._builder.icmp_signed("==", value, value.type(expected)), matched, self._mismatch)
        self._builder.position_at_end(matched)

    def _constant(self, wanted: object) -> Any:
        names = [repr(each) for each in constants(self._signature)]  # A dtype would compare equal to None.
        return self._item(self._constants, names.index(repr(wanted)))

    def _new_reference(self, constant: object) -> Any:
        value = self._constant(constant)
        self._api("Py_IncRef", ir.VoidType(), value)
        return value

    def _item(self, values: Any, index: int) -> Any:
        return self._api("PyTuple_GetItem", _OBJECT, values, _SIZE(index))

    def _string(self, text: str) -> Any:
        return self._context.insert_const_string(self._builder.module, text)

    def _api(self, name: str, result: ir.Type, *arguments: Any, varargs: list[Any] | None = None) -> Any:
        """Call a function of Python's C API."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments], var_arg=varargs is not None)
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, [*arguments, *(varargs or [])])


class _ParallelBuiltinBuilder(_BuiltinBuilder):
    """It leaves the arguments on the stack, and hands `run_tasks` a function that runs one task on them."""

    def __init__(
        self, function: ir.Function, translation: Translation, runner: Translation, signature: Signature
    ) -> None:
        super().__init__(function, translation, signature, nogil=True)
        self._runner = runner

    def _call_entry_point(self, arguments: list[Any]) -> tuple[Any, Any]:
        builder = self._builder
        stored = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments))
        addresses = [builder.ptrtoint(each, _INT64) for each in (self._task_function(stored.type), stored)]
        _, has_failed = _call(builder, self._runner, [arguments[0], *addresses])
        return has_failed, None

    def _task_function(self, arguments_pointer: ir.Type) -> ir.Function:
        function = ir.Function(self._builder.module, TASK_FUNCTION, "riskmin_task")
        builder = ir.IRBuilder(function.append_basic_block())
        address, number, thread = function.args
        task, *others = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(address, arguments_pointer)))
        task = builder.insert_value(task, number, ParallelTask._fields.index("number"))
        task = builder.insert_value(task, thread, ParallelTask._fields.index("thread"))
        has_failed, _ = _call(builder, self._translation, [task, *others])
        builder.ret(builder.zext(has_failed, _INT64))
        return function
