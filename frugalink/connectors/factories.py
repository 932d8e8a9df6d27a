"""Find the factory of a look-up or judge connector by its kind. A module is imported only when it is used."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any
lazy from importlib.metadata import entry_points

from frugalink.connectors.registry import check_factory_settings, create_connector
from frugalink.errors import InputError


@dataclass(frozen=True)
class FactoryTable:
    """The connectors of one role. Other packages add theirs under the entry point group `frugalink.ROLE`.

    Attributes:
        role: The option that takes these connectors, and the subpackage that holds them.
        paths: `MODULE:FACTORY` in that subpackage, by kind.
    """

    role: str
    paths: Mapping[str, str]

    def find_factory(self, spec: str, read_table: Any = None) -> Callable[..., Any] | None:
        """Return the factory for `spec`, or None if its kind is unknown. `read_table` is bound if it takes one."""
        kind = spec.partition(":")[0].lower()
        if kind in self.paths:
            factory = resolve_name(f"frugalink.connectors.{self.role}.{self.paths[kind]}")
            return partial(factory, read_table) if "read_table" in inspect.signature(factory).parameters else factory
        plugins = entry_points(group=f"frugalink.{self.role}")
        return plugins[kind].load() if kind in plugins.names else None

    def open_connector(self, spec: str, settings: Mapping[str, Any], read_table: Any = None) -> Any:
        """Create the connector for `spec`. Raises `InputError` if `spec` or `settings` is invalid."""
        if not isinstance(spec, str):
            raise InputError(f"{self.role} must be a connector spec or a function, got {type(spec).__name__}.")
        kind, _, target = spec.partition(":")
        if (factory := self.find_factory(spec, read_table)) is None:
            kinds = ", ".join(sorted({*self.paths, *entry_points(group=f"frugalink.{self.role}").names}))
            raise InputError(f"Unknown {self.role} connector {kind!r}. Available connectors: {kinds}.")
        check_factory_settings(factory, kind, settings)
        return create_connector(factory, target, settings)
