"""The providers of one job. It keeps the evidence of every provider that it has used, even one that is removed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from frugalink.cache import Store
from frugalink.connectors.base import Capabilities, Query, SearchResult
from frugalink.connectors.in_process import InProcessConnector
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import SOURCE_KINDS, Job, SourceKind
from frugalink.engine.project import ProviderConfig
from frugalink.errors import ProviderError
from frugalink.records.writer import write_atomically


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    provider_name: str  # The name under which the store holds its responses.
    config: ProviderConfig


@dataclass(frozen=True)
class SourceOptions:
    options: dict[str, Any]  # For `JobConfig`.
    read_only_sources: tuple[Any, ...]  # For `JobContext`.


class StoredSearchConnector(InProcessConnector):
    """Names the stored responses of a search provider, whose corpus or plug-in may no longer exist."""

    capabilities = Capabilities(is_remote=False)

    def __init__(self, name: str) -> None:
        self.name = name

    async def execute_query(self, query: Query) -> SearchResult:
        raise ProviderError(f"{self.name} is no longer a provider of this job.")

    async def close(self) -> None:
        pass


class JobSources:
    """`offered` has the daemon's providers, by the names that clients use. `path` lists those that the job has used."""

    def __init__(self, path: Path, account: str, config: DaemonConfig, offered: Mapping[str, Source]) -> None:
        self._path, self._account, self._config, self._offered = path, account, config, offered

    def record_sources(self, job: Job) -> None:
        """Call this before requests are sent. Raise `ApiError` if a provider of `job` is not offered."""
        for kind, name in job.list_sources():
            if name not in self._offered or self._offered[name].kind != kind:
                raise ApiError(409, f"The provider {name!r} is no longer available on this daemon. Select another.")
        if sources := self._load_sources() | self._get_current_sources(job):
            rows = [[source.kind, name, _serialize_config(source.config)] for name, source in sources.items()]
            write_atomically(self._path, json.dumps(rows).encode())

    def build_options(self, job: Job) -> SourceOptions | None:
        """Return the providers in order of first use, which is part of the journal's name, or None if there is none."""
        current = self._get_current_sources(job)
        if not (sources := self._load_sources() | current):
            return None
        specs = {
            name: StoredSearchConnector(name) if source.kind == "search" and name not in current else name
            for name, source in sources.items()
        }
        options: dict[str, Any] = {
            kind: [specs[name] for name, source in sources.items() if source.kind == kind] for kind in SOURCE_KINDS
        }
        providers = {name: source.config for name, source in sources.items()}
        options["project"] = replace(self._config.project, providers=providers)
        return SourceOptions(options, tuple(spec for name, spec in specs.items() if name not in current))

    def _get_current_sources(self, job: Job) -> dict[str, Source]:
        sources = (self._offered[name] for _, name in job.list_sources() if name in self._offered)
        return {source.provider_name: source for source in sources}

    def _load_sources(self) -> dict[str, Source]:
        if self._path.exists():
            rows = json.loads(self._path.read_bytes())
            return {name: Source(kind, name, ProviderConfig(**config)) for kind, name, config in rows}
        # A job without the file has used only search providers, which its journals name.
        with Store(self._config.store_directory) as store:
            entries = (*store.read_journal(name) for name in _iter_journal_names(store, f"{self._account}-"))
            requests = (*entry.get("bought", entry.get("planned", ())) for entry in entries)
            return {name: Source("search", name, ProviderConfig()) for _, name, *_ in requests}


def _serialize_config(config: ProviderConfig) -> dict[str, Any]:
    """Return what is needed to read stored responses. It has no API key, as settings only name its variable."""
    return {"connector": config.connector, "price": config.price, "options": dict(config.options)}


def _iter_journal_names(store: Store, prefix: str) -> Iterator[str]:
    min_name = prefix
    while (key := store.key_value_store.get_first_key(("journal",), min_name)) and key[1].startswith(prefix):
        yield key[1]
        min_name = f"{key[1]} "  # A space sorts immediately after the key separator.
