"""Cutting blocks and products into tasks for threads. The cuts never change a result's rounding."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import count_rows, take
from riskmin._runtime.simd import aligned
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram.evaluator import TILE, KernelEvaluator

# The least work that repays waking a thread.
_MIN_TASK_NS = 2e5
_THREAD_START_NS = 1e5
_SYMMETRIC_TASK_NS = 2e6
# The most work for one call of an evaluator, which keeps Ctrl-C prompt.
_MAX_CALL_NS = 8e7
_MAX_CALL_ROWS = 64 * TILE
#: From this time for a value, a square block is computed on one side of its diagonal, in bands, and mirrored.
MIRRORING_NS = 5.0
_BAND_WIDTH = 128
# The numbers that are held for one batch of queries.
_QUERY_BATCH_ENTRIES = 2**22


def query_batches(X: Rows, n_outputs: int, *, stays_sparse: bool) -> Iterator[Rows]:
    """Yield runs of rows whose outputs take little memory, as does making sparse ones dense or dense ones sparse."""
    n_rows = count_rows(X)
    if is_sparse(X):
        entries_per_row = 1 + X.nnz // max(n_rows, 1) if stays_sparse else X.shape[1]
    else:
        entries_per_row = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 0
    batch_size = max(_QUERY_BATCH_ENTRIES // max(n_outputs, entries_per_row), 256)
    batch_size = min(batch_size, max(4 * _QUERY_BATCH_ENTRIES // n_outputs, 32))  # 1,000 classes have 499,500 pairs
    for start in range(0, n_rows, batch_size):
        yield X if n_rows <= batch_size else take(X, slice(start, start + batch_size))


def product(
    evaluator: KernelEvaluator, rows: Indices, columns: Indices, coefficients: Array, workers: Workers
) -> Matrix:
    """K[rows, columns] @ coefficients.T, from kernel values in the coefficients' precision."""
    out = np.zeros((len(rows), len(coefficients)))
    work_ns = evaluator.product_ns(len(rows), len(columns))
    if evaluator.is_on_gpu or not work_ns:
        evaluator.multiply(rows, columns, coefficients, out)
        return out
    max_rows, max_columns = max_call_shape(evaluator)
    if compiled := evaluator.compiled:
        for band, chunk in itertools.product(_cut(rows, max_rows * workers.available), _cut(columns, max_columns)):
            workers.checkpoint()
            compiled.multiply(rows[band], columns[chunk], coefficients[:, chunk], out[band], workers)
        return out

    def multiply_band(band: slice) -> None:
        for chunk in _cut(columns, max_columns):
            workers.checkpoint()
            evaluator.multiply(rows[band], columns[chunk], coefficients[:, chunk], out[band])

    workers.share(multiply_band, _row_bands(len(rows), work_ns, workers.available, max_rows))
    return out


