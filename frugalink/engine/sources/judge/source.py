"""The `EvidenceSource` of one judge."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from frugalink.connectors.base import Hit
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.judge import JudgeConnector, JudgeQuery, UnusableResponse
from frugalink.engine.evidence.contexts import ActionBenefits, PlanningContext, ScoringContext, SourceEstimate
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.record_index import Columns, RecordIndex
from frugalink.engine.evidence.source import EvidenceSource, Observations, RequestType, Sampler, SourcePrior, Targets
from frugalink.engine.scheduler import Provider, ProviderResponse
from frugalink.engine.sources.judge.benefits import compute_benefits
from frugalink.engine.sources.judge.verdict_model import VerdictLearner, VerdictModel
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

VERDICT_NAMES = frozendict({1: "same", 0: "different", 0.5: "unsure"})


class _JudgeRequestType(RequestType):
    """A request's first record is compared with each of the others. Those are not compared with each other."""

    def get_targets(self, records: RecordIndex, request: EvidenceRequest) -> set[int]:
        return set(_list_pair_keys(request))


@dataclass
class _JudgeState:
    """The model that the last scoring of an evidence set fitted, which planning and explanations then read."""

    model: VerdictModel | None = None
    learner: VerdictLearner | None = None
    failed_keys: set[int] = field(default_factory=set)  # The pairs whose requests failed permanently in this run.


