"""From lines of cells, as a CSV file or a worksheet has them, to a header and the rows below it."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from riskmin._datafiles.errors import Place
from riskmin._datafiles.sheet import CELLS_AT_ONCE, Cells, Sheet, check_width, key_of, tidied

#: The line that a row starts on, and its cells.
Record = tuple[int, list[str]]

#: So many lines are looked at for a separator and a header.
FIRST_LINES = 100
_CHARACTERS_AT_ONCE = 2**23


def sheet_of(
    records: Iterator[Record], place: Place, header: int | None, wanted: Collection[str], separator: str
) -> Sheet:
    """`header` is the user's word on its line. A line with one of the `wanted` names is likely to be it."""
    first = _first(record for record in records if record[0] >= (header or 0))
    filled = [record for record in first if _count_filled(record[1])]
    if not filled:
        raise place.error(f"it has nothing from {place.unit} {header} on." if header else "it is empty.")
    line, cells = filled[0] if header is not None else _header(filled, {key_of(name) for name in wanted})
    check_width(len(cells), place, line)
    if header == 0:
        line, names, cells = 0, [str(number + 1) for number in range(len(cells))], []
    else:
        # A last column with no name counts only if some row is seen to fill it.
        width = max(_width(own) for _, own in filled if len(own) == len(cells))
        names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells[:width]]
        names = [name or f"unnamed {number + 1}" for number, name in enumerate(names)]
    sheet = Sheet(place, names, iter(()), header=line or None, separator=separator)
    rows = itertools.chain([record for record in first if record[0] > line], records)
    sheet.batches = _batches(_checked(rows, cells, sheet), names)
    if line > filled[0][0]:
        sheet.remarks.append(f"header on {place.unit} {line}")
    return sheet


def _first(records: Iterator[Record]) -> list[Record]:
    found, filled, cells = [], 0, 0
    for record in records:
        if record[1] or filled:
            found.append(record)
        filled, cells = filled + bool(_count_filled(record[1])), cells + len(record[1])
        if filled >= FIRST_LINES or cells > 4 * CELLS_AT_ONCE or len(found) > CELLS_AT_ONCE:
            break
    return found


def _count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell and not cell.isspace())


def _width(cells: list[str]) -> int:
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _header(records: list[Record], wanted: set[str]) -> Record:
    """The first line that is not a title: one that fills at most half as many cells as the table does."""
    usual = max(Counter(len(cells) for _, cells in records).items(), key=lambda item: (item[1], item[0]))[0]
    width = max(_count_filled(cells) for _, cells in records if len(cells) == usual)
    full = [record for record in records if 2 * _count_filled(record[1]) > width]
    # No title is mostly numbers, so the header cannot come after such a line.
    last = next((line for line, cells in full if 2 * sum(map(is_numeral, cells)) > len(cells)), records[-1][0])
    named = [
        (line, cells)
        for line, cells in records
        if line <= last
        and wanted & {key_of(cell) for cell in cells}
        # An index has no name, so beside one column a header is as empty as a title.
        and (2 * _count_filled(cells) > width or len(cells) == _width(cells) == usual)
    ]
    return max(named[:2], key=lambda record: _width(record[1]), default=full[0])


def is_numeral(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*", cell))


def _checked(records: Iterator[Record], header: list[str], sheet: Sheet) -> Iterator[tuple[Record, int]]:
    """The rows that are not empty, each with its number of characters. A short one may have cells out of place."""
    place, width, gap, has_rows = sheet.place, len(sheet.names), None, False
    twins = [header, [f"\N{ZERO WIDTH NO-BREAK SPACE}{cell}" for cell in header[:1]] + header[1:]] * (width > 1)
    for line, cells in records:
        text = "".join(cells)
        if (not text or text.isspace()) and not (width == 1 and cells == [""]):
            gap = gap or (line if has_rows and (width == 1 or len(cells) > 1) else None)
            continue
        sheet.gap, has_rows = gap, True
        if len(cells) != width and (count := max(_width(cells), min(len(cells), width))) != width:
            source = f"the header, on {place.unit} {sheet.header}," if sheet.header else "the first row"
            cause = f"it has {count:,} cell{'s' * (count != 1)}, but {source} has {width:,}."
            if place.unit == "line":
                cause += " A cell that holds the separator needs quotes." * (count > width)
                cause += " If the file has been misjudged, give --separator or --header."
            else:
                cause += " Give every column a name."
            raise place.error(cause, line)
        if cells in twins:
            raise place.error("the header is here again, as if two files had been joined. Remove it.", line)
        yield (line, cells[:width]), len(text)


def _batches(rows: Iterator[tuple[Record, int]], names: list[str]) -> Iterator[Cells]:
    # Work is done column by column, so a wide table gets more cells at once, to spread the cost of each call.
    most = max(CELLS_AT_ONCE, min(len(names) * 200, 8 * CELLS_AT_ONCE))
    while True:
        flat: list[str] = []
        lines, size = [], 0
        for (line, cells), length in rows:
            flat += cells
            lines.append(line)
            size += length
            if len(flat) >= most or size >= _CHARACTERS_AT_ONCE * most // CELLS_AT_ONCE:
                break
        if not lines:
            return
        by_column = np.arange(len(flat)).reshape(len(lines), -1).T.ravel()
        text = tidied(pl.Series(flat, dtype=pl.String).gather(by_column))
        columns = {name: text.slice(at * len(lines), len(lines)).alias(name) for at, name in enumerate(names)}
        yield Cells(columns, np.array(lines))
