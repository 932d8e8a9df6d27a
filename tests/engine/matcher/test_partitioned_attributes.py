import random

import numpy as np
import polars as pl
import pytest

from frugalink.attributes.encoding import TermFrequencies
from frugalink.attributes.field_comparators import BUILDERS_BY_KIND
from frugalink.engine.matcher import CandidateSet
from frugalink.engine.matcher.comparison_vectors import PairComparator, load_inputs
from frugalink.engine.matcher.record_encoding import (
    ComparisonSettings,
    encode_records,
    select_field_columns,
    weigh_inputs,
)
from frugalink.engine.matcher.term_counts import GlobalTermFrequencies, TermCounter
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, infer_fields
from frugalink.records.reader import read_table
from frugalink.records.table import Pairs
from tests.records.test_column_screening import generate_people


def test_attributes_of_partition_equal_those_of_whole_dataset():
    index = pl.int_range(pl.len())
    frame = (
        pl.concat(generate_people())
        .drop("id")
        .with_columns(
            email2=pl.when(index > 100).then(pl.col("email").reverse()),  # Absent from the first partition.
            address=pl.format("{} Улица {}", index % 7, "last_name"),
            first_name=pl.when(index % 9 == 0).then(pl.lit("Pete")).otherwise("first_name"),
        )
    )
    datasets = Datasets((read_table(frame),))
    whole = CandidateSet.from_datasets(datasets, fields := infer_fields(datasets)).comparator
    assert any(field.has_alternatives for field in fields)
    partitions = [select_field_columns(fields, part, "left") for part in datasets.left.columns.iter_slices(80)]
    counters, indices = [TermCounter(len(frame)) for _ in partitions], np.arange(80, dtype=np.int32)
    for records, counter in zip(partitions, counters, strict=True):
        PairComparator(whole.settings, records, indices, counter, [])
    frequencies = GlobalTermFrequencies(len(frame), [counter.export_counts() for counter in counters])
    left, right = np.int32(np.triu_indices(80, 1))
    for offset, records in zip((0, 80, 160), partitions, strict=True):
        vectors = PairComparator(whole.settings, records, indices, frequencies, []).compute_vectors(Pairs(left, right))
        np.testing.assert_array_equal(vectors, whole.compute_vectors(Pairs(left + offset, right + offset)))


@pytest.mark.parametrize("kinds", [list(BUILDERS_BY_KIND), ["person", "person", "date"], ["text"], ["email", "number"]])
def test_exported_inputs_and_cached_transforms_give_attributes_of_whole_dataset(kinds):
    rng = random.Random(0)
    words = ["ann", "Anne", "lee", "12", "3/4/1990", "1990-04-03", "al@x.org", "555 123 4567", "Ünal;Bo", "--", None]
    fields = tuple(
        Field(f"f{k}", f"f{k}", kind, extra_left=("other",) * (kind == "email")) for k, kind in enumerate(kinds)
    )
    names = ["other", *(field.left for field in fields)]
    frame = pl.DataFrame(
        {
            name: [" ".join(filter(None, rng.choices(words, k=rng.randint(1, 2)))) or None for _ in range(60)]
            for name in names
        }
    )
    settings, records = ComparisonSettings(fields, True, 1000, {}), select_field_columns(fields, frame, "left")
    counters = [TermCounter(60) for _ in range(3)]
    exports = [
        encode_records(settings, part, counter).export_inputs()
        for part, counter in zip(records.iter_slices(20), counters, strict=True)
    ]
    frequencies = GlobalTermFrequencies(60, [counter.export_counts() for counter in counters])
    inputs = pl.concat(weigh_inputs(settings, columns, frequencies) for columns in exports)
    indices, pairs = np.arange(60, dtype=np.int32), Pairs(*np.int32(np.triu_indices(60, 1)))
    whole = PairComparator(settings, records, indices, TermFrequencies(60), [])
    vectors = load_inputs(settings, inputs, indices, frequencies, []).compute_vectors(pairs)
    np.testing.assert_array_equal(vectors, whole.compute_chunk(pairs, is_low_cost=True))
    encode_records(settings, records[:20], TermCounter(60), cache=(cache := {}))
    cached = PairComparator(settings, records, indices, frequencies, [], cache)
    assert cache
    np.testing.assert_array_equal(cached.compute_vectors(pairs), whole.compute_vectors(pairs))
