"""Pair scores on the evidence so far, and the probability that blocking missed each record's match."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.scoring import EvidenceScores, list_trained_sources
from frugalink.engine.evidence.source import Mask
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.model import Model
from frugalink.log_odds import Floats

DEFAULT_DISCOVERY_RATE = 0.7  # The fraction of missed matches that a request for the record discovers.
PRIOR_STRENGTH = 5  # The pseudo-count, in records, of the model's blocking miss probability.


@dataclass(frozen=True, eq=False)
class Posterior:
    evidence_scores: EvidenceScores
    scores: PairScores
    # The remaining fields have one row for each record, and describe the pair with its missed match.
    missed_match_probability: Floats
    acquired_masks: NDArray[np.int32]  # The actions that the pair has through this record.
    action_masks: NDArray[np.int32]  # The actions that it can have through this record.
    opposite_masks: NDArray[np.int32]  # The actions that could discover it through its other record,
    opposite_coverage: Floats  # and the probability that they are acquired.

    @classmethod
    def from_evidence(
        cls, problem: LinkageProblem, model: Model, sources: SourceSet, evidence: EvidenceSet
    ) -> Posterior:
        classifier, miss_probability = model.evidence_classifier, model.blocking_miss_probability
        evidence_scores = EvidenceScores.from_evidence(problem, sources, evidence, model)
        problem, scores = evidence_scores.problem, evidence_scores.compute_posterior(classifier)
        sides, is_covered = sources.records.table_indices, sources.get_discovery_mask(evidence)
        trained_sources = list_trained_sources(sources, model)
        if any(
            action.request_type.discovers_pairs and action.source not in trained_sources for action in sources.actions
        ):
            indices = _find_added_pairs(problem, evidence_scores)
            miss_probability = _reestimate_miss_probability(problem, scores, indices, miss_probability, is_covered)
        missed = problem.compute_missed_match_probability(scores, miss_probability, is_covered)
        acquired_masks, action_masks, opposite_masks = np.zeros((3, len(sides)), np.int32)
        for bit, (_, request_type, scope) in enumerate(sources.actions):
            if scope != "pair":
                is_in_scope = (sides == (scope == "right")) | (scope == "either")
                action_masks |= is_in_scope << bit
                acquired_masks |= (is_in_scope & evidence.coverage[request_type.name]) << bit
                opposite_masks |= (~is_in_scope & request_type.discovers_pairs) << bit
        coverage = np.bincount(sides, missed * is_covered, 2) / np.maximum(np.bincount(sides, missed, 2), 1e-9)
        opposite_coverage = coverage[sides if problem.datasets.is_deduplication else 1 - sides]
        return cls(evidence_scores, scores, missed, acquired_masks, action_masks, opposite_masks, opposite_coverage)


def _find_added_pairs(problem: LinkageProblem, scores: EvidenceScores) -> NDArray[np.intp]:
    """Return the indices of the pairs that have evidence and that blocking did not find."""
    indices = scores.evidence_indices
    return indices[~problem.candidates.find_keys(scores.pairs[indices].keys)[1]]


def _reestimate_miss_probability(
    problem: LinkageProblem, scores: PairScores, discovered_indices: NDArray[np.intp], prior: Floats, is_covered: Mask
) -> Floats:
    """Without labels `prior` is a lower bound: the more matches sources discover, the more blocking has missed."""
    discovered_count = scores.probability[discovered_indices].sum()
    unmatched, sides = problem.compute_unmatched_probability(scores), problem.datasets.table_indices
    attempt_count = discovered_count + unmatched[is_covered].sum() + PRIOR_STRENGTH
    rate = min(discovered_count / DEFAULT_DISCOVERY_RATE / attempt_count, 1)
    rates = np.tile([rate, rate * (1 - DEFAULT_DISCOVERY_RATE) / (1 - rate * DEFAULT_DISCOVERY_RATE)], (2, 1))
    if not problem.datasets.is_deduplication:  # A missed match has a record in each dataset.
        totals = np.bincount(sides, unmatched * rates[sides, is_covered.astype(np.intp)], 2)
        rates *= (totals.min() / np.maximum(totals, 1e-9))[:, None]
    return np.maximum(prior, rates)
