"""Running processes as a newcomer would: from an installed wheel, with an empty cache and no home to write to."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[1]


@contextlib.contextmanager
def installed_wheel() -> Iterator[None]:
    """Build and install the wheel, and have child processes import it in place of the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, ROOT], check=True
        )
        # Nothing can be made under a file, even by a superuser.
        nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
        with mock.patch.dict(os.environ, nowhere | {"PYTHONPATH": folder}):
            yield
