"""A checksummed key-value store on diskcache: no eviction, no pickling, and every commit synced to disk.

A key is a tuple of strings joined by `KEY_SEPARATOR`, so keys with a common prefix form a contiguous range.
A value is stored as a CRC-32 of the key and the JSON, followed by the JSON.
"""

import errno
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from frugalink.errors import StoreError

DATABASE_FILE_NAME = diskcache.core.DBNAME
KEY_SEPARATOR = "\x1f"
_CHARACTER_AFTER_SEPARATOR = chr(ord(KEY_SEPARATOR) + 1)
_STORAGE_ERRORS = (sqlite3.Error, diskcache.Timeout, OSError)
_SCAN_PAGE_SIZE = 1000
_CHECKPOINT_TIMEOUT_MILLISECONDS = 2000

type Key = tuple[str, ...]


class ChecksumError(StoreError):
    """An entry does not match its checksum. Other entries are not affected."""


class _RawBytesDisk(diskcache.Disk):
    """Stores every value in the database, because diskcache does not sync external files. Never unpickles."""

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes:
        return value if mode == MODE_RAW and isinstance(value, bytes) else b""

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def remove(self, file_path: str) -> None:
        """Delete nothing: this class writes no external files, so `file_path` comes from an untrusted row."""


class KeyValueStore:
    """Safe to share between threads and processes. Every storage error is raised as a `StoreError`."""

    def __init__(self, directory: Path) -> None:
        self.directory, path = directory, directory / DATABASE_FILE_NAME
        self.is_read_only = path.exists() and not (os.access(path, os.W_OK) and os.access(directory, os.W_OK))
        try:
            if self.is_read_only:
                self._read_only_connection = _connect_read_only(path)
                return
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._cache = diskcache.Cache(
                directory,
                disk=_RawBytesDisk,
                eviction_policy="none",
                cull_limit=0,
                sqlite_synchronous=2,
                sqlite_mmap_size=0,
                sqlite_cache_size=2000,
            )
        except _STORAGE_ERRORS as error:
            raise self._to_store_error(error) from None

    def check_writable(self) -> None:
        if self.is_read_only:
            raise self._to_store_error(OSError(errno.EROFS, "it is read-only"))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open an atomic transaction, exclusive across processes. It is bound to the thread: never await inside it."""
        self.check_writable()
        try:
            with self._cache.transact():
                yield
        except (sqlite3.Error, diskcache.Timeout) as error:
            raise self._to_store_error(error) from None

    def get_value(self, key: Key, default: Any = None) -> Any:
        joined_key = KEY_SEPARATOR.join(key)
        if not (values := self._select_column("SELECT value FROM Cache WHERE key = ? AND raw = 1", joined_key)):
            return default
        data = values[0]
        if not isinstance(data, bytes) or data[:4] != _compute_checksum(joined_key, data[4:]):
            raise ChecksumError(
                f"The store {self.directory} has a corrupt entry: {' / '.join(key)}. "
                "`frugalink store verify --repair` removes it and keeps the other entries."
            )
        return json.loads(data[4:].decode())

    def set_value(self, key: Key, value: Any) -> None:
        joined_key, data = KEY_SEPARATOR.join(key), json.dumps(value, separators=(",", ":")).encode()
        self.check_writable()
        try:
            self._cache.set(joined_key, _compute_checksum(joined_key, data) + data)
        except _STORAGE_ERRORS as error:
            raise self._to_store_error(error) from None

    def delete_key(self, key: Key) -> None:
        with self.transaction():
            self._cache.delete(KEY_SEPARATOR.join(key))

    def scan_keys(self, *prefix: str) -> Iterator[Key]:
        """Yield the keys under `prefix` in ascending order. Reads in pages, so the caller may write meanwhile."""
        lower_bound, upper_bound = _get_key_range(prefix)
        while keys := self._select_keys(lower_bound, upper_bound, "ASC", _SCAN_PAGE_SIZE):
            yield from keys
            if len(keys) < _SCAN_PAGE_SIZE:
                return
            lower_bound = KEY_SEPARATOR.join(keys[-1]) + "\0"

    def get_first_key(self, prefix: Key, min_suffix: str) -> Key | None:
        """Return the smallest key under `prefix` whose remainder is at least `min_suffix`."""
        lower_bound, upper_bound = _get_key_range(prefix)
        return next(iter(self._select_keys(lower_bound + min_suffix, upper_bound, "ASC", 1)), None)

    def get_last_key(self, prefix: Key) -> Key | None:
        return next(iter(self._select_keys(*_get_key_range(prefix), "DESC", 1)), None)

    def check_integrity(self) -> list[str]:
        """Return the errors that SQLite finds in the database file."""
        return [message for message in self._select_column("PRAGMA integrity_check") if message != "ok"]

    def get_commit_count(self) -> int:
        return self._select_column("PRAGMA user_version")[0]

    def set_commit_count(self, commit_count: int) -> None:
        self._select_column(f"PRAGMA user_version = {commit_count:d}")

    def checkpoint(self) -> None:
        """Move the write-ahead log into the database file, so that a copy of that file alone is complete.

        If another process is busy or the disk is full, the log stays valid and a later checkpoint moves it.
        """
        if not self.is_read_only:
            with suppress(StoreError):
                [timeout] = self._select_column("PRAGMA busy_timeout")
                self._select_column(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MILLISECONDS}")
                try:
                    self._select_column("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    self._select_column(f"PRAGMA busy_timeout = {timeout}")

    def close(self) -> None:
        # SQLite checkpoints only when the last connection closes, and diskcache keeps one open for every thread.
        self.checkpoint()
        (self._read_only_connection if self.is_read_only else self._cache).close()

    def _select_keys(self, lower_bound: str, upper_bound: str, direction: str, limit: int) -> list[Key]:
        statement = f"SELECT key FROM Cache WHERE key >= ? AND key < ? ORDER BY key {direction} LIMIT {limit}"
        return [tuple(key.split(KEY_SEPARATOR)) for key in self._select_column(statement, lower_bound, upper_bound)]

    def _select_column(self, statement: str, *parameters: str) -> list[Any]:
        try:
            # diskcache has no public range query, and a second connection would not see the open transaction.
            # pyproject.toml pins its version because of this private member.
            execute = self._read_only_connection.execute if self.is_read_only else self._cache._sql
            return [row[0] for row in execute(statement, parameters).fetchall()]
        except _STORAGE_ERRORS as error:
            raise self._to_store_error(error) from None

    def _to_store_error(self, error: BaseException) -> StoreError:
        # diskcache masks the root cause with its Timeout, or with the error of the subsequent rollback.
        while isinstance(error.__context__, (*_STORAGE_ERRORS, StoreError)):
            error = error.__context__
            if isinstance(error, StoreError):
                return error
        reason = "it is locked" if isinstance(error, diskcache.Timeout) else getattr(error, "strerror", None) or error
        return StoreError(f"The store {self.directory} cannot be used: {reason}. {_get_remedy(error)}".rstrip())


def _connect_read_only(path: Path) -> sqlite3.Connection:
    """Open the database without creating a file beside it."""
    log_path = path.with_name(f"{path.name}-wal")
    if not (log_path.exists() and log_path.stat().st_size):
        options = "immutable=1"
    else:  # Without a shared-memory file, SQLite reads the log only in exclusive mode and with no file locks.
        options = "mode=ro" if path.with_name(f"{path.name}-shm").exists() else "mode=ro&vfs=unix-none"
    connection = sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, check_same_thread=False)
    if "vfs" in options:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def _get_remedy(error: BaseException) -> str:
    # The low byte is SQLite's primary result code.
    sqlite_code, os_code = getattr(error, "sqlite_errorcode", 0) & 0xFF, getattr(error, "errno", None)
    if sqlite_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or os_code in (errno.ENOSPC, errno.EDQUOT):
        return "If the disk is full, free some space and run the command again: stored entries are intact."
    if sqlite_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return f"{DATABASE_FILE_NAME} is corrupt: restore it from a backup, or import an export into a new store."
    if sqlite_code == sqlite3.SQLITE_READONLY or os_code == errno.EROFS:
        return "A read-only store allows only --replay, --dry-run and inspection. Make it writable, or copy it."
    if sqlite_code == sqlite3.SQLITE_CANTOPEN or os_code in (errno.EACCES, errno.EPERM):
        return "Check the permissions of the directory and its files."
    if sqlite_code == sqlite3.SQLITE_BUSY or isinstance(error, diskcache.Timeout):
        return "Another process holds a write lock. Resume or end that process."
    return ""


def _get_key_range(prefix: Key) -> tuple[str, str]:
    """Return the inclusive lower and exclusive upper bound of the joined keys under `prefix`."""
    joined_prefix = KEY_SEPARATOR.join(prefix)
    return (joined_prefix + KEY_SEPARATOR, joined_prefix + _CHARACTER_AFTER_SEPARATOR) if prefix else ("", "\U0010ffff")


def _compute_checksum(joined_key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(joined_key.encode())).to_bytes(4)
