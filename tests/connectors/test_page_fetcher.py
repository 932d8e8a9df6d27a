"""The page fetcher. A stub resolver maps every host name to the test's loopback server."""

import itertools
import socket
import time

import pytest
from aiohttp.abc import AbstractResolver

from frugalink.connectors import BadQuery
from frugalink.connectors.address_filter import is_public_address
from frugalink.connectors.page_fetcher import PageFetcher
from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse

HTML_HEADERS = {"Content-Type": "text/html; charset=utf-8"}


class LoopbackResolver(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        address = {"host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{"hostname": host, **address}]

    async def close(self):
        pass


@pytest.fixture
def site():
    with LoopbackServer(lambda request: server.pages.get(request.path, StubResponse("", 404))) as server:
        server.pages = {
            "/page": StubResponse("<style>p{}</style><h1>Auks</h1><p>dive &amp; swim", headers=HTML_HEADERS)
        }
        server.get_url = lambda path, host="site.test": f"http://{host}:{server.server_port}{path}"
        server.get_requested_paths = lambda: [request.path for request in server.requests]
        yield server


@pytest.fixture
async def make_fetcher():
    fetchers = []

    def create_fetcher(allow_private=("site.test",), rate_per_host=1000, **limits):
        fetchers.append(PageFetcher(allow_private, resolver=LoopbackResolver(), rate_per_host=rate_per_host, **limits))
        return fetchers[-1]

    yield create_fetcher
    for fetcher in fetchers:
        await fetcher.close()


def make_redirect(location):
    return StubResponse("", 302, {"Location": location})


async def test_fetch_returns_text_and_caches_robots_txt(site, make_fetcher):
    site.pages["/old"] = make_redirect("page#top")
    site.pages["/latin"] = StubResponse(
        "café".encode("latin-1"), headers={"Content-Type": "text/plain; charset=latin-1"}
    )
    fetcher = make_fetcher()
    assert await fetcher.fetch_text(site.get_url("/old")) == "Auks dive & swim"
    assert await fetcher.fetch_text(site.get_url("/latin")) == "café"
    assert site.get_requested_paths() == ["/robots.txt", "/old", "/page", "/latin"]


@pytest.mark.parametrize("host", ["site.test", "127.0.0.1"])
async def test_loopback_address_is_rejected_by_default(site, host):
    fetcher = PageFetcher(resolver=LoopbackResolver())
    with pytest.raises(BadQuery, match="private or loopback"):
        await fetcher.fetch_text(site.get_url("/page", host))
    await fetcher.close()
    assert not site.requests


@pytest.mark.parametrize("host", ["inner.test", "127.0.0.1"])
@pytest.mark.parametrize("path", ["/away", "/robots.txt"])
async def test_redirect_to_private_address_is_rejected(site, make_fetcher, host, path):
    site.pages[path] = make_redirect(site.get_url("/page", host))
    with pytest.raises(BadQuery, match="private or loopback"):
        await make_fetcher().fetch_text(site.get_url("/away"))
    assert all(request.headers["host"].startswith("site.test") for request in site.requests)


async def test_proxy_does_not_bypass_address_filter(site, make_fetcher, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url)
    fetcher = make_fetcher()
    with pytest.raises(BadQuery, match="private or loopback"):
        await fetcher.fetch_text(site.get_url("/page", "inner.test"))
    await fetcher.fetch_text(site.get_url("/page"))
    assert [request.target for request in site.requests] == [site.get_url("/robots.txt"), site.get_url("/page")]


def test_is_public_address_classifies_addresses():
    private = ["10.1.2.3", "172.16.0.9", "192.168.7.7", "169.254.7.7", "100.64.0.9", "0.0.0.0", "224.0.0.9"]
    private += ["::1", "::", "fe80::9", "fd00::9", "::ffff:127.0.0.1", "64:ff9b::10.1.2.3", "2002:7f00:1::"]
    assert not any(map(is_public_address, private))
    assert all(map(is_public_address, ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34"]))


async def test_robots_txt_applies_to_redirect_targets(site, make_fetcher):
    site.pages["/robots.txt"] = StubResponse("User-agent: *\nDisallow: /*.cgi$\nDisallow: /p\nAllow: /page\n")
    site.pages["/door"] = make_redirect("/private")
    fetcher = make_fetcher()
    for path in ("/a/b.cgi", "/door"):
        with pytest.raises(BadQuery, match=r"robots\.txt"):
            await fetcher.fetch_text(site.get_url(path))
    await fetcher.fetch_text(site.get_url("/page"))
    assert site.get_requested_paths() == ["/robots.txt", "/door", "/page"]


async def test_robots_txt_server_error_disallows_all_pages(site, make_fetcher):
    site.pages["/robots.txt"] = StubResponse("", 503)
    with pytest.raises(BadQuery, match="cannot be read"):
        await make_fetcher().fetch_text(site.get_url("/page"))
    assert site.get_requested_paths() == ["/robots.txt"]


@pytest.mark.parametrize(("robots", "rate"), [("", 5), ("User-agent: *\nCrawl-delay: 0.2", 1000)])
async def test_fetch_obeys_host_rate_and_crawl_delay(site, make_fetcher, robots, rate):
    site.pages["/robots.txt"] = StubResponse(robots)
    fetcher, start = make_fetcher(rate_per_host=rate), time.monotonic()
    for _ in range(2):
        await fetcher.fetch_text(site.get_url("/page"))
    assert site.requests[-1].timestamp - start >= 0.4


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (make_redirect("/bad"), "redirects more than 5"),
        (make_redirect("mailto:someone@site.test"), "must be http or https"),
        (StubResponse(headers=HTML_HEADERS, stream=itertools.repeat(b"x" * 2**16)), "larger than"),
        (StubResponse("<div>" * 40_000, headers=HTML_HEADERS), "tags"),
        (StubResponse(b"%PDF", headers={"Content-Type": "application/pdf"}), "neither text nor HTML"),
        (StubResponse("Gone", 410, HTML_HEADERS), "HTTP 410"),
        (DROP_CONNECTION, "connection failed"),
    ],
)
async def test_exceeded_limit_or_failure_raises_bad_query(site, make_fetcher, response, message):
    site.pages["/bad"] = response
    with pytest.raises(BadQuery, match=message):
        await make_fetcher().fetch_text(site.get_url("/bad"))


async def test_stalled_page_times_out(site, make_fetcher):
    site.handler = lambda _: site.shutdown_event.wait() and DROP_CONNECTION
    with pytest.raises(BadQuery, match="timed out"):
        await make_fetcher(timeout_seconds=0.05).fetch_text(site.get_url("/page"))


def test_supports_url_accepts_only_http_urls():
    urls = ["https://site.test/a b", "notes/a.txt#3", "mock:page/1", "", "http://me:pw@site.test/", "http://["]
    assert [PageFetcher().supports_url(url) for url in urls] == [True] + [False] * 5


@pytest.mark.parametrize(
    ("markup", "text", "encoding", "header_charset"),
    [
        ('<meta charset="windows-1252">', "Müller’s café", "cp1252", ""),
        ('<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">', "トヨタ自動車", "shift_jis", ""),
        ('<meta charset="windows-1252">', "Müller", "utf-8", "; charset=utf-8"),
        ("", "Müller", "utf-16", ""),
        ("", "Müller", "utf-8", ""),
    ],
)
async def test_page_is_decoded_as_declared(site, make_fetcher, markup, text, encoding, header_charset):
    headers = {"Content-Type": f"text/html{header_charset}"}
    site.pages["/page"] = StubResponse(f"{markup}<p>{text}".encode(encoding), headers=headers)
    assert await make_fetcher().fetch_text(site.get_url("/page")) == text


@pytest.mark.parametrize(("prefix", "status"), [("\ufeff", 200), ("", 203)])
async def test_robots_txt_applies_despite_bom_or_status_203(site, make_fetcher, prefix, status):
    content = f"{prefix}User-agent: *\nDisallow: /page\n".encode()
    site.pages["/robots.txt"] = StubResponse(content, status, {"Content-Type": "text/plain; charset=iso-8859-1"})
    with pytest.raises(BadQuery, match="disallows"):
        await make_fetcher().fetch_text(site.get_url("/page"))


async def test_robots_txt_expires_after_one_day(site, make_fetcher):
    now = 0
    fetcher = make_fetcher(get_time=lambda: now)
    await fetcher.fetch_text(site.get_url("/page"))
    site.pages["/robots.txt"] = StubResponse("User-agent: *\nDisallow: /\n")
    now = 86_399
    await fetcher.fetch_text(site.get_url("/page"))
    now = 86_400
    with pytest.raises(BadQuery, match="disallows"):
        await fetcher.fetch_text(site.get_url("/page"))
