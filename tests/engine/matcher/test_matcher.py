import json
from dataclasses import replace

import numpy as np
import pytest

from frugalink import parallel
from frugalink.engine.decision.clustering import cluster_records
from frugalink.engine.learning import train_matcher
from frugalink.engine.matcher import CandidateSet, Matcher, cascade, comparison_vectors, create_scorer
from frugalink.engine.matcher.prefilter import ACCEPTANCE_THRESHOLDS, REJECTION_THRESHOLDS, Prefilter
from frugalink.engine.matcher.scorer import PREFILTER_ADJUSTMENT
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from frugalink.records import blocking
from frugalink.records.connected_components import list_cluster_pairs
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, infer_fields
from frugalink.records.labels import read_labels
from frugalink.records.reader import read_table
from frugalink.records.table import Labels, Pairs, Table


def run_training(datasets, labels, classifier="adtree"):
    return train_matcher(datasets, labels, fields=infer_fields(datasets), classifier=classifier)


def score_candidates(matcher, datasets):
    return create_scorer(matcher, datasets).score_candidates()


def compute_f1(predicted_pairs, labels):
    return 2 * labels.get_labels(predicted_pairs).sum() / (len(predicted_pairs) + len(labels.matches))


def select_rows(table, rows):
    return Table(table.source, table.ids[rows], table.columns[rows])


@pytest.fixture(scope="module", params=["adtree", "svm"])
def training(request, people):
    return run_training(*people[0], request.param)


def test_matcher_clusters_test_split_with_calibrated_odds(training, people):
    datasets, labels = people[1]
    pairs, log_odds = score_candidates(training.matcher, datasets)
    assert compute_f1(list_cluster_pairs(cluster_records(len(datasets), pairs, log_odds, 0.0)), labels) > 0.97
    assert to_probability(log_odds).sum() == pytest.approx(labels.get_labels(pairs).sum(), rel=0.03)
    assert (np.diff(pairs.keys) > 0).all()
    assert (pairs.left < pairs.right).all()


def test_training_counts_matches_among_candidates(training, people):
    labels = people[0][1]
    assert training.known_match_count == len(labels.matches)
    assert training.candidate_match_count == np.isin(labels.matches.keys, training.pairs.keys).sum()
    assert training.candidate_match_count > 0.98 * training.known_match_count


def test_scores_are_independent_of_serialization_and_chunk_size(training, monkeypatch, people):
    expected_pairs, expected_log_odds = training.scorer.score_candidates()
    monkeypatch.setattr(parallel, "CHUNK_SIZE", 700)
    matcher = Matcher.from_json(json.loads(json.dumps(training.matcher.to_json())))
    pairs, log_odds = score_candidates(matcher, people[0][0])
    assert pairs.keys.tolist() == expected_pairs.keys.tolist()
    assert log_odds == pytest.approx(expected_log_odds, abs=1e-9)


def test_blame_sums_to_log_odds_of_any_pair(training):
    candidates, candidate_log_odds = training.scorer.score_candidates()
    pairs = Pairs.from_keys(np.append(candidates.keys[::40], np.arange(1, 300)))
    names, constant, contributions, values = training.scorer.compute_blame(pairs)
    log_odds = training.scorer.score_pairs(pairs)
    assert contributions.shape == values.shape == (len(pairs), len(names))
    assert constant + contributions.sum(axis=1) == pytest.approx(log_odds)
    assert log_odds[:-299].tolist() == candidate_log_odds[::40].tolist()
    assert log_odds[~np.isin(pairs.keys, candidates.keys)].max() < -8


def test_prefilter_prunes_most_non_matches_and_few_matches(training, people, monkeypatch):
    datasets, labels = people[1]
    unfiltered_labels = labels.get_labels(score_candidates(training.matcher, datasets)[0])
    monkeypatch.setattr(cascade, "LARGE_RECORD_COUNT", 0)
    filtered_labels = labels.get_labels(score_candidates(training.matcher, datasets)[0])
    assert (filtered_labels == 0).sum() < 0.2 * (unfiltered_labels == 0).sum()
    assert filtered_labels.sum() > 0.98 * unfiltered_labels.sum()


