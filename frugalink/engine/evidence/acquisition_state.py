"""A job's evidence and posterior, and what can be planned from them without a scheduler or a store."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from frugalink.engine.decision.resolver import create_resolver
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.value_of_information import ProbabilityChanges, ValueEstimator
from frugalink.engine.inference.problem import LinkageProblem
lazy from frugalink.engine.evidence.batch_planner import Batch, BatchPlanner
lazy from frugalink.engine.evidence.benefit_tables import BenefitTables, BenefitTerm
lazy from frugalink.engine.evidence.contexts import PlanningContext
lazy from frugalink.engine.evidence.posterior import Posterior

MAX_BUDGET = 1e9  # Replaces an infinite budget in the planner.


class AcquisitionState:
    """`posterior` is that of `evidence` at construction. `covered_record_counts` is as in `JobContext`."""

    def __init__(
        self,
        problem: LinkageProblem,
        estimator: ValueEstimator,
        evidence: EvidenceSet,
        covered_record_counts: tuple[int, int] = (0, 0),
    ) -> None:
        self._initial_problem, self.estimator, self.evidence = problem, estimator, evidence
        self.model, self.costs, self.sources = estimator.model, estimator.costs, estimator.sources
        self.covered_record_counts = covered_record_counts
        self.posterior = Posterior.from_evidence(problem, self.model, self.sources, evidence)
        self.problem = self.posterior.evidence_scores.problem

    def update_posterior(
        self, problem: LinkageProblem | None = None, evidence: EvidenceSet | None = None
    ) -> AcquisitionState:
        """Return the state of `evidence` under the answers of `problem`. Both default to the current ones."""
        initial_problem, evidence = self._initial_problem, evidence or self.evidence
        problem = initial_problem.with_answers(problem.answers) if problem else initial_problem
        return AcquisitionState(problem, self.estimator, evidence, self.covered_record_counts)

    @cached_property
    def expected_errors(self) -> float:
        resolver = create_resolver(self.problem, self.posterior.scores, self.costs.threshold_log_odds)
        return resolver.compute_expected_errors(self.posterior.missed_match_probability)

    @cached_property
    def _source_terms(self) -> list[BenefitTerm]:
        """The benefits that sources estimate themselves."""
        sources, reliabilities = self.sources, self.posterior.evidence_scores.reliabilities
        trained_sources, terms = self.estimator.trained_sources, []
        context = PlanningContext(self.problem, self.posterior.scores, self.costs, reliabilities, trained_sources)
        prices = {source: min(p.price for p in source.providers) for source in sources.sources if source.providers}
        for source, price in prices.items():
            for action_name, indices, values, is_additive in source.estimate_benefits(self.evidence, context):
                if is_additive and price > min(prices.values()):
                    # What a request teaches is valued by the errors that remain, which a cheaper source may remove.
                    values = context.control_value * np.tanh(values / context.control_value)
                bit = sources.action_names.index(action_name)
                terms.append(BenefitTerm(1 << bit, sources.actions[bit].scope == "pair", indices, values, is_additive))
        return terms

    def forecast_errors(self, batch: Batch) -> float:
        """Return the expected number of errors after `batch` is acquired."""
        return max(self.expected_errors - batch.cost_reduction / (sum(self.costs) / 2), 0.0)

    def plan_batch(
        self,
        budget: float,
        changes: ProbabilityChanges,
        failed_requests: Collection[EvidenceRequest],
        unavailable_names: Collection[str] = (),
    ) -> Batch:
        unavailable_names, datasets = {*unavailable_names, *self.sources.read_only_names}, self.problem.datasets
        terms = [*self.estimator.list_benefit_terms(self.posterior, changes), *self._source_terms]
        benefits = BenefitTables.from_terms(terms, self.posterior.scores.pairs, self.sources, unavailable_names)
        if any(self.covered_record_counts):
            first_indices = np.add(self.covered_record_counts, [0, datasets.right_offset])[datasets.table_indices]
            is_new = np.append(np.arange(len(datasets)) >= first_indices, False)  # Index -1 is no record.
            is_needed = is_new[benefits.left] | is_new[benefits.right]
            benefits = replace(benefits, tables=benefits.tables * is_needed[:, None])
        planner = BatchPlanner(self.sources, self.evidence, benefits, failed_requests, unavailable_names)
        batch = planner.plan_batch(min(budget, MAX_BUDGET))
        if not batch.requests and (names := planner.list_replaceable_providers()):  # The next best may have more.
            return self.plan_batch(budget, changes, failed_requests, unavailable_names | names)
        return batch
