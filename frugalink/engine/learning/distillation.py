"""Fit a storable, additive model to the posterior log-odds of the prior.

The prior describes whole datasets, so it cannot score one pair, explain it or run on a partition. The fitted model
can. Being simple, it also averages out the errors that the prior makes on single pairs.
"""

import numpy as np

from frugalink.attributes.neighbours import NEIGHBOUR_ATTRIBUTES, PRUNING_LOG_ODDS, NeighbourGraph
from frugalink.classifiers.base import Classifier
from frugalink.engine.inference.belief_propagation import Cardinality, CardinalityModel, infer_cardinality
from frugalink.engine.learning.monotone_regression import MonotoneRegression
from frugalink.engine.learning.prior.pair_sample import PairSample
from frugalink.engine.matcher.cascade import ClassifierCascade
from frugalink.engine.matcher.comparison_vectors import PairComparator, get_attribute_names
from frugalink.engine.matcher.prefilter import Prefilter
from frugalink.log_odds import Floats, to_probability
from frugalink.records.blocking import LARGE_RECORD_COUNT

# Records compared with themselves, as matches. They define a match even for datasets that contain none.
ANCHOR_COUNT, ANCHOR_WEIGHT, ANCHOR_LOG_ODDS = 40, 0.25, 8.0
CARDINALITY_ITERATIONS, CARDINALITY_STEP_SIZE = 4, 0.8
CONFIDENT_LOG_ODDS = 1.0
MIN_COLLECTIVE_PAIR_COUNT = 50
_NEIGHBOUR_DIRECTIONS = np.array([-1.0 if "unshared" in name or "rank" in name else 1 for name in NEIGHBOUR_ATTRIBUTES])


def distil_model(
    sample: PairSample, comparator: PairComparator, target_log_odds: Floats, cardinality: Cardinality | None
) -> tuple[ClassifierCascade, CardinalityModel]:
    """Return the classifiers and the cardinality model whose posterior best predicts `target_log_odds`."""
    cardinality_model = estimate_cardinality(sample, target_log_odds, cardinality)
    anchors = sample.own_vectors[:ANCHOR_COUNT]
    # In linkage no record is compared with itself, so an attribute may be missing only from the anchors.
    is_always_missing = np.isnan(sample.own_vectors).all(axis=0)
    anchors = np.where(is_always_missing, np.fmax.reduce(sample.vectors, initial=np.nan), anchors)
    vectors, pair_count = np.vstack([sample.vectors, anchors]), len(sample.pairs)
    weights = np.append(sample.weights, np.full(len(anchors), ANCHOR_WEIGHT))
    targets = np.append(target_log_odds, np.full(len(anchors), ANCHOR_LOG_ODDS))
    regression = MonotoneRegression(vectors, sample.encoder.directions, targets, weights)
    log_odds = regression.compute_log_odds()[:pair_count]
    # The regression must not learn the effect of competing candidates, which belief propagation adds.
    for _ in range(0 if sample.graph.is_deduplication else CARDINALITY_ITERATIONS):
        offset = cardinality_model.apply_cardinality(sample.pairs, log_odds) - log_odds
        regression.refit(np.pad(offset, (0, len(anchors))), 2, CARDINALITY_STEP_SIZE)
        log_odds = regression.compute_log_odds()[:pair_count]
    classifier, linear_term = regression.build_classifiers(comparator.attribute_names, comparator.categories)
    prefilter, log_odds = _fit_prefilter(sample, comparator, log_odds, target_log_odds)
    collective = _fit_collective(sample, log_odds, target_log_odds, cardinality_model)
    return ClassifierCascade(prefilter, classifier, linear_term, collective), cardinality_model


def estimate_cardinality(sample: PairSample, log_odds: Floats, declared: Cardinality | None) -> CardinalityModel:
    """Penalize a further match of a record by the log of its rarity. If no record clearly has one, forbid it."""
    if sample.graph.is_deduplication:
        return CardinalityModel("many-to-many")
    if declared:
        return CardinalityModel(declared)
    probability, is_confident, penalties = to_probability(log_odds), log_odds > CONFIDENT_LOG_ODDS, []
    for records, seeds in zip((sample.pairs.left, sample.pairs.right), sample.graph.seed_records, strict=True):
        totals = np.bincount(records, probability, sum(sample.graph.table_sizes))[seeds]
        penalty = np.log((totals.sum() + 1) / (np.maximum(totals - 1, 0).sum() + 0.02))
        penalties.append(float(penalty.round(4)) if np.bincount(records[is_confident]).max(initial=0) > 1 else 0.0)
    cardinality = infer_cardinality(sample.pairs[is_confident])
    return CardinalityModel(cardinality, 1.0, 0.0, penalties[0], penalties[1], merge_exact_duplicates=True)


def _fit_collective(
    sample: PairSample, log_odds: Floats, target_log_odds: Floats, cardinality_model: CardinalityModel
) -> Classifier | None:
    """Under a one-to-one constraint, belief propagation already uses all that the neighbouring pairs show."""
    indices = np.flatnonzero(log_odds > PRUNING_LOG_ODDS)
    if len(indices) < MIN_COLLECTIVE_PAIR_COUNT or cardinality_model.cardinality == "one-to-one":
        return None
    pairs = sample.pairs[indices]
    graph = NeighbourGraph(pairs.left, pairs.right, log_odds[indices], sample.graph.is_deduplication)
    regression = MonotoneRegression(
        graph.compute_attributes(slice(None)),
        _NEIGHBOUR_DIRECTIONS,
        target_log_odds[indices],
        sample.weights[indices],
        segment_count=1,
        offset=cardinality_model.apply_cardinality(pairs, log_odds[indices]),
    )
    return regression.build_classifiers(NEIGHBOUR_ATTRIBUTES, {})[0]


def _fit_prefilter(
    sample: PairSample, comparator: PairComparator, log_odds: Floats, target_log_odds: Floats
) -> tuple[Prefilter | None, Floats]:
    """Fit the higher of the two scores from the low-cost attributes. A single field has too few of those.

    Also return `log_odds`, with -inf for the pairs that the prefilter rejects.
    """
    if len(comparator.settings.fields) == 1 or comparator.settings.training_record_count <= LARGE_RECORD_COUNT:
        return None, log_odds
    names = get_attribute_names(comparator.low_cost_comparators)
    indices = [comparator.attribute_names.index(name) for name in names]
    vectors, directions = sample.vectors[:, indices], sample.encoder.directions[indices]
    upper_log_odds = np.maximum(log_odds, target_log_odds)
    regression = MonotoneRegression(vectors, directions, upper_log_odds, sample.weights, segment_count=1)
    classifier = regression.build_classifiers(names, {})[0]
    prefilter_log_odds = classifier.log_odds(vectors)
    prefilter = Prefilter(classifier).select_thresholds(prefilter_log_odds, log_odds > 0)
    return prefilter, np.where(prefilter_log_odds > prefilter.rejection_log_odds, log_odds, -np.inf)
