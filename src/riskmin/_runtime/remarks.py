"""Warnings that a caller can collect in one thread, which `warnings.catch_warnings` cannot do."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


def remark(message: str, category: type[Warning] = UserWarning, level: int = 1) -> None:
    """`warnings.warn`, unless this thread is collecting."""
    if (found := _collector.get()) is None:
        warnings.warn(message, category, stacklevel=level + 1)
    else:
        found.append(message)


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    found: list[str] = []
    token = _collector.set(found)
    try:
        yield found
    finally:
        _collector.reset(token)
