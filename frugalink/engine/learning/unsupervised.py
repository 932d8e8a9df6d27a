"""Train a matcher without labels: the pretrained prior scores the pairs, and answers adjust those scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from frugalink.classifiers.base import Matrix
from frugalink.engine.inference.adaptation import Adaptation, LabelAdapter, NoisyLabels
from frugalink.engine.inference.belief_propagation import Cardinality, CardinalityModel
from frugalink.engine.inference.distinct_records import DistinctRecords
from frugalink.engine.inference.distinct_scorer import DistinctScorer
from frugalink.engine.inference.pair_scores import UNCERTAIN_LOG_ODDS, PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.learning.distillation import distil_model
from frugalink.engine.learning.prior.model import load_prior
from frugalink.engine.learning.prior.pair_sample import PairSample
from frugalink.engine.learning.supervised import TrainingResult
from frugalink.engine.matcher import Matcher, Scorer
from frugalink.engine.matcher.candidate_set import create_candidate_set
from frugalink.errors import InputError
from frugalink.log_odds import Floats, to_probability
from frugalink.parallel import map_chunks
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.table import Labels, Pairs

MISSED_MATCH_FRACTION = 0.05  # Of the unmatched records: those assumed to have a match that blocking missed.
MIN_REFUSED_RECORD_COUNT = 10

# The matrices are too small to parallelize, and on a loaded machine BLAS threads block one another.
limit_blas_threads = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class UnsupervisedResult(TrainingResult):
    """Its `labels` are pseudo-labels: 1 or 0 for confident or answered pairs, and otherwise -1."""

    cardinality_model: CardinalityModel
    posterior_log_odds: Floats


class UnsupervisedTrainer:
    """The constructor runs blocking and the prior, which need no answers. The methods are fast.

    `candidates`, `sample` and the results of `adapt_prior` refer to the distinct `records`.
    """

    @limit_blas_threads
    def __init__(
        self,
        datasets: Datasets,
        fields: Sequence[Field],
        cardinality: Cardinality | None = None,
        regions: Mapping[str, float] | None = None,
        scheduler_address: str | None = None,
    ) -> None:
        self.records, self._cardinality = DistinctRecords.from_datasets(datasets, fields), cardinality
        self.candidates = create_candidate_set(self.records.datasets, fields, regions, scheduler_address)
        self.sample = PairSample.from_candidates(self.candidates)
        self._prior_log_odds = load_prior().compute_log_odds(self.sample)
        self._check_selectivity()

    @limit_blas_threads
    def adapt_prior(self, answers: Labels | None, generalize: bool = True) -> tuple[Adaptation, Floats]:
        """Return the change that `answers` make, and the posterior log-odds of `sample.pairs` after it.

        Unless `generalize`, an answer changes only its own pair.
        """
        pairs, labels = self.sample.pairs, NoisyLabels(self.sample.pairs[:0], np.empty(0))
        if answers is not None:
            labels = NoisyLabels.from_answers(
                Labels(self.records.collapse_pairs(answers.pairs), answers.is_match, False)
            )
        adaptation = self._adapter.fit(labels)
        log_odds = self._prior_log_odds + generalize * adaptation.get_shifts(pairs)
        indices, is_sampled = pairs.find_keys(labels.pairs.keys)
        np.add.at(log_odds, indices[is_sampled], labels.log_likelihood_ratios[is_sampled])
        return adaptation, log_odds

    @limit_blas_threads
    def train_matcher(self, answers: Labels | None, generalize: bool = True) -> UnsupervisedResult:
        sample, comparator, datasets = self.sample, self.candidates.comparator, self.records.datasets
        target_log_odds = (
            self.adapt_prior(answers, generalize)[1] if answers and len(answers.pairs) else self._prior_log_odds
        )
        cascade, cardinality_model = distil_model(sample, comparator, target_log_odds, self._cardinality)
        seed_counts = [len(seeds) for seeds in sample.graph.seed_records]
        unmatched_count = max(min(seed_counts) - float(sample.weights @ to_probability(target_log_odds)), 0)
        missed_rate = (MISSED_MATCH_FRACTION * unmatched_count + 0.5) / (sum(seed_counts) + 1)
        matcher = Matcher(comparator.settings, {}, cascade, missed_rate)
        scores = None
        if cascade.prefilter is None and len(sample.pairs) == self.candidates.pair_count:
            log_odds = map_chunks(lambda rows: cascade.compute_log_odds(sample.vectors[rows]), len(sample.pairs))
            scores = sample.pairs, log_odds
        backend = self.candidates.create_backend(matcher, scores)
        scorer = DistinctScorer(Scorer(matcher, datasets, backend), self.records)

        pairs, log_odds = scorer.score_candidates()
        labels = np.full(len(pairs), -1, np.int8) if answers is None else answers.get_labels(pairs)
        problem = LinkageProblem(self.records.source, matcher.fields, scorer, pairs, log_odds, cardinality_model)
        posterior = problem.compute_field_posterior().posterior_log_odds
        labels = np.where((labels < 0) & (abs(posterior) > UNCERTAIN_LOG_ODDS), posterior > 0, labels).astype(np.int8)
        count = int((labels == 1).sum())
        return UnsupervisedResult(matcher, scorer, pairs, log_odds, labels, count, count, cardinality_model, posterior)

    def _check_selectivity(self) -> None:
        """Refuse a linkage whose result would be most of the cross product."""
        source, matches = self.records.source, self.sample.pairs[self._prior_log_odds > 0]
        if source.is_deduplication or min(map(len, source.tables)) < MIN_REFUSED_RECORD_COUNT:
            return
        group_sizes = np.bincount(self.records.distinct_indices)
        if group_sizes[matches.left] @ group_sizes[matches.right] > source.pair_count / 2:
            raise InputError(
                "Most pairs of records look like matches, so these fields cannot distinguish records. "
                "Add a column that can."
            )

    @cached_property
    def _adapter(self) -> LabelAdapter:
        sample, log_odds = self.sample, self._prior_log_odds
        scores = PairScores(sample.pairs, log_odds, np.zeros(len(log_odds)), log_odds)

        def get_vectors(pairs: Pairs) -> Matrix:
            return sample.vectors[sample.pairs.find_keys(pairs.keys)[0]]

        return LabelAdapter(scores, get_vectors)


def train_unsupervised(
    datasets: Datasets,
    *,
    fields: Sequence[Field],
    answers: Labels | None = None,
    cardinality: Cardinality | None = None,
    regions: Mapping[str, float] | None = None,
    generalize: bool = True,
    scheduler_address: str | None = None,
) -> UnsupervisedResult:
    """Fit a matcher to the prior's scores of `datasets`, adjusted to `answers`."""
    trainer = UnsupervisedTrainer(datasets, fields, cardinality, regions, scheduler_address)
    return trainer.train_matcher(answers, generalize)
