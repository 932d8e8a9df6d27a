"""Distribute blocks (see blocking.py) and candidate pairs to the partitions that need them.

A partition holds the records between two consecutive `bounds`.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from frugalink.intrinsics import count_bits
from frugalink.jit import kernel, non_allocating_kernel
from frugalink.records.blocking import BlockingParameters, Offsets
from frugalink.records.table import Indices, Pairs


def partition_blocks(blocks: Indices, bounds: Offsets, parameters: BlockingParameters) -> list[Indices]:
    """Return, for each partition, those of the packed `blocks` that contain one of its records.

    Blocks are truncated to the members that `parameters.max_visits` can reach. A large block is therefore never
    sent whole, and each partition still selects the same candidates as it would from the whole shard.
    """
    arguments = blocks, bounds, parameters.right_offset or 0, parameters.max_visits + 1
    _scatter_blocks(*arguments, sizes := np.zeros(len(bounds) - 1, np.int64), blocks[:0])
    output, ends = np.empty(sizes.sum(), np.int32), np.cumsum(sizes) - sizes
    _scatter_blocks(*arguments, ends, output)
    return np.split(output, ends[:-1])


def partition_pairs(pairs: Pairs, bounds: Offsets) -> list[Pairs]:
    """Assign each of `pairs` to the partition of its left record."""
    grouped = Pairs(np.empty_like(pairs.left), np.empty_like(pairs.right))
    starts = _scatter_pairs(pairs.left, pairs.right, bounds, grouped.left, grouped.right)
    return [grouped[start:end] for start, end in pairwise(starts)]


def compact_pairs(pairs: Pairs) -> tuple[Indices, Pairs]:
    """Return the sorted indices of the records that are in any of `pairs`, and the pairs as positions in those."""
    positions = np.append(pairs.left, pairs.right)
    indices = _replace_with_ranks(positions, np.zeros(int(positions.max(initial=0)) // 64 + 1, np.uint64))
    return indices, Pairs(*np.split(positions, 2))


@non_allocating_kernel
def _find_partition(bounds: Offsets, record: int) -> int:
    """Bisect without a branch that depends on `record`."""
    low, count = 0, len(bounds) - 1
    while count > 1:
        low += count // 2 * (bounds[np.uint64(low + count // 2)] <= record)
        count -= count // 2
    return low


@non_allocating_kernel
def _scatter_blocks(
    blocks: Indices, bounds: Offsets, right_offset: int, limit: int, ends: Offsets, output: Indices
) -> None:
    """Copy to each partition its members of a block, and the first `limit` members from each table.

    `ends` holds the write position of each partition. If `output` is empty, the elements are only counted.
    """
    end = 0
    while end < len(blocks):
        begin = run_end = split = end + 1
        end = begin + blocks[end]
        while end - begin > limit and split < end and blocks[split] < right_offset:
            split += 1
        while run_end < end:
            run_begin, partition = run_end, np.uint64(_find_partition(bounds, blocks[np.uint64(run_end)]))
            upper_bound, offset = bounds[partition + np.uint64(1)], ends[partition]
            while run_end < end and blocks[np.uint64(run_end)] < upper_bound:
                run_end += 1
            if end - begin <= limit:
                for index in range(end - begin + 1 if len(output) else 0):
                    output[np.uint64(offset + index)] = blocks[np.uint64(begin - 1 + index)]
                ends[partition] += end - begin + 1
                continue
            next_index, size = begin, 0
            for start, stop in (
                (begin, min(split, begin + limit)),
                (run_begin, min(split, run_end)),
                (split, min(end, split + limit)),
                (run_begin, run_end),
            ):
                for index in range(max(next_index, start), stop):
                    next_index, size = index + 1, size + 1
                    if len(output):
                        output[offset], output[offset + size] = size, blocks[index]
            ends[partition] += size + 1


@kernel
def _scatter_pairs(left: Indices, right: Indices, bounds: Offsets, new_left: Indices, new_right: Indices) -> Offsets:
    """Counting-sort the pairs by the partition of `left`, and return the offset of each partition."""
    starts = np.zeros(len(bounds) + 1, np.int64)
    for record in left:
        starts[np.uint64(_find_partition(bounds, record) + 2)] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for pair, record in enumerate(left):
        slot = np.uint64(_find_partition(bounds, record) + 1)
        new_left[np.uint64(starts[slot])], new_right[np.uint64(starts[slot])] = record, right[pair]
        starts[slot] += 1
    return starts[:-1]


@kernel
def _replace_with_ranks(records: Indices, bits: NDArray[np.uint64]) -> Indices:
    """Replace each of `records` with its rank among the distinct ones, and return those. `bits` is an empty bit set."""
    one, low_mask = np.uint64(1), np.uint64(63)
    for record in records:
        bits[np.uint64(record >> 6)] |= one << (np.uint64(record) & low_mask)
    ranks = np.zeros(len(bits) + 1, np.int32)
    for index, word in enumerate(bits):
        ranks[index + 1] = ranks[index] + count_bits(word)
    distinct = np.empty(ranks[-1], np.int32)
    for index, record in enumerate(records):
        word_index, lower_bits = np.uint64(record >> 6), (one << (np.uint64(record) & low_mask)) - one
        rank = ranks[word_index] + count_bits(bits[word_index] & lower_bits)
        records[index], distinct[np.uint64(rank)] = rank, record
    return distinct
