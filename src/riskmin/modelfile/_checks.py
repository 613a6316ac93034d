"""A small schema language, which declares the parts of a fitted model once for both saving and loading.

A size is a number, a name, or None for any size. The first part to use a name fixes its value for the rest of that
model, so `floats("classes", "features")` must agree with every other part that counts classes or features.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._runtime.types import Array
from riskmin.modelfile._errors import InvalidPartError, at, require, short_repr

Size = int | str | None


class Sizes(dict[str, int]):
    """The values of the named sizes that one model's parts have fixed so far."""

    def match(self, size: Size, found: int) -> None:
        """Check a size that was found against the declared one, or fix that if it is a new name."""
        wanted = self.setdefault(size, found) if isinstance(size, str) else size
        if wanted not in (None, found):
            named = f", the number of {size}" if isinstance(size, str) else ""
            raise InvalidPartError(f"has a size of {found} where it should have {wanted}{named}")

    def match_shape(self, sizes: tuple[Size, ...], shape: tuple[int, ...]) -> None:
        require(len(shape) == len(sizes), f"has {len(shape)} dimensions, not {len(sizes)}")
        for size, found in zip(sizes, shape, strict=True):
            self.match(size, found)


@dataclass(frozen=True)
class Part:
    """The schema of one value."""

    #: Given the value in a file, returns that for the model, or raises an `InvalidPartError`.
    check: Callable[[Any, Sizes], Any]
    #: Given the value in a model, returns that for the file.
    pack: Callable[[Any], Any] = lambda value: value
    #: Whether the model may lack the attribute altogether.
    may_be_absent: bool = False
    #: The attribute that holds it, where that is not named after its key in the file.
    attribute: str | None = None


def instance(*kinds: type, what: str) -> Part:
    """An instance of one of these types, which a message calls `what`."""

    def check(value: Any, sizes: Sizes) -> Any:
        require(isinstance(value, kinds), f"should be {what}, not {short_repr(value)}")
        return value

    return Part(check)


FLAG = instance(bool, what="true or false")
TEXT = instance(str, what="text")


def one_of(*options: str) -> Part:
    def check(value: Any, sizes: Sizes) -> str:
        require(
            isinstance(value, str) and value in options, f"should be one of {list(options)}, not {short_repr(value)}"
        )
        return str(value)

    return Part(check)


def number(low: float = -np.inf, high: float = np.inf, *, finite: bool = True) -> Part:
    """A finite float from `low` to `high`. Unless `finite` is true, it may be any float at all."""

    def check(value: Any, sizes: Sizes) -> float:
        require(type(value) in (int, float), f"should be a number, not {short_repr(value)}")
        if finite:
            require(low <= value <= high and np.isfinite(float(value)), f"is out of range, at {short_repr(value)}")
        return float(value)

    return Part(check)


def whole(size: Size = None, *, least: int = 0) -> Part:
    """An integer, which is also the value of `size`."""

    def check(value: Any, sizes: Sizes) -> int:
        is_valid = type(value) is int and least <= value <= 2**62
        require(is_valid, f"should be a whole number from {least}, not {short_repr(value)}")
        sizes.match(size, value)
        return int(value)

    return Part(check)


def array(kinds: str, *shape: Size) -> Part:
    """An array whose `dtype.kind` is among the letters of `kinds`."""

    def check(value: Any, sizes: Sizes) -> Array:
        require(isinstance(value, np.ndarray), "should be an array")
        require(value.dtype.kind in kinds, f"is an array of the wrong type, {value.dtype}")
        sizes.match_shape(shape, value.shape)
        return np.asarray(value)

    return Part(check)


def floats(*shape: Size, finite: bool = True, least: float = -np.inf) -> Part:
    """An array of float64."""

    def check(value: Any, sizes: Sizes) -> Array:
        value = array("f", *shape).check(value, sizes)
        require(value.dtype == np.float64, f"is an array of {value.dtype}, not of float64")
        require(not finite or np.isfinite(value).all(), "has NaN or infinity")
        require(not (value < least).any(), f"has a value below {least:g}")
        return np.asarray(value)

    return Part(check)


