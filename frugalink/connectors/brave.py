"""Brave Search API. Its standard terms of service forbid storing results, and frugalink caches every result."""

from dataclasses import replace

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import QuotaSpent
from frugalink.connectors.http import Request, Response
from frugalink.connectors.quota import ReportedQuota
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import contains_query, render_boolean_query, tokenize_lowercase
from frugalink.errors import ProviderError

DEFAULT_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_WORDS = 50


class Brave(WebService):
    """The API supports AND and OR but not parentheses, so a query cannot mix the two operators."""

    capabilities = Capabilities(supports_boolean_operators=True, max_length=400, rate=50)
    needs_key = True

    def __init__(self, target: str, *, key_env: str = "BRAVE_API_KEY", plan_allows_storage: bool = False) -> None:
        super().__init__("brave", target, usual_url=DEFAULT_URL, key_env=key_env)
        self._plan_allows_storage = plan_allows_storage

    def prepare(self) -> None:
        if not self._plan_allows_storage:
            raise ProviderError(
                "Brave's standard terms forbid storing results, and frugalink stores every result. If your plan "
                "allows storage, set `plan_allows_storage = true` under [providers.brave] in frugalink.toml."
            )
        super().prepare()

    def fits(self, query: Query) -> bool:
        has_single_operator = len(query.any_of) < 2 or len(query.groups) == 1
        return super().fits(query) and has_single_operator and len(self.render(query).split()) <= MAX_WORDS

    def render(self, query: Query) -> str:
        if len(query.context) < 2:
            return render_boolean_query(query.groups)
        # Several context phrases cannot be OR-ed here, so send them as optional terms that only affect ranking.
        return " ".join([render_boolean_query(query.groups[:-1]), *tokenize_lowercase(" ".join(query.context))])

    def request(self, query: Query) -> Request:
        params = {"spellcheck": "false", "text_decorations": "false", "result_filter": "web"}
        return Request(
            self.url,
            {"q": self.render(query), "count": self.capabilities.page_size, **params},
            {"X-Subscription-Token": self.key, "Accept": "application/json"},
        )

    def read(self, response: Response, query: Query) -> SearchResult:
        body, quota = response.json, _parse_quota_headers(response)
        error = body.get("error") or {}
        message = f"{error.get('code')}: {error.get('detail', '')}" if error else ""
        if error.get("code") == "SUBSCRIPTION_TOKEN_INVALID":
            raise ProviderError(f"authentication failed: API key refused ({message})")
        if error.get("code") == "QUOTA_LIMITED":
            raise QuotaSpent(message, quota.reset_after_seconds if quota else response.retry_after_seconds)
        self.check_status(response, message)
        if body["query"].get("altered"):
            return self.result((), has_more=True)  # The hits are for another query. A failure would be paid again.
        pages = listed(body["web"]["results"]) if "web" in body else []
        hits = [Hit(text_of(page["title"]), page["url"], text_of(page.get("description"))) for page in pages]
        has_more = bool(body["query"].get("more_results_available"))
        if hits and (body["query"].get("search_operators") or {}).get("applied") is False:
            # The hits are for the query without its operators, so only those that visibly match it are kept.
            hits, has_more = [hit for hit in hits if contains_query(f"{hit.title} {hit.snippet}", query)], True
        result = self.result(hits, has_more=has_more)
        return replace(result, reported_quota=quota)


def _parse_quota_headers(response: Response) -> ReportedQuota | None:
    """Return the monthly quota. Each header has a per-second and a per-month value. A limit of 0 means unlimited."""
    match [response.parse_numeric_header(f"X-RateLimit-{name}") for name in ("Limit", "Remaining", "Reset")]:
        case [[_, limit], [_, remaining], [_, reset_after_seconds]] if limit:
            return ReportedQuota(int(remaining), reset_after_seconds)
    return None
