from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.records import blocking
from frugalink.records.block_index import BlockIndex, pack_blocks
from frugalink.records.block_partitioning import compact_pairs, partition_blocks, partition_pairs
from frugalink.records.blocking import BlockingParameters, RecordTokens, compute_key_entries, merge_pairs, sort_shard
from frugalink.records.table import Pairs

HASHES = np.random.default_rng(0).integers(0, 2**64, 100_000, dtype=np.uint64)


def build_shards(records, parameters):
    tokens = np.array([token for record in records for token in record], np.int32)
    starts = np.cumsum([0, *map(len, records)])
    counts = np.bincount(tokens, minlength=len(HASHES))
    record_tokens = RecordTokens(
        np.arange(len(records), dtype=np.int32), starts, tokens, HASHES, counts, is_trigram=False
    )
    return [sort_shard([shard]) for shard in compute_key_entries([record_tokens], range(len(records)), 0, parameters)]


def pack_shards(shards):
    return [pack_blocks(shard) for shard in shards]


def find_candidates(records, right_offset=None):
    parameters, rows = BlockingParameters(len(records), right_offset), range(len(records))
    pairs = merge_pairs(
        [BlockIndex(pack_shards(build_shards(records, parameters)), rows, parameters).select_candidates(rows)]
    )
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sets(st.integers(0, 12), max_size=10), max_size=11), st.none() | st.integers(0, 11))
def test_small_input_yields_exactly_the_pairs_that_share_a_term(records, right_offset):
    assert find_candidates(records, right_offset) == [
        (a, b)
        for a, b in combinations(range(len(records)), 2)
        if records[a] & records[b] and (right_offset is None or a < right_offset <= b)
    ]


def test_term_in_every_record_loses_no_match_and_adds_few_pairs():
    pairs = find_candidates([[0, 1 + row // 2] for row in range(30_000)])
    assert {(row, row + 1) for row in range(0, 30_000, 2)} <= set(pairs)
    assert len(pairs) < 15_100  # A few keys share a hash.


def test_pairs_of_frequent_terms_find_matches():
    # Each term occurs in over a thousand records, but each combination of three in only two.
    records = [[a, 30 + b, 60 + c] for a in range(25) for b in range(25) for c in range(25)] * 2
    assert {(row, row + 25**3) for row in range(25**3)} <= set(find_candidates(records))


def test_exact_duplicates_in_oversized_block_get_linear_candidate_count():
    pairs = find_candidates([[1, 2]] * 30_000)
    assert len(pairs) <= 20 * 30_000
    assert min(Counter(row for pair in pairs for row in pair).values()) >= 20
    assert len({row for pair in pairs for row in pair}) == 30_000


@pytest.mark.parametrize("right_offset", [None, 1700])
def test_partitioned_blocking_equals_unpartitioned_blocking(monkeypatch, right_offset):
    monkeypatch.setattr(blocking, "RECORDS_PER_SHARD", 700)
    monkeypatch.setattr(BlockingParameters, "max_visits", 30)
    rng = np.random.default_rng(1)
    records = [set(rng.zipf(1.3, rng.integers(6)) % 5000) for _ in range(2000)]
    parameters, bounds = BlockingParameters(2000, right_offset), np.array([0, 300, 300, 1700, 2000])
    split_shards = [
        partition_blocks(blocks, bounds, parameters) for blocks in pack_shards(build_shards(records, parameters))
    ]
    partitions = [range(*row_bounds) for row_bounds in pairwise(bounds)]
    pairs = merge_pairs(
        [
            BlockIndex([split_shard[index] for split_shard in split_shards], rows, parameters).select_candidates(rows)
            for index, rows in enumerate(partitions)
        ]
    )
    assert list(zip(pairs.left, pairs.right, strict=True)) == find_candidates(records, right_offset)
    assert len(pairs) > 2000


@pytest.mark.parametrize("pair_count", [0, 1, 500])
def test_partitioned_and_compacted_pairs_equal_original_pairs(pair_count):
    pairs = Pairs(*np.random.default_rng(0).integers(700, size=(2, pair_count), dtype=np.int32))
    bounds = np.array([0, 0, 64, 300, 300, 699, 700])
    for (start, end), chunk in zip(pairwise(bounds), partition_pairs(pairs, bounds), strict=True):
        assert chunk.keys.tolist() == pairs[(start <= pairs.left) & (pairs.left < end)].keys.tolist()
        indices, positions = compact_pairs(chunk)
        assert indices.tolist() == sorted({*chunk.left, *chunk.right})
        assert Pairs(indices[positions.left], indices[positions.right]).keys.tolist() == chunk.keys.tolist()
