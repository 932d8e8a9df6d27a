"""Turn a register's resolution of records into match weights, and describe the effects that the planner expects."""

import numpy as np

from frugalink.attributes.name_matching import split_name
from frugalink.engine.effect_model import QUANTILES, Effects, ShiftDistribution
from frugalink.engine.evidence.contexts import ScoringContext
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import Mask, align_rows
from frugalink.engine.sources.lookup.entry_index import create_name_matcher
from frugalink.engine.sources.lookup.entry_model import Resolution
from frugalink.log_odds import Floats, to_log_odds, to_probability
from frugalink.records.table import Pairs

# A register's ranking depends on spelling, as the fields' score does. So that score counts only in part for a pair
# that shares an entry, and not at all below MIN_FIELD_LOG_ODDS, where the names are simply different.
FIELD_FACTOR, MIN_FIELD_LOG_ODDS, MAX_FIELD_LOG_ODDS, SHARED_ENTRY_WEIGHT = 0.3, -5.0, 5.0, 1.6
MIN_UNSHARED_PROBABILITY = 0.002
ABSENCE_RATE = 0.995  # The fraction of matches that share the entry to which one of their records resolves.
# How often a register that pairs a record with some other record picks its match: if it is useless, and if not.
CHANCE_RATE, USEFUL_RATE = 0.02, 0.9
PRIOR_RELIABILITY, MIN_RELIABILITY, CONFIRMED_RELIABILITY = 0.95, 0.1, 0.995
# The fraction of uncertain matches that a look-up confirms. The right dataset usually has the register's own names.
LEFT_RATE, RIGHT_RATE = 0.7, 0.2
DISCOVERY_FACTOR = 0.4  # Low, so that the rates which `benefits` learns for each record prevail.
MIN_CONFIDENT_PROBABILITY = 0.8
CHANCE_EXTRA_COUNT, CHANCE_EXTRA_RATE = 2, 0.05  # So many second matches are put down to wrong entries.
MAX_FRUITLESS_COUNT = 24  # Of look-ups, none of which has led to a pair.


def create_effects(lookup_name: str, details_name: str | None) -> Effects:
    def create_effect(rate: float) -> ShiftDistribution:
        absence_weight = np.log(1 - rate)
        non_match_shifts = np.where(rate > QUANTILES, -3.0, absence_weight)
        return ShiftDistribution(
            np.where(1 - rate < QUANTILES, 7.0, absence_weight), non_match_shifts, DISCOVERY_FACTOR * rate
        )

    effects = {}
    for side, other_side, rate in (("left", "right", LEFT_RATE), ("right", "left", RIGHT_RATE)):
        lookup, opposite = frozenset([f"{lookup_name}:{side}"]), frozenset([f"{lookup_name}:{other_side}"])
        effects[frozenset[str](), lookup] = create_effect(rate)
        effects[opposite, lookup] = create_effect(0.1)
        if details_name:
            details = frozenset([f"{details_name}:{side}"])
            effects[frozenset[str](), lookup | details] = create_effect(rate + 0.1)
            effects[lookup, details] = create_effect(0.15)
    return effects


def estimate_reliability(
    context: ScoringContext, resolution: Resolution, is_looked_up: Mask, request_count: int
) -> float:
    """Return the probability that the register is informative, from how often it contradicts the fields' matches.

    A look-up that leads to no record contradicts nothing: a register may know only the difficult names.
    """
    is_listed = resolution.ranks >= 0
    if isinstance(context.problem.datasets.right, EntryTable):  # The fields and the register share their evidence.
        return 1.0
    if request_count >= MAX_FRUITLESS_COUNT and not (resolution.probability[is_listed] > 0.3).any():
        return 0.0
    pairs, probability = context.pairs, context.input_probability
    shared = align_rows(pairs, resolution.keys, resolution.probability * is_listed, 0.0)
    paired = sum(np.bincount(side, shared, len(is_looked_up)) for side in (pairs.left, pairs.right)) * is_looked_up
    is_tested = (np.maximum(paired[pairs.left], paired[pairs.right]) > 0.1) & (probability > 0.5)
    rates = CHANCE_RATE + probability[is_tested] * (USEFUL_RATE - CHANCE_RATE)
    ratios = np.where(shared[is_tested] > CHANCE_RATE, rates / CHANCE_RATE, (1 - rates) / (1 - CHANCE_RATE))
    reliability = float(to_probability(to_log_odds(PRIOR_RELIABILITY) + np.log(ratios).sum()))
    return reliability * (reliability > MIN_RELIABILITY)


