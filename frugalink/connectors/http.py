"""An HTTP client with no retries and no redirects, a total timeout and a response size limit."""

import asyncio
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote, urlsplit
lazy from urllib.request import getproxies, proxy_bypass

lazy import aiohttp

from frugalink.connectors.errors import BadQuery, Unavailable
from frugalink.errors import InputError

USER_AGENT = "frugalink/0.1"
MAX_RESPONSE_BYTES = 4 * 2**20
TIMEOUT_SECONDS = 60.0  # A service may bill a request that the client abandons, so a short timeout pays twice.
_NUMBER_PATTERN = re.compile(r" *[0-9]{1,15}(\.[0-9]+)? *")


@dataclass(frozen=True, repr=False)  # Any field may contain an API key.
class Request:
    """An HTTP request: GET, or POST if it has a body or a form.

    Attributes:
        url: The endpoint's URL.
        params: Query string parameters.
        headers: Request headers.
        body: A value to send as JSON, or None for a GET request.
        form: Fields to send form-encoded, instead of `body`.
    """

    url: str
    params: Mapping[str, str | int] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    form: Mapping[str, str] | None = None


@dataclass(frozen=True, repr=False)
class Response:
    """A completely received HTTP response.

    Attributes:
        status: The HTTP status code.
        headers: Response headers, with case-insensitive names.
        content: The decompressed body.
        charset: The charset of the Content-Type header, if any.
    """

    status: int
    headers: Mapping[str, str]
    content: bytes
    charset: str | None

    @cached_property
    def json(self) -> Any:
        """The parsed body, or None if it is not valid JSON."""
        try:
            return json.loads(self.content)
        except ValueError, RecursionError:
            return None

    def decode_text(self) -> str:
        """Return the body as text. Raises `BadQuery` if `charset` is unknown."""
        try:
            return self.content.decode(self.charset or "utf-8", errors="replace").removeprefix("\ufeff")
        except LookupError, ValueError:
            raise BadQuery("the response has an unknown charset") from None

    def parse_numeric_header(self, name: str) -> list[float]:
        """Return the comma-separated numbers in the header `name`, or an empty list if it is missing or malformed."""
        parts = self.headers.get(name, "").split(",")
        return list(map(float, parts)) if all(map(_NUMBER_PATTERN.fullmatch, parts)) else []

    @property
    def retry_after_seconds(self) -> float | None:
        """The delay in the Retry-After header (seconds or an HTTP date), or None if it is missing or malformed."""
        if seconds := self.parse_numeric_header("Retry-After"):
            return seconds[0]
        try:
            return max(parsedate_to_datetime(self.headers.get("Retry-After", "")).timestamp() - time.time(), 0)
        except ValueError, OverflowError:
            return None


class HttpClient:
    """A connection pool, opened on first use. It stores no cookies and uses the proxy environment variables."""

    def __init__(
        self,
        *,
        timeout_seconds: float = TIMEOUT_SECONDS,
        max_bytes: int = MAX_RESPONSE_BYTES,
        resolver: aiohttp.abc.AbstractResolver | None = None,
    ) -> None:
        self.timeout_seconds, self._max_bytes, self._resolver = timeout_seconds, max_bytes, resolver
        self._session: aiohttp.ClientSession | None = None
        self.get_proxy_url = lru_cache(maxsize=256)(_get_proxy_url)

    async def send_request(self, request: Request) -> Response:
        """Send `request` once. Raises `Unavailable` on timeout or connection error, `BadQuery` above `max_bytes`."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, resolver=self._resolver),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"{USER_AGENT} aiohttp/{aiohttp.__version__}"},
                timeout=aiohttp.ClientTimeout(),
                middlewares=(_send_without_retry,),
            )
        try:
            async with (
                asyncio.timeout(self.timeout_seconds),
                self._session.request(
                    "GET" if request.body is None and request.form is None else "POST",
                    request.url,
                    params=request.params,
                    headers=request.headers,
                    json=request.body,
                    data=request.form,
                    proxy=self.get_proxy_url(request.url),
                    allow_redirects=False,  # aiohttp would forward most API key headers to the new host.
                ) as response,
            ):
                content = bytearray()
                while chunk := await response.content.read(2**16):
                    content += chunk
                    if len(content) > self._max_bytes:
                        raise BadQuery(f"the response is larger than {self._max_bytes:,} bytes")
                return Response(response.status, response.headers, bytes(content), response.charset)
        except TimeoutError:
            raise Unavailable(f"the request timed out after {self.timeout_seconds:g} s") from None
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            raise create_connection_error(error) from None

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()


def create_connection_error(error: Exception) -> Unavailable:
    """Convert `error` to `Unavailable`, omitting its message, which may contain a URL with an API key."""
    cause = getattr(error, "os_error", error)
    reason = os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else None
    return Unavailable(f"the connection failed ({reason or type(error).__name__})")


def sanitize_contact(contact: str) -> str:
    """Return `contact`, an email address or a URL, as text that is valid inside a User-Agent comment."""
    return re.sub(r"[^ -~]|[()\\]", lambda match: quote(match[0], errors="replace"), " ".join(contact.split()))


def validate_service_url(url: str, example_spec: str) -> str:
    """Return `url`, or raise `InputError`. It becomes part of a stored provider name, so it must contain no secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"This connector requires an http or https URL, as in {example_spec}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"The URL of {parts.hostname} must contain no password, query string or fragment. "
            "API keys are read from environment variables."
        )
    return url


async def _send_without_retry(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Disable aiohttp's automatic retry of a GET after a dropped connection, which the ledger would not record."""
    try:
        return await handler(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        raise create_connection_error(error) from None


def _get_proxy_url(url: str) -> str | None:
    """Return the proxy for `url`. aiohttp's `trust_env` would use a thread per request and also send ~/.netrc."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
