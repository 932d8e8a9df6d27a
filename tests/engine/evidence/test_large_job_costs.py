"""The shortcuts that keep acquisition fast on large jobs, against slow and obvious equivalents."""

import hashlib
import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.cache.sketch import compute_sketch
from frugalink.connectors.lookup import open_lookup
from frugalink.engine.evidence.acquisition_loop import compute_round_size
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.job_id import compute_job_id
from frugalink.engine.sources.lookup.query_index import QueryIndex
from frugalink.records.datasets import Datasets
from frugalink.records.reader import read_table
from frugalink.records.table import Table


def make_datasets(rows):
    columns = pl.DataFrame(rows, {"name": pl.String, "city": pl.String}, orient="row")
    return Datasets((Table("records", pl.Series(map(str, range(len(rows))), dtype=pl.String), columns),))


def test_rounds_grow_with_the_number_of_pairs_but_start_small():
    assert [compute_round_size(count, 50_000) for count in range(1, 7)] == [8, 8, 8, 8, 10, 12.5]
    assert [compute_round_size(count, 1_000_000) for count in range(1, 5)] == [8, 48, 100, 100]
    assert compute_round_size(10**6, 10**9) == 1000


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.none() | st.text('a, "\\\0\x7fé', max_size=3)] * 2), max_size=3))
def test_job_id_is_the_hash_of_the_records_as_json(rows):
    datasets = make_datasets(rows)
    content = [datasets.ids.to_list(), datasets.left.columns.to_dict(as_series=False)]
    expected = hashlib.sha256((json.dumps([1, [[], []], []]) + json.dumps(content)).encode()).hexdigest()[:16]
    assert compute_job_id(datasets, 1, [], [], []) == expected


def test_sketch_ignores_case_punctuation_and_column_order_but_not_letter_order():
    sketch = compute_sketch([pl.Series(["Ann Lee", "--", "Zoë"]), pl.Series(["Leeds", None, "York"])], 3)
    assert len(sketch) == 2
    assert sketch == compute_sketch([pl.Series(["york", "LEEDS."]), pl.Series(["ZOË", "ann-lee"])], 2)
    assert compute_sketch([pl.Series(["ann lee"])], 1) == compute_sketch([pl.Series(["Ann—Lee"])], 1)
    assert len(compute_sketch([pl.Series(["12", "21"])], 2)) == 2


@pytest.mark.parametrize("target", [lambda record: [], "reconcile:http://127.0.0.1/reconcile"])
@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.text("aAé -\t", max_size=3), st.sampled_from([None, "a", "A", "b"])), max_size=8))
def test_lookup_queries_are_grouped_by_cache_key(target, rows):
    connector = open_lookup(target, read_table=read_table)
    records = RecordIndex(make_datasets(rows), [name for name, _ in rows])
    queries = [connector.build_query(name, records.get_record(index)) for index, (name, _) in enumerate(rows)]
    keys = [query and query.key for query in queries]
    assert list(map(QueryIndex(records, connector).get_key, range(len(rows)))) == keys
    for key in filter(None, keys):
        expected = tuple(index for index, other in enumerate(keys) if other == key)
        assert QueryIndex(records, connector).find_records(key) == expected
