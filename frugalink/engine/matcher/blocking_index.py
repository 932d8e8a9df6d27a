"""The blocking keys and term frequencies of a job's records, which let added records be scored without the others.

Only the added records and their candidates are encoded. Their log-odds equal those of a full run on all records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.name_similarity import NameSimilarity
from frugalink.classifiers.base import Scores
from frugalink.engine.matcher.abbreviation_index import AbbreviationIndex, get_abbreviation_labels
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.index_segment import (
    IndexSegment,
    compute_abbreviation_entries,
    compute_shards,
    merge_segments,
)
from frugalink.engine.matcher.local_backend import ScoreCache
from frugalink.engine.matcher.model import Matcher
from frugalink.engine.matcher.record_encoding import encode_records, select_field_columns
from frugalink.engine.matcher.term_counts import GlobalTermFrequencies, TermCounter
from frugalink.records.abbreviation_blocking import find_abbreviation_candidates
from frugalink.records.block_lookup import expand_ranges, list_block_members, select_indexed_candidates
from frugalink.records.block_partitioning import compact_pairs
from frugalink.records.blocking import LARGE_RECORD_COUNT, BlockingParameters, RecordTokens, merge_pairs
from frugalink.records.datasets import SIDES, Datasets
from frugalink.records.schema_matching import match_by_name
from frugalink.records.table import Indices, Pairs, Table

# More than in a full run, where a pair is also a candidate if its other record selects it. In a large index, encoding
# the candidates takes most of the time, and further ones are rarely matches.
MAX_QUERY_CANDIDATES, MAX_LARGE_QUERY_CANDIDATES = 30, 20
MAX_SCANNED_NAME_COUNT = 3000  # In a larger table, abbreviations are searched for only among similar initials.
MAX_ABBREVIATION_BLOCK_SIZE = 200
MIN_NAME_SAMPLE_SIZE = 50


@dataclass(frozen=True, eq=False)
class BlockingIndex:
    """An immutable index of `datasets`. `matcher` is bound to them."""

    matcher: Matcher
    datasets: Datasets
    initial_record_count: int  # Fixes the number of shards and the kinds of blocking keys.
    segments: tuple[IndexSegment, ...] = ()

    @classmethod
    def from_datasets(cls, matcher: Matcher, datasets: Datasets, representatives: Indices | None = None) -> Self:
        """Index `datasets`. A record whose entry in `representatives` is another record is a copy of that one."""
        index = cls(matcher, datasets, len(datasets))
        for table_index, table in reversed(list(enumerate(datasets.tables))):
            offset = table_index * datasets.right_offset
            groups = None if representatives is None else representatives[offset : offset + len(table)] - offset
            index = index._add_segment(table_index, 0, groups)[0]
        return index

    @property
    def record_count(self) -> int:
        """The number of records, without copies."""
        return sum(segment.record_count for segment in self.segments)

    def align_table(self, table: Table, table_index: int) -> Table:
        """Return `table` with the columns of an indexed table, by name in any letter case. Absent ones are null."""
        indexed = self.datasets.tables[table_index]
        names = dict(match_by_name(indexed.column_names, table.column_names))
        nulls = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        columns = [
            (table.columns[names[name]] if name in names else nulls).alias(name) for name in indexed.column_names
        ]
        return Table(table.source, table.ids, pl.DataFrame(columns), indexed.id_column)

    def append_records(
        self, table: Table, table_index: int, representatives: Indices | None = None
    ) -> tuple[Self, ScoreCache]:
        """Append `table` to `datasets.tables[table_index]`.

        Args:
            table: The new records, with the same columns.
            table_index: 0 for the left table, 1 for the right.
            representatives: For each row of `table`, the first row of `table` that is an exact duplicate of it.

        Returns:
            The extended index, and the scores of the new records' candidate pairs only.
        """
        tables = list(self.datasets.tables)
        old = tables[table_index]
        ids, columns = pl.concat([old.ids, table.ids]), pl.concat([old.columns, table.columns])
        tables[table_index] = Table(old.source, ids, columns, old.id_column)
        datasets = Datasets.from_tables(tables)
        index, rows, tokens = replace(self, datasets=datasets)._add_segment(table_index, len(old), representatives)
        pairs, log_odds = index._score_pairs(index._find_candidates(table_index, rows, tokens))
        return index, ScoreCache.from_scores(datasets, pairs, log_odds)

    def list_copies(self, record_indices: Indices) -> Indices:
        """Return the exact duplicates of the sorted `record_indices` that are not indexed themselves."""
        chunks, table_rows = [], self.datasets.split_indices(record_indices)
        for segment in self.segments:
            rows = table_rows[segment.table_index].astype(np.int64)
            starts, ends = (np.searchsorted(segment.copies, keys << 32) for keys in (rows, rows + 1))
            copies = segment.copies[expand_ranges(starts, ends - starts)].astype(np.int32)
            chunks.append(copies + np.int32(segment.table_index * self.datasets.right_offset))
        return np.concatenate(chunks)

    def merge_appended_segments(self) -> Self:
        """Return an equivalent index with at most two segments for each table: the initial one and the rest."""
        table_count = len(self.datasets.tables)
        groups = ([s for s in self.segments[table_count:] if s.table_index == k] for k in range(table_count))
        return replace(self, segments=(*self.segments[:table_count], *(merge_segments(g) for g in groups if g)))

    @property
    def _key_parameters(self) -> BlockingParameters:
        return BlockingParameters(self.initial_record_count, None)

    def _add_segment(
        self, table_index: int, first_row: int, representatives: Indices | None
    ) -> tuple[Self, Indices, list[RecordTokens]]:
        """Index a table from `first_row` on. Also return the indexed rows and their tokens."""
        rows = np.arange(first_row, len(self.datasets.tables[table_index]), dtype=np.int32)
        groups = rows if representatives is None else representatives + np.int32(first_row)
        copies, rows = np.sort(Pairs(groups, rows)[groups != rows].keys), rows[groups == rows]
        records = self._select_records(table_index, rows)
        counter = TermCounter(self.record_count + len(rows), [segment.term_counts for segment in self.segments])
        tokens = encode_records(self.matcher.settings, records, counter).blocking_tokens
        columns = [records[label] for label in get_abbreviation_labels(self.matcher.fields)]
        for column in columns:
            _count_substrings(NameSimilarity(column.to_list(), []), column.name, counter, (table_index,))
        shards = compute_shards(tokens, rows, self._key_parameters, is_query=False)
        abbreviations = compute_abbreviation_entries(columns, rows, is_query=False)
        segment = IndexSegment(table_index, len(rows), counter.export_counts(), shards, abbreviations, copies)
        return replace(self, segments=(*self.segments, segment)), rows, tokens

    def _select_records(self, table_index: int, rows: Indices, labels: Sequence[str] = ()) -> pl.DataFrame:
        """Return the canonical values of the fields with these `labels`, or of all, in the ascending `rows`."""
        fields = [field for field in self.matcher.fields if not labels or field.label in labels]
        table, side = self.datasets.tables[table_index], SIDES[table_index]
        columns = table.select_columns(list({*field.get_columns(side) for field in fields}))
        return select_field_columns(fields, columns if len(rows) == len(table) else columns[rows], side)

    def _find_candidates(self, table_index: int, rows: Indices, tokens: list[RecordTokens]) -> Pairs:
        """Return the candidate pairs of `rows`, the indexed rows of the last segment, sorted by key."""
        datasets, other_index = self.datasets, len(self.datasets.tables) - 1 - table_index
        if not len(rows):
            return Pairs(rows, rows)
        segments = [segment for segment in self.segments if segment.table_index == other_index]
        parameters = replace(BlockingParameters.from_datasets(datasets), record_count=self.record_count)
        queries = compute_shards(tokens, rows, self._key_parameters, is_query=True)
        shards, row_range = [segment.shards for segment in segments], range(rows[0], rows[-1] + 1)
        limit = MAX_LARGE_QUERY_CANDIDATES if self.record_count > LARGE_RECORD_COUNT else MAX_QUERY_CANDIDATES
        row_pairs = [select_indexed_candidates(queries, shards, row_range, parameters, limit)]
        row_pairs += self._find_abbreviations(table_index, rows, segments)
        query_rows, other_rows = np.concatenate(row_pairs, axis=1)
        offsets = np.array([table_index, other_index], np.int32) * np.int32(datasets.right_offset)
        left, right = query_rows + offsets[0], other_rows + offsets[1]
        return merge_pairs([Pairs.from_unordered(left, right)[left != right]])

    def _find_abbreviations(
        self, table_index: int, rows: Indices, segments: Sequence[IndexSegment]
    ) -> list[tuple[Indices, Indices]]:
        """Return, for each field, the pairs of `rows` and rows of `segments` that may be abbreviations."""
        if not (labels := get_abbreviation_labels(self.matcher.fields)):
            return []
        records, other_index = self._select_records(table_index, rows, labels), segments[0].table_index
        if (row_count := len(self.datasets.tables[other_index])) <= MAX_SCANNED_NAME_COUNT:
            other_rows = np.arange(row_count, dtype=np.int32)
        else:
            keys = compute_abbreviation_entries([records[label] for label in labels], rows, is_query=True)
            members = [list_block_members(keys, s.abbreviations, MAX_ABBREVIATION_BLOCK_SIZE) for s in segments]
            other_rows = np.unique(np.concatenate(members))
            other_rows = np.union1d(other_rows, _sample_rows(row_count, 2 * len(other_rows)))
        other_rows = np.setdiff1d(other_rows, np.concatenate([s.copies for s in segments]).astype(np.int32))
        others = self._select_records(other_index, other_rows, labels)
        # Whether a name counts as a short form depends on the rest of its column, so both sides include a sample.
        sample_rows = _sample_rows(len(self.datasets.tables[table_index]))
        records = pl.concat([records, self._select_records(table_index, sample_rows, labels)])
        row_pairs = []
        for label in labels:
            pairs = find_abbreviation_candidates([*records[label], *others[label]], len(records))
            pairs = pairs[pairs.left < len(rows)]
            row_pairs.append((rows[pairs.left], other_rows[pairs.right - len(records)]))
        return row_pairs

    def _score_pairs(self, pairs: Pairs) -> tuple[Pairs, Scores]:
        """Return the `pairs` that pass the prefilter and their log-odds, encoding only their records."""
        if not len(pairs):
            return pairs, np.empty(0)
        indices, row_pairs = compact_pairs(pairs)
        table_rows = self.datasets.split_indices(indices)
        records = pl.concat(self._select_records(table_index, rows) for table_index, rows in enumerate(table_rows))
        frequencies = GlobalTermFrequencies(self.record_count, [segment.term_counts for segment in self.segments])
        is_deduplication = self.datasets.is_deduplication
        table_indices = (0, 0) if is_deduplication else (0, 1)
        table_sizes = [sum(s.record_count for s in self.segments if s.table_index == k) for k in table_indices]
        abbreviation_indexes = []
        for label in get_abbreviation_labels(self.matcher.fields):
            index = AbbreviationIndex(records[label], None if is_deduplication else len(table_rows[0]))
            counts = _count_substrings(index.similarity, label, frequencies, table_indices)
            for substrings, substring_counts in zip(index.similarity.substring_indexes, counts, strict=True):
                substrings.set_frequencies(substring_counts, table_sizes)
            abbreviation_indexes.append(index)
        local_indices = np.arange(len(indices), dtype=np.int32)
        comparator = PairComparator(self.matcher.settings, records, local_indices, frequencies, abbreviation_indexes)
        comparator = self.matcher.add_learned_attributes(comparator)
        row_pairs, log_odds = self.matcher.cascade.score_pairs(comparator, row_pairs, self.record_count)
        return Pairs(indices[row_pairs.left], indices[row_pairs.right]), log_odds


def _sample_rows(row_count: int, sample_size: int = 0) -> Indices:
    return np.arange(0, row_count, row_count // max(sample_size, MIN_NAME_SAMPLE_SIZE) + 1, dtype=np.int32)


def _count_substrings(
    similarity: NameSimilarity, label: str, frequencies: GlobalTermFrequencies, table_indices: Sequence[int]
) -> list[NDArray[np.int64]]:
    """Return, for each substring index of `similarity`, the counts of its substrings in each of `table_indices`."""
    results = []
    for number, index in enumerate(similarity.substring_indexes):
        hashes, local_counts = pl.Series(index.substrings, dtype=pl.String).hash().to_numpy(), index.counts.sum(axis=0)
        labels = (f"{label}: substrings {number} in table {table_index}" for table_index in table_indices)
        results.append(np.array([frequencies.sum_counts(name, hashes, local_counts) for name in labels]))
    return results
