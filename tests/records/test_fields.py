import polars as pl
import pytest

from frugalink.errors import InputError
from frugalink.records.column_hints import get_hints
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, check_fields, get_record_names, infer_fields
from frugalink.records.kind_inference import infer_kind
from frugalink.records.reader import read_table


def make_table(**columns):
    return read_table(pl.DataFrame(columns), "the dataset")


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("person", ["John Smith", "Mary Okafor", "Wanjiru Kamau"]),
        ("person", ["Smith, John", "Okafor, Mary", "Kamau, Wanjiru"]),
        ("organisation", ["Acme Ltd", "Initech", "Globex Corporation"]),
        ("address", ["12 High Street", "5716 S Evanston Ave, Indianapolis, IN", "The Old Mill"]),
        ("phone", ["219-821-8900", "(415) 555 0134", "+44 20 7946 0958"]),
        ("email", ["a@example.org", "b.c@example.com"]),
        ("date", ["1990-03-04", "4 March 1990", "03/04/1990", "March 4th, 1990", "19900304"]),
        ("number", ["$1,200.00", "$35", "12,50 €"]),
        ("number", ["1999", "2003"]),
        ("code", ["007", "7649261", "5034488"]),
        ("code", ["AB-1234", "X9 2QT"]),
        ("category", ["red", "green"] * 8),
        ("name", ["IBM", "random access memory", "Alca torda"]),
        ("text", ["Canon black camcorder battery pack BP-808", "Weber cast iron griddle for two"]),
        ("prose", ["word " * 30, "another " * 40]),
        ("list", ["red; green", "blue", "green|blue"]),
        ("list", ["John Smith, Mary Okafor", "Wei Zhang, A. Kumar, David Levy"]),
    ],
)
def test_infer_kind_from_values(kind, values):
    assert infer_kind(frozenset(), pl.Series(values)) == kind


@pytest.mark.parametrize(
    ("column_name", "values", "kind"),
    [
        ("lastName", ["Okafor", "Kamau"], "person"),
        ("ZIP code", ["46123", "02139"], "place"),
        ("home_town", ["Topeka", "Leeds"], "place"),
        ("Tel.", ["2198218900", "4155550134"], "phone"),
        ("RegAddress.PostTown", ["Topeka", "Leeds"], "place"),
        ("age", ["31", "7"], "number"),
        ("aliases", ["Red, The Fox", "Slim"], "list"),
        ("name", ["IBM", "NASA"] * 8, "name"),
    ],
)
def test_infer_kind_uses_column_name_for_ambiguous_values(column_name, values, kind):
    assert infer_kind(get_hints(column_name), pl.Series(values)) == kind


def test_infer_fields_matches_columns_by_name_and_declaration():
    left = make_table(Surname=["Okafor"], firm=["Acme"], note=["x"], left_only=["y"], empty=[None])
    right = make_table(surname=["Okafor"], employer=["Acme"], note=["x"], empty=["z"])
    assert infer_fields(Datasets((left, right)), {"firm=employer": "auto", "note": "ignore", "Surname": "code"}) == (
        Field("Surname", "surname", "code"),
        Field("firm", "employer", "organisation"),
    )


def test_serial_number_is_compared_only_if_other_fields_agree_with_it():
    suppliers = make_table(number=[f"S{index:03}" for index in range(30)], name=["Acme"] * 30)
    assert [field.left for field in infer_fields(Datasets((suppliers,)))] == ["name"]
    names = ["Acme", "Baker", "Cobalt", "Dynamo", "Everest", "Fjord", "Granite", "Hollow", "Indigo", "Juniper"]
    left, right = (make_table(number=list("0123456789"), name=order) for order in (names, names[::-1]))
    assert [field.left for field in infer_fields(Datasets((left, left)))] == ["number", "name"]
    assert [field.left for field in infer_fields(Datasets((left, right)))] == ["name"]


def test_single_columns_match_regardless_of_name():
    datasets = Datasets((make_table(short=["IBM"]), make_table(long=["big blue"])))
    assert infer_fields(datasets) == (Field("short", "long", "name"),)


@pytest.mark.parametrize(
    ("declared_kinds", "message"),
    [
        ({}, "nothing to compare"),
        ({"a": "colour"}, "Unknown field kind 'colour' for 'a'"),
        ({"a=e": "auto"}, "no column 'e'"),
        ({"e": "ignore"}, "no column 'e'"),
    ],
)
def test_infer_fields_rejects_invalid_declarations(declared_kinds, message):
    with pytest.raises(InputError, match=message):
        infer_fields(Datasets((make_table(a=["1"], b=["2"]), make_table(c=["1"], d=["2"]))), declared_kinds)


def test_infer_fields_rejects_too_many_fields():
    with pytest.raises(InputError, match="limit is 100"):
        infer_fields(Datasets((make_table(**{f"c{index}": ["x"] for index in range(101)}),)))


def test_check_fields_reports_missing_column():
    with pytest.raises(InputError, match="'dob', but the dataset has no column 'dob'"):
        check_fields([Field("dob", "dob", "date")], Datasets((make_table(name=["x"]),)))


def test_person_name_uses_either_parts_or_full_name():
    people = make_table(first_name=["Ann", None, None], surname=["Lee", "Kamau", None], dob=["1990-01-02"] * 3)
    datasets = Datasets((people,))
    assert get_record_names(datasets, infer_fields(datasets)) == ["Ann Lee", "Kamau", ""]
    people = make_table(surname=["Lee", "Kamau"], full_name=["Ann B. Lee", "W. Kamau"])
    datasets = Datasets((people,))
    assert get_record_names(datasets, infer_fields(datasets)) == ["Ann B. Lee", "W. Kamau"]


def test_record_names_are_in_record_index_order():
    datasets = Datasets((make_table(short=["IBM", "UN"]), make_table(long=["big blue"])))
    assert get_record_names(datasets, [Field("short", "long", "name")]) == ["IBM", "UN", "big blue"]
