"""The files of a folder or a pattern, and the parts of them that can be read apart."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from riskmin._datafiles.errors import Place, listed

_DATA = re.compile(r"\.(parquet|parq|pq|csv|tsv)(\.gz)?$", re.IGNORECASE)
# A Parquet file is divided into parts of about so many cells.
_CELLS = 2**24


class Part(NamedTuple):
    """A file, or some `rows` of a Parquet file."""

    path: str
    rows: range | None = None


def files_of(path: str) -> list[str] | None:
    """In natural order, so that part-10 follows part-9. None if the path is that of one file, or of none."""
    if os.path.isdir(path):
        seen = [each for each in Path(path).rglob("*") if each.is_file() and not _is_hidden(each.relative_to(path))]
        files, others = (
            [str(each) for each in seen if bool(_DATA.search(each.name)) == kind] for kind in (True, False)
        )
        if not files:
            raise Place(path).error("it is a folder with no Parquet, CSV or TSV files. A pattern can name others.")
        if others:
            Place(path).warn(f"passed over, as no Parquet, CSV or TSV by their names: {listed(sorted(others), 3)}.")
    elif not os.path.exists(path) and re.search(r"[*?[]", path):
        if not (files := [each for each in glob.glob(path, recursive=True) if os.path.isfile(each)]):
            raise Place(path).error("no file matches this pattern.")
    else:
        return None
    return sorted(files, key=lambda name: (re.sub(r"[0-9]+", lambda run: run[0].zfill(20), name), name))


def _is_hidden(path: Path) -> bool:
    """Such as the _SUCCESS and _metadata files that are written beside data."""
    return any(part.startswith((".", "_")) for part in path.parts)


def parts_of(files: list[str]) -> list[Part]:
    from riskmin._datafiles import parquet

    parts = []
    for path in files:
        if (shape := parquet.shape_of(path)) is None:
            parts.append(Part(path))
        else:
            count, pieces = shape[0], max(round(shape[0] * shape[1] / _CELLS), 1)
            parts += [Part(path, range(count * k // pieces, count * (k + 1) // pieces)) for k in range(pieces)]
    return parts
