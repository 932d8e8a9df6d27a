"""Send evidence requests through the scheduler, add their responses to an evidence set, and record failures."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np

from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.scheduler import Dispatcher, RequestOutcome, ScheduledRequest, Scheduler
from frugalink.errors import ProviderError


@dataclass(eq=False)
class RequestExecutor:
    sources: SourceSet
    scheduler: Scheduler
    dispatcher: Dispatcher
    waits_for_quota: bool = True
    is_unattended: bool = False
    on_wait: Callable[[], None] | None = None  # Called on a thread before a sleep, to write the results so far.
    failures: dict[EvidenceRequest, RequestOutcome] = field(default_factory=dict)  # Of this run.
    _paused_names: set[str] = field(default_factory=set)

    @property
    def interruption_reason(self) -> Literal["stopped", "quota"]:
        return "stopped" if self.scheduler.is_stopped else "quota"

    def list_failed_requests(self, status: str) -> list[EvidenceRequest]:
        return [request for request, outcome in self.failures.items() if outcome.status == status]

    def get_unavailable_names(self) -> set[str]:
        """Return the names of the providers that are paused or whose quota is exhausted."""
        providers, get_remaining = self.sources.writable_providers.values(), self.scheduler.get_remaining_requests
        return {provider.name for provider in providers if get_remaining(provider) == 0} | self._paused_names

    async def run_shielded[T](self, acquisition: Awaitable[T]) -> T:
        """Await `acquisition`. If cancelled, stop it and let it store the responses in flight, which are paid for."""
        task = asyncio.ensure_future(acquisition)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.scheduler.stop()
            with suppress(Exception):
                await task
            raise

    async def execute_requests(
        self, evidence: EvidenceSet, requests: Sequence[EvidenceRequest], benefit: float = 0.0
    ) -> bool:
        """Acquire `requests`, each worth `benefit`. Return False if a stop or an exhausted quota interrupted them."""
        pending = [request for request in requests if request not in evidence.responses]
        while True:
            scheduled = [self._schedule_request(evidence, request) for request in pending]
            outcomes = await self.dispatcher.dispatch_requests(self.scheduler, scheduled, benefit)
            blocked = []
            for request, outcome in zip(pending, outcomes, strict=True):
                if outcome.is_successful:
                    self.sources.add_response(evidence, request, outcome.value)
                    self._load_parent_responses(evidence, request)
                elif outcome.status in ("quota_exhausted", "paused"):
                    blocked.append(request)
                    if outcome.status == "paused":
                        self._record_pause(evidence, request.provider_name, outcome)
                elif outcome.status != "stopped":
                    self.failures[request] = outcome
            if self.scheduler.is_stopped:
                return False
            if not blocked or self.sources.writable_providers.keys() - self.get_unavailable_names():
                return True
            if not await self.wait_for_provider():
                return False
            pending = blocked

    async def wait_for_provider(self) -> bool:
        """Sleep until an unavailable provider is available. Return False if the job does not wait or was stopped."""
        if not self.waits_for_quota:
            return False
        providers = [self.sources.providers[name] for name in sorted(self.get_unavailable_names())]
        if self.on_wait:
            await asyncio.to_thread(self.on_wait)
        await self.scheduler.wait_for_quota(providers)
        self._paused_names.clear()
        return not self.scheduler.is_stopped

    def load_response(self, evidence: EvidenceSet, request: EvidenceRequest) -> bool:
        """Add the stored response to `request`, and return whether there is one."""
        if entry := self.scheduler.store.get_entry(request.provider_name, request.key):
            self.sources.add_response(evidence, request, entry.value)
        return entry is not None

    def load_stored_responses(self, evidence: EvidenceSet, requests: Iterable[EvidenceRequest] = ()) -> None:
        """Add the stored responses to `requests`, and to all requests that any job has made about these records."""
        for request in chain(requests, self._iter_stored_requests(evidence)):
            if request not in evidence.responses:
                self.scheduler.cache_hit_count += self.load_response(evidence, request)

    def _iter_stored_requests(self, evidence: EvidenceSet) -> Iterator[EvidenceRequest]:
        for source in self.sources.sources:
            for provider in source.providers:
                keys = self.scheduler.store.list_keys(provider.name)
                yield from source.parse_cache_keys(self.sources.records, provider, keys)
                yield from source.parse_dependent_keys(evidence, provider, keys)

    def _record_pause(self, evidence: EvidenceSet, provider_name: str, outcome: RequestOutcome) -> None:
        self._paused_names.add(provider_name)
        # Waiting is for outages: a provider that has never responded is more likely misconfigured. An unattended
        # job is restarted automatically, so there a response in an earlier run counts too.
        has_responded = self.scheduler.has_responded(self.sources.providers[provider_name])
        if not (has_responded or (self.is_unattended and evidence.responses)):
            raise ProviderError(f"{provider_name} has not answered any request: {outcome.error}.")

    def _schedule_request(self, evidence: EvidenceSet, request: EvidenceRequest) -> ScheduledRequest:
        sources, parents = self.sources, list(self._iter_parent_requests(evidence, request))

        async def fetch_response(*responses: Any) -> Any:
            grouped: dict[str, list[Any]] = {}
            for parent, response in zip(parents, responses, strict=True):
                grouped.setdefault(parent.type_name, []).append(response)
            inputs = {name: group[0] if len(group) == 1 else tuple(group) for name, group in grouped.items()}
            for name in sources.request_types[request.type_name].parents:
                if sources.request_types[name].is_batched:
                    inputs[name] = sources.sources_by_type[name].get_snippets(evidence, request.record_indices)
            return await sources.sources_by_type[request.type_name].fetch_response(evidence, request, inputs)

        dependencies = tuple(self._schedule_request(evidence, parent) for parent in parents)
        provider, max_cost = sources.providers[request.provider_name], sources.get_max_cost(request)
        return ScheduledRequest(provider, request.key, fetch_response, dependencies, max_cost)

    def _iter_parent_requests(self, evidence: EvidenceSet, request: EvidenceRequest) -> Iterator[EvidenceRequest]:
        for name in self.sources.request_types[request.type_name].parents:
            source, parent = self.sources.sources_by_type[name], self.sources.request_types[name]
            if parent.is_batched:
                continue
            targets = np.array(sorted(parent.get_targets(evidence.records, request)), np.int64)
            if not parent.is_pairwise:
                targets = targets[self.sources.get_applicable_mask(name)[targets]]
            provider = source.providers[0]
            yield from source.create_requests(evidence, parent, provider, targets)

    def _load_parent_responses(self, evidence: EvidenceSet, request: EvidenceRequest) -> None:
        for parent in self._iter_parent_requests(evidence, request):
            self.load_response(evidence, parent)
            self._load_parent_responses(evidence, parent)
