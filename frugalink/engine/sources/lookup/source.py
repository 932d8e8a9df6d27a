"""A register as an evidence source: look up a record, and then perhaps fetch the details of its first entry."""

import asyncio
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.connectors.base import Hit
from frugalink.connectors.lookup import Entry, EntryDetails, LookupConnector, LookupResult, get_details_key
from frugalink.engine.evidence.contexts import ActionBenefits, PlanningContext, ScoringContext, SourceEstimate
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import (
    EvidenceSource,
    Mask,
    Observations,
    RequestType,
    Scope,
    SourcePrior,
    Targets,
    align_rows,
)
from frugalink.engine.scheduler import Provider, ProviderResponse
from frugalink.engine.sources.lookup import prior
from frugalink.engine.sources.lookup.benefits import (
    estimate_details_values,
    estimate_entry_values,
    estimate_lookup_values,
    select_controls,
)
from frugalink.engine.sources.lookup.entry_features import DEFAULT_COEFFICIENTS
from frugalink.engine.sources.lookup.entry_index import EntryIndex, create_name_matcher, precompute_name_matches
from frugalink.engine.sources.lookup.entry_model import Resolution, compute_entry_probability, resolve_records
from frugalink.engine.sources.lookup.query_index import QueryIndex
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

MIN_DETAILS_PROBABILITY = 0.2  # That a first entry is correct, for its details to be worth requesting.


