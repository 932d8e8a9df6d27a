"""The arguments and results of the methods with which a source estimates its own weights and benefits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.costs import ErrorCosts
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs


@dataclass(frozen=True, eq=False)
class ScoringContext:
    """All scored pairs, before one source's weights are added."""

    problem: LinkageProblem
    pairs: Pairs
    field_log_odds: Floats
    evidence_log_odds: Floats  # From the sources that precede this one.
    is_trained: bool  # The evidence classifier has this source's attributes, or is being fitted to them.
    observed_indices: NDArray[np.intp]  # Into `pairs`: the rows of `columns`.
    columns: Mapping[str, Floats]  # This source's `Observations.columns`.

    @cached_property
    def input_log_odds(self) -> Floats:
        """The log-odds to which a weight is added, before review labels and cardinality constraints."""
        model = self.problem.cardinality_model
        return model.scale * self.field_log_odds + model.shift + self.evidence_log_odds

    @cached_property
    def input_probability(self) -> Floats:
        """The posterior match probability of each pair without this source."""
        return self.compute_probability()

    def compute_probability(self, weights: Floats | float = 0.0) -> Floats:
        """Return the posterior match probability of each pair if `weights` are added."""
        evidence_log_odds = self.evidence_log_odds + weights
        return self.problem.compute_posterior(self.pairs, self.field_log_odds, evidence_log_odds).probability


class SourceEstimate(NamedTuple):
    weights: Floats  # For each pair of the `ScoringContext`.
    reliability: float = 1.0  # The probability that the source is informative. It scales the source's effects.
    # Lower bounds on those of an inferred `CardinalityModel`: evidence may show matches that the fields cannot.
    extra_match_factors: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class PlanningContext:
    problem: LinkageProblem
    scores: PairScores
    costs: ErrorCosts
    reliabilities: Mapping[str, float] = frozendict()  # Of the latest `SourceEstimate`, by source name.
    trained_sources: Collection[object] = ()  # Those whose attributes the evidence classifier has.

    @cached_property
    def field_probability(self) -> Floats:
        """The match probability of each scored pair without any evidence."""
        pairs, field_log_odds = self.scores.pairs, self.scores.field_log_odds
        return self.problem.compute_posterior(pairs, field_log_odds, np.zeros(len(pairs))).probability

    @property
    def control_value(self) -> float:
        """The benefit of a request whose answer is known, which calibrates a source: that of preventing one error."""
        return sum(self.costs) / 2


class ActionBenefits(NamedTuple):
    """The expected cost reduction of one action for each of some targets."""

    action_name: str
    indices: NDArray[np.integer]  # Distinct. Into `PlanningContext.scores.pairs` for scope "pair", else of records.
    values: Floats
    is_additive: bool = True  # Otherwise the action is a substitute for the others that benefit the same target.
