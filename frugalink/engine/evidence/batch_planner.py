"""Build the dependency graph of possible requests, and select a batch with Tabu search."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.engine.evidence.benefit_tables import BenefitTables
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.source import EvidenceSource, Mask, RequestType, Targets
from frugalink.engine.evidence.source_set import SourceSet, get_batch_type_name
from frugalink.graph import ResourceGraph, TableBenefit, tabu

MAX_PROPOSALS = 200_000  # For each batched request type.
MAX_FAILURES = 8  # A dependent request type that has never succeeded is then given up, for this run.
COVERAGE_SCHEMA = pl.Schema({"vertex": pl.Int64, "target": pl.Int64, "type_name": pl.String})


@dataclass(frozen=True)
class Batch:
    requests: list[EvidenceRequest]
    cost: float
    benefit: float
    cost_reduction: float  # `benefit`, with a missed match counted once instead of at both of its records.

    def limit_round_size(self, sources: SourceSet) -> Batch:
        """Keep the first `max_round_size` requests of each source."""
        counts, requests = Counter[str](), []
        for request in self.requests:
            source = sources.sources_by_type[request.type_name]
            counts[source.name] += 1
            if counts[source.name] <= (source.max_round_size or len(self.requests)):
                requests.append(request)
        return replace(self, requests=requests, benefit=self.benefit * len(requests) / max(len(self.requests), 1))


class BatchPlanner:
    """Plans one round, without `failed_requests` and without the providers in `unavailable_names`."""

    def __init__(
        self,
        sources: SourceSet,
        evidence: EvidenceSet,
        benefits: BenefitTables,
        failed_requests: Collection[EvidenceRequest],
        unavailable_names: Collection[str],
    ) -> None:
        self._sources, self._evidence, self._benefits, self._failed = sources, evidence, benefits, failed_requests
        self._providers = {
            source.name: source.select_provider(evidence, unavailable_names) for source in sources.sources
        }
        self._records = np.flatnonzero(np.bincount(benefits.get_targets("either")[1]))
        self._pair_keys = benefits.get_targets("pair")[1]

    def list_replaceable_providers(self) -> set[str]:
        """Return the names of the selected providers of the sources that have several."""
        sources = (source for source in self._sources.sources if len(source.providers) > 1)
        return {provider.name for source in sources if (provider := self._providers[source.name])}

    def plan_batch(self, budget: float) -> Batch:
        if not len(self._records):
            return Batch([], 0.0, 0.0, 0.0)
        benefits, sources = self._benefits, self._sources
        proposals = {get_batch_type_name(source): [*self._iter_proposals(source, budget)] for source in sources.sources}
        positions = np.zeros(len(sources.records), np.intp)
        positions[self._records] = np.arange(len(self._records))
        left, right = positions[self._pair_keys >> 32], positions[self._pair_keys & 0xFFFFFFFF]
        groups = {name: len(requests) for name, requests in proposals.items()}
        graph = sources.type_graph.expand(len(self._records), pairs=(left, right), groups=groups, symmetric=True)
        batches = {graph.vertices(name)[i]: request for name in proposals for i, request in enumerate(proposals[name])}
        vertices, rows, bits = self._build_incidence(graph, batches, budget).T
        plan = tabu(graph, TableBenefit(vertices, rows, bits, benefits.tables), budget)
        is_planned, masks = np.isin(vertices, plan.vertices), np.zeros(len(benefits.tables), np.int64)
        np.bitwise_or.at(masks, rows[is_planned], 1 << bits[is_planned])
        requests = [batches[vertex] for vertex in plan.vertices.tolist() if vertex in batches]
        for name, request_type in sources.request_types.items():
            if not request_type.is_indirect:
                vertex_range = graph.vertices(name)
                indices = plan.vertices[(plan.vertices >= vertex_range.start) & (plan.vertices < vertex_range.stop)]
                targets = self._get_vertex_targets(request_type)[indices - vertex_range.start]
                if len(targets) > 1 and sources.sources_by_type[name].max_round_size:
                    targets = self._sort_by_benefit(request_type, targets)
                requests += self._create_requests(request_type, targets, requests)
        return Batch(list(dict.fromkeys(requests)), plan.cost, plan.benefit, benefits.compute_cost_reduction(masks))

    def _iter_proposals(self, source: EvidenceSource, budget: float) -> Iterator[EvidenceRequest]:
        if provider := self._providers[source.name]:
            limit = int(min(2 * budget / max(provider.price, 1e-9) + 4, MAX_PROPOSALS))
            for request_type in source.request_types:
                if request_type.is_batched:
                    targets, benefits = self._compute_target_benefits(request_type)
                    requests = source.propose_batches(self._evidence, request_type, provider, targets, benefits)
                    yield from islice(self._filter_new_requests(requests), limit)

    def _compute_target_benefits(self, request_type: RequestType) -> tuple[Targets, np.ndarray]:
        """Return the requestable targets, and the benefit of each alone or as an equal part of a set of actions."""
        tables, masks = self._benefits.tables, np.arange(self._benefits.tables.shape[1])
        columns = [(np.empty(0, np.int64), np.empty(0))]
        for bit, action in enumerate(self._benefits.actions):
            if action.request_type is request_type:
                supersets, (rows, targets) = masks[masks >> bit & 1 == 1], self._benefits.get_targets(action.scope)
                marginal_benefits = tables[:, supersets] - tables[:, supersets ^ 1 << bit]
                columns.append((targets, (marginal_benefits / np.bitwise_count(supersets)).max(axis=1)[rows]))
        targets, benefits = map(np.concatenate, zip(*columns, strict=True))
        targets, inverse = np.unique(targets, return_inverse=True)
        benefits = np.bincount(inverse, benefits)
        is_acquired, is_requestable = self._get_target_states(request_type, targets)
        selected_mask = is_requestable & ~is_acquired & (benefits > 0) & self._get_ready_mask(request_type, targets)
        return targets[selected_mask], benefits[selected_mask]

    def _sort_by_benefit(self, request_type: RequestType, targets: Targets) -> Targets:
        benefits = dict(zip(*(array.tolist() for array in self._compute_target_benefits(request_type)), strict=True))
        return np.array(sorted(targets.tolist(), key=lambda target: -benefits.get(target, 0.0)), np.int64)

    def _build_incidence(
        self, graph: ResourceGraph, batches: dict[int, EvidenceRequest], budget: float
    ) -> NDArray[np.int64]:
        """Set the costs and acquired flags of `graph`, and return (vertex, benefit table row, action bit) triples."""
        sources = self._sources
        graph.cost[list(batches)] = [sources.get_price(request) for request in batches.values()]
        batch_rows = [
            (vertex, target, request.type_name)
            for vertex, request in batches.items()
            for target in sources.request_types[request.type_name].get_targets(sources.records, request)
        ]
        pair_frames: list[pl.DataFrame] = []
        frames = [pl.DataFrame(batch_rows, COVERAGE_SCHEMA, orient="row")]
        for request_type in (sources.request_types[t.name] for t in graph.types if t.name in sources.request_types):
            name, targets = request_type.name, self._get_vertex_targets(request_type)
            vertices = np.array(graph.vertices(name), int)
            provider = self._providers[sources.sources_by_type[name].name]
            is_acquired, is_requestable = self._get_target_states(request_type, targets)
            is_requestable &= provider is not None
            graph.acquired[vertices] = is_acquired
            graph.cost[vertices] = np.where(is_requestable, provider.price if provider else 0.0, 2 * budget + 1)
            # A single target of a batched type is useful only as a parent: a proposal gives the same evidence.
            if not request_type.is_batched:
                offered_mask = is_requestable & ~is_acquired
                frame = pl.DataFrame({"vertex": vertices[offered_mask], "target": targets[offered_mask]})
                (pair_frames if request_type.is_pairwise else frames).append(frame.with_columns(type_name=pl.lit(name)))
        uses = pl.concat(
            pl.DataFrame(self._benefits.get_targets(scope), ["row", "target"], orient="col").with_columns(
                type_name=pl.lit(request_type.name), bit=bit
            )
            for bit, (_, request_type, scope) in enumerate(self._benefits.actions)
        )
        joined = pl.concat(pair_frames + frames).join(uses, ["target", "type_name"], maintain_order="left_right")
        return joined.select("vertex", "row", "bit").to_numpy()

    def _get_vertex_targets(self, request_type: RequestType) -> Targets:
        return self._pair_keys if request_type.is_pairwise else self._records

    def _get_target_states(self, request_type: RequestType, targets: Targets) -> tuple[Mask, Mask]:
        """Return which of `targets` are acquired or need no request, and which can be requested."""
        name, evidence = request_type.name, self._evidence
        source = self._sources.sources_by_type[name]
        is_requestable = source.get_requestable_mask(evidence, request_type, targets)
        if not request_type.is_indirect:  # Otherwise a different request may cover the same targets.
            failed_requests = [request for request in self._failed if request.type_name == name]
            failed_targets = [
                *source.get_request_targets(evidence, request_type, request) for request in failed_requests
            ]
            is_requestable = is_requestable & ~np.isin(targets, failed_targets)
            if request_type.parents and len(failed_requests) >= MAX_FAILURES:
                is_requestable &= any(request.type_name == name for request in evidence.responses)
        if request_type.is_pairwise:
            return evidence.get_pair_coverage(name, targets), is_requestable
        is_applicable = self._sources.get_applicable_mask(name)[targets]
        return evidence.coverage[name][targets] | ~is_applicable, is_requestable & is_applicable

    def _get_ready_mask(self, request_type: RequestType, targets: Targets) -> Mask:
        """A target that waits for a batched ancestor is valued again in the next round, as that may resolve it."""
        is_ready = np.ones(len(targets), bool)
        for name in self._sources.list_batched_ancestors(request_type.name):
            ancestor = self._sources.request_types[name]
            for parent_targets in (
                (targets,) if ancestor.is_pairwise == request_type.is_pairwise else divmod(targets, 1 << 32)
            ):
                is_ready &= self._get_target_states(ancestor, parent_targets)[0]
        return is_ready

    def _create_requests(
        self, request_type: RequestType, targets: Targets, planned: list[EvidenceRequest]
    ) -> list[EvidenceRequest]:
        source, records = self._sources.sources_by_type[request_type.name], self._sources.records
        if not (provider := self._providers[source.name]):
            return []
        planned = [request for request in planned if request.type_name == request_type.name]
        covered = [*request_type.get_targets(records, request) for request in planned]
        targets = targets[self._get_ready_mask(request_type, targets) & ~np.isin(targets, covered)]
        return list(self._filter_new_requests(source.create_requests(self._evidence, request_type, provider, targets)))

    def _filter_new_requests(self, requests: Iterable[EvidenceRequest]) -> Iterator[EvidenceRequest]:
        responses = self._evidence.responses
        return (request for request in requests if request not in self._failed and request not in responses)
