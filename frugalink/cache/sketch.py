"""Bottom-k sketches, which estimate how much of one set of strings lies in another. They are a stored format."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.jit import kernel

SKETCH_SIZE = 512
_IS_WORD_BYTE = np.array([chr(byte).isalnum() or byte > 127 for byte in range(256)])

type Sketch = list[int]  # The smallest hashes of a set, in ascending order.


def compute_sketch(columns: Iterable[pl.Series], row_count: int) -> Sketch:
    """Return the sketch of the non-empty rows of `columns`, whatever their case, punctuation and column order."""
    hashes = np.zeros(row_count, np.uint32)
    for column in columns:
        if not (content := column.str.join("").cast(pl.Binary).item()).isascii():
            column = column.str.to_lowercase().str.replace_all(r"\W+", "")
            content = column.str.join("").cast(pl.Binary).item()
        lengths = column.str.len_bytes().fill_null(0).to_numpy(writable=True)
        _add_hashes(np.frombuffer(content.lower(), np.uint8), lengths, _IS_WORD_BYTE, hashes)
    hashes.sort()
    return hashes[np.diff(hashes, prepend=0) > 0][:SKETCH_SIZE].tolist()


def estimate_containment(sketch: Sketch, other_sketch: Sketch) -> float:
    """Estimate the fraction of the set of `sketch` that is in the set of `other_sketch`. Exact for small sets."""
    if len(other_sketch) == SKETCH_SIZE:  # It says nothing about larger hashes.
        sketch = [value for value in sketch if value <= other_sketch[-1]]
    return len(set(other_sketch).intersection(sketch)) / len(sketch) if sketch else 0.0


@kernel
def _add_hashes(
    content: NDArray[np.uint8], lengths: NDArray[np.uint32], is_word_byte: NDArray[np.bool_], hashes: NDArray[np.uint32]
) -> None:
    """Add a multiplicative hash of each value's word characters, which is zero if it has none. It is stable."""
    start = 0
    for row in range(len(lengths)):
        state = np.uint64(0)
        for byte in content[start : start + lengths[row]]:
            if is_word_byte[byte]:
                state = (state ^ (state >> np.uint64(29)) ^ byte) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] += np.uint32(state >> np.uint64(32))
        start += lengths[row]
