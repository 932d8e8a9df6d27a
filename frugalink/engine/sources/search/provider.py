"""A search connector with its price, rate limit and quotas."""

from dataclasses import dataclass

from frugalink.cache import Store
from frugalink.connectors import Connector, Query, open_connector
from frugalink.engine.project import ProjectConfig, ProviderConfig
from frugalink.engine.scheduler import Provider, ProviderResponse, ScheduledRequest
from frugalink.engine.sources.providers import configure_provider


@dataclass(frozen=True)
class SearchProvider:
    connector: Connector
    provider: Provider

    async def fetch_response(self, query: Query) -> ProviderResponse:
        result = await self.connector.search(query)
        return ProviderResponse(result.to_json(), result.reported_quota)

    def build_request(self, query: Query) -> ScheduledRequest:
        return ScheduledRequest(self.provider, query.key, lambda: self.fetch_response(query))

    async def close(self) -> None:
        await self.connector.close()


def open_search_provider(
    source: str | Connector,
    store: Store,
    *,
    price: float | None = None,
    rate: float | None = None,
    daily_quota: int | None = None,
    project: ProjectConfig | None = None,
    replay: bool = False,
) -> SearchProvider:
    """Open `source`: a spec, the name of a provider in `project`, or a connector.

    The arguments override `project`, which overrides the connector. With `replay`, no API key or index is needed.
    """
    config = ProviderConfig()
    if isinstance(source, str):
        config = (project or ProjectConfig()).get_provider(source)
        source = open_connector(config.connector, index_dir=store.index_directory, **config.options)
    provider = configure_provider(
        source.name, source.capabilities, config, price=price, rate=rate, daily_quota=daily_quota
    )
    if not replay and hasattr(source, "prepare"):
        source.prepare()
    return SearchProvider(source, provider)
