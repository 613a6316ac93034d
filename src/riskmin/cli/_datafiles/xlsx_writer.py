"""Writing a workbook, in which text is stored as text, and so never runs as a formula."""

import contextlib
import datetime
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import polars as pl
from xlsxwriter import Workbook

from riskmin.cli._datafiles.errors import quote
from riskmin.cli._datafiles.table_writer import TableWriter, as_strings

_MAX_ROWS = 2**20
_MAX_COLUMNS = 2**14
_MAX_CHARACTERS = 2**15 - 1
# A spreadsheet shows whole numbers from this size on with their last digits lost, and earlier dates wrongly.
_MIN_INEXACT = 10**15
_FIRST_YEAR = 1901
_MIN_WIDTH = 12
_MAX_WIDTH = 60


@contextlib.contextmanager
def open_workbook(file: BinaryIO) -> Iterator["XlsxWriter"]:
    """Rows wait in a temporary folder, and not in memory, until the context ends."""
    with tempfile.TemporaryDirectory(prefix="riskmin-", ignore_cleanup_errors=True) as folder:
        workbook = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        writer = XlsxWriter(workbook)
        try:
            yield writer
        except BaseException:
            writer.discard()
            raise
        workbook.close()


class XlsxWriter(TableWriter):
    has_types = True

    def __init__(self, workbook: Workbook) -> None:
        super().__init__()
        self._sheet = workbook.add_worksheet()
        self._bold = workbook.add_format({"bold": True})
        self._date = workbook.add_format({"num_format": "yyyy-mm-dd"})
        self._time = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._n_rows = 0

    def discard(self) -> None:
        self._sheet.row_data_fh.close()

    def _write_header(self, names: list[str]) -> None:
        if len(names) > _MAX_COLUMNS:
            raise ValueError(f"a worksheet holds {_MAX_COLUMNS:,} columns, and there are more. Write CSV instead.")
        for column, name in enumerate(names):
            self._write_text(column, name, self._bold)
        self._sheet.freeze_panes(1, 0)
        self._n_rows = 1

    def _write_rows(self, columns: Sequence[pl.Series], numbers: Mapping[str, pl.Series]) -> None:
        if self._n_rows + len(columns[0]) > _MAX_ROWS:
            raise ValueError(f"a worksheet holds {_MAX_ROWS:,} rows, and there are more. Write CSV instead.")
        if self._n_rows == 1:
            for position, column in enumerate(columns):
                self._sheet.set_column(position, position, _width(column))
        for row in zip(*(_cells_of(column, numbers.get(column.name)) for column in columns), strict=True):
            for position, cell in enumerate(row):
                if cell is not None:
                    self._write_cell(position, cell)
            self._n_rows += 1

    def _write_cell(self, column: int, cell: Any) -> None:
        if isinstance(cell, bool):
            self._sheet.write_boolean(self._n_rows, column, cell)
        elif isinstance(cell, int | float) and (
            math.isfinite(cell) if type(cell) is float else abs(cell) < _MIN_INEXACT
        ):
            self._sheet.write_number(self._n_rows, column, cell)
        elif isinstance(cell, datetime.date) and cell.year >= _FIRST_YEAR and not getattr(cell, "tzinfo", None):
            has_time = isinstance(cell, datetime.datetime)
            self._sheet.write_datetime(self._n_rows, column, cell, self._time if has_time else self._date)
        else:
            self._write_text(column, str(cell))

    def _write_text(self, column: int, text: str, style: Any = None) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(
                f"a cell of a worksheet holds {_MAX_CHARACTERS:,} characters, and one of "
                f"{quote(self.names[column])} has more. Write CSV instead."
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy it into the sheet as XML.
            self._sheet.write_rich_string(self._n_rows, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._n_rows, column, text, style)


def _cells_of(column: pl.Series, numbers: pl.Series | None) -> list[Any]:
    is_native = (
        column.dtype.is_integer() or column.dtype.is_float() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)
    )
    cells = (column if is_native else as_strings(column)).to_list()
    if numbers is None:
        return cells
    return [cell if number is None else number for cell, number in zip(cells, numbers.to_list(), strict=True)]


def _width(column: pl.Series) -> int:
    lengths = [0] if column.dtype.is_float() else [len(text or "") for text in as_strings(column.head(100))]
    return min(max([_MIN_WIDTH, len(column.name), *lengths]), _MAX_WIDTH) + 1
