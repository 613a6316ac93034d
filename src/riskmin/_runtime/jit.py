"""The decorators that mark functions as compiled. They only take note, so importing a module does not import Numba."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar, cast, overload

from riskmin._runtime.native.entry_point import EntryPoint

Function = TypeVar("Function", bound=Callable[..., Any])


class Subroutine(NamedTuple):
    """A function that compiled code may call."""

    #: The object that its callers name.
    callee: Callable[..., Any]
    source: Callable[..., Any]
    is_inlined: bool = False


#: Those that the modules imported so far define.
subroutines: list[Subroutine] = []


@overload
def jit(function: Function) -> Function: ...
@overload
def jit(*, nogil: bool = True, uses_vnni: bool = False) -> Callable[[Function], Function]: ...
def jit(function: Any = None, *, nogil: bool = True, uses_vnni: bool = False) -> Any:
    """Make an entry point: a function that is compiled for calls from Python, with the types of its annotations.

    It cannot allocate arrays, and takes its arguments by position. Compiled code may call it too, as a `helper`.

    It releases the GIL while it runs. Use `nogil=False` for a single pass over a vector, which takes less time than
    getting the GIL back from another thread would.

    If its first parameter is a `ParallelTask`, it is *parallel*: a call runs it once for each task, in several threads.

    `uses_vnni` asks for further versions, for the CPUs that have an instruction for `add_products` on integers.
    """
    if function is None:
        return functools.partial(jit, nogil=nogil, uses_vnni=uses_vnni)
    entry_point = EntryPoint(function, nogil=nogil, uses_vnni=uses_vnni)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        for builtin in entry_point.loaded:
            result = builtin(*arguments)
            if result is not NotImplemented:
                return result
        return entry_point.call_slowly(arguments)

    subroutines.append(Subroutine(call, function))
    return call


def helper(function: Function) -> Function:
    """Let compiled code call a function. It is compiled into each caller, for the types that it is given."""
    subroutines.append(Subroutine(function, function))
    return function


def inlined(function: Function) -> Function:
    """Make a `helper` that is always inlined, for an inner loop: a call pushes seven words for each array."""
    subroutines.append(Subroutine(function, function, is_inlined=True))
    return function


def primitive(declaration: Function) -> Function:
    """Declare an operation whose code the compiler generates."""

    @functools.wraps(declaration)
    def refuse(*_: Any) -> NoReturn:
        raise TypeError(f"Only compiled code can call {declaration.__name__}.")

    return cast(Function, refuse)
