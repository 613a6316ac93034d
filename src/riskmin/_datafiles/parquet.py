"""Parquet files, whose columns have types of their own."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from riskmin._datafiles.errors import Place
from riskmin._datafiles.sheet import CELLS_AT_ONCE, Cells, Sheet, check_width, tidied
from riskmin._datafiles.streams import opened

START = b"PAR1\x15"


def shape_of(path: str) -> tuple[int, int] | None:
    """The rows and columns of a file, or None if it is no Parquet."""
    with opened(path) as stream:
        if not (stream.start.startswith(START) and stream.is_plain_file):
            return None
    with _reading(Place(path, "row")):
        frame = _scanned(Path(path))
        return frame.select(pl.len()).collect().item(), len(frame.collect_schema())


def _scanned(source: Path | bytes) -> pl.LazyFrame:
    """A name is only ever that of one local file: no pattern, and no address."""
    origin = io.BytesIO(source) if isinstance(source, bytes) else source.absolute()
    return pl.scan_parquet(origin, glob=False, hive_partitioning=False)


def read(source: Path | bytes, name: str, rows: range | None = None) -> Sheet:
    """A run of `rows` is one task among many, and comes in larger batches, which are quicker."""
    place = Place(name, "row")
    with _reading(place):
        frame = _scanned(source) if rows is None else _scanned(source).slice(rows.start, len(rows))
        stored = frame.collect_schema().names()
    check_width(len(stored), place, None)
    names = [" ".join(each.split()) or f"unnamed {number + 1}" for number, each in enumerate(stored)]
    return Sheet(place, names, _batches(frame, names, place, rows), header=None)


def _batches(frame: pl.LazyFrame, names: list[str], place: Place, rows: range | None) -> Iterator[Cells]:
    done, cells = (0, CELLS_AT_ONCE) if rows is None else (rows.start, 4 * CELLS_AT_ONCE)
    with _reading(place):
        for batch in frame.collect_batches(chunk_size=max(cells // max(len(names), 1), 200)):
            columns = (tidied(each.cast(pl.String)) if each.dtype in (pl.String, pl.Int128) else each for each in batch)
            named = {name: column.alias(name) for name, column in zip(names, columns, strict=True)}
            if batch.height:
                yield Cells(named, np.arange(batch.height) + done + 1)
            done += batch.height


@contextlib.contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise place.error(f"it is no Parquet file, or is damaged ({cause}).") from error
