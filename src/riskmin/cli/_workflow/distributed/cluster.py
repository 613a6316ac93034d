"""Connecting to a scheduler, and predicting on its workers."""

import collections
import contextlib
import io
import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import BinaryIO, NamedTuple

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError, resolve_address

from riskmin._runtime.warnings import WarningLimit, collected, warn
from riskmin.cli._datafiles.csv_writer import CsvWriter
from riskmin.cli._datafiles.errors import first_line_of
from riskmin.cli._datafiles.folders import FilePart, split_into_parts
from riskmin.cli._workflow.predictions import PredictionTable
from riskmin.distributed._engine.cluster import Cluster, allow_large_graphs, broadcast, load_broadcast, task_context

_CONNECT_TIMEOUT_SECONDS = 10


class _PredictedPart(NamedTuple):
    """A part's predictions as CSV. The header is empty if there are no rows."""

    header: bytes
    rows: bytes
    warnings: list[str]


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Make the scheduler at this address the current one. With none, Dask runs in this process."""
    with contextlib.ExitStack() as stack:
        if address is not None:
            # Dask logs a traceback for each task that an error or Ctrl-C leaves behind, even as the process ends.
            for name in ("distributed", "distributed.client", "asyncio", "tornado"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)
            try:
                resolve_address(address)  # a client that fails on it would stay on as Dask's default
                stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT_SECONDS))
            except (OSError, ValueError) as error:
                cause = first_line_of(error)
                raise ValueError(f"--scheduler {address}: no Dask scheduler answers there ({cause}).") from error
        try:
            with allow_large_graphs():
                yield
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise ValueError(f"--scheduler {address}: the scheduler was lost, or it cancelled the work.") from error
        except KilledWorker as error:
            raise ValueError(
                f"--scheduler {address}: a task has killed several workers, most likely for want of memory. Give them "
                "more, or divide the largest files."
            ) from error


def write_predictions(table: PredictionTable, files: list[str], output: BinaryIO) -> None:
    """Predict the files on the workers, and write the results in order."""
    warning_limit = WarningLimit()
    header = b""
    for part in _predict_in_order(table, split_into_parts([os.path.abspath(path) for path in files])):
        if part.header and not header:
            header = part.header
            output.write(header)
        if part.header not in (b"", header):
            raise ValueError("with --scheduler, --keep-all needs files that have the same columns in the same order.")
        output.write(part.rows)
        for text in warning_limit.of(part.warnings):
            warn(text)
    if not header:
        table.finish(CsvWriter(output))


def _predict_in_order(table: PredictionTable, parts: list[FilePart]) -> Iterator[_PredictedPart]:
    """Yield each part's result. Only a few are under way at a time, so that finished ones do not pile up."""
    cluster = Cluster()
    assert cluster.client is not None
    shared_table = cluster.client.compute(broadcast(table))
    pending: collections.deque[Future] = collections.deque()
    for part in parts:
        pending.append(cluster.client.submit(_predict_part, shared_table, part.path, part.rows, pure=False))
        if len(pending) > 2 * cluster.n_threads:
            yield cluster.gather(pending.popleft())
    while pending:
        yield cluster.gather(pending.popleft())


def _predict_part(pickled_table: bytes, path: str, rows: range | None) -> _PredictedPart:
    buffer = io.BytesIO()
    writer = CsvWriter(buffer)
    with task_context(is_muted=False), collected() as warnings:
        load_broadcast(pickled_table).write_part(FilePart(path, rows), writer)
    return _PredictedPart(writer.header, buffer.getvalue().removeprefix(writer.header), warnings)
