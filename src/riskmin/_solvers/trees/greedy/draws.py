"""The random choices at a node. They are hashes of its path from the root, so no thread's timing can change them."""

import numpy as np

from riskmin._runtime.jit import helper

#: What a draw for one feature decides.
IS_TRIED, THRESHOLD, MISSING_SIDE = range(3)


@helper
def child_key(key: int, side: int) -> np.int64:
    return np.int64(_mix(key, -1 - side))


@helper
def uniform(key: int, feature: int, purpose: int) -> float:
    """A number in [0, 1), for the node that has this key."""
    return (_mix(key, 3 * feature + purpose) >> np.uint64(11)) * 2.0**-53


@helper
def _mix(key: int, number: int) -> np.uint64:
    """The finaliser of SplitMix64."""
    bits = np.uint64(key) + np.uint64(2 * number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
