"""Excel's xlsx files."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator

import fastexcel
import polars as pl

from riskmin._datafiles.errors import MOST_SHEET_CELLS, Place, listed, quoted
from riskmin._datafiles.options import Reading
from riskmin._datafiles.records import Record, sheet_of
from riskmin._datafiles.sheet import Sheet, key_of

_ADDRESS = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")
_ERROR = re.compile(rb"""\bt=["']e["'][^<>]*>(?:<f[^<]*(?:</f>)?)?<v>(#(?!N/A)[^<]{1,20})</v>""")
_MOST_UNPACKED = 2**32


def read(content: bytes, name: str, reading: Reading, wanted: Collection[str]) -> Sheet:
    """The sheet that `reading` names, or else the only one that has cells, or the only one with all `wanted` names."""
    place, found = Place(name, "row"), {}
    try:
        _survey(content, place)
        book = fastexcel.read_excel(content)
        titles = [each for each in book.sheet_names if reading.sheet is None or key_of(each) == key_of(reading.sheet)]
        if not titles:
            raise place.error(f"it has no sheet {quoted(reading.sheet)}, only {listed(book.sheet_names)}.")
        for title in titles:
            if (cells := _cells(book, title, may_be_hidden=reading.sheet is not None)).height:
                found[title] = cells
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise place.error(f"it is no xlsx workbook, or is damaged ({cause}).") from error
    except pl.exceptions.PanicException as error:
        raise place.error("it is a damaged workbook.") from error
    if not found:
        raise place.error("it is empty.")
    keys = {key_of(each) for each in wanted}
    fitting = [title for title, cells in found.items() if len(found) == 1 or keys & _first_keys(cells)]
    if len(fitting) != 1:
        raise place.error(f"it has the sheets {listed(list(found))}. Choose one with --sheet.")
    place = Place(f"{name}, sheet {quoted(fitting[0])}", "row")
    return sheet_of(_records(found[fitting[0]]), place, reading.header, wanted)


def _survey(content: bytes, place: Place) -> None:
    """For what the reader would not say.

    It takes memory for every cell between two far corners, and ends the process if there is none. And it gives a
    formula's error as an empty cell.
    """
    has_warned = False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "model.json" in archive.namelist():
            raise place.error("it is a model, where data should be.")
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            raise place.error(f"it unpacks to more than the limit, {_MOST_UNPACKED // 2**30} GB. Save it as CSV.")
        for member in (each for each in archive.namelist() if "sheets/" in each and each.endswith(".xml")):
            width = height = 0
            with archive.open(member) as file:
                end = b""
                while block := file.read(2**22):
                    letters, digits = zip(*_ADDRESS.findall(end + block) or [(b"A", b"1")], strict=True)
                    width, height = max(width, *map(_column, set(letters))), max(height, *map(int, set(digits)))
                    if not has_warned and (found := _ERROR.search(end + block)):
                        has_warned, error = True, found[1].decode(errors="replace")
                        place.warn(f"some formulas give errors, such as {error}. Those cells are taken as missing.")
                    end = block[-200:]
            if width * height > MOST_SHEET_CELLS:
                raise place.error(
                    f"a sheet spans {height:,} rows and {width:,} columns, which is more than the limit of "
                    f"{MOST_SHEET_CELLS:,} cells. Clear any stray cells, or save it as CSV."
                )


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _cells(book: fastexcel.ExcelReader, title: str, *, may_be_hidden: bool) -> pl.DataFrame:
    """As text, from the first row on."""
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width or (sheet.visible != "visible" and not may_be_hidden):
        return pl.DataFrame()
    texts, numbers = sheet.to_polars(), book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # The reader's text has only nine decimals.
        is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(is_rounded, text).fill_null("").alias(text.name))
    return pl.DataFrame(columns)


def _first_keys(cells: pl.DataFrame) -> set[str]:
    return {key_of(cell) for row in cells.head(20).iter_rows() for cell in row}


def _records(cells: pl.DataFrame) -> Iterator[Record]:
    return ((number, list(row)) for number, row in enumerate(cells.iter_rows(), 1))
