"""`EvidenceSource`: the one interface through which evidence is planned, fetched and interpreted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from frugalink.connectors.base import Hit
from frugalink.engine.effect_model import Effects
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs
lazy from frugalink.engine.evidence.contexts import ActionBenefits, PlanningContext, ScoringContext, SourceEstimate
lazy from frugalink.engine.evidence.record_index import RecordIndex
lazy from frugalink.engine.scheduler import Provider

# What a request must cover to be evidence for a pair: its left record, its right record, either, or the pair.
type Scope = Literal["left", "right", "either", "pair"]
type Targets = NDArray[np.int64]  # Record indices, or pair keys for a request type of scope "pair".
type Attributes = dict[str, Floats]  # Columns by attribute name. NaN means not acquired, not "nothing found".
type Mask = NDArray[np.bool_]

# Attributes of one record of a pair have these prefixes. In deduplication they become minimum and maximum.
LEFT_PREFIX, RIGHT_PREFIX = "left name: ", "right name: "


@dataclass(frozen=True)
class RequestType:
    """A type of request. Each of its `scopes` gives one acquisition action, named "NAME:SCOPE".

    Attributes:
        name: Identifies it in models, journals and reports.
        scopes: ("left",), ("right",), ("left", "right"), ("either",) or ("pair",).
        parents: The request types that must first cover the same records. A batched parent is acquired in an
            earlier round; any other is fetched with the request.
        is_batched: One request covers several targets, so requests come from `EvidenceSource.propose_batches`.
        discovers_pairs: A request for a record can find a match that blocking missed.
    """

    name: str
    scopes: tuple[Scope, ...]
    parents: tuple[str, ...] = ()
    is_batched: bool = False
    discovers_pairs: bool = False

    @property
    def is_pairwise(self) -> bool:
        return self.scopes == ("pair",)

    @property
    def is_indirect(self) -> bool:
        """Whether a request is about something that records share, such as a word. Such a type must be batched."""
        return self.scopes == ("either",)

    def get_targets(self, records: RecordIndex, request: EvidenceRequest) -> set[int]:
        return records.get_pair_keys(request.record_indices) if self.is_pairwise else set(request.record_indices)


@dataclass(frozen=True)
class SourcePrior:
    """What a source assumes without labels. Its weights come from `Observations` or `estimate_weights`."""

    attribute_name: str  # The attribute that holds the weights, in models and explanations.
    effects: Effects  # Used by the planner if the model has no trained effects of this source.


@dataclass(frozen=True, eq=False)
class Observations:
    """What a source's responses say about some pairs. Every array has one row for each pair.

    Attributes:
        columns: The input of the evidence classifier.
        found_mask: The pairs for which something was found. Default: those that the source covers.
        weights: The prior match weights, log(m / u); zero for a pair without evidence.
        reestimate_weights: One EM step: new weights from the match probabilities under `weights`.
        agreement_mask: The pairs that a response supports. Their field log-odds are raised to those of a random
            pair, so that a match which blocking missed can be linked.
        saturated_mask: The pairs whose `weights` no further request to this source would change.
    """

    columns: Attributes
    found_mask: Mask | None = None
    weights: Floats | None = None
    reestimate_weights: Callable[[Floats], Floats] | None = None
    agreement_mask: Mask | None = None
    saturated_mask: Mask | None = None


class Sampler(Protocol):
    """What a source can use to acquire its part of a training sample. See `training_sample.TrainingSampler`."""

    evidence: EvidenceSet
    rng: np.random.Generator
    likely_pairs: Pairs
    spent: float
    follow_ups: dict[EvidenceRequest, str]

    @property
    def failed_requests(self) -> Collection[EvidenceRequest]: ...
    def select_provider(self, source: EvidenceSource) -> Provider: ...
    def redraw_likely_pairs(self) -> Pairs: ...
    async def acquire_requests(self, requests: Iterable[EvidenceRequest], spend_limit: float) -> bool: ...
    async def acquire_default_sample(self, source: EvidenceSource, budget: float) -> None: ...


class EvidenceSource(ABC):
    """A priced source of evidence. It holds no state of a job: that is in `EvidenceSet` and its `RecordIndex`.

    The defaults suit a source with one request type, one request for each target, and content hashes as cache keys.

    Attributes:
        name: Part of the job id. The attributes of a source without a `prior` must start with "NAME: ".
        request_types: The requests that it offers.
        providers: Providers of the same kind of response. See `select_provider`.
        prior: Lets it work without labels. Without one, the model must have been trained with this source.
        is_self_contained: Its responses affect no attribute of another source.
        max_round_size: The maximum number of its requests in one round, for a source that learns from each round.
    """

    name: str
    request_types: tuple[RequestType, ...]
    providers: tuple[Provider, ...]
    prior: SourcePrior | None = None
    is_self_contained = True
    max_round_size: int | None = None

    @abstractmethod
    async def fetch_response(
        self, evidence: EvidenceSet, request: EvidenceRequest, parent_responses: Mapping[str, Any]
    ) -> Any:
        """Make one attempt at `request`, and return JSON or a `ProviderResponse`.

        `parent_responses` has, by parent type name, its response, a tuple of the responses for both records of a
        pair, or the snippets of a batched parent.
        """

    @abstractmethod
    def extract_observations(self, evidence: EvidenceSet, pairs: Pairs) -> Observations:
        """Return what the responses in `evidence` say about `pairs`, which are sorted by key."""

    def estimate_weights(self, evidence: EvidenceSet, context: ScoringContext) -> SourceEstimate | None:
        """Return match weights that depend on the pairs' scores so far. They are added to `Observations.weights`."""
        return None

    def estimate_benefits(self, evidence: EvidenceSet, context: PlanningContext) -> Iterable[ActionBenefits]:
        """Return benefits that the effects do not describe, such as that of a request as a training example."""
        return ()

    def get_max_cost(self, records: RecordIndex, request: EvidenceRequest) -> float | None:
        """Return the amount to reserve for `request`, or None if it costs its provider's fixed price."""
        return None

    def get_cost(self, response: Any) -> float | None:
        """Return what `response` cost, or None if it cost its provider's fixed price."""
        return None

    def select_provider(self, evidence: EvidenceSet, unavailable_names: Collection[str]) -> Provider | None:
        """Return the provider for the next requests, or None if none is available."""
        available = (provider for provider in self.providers if provider.name not in unavailable_names)
        return min(available, key=lambda provider: provider.price, default=None)

    def get_applicable_mask(self, records: RecordIndex, request_type: RequestType) -> Mask:
        """Return the records to which a type that is not pairwise applies. No child waits for the others."""
        applies = [side in request_type.scopes or request_type.is_indirect for side in ("left", "right")]
        return np.array(applies)[records.table_indices]

    def get_requestable_mask(self, evidence: EvidenceSet, request_type: RequestType, targets: Targets) -> Mask:
        """Return which of `targets` can be usefully requested, given `evidence`."""
        return np.ones(len(targets), bool)

    def get_request_targets(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest
    ) -> Collection[int]:
        """Return the targets for which `create_requests` yields `request`. They are not planned again if it fails."""
        return request_type.get_targets(evidence.records, request)

    def create_requests(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets
    ) -> Iterator[EvidenceRequest]:
        """Yield requests that cover `targets`, in order. A batched type groups several targets in one request."""
        for target in targets.tolist():
            record_indices = divmod(target, 1 << 32) if request_type.is_pairwise else (target,)
            key = " ".join(map(evidence.records.get_content_hash, record_indices))
            yield EvidenceRequest(request_type.name, provider.name, key, record_indices)

    def propose_batches(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets, benefits: Floats
    ) -> Iterator[EvidenceRequest]:
        """Yield the planner's options for a batched type, best first. `benefits` are those of the sorted `targets`."""
        return self.create_requests(evidence, request_type, provider, targets[np.argsort(-benefits, kind="stable")])

    def parse_cache_keys(self, records: RecordIndex, provider: Provider, keys: list[str]) -> Iterator[EvidenceRequest]:
        """Yield the requests for those of the stored `keys`, from any job, that are about `records`."""
        indices = {records.get_content_hash(index): index for index in range(len(records) if keys else 0)}
        for key in keys:
            if indices.keys() >= set(hashes := key.split()):
                record_indices = tuple(indices[content_hash] for content_hash in hashes)
                yield EvidenceRequest(self.request_types[0].name, provider.name, key, record_indices)

    def parse_dependent_keys(
        self, evidence: EvidenceSet, provider: Provider, keys: list[str]
    ) -> Iterable[EvidenceRequest]:
        """Return the requests for those of the stored `keys` that are about something which a response names."""
        return ()

    def describe_requests(self, records: RecordIndex) -> list[str]:
        """Return what all requests have in common, for a dry run."""
        return []

    def format_request(self, records: RecordIndex, request: EvidenceRequest) -> str:
        """Return `request` as a dry run shows it."""
        return f"{request.type_name}({', '.join(records.names[index] for index in request.record_indices)})"

    def index_response(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest, response: Any
    ) -> None:
        """Record in `evidence` which targets `response` covers, and update the source's own indexes."""
        targets = request_type.get_targets(evidence.records, request)
        evidence.target_responses[request_type.name].update(dict.fromkeys(targets, response))
        if not request_type.is_pairwise:
            evidence.coverage[request_type.name][list(targets)] = True

    def discover_pairs(self, evidence: EvidenceSet) -> NDArray[np.int64]:
        """Return the keys of the pairs that responses mention. They become candidate pairs."""
        return np.empty(0, np.int64)

    def find_named_records(
        self, evidence: EvidenceSet, record_indices: Sequence[int], others: RecordIndex
    ) -> Iterable[int]:
        """Return those of `others`, which are not the job's records, that responses about `record_indices` name."""
        return ()

    def get_snippets(self, evidence: EvidenceSet, record_indices: Sequence[int]) -> list[Hit]:
        """Return text about `record_indices` for explanations, most relevant first."""
        return []

    async def acquire_training_sample(self, sampler: Sampler, budget: float) -> None:
        """Acquire evidence that costs at most `budget`, selected without labels."""
        await sampler.acquire_default_sample(self, budget)

    def fit_parameters(self, evidence: EvidenceSet) -> dict[str, float]:
        """Return values learned from the training sample, for `EffectModel.source_parameters`."""
        return {}


def align_rows(pairs: Pairs, keys: NDArray[np.int64], rows: np.ndarray, default: float) -> Floats:
    """Return a row for each of `pairs`: that of `rows` whose entry in `keys` is the pair's key, or `default`."""
    aligned = np.full((len(pairs), *rows.shape[1:]), default, np.float64)
    indices, found_mask = pairs.find_keys(keys)
    aligned[indices[found_mask]] = rows[found_mask]
    return aligned


def list_distinct_records(*index_arrays: NDArray[np.integer]) -> Targets:
    """Return the record indices in order of first occurrence."""
    indices = np.concatenate([array.ravel() for array in index_arrays])
    return indices[np.sort(np.unique(indices, return_index=True)[1])].astype(np.int64)
