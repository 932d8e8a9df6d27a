"""Hard constraints, and the stability of earlier decisions."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frugalink
from frugalink.engine.decision.clustering import cluster_records
from frugalink.records.table import Pairs
from tests.api.customers import CUSTOMERS, DUPLICATES, make_frame


def add_tax_numbers(frame, tax_numbers):
    return frame.with_columns(tax=pl.Series([tax_numbers.get(row) for row in range(len(frame))], dtype=pl.String))


def get_cluster_ids(result, *rows):
    return [result.clusters["cluster"][row] for row in rows]


def test_conflict_separates_records_even_through_a_record_without_the_value():
    frame = add_tax_numbers(make_frame([CUSTOMERS[0]] * 3 + CUSTOMERS), {1: "GB 111", 2: "GB222", 3: "gb-111"})
    result = frugalink.dedupe(frame, rules={"must_not_conflict": ["tax"]})
    first, second, third = get_cluster_ids(result, 1, 2, 3)
    assert first == third != second
    assert "rule" in result.explain(2, 3).why


def test_equal_values_always_link_unless_an_answer_says_otherwise():
    frame = add_tax_numbers(make_frame(CUSTOMERS), {4: "GB111", 9: "GB 111"})
    assert frugalink.dedupe(frame, rules={"always_link": "tax"}).summary.clusters == len(CUSTOMERS) - 1
    result = frugalink.dedupe(frame, rules={"always_link": "tax"}, answers=[(5, 10, "no match")])
    assert result.summary.clusters == len(CUSTOMERS)


def test_conflict_overrides_a_chain_of_links_by_rule():
    frame = make_frame([("Ann Lee", None, None, None), *CUSTOMERS])
    rules = {"always_link": "tax", "must_not_conflict": "birth_date"}
    result = frugalink.dedupe(add_tax_numbers(frame, dict.fromkeys(range(3), "GB1")), rules=rules)
    assert len(set(get_cluster_ids(result, 0, 1, 2))) == len(set(get_cluster_ids(result, 1, 2))) == 2


def test_synonyms_make_values_equal():
    left, right = ["Big Blue", "Acme Anvils", "Zenith Radio"], ["Acme Anvils", "IBM", "Orbit Foods"]
    assert ("1", "2") in frugalink.link(left, right, synonyms={"Big Blue": "IBM"}).links.select(
        "left_id", "right_id"
    ).rows()


def test_declared_pair_aligns_columns_of_several_files():
    other = make_frame(DUPLICATES[:2]).rename({"birth_date": "born"})
    result = frugalink.dedupe(make_frame(CUSTOMERS), other, fields={"born=birth_date": "date"})
    assert "born" not in result.merged.columns
    assert result.summary.fields["birth_date"] == "date"


def test_rules_apply_to_links_and_read_dates_in_any_spelling():
    left = add_tax_numbers(make_frame([*DUPLICATES, CUSTOMERS[-1]]), {1: "X1", 3: "X7"})
    right = add_tax_numbers(make_frame(CUSTOMERS[:-1], first_key=501), {1: "X2", 7: "X7"}).rename({"tax": "vat"})
    result = frugalink.link(left, right, rules={"must_not_conflict": ["tax=vat"], "always_link": ["tax=vat"]})
    assert result.links.select("left_id", "right_id").rows() == [(1, 501), (3, 503), (4, 508)]
    assert len(frugalink.link(left[:1], right, rules={"must_not_conflict": ["birth_date"]}).links) == 1


def test_rule_for_an_unknown_column_is_rejected():
    with pytest.raises(frugalink.InputError, match="'vat'"):
        frugalink.dedupe(make_frame(CUSTOMERS), rules={"always_link": ["vat"]})


def test_no_cluster_holds_two_records_of_a_duplicate_free_file():
    frames = make_frame(CUSTOMERS + CUSTOMERS[:1] + DUPLICATES), make_frame(DUPLICATES)
    clusters = frugalink.dedupe(*frames, duplicate_free="dataset 1").clusters
    assert clusters.filter(source="dataset 1")["cluster"].is_unique().all()
    assert clusters["cluster"].n_unique() == len(frames[0])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(-1, 2), min_size=6, max_size=6), st.lists(st.floats(-3, 9), min_size=15, max_size=15))
def test_no_cluster_holds_two_different_codes(codes, log_odds):
    pairs, codes = Pairs(*np.array(np.triu_indices(6, 1), np.int32)), np.array(codes, np.int32)
    labels = cluster_records(6, pairs, np.array(log_odds), 0.0, codes[:, None])
    assert all(len(set(codes[labels == label]) - {-1}) <= 1 for label in labels)


def test_earlier_decision_stands_near_the_threshold():
    frame = make_frame(CUSTOMERS + DUPLICATES)
    first = frugalink.dedupe(frame)
    weakest_odds = (odds := first.annotated["probability"].min()) / (1 - odds)
    threshold = 3 * weakest_odds / (1 + 3 * weakest_odds)
    assert not frugalink.dedupe(frame, threshold=threshold).clusters.equals(first.clusters)
    assert frugalink.dedupe(frame, threshold=threshold, earlier=first).clusters.equals(first.clusters)


def test_copies_in_another_file_do_not_change_the_clusters_of_a_duplicate_free_file():
    frames = make_frame(CUSTOMERS), make_frame(DUPLICATES, 100), make_frame(CUSTOMERS + DUPLICATES, 200)
    for duplicate_free in ("dataset 1", ["dataset 1", "dataset 3"]):
        clusters = frugalink.dedupe(*frames[:2], frames[2].head(len(CUSTOMERS)), duplicate_free=duplicate_free).clusters
        assert clusters["cluster"].n_unique() == len(CUSTOMERS)
    assert frugalink.dedupe(*frames, duplicate_free="dataset 1").clusters["cluster"].n_unique() == len(CUSTOMERS)


@pytest.mark.parametrize("row_with_value", [0, 20])
def test_rules_apply_to_a_value_that_only_one_exact_duplicate_has(row_with_value):
    frame, options = make_frame(CUSTOMERS + CUSTOMERS[:1] + DUPLICATES[:1]), {"fields": {"tax": "ignore"}}

    def count_clusters(rule, tax_numbers, *rows):
        result = frugalink.dedupe(add_tax_numbers(frame, tax_numbers), rules={rule: ["tax"]}, **options)
        return len(set(get_cluster_ids(result, *rows)))

    assert count_clusters("must_not_conflict", {row_with_value: "111"}, 0, 20, 21) == 1
    assert count_clusters("must_not_conflict", {row_with_value: "111", 21: "222"}, row_with_value, 21) == 2
    assert count_clusters("always_link", {row_with_value: "111", 5: "111"}, 0, 20, 5) == 1
