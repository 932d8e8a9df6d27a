"""Open the evidence sources that a job's options name."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from frugalink.cache import Store
from frugalink.engine.evidence.source import EvidenceSource
from frugalink.engine.project import ProviderConfig
from frugalink.engine.sources.providers import configure_provider
from frugalink.engine.sources.search.provider import open_search_provider
from frugalink.engine.sources.search.source import SearchSource
from frugalink.errors import InputError
from frugalink.records.reader import read_table
lazy from frugalink.connectors.judge import open_judge
lazy from frugalink.connectors.lookup import open_lookup
lazy from frugalink.connectors.page_fetcher import PageFetcher
lazy from frugalink.engine.sources.judge.source import JudgeSource
lazy from frugalink.engine.sources.lookup.source import LookupSource
lazy from frugalink.engine.sources.webpage import WebpageSource


@dataclass(frozen=True)
class OpenSources:
    sources: list[EvidenceSource]  # Search first, then in the order in which they estimate their weights.
    read_only_names: frozenset[str]  # Of the providers to which no request may be sent.
    # Hashed into the job id.
    search_names: list[str]
    other_names: list[str]


async def open_sources(
    stack: AsyncExitStack,
    store: Store,
    config: Any,
    parameters: Mapping[str, float],
    read_only_specs: Collection[Any] = (),
) -> OpenSources:
    """Open the sources of `config`, a `JobConfig`, until `stack` exits. `parameters` are those of a trained model."""
    limits = {"price": config.price, "rate": config.rate, "daily_quota": config.daily_quota}
    read_only_names: set[str] = set()

    def is_offline(spec: Any) -> bool:
        return bool(config.replay or config.dry_run or spec in read_only_specs)

    searches = []
    for spec in config.search:
        options = {"project": config.project, "replay": is_offline(spec), **limits}
        searches.append(await asyncio.to_thread(open_search_provider, spec, store, **options))
        stack.push_async_callback(searches[-1].close)
        if spec in read_only_specs:
            read_only_names.add(searches[-1].provider.name)
    # Search is a source even without a provider, because a model that was trained with it reads its attributes.
    search = SearchSource(searches, config.context, parameters, frozenset(read_only_names))

    async def open_role(role: str, open_connector: Callable[..., Any], source_type: Any) -> list[EvidenceSource]:
        """Open the look-ups or the judges. `role` is their option, and the name of the first source."""
        sources: list[EvidenceSource] = []
        for number, spec in enumerate(getattr(config, role), 1):
            provider_config = config.project.get_provider(spec) if isinstance(spec, str) else ProviderConfig()
            target = provider_config.connector if isinstance(spec, str) else spec
            connector = open_connector(target, **provider_config.options)
            stack.push_async_callback(connector.close)
            if any(source.providers[0].name == connector.name for source in sources):
                if isinstance(spec, str):
                    raise InputError(f"--{role} {spec} is given twice.")
                connector.name += f"#{number}"  # Closures of one function have the same name.
            if not is_offline(spec):
                await asyncio.to_thread(connector.prepare)
            if spec in read_only_specs:
                read_only_names.add(connector.name)
            provider = configure_provider(connector.name, connector.capabilities, provider_config, **limits)
            sources.append(source_type(role if number == 1 else f"{role} {number}", connector, provider))
        return sources

    # The conditions keep the imports lazy.
    lookups = (
        await open_role("lookup", partial(open_lookup, read_table=read_table), LookupSource) if config.lookup else []
    )
    judges = await open_role("judge", open_judge, JudgeSource) if config.judge else []
    resources: list[EvidenceSource] = list(config.resources)
    if config.pages:
        resources.append(WebpageSource(fetcher := PageFetcher(), config.page_price))
        stack.push_async_callback(fetcher.close)
    names = (
        [provider.name for provider in search.providers],
        [source.providers[0].name for source in (*lookups, *judges)] + [source.name for source in resources],
    )
    return OpenSources([search, *lookups, *resources, *judges], frozenset(read_only_names), *names)
