"""Annotated, merged and unmatched records, several files, and workbooks."""

import io
import zipfile

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frugalink
from frugalink.api.survivorship import merge_records
from frugalink.records.reader import read_table
from frugalink.records.workbook_writer import to_xlsx_bytes
from tests.api.customers import CUSTOMERS, DUPLICATES, make_frame


@pytest.fixture(scope="module")
def deduplicated():
    return frugalink.dedupe(make_frame(CUSTOMERS + DUPLICATES))


@pytest.fixture(scope="module")
def linked():
    return frugalink.link(make_frame(DUPLICATES + CUSTOMERS[-2:]), make_frame(CUSTOMERS[:-2], first_key=501))


def test_annotated_clusters_keep_every_row_and_column(deduplicated):
    frame, annotated = make_frame(CUSTOMERS + DUPLICATES), deduplicated.annotated
    assert annotated.columns == [*frame.columns, "cluster", "cluster_size", "probability", "needs_review"]
    assert annotated.select(frame.columns).equals(frame)
    assert annotated["cluster"].equals(deduplicated.clusters["cluster"])
    assert annotated["cluster_size"].to_list() == [2] * 3 + [1] * (len(CUSTOMERS) - 3) + [2] * 3
    assert annotated["probability"].is_null().equals(annotated["cluster_size"] == 1)


def test_frames_join_to_the_input_without_a_cast(deduplicated, linked):
    frame = make_frame(CUSTOMERS + DUPLICATES)
    assert frame.join(deduplicated.clusters, left_on="customer_no", right_on="id").height == len(frame)
    assert frame.join(linked.links, left_on="customer_no", right_on="left_id").height == len(DUPLICATES)
    pandas_frame = frame.to_pandas().rename(columns={"customer_no": "id"})
    assert len(pd.merge(pandas_frame, frugalink.dedupe(pandas_frame).clusters.to_pandas(), on="id")) == len(frame)


def test_input_column_with_a_reserved_name_is_kept():
    frame = make_frame(CUSTOMERS + DUPLICATES).rename({"city": "Cluster"})
    assert frugalink.dedupe(frame).annotated["Cluster (input)"].equals(frame["Cluster"], check_names=False)


def test_annotated_links_are_a_left_join(linked):
    annotated = linked.annotated
    assert annotated["right_customer_no"].to_list() == [501, 502, 503, None, None]
    assert annotated["right_name"].to_list()[:3] == [customer[0] for customer in CUSTOMERS[:3]]
    assert annotated.columns[-2:] == ["probability", "needs_review"]


def test_unmatched_lists_both_sides_with_a_reason(linked):
    unmatched = linked.unmatched
    assert unmatched.filter(side="left")["id"].to_list() == [4, 5]
    assert unmatched.filter(side="right")["id"].to_list() == list(range(504, 499 + len(CUSTOMERS)))
    assert unmatched["reason"].null_count() == 0


def test_unmatched_names_the_record_that_took_the_candidate():
    left, right = make_frame([CUSTOMERS[0], DUPLICATES[0]]), make_frame(CUSTOMERS, first_key=501)
    (row,) = (
        frugalink.link(left, right, cardinality="one-to-one", answers=[(1, 501, 1)])
        .unmatched.filter(side="left")
        .to_dicts()
    )
    assert (row["id"], row["best_candidate_id"]) == (2, "501")
    assert row["reason"].startswith("the candidate is linked to 1: similar name; same birth date")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("most-frequent", ("Leeds", "b")), ("longest", ("Kingston upon Hull", "a")), ("newest:seen", ("York", "d"))],
)
def test_survivorship_rule_selects_value_and_names_its_record(rule, expected):
    cities = ["Kingston upon Hull", "Leeds", "Leeds", "York", None]
    seen = ["31/01/2020", "02/03/2021", None, "01/04/2021 09:00", "01/01/2024"]
    table = read_table(pl.DataFrame({"id": list("abcde"), "city": cities, "seen": seen}))
    merged = merge_records(table, pl.zeros(5, pl.Int32, eager=True).to_numpy(), pl.Series(["a"] * 5), {"city": rule})
    assert merged.select("city", "city_from").rows() == [expected]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([None, "a", "b", "cc"])), min_size=1, max_size=12))
