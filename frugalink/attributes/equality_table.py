"""Attributes that test two values for equality. They are computed together, with one memory read for each record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.encoding import IDF_RESOLUTION, Indices
from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import non_allocating_kernel
from frugalink.parallel import map_parallel, split_range

type Float32s = NDArray[np.float32]
type PackedValues = NDArray[np.unsignedinteger]

WEIGHT_BITS = 9  # They hold any IDF of up to 2**31 records, in multiples of 1 / IDF_RESOLUTION.
WEIGHT_MASK = (1 << WEIGHT_BITS) - 1
_RESULTS = np.append(np.arange(WEIGHT_MASK + 1) / IDF_RESOLUTION, np.nan).astype(np.float32)


def pack_weights(identifiers: PackedValues, weights: Float32s) -> PackedValues:
    """Replace the low `WEIGHT_BITS` of each of `identifiers` with its weight. The first, a missing value, becomes 0."""
    values = identifiers >> WEIGHT_BITS << WEIGHT_BITS | (weights * IDF_RESOLUTION).astype(identifiers.dtype)
    values[0] = 0
    return values


@dataclass(frozen=True, eq=False)
class WeightedEquality:
    """Gives the weight of a value if both records have it, NaN if either has none, and otherwise zero.

    Record `r` has `values[codes[r]]`: an identifier above the `WEIGHT_BITS` of its weight, or 0 for a missing value.
    """

    values: PackedValues
    codes: Indices

    @classmethod
    def from_codes(cls, codes: Indices, weights: Float32s) -> Self:
        """`weights` has an element for each code. Code 0 is the missing value."""
        dtype: Any = np.uint32 if len(weights) << WEIGHT_BITS <= 2**32 else np.uint64
        return cls(pack_weights(np.arange(len(weights), dtype=dtype) << WEIGHT_BITS, weights), codes)

    def __call__(self, left: Indices, right: Indices) -> Float32s:
        values, result = self.values.take(self.codes.take([left, right])), np.empty((1, len(left)), np.float32)
        indices = np.arange(2 * len(left), dtype=np.int32).reshape(2, -1)
        _write_weights(values.ravel(), indices[0], indices[1], result, np.zeros(1, np.int32))
        return result


class EqualityTable:
    """The values of several `equalities`, with one row for each record."""

    def __init__(self, equalities: Sequence[WeightedEquality]) -> None:
        dtype = np.result_type(np.uint32, *(item.values for item in equalities))
        values = self._values = np.empty((len(equalities[0].codes) if equalities else 0, len(equalities)), dtype)

        def fill_rows(rows: range) -> None:
            for column, item in zip(values[rows.start : rows.stop].T, equalities, strict=True):
                column[:] = item.values.take(item.codes[rows.start : rows.stop])

        map_parallel(fill_rows, split_range(0, len(values)))

    def write_rows(self, left: Indices, right: Indices, output: Float32s, rows: Sequence[int]) -> None:
        """Write the attribute of equality `k` for each pair to `output[rows[k]]`."""
        _write_weights(self._values.ravel(), left, right, output, np.array(rows, np.int32))


@non_allocating_kernel
def _write_weights(values: PackedValues, left: Indices, right: Indices, output: Float32s, rows: Indices) -> None:
    width = len(rows)
    for pair in range(len(left)):
        ahead = right[min(pair + PREFETCH_DISTANCE, len(left) - 1)] * width
        prefetch(values, ahead)
        prefetch(values, ahead + width - 1)
        for k in range(width):  # A table of results avoids unpredictable branches.
            a = np.int64(values[np.uint64(left[pair] * width + k)])
            b = np.int64(values[np.uint64(right[pair] * width + k)])
            is_missing = np.int64((a == 0) | (b == 0))
            output[np.uint32(rows[k]), pair] = _RESULTS[
                np.uint64(a & WEIGHT_MASK * (a == b) | is_missing << WEIGHT_BITS)
            ]
