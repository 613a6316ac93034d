"""Excel's xlsx files."""

import functools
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
from riskmin._datafiles.sheet import NO_SEPARATOR, Sheet, key_of

_ADDRESS = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>""")
_ERROR = re.compile(rb"""\bt=["']e["'][^<>]*>(?:<f[^<]*(?:</f>)?)?<v>(#(?!N/A)[^<]{1,20})</v>""")
_UNCALCULATED = re.compile(rb"""<c (?![^<>]*t=["']str)[^<>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>""")
_MOST_UNPACKED = 2**32
# So many cells may lie between the corners of a sheet that is nearly empty.
_ANY_SHEET = 5 * 10**6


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
            if (cells := _cells(book, title, may_be_hidden=reading.sheet is not None))[0].height:
                found[title] = cells
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise place.error(f"it is no xlsx workbook, or is damaged ({cause}).") from error
    except pl.exceptions.PanicException as error:
        raise place.error("it is a damaged workbook.") from error
    if not found:
        raise place.error("it is empty.")
    keys = {key_of(each) for each in wanted}
    fitting = [title for title, cells in found.items() if len(found) == 1 or keys & _first_keys(cells[0])]
    if len(fitting) != 1:
        raise place.error(f"it has the sheets {listed(list(found))}. Choose one with --sheet.")
    place = Place(f"{name}, sheet {quoted(fitting[0])}", "row")
    texts, numbers = found[fitting[0]]
    sheet = sheet_of(_records(texts), place, reading.header, wanted, NO_SEPARATOR)
    sheet.batches = (
        cells._replace(stored=dict(zip(sheet.names, numbers[cells.lines - 1], strict=False))) for cells in sheet.batches
    )
    return sheet


def _survey(content: bytes, place: Place) -> None:
    """For what the reader would not say.

    It takes memory for every cell between two far corners, and ends the process if there is none. And it gives a
    formula's error as an empty cell.
    """
    remarks: dict[str, str] = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "model.json" in archive.namelist():
            raise place.error("it is a model, where data should be.")
        if not any(each.endswith(("workbook.xml", "workbook.bin", "content.xml")) for each in archive.namelist()):
            raise place.error("it is a zip archive, but no xlsx workbook. Unpack it, or save its table as CSV.")
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            raise place.error(f"it unpacks to more than the limit, {_MOST_UNPACKED // 2**30} GB. Save it as CSV.")
        for member in (each for each in archive.namelist() if "sheets/" in each and each.endswith(".xml")):
            width = height = filled = 0
            with archive.open(member) as file:
                end = b""
                while block := file.read(2**22):
                    letters, digits = zip(*_ADDRESS.findall(end + block) or [(b"A", b"1")], strict=True)
                    filled += len(digits)
                    width, height = max(width, *map(_column, set(letters))), max(height, *map(int, set(digits)))
                    if found := _ERROR.search(end + block):
                        remarks.setdefault("errors", f"give errors, such as {found[1].decode(errors='replace')}")
                    if _UNCALCULATED.search(end + block):
                        remarks["values"] = "have no saved value, which opening and saving the file in Excel would mend"
                    end = block[-200:]
            if width * height > (most := min(max(10 * filled, _ANY_SHEET), MOST_SHEET_CELLS)):
                raise place.error(
                    f"a sheet spans {height:,} rows and {width:,} columns, which for so many filled cells is more than "
                    f"the limit of {most:,}. Clear any stray cells, or save it as CSV."
                )
    for remark in remarks.values():
        place.warn(f"some formulas {remark}. Those cells are taken as missing.")


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _cells(book: fastexcel.ExcelReader, title: str, *, may_be_hidden: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """From the first row on: every cell as text, and those that are stored as numbers."""
    load = functools.partial(book.load_sheet, title, header_row=None, skip_rows=0)
    sheet = load(dtypes="string")
    if not sheet.width or (sheet.visible != "visible" and not may_be_hidden):
        return pl.DataFrame(), pl.DataFrame()
    texts, numbers = [], []
    # The reader makes numbers of text too, but it makes no booleans of text.
    forms = sheet.to_polars(), load(dtypes="float").to_polars(), load(dtypes="boolean").to_polars()
    for text, number, flag in zip(*forms, strict=True):
        rounded = text.cast(pl.Float64, strict=False)  # its text has only nine decimals
        texts.append(number.cast(pl.String).zip_with((rounded != number).fill_null(False), text).fill_null(""))
        numbers.append(number.set(flag.is_null() | rounded.is_null(), None))
    return pl.DataFrame(texts), pl.DataFrame(numbers)


def _first_keys(cells: pl.DataFrame) -> set[str]:
    return {key_of(cell) for row in cells.head(20).iter_rows() for cell in row}


def _records(cells: pl.DataFrame) -> Iterator[Record]:
    return ((number, list(row)) for number, row in enumerate(cells.iter_rows(), 1))
