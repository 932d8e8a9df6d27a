"""A generic connector to a register's JSON API, configured in frugalink.toml."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import Unavailable
from frugalink.connectors.http import Request, Response, validate_service_url
from frugalink.connectors.json_settings import (
    ErrorRules,
    check_placeholders,
    fill_template,
    find_placeholders,
    get_by_path,
    hash_settings,
)
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery
from frugalink.connectors.lookup.parsing import parse_details, parse_entry
from frugalink.connectors.lookup.service import LookupService
from frugalink.errors import InputError, ProviderError

COLUMN_PREFIX = "record."


class JsonRegister(LookupService):
    """A register whose requests and response parsing are defined by settings. Parameter names are TOML keys.

    In a dotted path, `*` selects every element of an array, as in `names.*.value`.

    Args:
        target: The endpoint URL. It may contain the placeholder `{query}`, which is the record's name.
        results: The dotted path of the list of entries in the response body. "" is the body itself.
        id: The dotted path of the identifier in an entry.
        name: The dotted path of the name in an entry.
        score: The dotted path of the score in an entry.
        aliases: The dotted path of the aliases in an entry.
        fields: The dotted path in an entry for each field name.
        params: Query string parameters. They may contain `{query}`, `{record.COLUMN}` and `{key}`.
        headers: Request headers. They may contain `{key}`.
        body: The JSON body of a POST request, with the placeholders of `params`, or None for a GET request.
        details_url: The URL of an entry's details, with the placeholder `{id}`. It is requested with `headers`
            and with those of `params` that contain nothing of the record.
        details: The dotted path in that response for each field name, and for "aliases".
        error: The dotted path of the error message in the response body.
        key_env: The name of the environment variable that contains the API key.
        quota_spent: HTTP statuses and error message substrings that indicate an exhausted quota.
        bad_key: HTTP statuses and error message substrings that indicate an invalid API key.
        page_size: The maximum number of entries in a result.
        max_length: The maximum number of characters in a name.

    Raises:
        InputError: If a URL is invalid, a placeholder is missing, or settings that belong together are not both set.
    """

    def __init__(
        self,
        target: str,
        *,
        results: str,
        id: str = "id",
        name: str = "name",
        score: str | None = None,
        aliases: str | None = None,
        fields: dict[str, str] | None = None,
        params: dict[str, str | int] | None = None,
        headers: dict[str, str] | None = None,
        body: dict[str, Any] | None = None,
        details_url: str | None = None,
        details: dict[str, str] | None = None,
        error: str = "error",
        key_env: str | None = None,
        quota_spent: list[int | str] | None = None,
        bad_key: list[int | str] | None = None,
        page_size: int = 5,
        max_length: int = 1000,
    ) -> None:
        super().__init__("json", target, key_env=key_env)
        self._params, self._headers, self._body = params or {}, headers or {}, body
        check_placeholders(self.name, target, [params, headers, body], key_env)
        if bool(details) != ("{id}" in (details_url or "")):
            raise InputError(f"{self.name}: use `details` together with a `details_url` that contains {{id}}.")
        self._details_url = validate_service_url(details_url, "https://example.org/{id}") if details_url else ""
        paths = (fields or {}) | {"id": id, "name": name, "score": score, "aliases": aliases}
        self._entry_paths = {key: path for key, path in paths.items() if path is not None}
        self._results_path, self._details_paths = results, details or {}
        self._error_rules = ErrorRules(error, quota_spent or [], bad_key or [])
        placeholders = find_placeholders([params, body])
        self.sent_columns = [key.removeprefix(COLUMN_PREFIX) for key in placeholders if key.startswith(COLUMN_PREFIX)]
        self.needs_key, self.supports_details = bool(key_env), bool(details)
        self.capabilities = Capabilities(page_size=page_size, max_length=max_length, rate=5)
        self.name += f"#{hash_settings([params, body, results, paths, details_url, details, page_size])}"

    def build_request(self, query: LookupQuery) -> Request:
        columns = dict.fromkeys(self.sent_columns, "") | dict(query.fields)
        values = {COLUMN_PREFIX + column: value for column, value in columns.items()}
        params, body = fill_template([self._params, self._body], values | {"query": query.name, "key": self.key})
        headers = fill_template(self._headers, {"key": self.key})
        return Request(self.url.replace("{query}", quote(query.name, safe="")), params, headers, body)

    def parse_entries(self, response: Response) -> Iterable[Entry]:
        self._error_rules.check_response(response)
        items = get_by_path(response.json, self._results_path)
        if not isinstance(items, list):
            raise Unavailable(f"the response has no list of entries at {self._results_path!r}")
        rows = [_select_values(item, self._entry_paths) for item in items]
        for key in ("id", "name"):
            if rows and all(row[key] is None for row in rows):
                raise ProviderError(f"no entry has a {self._entry_paths[key]!r}: check the setting `{key}`")
        return [parse_entry(row) for row in rows if row["name"]]

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        def parse_body(response: Response) -> EntryDetails:
            if response.status == 404:  # The entry was removed, which says nothing about the service's URL.
                return EntryDetails()
            self._error_rules.check_response(response)
            if response.json is None:
                raise Unavailable("the response is not JSON")
            return parse_details(_select_values(response.json, self._details_paths))

        params = {key: value for key, value in self._params.items() if find_placeholders(value) <= {"key"}}
        url = self._details_url.replace("{id}", quote(entry_id, safe=""))
        request = Request(url, *fill_template([params, self._headers], {"key": self.key}))
        return await self.send_request(request, parse_body)


def _select_values(item: Any, paths: dict[str, str]) -> dict[str, Any]:
    return {key: _select_value(item, path) for key, path in paths.items()}


def _select_value(item: Any, path: str) -> Any:
    prefix, wildcard, suffix = path.partition("*")
    value = get_by_path(item, prefix)
    return [_select_value(element, suffix) for element in value] if wildcard and isinstance(value, list) else value
