"""The `riskmin` command."""

import gc
import importlib
import os
import sys

__all__: list[str] = []

_LIBSVM_PROGRAMS = ("svm-train", "svm-predict", "svm-scale")


def main() -> None:
    # The libraries make very many lasting objects. Searching those for cycles, as they load and again as the process
    # ends, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    command, *arguments = sys.argv[1:] or [""]
    try:
        if command in _LIBSVM_PROGRAMS and not any(word.startswith("--") for word in arguments):
            _run_libsvm_program(command.replace("-", "_"), arguments)
        else:
            from riskmin.cli._app import app

            # On Windows, Typer would expand patterns, and the "?" of --missing, before a command saw them.
            app(prog_name="riskmin", windows_expand_args=False)
    finally:
        gc.freeze()


def _run_libsvm_program(name: str, arguments: list[str]) -> None:
    """Run one without Typer, which they need only for `--help`."""
    from riskmin.cli._runner import LIBSVM_REWORDINGS, with_error_handling

    # A fit holds the BLAS at one thread, but could not hold one that SciPy loads while it runs.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    program = getattr(importlib.import_module(f"riskmin.cli._commands.{name}"), name)
    with_error_handling(program, LIBSVM_REWORDINGS)(arguments)
