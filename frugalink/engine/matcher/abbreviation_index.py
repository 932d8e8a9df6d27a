"""Fields whose values may be abbreviations. Their attributes and their blocking read the whole column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from frugalink.attributes.comparators import Comparator, Float32s
from frugalink.attributes.name_similarity import NameSimilarity
from frugalink.parallel import map_parallel
from frugalink.records.abbreviation_blocking import find_abbreviation_candidates
from frugalink.records.fields import Field, sort_fields
from frugalink.records.table import Indices, Pairs


def get_abbreviation_labels(fields: Sequence[Field]) -> list[str]:
    return [field.label for field in sort_fields(fields) if field.kind in ("name", "organisation")]


class AbbreviationIndex:
    """An index of one `column`, ordered by record index. `right_offset` is None in deduplication."""

    def __init__(self, column: pl.Series, right_offset: int | None) -> None:
        self._label, self._right_offset = column.name, right_offset
        names = self._names = column.to_list()
        sides = (names, names) if right_offset is None else (names[:right_offset], names[right_offset:])
        self.similarity = NameSimilarity(*sides)
        # Fill the lazy caches once, or every thread and worker would.
        no_indices = np.empty(0, np.int32)
        map_parallel(
            lambda k: self.similarity.compute_attribute(k, no_indices, no_indices), range(len(NameSimilarity.names))
        )

    def find_candidates(self) -> Pairs:
        return find_abbreviation_candidates(self._names, self._right_offset)

    def create_comparator(self, record_indices: Indices) -> Comparator:
        """Return a comparator for a subset of the records, whose row `k` is record `record_indices[k]`."""
        names = tuple(f"{self._label}: {name}" for name in self.similarity.names)

        def compute_attributes(left: Indices, right: Indices) -> Float32s:
            left_rows, right_rows = record_indices[left], record_indices[right] - np.int32(self._right_offset or 0)
            return np.stack([self.similarity.compute_attribute(k, left_rows, right_rows) for k in range(len(names))])

        return Comparator(names, compute_attributes, is_low_cost=True)
