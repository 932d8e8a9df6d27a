"""The scheduler's value types: providers, requests, responses and outcomes."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from frugalink.connectors import Quota, ReportedQuota, RequestError
from frugalink.errors import InputError

type RequestStatus = Literal[
    "fetched",
    "cached",
    "failed",  # Every attempt failed, or the error is not retryable.
    "cache_miss",  # Not in the store, in a replay.
    "over_budget",
    "quota_exhausted",
    "stopped",
    "paused",  # The provider's circuit breaker is open.
]


@dataclass(frozen=True)
class Provider:
    """A service's price and limits. Requests count towards the limits by `name`, over all jobs on a store."""

    name: str
    price: float = 1
    rate: float | None = None  # Requests per second.
    quotas: tuple[Quota, ...] = ()  # All apply, such as a daily and a monthly quota.
    concurrency: int = 8
    is_remote: bool = True
    # Which of "rate", "day" and "month" are only the connector's defaults. Any other limit is stored for later jobs.
    default_limit_names: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not self.name or not self.name.isprintable():
            raise InputError(f"A provider's name must be non-empty and printable, got {self.name!r}.")
        _check_amount(f"price of {self.name}", self.price)
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise InputError(f"rate of {self.name} must be finite and positive, got {self.rate}.")
        if self.concurrency < 1:
            raise InputError(f"concurrency of {self.name} must be at least 1, got {self.concurrency}.")


@dataclass(frozen=True)
class ScheduledRequest:
    """`fetch` makes one attempt. It takes the values of `dependencies`, and returns JSON or a `ProviderResponse`."""

    provider: Provider
    key: str  # The cache key, unique for the provider.
    fetch: Callable[..., Awaitable[Any]]
    dependencies: tuple[ScheduledRequest, ...] = ()
    max_cost: float | None = None  # For a variable cost: reserved before an attempt, and settled by the response.

    def __post_init__(self) -> None:
        _check_amount("max_cost", self.max_cost)

    @property
    def price(self) -> float:
        """The amount that is charged before each attempt."""
        return self.provider.price if self.max_cost is None else self.max_cost


@dataclass(frozen=True)
class ProviderResponse:
    """A response, with what the provider reported about it.

    Attributes:
        value: A JSON value (lists, not tuples).
        reported_quota: The remaining quota, if the provider reported it.
        cost: What the provider billed, which replaces the amount charged before the attempt. None if unknown.
        error: Why the response is unusable, if it is. `cost` is settled, and then the error counts as if raised.
    """

    value: Any
    reported_quota: ReportedQuota | None = None
    cost: float | None = None
    error: RequestError | None = None

    def __post_init__(self) -> None:
        _check_amount("cost", self.cost)


@dataclass(frozen=True, slots=True)
class RequestOutcome:
    status: RequestStatus
    value: Any = None
    error: str | None = None

    @property
    def is_successful(self) -> bool:
        return self.status in ("fetched", "cached")


def _check_amount(name: str, amount: float | None) -> None:
    if amount is not None and not 0 <= amount < math.inf:
        raise InputError(f"{name} must be finite and non-negative, got {amount}.")
