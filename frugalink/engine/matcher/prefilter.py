"""The first stage of the cascade, which decides the clear pairs of a large input from the low-cost attributes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import Classifier, Scores
from frugalink.engine.matcher.comparison_vectors import ComparatorSet
from frugalink.parallel import map_chunks, map_parallel, split_range
from frugalink.records.table import Indices, Pairs

# The pairs that are not rejected, their log-odds, and the indices of those that are not accepted either.
type FilteredPairs = tuple[Pairs, Scores, NDArray[np.intp]]

REJECTION_THRESHOLDS = np.arange(-4.0, -0.9, 0.25)  # In log-odds, from the most cautious.
ACCEPTANCE_THRESHOLDS = np.arange(10.0, 3.9, -0.25)
MAX_REJECTED_MATCH_FRACTION = 0.001
MAX_ACCEPTED_NON_MATCH_FRACTION = 0.0001  # A false link joins two whole clusters, and larger inputs have more.


@dataclass(frozen=True)
class Prefilter:
    classifier: Classifier
    rejection_log_odds: float = float(REJECTION_THRESHOLDS[0])  # A pair at or below this is dropped.
    acceptance_log_odds: float | None = None  # A pair above this keeps the prefilter's score.

    def select_thresholds(self, log_odds: Scores, is_match: NDArray[np.bool_]) -> Self:
        """Return a copy with the thresholds that decide the most training pairs within the limits on errors.

        `log_odds` are the prefilter's scores, and `is_match` holds the decisions of the full classifier. One error is
        added to each count, so too few pairs give the defaults.
        """
        matches, non_matches = np.sort(log_odds[is_match]), np.sort(log_odds[~is_match])
        rejected_counts = np.searchsorted(matches, REJECTION_THRESHOLDS, side="right")
        rejections = REJECTION_THRESHOLDS[rejected_counts + 1 <= MAX_REJECTED_MATCH_FRACTION * len(matches)]
        true_counts, false_counts = (
            len(scores) - np.searchsorted(scores, ACCEPTANCE_THRESHOLDS, side="right")
            for scores in (matches, non_matches)
        )
        acceptances = ACCEPTANCE_THRESHOLDS[false_counts + 1 <= MAX_ACCEPTED_NON_MATCH_FRACTION * true_counts]
        rejection = float(rejections.max(initial=REJECTION_THRESHOLDS[0]))
        acceptance = float(acceptances.min()) if len(acceptances) else None
        return replace(self, rejection_log_odds=rejection, acceptance_log_odds=acceptance)

    def filter_pairs(self, comparator: ComparatorSet, pairs: Pairs, offset: float) -> FilteredPairs:
        """Apply both thresholds to the scores of `pairs` plus `offset`."""

        def filter_chunk(rows: range) -> tuple[Indices, Indices, Scores]:
            chunk = pairs[rows.start : rows.stop]
            log_odds = self.score_chunk(comparator, chunk) + offset
            kept = np.flatnonzero(log_odds > self.rejection_log_odds)
            return chunk.left[kept], chunk.right[kept], log_odds[kept]

        chunks = map_parallel(filter_chunk, split_range(0, len(pairs)))
        left, right, log_odds = map(np.concatenate, zip(*chunks, strict=True))
        return Pairs(left, right), log_odds, np.flatnonzero(~self.mark_accepted(log_odds))

    def mark_accepted(self, log_odds: Scores) -> NDArray[np.bool_]:
        return log_odds > (self.acceptance_log_odds or np.inf)

    def score_pairs(self, comparator: ComparatorSet, pairs: Pairs) -> Scores:
        return map_chunks(lambda rows: self.score_chunk(comparator, pairs[rows]), len(pairs))

    def score_chunk(self, comparator: ComparatorSet, pairs: Pairs) -> Scores:
        return self.classifier.log_odds(comparator.compute_chunk(pairs, is_low_cost=True))
