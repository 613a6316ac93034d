"""The kernel matrix of one small class pair, as compiled code uses it: cached float32 rows, and float64 scores.

Its points are those of the first class, followed by those of the second.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.simd import aligned, fill, fma, item, load, put, store, width
from riskmin._runtime.types import Array, Float32, IndexMatrix, Indices, Matrix, Vector
from riskmin._runtime.vectors import add_multiple, dot
from riskmin._spaces.gram.profile import Profile, apply_profile
from riskmin._spaces.gram.row_cache import (
    NO_BLOCKS,
    NO_PROFILE,
    BlockView,
    RowCache,
    RowSource,
    StoredBlocks,
    compute_row,
    forget_rows,
    padded_size,
)


class PairKernels(NamedTuple):
    """The source of some pairs' kernel values, on points that are sorted by class: packed points, or stored blocks."""

    class_starts: Indices
    diagonal: Vector
    profile: Profile
    #: All the points, packed in float64. It is empty if the values are stored.
    points: Matrix
    #: The blocks of each class with itself. `layout[c]` has that of class c, and its position among the stored points.
    within: Vector
    layout: IndexMatrix
    #: The block of the stored points from position `top` on with those from `left` on, whose rows are `stride` long.
    between: Vector
    top: int
    left: int
    stride: int


class PairGram(NamedTuple):
    """The counterpart of a `Gram`. One is allocated for many pairs, and `open_pair` gives it to each in turn."""

    cache: Float32[RowCache]
    #: The pair's points in float64, if its values are not stored.
    points: Matrix
    #: `scores` is K @ `scored` in float64.
    scores: Vector
    scored: Vector
    #: Room for a change in the coefficients, and for some of the points in each of two layouts.
    change: Vector
    point_rows: Matrix
    point_columns: Matrix

    @classmethod
    def of(cls, kernels: PairKernels, size: int) -> Self:
        """The memory for pairs of up to `size` points."""
        n_padded = padded_size(size, np.float32)
        depth = len(kernels.points)
        single: Array = aligned((depth, n_padded), np.float32)
        double: Array = aligned((2, depth, n_padded), np.float64)
        single[:] = double[:] = 0.0  # Padding must be finite.
        diagonal, scores, scored, change = np.empty((4, n_padded + 8))
        source = RowSource(size, NO_PROFILE, single, NO_BLOCKS)
        cache = RowCache(source, diagonal, np.empty(size + 1, np.intp), aligned((size * n_padded,), np.float32))
        return cls(cache, double[0], scores, scored, change, np.empty((size, depth)), double[1])


@helper
def open_pair(kernels: PairKernels, first: int, second: int, memory: PairGram) -> PairGram:
    """Return the matrix of two classes, with no rows cached and with coefficients of 0."""
    class_starts = kernels.class_starts
    n_first = class_starts[first + 1] - class_starts[first]
    size = n_first + class_starts[second + 1] - class_starts[second]
    cache = memory.cache
    single = cache.source.points
    for label, position in ((first, 0), (second, n_first)):
        start = class_starts[label]
        count = class_starts[label + 1] - start
        for j in range(count):
            cache.diagonal[position + j] = kernels.diagonal[start + j]
        for k in range(len(single)):
            for j in range(count):
                value = item(kernels.points, k * kernels.points.shape[1] + start + j)
                put(memory.points, k * single.shape[1] + position + j, value)
                put(single, k * single.shape[1] + position + j, value)
    for j in range(size + -size % width(memory.scores, 4)):
        memory.scores[j] = memory.scored[j] = 0.0
    forget_rows(cache.starts, cache.values, size)

    layout = kernels.layout
    corner = (layout[first, 2] - kernels.top) * kernels.stride + layout[second, 2] - kernels.left
    blocks = StoredBlocks(
        kernels.within,
        kernels.between,
        n_first,
        BlockView(layout[first, 0], layout[first, 1]),
        BlockView(layout[second, 0], layout[second, 1]),
        BlockView(corner, kernels.stride),
    )
    cache = RowCache(
        RowSource(size, kernels.profile, single, blocks), cache.diagonal[:size], cache.starts, cache.values
    )
    return PairGram(
        cache, memory.points, memory.scores, memory.scored, memory.change, memory.point_rows, memory.point_columns
    )


@helper
def update_scores(gram: PairGram, coefficients: Vector) -> None:
    """Make `gram.scores` start with K @ coefficients, in float64.

    The last scores are updated if that is quicker than a fresh start, and leaves no more rounding error.
    """
    size = len(coefficients)
    change = gram.change
    n_changed = n_support = 0
    change_norm = norm = 0.0
    for i in range(size):
        change[i] = coefficients[i] - gram.scored[i]
        gram.scored[i] = coefficients[i]
        n_changed += change[i] != 0
        n_support += coefficients[i] != 0
        change_norm += abs(change[i])
        norm += abs(coefficients[i])
    if n_changed:
        if not (n_changed < 0.8 * n_support and change_norm < norm):
            for i in range(size):
                change[i] = coefficients[i]
                gram.scores[i] = 0.0
        if len(gram.points):
            _add_computed_product(gram, change[:size])
        else:
            _add_stored_product(gram.cache.source.blocks, change[:size], gram.scores)


