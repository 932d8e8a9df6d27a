"""The hook through which a program that runs many jobs, such as the daemon, orders their requests."""

from dataclasses import dataclass
from typing import Protocol

lazy from frugalink.engine.scheduler.requests import RequestOutcome, ScheduledRequest
lazy from frugalink.engine.scheduler.scheduler import Scheduler


class Dispatcher(Protocol):
    async def dispatch_requests(
        self, scheduler: Scheduler, requests: list[ScheduledRequest], benefit_per_request: float
    ) -> list[RequestOutcome]:
        """Send `requests` through `scheduler`, and return their outcomes in the same order.

        `benefit_per_request` is the mean expected cost reduction of a request, for prioritizing between jobs.
        """


@dataclass(frozen=True)
class DirectDispatcher:
    """Passes requests to the scheduler immediately."""

    async def dispatch_requests(
        self, scheduler: Scheduler, requests: list[ScheduledRequest], benefit_per_request: float
    ) -> list[RequestOutcome]:
        return await scheduler.send_requests(requests)
