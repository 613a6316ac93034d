"""Growing one oblivious tree from histograms, and moving the scores by its leaves.

A histogram has an entry for each candidate split. It holds sums over the rows on the side of that split which lacks the
column's commonest bin. So a row costs only its other bins, and one-hot columns cost almost nothing.

A row has a pair of *channels* or two: its curvature, and then its gradient or a sketch of its gradients.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import item, put
from riskmin._runtime.types import Array, ArrayOf, Float32, Indices, Indices32, Matrix, RealMatrix, Tensor, Vector

Bytes: TypeAlias = Annotated[Array, ArrayOf(np.uint8)]
ByteMatrix: TypeAlias = Annotated[Array, ArrayOf(np.uint8, ndim=2)]


class BinnedPoints(NamedTuple):
    """Points whose values are replaced by their bins, and the candidate splits between those."""

    #: A row for each column.
    bins: ByteMatrix
    #: Each bin but the commonest has one split. Point i has those of `splits[starts[i] : starts[i + 1]]`.
    starts: Indices
    splits: Indices32
    #: A split sends right the bins of its column that are above its own.
    split_columns: Indices
    split_bins: Indices
    #: 1 if a split's side also holds the whole side of the split before it, and otherwise 0.
    nests: Vector


class TreeScratch(NamedTuple):
    #: For each leaf of the last level but one, each channel and each split.
    histograms: Tensor
    #: For each of those leaves and each channel.
    totals: Matrix
    gains: Vector


@jit
def grow_tree(
    points: BinnedPoints,
    rows: Indices,
    channels: Float32[RealMatrix],
    bonuses: Float32[RealMatrix],
    l2: float,
    scratch: TreeScratch,
    leaves: Bytes,
    chosen: Indices,
    chosen_gains: Vector,
) -> None:
    """Choose a split for each level, from the channels of some rows, and write the leaf of every point.

    Each level takes the split whose gain plus its random bonus is greatest.
    """
    histograms, totals, gains = scratch
    leaves[:] = 0
    # Only the smaller side of each split is summed, and the other follows by subtraction. The histograms number the
    # leaves as if the smaller side were the right one, so a leaf's number there differs by these bits.
    flipped = 0
    _sum_histograms(points, rows, channels, leaves, flipped, 0, 1, histograms, totals)
    for level in range(len(chosen)):
        n_leaves = 1 << level
        _measure_gains(histograms, totals, n_leaves, l2, gains)
        best = 0
        best_value = -np.inf
        for split in range(len(gains)):
            if gains[split] + bonuses[level, split] > best_value:
                best = split
                best_value = gains[split] + bonuses[level, split]
        chosen[level] = best
        chosen_gains[level] = gains[best]

        column = points.split_columns[best]
        last_left = np.uint8(points.split_bins[best])
        n_right = 0
        for i in range(len(leaves)):
            goes_right = np.uint8(points.bins[column, i] > last_left)
            leaves[i] |= goes_right << level
            n_right += int(goes_right)
        if level + 1 < len(chosen):
            flipped |= n_leaves if 2 * n_right > len(leaves) else 0
            _sum_histograms(points, rows, channels, leaves, flipped, n_leaves, 2 * n_leaves, histograms, totals)


@helper
def _sum_histograms(
    points: BinnedPoints,
    rows: Indices,
    channels: Array,
    leaves: Array,
    flipped: int,
    first: int,
    stop: int,
    histograms: Tensor,
    totals: Matrix,
) -> None:
    """Sum the histograms of the leaves from `first` to `stop`, and take them from their parents' if they have any."""
    _, n_channels, n_splits = histograms.shape
    histograms[first:stop] = 0.0
    totals[first:stop] = 0.0
    for channel in range(0, n_channels, 2):
        for k in range(len(rows)):
            row = item(rows, k)
            leaf = item(leaves, row) ^ flipped
            if leaf < first:
                continue
            one = channels[channel, k]
            other = channels[channel + 1, k]
            totals[leaf, channel] += one
            totals[leaf, channel + 1] += other
            origin = (leaf * n_channels + channel) * n_splits
            for entry in range(item(points.starts, row), item(points.starts, row + 1)):
                at = origin + item(points.splits, entry)
                put(histograms, at, item(histograms, at) + one)
                put(histograms, at + n_splits, item(histograms, at + n_splits) + other)

        for leaf in range(first, stop):
            one_sum = other_sum = 0.0
            for split in range(n_splits):
                one_sum = one_sum * points.nests[split] + histograms[leaf, channel, split]
                other_sum = other_sum * points.nests[split] + histograms[leaf, channel + 1, split]
                histograms[leaf, channel, split] = one_sum
                histograms[leaf, channel + 1, split] = other_sum

    for parent in range(first):
        for channel in range(n_channels):
            totals[parent, channel] -= totals[first + parent, channel]
            both = histograms[parent, channel]
            smaller = histograms[first + parent, channel]
            for split in range(n_splits):
                both[split] -= smaller[split]


@helper
def _measure_gains(histograms: Tensor, totals: Matrix, n_leaves: int, l2: float, gains: Vector) -> None:
    """Each split's gain in  sum of gradients^2 / (sum of curvatures + l2),  over all leaves."""
    gains[:] = 0.0
    for leaf in range(n_leaves):
        curvatures = histograms[leaf, 0]
        curvature = totals[leaf, 0]
        for channel in range(1, histograms.shape[1]):
            gradients = histograms[leaf, channel]
            gradient = totals[leaf, channel]
            unsplit = gradient * gradient / (curvature + l2)
            for split in range(len(gains) if gradient else 0):
                near = gradients[split]
                far = gradient - near
                near_curvature = curvatures[split] + l2
                far_curvature = curvature - curvatures[split] + l2
                numerator = near * near * far_curvature + far * far * near_curvature
                gains[split] += numerator / (near_curvature * far_curvature) - unsplit


@jit
def add_leaves(
    leaves: Bytes,
    gradients: Float32[RealMatrix],
    curvatures: Float32[RealMatrix],
    l2: float,
    rate: float,
    sums: Matrix,
    values: Matrix,
    scores: Float32[RealMatrix],
) -> None:
    """Write each leaf's Newton step for each output, times `rate`, to `values`, and add it to the points' scores.

    Each node's step is shrunk towards its parent's. In `sums`, the nodes of a level of n nodes start at position n.
    """
    n_leaves = values.shape[1]
    for output in range(len(scores)):
        sums[:] = 0.0
        for i in range(len(leaves)):
            at = n_leaves + leaves[i]
            sums[0, at] += gradients[output, i]
            sums[1, at] += curvatures[output, i]
        n_nodes = n_leaves // 2
        while n_nodes:
            for at in range(n_nodes, 2 * n_nodes):
                sums[0, at] = sums[0, at + n_nodes] + sums[0, at + 2 * n_nodes]
                sums[1, at] = sums[1, at + n_nodes] + sums[1, at + 2 * n_nodes]
            n_nodes //= 2

        steps = values[output]
        steps[0] = sums[0, 1] / (sums[1, 1] + l2)
        n_nodes = 2
        while n_nodes <= n_leaves:
            for node in range(n_nodes - 1, -1, -1):
                parent_step = steps[node % (n_nodes // 2)]
                steps[node] = (sums[0, n_nodes + node] + l2 * parent_step) / (sums[1, n_nodes + node] + l2)
            n_nodes *= 2
        for leaf in range(n_leaves):
            steps[leaf] *= rate
        for i in range(len(leaves)):
            scores[output, i] += steps[leaves[i]]
