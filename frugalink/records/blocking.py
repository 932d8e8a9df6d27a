"""Blocking: select candidate pairs without hand-written rules (token blocking, then meta-blocking).

The *blocking keys* of a record are its terms, every pair of its rarest terms, and the character trigrams of its
names. The records that share a key form a *block*. Each record visits its blocks in order of increasing size, up
to a fixed number of visits, and selects the records with which it shares the most and the smallest blocks. Run time
and the number of pairs therefore grow linearly, and the block of a very frequent value is never visited.

An *entry* packs one key of one record into 64 bits: 32 bits of the key's hash above the record index. The other
bits of the hash select a *shard*. Sorting a shard makes each block contiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import kernel
from frugalink.parallel import map_parallel
from frugalink.records.datasets import Datasets
from frugalink.records.table import Indices, Pairs

type Entries = NDArray[np.uint64]
type Offsets = NDArray[np.int64]

LARGE_RECORD_COUNT = 20_000  # Up to this count, low-scoring candidates are cheap to keep, and evidence may raise them.
RECORDS_PER_SHARD = 100_000
PAIRED_TERM_COUNT = 8
PAIRED_TRIGRAM_COUNT = 14  # A typo creates up to four spurious trigrams, which tend to be rare.
MAX_TOKENS = 128  # For one record, from one `RecordTokens`.
MAX_BLOCK_SIZE_FACTOR = 5  # A key is omitted if its expected block size exceeds this many times `max_visits`.
INDEX_MASK = np.uint64(0xFFFFFFFF)
INDEX_BITS = np.uint64(32)


@dataclass(frozen=True)
class BlockingParameters:
    """The limits of blocking, which depend on the size of the input."""

    record_count: int
    right_offset: int | None  # The index of the first right record, or None in deduplication.

    @classmethod
    def from_datasets(cls, datasets: Datasets) -> BlockingParameters:
        return cls(len(datasets), None if datasets.is_deduplication else datasets.right_offset)

    @property
    def shard_count(self) -> int:
        """An even number for a large input, so that two threads get equal work."""
        return 2 * (self.record_count // RECORDS_PER_SHARD // 2 + 1) if self.record_count > LARGE_RECORD_COUNT else 1

    @property
    def max_visits(self) -> int:
        """The number of block members that one record may visit. A small input can afford more."""
        return int(np.clip(2e7 // max(self.record_count, 1), 200, 4000))

    @property
    def max_candidates(self) -> int:
        """The number of candidates that one record may select."""
        return 20 if self.right_offset is None else 10

    @property
    def min_score_ratio(self) -> float:
        """A record drops the candidates that score less than this fraction of its highest score."""
        return 0.08 if self.record_count > LARGE_RECORD_COUNT else 0.0


@dataclass(frozen=True, eq=False)
class RecordTokens:
    """Row r has the tokens `tokens[starts[codes[r]]:starts[codes[r] + 1]]`. `counts` are over all records."""

    codes: Indices
    starts: Offsets
    tokens: Indices
    hashes: Entries
    counts: Offsets
    is_trigram: bool


def compute_key_entries(
    token_sets: Sequence[RecordTokens], rows: range, first_row: int, parameters: BlockingParameters
) -> list[Entries]:
    """Return the entries of `rows` for each shard. `first_row` is the record index of row 0 of `token_sets`."""
    chunks = []
    for source in token_sets:
        limit, paired_count = MAX_TOKENS, 0 if source.is_trigram else PAIRED_TERM_COUNT
        if source.is_trigram and parameters.record_count > LARGE_RECORD_COUNT:  # Few single trigrams are then rare.
            limit = paired_count = PAIRED_TRIGRAM_COUNT
        codes, counts = source.codes[rows.start : rows.stop], source.counts
        limits = limit, paired_count, parameters.record_count, MAX_BLOCK_SIZE_FACTOR * parameters.max_visits
        keys, key_rows = _compute_keys(codes, source.starts, source.tokens, source.hashes, counts, *limits)
        entries, bounds = _group_by_shard(keys, key_rows, first_row + rows.start, parameters.shard_count)
        chunks.append(np.split(entries, bounds[1:-1]))
    return chunks[0] if len(chunks) == 1 else [np.concatenate(shard) for shard in zip(*chunks, strict=True)]


def sort_shard(chunks: Sequence[Entries]) -> Entries:
    """Concatenate and sort the `chunks` of one shard, and drop the keys that only one record has."""
    entries = np.concatenate(chunks)
    entries.sort()
    return entries[: _move_shared_to_front(entries)]


def merge_pairs(pair_sets: Sequence[Pairs]) -> Pairs:
    """Return the union of `pair_sets`, sorted by key."""
    bounds = np.cumsum([0, *map(len, pair_sets)])
    keys = np.empty(bounds[-1], np.int64)  # Every step is in place, because memory use peaks here.
    map_parallel(lambda k: np.copyto(keys[bounds[k] : bounds[k + 1]], pair_sets[k].keys), range(len(pair_sets)))
    if len(keys):
        keys.partition(len(keys) // 2)
        map_parallel(np.ndarray.sort, np.split(keys, [len(keys) // 2]))
    return Pairs.from_keys(keys[: _move_unique_to_front(keys)])


@kernel
def _compute_keys(
    codes: Indices,
    starts: Offsets,
    tokens: Indices,
    hashes: Entries,
    counts: Offsets,
    limit: int,
    paired_count: int,
    record_count: int,
    max_block_size: int,
) -> tuple[Entries, Indices]:
    """Return the keys and their rows: each row's `limit` rarest tokens, and all pairs of its `paired_count` rarest.

    A token that occurs in only one record is skipped, because it cannot produce a candidate. So is a key whose block
    would exceed `max_block_size` if tokens were independent, unless it contains the row's rarest token.
    """
    capacity = 0
    for code in codes:
        capacity += min(starts[code + 1] - starts[code], limit) + paired_count * (paired_count - 1) // 2
    keys, key_rows = np.empty(capacity, np.uint64), np.empty(capacity, np.int32)
    rarest_tokens, token_counts = np.empty(limit + 1, np.int32), np.empty(limit + 1, np.int64)
    token_hashes = np.empty(limit, np.uint64)
    key_count = 0
    for row, code in enumerate(codes):
        token_count, first_key = 0, key_count
        for position in range(starts[code], starts[code + 1]):
            ahead = tokens[min(position + PREFETCH_DISTANCE, len(tokens) - 1)]
            prefetch(counts, ahead)
            prefetch(hashes, ahead)
            token = tokens[position]
            count = counts[token]
            if count > 1:
                index = token_count
                while index and token_counts[index - 1] > count:
                    rarest_tokens[index], token_counts[index] = rarest_tokens[index - 1], token_counts[index - 1]
                    index -= 1
                rarest_tokens[index], token_counts[index] = token, count
                token_count = min(token_count + 1, limit)
        for i in range(token_count):
            token_hashes[i] = hashes[rarest_tokens[i]]
            keys[key_count] = token_hashes[i]
            key_count += (token_counts[i] <= max_block_size) | (i == 0)
            max_partner_count = max_block_size * record_count // token_counts[i]
            for j in range(i if i < paired_count else 0):
                keys[key_count] = token_hashes[i] + token_hashes[j]
                key_count += (token_counts[j] <= max_partner_count) | (j == 0)
        for index in range(first_key, key_count):
            key_rows[index] = row
    return keys[:key_count], key_rows[:key_count]


@kernel
def _group_by_shard(keys: Entries, key_rows: Indices, first_row: int, shard_count: int) -> tuple[Entries, Offsets]:
    """Return the entries of `keys`, counting-sorted by shard, and the bounds of the shards."""
    bounds, entries = np.zeros(shard_count + 2, np.int64), np.empty(len(keys), np.uint64)
    for key in keys:
        bounds[(np.int64(key & INDEX_MASK) * shard_count >> 32) + 2] += 1
    for shard in range(shard_count):
        bounds[shard + 2] += bounds[shard + 1]
    for index, key in enumerate(keys):
        shard = (int(np.int64(key & INDEX_MASK)) * shard_count >> 32) + 1
        entries[bounds[shard]] = key & ~INDEX_MASK | np.uint64(first_row + key_rows[index])
        bounds[shard] += 1
    return entries, bounds[:-1]


@kernel
def _move_shared_to_front(entries: Entries) -> int:
    count, equals_previous = 0, False
    for index in range(len(entries)):
        equals_next = index + 1 < len(entries) and entries[index + 1] >> INDEX_BITS == entries[index] >> INDEX_BITS
        entries[count] = entries[index]
        count, equals_previous = count + (equals_previous | equals_next), equals_next
    return count


@kernel
def _move_unique_to_front(keys: NDArray[np.int64]) -> int:
    count = min(len(keys), 1)
    for key in keys[1:]:
        keys[count] = key
        count += key != keys[count - 1]
    return count
