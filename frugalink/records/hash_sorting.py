"""Sort 64-bit hashes."""

import numpy as np
from numpy.typing import NDArray


def argsort_hashes(hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return `np.argsort(hashes, kind="stable")`, several times faster if the high bits are uniformly distributed.

    The row index replaces the low bits, so that a SIMD sort of plain integers leaves the hashes almost in order.
    """
    index_mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = hashes & ~index_mask | np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    order = (keys & index_mask).view(np.int64)
    sorted_hashes = hashes.take(order)
    if (sorted_hashes[:-1] <= sorted_hashes[1:]).all():
        return order
    return order[np.argsort(sorted_hashes, kind="stable")]
