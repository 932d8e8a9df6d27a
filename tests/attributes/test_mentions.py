import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes import hit_counts, page_similarity
from frugalink.attributes.mentions import COOCCURRENCE_ATTRIBUTES, NameFinder


def is_mentioned(name, text):
    return len(NameFinder([name, "unrelated"], 1).parse_snippet("", text).record_indices) == 1


def get_cooccurrence(left, right, text, title=""):
    mentions = NameFinder([left, right], 1).parse_snippet(title, text)
    return (
        dict(zip(COOCCURRENCE_ATTRIBUTES, mentions.cooccurrences[0], strict=True)) if len(mentions.pair_keys) else None
    )


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("razorbill", "The Razorbill, an auk", True),
        ("razorbill", "two razorbills", True),
        ("razorbill", "the razorbilled auk", False),
        ("lookaside buffer", "a look-aside buffer", True),
        ("EDORAM", "(EDO RAM)", True),
        ("café au lait", "CAFE AU LAIT spots", True),
        ("Москва", "в городе москва", True),
        ("IT", "it works", False),
        ("IT", "the IT desk", True),
        ("CPU", "two CPUs", True),
        ("RT", "the RTS line", False),
        ("gar", "a ga r", False),
        ("e.g.", "for example (e.g.)", True),
        ("", "anything", False),
    ],
)
def test_name_finder_detects_mentions(name, text, expected):
    assert is_mentioned(name, text) == expected


@settings(derandomize=True, deadline=None)
@given(st.data())
def test_name_finder_matches_naive_substring_search(data):
    word = st.sampled_from(["alpha", "bravo", "delta", "hotel", "india"])
    names = data.draw(st.lists(st.lists(word, min_size=1, max_size=3).map(" ".join), max_size=8))
    text = " ".join(data.draw(st.lists(word, max_size=15)))
    mentioned_indices = NameFinder(names, 0).parse_snippet("", text).record_indices
    assert sorted(mentioned_indices) == [index for index, name in enumerate(names) if f" {name} " in f" {text} "]


def test_cooccurrence_attributes_reflect_name_positions():
    bracketed = get_cooccurrence("razorbill", "Alca torda", "The razorbill (Alca torda) dives.")
    assert (bracketed["together"], bracketed["closeness"], bracketed["in brackets"]) == (1, 1, 1)
    separated = get_cooccurrence("razorbill", "Alca torda", "The razorbill is known as Alca torda.")
    assert (separated["closeness"], separated["in brackets"], separated["one in the title"]) == (0.5, 0, 0)
    in_title = get_cooccurrence("razorbill", "Alca torda", "A bird, Alca torda.", title="Razorbill")
    assert (in_title["one in the title"], in_title["both in the title"]) == (1, 0)


def test_partial_name_cooccurs_except_with_abbreviation():
    partial = get_cooccurrence("Atlantic puffin", "Fratercula arctica", "A puffin, Fratercula arctica.")
    assert (partial["together"], partial["left name: last word nearby"]) == (0, 1)
    assert partial["left name: share shown"] == pytest.approx(0.5)
    assert get_cooccurrence("TCP", "control point", "Transmission Control Protocol (TCP)") is None


@pytest.mark.parametrize(
    ("abbreviation", "name", "text", "expected"),
    [
        ("VLSI", "large scale integration", "Very Large Scale Integration (VLSI)", False),
        ("EDP", "data processing", "EDP, or electronic data processing", False),
        ("LSI", "large scale integration", "later large scale integration (LSI)", True),
        ("TPN", "parenteral nutrition", "the parenteral nutrition (TPN)", True),
        ("XML", "extensible markup language", "XML extensible markup language", True),
        ("XML", "extensible markup language", "See Xerces. Extensible markup language (XML)", True),
    ],
)
def test_abbreviation_does_not_cooccur_with_suffix_of_its_expansion(abbreviation, name, text, expected):
    assert (get_cooccurrence(abbreviation, name, text) is not None) == expected


def test_single_mention_of_shared_name_is_not_a_cooccurrence():
    assert get_cooccurrence("Acme Ltd", "ACME Ltd.", "Acme Ltd makes anvils.") is None


def test_pair_keys_use_global_record_indices():
    names = ["razorbill", "puffin", "Alca torda"]
    finder = NameFinder(names, 2)
    assert finder.parse_snippet("", "The razorbill (Alca torda) and the puffin").pair_keys.tolist() == [2, 1 << 32 | 2]
    assert [finder.get_pair_key(*record_indices) for record_indices in ((2, 1), (0, 1), (2, 2))] == [
        1 << 32 | 2,
        None,
        None,
    ]
    assert [NameFinder(names, 0).get_pair_key(*record_indices) for record_indices in ((1, 0), (1, 1))] == [1, None]


def test_hit_count_similarities_distinguish_unknown_from_zero():
    left_counts, right_counts, joint_counts = np.array([[4, 4, np.nan, 0], [16, 16, 16, 0], [2, 0, 2, 0]])
    np.testing.assert_allclose(hit_counts.compute_dice(left_counts, right_counts, joint_counts), [0.2, 0, np.nan, 0])
    np.testing.assert_allclose(hit_counts.compute_cosine(left_counts, right_counts, joint_counts), [0.25, 0, np.nan, 0])


def test_page_similarity_downweights_common_words():
    auk, bird, car = map(page_similarity.compute_term_frequencies, ["the auk", "the auk dives", "the car"])
    assert page_similarity.compute_cosine(auk, car) == pytest.approx(0.5)
    assert page_similarity.compute_cosine(auk, bird) == pytest.approx(2 / math.sqrt(6))
    idf = page_similarity.compute_idf([auk, bird, car])
    assert (
        page_similarity.compute_cosine(
            page_similarity.compute_tf_idf(auk, idf), page_similarity.compute_tf_idf(car, idf)
        )
        < 0.1
    )