@helper
def scale_coefficients(gram: PairGram, coefficients: Vector, factor: float) -> None:
    """Multiply the coefficients by a factor, in place. The known scores follow them."""
    for i in range(len(coefficients)):
        coefficients[i] = factor * coefficients[i] + 0.0  # adding 0 turns -0.0 into 0.0
        gram.scored[i] *= factor
        gram.scores[i] *= factor


@helper
def error_gain(gram: PairGram, coefficients: Vector) -> float:
    """As `Gram.error_gain`: the error of K @ coefficients, for each unit of relative error in the kernel's values."""
    squares = largest_diagonal = 0.0
    for j in range(len(coefficients)):
        size = abs(gram.cache.diagonal[j]) if coefficients[j] != 0 else 0.0
        squares += coefficients[j] * coefficients[j] * size
        largest_diagonal = max(largest_diagonal, size)
    return math.sqrt(squares * largest_diagonal)


@helper
def exact_block(gram: PairGram, members: Indices, out: Matrix) -> None:
    """Write K[members, members] to the corner of `out`, whose rows must have room for their padding."""
    source = gram.cache.source
    if len(gram.points):
        for k in range(len(gram.points)):
            for j in range(len(members)):
                gram.point_columns[k, j] = gram.points[k, members[j]]
        for i in range(len(members)):
            compute_row(source.profile, gram.point_columns, len(members), i, out, i * out.shape[1])
        return

    within, between, n_first, first, second, cross = source.blocks
    for i in range(len(members)):
        row = members[i]
        for j in range(i, len(members)):
            column = members[j]
            if column < n_first:
                value = within[first.corner + row * first.stride + column]
            elif row < n_first:
                value = between[cross.corner + row * cross.stride + column - n_first]
            else:
                value = within[second.corner + (row - n_first) * second.stride + column - n_first]
            out[i, j] = out[j, i] = value


@helper
def _add_stored_product(blocks: StoredBlocks, coefficients: Vector, out: Vector) -> None:
    within, between, n_first, first, second, cross = blocks
    n_second = len(coefficients) - n_first
    of_second = coefficients[n_first:]
    second_out = out[n_first:]
    n_used = 0
    for i in range(n_second):
        n_used += of_second[i] != 0
    reads_columns = 6 * n_used < n_second  # A few columns of the cross block are quicker to read than all its rows.
    for i in range(n_first):
        cross_row = between[cross.corner + i * cross.stride :]
        if not reads_columns:
            out[i] += dot(cross_row, of_second, 0, n_second)
        if coefficients[i] != 0:
            add_multiple(coefficients[i], within[first.corner + i * first.stride :], out, 0, n_first)
            add_multiple(coefficients[i], cross_row, second_out, 0, n_second)
    for i in range(n_second):
        if of_second[i] != 0:
            add_multiple(of_second[i], within[second.corner + i * second.stride :], second_out, 0, n_second)
            for j in range(n_first if reads_columns else 0):
                put(out, j, fma(of_second[i], item(between, cross.corner + j * cross.stride + i), item(out, j)))


@helper
def _add_computed_product(gram: PairGram, coefficients: Vector) -> None:
    """Add K @ coefficients to the scores. The coefficients are used up."""
    profile = gram.cache.source.profile
    points = gram.points
    support = gram.point_rows
    out = gram.scores
    depth, stride = points.shape
    n_support = 0
    for i in range(len(coefficients)):
        if coefficients[i] != 0:
            for k in range(depth):
                support[n_support, k] = points[k, i]
            coefficients[n_support] = coefficients[i]
            n_support += 1

    # Two support vectors at a time keep the CPU busy. An odd one is paired with itself, at a coefficient of 0.
    for j in range(0, len(coefficients), width(out, 4)):
        sums = fill(out, 0.0, 4)
        for i in range(0, n_support, 2):
            line0 = i * depth
            line1 = min(i + 1, n_support - 1) * depth
            offsets = load(points, j, 4)
            argument0 = offsets + item(support, line0)
            argument1 = offsets + item(support, line1)
            for k in range(1, depth):
                feature = load(points, k * stride + j, 4)
                argument0 = fma(item(support, line0 + k), feature, argument0)
                argument1 = fma(item(support, line1 + k), feature, argument1)
            sums = fma(item(coefficients, i), apply_profile(profile, argument0, out), sums)
            partner = item(coefficients, i + 1) if i + 1 < n_support else 0.0
            sums = fma(partner, apply_profile(profile, argument1, out), sums)
        store(out, j, load(out, j, 4) + sums)
