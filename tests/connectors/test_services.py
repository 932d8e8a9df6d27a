"""ServiceStub-specific behaviour and the connector registry."""

import time
from email.utils import formatdate

import pytest

from frugalink.connectors import Query, Quota, QuotaSpent, ReportedQuota, Throttled, Unavailable, open_connector
from frugalink.connectors.text import strip_markup
from frugalink.errors import InputError, ProviderError
from tests.servers import services
from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse
from tests.servers.services import KEY_ENV, SAMPLE_PAGES, SERVICES, get_settings
from tests.servers.wiki import WikiServer


@pytest.fixture
def make_connector(tmp_path):
    return lambda spec, **settings: open_connector(spec, index_dir=tmp_path, **settings)


@pytest.fixture
def search_stub(make_connector, monkeypatch):
    async def search_once(name, response, key="a-long-enough-key", **settings):
        monkeypatch.setenv(KEY_ENV, key)
        with LoopbackServer(lambda _: response) as server:
            connector = make_connector(
                SERVICES[name].spec.format(server.url), **get_settings(SERVICES[name]) | settings
            )
            try:
                return await connector.search(Query(("a",))), server.requests[0]
            finally:
                await connector.close()

    return search_once


async def test_mediawiki_supports_only_expressible_queries(make_connector):
    with WikiServer([("1", "ant"), ("2", "bee"), ("3", "ant hill"), ("4", "hill")]) as wiki:
        connector = make_connector(wiki.spec)

        async def search_titles(query):
            return [hit.title for hit in (await connector.search(query)).hits]

        assert await search_titles(Query(any_of=("ant", "bee"))) == ["1", "2", "3"]
        assert await search_titles(Query(("ant",), context=("hill",))) == ["3"]
        assert await search_titles(Query(("ant",), context=("hill", "nest"))) == ["3", "1"]
        await connector.close()
    assert not connector.fits(Query(("hill",), ("ant", "bee")))
    assert not connector.fits(Query(any_of=("ant", "bee"), context=("hill",)))
    assert connector.fits(Query(("x" * 298,)))
    assert not connector.fits(Query(("x" * 299,)))


@pytest.mark.parametrize("search_info", [{}, {"totalhits": 900, "approximate_totalhits": True}])
async def test_missing_or_approximate_hit_count_is_none(search_stub, search_info):
    body = services.build_mediawiki_body(SAMPLE_PAGES)
    body["query"]["searchinfo"] = search_info
    assert (await search_stub("mediawiki", StubResponse(body)))[0].total is None


def test_wikipedia_rate_is_higher_with_contact(make_connector, monkeypatch):
    monkeypatch.delenv("FRUGALINK_CONTACT", raising=False)
    anonymous, identified = make_connector("wikipedia"), make_connector("wikipedia:de", contact="me@example.org")
    assert (anonymous.capabilities.rate * 60, anonymous.capabilities.concurrency) == (10, 3)
    assert identified.capabilities.rate * 60 == 200
    request = identified.request(Query(("a",)))
    assert request.url == "https://de.wikipedia.org/w/api.php"
    assert "(me@example.org)" in request.headers["User-Agent"]


@pytest.mark.parametrize(
    ("spec", "expected_query"),
    [
        ("europepmc", '"a" AND "b" AND ("x" OR "y z")'),
        ("openalex", '"a" AND "b" AND ("x" OR "y z")'),
        ("serper", '"a" "b" ("x" OR "y z")'),
        ("brave", '"a" AND "b" x y z'),
    ],
)
def test_render_formats_context_phrases_per_service(make_connector, spec, expected_query):
    assert make_connector(spec).render(Query(("a", "b"), context=("x", "y z"))) == expected_query


def test_fits_enforces_word_and_byte_limits(make_connector):
    assert not make_connector("serpapi").fits(Query(("a " * 33,)))
    assert not make_connector("brave").fits(Query(("a " * 51,)))
    assert make_connector("openalex").fits(Query(("a" * 600,)))
    assert not make_connector("openalex").fits(Query(("東" * 600,)))