def test_default_survivorship_matches_a_simple_oracle(rows):
    groups, values = map(list, zip(*rows, strict=True))
    labels = pl.Series([groups.index(group) for group in groups], dtype=pl.Int32)
    table = read_table(pl.DataFrame({"value": pl.Series(values, dtype=pl.String), "other": "x"}))
    expected = []
    for group in dict.fromkeys(groups):
        members = [value for other, value in rows if other == group and value]
        expected.append(max(members, key=lambda value: (members.count(value), len(value)), default=None))
    assert merge_records(table, labels.to_numpy(), labels.cast(pl.String), {})["value"].to_list() == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [({"town": "first"}, "no column 'town'"), ({"*": "best"}, "no survivorship rule"), ({"*": "source:x"}, "'x'")],
)
def test_invalid_survivorship_rule_is_rejected(rules, message):
    with pytest.raises(frugalink.InputError, match=message):
        frugalink.dedupe(make_frame(CUSTOMERS), survivorship=rules)


def test_several_files_are_aligned_and_clustered_together(tmp_path):
    paths = [tmp_path / name for name in ("crm.csv", "shop.csv", "events.csv")]
    make_frame(CUSTOMERS).write_csv(paths[0])
    make_frame(DUPLICATES).rename({"birth_date": "Birth Date"}).write_csv(paths[1])
    parts = pl.col("name").str.split(" ").list
    make_frame(CUSTOMERS[2:8]).with_columns(first=parts.first(), last=parts.last()).drop("name").write_csv(paths[2])
    result = frugalink.dedupe(list(map(str, paths)), survivorship={"*": "source:shop.csv"})
    assert result.clusters.columns == ["source", "id", "cluster"]
    members = result.clusters.filter(cluster="crm.csv:3").select("source", "id").rows()
    assert members == [("crm.csv", "3"), ("shop.csv", "3"), ("events.csv", "1")]
    assert result.summary.clusters == len(result.merged) == len(CUSTOMERS)
    assert result.merged.select("name", "name_from").row(0) == (DUPLICATES[0][0], "shop.csv:1")
    assert result.annotated.filter(source="events.csv")["first"].null_count() == 0
    assert frugalink.evaluate(result.clusters, [("crm.csv:1", "shop.csv:1")]).recall == 1


def test_tables_with_one_path_become_sheets_of_a_workbook(tmp_path):
    path = tmp_path / "result.xlsx"
    result = frugalink.dedupe(make_frame(CUSTOMERS + DUPLICATES), annotated=path, merged=path)
    sheets = pl.read_excel(path, sheet_id=0)
    assert {name: len(sheet) for name, sheet in sheets.items()} == {"annotated": len(result.annotated), "merged": 20}
    with pytest.raises(frugalink.InputError, match="Only a workbook"):
        frugalink.dedupe(make_frame(CUSTOMERS), annotated=tmp_path / "a.csv", merged=tmp_path / "a.csv")


def test_workbook_keeps_text_as_text():
    texts = ["007", "=1+1", "{=A1}", "https://example.org", "1E5", "3/4", "<r><t>x</t></r>"]
    data = to_xlsx_bytes({"sheet": pl.DataFrame({"=text": texts, "id": 2**60})})
    assert pl.read_excel(data).rows() == [(text, str(2**60)) for text in texts]
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


def test_threshold_decides_which_pairs_are_linked(link):
    for threshold in (0.2, 0.95):
        result = link(search=None, threshold=threshold, cardinality="many-to-many")
        assert len(result.links) == (result.scores["probability"] > threshold).sum()
