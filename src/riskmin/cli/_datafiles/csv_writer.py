"""Writing CSV that a spreadsheet can open safely."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

import polars as pl

from riskmin.cli._datafiles.table_writer import TableWriter, as_strings

# A spreadsheet runs a cell that starts so as a formula, unless it is a number or a lone sign.
_FORMULA = r"^\s*[=@\x{ff1d}\x{ff20}]|^\s*[-+\x{ff0b}\x{ff0d}]\s*\S|^[\t\r]"
_NUMBER = r"^[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?$"
# Some spreadsheets split cells at semicolons or tabs too.
_NEEDS_QUOTES = r'[",;\t\r\n]'


class CsvWriter(TableWriter):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file = file
        #: The header line, once it has been written.
        self.header = b""

    def _write_rows(self, columns: Sequence[pl.Series], numbers: Mapping[str, pl.Series]) -> None:
        cells = pl.DataFrame([_escape(column).alias(str(index)) for index, column in enumerate(columns)])
        self._file.write(cells.write_csv(include_header=False, quote_style="never").encode())

    def _write_header(self, names: list[str]) -> None:
        self.header = (",".join(_escape(pl.Series(names))) + "\n").encode()
        self._file.write(self.header)


def _escape(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that looks like a formula, and quotes around text that needs them."""
    if column.dtype.is_numeric():
        return column
    cell = pl.col("cell")
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
    harmless = pl.when(is_formula).then("'" + cell).otherwise(cell)
    in_quotes = '"' + harmless.str.replace_all('"', '""', literal=True) + '"'
    escaped = pl.when(harmless.str.contains(_NEEDS_QUOTES)).then(in_quotes).otherwise(harmless)
    return as_strings(column).to_frame("cell").select(escaped).to_series()
