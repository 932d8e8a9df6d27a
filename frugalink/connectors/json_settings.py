"""The settings that describe a JSON API in frugalink.toml: request templates, dotted paths and error rules."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from frugalink.connectors.errors import QuotaSpent, Unavailable, create_status_error
from frugalink.connectors.http import Response
from frugalink.errors import InputError, ProviderError

_PLACEHOLDER_PATTERN = re.compile(r"\{(query|key|id|record\.[^{}\"]+)\}")


@dataclass(frozen=True)
class ErrorRules:
    """How a service reports errors: the message's dotted path, and lists of HTTP statuses and message substrings."""

    message_path: str
    quota_spent: list[int | str]
    bad_key: list[int | str]

    def check_response(self, response: Response) -> None:
        """Raise a `RequestError` or `ProviderError` if `response` has an error status or an error message."""
        error = str(get_by_path(response.json, self.message_path) or "")
        if _matches_error(self.bad_key, response.status, error):
            raise ProviderError(f"authentication failed: API key refused (HTTP {response.status}: {error})")
        if _matches_error(self.quota_spent, response.status, error):
            raise QuotaSpent(f"HTTP {response.status}: {error}", response.retry_after_seconds)
        if response.status != 200:
            raise create_status_error(response.status, error, response.retry_after_seconds)
        if error:
            raise Unavailable(error)


def find_placeholders(template: Any) -> set[str]:
    """Return the names of the placeholders in the JSON value `template`."""
    return set(_PLACEHOLDER_PATTERN.findall(json.dumps(template, default=str, ensure_ascii=False)))


def check_placeholders(name: str, url: str, template: Any, key_env: str | None) -> None:
    """Raise `InputError` unless `url` or `template` has `{query}`, and `template` has `{key}` iff `key_env` is set."""
    placeholders = find_placeholders([url, template])
    if "query" not in placeholders:
        raise InputError(f"{name}: the URL, `params` or `body` must contain {{query}}.")
    if ("key" in placeholders) != bool(key_env) or "{key}" in url:
        raise InputError(f"{name}: use `key_env` together with {{key}} in `params`, `headers` or `body`.")


def hash_settings(settings: Any) -> str:
    """Return a short digest of `settings` for a provider name, so that results are cached for each configuration."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:8]


def fill_template(template: Any, values: dict[str, str]) -> Any:
    """Substitute `values` in `template` in a single pass, so that "{key}" inside a query is not expanded."""
    if isinstance(template, dict):
        return {name: fill_template(part, values) for name, part in template.items()}
    if isinstance(template, list):
        return [fill_template(part, values) for part in template]
    if isinstance(template, str):
        return _PLACEHOLDER_PATTERN.sub(lambda match: values.get(match[1], match[0]), template)
    return template


def get_by_path(value: Any, path: str) -> Any:
    """Return the element of the JSON `value` at the dotted `path`, or None if it does not exist."""
    for segment in filter(None, path.split(".")):
        try:
            value = value[int(segment)] if isinstance(value, list) else value[segment]
        except LookupError, TypeError, ValueError:
            return None
    return value


def _matches_error(patterns: list[int | str], status: int, error: str) -> bool:
    """Return whether an integer in `patterns` equals `status` or a string in it is a substring of `error`."""
    return any(pattern == status if isinstance(pattern, int) else pattern in error for pattern in patterns)
