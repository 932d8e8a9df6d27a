"""Request and response formats of each search service, according to its documentation. One entry per connector."""

from collections.abc import Callable
from dataclasses import dataclass, field

from frugalink.connectors import BadQuery, QuotaSpent, Throttled, Unavailable
from frugalink.errors import ProviderError
from tests.servers.loopback import StubResponse

HIT_COUNT = 70
KEY_ENV = "TEST_SEARCH_KEY"


@dataclass
class ServiceStub:
    spec: str  # {} is replaced with the server's URL.
    build_body: Callable  # Maps (title, snippet) pages to a response body.
    get_query: Callable  # Extracts the query from a recorded request.
    get_key: Callable | None = None
    settings: dict = field(default_factory=dict)
    failures: list = field(default_factory=list)  # (response, expected exception type)


def get_hit_count(pages):
    return HIT_COUNT if pages else 0


def build_mediawiki_body(pages):
    results = [
        {"ns": 0, "title": title, "pageid": index, "snippet": text} for index, (title, text) in enumerate(pages, 1)
    ]
    return {"query": {"searchinfo": {"totalhits": get_hit_count(pages)}, "search": results}}


def build_mediawiki_error(code):
    return StubResponse({"error": {"code": code, "info": "Details."}}, headers={"MediaWiki-API-Error": code})


def build_europepmc_body(pages):
    results = [{"id": "1", "source": "MED", "title": title, "abstractText": text} for title, text in pages]
    return {"version": "6.9", "hitCount": get_hit_count(pages), "resultList": {"result": results}}


def build_openalex_body(pages):
    def build_inverted_index(text):
        return {
            word: [index for index, token in enumerate(text.split()) if token == word] for word in sorted(text.split())
        }

    results = [
        {
            "id": "https://works.test/W1",
            "doi": None,
            "display_name": title,
            "abstract_inverted_index": build_inverted_index(text),
        }
        for title, text in pages
    ]
    return {"meta": {"count": get_hit_count(pages)}, "results": results}


def build_brave_body(pages):
    results = [{"title": title, "url": "https://site.test/", "description": text} for title, text in pages]
    query = {"original": "q", "more_results_available": bool(pages)}
    return {"type": "search", "query": query} | ({"web": {"results": results}} if pages else {})


def build_brave_error(status, code):
    return StubResponse({"type": "ErrorResponse", "error": {"status": status, "code": code, "detail": "No."}}, status)


def build_organic_results(pages):
    return [{"title": title, "link": "https://site.test/", "snippet": text} for title, text in pages]


def build_serpapi_body(pages):
    if not pages:
        return {"search_metadata": {"status": "Success"}, "error": "Google has no results for this query."}
    search_information = {"total_results": 10, "organic_results_state": "Results for exact spelling"}
    return {
        "search_metadata": {"status": "Success"},
        "search_information": search_information,
        "organic_results": build_organic_results(pages),
    }


def build_searxng_body(pages):
    results = [{"title": title, "url": "https://site.test/", "content": text} for title, text in pages]
    return {"query": "q", "results": results, "unresponsive_engines": []}


def build_opensearch_body(pages):
    hits = [{"_id": "1", "_source": {"title": title}, "highlight": {"body": [text]}} for title, text in pages]
    return {
        "timed_out": False,
        "_shards": {"total": 1, "failed": 0},
        "hits": {"total": {"value": get_hit_count(pages), "relation": "eq"}, "hits": hits},
    }


def get_opensearch_query(request):
    groups = [group["bool"]["should"] for group in request.body["query"]["bool"]["must"]]
    return " AND ".join(" OR ".join(f'"{clause["multi_match"]["query"]}"' for clause in group) for group in groups)


def build_json_api_body(pages):
    items = [{"title": title, "url": "https://site.test/", "content": text} for title, text in pages]
    return {"data": {"count": get_hit_count(pages), "items": items}}


