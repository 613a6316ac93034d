"""Output files, which never overwrite an input, and replace an old file only when they are whole."""

import contextlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

from riskmin._runtime.atomic import check_writable, replacing


def check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Check, before any long work, that the outputs can be written and would replace no input, nor each other."""
    if inputs.count("-") > 1:
        raise ValueError('only one file can be "-", which is standard input.')
    taken = {_file_identity(path, sys.stdin): "an input" for path in inputs if path}
    taken.pop(None, None)
    if _file_identity("-", sys.stdout) in taken:
        raise ValueError("standard output goes to an input, which would be overwritten. Send it to another file.")
    for path in outputs:
        if path is None or path == "-" or _is_stream(path):
            continue
        identity = _file_identity(path, sys.stdout)
        if identity in taken:
            raise ValueError(f"{path} is {taken[identity]}, and would be overwritten. Give the output another name.")
        check_writable(path)
        taken[identity] = "another output"


@contextlib.contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Open a file that replaces any old one when the context ends without error. The path "-" is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with open(path, "ab") if _is_stream(path) else replacing(path) as file:
            yield file


def save_model(model: object, path: str) -> None:
    from riskmin.modelfile import save

    buffer = io.BytesIO()
    save(model, buffer)
    with open_output(path) as file:
        file.write(buffer.getbuffer())


def _is_stream(path: str) -> bool:
    """Return whether a path can be written but not replaced, as /dev/null, /dev/stdout and a pipe can."""
    file = Path(path)
    is_descriptor = re.fullmatch(r"/dev/(stdout|stderr|fd/\d+)", path)
    return bool(is_descriptor) or (file.exists() and not (file.is_file() or file.is_dir()))


def _file_identity(path: str, standard_stream: TextIO) -> tuple[int, int] | str | None:
    """Return a value that is the same for all names of a file, even for "-" if the stream is redirected to it.

    It is None for a pipe or a terminal, which hold nothing to lose.
    """
    try:
        status = os.stat(standard_stream.fileno() if path == "-" else path)
    except (OSError, AttributeError):  # there is no such file, or the stream is closed
        return None if path == "-" else os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
