"""A kernel expansion laid out for scoring one row at a time.

A sweep puts the queries across the vector lanes, which a single row would leave nearly empty. Here the support vectors
lie across them, and then the outputs do. Every value and every sum is rounded as in a sweep, so a row's scores do not
depend on the rows that it comes with.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._runtime.jit import jit
from riskmin._runtime.simd import aligned, fill, fma, item, lanes, load, put, store, width
from riskmin._runtime.types import IndexMatrix, Indices, Matrix, Rows, Tensor, Vector
from riskmin._spaces.gram.epilogue import TILE_LINES
from riskmin._spaces.gram.profile import Profile, apply_profile
from riskmin._spaces.gram.row_cache import padded_size


class Expansion(NamedTuple):
    """Sums over runs of points. Row j of the coefficients, on run c, adds to the output `outputs[c, j]`."""

    counts: Indices
    coefficients: Matrix
    outputs: Indices
    intercepts: Vector


class RowScorer:
    """The scorer of an expansion, for an evaluator whose sweeps sum `strip_lines` columns at a time.

    `write_arguments(X, out)` writes the profile's arguments of each row and every point.
    """

    def __init__(
        self, profile: Profile, write_arguments: Callable[[Rows, Matrix], None], strip_lines: int, expansion: Expansion
    ) -> None:
        n_rows, n_points = expansion.coefficients.shape
        step = lanes(np.float64, 1)
        coefficients = aligned((-(-n_rows // step), n_points, step), np.float64)
        coefficients[-1] = 0.0
        for top, part in zip(range(0, n_rows, step), coefficients, strict=True):
            part[:, : n_rows - top] = expansion.coefficients[top : top + step].T

        self._write_arguments = write_arguments
        self._n_outputs = len(expansion.intercepts)
        self._row_length = padded_size(n_points, np.float64)
        self._model = (
            profile,
            strip_lines,
            np.array(expansion.counts, np.intp),
            coefficients,
            np.array(expansion.outputs, np.intp),
            np.array(expansion.intercepts, np.float64),
        )

    def scores(self, X: Rows) -> Matrix:
        arguments = np.zeros((X.shape[0], self._row_length))
        self._write_arguments(X, arguments)
        out = np.zeros((len(arguments), self._n_outputs))
        _add_scores(*self._model, arguments, np.empty(lanes(np.float64, 1)), out)
        return out


@jit
def _add_scores(
    profile: Profile,
    strip_lines: int,
    counts: Indices,
    coefficients: Tensor,
    outputs: IndexMatrix,
    intercepts: Vector,
    arguments: Matrix,
    spare: Vector,
    out: Matrix,
) -> None:
    """Turn the arguments into kernel values, and add their products and the intercepts to `out`."""
    for j in range(0, arguments.size, width(arguments, 4)):
        store(arguments, j, apply_profile(profile, load(arguments, j, 4), arguments))

    step = width(arguments, 1)
    for row in range(len(out)):
        values = arguments[row]
        scores = out[row]
        for part in range(len(coefficients)):
            start = 0
            for run in range(len(counts)):
                stop = start + counts[run]
                product = fill(values, 0.0, 1)
                left = start
                while left < stop:
                    right = min(left + strip_lines, stop)
                    sums = fill(values, 0.0, 1)
                    for top in range(left, right, TILE_LINES):
                        partial = fill(values, 0.0, 1)
                        for j in range(top, min(top + TILE_LINES, right)):
                            position = (part * coefficients.shape[1] + j) * step
                            partial = fma(item(values, j), load(coefficients, position, 1), partial)
                        sums = sums + partial
                    product = product + sums
                    left = right
                store(spare, 0, product)
                for lane in range(min(step, outputs.shape[1] - part * step)):
                    output = item(outputs, run * outputs.shape[1] + part * step + lane)
                    put(scores, output, item(scores, output) + item(spare, lane))
                start = stop
        for output in range(len(intercepts)):
            put(scores, output, item(scores, output) + item(intercepts, output))
