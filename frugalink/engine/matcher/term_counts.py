"""Term frequencies of records that are encoded in several parts: Dask partitions, or the segments of an index."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.encoding import Counts, Hashes, TermFrequencies, Terms
from frugalink.records.hash_sorting import argsort_hashes


@dataclass(frozen=True, eq=False)
class TermCounts:
    """The number of records with each term. `keys` are sorted."""

    keys: Hashes
    counts: Counts

    def __getitem__(self, selection: NDArray[np.intp] | NDArray[np.bool_] | slice) -> TermCounts:
        return TermCounts(self.keys[selection], self.counts[selection])

    @classmethod
    def from_sum(cls, tables: Sequence[TermCounts]) -> TermCounts:
        """Add the counts of equal keys in `tables`."""
        table = _concatenate_tables(tables)
        table = table[np.argsort(table.keys, kind="stable")]  # This sort merges the sorted runs.
        is_last = np.append(table.keys[1:] != table.keys[:-1], True)[: len(table.keys)]
        return cls(table.keys[is_last], np.diff(np.cumsum(table.counts)[is_last], prepend=0))

    def split_keys(self, count: int) -> list[TermCounts]:
        """Return the terms in each of `count` equal ranges of keys."""
        starts = np.searchsorted(self.keys, np.arange(count, dtype=np.uint64) * np.uint64((2**64 - 1) // count))
        return [self[start:end] for start, end in pairwise([*starts, len(self.keys)])]


class GlobalTermFrequencies(TermFrequencies):
    """The sum of the counts in `tables`, which may omit those up to `min_count`."""

    def __init__(self, record_count: int, tables: Sequence[TermCounts]) -> None:
        super().__init__(record_count)
        self._tables = [table for table in tables if len(table.keys)]

    def get_counts(self, terms: Terms) -> Counts:
        return np.maximum(self.sum_counts(terms.label, terms.hashes, terms.record_counts), self.min_count)

    def sum_counts(self, label: str, hashes: Hashes, local_counts: Counts) -> Counts:
        """Return the count of each of `hashes`. Only those with positive `local_counts` are looked up."""
        counts, indices = np.zeros(len(hashes), np.int64), np.flatnonzero(local_counts)
        if self._tables:
            keys = _compute_term_keys(label, hashes[indices])
            order = argsort_hashes(keys)  # Sorted lookups stay in the CPU cache.
            keys, indices = keys[order], indices[order]
            for table in self._tables:
                positions = np.minimum(np.searchsorted(table.keys, keys), len(table.keys) - 1)
                counts[indices] += table.counts[positions] * (table.keys[positions] == keys)
        return counts


class TermCounter(GlobalTermFrequencies):
    """Counts every term that is looked up, for records that `tables` do not include yet."""

    def __init__(self, record_count: int, tables: Sequence[TermCounts] = ()) -> None:
        super().__init__(record_count, tables)
        self._new_tables: list[TermCounts] = []  # Not sorted yet.

    def sum_counts(self, label: str, hashes: Hashes, local_counts: Counts) -> Counts:
        mask = local_counts > 0
        self._new_tables.append(TermCounts(_compute_term_keys(label, hashes[mask]), local_counts[mask]))
        return super().sum_counts(label, hashes, local_counts) + local_counts

    def export_counts(self) -> TermCounts:
        """Return the counts of the new records alone."""
        table = _concatenate_tables(self._new_tables)
        return table[argsort_hashes(table.keys)]


def _concatenate_tables(tables: Sequence[TermCounts]) -> TermCounts:
    keys, counts = zip(*((table.keys, table.counts) for table in tables), strict=True)
    return TermCounts(np.concatenate(keys), np.concatenate(counts))


def _compute_term_keys(label: str, hashes: Hashes) -> Hashes:
    return hashes ^ np.uint64(zlib.crc32(label.encode()))
