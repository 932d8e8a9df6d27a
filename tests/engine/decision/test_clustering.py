from itertools import combinations

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.engine.decision.cluster_ids import assign_cluster_ids
from frugalink.engine.decision.clustering import cluster_records
from frugalink.records.connected_components import find_connected_components
from frugalink.records.table import Pairs


def make_pairs(links):
    return Pairs(np.int32([a for a, _ in links]), np.int32([b for _, b in links]))


def get_cluster_labels(record_count, links, threshold=0.0):
    return cluster_records(record_count, make_pairs(links), np.float64(list(links.values())), threshold).tolist()


def make_clique(rows, log_odds=5.0):
    return dict.fromkeys(combinations(rows, 2), log_odds)


def test_single_false_positive_does_not_merge_clusters():
    assert get_cluster_labels(6, make_clique([0, 1, 2]) | make_clique([3, 4, 5]) | {(2, 3): 4.0}) == [0, 0, 0, 3, 3, 3]


def test_highest_scoring_false_positive_does_not_merge_clusters():
    labels = get_cluster_labels(8, make_clique(range(4)) | make_clique(range(4, 8)) | {(3, 4): 20.0})
    assert labels[:3] == [0] * 3
    assert labels[5] == labels[6] == labels[7] != 0


def test_record_joins_cluster_with_higher_probability():
    links = make_clique([0, 1, 2]) | make_clique([4, 5, 6]) | {(0, 3): 1.0, (1, 3): 1.0, (3, 4): 3.0, (3, 5): 3.0}
    assert get_cluster_labels(7, links) == [0, 0, 0, 3, 3, 3, 3]


def test_large_cluster_forms_from_sparse_pairs():
    star = {(hub, row): 6.0 for hub in range(3) for row in range(hub + 1, 500)}
    assert get_cluster_labels(500, star) == [0] * 500


def test_clusters_merge_only_above_threshold():
    assert [get_cluster_labels(2, {(0, 1): 1.0}, threshold) for threshold in (0.9, 1.1)] == [[0, 0], [0, 1]]
    assert [get_cluster_labels(2, {(0, 1): 50.0}, threshold) for threshold in (45.0, 55.0)] == [[0, 0], [0, 1]]
    assert get_cluster_labels(2, {}) == [0, 1]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from(list(combinations(range(7), 2))), st.sampled_from([np.inf, -np.inf, 6.0, 1.0, -2.0])
    )
)
def test_clusters_satisfy_constraints_and_follow_links(links):
    labels = get_cluster_labels(7, links)
    must_link_components, link_components = (
        find_connected_components(7, make_pairs([pair for pair in links if links[pair] >= min_log_odds]))
        for min_log_odds in (np.inf, 0)
    )
    for a, b in combinations(range(7), 2):
        if must_link_components[a] == must_link_components[b]:
            assert labels[a] == labels[b]
        elif links.get((a, b)) == -np.inf or link_components[a] != link_components[b]:
            assert labels[a] != labels[b]


def test_cluster_ids_are_independent_of_row_order():
    assert assign_cluster_ids(np.int32([0, 0, 2]), pl.Series(["b", "a", "c"])).to_list() == ["a", "a", "c"]
    assert assign_cluster_ids(np.int32([0, 1, 1]), pl.Series(["c", "a", "b"])).to_list() == ["c", "a", "a"]


def test_previous_cluster_ids_follow_majority_and_are_not_reused():
    previous_clusters = {"a": "a", "b": "a", "c": "a", "gone": "e"}
    ids = pl.Series(["0", "a", "b", "c", "e", "f"])
    assert assign_cluster_ids(np.int32([0, 1, 0, 0, 4, 5]), ids, previous_clusters).to_list() == [
        "a",
        "a'",
        "a",
        "a",
        "e'",
        "f",
    ]


def test_conflicting_codes_split_a_clique():
    links = {(0, 1): 6.0, (0, 2): 5.0, (1, 2): 5.0} | make_clique([3, 4])
    codes = np.int32([[0], [-1], [1], [-1], [-1]])
    assert cluster_records(5, make_pairs(links), np.float64(list(links.values())), 0.0, codes).tolist() == [
        0,
        0,
        2,
        3,
        3,
    ]