def indices(size: Size, *, below: str | None = None, least: int = 0, rising: bool = False) -> Part:
    """A vector of integers, each less than the size named `below`, and strictly increasing if `rising`."""

    def check(value: Any, sizes: Sizes) -> Array:
        value = array("i", size).check(value, sizes).astype(np.intp)
        end = 2**63 - 1 if below is None else sizes[below]
        require(((value >= least) & (value < end)).all(), f"has an index outside {least} to {end - 1}")
        require(not rising or (value[1:] > value[:-1]).all(), "should be in rising order")
        return np.asarray(value)

    return Part(check)


def matrix(rows: Size, columns: Size) -> Part:
    """A dense or sparse matrix of finite float64."""

    def check(value: Any, sizes: Sizes) -> Any:
        if not sparse.issparse(value):
            return floats(rows, columns).check(value, sizes)
        sizes.match_shape((rows, columns), value.shape)
        floats(None).check(value.data, sizes)
        return value

    return Part(check)


def optional(part: Part) -> Part:
    """A part that may be None."""
    return Part(
        lambda value, sizes: None if value is None else part.check(value, sizes),
        lambda value: None if value is None else part.pack(value),
    )


def if_present(part: Part) -> Part:
    """A part whose key a file may lack. The model then lacks the attribute, or has its default."""
    return Part(part.check, part.pack, may_be_absent=True)


def scalar_or(scalar: Part, vector: Part) -> Part:
    """A part that is checked as `vector` if it is an array, and otherwise as `scalar`."""

    def check(value: Any, sizes: Sizes) -> Any:
        part = vector if isinstance(value, np.ndarray) else scalar
        return part.check(value, sizes)

    return Part(check)


def each(part: Part, size: Size = None, *, into: type = tuple, apart: tuple[str, ...] = ()) -> Part:
    """A list of items of one schema. The sizes named in `apart` may differ from one item to the next."""

    def check(values: Any, sizes: Sizes) -> Any:
        require(isinstance(values, list), "should be a list")
        sizes.match(size, len(values))
        items = []
        for position, value in enumerate(values):
            for name in apart:
                sizes.pop(name, None)
            with at(position):
                items.append(part.check(value, sizes))
        return into(items)

    return Part(check, lambda values: [part.pack(value) for value in values])


def get(state: Any, key: str, part: Part, sizes: Sizes) -> Any:
    """The checked value under one key of an object in the file."""
    require(isinstance(state, dict), "should name its parts")
    with at(key):
        require(key in state, "is missing")
        return part.check(state[key], sizes)


def held_as(attribute: str, part: Part) -> Part:
    """A part whose attribute is not named after its key. Released files fix the key, and the attribute is free."""
    return replace(part, attribute=attribute)


def record(build: Callable[..., Any], **parts: Part) -> Part:
    """An object whose parts have these keys in the file. `build` takes them by the names of their attributes."""
    fields = [(key, part.attribute or key, part) for key, part in parts.items()]

    def check(state: Any, sizes: Sizes) -> Any:
        require(isinstance(state, dict), "should name its parts")
        present = [(key, attribute, part) for key, attribute, part in fields if key in state or not part.may_be_absent]
        return build(**{attribute: get(state, key, part, sizes) for key, attribute, part in present})

    return Part(check, lambda value: {key: part.pack(getattr(value, attribute)) for key, attribute, part in fields})


class Section:
    """Some of the parts of a fitted model, by their keys in the file.

    A part belongs to the public attribute that is its key and an underscore, unless it is `held_as` another.
    `extra` gives more of the file's parts, and `finish` reads those once the attributes are set.
    """

    def __init__(
        self,
        parts: dict[str, Part],
        extra: Callable[[Any], dict[str, Any]] = lambda model: {},
        finish: Callable[[Any, dict[str, Any], Sizes], None] = lambda model, state, sizes: None,
    ) -> None:
        self._fields = [(key, part.attribute or f"{key}_", part) for key, part in parts.items()]
        self._extra = extra
        self._finish = finish

    def pack(self, model: Any) -> dict[str, Any]:
        state = {
            key: part.pack(getattr(model, attribute))
            for key, attribute, part in self._fields
            if hasattr(model, attribute) or not part.may_be_absent
        }
        return state | self._extra(model)

    def unpack(self, model: Any, state: dict[str, Any], sizes: Sizes) -> None:
        for key, attribute, part in self._fields:
            if key in state or not part.may_be_absent:
                setattr(model, attribute, get(state, key, part, sizes))
        self._finish(model, state, sizes)
