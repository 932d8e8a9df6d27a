"""Let a job's search providers compete: track what each has found for its price, and what it has covered."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from frugalink.connectors.base import SearchResult
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import Mask
from frugalink.engine.scheduler import Provider

# A provider is dropped after this many requests if its yield is below this fraction of the best provider's.
SAMPLE_SIZE, MIN_RELATIVE_YIELD = 8, 0.1
# An untried provider is assumed to have this multiple of the best yield, with this pseudo-count in requests.
OPTIMISM, PRIOR_STRENGTH = 1.25, 2
MIN_RETRY_RATE = 0.05  # Of the names that another provider lacks, the fraction that a provider must find to get more.


class ProviderHistory:
    """One provider's responses. Its yield is the number of records that it shows with another, per request."""

    def __init__(self, record_count: int) -> None:
        self.request_count = 0
        self.confirmed_records: set[int] = set()
        self.mentioned_mask = np.zeros(record_count, bool)
        self.coverage: dict[str, Mask] = defaultdict(lambda: np.zeros(record_count, bool))  # By request type name.
        self.pair_results: dict[int, SearchResult] = {}

    @property
    def mean_yield(self) -> float:
        return len(self.confirmed_records) / max(self.request_count, 1)


class ProviderYields:
    def __init__(self, records: RecordIndex) -> None:
        self.histories = defaultdict[str, ProviderHistory](lambda: ProviderHistory(len(records)))

    def rank_providers(self, providers: Sequence[Provider]) -> list[Provider]:
        """Return the providers that are not dropped, by descending estimate of their yield for their price."""
        histories = {provider: self.histories[provider.name] for provider in providers}
        best_yield = max(history.mean_yield for history in histories.values())
        prior_total = PRIOR_STRENGTH * max(OPTIMISM * best_yield, 1.0)
        estimates = {
            provider: (len(history.confirmed_records) + prior_total) / (history.request_count + PRIOR_STRENGTH)
            for provider, history in histories.items()
            if history.request_count < SAMPLE_SIZE or history.mean_yield >= MIN_RELATIVE_YIELD * best_yield
        }
        return sorted(estimates, key=lambda provider: provider.price / estimates[provider])

    def list_trusted_histories(self, providers: Sequence[Provider]) -> list[ProviderHistory]:
        """Return the histories in which finding nothing is evidence: not that of a provider that never finds anything.

        If all providers have had their sample and none has found anything, there is nothing left to try.
        """
        histories = [self.histories[provider.name] for provider in self.rank_providers(providers)]
        is_exhausted = all(history.request_count >= SAMPLE_SIZE for history in histories)
        return [history for history in histories if history.confirmed_records or is_exhausted]

    def compute_name_coverage(
        self, providers: Sequence[Provider], type_name: str, read_only_names: Collection[str]
    ) -> Mask:
        """A name that was not found stays uncovered until the providers that often find such names have been asked."""
        trusted = self.list_trusted_histories(providers)
        histories = {provider.name: self.histories[provider.name] for provider in self.rank_providers(providers)}
        empty_mask = np.zeros_like(next(iter(histories.values())).mentioned_mask)
        untried_mask = empty_mask.copy()
        covered_mask = np.any([empty_mask, *(history.coverage[type_name] for history in trusted)], axis=0)
        found_mask = np.any(
            [history.coverage[type_name] & history.mentioned_mask for history in histories.values()], axis=0
        )
        for name, history in histories.items():
            others = [other.coverage[type_name] & ~other.mentioned_mask for other in trusted if other is not history]
            retried_mask = history.coverage[type_name] & np.any([empty_mask, *others], axis=0)
            rate = (np.count_nonzero(retried_mask & history.mentioned_mask) + 1) / (np.count_nonzero(retried_mask) + 2)
            if rate > MIN_RETRY_RATE and name not in read_only_names:
                untried_mask |= ~history.coverage[type_name]
        return covered_mask & (found_mask | ~untried_mask)
