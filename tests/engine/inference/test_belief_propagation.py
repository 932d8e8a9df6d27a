import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.engine.decision.assignment import select_links
from frugalink.engine.inference.belief_propagation import CardinalityModel, get_constrained_sides, infer_cardinality
from frugalink.log_odds import to_log_odds, to_probability
from frugalink.records.table import Pairs

CARDINALITIES = ["one-to-one", "many-to-one", "one-to-many", "many-to-many"]


def make_pairs(*pairs):
    return Pairs(*np.array(pairs, np.int32).T.copy())


def iter_matchings(pairs, cardinality):
    for mask in map(np.array, itertools.product([False, True], repeat=len(pairs))):
        sides = zip((pairs.left[mask], pairs.right[mask]), get_constrained_sides(cardinality), strict=True)
        if all(len(set(rows)) == len(rows) for rows, is_constrained in sides if is_constrained):
            yield mask


@pytest.mark.parametrize("cardinality", CARDINALITIES)
def test_belief_propagation_is_exact_on_acyclic_graph(cardinality):
    pairs = make_pairs((0, 0), (0, 1), (1, 1), (2, 1), (2, 2), (3, 3))
    log_odds = np.array([2.0, 1.0, 3.0, -1.0, 0.5, -2.0])
    matchings = np.array(list(iter_matchings(pairs, cardinality)))
    weights = np.exp(matchings @ log_odds)
    posterior = to_probability(CardinalityModel(cardinality).apply_cardinality(pairs, log_odds))
    assert posterior == pytest.approx(weights @ matchings / weights.sum())


def test_must_link_excludes_competing_candidates():
    posterior = CardinalityModel("one-to-one").apply_cardinality(
        make_pairs((0, 0), (0, 1), (1, 2)), np.array([np.inf, 50.0, -np.inf])
    )
    assert to_probability(posterior) == pytest.approx([1, 0, 0], abs=1e-5)


def test_fit_recovers_generating_parameters():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-2, 2, (3000, 3))
    matched_indices = np.argmax(np.c_[1.5 * log_odds + 2, np.zeros(3000)] + rng.gumbel(size=(3000, 4)), axis=1)
    pairs = make_pairs(*itertools.product(range(3000), range(3)))
    fitted = CardinalityModel.fit(
        pairs, log_odds.ravel(), (matched_indices[pairs.left] == pairs.right).astype(np.int8), "many-to-one"
    )
    assert (fitted.scale, fitted.shift, fitted.right_extra_match_penalty) == pytest.approx((1.5, 2, 0), abs=0.2)


@pytest.mark.parametrize(
    ("matches", "expected"),
    [
        ([(0, 0), (1, 1)], "one-to-one"),
        ([(0, 0), (1, 0)], "many-to-one"),
        ([(0, 0), (0, 1)], "one-to-many"),
        ([(0, 0), (0, 1), (1, 1)], "many-to-many"),
    ],
)
def test_infer_cardinality_returns_strictest_constraint(matches, expected):
    assert infer_cardinality(make_pairs(*matches)) == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 3)), st.floats(0.01, 0.99), min_size=1, max_size=7),
    st.sampled_from(CARDINALITIES),
)
def test_select_links_finds_maximum_weight_matching(probability_by_pair, cardinality):
    pairs, probability = make_pairs(*probability_by_pair), np.array(list(probability_by_pair.values()))
    is_linked = select_links(pairs, to_log_odds(probability), float(to_log_odds(0.2)), cardinality)
    matchings = list(iter_matchings(pairs, cardinality))
    assert any((is_linked == mask).all() for mask in matchings)
    assert (probability - 0.2) @ is_linked == pytest.approx(max((probability - 0.2) @ mask for mask in matchings))
