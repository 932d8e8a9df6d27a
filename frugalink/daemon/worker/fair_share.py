"""A `Dispatcher` that shares each provider among jobs, by stride scheduling.

One job at a time sends to a provider, so its concurrency limit holds across jobs and no query is paid for twice.
Each request advances the job's virtual time, and the job with the lowest virtual time sends next. When the quota is
scarce, the advance is inversely proportional to the job's expected benefit per request, so the quota is shared in
proportion to benefit. No job's share falls below `MIN_WEIGHT` of the largest share.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from frugalink.engine.scheduler import Provider, RequestOutcome, ScheduledRequest, Scheduler

MIN_WEIGHT = 0.1
SLICE_SECONDS = 2  # A slice is the run of requests that one job sends before the next job is selected.
SLICES_PER_REMAINING_QUOTA = 50
IDLE_TIMEOUT_SECONDS = 10.0  # How long a job keeps its priority while it plans or wakes up.
POLL_INTERVAL_SECONDS = 0.1


@dataclass(eq=False)
class _JobShare:
    """The state of one job at one provider. No job waits for an inactive one."""

    scheduler: Scheduler
    provider: Provider
    benefit_per_request: float = 0.0
    virtual_time: float = 0.0
    status: Literal["ready", "sending", "planning", "inactive"] = "inactive"
    last_sent_at: float = 0.0


class FairShareDispatcher:
    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time, self._queue_changed = get_time, asyncio.Event()
        self._shares: dict[str, dict[str, _JobShare]] = {}  # By account, then by provider name.

    @contextmanager
    def keep_queue_positions(self, account: str) -> Iterator[None]:
        """Wrap a job's run. `account` leaves every provider's queue when the block exits."""
        try:
            yield
        finally:
            self._shares.pop(account, None)
            self._notify_waiters()

    async def dispatch_requests(
        self, scheduler: Scheduler, requests: list[ScheduledRequest], benefit_per_request: float
    ) -> list[RequestOutcome]:
        """Send `requests` through their providers' queues, and return the outcomes in the order of `requests`."""
        outcomes: dict[str, list[RequestOutcome]] = {}
        for name, provider in {request.provider.name: request.provider for request in requests}.items():
            share = self._shares.setdefault(scheduler.account, {}).setdefault(name, _JobShare(scheduler, provider))
            share.benefit_per_request = benefit_per_request or share.benefit_per_request
            provider_requests, outcomes[name] = [request for request in requests if request.provider.name == name], []
            while unsent := provider_requests[len(outcomes[name]) :]:
                try:
                    slice_size = await self._acquire_slice(share, len(unsent))
                    outcomes[name] += await scheduler.send_requests(unsent[:slice_size])
                finally:
                    share.status, share.last_sent_at = "planning", self._get_time()
                    self._notify_waiters()
        return [outcomes[request.provider.name].pop(0) for request in requests]

    async def _acquire_slice(self, share: _JobShare, request_count: int) -> int:
        """Wait until `share` is selected, and return how many of `request_count` requests it may send."""
        if share.status == "inactive":  # Inactive time earns no credit.
            queue_time = min((other.virtual_time for other in self._get_queue(share.provider)), default=0.0)
            share.virtual_time = max(share.virtual_time, queue_time)
        share.status, ready_at = "ready", self._get_time()
        while not share.scheduler.is_stopped:
            if slice_size := self._try_acquire_slice(share, request_count, ready_at):
                share.status = "sending"
                return slice_size
            with suppress(TimeoutError):
                await asyncio.wait_for(self._queue_changed.wait(), POLL_INTERVAL_SECONDS)
        return request_count  # The stopped scheduler sends none of them.

    def _try_acquire_slice(self, share: _JobShare, request_count: int, ready_at: float) -> int:
        queue, provider = self._get_queue(share.provider), share.provider
        preceding = [other for other in queue if other.virtual_time < share.virtual_time or other.status == "sending"]
        if any(other.status != "planning" for other in preceding):
            return 0
        remaining = share.scheduler.get_remaining_requests(provider)
        if remaining == 0:  # There is nothing to share. The scheduler reports the exhausted quota to the job.
            return request_count
        size = min(request_count, 4 * provider.concurrency, math.ceil(SLICE_SECONDS * (provider.rate or request_count)))
        weight, demand = 1.0, sum(other.scheduler.remaining_budget for other in queue)
        if remaining is not None and remaining * provider.price <= demand:
            if any(self._get_time() - max(other.last_sent_at, ready_at) < IDLE_TIMEOUT_SECONDS for other in preceding):
                return 0
            size = min(size, math.ceil(remaining / SLICES_PER_REMAINING_QUOTA))
            if share.benefit_per_request:
                weight = max(share.benefit_per_request / max(other.benefit_per_request for other in queue), MIN_WEIGHT)
        for other in preceding:
            other.status = "inactive"
        share.virtual_time += size / weight
        return size

    def _get_queue(self, provider: Provider) -> list[_JobShare]:
        shares = (shares_by_provider.get(provider.name) for shares_by_provider in self._shares.values())
        return [share for share in shares if share and share.status != "inactive"]

    def _notify_waiters(self) -> None:
        self._queue_changed.set()
        self._queue_changed.clear()
