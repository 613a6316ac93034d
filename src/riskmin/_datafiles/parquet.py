"""Parquet files, whose columns have types of their own."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from riskmin._datafiles.errors import Place
from riskmin._datafiles.sheet import CELLS_AT_ONCE, Cells, Sheet, check_width, tidied


def read(source: Path | bytes, name: str) -> Sheet:
    place = Place(name, "row")
    with _reading(place):
        # A name is only ever that of one local file: no pattern, and no address.
        origin = io.BytesIO(source) if isinstance(source, bytes) else source.absolute()
        frame = pl.scan_parquet(origin, glob=False, hive_partitioning=False)
        stored = frame.collect_schema().names()
    check_width(len(stored), place, None)
    names = [" ".join(each.split()) or f"unnamed {number + 1}" for number, each in enumerate(stored)]
    return Sheet(place, names, _batches(frame, names, place), header=None)


def _batches(frame: pl.LazyFrame, names: list[str], place: Place) -> Iterator[Cells]:
    done = 0
    with _reading(place):
        for batch in frame.collect_batches(chunk_size=max(CELLS_AT_ONCE // max(len(names), 1), 200)):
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
