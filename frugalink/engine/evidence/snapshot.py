"""The evidence of a run, detached from its scheduler and store."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.connectors.base import Hit
from frugalink.engine.evidence.acquisition_state import AcquisitionState
from frugalink.engine.evidence.evidence_set import EvidenceRequest
from frugalink.engine.evidence.source import Mask
from frugalink.engine.evidence.value_of_information import ProbabilityChanges
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.summary import Spending
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs
lazy from frugalink.engine.inference.blame import Blame


class SourceUsage(NamedTuple):
    source: str  # The name of a request type.
    request_count: int
    cost: float
    observed_change: float  # The sum of the absolute changes in match probability.
    expected_change: float


@dataclass(frozen=True, eq=False)
class EvidenceSnapshot:
    state: AcquisitionState
    spending: Spending
    error_curve: list[tuple[float, float]]  # (spent, expected errors) after each round.
    changes: ProbabilityChanges
    failed_requests: frozenset[EvidenceRequest]  # Also cache misses in a replay, and requests over budget.
    failed_record_mask: Mask
    account: str  # The ledger account that the job is charged to.

    @property
    def scores(self) -> PairScores:
        return self.state.posterior.scores

    @property
    def missed_match_probability(self) -> Floats:
        return self.state.posterior.missed_match_probability

    @property
    def source_usage(self) -> list[SourceUsage]:
        prices, totals = defaultdict(list), defaultdict[str, Floats](lambda: np.zeros(2))
        for request, response in self.state.evidence.responses.items():
            cost = self.state.sources.sources_by_type[request.type_name].get_cost(response)
            prices[request.type_name].append(self.state.sources.get_price(request) if cost is None else cost)
        for action_name, (expected_change, observed_change) in self.changes.items():
            totals[action_name.rpartition(":")[0]] += observed_change, expected_change
        return [SourceUsage(name, len(cost), sum(cost, 0.0), *totals[name].tolist()) for name, cost in prices.items()]

    def update_posterior(self, problem: LinkageProblem) -> EvidenceSnapshot:
        """Return the snapshot of the same evidence under `problem.answers`."""
        return replace(self, state=self.state.update_posterior(problem))

    def get_pair_states(self) -> NDArray[np.str_]:
        """Return the `evidence` column for `scores.pairs`. A failure is never reported as "nothing found"."""
        scores, failed_mask = self.state.posterior.evidence_scores, self.failed_record_mask
        has_failed = failed_mask[scores.pairs.left] | failed_mask[scores.pairs.right]
        conditions = [scores.found_masks > 0, has_failed, scores.acquired_masks > 0]
        return np.select(conditions, ["found", "failed", "nothing found"], "not bought")

    def get_snippets(self, left_index: int, right_index: int) -> list[Hit]:
        sources, evidence = self.state.sources.sources, self.state.evidence
        return [*source.get_snippets(evidence, (left_index, right_index)) for source in sources]

    def compute_blame(self, pairs: Pairs) -> Blame:
        return self.state.posterior.evidence_scores.compute_blame(pairs, self.state.model.evidence_classifier)

    def forecast_error_curve(self) -> list[tuple[float, float]]:
        """Return (additional cost, expected errors) for several larger budgets."""
        state = self.state
        scale = max(self.spending.spent, 20 * max(provider.price for provider in state.sources.providers.values()))
        batches = (state.plan_batch(factor * scale, self.changes, self.failed_requests) for factor in (0.25, 0.5, 1, 2))
        return list({batch.cost: state.forecast_errors(batch) for batch in batches if batch.requests}.items())
