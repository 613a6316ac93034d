"""Compile every entry point for every CPU level of this platform. None of the code is run.

The files go to the cache, from which any that are current are reused. If a folder is named, they also go there, laid
out as in the package.
"""

import contextlib
import importlib
import multiprocessing
import os
import re
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
sys.path.insert(0, str(SOURCE))

from riskmin._runtime.native import cpu, sources, store  # noqa: E402
from riskmin._runtime.native.entry_point import EntryPoint, entry_points  # noqa: E402

# More would not end sooner than the largest entry point does.
_MAX_PROCESSES = 4


def all_entry_points() -> dict[str, EntryPoint]:
    """Import each module that has any."""
    for path in sorted(SOURCE.rglob("*.py")):
        if re.search(rb"^@jit\b", path.read_bytes(), re.MULTILINE):
            importlib.import_module(".".join(path.relative_to(SOURCE).with_suffix("").parts))
    return entry_points


def precompile(package: Path | None) -> None:
    all_entry_points()
    # The largest take longest, and should start first. They are those that depend on the most modules.
    names = sorted(entry_points, key=lambda name: -len(sources.dependencies(entry_points[name].function.__module__)))
    n_processes = min(os.cpu_count() or 1, _MAX_PROCESSES)
    futures: list[Future[None]] = []
    with contextlib.ExitStack() as stack:
        # A process compiles for one register width, which modules read as they are imported.
        for width in {level.register_bytes for level in cpu.LEVELS}:
            pool = ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn"), _start_process, (width,))
            stack.callback(pool.shutdown, cancel_futures=True)
            futures += [pool.submit(_compile, name, package) for name in names]
        for future in futures:
            future.result()


def _start_process(register_bytes: int) -> None:
    cpu.level = cpu.level._replace(register_bytes=register_bytes)
    all_entry_points()


def _compile(name: str, package: Path | None) -> None:
    entry_point = entry_points[name]
    levels = [level for level in cpu.LEVELS if level.register_bytes == cpu.level.register_bytes]
    if entry_point.uses_vnni:
        levels += [level.with_vnni() for level in levels if level.vnni]
    for signature in entry_point.signatures:
        for level in levels:
            code = entry_point.code(signature, level)
            file = entry_point.file(signature, level)
            assert file is not None
            if package is not None:
                file.write(code, package / store.SHIPPED)


if __name__ == "__main__":
    precompile(Path(sys.argv[1]) if sys.argv[1:] else None)
