"""The documented plug-in interface, and the stored formats that connectors define."""

import re
from pathlib import Path

from frugalink.connectors import Hit, Query, Quota, SearchResult
from tests.servers.loopback import LoopbackServer, StubResponse

PROVIDERS_PAGE = Path(__file__).parents[2] / "docs/providers.md"


async def test_documented_connector_example_returns_hits():
    [example] = re.findall(r"```python\n(.*?)```", PROVIDERS_PAGE.read_text(), re.DOTALL)
    namespace = {}
    exec(example, namespace)
    body = {"count": 3, "notices": [{"title": "<b>Auk</b>", "url": "https://site.test/1", "text": None}]}
    with LoopbackServer(lambda _: StubResponse(body)) as server:
        connector = namespace["Gazette"](server.url)
        result = await connector.search(Query(("auk",)))
        await connector.close()
    assert server.requests[0].params == {"q": '"auk"'}
    assert result == SearchResult((Hit("Auk", "https://site.test/1", ""),), 3, is_truncated=True)


def test_stored_formats_are_unchanged():
    assert Query(("a", "é"), ("b",)).key == '[["a","\\u00e9"],["b"],[]]'
    result = SearchResult((Hit("title", "url", "snippet"),), 2, is_truncated=True)
    assert result.to_json() == {"hits": [["title", "url", "snippet"]], "total": 2, "full": True}
    quota = Quota(5, "month", "Europe/Paris", 3)
    assert quota.to_json() == {"limit": 5, "per": "month", "timezone": "Europe/Paris", "reset_day": 3}
    assert Quota.from_json(quota.to_json()) == quota
