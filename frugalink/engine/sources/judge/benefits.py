"""The value of a verdict: it decides a pair, it trains the field model, or it tests the judge."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.costs import ErrorCosts
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.sources.judge.verdict_model import VerdictModel, temper_log_odds
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

# Below the first reliability a judge is dropped. Below the second it gets only control pairs.
MIN_RELIABILITY, USABLE_RELIABILITY, TRUSTED_RELIABILITY = 0.04, 0.5, 0.998
MIN_USABLE_FRACTION, PRIOR_USABLE_COUNT = 0.15, 2
MIN_CANDIDATE_PROBABILITY = 1e-3
CONTROL_COUNT = 4  # In each round, until the judge is trusted.
CONTROL_FRACTION = 0.08  # Of all verdicts, after that.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
MIN_TRAINING_COUNT, MAX_TRAINING_COUNT, TRAINING_FRACTION = 10, 100, 0.25
# A label is worth TRAINING_GAIN / (label count + TRAINING_OFFSET) of the remaining expected cost.
TRAINING_GAIN, TRAINING_OFFSET = 0.25, 20


def compute_benefits(model: VerdictModel, scores: PairScores, costs: ErrorCosts, failed_pairs: Pairs) -> Floats:
    """Return the expected cost reduction of a verdict on each of `scores.pairs`."""
    reliability, verdict_count = model.error_rates.reliability, len(model.verdicts)
    # The fraction of requests that yield a verdict, rather than "unsure" or an unusable response.
    usable_count = np.count_nonzero(model.verdicts != 0.5) + PRIOR_USABLE_COUNT
    usable_fraction = usable_count / (verdict_count + len(failed_pairs) + PRIOR_USABLE_COUNT)
    if reliability < MIN_RELIABILITY or usable_fraction < MIN_USABLE_FRACTION:
        return np.zeros(len(scores.pairs))
    is_open = np.isfinite(scores.posterior_log_odds) & ~np.isin(scores.pairs.keys, failed_pairs.keys)
    is_open[model.judged_indices] = False
    benefits = _compute_decision_values(model, scores, costs, is_open)
    benefits += _compute_training_values(model, scores, costs, failed_pairs)
    # A negligible benefit lets a record's other plausible candidates join a prompt that has room for them.
    is_competing = np.isin(scores.pairs.left, scores.pairs.left[benefits > 0], kind="table") & (
        scores.probability > MIN_CANDIDATE_PROBABILITY
    )
    benefits += is_competing * scores.probability * 1e-9
    benefits *= is_open * usable_fraction
    # A control is worth as much as the verdicts that it validates, so a job with nothing uncertain sends none.
    control_benefit = 1.01 * benefits.max(initial=0)
    if reliability < USABLE_RELIABILITY:
        benefits[:] = 0
    control_count = np.count_nonzero(model.control_labels[model.judged_indices])
    if reliability < TRUSTED_RELIABILITY or control_count < CONTROL_FRACTION * verdict_count:
        benefits[_select_controls(model, scores.pairs, is_open)] = control_benefit
    return benefits


def _compute_decision_values(
    model: VerdictModel, scores: PairScores, costs: ErrorCosts, is_open: NDArray[np.bool_]
) -> Floats:
    """Value the verdict that would reverse each group's decision, and assign it to the group's most typical pair."""
    groups, rates = model.groups, model.error_rates
    probability = groups.sum_values(scores.probability) / groups.scored_counts
    match_cost, non_match_cost = probability * costs.fn_cost, (1 - probability) * costs.fp_cost
    link_gain = match_cost * (1 - rates.false_negative_rate) - non_match_cost * rates.false_positive_rate
    unlink_gain = non_match_cost * (1 - rates.false_positive_rate) - match_cost * rates.false_negative_rate
    group_values = groups.sizes * np.maximum(np.minimum(link_gain, unlink_gain), 0)
    indices = np.flatnonzero(is_open & (group_values[groups.indices] > 0))
    indices = indices[
        np.argsort(abs(scores.probability[indices] - probability[groups.indices[indices]]), kind="stable")
    ]
    group_indices, first_positions = np.unique(groups.indices[indices], return_index=True)
    return np.bincount(indices[first_positions], group_values[group_indices], len(scores.pairs)).astype(float)


def _compute_training_values(model: VerdictModel, scores: PairScores, costs: ErrorCosts, failed_pairs: Pairs) -> Floats:
    """Value about one round of the most informative pairs, by the slope of a learning curve."""
    groups, label_count = model.groups, len(model.judged_indices)
    importance = (groups.sizes / groups.scored_counts)[groups.indices]
    tempered_scores = replace(scores, posterior_log_odds=temper_log_odds(scores.posterior_log_odds))
    error_count, tempered_error_count = (
        (importance * each.compute_error_probability(costs.threshold_log_odds)).sum()
        for each in (scores, tempered_scores)
    )
    count = int(np.clip(TRAINING_FRACTION * label_count, MIN_TRAINING_COUNT, MAX_TRAINING_COUNT))
    adapter_indices, _ = scores.pairs.find_keys(model.adaptation.adapter.pairs.keys)
    selected_pairs = model.adaptation.select_pairs(count, failed_pairs, importance[adapter_indices])
    values = np.zeros(len(scores.pairs))
    decay = TRAINING_OFFSET / (TRAINING_OFFSET + label_count + np.arange(len(selected_pairs)))
    # The first labels also test whether the model is overconfident.
    expected_cost = min(costs) * (error_count + decay * np.maximum(tempered_error_count - error_count, 0))
    values[scores.pairs.find_keys(selected_pairs.keys)[0]] = TRAINING_GAIN / TRAINING_OFFSET * decay * expected_cost
    return values


def _select_controls(model: VerdictModel, pairs: Pairs, is_open: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return clear matches and clear non-matches. Uncertain pairs cannot reveal a useless judge."""
    controls = []
    for label in (1, -1):
        indices = np.flatnonzero(is_open & (model.control_labels == label))
        # A fixed pseudo-random order spreads the controls over records, and is the same in a resumed job.
        hashes = pairs[indices].keys.astype(np.uint64) * HASH_MULTIPLIER
        controls.append(indices[np.argsort(hashes)[: CONTROL_COUNT // 2]])
    return np.concatenate(controls)
