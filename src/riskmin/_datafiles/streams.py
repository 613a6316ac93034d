"""A file or standard input, read once from start to end: unzipped, decoded, and cut into blocks of whole lines."""

import codecs
import contextlib
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from riskmin._datafiles.errors import LONGEST_LINE, Place

_BLOCK = 2**21
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_PACKED = {b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "Zstandard"}


class Block(NamedTuple):
    """Whole lines. Each ends in a line feed, whatever it ended in."""

    first_line: int
    text: str


@contextlib.contextmanager
def opened(path: str) -> Iterator["Stream"]:
    """The path "-" is standard input."""
    place = Place("standard input" if path == "-" else path)
    with contextlib.ExitStack() as stack:
        with _reading(place):
            file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            file = file if hasattr(file, "peek") else io.BytesIO(file.read())
            if _start(file).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            stream = Stream(place, file)
        yield stream


@contextlib.contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise place.error(f"it is a gzip file that is damaged or cut short ({error}).") from error
    except IsADirectoryError as error:
        raise place.error("it is a folder, where one file is needed.") from error
    except OSError as error:
        raise place.error(f"it cannot be read: {error.strerror or error}.") from error


def _start(file: Any) -> bytes:
    return bytes(file.peek(8)[:8] if hasattr(file, "peek") else file.getbuffer()[:8])


class Stream:
    """`start` is the first few bytes. `encoding` is None for as long as the text has been ASCII."""

    def __init__(self, place: Place, file: Any) -> None:
        self.place, self._file, self.start = place, file, _start(file)
        self.encoding: str | None = None

    @property
    def is_plain_file(self) -> bool:
        return isinstance(self._file, io.BufferedReader) and self._file.seekable()

    def read(self, size: int = -1) -> bytes:
        with _reading(self.place):
            return bytes(self._file.read(size))

    def blocks(self, encoding: str | None = None) -> Iterator[Block]:
        for mark, method in _PACKED.items():
            if self.start.startswith(mark):
                raise self.place.error(f"it is packed with {method}. Unpack it first; only gzip is read as it is.")
        self.encoding = next((name for mark, name in _MARKS.items() if self.start.startswith(mark)), encoding)
        line, rest, decoder, newlines = 1, "", None, io.IncrementalNewlineDecoder(None, translate=True)
        for turn in itertools.count():
            raw = self.read(_BLOCK)
            if self.encoding is None and not raw.isascii():
                self.encoding = "utf-8" if _is_mostly_utf8(raw) else "cp1252"
            if decoder is None and self.encoding is not None:
                decoder = codecs.getincrementaldecoder(self.encoding)()
            text = rest + newlines.decode(self._decoded(raw, decoder, line), final=not raw)
            text = text if turn else text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
            if (at := text.find("\0")) >= 0:
                raise self.place.error(
                    "this is not text: it has a zero byte. UTF-16 with no byte-order mark needs --encoding utf-16-le.",
                    line + text.count("\n", 0, at),
                )
            if len(text) > LONGEST_LINE and not 0 <= text.find("\n") <= LONGEST_LINE:
                raise self.place.error(f"it is longer than the limit, {LONGEST_LINE:,} characters.", line)
            if not raw:
                text = text.removesuffix("\x1a")  # DOS's mark for the end
                yield from [Block(line, text.removesuffix("\n") + "\n")] * bool(text)
                return
            end = text.rfind("\n") + 1
            if end:
                yield Block(line, text[:end])
            line, rest = line + text.count("\n"), text[end:]

    def _decoded(self, raw: bytes, decoder: codecs.IncrementalDecoder | None, line: int) -> str:
        try:
            return raw.decode("ascii") if decoder is None else decoder.decode(raw, final=not raw)
        except UnicodeError as error:
            before = raw[: getattr(error, "start", 0)]
            raise self.place.error(
                f"this is not text in {self.encoding}. If it is in another encoding, name that with --encoding.",
                line + before.count(b"\n"),
            ) from error


def _is_mostly_utf8(raw: bytes) -> bool:
    """Other encodings seldom form a valid sequence by chance, so a file with many is UTF-8, if perhaps damaged."""
    text, used = codecs.utf_8_decode(raw, "ignore", len(raw) < _BLOCK)  # a full block may end inside a character
    valid, invalid = len(text) - len(text.encode("ascii", "ignore")), used - len(text.encode())
    return valid >= invalid


def first_lines(blocks: Iterator[Block], count: int) -> tuple[list[str], Iterator[Block]]:
    """At least `count` lines, unless there are fewer or they are very long; and all the blocks, still to be read."""
    seen: list[Block] = []
    lines: list[str] = []
    while len(lines) < count and len(seen) < 2 and (block := next(blocks, None)):
        seen.append(block)
        lines += block.text.split("\n", count)[:-1]
    return lines[:count], itertools.chain(seen, blocks)
