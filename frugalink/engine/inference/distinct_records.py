"""Datasets without their exact duplicates, in an order that depends only on the values.

Blocking, term frequencies and training see only these, so neither the row order nor copies of a row affect them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from frugalink.engine.inference.exact_duplicates import ExactDuplicates, hash_records
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.hash_sorting import argsort_hashes
from frugalink.records.table import Indices, Pairs


@dataclass(frozen=True, eq=False)
class DistinctRecords:
    source: Datasets
    datasets: Datasets  # One record for each group of exact duplicates in `source`.
    duplicates: ExactDuplicates  # Of `source`.
    distinct_indices: Indices  # For each record of `source`, the index of its group in `datasets`.
    source_indices: Indices  # For each record of `datasets`, the first record of its group in `source`.

    @classmethod
    def from_datasets(
        cls, source: Datasets, fields: Sequence[Field], leading_sizes: tuple[int, int] = (0, 0)
    ) -> DistinctRecords:
        """Collapse `source`. The groups that begin in the first `leading_sizes` rows of each table come first."""
        duplicates, hashes = ExactDuplicates.from_datasets(source, fields), hash_records(source, fields)
        groups, table_indices = duplicates.representatives, source.table_indices
        is_trailing = groups - table_indices * source.right_offset >= np.take(leading_sizes, table_indices)
        sections = (2 * table_indices + is_trailing).astype(np.uint64)
        order = argsort_hashes(sections << np.uint64(62) | hashes >> np.uint64(2))
        # The records of a group may differ in case or punctuation. The one with the lowest hash supplies the values.
        first_positions = np.full(len(source), len(source))
        first_positions[groups[order[::-1]]] = np.arange(len(source))[::-1]
        selected = order[np.sort(first_positions[first_positions < len(source)])]
        distinct_indices = np.empty(len(source), np.int32)
        distinct_indices[groups[selected]] = np.arange(len(selected))
        rows = [selected[table_indices[selected] == k] - k * source.right_offset for k in range(len(source.tables))]
        datasets = Datasets.from_tables(
            table.select_rows(indices) for table, indices in zip(source.tables, rows, strict=True)
        )
        return cls(source, datasets, duplicates, distinct_indices[groups], groups[selected])

    def collapse_pairs(self, pairs: Pairs) -> Pairs:
        """Map `pairs` of `source` to pairs of `datasets`. Two exact duplicates map to a record and itself."""
        return _map_pairs(pairs, self.distinct_indices)

    def restore_pairs(self, pairs: Pairs) -> Pairs:
        """Map `pairs` of `datasets` to the first records of their groups in `source`."""
        return _map_pairs(pairs, self.source_indices)


def _map_pairs(pairs: Pairs, indices: Indices) -> Pairs:
    return Pairs.from_unordered(indices[pairs.left], indices[pairs.right])
