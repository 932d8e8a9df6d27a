"""Exact duplicates within a dataset.

As competing candidates they would split the probability of their match, and none of them would be linked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.encoding import EncodedColumn
from frugalink.attributes.normalization import normalize_organisation, normalize_words
from frugalink.engine.inference.belief_propagation import MAX_LOG_ODDS, Cardinality, get_constrained_sides
from frugalink.log_odds import Floats
from frugalink.parallel import map_parallel
from frugalink.records.datasets import Datasets, Side
from frugalink.records.fields import Field, join_values, sort_fields
from frugalink.records.hash_sorting import argsort_hashes
from frugalink.records.placeholders import remove_placeholders
from frugalink.records.table import Indices, Pairs, Table

FIELD_BATCH_SIZE = 2  # The number of fields that are processed in parallel.
NEAR_DUPLICATE_PENALTY = 4.0  # In log-odds. Evidence can still outweigh it.


@dataclass(frozen=True, eq=False)
class ExactDuplicates:
    """Groups of records of one table that are equal in every normalized field."""

    representatives: Indices  # For each record, the index of the first record of its group.

    @classmethod
    def from_datasets(cls, datasets: Datasets, fields: Sequence[Field]) -> Self:
        left, *right = (_find_representatives(table, fields, side) for side, table in datasets.iter_tables())
        return cls(
            np.append(left, right[0] + datasets.right_offset)
            if right
            else _separate_sparse_records(left, datasets.left, fields)
        )

    def __len__(self) -> int:
        """Return the number of records that duplicate an earlier record."""
        return len(self.representatives) - int(np.count_nonzero(np.bincount(self.representatives)))

    def exclude_pairs(self, pairs: Pairs) -> ExactDuplicates:
        """Give each record of `pairs` its own group, since a reviewer may distinguish two equal records."""
        representatives, record_indices = self.representatives.copy(), np.append(pairs.left, pairs.right)
        representatives[record_indices] = len(representatives) + record_indices
        return ExactDuplicates(representatives)

    def merge_pairs(self, pairs: Pairs, priority: Floats) -> tuple[Pairs, NDArray[np.intp], NDArray[np.intp]]:
        """Map `pairs` to pairs of groups.

        Returns:
            The distinct merged pairs; for each of them, the index of its pair with the highest `priority`; and for
            each of `pairs`, the index of its merged pair.
        """
        keys = Pairs(self.representatives[pairs.left], self.representatives[pairs.right]).keys
        order = np.argsort(keys, kind="stable")  # Fast, because few keys are out of order.
        keys, is_first = keys[order], np.ones(len(keys), np.bool_)
        is_first[1:] = keys[1:] != keys[:-1]
        shared = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
        order[shared] = order[shared[np.lexsort((-priority[order[shared]], keys[shared]))]]
        merged_indices = np.empty(len(keys), np.intp)
        merged_indices[order] = np.cumsum(is_first) - 1
        return Pairs.from_keys(keys[is_first]), order[is_first], merged_indices

    def is_consistent_with(self, matches: Pairs) -> bool:
        """Return whether all records of each group have the same `matches`."""
        groups = self.representatives
        for records, matched_groups in ((matches.left, groups[matches.right]), (matches.right, groups[matches.left])):
            linked_groups = Pairs.from_keys(np.unique(Pairs(groups[records], matched_groups).keys)).left
            if np.bincount(groups)[linked_groups].sum() > len(np.unique(Pairs(records, matched_groups).keys)):
                return False
        return True


def hash_records(datasets: Datasets, fields: Sequence[Field]) -> NDArray[np.uint64]:
    """Return a hash for each record. Records whose raw values are identical in every field have equal hashes."""
    return np.concatenate(
        [_map_fields(_hash_values, table, sort_fields(fields), side) for side, table in datasets.iter_tables()]
    )


def penalize_near_duplicates(
    pairs: Pairs, log_odds: Floats, is_identical: NDArray[np.bool_], cardinality: Cardinality
) -> Floats:
    """Return `log_odds`, lowered for the pairs that compete with a pair of identical records.

    A classifier scores a near duplicate as highly as an exact one, so the two would split the probability.
    """
    is_preferred = is_identical & (log_odds > -np.inf)
    is_competing = np.zeros(len(pairs), np.bool_)
    for records, is_constrained in zip((pairs.left, pairs.right), get_constrained_sides(cardinality), strict=True):
        if is_constrained:
            is_competing |= np.isin(records, records[is_preferred], kind="table")
    is_penalized = is_competing & ~is_identical & np.isfinite(log_odds)
    return np.where(is_penalized, np.minimum(log_odds, MAX_LOG_ODDS / 2) - NEAR_DUPLICATE_PENALTY, log_odds)


def _map_fields(
    function: Callable[..., NDArray[Any]],
    table: Table,
    fields: Sequence[Field],
    side: Side,
    rows: Indices | None = None,
) -> NDArray[Any]:
    """Return `function(fields, side, columns)`, which is computed on the workers if `table` is partitioned."""
    return table.map_columns(partial(function, fields, side), [*field.get_columns(side) for field in fields], rows)


def _join_columns(columns: pl.DataFrame, field: Field, side: Side) -> pl.Series:
    return join_values([remove_placeholders(columns[name], field.placeholders) for name in field.get_columns(side)])


def _hash_values(fields: Sequence[Field], side: Side, columns: pl.DataFrame) -> NDArray[np.uint64]:
    def hash_field(seed: int) -> NDArray[np.uint64]:
        return _join_columns(columns, fields[seed], side).fill_null("").hash(seed).to_numpy()

    hashes = np.zeros(len(columns), np.uint64)
    for seeds in batched(range(len(fields)), FIELD_BATCH_SIZE, strict=False):
        hashes += sum(map_parallel(hash_field, seeds))
    return hashes


def _hash_normalized_values(
    first_seed: int, fields: Sequence[Field], side: Side, columns: pl.DataFrame
) -> NDArray[np.uint64]:
    """Return the sum of each record's hashes, to which a missing value adds 0."""

    def hash_field(index: int) -> NDArray[np.uint64]:
        normalize = normalize_organisation if fields[index].kind == "organisation" else normalize_words
        column = EncodedColumn.from_series(_join_columns(columns, fields[index], side))
        normalized = column.transform_distinct_values(normalize).fill_null("")
        return (normalized.hash(first_seed + index).to_numpy() * (normalized != "").to_numpy()).take(column.codes)

    return sum(map_parallel(hash_field, range(len(fields))), np.zeros(len(columns), np.uint64))


