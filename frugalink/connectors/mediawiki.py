"""Wikipedia, or any MediaWiki site that searches with CirrusSearch."""

import os
import re
from urllib.parse import urljoin, urlsplit

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import BadQuery, Throttled, Unavailable
from frugalink.connectors.http import USER_AGENT, Request, Response, sanitize_contact
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import render_boolean_query
from frugalink.errors import InputError, ProviderError

WIKIMEDIA_HOST_PATTERN = re.compile(r"(^|\.)(wiki(pedia|media|data|source|books|quote|news|voyage)|wiktionary)\.org$")
BAD_QUERY_CODES = ("cirrussearch-query-too-long", "request_too_long", "nosrsearch", "missingparam")
ACCESS_DENIED_CODES = ("readapidenied", "mwoauth-invalid-authorization", "search-text-disabled")


class MediaWiki(WebService):
    """CirrusSearch ignores parentheses, and its OR only makes the adjacent phrases optional.

    `"a" OR "b"` alone is therefore a true disjunction, but combined with a required phrase it filters nothing.
    `fits` rejects such a query if the group is `any_of`. A `context` group is still sent: it ranks the pages
    that contain one of its phrases first, and excludes no page that matches the query.
    """

    capabilities = Capabilities(counts=True, supports_boolean_operators=True, max_length=300, rate=10)

    def __init__(self, target: str, *, contact: str = "", key_env: str | None = None) -> None:
        super().__init__("mediawiki", target, key_env=key_env)
        self._contact = sanitize_contact(contact or os.environ.get("FRUGALINK_CONTACT", ""))
        self._page_url_prefix = urljoin(self.url, "index.php?curid=")
        if WIKIMEDIA_HOST_PATTERN.search(urlsplit(self.url).hostname or ""):
            self.update_capabilities(rate=(200 if self._contact else 10) / 60, concurrency=3)

    def fits(self, query: Query) -> bool:
        return super().fits(query) and (len(query.any_of) < 2 or len(query.groups) == 1)

    def render(self, query: Query) -> str:
        return " ".join(render_boolean_query([group]) for group in query.groups)

    def request(self, query: Query) -> Request:
        headers = {"User-Agent": f"{USER_AGENT} ({self._contact}) aiohttp"} if self._contact else {}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        params: dict[str, str | int] = {
            "action": "query",
            "list": "search",
            "srsearch": self.render(query),
            "srwhat": "text",
            "srlimit": self.capabilities.page_size,
            "srinfo": "totalhits",
            "srprop": "snippet",
            "format": "json",
            "formatversion": 2,
        }
        return Request(self.url, params, headers)

    def read(self, response: Response, query: Query) -> SearchResult:
        body = response.json
        if "error" in body:
            code = body["error"]["code"]
            message = f"{code}: {body['error'].get('info', '')}"
            if code in ("ratelimited", "maxlag"):
                raise Throttled(message, response.retry_after_seconds)
            if code in ACCESS_DENIED_CODES:
                raise ProviderError(f"access refused ({message})")
            self.check_status(response, message)
            raise BadQuery(message) if code in BAD_QUERY_CODES else Unavailable(message)
        self.check_status(response)
        # Warning text is localized, so treat any warning from the search module as a possible timeout.
        warnings = body.get("warnings", ())
        if "search" in warnings or "timed-out" in str(warnings):
            raise Unavailable(f"the results may be partial: {warnings}")
        search_info = body["query"].get("searchinfo") or {}
        hits = (
            Hit(page["title"], f"{self._page_url_prefix}{page['pageid']}", text_of(page.get("snippet")))
            for page in listed(body["query"]["search"])
        )
        is_exact = search_info.get("approximate_totalhits", False) is False
        return self.result(hits, search_info.get("totalhits") if is_exact else None, has_more="continue" in body)


def open_wikipedia(target: str, *, contact: str = "", key_env: str | None = None) -> MediaWiki:
    """Create a connector to the Wikipedia whose language code is `target`, by default English."""
    if not re.fullmatch(r"[a-z-]*", target):
        raise InputError(f"{target!r} is not a Wikipedia language code, as in wikipedia:de")
    connector = MediaWiki(f"https://{target or 'en'}.wikipedia.org/w/api.php", contact=contact, key_env=key_env)
    connector.name = f"wikipedia:{target or 'en'}"
    return connector
