"""The sources of one job, and the acquisition actions that they offer."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import EvidenceSource, Mask, RequestType, Scope
from frugalink.errors import InputError
from frugalink.graph import ResourceType, TypeGraph
from frugalink.records.table import Pairs
lazy from frugalink.engine.scheduler import Provider

MAX_ACTIONS = 31  # Each is one bit of an int32 mask.


class AcquisitionAction(NamedTuple):
    """One way to get evidence for a pair. Its index in `SourceSet.actions` is its bit in every action mask."""

    source: EvidenceSource
    request_type: RequestType
    scope: Scope


class SourceSet:
    def __init__(
        self, records: RecordIndex, sources: Sequence[EvidenceSource], read_only_names: frozenset[str] = frozenset()
    ) -> None:
        """Raise `InputError` if `sources` cannot be used together on `records`."""
        self.records, self.sources = records, sources
        self.read_only_names = read_only_names  # Of providers whose stored responses count, but which get no request.
        self.providers = {provider.name: provider for source in sources for provider in source.providers}
        typed_sources = [(source, request_type) for source in sources for request_type in source.request_types]
        self.request_types = {request_type.name: request_type for _, request_type in typed_sources}
        self.sources_by_type = {request_type.name: source for source, request_type in typed_sources}
        self.actions = [
            AcquisitionAction(source, request_type, scope)
            for source, request_type in typed_sources
            for scope in request_type.scopes
            if source.providers
        ]
        self.action_names = [f"{action.request_type.name}:{action.scope}" for action in self.actions]
        self.type_graph = TypeGraph(chain.from_iterable(map(_list_vertex_types, sources)))  # Rejects cycles.
        if len(self.actions) > MAX_ACTIONS:
            raise InputError(f"A job can have {MAX_ACTIONS} acquisition actions, got {', '.join(self.action_names)}.")
        for name, request_type in self.request_types.items():
            if records.datasets.is_deduplication and request_type.scopes in (("left",), ("right",)):
                raise InputError(f'In deduplication, resource {name!r} must have per="record" or per="pair".')
            for parent in request_type.parents:
                if not (parent_source := self.sources_by_type[parent]).providers:
                    raise InputError(f"Resource {name!r} has parent {parent!r}: add `{parent_source.name}`.")

    def create_evidence(self, responses: Iterable[tuple[EvidenceRequest, Any]] = ()) -> EvidenceSet:
        evidence = EvidenceSet(self.records)
        for request, response in responses:
            self.add_response(evidence, request, response)
        return evidence

    def add_response(self, evidence: EvidenceSet, request: EvidenceRequest, response: Any) -> None:
        if request not in evidence.responses:
            evidence.responses[request] = response
            request_type = self.request_types[request.type_name]
            self.sources_by_type[request.type_name].index_response(evidence, request_type, request, response)

    def get_price(self, request: EvidenceRequest) -> float:
        max_cost = self.get_max_cost(request)
        return self.providers[request.provider_name].price if max_cost is None else max_cost

    def get_max_cost(self, request: EvidenceRequest) -> float | None:
        return self.sources_by_type[request.type_name].get_max_cost(self.records, request)

    @property
    def writable_providers(self) -> dict[str, Provider]:
        """The providers to which requests may be sent, by name."""
        return {name: provider for name, provider in self.providers.items() if name not in self.read_only_names}

    def get_applicable_mask(self, type_name: str) -> Mask:
        return self.sources_by_type[type_name].get_applicable_mask(self.records, self.request_types[type_name])

    def get_action_mask(self, source: EvidenceSource) -> int:
        return sum(1 << bit for bit, action in enumerate(self.actions) if action.source is source)

    def list_batched_ancestors(self, type_name: str) -> set[str]:
        """Return the request types that must be acquired in an earlier round than `type_name`."""
        parents = self.request_types[type_name].parents
        batched_parents = {parent for parent in parents if self.request_types[parent].is_batched}
        return batched_parents.union(*map(self.list_batched_ancestors, parents))

    def get_discovery_mask(self, evidence: EvidenceSet | None = None) -> Mask:
        """Return the records that a request type with `discovers_pairs` applies to, or has covered in `evidence`."""
        mask = np.zeros(len(self.records), bool)
        for name, request_type in self.request_types.items():
            if request_type.discovers_pairs and self.sources_by_type[name].providers:
                mask |= evidence.coverage[name] if evidence else self.get_applicable_mask(name)
        return mask

    def compute_acquired_masks(self, evidence: EvidenceSet, pairs: Pairs) -> NDArray[np.int32]:
        """Return, for each of `pairs`, the mask of the actions that have covered it."""
        masks = np.zeros(len(pairs), np.int32)
        for bit, (_, request_type, scope) in enumerate(self.actions):
            if scope == "pair":
                is_covered = evidence.get_pair_coverage(request_type.name, pairs.keys)
            else:
                left, right = (evidence.coverage[request_type.name][indices] for indices in (pairs.left, pairs.right))
                is_covered = {"left": left, "right": right, "either": left | right}[scope]
            masks |= is_covered.astype(np.int32) << bit
        return masks


def get_batch_type_name(source: EvidenceSource) -> str:
    return f"{source.name} batch"


def _list_vertex_types(source: EvidenceSource) -> Iterable[ResourceType]:
    """The planner sets prices in each round. Both datasets share one index, so every record type is per "left"."""
    if any(request_type.is_batched for request_type in source.request_types):
        yield ResourceType(get_batch_type_name(source), "group", 0.0)
    for request_type in source.request_types:
        if not request_type.is_indirect:
            per: Literal["pair", "left"] = "pair" if request_type.is_pairwise else "left"
            yield ResourceType(request_type.name, per, 0.0, request_type.parents)
