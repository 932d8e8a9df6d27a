"""The attributes of each field kind. To add a kind, add a function here and its name in records/kind_inference.py."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import polars as pl
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA, Indel, JaroWinkler, Prefix

from frugalink.attributes import dates, names, normalization
from frugalink.attributes.builder import LONG_TEXT_METRICS, ComparatorBuilder
from frugalink.attributes.canonicalization import transliterate_texts
from frugalink.attributes.comparators import Float32s, compute_min_differences, create_array_comparator
from frugalink.attributes.encoding import Counts, EncodedColumn, Indices, TokenSets, Transform
from frugalink.attributes.quantities import create_number_comparator, create_quantity_comparator
from frugalink.attributes.string_metrics import score_strings

PHONE_LEVELS = ("nothing", "area code", "area code and exchange", "last four digits", "local number", "everything")
NO_SHARED_REGION = 10.0  # The log10 of a population that exceeds that of any region.

_BASIC_METRICS = (names.COSINE, names.SHARED_WEIGHT, names.CONTAINMENT, names.MIN_UNSHARED_WEIGHT)
_CONFLICT_METRICS = (names.MAX_SHARED_IDF, names.CONTAINMENT, names.MIN_UNSHARED_WEIGHT, names.MAX_UNSHARED_WEIGHT)


def add_name_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    _add_short_text_attributes(builder, label, raw, normalization.normalize_words)


def add_organisation_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    builder.titles[label] = _add_short_text_attributes(builder, label, raw, normalization.normalize_organisation)


def add_text_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    builder.titles[label] = column = _add_short_text_attributes(builder, label, raw, normalization.normalize_terms)
    builder.add_string_score(f"{label}: similar in any order", column, fuzz.token_set_ratio)
    models = TokenSets.from_words(column.map_values(normalization.extract_model_numbers))
    builder.add_overlap(f"{label}: {names.MODEL_NUMBERS}", models, (*_CONFLICT_METRICS, names.FUZZY_SHARED_WEIGHT))
    numbers = TokenSets.from_words(column.map_values(normalization.extract_numbers))
    builder.add_overlap(f"{label}: {names.NUMBERS}", numbers, _CONFLICT_METRICS)


def _add_short_text_attributes(
    builder: ComparatorBuilder, label: str, raw: EncodedColumn, normalize: Transform
) -> EncodedColumn:
    """Add the attributes of a name or title, and return its normalized values."""
    column = raw.map_values(normalize)
    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.STRING_SIMILARITY}", column, Indel.normalized_similarity)
    builder.add_string_score(f"{label}: similar beginning", column, JaroWinkler.similarity)
    builder.blocking_words.append(builder.add_word_overlap(label, column, is_low_cost=True))
    trigrams = TokenSets.from_trigrams(column.map_values(normalization.remove_spaces))
    builder.add_overlap(f"{label}: {names.TRIGRAMS}", trigrams, _BASIC_METRICS)
    builder.trigram_columns.append(column)
    if builder.version > 1:
        _add_conflict_attributes(builder, label, raw)
        main_part = raw.map_values(normalization.remove_brackets).map_values(normalize)
        builder.add_string_score(f"{label}: {names.UNBRACKETED_SIMILARITY}", main_part, Indel.normalized_similarity)
        builder.add_costly_comparator(create_quantity_comparator, f"{label}: {names.QUANTITY_CONFLICT}", raw)
    return column


def _add_conflict_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    """Add the alignment of the field's blocking words, and the conflict of its numbers."""
    builder.add_word_alignment(label, builder.blocking_words[-1])
    builder.add_costly_comparator(create_number_comparator, f"{label}: {names.NUMBER_CONFLICT}", raw)


def add_prose_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(partial(normalization.normalize_terms, max_length=normalization.MAX_PROSE_LENGTH))
    builder.fallback_blocking_words.append(builder.add_word_overlap(label, column, LONG_TEXT_METRICS))
    builder.descriptions.append(column)


