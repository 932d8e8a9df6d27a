"""Verify and repair a store, and prune old responses."""

from collections import defaultdict
from itertools import batched

from frugalink.cache.key_value_store import ChecksumError, Key
from frugalink.cache.store import Store

TRANSACTION_BATCH_SIZE = 1000  # Entries per transaction: small enough not to block a running job.


def find_corrupt_keys(store: Store) -> list[Key]:
    corrupt_keys = []
    for key in store.key_value_store.scan_keys():
        try:
            store.key_value_store.get_value(key)
        except ChecksumError:
            corrupt_keys.append(key)
    return corrupt_keys


def repair_entries(store: Store, corrupt_keys: list[Key]) -> None:
    """Delete or rebuild the entries at `corrupt_keys`. A repair never refunds budget or quota."""
    with store.transaction():
        for key in corrupt_keys:
            if key[0] == "ledger":  # Quotas are counted from the key, so it must stay.
                store.key_value_store.set_value(key, ["", {}])
            elif key[0] == "journal":  # Later entries depend on this one, so truncate the journal.
                for journal_key in store.key_value_store.scan_keys(*key[:2]):
                    if journal_key >= key:
                        store.key_value_store.delete_key(journal_key)
            else:
                store.key_value_store.delete_key(key)
        if accounts := [key[1] for key in corrupt_keys if key[0] == "spent"]:
            spent_by_account: defaultdict[str, float] = defaultdict(float)
            for entry in store.ledger.iter_entries():
                spent_by_account[entry.account] += entry.price
            for account in accounts:
                store.ledger.set_spent(account, spent_by_account[account])


def prune_responses(store: Store, stored_before: float, provider_name: str | None = None) -> int:
    """Delete responses older than the Unix time `stored_before`, and return their count. The ledger is unchanged."""
    keys, deleted_count = store.key_value_store.scan_keys("result", *filter(None, [provider_name])), 0
    for batch in batched(keys, TRANSACTION_BATCH_SIZE, strict=False):
        with store.transaction():
            for key in batch:
                if (entry := store.key_value_store.get_value(key)) and entry[0] < stored_before:
                    store.key_value_store.delete_key(key)
                    deleted_count += 1
    return deleted_count
