"""Opening a data file in any supported format, which is detected from its contents."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from riskmin.cli._datafiles import delimited, libsvm, parquet
from riskmin.cli._datafiles.libsvm import LibsvmSource
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.partitions import add_partition_columns
from riskmin.cli._datafiles.records import PREVIEW_LINES
from riskmin.cli._datafiles.streams import InputStream, open_input, peek_lines
from riskmin.cli._datafiles.table import TableSource
from riskmin.cli._datafiles.unsupported import refuse_non_tables

DataSource = TableSource | LibsvmSource

_ZIP_MAGIC = b"PK\x03\x04"
_LIBSVM_SUFFIXES = {".svm", ".libsvm", ".svmlight"}


@contextlib.contextmanager
def open_data_file(
    path: str,
    options: ReadOptions,
    expected: Collection[str],
    *,
    needs_labels: bool = True,
    rows: range | None = None,
) -> Iterator[DataSource]:
    """Open a data file, to be read a batch of rows at a time.

    `expected` has the names of the columns that the caller will ask for, which help to find the header.
    `needs_labels` applies to LIBSVM's text, and `rows` selects a part of a Parquet file.
    """
    with open_input(path) as stream:
        source = _read(stream, path, options, expected, needs_labels, rows)
        if isinstance(source, LibsvmSource):
            yield source
            return
        yield add_partition_columns(source, path, [*expected, *options.partitions])
        # The encoding is known only once the file has been read.
        if stream.encoding == "cp1252" and options.encoding is None:
            source.remarks.append("read as Windows-1252")


def _read(
    stream: InputStream,
    path: str,
    options: ReadOptions,
    expected: Collection[str],
    needs_labels: bool,
    rows: range | None,
) -> DataSource:
    reporter = stream.reporter
    format = options.format or _binary_format(stream.first_bytes)
    if format == "xlsx":
        from riskmin.cli._datafiles import workbook

        return workbook.read(stream.read(), reporter.name, options, expected)
    if format == "parquet":
        content = Path(path) if path != "-" and stream.is_regular_file else stream.read()
        return parquet.read(content, reporter.name, rows)

    preview, blocks = peek_lines(stream.blocks(options.encoding), PREVIEW_LINES)
    if format is None:
        refuse_non_tables("\n".join(preview), reporter)
        has_libsvm_suffix = not _LIBSVM_SUFFIXES.isdisjoint(Path(path).suffixes[-2:])
        format = "libsvm" if has_libsvm_suffix or libsvm.looks_like_libsvm(preview) else "csv"
    if format == "libsvm":
        return LibsvmSource(reporter, libsvm.parse_blocks(blocks, reporter, needs_labels=needs_labels))
    return delimited.read(blocks, preview, reporter, options, expected)


def _binary_format(first_bytes: bytes) -> str | None:
    if first_bytes.startswith(parquet.MAGIC):
        return "parquet"
    if first_bytes.startswith(_ZIP_MAGIC):
        return "xlsx"
    return None
