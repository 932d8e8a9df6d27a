import json

import numpy as np
import pytest

from frugalink.engine.inference.distinct_scorer import create_distinct_scorer
from frugalink.engine.learning.prior import pair_sample
from frugalink.engine.matcher import Matcher
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from frugalink.records.datasets import Datasets
from frugalink.records.reader import read_table
from frugalink.records.table import Pairs
from tests.engine.learning.synthetic_data import compute_f1, generate_people, predict_matches, run_training

UNIQUE_IDS, TRIPLED_IDS = np.arange(100, 400), np.arange(200).repeat(3)


def list_row_pairs(pairs, left_count):
    return list(zip(pairs.left, pairs.right - left_count, strict=True))


@pytest.mark.parametrize(
    ("left", "right", "cardinality"),
    [
        (np.arange(300), UNIQUE_IDS, "one-to-one"),
        (np.arange(-180, 120), UNIQUE_IDS, "one-to-one"),
        (TRIPLED_IDS, UNIQUE_IDS, "many-to-one"),
        (UNIQUE_IDS, TRIPLED_IDS, "one-to-many"),
        (TRIPLED_IDS, TRIPLED_IDS + 50, "many-to-many"),
    ],
)
def test_training_infers_links_and_cardinality(left, right, cardinality):
    training = run_training(*generate_people(left, right))
    assert training.cardinality_model.cardinality == cardinality
    assert compute_f1(predict_matches(training), left, right) > 0.94  # Of only 20 matches, two may be missed.
    confident_pairs = training.pairs[training.labels == 1]
    assert np.mean(left[confident_pairs.left] == right[confident_pairs.right - len(left)]) > 0.99
    assert len(confident_pairs) > 0.75 * len(predict_matches(training))


def test_declared_cardinality_overrides_inference():
    assert (
        run_training(*generate_people(UNIQUE_IDS, UNIQUE_IDS), cardinality="many-to-one").cardinality_model.cardinality
        == "many-to-one"
    )


def test_training_finds_clusters_of_mixed_sizes():
    entity_ids = np.arange(300).repeat(np.resize([1, 1, 2, 3, 8], 300))
    assert compute_f1(predict_matches(run_training(*generate_people(entity_ids))), entity_ids) > 0.97


@pytest.mark.parametrize("entity_ids", [[range(300), range(300, 600)], [range(600)]])
def test_training_predicts_no_matches_without_duplicates(entity_ids):
    training = run_training(*generate_people(*entity_ids))
    assert len(predict_matches(training)) <= 1  # Two of the 600 do share a first name and a house number.
    assert not (training.labels == 1).any()


def test_training_links_five_names_per_table():
    left = ["World Health Organization", "Acme Widgets Ltd", "NASA", "Blue Sky Bakery", "Zenith"]
    right = ["ACME Widgets Limited", "WHO", "Quartz", "Blue Sky Bakeries"]
    right.append("National Aeronautics and Space Administration")
    predicted_pairs = predict_matches(run_training(read_table(left), read_table(right)))
    assert list_row_pairs(predicted_pairs, 5) == [(0, 1), (1, 0), (2, 4), (3, 3)]


def test_uninformative_string_similarity_gives_low_probabilities():
    left = read_table(["razorbill", "common raven", "barn owl", "mallard", "grey heron"])
    right = read_table(["Alca torda", "Corvus corax", "Tyto alba", "Anas platyrhynchos", "Ardea cinerea"])
    training = run_training(left, right)
    left_rows, right_rows = np.indices((5, 5), np.int32).reshape(2, -1)
    probabilities = to_probability(training.scorer.score_pairs(Pairs(left_rows, right_rows + 5)))
    assert probabilities.min() > 1e-6
    assert probabilities.max() < 0.3


@pytest.mark.parametrize(
    ("name_lists", "expected_count"),
    [([["Ada Lovelace"], ["Ada Lovelace"]], 1), ([["Ada Lovelace"]], 0), ([["Ada", "ada", "", "Zoë"]], 1)],
)
def test_training_handles_minimal_datasets(name_lists, expected_count):
    assert len(predict_matches(run_training(*map(read_table, name_lists)))) == expected_count


