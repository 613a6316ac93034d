"""CSV and TSV. Python's own reader is used, as it streams, knows each row's line, and does not pad a short row."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from riskmin._datafiles.errors import LONGEST_LINE, MOST_COLUMNS, Place
from riskmin._datafiles.options import Reading
from riskmin._datafiles.records import Record, sheet_of
from riskmin._datafiles.sheet import NO_SEPARATOR, Sheet, check_width, key_of
from riskmin._datafiles.streams import Block

# A comma is the likeliest to occur inside cells, so it loses a tie.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}


def read(blocks: Iterable[Block], first: list[str], place: Place, reading: Reading, wanted: Collection[str]) -> Sheet:
    """`first` has the first lines again."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    separator, start = reading.separator, reading.header or 0
    if first and (excel_hint := re.fullmatch(r'"?sep=(.)"?', first[0])):
        separator, start = separator or excel_hint[1], max(start, 2)
    separator = separator or _separator(first, place, reading, {key_of(name) for name in wanted})
    lines = (line + "\n" for block in blocks for line in _tight(block.text, separator)[:-1].split("\n"))
    # Lines above a header that the user has pointed to need not be CSV.
    lines = (line if number >= start else "\n" for number, line in enumerate(lines, 1))
    sheet = sheet_of(_records(lines, separator, reading.quote, place), place, reading.header, wanted, separator)
    if separator != "," and len(sheet.names) > 1:
        sheet.remarks.insert(0, f"separated by {_SEPARATORS.get(separator, repr(separator))}")
    return sheet


def _tight(text: str, separator: str) -> str:
    """Without spaces after a closing quote, which the reader would refuse."""
    if '" ' not in text or separator == " ":
        return text
    return re.sub(rf'(?<!")((?:"")*+"|(?<!\w)"") ++(?=\n|{re.escape(separator)})', r"\1", text)


def _reader(lines: Iterable[str], separator: str, quote: str, *, strict: bool) -> Any:
    return csv.reader(
        lines,
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _separator(lines: list[str], place: Place, reading: Reading, wanted: set[str]) -> str:
    """One that brings out a wanted name; and then the one under which most lines are equally wide."""
    for number, line in enumerate(lines, 1):
        if len(line) > MOST_COLUMNS and not (reading.quote and reading.quote in line):
            check_width(max(map(line.count, _SEPARATORS)) + 1, place, number)
    start = max((reading.header or 1) - 1, 0)
    lines = [line[: 2**16] + "\n" for line in lines[start:]]

    def merit(separator: str) -> tuple[bool, int]:
        rows = list(_reader(lines, separator, reading.quote, strict=False))
        widths = Counter(min(len(row), 1000) for row in rows if len(row) > 1)
        return any(key_of(cell) in wanted for row in rows[:20] if len(row) > 1 for cell in row), max(
            widths.values(), default=0
        )

    is_named, width = merit(best := max(_SEPARATORS, key=merit))
    is_one_column = any(key_of(line).strip('"') in wanted for line in lines[:20])
    return NO_SEPARATOR if not is_named and (is_one_column or not width) else best


def _records(lines: Iterable[str], separator: str, quote: str, place: Place) -> Iterator[Record]:
    reader, line, has_warned = _reader(lines, separator, quote, strict=True), 1, False
    try:
        for cells in reader:
            if reader.line_num > line and not has_warned and _holds_rows(cells, separator):
                has_warned = True
                place.warn(
                    f"a quote here makes one row of all lines up to {reader.line_num}, though each looks like a row. "
                    "If quotes are ordinary text in this file, give --quote ''.",
                    line,
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = "a quote is opened and never closed"
        if "expected after" in str(error):
            cause = "a quoted cell goes on after its closing quote" + f", on line {reader.line_num}" * (
                reader.line_num > line
            )
        elif "field limit" in str(error):
            cause = f"a quote is opened, and not closed within the limit of {LONGEST_LINE:,} characters"
        title = " If this is a title, give the header's line with --header." * (line < 5)
        raise place.error(
            f"{cause}. If quotes are ordinary text in this file, give --quote ''.{title}", line
        ) from error


def _holds_rows(cells: list[str], separator: str) -> bool:
    return len(cells) > 1 and all(part.count(separator) == len(cells) - 1 for part in separator.join(cells).split("\n"))
