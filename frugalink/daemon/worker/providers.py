"""The providers that the operator has configured."""

import asyncio
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from frugalink.cache import Store
from frugalink.connectors import open_connector
from frugalink.connectors.judge import open_judge
from frugalink.connectors.lookup import open_lookup
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.schemas import JsonObject, SourceKind
from frugalink.daemon.worker.job_sources import Source
from frugalink.engine.project import ProviderConfig
from frugalink.engine.scheduler import Provider, Scheduler
from frugalink.engine.sources.providers import configure_provider
from frugalink.errors import FrugalinkError, InputError
from frugalink.records.reader import read_table
from frugalink.records.writer import write_atomically


class ProviderCatalog:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self._providers: dict[str, Provider] = {}
        self.errors: list[FrugalinkError] = []
        self.sources: dict[str, Source] = {}  # By the names that clients use.

    async def load_providers(self) -> None:
        """Open each provider, so that a missing key or corpus is known before the first job. Collect the `errors`."""
        project, limits = self._config.project, self._config.provider_limits
        with Store(self._config.store_directory) as store:
            for name, (kind, spec) in self._config.provider_specs.items():
                config = project.get_provider(spec)
                try:
                    if kind == "lookup":
                        config = await asyncio.to_thread(_copy_local_register, config, self._config.daemon_directory)
                    connector = await asyncio.to_thread(_open_prepared_connector, kind, config, store)
                    await connector.close()
                    self._providers[name] = configure_provider(connector.name, connector.capabilities, config, **limits)
                except FrugalinkError as error:
                    self.errors.append(error)
                    continue
                self.sources[name] = Source(kind, connector.name, config)

    def rename_providers(self, text: str) -> str:
        """Replace each provider's name in the store, which may hold a URL or a hash, with the name that clients use."""
        for name, source in sorted(self.sources.items(), key=lambda item: -len(item[1].provider_name)):
            if ":" in source.provider_name:
                text = text.replace(source.provider_name, name)
        return text

    def describe_providers(self) -> list[JsonObject]:
        with Store(self._config.store_directory) as store:
            scheduler = Scheduler(store, "", 0)  # Only reads quotas.
            providers = {name: scheduler.get_effective_provider(provider) for name, provider in self._providers.items()}
            return [
                {
                    "name": name,
                    "kind": self.sources[name].kind,
                    "remote": provider.is_remote,
                    "price": provider.price,
                    "rate": provider.rate,
                    "quota": next(({"limit": quota.limit, "per": quota.period} for quota in provider.quotas), None),
                    "quota_left": scheduler.get_remaining_requests(provider),
                    "resets_at": (reset_time := scheduler.get_quota_reset_time(provider)) and reset_time.isoformat(),
                    "requests": store.ledger.count_requests(provider.name),
                }
                for name, provider in providers.items()
            ]


def _copy_local_register(config: ProviderConfig, daemon_directory: Path) -> ProviderConfig:
    """Return `config` for a copy of its file, which a job can still open after the original is edited or removed."""
    kind, _, target = config.connector.partition(":")
    if kind != "local" or not (path := Path(target).expanduser()).is_file():
        return config
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"The register {path} cannot be read: {error.strerror}.") from None
    copy_path = daemon_directory / "registers" / hashlib.sha256(content).hexdigest()[:16] / path.name
    if not copy_path.exists():
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copy_path, content)
    return replace(config, connector=f"local:{copy_path}")


def _open_prepared_connector(kind: SourceKind, config: ProviderConfig, store: Store) -> Any:
    connector: Any
    if kind == "lookup":
        connector = open_lookup(config.connector, read_table=read_table, **config.options)
    elif kind == "judge":
        connector = open_judge(config.connector, **config.options)
    else:
        connector = open_connector(config.connector, index_dir=store.index_directory, **config.options)
    if hasattr(connector, "prepare"):
        connector.prepare()
    return connector
