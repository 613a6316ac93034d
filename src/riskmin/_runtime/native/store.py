"""Files of machine code: those that came in the wheel, and the cache of those compiled since.

A file is a digest followed by an object file. The digest covers both the object and what it was compiled from, so a
file that is damaged, stale or meant for another CPU is passed over.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riskmin._runtime.atomic import replacing
from riskmin._runtime.native import cpu
from riskmin._runtime.native.sources import PACKAGE

#: The folder, within the package, that a wheel's code is in.
SHIPPED = "_machine_code"
_DIGEST_BYTES = 32


class CodeFile(NamedTuple):
    """The file for one signature of an entry point."""

    #: Its path within any of the folders.
    name: str
    #: Everything that the code depends on.
    key: bytes

    @classmethod
    def of(cls, name: str, source_digest: bytes, level: cpu.Level) -> "CodeFile":
        # The code calls Python's stable ABI, and reads NumPy's array structure, which follows the object header.
        abi = (cpu.TRIPLE, object.__basicsize__, np.__version__.partition(".")[0])
        key = repr((name, source_digest, level.llvm_cpu, sorted(level.features), level.register_bytes, abi))
        return cls(os.path.join(level.name, f"{name}.bin"), key.encode())

    def read(self) -> bytes | None:
        """The object file, from the first folder that has it whole."""
        for folder in _folders():
            with contextlib.suppress(OSError):
                content = (folder / self.name).read_bytes()
                code = content[_DIGEST_BYTES:]
                if content[:_DIGEST_BYTES] == self._digest(code):
                    return code
        return None

    def write(self, code: bytes, folder: Path) -> None:
        path = folder / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(self._digest(code) + code)

    def cache(self, code: bytes) -> None:
        """Write to the first cache folder that allows it. With none, each process compiles for itself."""
        for folder in _cache_folders():
            with contextlib.suppress(OSError):
                self.write(code, folder)
                return

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self.key + code).digest()


def _folders() -> Iterator[Path]:
    yield Path(PACKAGE, SHIPPED)
    yield from _cache_folders()


def _cache_folders() -> Iterator[Path]:
    # A folder that several installations share has a part for each, or they would overwrite each other's files.
    installation = hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:16]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, f"riskmin-{installation}")
        return
    yield Path(PACKAGE, "__pycache__", SHIPPED)

    import platformdirs

    yield platformdirs.user_cache_path("riskmin", appauthor=False) / installation
