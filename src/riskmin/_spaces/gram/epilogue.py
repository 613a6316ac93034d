"""The last step of a compiled sweep: from a tile of arguments to kernel values, and on to their destination.

A *sweep* lays some points across the vector lanes, and streams the other points past them. So a tile has a line for
each streamed point, and a lane's sum over the stream needs no work across lanes.
"""

from typing import NamedTuple

from riskmin._runtime.jit import helper
from riskmin._runtime.simd import accumulate, exp2, fill, fma, item, load, put, store, total, width
from riskmin._runtime.tasks import ParallelTask, own_range
from riskmin._runtime.types import Array, Indices, Matrix, ReadOnly, RealMatrix, RealVector
from riskmin._spaces.gram.profile import Profile, apply_profile

#: The width of a tile, in vector registers.
TILE_REGISTERS = 8
#: The height of a tile, which then stays in the L1 cache. Sums over more lines than this are in float64.
TILE_LINES = 36
#: The most lines of the stream that a dense sweep takes at a time.
STRIP_LINES = 5 * TILE_LINES


class SweepOutput(NamedTuple):
    """Where the values K[lanes, stream] go. The arrays that are not wanted are empty."""

    #: A row for each output. `products` gets K @ coefficients.T added.
    coefficients: ReadOnly[RealMatrix]
    #: The running sums of one tile's lanes, with a row for each output and thread. They start at 0.
    sums: Matrix
    products: Matrix
    #: Padded with zeros to whole tiles. `stream_products` gets lane_coefficients @ K added.
    lane_coefficients: RealVector
    stream_products: RealVector
    #: It gets K.T itself. Even when it is empty, its type is the sweep's precision.
    block: RealMatrix
    #: Whether only the block's lower triangle is wanted.
    is_triangle: bool = False


@helper
def own_part(
    task: ParallelTask, in_lanes: Indices, stream: Indices, out: SweepOutput
) -> tuple[Indices, Indices, SweepOutput]:
    """One task's part of a sweep: a band of the rows of its block, or of its products."""
    stride = width(out.block, TILE_REGISTERS)
    block = out.block
    products = out.products
    if len(block):
        start, stop = own_range(task, len(stream), 6)
        if out.is_triangle:  # The longest lines go first.
            start, stop = len(stream) - stop, len(stream) - start
            in_lanes = in_lanes[: stop + -stop % (stride // 2)]
        stream = stream[start:stop]
        block = block[start:stop]
    else:
        start, stop = own_range(task, len(in_lanes), stride)
        in_lanes = in_lanes[start:stop]
        products = products[start:stop]
    n_outputs = len(out.coefficients)
    sums = out.sums[task.thread * n_outputs : (task.thread + 1) * n_outputs]
    own = SweepOutput(
        out.coefficients, sums, products, out.lane_coefficients, out.stream_products, block, out.is_triangle
    )
    return in_lanes, stream, own


@helper
def finish_tile(
    profile: Profile, tile: Array, top: int, n_lines: int, left: int, n_lanes: int, out: SweepOutput
) -> None:
    """Turn the arguments of stream[top:][:n_lines] and lanes[left:][:n_lanes] into kernel values, and pass them on."""
    coefficients = out.coefficients
    lane_coefficients = out.lane_coefficients
    block = out.block
    step = width(tile, 4)
    stride = width(tile, TILE_REGISTERS)

    # In the two commonest cases, the values go from the registers straight to their destination.
    if profile.gaussian and len(coefficients) == 1 and not len(lane_coefficients):
        for j in range(0, n_lanes, step):
            partial = fill(tile, 0.0, 4)
            for i in range(n_lines):
                partial = fma(item(coefficients, top + i), exp2(load(tile, i * stride + j, 4)), partial)
            accumulate(out.sums, j, partial)
        return
    if profile.gaussian and len(block) and n_lanes % step == 0:
        for i in range(n_lines):
            for j in range(0, n_lanes, step):
                store(block, (top + i) * block.shape[1] + left + j, exp2(load(tile, i * stride + j, 4)))
        return

    # Otherwise they replace the arguments in the tile, where each kind of output reads them.
    for j in range(0, n_lanes, step):
        for i in range(n_lines):
            store(tile, i * stride + j, apply_profile(profile, load(tile, i * stride + j, 4), tile))
        for output in range(len(coefficients)):
            first = output * coefficients.shape[1] + top
            partial = fill(tile, 0.0, 4)
            for i in range(n_lines):
                partial = fma(item(coefficients, first + i), load(tile, i * stride + j, 4), partial)
            accumulate(out.sums, output * stride + j, partial)

    if len(lane_coefficients):
        for i in range(n_lines):
            partial = load(lane_coefficients, left, 4) * load(tile, i * stride, 4)
            if n_lanes > step:
                partial = fma(load(lane_coefficients, left + step, 4), load(tile, i * stride + step, 4), partial)
            out.stream_products[top + i] += total(partial)
    if len(block):
        for i in range(n_lines):
            start = (top + i) * block.shape[1] + left
            if n_lanes == stride:
                store(block, start, load(tile, i * stride, TILE_REGISTERS))
            else:
                for j in range(n_lanes):
                    put(block, start + j, item(tile, i * stride + j))


@helper
def flush_sums(left: int, n_lanes: int, sums: Matrix, products: Matrix) -> None:
    """Add the running sums of lanes[left:][:n_lanes] to their products, and reset them."""
    for output in range(len(sums)):
        for j in range(n_lanes):
            products[left + j, output] += sums[output, j]
        for j in range(sums.shape[1]):
            sums[output, j] = 0.0
