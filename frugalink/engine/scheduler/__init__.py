"""The request scheduler: caching, deduplication, retries, budgets, quotas and rate limiting."""

from frugalink.engine.scheduler.dispatcher import DirectDispatcher, Dispatcher
lazy from frugalink.engine.scheduler.clock import Clock
lazy from frugalink.engine.scheduler.limits import create_provider
lazy from frugalink.engine.scheduler.requests import (
    Provider,
    ProviderResponse,
    RequestOutcome,
    RequestStatus,
    ScheduledRequest,
)
lazy from frugalink.engine.scheduler.scheduler import Scheduler

__all__ = [
    "Clock",
    "DirectDispatcher",
    "Dispatcher",
    "Provider",
    "ProviderResponse",
    "RequestOutcome",
    "RequestStatus",
    "ScheduledRequest",
    "Scheduler",
    "create_provider",
]
