"""The IR of the primitives that `tasks.py` declares."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from riskmin._runtime import tasks
from riskmin._runtime.compiler.intrinsics import address_of, implements
from riskmin._runtime.native.cpu import TRIPLE

_WORD = ir.IntType(64)
#: From the address of a call's arguments, a task's number and a thread's, to 1 if the task failed and 0 if not.
TASK_FUNCTION = ir.FunctionType(_WORD, [_WORD] * 3)


@implements(tasks.atomic_load)
def _atomic_load(typing: Any, words: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, values, types.int64), "seq_cst", 8)

    return types.int64(words, position), generate


@implements(tasks.atomic_store)
def _atomic_store(typing: Any, words: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(values[2], address_of(context, builder, signature, values, types.int64), "seq_cst", 8)

    return types.void(words, position, types.int64), generate


@implements(tasks.atomic_add)
def _atomic_add(typing: Any, words: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, types.int64)
        return builder.atomic_rmw("add", address, values[2], "seq_cst")

    return types.int64(words, position, types.int64), generate


@implements(tasks.pause)
def _pause(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if TRIPLE.startswith("x86"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])

    return types.void(), generate


@implements(tasks.call_procedure)
def _call_procedure(typing: Any, function: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], ir.FunctionType(ir.VoidType(), []).as_pointer()), [])

    return types.void(types.int64), generate


@implements(tasks.call_task)
def _call_task(typing: Any, function: Any, arguments: Any, number: Any, thread: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        failure = builder.call(builder.inttoptr(values[0], TASK_FUNCTION.as_pointer()), values[1:])
        return builder.trunc(failure, ir.IntType(1))

    return types.boolean(*[types.int64] * 4), generate
