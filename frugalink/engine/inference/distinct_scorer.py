"""Scores of distinct records, presented as scores of the datasets that they came from."""

from functools import cached_property

import numpy as np

from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.inference.distinct_records import DistinctRecords
from frugalink.engine.matcher import Matcher, ScoreCache, Scorer, create_scorer
from frugalink.records.datasets import Datasets
from frugalink.records.table import Pairs

EXACT_DUPLICATE, EXACT_DUPLICATE_LOG_ODDS = "identical rows", 12.0
# In linkage, an improbable pair of two large groups is listed only for the first record of each.
MAX_IMPROBABLE_PRODUCT, IMPROBABLE_LOG_ODDS = 100, -4.0


class DistinctScorer(Scorer):
    """Wraps the `scorer` of `records.datasets`. Its own pairs are those of `records.source`.

    In linkage, every record of a group has the group's candidates. In deduplication, only the first record has
    them, and each of the others has a single candidate: that first record.
    """

    def __init__(self, scorer: Scorer, records: DistinctRecords) -> None:
        self._scorer, self.records = scorer, records

    def score_candidates(self) -> tuple[Pairs, Scores]:
        pairs, log_odds = self._candidate_scores
        return pairs, log_odds.copy()

    def score_pairs(self, pairs: Pairs) -> Scores:
        pairs = self.records.collapse_pairs(pairs)
        return np.where(pairs.left == pairs.right, EXACT_DUPLICATE_LOG_ODDS, self._scorer.score_pairs(pairs))

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        return self._scorer.compute_vectors(self.records.collapse_pairs(pairs))

    def compute_blame(self, pairs: Pairs) -> tuple[tuple[str, ...], float, Scores, Matrix]:
        pairs = self.records.collapse_pairs(pairs)
        names, constant, contributions, values = self._scorer.compute_blame(pairs)
        is_duplicate = pairs.left == pairs.right
        contributions[is_duplicate] = 0
        contributions = np.column_stack([contributions, is_duplicate * (EXACT_DUPLICATE_LOG_ODDS - constant)])
        return (
            (*names, EXACT_DUPLICATE),
            constant,
            contributions,
            np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan),
        )

    def export_score_cache(self) -> ScoreCache:
        cache, records = self._scorer.export_score_cache(), self.records
        pairs = records.restore_pairs(Pairs.from_keys(cache.row_keys + records.datasets.right_offset))
        source = records.source
        table_sizes = len(source.left), len(source) - len(source.left)
        return ScoreCache(table_sizes, pairs.keys - source.right_offset, cache.log_odds)

    def diagnose_empty_candidates(self) -> str:
        return self._scorer.diagnose_empty_candidates()

    @cached_property
    def _candidate_scores(self) -> tuple[Pairs, Scores]:
        (pairs, log_odds), records = self._scorer.score_candidates(), self.records
        if records.source.is_deduplication:
            representatives = records.duplicates.representatives
            copies = np.flatnonzero(representatives != np.arange(len(representatives))).astype(np.int32)
            keys = np.append(records.restore_pairs(pairs).keys, Pairs(representatives[copies], copies).keys)
            log_odds = np.append(log_odds, np.full(len(copies), EXACT_DUPLICATE_LOG_ODDS))
        else:
            sizes = np.bincount(records.distinct_indices)
            members, starts = np.argsort(records.distinct_indices, kind="stable"), np.cumsum(sizes) - sizes
            counts = sizes[pairs.left] * sizes[pairs.right]
            counts[(counts > MAX_IMPROBABLE_PRODUCT) & (log_odds < IMPROBABLE_LOG_ODDS)] = 1
            left, right, log_odds = pairs.left.repeat(counts), pairs.right.repeat(counts), log_odds.repeat(counts)
            positions = np.arange(len(left)) - (np.cumsum(counts) - counts).repeat(counts)
            left_positions, right_positions = np.divmod(positions, sizes[right])
            keys = members[starts[left] + left_positions] << 32 | members[starts[right] + right_positions]
        order = np.argsort(keys)
        return Pairs.from_keys(keys[order]), log_odds[order]


def create_distinct_scorer(
    matcher: Matcher, datasets: Datasets, scheduler_address: str | None = None, score_cache: ScoreCache | None = None
) -> Scorer:
    """Like `create_scorer`, but exact duplicates are collapsed first."""
    records = DistinctRecords.from_datasets(
        datasets, matcher.fields, score_cache.table_sizes if score_cache else (0, 0)
    )
    score_cache = score_cache and _collapse_score_cache(score_cache, records)
    return DistinctScorer(create_scorer(matcher, records.datasets, scheduler_address, score_cache), records)


def _collapse_score_cache(cache: ScoreCache, records: DistinctRecords) -> ScoreCache:
    source, datasets = records.source, records.datasets
    pairs = records.collapse_pairs(Pairs.from_keys(cache.row_keys + source.right_offset))
    indices = np.flatnonzero(pairs.left != pairs.right)
    keys, first_positions = np.unique(pairs[indices].keys, return_index=True)
    rows = records.source_indices - datasets.table_indices * source.right_offset
    left_count, right_count = (
        int(np.count_nonzero(rows[datasets.table_indices == k] < size)) for k, size in enumerate(cache.table_sizes)
    )
    return ScoreCache((left_count, right_count), keys - datasets.right_offset, cache.log_odds[indices[first_positions]])