SAMPLE_PAGES = [("A title", "Some text")]
SERVICES = {
    "mediawiki": ServiceStub(
        "mediawiki:{}/w/api.php",
        build_mediawiki_body,
        lambda request: request.params["srsearch"],
        lambda request: request.headers["authorization"].removeprefix("Bearer "),
        failures=[
            (build_mediawiki_error("ratelimited"), Throttled),
            (build_mediawiki_error("maxlag"), Throttled),
            (build_mediawiki_error("cirrussearch-too-busy-error"), Unavailable),
            (build_mediawiki_error("cirrussearch-query-too-long"), BadQuery),
            (build_mediawiki_error("readapidenied"), ProviderError),
            (
                StubResponse(build_mediawiki_body([]) | {"warnings": {"search": {"warnings": "It timed out."}}}),
                Unavailable,
            ),
        ],
    ),
    "europepmc": ServiceStub(
        "europepmc:{}/search",
        build_europepmc_body,
        lambda request: request.params["query"],
        failures=[
            (StubResponse({"version": "6.9"}), Unavailable),
            (StubResponse({"errCode": 500, "errMsg": "Down."}), Unavailable),
            (StubResponse({"errCode": 404, "errMsg": "No search criteria."}), BadQuery),
            (StubResponse(build_europepmc_body([]) | {"hitCount": 3}), Unavailable),
        ],
    ),
    "openalex": ServiceStub(
        "openalex:{}/works",
        build_openalex_body,
        lambda request: request.params["search.exact"],
        lambda request: request.headers["authorization"].removeprefix("Bearer "),
        failures=[
            (StubResponse({"error": "Rate limit exceeded", "message": "Insufficient budget."}, 429), QuotaSpent),
            (StubResponse({"error": "Rate limit exceeded", "message": "Too many a second."}, 429), Throttled),
            (StubResponse({"error": "Invalid", "message": "Too long."}, 400), BadQuery),
            (StubResponse(build_openalex_body(SAMPLE_PAGES) | {"meta": {"count": 1, "timed_out": True}}), Unavailable),
        ],
    ),
    "brave": ServiceStub(
        "brave:{}/search",
        build_brave_body,
        lambda request: request.params["q"],
        lambda request: request.headers["x-subscription-token"],
        {"plan_allows_storage": True},
        [
            (build_brave_error(429, "RATE_LIMITED"), Throttled),
            (build_brave_error(429, "QUOTA_LIMITED"), QuotaSpent),
            (build_brave_error(402, "USAGE_LIMIT"), QuotaSpent),
            (build_brave_error(422, "SUBSCRIPTION_TOKEN_INVALID"), ProviderError),
            (build_brave_error(422, "VALIDATION"), BadQuery),
        ],
    ),
    "serper": ServiceStub(
        "serper:{}/search",
        lambda pages: {"organic": build_organic_results(pages)},
        lambda request: request.body["q"],
        lambda request: request.headers["x-api-key"],
        failures=[
            (StubResponse({"message": "Not enough credits", "statusCode": 400}, 400), QuotaSpent),
            (StubResponse({"message": "Query pattern not allowed for free accounts"}, 400), ProviderError),
            (StubResponse({"message": "Missing query"}, 400), BadQuery),
        ],
    ),
    "serpapi": ServiceStub(
        "serpapi:{}/search.json",
        build_serpapi_body,
        lambda request: request.params["q"],
        lambda request: request.params["api_key"],
        failures=[
            (StubResponse({"error": "Your account has run out of searches."}, 429), QuotaSpent),
            (StubResponse({"error": "Over the hourly limit."}, 429), Throttled),
            (StubResponse({"search_metadata": {"status": "Error"}, "error": "It failed."}), Unavailable),
            (StubResponse({"search_metadata": {"status": "Success"}}), Unavailable),
        ],
    ),
    "searxng": ServiceStub(
        "searxng:{}",
        build_searxng_body,
        lambda request: request.params["q"],
        failures=[
            (StubResponse(build_searxng_body([]) | {"unresponsive_engines": [["one", "timeout"]]}), Unavailable),
            (
                StubResponse(build_searxng_body(SAMPLE_PAGES) | {"unresponsive_engines": [["one", "timeout"]]}),
                Unavailable,
            ),
            (StubResponse("Forbidden", 403), ProviderError),
            (StubResponse({"error": "No query"}, 400), BadQuery),
        ],
    ),
    "opensearch": ServiceStub(
        "opensearch:{}/pages",
        build_opensearch_body,
        get_opensearch_query,
        lambda request: request.headers["authorization"].removeprefix("ApiKey "),
        failures=[
            (StubResponse(build_opensearch_body(SAMPLE_PAGES) | {"timed_out": True}), Unavailable),
            (StubResponse(build_opensearch_body(SAMPLE_PAGES) | {"_shards": {"total": 2, "failed": 1}}), Unavailable),
            (StubResponse(build_opensearch_body([]) | {"_shards": {"total": 0, "failed": 0}}), ProviderError),
            (StubResponse({"error": {"type": "index_not_found_exception", "reason": "No."}}, 404), ProviderError),
            (StubResponse({"error": {"type": "parsing_exception", "reason": "No."}}, 400), BadQuery),
        ],
    ),
    "json": ServiceStub(
        "json:{}/find",
        build_json_api_body,
        lambda request: request.body["search"]["text"],
        lambda request: request.headers["authorization"].removeprefix("Token "),
        {
            "body": {"search": {"text": "{query}", "exact": True}},
            "headers": {"Authorization": "Token {key}"},
            "results": "data.items",
            "total": "data.count",
            "snippet": "content",
            "error": "detail.error",
            "quota_spent": [432, "out of credit"],
            "bad_key": ["unknown token"],
        },
        [
            (StubResponse({"detail": {"error": "Plan limit."}}, 432), QuotaSpent),
            (StubResponse({"detail": {"error": "You are out of credit."}}), QuotaSpent),
            (StubResponse({"detail": {"error": "unknown token"}}), ProviderError),
            (StubResponse(build_json_api_body([]) | {"detail": {"error": "Busy."}}), Unavailable),
        ],
    ),
}


def get_settings(service):
    return service.settings | ({"key_env": KEY_ENV} if service.get_key else {})
