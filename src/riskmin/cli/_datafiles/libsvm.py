"""LIBSVM's text format: on each line some numbers, usually one label, and then index:value for each feature."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin.cli._datafiles.errors import FileReporter, quote
from riskmin.cli._datafiles.libsvm_scanner import scan
from riskmin.cli._datafiles.limits import MAX_INDEX
from riskmin.cli._datafiles.streams import TextBlock, open_input

_FEATURE = re.compile(r"(?:^|\s)\d+:(?:[ \t]+(?=[-+.\d]))?[^\s,;]+(?:\s|$)")
_LABEL = re.compile(r"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:\s|$)")


class LibsvmRows(NamedTuple):
    """Parsed lines of LIBSVM's text."""

    #: The numbers that lead each line: a label, or in a model file the dual coefficients.
    leading: Matrix
    #: Column k is the feature of index k, whatever the file's first index is. Zeros that were written out are stored.
    X: CsrRows
    lines: Indices

    @classmethod
    def concat(cls, parts: Sequence["LibsvmRows"]) -> "LibsvmRows":
        return cls(
            leading=np.concatenate([part.leading for part in parts]),
            X=CsrRows.concat([part.X for part in parts]),
            lines=np.concatenate([part.lines for part in parts]),
        )

    @property
    def labels(self) -> Vector:
        return self.leading[:, 0]

    @property
    def max_index(self) -> int:
        return int(self.X.indices.max(initial=0))

    def line_of(self, entry: int) -> int:
        """Return the line of the stored value `X.data[entry]`."""
        return int(self.lines[self.X.indptr.searchsorted(entry, side="right") - 1])


class LibsvmSource(NamedTuple):
    """An open file of LIBSVM's text, whose `batches` can be read once."""

    reporter: FileReporter
    batches: Iterator[LibsvmRows]

    def read_all(self) -> LibsvmRows:
        return LibsvmRows.concat(list(self.batches))


def looks_like_libsvm(lines: list[str]) -> bool:
    """Return whether most lines that have several fields have an index:value pair."""
    lines = [line[:1000].partition("#")[0].strip() for line in lines]
    lines = [line for line in lines if line]
    has_feature = [bool(_FEATURE.search(line)) for line in lines]
    n_with_fields = sum(len(line.split()) > 1 or "," in line or ";" in line for line in lines)
    if not any(has_feature) or 2 * sum(has_feature) < n_with_fields:
        return False
    # A table's first line has names, even if a later one is like "1<tab>10:30".
    return has_feature[0] or bool(_LABEL.match(lines[0]))


def read(path: str) -> tuple[FileReporter, LibsvmRows]:
    with open_input(path) as stream:
        return stream.reporter, LibsvmRows.concat(list(parse_blocks(stream.blocks(), stream.reporter)))


def parse_blocks(
    blocks: Iterable[TextBlock], reporter: FileReporter, *, needs_labels: bool = True
) -> Iterator[LibsvmRows]:
    """Yield the rows of each block that has any. A file with none is an error."""
    is_empty = True
    for block in blocks:
        rows = parse_block(block, reporter, needs_labels=needs_labels)
        if len(rows.lines):
            is_empty = False
            yield rows
    if is_empty:
        raise reporter.error("it has no rows.")


def parse_block(
    block: TextBlock, reporter: FileReporter, n_leading: int = 1, *, needs_labels: bool = True
) -> LibsvmRows:
    """Parse the lines that are not blank, each of which starts with `n_leading` numbers."""
    text = _plain_text(block.text, needs_labels)
    scanned, bad_line = scan(text, n_leading)
    if bad_line is not None:
        raise reporter.error(_describe_fault(text.split("\n")[bad_line], n_leading), block.first_line + bad_line)
    n_rows = len(scanned.lines)
    is_feature = scanned.indices >= 0
    indptr = np.append(0, scanned.ends) - n_leading * np.arange(n_rows + 1)
    X = CsrRows(indptr, scanned.indices[is_feature], scanned.values[is_feature], (n_rows, MAX_INDEX + 1))
    return LibsvmRows(scanned.values[~is_feature].reshape(n_rows, n_leading), X, block.first_line + scanned.lines)


def _plain_text(text: str, needs_labels: bool) -> str:
    """Remove comments, query ids and unusual spaces. If labels are optional, a missing one becomes 0."""
    if not text.isascii():
        text = re.sub(r"[^\S\x00-\x7f]", " ", text)
    if "#" in text:
        text = re.sub(r"#.*", "", text)
    # A pattern that starts with a line feed is found far sooner than one that starts with "^".
    if "q" in text:
        text = re.sub(r"(\n[^\S\n]*\S+[^\S\n]+)qid:[ \t]*[0-9]+(?!\S)", r"\1", f"\n{text}")[1:]
    if not needs_labels:
        text = re.sub(r"\n(?=[^\S\n]*[0-9]+:)", "\n0 ", f"\n{text}")[1:]
    return text


def _describe_fault(line: str, n_leading: int) -> str:
    tokens = re.findall(r"\S+", re.sub(r":[ \t]+", ":", line), re.ASCII)
    if len(tokens) < n_leading:
        return f"it has fewer than the {n_leading} coefficients."
    for token in tokens[:n_leading]:
        if not math.isfinite(parse_number(token)):
            return _describe_bad_leading(token, n_leading)
    previous_index = -1
    for token in tokens[n_leading:]:
        index_text, colon, value_text = token.partition(":")
        if not colon or not re.fullmatch(r"\+?[0-9]+|-0+", index_text):
            return f"{quote(token)} is not index:value, with a whole index of at least 0."
        index = int(index_text.lstrip("+-0")[:20] or "0")
        if index > MAX_INDEX:
            return f"the index in {quote(token)} is above the limit, {MAX_INDEX:,}."
        if not math.isfinite(parse_number(value_text)):
            return f"the value in {quote(token)} is not a finite number."
        if index == previous_index:
            return f"the index {index} is repeated."
        if index < previous_index:
            return f"the index {index} comes after {previous_index}, but indices must rise."
        previous_index = index
    raise AssertionError(f"The scanner refused {quote(line)}, which has no fault.")


def parse_number(word: str) -> float:
    """Return the number that C would read from the whole of a word, or NaN."""
    try:
        return float(word) if word.isascii() and word.isprintable() and "_" not in word else math.nan
    except ValueError:
        return math.nan


def _describe_bad_leading(token: str, n_leading: int) -> str:
    what = "label" if n_leading == 1 else "coefficient"
    if ":" in token:
        return f"a {what} is missing before {quote(token)}."
    hint = " LIBSVM's text has one label a line, then index:value, with spaces between." if "," in token else ""
    return f"the {what} {quote(token)} is not a finite number.{hint}"
