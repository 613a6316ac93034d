"""A digest of all the source that a module's machine code can depend on, by which stale code is told."""

import functools
import hashlib
import os
import re
from typing import NamedTuple

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_COMPILER = "riskmin._runtime.compiler"
# Parsing the modules properly would add a tenth of a second to every start.
_IMPORT = re.compile(rb"\nfrom (riskmin\.[\w.]+) import (\([^)]*\)|.*)")


class _ModuleFile(NamedTuple):
    digest: bytes
    imports: list[str]


@functools.cache
def source_digest(module: str) -> bytes | None:
    """A digest of the `dependencies` of a module, or None if its source is not among this package's files.

    Call it as the module is imported, since the files may change afterwards.
    """
    sources = dependencies(module)
    if module not in sources:
        return None
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).digest()


def is_unchanged(module: str) -> bool:
    """Whether the files of a module's `dependencies` are still as they were when this process first read them."""
    return all(_read.__wrapped__(name) == _read(name) for name in dependencies(module))


def dependencies(module: str) -> dict[str, bytes]:
    """The digests of a module, the compiler, and all that they import, directly or not.

    Numba takes in the functions that an entry point calls, and freezes the constants that they read.
    """
    found = {}
    pending = [module, _COMPILER]
    while pending:
        name = pending.pop()
        if name not in found and (source := _read(name)):
            found[name] = source.digest
            pending += source.imports
    return found


@functools.cache
def _read(module: str) -> _ModuleFile | None:
    package, *names = module.split(".")
    if package != "riskmin":
        return None
    stem = os.path.join(PACKAGE, *names)
    is_package = os.path.isdir(stem)
    try:
        with open(os.path.join(stem, "__init__.py") if is_package else f"{stem}.py", "rb") as file:
            text = file.read()
    except OSError:
        return None
    imports = []
    for name, members in _IMPORT.findall(b"\n" + text):
        parent = name.decode()
        imports.append(parent)
        if modules := _modules_in(parent):
            imports += [f"{parent}.{member}" for member in re.findall(r"\w+", members.decode()) if member in modules]
    return _ModuleFile(hashlib.sha256(text).digest(), imports)


@functools.cache
def _modules_in(package: str) -> set[str]:
    folder = os.path.join(PACKAGE, *package.split(".")[1:])
    return {name.removesuffix(".py") for name in os.listdir(folder)} if os.path.isdir(folder) else set()
