import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes import abbreviation_alignment as alignment
from frugalink.attributes.name_similarity import NameSimilarity

ABBREVIATION_INDEX, PREFIX_INDEX, NGRAM_INDEX = range(3)


def compare_names(attribute_index, name, other_names):
    return NameSimilarity([name], other_names).compute_attribute(
        attribute_index, np.zeros(len(other_names), int), np.arange(len(other_names))
    )


@pytest.mark.parametrize(
    ("short", "long", "distractor"),
    [
        ("CPU", "central processing unit", "computer unit"),
        ("FDA", "Food and Drug Administration", "Food Safety Drug Administration"),
        ("XSS", "cross-site scripting", "mixed site scripting"),
        ("4WD", "four-wheel drive", "front-wheel drive"),
        ("W3C", "World Wide Web Consortium", "World Consortium"),
        ("NGOs", "non-governmental organization", "non-governmental body"),
        ("CPR", "cardiopulmonary resuscitation", "capillary resuscitation"),
        ("UTC", "Coordinated Universal Time", "Eastern Universal Time"),
        ("JSON", "JavaScript Object Notation", "Justice Object Notation"),
        ("I.B.M. Corp", "International Business Machines", "International Business Corp"),
        ("ens", "ÉCOLE NORMALE SUPÉRIEURE", "École supérieure"),
        ("МГУ", "Московский государственный университет", "Московский университет"),
    ],
)
def test_true_expansion_scores_above_zero_and_distractor(short, long, distractor):
    match_score, distractor_score = compare_names(ABBREVIATION_INDEX, short, [long, distractor])
    assert match_score > max(distractor_score, 0)


def test_forward_algorithm_equals_brute_force_sum(monkeypatch):
    monkeypatch.setattr(alignment, "EDIT_PROBABILITIES", np.zeros(4))
    words = ["banana", "bran", "nab"]
    position_classes = alignment.AbbreviationForms.from_names(pl.Series([words])).position_classes
    letters, total = "".join(words), 0.0
    for emitted in itertools.combinations(range(len(letters)), 4):
        if "".join(letters[index] for index in emitted) == "banb":
            probability = 1.0
            for index, position_class in enumerate(position_classes):
                if position_class <= alignment.LAST_INITIAL:
                    start = index
                history = [previous for previous in emitted if start <= previous < index]
                state = 0 if not history else 3 if index - 1 not in history else 2 if index - 2 in history else 1
                emission = alignment.EMISSION_PROBABILITIES[position_class, state]
                probability *= emission if index in emitted else 1 - emission
            total += probability
    prior = alignment._LENGTH_PRIOR[4] * math.prod(alignment._LETTER_PRIOR[ord(c) - 97] for c in "banb")
    expected = math.log(total / prior + math.exp(alignment.MIN_LOG_RATIO))
    assert expected > alignment.MIN_LOG_RATIO + 1
    assert compare_names(ABBREVIATION_INDEX, "BANB", [" ".join(words)])[0] == pytest.approx(expected, abs=1e-4)


def test_prefix_overlap_uses_idf_and_phonetic_form():
    values = compare_names(
        PREFIX_INDEX, "common kamomile", ["Chamomilla recutita", "Pyrus communis", "Olea communis", "Zea mays"]
    )
    assert values[0] > values[1] == values[2] > values[3] == 0


def test_ngram_overlap_is_cosine():
    identical, similar, unrelated = compare_names(NGRAM_INDEX, "Marjoram", ["marjoram", "majorana", "oak"])
    assert identical == pytest.approx(1)
    assert 1 > similar > unrelated == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text(max_size=30) | st.text("aB3& İß", max_size=8), min_size=1, max_size=4))
def test_name_attributes_are_symmetric_and_nan_only_for_missing_names(names):
    similarity = NameSimilarity(names, names)
    left, right = np.indices((len(names),) * 2).reshape(2, -1)
    for attribute_index in range(len(similarity.names)):
        values = similarity.compute_attribute(attribute_index, left, right).reshape(len(names), -1)
        np.testing.assert_allclose(values, values.T, atol=1e-5)
        for name, value in zip(names, values.diagonal(), strict=True):
            assert np.isnan(value) if not name else np.isfinite(value) or not any(map(str.isalpha, name))