def _count_values(fields: Sequence[Field], side: Side, columns: pl.DataFrame) -> NDArray[np.int16]:
    has_values = [_join_columns(columns, field, side).is_not_null().to_numpy() for field in fields]
    return np.asarray(np.sum(has_values, axis=0, dtype=np.int16))


def _separate_sparse_records(representatives: Indices, table: Table, fields: Sequence[Field]) -> Indices:
    """Equal records with under half the usual number of values, such as only a first name, may be two entities."""
    indices = np.arange(len(table), dtype=np.int32)
    if (is_first := representatives == indices).all():
        return representatives
    value_counts = _map_fields(_count_values, table, fields, "left")
    return np.where(2 * value_counts < np.median(value_counts[is_first]), indices, representatives)


def _find_representatives(table: Table, fields: Sequence[Field], side: Side) -> Indices:
    """Return, for each row of `table`, the first row that is equal to it. Empty rows are never duplicates."""
    rows = representatives = np.arange(len(table), dtype=np.int32)
    hashes = np.zeros(len(table), np.uint64)
    # Each batch of fields filters the rows that the next one must normalize.
    for start in range(0, len(fields), FIELD_BATCH_SIZE):
        batch = fields[start : start + FIELD_BATCH_SIZE]
        hashes += _map_fields(partial(_hash_normalized_values, start), table, batch, side, rows if start else None)
        order = argsort_hashes(hashes)
        equals_next = np.diff(hashes[order]) == 0
        is_repeated = np.zeros(len(rows), np.bool_)
        is_repeated[order[:-1][equals_next]] = is_repeated[order[1:][equals_next]] = True
        rows, hashes = rows[is_repeated], hashes[is_repeated]
    rows = rows[hashes > 0]
    _, first_positions, groups = np.unique(hashes[hashes > 0], return_index=True, return_inverse=True)
    representatives[rows] = rows[first_positions[groups]]
    return representatives
