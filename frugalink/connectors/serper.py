"""Serper: Google's results, for prepaid credits."""

from frugalink.connectors.base import Capabilities, Query, SearchResult
from frugalink.connectors.errors import QuotaSpent
from frugalink.connectors.http import Request, Response
from frugalink.connectors.serp import SerpConnector
from frugalink.errors import ProviderError

DEFAULT_URL = "https://google.serper.dev/search"


class Serper(SerpConnector):
    capabilities = Capabilities(supports_boolean_operators=True, max_length=2048, rate=50)

    def __init__(self, target: str, *, key_env: str = "SERPER_API_KEY") -> None:
        super().__init__("serper", target, usual_url=DEFAULT_URL, key_env=key_env)

    def request(self, query: Query) -> Request:
        return Request(self.url, headers={"X-API-KEY": self.key}, body={"q": self.render(query), "autocorrect": False})

    def read(self, response: Response, query: Query) -> SearchResult:
        message = response.json.get("message") or ""
        if "Not enough credits" in message:
            raise QuotaSpent(message)
        if "not allowed for free accounts" in message:  # Every rendered query contains quotes.
            raise ProviderError(f"this account does not allow phrase queries ({message})")
        self.check_status(response, message)
        if (response.json.get("searchInformation") or {}).get("showingResultsFor"):
            return self.result((), has_more=True)  # The hits are for another query. A failure would be paid again.
        return self.parse_organic_results(response.json["organic"])
