"""Earlier clusters and answers, when the file has changed since."""

import polars as pl
import pytest

import frugalink
from frugalink.api.previous_clusters import build_crosswalk, describe_changes
from tests.api.customers import CUSTOMERS, DUPLICATES, make_frame

RECORDS = make_frame(CUSTOMERS + DUPLICATES)
KEYLESS = RECORDS.drop("customer_no")


def test_crosswalk_classifies_every_change():
    previous = {"a": "A", "b": "B", "c": "C", "d": "D", "e": "D", "f": "F", "g": "G"}
    current = {"a": "A", "b": "B", "c": "B", "d": "D", "e": "e", "g": "G", "h": "G", "i": "i"}
    crosswalk = build_crosswalk(*(arguments := (pl.Series(list(current)), pl.Series(list(current.values())), previous)))
    assert crosswalk.drop("record_count").rows() == [
        ("A", "A", "unchanged"),
        ("B", "B", "merged"),
        ("C", "B", "merged"),
        ("D", "D", "split"),
        ("D", "e", "split"),
        ("F", None, "retired"),
        ("G", "G", "changed"),
        (None, "i", "new"),
    ]
    assert describe_changes(*arguments).endswith("1 unchanged, 1 changed, 1 new, 1 merged, 1 split, 1 retired.")


@pytest.mark.parametrize("output", ["out", "annotated"])
def test_next_file_keeps_cluster_ids_and_reports_changes(tmp_path, output):
    first = frugalink.dedupe(RECORDS[1:-1], **{output: tmp_path / "first.csv"})
    second = frugalink.dedupe(RECORDS.filter(pl.col("customer_no") != 9).reverse(), earlier=tmp_path / "first.csv")
    both = first.clusters.join(second.clusters, "id")
    assert both["cluster"].equals(both["cluster_right"], check_names=False)
    assert "17 unchanged, 2 changed, 0 new, 0 merged, 0 split, 1 retired" in str(second.summary)


def test_sorted_file_without_key_is_matched_by_content_or_rejected(tmp_path):
    first = frugalink.dedupe(KEYLESS, out=tmp_path / "ids.csv", annotated=tmp_path / "annotated.csv")
    assert frugalink.dedupe(KEYLESS, earlier=tmp_path / "ids.csv").clusters.equals(first.clusters)
    with pytest.raises(frugalink.InputError, match="rows were sorted"):
        frugalink.dedupe(KEYLESS.sort("address"), earlier=tmp_path / "ids.csv")
    for earlier in (tmp_path / "annotated.csv", first):
        second = frugalink.dedupe(KEYLESS.reverse(), earlier=earlier)
        assert second.clusters["cluster"].reverse().equals(first.clusters["cluster"])


def test_input_column_with_a_reserved_name_is_matched_by_content():
    records = KEYLESS.rename({"city": "probability"})
    second = frugalink.dedupe(records.reverse(), earlier=frugalink.dedupe(records))
    assert second.crosswalk["change"].unique().to_list() == ["unchanged"]


def test_saved_answers_follow_their_rows(tmp_path):
    path = tmp_path / "answers.csv"
    frugalink.Labeller(KEYLESS, answers=path).answer("1", "21", "no match")
    assert frugalink.dedupe(KEYLESS.reverse(), answers=path).explain("3", "23").probability == 0
    assert frugalink.Labeller(KEYLESS.reverse(), answers=path).answers.current_answers == [("23", "3", "no match")]
    with pytest.raises(frugalink.InputError, match="changed or removed"):
        frugalink.dedupe(KEYLESS[1:], answers=path)


def test_typed_row_numbers_are_rejected_after_sorting(tmp_path):
    (path := tmp_path / "answers.csv").write_text("left_id,right_id,label\n1,21,1\n2,22,1\n3,23,1\n")
    assert frugalink.dedupe(KEYLESS, answers=path).summary.clusters == len(CUSTOMERS)
    with pytest.raises(frugalink.InputError, match="sorted since"):
        frugalink.dedupe(KEYLESS.sort("address"), answers=path)
