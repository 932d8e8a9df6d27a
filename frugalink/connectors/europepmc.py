"""Europe PMC: life-science literature, free and without an API key."""

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import BadQuery, Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import extract_snippet

DEFAULT_URL = "https://www.ebi.ac.uk/europepmc/webservices/rest/search"


class EuropePmc(WebService):
    # The service allows 10 requests per second, but only 500 per minute.
    capabilities = Capabilities(counts=True, supports_boolean_operators=True, max_length=1500, rate=8)

    def __init__(self, target: str) -> None:
        super().__init__("europepmc", target, usual_url=DEFAULT_URL)

    def request(self, query: Query) -> Request:
        params = {"format": "json", "resultType": "core", "synonym": "false"}
        return Request(self.url, {"query": self.render(query), "pageSize": self.capabilities.page_size, **params})

    def read(self, response: Response, query: Query) -> SearchResult:
        body = response.json
        self.check_status(response, body.get("errMsg"))
        if "errCode" in body:
            message = f"error {body['errCode']}: {body.get('errMsg', '')}"
            raise BadQuery(message) if body["errCode"] in (400, 404) else Unavailable(message)
        hits = (
            Hit(
                text_of(article.get("title")),
                f"https://europepmc.org/article/{article['source']}/{article['id']}",
                extract_snippet(text_of(article.get("abstractText")), query),
            )
            for article in listed(body["resultList"]["result"])
        )
        return self.result(hits, body["hitCount"])
