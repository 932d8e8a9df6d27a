"""Blocking for a few query records against sorted shards (see blocking.py), in time independent of their size."""

from collections.abc import Sequence

import numpy as np

from frugalink.parallel import map_parallel
from frugalink.records.block_index import select_top_k
from frugalink.records.blocking import INDEX_MASK, BlockingParameters, Entries, Offsets
from frugalink.records.table import Indices

type Shards = Sequence[Entries]


def select_indexed_candidates(
    queries: Shards, segments: Sequence[Shards], rows: range, parameters: BlockingParameters, max_candidates: int
) -> tuple[Indices, Indices]:
    """Return the query row and the indexed row of each candidate pair.

    Args:
        queries: The entries of the query records, whose rows are `rows`.
        segments: The sorted shards of each part of the indexed table. In deduplication they include the queries.
        rows: The rows of the query records in their table.
        parameters: The limits of blocking.
        max_candidates: The number of candidates that one query may select.
    """
    queries = [np.sort(shard) for shard in queries]
    query_rows = _get_rows(np.concatenate(queries)) - rows.start
    ranges = [
        map_parallel(lambda shards: _find_blocks(*shards), list(zip(queries, segment, strict=True)))
        for segment in segments
    ]
    sizes = np.sum([np.concatenate([counts for _, counts in shard_ranges]) for shard_ranges in ranges], axis=0)
    sizes = np.minimum(sizes, parameters.max_visits + 1)
    is_linkage = parameters.right_offset is not None

    # Read only the blocks that a query can visit: the smallest, until their sizes exceed `max_visits`.
    order = np.flatnonzero(sizes > (0 if is_linkage else 1))
    order = order[np.argsort(query_rows[order].astype(np.int64) << 16 | sizes[order])]
    totals, first_blocks = np.cumsum(sizes[order]), np.searchsorted(query_rows[order], np.arange(len(rows)))
    visit_counts = totals - np.append(0, totals)[first_blocks][query_rows[order]]
    order = order[(visit_counts <= parameters.max_visits) | (visit_counts == sizes[order])]

    # The layout of `pack_blocks`. In linkage each block also gets a placeholder for the query, which is in no segment.
    lengths = sizes[order] + 1 + is_linkage
    offsets = np.cumsum(lengths) - lengths
    first_query = 2**31 - 1 - len(rows) if is_linkage else rows.start  # In linkage, after every indexed row.
    blocks = np.empty(lengths.sum(), np.int32)
    blocks[offsets] = lengths - 1
    if is_linkage:
        blocks[offsets + 1] = first_query + query_rows[order]
    positions, remaining_counts = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int64)
    positions[order], remaining_counts[order] = offsets + 1 + is_linkage, sizes[order]
    for segment, shard_ranges in zip(segments, ranges, strict=True):
        end = 0
        for shard, (starts, counts) in zip(segment, shard_ranges, strict=True):
            section = slice(end, end := end + len(starts))
            counts = np.minimum(counts, remaining_counts[section])
            blocks[expand_ranges(positions[section], counts)] = _get_rows(shard[expand_ranges(starts, counts)])
            positions[section] += counts
            remaining_counts[section] -= counts
    starts = np.searchsorted(query_rows[order], np.arange(len(rows) + 1))
    max_visits = parameters.max_visits * (1 + is_linkage)  # The placeholders count as visits.
    limits = max_visits, max_candidates, parameters.min_score_ratio
    selected, candidates = select_top_k(starts, offsets.astype(np.int32), blocks, first_query, -1, *limits)
    return selected - np.int32(first_query - rows.start), candidates


def list_block_members(queries: Entries, shard: Entries, max_block_size: int) -> Indices:
    """Return the rows of the first `max_block_size` entries of the sorted `shard` for each key of `queries`."""
    starts, counts = _find_blocks(np.unique(queries & ~INDEX_MASK), shard)
    return _get_rows(shard[expand_ranges(starts, np.minimum(counts, max_block_size))])


def expand_ranges(starts: Offsets, counts: Offsets) -> Offsets:
    """Return the concatenation of `range(start, start + count)` for each start and count."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _find_blocks(queries: Entries, shard: Entries) -> tuple[Offsets, Offsets]:
    """Return the start and the size of the block in `shard` for the key of each of `queries`."""
    starts = np.searchsorted(shard, queries & ~INDEX_MASK)
    return starts, np.searchsorted(shard, queries | INDEX_MASK) - starts


def _get_rows(entries: Entries) -> Indices:
    return entries.astype(np.int32)
