"""The `LookupConnector` protocol and its query and result types."""

import json
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from frugalink.connectors.base import Capabilities
from frugalink.connectors.quota import ReportedQuota
from frugalink.sanitization import sanitize_line
from frugalink.tokenization import WORD_PATTERN

type Record = Mapping[str, str | None]


@dataclass(frozen=True)
class LookupQuery:
    """The part of a record that is sent to a register.

    Attributes:
        name: The text to look up.
        fields: The column names and values that are sent with it.
        record: The whole record, for a function. It is not part of the key, so equal queries cost one request.
    """

    name: str
    fields: tuple[tuple[str, str], ...] = ()
    record: Record | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """The cache key of this query's result, which ignores the case of `name`. It is a stored format."""
        return json.dumps(["lookup", self.name.lower(), self.fields], separators=(",", ":"))

    @classmethod
    def from_key(cls, key: str) -> Self:
        """Return a query whose cache key is `key`."""
        _, name, fields = json.loads(key)
        return cls(name, tuple(map(tuple, fields)))

    @classmethod
    def from_record(cls, name: str, record: Record, columns: Iterable[str], max_length: int | None) -> Self | None:
        """Build a query with the non-empty `columns` of `record`. Return None if `name` is too long or has no word."""
        name = " ".join(sanitize_line(unicodedata.normalize("NFC", name)).split())
        if not WORD_PATTERN.search(name) or (max_length is not None and len(name) > max_length):
            return None
        return cls(name, tuple((column, value) for column in sorted(columns) if (value := record.get(column))))


def get_details_key(entry_id: str) -> str:
    """Return the cache key of an entry's details. It is a stored format."""
    return json.dumps(["details", entry_id], separators=(",", ":"))


@dataclass(frozen=True)
class EntryDetails:
    """The aliases and fields that a second request adds to an entry."""

    aliases: tuple[str, ...] = ()
    fields: Mapping[str, str] = frozendict()

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of these details."""
        return {"aliases": list(self.aliases), "fields": dict(self.fields)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the details whose stored form is `data`."""
        return cls(tuple(data["aliases"]), data["fields"])


@dataclass(frozen=True)
class Entry:
    """An entity in a register.

    Attributes:
        id: The register's identifier.
        name: The preferred name.
        score: The register's relevance score, which has no fixed scale, or None.
        aliases: Other names.
        fields: Other properties. Several values of one property are joined with "; ".
        is_match: Whether the register itself considers the entry a certain match, or None if it does not say.
    """

    id: str
    name: str
    score: float | None = None
    aliases: tuple[str, ...] = ()
    fields: Mapping[str, str] = frozendict()
    is_match: bool | None = None

    def with_details(self, details: EntryDetails) -> Self:
        """Return this entry with the aliases and fields of `details` added."""
        aliases = dict.fromkeys(alias for alias in (*self.aliases, *details.aliases) if alias != self.name)
        return replace(self, aliases=tuple(aliases), fields={**self.fields, **details.fields})

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of this entry."""
        details = EntryDetails(self.aliases, self.fields).to_json()
        return {"id": self.id, "name": self.name, "score": self.score, "match": self.is_match, **details}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the entry whose stored form is `data`."""
        return cls(data["id"], data["name"], data["score"], tuple(data["aliases"]), data["fields"], data["match"])


@dataclass(frozen=True)
class LookupResult:
    """The complete result of a successful look-up.

    Attributes:
        entries: The entries, best first, with unique ids. Empty means that nothing matched, never a failure.
        has_details: Whether `fetch_details` can add to these entries.
        reported_quota: The remaining quota according to the response headers. It is not stored.
    """

    entries: tuple[Entry, ...]
    has_details: bool = False
    reported_quota: ReportedQuota | None = field(default=None, compare=False)

    @classmethod
    def from_entries(cls, entries: Iterable[Entry], limit: int, has_details: bool = False) -> Self:
        """Build a result from the first occurrences of the first `limit` distinct ids in `entries`."""
        entries_by_id: dict[str, Entry] = {}
        for entry in entries:
            entries_by_id.setdefault(entry.id, entry)
        return cls(tuple(entries_by_id.values())[:limit], has_details)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of this result."""
        return {"entries": [entry.to_json() for entry in self.entries], "has_details": self.has_details}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the result whose stored form is `data`."""
        return cls(tuple(map(Entry.from_json, data["entries"])), data["has_details"])


class LookupConnector(Protocol):
    """A client of a register. It makes one attempt per call; the scheduler handles retries, quotas and caching.

    Attributes:
        name: The provider name under which results are stored. It must not contain an API key.
        capabilities: The register's default limits. `page_size` is the maximum number of entries in a result.
        supports_details: Whether any result may have details.
    """

    name: str
    capabilities: Capabilities
    supports_details: bool

    def build_query(self, name: str, record: Record) -> LookupQuery | None:
        """Return the query for `record`, whose name is `name`, or None if the register cannot be asked about it."""

    def prepare(self) -> None:
        """Validate the API key or load the register. It is called before the first request, but not in a replay."""

    async def look_up(self, query: LookupQuery) -> LookupResult:
        """Send one request.

        Args:
            query: A query from `build_query`.

        Returns:
            The complete result.

        Raises:
            RequestError: If this request failed. The subclass tells the scheduler whether and when to retry.
            ProviderError: If no request can succeed, for example because the API key is invalid.
        """

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        """Send one request for the details of an entry whose result `has_details`. It raises as `look_up` does."""

    async def close(self) -> None:
        """Release connections and other resources."""