def add_list_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(partial(normalization.normalize_words, max_length=normalization.MAX_PROSE_LENGTH))
    items = TokenSets.from_words(raw.map_values(normalization.normalize_items))
    builder.add_overlap(f"{label}: values", items, (names.SHARED_COUNT, names.COSINE, names.CONTAINMENT))
    words = builder.add_word_overlap(label, column, (*_BASIC_METRICS, names.MAX_UNSHARED_WEIGHT), is_low_cost=True)
    builder.blocking_words.append(words)


def add_person_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    with_suffix = raw.map_values(normalization.normalize_person)
    builder.person_names[label] = column = with_suffix.map_values(normalization.remove_suffix)
    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.STRING_SIMILARITY}", column, JaroWinkler.similarity)
    builder.add_string_score(f"{label}: {names.EDIT_DISTANCE}", column, OSA.distance)
    builder.add_equality(f"{label}: initial", column.map_values(lambda name: name.str.head(1)))
    builder.add_equality(f"{label}: {names.SUFFIX}", with_suffix.map_values(normalization.extract_suffix))


def add_address_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(normalization.normalize_address)
    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.STRING_SIMILARITY}", column, Indel.normalized_similarity)
    builder.blocking_words.append(builder.add_word_overlap(label, column, _BASIC_METRICS))
    builder.add_equality(f"{label}: {names.HOUSE_NUMBER}", column.map_values(normalization.extract_house_number))
    builder.add_equality(f"{label}: street and house number", column.map_values(normalization.extract_street_key))
    if builder.version > 1:
        _add_conflict_attributes(builder, label, raw)


def add_code_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    _add_token_attributes(builder, label, raw.map_values(normalization.normalize_token))


def _add_token_attributes(builder: ComparatorBuilder, label: str, column: EncodedColumn) -> None:
    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.EDIT_DISTANCE}", column, OSA.distance)
    builder.add_string_score(f"{label}: {names.COMMON_PREFIX}", column, Prefix.similarity)
    builder.add_blocking_column(column)


def add_place_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(normalization.normalize_token)
    _add_token_attributes(builder, label, column)
    sizes = builder.count_terms(label, column)[1].astype(np.float64)
    if builder.regions:
        region_names = pl.Series(list(builder.regions))
        region_names = transliterate_texts(region_names) if builder.version > 1 else region_names
        regions = EncodedColumn.from_series(region_names).map_values(normalization.normalize_token)
        populations = dict(zip(regions.to_series(), builder.regions.values(), strict=True))
        known = column.distinct_values.replace_strict(populations, default=np.nan, return_dtype=pl.Float64).to_numpy()
        # A region that is not in `regions` gets the same fraction of the total population as it has of the records.
        estimated = sizes / max(builder.term_frequencies.record_count, 1) * sum(populations.values())
        sizes = np.where(np.isnan(known), estimated, known)
    log_sizes, name = np.log10(np.maximum(sizes, 1)).astype(np.float32), f"{label}: size of the shared region (log10)"
    builder.add_comparison(name, column, lambda a, b: np.where(a == b, log_sizes.take(a), NO_SHARED_REGION))


def add_category_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(normalization.normalize_token)
    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.STRING_SIMILARITY}", column, Indel.normalized_similarity)
    builder.add_blocking_column(column)


