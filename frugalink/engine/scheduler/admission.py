"""Admission control: charge requests to the ledger as far as the budget, the quota and the rate limit allow."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from frugalink.cache import Store
from frugalink.cache.claims import RequestClaims
from frugalink.cache.ledger import LedgerPosition, round_amount
from frugalink.engine.scheduler.group_commit import GroupCommitter
from frugalink.engine.scheduler.quota_tracker import QuotaTracker
from frugalink.engine.scheduler.rate_limiter import ADMISSION_LEAD_SECONDS
from frugalink.engine.scheduler.requests import RequestOutcome, ScheduledRequest


class Admitted(NamedTuple):
    position: LedgerPosition  # Of the entry that charges the request.
    sequence_number: int  # Among all the provider's requests in the ledger.
    send_time: float  # The Unix time of its rate-limit slot among the requests of all jobs.


class RateLimited(NamedTuple):
    delay_seconds: float


class Claimed(Enum):
    BY_ANOTHER_JOB = auto()


type AdmissionResult = Admitted | RateLimited | Claimed | RequestOutcome


class AdmissionRequest(NamedTuple):
    request: ScheduledRequest
    budget: float
    slot_time: float  # The Unix time of its slot in this scheduler's rate limiter.
    ignores_claims: bool


class AdmissionController:
    """Admits one account's requests to one provider. Concurrent requests are batched into one ledger entry."""

    def __init__(
        self,
        store: Store,
        committer: GroupCommitter,
        quota_tracker: QuotaTracker,
        account: str,
        get_time: Callable[[], float],
    ) -> None:
        self._store, self._committer, self._quota_tracker = store, committer, quota_tracker
        self._account, self._get_time, self._provider_name = account, get_time, quota_tracker.provider.name
        self.claims = RequestClaims(store, self._provider_name)
        self._batch: list[AdmissionRequest] = []
        self._batch_results: asyncio.Future[list[AdmissionResult]] | None = None

    async def admit_request(self, request: AdmissionRequest) -> AdmissionResult:
        if self._batch_results is None or self._batch_results.done():
            batch = self._batch = []
            self._batch_results = self._committer.submit_operation(lambda: self._admit_batch(batch))
        index = len(self._batch)
        self._batch.append(request)
        return (await self._batch_results)[index]

    def _admit_batch(self, batch: list[AdmissionRequest]) -> list[AdmissionResult]:
        """Check and charge `batch`. Runs in one transaction, so two jobs cannot both use the last of a quota."""
        if self._committer.error:
            return [RequestOutcome("stopped")] * len(batch)
        now, spent, tracker = self._get_time(), self._store.get_spent(self._account), self._quota_tracker
        tracker.handle_clock_change(now)
        remaining_quota, interval = tracker.get_remaining_quota(now), tracker.send_interval
        delay_seconds, foreign_keys = tracker.get_rate_delay_seconds(now), self.claims.find_foreign_claims()
        results: dict[str, AdmissionResult] = {}
        prices: dict[str, float] = {}
        for request, budget, _, ignores_claims in batch:
            if entry := self._store.get_entry(self._provider_name, request.key):  # Another job fetched it meanwhile.
                results[request.key] = RequestOutcome("cached", entry.value)
            elif request.key in foreign_keys and not ignores_claims:
                results[request.key] = Claimed.BY_ANOTHER_JOB
            elif round_amount(spent + request.price) > budget:
                results[request.key] = RequestOutcome("over_budget")
            elif remaining_quota and len(prices) >= remaining_quota.request_count:
                results[request.key] = RequestOutcome("quota_exhausted")
            elif (seconds := delay_seconds + len(prices) * interval) > ADMISSION_LEAD_SECONDS:
                results[request.key] = RateLimited(seconds - ADMISSION_LEAD_SECONDS / 2)
            else:
                prices[request.key] = request.price
                spent += request.price
        if prices:
            # The entry is dated when its first request is sent, from which other jobs compute their slots.
            send_time = max(now + delay_seconds, min(batch[0].slot_time, now + ADMISSION_LEAD_SECONDS))
            position = self._store.ledger.record_requests(self._provider_name, self._account, prices, send_time)
            self.claims.claim_requests(set(prices))
            for index, key in enumerate(prices):
                results[key] = Admitted(position, position.first_sequence_number + index, send_time)
        return [results[item.request.key] for item in batch]
