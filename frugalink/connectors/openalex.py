"""OpenAlex: scholarly works. A free API key raises the daily quota tenfold."""

from dataclasses import replace
from urllib.parse import urlencode

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import QuotaSpent, Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.quota import Quota, ReportedQuota
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import extract_snippet, render_boolean_query

DEFAULT_URL = "https://api.openalex.org/works"
MAX_URL_BYTES = 4094
CREDITS_PER_SEARCH = 10
MAX_LONG_PHRASES, LONG_PHRASE_LENGTH = 3, 80
# A query with more than five operators, such as a batched OR query, must arrive 200 ms after the previous one,
# or 1 s without a key. These rates leave a margin for variation in latency.
RATE_WITH_KEY, RATE_WITHOUT_KEY = 4.0, 0.8
_REJECTED_CHARACTERS = str.maketrans("|!", "  ")  # The service rejects these even inside a phrase.


class OpenAlex(WebService):
    capabilities = Capabilities(counts=True, supports_boolean_operators=True, max_length=1500)

    def __init__(self, target: str, *, key_env: str = "OPENALEX_API_KEY") -> None:
        super().__init__("openalex", target, usual_url=DEFAULT_URL, key_env=key_env)
        free_quota, rate = (Quota(1000), RATE_WITH_KEY) if self.key else (Quota(100), RATE_WITHOUT_KEY)
        self.update_capabilities(quota=free_quota, rate=rate)

    def fits(self, query: Query) -> bool:
        request_url = f"{self.url}?{urlencode(self.request(query).params)}"
        phrases = self.render(query).split('"')[1::2]
        long_phrase_count = sum(len(phrase) > LONG_PHRASE_LENGTH for phrase in phrases)
        return super().fits(query) and len(request_url) <= MAX_URL_BYTES and long_phrase_count <= MAX_LONG_PHRASES

    def render(self, query: Query) -> str:
        return render_boolean_query(
            [phrase.translate(_REJECTED_CHARACTERS) for phrase in group] for group in query.groups
        )

    def request(self, query: Query) -> Request:
        params: dict[str, str | int] = {
            "search.exact": self.render(query),
            "per_page": self.capabilities.page_size,
            "select": "id,doi,display_name,abstract_inverted_index",
        }
        return Request(self.url, params, {"Authorization": f"Bearer {self.key}"} if self.key else {})

    def read(self, response: Response, query: Query) -> SearchResult:
        body = response.json
        message = body.get("message") or body.get("error") or ""
        if response.status == 429 and message.startswith("Insufficient budget"):
            raise QuotaSpent(message, response.retry_after_seconds)
        self.check_status(response, message)
        if body["meta"].get("timed_out"):
            raise Unavailable("the search timed out, so its results are partial")
        hits = (
            Hit(
                text_of(work.get("display_name")),
                work.get("doi") or work["id"],
                extract_snippet(text_of(_reconstruct_abstract(work.get("abstract_inverted_index") or {})), query),
            )
            for work in listed(body["results"])
        )
        return replace(self.result(hits, body["meta"]["count"]), reported_quota=_parse_quota_headers(response))


def _reconstruct_abstract(inverted_index: dict[str, list[int]]) -> str:
    tokens = sorted((position, word) for word, positions in inverted_index.items() for position in positions)
    return " ".join(word for _, word in tokens)


def _parse_quota_headers(response: Response) -> ReportedQuota | None:
    credits, reset = map(response.parse_numeric_header, ("X-RateLimit-Remaining", "X-RateLimit-Reset"))
    # A prepaid balance pays for requests after the daily credits are exhausted, so the credits are then not a limit.
    if not (credits and reset) or any(response.parse_numeric_header("X-RateLimit-Prepaid-Remaining-USD")):
        return None
    return ReportedQuota(int(credits[0] // CREDITS_PER_SEARCH), reset[0])
