"""Inspect and maintain a store.

In every function, `store` defaults to the project file's `store`, or else to the store in the user's data directory.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from frugalink.cache import Store, export, maintenance
from frugalink.cache.key_value_store import DATABASE_FILE_NAME
from frugalink.cache.store import SECONDS_PER_DAY, get_default_store_directory
from frugalink.engine.project import load_project
from frugalink.engine.scheduler.limits import delete_limits, load_provider
from frugalink.engine.scheduler.quota_tracker import QuotaTracker
from frugalink.errors import InputError, StoreError
from frugalink.output_paths import check_output_path

type StoreDirectory = str | PathLike[str] | None


# The field names of these three classes are the keys of `frugalink store --json`.
@dataclass(frozen=True)
class DailyUsage:
    """The number of `requests` that `job` sent to `provider` on `day` (an ISO date, in UTC), and their `cost`."""

    day: str
    provider: str
    job: str
    requests: int
    cost: float


@dataclass(frozen=True)
class ProviderStatus:
    """A provider's number of cached `results`, its number of `requests` in the ledger, and its remaining quota.

    `quota_left` and `resets_at` follow the quota that it was last used with or last reported, and are None without one.
    """

    name: str
    results: int
    requests: int
    quota_left: int | None
    resets_at: datetime | None


@dataclass(frozen=True)
class StoreStatus:
    path: Path
    providers: list[ProviderStatus]
    spending: list[DailyUsage]


def show(store: StoreDirectory = None) -> StoreStatus:
    """Summarize a store's contents and spending.

    Args:
        store: The store's directory.

    Returns:
        Each provider's result count and remaining quota, and the spending by day, provider and job.

    Raises:
        InputError: `store` does not contain a store.
        StoreError: The store cannot be read.
    """
    with _open_existing_store(store) as opened_store:
        request_counts: Counter[tuple[str, str, str]] = Counter()
        costs: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        for entry in opened_store.ledger.iter_entries():
            group = datetime.fromtimestamp(entry.charged_at, UTC).date().isoformat(), entry.provider_name, entry.account
            request_counts[group] += 1
            costs[group] += entry.price
        result_counts = Counter(key[1] for key in opened_store.key_value_store.scan_keys("result"))
        provider_names = sorted({*result_counts, *(provider_name for _, provider_name, _ in request_counts)})
        return StoreStatus(
            opened_store.path,
            [_get_provider_status(opened_store, name, result_counts[name]) for name in provider_names],
            [DailyUsage(*group, request_counts[group], round(costs[group], 9)) for group in sorted(request_counts)],
        )


def verify(store: StoreDirectory = None, *, repair: bool = False) -> list[str]:
    """Check the database file and the checksum of every entry.

    Args:
        store: The store's directory.
        repair: Whether to remove or rebuild the corrupt entries. This never refunds budget or quota.

    Returns:
        The keys of the corrupt entries.

    Raises:
        InputError: `store` does not contain a store.
        StoreError: The database file itself is corrupt or, without `repair`, has lost its last commits.
    """
    with _open_existing_store(store) as opened_store:
        if errors := opened_store.key_value_store.check_integrity():
            raise StoreError(f"The database in {opened_store.path} is corrupt: {errors[0]}. Restore it from an export.")
        corrupt_keys = maintenance.find_corrupt_keys(opened_store)
        if repair:
            maintenance.repair_entries(opened_store, corrupt_keys)
            opened_store.mark_commit(opened_store.key_value_store.get_commit_count())
        opened_store.check_commits()
        return [" / ".join(key) for key in corrupt_keys]


def prune(store: StoreDirectory = None, *, older_than_days: float, provider: str | None = None) -> int:
    """Delete old results. The ledger is unchanged, so budgets and quotas still apply.

    Args:
        store: The store's directory.
        older_than_days: Results fetched more than this many days ago are deleted.
        provider: The name of the only provider to prune, or None for all.

    Returns:
        The number of results deleted.

    Raises:
        InputError: `older_than_days` is negative, or `store` does not contain a store.
        StoreError: The store cannot be read or written.
    """
    if not older_than_days >= 0:
        raise InputError(f"older_than_days must be non-negative, got {older_than_days}.")
    with _open_existing_store(store) as opened_store:
        return maintenance.prune_responses(opened_store, time.time() - older_than_days * SECONDS_PER_DAY, provider)


def export_to(file: str | PathLike[str], store: StoreDirectory = None) -> Counter[str]:
    """Write all results and jobs to one portable file.

    Args:
        file: The path of the gzipped JSON Lines file to write.
        store: The store's directory.

    Returns:
        The counts of "results" and "jobs" written.

    Raises:
        InputError: `file` is a directory, is inside a store or is not an export, or `store` does not contain a store.
        StoreError: The store cannot be read, or `file` cannot be written.
    """
    with _open_existing_store(store) as opened_store:
        if (path := Path(file).expanduser()).exists() and not path.is_file():
            raise InputError(f"{file} is a directory or a device. Pass the path of a regular file.")
        check_output_path(path, "export")
        return export.export_file(opened_store, path.resolve())


def import_from(file: str | PathLike[str], store: StoreDirectory = None) -> Counter[str]:
    """Add an export to a store, replacing nothing.

    Args:
        file: The path of a file written by `export_to`.
        store: The store's directory, which is created if necessary.

    Returns:
        The counts of new "results" and "jobs", and of those already "present".

    Raises:
        InputError: `file` is not a valid export. Nothing is added.
        StoreError: The store cannot be written.
    """
    with Store(_resolve_store_directory(store)) as opened_store:
        return export.import_file(opened_store, Path(file).expanduser())


def release(provider: str, store: StoreDirectory = None, *, forget_limits: bool = False) -> None:
    """Reopen a provider after a top-up, a change of API key or a correction of the clock.

    This clears its reported quota and Retry-After delay, and stops counting requests that are dated in the future.

    Args:
        provider: The provider's name, as `show` lists it.
        store: The store's directory.
        forget_limits: Whether to also delete the quotas and the rate limit that earlier jobs set.

    Raises:
        InputError: The store does not know `provider`, or `store` does not contain a store.
        StoreError: The store cannot be written.
    """
    with _open_existing_store(store) as opened_store:
        if not (opened_store.ledger.count_requests(provider) or opened_store.ledger.get_provider_state(provider)):
            raise InputError(f"The store has no provider {provider!r}. `frugalink store` lists the provider names.")
        _create_quota_tracker(opened_store, provider).release_provider(time.time())
        if forget_limits:
            delete_limits(opened_store.ledger, provider)


def _create_quota_tracker(store: Store, provider_name: str) -> QuotaTracker:
    return QuotaTracker(store, load_provider(store.ledger, provider_name))


def _get_provider_status(store: Store, name: str, result_count: int) -> ProviderStatus:
    quota = _create_quota_tracker(store, name).get_remaining_quota(time.time())
    quota_fields = (quota.request_count, datetime.fromtimestamp(quota.resets_at, UTC)) if quota else (None, None)
    return ProviderStatus(name, result_count, store.ledger.count_requests(name), *quota_fields)


def _resolve_store_directory(store: StoreDirectory) -> Path:
    return Path(store or load_project().store or get_default_store_directory()).expanduser()


def _open_existing_store(store: StoreDirectory) -> Store:
    directory = _resolve_store_directory(store)
    if not (directory / DATABASE_FILE_NAME).is_file():
        raise InputError(f"There is no store in {directory}. A job that acquires evidence creates one.")
    return Store(directory)
