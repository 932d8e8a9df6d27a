"""The tasks that dask_backend.py runs on workers. A returned list has one chunk for each partition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frugalink.attributes.encoding import TermFrequencies, Terms
from frugalink.attributes.portable_inputs import InputColumn, UnweightedColumn
from frugalink.attributes.transform_cache import TransformCache
from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.matcher.abbreviation_index import AbbreviationIndex
from frugalink.engine.matcher.cascade import compute_size_offset
from frugalink.engine.matcher.comparison_vectors import PairComparator, load_inputs
from frugalink.engine.matcher.model import Matcher
from frugalink.engine.matcher.prefilter import FilteredPairs, Prefilter
from frugalink.engine.matcher.record_encoding import ComparisonSettings, encode_records
from frugalink.engine.matcher.term_counts import GlobalTermFrequencies, TermCounter, TermCounts
from frugalink.errors import InputError
from frugalink.parallel import split_range
from frugalink.records import blocking
from frugalink.records.block_index import BlockIndex, pack_blocks
from frugalink.records.block_partitioning import partition_blocks, partition_pairs
from frugalink.records.blocking import BlockingParameters, Entries, RecordTokens
from frugalink.records.dask_cluster import Bounds, register_sizes, split_rows
from frugalink.records.table import Indices, Pairs

type Indexes = Sequence[AbbreviationIndex]
type ShardChunks = list[list[Entries]]
type CompactPairs = tuple[Indices, Pairs]  # The result of `compact_pairs`.

register_sizes(Pairs, RecordTokens, Terms, TermCounts, GlobalTermFrequencies, UnweightedColumn)


@dataclass(frozen=True, eq=False)
class TaskContext:
    settings: ComparisonSettings
    parameters: BlockingParameters
    bounds: Bounds
    polars_version: str  # On the coordinator.

    @property
    def partition_count(self) -> int:
        return len(self.bounds) - 1

    @property
    def size_offset(self) -> float:
        return compute_size_offset(self.settings, self.parameters.record_count)

    def check_version(self) -> None:
        """Another version of polars may hash text differently, and so miss every match."""
        if pl.__version__ != self.polars_version:
            raise InputError(
                f"A worker has polars {pl.__version__} and this machine has {self.polars_version}. They must be equal."
            )

    def create_comparator(
        self,
        records: pl.DataFrame,
        indices: Indices,
        frequencies: TermFrequencies,
        indexes: Indexes,
        cache: TransformCache | None = None,
    ) -> PairComparator:
        self.check_version()
        return PairComparator(self.settings, records, indices, frequencies, indexes, cache)


def encode_partition(
    context: TaskContext, records: pl.DataFrame
) -> tuple[list[TermCounts], list[tuple[RecordTokens, Terms]], dict[str, InputColumn], TransformCache]:
    """Return the term counts by range of keys, the blocking tokens, the inputs of the prefilter, and the cache."""
    context.check_version()
    cache: TransformCache = {}
    counter = TermCounter(context.parameters.record_count)
    encoded = encode_records(context.settings, records, counter, cache=cache)
    chunks = counter.export_counts().split_keys(context.partition_count)
    return (
        chunks,
        list(zip(encoded.blocking_tokens, encoded.blocking_terms, strict=True)),
        encoded.export_inputs(),
        cache,
    )


def merge_term_counts(context: TaskContext, chunks: Sequence[TermCounts]) -> TermCounts:
    totals = TermCounts.from_sum(chunks)
    return totals[totals.counts > TermFrequencies(context.parameters.record_count).min_count]


def build_term_frequencies(context: TaskContext, chunks: Sequence[TermCounts]) -> TermFrequencies:
    return GlobalTermFrequencies(context.parameters.record_count, [TermCounts.from_sum(chunks)])


def build_abbreviation_index(context: TaskContext, chunks: list[pl.Series]) -> AbbreviationIndex:
    return AbbreviationIndex(pl.concat(chunks), context.parameters.right_offset)


def compute_blocking_keys(
    context: TaskContext, partition: int, token_sets: list[tuple[RecordTokens, Terms]], frequencies: TermFrequencies
) -> ShardChunks:
    """Each returned chunk holds a contiguous range of shards."""
    tokens = [replace(tokens, counts=frequencies.get_counts(terms)) for tokens, terms in token_sets]
    ranges, first_index = split_range(0, len(tokens[0].codes)), int(context.bounds[partition])
    entries = [blocking.compute_key_entries(tokens, rows, first_index, context.parameters) for rows in ranges]
    shards = [np.concatenate(chunks) for chunks in zip(*entries, strict=True)]
    return [[shards[k] for k in indices] for indices in np.array_split(np.arange(len(shards)), context.partition_count)]


def build_blocks(context: TaskContext, chunks: ShardChunks) -> list[list[Indices]]:
    packed = (pack_blocks(blocking.sort_shard(shard)) for shard in zip(*chunks, strict=True))
    shards = [partition_blocks(blocks, context.bounds, context.parameters) for blocks in packed]
    return [[shard[partition] for shard in shards] for partition in range(context.partition_count)]


def select_candidates(context: TaskContext, partition: int, chunks: list[list[Indices]]) -> list[Pairs]:
    rows = range(context.bounds[partition], context.bounds[partition + 1])
    index = BlockIndex([*chunk for chunk in chunks], rows, context.parameters)
    pair_sets = map(index.select_candidates, split_range(rows.start, rows.stop))
    left, right = zip(*((pairs.left, pairs.right) for pairs in pair_sets), strict=True)
    return partition_pairs(Pairs(np.concatenate(left), np.concatenate(right)), context.bounds)


def select_abbreviation_candidates(context: TaskContext, index: AbbreviationIndex) -> list[Pairs]:
    return partition_pairs(index.find_candidates(), context.bounds)


def select_pairs(pairs: Pairs, record_indices: Indices) -> Pairs:
    """Return the `pairs` that have one of `record_indices`."""
    return pairs[np.isin(pairs.left, record_indices) | np.isin(pairs.right, record_indices)]


def list_required_rows(context: TaskContext, pairs: CompactPairs) -> list[Indices]:
    return split_rows(pairs[0], context.bounds)


def filter_pairs(
    context: TaskContext,
    pairs: CompactPairs,
    inputs: pl.DataFrame,
    frequencies: TermFrequencies,
    indexes: Indexes,
    prefilter: Prefilter,
) -> FilteredPairs:
    context.check_version()
    indices, row_pairs = pairs
    comparator = load_inputs(context.settings, inputs, indices, frequencies, indexes)
    row_pairs, log_odds, undecided = prefilter.filter_pairs(comparator, row_pairs, context.size_offset)
    return Pairs(indices[row_pairs.left], indices[row_pairs.right]), log_odds, undecided


def keep_pairs(pairs: Pairs) -> FilteredPairs:
    return pairs, np.empty(len(pairs)), np.arange(len(pairs))


def select_undecided_pairs(filtered: FilteredPairs) -> Pairs:
    pairs, _, undecided = filtered
    return pairs[undecided]


def classify_pairs(
    context: TaskContext,
    pairs: CompactPairs,
    records: pl.DataFrame,
    frequencies: TermFrequencies,
    indexes: Indexes,
    matcher: Matcher,
    cache: TransformCache,
) -> Scores:
    comparator = context.create_comparator(records, pairs[0], frequencies, indexes, dict(cache))
    return matcher.cascade.classify_pairs(matcher.add_learned_attributes(comparator), pairs[1]) + context.size_offset


def merge_scores(filtered: FilteredPairs, classified_log_odds: Scores) -> tuple[Indices, Indices, Scores]:
    pairs, log_odds, undecided = filtered
    log_odds = log_odds.copy()  # A task must not change its inputs.
    log_odds[undecided] = classified_log_odds
    return pairs.left, pairs.right, log_odds


def compare_pairs(
    context: TaskContext,
    pairs: CompactPairs,
    records: pl.DataFrame,
    frequencies: TermFrequencies,
    indexes: Indexes,
    matcher: Matcher | None,
) -> Matrix:
    comparator = context.create_comparator(records, pairs[0], frequencies, indexes)
    return (matcher.add_learned_attributes(comparator) if matcher else comparator).compute_vectors(pairs[1])


def compare_with_themselves(
    context: TaskContext, pairs: CompactPairs, records: pl.DataFrame, frequencies: TermFrequencies, indexes: Indexes
) -> Matrix:
    return context.create_comparator(records, pairs[0], frequencies, indexes).compute_own_vectors(pairs[1].left)
