"""Reuse the normalized values of one partition when its records are encoded again, together with others."""

from collections.abc import Hashable
from dataclasses import dataclass

import polars as pl

from frugalink.attributes.encoding import EncodedColumn, Transform

# For each field label and transform, the distinct values that it was first applied to and their results.
type TransformCache = dict[Hashable, tuple[pl.Series, pl.Series]]


@dataclass(frozen=True, eq=False)
class CachingColumn(EncodedColumn):
    """A column that transforms only the values that are not in `cache`, as do the columns derived from it."""

    cache: TransformCache
    label: str

    def replace_values(self, replacements: pl.Series) -> EncodedColumn:
        column = super().replace_values(replacements)
        return CachingColumn(column.distinct_values, column.codes, self.cache, self.label)

    def transform_distinct_values(self, transform: Transform) -> pl.Series:
        key = self.label, transform(pl.col("value")).meta.serialize()
        if key not in self.cache:
            self.cache[key] = self.distinct_values, super().transform_distinct_values(transform)
            return self.cache[key][1]
        known_values, known_results = self.cache[key]
        merged = EncodedColumn.from_series(pl.concat([known_values, self.distinct_values]))  # Known codes stay.
        unknown = EncodedColumn(merged.distinct_values[len(known_values) :], self.codes[:0])
        results = pl.concat([known_results, unknown.transform_distinct_values(transform)], rechunk=True)
        return results.gather(merged.codes[len(known_values) :])
