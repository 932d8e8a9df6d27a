import polars as pl
import pytest

import frugalink
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_fields
from frugalink.records.reader import read_table

SUPPLIERS = {
    "ref": ["S1", "S2", "S3", "S4"],
    "supplier": ["Acme Widgets", "Baker & Sons", "Leeds Glass", "Oxfam"],
    "town": ["Leeds", "Bristol", "York", "Oxford"],
    "since": ["04/03/1985", "25/12/1970", "15/01/1962", "09/09/1990"],
    "tel": ["0113 496 0101", "0117 496 0144", "01904 496177", None],
    "approved": ["yes", "no", "yes", "yes"],
}
REGISTER = {
    "Entry": ["S1", "S2", "S3", "S4"],
    "Dormant": ["no", "yes", "no", "no"],
    "PostTown": ["OXFORD", "YORK", "BRISTOL", "LEEDS"],
    "Contact": [None, "01904496177", "(0117) 4960144", "0113-496-0101"],
    "Incorporated": ["1990-09-09", "1962-01-15", "1970-12-25", "1985-03-04"],
    "CompanyName": ["OXFAM", "LEEDS GLASS LTD", "BAKER AND SONS LTD", "ACME WIDGETS LTD"],
}


def infer_field_kinds(left, right, declared_kinds=None):
    datasets = Datasets((read_table(pl.DataFrame(left)), read_table(pl.DataFrame(right))))
    return {field.label: field.kind for field in infer_fields(datasets, declared_kinds)}


def test_columns_match_by_values_except_serial_numbers_and_flags():
    assert list(infer_field_kinds(SUPPLIERS, REGISTER)) == [
        "supplier=CompanyName",
        "town=PostTown",
        "since=Incorporated",
        "tel=Contact",
    ]


def test_match_by_name_does_not_prevent_match_by_values():
    left = {"supplier": SUPPLIERS["supplier"], "town": SUPPLIERS["town"]}
    right = {"company": REGISTER["CompanyName"], "Town": REGISTER["PostTown"]}
    assert list(infer_field_kinds(left, right)) == ["supplier=company", "town=Town"]


@pytest.mark.parametrize("column", ["supplier", "CompanyName"])
def test_declared_kind_applies_through_either_column_of_pair(column):
    assert infer_field_kinds(SUPPLIERS, REGISTER, {column: "text"})["supplier=CompanyName"] == "text"
    assert "supplier=CompanyName" not in infer_field_kinds(SUPPLIERS, REGISTER, {column: "ignore"})


def test_declared_kind_for_unmatched_column_is_rejected():
    with pytest.raises(frugalink.InputError, match="'approved' is empty or has no matching column"):
        infer_field_kinds(SUPPLIERS, REGISTER, {"approved": "category"})


@pytest.mark.parametrize(
    ("text", "diagnosis"), [("id,firm\n", "holds no records"), ("id,firm\n1,\n2,\n", "every compared column is empty")]
)
def test_dataset_without_values_gives_empty_result_with_diagnosis(text, diagnosis, tmp_path):
    (path := tmp_path / "records.csv").write_text(text)
    link_result, dedupe_result = frugalink.link(path, ["Acme", "Zenith"]), frugalink.dedupe(path)
    assert link_result.links.is_empty()
    assert dedupe_result.clusters["cluster"].is_unique().all()
    assert diagnosis in str(link_result.summary)
    assert diagnosis in str(dedupe_result.summary)


def test_full_name_matches_each_part_but_not_redundant_column():
    given_names, family_names = ["Ann", "Wei", "Olga", "Luis"], ["Lee", "Zhang", "Ivanova", "Garcia"]
    full_names = {"name": [f"{a} {b}" for a, b in zip(given_names, family_names, strict=True)]}
    parts = {"given": given_names, "family": family_names, "spouse": family_names[::-1]}
    tables = read_table(pl.DataFrame(full_names)), read_table(pl.DataFrame(parts).select("spouse", "family", "given"))
    assert [field.get_columns("right") for field in infer_fields(Datasets(tables))] == [("given", "family")]
    assert [field.get_columns("left") for field in infer_fields(Datasets(tables[::-1]))] == [("given", "family")]


def test_columns_of_same_property_match_without_shared_values():
    left = {
        "surname": ["Lee"],
        "Phone": ["07700 900422"],
        "mail": ["a@b.org"],
        "dob": ["3 May 1980"],
        "fax": ["5550100"],
    }
    right = {"LASTNAME": ["Ito"], "mobile": ["+44 7700 900111"], "contact": ["c@d.com"], "born": ["1975-02-01"]}
    assert list(infer_field_kinds(left, right)) == ["surname=LASTNAME", "Phone=mobile", "mail=contact", "dob=born"]
