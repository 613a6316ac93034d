"""Writing LIBSVM's text, with each number in the fewest digits that give it back exactly."""

import math

import numpy as np
import orjson

from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Array, Matrix


def format_numbers(values: Array) -> list[str]:
    """Adding 0.0 turns -0.0 into 0. JSON has no infinity."""
    numbers = (np.ravel(values) + 0.0).tolist()
    return [orjson.dumps(each).decode().removesuffix(".0") if math.isfinite(each) else str(each) for each in numbers]


def format_rows(leading: Matrix, X: CsrRows) -> bytes:
    """Return a line for each row: its `leading` numbers, and then index:value for each stored value. All are finite."""
    n_rows, n_leading = leading.shape
    if not n_rows:
        return b""
    starts = n_leading * np.arange(n_rows + 1) + 2 * X.indptr
    index_positions = n_leading * (X.entry_rows() + 1) + 2 * np.arange(X.nnz)
    numbers = np.empty(starts[-1])
    numbers[starts[:-1, None] + np.arange(n_leading)] = leading
    numbers[index_positions] = X.indices
    numbers[index_positions + 1] = X.data
    separators = np.full(len(numbers), ord(" "), np.uint8)
    separators[index_positions] = ord(":")
    separators[starts[1:] - 1] = ord("\n")

    # A JSON array is the quickest way to the digits. Its commas are then replaced.
    array = orjson.dumps(numbers + 0.0, option=orjson.OPT_SERIALIZE_NUMPY)
    text = np.frombuffer((array[1:-1] + b",").replace(b".0,", b","), np.uint8).copy()
    text[text == ord(",")] = separators
    return text.tobytes()