def test_searxng_render_strips_command_prefixes(make_connector):
    assert make_connector("searxng:http://site.test").render(Query(("!red :fr fox <3 a:b",))) == '"red fr fox 3 a:b"'


@pytest.mark.parametrize(
    ("name", "headers", "expected_quota"),
    [
        ("openalex", {"Remaining": "95", "Reset": "600"}, ReportedQuota(9, 600)),
        ("openalex", {"Remaining": "0", "Reset": "600", "Prepaid-Remaining-USD": "4.5"}, None),
        ("openalex", {"Remaining": "nan", "Reset": "600"}, None),
        ("brave", {"Limit": "1, 2000", "Remaining": "0, 12", "Reset": "1, 9000"}, ReportedQuota(12, 9000)),
        ("brave", {"Limit": "50, 0", "Remaining": "49, 0", "Reset": "1, 9000"}, None),
    ],
)
async def test_quota_headers_are_parsed(search_stub, name, headers, expected_quota):
    response = StubResponse(
        SERVICES[name].build_body(SAMPLE_PAGES),
        headers={f"X-RateLimit-{suffix}": value for suffix, value in headers.items()},
    )
    assert (await search_stub(name, response))[0].reported_quota == expected_quota


async def test_quota_error_carries_reset_delay(search_stub):
    with pytest.raises(QuotaSpent) as exc_info:
        await search_stub("openalex", StubResponse({"message": "Insufficient budget"}, 429, {"Retry-After": "5000"}))
    assert exc_info.value.reset_after_seconds == 5000


async def test_retry_after_accepts_http_date(search_stub):
    with pytest.raises(Throttled) as exc_info:
        await search_stub(
            "mediawiki", StubResponse("", 503, {"Retry-After": formatdate(time.time() + 900, usegmt=True)})
        )
    assert exc_info.value.retry_after_seconds == pytest.approx(900, abs=60)


def test_openalex_quota_depends_on_api_key(make_connector, monkeypatch):
    monkeypatch.delenv("OPENALEX_API_KEY", raising=False)
    assert make_connector("openalex").capabilities.quota == Quota(100)
    monkeypatch.setenv("OPENALEX_API_KEY", "something")
    assert make_connector("openalex").capabilities.quota == Quota(1000)


async def test_opensearch_sends_basic_auth_and_tracks_total_hits(search_stub):
    _, request = await search_stub(
        "opensearch", StubResponse(services.build_opensearch_body(SAMPLE_PAGES)), key="user:password"
    )
    assert request.headers["authorization"] == "Basic dXNlcjpwYXNzd29yZA=="
    assert (request.path, request.body["track_total_hits"]) == ("/pages/_search", True)


async def test_json_api_substitutes_query_in_url_path(make_connector):
    with LoopbackServer(lambda _: StubResponse([{"text": "found"}])) as server:
        connector = make_connector(f"json:{server.url}/find/{{query}}", results="", snippet="text", phrases=False)
        result = await connector.search(Query(("a/b c?",)))
        await connector.close()
    assert (server.requests[0].target, result.hits[0].snippet) == ("/find/a%2Fb%20c", "found")


async def test_invalid_snippet_path_raises_provider_error(search_stub):
    with pytest.raises(ProviderError, match="no result has a 'contnet'"):
        await search_stub("json", StubResponse(services.build_json_api_body(SAMPLE_PAGES * 3)), snippet="contnet")


async def test_brave_requires_plan_allows_storage(search_stub):
    with pytest.raises(ProviderError, match="plan_allows_storage"):
        await search_stub("brave", StubResponse({}), plan_allows_storage=False)


