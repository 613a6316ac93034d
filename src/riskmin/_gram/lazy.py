"""A small float32 kernel matrix whose rows compiled code computes when it first reads them.

Blocks are quicker for each value. But on a thousand points of a few features, a return to Python for each block costs
as much as the block.
"""

from typing import NamedTuple, Self

import numpy as np

from riskmin._gram.profile import Profile
from riskmin._runtime.jit import helper
from riskmin._runtime.simd import aligned, exp2, fill, fma, item, lanes, load, store, width
from riskmin._typing import Array, Indices


class Lazy(NamedTuple):
    """Point i is column i of `points`: its offset, then its scaled features.

    Its row of the matrix is `values[places[i]]` once that place is not negative. The last place counts the rows.
    """

    profile: Profile
    points: Array
    diagonal: Array
    places: Indices
    values: Array

    @classmethod
    def of(cls, profile: Profile, lines: Array, diagonal: Array) -> Self:
        count = len(lines)
        padded = count + -count % lanes(np.float32, 4)
        points, places = aligned((lines.shape[1], padded), np.float32), np.full(count + 1, -1)
        points[:, :count], points[:, count:], places[count] = lines.T, 0.0, 0
        values = aligned((count, padded), np.float32)
        values[0] = 0.0  # SMO starts by adding no multiple of this row, which must therefore be finite
        return cls(profile, points, diagonal, places, values)


_NOTHING = np.empty((0, 0), np.float32)
#: Stands in where the matrix is stored whole, so that one compiled function serves both.
STORED = Lazy(Profile(True, 0.0, 0.0, 0), _NOTHING, np.empty(0), np.empty(0, np.intp), _NOTHING)


@helper
def place_of(lazy: Lazy, i: int) -> int:
    """Where row i is in `values`."""
    profile, points, _, places, values = lazy
    if places[i] >= 0:
        return places[i]
    place, count = places[-1], values.shape[1]
    places[i], places[-1] = place, place + 1
    for j in range(0, count, width(values, 4)):
        argument = load(points, j, 4) + item(points, i)
        for k in range(1, len(points)):
            argument = fma(item(points, k * count + i), load(points, k * count + j, 4), argument)
        value = exp2(argument) if profile.gaussian else fill(values, 1.0, 4)
        for _ in range(profile.degree):
            value = value * argument
        store(values, place * count + j, value)
    return place
