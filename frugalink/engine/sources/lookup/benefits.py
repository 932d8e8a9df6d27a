"""What a look-up or an entry's details are worth for a record that has no match so far.

A field model is often confidently wrong about such records, so the rates are learned from the job's own requests.
"""

import numpy as np
import polars as pl

from frugalink.classifiers.logistic_regression import fit_logistic_regression
from frugalink.engine.evidence.contexts import PlanningContext
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import Mask, Targets, align_rows
from frugalink.engine.sources.lookup.entry_index import create_name_matcher
from frugalink.engine.sources.lookup.entry_model import Resolution
from frugalink.log_odds import Floats, to_log_odds, to_probability
from frugalink.records.datasets import Side

CONTROL_COUNT, MIN_CONTROL_PROBABILITY = 4, 0.9
# The prior fraction of unmatched records for which a look-up finds a match. The right dataset is usually the cleaner.
DEFAULT_SUCCESS_RATES = frozendict(left=0.25, right=0.08)
MIN_BEST_LOG_ODDS, BEST_SCORE_COEFFICIENT = -8.0, 1.0
L2_PENALTY, FREQUENT_WORD_COUNT = 1.0, 12
DETAILS_PRIOR = 0.3, 2.0  # The pseudo-counts of successes and of attempts.
ENTRY_PRIOR = 1.0, 2.0
SAMPLE_SIZE, LOOKUP_SAMPLE_SIZE = 20, 40  # After so many attempts without a success, a rate is zero.
MIN_UNRESOLVED_PROBABILITY = 0.3  # For a record to be looked up in a further register.


def estimate_rate(success_count: float, attempt_count: float, prior: tuple[float, float]) -> float:
    if attempt_count > SAMPLE_SIZE and success_count < 0.5:
        return 0.0
    return (success_count + prior[0]) / (attempt_count + prior[1])


def compute_unmatched_probability(context: PlanningContext, probability: Floats) -> Floats:
    pairs, record_count = context.scores.pairs, len(context.problem.datasets)
    return np.maximum(1 - sum(np.bincount(side, probability, record_count) for side in (pairs.left, pairs.right)), 0.0)


def estimate_lookup_values(context: PlanningContext, records: RecordIndex, is_looked_up: Mask, side: Side) -> Floats:
    """Return each record's benefit, from a regression of success on the form of its name and its best score."""
    before = compute_unmatched_probability(context, context.field_probability)
    after = compute_unmatched_probability(context, context.scores.probability)
    best_scores = np.clip(to_log_odds(np.clip(1 - before, 1e-9, 0.5)), MIN_BEST_LOG_ODDS, 0) / -MIN_BEST_LOG_ODDS + 0.5
    name_features, rows = records.get_index(_describe_names), np.flatnonzero(is_looked_up)
    features = np.column_stack([name_features[rows], best_scores[rows], np.ones(len(rows))])
    prior_mean = np.zeros(features.shape[1])
    prior_mean[-2:] = BEST_SCORE_COEFFICIENT, to_log_odds(DEFAULT_SUCCESS_RATES[side])
    successes = np.clip(1 - after[rows] / np.maximum(before[rows], 1e-9), 0, 1)
    if before[rows].sum() > LOOKUP_SAMPLE_SIZE and before[rows] @ successes < 0.5:
        return np.zeros(len(records))
    coefficients = prior_mean
    if len(rows):
        options = {"prior_mean": prior_mean, "l2_penalty": np.full(len(prior_mean), L2_PENALTY)}
        coefficients = fit_logistic_regression(features.astype(np.float32), successes, before[rows], **options)
    log_odds = name_features @ coefficients[:-2] + best_scores * coefficients[-2] + coefficients[-1]
    return context.costs.fn_cost * after * to_probability(log_odds)


def estimate_details_values(context: PlanningContext, resolution: Resolution, has_details: Mask) -> Floats:
    """An alias may lead from a record's entry to its match. Return the benefit for each record."""
    probability = context.scores.probability
    needs_details = align_rows(context.scores.pairs, resolution.keys, resolution.needs_details, 0.0)
    gains = np.maximum(probability - context.field_probability, 0) * needs_details
    before = compute_unmatched_probability(context, probability - gains)
    after = compute_unmatched_probability(context, probability)
    rate = estimate_rate((before - after)[has_details].sum(), before[has_details].sum(), DETAILS_PRIOR)
    return context.costs.fn_cost * rate * after * resolution.resolved_probability


def estimate_entry_values(
    context: PlanningContext, resolved_probability: Floats, is_looked_up: Mask, others: list[Floats]
) -> Floats:
    """Without a right dataset, a record is worth looking up until one of the `others` has resolved it."""
    if not others:
        return np.full(len(is_looked_up), context.costs.fn_cost)
    unresolved = 1 - np.max(others, axis=0)
    rate = estimate_rate(float(unresolved @ resolved_probability), unresolved[is_looked_up].sum(), ENTRY_PRIOR)
    return context.costs.fn_cost * rate * np.where(unresolved > MIN_UNRESOLVED_PROBABILITY, unresolved, 0)


def select_controls(context: PlanningContext, is_looked_up: Mask) -> Targets:
    """Return a few left records that the fields match. Their look-ups show whether the register is reliable."""
    is_confident = context.field_probability > MIN_CONTROL_PROBABILITY
    records = context.scores.pairs.left[is_confident][
        np.argsort(context.field_probability[is_confident], kind="stable")
    ]
    count = max(CONTROL_COUNT - int(np.count_nonzero(is_looked_up[records])), 0)
    return np.unique(records[~is_looked_up[records]][:count]).astype(np.int64)


def _describe_names(records: RecordIndex) -> Floats:
    """Return centred features: each name's length, its types of character, and the most frequent words."""
    name, words = pl.first(), records.get_index(create_name_matcher).words
    counts = words.group_by("word").agg(count=pl.col("index").n_unique())
    frequent_words = counts.top_k(FREQUENT_WORD_COUNT, by=["count", "word"], reverse=[False, True])["word"].sort()
    words = words.join(frequent_words.to_frame().with_row_index("column"), "word")
    shapes = pl.DataFrame([pl.Series(records.names, dtype=pl.String)]).select(
        length=name.str.len_chars().log1p(),
        is_one_word=~name.str.contains(r"\w\W+\w"),
        has_digit=name.str.contains(r"\d"),
        has_punctuation=name.str.contains(r"[^\w\s]"),
        is_upper_case=~name.str.contains(r"\p{Ll}"),
    )
    features = np.zeros((len(records), shapes.width + len(frequent_words)), order="F")
    features[:, : shapes.width] = shapes.cast(pl.Float64).to_numpy()
    features[words["index"], shapes.width + words["column"]] = 1
    for rows in filter(len, np.split(features, [records.datasets.right_offset])):
        rows -= rows.mean(axis=0)
    return features
