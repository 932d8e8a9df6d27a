"""The scores of all pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Pairs

UNCERTAIN_LOG_ODDS = np.log(9)  # A pair is uncertain if its match probability is between 0.1 and 0.9.


@dataclass(frozen=True, eq=False)
class PairScores:
    """Log-odds of `pairs`, which are sorted by key."""

    pairs: Pairs
    field_log_odds: Floats  # From the fields alone.
    evidence_log_odds: Floats  # The match weight that evidence adds.
    posterior_log_odds: Floats  # After evidence, review labels and cardinality constraints.

    @cached_property
    def probability(self) -> Floats:
        return to_probability(self.posterior_log_odds)

    def count_uncertain_pairs(self) -> int:
        return int(np.count_nonzero(np.abs(self.posterior_log_odds) < UNCERTAIN_LOG_ODDS))

    def compute_error_probability(self, threshold_log_odds: float) -> Floats:
        """Return the probability that each pair is misclassified at `threshold_log_odds`."""
        return np.where(self.posterior_log_odds > threshold_log_odds, 1 - self.probability, self.probability)
