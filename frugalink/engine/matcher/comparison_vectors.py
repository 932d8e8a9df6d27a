"""Encoded records: blocking on their tokens, and the comparison vector of any pair."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from frugalink.attributes.comparators import Comparator
from frugalink.attributes.encoding import TermFrequencies
from frugalink.attributes.equality_table import EqualityTable, WeightedEquality
from frugalink.attributes.names import ABBREVIATION
from frugalink.attributes.token_omission import OmissionWeights, create_omission_comparator
from frugalink.attributes.transform_cache import TransformCache
from frugalink.classifiers.base import Categories, Matrix
from frugalink.engine.matcher.abbreviation_index import AbbreviationIndex, get_abbreviation_labels
from frugalink.engine.matcher.record_encoding import ComparisonSettings, encode_records, select_field_columns
from frugalink.errors import InputError
from frugalink.parallel import map_chunks, map_parallel, split_range
from frugalink.records import blocking
from frugalink.records.block_index import BlockIndex, pack_blocks
from frugalink.records.blocking import BlockingParameters
from frugalink.records.datasets import Datasets
from frugalink.records.table import Indices, Pairs

MAX_LOCAL_RECORD_COUNT = 20_000_000


class ComparatorSet:
    """The comparison vectors that `comparators` give."""

    def __init__(self, comparators: list[Comparator]) -> None:
        self.comparators = comparators
        self._equalities = EqualityTable([c.compute for c in comparators if isinstance(c.compute, WeightedEquality)])

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return get_attribute_names(self.comparators)

    @property
    def low_cost_comparators(self) -> list[Comparator]:
        return [comparator for comparator in self.comparators if comparator.is_low_cost]

    @property
    def categories(self) -> Categories:
        by_name = {**comparator.categories for comparator in self.comparators}
        return {self.attribute_names.index(name): codes for name, codes in by_name.items()}

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        """Return one row for each pair and one column for each attribute."""
        return map_chunks(lambda rows: self.compute_chunk(pairs[rows]), len(pairs))

    def compute_chunk(self, pairs: Pairs, is_low_cost: bool = False) -> Matrix:
        """Like `compute_vectors`, but on this thread, for few enough `pairs` to stay in the CPU cache.

        If `is_low_cost`, only the low-cost attributes are computed. Every equality test is one of those.
        """
        comparators = self.low_cost_comparators if is_low_cost else self.comparators
        columns = np.empty((len(get_attribute_names(comparators)), len(pairs)), np.float32)
        equality_indices, index = [], 0
        for comparator in comparators:
            if isinstance(comparator.compute, WeightedEquality):
                equality_indices.append(index)
            else:
                columns[index : index + len(comparator.names)] = comparator.compute(pairs.left, pairs.right)
            index += len(comparator.names)
        self._equalities.write_rows(pairs.left, pairs.right, columns, equality_indices)
        return columns.T


class PairComparator(ComparatorSet):
    """Compares rows of `records`, which may be a subset of the datasets: row `k` is record `record_indices[k]`.

    `term_frequencies` and `abbreviation_indexes` cover the whole datasets.
    """

    def __init__(
        self,
        settings: ComparisonSettings,
        records: pl.DataFrame,
        record_indices: Indices,
        term_frequencies: TermFrequencies,
        abbreviation_indexes: Iterable[AbbreviationIndex],
        cache: TransformCache | None = None,
    ) -> None:
        encoded = encode_records(settings, records, term_frequencies, prepares_comparisons=True, cache=cache)
        self.settings, self.record_count, self._abbreviation_indexes = settings, len(records), [*abbreviation_indexes]
        self.blocking_tokens, self.titles = encoded.blocking_tokens, encoded.titles
        super().__init__(
            encoded.comparators + [item.create_comparator(record_indices) for item in self._abbreviation_indexes]
        )

    @classmethod
    def from_settings(cls, settings: ComparisonSettings) -> PairComparator:
        """Return a comparator of no records."""
        return cls._from_records(settings, _create_empty_records(settings), None if settings.is_symmetric else 0)

    @classmethod
    def from_datasets(cls, settings: ComparisonSettings, datasets: Datasets) -> PairComparator:
        if (record_count := len(datasets)) > MAX_LOCAL_RECORD_COUNT:
            raise InputError(
                f"There are {record_count:,} records, and the limit on one machine is {MAX_LOCAL_RECORD_COUNT:,}. "
                "Run the job on a Dask cluster, with --scheduler."
            )
        fields, right_offset = settings.fields, BlockingParameters.from_datasets(datasets).right_offset
        records = pl.concat(select_field_columns(fields, table.columns, side) for side, table in datasets.iter_tables())
        return cls._from_records(settings, records, right_offset)

    @classmethod
    def _from_records(
        cls, settings: ComparisonSettings, records: pl.DataFrame, right_offset: int | None
    ) -> PairComparator:
        labels, record_indices = get_abbreviation_labels(settings.fields), np.arange(len(records), dtype=np.int32)
        with ThreadPoolExecutor(1) as executor:  # The indexes are built while the fields are encoded.
            indexes = executor.map(lambda label: AbbreviationIndex(records[label], right_offset), labels)
            return cls(settings, records, record_indices, TermFrequencies(len(records)), indexes)

    def with_omission_weights(
        self, weights: Mapping[str, Sequence[OmissionWeights]], folds: Indices | None = None
    ) -> PairComparator:
        """Return a copy with token omission attributes. Row `k` of a field uses `weights[label][folds[k]]`."""
        folds = np.zeros(self.record_count, np.int32) if folds is None else folds
        extended = copy(self)
        extended.comparators = self.comparators + [
            create_omission_comparator(label, titles, weights[label], folds, self.settings.is_symmetric)
            for label, titles in self.titles.items()
            if label in weights
        ]
        return extended

    def find_candidates(self, parameters: BlockingParameters, query_ranges: Sequence[range] = ()) -> Pairs:
        """Run blocking for the rows in `query_ranges`, or by default for all. The result is sorted by key."""
        all_ranges = split_range(0, self.record_count)
        entries = map_parallel(
            lambda rows: blocking.compute_key_entries(self.blocking_tokens, rows, 0, parameters), all_ranges
        )
        shards = map_parallel(lambda chunks: pack_blocks(blocking.sort_shard(chunks)), list(zip(*entries, strict=True)))
        del entries  # Each intermediate result is about as large as the tables.
        block_index = BlockIndex(shards, range(self.record_count), parameters)
        del shards
        pair_sets = map_parallel(block_index.select_candidates, query_ranges or all_ranges)
        del block_index
        return blocking.merge_pairs(pair_sets + [index.find_candidates() for index in self._abbreviation_indexes])

    def compute_own_vectors(self, rows: Indices) -> Matrix:
        """Compare `rows` with themselves. Abbreviation attributes, which need a left and a right record, are NaN."""
        columns = [
            np.full((len(part.names), len(rows)), np.nan, np.float32)
            if part.names[0].endswith(ABBREVIATION)
            else part.compute(rows, rows)
            for part in self.comparators
        ]
        return np.concatenate(columns).T


def load_inputs(
    settings: ComparisonSettings,
    inputs: pl.DataFrame,
    record_indices: Indices,
    term_frequencies: TermFrequencies,
    abbreviation_indexes: Sequence[AbbreviationIndex],
) -> ComparatorSet:
    """Return the low-cost comparators of `inputs`, which are rows of the results of `weigh_inputs`."""
    comparators = encode_records(settings, _create_empty_records(settings), term_frequencies, True).comparators
    loaded = [
        replace(item, compute=portable.load_columns(*inputs.select(pl.selectors.starts_with(f"{number}."))))
        for number, (item, portable) in enumerate((item, item.inputs) for item in comparators if item.inputs)
    ]
    return ComparatorSet(loaded + [index.create_comparator(record_indices) for index in abbreviation_indexes])


def _create_empty_records(settings: ComparisonSettings) -> pl.DataFrame:
    return pl.DataFrame(schema={field.label: pl.String for field in settings.fields})


def get_attribute_names(comparators: Sequence[Comparator]) -> tuple[str, ...]:
    return tuple(*comparator.names for comparator in comparators)
