from collections import Counter, defaultdict

import numpy as np
import pytest

from frugalink.records.block_lookup import select_indexed_candidates
from frugalink.records.blocking import BlockingParameters

SHARD_COUNT = 3


def build_shards(keys_by_row):
    shards = [[] for _ in range(SHARD_COUNT)]
    for row, keys in keys_by_row.items():
        for key in keys:
            shards[key % SHARD_COUNT].append(key << 32 | row)
    return [np.array(sorted(shard), np.uint64) for shard in shards]


@pytest.mark.parametrize("is_linkage", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_candidates_are_the_top_scores_of_a_brute_force_count(seed, is_linkage):
    rng = np.random.default_rng(seed)
    keys = {row: set(rng.integers(0, 150, rng.integers(0, 6)).tolist()) for row in range(200)}
    query_rows, indexed_count = range(180, 200), 180 if is_linkage else 200
    segments = [build_shards({row: keys[row] for row in rows}) for rows in (range(90), range(90, indexed_count))]
    queries = build_shards({row: keys[row] for row in query_rows})
    parameters = BlockingParameters(200, 180 if is_linkage else None)
    selected = defaultdict(list)
    for query, row in zip(*select_indexed_candidates(queries, segments, query_rows, parameters, 4), strict=True):
        selected[query].append(row)

    sizes = Counter([*keys[row] for row in range(indexed_count)])
    for query in query_rows:
        shared_keys = {row: keys[row] & keys[query] for row in range(indexed_count) if row != query}
        scores = {row: sum((sizes[key] + is_linkage) ** -0.5 for key in shared) for row, shared in shared_keys.items()}
        expected = sorted(filter(None, scores.values()), reverse=True)[:4]
        assert sorted((scores[row] for row in selected[query]), reverse=True) == pytest.approx(expected, rel=1e-5)


def test_query_in_only_an_oversized_block_still_gets_candidates():
    segment = build_shards(dict.fromkeys(range(5000), (7,)))
    rows = select_indexed_candidates(build_shards({0: [7]}), [segment], range(1), BlockingParameters(10**6, 1), 10)[1]
    assert len(set(rows.tolist())) == 10
