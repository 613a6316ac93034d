"""A package's public names, which its `__init__.pyi` lists. Each is imported on first use."""

import sys
from collections.abc import Callable
from typing import Any

import lazy_loader

from riskmin._runtime.garbage import collector_paused


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return the package's `__getattr__`, `__dir__` and `__all__`."""
    load, list_names, names = lazy_loader.attach_stub(package, file)

    def load_without_collecting(name: str) -> Any:
        with collector_paused():
            value = load(name)
        setattr(sys.modules[package], name, value)
        return value

    return load_without_collecting, list_names, names