class JudgeSource(EvidenceSource):
    """A request shows one record and up to `connector.capabilities.page_size` of its candidates.

    Args:
        name: The name of the source and of its request type.
        connector: The judge.
        provider: Its price and limits.
    """

    is_self_contained = False
    max_round_size = 100

    def __init__(self, name: str, connector: JudgeConnector, provider: Provider) -> None:
        self.name, self._connector = name, connector
        # With token prices, the provider's price only sizes the rounds.
        min_reservation = connector.get_max_cost(JudgeQuery({}, ({},)))
        self.providers = (provider if min_reservation is None else replace(provider, price=min_reservation),)
        self.request_types = (_JudgeRequestType(name, ("pair",), is_batched=True),)
        self.prior = SourcePrior(f"{name}: verdicts on this and similar pairs", {})

    def create_requests(
        self, evidence: EvidenceSet, request_type: RequestType, provider: Provider, targets: Targets
    ) -> Iterator[EvidenceRequest]:
        page_size, order = self._connector.capabilities.page_size, np.argsort(targets >> 32, kind="stable")
        left, right = divmod(targets[order], 1 << 32)
        starts = np.flatnonzero((np.arange(len(left)) - np.searchsorted(left, left)) % page_size == 0)
        ends = np.append(starts[1:], len(left))
        # Each request takes the position of its best pair. Its candidates' order does not reveal their scores.
        for page in np.argsort(order[starts]):
            record_indices = (int(left[starts[page]]), *sorted(right[starts[page] : ends[page]].tolist()))
            key = " ".join(self._hash_record(evidence.records, index) for index in record_indices)
            yield EvidenceRequest(self.name, provider.name, key, record_indices)

    def parse_cache_keys(self, records: RecordIndex, provider: Provider, keys: list[str]) -> Iterator[EvidenceRequest]:
        offset, indices = records.datasets.right_offset, range(len(records) if keys else 0)
        hashes = [self._hash_record(records, index) for index in indices]
        left_indices = {hashes[index]: index for index in reversed(indices[: len(records.datasets.left)])}
        right_indices = {hashes[index]: index for index in reversed(indices[offset:])}
        for key in keys:
            record_hash, *candidate_hashes = key.split()
            if record_hash in left_indices and right_indices.keys() >= set(candidate_hashes):
                record_indices = (left_indices[record_hash], *map(right_indices.__getitem__, candidate_hashes))
                if record_indices[0] not in record_indices[1:]:
                    yield EvidenceRequest(self.name, provider.name, key, record_indices)

    def get_max_cost(self, records: RecordIndex, request: EvidenceRequest) -> float | None:
        return self._connector.get_max_cost(self._build_query(records, request))

    def get_cost(self, response: Any) -> float | None:
        return response["cost"]

    def describe_requests(self, records: RecordIndex) -> list[str]:
        column_names = dict.fromkeys(name for names in self._select_columns(records) for name in names)
        name, prompt = self._connector.name, self._connector.system_prompt
        prompt_lines = [] if prompt is None else [f"{name} has the system prompt: {prompt}"]
        return [f"{name} receives the columns: {', '.join(column_names)}", *prompt_lines]

    def format_request(self, records: RecordIndex, request: EvidenceRequest) -> str:
        return f"{self._connector.name} {self._connector.render_query(self._build_query(records, request))}"

    async def fetch_response(
        self, evidence: EvidenceSet, request: EvidenceRequest, parent_responses: Mapping[str, Any]
    ) -> ProviderResponse:
        try:
            result = await self._connector.judge_candidates(self._build_query(evidence.records, request))
        except BadQuery as error:
            evidence.get_index(self._create_state).failed_keys.update(_list_pair_keys(request))
            if not isinstance(error, UnusableResponse):
                raise
            return ProviderResponse(None, cost=error.cost, error=error)
        return ProviderResponse({"verdicts": list(result.probabilities), "cost": result.cost}, cost=result.cost)

    def index_response(
        self, evidence: EvidenceSet, request_type: RequestType, request: EvidenceRequest, response: Any
    ) -> None:
        for pair_key, verdict in zip(_list_pair_keys(request), response["verdicts"], strict=True):
            evidence.target_responses[self.name].setdefault(pair_key, []).append(verdict)

    def extract_observations(self, evidence: EvidenceSet, pairs: Pairs) -> Observations:
        return Observations({})

    def estimate_weights(self, evidence: EvidenceSet, context: ScoringContext) -> SourceEstimate | None:
        if context.is_trained or not len(context.pairs):
            return None
        state = evidence.get_index(self._create_state)
        state.learner = state.learner or VerdictLearner(context.problem.scorer)
        state.model = model = state.learner.fit_model(context, *self._list_verdicts(evidence))
        return SourceEstimate(model.weights, model.error_rates.reliability)

    def estimate_benefits(self, evidence: EvidenceSet, context: PlanningContext) -> Iterator[ActionBenefits]:
        state = evidence.get_index(self._create_state)
        if state.model:
            failed_pairs = Pairs.from_keys(np.array(sorted(state.failed_keys), np.int64))
            benefits = compute_benefits(state.model, context.scores, context.costs, failed_pairs)
            indices = np.flatnonzero(benefits)
            yield ActionBenefits(f"{self.name}:pair", indices, benefits[indices])

    def get_snippets(self, evidence: EvidenceSet, record_indices: Sequence[int]) -> list[Hit]:
        verdicts = evidence.target_responses[self.name].get(min(record_indices) << 32 | max(record_indices))
        if not (verdicts and (model := evidence.get_index(self._create_state).model)):
            return []
        verdict = VERDICT_NAMES.get(value := sum(verdicts) / len(verdicts), f"match probability {value:.2f}")
        return [Hit(f"Verdict: {verdict}", self._connector.name, model.error_rates.format_summary())]

    async def acquire_training_sample(self, sampler: Sampler, budget: float) -> None:
        """Acquire nothing: the judge's error rates are estimated in each job, and labels leave it nothing to teach."""

    def _create_state(self, records: RecordIndex) -> _JudgeState:
        return _JudgeState()

    def _list_verdicts(self, evidence: EvidenceSet) -> tuple[Pairs, Floats]:
        items = sorted(evidence.target_responses[self.name].items())
        pairs = Pairs.from_keys(np.array([key for key, _ in items], np.int64))
        return pairs, np.array([sum(verdicts) / len(verdicts) for _, verdicts in items])

    def _build_query(self, records: RecordIndex, request: EvidenceRequest) -> JudgeQuery:
        record, *candidates = (self._get_record(records, index) for index in request.record_indices)
        return JudgeQuery(record, tuple(candidates))

    def _get_record(self, records: RecordIndex, record_index: int) -> dict[str, str | None]:
        return records.get_record(record_index, self._select_columns(records))

    def _select_columns(self, records: RecordIndex) -> Columns:
        """A function is the user's own code. A language model gets only the columns that are compared."""
        return records.columns if self._connector.system_prompt is None else records.compared_columns

    def _hash_record(self, records: RecordIndex, record_index: int) -> str:
        """Hash what the judge sees of a record, so that any job can reuse a verdict and no key holds its data."""
        text = self._connector.render_query(JudgeQuery(self._get_record(records, record_index), ()))
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _list_pair_keys(request: EvidenceRequest) -> list[int]:
    record_index, *candidates = request.record_indices
    return [min(record_index, index) << 32 | max(record_index, index) for index in candidates]
