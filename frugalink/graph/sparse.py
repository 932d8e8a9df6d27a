"""Compressed sparse row (CSR) arrays: row `k` is `items[starts[k] : starts[k + 1]]`."""

import numpy as np
from numpy.typing import NDArray

from frugalink.jit import kernel

type Indices = NDArray[np.int32]


@kernel
def build_csr(keys: Indices, items: Indices, key_count: int) -> tuple[Indices, Indices]:
    """Group `items` by `keys` with a stable counting sort. Return the row starts and the grouped items."""
    starts = np.zeros(key_count + 2, np.int32)
    for key in keys:
        starts[key + 2] += 1
    for key in range(key_count):
        starts[key + 2] += starts[key + 1]
    grouped_items = np.empty(len(items), np.int32)
    for k in range(len(keys)):
        grouped_items[starts[keys[k] + 1]] = items[k]
        starts[keys[k] + 1] += 1
    return starts[:-1], grouped_items


def get_row_indices(starts: Indices) -> Indices:
    """Return the row index of each item."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
