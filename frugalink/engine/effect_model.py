"""The distribution of the log-odds shifts that acquisition actions cause, and the value that follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frugalink.engine.costs import ErrorCosts
from frugalink.log_odds import Floats, to_probability

QUANTILES = (np.arange(16) + 0.5) / 16


class ShiftDistribution(NamedTuple):
    """QUANTILES of the shift in log-odds, for matches and for the non-matches that resemble them."""

    match_shifts: Floats
    non_match_shifts: Floats
    discovery_rate: float  # The fraction of matches missed by blocking that are found and linked.

    @classmethod
    def from_confirmation_rate(cls, rate: float) -> ShiftDistribution:
        """Model an action that confirms the fraction `rate` of matches, and is weak evidence against other pairs."""
        negative_weight = np.log(1 - rate)
        match_shifts = np.where(1 - rate < QUANTILES, 7.0, negative_weight)
        return cls(match_shifts, np.full(len(QUANTILES), negative_weight), rate / 2)

    def compute_cost_reduction(self, log_odds: Floats, costs: ErrorCosts) -> Floats:
        """Return the expected reduction in each pair's misclassification cost.

        A calibrated shift `s` is a log likelihood ratio, so it is `exp(-s)` times as frequent among non-matches as
        among matches. The shifts of one class are therefore sufficient: the class that would change the decision.
        """
        probability, margin = to_probability(log_odds), log_odds - costs.threshold_log_odds
        is_unlinked, values = margin <= 0, np.zeros(len(margin))
        for rows, sign, shifts, expected_cost in (
            (np.flatnonzero(is_unlinked), 1, self.match_shifts, probability * costs.fn_cost),
            (np.flatnonzero(~is_unlinked), -1, self.non_match_shifts, (1 - probability) * costs.fp_cost),
        ):
            shifts, counts = np.unique(shifts[sign * shifts > 0], return_counts=True)  # No other changes a decision.
            gains = -np.expm1(-np.maximum(sign * (margin[rows] + shifts[:, None]), 0))
            values[rows] = expected_cost[rows] * (counts[:, None] * gains).sum(axis=0) / len(self.match_shifts)
        return values

    def compute_expected_change(self, log_odds: Floats) -> Floats:
        """Return the expected absolute change in each pair's match probability."""
        probability = to_probability(log_odds)
        match_change, non_match_change = (
            np.abs(to_probability(log_odds[:, None] + shifts) - probability[:, None]).mean(axis=1)
            for shifts in (self.match_shifts, self.non_match_shifts)
        )
        return probability * match_change + (1 - probability) * non_match_change


# Keyed by the names of the actions that a pair already has, and the names of those that are added.
type Effects = Mapping[tuple[frozenset[str], frozenset[str]], ShiftDistribution]


@dataclass(frozen=True, eq=False)
class EffectModel:
    effects: Effects
    source_parameters: Mapping[str, float]  # From `EvidenceSource.fit_parameters`.

    def get_effects(self, action_names: Sequence[str], acquired_mask: int) -> dict[int, ShiftDistribution]:
        """Return the effects by mask of added actions. An unseen `acquired_mask` uses its largest known subset."""
        bits = {name: 1 << index for index, name in enumerate(action_names)}
        acquired = {name for name in action_names if bits[name] & acquired_mask}
        return {
            sum(bits[name] for name in added): effect
            for (required, added), effect in sorted(self.effects.items(), key=lambda item: len(item[0][0]))
            if required <= acquired and added <= bits.keys() - acquired
        }

    def to_json(self) -> dict[str, Any]:
        effects = [
            {
                "had": sorted(acquired),
                "added": sorted(added),
                "of_matches": effect.match_shifts.tolist(),
                "of_others": effect.non_match_shifts.tolist(),
                "discovery": effect.discovery_rate,
            }
            for (acquired, added), effect in self.effects.items()
        ]
        return {"effects": effects, "places": dict(self.source_parameters)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> EffectModel:
        effects = {
            (frozenset(entry["had"]), frozenset(entry["added"])): ShiftDistribution(
                np.array(entry["of_matches"], float), np.array(entry["of_others"], float), float(entry["discovery"])
            )
            for entry in data["effects"]
        }
        return cls(effects, {name: float(value) for name, value in data["places"].items()})
