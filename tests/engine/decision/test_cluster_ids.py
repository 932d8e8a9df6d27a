from collections import Counter

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.api.previous_clusters import build_crosswalk
from frugalink.engine.decision.cluster_ids import assign_cluster_ids

IDS = ["a", "b", "c", "d", "a'", "e"]


def assign_ids_naively(labels, previous):
    min_ids = [min(id_ for id_, other in zip(IDS, labels, strict=True) if other == label) for label in labels]
    overlaps = Counter((previous[id_], min_id) for id_, min_id in zip(IDS, min_ids, strict=True) if id_ in previous)
    assigned = {}
    for cluster_id, min_id in sorted(overlaps, key=lambda key: (-overlaps[key], key)):
        if cluster_id not in assigned.values():
            assigned.setdefault(min_id, cluster_id)
    for min_id in sorted(set(min_ids) - assigned.keys()):
        cluster_id = min_id
        while cluster_id in (*previous.values(), *assigned.values()):
            cluster_id += "'"
        assigned[min_id] = cluster_id
    return [assigned[min_id] for min_id in min_ids]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 3), min_size=len(IDS), max_size=len(IDS)),
    st.lists(st.sampled_from(IDS), max_size=len(IDS)),
    st.just(IDS) | st.permutations([*IDS, "removed"]),
)
def test_cluster_ids_and_crosswalk_equal_a_naive_computation(labels, previous_cluster_ids, previous_ids):
    previous = dict(zip(previous_ids, previous_cluster_ids, strict=False))
    clusters = assign_cluster_ids(np.int32(labels), pl.Series(IDS), previous)
    assert clusters.to_list() == assign_ids_naively(labels, previous)

    current = dict(zip(IDS, clusters, strict=True))
    crosswalk = build_crosswalk(pl.Series(IDS), clusters, previous).drop_nulls()
    overlaps = Counter((previous[id_], current[id_]) for id_ in IDS if id_ in previous)
    assert {(old, new): count for old, new, _, count in crosswalk.rows()} == overlaps
    for old, new, change, _ in crosswalk.rows():
        members = [
            {id_ for id_ in mapping if mapping[id_] == key} for mapping, key in ((previous, old), (current, new))
        ]
        assert (change == "unchanged") == (members[0] == members[1])
