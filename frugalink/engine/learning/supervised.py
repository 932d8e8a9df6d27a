"""Train a matcher on labelled pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from frugalink import classifiers
from frugalink.attributes.neighbours import NEIGHBOUR_ATTRIBUTES, PRUNING_LOG_ODDS, NeighbourGraph
from frugalink.attributes.token_omission import OmissionWeights, fit_omission_weights
from frugalink.classifiers.adtree.hyperparameters import Hyperparameters
from frugalink.classifiers.base import Classifier, ClassifierFit, ClassifierKind, Scores
from frugalink.engine.learning.training_pairs import TrainingPairs, select_training_pairs
from frugalink.engine.matcher import CandidateSet, Matcher, Scorer
from frugalink.engine.matcher.cascade import ClassifierCascade
from frugalink.engine.matcher.comparison_vectors import PairComparator, get_attribute_names
from frugalink.engine.matcher.local_backend import LocalBackend
from frugalink.engine.matcher.prefilter import Prefilter
from frugalink.errors import InputError
from frugalink.records.blocking import LARGE_RECORD_COUNT
from frugalink.records.connected_components import find_connected_components
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.table import Indices, Labels, Pairs

type FitFunction = Callable[..., ClassifierFit]

OMISSION_FOLD_COUNT = 5
MAX_PREFILTER_PAIR_COUNT = 20_000
LARGE_MATCH_COUNT = 5000  # With fewer matches, a tree's scores are too coarse to rank close competing candidates.
LINEAR_TERM_WEIGHT = 0.6
# With many matches, these trees are as accurate as the default ones in half the time.
FAST_HYPERPARAMETERS = Hyperparameters(rounds=300, max_rows=20_000, learning_rate=0.5)
FAST_COLLECTIVE_HYPERPARAMETERS = Hyperparameters(rounds=75, max_rows=10_000, learning_rate=0.6)
MIN_PAIRS_PER_CLASS = 50  # For the prefilter and the collective classifier.


@dataclass(frozen=True)
class TrainingResult:
    matcher: Matcher
    scorer: Scorer  # On the training datasets.
    pairs: Pairs  # The candidates, sorted by key.
    log_odds: Scores  # Held out, so they are distributed as on new data.
    labels: NDArray[np.int8]  # For each pair: 1, 0, or -1 if unknown.
    candidate_match_count: int
    known_match_count: int


def train_matcher(
    datasets: Datasets,
    labels: Labels,
    *,
    fields: Sequence[Field],
    classifier: ClassifierKind,
    cost_ratio: float = 1.0,
    regions: Mapping[str, float] | None = None,
    seed: int = 0,
) -> TrainingResult:
    if not labels.is_match.any():
        raise InputError("The labels contain no match, so there is nothing to learn from.")
    candidates = CandidateSet.from_datasets(datasets, fields, regions)
    matches, record_count, is_deduplication = labels.matches, len(datasets), datasets.is_deduplication
    entities = find_connected_components(record_count, matches)
    comparator, omission_weights = _cross_fit_omission_weights(candidates.comparator, matches, entities)
    fit_classifier = partial(classifiers.fit, cost_ratio=cost_ratio, seed=seed)

    pairs, pair_labels = candidates.pairs, labels.get_labels(candidates.pairs)
    prefilter = _fit_prefilter(comparator, pairs, pair_labels, seed)
    if prefilter is not None:
        prefilter_log_odds = prefilter.score_pairs(comparator, pairs)
        if record_count > LARGE_RECORD_COUNT:
            kept = np.flatnonzero(prefilter_log_odds > prefilter.rejection_log_odds)
            pairs, pair_labels, prefilter_log_odds = pairs[kept], pair_labels[kept], prefilter_log_odds[kept]

    training_pairs = select_training_pairs(pairs, pair_labels, labels, entities, is_deduplication)
    field_cascade, held_out = _fit_field_classifiers(fit_classifier, classifier, comparator, training_pairs)
    log_odds, is_unseen = np.empty(len(pairs)), np.ones(len(pairs), np.bool_)
    indices = training_pairs.candidate_indices
    log_odds[indices], is_unseen[indices] = held_out[: len(indices)], False
    log_odds[is_unseen] = field_cascade.score_pairs(comparator, pairs[is_unseen], record_count)[1]

    if prefilter is not None:
        prefilter = prefilter.select_thresholds(prefilter_log_odds, log_odds > 0)

    collective = None
    if (pair_labels >= 0).sum() > len(pair_labels) / 2 and (is_deduplication or _has_multiple_matches(matches)):
        fit_collective = partial(fit_classifier, classifier)
        collective = _fit_collective(fit_collective, pairs, log_odds, pair_labels, entities, is_deduplication)

    candidate_match_count = int((pair_labels == 1).sum())
    # Partial labels give the fraction of matches that blocking misses, but not the number of matches.
    match_rate = max(len(matches) / record_count, 0 if labels.is_complete else 0.3)
    missed_rate = match_rate * (len(matches) - candidate_match_count + 0.5) / len(matches)
    cascade = ClassifierCascade(prefilter, field_cascade.classifier, field_cascade.linear_term, collective)
    matcher = Matcher(comparator.settings, omission_weights, cascade, missed_rate)
    scorer = Scorer(matcher, datasets, LocalBackend(matcher, datasets, candidates.comparator))
    return TrainingResult(matcher, scorer, pairs, log_odds, pair_labels, candidate_match_count, len(matches))


def _cross_fit_omission_weights(
    comparator: PairComparator, matches: Pairs, entities: Indices
) -> tuple[PairComparator, dict[str, OmissionWeights]]:
    """Return a comparator that uses out-of-fold weights for every record, and the weights from all `matches`."""
    folds, titles = entities % np.int32(OMISSION_FOLD_COUNT), comparator.titles

    def fit_weights(label: str, excluded_fold: int) -> OmissionWeights:
        included = matches[folds[matches.left] != excluded_fold]
        return fit_omission_weights(titles[label], included.left, included.right, comparator.settings.is_symmetric)

    fold_weights = {label: [fit_weights(label, fold) for fold in range(OMISSION_FOLD_COUNT)] for label in titles}
    return comparator.with_omission_weights(fold_weights, folds), {label: fit_weights(label, -1) for label in titles}


def _fit_prefilter(comparator: PairComparator, pairs: Pairs, labels: NDArray[np.int8], seed: int) -> Prefilter | None:
    """Return None unless there are several fields and most of `pairs` are labelled."""
    indices = np.flatnonzero(labels >= 0)
    indices = indices[:: len(indices) // MAX_PREFILTER_PAIR_COUNT + 1]
    if len(comparator.settings.fields) == 1 or not _has_both_classes(labels[indices]) or (labels < 0).mean() > 0.5:
        return None
    vectors = comparator.compute_chunk(pairs[indices], is_low_cost=True)
    names = get_attribute_names(comparator.low_cost_comparators)
    fit = classifiers.fit("adtree", vectors, labels[indices] == 1, attributes=names, seed=seed, quick=True)
    return Prefilter(fit.classifier)


def _fit_field_classifiers(
    fit_classifier: FitFunction, kind: ClassifierKind, comparator: PairComparator, training_pairs: TrainingPairs
) -> tuple[ClassifierCascade, Scores]:
    """Return the classifier, with a linear term unless that is far less accurate, and the held-out log-odds."""
    fit_classifier = partial(
        fit_classifier,
        values=comparator.compute_vectors(training_pairs.pairs),
        is_match=training_pairs.is_match,
        attributes=comparator.attribute_names,
        categories=comparator.categories,
        groups=training_pairs.groups,
    )

    def compute_log_loss(fit: ClassifierFit) -> float:
        return float(np.logaddexp(0, np.where(training_pairs.is_match, -1, 1) * fit.held_out).sum())

    is_large = training_pairs.is_match.sum() > LARGE_MATCH_COUNT
    main_fit = fit_classifier(kind, settings=FAST_HYPERPARAMETERS if is_large else None)
    linear_fit = None if kind == "svm" or is_large else fit_classifier("svm")
    if linear_fit is None or compute_log_loss(linear_fit) > 2 * compute_log_loss(main_fit):
        return ClassifierCascade(None, main_fit.classifier, None, None), main_fit.held_out
    classifier = main_fit.classifier.rescaled(1 - LINEAR_TERM_WEIGHT, 0.0)
    linear_term = linear_fit.classifier.rescaled(LINEAR_TERM_WEIGHT, 0.0)
    held_out = (1 - LINEAR_TERM_WEIGHT) * main_fit.held_out + LINEAR_TERM_WEIGHT * linear_fit.held_out
    return ClassifierCascade(None, classifier, linear_term, None), held_out


def _has_multiple_matches(matches: Pairs) -> bool:
    """Whether many records do. Otherwise the cardinality constraint already uses all that neighbouring pairs show."""
    return min(len(np.unique(indices)) for indices in (matches.left, matches.right)) < 0.95 * len(matches)


def _fit_collective(
    fit_classifier: FitFunction,
    pairs: Pairs,
    log_odds: Scores,
    labels: NDArray[np.int8],
    entities: Indices,
    is_symmetric: bool,
) -> Classifier | None:
    """Fit the collective classifier, and add its held-out scores to `log_odds` in place."""
    indices = np.flatnonzero(log_odds > PRUNING_LOG_ODDS)
    pairs, offset, labels = pairs[indices], log_odds[indices], labels[indices]
    if not _has_both_classes(labels):
        return None
    fit = fit_classifier(
        NeighbourGraph(pairs.left, pairs.right, offset, is_symmetric).compute_attributes(slice(None)),
        labels == 1,
        attributes=NEIGHBOUR_ATTRIBUTES,
        weights=labels >= 0,
        offset=offset,
        groups=entities[pairs.left],
        settings=FAST_COLLECTIVE_HYPERPARAMETERS if (labels == 1).sum() > LARGE_MATCH_COUNT else None,
    )
    log_odds[indices] += fit.held_out
    return fit.classifier


def _has_both_classes(labels: NDArray[np.int8]) -> bool:
    return min((labels == 0).sum(), (labels == 1).sum()) >= MIN_PAIRS_PER_CLASS
