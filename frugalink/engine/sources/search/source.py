"""Search connectors as an evidence source."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.connectors.base import Hit, Query, SearchResult
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import (
    EvidenceSource,
    Mask,
    Observations,
    RequestType,
    Sampler,
    Targets,
    list_distinct_records,
)
from frugalink.engine.scheduler import Provider
from frugalink.engine.sources.search import query_batching
from frugalink.engine.sources.search.attributes import PAIR_HIT_COUNT, STRENGTH, compute_search_attributes
from frugalink.engine.sources.search.correction import compute_correction
from frugalink.engine.sources.search.prior import SEARCH_PRIOR, AgreementLevels
from frugalink.engine.sources.search.provider import SearchProvider
from frugalink.engine.sources.search.provider_yields import ProviderYields
from frugalink.engine.sources.search.snippet_index import (
    NAME_SEARCH,
    NGRAM_SEARCH,
    PAIR_SEARCH,
    SEARCH_TYPES,
    NameIndex,
    SnippetIndex,
)
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs
from frugalink.tokenization import tokenize_text

# The size limits of the training sample. More would add little.
MAX_SAMPLED_NAMES, MAX_SAMPLED_NGRAMS, MAX_SAMPLED_PAIRS = 4000, 600, 600


class SearchSource(EvidenceSource):
    """Every query includes the words of `context`. `parameters` is the result of `fit_parameters` in training."""

    name, request_types, prior = "search", SEARCH_TYPES, SEARCH_PRIOR

    def __init__(
        self,
        searches: Sequence[SearchProvider],
        context: tuple[str, ...] = (),
        parameters: Mapping[str, float] = frozendict(),
        read_only_names: Collection[str] = (),
    ) -> None:
        self.providers = tuple(search.provider for search in searches)
        self._context, self._read_only_names = context, read_only_names
        self._parameters = parameters
        self._searches = {search.provider.name: search for search in reversed(searches)}

    def select_provider(self, evidence: EvidenceSet, unavailable_names: Collection[str]) -> Provider | None:
        ranked = evidence.get_index(ProviderYields).rank_providers(self.providers) if self.providers else ()
        return next((provider for provider in ranked if provider.name not in unavailable_names), None)

    def get_applicable_mask(self, records: RecordIndex, request_type: RequestType) -> Mask:
        if not self.providers:  # The names need not be indexed.
            return np.zeros(len(records), bool)
        return records.get_index(NameIndex).searchable_mask | request_type.is_indirect

    def get_requestable_mask(self, evidence: EvidenceSet, request_type: RequestType, targets: Targets) -> Mask:
        """A pair search requires two different names, each of which may be on some page."""
        if not (request_type.is_pairwise and self.providers):
            return np.ones(len(targets), bool)
        names, (left, right) = evidence.records.get_index(NameIndex), divmod(targets, 1 << 32)
        is_findable = names.searchable_mask & (evidence.get_index(SnippetIndex).hit_counts != 0)
        name_ids = names.finder.first_record_with_name
        return is_findable[left] & is_findable[right] & (name_ids[left] != name_ids[right])

    def create_requests(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets
    ) -> Iterator[EvidenceRequest]:
        records, names = evidence.records, evidence.records.names
        if not request_type.is_pairwise:
            targets = targets[
                ~evidence.get_index(ProviderYields).histories[provider.name].coverage[NAME_SEARCH.name][targets]
            ]
            counts = query_batching.estimate_result_counts(evidence, self._parameters)
            return self._pack_terms(records, provider, ((names[index], counts[index]) for index in targets))
        queries = (Query((names[key >> 32], names[key & 0xFFFFFFFF]), context=self._context) for key in targets)
        connector = self._searches[provider.name].connector
        return (create_search_request(records, provider.name, query) for query in queries if connector.fits(query))

    def propose_batches(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets, benefits: Floats
    ) -> Iterator[EvidenceRequest]:
        if request_type is NAME_SEARCH:
            # After a truncated response without the name, it is more likely that no page contains it.
            benefits = benefits / np.where(evidence.get_index(SnippetIndex).truncation_counts[targets] > 0, 2, 1)
            benefits /= query_batching.estimate_result_counts(evidence, self._parameters)[targets]
            return super().propose_batches(evidence, request_type, provider, targets, benefits)
        ngrams = evidence.records.get_index(query_batching.find_shared_ngrams) if len(targets) else {}
        record_benefits = dict(zip(targets.tolist(), benefits.tolist(), strict=True))
        totals = {ngram: sum(record_benefits.get(index, 0.0) for index in indices) for ngram, indices in ngrams.items()}
        best_ngrams = sorted((ngram for ngram in totals if totals[ngram] > 0), key=lambda ngram: -totals[ngram])
        return self._pack_ngrams(evidence.records, provider, best_ngrams)

    def parse_cache_keys(self, records: RecordIndex, provider: Provider, keys: list[str]) -> Iterator[EvidenceRequest]:
        for query in map(Query.from_key, keys):
            request = create_search_request(records, provider.name, query)
            if request.record_indices and query.context in (self._context, ()):
                yield request

    def format_request(self, records: RecordIndex, request: EvidenceRequest) -> str:
        return self._searches[request.provider_name].connector.render(Query.from_key(request.key))

    async def fetch_response(
        self, evidence: EvidenceSet, request: EvidenceRequest, parent_responses: Mapping[str, Any]
    ) -> Any:
        response = await self._searches[request.provider_name].fetch_response(Query.from_key(request.key))
        # Fill the parser's cache while the round's other requests are in flight, so that the next plan starts sooner.
        # It is not awaited, so the response is stored at once.
        hits, parse_hit = SearchResult.from_json(response.value).hits, evidence.records.get_index(NameIndex).parse_hit
        asyncio.get_running_loop().run_in_executor(None, lambda: list(map(parse_hit, hits)))
        return response

    def index_response(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest, response: Any
    ) -> None:
        index = evidence.get_index(SnippetIndex)
        result = SearchResult.from_json(response)
        query = Query.from_key(request.key)
        snippets, terms = [index.add_snippet(hit) for hit in result.hits], (*query.all_of, *query.any_of)
        history = evidence.get_index(ProviderYields).histories[request.provider_name]
        history.request_count += 1
        for snippet in snippets:
            shown_records = np.concatenate(divmod(snippet.pair_keys[snippet.cooccurrences[:, 0] > 0], 1 << 32))
            history.confirmed_records.update(set(request.record_indices).intersection(shown_records.tolist()))
            history.mentioned_mask[snippet.record_indices] = True
        if request_type is PAIR_SEARCH:
            history.pair_results |= dict.fromkeys(request_type.get_targets(evidence.records, request), result)
        else:
            index.incidental_keys.update(*(snippet.pair_keys.tolist() for snippet in snippets))
        if request_type is NAME_SEARCH:
            history.coverage[request_type.name][index.add_name_search(request.record_indices, len(terms), result)] = (
                True
            )
        elif request_type is NGRAM_SEARCH:
            words, finder = (
                {*tokenize_text(f"{hit.title} {hit.snippet}") for hit in result.hits},
                evidence.records.get_index(NameIndex).finder,
            )
            for term in terms:
                if len(terms) == 1 or not result.is_truncated or words.issuperset(tokenize_text(term)) or not words:
                    history.coverage[request_type.name][finder.find_records_by_words(term)] = True
        self._update_coverage(evidence, request.provider_name)

    def discover_pairs(self, evidence: EvidenceSet) -> NDArray[np.int64]:
        return evidence.get_index(SnippetIndex).get_cooccurrences()[0]

    def extract_observations(self, evidence: EvidenceSet, pairs: Pairs) -> Observations:
        columns = compute_search_attributes(evidence, pairs)
        levels = AgreementLevels.from_attributes(evidence, pairs, columns)
        if not len(self.discover_pairs(evidence)):  # Finding nothing is no evidence until something has been found.
            levels.search_counts[:] = 0
        return Observations(
            columns,
            found_mask=(columns[STRENGTH] > 0) | (columns[PAIR_HIT_COUNT] > 0),
            weights=levels.compute_weights(),
            reestimate_weights=lambda probability: (
                levels.compute_weights(probability) + compute_correction(columns, levels)
            ),
            agreement_mask=levels.levels >= 0,
            saturated_mask=columns["together"] > 0,
        )

    def find_named_records(
        self, evidence: EvidenceSet, record_indices: Sequence[int], others: RecordIndex
    ) -> Iterable[int]:
        hits = {*self.get_snippets(evidence, [index]) for index in record_indices}
        return {*others.get_index(NameIndex).finder.find_records_in_snippet(hit.title, hit.snippet) for hit in hits}

    def get_snippets(self, evidence: EvidenceSet, record_indices: Sequence[int]) -> list[Hit]:
        return evidence.get_index(SnippetIndex).find_hits(record_indices)

    def fit_parameters(self, evidence: EvidenceSet) -> dict[str, float]:
        return query_batching.estimate_class_result_counts(evidence, self._parameters)

    async def acquire_training_sample(self, sampler: Sampler, budget: float) -> None:
        evidence, records = sampler.evidence, sampler.evidence.records

        def create_pair_searches(pairs: Pairs) -> list[EvidenceRequest]:
            keys = pairs.keys[self.get_requestable_mask(evidence, PAIR_SEARCH, pairs.keys)]
            requests = self.create_requests(evidence, PAIR_SEARCH, sampler.select_provider(self), keys)
            return list(islice(requests, min(MAX_SAMPLED_PAIRS, len(records)) // 2))

        # The records of a likely pair are adjacent, so that even a small sample contains whole pairs.
        pairs = sampler.likely_pairs[: len(records) // 2]
        indices = list_distinct_records(np.c_[pairs.left, pairs.right], sampler.rng.permutation(len(records)))
        await self._sample_names(sampler, indices[:MAX_SAMPLED_NAMES], sampler.spent + 0.6 * budget)
        ngrams = sampler.rng.permutation(list(records.get_index(query_batching.find_shared_ngrams)))
        requests = self._pack_ngrams(records, sampler.select_provider(self), ngrams[:MAX_SAMPLED_NGRAMS].tolist())
        await sampler.acquire_requests(requests, sampler.spent + 0.15 * budget)
        await sampler.acquire_requests(create_pair_searches(sampler.likely_pairs), sampler.spent + 0.125 * budget)
        # A run also searches for pairs that are uncertain only because of snippets.
        follow_ups = create_pair_searches(sampler.redraw_likely_pairs())
        sampler.follow_ups |= {request: NAME_SEARCH.name for request in follow_ups if request not in evidence.responses}
        await sampler.acquire_requests(follow_ups, sampler.spent + 0.125 * budget)

    def _update_coverage(self, evidence: EvidenceSet, provider_name: str) -> None:
        yields = evidence.get_index(ProviderYields)
        if len(self.providers) <= 1:
            history = yields.histories[provider_name]
            evidence.coverage.update(history.coverage)
            evidence.target_responses[PAIR_SEARCH.name] = history.pair_results
            return
        trusted = yields.list_trusted_histories(self.providers)
        ngram_masks = [history.coverage[NGRAM_SEARCH.name] for history in trusted]
        evidence.coverage[NGRAM_SEARCH.name] = np.any([np.zeros(len(evidence.records), bool), *ngram_masks], axis=0)
        evidence.coverage[NAME_SEARCH.name] = yields.compute_name_coverage(
            self.providers, NAME_SEARCH.name, self._read_only_names
        )
        results = (*history.pair_results.items() for history in trusted)
        evidence.target_responses[PAIR_SEARCH.name] = dict(sorted(results, key=lambda item: len(item[1].hits)))

    async def _sample_names(self, sampler: Sampler, indices: Targets, spend_limit: float) -> None:
        """Search in steps, so that batches are sized from earlier results and truncated names are requested again."""
        evidence, step = sampler.evidence, 8
        indices = indices[self.get_applicable_mask(evidence.records, NAME_SEARCH)[indices]]
        while True:
            failed_indices = [*request.record_indices for request in sampler.failed_requests]
            is_pending = ~evidence.coverage[NAME_SEARCH.name][indices] & ~np.isin(indices, failed_indices)
            pending, provider = indices[is_pending][: 12 * step], sampler.select_provider(self)
            # Each query has names of one dataset, so that training can simulate a search of that dataset only.
            groups = (pending[evidence.records.table_indices[pending] == side] for side in (0, 1))
            batches = (self.create_requests(evidence, NAME_SEARCH, provider, group) for group in groups)
            if not await sampler.acquire_requests((*islice(requests, step) for requests in batches), spend_limit):
                return
            step = min(2 * step, 256)

    def _pack_ngrams(self, records: RecordIndex, provider: Provider, ngrams: list[str]) -> Iterator[EvidenceRequest]:
        return self._pack_terms(records, provider, ((ngram, query_batching.NGRAM_RESULT_COUNT) for ngram in ngrams))

    def _pack_terms(
        self, records: RecordIndex, provider: Provider, terms: Iterable[tuple[str, float]]
    ) -> Iterator[EvidenceRequest]:
        queries = query_batching.pack_terms(terms, self._searches[provider.name].connector, self._context)
        return (create_search_request(records, provider.name, query) for query in queries)


def create_search_request(records: RecordIndex, provider_name: str, query: Query) -> EvidenceRequest:
    """Find the request type and the records of `query`, which may be another job's and cover no record."""
    finder, terms = records.get_index(NameIndex).finder, (*query.all_of, *query.any_of)
    indices, request_type = [*finder.find_records_by_name(term) for term in terms], NAME_SEARCH
    if len(query.all_of) > 1:
        request_type = PAIR_SEARCH
    elif not indices:
        indices, request_type = [*finder.find_records_by_words(term) for term in terms], NGRAM_SEARCH
    return EvidenceRequest(request_type.name, provider_name, query.key, tuple(indices))