class LookupSource(EvidenceSource):
    """`name` prefixes the request types and attributes: "lookup" for a job's first register, then "lookup 2"."""

    def __init__(self, name: str, connector: LookupConnector, provider: Provider) -> None:
        self.name, self.providers, self._connector = name, (provider,), connector
        scopes: tuple[Scope, ...] = "left", "right"
        # A look-up is batched because one request covers all records with the same query.
        self.lookup_type = RequestType(name, scopes, is_batched=True, discovers_pairs=True)
        self._details_type = RequestType(f"{name} details", scopes, parents=(name,))
        self.request_types = (self.lookup_type, self._details_type)[: 1 + connector.supports_details]
        effects = prior.create_effects(name, self._details_type.name if connector.supports_details else None)
        self.prior = SourcePrior(f"{name}: same entry", effects)

    def get_entry_index(self, evidence: EvidenceSet) -> EntryIndex:
        return evidence.get_index(self._create_entry_index)

    def get_applicable_mask(self, records: RecordIndex, request_type: RequestType) -> Mask:
        return records.get_index(self._build_queries).numbers >= 0

    def get_requestable_mask(self, evidence: EvidenceSet, request_type: RequestType, targets: Targets) -> Mask:
        if request_type is self.lookup_type:
            right = evidence.records.datasets.right  # A table of entries is final: a new entry would not be in it.
            return np.full(len(targets), not (isinstance(right, EntryTable) and len(right)))
        index = self.get_entry_index(evidence)
        listings, is_requestable = index.get_tables()[0], ~evidence.coverage[self.name]
        probability = compute_entry_probability(listings.records, listings.features @ DEFAULT_COEFFICIENTS)
        for record in listings.records[(listings.ranks == 0) & (probability > MIN_DETAILS_PROBABILITY)].tolist():
            is_requestable[record] = index.results[record].has_details
        return is_requestable[targets]

    def get_request_targets(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest
    ) -> Collection[int]:
        if request_type is self.lookup_type:
            return request.record_indices
        index, entry_id = self.get_entry_index(evidence), _parse_entry_id(request)
        return [record for record in index.listing_records[entry_id] if index.results[record].entries[0].id == entry_id]

    def create_requests(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets
    ) -> Iterator[EvidenceRequest]:
        if request_type is self.lookup_type:
            return self._iter_lookups(evidence.records, provider, targets)
        results = map(self.get_entry_index(evidence).results.get, targets.tolist())
        entry_ids = dict.fromkeys(result.entries[0].id for result in results if result and result.entries)
        # Details belong to an entry and to no record, so that every record with that entry makes the same request.
        return (EvidenceRequest(request_type.name, provider.name, get_details_key(id_), ()) for id_ in entry_ids)

    def propose_batches(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets, benefits: Floats
    ) -> Iterator[EvidenceRequest]:
        numbers = evidence.records.get_index(self._build_queries).numbers[targets]
        totals = np.bincount(numbers, benefits)[numbers]
        return super().propose_batches(evidence, request_type, provider, targets, totals)

    def parse_cache_keys(self, records: RecordIndex, provider: Provider, keys: list[str]) -> Iterator[EvidenceRequest]:
        queries = records.get_index(self._build_queries)
        requests = (EvidenceRequest(self.name, provider.name, key, queries.find_records(key)) for key in keys)
        return (request for request in requests if request.record_indices)

    def parse_dependent_keys(
        self, evidence: EvidenceSet, provider: Provider, keys: list[str]
    ) -> Iterable[EvidenceRequest]:
        own_keys = set(map(get_details_key, self.get_entry_index(evidence).entry_numbers))
        return [EvidenceRequest(self._details_type.name, provider.name, key, ()) for key in keys if key in own_keys]

    def format_request(self, records: RecordIndex, request: EvidenceRequest) -> str:
        if request.type_name != self.name:
            return f"{request.provider_name}: details of {_parse_entry_id(request)}"
        query = records.get_index(self._build_queries).get_query(request.key)
        return "; ".join(
            [f"{request.provider_name}: {query.name}", *(f"{name}={value}" for name, value in query.fields)]
        )

    async def fetch_response(
        self, evidence: EvidenceSet, request: EvidenceRequest, parent_responses: Mapping[str, Any]
    ) -> Any:
        if request.type_name != self.name:
            return (await self._connector.fetch_details(_parse_entry_id(request))).to_json()
        result = await self._connector.look_up(evidence.records.get_index(self._build_queries).get_query(request.key))
        if not isinstance(evidence.records.datasets.right, EntryTable):
            await asyncio.to_thread(precompute_name_matches, evidence.records, result)
        return ProviderResponse(result.to_json(), result.reported_quota)

    def index_response(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest, response: Any
    ) -> None:
        index, record_indices = self.get_entry_index(evidence), list(request.record_indices)
        if request_type is self.lookup_type:
            index.add_result(record_indices, LookupResult.from_json(response))
            evidence.coverage[self.name][record_indices] = True
        else:
            index.add_details(entry_id := _parse_entry_id(request), EntryDetails.from_json(response))
            record_indices = index.listing_records[entry_id]
        for record in record_indices:
            if (entries := index.results[record].entries) and entries[0].id in index.details:
                evidence.coverage[self._details_type.name][record] = True
        evidence.get_index(_create_resolutions).pop(self.name, None)

    def resolve_records(self, evidence: EvidenceSet) -> Resolution:
        if self.name not in (resolutions := evidence.get_index(_create_resolutions)):
            resolutions[self.name] = resolve_records(evidence.records, *self.get_entry_index(evidence).get_tables())
        return resolutions[self.name]

    def discover_pairs(self, evidence: EvidenceSet) -> NDArray[np.int64]:
        return self.resolve_records(evidence).keys

    def extract_observations(self, evidence: EvidenceSet, pairs: Pairs) -> Observations:
        resolution, is_looked_up = self.resolve_records(evidence), evidence.coverage[self.name]
        shared = align_rows(pairs, resolution.keys, resolution.probability, 0.0)
        resolved = np.where(is_looked_up, resolution.resolved_probability, np.nan)
        columns = {
            "probability of a shared entry": shared,
            "rank": align_rows(pairs, resolution.keys, resolution.ranks + 1, np.nan),
            "probability of another entry": np.fmax(resolved[pairs.left], resolved[pairs.right]) - shared,
            "records looked up": 1.0 * is_looked_up[pairs.left] + is_looked_up[pairs.right],
        }
        return Observations({f"{self.name}: {name}": column for name, column in columns.items()}, shared > 0)

    def estimate_weights(self, evidence: EvidenceSet, context: ScoringContext) -> SourceEstimate:
        records, pairs, is_looked_up = evidence.records, context.pairs, evidence.coverage[self.name]
        resolution, numbers = self.resolve_records(evidence), records.get_index(self._build_queries).numbers
        is_independent = (
            is_looked_up[pairs.left] & is_looked_up[pairs.right] & (numbers[pairs.left] != numbers[pairs.right])
        )
        weights = prior.compute_weights(records, context, resolution, is_independent)
        reliability = prior.estimate_reliability(
            context, resolution, is_looked_up, len(np.unique(numbers[is_looked_up]))
        )
        return SourceEstimate(
            weights * min(reliability / prior.PRIOR_RELIABILITY, 1.0),
            reliability,
            prior.estimate_extra_match_factors(context, resolution)
            if reliability > prior.PRIOR_RELIABILITY
            else (0.0, 0.0),
        )

    def estimate_benefits(self, evidence: EvidenceSet, context: PlanningContext) -> Iterable[ActionBenefits]:
        resolved, is_looked_up = self.resolve_records(evidence).resolved_probability, evidence.coverage[self.name]
        records, right = np.arange(len(resolved)), context.problem.datasets.right
        if isinstance(right, EntryTable):
            if not len(right):
                resolutions = evidence.get_index(_create_resolutions).items()
                others = [resolution.resolved_probability for name, resolution in resolutions if name != self.name]
                values = estimate_entry_values(context, resolved, is_looked_up, others)
                yield ActionBenefits(f"{self.name}:left", records, values, is_additive=False)
            return
        if not (reliability := context.reliabilities[self.name]):
            return
        if is_looked_up.any() and reliability < prior.CONFIRMED_RELIABILITY:
            controls = select_controls(context, is_looked_up)
            yield ActionBenefits(f"{self.name}:left", controls, np.full(len(controls), context.control_value))
        for table_index, (side, _) in enumerate(context.problem.datasets.iter_tables()):
            is_in_table = evidence.records.table_indices == table_index
            values = reliability * estimate_lookup_values(context, evidence.records, is_looked_up & is_in_table, side)
            yield ActionBenefits(f"{self.name}:{side}", records[is_in_table], values[is_in_table], is_additive=False)
            if self._details_type in self.request_types:
                has_details = evidence.coverage[self._details_type.name] & is_in_table
                values = estimate_details_values(context, self.resolve_records(evidence), has_details)[is_in_table]
                yield ActionBenefits(f"{self._details_type.name}:{side}", records[is_in_table], values, False)

    def find_named_records(
        self, evidence: EvidenceSet, record_indices: Sequence[int], others: RecordIndex
    ) -> Iterable[int]:
        matcher, names = (
            others.get_index(create_name_matcher),
            self.get_entry_index(evidence).list_names(record_indices),
        )
        return {index for words in names for index, _ in matcher.find_records(words)}

    def get_snippets(self, evidence: EvidenceSet, record_indices: Sequence[int]) -> list[Hit]:
        """Return the entries that are most probably all of the records, and then those of each look-up."""
        index = self.get_entry_index(evidence)
        matches, hits = index.get_tables()[1], []
        named = {record: set(matches.entries[matches.records == record].tolist()) for record in record_indices}
        listed = {record: index.results[record].entries for record in record_indices if record in index.results}
        for record, entries in listed.items():
            named[record] |= {index.entry_numbers[entry.id] for entry in entries}
        shared = set.intersection(*named.values()) if named else set()
        for record, entries in listed.items():
            for rank, entry in enumerate(entries, 1):
                origin = f'{self.providers[0].name}, entry {rank} for "{evidence.records.names[record]}"'
                is_shared = index.entry_numbers[entry.id] in shared
                hits.append((not is_shared, rank, _format_entry(index.get_detailed_entry(entry), origin)))
        for number in shared - {index.entry_numbers[entry.id] for entries in listed.values() for entry in entries}:
            origin = f"{self.providers[0].name}, entry for another record"
            hits.append((False, 0, _format_entry(index.get_detailed_entry(index.entries[number]), origin)))
        return [hit for _, _, hit in sorted(hits, key=lambda item: (*item[:2], item[2].url))]

    def _create_entry_index(self, records: RecordIndex) -> EntryIndex:
        if not isinstance(right := records.datasets.right, EntryTable):
            return EntryIndex(records)
        offset = records.datasets.right_offset
        return EntryIndex(records, {entry_id: offset + row for entry_id, row in right.rows.get(self.name, {}).items()})

    def _build_queries(self, records: RecordIndex) -> QueryIndex:
        return QueryIndex(records, self._connector)

    def _iter_lookups(self, records: RecordIndex, provider: Provider, targets: Targets) -> Iterator[EvidenceRequest]:
        queries, seen_keys = records.get_index(self._build_queries), set()
        for key in filter(None, map(queries.get_key, map(int, targets))):
            if key not in seen_keys:
                seen_keys.add(key)
                yield EvidenceRequest(self.name, provider.name, key, queries.find_records(key))


def _create_resolutions(records: RecordIndex) -> dict[str, Resolution]:
    """Create the cache of each look-up source's resolution, by source name."""
    return {}


def _parse_entry_id(request: EvidenceRequest) -> str:
    return str(json.loads(request.key)[1])


def _format_entry(entry: Entry, origin: str) -> Hit:
    parts = [origin + ("" if entry.score is None else f", score {entry.score:g}")]
    parts += [f"{name}: {value}" for name, value in entry.fields.items()]
    parts += [f"aliases: {'; '.join(entry.aliases)}"] * bool(entry.aliases)
    return Hit(entry.name, entry.id, ". ".join(parts))
