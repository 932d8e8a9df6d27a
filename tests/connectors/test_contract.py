"""Contract tests for every web service connector, over HTTP on the loopback interface."""

import gzip
import itertools
import json
import re
import traceback
import tracemalloc
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from frugalink.connectors import BadQuery, Query, RequestError, SearchResult, Throttled, Unavailable, open_connector
from frugalink.connectors.http import HttpClient
from frugalink.connectors.registry import BUILT_IN_FACTORIES
from frugalink.errors import ProviderError
from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse
from tests.servers.services import HIT_COUNT, KEY_ENV, SAMPLE_PAGES, SERVICES, get_settings
from tests.servers.wiki import FAULT_RESPONSES

KEY = "canary/secret+0123456789"
QUERY = Query(("heart attack",))
COMMON_FAILURES = [
    (StubResponse({}, 429), Throttled),
    (StubResponse({}, 401), ProviderError),
    (StubResponse("<html>Down</html>", 503), Unavailable),
    (StubResponse({}, 500), Unavailable),
    (FAULT_RESPONSES["html page"], Unavailable),
    (FAULT_RESPONSES["truncated"], Unavailable),
    (DROP_CONNECTION, Unavailable),
    *((StubResponse(body), Unavailable) for body in ("", '{"a": [', {}, [], "null", "7", "[" * 100_000)),
]


@pytest.fixture(params=SERVICES)
def service(request):
    return SERVICES[request.param]


@pytest.fixture
def server(service):
    with LoopbackServer(lambda _: StubResponse(service.build_body(SAMPLE_PAGES))) as stub_server:
        yield stub_server


@pytest.fixture
async def connector(service, server, tmp_path, monkeypatch):
    monkeypatch.setenv(KEY_ENV, KEY)
    instance = open_connector(service.spec.format(server.url), index_dir=tmp_path, **get_settings(service))
    yield instance
    await instance.close()


def test_every_web_connector_has_a_service_stub():
    assert set(BUILT_IN_FACTORIES) - set(SERVICES) == {"local", "mock", "wikipedia", "elasticsearch"}


async def test_search_returns_plain_text_hits(service, server, connector):
    html_snippet = 'A <span class="searchmatch">heart</span> <em>at</em>tack (MI) &amp; 心臓 &lt;3'
    server.handler = lambda _: StubResponse(service.build_body([("Infarction", html_snippet)]))
    result = await connector.search(QUERY)
    assert [(hit.title, hit.snippet) for hit in result.hits] == [("Infarction", "A heart attack (MI) & 心臓 <3")]
    assert result.hits[0].url.startswith("http")
    assert result.total == (HIT_COUNT if connector.capabilities.counts else None)
    assert SearchResult.from_json(json.loads(json.dumps(result.to_json()))) == result
    [request] = server.requests
    assert service.get_query(request) == connector.render(QUERY) == '"heart attack"'
    assert request.headers["user-agent"].startswith("frugalink/")
    assert not service.get_key or service.get_key(request) == KEY


async def test_full_page_is_marked_truncated(service, server, connector):
    server.handler = lambda _: StubResponse(service.build_body(SAMPLE_PAGES * 10))
    assert (await connector.search(QUERY)).is_truncated


async def test_search_without_hits_returns_empty_result(service, server, connector):
    server.handler = lambda _: StubResponse(service.build_body([]))
    assert await connector.search(QUERY) == SearchResult(
        (), 0 if connector.capabilities.counts else None, is_truncated=False
    )


async def test_search_classifies_failures_and_does_not_retry(service, server, connector):
    for response, expected_error in [*service.failures, *COMMON_FAILURES]:
        server.handler = lambda _: StubResponse(service.build_body(SAMPLE_PAGES))
        await connector.search(QUERY)  # aiohttp retries by default only on a reused connection.
        server.handler, request_count = (lambda _, response=response: response), len(server.requests)
        with pytest.raises(expected_error):
            await connector.search(QUERY)
        assert len(server.requests) == request_count + 1, response


async def test_throttled_error_carries_retry_after(server, connector):
    server.handler = lambda _: StubResponse({}, 429, {"Retry-After": "7"})
    with pytest.raises(Throttled) as exc_info:
        await connector.search(QUERY)
    assert exc_info.value.retry_after_seconds == 7


