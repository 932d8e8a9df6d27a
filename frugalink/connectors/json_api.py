"""A generic connector to a JSON search API, configured in frugalink.toml."""

from typing import Any
from urllib.parse import quote

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.json_settings import ErrorRules, check_placeholders, fill_template, get_by_path, hash_settings
from frugalink.connectors.service import WebService, text_of
from frugalink.connectors.text import SNIPPET_LENGTH, extract_snippet, render_boolean_query, sanitize_phrase
from frugalink.errors import ProviderError


class JsonApi(WebService):
    """A connector whose requests and response parsing are defined by settings. Parameter names are TOML keys.

    Args:
        target: The endpoint URL. It may contain the placeholder `{query}`.
        results: The dotted path of the list of hits in the response body.
        snippet: The dotted path of the text in a hit.
        title: The dotted path of the title in a hit.
        url: The dotted path of the URL in a hit.
        total: The dotted path of the hit count in the response body, or None if it is absent or unreliable.
        error: The dotted path of the error message in the response body.
        params: Query string parameters. They may contain the placeholders `{query}` and `{key}`.
        headers: Request headers, with the same placeholders.
        body: The JSON body of a POST request, with the same placeholders, or None for a GET request.
        key_env: The name of the environment variable that contains the API key.
        quota_spent: HTTP statuses and error message substrings that indicate an exhausted quota.
        bad_key: HTTP statuses and error message substrings that indicate an invalid API key.
        phrases: Whether the service supports quoted phrases.
        true_or: Whether the service supports AND, OR and parentheses.
        page_size: The maximum number of hits in a response.
        max_length: The maximum number of characters in a query, or None for no limit.

    Raises:
        InputError: If `target` is invalid, `{query}` is missing, or `{key}` and `key_env` are not used together.
    """

    def __init__(
        self,
        target: str,
        *,
        results: str,
        snippet: str,
        title: str = "title",
        url: str = "url",
        total: str | None = None,
        error: str = "error",
        params: dict[str, str | int] | None = None,
        headers: dict[str, str] | None = None,
        body: dict[str, Any] | None = None,
        key_env: str | None = None,
        quota_spent: list[int | str] | None = None,
        bad_key: list[int | str] | None = None,
        phrases: bool = True,
        true_or: bool = False,
        page_size: int = 10,
        max_length: int | None = None,
    ) -> None:
        super().__init__("json", target, key_env=key_env)
        self._templates = [params or {}, headers or {}, body]
        self._paths = {"results": results, "snippet": snippet, "title": title, "url": url}
        self._total_path, self._error_rules = total, ErrorRules(error, quota_spent or [], bad_key or [])
        check_placeholders(self.name, target, self._templates, key_env)
        self.needs_key = bool(key_env)
        self.capabilities = Capabilities(bool(total), phrases, true_or, page_size, max_length=max_length, rate=5)
        # Settings that affect the results are hashed into the provider name, and thus into the cache key.
        settings = [params, body, results, snippet, title, url, total, phrases, page_size]
        self.name += f"#{hash_settings(settings)}"

    def render(self, query: Query) -> str:
        if self.capabilities.supports_boolean_operators:
            return render_boolean_query(query.groups)
        # Without OR, omit a group of several context phrases, because all of them would be required.
        text = render_boolean_query([group for group in query.groups if len(group) == 1], " ")
        return text if self.capabilities.supports_phrases else sanitize_phrase(text)

    def request(self, query: Query) -> Request:
        text = self.render(query)
        arguments = fill_template(self._templates, {"query": text, "key": self.key})
        return Request(self.url.replace("{query}", quote(text, safe="")), *arguments)

    def read(self, response: Response, query: Query) -> SearchResult:
        self._error_rules.check_response(response)
        pages = get_by_path(response.json, self._paths["results"])
        if not isinstance(pages, list):
            raise Unavailable(f"the response has no list of results at {self._paths['results']!r}")
        texts = [get_by_path(page, self._paths["snippet"]) for page in pages]
        if len(texts) > 2 and all(text is None for text in texts):
            raise ProviderError(f"no result has a {self._paths['snippet']!r}: check the setting `snippet`")
        hits = (self._parse_hit(page, text, query) for page, text in zip(pages, texts, strict=True))
        total = get_by_path(response.json, self._total_path) if self._total_path else None
        return self.result(hits, None if total is None else int(total))

    def _parse_hit(self, page: Any, text: Any, query: Query) -> Hit:
        title, url = (str(get_by_path(page, self._paths[part]) or "") for part in ("title", "url"))
        snippet = text_of(" ".join(map(str, text)) if isinstance(text, list) else str(text or ""))
        return Hit(
            text_of(title), url, extract_snippet(snippet, query) if len(snippet) > 2 * SNIPPET_LENGTH else snippet
        )