def test_linkage_of_indistinguishable_records_is_refused():
    with pytest.raises(InputError, match="cannot distinguish records"):
        run_training(*[read_table(["Head Office"] * 400)] * 2)


def test_matcher_survives_serialization_and_is_deterministic():
    left, right = generate_people(np.arange(300), UNIQUE_IDS)
    training = run_training(left, right)
    stored = json.dumps(training.matcher.to_json(), allow_nan=False)
    pairs, log_odds = create_distinct_scorer(
        Matcher.from_json(json.loads(stored)), Datasets((left, right))
    ).score_candidates()
    assert np.array_equal(pairs.keys, training.pairs.keys)
    assert np.allclose(log_odds, training.log_odds, atol=1e-3)
    assert json.dumps(run_training(left, right).matcher.to_json()) == stored


@pytest.mark.parametrize("entity_ids", [[np.arange(1500), np.arange(500, 2000)], [np.arange(1000).repeat(3)]])
def test_large_datasets_train_on_sample(monkeypatch, entity_ids):
    monkeypatch.setattr(pair_sample, "MAX_PAIR_COUNT", 15_000)
    training = run_training(*generate_people(*entity_ids))
    assert len(training.pairs) > 15_000
    assert compute_f1(predict_matches(training), *entity_ids) > 0.97


@pytest.mark.parametrize("entity_count", [2, 3, 5, 10, 20, 50, 100])
def test_training_handles_small_datasets_whose_candidates_may_all_match(entity_count):
    unique_ids, doubled_ids = np.arange(entity_count), np.arange(entity_count).repeat(2)
    linked, clustered = (
        run_training(*generate_people(unique_ids, unique_ids)),
        run_training(*generate_people(doubled_ids)),
    )
    assert compute_f1(predict_matches(linked), unique_ids, unique_ids) > 0.9
    assert compute_f1(predict_matches(clustered), doubled_ids) > 0.9


def test_training_links_abbreviations_among_dissimilar_names():
    right = ["iron", "World Health Organization", "central processing unit", "Chicago O'Hare", "Swiss franc"]
    training = run_training(read_table(["CPU", "WHO", "Fe", "ORD", "NATO"]), read_table(right))
    predicted_pairs = predict_matches(training)
    assert list_row_pairs(predicted_pairs, 5) == [(0, 2), (1, 1)]


@pytest.mark.parametrize("household_count", [5, 150])
def test_housemates_with_different_names_and_birth_dates_are_not_merged(household_count):
    rng, entity_ids = np.random.default_rng(0), np.arange(4 * household_count) // 2
    rows = generate_people(np.arange(household_count).repeat(4))[0].columns.to_dicts()
    names = ["".join(rng.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(2 * household_count)]
    born = np.datetime64("1930-01-01") + rng.integers(30_000, size=2 * household_count)
    table = read_table(
        [row | {"first_name": names[k], "born": str(born[k])} for row, k in zip(rows, entity_ids, strict=True)]
    )
    assert compute_f1(predict_matches(run_training(table)), entity_ids) > 0.9


def test_unmatched_companies_that_share_one_word_are_not_linked():
    brands = ["Crown", "Atlas", "Summit", "Orion", "Phoenix", "Coastal", "Vertex", "Pioneer", "Metro", "Royal"]
    trades = ["Foods", "Motors", "Plumbing", "Software", "Textiles", "Catering", "Logistics", "Security"]
    companies = np.random.default_rng(0).permutation([f"{a} {b}" for a in brands for b in trades]).tolist()
    predicted_pairs = predict_matches(
        run_training(read_table(companies[:30]), read_table([f"{company} Ltd" for company in companies[10:40]]))
    )
    assert list_row_pairs(predicted_pairs, 30) == [(10 + k, k) for k in range(20)]
