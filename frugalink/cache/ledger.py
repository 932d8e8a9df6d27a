"""The write-ahead ledger: every request, recorded before it is sent, and each provider's stored state.

An entry's key holds its timestamp and the sequence numbers of its first and last request, so two keys give the
request count between two times, over all accounts. Timestamps are monotonic within an epoch. When the system clock is
found to have been set back, an empty entry starts the provider's next epoch, whose keys sort after all earlier ones.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from frugalink.cache.key_value_store import Key, KeyValueStore


class LedgerPosition(NamedTuple):
    """The parsed key of an entry. Sequence numbers count the provider's requests from 1."""

    epoch: int
    charged_at: float  # Unix time.
    first_sequence_number: int
    last_sequence_number: int

    @property
    def request_count(self) -> int:
        return self.last_sequence_number - self.first_sequence_number + 1


class LedgerEntry(NamedTuple):
    provider_name: str
    charged_at: float
    account: str
    price: float
    key: str


class Ledger:
    """To check a limit and then record requests against it, do both in one transaction of the store."""

    def __init__(self, key_value_store: KeyValueStore) -> None:
        self._key_value_store = key_value_store

    def record_requests(
        self, provider_name: str, account: str, prices: Mapping[str, float], now: float
    ) -> LedgerPosition:
        """Charge a batch of requests to `account` as one entry. `prices` maps each request's key to its price."""
        epoch, last_charged_at, _, request_count = self.get_last_position(provider_name)
        position = LedgerPosition(epoch, max(now, last_charged_at), request_count + 1, request_count + len(prices))
        self._key_value_store.set_value(_format_key(provider_name, position), [account, prices])
        self.set_spent(account, self.get_spent(account) + sum(prices.values()))
        return position

    def settle_request(self, provider_name: str, position: LedgerPosition, key: str, cost: float) -> None:
        """Replace the amount that the entry at `position` reserved for the request `key` with its actual `cost`."""
        entry_key = _format_key(provider_name, position)
        account, prices = self._key_value_store.get_value(entry_key)
        if key in prices:  # A repair empties a corrupt entry.
            self.set_spent(account, self.get_spent(account) + cost - prices[key])
            self._key_value_store.set_value(entry_key, [account, prices | {key: cost}])

    def start_epoch(self, provider_name: str, now: float) -> None:
        """Record that the clock was set back to `now`."""
        epoch, _, _, request_count = self.get_last_position(provider_name)
        position = LedgerPosition(epoch + 1, now, request_count + 1, request_count)
        self._key_value_store.set_value(_format_key(provider_name, position), ["", {}])

    def count_requests(self, provider_name: str) -> int:
        return self.get_last_position(provider_name).last_sequence_number

    def get_last_position(self, provider_name: str) -> LedgerPosition:
        key = self._key_value_store.get_last_key(("ledger", provider_name))
        return _parse_key(key) if key else LedgerPosition(0, 0.0, 1, 0)

    def get_first_position(self, provider_name: str, epoch: int, start_time: float) -> LedgerPosition | None:
        """Return the first entry of `epoch` that is dated `start_time` or later, or else the next epoch's first."""
        key = self._key_value_store.get_first_key(("ledger", provider_name), _format_timestamp(epoch, start_time))
        return _parse_key(key) if key else None

    def iter_entries(self) -> Iterator[LedgerEntry]:
        """Yield one entry for each request, by provider and then in the order in which they were charged."""
        for key in self._key_value_store.scan_keys("ledger"):
            account, prices = self._key_value_store.get_value(key)
            for request_key, price in prices.items():
                yield LedgerEntry(key[1], _parse_key(key).charged_at, account, price, request_key)

    def get_spent(self, account: str) -> float:
        return self._key_value_store.get_value(("spent", account), 0.0)

    def set_spent(self, account: str, amount: float) -> None:
        self._key_value_store.set_value(("spent", account), round_amount(amount))

    def get_failures(self, account: str) -> tuple[int, float]:
        """Return the number of failed attempts of `account` over all its runs, and what they cost."""
        count, cost = self._key_value_store.get_value(("failures", account), (0, 0.0))
        return count, cost

    def record_failure(self, account: str, cost: float) -> None:
        """Count an attempt, which is already charged, as failed."""
        count, total_cost = self.get_failures(account)
        self._key_value_store.set_value(("failures", account), [count + 1, round_amount(total_cost + cost)])

    def get_provider_state(self, provider_name: str) -> dict[str, Any]:
        """Return the provider's stored limits, reported quota and Retry-After time."""
        return self._key_value_store.get_value(("provider", provider_name), {})

    def update_provider_state(self, provider_name: str, updates: dict[str, Any]) -> None:
        with self._key_value_store.transaction():
            state = self.get_provider_state(provider_name)
            if state | updates != state:
                self._key_value_store.set_value(("provider", provider_name), state | updates)


def round_amount(amount: float) -> float:
    """Round so that ten charges of 0.1 sum to exactly 1."""
    return round(float(amount), 9)


def _format_key(provider_name: str, position: LedgerPosition) -> Key:
    epoch, charged_at, first, last = position
    return "ledger", provider_name, _format_timestamp(epoch, charged_at), f"{first:012d}", f"{last:012d}"


def _parse_key(key: Key) -> LedgerPosition:
    epoch, _, timestamp = key[2].removeprefix("e").rpartition(":")
    return LedgerPosition(int(epoch or 0), float(timestamp), int(key[3]), int(key[4]))


def _format_timestamp(epoch: int, timestamp: float) -> str:
    """Format with a fixed width, so that lexicographic order is the order of (`epoch`, `timestamp`)."""
    return (f"e{epoch:06d}:" if epoch else "") + f"{max(timestamp, 0):018.6f}"
