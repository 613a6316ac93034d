"""A binary heap in an array, for compiled code. The largest key comes first, and among equal keys the least item."""

from typing import Annotated, TypeAlias

import numpy as np

from riskmin._runtime.jit import helper
from riskmin._runtime.types import Array, ArrayOf

HEAP_SLOT = np.dtype([("key", "f8"), ("item", "i8")])
Heap: TypeAlias = Annotated[Array, ArrayOf(HEAP_SLOT)]


@helper
def round_key(key: float) -> float:
    """The key rounded to 32 bits by Veltkamp's splitting, so that keys which differ by rounding nearly always tie."""
    scaled = key * (2.0**21 + 1)
    return scaled - (scaled - key)


@helper
def push(heap: Array, size: int, key: float, item: int) -> int:
    """Add an item to a heap of this size, and return the new size."""
    slot = size
    while slot > 0:
        parent = (slot - 1) // 2
        if not _precedes(key, item, heap[parent].key, heap[parent].item):
            break
        heap[slot] = heap[parent]
        slot = parent
    heap[slot].key = key
    heap[slot].item = item
    return size + 1


@helper
def pop(heap: Array, size: int) -> int:
    """Remove `heap[0]` from a heap of this size, and return the new size."""
    size -= 1
    key = heap[size].key
    item = heap[size].item
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        sibling = child + 1
        if sibling < size and _precedes(heap[sibling].key, heap[sibling].item, heap[child].key, heap[child].item):
            child = sibling
        if _precedes(key, item, heap[child].key, heap[child].item):
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot].key = key
    heap[slot].item = item
    return size


@helper
def _precedes(key: float, item: int, other_key: float, other_item: int) -> bool:
    return key > other_key or (key == other_key and item < other_item)