@pytest.mark.parametrize(
    ("name", "expected_phrase"),
    [
        ('a" OR "b', "a OR b"),
        ("back\\ wild* car?d fuzzy~2", "back wild car d fuzzy 2"),
        ("“curly”\nline\x00", "curly line"),
        ("東京 جامعة Ωμέγα", "東京 جامعة Ωμέγα"),
        ("R&D #1 100% a=b {key}", "R&D #1 100% a=b {key}"),
    ],
)
async def test_name_is_sent_as_single_sanitized_phrase(service, server, connector, name, expected_phrase):
    await connector.search(Query((name,)))
    assert service.get_query(server.requests[0]) == f'"{expected_phrase}"'


async def test_unsupported_query_is_not_sent(server, connector):
    oversized_queries = [Query(("word " * 3000,))] if connector.capabilities.max_length else []
    for query in [Query(), Query(("",)), Query(('"*?',)), Query(context=("x",)), *oversized_queries]:
        assert not connector.fits(query)
        with pytest.raises(BadQuery):
            await connector.search(query)
    assert not server.requests


async def test_or_query_requires_boolean_operators(service, server, connector):
    or_query = Query(any_of=("a", "b c"))
    assert connector.fits(or_query) == connector.capabilities.supports_boolean_operators
    if connector.capabilities.supports_boolean_operators:
        await connector.search(or_query)
        assert service.get_query(server.requests[0]) == '"a" OR "b c"'


async def test_echoed_key_is_redacted_from_errors_and_results(service, server, connector):
    if not service.get_key:
        return
    echoed_key = f"{KEY} {quote(KEY, safe='')}"
    responses = [
        StubResponse(json.loads(re.sub(r'\."', f' {echoed_key}"', json.dumps(response.body))), response.status)
        for response, _ in service.failures
    ]
    for status, body in itertools.product(
        (200, 302, 400, 401, 429, 500), (echoed_key, {"error": echoed_key, "message": echoed_key})
    ):
        responses.append(StubResponse(body, status, {"Location": f"/?key={KEY}"}))
    responses += [StubResponse({"error": "x" * 280 + KEY, "message": "x" * 280 + KEY}, 400), DROP_CONNECTION]
    responses.append(StubResponse("", headers={"Content-Length": KEY}))
    for response in responses:
        server.handler = lambda _, response=response: response
        with pytest.raises((RequestError, ProviderError)) as exc_info:
            await connector.search(QUERY)
        assert "canary/" not in "".join(traceback.format_exception(exc_info.value)) + repr(exc_info.value)
        assert "canary%" not in str(exc_info.value)
    server.handler = lambda _: StubResponse(service.build_body([(echoed_key, echoed_key)]))
    assert "canary" not in repr(await connector.search(QUERY)) + connector.name + connector.render(QUERY)


async def test_search_does_not_follow_redirects(server, connector):
    with LoopbackServer(lambda _: StubResponse({})) as redirect_target:
        for status in (301, 302, 307):
            server.handler = lambda _, status=status: StubResponse("", status, {"Location": redirect_target.url})
            with pytest.raises((Unavailable, ProviderError)):
                await connector.search(QUERY)
        assert not redirect_target.requests


async def test_search_uses_http_proxy_variable(service, server, connector, monkeypatch):
    with LoopbackServer(lambda _: StubResponse(service.build_body([]))) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        await connector.search(QUERY)
    assert proxy.requests[0].target.startswith(server.url)
    assert not server.requests


async def test_no_proxy_variable_bypasses_proxy(server, connector, monkeypatch):
    with LoopbackServer(lambda _: DROP_CONNECTION) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await connector.search(QUERY)
    assert (len(proxy.requests), len(server.requests)) == (0, 1)


GZIP_BOMB = gzip.compress(b" " * 2**26, 1)


async def test_oversized_response_is_rejected_in_bounded_memory(server, connector):
    await connector.search(QUERY)
    infinite_response = StubResponse("[", stream=itertools.repeat(b"0," * 2**15))
    with ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for response in (infinite_response, StubResponse(GZIP_BOMB, headers={"Content-Encoding": "gzip"})):
            server.handler = lambda _, response=response: response
            with pytest.raises(BadQuery, match="larger than"):
                await connector.search(QUERY)
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20


async def test_stalled_or_slow_response_times_out(server, connector):
    def stream_slowly():
        while not server.shutdown_event.wait(0.01):
            yield b" "

    connector.client = HttpClient(timeout_seconds=0.05)
    for handler in (
        lambda _: server.shutdown_event.wait() and DROP_CONNECTION,
        lambda _: StubResponse(stream=stream_slowly()),
    ):
        server.handler = handler
        with pytest.raises(Unavailable, match="timed out"):
            await connector.search(QUERY)