def estimate_extra_match_factors(context: ScoringContext, resolution: Resolution) -> tuple[float, float]:
    """For each side, return the odds that a match which only the register shows is of an already matched record,
    relative to those odds for a random record.
    """
    pairs, is_field_match = context.pairs, context.input_probability > 0.5
    is_shared = align_rows(pairs, resolution.keys, resolution.probability, 0.0) > MIN_CONFIDENT_PROBABILITY
    factors = []
    for side, other_side, table in zip(
        (pairs.left, pairs.right), (pairs.right, pairs.left), context.problem.datasets.tables * 2, strict=False
    ):
        matched = np.unique(side[is_field_match])
        new_records = side[is_shared & ~np.isin(other_side, other_side[is_field_match])]
        first_count = len(np.setdiff1d(new_records, matched))
        extra_count = len(new_records) - first_count - CHANCE_EXTRA_COUNT - CHANCE_EXTRA_RATE * len(new_records)
        matched_odds = (len(matched) + first_count / 2 + 1) / (len(table) - len(matched) + 1)
        factors.append(float(np.clip(extra_count / (first_count + 1) / matched_odds, 0, 1)))
    return factors[0], factors[1]


def compute_weights(
    records: RecordIndex, context: ScoringContext, resolution: Resolution, is_independent: Mask
) -> Floats:
    """Return each pair's match weight. `is_independent` marks the pairs whose records had different look-ups."""
    pairs, log_odds, resolved = context.pairs, context.input_log_odds, resolution.resolved_probability
    shared = align_rows(pairs, resolution.keys, resolution.probability, 0.0)
    elsewhere = np.maximum(np.maximum(resolved[pairs.left], resolved[pairs.right]) - shared, 0)
    weights, rows = np.log1p(-ABSENCE_RATE * elsewhere), np.flatnonzero(shared)
    field_terms = FIELD_FACTOR * np.clip(log_odds[rows], MIN_FIELD_LOG_ODDS, MAX_FIELD_LOG_ODDS)
    # The cardinality constraint makes a left record's pairs compete, so their odds are against having no match.
    competing = (np.bincount(pairs.left, shared)[pairs.left] - shared)[rows]
    competing *= 1 - context.problem.cardinality_model.extra_match_factors[0]
    shared_weights = (
        np.log(shared[rows] / np.maximum(1 - shared[rows] - competing, MIN_UNSHARED_PROBABILITY)) + SHARED_ENTRY_WEIGHT
    )
    gains = np.logaddexp(weights[rows], shared_weights + field_terms - log_odds[rows])
    if len(context.problem.fields) > 1:
        # The more similar two names are, the more a low score is due to other fields, about which a shared entry
        # says nothing unless the register was asked about each record separately.
        similarity = _compare_names(records, pairs[rows]) ** 2
        gains = (1 - similarity) * gains + similarity * np.minimum(gains, is_independent[rows] * shared_weights.clip(0))
    weights[rows] = gains
    return weights


def _compare_names(records: RecordIndex, pairs: Pairs) -> Floats:
    matcher = records.get_index(create_name_matcher)
    cached = records.get_index(_create_similarity_cache)
    for key in pairs.keys.tolist():
        if key not in cached:
            cached[key] = matcher.compare_words(
                *(split_name(records.names[i]) for i in divmod(key, 1 << 32))
            ).similarity
    return np.array([cached[key] for key in pairs.keys.tolist()])


def _create_similarity_cache(records: RecordIndex) -> dict[int, float]:
    return {}
