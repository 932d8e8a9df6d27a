from dataclasses import replace

import numpy as np
import pytest

from frugalink.api.inputs import read_datasets
from frugalink.connectors import Hit, Query, SearchResult
from frugalink.connectors.mock import Mock
from frugalink.connectors.registry import open_connector
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.scoring import symmetrize_columns
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.sources.search.attributes import compute_search_attributes
from frugalink.engine.sources.search.prior import AgreementLevels
from frugalink.engine.sources.search.query_batching import find_shared_ngrams, pack_terms
from frugalink.engine.sources.search.snippet_index import SnippetIndex
from frugalink.engine.sources.search.source import SearchSource, create_search_request
from frugalink.records.table import Pairs

NAMES = ["razorbill", "puffin", "rook"], ["Alca torda", "Corvus frugilegus", "Corvus corax"]
AUK_HIT = Hit("Auks", "u1", "The razorbill (Alca torda) is an auk.")
AUK_PAIR = Pairs(np.array([0], np.int32), np.array([3], np.int32))
ONLY_PAIR = Pairs(np.array([0], np.int32), np.array([1], np.int32))  # Of two records.


def make_evidence(*searches, names=NAMES):
    """Return the evidence set of `searches`, which are (query, result)."""
    records = RecordIndex(read_datasets(*names), [*dataset for dataset in names])
    responses = [(create_search_request(records, "provider", query), result.to_json()) for query, result in searches]
    return SourceSet(records, [SearchSource([])]).create_evidence(responses)


def test_attributes_include_hit_counts_dice_cosine_and_snippet_counts():
    evidence = make_evidence(
        (Query(("razorbill",)), SearchResult((AUK_HIT, Hit("Birds", "u2", "A razorbill dives.")), 16, True)),
        (Query(("Alca torda",)), SearchResult((AUK_HIT,), 4, True)),
        (Query(("razorbill", "Alca torda")), SearchResult((AUK_HIT,), 2, True)),
    )
    columns = compute_search_attributes(evidence, AUK_PAIR)
    names = "left name: hit count", "right name: hit count", "hit count of both names"
    assert [np.expm1(columns[name][0]) for name in names] == pytest.approx([16, 4, 2])
    assert (columns["dice"][0], columns["cosine"][0]) == pytest.approx((0.2, 0.25))
    assert columns["left name: snippet count"] == columns["right name: snippet count"] == columns["together"] == 1


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([], [0, np.nan, np.nan]),
        ([SearchResult((AUK_HIT,), None, True)], [1, np.nan, 1]),
        ([SearchResult((), None, False)], [2, 0, 0]),
    ],
)
def test_attributes_distinguish_not_acquired_unknown_count_and_no_hits(results, expected):
    columns = compute_search_attributes(
        make_evidence(*((Query(("razorbill",)), result) for result in results)), AUK_PAIR
    )
    values = [columns[f"left name: {name}"][0] for name in ("searched", "hit count", "snippet count")]
    np.testing.assert_equal(values, expected)


@pytest.mark.parametrize(("is_truncated", "expected_coverage"), [(False, [True, True]), (True, [True, False])])
def test_truncated_result_does_not_cover_absent_names(is_truncated, expected_coverage):
    evidence = make_evidence((Query(any_of=("razorbill", "puffin")), SearchResult((AUK_HIT,), None, is_truncated)))
    assert evidence.coverage["search"][:2].tolist() == expected_coverage
    assert evidence.get_index(SnippetIndex).truncation_counts[:2].tolist() == [0, is_truncated]


def test_snippet_discovers_pair_of_records_outside_query():
    evidence = make_evidence((Query(("puffin",)), SearchResult((AUK_HIT,), 1, False)))
    assert SearchSource([]).discover_pairs(evidence).tolist() == AUK_PAIR.keys.tolist()


def test_pair_search_hit_never_lowers_match_weight():
    def compute_weight(*searches):
        evidence = make_evidence(*searches, names=(["Atlantic puffin"], ["Fratercula arctica"]))
        levels = AgreementLevels.from_attributes(evidence, ONLY_PAIR, compute_search_attributes(evidence, ONLY_PAIR))
        return replace(levels, dataset_size=1000).compute_weights()[0]

    partial_hit, unrelated_hit = Hit("Puffin", "u", "A puffin, Fratercula arctica"), Hit("Birds", "v", "Many")
    name_search = Query(("Fratercula arctica",)), SearchResult((partial_hit,), 1, False)
    pair_search = Query(("Atlantic puffin", "Fratercula arctica")), SearchResult((unrelated_hit,), 1, False)
    assert compute_weight(name_search, pair_search) >= compute_weight(name_search) > 2


def test_ngram_search_covers_all_records_with_ngram():
    evidence = make_evidence((Query(("corvus",)), SearchResult((), 0, False)))
    assert find_shared_ngrams(evidence.records) == {"corvus": [4, 5]}
    assert np.flatnonzero(evidence.coverage["shared words"]).tolist() == [4, 5]


@pytest.mark.parametrize("names", [["razorbill", "Alca torda"], ["Alca torda", "razorbill"]])
def test_deduplication_attributes_do_not_depend_on_record_order(names):
    searches = [
        (Query((name,)), SearchResult((), total, True)) for name, total in (("razorbill", 16), ("Alca torda", 4))
    ]
    columns = compute_search_attributes(make_evidence(*searches, names=[names]), ONLY_PAIR)
    symmetrize_columns(columns)
    assert [round(np.expm1(columns[f"{prefix}: hit count"][0])) for prefix in ("smaller", "larger")] == [4, 16]


def test_pack_terms_respects_length_limit_and_requires_boolean_operators(tmp_path):
    terms = [(f"a rather long name {index}", 0.1) for index in range(60)]
    connector = open_connector("wikipedia", index_dir=tmp_path)
    queries = list(pack_terms(terms, connector))
    assert [*(query.any_of or query.all_of) for query in queries] == [term for term, _ in terms]
    assert len(queries) <= 6
    assert max(len(connector.render(query)) for query in queries) <= 300
    connector = Mock()
    connector.capabilities = replace(connector.capabilities, supports_boolean_operators=False)
    assert [query.all_of for query in pack_terms(terms, connector)] == [(term,) for term, _ in terms]


def test_pack_terms_fills_remaining_capacity_with_later_term():
    queries = pack_terms([("auk", 7), ("gull", 7), ("AUK", 1), ("tern", 4), ("skua", 4)], Mock())
    assert [set(query.any_of) for query in queries] == [{"auk", "tern"}, {"gull", "skua"}]
