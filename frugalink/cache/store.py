"""The store: cached responses by provider and key, job journals, and the ledger."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

lazy from platformdirs import user_data_path

from frugalink.cache.key_value_store import DATABASE_FILE_NAME, KEY_SEPARATOR, KeyValueStore
from frugalink.cache.ledger import Ledger
from frugalink.errors import StoreError

FORMAT_VERSION = "1"
SECONDS_PER_DAY = 86_400
# A copy of the database's commit count, outside the database. SQLite cannot detect the loss of its write-ahead log.
COMMIT_MARK_FILE_NAME = "commits"
_OVERWRITE_FLAGS = os.O_WRONLY | os.O_CREAT  # No truncation, which makes some file systems flush the file.


class CacheEntry(NamedTuple):
    stored_at: float  # Unix time.
    value: Any


def get_default_store_directory() -> Path:
    # Not the user's cache directory: cleanup tools empty that, and responses cost money.
    return user_data_path("frugalink", appauthor=False) / "store"


class Store:
    """A directory that threads and processes may share. Responses older than `max_age_days` are cache misses."""

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        max_age_days: float | None = None,
        get_time: Callable[[], float] = time.time,
    ) -> None:
        self.path = get_default_store_directory() if path is None else Path(path).expanduser().absolute()
        self.index_directory = self.path / "indexes"
        self._commit_mark_path = self.path / COMMIT_MARK_FILE_NAME
        is_new = not (self.path / DATABASE_FILE_NAME).exists()
        self.key_value_store = KeyValueStore(self.path)
        if is_new:
            self.mark_commit(0)
        self.ledger = Ledger(self.key_value_store)
        # Computed once, so that no entry expires during a run.
        self._min_stored_at = None if max_age_days is None else get_time() - max_age_days * SECONDS_PER_DAY
        # The version is in the key, so that a store with a corrupt value can still be opened and repaired.
        version_key = self.key_value_store.get_last_key(("version",))
        if version_key is None:
            self.key_value_store.set_value(("version", FORMAT_VERSION), None)
        elif version_key[1] != FORMAT_VERSION:
            self.close()
            raise StoreError(
                f"The store {self.path} has unsupported format version {version_key[1]}. Upgrade frugalink."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        self.key_value_store.close()

    def transaction(self) -> AbstractContextManager[None]:
        return self.key_value_store.transaction()

    def count_commit(self) -> int:
        """Increment the database's commit count in the open transaction. Pass the result to `mark_commit` after it."""
        commit_count = self.key_value_store.get_commit_count() + 1
        self.key_value_store.set_commit_count(commit_count)
        return commit_count

    def mark_commit(self, commit_count: int) -> None:
        # The commit is durable, and a mark that lags behind it only makes `check_commits` less sensitive.
        with suppress(OSError), os.fdopen(os.open(self._commit_mark_path, _OVERWRITE_FLAGS, 0o644), "wb", 0) as file:
            file.write(commit_count.to_bytes(8))

    def check_commits(self) -> None:
        """Raise `StoreError` if the database lacks commits that were once durable, and so forgets what was spent."""
        marked_count = 0
        with suppress(FileNotFoundError):
            marked_count = int.from_bytes(self._commit_mark_path.read_bytes())
        if marked_count > self.key_value_store.get_commit_count():
            raise StoreError(
                f"The store {self.path} has lost its last commits: {DATABASE_FILE_NAME}-wal was "
                f"truncated or deleted, or {DATABASE_FILE_NAME} is an older copy. Responses are missing, and budgets "
                "and quotas understate what was spent. `frugalink store verify --repair` accepts the loss."
            )

    def get_entry(self, provider_name: str, key: str) -> CacheEntry | None:
        """Return the cached response with its timestamp, or None if it is absent or expired."""
        entry = self.key_value_store.get_value(("result", provider_name, key))
        if entry is None or (self._min_stored_at is not None and entry[0] < self._min_stored_at):
            return None
        return CacheEntry(*entry)

    def get_value(self, provider_name: str, key: str) -> Any:
        """Return the cached response, or None if it is absent or expired."""
        entry = self.get_entry(provider_name, key)
        return entry.value if entry else None

    def put_value(self, provider_name: str, key: str, value: Any, stored_at: float) -> None:
        self.key_value_store.set_value(("result", provider_name, key), [stored_at, value])

    def list_keys(self, provider_name: str) -> list[str]:
        """Return the keys of the provider's unexpired responses, in ascending order."""
        keys = (KEY_SEPARATOR.join(key[2:]) for key in self.key_value_store.scan_keys("result", provider_name))
        return [key for key in keys if self._min_stored_at is None or self.get_entry(provider_name, key)]

    def read_journal(self, journal_name: str) -> list[Any]:
        """Return the journal's entries in the order in which they were appended."""
        return [self.key_value_store.get_value(key) for key in self.key_value_store.scan_keys("journal", journal_name)]

    def append_journal_entry(self, journal_name: str, entry: Any) -> None:
        with self.transaction():
            last_key = self.key_value_store.get_last_key(("journal", journal_name))
            entry_index = int(last_key[-1]) + 1 if last_key else 0
            self.key_value_store.set_value(("journal", journal_name, f"{entry_index:09d}"), entry)

    def get_spent(self, account: str) -> float:
        return self.ledger.get_spent(account)
