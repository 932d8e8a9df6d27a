"""Build the comparators of each field, and those that span several fields."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes import names
from frugalink.attributes.comparators import (
    MISSING,
    CodeComparison,
    Comparator,
    Float32s,
    count_swaps,
    create_array_comparator,
    create_bidirectional_comparator,
    create_code_comparator,
    create_equality_comparator,
    create_overlap_comparator,
)
from frugalink.attributes.encoding import (
    Counts,
    EncodedColumn,
    Hashes,
    Indices,
    TermFrequencies,
    Terms,
    TokenSets,
    compute_idf,
)
from frugalink.attributes.normalization import extract_model_numbers, remove_spaces
from frugalink.attributes.portable_inputs import PairFunction, PortableInputs, UnweightedColumn, pack_weighted_hashes
from frugalink.attributes.string_metrics import StringScorer, score_strings
from frugalink.attributes.token_overlap import OVERLAP_METRICS, compute_omitted_weights
from frugalink.attributes.word_alignment import ALIGNMENT_METRICS, create_alignment_comparator
from frugalink.parallel import map_parallel

MAX_FIELDS_FOR_NAME_TRIGRAMS = 3  # With so few fields, one typo can hide a match from blocking on whole words.
MAX_SWAPPED_NAME_FIELDS = 4
LONG_TEXT_METRICS = (names.COSINE, names.MAX_SHARED_IDF, names.CONTAINMENT)


class ComparatorBuilder:
    """Collects the `comparators` of one field and, after `merge_fields`, those of the whole record.

    An attribute depends only on its two records and on `term_frequencies`, so it is independent of partitioning.
    IDF is relative to `population_size` records. If `is_symmetric`, swapping the two records changes no attribute.
    `version` is that of the attribute set: version 1 has no word alignment and no conflict attributes.
    Unless `prepares_comparisons`, the comparators only count terms and export inputs, and some are omitted.
    """

    def __init__(
        self,
        term_frequencies: TermFrequencies,
        population_size: int,
        is_symmetric: bool,
        regions: dict[str, float],
        version: int,
        prepares_comparisons: bool = True,
    ) -> None:
        self.term_frequencies, self.population_size = term_frequencies, population_size
        self.is_symmetric, self.regions, self.version = is_symmetric, regions, version
        self.prepares_comparisons = prepares_comparisons
        self._counted_terms: dict[EncodedColumn | TokenSets, tuple[Terms, Counts]] = {}
        self.comparators: list[Comparator] = []
        self.blocking_words: list[TokenSets] = []
        self.fallback_blocking_words: list[TokenSets] = []  # Used only if `blocking_words` is empty.
        self.trigram_columns: list[EncodedColumn] = []  # Their trigrams are also used for blocking.
        self.person_names: dict[str, EncodedColumn] = {}
        self.titles: dict[str, EncodedColumn] = {}
        self.descriptions: list[EncodedColumn] = []

    def create_empty_copy(self) -> ComparatorBuilder:
        """Return a builder with the same settings. A comparator can refer to it without forming a cycle."""
        return ComparatorBuilder(
            self.term_frequencies, self.population_size, self.is_symmetric, self.regions, self.version
        )

    def count_terms(self, label: str, source: EncodedColumn | TokenSets) -> tuple[Terms, Counts]:
        """Return the terms of `source` and their counts in all records. A `source` keeps its first `label`."""
        if source not in self._counted_terms:
            terms = Terms(label, source.hashes, source.record_counts)
            self._counted_terms[source] = terms, self.term_frequencies.get_counts(terms)
        return self._counted_terms[source]

    def release_terms(self) -> None:
        """Free the cache of `count_terms`."""
        self._counted_terms.clear()

    def add_costly_comparator(self, create: Callable[..., Comparator], *arguments: object) -> None:
        """Add `create(*arguments)`, which is slow and counts no terms, if comparisons are prepared."""
        if self.prepares_comparisons:
            self.comparators.append(create(*arguments))

    def add_comparison(
        self, name: str, column: EncodedColumn, compare: CodeComparison, categories: Sequence[str] = ()
    ) -> None:
        self.comparators.append(create_code_comparator(name, column, compare, categories))

    def add_exact_match(self, label: str, column: EncodedColumn) -> None:
        """Add an attribute that is the IDF of the value if both records have it, and otherwise zero."""
        idf, name = self._compute_idf(label, column), f"{label}: {names.EXACT_MATCH_IDF}"
        label = self.count_terms(label, column)[0].label

        def export_column() -> UnweightedColumn:
            return UnweightedColumn(Terms(label, column.hashes, column.record_counts), column.codes)

        self.comparators.append(create_equality_comparator(name, column, idf, export_column))

    def add_equality(self, name: str, column: EncodedColumn) -> None:
        weights = np.ones(len(column.distinct_values), np.float32)
        comparator = create_equality_comparator(
            name, column, weights, lambda: pack_weighted_hashes(column.hashes, weights, column.codes)
        )
        self.comparators.append(replace(comparator, categories={name: ("different", "the same")}))

    def add_string_score(self, name: str, column: EncodedColumn, scorer: StringScorer) -> None:
        self.add_comparison(name, column, partial(score_strings, column, scorer=scorer))

    def add_overlap(
        self, label: str, sets: TokenSets, metrics: Sequence[str] = OVERLAP_METRICS, is_low_cost: bool = False
    ) -> None:
        idf = self._compute_idf(label, sets)
        if not is_low_cost:
            self.add_costly_comparator(create_overlap_comparator, label, sets, idf, metrics)
            return
        terms_label, loader = self.count_terms(label, sets)[0].label, self.create_empty_copy()

        def load_texts(texts: pl.Series) -> PairFunction:
            words = TokenSets.from_words(EncodedColumn.from_series(texts))
            return create_overlap_comparator(label, words, loader._compute_idf(terms_label, words), metrics).compute

        inputs = PortableInputs(lambda: [_join_columns(sets.columns).to_series()], load_texts)
        comparator = create_overlap_comparator(label, sets, idf, metrics)
        self.comparators.append(replace(comparator, is_low_cost=True, inputs=inputs))

    def add_word_overlap(
        self, label: str, column: EncodedColumn, metrics: Sequence[str] = OVERLAP_METRICS, is_low_cost: bool = False
    ) -> TokenSets:
        """Add overlap attributes for the words of `column`, and return those words."""
        words = TokenSets.from_words(column)
        self.add_overlap(f"{label}: {names.WORDS}", words, metrics, is_low_cost)
        return words

    def add_word_alignment(self, label: str, words: TokenSets) -> None:
        idf = self._compute_idf(f"{label}: aligned", words)
        self.add_costly_comparator(create_alignment_comparator, label, words, idf, label == names.ALL_NAMES)

    def add_blocking_column(self, column: EncodedColumn) -> None:
        self.blocking_words.append(TokenSets.from_words(column))

    def merge_fields(
        self, other_builders: Sequence[ComparatorBuilder], given_name_label: str | None = None
    ) -> list[TokenSets]:
        """Merge the builders of the other fields into this one, and add the attributes that span fields.

        Args:
            other_builders: One builder for each other field.
            given_name_label: The person field whose first word is the given name, if there is one.

        Returns:
            The blocking tokens: words, and then trigrams if any field uses them.
        """
        for builder in other_builders:
            self.comparators += builder.comparators
            self.blocking_words += builder.blocking_words
            self.fallback_blocking_words += builder.fallback_blocking_words
            self.trigram_columns += builder.trigram_columns
            self.person_names |= builder.person_names
            self.titles |= builder.titles
            self.descriptions += builder.descriptions
        has_few_fields = len(other_builders) < MAX_FIELDS_FOR_NAME_TRIGRAMS
        name_labels = sorted(self.person_names, key=lambda label: label != given_name_label)
        if name_labels:
            name_words = map_parallel(TokenSets.from_words, [self.person_names[label] for label in name_labels])
            self.blocking_words.append(TokenSets.from_union(name_words))
            self.trigram_columns += self.person_names.values() if has_few_fields else ()

        def add_spanning_attributes() -> list[TokenSets]:
            if name_labels:
                self._add_full_name_attributes(name_labels, self.blocking_words[-1], bool(given_name_label))
            if self.descriptions and self.titles:
                self._add_full_text_attributes()
            return [TokenSets.from_trigrams(_join_columns(self.trigram_columns))] if self.trigram_columns else []

        def merge_words() -> list[TokenSets]:
            return [TokenSets.from_union(self.blocking_words or self.fallback_blocking_words)]

        words, trigrams = map_parallel(operator.call, [merge_words, add_spanning_attributes])
        self.add_overlap(f"{names.ALL_FIELDS}: {names.WORDS}", words[0], is_low_cost=has_few_fields)
        return words + trigrams

    def _compute_idf(self, label: str, source: EncodedColumn | TokenSets) -> Float32s:
        return compute_idf(self.count_terms(label, source)[1], self.population_size)

    def _add_full_name_attributes(self, labels: Sequence[str], words: TokenSets, has_given_names: bool) -> None:
        """Compare all person name fields as one, which tolerates a name part in the wrong field."""
        self.add_overlap(f"{names.ALL_NAMES}: {names.WORDS}", words, is_low_cost=len(self.person_names) == 1)
        for first, second in (
            pairwise(labels) if self.version == 1 else combinations(labels[:MAX_SWAPPED_NAME_FIELDS], 2)
        ):
            name = f"{first} and {second}: swapped"
            self.comparators.append(_create_swap_comparator(name, self.person_names[first], self.person_names[second]))
        if self.version > 1:
            self.add_word_alignment(names.ALL_NAMES, words)
        if self.version > 1 and self.prepares_comparisons:
            is_present = self.person_names[labels[0]].codes > 0
            self.comparators[-1] = _mark_given_names(self.comparators[-1], is_present & has_given_names)

    def _add_full_text_attributes(self) -> None:
        """Compare titles and descriptions together, since one record's title may occur in the other's description."""
        titles = _join_columns(list(self.titles.values()))
        texts = _join_columns([titles, *self.descriptions])
        self.add_word_overlap("all text", texts, LONG_TEXT_METRICS)
        model_numbers = TokenSets.from_words(texts.map_values(extract_model_numbers))
        self.add_overlap(f"all text: {names.MODEL_NUMBERS}", model_numbers, (names.COSINE, names.MAX_SHARED_IDF))
        words = TokenSets.from_words(_stack_columns(titles, texts))
        self._add_omitted_tokens("title: words that the other record lacks", words)
        stacked = _stack_columns(titles.map_values(extract_model_numbers), texts.map_values(remove_spaces))
        self._add_omitted_tokens("title: model numbers that the other record lacks", TokenSets.from_trigrams(stacked))

    def _add_omitted_tokens(self, name: str, sets: TokenSets) -> None:
        """Add the weight of the title tokens that the other record's text lacks. `sets` stacks titles and texts."""
        title_codes, text_codes = sets.codes.reshape(2, -1)
        idf = self._compute_idf(name, sets)[None]

        def compare_directed(side: int, source: Indices, target: Indices) -> Float32s:
            a, b = title_codes[source], text_codes[target]
            return compute_omitted_weights(a, b, sets.starts, sets.tokens, idf, np.zeros_like(source))[:2]

        attribute_names = f"{name}, weight", f"{name}, share"
        self.comparators.append(create_bidirectional_comparator(attribute_names, compare_directed, self.is_symmetric))


