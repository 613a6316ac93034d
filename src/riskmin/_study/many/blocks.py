"""Files as the blocks of a distributed fit. All are read as the first rows of the first have settled."""

import itertools
import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._datafiles.errors import Place, quoted
from riskmin._datafiles.folders import Part
from riskmin._datafiles.options import Reading
from riskmin._datafiles.sheet import Sheet
from riskmin._datafiles.sources import Vectors, data_file
from riskmin._runtime.remarks import collected
from riskmin._study import columns
from riskmin._study.data import MOST_CLASSES
from riskmin._study.readers import File, Roles, TableReader
from riskmin._typing import Array
from riskmin.distributed._blocks import Piece, numbered
from riskmin.distributed._cluster import in_a_task
from riskmin.tables._frames import as_text

_MOST_REMARKS = 5


def reader_of(parts: list[Part], roles: Roles, reading: Reading, *, is_regression: bool) -> TableReader:
    for part in parts:
        with data_file(part.path, reading, list(roles.named.values())[:1]) as source:
            sheet = _as_sheet(source)
            if first := list(itertools.islice(sheet.batches, 1)):
                sheet.batches = iter(first)
                return TableReader(sheet, roles, reading, is_regression=is_regression)
    raise Place(parts[0].path).error("it has no rows" + ", nor has any other file" * (len(parts) > 1) + ".")


def _as_sheet(source: Sheet | Vectors) -> Sheet:
    if isinstance(source, Vectors):
        raise source.place.error("it is LIBSVM's text, but a distributed fit reads only tables.")
    return source


@dataclass(frozen=True)
class FileBlock:
    """It is read anew each time. A row's number in the block is its line. `is_positive` is asked of the target."""

    number: int
    part: Part
    reader: TableReader
    is_positive: bool

    def __iter__(self) -> Iterator[Piece]:
        """Without the warnings, which the first reading has given."""
        pieces = self.read()
        while True:
            with collected():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def read(self) -> Iterator[Piece]:
        with data_file(self.part.path, self.reader.reading, [self.reader.target], rows=self.part.rows) as source:
            missing: list[Array] = []
            for file in self.reader.batches(_as_sheet(source)):
                target = file.others["target"]
                is_known = target.is_not_null().to_numpy()
                missing.append(file.lines[~is_known])
                if is_known.any() and (piece := self._piece(file if is_known.all() else file.only(is_known))):
                    yield piece
            if missing:
                columns.warn_of_missing_targets(target, np.concatenate(missing), source.place)

    def _piece(self, file: File) -> Piece | None:
        target, weights = file.others["target"], np.ones(len(file.lines))
        y = (target if self.reader.has_numeric_target else as_text(target)).to_numpy()
        if "weight" in file.others:
            weights = columns.weights_of(file.others["weight"], file.place, file.lines)
        if self.is_positive and self.reader.has_numeric_target and len(bad := np.flatnonzero((y <= 0) & (weights > 0))):
            cause = f"--log-target needs a target above 0, but {quoted(target.name)} is {y[bad[0]]:g}."
            raise file.place.error(cause, file.lines[bad[0]])
        return Piece(file.X, y, weights, numbered(self.number, 0, 1) + file.lines).where(weights > 0)


@dataclass(frozen=True)
class _Spilled:
    """Pieces that this process has pickled to a temporary file of its own."""

    path: Path

    def __iter__(self) -> Iterator[Piece]:
        with self.path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


class Contents(NamedTuple):
    """`targets` are the distinct ones, or enough of them to show that they are no classes."""

    rows: int
    targets: Array | None
    remarks: list[str]


class Opened:
    """A block after its first reading. Text is slow to parse, so it is `kept` in memory, or else in a `folder`."""

    def __init__(self, block: FileBlock, is_kept: bool, folder: str | None) -> None:
        rows, targets, kept = 0, None, []
        path = None if folder is None or block.part.rows is not None else Path(folder, str(block.number))
        with in_a_task(), collected() as remarks, open(path or os.devnull, "wb") as file:
            for piece in block.read():
                rows, targets = rows + len(piece.y), distinct_targets([targets, piece.y])
                kept += [piece] * is_kept
                if path:
                    pickle.dump(piece, file)
        self.contents = Contents(rows, targets, remarks[:_MOST_REMARKS])
        self._pieces: Iterable[Piece] = kept if is_kept else _Spilled(path) if path else block
        self._size = sum(piece.size for piece in kept)

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces)

    def __sizeof__(self) -> int:
        return self._size


def distinct_targets(parts: list[Array | None]) -> Array | None:
    series = [pl.Series(each.tolist() if each.dtype == object else each) for each in parts if each is not None]
    if not series:
        return None
    both = pl.concat([each.to_frame("y") for each in series], how="vertical_relaxed").to_series()
    return both.unique(maintain_order=True).head(MOST_CLASSES + 1).to_numpy()
