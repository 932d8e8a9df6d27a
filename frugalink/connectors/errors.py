"""Errors of a single request. The type determines the scheduler's retry policy.

RequestError
    Unavailable     transient failure or partial response: retry with backoff
    Throttled       rate limit exceeded: delay all requests to this provider
    QuotaSpent      quota exhausted: send nothing until it resets
    BadQuery        permanent failure of this request: do not retry it

If no request to a provider can succeed, as with an invalid API key, raise `frugalink.errors.ProviderError`.
Messages are shown to the user, so they must not contain an API key.
"""

from frugalink.errors import ProviderError


class RequestError(Exception):
    """A request returned no usable response. This is distinct from an empty result."""


class Unavailable(RequestError):
    """A transient failure or a partial response. The request is retried with backoff."""


class Throttled(RequestError):
    """The service's rate limit was exceeded. All requests to it are delayed.

    Args:
        message: The error text shown to the user.
        retry_after_seconds: The delay that the service requests, or None if unknown.
    """

    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class QuotaSpent(RequestError):
    """The service's quota is exhausted. No request is sent to it until the quota resets.

    Args:
        message: The error text shown to the user.
        reset_after_seconds: The delay until the quota resets, or None if unknown.
    """

    def __init__(self, message: str, reset_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.reset_after_seconds = reset_after_seconds


class BadQuery(RequestError):
    """A permanent failure of this request. It is not retried, but other requests may succeed."""


def create_status_error(status: int, detail: str = "", retry_after_seconds: float | None = None) -> Exception:
    """Return the default exception for an HTTP `status` other than 200, with `detail` in its message."""
    message = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
    if status in (401, 403):
        return ProviderError(f"authentication failed: API key or access refused ({message})")
    if status in (301, 308, 404, 405, 407):
        return ProviderError(f"the service is not reachable at this URL ({message})")
    if status == 402:
        return QuotaSpent(message, retry_after_seconds)
    if status in (202, 429) or retry_after_seconds is not None:
        return Throttled(message, retry_after_seconds)
    if 400 <= status < 500 and status != 408:
        return BadQuery(message)
    return Unavailable(message)