def _join_columns(columns: Sequence[EncodedColumn]) -> EncodedColumn:
    """Join each record's values with spaces."""
    if len(columns) == 1:
        return columns[0]
    frame = pl.DataFrame({str(index): column.to_series() for index, column in enumerate(columns)})
    return EncodedColumn.from_series(frame.select(pl.concat_str(pl.all(), separator=" ").str.strip_chars()).to_series())


def _stack_columns(first: EncodedColumn, second: EncodedColumn) -> EncodedColumn:
    """Return the rows of `first` followed by those of `second`, under one encoding."""
    encoded = EncodedColumn.from_series(pl.concat([first.distinct_values, second.distinct_values]))
    indices = np.append(first.codes, len(first.distinct_values) + second.codes)
    return EncodedColumn(encoded.distinct_values, encoded.codes[indices])


def _mark_given_names(alignment: Comparator, has_given_name: NDArray[np.bool_]) -> Comparator:
    """Turn the conflict of first words into that of given names, which is missing unless both records have one."""
    row = ALIGNMENT_METRICS.index(names.FIRST_WORD_CONFLICT)

    def compare_records(left: Indices, right: Indices) -> Float32s:
        values = alignment.compute(left, right)
        values[row, ~(has_given_name.take(left) & has_given_name.take(right))] = MISSING
        return values

    renamed = (name.replace(names.FIRST_WORD_CONFLICT, names.GIVEN_NAME_CONFLICT) for name in alignment.names)
    return Comparator(tuple(renamed), compare_records)


def _create_swap_comparator(name: str, first: EncodedColumn, second: EncodedColumn) -> Comparator:
    """Count the directions (0 to 2) in which one record's `first` value equals the other record's `second` value."""
    stacked = _stack_columns(first, second)
    x, y = stacked.codes.reshape(2, -1)
    y[x == y] = 0  # A record with the same value in both fields is no evidence of a swap.

    def export_codes(codes: Indices) -> Hashes:
        return stacked.hashes.take(codes) * (codes > 0)

    return create_array_comparator(name, np.column_stack([x, y]), count_swaps, export_codes)
