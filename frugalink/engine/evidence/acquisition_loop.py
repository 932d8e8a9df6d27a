"""Plan a batch, acquire it and update the posterior, until the budget ends or no request is worth its price."""

import asyncio
from collections.abc import Callable, Collection
from itertools import islice

from frugalink.engine.evidence.acquisition_state import AcquisitionState
from frugalink.engine.evidence.batch_planner import Batch
from frugalink.engine.evidence.evidence_set import EvidenceRequest
from frugalink.engine.evidence.executor import RequestExecutor
from frugalink.engine.evidence.journal import Journal, Round
from frugalink.engine.summary import StopReason

# In requests. Rounds start small, so that a wrong option wastes little. They grow with their index and not with
# the budget, so that a run with a larger budget extends the run with a smaller one.
MIN_ROUND_SIZE, MIN_SIZE_ROUND_COUNT, GROWTH_FACTOR, MAX_ROUND_SIZE = 8, 4, 1.25, 1000
# Each round scores all pairs again. So that this work stays proportional to the requests, the rounds of a large job
# grow faster, until they have one request for so many candidate pairs.
FAST_GROWTH_FACTOR, PAIRS_PER_REQUEST = 6.0, 10_000


def compute_round_size(round_count: int, pair_count: int) -> float:
    """Return the number of requests in the round that follows `round_count` others, the first of which sent none."""
    exponent = min(round_count, 50)
    amortized_size = min(MIN_ROUND_SIZE * FAST_GROWTH_FACTOR ** (exponent - 1), pair_count / PAIRS_PER_REQUEST)
    size = MIN_ROUND_SIZE * GROWTH_FACTOR ** max(exponent - MIN_SIZE_ROUND_COUNT, 0)
    return min(max(size, amortized_size), MAX_ROUND_SIZE)


class AcquisitionLoop:
    """`state` must already hold the stored responses of the rounds in `journal`."""

    def __init__(self, state: AcquisitionState, executor: RequestExecutor, journal: Journal) -> None:
        self.state, self.executor, self.journal = state, executor, journal
        self._scheduler, self._evidence = executor.scheduler, state.evidence
        self._providers = state.sources.writable_providers
        self._journal_requests = [*round_.requests for round_ in journal.rounds]

    def count_missing_responses(self) -> int:
        """Count the responses of earlier runs that were deleted from the store and not acquired again."""
        return sum(request not in self._evidence.responses for request in self._journal_requests)

    def is_finished(self, budget: float) -> bool:
        finished_budget = self.journal.finished_budget
        return finished_budget is not None and finished_budget >= budget and not self.count_missing_responses()

    def plan_batch(self, budget: float, unavailable_names: Collection[str] = ()) -> Batch:
        return self.state.plan_batch(budget, self.journal.sum_changes(), self.executor.failures, unavailable_names)

    def plan_round(self, unavailable_names: Collection[str] = ()) -> Batch:
        # A replay is not charged, but it should count cache misses only as far as the budget would reach.
        cache_miss_cost = sum(map(self.state.sources.get_price, self.executor.list_failed_requests("cache_miss")))
        remaining_budget = max(self._scheduler.remaining_budget - cache_miss_cost, 0)
        prices = [provider.price for name, provider in self._providers.items() if name not in unavailable_names]
        size = compute_round_size(len(self.journal.rounds), len(self.state.problem.candidates))
        if remaining_budget < min(prices, default=0.0) * (1 - 1e-6):
            return Batch([], 0.0, 0.0, 0.0)
        min_price = min(filter(None, prices), default=0.0)
        batch = self.plan_batch(min(remaining_budget, max(size * min_price, 2 * sum(prices))), unavailable_names)
        return batch.limit_round_size(self.state.sources)

    async def load_cached_evidence(self) -> None:
        """Add, at no cost, the stored responses of an unfinished round and of other jobs."""
        planned_requests, response_count = self.journal.planned_requests, len(self._evidence.responses)
        if not self.journal.rounds:
            self.journal.end_round(Round([], {}, 0.0, await asyncio.to_thread(lambda: self.state.expected_errors)))
        self.executor.load_stored_responses(self._evidence, planned_requests)
        if len(self._evidence.responses) > response_count:
            await asyncio.to_thread(self._end_round, response_count)

    async def run(self, on_round: Callable[[], None]) -> StopReason:
        executor, journal = self.executor, self.journal
        if self.is_finished(self._scheduler.budget):
            return await self.find_stop_reason()
        if journal.planned_requests and not await self._execute_round(self._filter_planned(journal.planned_requests)):
            return await self._handle_interruption()
        await self.load_cached_evidence()
        while True:
            on_round()
            if self._scheduler.is_stopped:
                return "stopped"
            unavailable_names = executor.get_unavailable_names()
            batch = await asyncio.to_thread(self.plan_round, unavailable_names)
            if batch.requests:
                journal.begin_round(batch.requests)
                can_continue = await self._execute_round(batch.requests, batch.benefit / len(batch.requests))
            elif unavailable_names and (await asyncio.to_thread(self.plan_round)).requests:
                can_continue = await executor.wait_for_provider()
            else:
                break
            if not can_continue:
                return await self._handle_interruption()
        if all(outcome.status == "over_budget" for outcome in executor.failures.values()):
            journal.finish_job(self._scheduler.budget)
        return await self.find_stop_reason()

    async def find_stop_reason(self, is_finished: bool = True) -> StopReason:
        """Return "settled" if no further request is worth its price, and otherwise why none is being made."""
        min_round_cost = 2 * sum(provider.price for provider in self._providers.values())
        is_exhausted = self._scheduler.remaining_budget < min_round_cost
        if (is_exhausted or not is_finished) and (await asyncio.to_thread(self.plan_batch, min_round_cost)).requests:
            return "budget" if is_exhausted else "stopped"
        return "settled"

    def _filter_planned(self, requests: list[EvidenceRequest]) -> list[EvidenceRequest]:
        """Since the round was planned, a provider may have become read-only, or a request's records been labelled."""
        requests = [request for request in requests if request.provider_name in self._providers]
        if (answers := self.state.problem.answers) is None:
            return requests
        answered_indices = {*answers.pairs.left.tolist(), *answers.pairs.right.tolist()}
        return [request for request in requests if not answered_indices.issuperset(request.record_indices)]

    async def _execute_round(self, requests: list[EvidenceRequest], benefit_per_request: float = 0.0) -> bool:
        response_count = len(self._evidence.responses)
        if is_complete := await self.executor.execute_requests(self._evidence, requests, benefit_per_request):
            await asyncio.to_thread(self._end_round, response_count)
        return is_complete

    def _end_round(self, previous_response_count: int) -> None:
        before, self.state = self.state.posterior, self.state.update_posterior()
        requests = list(islice(self._evidence.responses, previous_response_count, None))
        changes = self.state.estimator.measure_changes(before, self.state.posterior)
        self.journal.end_round(Round(requests, changes, self._scheduler.spent, self.state.expected_errors))

    async def _handle_interruption(self) -> StopReason:
        """The round stays open in the journal, but its responses so far count in the results."""
        self.state = await asyncio.to_thread(self.state.update_posterior)
        return self.executor.interruption_reason
