"""Serve each request from the cache, or else charge it to the ledger, send it with retries and store the response."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from frugalink.cache import Store
from frugalink.cache.ledger import round_amount
from frugalink.connectors import BadQuery, QuotaSpent, RequestError, Throttled
from frugalink.engine.scheduler.admission import AdmissionController, Admitted, Claimed, RateLimited
from frugalink.engine.scheduler.circuit_breaker import compute_backoff_seconds
from frugalink.engine.scheduler.clock import Clock
from frugalink.engine.scheduler.group_commit import GroupCommitter
from frugalink.engine.scheduler.limits import save_limits
from frugalink.engine.scheduler.provider_slot import ProviderSlot
from frugalink.engine.scheduler.quota_tracker import QuotaTracker
from frugalink.engine.scheduler.requests import Provider, ProviderResponse, RequestOutcome, ScheduledRequest
from frugalink.errors import ProviderError

MAX_ATTEMPTS = 8
POLL_SECONDS = 0.02
# A claim that lasts longer than this belongs to a suspended process.
CLAIM_TIMEOUT_SECONDS = 600.0

# A response with its request's admission, or the reason that there is no response.
type _SendResult = tuple[ProviderResponse, Admitted] | RequestOutcome


class Scheduler:
    """Sends one job's requests, on one event loop. Any number of schedulers may share a store.

    Args:
        store: Holds the response cache and the ledger.
        account: The ledger account that requests are charged to.
        budget: The maximum that `account` may spend, over all its runs.
        replay: Whether to use only the cache and send nothing.
        clock: The time source for quotas and backoff.
        rng: The source of backoff jitter.
        on_wait: Called with a provider's name and the time at which it is available, before `wait_for_quota` sleeps.
        on_outcome: Called with each request's outcome as soon as it is known.
    """

    def __init__(
        self,
        store: Store,
        account: str,
        budget: float,
        *,
        replay: bool = False,
        clock: Clock | None = None,
        rng: random.Random | None = None,
        on_wait: Callable[[str, datetime], None] | None = None,
        on_outcome: Callable[[RequestOutcome], None] | None = None,
    ) -> None:
        self.store, self.account, self.budget = store, account, budget
        self.request_count = self.cache_hit_count = 0  # In this run.
        self.failed_attempt_count, self.failed_attempt_cost = 0, 0.0  # In this run.
        self.is_stopped = False
        self._is_replay, self._clock, self._rng = replay, clock or Clock(), rng or random.Random()
        self._on_wait, self._on_outcome = on_wait, on_outcome
        if not replay:
            store.key_value_store.check_writable()
            store.check_commits()
        self._committer = GroupCommitter(store)
        self._slots: dict[str, ProviderSlot] = {}
        self._pending_tasks: dict[tuple[str, str], asyncio.Task[RequestOutcome]] = {}
        self._sleep_tasks: set[asyncio.Task[None]] = set()
        self._fatal_error: Exception | None = None

    @property
    def spent(self) -> float:
        """The account's total, over all its runs."""
        return self.store.get_spent(self.account)

    @property
    def remaining_budget(self) -> float:
        return max(round_amount(self.budget - self.spent), 0.0)

    def get_effective_provider(self, provider: Provider) -> Provider:
        """Return `provider` with the limits that earlier jobs stored and that it does not set itself."""
        return self._get_slot(provider).quota_tracker.provider

    def list_notes(self) -> list[str]:
        """Return a remark for the summary on each provider that is restricted by a limit from an earlier job."""
        return [*slot.quota_tracker.list_notes() for slot in self._slots.values()]

    def get_remaining_requests(self, provider: Provider) -> int | None:
        """Return how many more requests the quota of `provider` allows, or None if no quota applies."""
        if self._is_replay:  # It sends nothing, so it must not wait for a quota to reset.
            return None
        remaining_quota = self._get_slot(provider).quota_tracker.get_remaining_quota(self._clock.get_time())
        return remaining_quota.request_count if remaining_quota else None

    def get_quota_reset_time(self, provider: Provider) -> datetime | None:
        remaining_quota = self._get_slot(provider).quota_tracker.get_remaining_quota(self._clock.get_time())
        return datetime.fromtimestamp(remaining_quota.resets_at, UTC) if remaining_quota else None

    def has_responded(self, provider: Provider) -> bool:
        """Return whether a request to `provider` succeeded in this run, which suggests that an outage is temporary."""
        return self._get_slot(provider).circuit_breaker.has_responded

    async def send_requests(self, requests: Iterable[ScheduledRequest]) -> list[RequestOutcome]:
        """Return the outcomes of `requests`, in order. This never waits for a quota to reset: see `wait_for_quota`.

        A fatal error, such as an invalid API key, is raised after the responses in flight are stored.
        """
        outcomes = await asyncio.gather(*map(self._get_or_create_task, requests))
        if self._fatal_error:
            raise self._fatal_error
        return outcomes

    async def wait_for_quota(self, providers: Iterable[Provider]) -> None:
        """Sleep until any of `providers` has quota and its circuit breaker allows a request, or until `stop`."""
        slots = {provider.name: self._get_slot(provider) for provider in providers}
        self.store.key_value_store.checkpoint()
        while slots and not self.is_stopped:
            now = self._clock.get_time()
            delay_seconds, name = min((slot.get_unavailable_seconds(now), name) for name, slot in slots.items())
            if not delay_seconds:
                return
            if self._on_wait and abs(now + delay_seconds - slots[name].announced_resume_time) > 1:
                slots[name].announced_resume_time = now + delay_seconds
                self._on_wait(name, datetime.fromtimestamp(round(now + delay_seconds), UTC))
            await self._sleep_unless_stopped(delay_seconds)

    def stop(self) -> None:
        """Let the requests in flight complete, send no more, and interrupt all sleeps. Thread-safe."""
        self.is_stopped = True
        for task in list(self._sleep_tasks):
            with suppress(RuntimeError):  # The task's event loop has closed meanwhile.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _get_slot(self, provider: Provider) -> ProviderSlot:
        if provider.name not in self._slots:
            tracker = QuotaTracker(self.store, provider)
            if not self._is_replay:
                with self.store.transaction():
                    save_limits(self.store.ledger, provider)
                    tracker.handle_clock_change(self._clock.get_time())
            admission = AdmissionController(self.store, self._committer, tracker, self.account, self._clock.get_time)
            self._slots[provider.name] = ProviderSlot(tracker, admission, self._clock, self._rng)
        return self._slots[provider.name]

    def _get_or_create_task(self, request: ScheduledRequest) -> asyncio.Task[RequestOutcome]:
        """Deduplicate: concurrent requests with the same provider and key share one task."""
        task_key = (request.provider.name, request.key)
        if task_key not in self._pending_tasks:
            self._pending_tasks[task_key] = task = asyncio.create_task(self._resolve_request(request))
            task.add_done_callback(lambda _: self._remove_task(task_key))
        return self._pending_tasks[task_key]

    def _remove_task(self, task_key: tuple[str, str]) -> None:
        del self._pending_tasks[task_key]
        if not self._pending_tasks:
            for slot in self._slots.values():
                slot.close()

    async def _resolve_request(self, request: ScheduledRequest) -> RequestOutcome:
        try:
            entry = self.store.get_entry(request.provider.name, request.key)
            outcome = RequestOutcome("cached", entry.value) if entry else await self._fetch_uncached(request)
            self.cache_hit_count += outcome.status == "cached"
            if self._on_outcome:
                self._on_outcome(outcome)
        except Exception as error:
            self._fatal_error = self._fatal_error or error
            self.stop()
            return RequestOutcome("stopped")
        return outcome

    async def _fetch_uncached(self, request: ScheduledRequest) -> RequestOutcome:
        if self._is_replay:
            return RequestOutcome("cache_miss")
        dependency_outcomes = await asyncio.gather(*map(self._get_or_create_task, request.dependencies))
        for outcome in dependency_outcomes:
            if not outcome.is_successful:
                return outcome
        slot = self._get_slot(request.provider)
        async with slot.semaphore:
            result = await self._send_with_retries(slot, request, [outcome.value for outcome in dependency_outcomes])
            if isinstance(result, RequestOutcome):
                return result
            # The semaphore can be released before the commit: the next admission cannot commit before this response.
            commit = self._committer.submit_operation(partial(self._store_response, slot, request, *result))
        await commit
        return RequestOutcome("fetched", result[0].value)

    async def _send_with_retries(
        self, slot: ProviderSlot, request: ScheduledRequest, arguments: Sequence[Any]
    ) -> _SendResult:
        while True:
            try:
                return await self._admit_and_send(slot, request, arguments)
            except QuotaSpent:
                continue  # The next attempt returns "quota_exhausted", unless the quota has reset.
            except RequestError as error:
                slot.failure_counts[request.key] += 1
                if isinstance(error, BadQuery) or slot.failure_counts[request.key] >= MAX_ATTEMPTS:
                    return RequestOutcome("failed", error=str(error))
            if not slot.circuit_breaker.is_open:
                # This request may be the cause, so wait longer than the circuit breaker to let another go first.
                extra_seconds = compute_backoff_seconds(slot.failure_counts[request.key], self._rng) / 2
                delay_seconds = slot.circuit_breaker.get_delay_seconds(self._clock.get_time())
                await self._sleep_unless_stopped(delay_seconds + extra_seconds)

    async def _admit_and_send(
        self, slot: ProviderSlot, request: ScheduledRequest, arguments: Sequence[Any]
    ) -> _SendResult:
        """Wait for the circuit breaker and the rate limit, then make one attempt if `request` is admitted."""
        claim_deadline = math.inf
        while not self.is_stopped:
            if delay_seconds := slot.circuit_breaker.get_delay_seconds(self._clock.get_time()):
                if slot.circuit_breaker.is_open:
                    return RequestOutcome("paused", error=slot.circuit_breaker.last_error)
                await self._sleep_unless_stopped(delay_seconds)
            elif slot.in_flight_count and not slot.circuit_breaker.is_healthy:
                await slot.wait_for_completion()
            elif delay_seconds := slot.get_rate_delay_seconds():
                await self._sleep_unless_stopped(delay_seconds, Clock())  # The rate limiter uses real time.
            else:
                with slot.track_in_flight():
                    admission = await slot.admit_request(request, self.budget, time.monotonic() > claim_deadline)
                    if isinstance(admission, Admitted):
                        return await self._send_once(slot, request, arguments, admission), admission
                if isinstance(admission, RateLimited):
                    await self._sleep_unless_stopped(admission.delay_seconds)
                    continue
                if isinstance(admission, Claimed):
                    claim_deadline = min(claim_deadline, time.monotonic() + CLAIM_TIMEOUT_SECONDS)
                elif admission.status != "over_budget" or not self._may_fit_budget(request):
                    return admission
                await self._sleep_unless_stopped(POLL_SECONDS, Clock())
        return RequestOutcome("stopped")

    def _may_fit_budget(self, request: ScheduledRequest) -> bool:
        """Return whether the settlement of variable-cost requests has left, or may yet leave, enough budget."""
        if any(slot.reserved_keys for slot in self._slots.values()):
            return True
        return round_amount(self.spent + request.price) <= self.budget

    async def _send_once(
        self, slot: ProviderSlot, request: ScheduledRequest, arguments: Sequence[Any], admission: Admitted
    ) -> ProviderResponse:
        """Send `request`, and update the circuit breaker with the result."""
        self.request_count += 1
        generation, sent_at, cost = slot.circuit_breaker.generation, self._clock.get_time(), None
        try:
            response = await slot.send_request(request, arguments)
            if response.error:
                cost = response.cost
                raise response.error
        except Exception as error:
            now = self._clock.get_time()
            if isinstance(error, BadQuery):
                slot.circuit_breaker.record_rejection(str(error), now)
            elif isinstance(error, RequestError):
                slot.circuit_breaker.record_failure(request.key, str(error), generation, now - sent_at, now)
            self._record_failure(slot, request, admission, error, cost)
            raise
        slot.circuit_breaker.record_success()
        del slot.failure_counts[request.key]
        return response

    def _record_failure(
        self, slot: ProviderSlot, request: ScheduledRequest, admission: Admitted, error: Exception, cost: float | None
    ) -> None:
        now, ledger = self._clock.get_time(), self.store.ledger
        if cost is None:  # A provider that bills by usage does not bill a request that it refuses to process.
            is_refused = request.max_cost is not None and isinstance(error, Throttled | QuotaSpent | ProviderError)
            cost = 0.0 if is_refused else request.price
        self.failed_attempt_count += 1
        self.failed_attempt_cost = round_amount(self.failed_attempt_cost + cost)
        with self.store.transaction():
            slot.release_request(request.key, is_stored=False)
            ledger.record_failure(self.account, cost)
            if cost != request.price:
                ledger.settle_request(request.provider.name, admission.position, request.key, cost)
            slot.quota_tracker.handle_clock_change(now)
            if isinstance(error, QuotaSpent):
                slot.quota_tracker.mark_quota_exhausted(error.reset_after_seconds, now)
            elif isinstance(error, Throttled):
                delay_seconds = 1.0 if error.retry_after_seconds is None else error.retry_after_seconds
                slot.quota_tracker.set_retry_after(delay_seconds, now)

    def _store_response(
        self, slot: ProviderSlot, request: ScheduledRequest, response: ProviderResponse, admission: Admitted
    ) -> None:
        now = self._clock.get_time()
        self.store.put_value(request.provider.name, request.key, response.value, now)
        slot.release_request(request.key, is_stored=True)
        if response.cost is not None:
            self.store.ledger.settle_request(request.provider.name, admission.position, request.key, response.cost)
        if response.reported_quota:
            slot.quota_tracker.handle_clock_change(now)
            slot.quota_tracker.record_reported_quota(response.reported_quota, admission.sequence_number, now)

    async def _sleep_unless_stopped(self, seconds: float, clock: Clock | None = None) -> None:
        task = asyncio.create_task((clock or self._clock).sleep(seconds))
        self._sleep_tasks.add(task)
        try:
            if not self.is_stopped:
                await asyncio.wait([task])
        finally:
            self._sleep_tasks.discard(task)
            task.cancel()
