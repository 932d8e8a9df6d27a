import polars as pl
import pytest

import frugalink
from frugalink.api.field_statements import compare_field
from frugalink.api.inputs import read_datasets
from frugalink.records.fields import Field
from frugalink.records.table import Pairs
from tests.api.customers import CUSTOMERS, DUPLICATES, make_frame


@pytest.fixture(scope="module")
def result():
    return frugalink.link(make_frame(DUPLICATES), make_frame(CUSTOMERS, first_key=501))


@pytest.mark.parametrize(
    ("column", "kind", "left", "right", "expected"),
    [
        ("birthDate", "date", "1985-03-04", "4 March 1985", "same birth date"),
        ("born", "date", "1985-03-04", "1985-03-05", "different born"),
        ("address", "address", "12 High Street", "14 High St", "different house number"),
        ("address", "address", "12 High Street", "12 high st.", "same address"),
        ("name", "person", "John Smith Jr.", "John Smith Sr.", "different name suffix"),
        ("name", "person", "Smith, John", "Jon Smith", "similar name"),
        ("name", "name", "WHO", "World Health Organization", "abbreviated name"),
        ("drug", "text", "Atorvastatin 10 mg", "Atorvastatin 20 mg", "different number in drug"),
        ("phone", "phone", "+1 555 010 2345", "(555) 010-2345", "same phone"),
        ("phone", "phone", None, "555 010 2345", "no phone to compare"),
        ("aliases", "list", "Big Blue; IBM", "ibm; Lenovo", "same aliases (IBM)"),
    ],
)
def test_field_statement(column, kind, left, right, expected):
    datasets = read_datasets(pl.DataFrame({column: [left, right], "other": "x"}))
    pair = Pairs(pl.Series([0], dtype=pl.Int32).to_numpy(), pl.Series([1], dtype=pl.Int32).to_numpy())
    assert compare_field(datasets, Field(column, column, kind), pair)["statement"].item() == expected


def test_explanation_has_one_line_for_each_field_and_sums_to_the_total(result):
    explanation = result.explain(1, 501)
    assert sum(line.log_odds for line in explanation.fields) == pytest.approx(explanation.log_odds)
    assert "same birth date: 28 January 1950 | 1950-01-28" in str(explanation)
    attribute_name = explanation.shares[0].reason
    assert attribute_name in explanation.format_text(details=True)
    assert attribute_name not in str(explanation)
    assert result.links["reasons"][0] == "similar name; same birth date; same address"


@pytest.mark.parametrize("id_or_name", [2, "tobias lindquist", "Lindquist"])
def test_record_is_explained_by_id_or_name(result, id_or_name):
    explanation = result.explain(id_or_name)
    assert (explanation.record.id, explanation.candidates[0].right.id) == ("2", "502")
    assert [candidate.linked for candidate in explanation.candidates].count(True) == 1
    assert explanation.summary.startswith("Linked to 1 of its")


@pytest.mark.parametrize(("text", "message"), [("Nobody", "No record"), ("r", "Give one of their ids: 1 ")])
def test_unknown_or_ambiguous_record_is_rejected(result, text, message):
    with pytest.raises(frugalink.InputError, match=message):
        result.explain(text)
