"""Word alignment, number conflicts, canonical values and alternative values, through the real comparator."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes import names
from frugalink.attributes.canonicalization import canonicalize_values
from frugalink.engine.matcher import CandidateSet
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.reader import read_table
from frugalink.records.table import Pairs


def compute_attributes(fields, **columns):
    """Return the attributes of the first two records by name."""
    datasets = Datasets((read_table(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))),))
    comparator = CandidateSet.from_datasets(datasets, fields).comparator
    [vector] = comparator.compute_vectors(Pairs(np.int32([0]), np.int32([1])))
    return dict(zip(comparator.attribute_names, vector.tolist(), strict=True))


def compare_values(kind, *values):
    return compute_attributes([Field("f", "f", kind, "full" if kind == "person" else None)], f=list(values))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Calder Intl Mgmt Svcs", "Calder International Management Services Ltd"),
        ("Fed Sav Bk of Tolland", "The Federal Savings Bank, Tolland"),
        ("Fire Stone Tyres", "Firestone Tyres"),
        ("BOA Securities", "Bank of America Securities"),
        ("Quarry Enigneering", "Quarry Engineering"),
    ],
)
def test_variants_of_words_align(a, b):
    attributes = compare_values("organisation", a, b)
    assert (attributes[f"f: {names.ALIGNED_FRACTION}"], attributes[f"f: {names.EXTRA_WORD}"]) == (1, 0)


def test_conflict_is_relative_to_rarest_word():
    def compute_conflict(a, b):
        others = [f"{name} Freight {word}" for name in ("Kite", "Lark", "Moss") for word in ("Lines", "Group")]
        return compare_values("organisation", a, b, *others)[f"f: {names.WORD_CONFLICT}"]

    assert compute_conflict("East Freight Lines", "West Freight Lines") == 1
    assert compute_conflict("B Freight Lines", "D Freight Lines") == 1
    assert 0 < compute_conflict("East Freight Lines", "East Freight Group") < 0.7
    assert compute_conflict("East Freight Lines", "East Freight") == 0


@pytest.mark.parametrize(
    ("a", "b", "has_conflict", "has_nickname"),
    [
        ("Bill Okafor", "William Okafor", 0, 1),
        ("Okafor, Margaret", "Peggy Okafor", 0, 1),
        ("W. Okafor", "William Okafor", 0, 0),
        ("Okafor William", "William Okafor", 0, 0),
        ("Александр Петров", "Alexander Petrov", 0, 0),
        ("Ina Okafor", "Ian Okafor", 0, 0),
        ("William Okafor", "William Brandt", 0, 0),
        ("Wendy Okafor", "William Okafor", 1, 0),
        ("Tim Okafor", "Tom Okafor", 1, 0),
    ],
)
def test_given_name_conflict(a, b, has_conflict, has_nickname):
    attributes = compare_values("person", a, b)
    assert attributes[f"all names: {names.GIVEN_NAME_CONFLICT}"] == has_conflict
    assert attributes[f"all names: {names.NICKNAME}"] == has_nickname


@pytest.mark.parametrize(
    ("given_names", "expected"), [(["Ann", "Bob"], 1), (["Ann", "Ann"], 0), (["Ann", None], np.nan)]
)
def test_given_name_conflict_reads_given_name_column(given_names, expected):
    fields = [Field("a", "a", "person", "family"), Field("b", "b", "person", "given")]
    attributes = compute_attributes(fields, a=["Lee", "Zhang"], b=given_names)
    assert attributes[f"all names: {names.GIVEN_NAME_CONFLICT}"] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "a", "b", "name", "expected"),
    [
        ("name", "Zorvan 10 mg", "ZORVAN 20MG", names.QUANTITY_CONFLICT, 1),
        ("name", "Zorvan 1 g", "Zorvan 1,000mg 30 pack", names.QUANTITY_CONFLICT, 0),
        ("name", "Zorvan 0,5 mg", "Zorvan 500 mcg", names.QUANTITY_CONFLICT, 0),
        ("name", "Zorvan 2.5 mg", "Zorvan 25 mg", names.QUANTITY_CONFLICT, 1),
        ("text", "Flour 2 lbs", "Flour 32 ounces", names.QUANTITY_CONFLICT, 0),
        ("text", 'Monitor 24" 60 Hz', "Monitor 27 inches 60Hz", names.QUANTITY_CONFLICT, 1),
        ("text", "Juice 10 ml", "Juice 10 g", names.QUANTITY_CONFLICT, np.nan),
        ("organisation", "Harbour Fund II", "Harbour Fund III", names.NUMBER_CONFLICT, 1),
        ("organisation", "Harbour Fund II", "Harbour Fund 02", names.NUMBER_CONFLICT, 0),
        ("organisation", "Harbour Fund", "Harbour Fund 2", names.NUMBER_CONFLICT, np.nan),
        ("address", "12 Elm St Apt 4", "12 Elm Street, Apt 5", names.NUMBER_CONFLICT, 1),
        ("address", "12 Fifth Ave", "12 5th Avenue, Apt 3", names.NUMBER_CONFLICT, 0),
        ("text", "Unity (Ghana) [1992]", "Unity", names.UNBRACKETED_SIMILARITY, 1),
    ],
)
def test_number_and_quantity_conflicts(kind, a, b, name, expected):
    assert compare_values(kind, a, b)[f"f: {name}"] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("株式会社山川商事", "山川商事㈱"),
        ("주식회사 바다물산", "바다물산(주)"),
        ("北京长河科技有限责任公司", "北京长河科技有限公司"),
        ('ООО "Ромашка"', "Romashka LLC"),
        ("Müller Bau GmbH & Co. KG", "Muller Bau"),
        ("Wisla Sp. z o.o.", "Wisła"),
        ("Verde S.p.A.", "Verde SpA"),
        ("Lotus Pte. Ltd.", "Lotus™"),
    ],
)
def test_legal_forms_and_scripts_do_not_matter(a, b):
    assert compare_values("organisation", a, b)[f"f: {names.STRING_SIMILARITY}"] == 1


def test_han_homophones_stay_distinct():
    assert compare_values("person", "张伟", "张玮")[f"all names: {names.WORD_CONFLICT}"] == 1


def test_synonyms_replace_whole_terms_longest_first():
    synonyms = {"big blue": "IBM", "blue": "azure", "Société": "company", "acme": "Acme Tools"}
    values = pl.Series(["BIG  Blue Labs", "Bluebird, blue", "societe x", "Acme Tools", None])
    expected = ["IBM Labs", "Bluebird, azure", "company x", "Acme Tools", None]
    assert canonicalize_values(values, "name", synonyms).to_list() == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["ann@a.org", "zed@b.org"], [None, "Ann@a.org"], 0),
        (["ann@a.org", "zed@b.org"], ["zef@b.org", "someone@c.org"], 1),
        (["ann@a.org", None], ["zed@b.org", None], np.nan),
    ],
)
def test_closest_alternatives_are_compared(first, second, expected):
    field = Field("a", "a", "email", extra_left=("b",), extra_right=("b",))
    attributes = compute_attributes([field], a=[*first, "x@y.org"], b=[*second, "y@y.org"], c=["1", "2", "3"])
    assert attributes[f"a: {names.EDIT_DISTANCE}"] == pytest.approx(expected, nan_ok=True)


WORDS = st.lists(st.text("abe12", min_size=1, max_size=6), min_size=1, max_size=4).map(" ".join)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(["person", "address"]), WORDS, WORDS)
def test_alignment_is_symmetric_and_bounded(kind, a, b):
    metrics = names.ALIGNED_FRACTION, names.WORD_CONFLICT, names.EXTRA_WORD, names.NUMBER_CONFLICT
    forward, backward = (
        [value for name, value in compare_values(kind, *values).items() if name.endswith(metrics)]
        for values in ((a, b), (b, a))
    )
    assert forward == pytest.approx(backward, nan_ok=True)
    assert all(np.isnan(value) or 0 <= value <= 1 for value in forward)
