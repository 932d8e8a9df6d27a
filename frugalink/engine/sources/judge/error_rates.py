"""Estimate a judge's error rates from its verdicts on pairs whose match probabilities are known without them."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from frugalink.log_odds import Floats, to_probability

PRIOR_USELESS_PROBABILITY = 0.15
PRIOR_MEAN_ERROR_RATE = 0.12
MIN_ERROR_RATE = 0.02
MAX_ERROR_RATE_SUM = 0.7  # A judge whose two rates add up to more is modelled as useless.
MIN_PROBABILITY = 0.02  # No model is trusted to be more certain than this about a pair.
WEIGHT_DISCOUNT = 0.85  # A judge errs more on the hard pairs that matter than on controls.
GRID_STEP = 0.03
# Scores without labels can be far off, most of all for the pairs that were selected for being uncertain.
CALIBRATION_SLOPES, CALIBRATION_INTERCEPTS = (0.15, 0.4, 0.8, 1.5), (-3, -2, -1, -0.5, 0, 0.5, 1, 2, 3)
MAX_LOG_ODDS = 4
UNCLEAR_PAIR_WEIGHT = 0.3  # Their truth is predicted by a model that is misspecified, so they count less than controls.


@dataclass(frozen=True)
class ErrorRates:
    """Posterior means, given that the judge is informative.

    Attributes:
        false_positive_rate: The probability of the verdict "same" for a non-match.
        false_negative_rate: The probability of the verdict "different" for a match.
        reliability: The probability that the judge is informative: that its verdicts depend on the truth.
    """

    false_positive_rate: float
    false_negative_rate: float
    reliability: float

    @classmethod
    def from_verdicts(cls, verdicts: Floats, log_odds: Floats) -> ErrorRates:
        """Integrate over a grid of both rates, and over the miscalibration of `log_odds`.

        Args:
            verdicts: The judge's match probabilities.
            log_odds: Those of the same pairs without their own verdicts. They are infinite for control pairs.

        Returns:
            The estimates. Without verdicts they are the prior's.
        """
        fp_rates, fn_rates, log_prior, informative_count = _build_rate_grid()
        # Pairs are binned, so that the time does not grow with their number.
        log_odds = np.where(np.isinf(log_odds), log_odds, log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS).round())
        bins, counts = np.unique(np.column_stack([log_odds, verdicts.round(1)]), axis=0, return_counts=True)
        counts = counts * np.where(np.isinf(bins[:, 0]), 1, UNCLEAR_PAIR_WEIGHT)
        log_likelihoods = []
        for slope, intercept in product(CALIBRATION_SLOPES, CALIBRATION_INTERCEPTS):
            probability = to_probability(slope * bins[:, :1] + intercept).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            same_rates = probability * (1 - fn_rates) + (1 - probability) * fp_rates
            log_likelihoods.append(counts @ np.log(bins[:, 1:] * same_rates + (1 - bins[:, 1:]) * (1 - same_rates)))
        log_posterior = log_prior + np.logaddexp.reduce(log_likelihoods)
        log_informative = np.logaddexp.reduce(log_posterior[:informative_count])
        weights = np.exp(log_posterior[:informative_count] - log_informative)
        reliability = np.exp(log_informative - np.logaddexp.reduce(log_posterior))
        fp_rate, fn_rate = (float(weights @ rates[:informative_count]) for rates in (fp_rates, fn_rates))
        return cls(fp_rate, fn_rate, float(reliability))

    def compute_weights(self, verdicts: Floats) -> Floats:
        """Return each verdict's discounted log likelihood ratio: zero for "unsure" or a probably useless judge."""
        fp_rate, fn_rate = self.false_positive_rate, self.false_negative_rate
        match_likelihood = verdicts * (1 - fn_rate) + (1 - verdicts) * fn_rate
        non_match_likelihood = verdicts * fp_rate + (1 - verdicts) * (1 - fp_rate)
        return WEIGHT_DISCOUNT * np.log(match_likelihood / non_match_likelihood) * max(2 * self.reliability - 1, 0)

    def format_summary(self) -> str:
        """Return the estimates as an explanation shows them."""
        if self.reliability <= 0.5:
            return "The verdict is not used, because this judge contradicts clear pairs too often."
        return (
            f'This judge is estimated to say "same" for {self.false_positive_rate:.0%} of non-matches '
            f'and "different" for {self.false_negative_rate:.0%} of matches.'
        )


@cache
def _build_rate_grid() -> tuple[Floats, Floats, Floats, int]:
    """Return false positive rates, false negative rates their log prior, and the number of informative rows."""
    rates = np.arange(MIN_ERROR_RATE, 1, GRID_STEP)
    fp_rates, fn_rates = np.array([pair for pair in product(rates, rates) if sum(pair) <= MAX_ERROR_RATE_SUM]).T
    informative_prior = np.exp(-(fp_rates + fn_rates) / PRIOR_MEAN_ERROR_RATE)
    informative_prior *= (1 - PRIOR_USELESS_PROBABILITY) / informative_prior.sum()
    # A useless judge says "same" at one rate for both classes. That of a constant judge is at either end.
    useless_prior = (rates * (1 - rates)) ** -0.5
    useless_prior *= PRIOR_USELESS_PROBABILITY / useless_prior.sum()
    log_prior = np.log(np.r_[informative_prior, useless_prior])
    return np.r_[fp_rates, rates], np.r_[fn_rates, 1 - rates], log_prior, len(fp_rates)
