"""Thread parallelism. The numba kernels, numpy, polars and rapidfuzz all release the GIL."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHUNK_SIZE = 32_768


def map_parallel[Item, Output](function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    thread_count = min(pl.thread_pool_size(), len(items))  # polars respects CPU affinity and container limits.
    if thread_count <= 1:
        return [function(item) for item in items]
    executor = ThreadPoolExecutor(thread_count)
    try:
        return list(executor.map(function, items))
    finally:
        executor.shutdown(cancel_futures=True)  # Ctrl-C must not wait for every chunk.


def map_chunks[Scalar: np.generic](function: Callable[[slice], NDArray[Scalar]], row_count: int) -> NDArray[Scalar]:
    """Call `function` in parallel on slices that cover `row_count` rows, and concatenate the results."""
    return np.concatenate(map_parallel(function, [slice(rows.start, rows.stop) for rows in split_range(0, row_count)]))


def split_range(start: int, stop: int) -> list[range]:
    """Split `range(start, stop)` into an even number of equal chunks, or one chunk if it is short or empty.

    The chunks do not depend on the number of cores, so neither does floating-point rounding.
    """
    length = max(stop - start, 0)
    chunk_count = 2 * math.ceil(length / CHUNK_SIZE / 2) if length > CHUNK_SIZE // 8 else 1
    return [range(*bounds) for bounds in pairwise(start + length * k // chunk_count for k in range(chunk_count + 1))]
