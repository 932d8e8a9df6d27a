"""Blocking, comparison and scoring in this process."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.model import Matcher
from frugalink.parallel import split_range
from frugalink.records.blocking import BlockingParameters
from frugalink.records.datasets import Datasets
from frugalink.records.table import Pairs


@dataclass(frozen=True, eq=False)
class ScoreCache:
    """The scored candidates of some tables, which are reused after records are appended to those tables."""

    table_sizes: tuple[int, int]  # The second is 0 in deduplication.
    # Pair keys made of row numbers within each table: appending to the left table changes the right record indices.
    row_keys: NDArray[np.int64]
    log_odds: Scores  # Before the collective classifier.

    @classmethod
    def from_scores(cls, datasets: Datasets, pairs: Pairs, log_odds: Scores) -> ScoreCache:
        return cls(get_table_sizes(datasets), pairs.keys - datasets.right_offset, log_odds)

    def get_pairs(self, datasets: Datasets) -> Pairs:
        return Pairs.from_keys(self.row_keys + datasets.right_offset)

    def merge_scores(self, appended: ScoreCache) -> ScoreCache:
        """Add the scores of `appended` records."""
        row_keys, log_odds = np.append(self.row_keys, appended.row_keys), np.append(self.log_odds, appended.log_odds)
        return ScoreCache(appended.table_sizes, row_keys, log_odds)


def get_table_sizes(datasets: Datasets) -> tuple[int, int]:
    return len(datasets.left), len(datasets) - len(datasets.left)


@dataclass(eq=False)
class LocalBackend:
    matcher: Matcher
    datasets: Datasets
    training_comparator: PairComparator | None = None  # Reused if the matcher was trained on these datasets.
    training_candidates: Pairs | None = None
    score_cache: ScoreCache | None = None
    training_scores: tuple[Pairs, Scores] | None = None  # The result of `score_candidates`, if training has it.

    @cached_property
    def _comparator(self) -> PairComparator:
        comparator = self.training_comparator or PairComparator.from_datasets(self.matcher.settings, self.datasets)
        return self.matcher.add_learned_attributes(comparator)

    def score_candidates(self) -> tuple[Pairs, Scores]:
        if self.training_scores:
            return self.training_scores
        cache = self.score_cache
        if cache is None:
            parameters = BlockingParameters.from_datasets(self.datasets)
            pairs = self.training_candidates or self._comparator.find_candidates(parameters)
            return self.matcher.cascade.score_pairs(self._comparator, pairs, len(self.datasets))
        if cache.table_sizes != get_table_sizes(self.datasets):
            cache = cache.merge_scores(self._score_new_records(cache))
        order = np.argsort(cache.row_keys, kind="stable")
        return cache.get_pairs(self.datasets)[order], cache.log_odds[order]

    def _score_new_records(self, cache: ScoreCache) -> ScoreCache:
        comparator, record_count = self._comparator, len(self.datasets)
        parameters, left_count = BlockingParameters.from_datasets(self.datasets), len(self.datasets.left)
        new_ranges = split_range(cache.table_sizes[0], left_count)
        new_ranges += split_range(left_count + cache.table_sizes[1], record_count)
        is_new = np.zeros(record_count, np.bool_)
        for rows in new_ranges:
            is_new[rows.start : rows.stop] = True
        pairs = comparator.find_candidates(parameters, new_ranges)
        pairs = pairs[is_new[pairs.left] | is_new[pairs.right]]
        return ScoreCache.from_scores(self.datasets, *self.matcher.cascade.score_pairs(comparator, pairs, record_count))

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        return self._comparator.compute_vectors(pairs)
