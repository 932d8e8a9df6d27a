"""Select each record's candidates from its blocks (see blocking.py)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import kernel, non_allocating_kernel
from frugalink.parallel import map_parallel
from frugalink.records.blocking import INDEX_MASK, BlockingParameters, Entries, Offsets
from frugalink.records.table import Indices, Pairs

MAX_KEYS = 512  # For one record. It exceeds what `MAX_TOKENS` and the paired tokens can give.


def pack_blocks(shard: Entries) -> Indices:
    """Encode each block of a sorted `shard` as its size and then its members, so that one memory read fetches both."""
    blocks = np.empty(2 * len(shard), np.int32)
    return blocks[: _fill_blocks(shard, blocks)]


class BlockIndex:
    """An index from each record in `rows` to its packed `blocks`."""

    def __init__(self, shards: Sequence[Indices], rows: range, parameters: BlockingParameters) -> None:
        """`shards` are results of `pack_blocks`. Each half of them is indexed on its own thread."""
        halves = shards[: len(shards) // 2], shards[len(shards) // 2 :]
        bounds = np.cumsum([0, *(sum(map(len, half)) for half in halves)])
        blocks, cursors = np.empty(bounds[-1], np.int32), np.zeros((2, len(rows)), np.int64)
        # Allocated here because numpy's arrays get huge pages, and a kernel's arrays do not.
        memberships: NDArray[Any] = np.empty(len(blocks), np.int32 if len(blocks) < 2**31 else np.int64)

        def count_memberships(k: int) -> None:
            np.concatenate([blocks[:0], *halves[k]], out=blocks[bounds[k] : bounds[k + 1]])
            _scatter_offsets(blocks, bounds[k], bounds[k + 1], rows.start, cursors[k], memberships[:0])

        def write_memberships(k: int) -> None:
            _scatter_offsets(blocks, bounds[k], bounds[k + 1], rows.start, cursors[k], memberships)

        map_parallel(count_memberships, (0, 1))
        self._starts = np.append(0, np.cumsum(cursors.sum(axis=0)))
        cursors[:] = self._starts[:-1], self._starts[:-1] + cursors[0]
        map_parallel(write_memberships, (0, 1))
        self._blocks, self._memberships, self._rows, self._parameters = blocks, memberships, rows, parameters

    def select_candidates(self, rows: range) -> Pairs:
        """Pair each record in `rows` with its top candidates. A pair occurs twice if both records select it."""
        starts = self._starts[rows.start - self._rows.start : rows.stop - self._rows.start + 1]
        parameters = self._parameters
        right_offset = -1 if parameters.right_offset is None else parameters.right_offset
        limits = parameters.max_visits, parameters.max_candidates, parameters.min_score_ratio
        queries, candidates = select_top_k(starts, self._memberships, self._blocks, rows.start, right_offset, *limits)
        return Pairs.from_unordered(queries, candidates)


@kernel
def _fill_blocks(shard: Entries, blocks: Indices) -> int:
    """Return the number of elements of `blocks` that were written."""
    offset = end = 0
    for index in range(len(shard)):
        is_block_start = (index == 0) | (shard[index] ^ shard[index - 1] > INDEX_MASK)
        offset = end if is_block_start else offset
        end += 1 + is_block_start
        blocks[offset], blocks[end - 1] = end - 1 - offset, shard[index] & INDEX_MASK
    return end


@kernel
def _scatter_offsets(blocks: Indices, begin: int, end: int, first_row: int, cursors: Offsets, output: Indices) -> None:
    """Write the offset of each block in `blocks[begin:end]` at the cursor of each member, and advance that cursor.

    If `output` is empty, the cursors only count the blocks.
    """
    offset = begin
    while offset < end:
        for index in range(offset + 1, offset + 1 + blocks[offset]):
            prefetch(cursors, blocks[np.uint64(min(index + PREFETCH_DISTANCE, end - 1))] - first_row)
            row = np.uint64(blocks[np.uint64(index)] - first_row)
            if row < np.uint64(len(cursors)):
                if len(output):
                    output[np.uint64(cursors[row])] = offset
                cursors[row] += 1
        offset += 1 + blocks[offset]


@kernel
def select_top_k(
    starts: Offsets,
    memberships: Indices,
    blocks: Indices,
    first_row: int,
    right_offset: int,
    max_visits: int,
    max_candidates: int,
    min_score_ratio: float,
) -> tuple[Indices, Indices]:
    """Return the query record and the candidate record of each selected pair. `right_offset` is -1 in deduplication."""
    capacity = (len(starts) - 1) * max_candidates + 1
    queries, candidates = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    # A small hash table of the visited records fits in the CPU cache, whatever the number of records.
    mask = 4095 if max_visits <= 512 else 16383
    slot_records, slot_scores = np.full(mask + 1, -1, np.int32), np.zeros(mask + 1, np.float32)
    visited, scores = np.empty(max_visits + 1, np.int32), np.empty(max_visits + 1, np.float32)
    sort_keys, offsets, score_bits = np.empty(MAX_KEYS, np.int32), np.empty(MAX_KEYS, np.int64), scores.view(np.int32)
    pair_count = 0
    for row in range(len(starts) - 1):
        query, remaining_visits, visited_count, top_score = first_row + row, max_visits, 0, np.float32(0)
        block_count = _sort_blocks(starts, memberships, blocks, row, max_visits + 1, sort_keys, offsets)
        for block_index in range(block_count):
            begin, end = offsets[block_index] + 1, offsets[block_index] + 1 + blocks[offsets[block_index]]
            weight = np.float32(1) / np.sqrt(np.float32(min(end - begin, max_visits + 1)))
            if right_offset >= 0:  # Bisect for the first right record, and visit only the other table.
                low, high = begin, end
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if blocks[middle] < right_offset else (low, middle)
                begin, end = (low, end) if query < right_offset else (begin, low)
            if end - begin > remaining_visits:
                if visited_count:
                    break
                end = begin + remaining_visits  # Thousands of exact duplicates must still get some candidates.
            remaining_visits -= end - begin
            for index in range(begin, end):
                record = blocks[np.uint64(index)]
                slot = np.uint64(record & mask)
                while (slot_records[slot] != record) & (slot_records[slot] >= 0):
                    slot = (slot + np.uint64(127)) & np.uint64(mask)
                visited[np.uint64(visited_count)] = slot
                visited_count += slot_records[slot] < 0
                score = slot_scores[slot] + weight * np.float32(record != query)
                slot_records[slot], slot_scores[slot], top_score = record, score, max(top_score, score)
        min_score, count = np.float32(min_score_ratio * top_score + 1e-9), np.uint64(0)
        for index in range(visited_count):  # Clear the table, and replace each slot in `visited` with its record.
            slot = np.uint64(visited[index])
            visited[count], scores[count] = slot_records[slot], slot_scores[slot]
            count += np.uint64(slot_scores[slot] >= min_score)
            slot_records[slot], slot_scores[slot] = -1, 0
        cutoff, tie_count = _find_cutoff(score_bits, int(count), max_candidates)
        for index in range(count):
            queries[np.uint64(pair_count)], candidates[np.uint64(pair_count)] = query, visited[index]
            tie_count -= score_bits[index] == cutoff
            pair_count += (score_bits[index] > cutoff) | ((score_bits[index] == cutoff) & (tie_count >= 0))
    return queries[:pair_count], candidates[:pair_count]


@non_allocating_kernel
def _sort_blocks(
    starts: Offsets, memberships: Indices, blocks: Indices, row: int, max_size: int, keys: Indices, offsets: Offsets
) -> int:
    """Write the offsets of the blocks of `row` to `offsets`, smallest block first, and return their number.

    Sizes are clipped to `max_size`. `keys` is scratch space.
    """
    for index in range(starts[row + 1], starts[min(row + 2, len(starts) - 1)]):  # The blocks of the next row.
        for distance in (0, 16, 32):
            prefetch(blocks, memberships[index] + distance)
    first, count = starts[row], min(starts[row + 1] - starts[row], MAX_KEYS)
    for index in range(count):
        keys[index] = min(blocks[memberships[first + index]], max_size) * MAX_KEYS + index
    for index in range(count):
        offsets[count - 1 - _count_greater(keys, count, keys[index])] = memberships[first + index]
    return count


@non_allocating_kernel
def _find_cutoff(values: Indices, count: int, limit: int) -> tuple[int, int]:
    """Bisect for the `limit` greatest of the first `count` positive `values`.

    They are those above the returned cutoff, and the returned number of those that equal it.
    """
    low, high = 0, 2**31 - 1 if count > limit else 0
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _count_greater(values, count, middle) > limit else (low, middle)
    return high, limit - _count_greater(values, count, high)


@non_allocating_kernel
def _count_greater(values: Indices, count: int, threshold: int) -> int:
    """This loop compiles to SIMD instructions, so sorting and selecting with it avoid unpredictable branches."""
    total = np.int32(0)
    for index in range(count):
        total = np.int32(total + (values[index] > np.int32(threshold)))
    return int(total)
