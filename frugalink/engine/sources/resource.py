"""A user's function as an evidence source."""

import asyncio
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from frugalink.connectors.quota import Quota
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.source import EvidenceSource, Observations, RequestType, Scope, SourcePrior, align_rows
from frugalink.engine.scheduler import Provider
from frugalink.errors import InputError
from frugalink.records.table import Pairs
lazy from frugalink.connectors.function import get_function_name
lazy from frugalink.engine.evidence.contexts import ActionBenefits, PlanningContext, ScoringContext, SourceEstimate
lazy from frugalink.engine.sources import resource_prior
lazy from frugalink.engine.sources.search.snippet_index import SEARCH_TYPES

type Per = Literal["left", "right", "record", "pair"]
type FetchFunction = Callable[..., Any]
type CompareFunction = Callable[[Any, Any], Mapping[str, float]]

SCOPES: Mapping[str, tuple[Scope, ...]] = frozendict(
    left=("left",), right=("right",), record=("left", "right"), pair=("pair",)
)


@dataclass(eq=False)
class Resource(EvidenceSource):
    """The source that `resource` creates, which describes the fields."""

    name: str
    fetch: FetchFunction
    price: float
    per: Per
    attributes: tuple[str, ...]
    parents: tuple[str, ...] = ()
    compare: CompareFunction | None = None
    rate: float | None = None
    daily_quota: int | None = None

    def __post_init__(self) -> None:
        if any(self.name == request_type.name for request_type in SEARCH_TYPES):
            raise InputError(f"The resource name {self.name!r} is reserved for search.")
        if self.per not in SCOPES:
            raise InputError(f"Resource {self.name!r} has per={self.per!r}; use left, right, record or pair.")
        if not self.attributes:
            raise InputError(f"Resource {self.name!r} must have at least one name in `attributes`.")
        if self.per != "pair" and self.compare is None:
            raise InputError(f"Resource {self.name!r} has per={self.per!r}, which requires `compare`.")
        quotas = () if self.daily_quota is None else (Quota(self.daily_quota),)
        self.providers = (Provider(f"resource:{self.name}", self.price, self.rate, quotas),)
        self.request_types = (RequestType(self.name, SCOPES[self.per], self.parents),)
        self.prior = SourcePrior(f"{self.name} (without labels)", resource_prior.create_effects(self.request_types[0]))

    async def fetch_response(
        self, evidence: EvidenceSet, request: EvidenceRequest, parent_responses: Mapping[str, Any]
    ) -> Any:
        records = [_get_record(evidence, index) for index in request.record_indices]
        if inspect.iscoroutinefunction(self.fetch):
            return await self.fetch(*records, **parent_responses)
        return await asyncio.to_thread(self.fetch, *records, **parent_responses)

    def extract_observations(self, evidence: EvidenceSet, pairs: Pairs) -> Observations:
        results = evidence.target_responses[self.name]
        if self.compare is not None and self.per != "pair":
            responses, get_record = self.transform_responses(results), partial(_get_record, evidence)
            is_applicable = self.get_applicable_mask(evidence.records, self.request_types[0])
            is_ready = evidence.coverage[self.name] | ~is_applicable
            results = {
                key: self.compare(*(responses[i] if is_applicable[i] else get_record(i) for i in divmod(key, 1 << 32)))
                for key in pairs.keys[is_ready[pairs.left] & is_ready[pairs.right]].tolist()
            }
        rows = np.array([self._parse_result(result) for result in results.values()]).reshape(-1, len(self.attributes))
        columns = align_rows(pairs, np.fromiter(results, np.int64), rows, np.nan).T
        return Observations(dict(zip((f"{self.name}: {name}" for name in self.attributes), columns, strict=True)))

    def estimate_weights(self, evidence: EvidenceSet, context: ScoringContext) -> SourceEstimate | None:
        if context.is_trained:
            return None
        values, weights = np.column_stack(list(context.columns.values())), np.zeros(len(context.pairs))
        has_value = ~np.isnan(values).all(axis=1)
        indices = context.observed_indices[has_value]
        estimate = resource_prior.estimate_weights(values[has_value], context.input_probability[indices])
        weights[indices] = estimate.weights
        return estimate._replace(weights=weights)

    def estimate_benefits(self, evidence: EvidenceSet, context: PlanningContext) -> Iterable[ActionBenefits]:
        if self in context.trained_sources:
            return ()
        pairs, coverage = context.scores.pairs, evidence.coverage[self.name]
        is_acquired = {
            "pair": evidence.get_pair_coverage(self.name, pairs.keys),
            "left": coverage[pairs.left],
            "right": coverage[pairs.right],
            "record": coverage[pairs.left] & coverage[pairs.right],
        }[self.per]
        return resource_prior.select_controls(context, self.request_types[0], is_acquired)

    def transform_responses(self, responses: Mapping[int, Any]) -> Mapping[int, Any]:
        """Return the argument of `compare` for each record, from all `responses` by record index."""
        return responses

    def _parse_result(self, result: Any) -> list[float]:
        """Return the attribute values in a pair's response or in a result of `compare`. An omitted one is NaN."""
        try:
            if result in (None, {}) or result.keys() & set(self.attributes):
                values = [(result or {}).get(name) for name in self.attributes]
                return [math.nan if value is None else float(value) for value in values]
        except AttributeError, TypeError, ValueError:
            pass
        names = ", ".join(map(repr, self.attributes))
        raise InputError(f"Resource {self.name!r} returned {result!r:.80}, not a dict of numbers for {names}.")


def _get_record(evidence: EvidenceSet, record_index: int) -> dict[str, Any]:
    datasets = evidence.records.datasets
    return {"id": datasets.ids[record_index]} | datasets.get_record(record_index)


def resource(
    *,
    price: float,
    per: Per,
    attributes: Sequence[str],
    parents: Sequence[str] = (),
    compare: CompareFunction | None = None,
    rate: float | None = None,
    daily_quota: int | None = None,
) -> Callable[[FetchFunction], Resource]:
    """Declare a function, sync or async, as a priced source of evidence, for `resources=`.

    The function must return JSON. Its responses are cached by its name and the content of the records,
    which it gets as dicts that include `id`. A sync function runs on a thread.

    Args:
        price: The price of one call, in the unit of the budget.
        per: With "pair", the function takes two records as dicts and returns a number for each of `attributes`.
            With "left", "right" or "record" (either dataset), it takes one record and `compare` gives the numbers.
        attributes: The names of the numbers.
        parents: "search" or names of other resources. Each is acquired first and passed by keyword.
        compare: Takes the left and the right side of a pair, and returns a dict of numbers. A side is the function's
            response if `per` includes it, and otherwise the record.
        rate: The maximum number of calls per second.
        daily_quota: The maximum number of calls per day.

    Returns:
        A decorator that replaces the function with a `Resource`.

    Raises:
        InputError: From the decorator, if an argument is invalid.
    """

    def create_resource(fetch: FetchFunction) -> Resource:
        name = getattr(fetch, "__name__", "")
        name = name if name.isidentifier() else get_function_name(fetch)  # A lambda has no name of its own.
        return Resource(name, fetch, price, per, tuple(attributes), tuple(parents), compare, rate, daily_quota)

    return create_resource