def add_phone_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(normalization.normalize_phone)
    numbers = column.distinct_values.cast(pl.Int64, strict=False).fill_null(0).to_numpy()

    def compute_agreement_level(a: Indices, b: Indices) -> Counts:
        x, y = numbers[a], numbers[b]
        same_area = (x // 10**7 == y // 10**7) & (x >= 10**7)
        same_exchange, same_line = x // 10**4 % 1000 == y // 10**4 % 1000, x % 10**4 == y % 10**4
        conditions = [x == y, same_exchange & same_line, same_line, same_area & same_exchange, same_area]
        return np.select(conditions, [5, 4, 3, 2, 1], 0)

    builder.add_exact_match(label, column)
    builder.add_string_score(f"{label}: {names.EDIT_DISTANCE}", column, OSA.distance)
    builder.add_comparison(f"{label}: parts that agree", column, compute_agreement_level, PHONE_LEVELS)
    builder.add_blocking_column(column.map_values(lambda digits: digits.str.tail(7)))


def add_email_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(normalization.normalize_email)
    local_parts = column.map_values(lambda value: value.str.replace_all("@.*|[._-]", ""))
    builder.add_exact_match(label, column)
    builder.add_exact_match(f"{label}, before the @", local_parts)
    builder.add_exact_match(f"{label}, after the @", column.map_values(lambda value: value.str.extract("@(.*)")))
    builder.add_string_score(f"{label}: {names.EDIT_DISTANCE}", column, OSA.distance)
    builder.add_string_score(f"{label}, before the @: {names.STRING_SIMILARITY}", local_parts, JaroWinkler.similarity)
    builder.add_blocking_column(local_parts)


def add_date_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    parses = dates.parse_dates(raw.distinct_values)
    digits = EncodedColumn.from_series(pl.concat(parses.get_columns()))
    first, second = digits.codes.reshape(2, -1)
    days = digits.transform_distinct_values(dates.to_epoch_days).cast(pl.Float32).to_numpy()
    parsed = EncodedColumn(raw.distinct_values, np.where(first[raw.codes] > 0, raw.codes, np.int32(0)))

    def compare_digits(a: Indices, b: Indices) -> Float32s:
        """Return the minimum edit distance over the parses of each two dates."""
        distance = partial(score_strings, digits, scorer=OSA.distance)
        distances = distance(first[a], first[b])
        ambiguous = np.flatnonzero((first[a] != second[a]) | (first[b] != second[b]))
        for x, y in ((first, second), (second, first), (second, second)):
            distances[ambiguous] = np.minimum(distances[ambiguous], distance(x[a[ambiguous]], y[b[ambiguous]]))
        return distances

    record_days = days.take(np.column_stack([first, second])).take(raw.codes, axis=0)  # NaN without a date.
    canonical = raw.replace_values(parses.select(dates.sort_day_and_month(pl.col("first"))).to_series())
    builder.add_exact_match(label, canonical)
    builder.comparators.append(create_array_comparator(f"{label}: days apart", record_days, compute_min_differences))
    builder.add_comparison(f"{label}: {names.DIGIT_DISTANCE}", parsed, compare_digits)
    without_year = canonical.map_values(lambda date: date.str.slice(4).replace("0000", ""))
    builder.add_exact_match(f"{label}, day of the year", without_year)
    builder.add_blocking_column(canonical)


def add_number_attributes(builder: ComparatorBuilder, label: str, raw: EncodedColumn) -> None:
    column = raw.map_values(lambda value: normalization.parse_number(value).cast(pl.String))
    numbers = column.distinct_values.cast(pl.Float64, strict=False).fill_null(0).to_numpy()

    def compute_relative_difference(a: Indices, b: Indices) -> Float32s:
        """Return NaN if either number is zero, since a price of zero usually means an unknown price."""
        x, y = numbers[a], numbers[b]
        return np.divide(x - y, np.maximum(abs(x), abs(y)), out=np.full(len(a), np.nan), where=x * y != 0)

    builder.add_exact_match(label, column)
    builder.add_comparison(f"{label}: difference", column, lambda a, b: abs(numbers[a] - numbers[b]))
    builder.add_comparison(f"{label}: ratio", column, lambda a, b: 1 - abs(compute_relative_difference(a, b)))
    # The sign is informative in linkage, where one dataset's prices are often systematically higher.
    fold_sign = np.abs if builder.is_symmetric else np.positive
    name = f"{label}: excess of one side"
    builder.add_comparison(name, column, lambda a, b: fold_sign(compute_relative_difference(a, b)))
    builder.fallback_blocking_words.append(TokenSets.from_words(column))


BUILDERS_BY_KIND: Mapping[str, Callable[[ComparatorBuilder, str, EncodedColumn], None]] = frozendict(
    name=add_name_attributes,
    person=add_person_attributes,
    organisation=add_organisation_attributes,
    address=add_address_attributes,
    place=add_place_attributes,
    phone=add_phone_attributes,
    email=add_email_attributes,
    date=add_date_attributes,
    number=add_number_attributes,
    code=add_code_attributes,
    category=add_category_attributes,
    text=add_text_attributes,
    prose=add_prose_attributes,
    list=add_list_attributes,
)
