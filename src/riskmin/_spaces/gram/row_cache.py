"""A small kernel matrix whose rows compiled code computes, or copies from stored blocks, when it first reads them.

Blocks are quicker for each value. But on a thousand points of a few features, a return to Python for each block costs
as much as the block.
"""

from typing import NamedTuple, Self

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.simd import aligned, fma, item, lanes, load, put, store, width
from riskmin._runtime.types import Array, Indices, RealMatrix, RealVector, Vector
from riskmin._spaces.gram.profile import FAR_OFFSET, Profile, apply_profile


def padded_size(n_points: int, dtype: type) -> int:
    """The length of a cached row on so many points, which is a whole number of SIMD vectors."""
    return n_points + -n_points % lanes(dtype, 4)


class PointSet(NamedTuple):
    """Packed points. Point i is `points[:, i]`: its offset, then its scaled features."""

    profile: Profile
    points: Array

    def are_near(self) -> Array:
        """Whether each point is near enough to the centre. A `RowCache` does not repair the values of a far one."""
        return (self.points[0] >= FAR_OFFSET) | (not self.profile.gaussian)


class BlockView(NamedTuple):
    """A matrix inside a flat array, whose entry (i, j) is at `corner + i * stride + j`."""

    corner: int
    stride: int


class StoredBlocks(NamedTuple):
    """The kernel matrix of two classes in float64: a block `within` each, and the block `between` them."""

    within: Vector
    between: Vector
    n_first: int
    first: BlockView
    second: BlockView
    cross: BlockView


class RowSource(NamedTuple):
    """The rows of a kernel matrix of some `size`. They come from the packed `points` or, with none, the `blocks`."""

    size: int
    profile: Profile
    points: RealMatrix
    blocks: StoredBlocks


_NOWHERE = BlockView(0, 0)
NO_BLOCKS = StoredBlocks(np.empty(0), np.empty(0), 0, _NOWHERE, _NOWHERE, _NOWHERE)
NO_PROFILE = Profile(gaussian=True, scale=0.0)


class RowCache(NamedTuple):
    """A kernel matrix with room for every row."""

    source: RowSource
    #: It is empty if every row is present from the start.
    diagonal: Vector
    #: Row i starts at `values[starts[i]]`, or is yet to be fetched if that is -1. The last entry is where room starts.
    starts: Indices
    values: RealVector

    @classmethod
    def of_points(cls, point_set: PointSet, diagonal: Vector) -> Self:
        """An empty cache. The points past the length of `diagonal` are padding."""
        size = len(diagonal)
        profile, points = point_set
        values = aligned((size * points.shape[1],), points.dtype)
        starts = np.empty(size + 1, np.intp)
        values[: points.shape[1]] = 0.0
        starts[:] = -1
        starts[size] = 0
        return cls(RowSource(size, profile, points, NO_BLOCKS), diagonal, starts, values)

    @classmethod
    def of_block(cls, block: Array) -> Self:
        """A view of a matrix that is held whole, with rows that are padded to two vector registers."""
        size, stride = block.shape
        source = RowSource(size, NO_PROFILE, np.empty((0, 0), block.dtype), NO_BLOCKS)
        return cls(source, np.empty(0), np.arange(size + 1) * stride, block.reshape(-1))

    @property
    def n_fetched(self) -> int:
        return int(np.count_nonzero(self.starts[:-1] >= 0))


class RowSubset(NamedTuple):
    """The matrix of some `members` of a cache, as a cache of its own. With no members, it is that cache itself."""

    cache: RowCache
    members: Indices
    starts: Indices
    values: Array


@helper
def forget_rows(starts: Indices, values: Array, size: int) -> None:
    """Empty a cache's memory for a matrix of this size."""
    for i in range(size):
        starts[i] = -1
    starts[-1] = 0
    for j in range(size + -size % width(values, 2)):
        values[j] = 0.0  # SMO starts by adding 0 times this row, which must therefore be finite


@helper
def fetch_row(cache: RowCache, i: int) -> int:
    """Return where row i starts in `cache.values`, having fetched it if it was not there."""
    starts = cache.starts
    if starts[i] < 0:
        size = cache.source.size
        starts[i] = starts[-1]
        starts[-1] += size + -size % width(cache.values, 4)
        if len(cache.source.points):
            compute_row(cache.source.profile, cache.source.points, size, i, cache.values, starts[i])
        else:
            _copy_row(cache.source.blocks, size, i, cache.values, starts[i])
    return starts[i]


@helper
def fetch_subset_row(subset: RowSubset, k: int) -> int:
    """`fetch_row`, for a subset. The row is copied from the members' entries."""
    cache, members, starts, values = subset
    if starts[k] >= 0:
        return starts[k]
    row = fetch_row(cache, members[k] if len(members) else k)
    if not len(members):
        return row
    size = len(members)
    n_padded = size + -size % width(values, 2)
    start = starts[k] = starts[-1]
    starts[-1] += n_padded
    for j in range(size):
        put(values, start + j, item(cache.values, row + item(members, j)))
    for j in range(size, n_padded):
        put(values, start + j, 0.0)
    return start


@helper
def compute_row(profile: Profile, points: Array, size: int, i: int, out: Array, start: int) -> None:
    """Write the kernel values of packed point i and the first `size`, and their padding, from `out.flat[start]` on."""
    stride = points.shape[1]
    for j in range(0, size, width(out, 4)):
        argument = load(points, j, 4) + item(points, i)
        for k in range(1, len(points)):
            argument = fma(item(points, k * stride + i), load(points, k * stride + j, 4), argument)
        store(out, start + j, apply_profile(profile, argument, out))


@helper
def _copy_row(blocks: StoredBlocks, size: int, i: int, out: Array, start: int) -> None:
    within, between, n_first, first, second, cross = blocks
    middle = start + n_first
    if i < n_first:
        _copy(within, first.corner + i * first.stride, n_first, out, start)
        _copy(between, cross.corner + i * cross.stride, size - n_first, out, middle)
    else:
        for j in range(n_first):
            put(out, start + j, item(between, cross.corner + j * cross.stride + i - n_first))
        _copy(within, second.corner + (i - n_first) * second.stride, size - n_first, out, middle)
    for j in range(size, size + -size % width(out, 2)):
        put(out, start + j, 0.0)


@helper
def _copy(values: Vector, first: int, count: int, out: Array, start: int) -> None:
    for j in range(count):
        put(out, start + j, item(values, first + j))
