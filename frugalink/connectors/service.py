"""The base class of connectors to JSON web services, and helpers for parsing their responses."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from frugalink.connectors.base import Hit, Query, SearchResult
from frugalink.connectors.errors import BadQuery, Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.http_service import HttpService
from frugalink.connectors.text import is_searchable, render_boolean_query, strip_markup


class WebService(HttpService, ABC):
    """A `Connector` that sends one HTTP request per search and redacts the API key from results and errors.

    A subclass sets `capabilities` and implements `request` and `read`.

    Args:
        kind: The connector's name in a spec, such as "serper".
        target: The URL from the user's spec, or "" for `usual_url`. Results are cached separately for each URL.
        usual_url: The default URL. If it is empty, `target` is required.
        key_env: The name of the environment variable that contains the API key, if the service takes one.

    Attributes:
        capabilities: The service's features and default limits.
        needs_key: Whether a missing API key is an error.
        default_timeout_seconds: The timeout of a request, unless the provider setting `timeout` overrides it.
        url: The validated endpoint URL.
        key: The API key, or "" if it is not set.

    Raises:
        InputError: If the URL is not http or https, or contains a password, query string or fragment.
    """

    @abstractmethod
    def request(self, query: Query) -> Request:
        """Build an HTTP request without sending it.

        Args:
            query: The query, for which `fits` is true.

        Returns:
            The request, usually to `self.url` with `self.render(query)` as a parameter.
        """

    @abstractmethod
    def read(self, response: Response, query: Query) -> SearchResult:
        """Parse an HTTP response.

        An implementation need not validate the body's structure: `search` converts `LookupError`, `TypeError`,
        `ValueError` and `AttributeError` to the error for the HTTP status, or to `Unavailable` if that is 200.

        Args:
            response: The response, with any status.
            query: The query that was sent.

        Returns:
            The result, built with `self.result`.

        Raises:
            RequestError: `Throttled`, `QuotaSpent`, `Unavailable` or `BadQuery`, if this request failed.
            ProviderError: If no request can succeed.
        """

    def render(self, query: Query) -> str:
        """Convert a query to the service's syntax.

        Args:
            query: The query to convert.

        Returns:
            By default, text such as `"a" AND ("x" OR "y")`.
        """
        return render_boolean_query(query.groups)

    def fits(self, query: Query) -> bool:
        """Check whether the service supports a query.

        Args:
            query: The query to check.

        Returns:
            Whether it is non-empty, every phrase has a letter or digit, and `capabilities` allows its operators
            and length.
        """
        max_length = self.capabilities.max_length
        return (
            is_searchable(query)
            and (self.capabilities.supports_boolean_operators or len(query.any_of) < 2)
            and (max_length is None or len(self.render(query)) <= max_length)
        )

    async def search(self, query: Query) -> SearchResult:
        """Send `self.request(query)` once and parse the response with `self.read`.

        Args:
            query: The query to execute.

        Returns:
            The complete result.

        Raises:
            RequestError: If this request failed or `fits(query)` is false.
            ProviderError: If no request can succeed.
        """
        if not self.fits(query):
            raise BadQuery("the service does not support this query")
        return await self.send_request(self.request(query), lambda response: self.read(response, query))

    def result(self, hits: Iterable[Hit], total: Any = None, has_more: bool = False) -> SearchResult:
        """Build a result, with the API key redacted from its hits.

        Args:
            hits: The hits of the response.
            total: The service's count of matching pages, or None if it gives no reliable count.
            has_more: Whether the service reports that more pages match than `hits` contains.

        Returns:
            The result for `read` to return.

        Raises:
            Unavailable: If `total` is not a non-negative integer, or is positive although `hits` is empty.
        """
        hits = tuple(Hit(*map(self.redact_result, (hit.title, hit.url, hit.snippet))) for hit in hits)
        if total is None:
            return SearchResult(hits, None, has_more or len(hits) >= self.capabilities.page_size)
        if type(total) is not int or total < 0 or (total and not hits):
            raise Unavailable("the response's hit count is invalid or inconsistent with its hits")
        return SearchResult(hits, max(total, len(hits)), has_more or total > len(hits))


def listed(value: Any) -> list[Any]:
    """Require a JSON value to be an array, so that an empty string or object is not parsed as an empty result.

    Args:
        value: The part of a response body that should be the list of hits.

    Returns:
        `value`, unchanged.

    Raises:
        TypeError: If `value` is not a list. `WebService.search` reports it as a malformed response.
    """
    if not isinstance(value, list):
        raise TypeError(f"value must be a list, got {type(value).__name__}")
    return value


def text_of(value: Any) -> str:
    """Convert a text field of a response to plain text.

    Args:
        value: A string that may contain HTML, or None if the service omitted the field.

    Returns:
        The text with tags removed, entities decoded and whitespace collapsed; "" for None.
    """
    return strip_markup(value or "")
