"""The compiled pass that finds the numbers in LIBSVM's text, and the first line that breaks its grammar."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import inlined, jit
from riskmin._runtime.simd import item
from riskmin._runtime.types import Array, ArrayOf, Indices, ReadOnly, Vector
from riskmin.cli._datafiles.limits import MAX_INDEX

_Bytes: TypeAlias = Annotated[Array, ArrayOf(np.uint8)]

_SPACE, _TAB, _NEWLINE, _COLON, _POINT, _PLUS, _MINUS, _ZERO, _LOWER_E, _UPPER_E = b" \t\n:.+-0eE"
# A product or a quotient of two exact floats is correctly rounded, and these are the exact ones (Clinger, 1990).
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
_MAX_EXACT_INTEGER = 2**53


class ScannedText(NamedTuple):
    """The numbers of the lines that are not blank."""

    values: Vector
    #: The index before each value, or -1 for one that leads its line.
    indices: Indices
    #: Where each line's values end.
    ends: Indices
    #: The number of each line in the text, from 0.
    lines: Indices


def scan(text: str, n_leading: int) -> tuple[ScannedText, int | None]:
    """Return the numbers, and the first line that is not `n_leading` finite numbers and then index:value pairs."""
    characters = np.frombuffer(f"{text}\n".encode(), np.uint8)
    max_values = len(characters) // 2
    max_lines = np.count_nonzero(characters == _NEWLINE)
    found = ScannedText(np.empty(max_values), np.empty(max_values, np.intp), *np.empty((2, max_lines), np.intp))
    long_numbers = np.empty(len(characters), np.uint8)
    n_lines, n_values, n_long_bytes, bad_line = _scan(characters, n_leading, found, long_numbers)

    values = found.values[:n_values]
    if n_long_bytes:
        values[np.isnan(values)] = np.fromstring(long_numbers[:n_long_bytes].tobytes(), sep=" ")
        overflows = np.flatnonzero(np.isinf(values))
        if len(overflows) and (row := found.ends[:n_lines].searchsorted(overflows[0], side="right")) < n_lines:
            bad_line = int(found.lines[row])
    scanned = ScannedText(values, found.indices[:n_values], found.ends[:n_lines], found.lines[:n_lines])
    return scanned, None if bad_line < 0 else bad_line


@jit
def _scan(text: ReadOnly[_Bytes], n_leading: int, out: ScannedText, long_numbers: _Bytes) -> tuple[int, int, int, int]:
    """Scan text that ends in a line feed. Return the counts of lines, values and long bytes, and a bad line or -1.

    A number that cannot be converted exactly here is stored as NaN, and its text is added to `long_numbers`.
    """
    at = line = n_lines = n_values = n_long_bytes = 0
    while at < len(text):
        n_on_line = 0
        last_index = -1
        at = _skip_blanks(text, at)
        while text[at] != _NEWLINE:
            index = -1
            if n_on_line >= n_leading:
                start, sign = _read_sign(text, at)
                at, index = _read_digits(text, start, 0)
                index *= sign
                if at == start or text[at] != _COLON or not last_index < index <= MAX_INDEX:
                    return n_lines, n_values, n_long_bytes, line
                last_index = index
                at += 1
                while text[at] == _SPACE or text[at] == _TAB:  # LIBSVM reads "1: 5" as "1:5".
                    at += 1
            start = at
            at, value = _read_number(text, start)
            if at == start or not (text[at] == _NEWLINE or _is_blank(text[at])):
                return n_lines, n_values, n_long_bytes, line
            if np.isnan(value):
                for k in range(start, at):
                    long_numbers[n_long_bytes + k - start] = text[k]
                n_long_bytes += at - start + 1
                long_numbers[n_long_bytes - 1] = _SPACE
            out.values[n_values] = value
            out.indices[n_values] = index
            n_values += 1
            n_on_line += 1
            at = _skip_blanks(text, at)

        if n_on_line:
            if n_on_line < n_leading:
                return n_lines, n_values, n_long_bytes, line
            out.ends[n_lines] = n_values
            out.lines[n_lines] = line
            n_lines += 1
        at += 1
        line += 1
    return n_lines, n_values, n_long_bytes, -1


@inlined
def _read_number(text: _Bytes, start: int) -> tuple[int, float]:
    """Return where a decimal number ends, which is `start` if there is none, and its value or NaN."""
    first, sign = _read_sign(text, start)
    at, mantissa = _read_digits(text, first, 0)
    n_digits = at - first
    exponent = 0
    if text[at] == _POINT:
        first = at + 1
        at, mantissa = _read_digits(text, first, mantissa)
        n_digits += at - first
        exponent = first - at
    if not n_digits:
        return start, np.nan
    if text[at] == _LOWER_E or text[at] == _UPPER_E:
        first, exponent_sign = _read_sign(text, at + 1)
        at, written = _read_digits(text, first, 0)
        if at == first:
            return start, np.nan
        exponent += exponent_sign * written
    if mantissa > _MAX_EXACT_INTEGER or abs(exponent) >= len(_POWERS_OF_TEN):
        return at, np.nan
    power = _POWERS_OF_TEN[abs(exponent)]
    return at, sign * (mantissa * power if exponent >= 0 else mantissa / power)


@inlined
def _read_digits(text: _Bytes, at: int, value: int) -> tuple[int, int]:
    """Append a run of digits to an integer, which stops growing once it is too large to be exact."""
    while _ZERO <= item(text, at) <= _ZERO + 9:
        if value <= _MAX_EXACT_INTEGER:
            value = 10 * value + int(np.intp(item(text, at)) - _ZERO)
        at += 1
    return at, value


@inlined
def _read_sign(text: _Bytes, at: int) -> tuple[int, int]:
    if text[at] == _MINUS:
        return at + 1, -1
    return (at + 1 if text[at] == _PLUS else at), 1


@inlined
def _skip_blanks(text: _Bytes, at: int) -> int:
    while _is_blank(text[at]):
        at += 1
    return at


@inlined
def _is_blank(character: int) -> bool:
    return character == _SPACE or (_TAB <= character <= _TAB + 4 and character != _NEWLINE)
