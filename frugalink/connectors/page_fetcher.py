"""Fetch the untrusted pages that search hits link to, with robots.txt, per-host rate limits and SSRF protection."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp.abc import AbstractResolver
from asyncio_throttle import Throttler
from protego import Protego
from yarl import URL

from frugalink.connectors.address_filter import PublicResolver, check_public_address
from frugalink.connectors.errors import BadQuery, Unavailable
from frugalink.connectors.http import HttpClient, Request, Response, create_connection_error
from frugalink.connectors.text import extract_page_text

ROBOTS_USER_AGENT = "frugalink"
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
TIMEOUT_SECONDS = 15.0
ROBOTS_MAX_AGE_SECONDS = 24 * 3600  # RFC 9309, section 2.4.
MAX_CRAWL_DELAY_SECONDS = 30
MAX_TAG_COUNT = 30_000  # Parsing time is quadratic in the nesting depth.


@dataclass
class _HostState:
    rate_limiter: Throttler
    robots_by_origin: dict[URL, Protego] = field(default_factory=dict)
    robots_expiry_by_origin: dict[URL, float] = field(default_factory=dict)
    robots_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class PageFetcher:
    """Downloads web pages as plain text.

    Args:
        allow_private: The host names that may resolve to private or loopback addresses, or True for all.
        rate_per_host: The maximum number of requests per second to one host.
        max_bytes: The maximum size of a response body.
        timeout_seconds: The total timeout of each HTTP request.
        max_redirects: The maximum number of redirects to follow for one page.
        resolver: The DNS resolver, or None for the system's.
        get_time: The clock by which cached robots.txt rules expire.
    """

    def __init__(
        self,
        allow_private: bool | Collection[str] = False,
        *,
        rate_per_host: float = 1.0,
        max_bytes: int = 2 * 2**20,
        timeout_seconds: float = TIMEOUT_SECONDS,
        max_redirects: int = 5,
        resolver: AbstractResolver | None = None,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self._allow_private, self._max_redirects, self._get_time = allow_private, max_redirects, get_time
        self._resolver = PublicResolver(resolver, self._is_trusted_host)
        self._direct_client = HttpClient(timeout_seconds=timeout_seconds, max_bytes=max_bytes, resolver=self._resolver)
        # No address filter here, because the proxy itself may have a private address.
        self._proxy_client = HttpClient(timeout_seconds=timeout_seconds, max_bytes=max_bytes)
        self._hosts: defaultdict[str, _HostState] = defaultdict(lambda: _HostState(Throttler(1, 1 / rate_per_host)))

    def supports_url(self, url: str) -> bool:
        """Return whether `url` is an http or https URL without credentials. Hits of a local corpus may not be."""
        try:
            _resolve_url(URL(), url)
        except BadQuery:
            return False
        return True

    async def fetch_text(self, url: str) -> str:
        """Return the plain text of the page at `url`.

        Every failure is raised as `BadQuery`, because one site's failure must not delay requests to the others.
        """
        try:
            response = await self._follow_redirects(url, obey_robots=True)
        except Unavailable as error:
            raise BadQuery(str(error)) from None
        if response.status not in (200, 203):
            raise BadQuery(f"HTTP {response.status}")
        content_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if content_type in ("text/plain", "text/markdown"):
            return " ".join(response.decode_text().split())
        if content_type not in ("text/html", "application/xhtml+xml"):
            raise BadQuery("the page's Content-Type is neither text nor HTML")
        if response.content.count(b"<") > MAX_TAG_COUNT:
            raise BadQuery(f"the page has more than {MAX_TAG_COUNT:,} tags")
        return extract_page_text(response.decode_text() if response.charset else response.content)

    async def close(self) -> None:
        await self._direct_client.close()
        await self._proxy_client.close()

    def _is_trusted_host(self, host: str) -> bool:
        return self._allow_private if isinstance(self._allow_private, bool) else host in set(self._allow_private)

    async def _follow_redirects(self, location: str, *, obey_robots: bool) -> Response:
        """Return the final response for the URL `location`. Every redirect target is validated like the first URL."""
        url = URL()
        for _ in range(self._max_redirects + 1):
            url, host = _resolve_url(url, location)
            if obey_robots and not (await self._load_robots_rules(url, host)).can_fetch(str(url), ROBOTS_USER_AGENT):
                raise BadQuery(f"robots.txt of {host} disallows the page")
            response = await self._send_request(url, host)
            if response.status not in REDIRECT_STATUSES or "Location" not in response.headers:
                return response
            location = response.headers["Location"]
        raise BadQuery(f"the page redirects more than {self._max_redirects} times")

    async def _send_request(self, url: URL, host: str) -> Response:
        proxy_url = self._direct_client.get_proxy_url(str(url))
        if not self._is_trusted_host(host):
            # An IP literal bypasses the resolver, so check it here. A host name raises ValueError.
            with suppress(ValueError):
                check_public_address(host, host)
            if proxy_url:
                try:
                    await self._resolver.resolve(host)
                except (OSError, UnicodeError) as error:
                    raise create_connection_error(error) from None
        await self._hosts[host].rate_limiter.acquire()
        return await (self._proxy_client if proxy_url else self._direct_client).send_request(Request(str(url)))

    async def _load_robots_rules(self, url: URL, host: str) -> Protego:
        """Return the cached rules for the origin of `url`, and apply their crawl delay to `host`.

        As in RFC 9309, a missing robots.txt allows every page and a server error disallows every page.
        """
        state, origin = self._hosts[host], url.origin()
        async with state.robots_lock:
            if state.robots_expiry_by_origin.get(origin, -math.inf) <= self._get_time():
                response = await self._follow_redirects(f"{origin}/robots.txt", obey_robots=False)
                if response.status == 429 or response.status >= 500:
                    raise BadQuery(f"robots.txt of {host} cannot be read (HTTP {response.status})")
                content = response.content if 200 <= response.status < 300 else b""
                state.robots_by_origin[origin] = Protego.parse(content.decode("utf-8-sig", errors="replace"))
                state.robots_expiry_by_origin[origin] = self._get_time() + ROBOTS_MAX_AGE_SECONDS
        delay_seconds = state.robots_by_origin[origin].crawl_delay(ROBOTS_USER_AGENT) or 0
        if delay_seconds > MAX_CRAWL_DELAY_SECONDS:
            raise BadQuery(f"robots.txt of {host} sets a crawl delay above {MAX_CRAWL_DELAY_SECONDS} s")
        state.rate_limiter.period = max(state.rate_limiter.period, delay_seconds)
        return state.robots_by_origin[origin]


def _resolve_url(base_url: URL, location: str) -> tuple[URL, str]:
    """Return the absolute URL and the host of `location`, which may be relative to `base_url`."""
    with suppress(ValueError):
        url = base_url.join(URL(location)).with_fragment(None)
        if url.scheme in ("http", "https") and url.raw_host and url.user is None and url.password is None:
            return url, url.raw_host
    raise BadQuery("the URL must be http or https, without credentials")