@pytest.mark.parametrize(("key", "message"), [("", f"set the environment variable {KEY_ENV}"), ("a\nb", "characters")])
async def test_missing_or_malformed_key_raises_provider_error(search_stub, key, message):
    with pytest.raises(ProviderError, match=message):
        await search_stub("serper", StubResponse({}), key=key)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("google", "retired on 2027-01-01"),
        ("Bing", "retired on 2025-08-11"),
        ("altavista", "Available connectors: brave, "),
        ("mediawiki", "requires an http or https URL"),
        ("mediawiki:https://me:hunter2@site.test/api.php", "no password"),
        ("searxng:https://site.test/?key=hunter2", "API keys are read from environment variables"),
        ("opensearch:http://site.test", "must include the index name"),
        ("wikipedia:site.test/", "language code"),
        ("json:https://site.test", "requires the setting 'results'"),
    ],
)
def test_invalid_spec_raises_input_error_without_secret(make_connector, spec, message):
    with pytest.raises(InputError, match=message) as exc_info:
        make_connector(spec)
    assert "hunter2" not in str(exc_info.value)


def test_entry_point_registers_connector(make_connector, tmp_path, monkeypatch):
    (tmp_path / "gazette.py").write_text("def make(target, *, year: int = 0):\n    return target, year\n")
    metadata = tmp_path / "gazette-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: gazette\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[frugalink.connectors]\ngazette = gazette:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert make_connector("gazette:north", year=1900) == ("north", 1900)


def test_contact_is_sent_unchanged_but_cannot_add_header(make_connector):
    def get_user_agent(contact):
        return make_connector("wikipedia", contact=contact).request(Query(("a",))).headers["User-Agent"]

    assert "(https://site.test/~me/?page=1)" in get_user_agent("https://site.test/~me/?page=1")
    assert "(me@site.test X-Other: %28%C3%A9%29)" in get_user_agent("me@site.test\r\nX-Other: (é)")


def test_openalex_queries_stay_within_service_rules(make_connector, monkeypatch):
    monkeypatch.setenv("OPENALEX_API_KEY", "something")
    connector = make_connector("openalex")
    assert 1 / connector.capabilities.rate > 0.2
    assert connector.fits(Query(any_of=("a" * 81, "b" * 81, "c" * 81, "d" * 80)))
    assert not connector.fits(Query(any_of=("a" * 81, "b" * 81, "c" * 81), context=("d" * 81,)))
    assert connector.render(Query(("Panic ! Disco", "dna|rna"))) == '"Panic Disco" AND "dna rna"'


@pytest.mark.parametrize(
    ("information", "expected_hit_count"),
    [
        ({"organic_results_state": "Showing results for exact spelling despite spelling suggestion"}, 1),
        ({"organic_results_state": "Empty showing fixed spelling results"}, 0),
        ({"organic_results_state": "Empty showing fixed spelling results", "showing_results_for": "b"}, 0),
        ({"organic_results_state": "Fully empty"}, 0),
    ],
)
async def test_serpapi_returns_only_hits_for_exact_spelling(search_stub, information, expected_hit_count):
    body = services.build_serpapi_body(SAMPLE_PAGES) | {"search_information": information}
    result, _ = await search_stub("serpapi", StubResponse(body))
    assert (len(result.hits), result.is_truncated) == (expected_hit_count, False)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("serper", {"searchInformation": {"showingResultsFor": "b"}}),
        ("brave", {"query": {"original": "a", "altered": "b"}}),
        ("serpapi", {"search_information": {"showing_results_for": "b"}}),
        (
            "serpapi",
            {
                "search_information": {
                    "organic_results_state": "Some results for exact spelling but showing fixed spelling"
                }
            },
        ),
    ],
)
async def test_hits_for_respelled_query_give_a_storable_empty_result(search_stub, name, fields):
    result, _ = await search_stub(name, StubResponse(SERVICES[name].build_body(SAMPLE_PAGES) | fields))
    assert (list(result.hits), result.is_truncated) == ([], True)


