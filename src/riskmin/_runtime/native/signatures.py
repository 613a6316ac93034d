"""The concrete types for which an entry point is compiled, as its annotations declare them."""

import itertools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from riskmin._runtime.types import Access, ArrayOf

_SCALARS = (bool, int, float, type(None))


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int
    is_read_only: bool
    is_strided: bool


class TupleType(NamedTuple):
    #: `tuple` itself, or a named tuple's class.
    kind: type
    items: tuple["Type", ...]


#: A scalar's type is one of Python's own.
Type: TypeAlias = ArrayType | TupleType | type
#: The dtype that is taken for each choice of dtypes.
Choices: TypeAlias = dict[tuple[np.dtype[Any], ...], np.dtype[Any]]


class Signature(NamedTuple):
    arguments: TupleType
    result: Type


def declared_signatures(function: Callable[..., Any]) -> list[Signature]:
    """A signature for each combination of the choices of dtype in a function's annotations."""
    hints = get_type_hints(function, include_extras=True)
    result = _resolve(hints.pop("return"), (), {})

    def signature(choices: Choices) -> Signature:
        return Signature(TupleType(tuple, tuple(_resolve(hint, (), choices) for hint in hints.values())), result)

    met: Choices = {}
    first = signature(met)
    _, *other_combinations = itertools.product(*met)
    return [first, *(signature(dict(zip(met, dtypes, strict=True))) for dtypes in other_combinations)]


def _resolve(hint: Any, qualifiers: tuple[Any, ...], choices: Choices) -> Type:
    """The type that an annotation stands for. A choice that `choices` lacks is added to it, with its first dtype."""
    if get_origin(hint) is Annotated:
        hint, *metadata = get_args(hint)
        qualifiers = (*metadata, *qualifiers)
    if qualifiers and isinstance(qualifiers[0], ArrayOf):
        return _resolve_array(qualifiers[0], qualifiers[1:], choices)
    if hint in _SCALARS:
        return hint
    if get_origin(hint) is tuple:
        return TupleType(tuple, tuple(_resolve(item, qualifiers, choices) for item in get_args(hint)))
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return TupleType(hint, tuple(_resolve(field, qualifiers, choices) for field in fields))
    raise TypeError(f"An entry point cannot be compiled for {hint}. Use the array types of riskmin._runtime.types.")


def _resolve_array(array: ArrayOf, qualifiers: tuple[Any, ...], choices: Choices) -> ArrayType:
    dtype = array.dtypes[0]
    if len(array.dtypes) > 1:
        settled = [qualifier for qualifier in qualifiers if isinstance(qualifier, np.dtype)]
        dtype = settled[0] if settled else choices.setdefault(array.dtypes, dtype)
    access = [qualifier for qualifier in qualifiers if isinstance(qualifier, Access)]
    return ArrayType(dtype, array.ndim, Access.READ_ONLY in access, Access.STRIDED in access)


def parts(declared: Type) -> Iterator[Type]:
    """Yield a type and all those within it, each before its items."""
    yield declared
    if isinstance(declared, TupleType):
        for item in declared.items:
            yield from parts(item)


def accepts(declared: Type, value: Any) -> bool:
    """Whether a value has this type's structure, with arrays that lose nothing by a cast to its dtypes."""
    if isinstance(declared, ArrayType):
        is_alike = isinstance(value, np.ndarray) and value.ndim == declared.ndim
        return is_alike and np.can_cast(value.dtype, declared.dtype)
    if isinstance(declared, TupleType):
        is_alike = isinstance(value, tuple) and len(value) == len(declared.items)
        return is_alike and all(map(accepts, declared.items, value))
    if isinstance(value, float | np.floating):
        return declared is float
    return isinstance(value, int | np.integer | np.bool_)


def conformed(declared: Type, value: Any, copies: list[tuple[Any, Any]]) -> Any:
    """A value that `accepts` passed, with a copy in place of each array whose dtype or flags do not suit.

    Each such array is added to `copies`, with its copy.
    """
    if isinstance(declared, TupleType):
        return tuple(conformed(*pair, copies) for pair in zip(declared.items, value, strict=True))
    if not isinstance(declared, ArrayType):
        return declared(value)
    flags = value.flags
    has_layout = flags.aligned and (flags.c_contiguous or declared.is_strided)
    if value.dtype == declared.dtype and has_layout and (flags.writeable or declared.is_read_only):
        return value
    copy = np.array(value, declared.dtype, order="C")
    copies.append((value, copy))
    return copy
