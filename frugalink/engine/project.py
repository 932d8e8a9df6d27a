"""Load and validate the project file, `frugalink.toml`: providers, field kinds and default options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any
lazy import tomllib

lazy from pydantic import TypeAdapter, ValidationError

from frugalink.connectors import Quota
from frugalink.errors import InputError
lazy from frugalink.connectors.provider_settings import check_provider_settings

PROJECT_FILE_NAME = "frugalink.toml"
FORMAT_VERSION = 1
PATH_KEYS = ("store", "annotated", "merged", "unmatched")
SPEC_KEYS = ("search", "lookup", "judge")


@dataclass(frozen=True)
class ProviderConfig:
    """A `[providers.NAME]` table. Field names are TOML keys. None selects the connector's default."""

    connector: str = ""
    price: float = 1.0
    rate: float | None = None
    concurrency: int | None = None
    daily_quota: int | None = None
    monthly_quota: int | None = None
    timezone: str | None = None
    reset_day: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # The table's other keys: the connector's settings.


@dataclass(frozen=True)
class MatchRules:
    """The `[rules]` table: lists of column names."""

    must_not_conflict: tuple[str, ...] = ()
    always_link: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProjectConfig:
    """A project file. Field names are TOML keys. None means not set. Paths are resolved against its directory."""

    version: int = FORMAT_VERSION
    store: Path | None = None
    search: tuple[str, ...] = ()
    lookup: tuple[str, ...] = ()
    judge: tuple[str, ...] = ()
    budget: float | None = None
    job: str | None = None
    fp_cost: float | None = None
    fn_cost: float | None = None
    threshold: float | None = None
    benefit: str | None = None
    context: tuple[str, ...] = ()
    max_age_days: float | None = None
    id: str | None = None
    duplicate_free: tuple[str, ...] = ()
    sheet: str | None = None
    header_row: int | None = None
    annotated: Path | None = None
    merged: Path | None = None
    unmatched: Path | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    synonyms: Mapping[str, str] = field(default_factory=dict)
    rules: MatchRules = field(default_factory=MatchRules)
    survivorship: Mapping[str, str] = field(default_factory=dict)
    providers: Mapping[str, ProviderConfig] = field(default_factory=dict)

    def get_provider(self, name_or_spec: str) -> ProviderConfig:
        """Return the provider whose name or connector spec is `name_or_spec`, or else the defaults for that spec."""
        matching_providers = (provider for provider in self.providers.values() if provider.connector == name_or_spec)
        return self.providers.get(name_or_spec) or next(matching_providers, ProviderConfig(name_or_spec))


def load_project(path: str | PathLike[str] | None = None) -> ProjectConfig:
    """Read a project file.

    Args:
        path: The file, or None for frugalink.toml in the working directory.

    Returns:
        The configuration. It is empty if `path` is None and the default file does not exist.

    Raises:
        InputError: If the file cannot be read, or has an unknown key or an invalid value.
    """
    file = Path(PROJECT_FILE_NAME if path is None else path)
    if path is None and not file.exists():
        return ProjectConfig()
    try:
        return _parse_project(tomllib.loads(file.read_text(encoding="utf-8-sig")), file.absolute().parent)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None


def _parse_project(table: dict[str, Any], directory: Path) -> ProjectConfig:
    if table.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"unsupported format version {table['version']}, expected {FORMAT_VERSION}. Upgrade frugalink."
        )
    providers = table.pop("providers", {})
    if not isinstance(providers, dict) or not all(isinstance(provider, dict) for provider in providers.values()):
        raise InputError("each provider must be a table, as in [providers.serper].")
    project = _validate_table(ProjectConfig, table | {"rules": parse_rules(table.get("rules", {}))})
    resolved: dict[str, Any] = {
        key: directory / getattr(project, key).expanduser() for key in PATH_KEYS if key in table
    }
    resolved |= {key: tuple(_resolve_spec_path(spec, directory) for spec in getattr(project, key)) for key in SPEC_KEYS}
    resolved["providers"] = {name: _parse_provider(name, provider, directory) for name, provider in providers.items()}
    return replace(project, **resolved)


def parse_rules(rules: Any) -> MatchRules:
    """Convert a `[rules]` table, or raise `InputError`."""
    if isinstance(rules, MatchRules):
        return rules
    if not isinstance(rules, Mapping):
        raise InputError(f'rules must be a table such as {{"must_not_conflict": ["vat"]}}, got {rules!r}.')
    return _validate_table(MatchRules, dict(rules))


def _parse_provider(name: str, table: dict[str, Any], directory: Path) -> ProviderConfig:
    common_keys = ProviderConfig.__annotations__.keys() - {"options"}
    options = {key: table.pop(key) for key in list(table) if key not in common_keys}
    try:
        provider = _validate_table(ProviderConfig, {"connector": name} | table)
        check_provider_settings(provider.connector, options)
        # Error messages include the value of key_env, so an API key entered here by mistake would be disclosed.
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", options.get("key_env", "KEY")):
            raise InputError("key_env must be the upper-case name of an environment variable, not the API key.")
        # The constructor validates timezone and reset_day.
        Quota(1, "month", provider.timezone or "UTC", 1 if provider.reset_day is None else provider.reset_day)
    except InputError as error:
        raise InputError(f"[providers.{name}]: {error}") from None
    return replace(provider, connector=_resolve_spec_path(provider.connector, directory), options=options)


def _validate_table[T](schema: type[T], table: dict[str, Any]) -> T:
    """Convert the TOML `table` to the dataclass `schema`, or raise `InputError`. One string may replace a list."""
    for key, value in table.items():
        if key not in schema.__annotations__:
            raise InputError(f"unknown key {key!r}. Valid keys: {', '.join(schema.__annotations__)}.")
        if isinstance(value, bool) or (isinstance(value, int | float) and not value >= 0):
            raise InputError(f"{key} must be a non-negative number, got {value}.")
        if isinstance(value, str) and schema.__annotations__[key] == tuple[str, ...]:
            table[key] = [value]
    try:
        return TypeAdapter(schema).validate_python(table)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}.") from None


def _resolve_spec_path(spec: str, directory: Path) -> str:
    """Resolve the path in a `local:` or `mock:` `spec` against `directory`."""
    kind, _, target = spec.partition(":")
    return f"{kind}:{directory / Path(target).expanduser()}" if target and kind in ("local", "mock") else spec