@pytest.mark.parametrize(("is_applied", "expected_titles"), [(True, ["One", "Two"]), (False, ["Two"])])
async def test_brave_verifies_hits_if_operators_were_dropped(search_stub, is_applied, expected_titles):
    body = services.build_brave_body([("One", "an ant"), ("Two", "vitamin A.")])
    body["query"] = {"search_operators": {"applied": is_applied}}
    result, _ = await search_stub("brave", StubResponse(body))
    assert ([hit.title for hit in result.hits], result.is_truncated) == (expected_titles, not is_applied)


@pytest.mark.parametrize(
    "source",
    [
        {"meta": {"title": "Auks", "link": "https://site.test/1"}},
        {"meta.title": "Auks", "meta.link": "https://site.test/1", "meta.titles": "No"},
        {"meta": [{"title": ["Auks"]}, {"link": ["https://site.test/1"]}]},
    ],
)
async def test_opensearch_reads_dotted_fields(search_stub, source):
    body = services.build_opensearch_body(SAMPLE_PAGES)
    body["hits"]["hits"][0]["_source"] = source
    result, _ = await search_stub("opensearch", StubResponse(body), title_field="meta.title", url_field="meta.link")
    assert (result.hits[0].title, result.hits[0].url) == ("Auks", "https://site.test/1")


async def test_searxng_verifies_engine_names_once(make_connector):
    config, body = {"engines": [{"name": "one"}, {"name": "two"}]}, services.build_searxng_body([])
    with LoopbackServer(lambda request: StubResponse(config if request.path == "/config" else body)) as server:
        valid, misspelt = (make_connector(f"searxng:{server.url}", engines=["one", name]) for name in ("two", "tow"))
        for _ in range(2):
            await valid.search(Query(("a",)))
        with pytest.raises(ProviderError, match="no engine 'tow'"):
            await misspelt.search(Query(("a",)))
        await valid.close()
        await misspelt.close()
    assert [request.path for request in server.requests] == ["/config", "/search", "/search", "/config"]


async def test_searxng_rejects_results_of_other_engines(search_stub):
    body = services.build_searxng_body(SAMPLE_PAGES)
    body["results"][0]["engines"] = ["default"]
    with pytest.raises(ProviderError, match="ignored the setting `engines` and used default"):
        await search_stub("searxng", StubResponse(body), engines=["one"])


async def test_timeout_is_provider_setting(make_connector):
    with LoopbackServer(lambda _: server.shutdown_event.wait() and DROP_CONNECTION) as server:
        connector = make_connector(f"europepmc:{server.url}", timeout=0.05)
        with pytest.raises(Unavailable, match=r"timed out after 0\.05 s"):
            await connector.search(Query(("a",)))
        await connector.close()
    assert make_connector("serpapi", timeout=200).name == "serpapi"
    assert make_connector("serpapi").client.timeout_seconds == 120


@pytest.mark.parametrize(("spec", "timeout"), [("serper", 0), ("serper", "5"), ("serper", float("nan")), ("mock", 5)])
def test_invalid_timeout_is_rejected(make_connector, spec, timeout):
    with pytest.raises(InputError, match="'timeout'"):
        make_connector(spec, timeout=timeout)


@pytest.mark.parametrize(
    ("snippet", "expected_text"),
    [
        ("x<y in Acme where z>3", "x<y in Acme where z>3"),
        ("a<b and <em>Acme</em> c>d, p<q if n=3 or r>s", "a<b and Acme c>d, p<q if n=3 or r>s"),
        ("List<String> by Al <al@site.test>", "List<String> by Al <al@site.test>"),
        ("<h4>Aim</h4>CO<sub>2</sub> in <italic>E. coli</italic><BR/>now", "Aim CO2 in E. coli now"),
        ("<font color=red>A</font> <img ismap src='b'><jats:p>C</jats:p> <b>cut", "A C cut"),
    ],
)
def test_strip_markup_keeps_plain_text(snippet, expected_text):
    assert strip_markup(snippet) == expected_text
