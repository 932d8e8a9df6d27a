"""Combine a connector's capabilities with the user's prices and limits."""

from dataclasses import replace
from typing import Any

from frugalink.connectors.base import Capabilities
from frugalink.engine.project import ProviderConfig
from frugalink.engine.scheduler import Provider, create_provider


def configure_provider(name: str, defaults: Capabilities, config: ProviderConfig, **overrides: Any) -> Provider:
    """`overrides` (price, rate and daily_quota) that are not None replace `config`, which replaces `defaults`."""
    config = replace(config, **{key: value for key, value in overrides.items() if value is not None})
    return create_provider(name, config, defaults)
