"""Acquire the evidence that training learns from.

No request is selected by its label, so the existence of a response cannot leak a label. The budget is counted at
list prices, cached or not, so that the same command always makes the same requests.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np

from frugalink.engine.evidence.evidence_set import EvidenceRequest
from frugalink.engine.evidence.executor import RequestExecutor
from frugalink.engine.evidence.scoring import EvidenceScores
from frugalink.engine.evidence.source import EvidenceSource, Mask, RequestType, list_distinct_records
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.scheduler import Provider
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

MAX_DEFAULT_REQUESTS = 400  # For each request type. More would add little.


class TrainingSampler:
    """`labelled_mask` selects the candidate pairs that have a label."""

    def __init__(
        self, problem: LinkageProblem, executor: RequestExecutor, labelled_mask: Mask, rng: np.random.Generator
    ) -> None:
        self._problem, self._executor, self.sources, self.rng = problem, executor, executor.sources, rng
        self.evidence, self.spent = self.sources.create_evidence(), 0.0
        # Requests that were selected by the responses of another request type, with that type's name.
        self.follow_ups: dict[EvidenceRequest, str] = {}
        self.is_complete = True  # No stop or exhausted quota has interrupted the sample.
        scores = problem.compute_field_posterior()
        self.likely_pairs = self._shuffle_pairs(scores.pairs[labelled_mask], scores.probability[labelled_mask])

    @property
    def failed_requests(self) -> Collection[EvidenceRequest]:
        return self._executor.failures

    async def acquire_sample(self) -> None:
        """Give each source in turn an equal part of the remaining budget."""
        sources = [source for source in self.sources.sources if source.providers]
        budget = self._executor.scheduler.budget
        for index, source in enumerate(sources):
            await source.acquire_training_sample(self, (budget - self.spent) / (len(sources) - index))
        if self._executor.list_failed_requests("over_budget"):
            # An earlier run spent this job's budget on another sample, which is equally independent of the labels.
            self._executor.load_stored_responses(self.evidence)

    async def acquire_default_sample(self, source: EvidenceSource, budget: float) -> None:
        """Request the likely pairs, or their records, with each request type of `source`."""
        spend_limit = self.spent + budget
        for index, request_type in enumerate(source.request_types):
            type_limit = self.spent + (spend_limit - self.spent) / (len(source.request_types) - index)
            requests = self._create_requests(source, request_type)
            await self.acquire_requests(islice(requests, 2), type_limit)
            EvidenceScores.from_evidence(
                self._problem, self.sources, self.evidence
            )  # Rejects malformed responses early.
            await self.acquire_requests(islice(requests, MAX_DEFAULT_REQUESTS), type_limit)

    async def acquire_requests(self, requests: Iterable[EvidenceRequest], spend_limit: float) -> bool:
        """Acquire the first `requests` that keep `spent` within `spend_limit`, and return whether there were any."""
        selected: dict[EvidenceRequest, None] = {}
        for request in requests if self.is_complete else ():
            if request not in self.evidence.responses and request not in selected:
                if (spent := self.spent + self.sources.get_price(request)) > spend_limit + 1e-9:
                    break
                selected[request], self.spent = None, spent
        if selected:
            self.is_complete = await self._executor.execute_requests(self.evidence, list(selected))
        return bool(selected)

    def select_provider(self, source: EvidenceSource) -> Provider:
        return source.select_provider(self.evidence, self._executor.get_unavailable_names()) or source.providers[0]

    def redraw_likely_pairs(self) -> Pairs:
        """Return an order like that of `likely_pairs`, on the evidence so far and with the discovered pairs."""
        evidence_scores = EvidenceScores.from_evidence(self._problem, self.sources, self.evidence)
        scores = evidence_scores.compute_posterior(None)
        return self._shuffle_pairs(scores.pairs, scores.probability**2)

    def _shuffle_pairs(self, pairs: Pairs, probability: Floats) -> Pairs:
        """Return a random order that favours probable matches and their closest competing candidates."""
        return pairs[np.argsort(self.rng.exponential(size=len(pairs)) / np.sqrt(probability + 1e-9))]

    def _create_requests(self, source: EvidenceSource, request_type: RequestType) -> Iterator[EvidenceRequest]:
        ancestors = self.sources.list_batched_ancestors(request_type.name)
        is_ready = np.ones(len(self.sources.records), bool)
        pairs = self.redraw_likely_pairs() if ancestors else self.likely_pairs
        for name in ancestors:
            is_ready &= self.evidence.coverage[name]
        if request_type.is_pairwise:
            targets = pairs.keys[is_ready[pairs.left] & is_ready[pairs.right]]
        else:
            targets = list_distinct_records(np.c_[pairs.left, pairs.right])
            targets = targets[(is_ready & self.sources.get_applicable_mask(request_type.name))[targets]]
        targets = targets[source.get_requestable_mask(self.evidence, request_type, targets)]
        return source.create_requests(self.evidence, request_type, self.select_provider(source), targets)
