"""Normalize and tokenize the fields of records, for blocking and comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from frugalink.attributes.alternatives import VALUE_SEPARATOR, add_alternative_attributes
from frugalink.attributes.builder import ComparatorBuilder
from frugalink.attributes.canonicalization import canonicalize_values
from frugalink.attributes.comparators import Comparator
from frugalink.attributes.encoding import EncodedColumn, TermFrequencies, Terms, compute_idf
from frugalink.attributes.field_comparators import BUILDERS_BY_KIND
from frugalink.attributes.portable_inputs import InputColumn
from frugalink.attributes.transform_cache import CachingColumn, TransformCache
from frugalink.parallel import map_parallel
from frugalink.records.blocking import RecordTokens
from frugalink.records.datasets import Side
from frugalink.records.fields import Field, join_values, sort_fields
from frugalink.records.placeholders import remove_placeholders


@dataclass(frozen=True)
class ComparisonSettings:
    """Everything besides the records that determines a comparison vector."""

    fields: tuple[Field, ...]
    is_symmetric: bool  # Whether the attributes are those of deduplication.
    training_record_count: int
    region_populations: dict[str, float]

    def get_population_size(self, term_frequencies: TermFrequencies) -> int:
        """In a tiny dataset no term would have a high IDF, so the population is never smaller than in training."""
        return max(term_frequencies.record_count, self.training_record_count)


@dataclass(frozen=True, eq=False)
class EncodedRecords:
    comparators: list[Comparator]
    titles: dict[str, EncodedColumn]  # By field label.
    blocking_tokens: list[RecordTokens]
    blocking_terms: list[Terms]  # Of each of `blocking_tokens`.

    def export_inputs(self) -> dict[str, InputColumn]:
        """Return the inputs of the low-cost comparators by column name, for `weigh_inputs`."""
        return {
            f"{number}.{index}": column
            for number, inputs in enumerate(item.inputs for item in self.comparators if item.inputs)
            for index, column in enumerate(inputs.export_columns())
        }


def encode_records(
    settings: ComparisonSettings,
    records: pl.DataFrame,
    term_frequencies: TermFrequencies,
    prepares_comparisons: bool = False,
    cache: TransformCache | None = None,
) -> EncodedRecords:
    """Normalize and tokenize `records`. Blocking, counting terms and exporting inputs need no comparisons."""
    options = settings.get_population_size(term_frequencies), settings.is_symmetric, settings.region_populations

    def build_field(field: Field) -> ComparatorBuilder:
        builder = ComparatorBuilder(term_frequencies, *options, field.version, prepares_comparisons)
        raw = EncodedColumn.from_series(records[field.label])
        if cache is not None:
            raw = CachingColumn(raw.distinct_values, raw.codes, cache, field.label)
        if field.has_alternatives:
            add_alternative_attributes(builder, field.label, field.kind, raw)
        else:
            BUILDERS_BY_KIND[field.kind](builder, field.label, raw)
        builder.release_terms()
        return builder

    fields = sort_fields(settings.fields)
    # The largest fields start first, so that no thread is left with one of them at the end.
    by_size = sorted(fields, key=lambda field: -records[field.label].estimated_size())
    builders = dict(zip((field.label for field in by_size), map_parallel(build_field, by_size), strict=True))
    builder, *other_builders = (builders[field.label] for field in fields)
    given_name_labels = (field.label for role in ("given", "full") for field in fields if field.role == role)
    encoded = EncodedRecords(builder.comparators, builder.titles, [], [])
    for index, sets in enumerate(builder.merge_fields(other_builders, next(given_name_labels, None))):
        terms, counts = builder.count_terms(f"searched {index}", sets)
        encoded.blocking_terms.append(terms)
        encoded.blocking_tokens.append(
            RecordTokens(sets.codes, sets.starts, sets.tokens, sets.hashes, counts, index > 0)
        )
    builder.release_terms()
    return encoded


def weigh_inputs(
    settings: ComparisonSettings, inputs: Mapping[str, InputColumn], term_frequencies: TermFrequencies
) -> pl.DataFrame:
    """Complete the exported `inputs` of one partition with the `term_frequencies` of all."""

    def weigh_column(column: InputColumn) -> pl.Series:
        if isinstance(column, pl.Series):
            return column
        counts = term_frequencies.get_counts(column.terms)
        return column.apply_weights(compute_idf(counts, settings.get_population_size(term_frequencies)))

    return pl.DataFrame({name: weigh_column(column) for name, column in inputs.items()})


def select_field_columns(fields: Sequence[Field], columns: pl.DataFrame, side: Side) -> pl.DataFrame:
    """Return the canonical values of each field on this `side`, in a column that is named by the field's label."""
    return pl.DataFrame([_select_values(field, columns, side).alias(field.label) for field in fields])


def _select_values(field: Field, columns: pl.DataFrame, side: Side) -> pl.Series:
    parts = [columns[name] for name in field.get_columns(side)]
    if field.version == 1:
        return parts[0]
    parts = [remove_placeholders(part, field.placeholders) for part in parts]
    parts = [canonicalize_values(part, field.kind, field.synonyms) for part in parts]
    return join_values(parts, VALUE_SEPARATOR if field.has_alternatives else " ")
