"""A provider's limits: those that a job sets explicitly, those stored by earlier jobs, and the connector's defaults.

The provider's state in the ledger has "limits", the explicit limits by name ("rate", "day" and "month"), and "quotas",
the quotas that last applied. A state without "limits" does not say which quotas were explicit, so all of them bind.
"""

from dataclasses import replace
from typing import Any

from frugalink.cache.ledger import Ledger
from frugalink.connectors import Capabilities, Quota
from frugalink.engine.project import ProviderConfig
from frugalink.engine.scheduler.requests import Provider


def create_provider(name: str, config: ProviderConfig, defaults: Capabilities) -> Provider:
    """Return the provider `name` with the price and limits of `config`, completed from its connector's `defaults`."""
    default_quota = defaults.quota or Quota(1)
    timezone, reset_day = config.timezone or default_quota.timezone, config.reset_day or default_quota.reset_day
    explicit_limits = {"rate": config.rate, "day": config.daily_quota, "month": config.monthly_quota}
    limits = {default_quota.period: default_quota.limit} if defaults.quota else {}
    if config.daily_quota is not None:
        limits["day"] = config.daily_quota
    if config.monthly_quota is not None:
        limits["month"] = config.monthly_quota
    return Provider(
        name,
        config.price,
        defaults.rate if config.rate is None else config.rate,
        tuple(Quota(limits[period], period, timezone, reset_day) for period in sorted(limits)),
        config.concurrency or defaults.concurrency,
        defaults.is_remote,
        frozenset(limit_name for limit_name, limit in explicit_limits.items() if limit is None),
    )


def apply_stored_limits(provider: Provider, state: dict[str, Any]) -> Provider:
    """Return `provider` with each limit that it does not set explicitly lowered to the one stored in `state`."""
    explicit_limits, rate = _get_explicit_limits(provider), provider.rate
    quotas = list(provider.quotas)
    for name, limit in _get_stored_limits(state).items():
        if name in explicit_limits:
            continue
        if name == "rate":
            rate = min(limit, rate or limit)
        elif not any(quota.period == name and quota.limit <= limit["limit"] for quota in quotas):
            quotas = [quota for quota in quotas if quota.period != name] + [Quota.from_json(limit)]
    return replace(provider, rate=rate, quotas=tuple(quotas))


def save_limits(ledger: Ledger, provider: Provider) -> None:
    """Store the explicit limits of `provider` in place of earlier ones of the same name. Call it in a transaction."""
    state = ledger.get_provider_state(provider.name)
    limits = _get_stored_limits(state) | _get_explicit_limits(provider)
    quotas = [quota.to_json() for quota in apply_stored_limits(provider, state).quotas]
    if limits or quotas:
        ledger.update_provider_state(provider.name, {"limits": limits, "quotas": quotas})


def delete_limits(ledger: Ledger, provider_name: str) -> None:
    ledger.update_provider_state(provider_name, {"limits": {}, "quotas": []})


def load_provider(ledger: Ledger, provider_name: str) -> Provider:
    """Return the provider with the quotas that last applied to it."""
    quotas = ledger.get_provider_state(provider_name).get("quotas", ())
    return Provider(provider_name, quotas=tuple(map(Quota.from_json, quotas)))


def _get_explicit_limits(provider: Provider) -> dict[str, Any]:
    limits = {"rate": provider.rate} | {quota.period: quota.to_json() for quota in provider.quotas}
    return {name: limit for name, limit in limits.items() if limit and name not in provider.default_limit_names}


def _get_stored_limits(state: dict[str, Any]) -> dict[str, Any]:
    return state["limits"] if "limits" in state else {quota["per"]: quota for quota in state.get("quotas", ())}
