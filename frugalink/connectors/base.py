"""The `Connector` protocol and its query, result and capability types."""

import json
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from frugalink.connectors.quota import Quota, ReportedQuota


@dataclass(frozen=True)
class Query:
    """A Boolean query over literal phrases, independent of any service's syntax.

    Attributes:
        all_of: Phrases that a page must all contain.
        any_of: Phrases of which a page must contain at least one. Ignored if empty.
        context: Topic phrases of which a page must contain at least one. Ignored if empty.
    """

    all_of: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()
    context: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The cache key of this query's result. It is a stored format."""
        return json.dumps([self.all_of, self.any_of, self.context], separators=(",", ":"))

    @classmethod
    def from_key(cls, key: str) -> Self:
        """Return the query whose cache key is `key`."""
        all_of, any_of, context = map(tuple, json.loads(key))
        return cls(all_of, any_of, context)

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The query in conjunctive normal form: a page must contain one phrase of every group."""
        return [(phrase,) for phrase in self.all_of] + [group for group in (self.any_of, self.context) if group]


@dataclass(frozen=True)
class Hit:
    """A page that matches a query.

    Attributes:
        title: The page's title, in plain text.
        url: The page's URL, or another identifier if it has none.
        snippet: A plain-text excerpt of the page, preferably around the query's phrases.
    """

    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class SearchResult:
    """The complete result of a successful search.

    Attributes:
        hits: The first page of hits. Empty means that nothing matched, never that the request failed.
        total: The number of matching pages, or None if the service gave no reliable count.
        is_truncated: Whether more pages may match than `hits` contains. If so, a name's absence is not evidence.
        reported_quota: The remaining quota according to the response headers. It is not stored.
    """

    hits: tuple[Hit, ...]
    total: int | None
    is_truncated: bool
    reported_quota: ReportedQuota | None = field(default=None, compare=False)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of this result."""
        hits = [[hit.title, hit.url, hit.snippet] for hit in self.hits]
        return {"hits": hits, "total": self.total, "full": self.is_truncated}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the result whose stored form is `data`."""
        return cls(tuple(Hit(title, url, snippet) for title, url, snippet in data["hits"]), data["total"], data["full"])


@dataclass(frozen=True)
class Capabilities:
    """The features and default limits of a service, which the planner and the scheduler rely on.

    Attributes:
        counts: Whether the service returns reliable hit counts.
        supports_phrases: Whether a quoted phrase matches only adjacent words.
        supports_boolean_operators: Whether OR is a true disjunction, so that several names can share one query.
        page_size: The maximum number of hits in a response.
        is_remote: Whether requests leave this process. A remote service requires a budget.
        max_length: The maximum number of characters in a rendered query, or None for no limit.
        rate: The maximum number of requests per second, or None for no limit.
        concurrency: The maximum number of requests in flight.
        quota: The daily or monthly request quota, or None for no limit.
    """

    counts: bool = False
    supports_phrases: bool = True
    supports_boolean_operators: bool = False
    page_size: int = 10
    is_remote: bool = True
    max_length: int | None = None
    rate: float | None = None
    concurrency: int = 8
    quota: Quota | None = None


class Connector(Protocol):
    """A client of a search service. It makes one attempt per call; the scheduler handles retries, quotas and caching.

    A connector may also define `prepare()`, for example to validate an API key or build an index.
    It is called before the first request, but not in a replay.

    Attributes:
        name: The provider name under which results are stored. It must not contain an API key.
        capabilities: The service's features and default limits.
    """

    name: str
    capabilities: Capabilities

    def fits(self, query: Query) -> bool:
        """Return whether the service's syntax and length limit support `query`."""

    def render(self, query: Query) -> str:
        """Return `query` in the service's syntax."""

    async def search(self, query: Query) -> SearchResult:
        """Send one request.

        Args:
            query: The query to execute.

        Returns:
            The complete result.

        Raises:
            RequestError: If this request failed. The subclass tells the scheduler whether and when to retry.
            ProviderError: If no request can succeed, for example because the API key is invalid.
        """

    async def close(self) -> None:
        """Release connections and other resources."""
