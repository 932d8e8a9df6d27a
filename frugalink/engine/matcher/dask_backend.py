"""Blocking, comparison and scoring on a Dask cluster, with the functions that the local backend uses.

Each task works on one partition of the records, which is encoded once. Shuffles give it what it needs from the others:
the term frequencies, the blocks that contain its records, the inputs of the prefilter for its candidate pairs, and
text only for the pairs that the prefilter leaves undecided. Every task can be recomputed from its inputs, so a lost
worker costs only time.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.classifiers.base import Matrix, Scores
from frugalink.engine.matcher import dask_tasks as tasks
from frugalink.engine.matcher.abbreviation_index import get_abbreviation_labels
from frugalink.engine.matcher.comparison_vectors import PairComparator
from frugalink.engine.matcher.model import Matcher
from frugalink.engine.matcher.record_encoding import ComparisonSettings, select_field_columns, weigh_inputs
from frugalink.errors import InputError
from frugalink.records.block_partitioning import compact_pairs
from frugalink.records.blocking import BlockingParameters, merge_pairs
from frugalink.records.dask_cluster import Task, connect_cluster, create_task, embed_value, fetch_rows, shuffle_chunks
from frugalink.records.dask_table import PartitionedTable, compute_bounds
from frugalink.records.datasets import Datasets, Side
from frugalink.records.table import Indices, Pairs, Table

MAX_INDEX_COUNT = 2_000_000_000  # Records and pairs have 31-bit indices.
MAX_TASK_PAIR_COUNT = 300_000  # For pairs that the coordinator sends.


class DaskCandidateSet:
    """Like `CandidateSet`, but the records and the candidate pairs stay on the workers."""

    def __init__(self, settings: ComparisonSettings, datasets: Datasets, scheduler_address: str) -> None:
        if len(datasets) > MAX_INDEX_COUNT:
            raise InputError(f"There are {len(datasets):,} records, and the limit is {MAX_INDEX_COUNT:,}.")
        self.datasets, self._settings, self._cluster = datasets, settings, connect_cluster(scheduler_address)
        partitions = [*self._split_table(table, side) for side, table in datasets.iter_tables()]
        records, bounds = [task for task, _ in partitions], np.cumsum([0, *(size for _, size in partitions)])
        parameters = BlockingParameters.from_datasets(datasets)
        self._context = embed_value(tasks.TaskContext(settings, parameters, bounds, pl.__version__))
        self._partition_count = len(partitions)
        results = self._cluster.persist_tasks(records, *self._build_graph(records))
        self._records, self._statistics, self._caches, self._prefilter_inputs, self._pair_sets = results

    @cached_property
    def comparator(self) -> PairComparator:
        """A comparator of no records, which describes the attributes."""
        return PairComparator.from_settings(self._settings)

    @cached_property
    def pair_count(self) -> int:
        return sum(self._cluster.run_tasks([create_task(len, pairs) for pairs in self._pair_sets]))

    def select_pairs(self, is_selected: NDArray[np.bool_]) -> Pairs:
        indices = embed_value(np.flatnonzero(is_selected).astype(np.int32))
        return merge_pairs(
            self._cluster.run_tasks([create_task(tasks.select_pairs, pairs, indices) for pairs in self._pair_sets])
        )

    def compute_vectors(self, pairs: Pairs, matcher: Matcher | None = None) -> Matrix:
        """Return the comparison vectors of `pairs`, with the learned attributes of `matcher`."""
        starts = range(0, max(len(pairs), 1), MAX_TASK_PAIR_COUNT)
        pair_sets = [embed_value(pairs[start : start + MAX_TASK_PAIR_COUNT]) for start in starts]
        outputs = self._map_pairs(tasks.compare_pairs, pair_sets, self._records, repeat(embed_value(matcher)))
        return np.concatenate(self._cluster.run_tasks(outputs))

    def compute_own_vectors(self, records: Indices) -> Matrix:
        outputs = self._map_pairs(tasks.compare_with_themselves, [embed_value(Pairs(records, records))], self._records)
        return self._cluster.run_tasks(outputs)[0]

    def create_backend(self, matcher: Matcher, scores: tuple[Pairs, Scores] | None = None) -> DaskBackend:
        return DaskBackend(matcher, self, scores)

    def score_pairs(self, matcher: Matcher) -> tuple[Pairs, Scores]:
        """Return the candidates that the prefilter of `matcher` does not reject, and their log-odds."""
        if prefilter := matcher.cascade.get_prefilter(len(self.datasets)):
            filtered = self._map_pairs(
                tasks.filter_pairs, self._pair_sets, self._prefilter_inputs, repeat(embed_value(prefilter))
            )
        else:
            filtered = [create_task(tasks.keep_pairs, pairs) for pairs in self._pair_sets]
        undecided = [create_task(tasks.select_undecided_pairs, result) for result in filtered]
        classified = self._map_pairs(
            tasks.classify_pairs, undecided, self._records, repeat(embed_value(matcher)), self._caches
        )
        outputs = [create_task(tasks.merge_scores, *results) for results in zip(filtered, classified, strict=True)]
        left, right, log_odds = zip(*self._cluster.run_tasks(outputs), strict=True)
        if (count := sum(map(len, left))) > MAX_INDEX_COUNT:
            raise InputError(f"{count:,} pairs may match, and the limit is {MAX_INDEX_COUNT:,}. Split the records.")
        return Pairs(np.concatenate(left), np.concatenate(right)), np.concatenate(log_odds)

    def _split_table(self, table: Table, side: Side) -> list[tuple[Task, int]]:
        """Return the field columns of each partition of `table`, with its row count."""
        fields = self._settings.fields
        if isinstance(table, PartitionedTable):
            bounds, field_list = table.bounds, embed_value(fields)
            frames = [create_task(select_field_columns, field_list, columns, side) for columns in table.partitions]
        else:
            bounds, records = (
                compute_bounds(len(table), self._cluster),
                select_field_columns(fields, table.columns, side),
            )
            frames = [embed_value(records[start:end]) for start, end in pairwise(bounds.tolist())]
        return list(zip(frames, np.diff(bounds).tolist(), strict=True))

    def _build_graph(self, records: Sequence[Task]) -> tuple[list[Task], ...]:
        """Return the global statistics, and each partition's transform cache, prefilter inputs and candidate pairs."""
        encoded = [self._create_task(tasks.encode_partition, partition) for partition in records]
        counts, tokens, inputs, caches = shuffle_chunks(encoded, 4)
        totals = [self._create_task(tasks.merge_term_counts, chunks) for chunks in self._shuffle_chunks(counts)]
        frequencies = self._create_task(tasks.build_term_frequencies, totals)
        indexes = [
            self._create_task(tasks.build_abbreviation_index, [partition[label] for partition in records])
            for label in get_abbreviation_labels(self._settings.fields)
        ]
        entries = [self._create_task(tasks.compute_blocking_keys, *item, frequencies) for item in enumerate(tokens)]
        blocks = [self._create_task(tasks.build_blocks, chunks) for chunks in self._shuffle_chunks(entries)]
        pairs = [self._create_task(tasks.select_candidates, *item) for item in enumerate(self._shuffle_chunks(blocks))]
        pairs += [self._create_task(tasks.select_abbreviation_candidates, index) for index in indexes]
        return (
            [frequencies, *indexes],
            caches,
            [create_task(weigh_inputs, embed_value(self._settings), columns, frequencies) for columns in inputs],
            [create_task(merge_pairs, chunks) for chunks in self._shuffle_chunks(pairs)],
        )

    def _create_task(self, function: Callable[..., Any], *arguments: Any) -> Task:
        return create_task(function, self._context, *arguments)

    def _shuffle_chunks(self, outputs: Sequence[Task]) -> list[list[Task]]:
        return shuffle_chunks(outputs, self._partition_count)

    def _map_pairs(
        self,
        function: Callable[..., Any],
        pair_sets: Sequence[Task],
        partitions: Sequence[Task],
        *arguments: Iterable[Task],
    ) -> list[Task]:
        """Call `function` on each of `pair_sets`, with the rows of `partitions` that it refers to.

        Each of `arguments` supplies one further argument for each call.
        """
        compacted = [create_task(compact_pairs, pairs) for pairs in pair_sets]
        frames = fetch_rows(partitions, [self._create_task(tasks.list_required_rows, pairs) for pairs in compacted])
        frequencies, *indexes = self._statistics
        return [
            self._create_task(function, pairs, frame, frequencies, indexes, *extra_arguments)
            for pairs, frame, *extra_arguments in zip(compacted, frames, *arguments, strict=False)
        ]


@dataclass(frozen=True, eq=False)
class DaskBackend:
    matcher: Matcher
    candidates: DaskCandidateSet
    training_scores: tuple[Pairs, Scores] | None = None  # The result of `score_candidates`, if training has it.

    def score_candidates(self) -> tuple[Pairs, Scores]:
        return self.training_scores or self.candidates.score_pairs(self.matcher)

    def compute_vectors(self, pairs: Pairs) -> Matrix:
        return self.candidates.compute_vectors(pairs, self.matcher)
