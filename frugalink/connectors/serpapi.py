"""SerpApi: Google's results, on a monthly plan. Its hit counts are unreliable, so they are discarded."""

from frugalink.connectors.base import Capabilities, Query, SearchResult
from frugalink.connectors.errors import QuotaSpent, Throttled, Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.serp import SerpConnector

DEFAULT_URL = "https://serpapi.com/search.json"
HOURLY_LIMIT_DELAY_SECONDS = 900
# In the second state nothing matches the query, and any hits are for a respelled one.
EMPTY_STATES = ("Fully empty", "Empty showing fixed spelling results")
REWRITTEN_STATE = "Some results for exact spelling but showing fixed spelling"


class SerpApi(SerpConnector):
    capabilities = Capabilities(supports_boolean_operators=True, max_length=2048, rate=1)
    default_timeout_seconds = 120.0  # Searches that succeed, and so are billed, have taken 80 s.

    def __init__(self, target: str, *, key_env: str = "SERPAPI_API_KEY") -> None:
        super().__init__("serpapi", target, usual_url=DEFAULT_URL, key_env=key_env)

    def request(self, query: Query) -> Request:
        return Request(self.url, {"engine": "google", "q": self.render(query), "nfpr": 1, "api_key": self.key})

    def read(self, response: Response, query: Query) -> SearchResult:
        body = response.json
        message = body.get("error") or ""
        if "run out of searches" in message or "month are exhausted" in message:
            raise QuotaSpent(message, response.retry_after_seconds)
        if response.status == 429:
            raise Throttled(message, response.retry_after_seconds or HOURLY_LIMIT_DELAY_SECONDS)
        self.check_status(response, message)
        if body["search_metadata"]["status"] != "Success":
            raise Unavailable(message or "the search did not finish")
        information = body.get("search_information", {})
        if (state := information.get("organic_results_state")) in EMPTY_STATES:
            return self.result(())
        if state == REWRITTEN_STATE or information.get("showing_results_for"):
            return self.result((), has_more=True)  # The hits are for another query. A failure would be paid again.
        # An empty result has the status "Success", an `error` message and no `organic_results`.
        pages = body.get("organic_results", []) if message else body["organic_results"]
        return self.parse_organic_results(pages, has_more="next" in body.get("serpapi_pagination", {}))
