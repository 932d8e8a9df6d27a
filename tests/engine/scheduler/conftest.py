import pytest

from frugalink.cache import Store
from frugalink.connectors import Query
from frugalink.engine.sources.search.provider import open_search_provider
from tests.servers.clock import SimulatedClock
from tests.servers.wiki import WikiServer


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        yield store


@pytest.fixture
def clock():
    return SimulatedClock()


@pytest.fixture
def wiki():
    with WikiServer([(f"Page {index}", f"All about name{index}.") for index in range(0, 300, 2)]) as server:
        yield server


@pytest.fixture
async def make_requests(wiki, store):
    """A factory that opens `wiki` with `provider_options`, and returns a search request for each of `indices`."""
    search_providers = []

    def make_requests(indices, **provider_options):
        search_providers.append(open_search_provider(wiki.spec, store, **{"rate": 10_000} | provider_options))
        return [search_providers[-1].build_request(Query((f"name{index}",))) for index in indices]

    yield make_requests
    for search_provider in search_providers:
        await search_provider.close()
