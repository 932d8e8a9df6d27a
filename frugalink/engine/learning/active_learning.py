"""Select the most informative pairs for clerical review (Chen, Borthwick and Carvalho, section 6.2)."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from frugalink import classifiers
from frugalink.classifiers.base import Mask
from frugalink.engine.inference.belief_propagation import Cardinality
from frugalink.engine.learning.unsupervised import UnsupervisedResult, UnsupervisedTrainer, limit_blas_threads
from frugalink.errors import InputError
from frugalink.log_odds import Floats, to_probability
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.table import Labels, Pairs, Table

Strategy = Literal["margin", "committee", "random"]

MIN_RANDOM_LOG_ODDS = -6.0  # The paper's score of -3 for the random strategy. A tree's score is half the log-odds.
COMMITTEE_SIZE = 5
COMMITTEE_SAMPLE_SIZE = 1500
MAX_VOTED_PAIR_COUNT = 5000  # The committee scores only the most uncertain pairs.
ANSWER_WEIGHT = 5.0  # Relative to a pseudo-label.


class ActiveLearner:
    """Proposes pairs to label. Blocking and the prior run once, in the constructor.

    It stores no answers, so to undo an answer, omit it from the next call. Pairs and labels hold record indices:
    the rows of `right` are numbered after those of `left`.

    Args:
        left: The table to deduplicate, or the left table to link.
        right: The right table, or None for deduplication.
        fields: The fields to compare.
        strategy: How pairs are ranked: "margin", "committee" or "random".
        cardinality: The cardinality of the links. None infers it.
        regions: The population of each region, by name.
        seed: The seed of all random draws.

    Raises:
        InputError: If `strategy` is unknown, or there are too many records for one machine.
    """

    def __init__(
        self,
        left: Table,
        right: Table | None = None,
        *,
        fields: Sequence[Field],
        strategy: Strategy = "margin",
        cardinality: Cardinality | None = None,
        regions: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> None:
        if strategy not in get_args(Strategy):
            raise InputError(f"strategy must be margin, committee or random, got strategy={strategy!r}.")
        self.strategy, self._seed = strategy, seed
        datasets = Datasets((left, right) if isinstance(right, Table) else (left,))
        self._trainer = UnsupervisedTrainer(datasets, fields, cardinality, regions)

    @limit_blas_threads
    def propose(self, answers: Labels | None, count: int = 1, skip: Pairs | None = None) -> tuple[Pairs, Floats]:
        """Select the next unanswered pairs to label.

        Args:
            answers: All answers so far, or None if there are none.
            count: The maximum number of pairs to return.
            skip: Further pairs to exclude, such as those answered "unsure".

        Returns:
            The pairs, most informative first, and the match probability of each.
        """
        records, pairs = self._trainer.records, self._trainer.sample.pairs
        adaptation, log_odds = self._trainer.adapt_prior(answers)
        is_answered = np.isin(pairs.keys, adaptation.labelled_pairs.keys)
        # The prior's score is unreliable for a pair without a seed record, whose competing candidates are unknown.
        is_eligible = ~is_answered & (self._trainer.sample.weights > 0)
        if skip is not None:
            is_eligible &= ~np.isin(pairs.keys, records.collapse_pairs(skip).keys)
        rng = np.random.default_rng([self._seed, int(is_answered.sum())])
        if self.strategy == "random":
            sort_keys = np.maximum(MIN_RANDOM_LOG_ODDS - log_odds, 0) + rng.random(len(log_odds)) * 1e-6
            selected = _select_diverse_pairs(pairs, sort_keys, is_eligible, count)
        elif self.strategy == "committee" and (log_odds > 0).any() and (log_odds < 0).any():
            sort_keys = abs(self._query_committee(log_odds, is_answered, is_eligible, rng))
            selected = _select_diverse_pairs(pairs, sort_keys, is_eligible, count)
        else:
            selected = pairs.find_keys(adaptation.select_pairs(count, pairs[~is_eligible]).keys)[0]
        return records.restore_pairs(pairs[selected]), to_probability(log_odds[selected])

    def training(self, answers: Labels | None) -> UnsupervisedResult:
        """Fit a matcher to the answers, without repeating blocking or the prior.

        Args:
            answers: All answers so far, or None if there are none.

        Returns:
            The same result as `train_unsupervised` with these answers.
        """
        return self._trainer.train_matcher(answers)

    def _query_committee(
        self, log_odds: Floats, is_answered: Mask, is_eligible: Mask, rng: np.random.Generator
    ) -> Floats:
        """Return the mean log-odds of randomized trees; infinite for pairs without a vote.

        A few answers are too few to grow a tree, so each tree also trains on a fresh draw of pseudo-labels.
        """
        sample, probabilities = self._trainer.sample, to_probability(log_odds)
        rates = np.sqrt(np.minimum(probabilities, 1 - probabilities)) + 0.01
        rates = np.where(is_answered, 1, np.minimum(rates * COMMITTEE_SAMPLE_SIZE / rates.sum(), 1))
        weights = np.where(is_answered, ANSWER_WEIGHT, sample.weights / rates)
        voted = np.argsort(np.where(is_eligible, abs(log_odds), np.inf), kind="stable")[:MAX_VOTED_PAIR_COUNT]
        votes = np.zeros(len(voted))
        for _ in range(COMMITTEE_SIZE):
            mask = rng.random(len(rates)) < rates
            tree = classifiers.fit(
                "adtree",
                sample.vectors[mask],
                rng.random(mask.sum()) < probabilities[mask],
                attributes=self._trainer.candidates.comparator.attribute_names,
                weights=weights[mask],
                seed=int(rng.integers(2**31)),
                quick=True,
                randomised=True,
            )
            votes += tree.classifier.log_odds(sample.vectors[voted]) / COMMITTEE_SIZE
        committee_log_odds = np.full(len(log_odds), np.inf)
        committee_log_odds[voted] = votes
        return committee_log_odds


def _select_diverse_pairs(pairs: Pairs, sort_keys: Floats, is_eligible: Mask, count: int) -> NDArray[np.intp]:
    """Take the `count` first pairs. Defer one that shares a record with an earlier one, whose answer may decide it."""
    indices = np.flatnonzero(is_eligible)
    indices = indices[np.argsort(sort_keys[indices], kind="stable")[: 10 * count]]
    seen_records: set[int] = set()
    is_deferred = np.zeros(len(indices), bool)
    for position, records in enumerate(zip(pairs.left[indices], pairs.right[indices], strict=True)):
        is_deferred[position] = not seen_records.isdisjoint(records)
        seen_records.update(records)
    return indices[np.argsort(is_deferred, kind="stable")[:count]]
