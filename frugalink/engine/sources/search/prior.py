"""Weight search evidence without labels: co-occurrence of two names supports a match, and its absence a non-match.

Each pair has one agreement level, whose weight is Fellegi and Sunter's log(m / u). The weights start from default
rates. A trained classifier corrects them; without one, EM does, from the job's own posterior.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.effect_model import ShiftDistribution
from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.source import Attributes, Mask, SourcePrior
from frugalink.engine.sources.search.attributes import PAIR_HIT_COUNT, STRENGTH
from frugalink.engine.sources.search.snippet_index import NAME_SEARCH, PAIR_SEARCH, SnippetIndex
from frugalink.log_odds import Floats, to_log_odds
from frugalink.records.table import Pairs

# The levels: a few words of the other name; most of it; both names in one snippet; adjacent; and as aliases, which
# is one in brackets after the other, or both in the title.
DEFAULT_PRECISION = np.array([0.02, 0.2, 0.25, 0.7, 0.97])  # The fraction of a level's pairs that are matches.
MAX_PAIR_SEARCH_WEIGHTS = np.array([0.3, 0.7, 1.5, 4.0, 9.0])
# The fraction of matches whose names co-occur, for three classes of search: one that finds the name; one that finds
# it in a title or next to a bracket, where aliases occur; and one for both names.
DEFAULT_RECALL = np.array([0.25, 0.6, 0.55])
# Uncertain matches have ambiguous names, which co-occur in results less often than those of other matches.
ABSENCE_DISCOUNT = 0.5
PRIOR_STRENGTH = 20  # The pseudo-count, in pairs, of a default rate.

_LEFT, _RIGHT, _PAIR = f"{NAME_SEARCH.name}:left", f"{NAME_SEARCH.name}:right", f"{PAIR_SEARCH.name}:pair"
CONFIRMATION_RATES = (  # The acquired actions, the added actions, and the fraction of matches that these confirm.
    ((), (_LEFT,), 0.4),
    ((), (_RIGHT,), 0.4),
    ((), (_LEFT, _RIGHT), 0.5),
    ((_LEFT,), (_RIGHT,), 0.15),
    ((_RIGHT,), (_LEFT,), 0.15),
    ((), (_PAIR,), 0.55),
    ((_LEFT,), (_PAIR,), 0.25),
    ((_RIGHT,), (_PAIR,), 0.25),
    ((_LEFT, _RIGHT), (_PAIR,), 0.1),
)
SEARCH_PRIOR = SourcePrior(
    "whether the names stand together",
    {
        (frozenset(acquired), frozenset(added)): ShiftDistribution.from_confirmation_rate(rate)
        for acquired, added, rate in CONFIRMATION_RATES
    },
)


@dataclass(frozen=True, eq=False)
class AgreementLevels:
    levels: NDArray[np.intp]  # -1 if no snippet shows the pair.
    search_counts: Floats  # For each class of DEFAULT_RECALL, the searches that could have shown the pair.
    is_pair_search_only: Mask  # Shown only by a search for both names, which is biased towards co-occurrence.
    dataset_size: int  # The number of records among which a record's match is.

    @classmethod
    def from_attributes(cls, evidence: EvidenceSet, pairs: Pairs, columns: Attributes) -> AgreementLevels:
        index, strength, pair_hit_count = evidence.get_index(SnippetIndex), columns[STRENGTH], columns[PAIR_HIT_COUNT]
        is_adjacent = (columns["closeness"] >= 0.5) | (columns["one in the title"] > 0)
        is_alias = (columns["in brackets"] > 0) | (columns["both in the title"] > 0) & (columns["closeness"] == 1)
        conditions = [strength >= 0.3, strength >= 0.6, columns["together"] > 0, is_adjacent, is_alias]
        levels = np.select(conditions[::-1], range(len(conditions))[::-1], -1)
        is_found, is_in_title, is_by_bracket = (evidence.coverage[NAME_SEARCH.name] & (index.mentions > 0).T) * 1.0
        is_prominent = np.maximum(is_in_title, is_by_bracket)
        record_counts = np.stack([is_found - is_prominent, is_prominent], axis=1)
        search_counts = np.c_[record_counts[pairs.left] + record_counts[pairs.right], pair_hit_count == 0]
        is_pair_search_only = (pair_hit_count > 0) & ~np.isin(pairs.keys, list(index.incidental_keys))
        return cls(levels, search_counts, is_pair_search_only, max(map(len, evidence.records.datasets.tables)))

    def compute_weights(self, probability: Floats | None = None) -> Floats:
        """Return each pair's match weight. Given the `probability` under the default rates, this is one EM step."""
        precision, recall, levels, is_shown = DEFAULT_PRECISION, DEFAULT_RECALL, self.levels, self.levels >= 0
        if probability is not None:
            match_counts = np.bincount(levels[is_shown], probability[is_shown], len(precision))
            pair_counts = np.bincount(levels[is_shown], None, len(precision))
            # Only upward: pairs without other support would otherwise reduce one another's weight to zero.
            estimate = (match_counts + PRIOR_STRENGTH * precision) / (pair_counts + PRIOR_STRENGTH)
            precision = np.maximum(estimate, precision)
            searched = probability[:, None] * (self.search_counts > 0)
            shown_counts = searched[levels >= 2].sum(axis=0)
            recall = (shown_counts + PRIOR_STRENGTH * recall) / (searched.sum(axis=0) + PRIOR_STRENGTH)
        weights = np.maximum(np.log(self.dataset_size) + to_log_odds(precision), 0)
        capped_weights = np.minimum(weights, MAX_PAIR_SEARCH_WEIGHTS)
        weights = np.where(self.is_pair_search_only, capped_weights[levels], weights[levels])
        # A second search without a co-occurrence is weaker evidence than the first.
        absence_weights = np.sqrt(self.search_counts @ np.log(1 - recall) ** 2)
        return np.where(is_shown, weights, -ABSENCE_DISCOUNT * absence_weights)
