"""Cardinality constraints: the candidates of a record compete, to the degree that records have a single match.

Belief propagation runs over all sets of links, each weighted by the product of the odds of its pairs. The empty
set is included, so a record may have no match.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from frugalink.jit import kernel
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Indices, Pairs

# "many-to-one": a left record has at most one match, and a right record may have many.
Cardinality = Literal["one-to-one", "many-to-one", "one-to-many", "many-to-many"]

ITERATION_COUNT = 25
# With more pairs, belief propagation ends once no message changes by more than the fraction TOLERANCE.
MAX_EXACT_PAIR_COUNT, TOLERANCE = 100_000, 1e-3
LOWER_BOUNDS = np.array([0.25, -np.inf, 0, 0])  # Of scale, shift and the two extra-match penalties.
MAX_LOG_ODDS = 20.0  # Bounds a model's log-odds, so that sums of odds keep their precision.
MUST_LINK_LOG_ODDS = 33.0  # A review label outweighs any model score.


def infer_cardinality(matches: Pairs) -> Cardinality:
    """Return the strictest cardinality that `matches` satisfy."""
    is_left_unique, is_right_unique = (len(np.unique(side)) == len(side) for side in (matches.left, matches.right))
    if is_left_unique:
        return "one-to-one" if is_right_unique else "many-to-one"
    return "one-to-many" if is_right_unique else "many-to-many"


def get_constrained_sides(cardinality: Cardinality) -> tuple[bool, bool]:
    """Return whether a left record, and whether a right record, has at most one match."""
    return cardinality.endswith("one"), cardinality.startswith("one")


@dataclass(frozen=True)
class CardinalityModel:
    """A pair enters belief propagation with the log-odds `scale * log_odds + shift`.

    Where `cardinality` allows a record more than one match, the extra-match penalty of its side is subtracted from
    the log-odds of each additional match. Datasets that are almost one-to-one then still benefit from the constraint.
    """

    cardinality: Cardinality
    scale: float = 1.0
    shift: float = 0.0
    left_extra_match_penalty: float = 0.0
    right_extra_match_penalty: float = 0.0
    merge_exact_duplicates: bool = False  # If True, exact duplicates share their links and do not compete.

    @property
    def extra_match_factors(self) -> tuple[float, float]:
        """For each side, the factor on the odds of an additional match."""
        is_left_constrained, is_right_constrained = get_constrained_sides(self.cardinality)
        return (
            0.0 if is_left_constrained else float(np.exp(-self.left_extra_match_penalty)),
            0.0 if is_right_constrained else float(np.exp(-self.right_extra_match_penalty)),
        )

    def apply_cardinality(self, pairs: Pairs, log_odds: Floats, evidence_log_odds: Floats | float = 0.0) -> Floats:
        """Return the posterior log-odds of `pairs`. Infinite `log_odds` are review labels and stay unchanged."""
        input_log_odds = self.scale * log_odds + self.shift + evidence_log_odds
        if self.extra_match_factors == (1, 1) or not len(pairs):
            return input_log_odds
        # Saturate smoothly, since clipping would tie two competing candidates that both have high log-odds.
        knee = MAX_LOG_ODDS / 2
        bounded = np.where(input_log_odds > knee, knee * (1 + np.tanh(input_log_odds / knee - 1)), input_log_odds)
        odds = np.exp(np.where(log_odds == np.inf, MUST_LINK_LOG_ODDS, bounded))
        posterior = bounded + np.log(_propagate_messages(pairs.left, pairs.right, odds, *self.extra_match_factors))
        return np.where(np.isinf(log_odds), log_odds, posterior)

    @classmethod
    def fit(cls, pairs: Pairs, log_odds: Floats, ground_truth: NDArray[np.int8], cardinality: Cardinality) -> Self:
        """Calibrate on held-out `log_odds`. `ground_truth` is 1 for a match, 0 for a non-match and -1 if unknown.

        A classifier's odds already account for competing candidates on average, so they are too low as weights.
        """
        if not (ground_truth == 1).any():
            return cls(cardinality)
        is_relevant = (log_odds > -12) | (ground_truth == 1)
        pairs, labels = pairs[is_relevant], ground_truth[is_relevant]
        log_odds, is_labelled, matches = np.clip(log_odds[is_relevant], -40, 40), labels >= 0, pairs[labels == 1]
        extra_match_counts = np.array([len(side) - len(np.unique(side)) for side in (matches.left, matches.right)])
        is_free = np.array([True, True, *np.logical_not(get_constrained_sides(cardinality))])
        # The L2 penalty prevents divergence if the labels are few or perfectly separable.
        prior_mean = is_free * np.array([1.0, 0.0, *np.log((len(matches) + 1) / (extra_match_counts + 0.5))])
        l2_penalty = np.array([8.0, 0.5, 0.3, 0.3])

        def compute_posterior(params: Floats) -> Floats:
            return cls(cardinality, *params).apply_cardinality(pairs, log_odds)[is_labelled]

        def compute_loss(params: Floats) -> float:
            negative_margin = np.where(labels[is_labelled] == 1, -1, 1) * compute_posterior(params)
            return float(np.logaddexp(0, negative_margin).sum() + l2_penalty @ (params - prior_mean) ** 2 / 2)

        params, best_loss = prior_mean, compute_loss(prior_mean)
        for _ in range(12):  # Gauss-Newton with a backtracking line search.
            posterior, jacobian = compute_posterior(params), np.zeros((4, np.count_nonzero(is_labelled)))
            deltas = 0.01 * np.eye(4)[is_free]
            jacobian[is_free] = [(compute_posterior(params + delta) - posterior) / 0.01 for delta in deltas]
            probability = to_probability(posterior)
            gradient = jacobian @ (probability - labels[is_labelled]) + l2_penalty * (params - prior_mean)
            is_bound_active = (params <= LOWER_BOUNDS) & (gradient > 0)
            jacobian[is_bound_active] = gradient[is_bound_active] = 0
            hessian = (jacobian * probability * (1 - probability)) @ jacobian.T + np.diag(l2_penalty)
            step = np.linalg.solve(hessian, gradient)
            for halving_count in range(4):
                trial_params = np.maximum(params - step / 2**halving_count, LOWER_BOUNDS)
                if (loss := compute_loss(trial_params)) < best_loss - 0.01:
                    params, best_loss = trial_params, loss
                    break
            else:
                break
        return cls(cardinality, *params.round(4).tolist())


@kernel
def _propagate_messages(left: Indices, right: Indices, odds: Floats, left_factor: float, right_factor: float) -> Floats:
    """Return the factor on each pair's odds from the competing candidates of both its records."""
    left_messages, right_messages = np.ones(len(odds)), np.ones(len(odds))
    for _ in range(ITERATION_COUNT if max(left_factor, right_factor) < 1 else 1):
        _update_messages(left, odds, right_messages, left_factor, left_messages)
        if not _update_messages(right, odds, left_messages, right_factor, right_messages):
            break
    return left_messages * right_messages


@kernel
def _update_messages(records: Indices, odds: Floats, incoming: Floats, extra_factor: float, outgoing: Floats) -> bool:
    """Return whether any of `outgoing` has changed."""
    has_changed, tolerance = False, TOLERANCE * (len(odds) > MAX_EXACT_PAIR_COUNT)
    total_odds = np.zeros(records.max() + 1)
    for pair in range(len(odds)):
        total_odds[records[pair]] += odds[pair] * incoming[pair]
    for pair in range(len(odds)):
        competing_odds = max(total_odds[records[pair]] - odds[pair] * incoming[pair], 0.0)
        message = (1 + extra_factor * competing_odds) / (1 + competing_odds)
        has_changed |= abs(message - outgoing[pair]) > tolerance * message
        outgoing[pair] = message
    return has_changed
