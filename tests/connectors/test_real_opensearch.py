"""The OpenSearch connector against a real server, started here on loopback. See docs/providers.md."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from frugalink.connectors import Query, SearchResult, open_connector
from frugalink.errors import ProviderError

PREFIX = os.environ.get("OPENSEARCH_PREFIX")
pytestmark = pytest.mark.skipif(not PREFIX, reason="OPENSEARCH_PREFIX does not name an installed OpenSearch")

PAGES = [
    {"title": "Razorbill", "url": "https://birds.test/1", "body": "The razorbill (<i>Alca torda</i>) is a sea bird."},
    {"title": "Puffin", "body": "Far from here. " * 40 + "The Atlantic puffin nests on a cliff.", "year": 1758},
    {"title": "Shaving", "body": "A bill for a razor, from 東京大学.", "meta": {"title": "A receipt"}},
    *({"title": "Filler", "body": "common words"} for _ in range(10_050)),
]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def request_json(url, lines=None):
    data = lines and "".join(json.dumps(line) + "\n" for line in lines).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/x-ndjson"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


@pytest.fixture(scope="module")
def url():
    prefix, port = Path(PREFIX).resolve(), find_free_port()
    user = "nobody" if os.getuid() == 0 else None  # OpenSearch will not run as root.
    with tempfile.TemporaryDirectory() as directory:
        home = shutil.copytree(prefix / "libexec/opensearch", Path(directory, "home"))
        (home / "plugins").mkdir(exist_ok=True)
        for path in [directory, *Path(directory).rglob("*")] if user else ():
            shutil.chown(path, user)
        options = {
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": find_free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        java = {"JAVA_HOME": str(prefix / "lib/jvm"), "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m"}
        command = [home / "bin/opensearch", *(f"-E{name}={value}" for name, value in options.items())]
        with subprocess.Popen(command, user=user, cwd=home, env={"PATH": os.defpath, **java}) as server:
            try:
                yield index_pages(f"http://127.0.0.1:{port}", server)
            finally:
                server.terminate()


def index_pages(url, server):
    for _ in range(360):
        assert server.poll() is None, "OpenSearch did not start"
        with suppress(OSError):
            request_json(f"{url}/_cluster/health?wait_for_status=yellow")
            break
        time.sleep(0.5)
    lines = [line for page in PAGES for line in ({"index": {}}, page)]
    assert not request_json(f"{url}/pages/_bulk?refresh=true", lines)["errors"]
    return url


@pytest.fixture
def search(url, tmp_path):
    async def search_once(query, index="pages", **settings):
        connector = open_connector(f"opensearch:{url}/{index}", index_dir=tmp_path, **settings)
        try:
            return await connector.search(query)
        finally:
            await connector.close()

    return search_once


@pytest.mark.parametrize("settings", [{}, {"fields": ["title", "body"]}])
@pytest.mark.parametrize(
    ("query", "expected_titles"),
    [
        (Query(("razorbill", "alca torda")), {"Razorbill"}),
        (Query(("torda alca",)), set()),
        (Query(any_of=("razorbill", "Atlantic puffin")), {"Razorbill", "Puffin"}),
        (Query(any_of=("razorbill", "puffin"), context=("cliff", "burrow")), {"Puffin"}),
        (Query(('razor*" OR "puffin',)), set()),
        (Query(("東京大学",)), {"Shaving"}),
    ],
)
async def test_boolean_queries_match_expected_documents(search, query, expected_titles, settings):
    result = await search(query, **settings)
    assert ({hit.title for hit in result.hits}, result.total, result.is_truncated) == (
        expected_titles,
        len(expected_titles),
        False,
    )


async def test_snippet_contains_name_without_markup(search):
    [hit] = (await search(Query(("Alca torda",)))).hits
    assert (hit.url, hit.snippet) == ("https://birds.test/1", "The razorbill (Alca torda) is a sea bird.")
    assert "Atlantic puffin" in (await search(Query(("atlantic puffin",)))).hits[0].snippet


async def test_hit_count_is_exact_above_ten_thousand_and_at_zero(search):
    result = await search(Query(("common words",)))
    assert (result.total, len(result.hits), result.is_truncated) == (10_050, 10, True)
    assert await search(Query(("dodo",))) == SearchResult((), 0, is_truncated=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"index": "absent"}, "no such index"), ({"index": "absent*"}, "no index"), ({"fields": ["bdoy"]}, "'bdoy'")],
)
async def test_unknown_index_or_field_raises_provider_error(search, settings, message):
    with pytest.raises(ProviderError, match=message):
        await search(Query(("razorbill",)), **settings)


async def test_dotted_title_field_is_read(search):
    assert (await search(Query(("東京大学",)), title_field="meta.title")).hits[0].title == "A receipt"
