"""Sets of training rows, such as the rows that reach a node, with one bit for each row."""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from frugalink.classifiers.adtree.rules import BELOW, EQUALS, NO, YES
from frugalink.classifiers.base import Mask
from frugalink.jit import non_allocating_kernel

type Indices = NDArray[np.uint32]
type Bitset = NDArray[np.uint64]


def pack_rows(mask: Mask) -> Bitset:
    return np.packbits(np.pad(mask, (0, -len(mask) % 64)), bitorder="little").view(np.uint64)


@non_allocating_kernel
def unpack_rows(bitset: Bitset, other_bitset: Bitset, rows: Indices) -> int:
    """Write the indices of the rows that are in both bitsets to `rows`, and return their count."""
    row_count = np.uint64(0)
    for word_index in range(len(bitset)):
        word = bitset[word_index] & other_bitset[word_index]
        while word:
            rows[row_count] = 64 * word_index + np.int64(numbers.trailing_zeros(word))  # type: ignore[call-arg]
            row_count += np.uint64(1)
            word &= word - np.uint64(1)
    return np.int64(row_count)  # type: ignore[return-value]


@non_allocating_kernel
def partition_rows(bitset: Bitset, column: NDArray[np.float32], rule: Any, yes_rows: Bitset, no_rows: Bitset) -> None:
    """Route each row of `bitset` to `yes_rows`, `no_rows` or neither, by its value in `column`."""
    threshold, tests_below, tests_equals = rule.value, rule.test == BELOW, rule.test == EQUALS
    for word_index in range(len(bitset)):
        word, passes, is_missing = bitset[word_index], np.uint64(0), np.uint64(0)
        if word:
            block = column[64 * word_index : 64 * word_index + 64]
            for bit in range(len(block)):
                value = block[bit]
                row_passes = (tests_below & (value < threshold)) | (tests_equals & (value == threshold))
                passes |= np.uint64(row_passes) << np.uint64(bit)
                is_missing |= np.uint64(value != value) << np.uint64(bit)
        yes_rows[word_index] = word & (passes | is_missing if rule.missing == YES else passes)
        no_rows[word_index] = word & (~passes if rule.missing == NO else ~passes & ~is_missing)
