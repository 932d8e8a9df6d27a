"""A scheduler's per-provider state, and a single attempt at a request."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

lazy import aiohttp

from frugalink.connectors import RequestError
from frugalink.connectors.errors import create_status_error
from frugalink.connectors.http import create_connection_error
from frugalink.engine.scheduler.admission import AdmissionController, AdmissionRequest, AdmissionResult, Admitted
from frugalink.engine.scheduler.circuit_breaker import CircuitBreaker
from frugalink.engine.scheduler.clock import Clock
from frugalink.engine.scheduler.quota_tracker import CLOCK_SKEW_SECONDS, QuotaTracker
from frugalink.engine.scheduler.rate_limiter import ADMISSION_LEAD_SECONDS, TIMER_TOLERANCE_SECONDS, RateLimiter
from frugalink.engine.scheduler.requests import Provider, ProviderResponse, ScheduledRequest
from frugalink.errors import FrugalinkError, InputError, ProviderError


class ProviderSlot:
    def __init__(
        self, quota_tracker: QuotaTracker, admission: AdmissionController, clock: Clock, rng: random.Random
    ) -> None:
        self.quota_tracker, self._admission, self._clock = quota_tracker, admission, clock
        provider = quota_tracker.provider
        self.circuit_breaker = CircuitBreaker(rng)
        self.semaphore = asyncio.Semaphore(provider.concurrency)
        self.in_flight_count = 0
        self.failure_counts: Counter[str] = Counter()  # By request key, until that request succeeds.
        self.reserved_keys: set[str] = set()  # Of the variable-cost requests that are charged and not settled.
        self.announced_resume_time = 0.0  # The last time passed to the scheduler's `on_wait`.
        self._completion_event = asyncio.Event()
        self._rate_limiter = RateLimiter(provider.rate, provider.concurrency) if provider.rate else None
        self._unsent_count = 0  # Requests that await admission or a rate-limit slot.

    def get_unavailable_seconds(self, now: float) -> float:
        """Return the time until the provider has quota and its circuit breaker allows a request."""
        remaining_quota = self.quota_tracker.get_remaining_quota(now)
        if remaining_quota and not remaining_quota.request_count:
            return remaining_quota.resets_at + CLOCK_SKEW_SECONDS - now
        return self.circuit_breaker.get_delay_seconds(now)

    def get_rate_delay_seconds(self) -> float:
        """Return the real time to wait before the next admission."""
        delay_seconds = max(self._get_slot_seconds() - ADMISSION_LEAD_SECONDS, 0.0)
        # The requests ahead may not be admitted, and then their slots are free.
        return min(delay_seconds, ADMISSION_LEAD_SECONDS) if self._unsent_count else delay_seconds

    @contextmanager
    def track_in_flight(self) -> Iterator[None]:
        """Count a request as in flight, from before its admission until its response."""
        self.in_flight_count += 1
        try:
            yield
        finally:
            self.in_flight_count -= 1
            self._completion_event.set()

    async def admit_request(self, request: ScheduledRequest, budget: float, ignores_claims: bool) -> AdmissionResult:
        """Charge `request` and wait for a rate-limit slot. If it is admitted, call `send_request` immediately."""
        slot_time = self._clock.get_time() + self._get_slot_seconds()
        self._unsent_count += 1
        try:
            result = await self._admission.admit_request(AdmissionRequest(request, budget, slot_time, ignores_claims))
            if isinstance(result, Admitted):
                if request.max_cost is not None:
                    self.reserved_keys.add(request.key)
                now = self._clock.get_time()
                if result.send_time - max(slot_time, now) > TIMER_TOLERANCE_SECONDS:  # Another job took the slot.
                    await self._clock.sleep(min(result.send_time - now, ADMISSION_LEAD_SECONDS))
                if self._rate_limiter:
                    await self._rate_limiter.wait_for_slot()
            return result
        finally:
            self._unsent_count -= 1

    def release_request(self, key: str, is_stored: bool) -> None:
        """End an attempt's claim and reservation, in the transaction that records its response or its failure."""
        self.reserved_keys.discard(key)
        self._admission.claims.release_request(key, is_stored)

    def close(self) -> None:
        """Release the lease while no request is pending. The slot remains usable."""
        self.reserved_keys.clear()
        self._admission.claims.close()

    async def wait_for_completion(self) -> None:
        """Wait until any request in flight completes."""
        self._completion_event.clear()
        await self._completion_event.wait()

    async def send_request(self, request: ScheduledRequest, arguments: Sequence[Any]) -> ProviderResponse:
        try:
            with self._rate_limiter.track_request() if self._rate_limiter else nullcontext():
                response = await request.fetch(*arguments)
        except RequestError, FrugalinkError:
            raise
        except Exception as error:
            if request_error := _translate_network_error(error, request.provider):
                raise request_error from None
            raise
        if isinstance(response, ProviderResponse):
            return response
        try:
            # Round-trip through JSON, so that the value equals what a later run reads from the store.
            return ProviderResponse(json.loads(json.dumps(response)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{request.provider.name} returned a value that is not JSON: {error}.") from None

    def _get_slot_seconds(self) -> float:
        return self._rate_limiter.get_delay_seconds(self._unsent_count) if self._rate_limiter else 0.0


def _translate_network_error(error: Exception, provider: Provider) -> Exception | None:
    """Translate a network error from a user-defined resource. Return None for any other `error`, which is a bug."""
    if isinstance(error, aiohttp.ClientResponseError):
        status_error = create_status_error(error.status)
        is_fatal = isinstance(status_error, ProviderError)
        return ProviderError(f"{provider.name}: {status_error}.") if is_fatal else status_error
    return create_connection_error(error) if isinstance(error, aiohttp.ClientError | OSError) else None
