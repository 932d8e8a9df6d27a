"""Fields with several values per record, from sibling columns such as email and email2."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA

from frugalink.attributes import normalization
from frugalink.attributes.builder import ComparatorBuilder
from frugalink.attributes.comparators import Comparator, Float32s
from frugalink.attributes.encoding import EncodedColumn, Indices, TokenSets, Transform
from frugalink.attributes.field_comparators import BUILDERS_BY_KIND
from frugalink.attributes.portable_inputs import PairFunction, PortableInputs
from frugalink.attributes.string_metrics import score_strings

VALUE_SEPARATOR = "\x1f"  # The reader removes control characters from the data.
NORMALIZERS_BY_KIND: Mapping[str, Transform] = frozendict(
    email=normalization.normalize_email, phone=normalization.normalize_phone, code=normalization.normalize_token
)


def add_alternative_attributes(builder: ComparatorBuilder, label: str, kind: str, raw: EncodedColumn) -> None:
    """Add the attributes of `kind` to the empty `builder`, computed on the two closest values of each pair.

    Each value of `raw` is a record's alternatives, joined by VALUE_SEPARATOR.
    """
    lists, record_count = raw.distinct_values.str.split(VALUE_SEPARATOR), len(raw.codes)
    slot_count = int(lists.list.len().to_numpy().max())
    slots = EncodedColumn.from_series(pl.concat(lists.list.get(slot, null_on_oob=True) for slot in range(slot_count)))
    # Row `slot * record_count + record` holds one alternative of a record.
    stacked = EncodedColumn(slots.distinct_values, slots.codes.reshape(slot_count, -1)[:, raw.codes].ravel())
    BUILDERS_BY_KIND[kind](builder, label, stacked)
    comparators, (words,) = builder.comparators, builder.blocking_words
    column = stacked.map_values(NORMALIZERS_BY_KIND[kind])
    tie_breakers = column.hashes % 2**20 / 2**21  # They depend on the values, and not on the order of the columns.
    offsets = np.array(list(product(range(slot_count), repeat=2)), np.int32) * np.int32(record_count)

    def compute_distances(left: Indices, right: Indices) -> Float32s:
        a, b = column.codes.take(left), column.codes.take(right)
        distances = score_strings(column, a, b, OSA.distance) + tie_breakers[a] + tie_breakers[b]
        return np.where((a == 0) | (b == 0), np.inf, distances)

    def compare_records(left: Indices, right: Indices) -> Float32s:
        closest = offsets[np.argmin([compute_distances(left + i, right + j) for i, j in offsets], axis=0)]
        return np.concatenate([item.compute(left + closest[:, 0], right + closest[:, 1]) for item in comparators])

    loader = builder.create_empty_copy()

    def load_texts(texts: pl.Series) -> PairFunction:
        add_alternative_attributes(other := loader.create_empty_copy(), label, kind, EncodedColumn.from_series(texts))
        return other.comparators[0].compute

    names, categories = tuple(*item.names for item in comparators), {**item.categories for item in comparators}
    inputs = PortableInputs(lambda: [raw.to_series()], load_texts)
    builder.comparators = [Comparator(names, compare_records, categories, is_low_cost=True, inputs=inputs)]
    slot_words = [
        replace(words, codes=codes, columns=(EncodedColumn(words.columns[0].distinct_values, codes),))
        for codes in words.codes.reshape(slot_count, -1)
    ]
    builder.blocking_words = [TokenSets.from_union(slot_words)]
