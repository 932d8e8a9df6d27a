"""Validate a `[providers.NAME]` table, which does not say whether it is for a search, a look-up or a judge."""

from collections.abc import Mapping
from typing import Any

from frugalink.connectors.judge.registry import JUDGE_FACTORIES
from frugalink.connectors.lookup.registry import LOOKUP_FACTORIES
from frugalink.connectors.registry import BUILT_IN_FACTORIES, check_factory_settings, check_settings

SEARCH_ONLY_SETTINGS = frozenset(("snippet", "title", "url", "total", "phrases", "true_or"))


def check_provider_settings(spec: str, settings: Mapping[str, Any]) -> None:
    """Raise `InputError` unless `settings` are valid for a connector of the kind in `spec`."""
    kind = spec.partition(":")[0]
    factory = LOOKUP_FACTORIES.find_factory(spec) or JUDGE_FACTORIES.find_factory(spec)
    # `json` and `local` are also search connectors. A setting that only those have, such as `snippet`, selects them.
    if factory and (kind.lower() not in BUILT_IN_FACTORIES or not settings.keys() & SEARCH_ONLY_SETTINGS):
        check_factory_settings(factory, kind, settings)
    else:
        check_settings(spec, settings)