def test_prefilter_accepts_clear_matches_and_their_blame_sums_to_log_odds(training, people, monkeypatch):
    datasets, labels = people[1]
    monkeypatch.setattr(cascade, "LARGE_RECORD_COUNT", 0)
    prefilter = replace(training.matcher.cascade.prefilter, rejection_log_odds=-3.0, acceptance_log_odds=4.0)
    matcher = replace(training.matcher, cascade=replace(training.matcher.cascade, prefilter=prefilter))
    stored_matcher = Matcher.from_json(json.loads(json.dumps(matcher.to_json())))
    scorer = create_scorer(stored_matcher, datasets)
    pairs, log_odds = scorer.score_candidates()
    names, constant, contributions, _ = scorer.compute_blame(pairs)
    is_accepted = contributions[:, names.index(PREFILTER_ADJUSTMENT)] != 0
    assert constant + contributions.sum(axis=1) == pytest.approx(log_odds, abs=1e-3)
    assert is_accepted.sum() > 0.3 * len(labels.matches)
    assert labels.get_labels(pairs[is_accepted]).mean() > 0.99
    assert pairs.keys.tolist() == score_candidates(matcher, datasets)[0].keys.tolist()


@pytest.mark.parametrize("pair_count", [50, 3000, 100_000])
def test_prefilter_thresholds_decide_the_most_pairs_within_the_error_limits(pair_count):
    rng = np.random.default_rng(pair_count)
    log_odds = rng.normal(1, 5, pair_count)
    is_match = rng.random(pair_count) < to_probability(1.3 * log_odds)
    rejections = [t for t in REJECTION_THRESHOLDS if (is_match & (log_odds <= t)).sum() + 1 <= is_match.sum() / 1000]
    acceptances = [
        t for t in ACCEPTANCE_THRESHOLDS if (~is_match[log_odds > t]).sum() + 1 <= is_match[log_odds > t].sum() / 10**4
    ]
    prefilter = Prefilter(None).select_thresholds(log_odds, is_match)
    assert prefilter.rejection_log_odds == max(rejections, default=-4)
    assert prefilter.acceptance_log_odds == min(acceptances, default=None)


