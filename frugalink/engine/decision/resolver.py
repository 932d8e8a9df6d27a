"""Resolve pair scores into links or clusters, and estimate the number of errors in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import call

import numpy as np

from frugalink.engine.decision.assignment import select_links
from frugalink.engine.decision.cluster_ids import compute_stability_offsets
from frugalink.engine.decision.clustering import FULL_SUPPORT_LINK_COUNT, RULE_LOG_ODDS, cluster_records
from frugalink.engine.inference.exact_duplicates import ExactDuplicates
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.log_odds import Floats
from frugalink.parallel import map_parallel
from frugalink.records.connected_components import list_cluster_pairs
from frugalink.records.table import Indices, Pairs

type Resolver = LinkResolver | ClusterResolver


@dataclass(frozen=True, eq=False)
class LinkResolver:
    """The links between two datasets."""

    problem: LinkageProblem
    scores: PairScores
    threshold_log_odds: float

    @cached_property
    def linked_pairs(self) -> Pairs:
        pairs, log_odds, threshold = self.scores.pairs, self.scores.posterior_log_odds, self.threshold_log_odds
        cardinality = self.problem.cardinality_model.cardinality
        if duplicates := self.problem.exact_duplicates:
            merged_pairs, best_indices, merged_indices = duplicates.merge_pairs(pairs, log_odds)
            return pairs[select_links(merged_pairs, log_odds[best_indices], threshold, cardinality)[merged_indices]]
        return pairs[select_links(pairs, log_odds, threshold, cardinality)]

    def compute_expected_errors(self, missed_match_probability: Floats) -> float:
        """Return the expected number of false positives and false negatives, unscored matches included."""
        unscored_count = missed_match_probability.sum() / 2  # An unscored match is counted at both its records.
        return float(self.scores.compute_error_probability(self.threshold_log_odds).sum() + unscored_count)


@dataclass(frozen=True, eq=False)
class ClusterResolver:
    """The clusters of one dataset."""

    problem: LinkageProblem
    scores: PairScores
    threshold_log_odds: float
    previous_clusters: Mapping[str, str] = frozendict()

    @cached_property
    def cluster_labels(self) -> Indices:
        """Exact duplicates join the cluster of their first record, so their number does not affect any merge."""
        pairs, log_odds = self.scores.pairs, self.scores.posterior_log_odds
        rules, answers = self.problem.rules, self.problem.answers
        if self.previous_clusters:
            log_odds = log_odds + compute_stability_offsets(pairs, self.problem.datasets.ids, self.previous_clusters)
        if rules:
            is_rule_link = (log_odds == np.inf) & ~np.isin(pairs.keys, answers.matches.keys if answers else [])
            log_odds = np.where(is_rule_link, RULE_LOG_ODDS, log_odds)
        representatives = record_indices = np.arange(len(self.problem.datasets), dtype=np.int32)
        if records := self.problem.distinct_records:
            representatives = records.duplicates.representatives.copy()
            representatives = rules.split_conflicting_groups(representatives) if rules else representatives
            answered = pairs[np.isinf(log_odds)]  # A reviewer may distinguish two equal records.
            representatives[answered.left], representatives[answered.right] = answered.left, answered.right
            is_vertex = representatives == record_indices
            mask = is_vertex[pairs.left] & is_vertex[pairs.right] | (log_odds == RULE_LOG_ODDS)
            pairs, log_odds = pairs[mask], log_odds[mask]
            if rules and len(rules.must_link):
                pairs, log_odds = _map_to_representatives(pairs, log_odds, representatives)
        codes = rules.merge_codes(representatives) if rules else None
        return cluster_records(len(record_indices), pairs, log_odds, self.threshold_log_odds, codes)[representatives]

    @cached_property
    def linked_pairs(self) -> Pairs:
        """All pairs within clusters."""
        return list_cluster_pairs(self.cluster_labels)

    def compute_expected_errors(self, missed_match_probability: Floats) -> float:
        """Return the expected number of false positive and false negative pairs, unscored matches included."""
        labels, pairs, probability = self.cluster_labels, self.scores.pairs, self.scores.probability
        cluster_pairs = Pairs.from_unordered(labels.take(pairs.left), labels.take(pairs.right))
        is_within, sizes = cluster_pairs.left == cluster_pairs.right, np.bincount(labels).astype(np.int32)
        within, between, record_sizes = np.flatnonzero(is_within), np.flatnonzero(~is_within), sizes.take(labels)
        false_positives, false_negatives = map_parallel(
            call,
            [
                lambda: _compute_false_positives(pairs[within], probability[within], record_sizes),
                lambda: _compute_false_negatives(cluster_pairs[between], probability[between], sizes),
            ],
        )
        unscored_count = missed_match_probability.sum() / 2  # An unscored match is counted at both its records.
        return float(false_positives + false_negatives + unscored_count * record_sizes.mean() if len(labels) else 0)


def _compute_false_positives(pairs: Pairs, probability: Floats, record_sizes: Indices) -> float:
    """Return the expected number of non-matches within clusters, from the scored `pairs` within them.

    A low-scoring pair within a cluster is correct if both records belong there. Their best links estimate that.
    """
    membership_probability = np.zeros(len(record_sizes))
    for records in (pairs.left, pairs.right):
        np.maximum.at(membership_probability, records, probability)
    return float((1 - membership_probability) @ np.where(record_sizes == 2, 0.5, record_sizes - 1))


def _compute_false_negatives(cluster_pairs: Pairs, probability: Floats, sizes: Indices) -> float:
    """Return the expected number of matches between clusters, from the cluster labels of the scored pairs between them.

    If two clusters are one entity, all pairs between them are false negatives, scored or not.
    """
    keys = cluster_pairs.keys
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys := keys[order], prepend=-1))
    distinct = Pairs.from_keys(keys[starts])
    left_sizes, right_sizes = sizes.take(distinct.left), sizes.take(distinct.right)
    smaller, larger = np.minimum(left_sizes, right_sizes).astype(np.int64), np.maximum(left_sizes, right_sizes)
    # As in clustering, a pair that blocking should have found, and did not, has a probability of zero.
    expected_counts = np.maximum(np.diff(starts, append=len(keys)), smaller * larger.clip(max=FULL_SUPPORT_LINK_COUNT))
    return float(np.add.reduceat(probability[order], starts) @ (smaller * larger / expected_counts))


def _map_to_representatives(pairs: Pairs, log_odds: Floats, representatives: Indices) -> tuple[Pairs, Floats]:
    """Return the distinct pairs of representatives. Of several scores for one, the largest magnitude is kept."""
    pairs = Pairs.from_unordered(representatives[pairs.left], representatives[pairs.right])
    pairs, log_odds = pairs[mask := pairs.left != pairs.right], log_odds[mask]
    merged_pairs, best_indices, _ = ExactDuplicates(representatives).merge_pairs(pairs, np.abs(log_odds))
    return merged_pairs, log_odds[best_indices]


def create_resolver(
    problem: LinkageProblem,
    scores: PairScores,
    threshold_log_odds: float,
    previous_clusters: Mapping[str, str] = frozendict(),
) -> Resolver:
    if problem.datasets.is_deduplication:
        return ClusterResolver(problem, scores, threshold_log_odds, previous_clusters)
    return LinkResolver(problem, scores, threshold_log_odds)
