"""Sparing the garbage collector work that finds nothing."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and compiling make very many lasting objects, and searching those takes up to a fifth of their time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them to the oldest generation, which they would otherwise reach by being searched twice.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