def test_odds_fall_in_datasets_larger_than_those_of_training(training, people, monkeypatch):
    datasets, matcher = people[1][0], training.matcher
    settings = replace(matcher.settings, training_record_count=len(datasets) // 10)
    matcher = replace(matcher, settings=settings, cascade=replace(matcher.cascade, prefilter=None, collective=None))
    log_odds = score_candidates(matcher, datasets)[1]
    monkeypatch.setattr(cascade, "LARGE_RECORD_COUNT", 0)
    scorer = create_scorer(matcher, datasets)
    pairs, reduced_log_odds = scorer.score_candidates()
    _, constant, contributions, _ = scorer.compute_blame(pairs)
    assert reduced_log_odds == pytest.approx(log_odds - 0.2 * np.log(10))
    assert constant + contributions.sum(axis=1) == pytest.approx(reduced_log_odds, abs=1e-3)


def test_matcher_clusters_three_record_dataset(training, people):
    datasets, labels = people[1]
    table = select_rows(datasets.left, [int(labels.matches.left[0]), int(labels.matches.right[0]), 1499])
    assert cluster_records(3, *score_candidates(training.matcher, Datasets((table,))), 0.0).tolist() == [0, 0, 2]


def test_omission_weights_identify_discriminating_tokens(products):
    matcher, (datasets, labels) = run_training(*products[0]).matcher, products[1]
    pairs, log_odds = score_candidates(matcher, datasets)
    assert compute_f1(pairs[log_odds > 0], labels) > 0.99
    weights = matcher.omission_weights["title"][1]
    assert weights["upgrade"] > 3 > 0.1 > weights["sale"]


def test_blocking_finds_misspelt_names_in_large_datasets(monkeypatch):
    monkeypatch.setattr(blocking, "LARGE_RECORD_COUNT", 0)
    monkeypatch.setattr(blocking.BlockingParameters, "max_visits", 20)
    names = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdef"), (3000, 16))]
    datasets = Datasets((read_table(names), read_table([f"{name[:7]}x{name[8:]}" for name in names])))
    pairs = CandidateSet.from_datasets(datasets, [Field("name", "name", "person")]).pairs
    assert (pairs.left == pairs.right - datasets.right_offset).sum() > 0.9 * len(names)


def test_linkage_trains_on_partial_labels_without_non_matches(products):
    (datasets, labels), (test_datasets, test_labels) = products
    matcher = run_training(datasets, Labels(labels.matches[:120], np.ones(120, bool), is_complete=False)).matcher
    pairs, log_odds = score_candidates(matcher, test_datasets)
    assert compute_f1(pairs[log_odds > 0], test_labels) > 0.95


def test_deduplication_rejects_partial_labels_without_non_matches(people):
    datasets, labels = people[0]
    with pytest.raises(InputError, match="no non-match"):
        run_training(datasets, replace(labels, is_complete=False))


@pytest.mark.parametrize("classifier", ["adtree", "svm"])
@pytest.mark.parametrize("shared_suffix", ["", " x"])
def test_names_without_string_similarity_get_prior_odds(classifier, shared_suffix):
    left = read_table([chr(0x4E00 + k) * 7 + shared_suffix * (k < 5) for k in range(200)])
    right = read_table([chr(0x5E00 + k) * 7 + shared_suffix * (k > 194) for k in range(200)])
    datasets = Datasets((left, right))
    training = run_training(datasets, read_labels([(str(k), str(k)) for k in range(1, 201)], datasets), classifier)
    assert training.candidate_match_count == 0
    assert len(training.pairs) == pytest.approx(25 if shared_suffix else 0, abs=3)  # A few trigram hashes collide.
    assert (training.scorer.score_candidates()[1] < -2).all()
    log_odds = training.scorer.score_pairs(Pairs(np.int32([9]), np.int32([209])))
    assert to_probability(log_odds) == pytest.approx(1 / 200, rel=0.05)


def test_scorer_diagnoses_empty_candidates(training, people):
    table = select_rows(people[1][0].left, slice(2))
    dissimilar_columns = table.columns.clear(2).with_columns(surname=np.array(["aaa", "zzz"]))
    for records, expected_message in [
        (select_rows(table, slice(0)), "holds no records"),
        (select_rows(table, slice(1)), "only one record"),
        (replace(table, columns=table.columns.clear(2)), "every compared column is empty"),
        (replace(table, columns=dissimilar_columns), "enough in common in first_name (as person)"),
    ]:
        scorer = create_scorer(training.matcher, Datasets((records,)))
        assert len(scorer.score_candidates()[0]) == 0
        assert expected_message in scorer.diagnose_empty_candidates()


def test_score_cache_preserves_cached_pairs_and_adds_pairs_of_new_records(products):
    matcher, (datasets, labels) = run_training(*products[0]).matcher, products[1]
    initial_datasets = Datasets((select_rows(datasets.left, slice(100)), select_rows(datasets.right, slice(60))))
    cache = create_scorer(matcher, initial_datasets).export_score_cache()
    scorer = create_scorer(matcher, datasets, score_cache=cache)
    pairs, log_odds = scorer.score_candidates()
    row_pairs = Pairs(pairs.left, pairs.right - datasets.right_offset)
    is_cached = (row_pairs.left < 100) & (row_pairs.right < 60)
    assert row_pairs[is_cached].keys.tolist() == cache.row_keys.tolist()
    assert scorer.export_score_cache().log_odds[is_cached].tolist() == cache.log_odds.tolist()
    assert compute_f1(pairs[log_odds > 0], labels) > 0.99


@pytest.mark.parametrize(
    "corruption",
    [
        {"version": 99},
        {"fields": []},
        {"fields": [{"left": "a", "right": "a", "kind": "colour"}]},
        {"habits": {"a": 1}},
        {"missed": "many"},
        {"classifier": None},
    ],
)
def test_from_json_rejects_corrupt_matcher(training, corruption):
    with pytest.raises(InputError):
        Matcher.from_json(training.matcher.to_json() | corruption)


def test_local_backend_rejects_too_many_records(training, people, monkeypatch):
    monkeypatch.setattr(comparison_vectors, "MAX_LOCAL_RECORD_COUNT", 1000)
    with pytest.raises(InputError, match="limit on one machine is 1,000"):
        score_candidates(training.matcher, people[1][0])
