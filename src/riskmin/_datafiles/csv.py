"""Reading a CSV file into columns of numbers and of text, or refusing it with the cause."""

import csv
import gzip
import warnings
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import polars as pl

_SEPARATORS = ",;\t|"
_MISSING = ["", "?", "-", "na", "n/a", "#n/a", "nan", "null"]
# Digits with grouping, a decimal comma, a sign of another shape, a currency or a percent sign.
_SIGN, _CURRENCY = r"[(+\-\u2212]?\s*", r"[$\u20ac\u00a3\u00a5%]?\s*"
_DRESSED_NUMBER = rf"^{_SIGN}{_CURRENCY}{_SIGN}[\d.,'\u2019\s]*\d([eE][+\-]?\d+)?\s*{_CURRENCY}[)\-]?$"
_ROW = "\0row"


class FileError(ValueError):
    """The file cannot be used as it is. The message says why, without naming the file."""


def read_table(path: Path, target: str, ignore: Collection[str] = ()) -> tuple[pl.DataFrame, pl.Series]:
    """The features and the target, as Float64 or String. Missing cells are null; the target has none."""
    cells = _cells(_text(path))
    names = [name for name in cells.columns if name != _ROW]
    target, ignore = _find(target, names), [_find(name, names) for name in ignore]
    if target in ignore:
        raise FileError(f"{target!r} is the target, so it cannot be ignored.")
    if cells.is_empty():
        raise FileError("it has a header but no rows.")
    table = pl.DataFrame([_typed(cells[name], cells[_ROW]) for name in names if name not in ignore])
    if (missing := table[target].is_null()).any():
        row = cells[_ROW].filter(missing)[0]
        raise FileError(f"row {row}: the target {target!r} is missing, as it is in {missing.sum()} rows in all.")
    return table.drop(target), table[target]


def _find(name: str, names: list[str]) -> str:
    """The column of that name, or else the only one that has it in another letter case."""
    alike = [other for other in names if other.casefold() == name.strip().casefold()]
    if name in names or len(alike) == 1:
        return name if name in names else alike[0]
    shown = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
    raise FileError(f"there is no column {name!r}. The first row must name the columns, and it has: {shown}.")


def _text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise FileError(f"it cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    utf16 = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
    if b"\0" in raw and not utf16:
        raise FileError("it is not a text file. Save it as CSV.")
    try:
        text = raw.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FileError(f"line {line} is not UTF-8 text. Save the file as CSV in UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _cells(text: str) -> pl.DataFrame:
    """Every cell as stripped text or null, and each row's number as a spreadsheet would show it."""
    body = text.lstrip()
    if not body:
        raise FileError("it is empty.")
    header, first_row = body.partition("\n")[0], text[: len(text) - len(body)].count("\n") + 1
    separator = max(_SEPARATORS, key=header.count)
    body = text.split("\n", first_row - 1)[-1]
    try:
        raw = pl.read_csv(body.encode(), separator=separator, has_header=False, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise FileError(_first_misfit(body, separator, first_row) or str(error).partition("\n")[0]) from error
    # Polars pads a short row with nulls, which would hide a cell that slid into the wrong column.
    if raw[:, -1].has_nulls() and (misfit := _first_misfit(body, separator, first_row)):
        raise FileError(misfit)

    raw = raw.select(pl.all().str.strip_chars().replace("", None))
    raw = raw.select(column for column in raw if column.count())
    names = [name or f"unnamed {place + 1}" for place, name in enumerate(raw.row(0))] if raw.width else []
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise FileError(f"the first row must name each column once, but it has {repeated[0]!r} more than once.")
    if len(names) < 2:
        raise FileError("its first row must name at least two columns, separated by commas, semicolons or tabs.")
    filled = raw.select(pl.any_horizontal(pl.all().is_not_null())).to_series()[1:]
    raw = raw[1:].select(
        pl.when(~pl.col(old).str.to_lowercase().is_in(_MISSING)).then(old).alias(new)
        for old, new in zip(raw.columns, names, strict=True)
    )
    return raw.with_row_index(_ROW, offset=first_row + 1).filter(filled)


def _first_misfit(text: str, separator: str, first_line: int) -> str | None:
    reader = csv.reader(text.splitlines(keepends=True), delimiter=separator, strict=True)
    try:
        width = len(next(reader))
        for row in reader:
            if len(row) != width and "".join(row).strip():
                return (
                    f"line {reader.line_num + first_line - 1} has {len(row)} cells, but the header on line "
                    f"{first_line} has {width}. The first line must name the columns."
                )
    except csv.Error as error:
        return f"line {reader.line_num + first_line - 1} is not valid CSV: {error}."
    return None


def _typed(cells: pl.Series, rows: pl.Series) -> pl.Series:
    """A column that is mostly numbers must be all numbers: one bad cell must not make it categories."""
    numbers = cells.cast(pl.Float64, strict=False)
    bad = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
    if not bad.any():
        return numbers
    if 2 * (numbers.is_not_null() | cells.str.contains(_DRESSED_NUMBER)).sum() > cells.count():
        raise FileError(
            f"row {rows.filter(bad)[0]}: column {cells.name!r} holds numbers, but {cells.filter(bad)[0]!r} is not a "
            "plain, finite one. Write numbers like 1234.5, or leave the column out with --ignore."
        )
    cells = cells.str.normalize("NFKC")
    values = cells.drop_nulls().unique().sort()
    if 2 * len(values) <= len(cells):
        plain = values.str.to_lowercase().str.strip_chars_end(".")
        if len(alike := values.filter(plain.is_duplicated())):
            warnings.warn(
                f"Column {cells.name!r} has values that differ only in case or a final dot, and they count as "
                f"different: {alike[:4].to_list()}.",
                stacklevel=2,
            )
    return cells
