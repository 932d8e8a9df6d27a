"""What all connectors to web services share: the URL, the API key, status errors and the redaction of secrets."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import RequestError, Unavailable, create_status_error
from frugalink.connectors.http import TIMEOUT_SECONDS, HttpClient, Request, Response, validate_service_url
from frugalink.errors import ProviderError
from frugalink.sanitization import sanitize_line

# A shorter key is assumed to be a placeholder, and redacting it would corrupt snippets.
MIN_SECRET_LENGTH = 8
MAX_ERROR_LENGTH = 300


class HttpService:
    """The base class of search, look-up and judge connectors that use HTTP. `WebService` documents its arguments."""

    capabilities: Capabilities
    needs_key = False
    default_timeout_seconds = TIMEOUT_SECONDS

    def __init__(self, kind: str, target: str, *, usual_url: str = "", key_env: str | None = None) -> None:
        self.url = validate_service_url(target or usual_url, f"{kind}:https://example.org/PATH")
        self.name = kind if self.url == usual_url else f"{kind}:{self.url}"
        self.key_env = key_env
        self.client = HttpClient(timeout_seconds=self.default_timeout_seconds)
        self.key = os.environ.get(key_env, "").strip() if key_env else ""

    def prepare(self) -> None:
        """Validate the API key.

        Raises:
            ProviderError: If the key is required but not set, or is not printable ASCII.
        """
        if self.needs_key and not self.key:
            raise ProviderError(f"{self.name} requires an API key: set the environment variable {self.key_env}.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ProviderError(f"The API key in {self.key_env} contains non-ASCII or control characters.")

    async def send_request[T](self, request: Request, parse: Callable[[Response], T]) -> T:
        """Send a request once and parse its response. The API key is redacted from error messages.

        Args:
            request: The request to send.
            parse: Converts the response, with any status. `LookupError`, `TypeError`, `ValueError` and
                `AttributeError` become the error for the HTTP status, or `Unavailable` if that is 200.

        Returns:
            The value of `parse`.

        Raises:
            RequestError: If this request failed.
            ProviderError: If no request can succeed.
        """
        self.prepare()
        try:
            response = await self.client.send_request(request)
            try:
                return parse(response)
            except LookupError, TypeError, ValueError, AttributeError:
                self.check_status(response)
                raise Unavailable("the response is malformed or incomplete") from None
        except RequestError as error:
            error.args = (self._format_error(error),)
            raise error from None
        except ProviderError as error:
            hint = f" The API key is read from {self.key_env}." if self.key_env and "key" in str(error) else ""
            raise ProviderError(f"{self.name}: {self._format_error(error)}.{hint}") from None

    async def close(self) -> None:
        """Close the connection pool."""
        await self.client.close()

    def check_status(self, response: Response, detail: object = "") -> None:
        """Raise the default error for an HTTP status other than 200.

        Args:
            response: The response to check.
            detail: The service's error text, to include in the message.

        Raises:
            ProviderError: For 301, 308, 401, 403, 404, 405 and 407.
            QuotaSpent: For 402.
            Throttled: For 202, 429 and any other status with a Retry-After header.
            BadQuery: For any other 4xx status except 408.
            Unavailable: For any other status.
        """
        if response.status != 200:
            raise create_status_error(response.status, str(detail or ""), response.retry_after_seconds)

    def get_secrets(self) -> list[str]:
        """Return the strings to redact: every encoding in which the service might echo the API key."""
        return [self.key, quote(self.key), quote(self.key, safe=""), quote_plus(self.key)]

    def update_capabilities(self, **changes: Any) -> None:
        """Replace the `Capabilities` fields in `changes`, for this instance only."""
        self.capabilities = replace(self.capabilities, **changes)

    def redact_result(self, text: str) -> str:
        """Return `text`, which is part of a result that will be stored, without the API key."""
        return self._redact_secrets(text) if len(self.key) >= MIN_SECRET_LENGTH else text

    def _redact_secrets(self, text: str) -> str:
        for secret in filter(None, self.get_secrets()):
            text = text.replace(secret, "[key]")
        return text

    def _format_error(self, error: Exception) -> str:
        # Redact before truncating, or a prefix of the key could remain.
        return sanitize_line(self._redact_secrets(str(error))[:MAX_ERROR_LENGTH]).rstrip(".")
