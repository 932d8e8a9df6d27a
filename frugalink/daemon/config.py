"""Operator configuration, which clients cannot change: the store directory and the available providers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Self

from frugalink.cache.store import get_default_store_directory
from frugalink.connectors.judge.registry import JUDGE_FACTORIES
from frugalink.connectors.lookup.registry import LOOKUP_FACTORIES
from frugalink.daemon.schemas import SOURCE_KINDS, SourceKind
from frugalink.engine.project import MatchRules, ProjectConfig, load_project
lazy from frugalink.connectors.provider_settings import SEARCH_ONLY_SETTINGS


@dataclass(frozen=True)
class DaemonConfig:
    store_directory: Path
    project: ProjectConfig
    provider_specs: Mapping[str, tuple[SourceKind, str]]  # By the name that clients use.
    provider_limits: Mapping[str, Any]  # `price`, `rate` and `daily_quota` from the command line, or None.
    reconcile_deadline_seconds: float

    @classmethod
    def from_options(
        cls,
        project_path: Path | None,
        store_directory: Path | None,
        specs_by_kind: Mapping[str, Sequence[str]],
        provider_limits: Mapping[str, Any],
        reconcile_deadline_seconds: float,
    ) -> Self:
        project = load_project(project_path)
        provider_specs = {name: (_get_provider_kind(project, name), name) for name in project.providers}
        for kind in SOURCE_KINDS:
            for spec in dict.fromkeys((*getattr(project, kind), *specs_by_kind.get(kind, ()))):
                provider = project.get_provider(spec)
                if configured_names := [name for name, other in project.providers.items() if other is provider]:
                    provider_specs[configured_names[0]] = kind, configured_names[0]
                    continue
                prefix = spec.partition(":")[0]  # The remainder is a path or a URL, which is hidden from clients.
                names = (prefix if number == 1 else f"{prefix}-{number}" for number in count(1))
                provider_specs[next(name for name in names if name not in provider_specs)] = kind, spec
        store_directory = (store_directory or project.store or get_default_store_directory()).expanduser().absolute()
        # Each job sets these itself, so the project's values do not apply.
        project = replace(project, search=(), lookup=(), judge=(), budget=None, job=None)
        project = replace(project, fields={}, rules=MatchRules(), survivorship={})
        return cls(store_directory, project, provider_specs, provider_limits, reconcile_deadline_seconds)

    @property
    def daemon_directory(self) -> Path:
        return self.store_directory / "daemon"

    @property
    def jobs_directory(self) -> Path:
        """Holds one subdirectory for each job, named by its id."""
        return self.daemon_directory / "jobs"


def _get_provider_kind(project: ProjectConfig, name: str) -> SourceKind:
    """`local` is a search provider unless `lookup` names it. `json` is one if it has a search setting."""
    provider = project.providers[name]
    connector_kind = provider.connector.partition(":")[0].lower()
    if connector_kind == "local" or provider.options.keys() & SEARCH_ONLY_SETTINGS:
        return "search"
    if LOOKUP_FACTORIES.find_factory(provider.connector):
        return "lookup"
    return "judge" if JUDGE_FACTORIES.find_factory(provider.connector) else "search"
