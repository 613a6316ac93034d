"""Excel's xlsx files."""

import functools
import io
import zipfile
import zlib
from collections.abc import Collection
from typing import NamedTuple
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from riskmin._runtime.types import Indices
from riskmin.cli._datafiles.errors import FileReporter, first_line_of, quote, quote_list
from riskmin.cli._datafiles.header import is_numeral
from riskmin.cli._datafiles.limits import MAX_UNPACKED_BYTES
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.records import PREVIEW_LINES, table_from_records
from riskmin.cli._datafiles.table import NO_SEPARATOR, TableSource
from riskmin.cli._datafiles.totals.removal import warn_of_totals
from riskmin.cli._datafiles.worksheet_xml import SheetMarkup, read_markup
from riskmin.tables._spelling import name_key

_DAMAGE_ERRORS = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    NotImplementedError,
)


class _Worksheet(NamedTuple):
    """A worksheet from its first row on: every cell as text, and the cells that are stored as numbers."""

    texts: pl.DataFrame
    numbers: pl.DataFrame
    markup: SheetMarkup


class _SheetScore(NamedTuple):
    """How likely a worksheet is to hold the data. The greater tuple is the better."""

    #: The most expected names in one row.
    n_names: int
    #: Whether numbers or recurring values lie below those names, as they would not in a glossary.
    has_data: bool


def read(content: bytes, name: str, options: ReadOptions, expected: Collection[str]) -> TableSource:
    """Open the sheet that the options name, or else the one that has the most `expected` names in a row."""
    reporter = FileReporter(name, "row")
    try:
        sheets = _load_sheets(content, reporter, options.sheet)
    except _DAMAGE_ERRORS as error:
        raise reporter.error(f"it is not an xlsx workbook, or is damaged ({first_line_of(error)}).") from error
    except pl.exceptions.PanicException as error:
        raise reporter.error("it is a damaged workbook.") from error
    if not sheets:
        raise reporter.error("it is empty.")
    title = _choose_sheet(sheets, set(map(name_key, expected)), reporter)
    sheet = sheets[title]
    total_rows = sheet.markup.total_rows
    reporter = FileReporter(f"{name}, sheet {quote(title)}", "row")
    records = ((line, list(row)) for line, row in enumerate(sheet.texts.iter_rows(), 1) if line not in total_rows)
    table = table_from_records(records, reporter, options, expected, NO_SEPARATOR, sheet.numbers)
    _warn_of_formulas(sheet, table)
    return table


def _warn_of_formulas(sheet: _Worksheet, table: TableSource) -> None:
    """Name the rows that the workbook itself marks as totals, and the first two kinds of faulty formula."""
    total_rows = sheet.markup.total_rows
    labels = {
        line: " ".join(cell for cell in sheet.texts.row(line - 1) if cell and not is_numeral(cell))
        for line in sorted(total_rows)
        if (table.header_line or 0) < line <= sheet.texts.height
    }
    if labels:
        warn_of_totals(labels, table.reporter)
    faults = [fault for line, fault in sorted(sheet.markup.formula_faults.items()) if line not in total_rows]
    for fault in list(dict.fromkeys(faults))[:2]:
        table.reporter.warn(f"some formulas {fault}. Those cells are taken as missing.")


