"""The `JudgeConnector` protocol and its query and result types."""

from dataclasses import dataclass
from typing import Protocol

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.lookup.base import Record


@dataclass(frozen=True)
class JudgeQuery:
    """A record and the candidates that may be the same entity. Each has `id`, and no ignored column."""

    record: Record
    candidates: tuple[Record, ...]


@dataclass(frozen=True)
class JudgeResult:
    """A judge's verdicts.

    Attributes:
        probabilities: For each candidate, 1 for a match, 0 for a non-match, 0.5 for unsure, or any value between.
        cost: The cost according to the reported token usage, or None if usage or token prices are unknown.
    """

    probabilities: tuple[float, ...]
    cost: float | None = None


class UnusableResponse(BadQuery):
    """A response that is billed but has no verdicts, because it is truncated, refused or unparsable.

    Args:
        message: The error text shown to the user.
        cost: As in `JudgeResult`.
    """

    def __init__(self, message: str, cost: float | None) -> None:
        super().__init__(message)
        self.cost = cost


class JudgeConnector(Protocol):
    """A source of verdicts on pairs. It makes one attempt per call; the scheduler handles retries and caching.

    Attributes:
        name: The provider name under which verdicts are stored. It must not contain an API key.
        capabilities: The default limits. `page_size` is the maximum number of candidates in a query.
        system_prompt: The instructions that precede every query, or None if the judge is a function.
    """

    name: str
    capabilities: Capabilities

    @property
    def system_prompt(self) -> str | None: ...

    def render_query(self, query: JudgeQuery) -> str:
        """Return all that the judge receives about the records. Queries with equal text share one request."""

    def get_max_cost(self, query: JudgeQuery) -> float | None:
        """Return an upper bound on the cost of `query`, or None if each request has the provider's fixed price."""

    def prepare(self) -> None:
        """Validate the API key. It is called before the first request, but not in a replay."""

    async def judge_candidates(self, query: JudgeQuery) -> JudgeResult:
        """Send one request.

        Args:
            query: The record and at most `capabilities.page_size` candidates.

        Returns:
            A verdict for every candidate.

        Raises:
            RequestError: If this request failed. A missing verdict is a failure, never a non-match.
            ProviderError: If no request can succeed, for example because the model does not exist.
        """

    async def close(self) -> None:
        """Release connections and other resources."""
