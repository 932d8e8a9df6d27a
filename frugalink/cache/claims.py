"""Claims on the requests in flight, so that two jobs that need the same response pay for it once.

A claim is valid while its owner holds a lease: a lock on an empty file. The operating system releases the lock when
the process ends, so a lease does not outlive a crash, and it does not depend on the clock.
"""

import secrets
import sqlite3
from contextlib import closing

from frugalink.cache.store import Store

LEASE_DIRECTORY_NAME = "leases"


class RequestClaims:
    """One owner's claims on one provider's requests. Call every method but `close` in a transaction of the store."""

    def __init__(self, store: Store, provider_name: str) -> None:
        self._key_value_store, self._prefix = store.key_value_store, ("claims", provider_name)
        self._directory, self._owner_id = store.path / LEASE_DIRECTORY_NAME, secrets.token_hex(8)
        self._claimed_keys: set[str] = set()
        self._lease: sqlite3.Connection | None = None  # SQLite's locks work on every platform, and between threads.

    def find_foreign_claims(self) -> set[str]:
        """Return the request keys that other owners have claimed, and delete the claims whose lease has ended."""
        request_keys = set()
        for key in self._key_value_store.scan_keys(*self._prefix):
            if (owner_id := key[-1]) == self._owner_id:
                continue
            if self._is_lease_held(owner_id):
                request_keys.update(self._key_value_store.get_value(key))
            else:
                self._key_value_store.delete_key(key)
        return request_keys

    def claim_requests(self, request_keys: set[str]) -> None:
        if self._lease is None:
            self._directory.mkdir(exist_ok=True)
            self._lease = sqlite3.connect(self._directory / self._owner_id, autocommit=True, check_same_thread=False)
            self._lease.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        self._claimed_keys |= request_keys
        self._write_claims()

    def release_request(self, request_key: str, is_stored: bool) -> None:
        """A claim on a request whose response `is_stored` has no effect, so its removal waits for the next write."""
        self._claimed_keys.discard(request_key)
        if not (is_stored and self._claimed_keys):
            self._write_claims()

    def close(self) -> None:
        """End the lease, and with it all claims. A later claim starts a new lease."""
        if self._lease is not None:
            self._lease.close()
            (self._directory / self._owner_id).unlink(missing_ok=True)
            self._lease, self._claimed_keys = None, set()

    def _write_claims(self) -> None:
        if self._claimed_keys:
            self._key_value_store.set_value((*self._prefix, self._owner_id), list(self._claimed_keys))
        else:
            self._key_value_store.delete_key((*self._prefix, self._owner_id))

    def _is_lease_held(self, owner_id: str) -> bool:
        if not (owner_id.isalnum() and (path := self._directory / owner_id).is_file()):
            return False
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            try:
                connection.execute("PRAGMA schema_version")
            except sqlite3.OperationalError:
                return True
        path.unlink(missing_ok=True)
        return False
