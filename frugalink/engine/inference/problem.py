"""Datasets under a model: their candidate pairs, and the step from field log-odds to posterior log-odds."""

from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.inference.belief_propagation import CardinalityModel
from frugalink.engine.inference.distinct_records import DistinctRecords
from frugalink.engine.inference.distinct_scorer import DistinctScorer
from frugalink.engine.inference.exact_duplicates import ExactDuplicates, hash_records, penalize_near_duplicates
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.rules import RuleConstraints
from frugalink.engine.matcher import Scorer
from frugalink.log_odds import Floats
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, get_record_names
from frugalink.records.table import Labels, Pairs


@dataclass(eq=False)
class LinkageProblem:
    datasets: Datasets
    fields: tuple[Field, ...]
    scorer: Scorer
    candidates: Pairs  # Sorted by key.
    field_log_odds: Floats  # Of `candidates`.
    cardinality_model: CardinalityModel
    answers: Labels | None = None  # Review labels, applied as must-link and cannot-link constraints.
    rules: RuleConstraints | None = None

    def __post_init__(self) -> None:
        # Unlike cached properties, these caches stay shared with the copies that `with_answers` returns.
        self._get_names = cache(partial(get_record_names, self.datasets, self.fields))
        self._get_exact_duplicates = cache(partial(ExactDuplicates.from_datasets, self.datasets, self.fields))
        self._get_record_hashes = cache(partial(hash_records, self.datasets, self.fields))
        self._non_candidate_log_odds: dict[int, float] = {}
        self._field_scores: dict[tuple[object, ...], PairScores] = {}  # The last scores without evidence.

    @property
    def names(self) -> list[str]:
        """The name of each record."""
        return self._get_names()

    @property
    def exact_duplicates(self) -> ExactDuplicates | None:
        """The exact duplicates that count as one record in linkage, or None if there are none."""
        if self.datasets.is_deduplication or not self.cardinality_model.merge_exact_duplicates:
            return None
        records = self.distinct_records
        if not (duplicates := records.duplicates if records else self._get_exact_duplicates()):
            return None
        if self.rules:
            duplicates = ExactDuplicates(self.rules.split_groups(duplicates.representatives))
        return duplicates if self.answers is None else duplicates.exclude_pairs(self.answers.pairs)

    @property
    def distinct_records(self) -> DistinctRecords | None:
        """The records that were scored, if the model collapses exact duplicates before blocking."""
        return self.scorer.records if isinstance(self.scorer, DistinctScorer) else None

    def with_answers(self, answers: Labels | None) -> Self:
        """Return a shallow copy with these `answers`."""
        problem = copy(self)
        problem.answers = answers
        return problem

    def extend_candidates(self, keys: NDArray[np.int64]) -> tuple[Pairs, Floats]:
        """Return the union of the candidates, the constrained pairs and the sorted `keys`, with field log-odds."""
        if self.rules:
            keys = np.union1d(keys, self.rules.must_link.keys)
        if self.answers is not None:
            keys = np.union1d(keys, self.answers.pairs.keys)
        indices, is_candidate = self.candidates.find_keys(keys)
        indices, added_keys, cached = indices[~is_candidate], keys[~is_candidate].tolist(), self._non_candidate_log_odds
        if unscored_keys := [key for key in added_keys if key not in cached]:
            log_odds = self.scorer.score_pairs(Pairs.from_keys(np.array(unscored_keys, np.int64)))
            cached.update(zip(unscored_keys, log_odds.tolist(), strict=True))
        pairs = Pairs.from_keys(np.insert(self.candidates.keys, indices, added_keys))
        return pairs, np.insert(self.field_log_odds, indices, [cached[key] for key in added_keys])

    def compute_posterior(self, pairs: Pairs, field_log_odds: Floats, evidence_log_odds: Floats) -> PairScores:
        """Apply rules, answers and cardinality constraints to `pairs`, as `extend_candidates` returns them."""
        if evidence_log_odds.any():
            return self._apply_constraints(pairs, field_log_odds, evidence_log_odds)
        cached = self._field_scores.get(key := (self.answers, self.rules, self.cardinality_model))
        if not (
            cached
            and np.array_equal(cached.field_log_odds, field_log_odds)
            and np.array_equal(cached.pairs.left, pairs.left)
            and np.array_equal(cached.pairs.right, pairs.right)
        ):
            self._field_scores.clear()
            cached = self._field_scores[key] = self._apply_constraints(pairs, field_log_odds, evidence_log_odds)
        return cached

    def _apply_constraints(self, pairs: Pairs, field_log_odds: Floats, evidence_log_odds: Floats) -> PairScores:
        log_odds = field_log_odds.copy()
        if self.rules:
            self.rules.apply_rules(pairs, log_odds)
        if self.answers is not None:
            log_odds[pairs.find_keys(self.answers.pairs.keys)[0]] = np.where(self.answers.is_match, np.inf, -np.inf)
        is_identical = self._find_identical_pairs(pairs)
        if duplicates := self.exact_duplicates:
            merged_pairs, best_indices, merged_indices = duplicates.merge_pairs(pairs, abs(evidence_log_odds))
            is_identical = np.bincount(merged_indices, is_identical) > 0
            posterior = self._apply_cardinality(
                merged_pairs, log_odds[best_indices], evidence_log_odds[best_indices], is_identical
            )[merged_indices]
        else:
            posterior = self._apply_cardinality(pairs, log_odds, evidence_log_odds, is_identical)
        return PairScores(pairs, field_log_odds, evidence_log_odds, posterior)

    def compute_field_posterior(self) -> PairScores:
        """Return the scores without evidence."""
        pairs, field_log_odds = self.extend_candidates(np.empty(0, np.int64))
        return self.compute_posterior(pairs, field_log_odds, np.zeros(len(pairs)))

    def compute_unmatched_probability(self, scores: PairScores) -> Floats:
        """Return, for each record, the probability that none of its scored pairs is a match."""
        sides = scores.pairs.left, scores.pairs.right
        return np.maximum(1 - sum(np.bincount(side, scores.probability, len(self.datasets)) for side in sides), 0.0)

    def compute_missed_match_probability(
        self, scores: PairScores, blocking_miss_probability: Floats, is_covered: NDArray[np.bool_] | bool = False
    ) -> Floats:
        """Return, for each record, the probability that it has a match outside `scores.pairs`.

        Args:
            scores: The scored pairs.
            blocking_miss_probability: That probability for an unmatched record, indexed by [table, is_covered].
            is_covered: For each record, whether a source that discovers pairs has been queried for it.
        """
        miss_probability = blocking_miss_probability[self.datasets.table_indices, np.asarray(is_covered, np.intp)]
        return self.compute_unmatched_probability(scores) * miss_probability

    def count_missed_matches(
        self, scores: PairScores, matches: Pairs, is_covered: NDArray[np.bool_] | bool = False
    ) -> Floats:
        """Return the two arguments of `estimate_blocking_miss_probability`, each indexed by [table, is_covered]."""
        strata = 2 * self.datasets.table_indices + is_covered
        is_scored, records = scores.pairs.find_keys(matches.keys)[1], np.stack([matches.left, matches.right])
        missed_records = np.setdiff1d(records[:, ~is_scored], records[:, is_scored])  # None of their matches is scored.
        missed_counts = np.bincount(strata[missed_records], None, 4)
        unmatched_counts = np.bincount(strata, self.compute_unmatched_probability(scores), 4)
        return np.stack([missed_counts, unmatched_counts], dtype=float).reshape(2, 2, 2)

    def _apply_cardinality(
        self, pairs: Pairs, log_odds: Floats, evidence_log_odds: Floats, is_identical: NDArray[np.bool_]
    ) -> Floats:
        if is_identical.any():
            log_odds = penalize_near_duplicates(pairs, log_odds, is_identical, self.cardinality_model.cardinality)
        return self.cardinality_model.apply_cardinality(pairs, log_odds, evidence_log_odds)

    def _find_identical_pairs(self, pairs: Pairs) -> NDArray[np.bool_]:
        if self.cardinality_model.cardinality == "many-to-many":  # Candidates do not compete, so skip the hashing.
            return np.zeros(len(pairs), np.bool_)
        hashes = self._get_record_hashes()
        return np.equal(hashes[pairs.left], hashes[pairs.right])


def estimate_blocking_miss_probability(missed_count: Floats, unmatched_count: Floats) -> Floats:
    """Return the probability that an unmatched record has a match that blocking missed. The prior mean is 0.05."""
    return (missed_count + 0.5) / (unmatched_count + 10)
