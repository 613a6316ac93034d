"""The `riskmin` command. Most of a short command's time is imports, so each makes only those that it needs."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

from riskmin._runtime.garbage import collector_paused
from riskmin.cli._runner import LIBSVM_REWORDINGS, with_error_handling

__all__: list[str] = []

_LIBSVM_PROGRAMS = ("svm-train", "svm-predict", "svm-scale")


def main() -> None:
    # The libraries make very many lasting objects. Searching those for cycles, as they load and again as the process
    # ends, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    command, *arguments = sys.argv[1:] or [""]
    if command in _LIBSVM_PROGRAMS and not any(word.startswith("--") for word in arguments):
        with _exiting_at_once():
            _run_libsvm_program(command.replace("-", "_"), arguments)
    elif command == "predict" and arguments and not any(word.startswith(("--help", "--sched")) for word in arguments):
        with _exiting_at_once():
            with_error_handling(_import_for_local_prediction, {})()
            _run_app()
    else:
        try:
            _run_app()
        finally:
            gc.freeze()


def _run_app() -> None:
    from riskmin.cli._app import app

    # On Windows, Typer would expand patterns, and the "?" of --missing, before a command saw them.
    app(prog_name="riskmin", windows_expand_args=False)


@contextlib.contextmanager
def _exiting_at_once() -> Iterator[None]:
    """End the process without freeing its objects one by one. It is for a command that leaves nothing to clean up."""
    status = 0
    try:
        yield
    except SystemExit as request:
        status = int(request.code or 0)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError):  # A command has already flushed, or reported, its output.
            stream.flush()
    os._exit(status)


def _run_libsvm_program(name: str, arguments: list[str]) -> None:
    """Run one without Typer, which they need only for `--help`."""
    _start_no_blas_threads()
    program = getattr(importlib.import_module(f"riskmin.cli._commands.{name}"), name)
    with_error_handling(program, LIBSVM_REWORDINGS)(arguments)


def _import_for_local_prediction() -> None:
    """Import scikit-learn without the optional libraries that it would load for features of its own."""
    _start_no_blas_threads()
    unused = [name for name in ("pandas", "psutil", "rich") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    with collector_paused():
        try:
            importlib.import_module("sklearn.pipeline")
        finally:
            for name in unused:
                del sys.modules[name]
        importlib.import_module("riskmin.cli._workflow.predictions")
        gc.freeze()


def _start_no_blas_threads() -> None:
    """riskmin's own threads do the work. It holds the BLAS at one, but could not hold one that loads during a fit."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
