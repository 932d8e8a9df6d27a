"""Misclassification costs."""

import math
from typing import NamedTuple


class ErrorCosts(NamedTuple):
    """The costs of a false positive and of a false negative, in the unit of request prices."""

    fp_cost: float
    fn_cost: float

    @property
    def threshold_log_odds(self) -> float:
        """The log-odds above which linking a pair has the lower expected cost."""
        return math.log(self.fp_cost / self.fn_cost)
