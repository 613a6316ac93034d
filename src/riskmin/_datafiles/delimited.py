"""CSV and TSV. Python's own reader is used, as it streams, knows each row's line, and does not pad a short row."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from riskmin._datafiles.errors import LONGEST_LINE, MOST_COLUMNS, Place
from riskmin._datafiles.options import Reading
from riskmin._datafiles.records import Record, sheet_of
from riskmin._datafiles.sheet import Sheet, check_width, key_of
from riskmin._datafiles.streams import Block

# A comma is the likeliest to occur inside cells, so it loses a tie.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}


def read(blocks: Iterable[Block], first: list[str], place: Place, reading: Reading, wanted: Collection[str]) -> Sheet:
    """`first` has the first lines again."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines: Iterator[str] = (line + "\n" for block in blocks for line in block.text[:-1].split("\n"))
    separator = reading.separator
    if first and (excel_hint := re.fullmatch(r'"?sep=(.)"?', first[0])):
        separator = separator or excel_hint[1]
        lines = itertools.chain(["\n"], itertools.islice(lines, 1, None))
    separator = separator or _separator(first, place, reading, {key_of(name) for name in wanted})
    # Lines above a header that the user has pointed to need not be CSV.
    lines = (line if number >= (reading.header or 0) else "\n" for number, line in enumerate(lines, 1))
    sheet = sheet_of(_records(lines, separator, reading.quote, place), place, reading.header, wanted, separator)
    if separator != "," and len(sheet.names) > 1:
        sheet.remarks.insert(0, f"separated by {_SEPARATORS.get(separator, repr(separator))}")
    return sheet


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
        names = (row for row in rows[:20] if wanted and (len(row) > 1 or separator == ","))
        return any(key_of(cell) in wanted for row in names for cell in row), max(widths.values(), default=0)

    best = max(_SEPARATORS, key=merit)
    return best if merit(best) > (False, 0) else ","


def _records(lines: Iterable[str], separator: str, quote: str, place: Place) -> Iterator[Record]:
    reader, line = _reader(lines, separator, quote, strict=True), 1
    try:
        for cells in reader:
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
        raise place.error(f"{cause}. If quotes are ordinary text in this file, give --quote ''.", line) from error
