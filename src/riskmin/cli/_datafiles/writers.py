"""The choice of a table's writer, by the name of its file."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from riskmin.cli._datafiles.csv_writer import CsvWriter
from riskmin.cli._datafiles.table_writer import TableWriter


def is_workbook_name(path: str) -> bool:
    return path.lower().endswith(".xlsx")


@contextlib.contextmanager
def open_writer(path: str, file: BinaryIO) -> Iterator[TableWriter]:
    """Open a writer on a file of this name, which is whole once the context has ended without error."""
    if not is_workbook_name(path):
        yield CsvWriter(file)
        return
    from riskmin.cli._datafiles.xlsx_writer import open_workbook

    with open_workbook(file) as writer:
        yield writer
