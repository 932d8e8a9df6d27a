import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.errors import InputError
from frugalink.records.connected_components import list_cluster_pairs
from frugalink.records.datasets import Datasets
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table

LEFT = read_table([{"id": id_, "name": "x"} for id_ in ("007", "7", "NA", "d")])
RIGHT = read_table(["a", "b", "c"], "the right dataset")
LINKAGE, DEDUPLICATION = Datasets((LEFT, RIGHT)), Datasets((LEFT,))  # The record indices of RIGHT are 4, 5 and 6.


def to_tuples(labels):
    return list(zip(labels.pairs.left, labels.pairs.right, labels.is_match, strict=True))


def test_labels_without_label_column_are_complete(tmp_path):
    path = tmp_path / "matches.csv"
    path.write_text("Right ID;Left ID\n3;NA\n\n1;007\n1;007\n")
    for source in (path, [("NA", 3), ("007", 1)], pd.DataFrame({"left_id": ["007", "NA"], "right_id": [1.0, 3.0]})):
        labels = read_labels(source, LINKAGE)
        assert labels.is_complete
        assert to_tuples(labels) == [(0, 4, True), (2, 6, True)]


def test_labels_with_label_column_cover_only_listed_pairs():
    labels = read_labels(
        [("7", 1, "Yes"), ("7", 2, False), ("d", 1, None), ("d", 2, "1.00"), ("d", 3, "unsure")], LINKAGE
    )
    assert not labels.is_complete
    assert to_tuples(labels) == [(1, 4, True), (1, 5, False), (3, 5, True)]


def test_deduplication_matches_are_unordered_and_transitive():
    labels = read_labels([("7", "007"), ("7", "NA"), ("d", "d")], DEDUPLICATION)
    assert to_tuples(labels) == [(0, 1, True), (0, 2, True), (1, 2, True)]


def test_check_transitivity_rejects_non_match_within_chain_of_matches():
    rows = [("7", "007", 1), ("7", "NA", 1), ("007", "NA", 0)]
    assert len(read_labels(rows, DEDUPLICATION).pairs) == 3
    with pytest.raises(InputError, match=r"row 3: .* a chain of matches"):
        read_labels(rows, DEDUPLICATION, check_transitivity=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("7", 1), ("07", 1)], "row 2: the id '07' in 'left_id' is not in the left dataset"),
        ([("7", 9)], "row 1: the id '9' in 'right_id' is not in the right dataset"),
        ([("7", None)], "row 1: 'right_id' is missing"),
        ([("7", 1, "maybe so")], "row 1: the label 'maybe so'"),
        ([("7", 1, 1), ("7", 1, 0)], "row 2: .* another row labels it as a match"),
        ([{"left_id": "7", "other": 1}], "no column 'right_id'"),
        ([{"left_id": "7", "right_id": 1, "correct": 0}], "'correct' looks like labels"),
    ],
)
def test_read_labels_reports_cause_of_invalid_input(source, message):
    with pytest.raises(InputError, match=message):
        read_labels(source, LINKAGE)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-2, 3), max_size=12))
def test_list_cluster_pairs_equals_brute_force(clusters):
    pairs = list_cluster_pairs(np.array(clusters, int))
    expected = [(a, b) for a, b in itertools.combinations(range(len(clusters)), 2) if clusters[a] == clusters[b]]
    assert list(zip(pairs.left, pairs.right, strict=True)) == expected


def test_list_cluster_pairs_rejects_oversized_cluster():
    with pytest.raises(InputError, match="100,000 records are in one cluster"):
        list_cluster_pairs(np.zeros(100_000, int))
