"""Running a command: its warnings and errors become one line each, and a signal stops it cleanly."""

import contextlib
import functools
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from riskmin.cli._console import echo

# Patterns in the library's messages, and what the command line says instead.
_REWORDINGS = {
    r"column_types": "--type",
    r"sample_weight": "weight",
    r"No column of X, with n_samples=\d+, can": "no column can",
    r'set class_weight="balanced"': "give --balanced",
    r"divide them by their mean": "give them with --weight, which rescales them",
    r"an instance of 'bool' or an instance of 'numpy\.bool'": "true or false",
    r"These have one: .* around them": "With many files, give --model linear, landmarks, kernel or bayes",
    r"Give it some, as with landmarks=1000, or use SVC or SVR": "Give --model landmarks, or leave out --loss",
    r"compute them and call the estimator's own fit": "join them in one file, and give no --scheduler",
    r"does not grow with the rows: .*memory_limit": "does not grow with the rows: --model landmarks",
    r"it is not a zip archive\.": "it is not a zip archive. For a LIBSVM model, use `riskmin svm-predict`.",
}
# Only LIBSVM's programs leave the scaling to the user.
LIBSVM_REWORDINGS = _REWORDINGS | {
    r"with StandardScaler": "with svm-scale",
    r"with TransformedTargetRegressor": "with svm-scale -y",
}
TABLE_REWORDINGS = _REWORDINGS | {
    r"Standardise y, for example with TransformedTargetRegressor, or raise C": "Raise C",
    r"confidence_level": "--interval",
    r"pos_label": "--positive",
    r"set unix_time=True": "give --unix-time",
    r"^prefix must": "--prefix must",
    r"with cv=False, on Dask, or by an earlier release, or .* with cv=5": (
        "with cv=False, on Dask with --test, or by an earlier release. Fit it again"
    ),
}

_shown_warnings: list[str] = []


def shown_warnings() -> list[str]:
    """Return the warnings that the running command has given so far."""
    return list(_shown_warnings)


def with_error_handling(command: Callable[..., None], rewordings: dict[str, str]) -> Callable[..., None]:
    """Wrap a command so that any failure is one message and an exit status. RISKMIN_TRACEBACK=1 lets it through."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            with _showing_warnings(rewordings), _unwinding_on_signals():
                command(*args, **kwargs)
        except KeyboardInterrupt:
            _fail("interrupted.", 130)
        except BrokenPipeError:  # the reader has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except Exception as error:
            if os.environ.get("RISKMIN_TRACEBACK"):
                raise
            _fail(_describe_error(error, rewordings), 1)

    return run


def _fail(message: str, status: int) -> NoReturn:
    echo(f"riskmin: {message}", err=True)
    sys.exit(status)


def _describe_error(error: Exception, rewordings: dict[str, str]) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}".strip()
    if isinstance(error, ValueError | OSError):
        return _reword(str(error), rewordings)
    return f"this is a bug: {error!r:.300}. Set RISKMIN_TRACEBACK=1 to see where."


def _reword(text: str, rewordings: dict[str, str]) -> str:
    """Put a message on one line, in the command line's terms. Names of files and quoted names are left alone."""
    for pattern, replacement in rewordings.items():
        text = re.sub(rf"(?<!['/\\-])\b{pattern}(?![\w'/\\-]|\.\w)", replacement, text)
    return " ".join(line.strip() for line in text.strip().split("\n")[:3])


@contextlib.contextmanager
def _showing_warnings(rewordings: dict[str, str]) -> Iterator[None]:
    """Print each distinct warning that is meant for users, and hide any others."""
    _shown_warnings.clear()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = _reword(str(message), rewordings)
        if text not in _shown_warnings:
            _shown_warnings.append(text)
            echo(f"warning: {text}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Make a request to terminate unwind as Ctrl-C does, so that no half-written file is left beside an output."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    old_handlers = {}
    for number in signals:
        if signal.getsignal(number) is not signal.SIG_IGN:  # which it is under nohup
            old_handlers[number] = signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
