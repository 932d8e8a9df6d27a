"""Weight a resource's numbers without labels, although neither their scale nor their direction is known.

They are projected onto the direction that best predicts the fields' match probabilities, and cut into agreement
levels. EM then estimates each level's m and u probabilities.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.effect_model import QUANTILES, Effects, ShiftDistribution
from frugalink.engine.evidence.contexts import ActionBenefits, PlanningContext, SourceEstimate
from frugalink.engine.evidence.source import Mask, RequestType
from frugalink.log_odds import Floats, to_probability

LEVEL_COUNT, ITERATION_COUNT, PSEUDO_COUNT = 5, 15, 0.5
MIN_PROBABILITY = 1e-3  # Less likely pairs are unlike those that the weights decide, so only a few are fitted.
FIELD_ERROR_RATE = 0.02  # Even a confident field score is wrong this often.
# A resource is dropped when its m and u distributions are confidently closer than this, in total variation.
MIN_SEPARATION = 0.4
CONTROL_COUNT = 8  # Of confident matches, and of confident non-matches, which show what the numbers mean.


def create_effects(request_type: RequestType) -> Effects:
    """A pair has the resource's attributes once it has every action of `request_type`."""
    shifts = np.where(QUANTILES > 0.2, 4.0, -1.0)
    effect = ShiftDistribution(shifts, -shifts, 0.0)
    actions = frozenset(f"{request_type.name}:{scope}" for scope in request_type.scopes)
    return {(acquired, actions - acquired): effect for name in actions for acquired in (frozenset(), actions - {name})}


def estimate_weights(values: Floats, probability: Floats) -> SourceEstimate:
    """Return the weight of each row of `values`, a matrix with NaN, given the rows' match `probability` without it."""
    is_fitted = probability > MIN_PROBABILITY
    is_fitted[np.argsort(-probability, kind="stable")[: np.count_nonzero(is_fitted) + 2 * CONTROL_COUNT]] = True
    if np.count_nonzero(is_fitted) < 2:
        return SourceEstimate(np.zeros(len(values)))
    prior = FIELD_ERROR_RATE + (1 - 2 * FIELD_ERROR_RATE) * probability[is_fitted]
    all_levels = _assign_levels(values, is_fitted, prior)
    levels, posterior, level_count = all_levels[is_fitted], prior, all_levels.max() + 1
    marginal = (np.bincount(levels, None, level_count) + PSEUDO_COUNT) / (len(levels) + PSEUDO_COUNT * level_count)
    for _ in range(ITERATION_COUNT):
        m, u = (
            np.bincount(levels, counts, level_count) + 2 * PSEUDO_COUNT * marginal
            for counts in (posterior, 1 - posterior)
        )
        m, u = m / m.sum(), u / u.sum()
        likelihood = prior * m[levels] + (1 - prior) * u[levels]
        posterior = prior * m[levels] / likelihood
    # Akaike's penalty: noise alone gains about half a unit of log-likelihood for each free parameter.
    # One more unit allows for the test being repeated after every round.
    gain = np.log(likelihood / marginal[levels]).sum() - (level_count + values.shape[1])
    standard_error = 1 / np.sqrt(((prior - prior.mean()) ** 2).sum() * 4 + 1)
    shrinkage = to_probability(2 * gain)
    is_separated = shrinkage * np.abs(m - u).sum() / 2 + 1.5 * standard_error > MIN_SEPARATION or gain > 0
    return SourceEstimate(np.log(m / u)[all_levels] * shrinkage, float(is_separated))


def select_controls(context: PlanningContext, request_type: RequestType, is_acquired: Mask) -> Iterator[ActionBenefits]:
    """Yield benefits for the least extreme of the confident pairs. `is_acquired` is by scored pair."""
    pairs, probability = context.scores.pairs, context.field_probability
    if not context.scores.count_uncertain_pairs():
        return
    selected = []
    for is_control in (probability > 0.9, probability < 0.1):
        indices = np.flatnonzero(is_control & ~is_acquired)
        count = max(CONTROL_COUNT - int(np.count_nonzero(is_control & is_acquired)), 0)
        selected.append(indices[np.argsort(abs(abs(probability[indices] - 0.5) - 0.49), kind="stable")[:count]])
    indices = np.concatenate(selected)
    for scope in request_type.scopes:
        targets = indices if scope == "pair" else np.unique(getattr(pairs, scope)[indices])
        # In deduplication every record counts as a left record.
        side = "left" if scope == "right" and context.problem.datasets.is_deduplication else scope
        yield ActionBenefits(f"{request_type.name}:{side}", targets, np.full(len(targets), context.control_value))


def _assign_levels(values: Floats, is_fitted: Mask, probability: Floats) -> NDArray[np.intp]:
    is_missing = np.isnan(values)
    means = np.where(is_missing, 0, values).sum(axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    centred = np.where(is_missing, 0, values - means)
    scaled = centred / np.maximum(centred[is_fitted].std(axis=0), 1e-9)
    sample = scaled[is_fitted] - scaled[is_fitted].mean(axis=0)
    covariance = sample.T @ sample + 0.2 * len(sample) * np.eye(values.shape[1])
    scores = (scaled @ np.linalg.solve(covariance, sample.T @ probability)).round(9)
    if len(bounds := np.unique(scores[is_fitted])) > LEVEL_COUNT:
        fractions = np.arange(1, LEVEL_COUNT + 1) / LEVEL_COUNT
        weights = probability / probability.sum() + (1 - probability) / (1 - probability).sum()
        bounds = np.unique(np.quantile(scores[is_fitted], fractions, weights=weights, method="inverted_cdf"))
    return np.searchsorted(bounds[:-1], scores)
