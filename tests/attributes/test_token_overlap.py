from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from frugalink.attributes.comparators import create_overlap_comparator
from frugalink.attributes.encoding import EncodedColumn, TokenSets
from frugalink.attributes.token_overlap import OVERLAP_METRICS

WEIGHTS = {"ab": 1.0, "cd": 2.0, "ef": 3.0, "gh": 5.0, "ij": 8.0}  # No two tokens match fuzzily.


def compute_overlap(a, b, get_weight):
    sets = TokenSets.from_words(EncodedColumn.from_series(pl.Series([a, b])))
    comparator = create_overlap_comparator(
        "f", sets, np.float32([get_weight(word) for word in sets.vocabulary]), OVERLAP_METRICS
    )
    return dict(zip(OVERLAP_METRICS, comparator.compute(np.int32([0]), np.int32([1]))[:, 0], strict=True))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(*[st.lists(st.sampled_from(list(WEIGHTS)), min_size=1, max_size=7)] * 2)
def test_overlap_matches_set_operations(left, right):
    def sum_weights(words, power=1):
        return sum(WEIGHTS[word] ** power for word in words)

    a, b = set(left), set(right)
    assert compute_overlap(" ".join(left), " ".join(right), lambda word: WEIGHTS.get(word, 1)) == pytest.approx(
        {
            "cosine": sum_weights(a & b, 2) / np.sqrt(sum_weights(a, 2) * sum_weights(b, 2)),
            "shared weight": sum_weights(a & b),
            "rarest shared": max(map(WEIGHTS.get, a & b), default=0),
            "share of one side": sum_weights(a & b) / min(sum_weights(a), sum_weights(b)),
            "left over on one side": min(sum_weights(a - b), sum_weights(b - a)),
            "left over on the other": max(sum_weights(a - b), sum_weights(b - a)),
            "nearly shared weight": 0,
            "number shared": len(a & b),
        }
    )


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("smith", "smyth", 0.8),
        ("smith", "smth", 0.8),
        ("smith", "msith", 0.6),
        ("j", "john", 0.25),
        ("dei14230", "14230", 0.625),
        ("1", "1000", 0),
        ("cat", "cot", 0),
        ("smith", "south", 0),
    ],
)
def test_fuzzy_overlap_matches_typos_and_truncations(a, b, expected):
    assert compute_overlap(a, b, lambda _: 1)["nearly shared weight"] == pytest.approx(expected)


def test_signature_filter_keeps_every_typo_and_prefix():
    words = ["".join(letters) for size in range(1, 6) for letters in product("abж", repeat=size)]
    sets = TokenSets.from_words(EncodedColumn.from_series(pl.Series(words)))
    comparator = create_overlap_comparator("f", sets, np.ones(len(sets.vocabulary), np.float32), OVERLAP_METRICS)
    similar_pairs = [
        (i, j)
        for (i, a), (j, b) in combinations(enumerate(words), 2)
        if b.startswith(a) or (len(b) > 3 and OSA.distance(a, b) == 1)
    ]
    left, right = np.array(similar_pairs, np.int32).T.copy()
    assert len(similar_pairs) > 4000
    for source, target in ((left, right), (right, left)):
        assert comparator.compute(source, target)[OVERLAP_METRICS.index("nearly shared weight")].all()


def test_token_union_counts_each_record_once():
    fields = [
        TokenSets.from_words(EncodedColumn.from_series(pl.Series(column)))
        for column in (["a b", None, "b"], ["b c", "a", None])
    ]
    union = TokenSets.from_union(fields)
    assert dict(zip(union.vocabulary, union.record_counts, strict=True)) == {"": 0, "a": 2, "b": 2, "c": 1}
    assert union.vocabulary.gather(union.tokens[: union.starts[1]]).to_list() == ["a", "b", "c"]