def _load_sheets(content: bytes, reporter: FileReporter, requested: str | None) -> dict[str, _Worksheet]:
    """Load the `requested` sheet, or else all visible ones, leaving out any that is empty."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_archive(archive, reporter)
        markups = read_markup(archive, reporter)
    book = fastexcel.read_excel(content)
    titles = [title for title in book.sheet_names if requested is None or name_key(title) == name_key(requested)]
    if not titles:
        raise reporter.error(f"it has no sheet {quote(requested)}, only {quote_list(book.sheet_names)}.")
    sheets = {
        title: _load_sheet(book, title, markups.get(title, SheetMarkup()), may_be_hidden=requested is not None)
        for title in titles
    }
    return {title: sheet for title, sheet in sheets.items() if sheet is not None}


def _check_archive(archive: zipfile.ZipFile, reporter: FileReporter) -> None:
    if "model.json" in archive.namelist():
        raise reporter.error("it is a model, where data should be.")
    if not any(member.endswith(("workbook.xml", "workbook.bin", "content.xml")) for member in archive.namelist()):
        raise reporter.error("it is a zip archive, but not an xlsx workbook. Unpack it, or save its table as CSV.")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise reporter.error(f"it unpacks to more than the limit, {MAX_UNPACKED_BYTES // 2**30} GB. Save it as CSV.")


def _load_sheet(
    book: fastexcel.ExcelReader, title: str, markup: SheetMarkup, *, may_be_hidden: bool
) -> _Worksheet | None:
    load = functools.partial(book.load_sheet, title, header_row=None, skip_rows=0)
    sheet = load(dtypes="string")
    if not sheet.width or not sheet.height or (sheet.visible != "visible" and not may_be_hidden):
        return None
    indices = [column.absolute_index for column in sheet.selected_columns]
    as_text = sheet.to_polars()
    as_float = load(dtypes="float").to_polars()
    # The reader makes floats of numeric text too, but makes booleans only of true numbers, which tells the two apart.
    as_boolean = load(dtypes="boolean").to_polars()

    texts = {}
    numbers = {}
    for index, text, number, boolean in zip(indices, as_text, as_float, as_boolean, strict=True):
        rounded = text.cast(pl.Float64, strict=False)  # the text of a number has only nine decimals
        texts[index] = number.cast(pl.String).zip_with((rounded != number).fill_null(False), text).fill_null("")
        numbers[index] = number.set(boolean.is_null() | rounded.is_null(), None)
        if times := markup.seconds.get(index):
            seconds = pl.Series([times.get(line) for line in range(1, len(text) + 1)], dtype=pl.Float64)
            texts[index] = texts[index].zip_with(seconds.is_null(), seconds.cast(pl.String).str.strip_suffix(".0"))
            numbers[index] = numbers[index].zip_with(seconds.is_null(), seconds)
    if markup.sum_formulas:
        markup.total_rows |= _rows_with_sums(texts, markup)
    if markup.merges:
        _fill_merged_cells(texts, numbers, markup)
    return _Worksheet(pl.DataFrame(list(texts.values())), pl.DataFrame(list(numbers.values())), markup)


def _rows_with_sums(texts: dict[int, pl.Series], markup: SheetMarkup) -> set[int]:
    """Return the rows that have a sum in a column of the table. One among a few cells beside it does not count."""
    n_filled = {index: (column != "").arg_true().len() for index, column in texts.items()}
    fullest = max(n_filled.values())
    return {row for column, row in markup.sum_formulas if 2 * n_filled.get(column, 0) > fullest}


def _fill_merged_cells(texts: dict[int, pl.Series], numbers: dict[int, pl.Series], markup: SheetMarkup) -> None:
    """Copy a merged cell's value down to each of its rows, except those that have nothing else."""
    is_filled = np.any([(column != "").to_numpy() for column in texts.values()], axis=0)
    rows = np.arange(len(is_filled))
    source_rows: dict[int, Indices] = {}
    for column, top, bottom in markup.merges:
        if column in texts and 0 < top < bottom:
            if column not in source_rows:
                source_rows[column] = rows.copy()
            source_rows[column][top:bottom] = top - 1
    for column, sources in source_rows.items():
        sources = np.where(is_filled, sources, rows)
        texts[column] = texts[column].gather(sources)
        numbers[column] = numbers[column].gather(sources)


def _choose_sheet(sheets: dict[str, _Worksheet], expected_keys: set[str], reporter: FileReporter) -> str:
    if len(sheets) == 1:
        return next(iter(sheets))
    scores = {title: _score_sheet(sheet.texts, expected_keys) for title, sheet in sheets.items()}
    best = max(scores.values())
    winners = [title for title, score in scores.items() if score == best]
    if len(winners) > 1 or best.n_names == 0:
        raise reporter.error(f"it has the sheets {quote_list(list(sheets))}. Choose one with --sheet.")
    return winners[0]


def _score_sheet(texts: pl.DataFrame, expected_keys: set[str]) -> _SheetScore:
    best = _SheetScore(0, False)
    rows = texts.head(PREVIEW_LINES).rows()
    for line, header in enumerate(rows[: PREVIEW_LINES // 2], 1):
        columns = [index for index, cell in enumerate(header) if cell and name_key(cell) in expected_keys]
        if columns:
            values = [row[columns[0]] for row in rows[line:] if row[columns[0]]]
            has_data = len(set(values)) < len(values) or any(map(is_numeral, values))
            best = max(best, _SheetScore(len(columns), has_data))
    return best
