import numpy as np
import pytest
from scipy.stats import binomtest

from frugalink.engine.decision.threshold_selection import LinkCounts, select_threshold
from frugalink.errors import InputError
from frugalink.log_odds import to_probability
from frugalink.records.connected_components import list_cluster_pairs
from frugalink.records.table import Labels, Pairs


def run_selection(target_precision, log_odds, is_match, calls=None):
    pairs = Pairs(*np.arange(2 * len(log_odds), dtype=np.int32).reshape(2, -1))

    def resolve_links(threshold):
        if calls is not None:
            calls.append(threshold)
        return pairs[log_odds > threshold]

    return select_threshold(
        target_precision, pairs, log_odds, Labels(pairs[is_match], is_match[is_match], True), resolve_links
    )


def simulate_scores(seed, pair_count):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(3, 4, pair_count)
    return log_odds, rng.random(pair_count) < to_probability(log_odds)


@pytest.mark.parametrize("false_positives", [0, 1, 30])
def test_lower_bound_is_exact_binomial_for_independent_links(false_positives):
    expected = binomtest(500, 500 + false_positives, alternative="greater").proportion_ci(0.95).low
    assert LinkCounts(500, false_positives, false_positives, 1).compute_lower_bound() == pytest.approx(expected)


def test_lower_bound_counts_each_cluster_once():
    links = list_cluster_pairs(np.arange(1000) // 10)
    counts = LinkCounts.from_links(links, Labels(links, np.ones(len(links), bool), True))
    assert counts.true_positives == 4500
    assert counts.compute_lower_bound() == pytest.approx(0.05 ** (1 / 100))


def test_precision_guarantee_holds_and_is_tight():
    true_precisions = []
    for seed in range(60):
        log_odds, is_match = simulate_scores(seed, 4000)
        selection = run_selection(0.98, log_odds, is_match)
        assert selection.is_guaranteed
        true_precisions.append(to_probability(log_odds[log_odds > selection.threshold_log_odds]).mean())
    assert np.mean(np.array(true_precisions) >= 0.98) >= 0.9
    assert np.mean(true_precisions) < 0.987


def test_bisection_matches_recall_of_full_scan():
    log_odds, is_match = simulate_scores(0, 50_000)
    calls = []
    selection = run_selection(0.99, log_odds, is_match, calls)
    counts = [(is_match[log_odds > t].sum(), (~is_match[log_odds > t]).sum()) for t in np.arange(0, 8, 0.05)]
    max_true_positives = max(
        true_positives
        for true_positives, false_positives in counts
        if LinkCounts(true_positives, false_positives, false_positives, 1).compute_lower_bound() >= 0.99
    )
    assert selection.recall == pytest.approx(max_true_positives / is_match.sum(), abs=0.005)
    assert selection.cost_ratio == pytest.approx(np.exp(selection.threshold_log_odds))
    assert len(calls) <= 10


def test_selection_reports_required_match_count():
    def select_for_separable_scores(pair_count):
        return run_selection(0.99, np.repeat([6.0, -3.0], pair_count), np.repeat([True, False], pair_count))

    selection = select_for_separable_scores(100)
    assert (selection.is_guaranteed, selection.precision, selection.recall, selection.required_match_count) == (
        False,
        1,
        1,
        299,
    )
    assert "from 100 labelled matches: about 299 are required" in str(selection)
    assert not select_for_separable_scores(298).is_guaranteed
    assert select_for_separable_scores(299).is_guaranteed
    assert select_for_separable_scores(299).threshold_log_odds == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize("log_odds", [5.0, -20.0])
def test_selection_reports_unreachable_precision(log_odds):
    selection = run_selection(0.99, np.full(1000, log_odds), np.arange(1000) % 2 == 0)
    assert (selection.is_guaranteed, selection.required_match_count) == (False, None)
    assert "no threshold does better" in str(selection)


@pytest.mark.parametrize("target_precision", [0, 1, 99, float("nan")])
def test_selection_rejects_out_of_range_precision(target_precision):
    with pytest.raises(InputError, match="above 0 and below 1"):
        run_selection(target_precision, *simulate_scores(0, 10))
