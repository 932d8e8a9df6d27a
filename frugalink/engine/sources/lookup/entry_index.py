"""Index one register's responses: the entries of each record's look-up, and the records that have an entry's name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.name_matching import NameMatcher, Words, split_name
from frugalink.connectors.lookup import Entry, EntryDetails, LookupResult
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.sources.lookup.entry_features import COEFFICIENTS, compute_entry_features, list_described_names
from frugalink.log_odds import Floats

type Indices = NDArray[np.int64]

# The probability that a record is an entry, by the similarity of its name to one of the entry's names.
SIMILARITIES, NAME_PROBABILITIES = (0.55, 0.7, 0.8, 0.9, 0.99, 1.0), (0.0, 0.1, 0.3, 0.6, 0.9, 0.99)
ALIAS_FACTOR = 0.9
MAX_MATCHED_ALIASES = 200


class NameOrigin(IntEnum):
    """A name with several origins has the greatest."""

    DETAILS, ALIAS, PREFERRED = range(3)


def create_name_matcher(records: RecordIndex) -> NameMatcher:
    return NameMatcher(records.names)


def precompute_name_matches(records: RecordIndex, result: LookupResult) -> None:
    """Fill the matcher's cache while the round's other requests are in flight, so that the next plan starts sooner."""
    matcher = records.get_index(create_name_matcher)
    for entry in result.entries:
        for words in (split_name(entry.name), *list_described_names(entry)):
            matcher.find_records(words)


@dataclass(frozen=True, eq=False)
class Listings:
    """One row for each entry of each record's look-up, sorted by record and rank."""

    records: Indices
    entries: Indices
    ranks: Indices
    features: Floats


@dataclass(frozen=True, eq=False)
class NameMatches:
    """One row for each entry and each record whose name resembles one of the entry's names."""

    records: Indices
    entries: Indices
    probability: Floats
    needs_details: Floats  # 1 if only an alias from the details resembles the name.


class EntryIndex:
    """Entries are numbered in order of arrival. If `entry_records` is given, those records are entries, by id."""

    def __init__(self, records: RecordIndex, entry_records: dict[str, int] | None = None) -> None:
        self._records, self._entry_records = records, entry_records
        self.results: dict[int, LookupResult] = {}  # By record index.
        self.details: dict[str, EntryDetails] = {}
        self.entry_numbers: dict[str, int] = {}
        self.entries: list[Entry] = []  # As first seen.
        self.listing_records: dict[str, list[int]] = defaultdict(list)  # By entry id.
        self._names: dict[int, dict[Words, NameOrigin]] = defaultdict(dict)
        self._features: dict[int, tuple[list[int], Floats]] = {}
        self._matches: dict[int, dict[int, tuple[float, bool]]] = {}
        self._changed_records: set[int] = set()
        self._changed_entries: set[int] = set()
        self._tables: tuple[Listings, NameMatches] | None = None

    def add_result(self, record_indices: Sequence[int], result: LookupResult) -> None:
        self.results |= dict.fromkeys(record_indices, result)
        self._changed_records.update(record_indices)
        for entry in result.entries:
            self.listing_records[entry.id] += record_indices
            if entry.id not in self.entry_numbers:
                self.entry_numbers[entry.id] = len(self.entries)
                self.entries.append(entry)
            self._add_names(entry)

    def add_details(self, entry_id: str, details: EntryDetails) -> None:
        self.details[entry_id] = details
        if entry_id in self.entry_numbers:
            self._changed_records.update(self.listing_records[entry_id])
            self._add_names(self.entries[self.entry_numbers[entry_id]])

    def get_detailed_entry(self, entry: Entry) -> Entry:
        return entry.with_details(self.details[entry.id]) if entry.id in self.details else entry

    def list_names(self, record_indices: Sequence[int]) -> set[Words]:
        """Return the names and aliases of the entries that the look-ups of `record_indices` list."""
        entries = (*self.results[index].entries for index in record_indices if index in self.results)
        return {*self._names[self.entry_numbers[entry.id]] for entry in entries}

    def get_tables(self) -> tuple[Listings, NameMatches]:
        """Compare only what has changed since the last call."""
        if self._tables is None or self._changed_records or self._changed_entries:
            self._features |= {index: self._compare_entries(index) for index in self._changed_records}
            self._matches |= {number: self._match_names(number) for number in self._changed_entries}
            self._changed_records, self._changed_entries = set(), set()
            self._tables = self._build_listings(), self._build_name_matches()
        return self._tables

    def _add_names(self, entry: Entry) -> None:
        names = self._names[number := self.entry_numbers[entry.id]]
        aliases = [*map(split_name, entry.aliases[:MAX_MATCHED_ALIASES]), *list_described_names(entry)]
        details = map(split_name, self.details.get(entry.id, EntryDetails()).aliases[:MAX_MATCHED_ALIASES])
        for origin, group in zip(NameOrigin, (details, aliases, [split_name(entry.name)]), strict=True):
            for words in group:
                if names.get(words, -1) < origin:
                    names[words] = origin
                    self._changed_entries.add(number)

    def _compare_entries(self, record_index: int) -> tuple[list[int], Floats]:
        records, entries = self._records, list(map(self.get_detailed_entry, self.results[record_index].entries))
        values = [value for column, value in records.get_record(record_index).items() if value and column != "id"]
        features = compute_entry_features(
            records.get_index(create_name_matcher), records.names[record_index], values, entries
        )
        return [self.entry_numbers[entry.id] for entry in entries], features

    def _match_names(self, entry_number: int) -> dict[int, tuple[float, bool]]:
        """Return, by record: the probability that it is the entry, and whether that is known without details."""
        if self._entry_records is not None:
            record_index = self._entry_records.get(self.entries[entry_number].id)
            return {} if record_index is None else {record_index: (1.0, True)}
        matcher, matches = self._records.get_index(create_name_matcher), dict[int, tuple[float, bool]]()
        for words, origin in self._names[entry_number].items():
            for index, overlap in matcher.find_records(words):
                probability = float(np.interp(overlap.similarity, SIMILARITIES, NAME_PROBABILITIES))
                probability *= 1 if origin is NameOrigin.PREFERRED else ALIAS_FACTOR
                matches[index] = max(matches.get(index, (0.0, True)), (probability, origin > NameOrigin.DETAILS))
        return {index: match for index, match in matches.items() if match[0]}

    def _build_listings(self) -> Listings:
        indices = sorted(self._features)
        numbers = [self._features[index][0] for index in indices]
        records = np.repeat(np.array(indices, np.int64), list(map(len, numbers)))
        features = np.concatenate([np.empty((0, len(COEFFICIENTS))), *(self._features[index][1] for index in indices)])
        ranks = np.arange(len(records)) - np.searchsorted(records, records)
        return Listings(records, np.array([*row for row in numbers], np.int64), ranks, features)

    def _build_name_matches(self) -> NameMatches:
        matches = self._matches.values()
        entries = np.repeat(np.array(list(self._matches), np.int64), list(map(len, matches)))
        records = np.array([*match for match in matches], np.int64)
        probability, is_direct = np.array([*match.values() for match in matches], float).reshape(-1, 2).T
        return NameMatches(records, entries, probability, 1 - is_direct)