def symmetric_product(evaluator: KernelEvaluator, points: Indices, coefficients: Vector, workers: Workers) -> Vector:
    """K[points, points] @ coefficients in float64, from the values on one side of the diagonal."""
    n_points = len(points)
    max_rows, max_columns = (n_points, n_points) if evaluator.is_on_gpu else max_call_shape(evaluator)
    height = min(TILE * (1 + n_points // (16 * TILE)), max_rows)
    # A task is a band's square on the diagonal, or some of its columns after that.
    width = max_columns if evaluator.is_on_gpu else _symmetric_task_width(evaluator, height)
    corners = [(top, left) for top in range(0, n_points, height) for left in range(top + height, n_points, width)]
    corners += [(top, top) for top in range(0, n_points, height)]
    row_sums: dict[tuple[int, int], Vector] = {}
    column_sums = np.zeros((-(-n_points // height), n_points))

    def multiply_piece(corner: tuple[int, int]) -> None:
        top, left = corner
        band = slice(top, top + height)
        if left == top:
            square = product(evaluator, points[band], points[band], coefficients[None, band], Workers())
            row_sums[corner] = square[:, 0]
            return
        row_sums[corner] = np.zeros(len(points[band]))
        for start in range(left, min(left + width, n_points), max_columns):
            workers.checkpoint()
            chunk = slice(start, min(start + max_columns, left + width))
            by_row, column_sums[top // height, chunk] = evaluator.multiply_both_ways(
                points[band], points[chunk], coefficients[band], coefficients[chunk]
            )
            row_sums[corner] += by_row

    (Workers() if evaluator.is_on_gpu else workers).share(multiply_piece, corners)
    sums = column_sums.sum(axis=0)
    for top, left in corners:
        sums[top : top + height] += row_sums[top, left]
    return sums


def _symmetric_task_width(evaluator: KernelEvaluator, height: int) -> int:
    """The columns of a task. They are few enough to keep many threads evenly busy."""
    return max(height, TILE * int(_SYMMETRIC_TASK_NS / evaluator.product_ns(height, TILE)))


def block(evaluator: KernelEvaluator, rows: Indices, columns: Indices, workers: Workers) -> Matrix:
    """K[rows, columns] in float64."""
    out = np.empty((len(rows), len(columns)))
    fill(evaluator, rows, columns, out, workers)
    return out


def fill(evaluator: KernelEvaluator, rows: Indices, columns: Indices, out: Array, workers: Workers) -> None:
    """Write K[rows, columns] to `out`, in its precision."""
    if not out.size:
        return
    if evaluator.is_on_gpu:
        evaluator.fill(rows, columns, out)
        return
    max_rows, max_columns = max_call_shape(evaluator)
    if len(columns) > max_columns:
        max_rows = max(max_rows * max_columns // len(columns) // TILE, 1) * TILE
    if compiled := evaluator.compiled:
        for band in _cut(rows, max_rows * workers.available):
            workers.checkpoint()
            compiled.fill(rows[band], columns, out[band], workers)
        return
    bands = _row_bands(len(rows), evaluator.ns_per_value * out.nbytes / 8, workers.available, max_rows)
    workers.share(lambda band: evaluator.fill(rows[band], columns, out[band]), bands)


def square_block(evaluator: KernelEvaluator, points: Indices, n_rows: int, dtype: DTypeLike, workers: Workers) -> Array:
    """K[points[:n_rows], points], in which the points past `n_rows` are padding."""
    out = aligned((n_rows, len(points)), dtype)
    fill_square(evaluator, points, out, workers)
    return out


def fill_square(evaluator: KernelEvaluator, points: Indices, out: Array, workers: Workers) -> None:
    """Write `square_block` to `out`."""
    n_rows = len(out)
    if evaluator.is_on_gpu or evaluator.ns_per_value < MIRRORING_NS:
        fill(evaluator, points[:n_rows], points, out, workers)
        return
    # A larger block is cut up here, for Ctrl-C.
    if (compiled := evaluator.compiled) and evaluator.ns_per_value * out.nbytes / 16 < _MAX_CALL_NS:
        compiled.fill_symmetric(points, out, workers)
        return

    def fill_and_mirror(left: int) -> None:
        right = min(left + _BAND_WIDTH, len(points))
        values = evaluator.block(points[: min(right, n_rows)], points[left:right], out.dtype)
        out[: len(values), left:right] = values
        out[left:right, :left] = values[:left, : n_rows - left].T

    tallest_first = range(0, len(points), _BAND_WIDTH)[::-1]
    workers.share(fill_and_mirror, tallest_first)


def max_call_shape(evaluator: KernelEvaluator) -> tuple[int, int]:
    """The most rows and columns for one call of the evaluator."""
    n_tiles = _MAX_CALL_NS / evaluator.ns_per_value / TILE**2
    max_rows = min(TILE * max(int(n_tiles), 1), _MAX_CALL_ROWS)
    multiple = evaluator.column_multiple
    max_columns = multiple * max(int(n_tiles * TILE**2 / _MAX_CALL_ROWS / multiple), 1)
    return max_rows, max_columns


def _cut(points: Indices, max_length: int) -> list[slice]:
    return [slice(start, start + max_length) for start in range(0, len(points), max_length)]


def _row_bands(n_rows: int, work_ns: float, n_threads: int, max_rows: int) -> list[slice]:
    """Cut the rows into few bands, since each packs the columns again. Whole tiles leave the rounding as it is."""
    n_bands = 1
    # Threads start one after another, so the best number of them grows as the root of the work.
    n_threads = min(n_threads, int(math.sqrt(work_ns / _THREAD_START_NS)))
    if n_threads > 1:
        bands_per_thread = min(1 + int(work_ns / n_threads / 4e6), 8)
        n_bands = min(int(work_ns / _MIN_TASK_NS), n_threads * bands_per_thread)
    n_tiles = -(-n_rows // TILE)
    n_bands = min(max(n_bands, -(-n_rows // max_rows), 1), n_tiles)
    return [slice(TILE * (n_tiles * i // n_bands), TILE * (n_tiles * (i + 1) // n_bands)) for i in range(n_bands)]
