import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.attributes import dates, normalization
from frugalink.attributes.builder import ComparatorBuilder
from frugalink.attributes.encoding import EncodedColumn, TermFrequencies
from frugalink.attributes.field_comparators import BUILDERS_BY_KIND, NO_SHARED_REGION
from frugalink.attributes.token_omission import (
    DEFAULT_OMISSION_WEIGHT,
    create_omission_comparator,
    fit_omission_weights,
)
from frugalink.records.kind_inference import FIELD_KINDS


def compute_attributes(*fields, pair=(0, 1), regions=None):
    """Return the attributes of `pair` by name. Each of `fields` is (kind, values); their labels are f, g and h."""
    record_count, builders = len(fields[0][1]), []
    for label, (kind, values) in zip("fgh", fields, strict=False):
        builders.append(ComparatorBuilder(TermFrequencies(record_count), record_count, True, regions or {}, 2))
        BUILDERS_BY_KIND[kind](builders[-1], label, EncodedColumn.from_series(pl.Series(values, dtype=pl.String)))
    builders[0].merge_fields(builders[1:])
    attributes = {}
    for comparator in builders[0].comparators:
        values = comparator.compute(np.int32(pair[:1]), np.int32(pair[1:]))[:, 0]
        for name, value in zip(comparator.names, values, strict=True):
            is_category = name in comparator.categories and not np.isnan(value)
            attributes[name] = comparator.categories[name][int(value)] if is_category else float(value)
    return attributes


@pytest.mark.parametrize(
    ("kind", "a", "b", "name", "expected"),
    [
        ("person", "Ronald Raulston, Sr.", "Ronald Raulston, Jr.", "f: suffix", "different"),
        ("person", "Raulston, Ronald, Junior", "Ronald Raulston Jr.", "f: suffix", "the same"),
        ("person", "Ronald Raulston", "Ronald Raulston Jr.", "f: suffix", np.nan),
        ("person", "O'Neil, José", "Dr. Jose ONEIL", "f: edits apart", 0),
        ("person", "Jonathan Smith", "Jon Smiht", "all names: words, left over on the other", 0),
        ("organisation", "The A.B.C. Co., Ltd.", "ABC", "f: similar spelling", 1),
        ("phone", "+1 (219) 821-8900 x12", "219.821.8900", "f: parts that agree", "everything"),
        ("phone", "219-821-8900", "317-821-8900", "f: parts that agree", "local number"),
        ("phone", "219-821-8900", "821-8900", "f: parts that agree", "local number"),
        ("phone", "219-821-8900", "317-555-8900", "f: parts that agree", "last four digits"),
        ("phone", "219-821-8900", "219-821-1234", "f: parts that agree", "area code and exchange"),
        ("phone", "219-821-8900", "219-555-1234", "f: parts that agree", "area code"),
        ("phone", "821-8900", "555-1234", "f: parts that agree", "nothing"),
        ("phone", "000-000-0000", "000-000-0000", "f: parts that agree", np.nan),
        ("address", "5716 S Elm Ave", "Apt 4, 5716 South Elm Avenue", "f: street and house number", "the same"),
        ("address", "5716 S Elm Ave", "5716 S Oak Ave", "f: street and house number", "different"),
        ("email", "Ann.Lee+shop@example.org", "ann.lee@example.org", "f: edits apart", 0),
        ("date", "4 March 1990", "1990-03-14", "f: days apart", 10),
        ("date", "03/04/1990", "1990-03-04", "f: days apart", 0),
        ("date", "03/04/1990", "1990-04-03", "f: digits apart", 0),
        ("date", "1990-03-04", "1990-04-03", "f: days apart", 30),
        ("date", "1858-85-26", "1858-05-26", "f: digits apart", 1),
        ("date", "unknown", "unknown", "f: days apart", np.nan),
        ("number", "$1,200.50", "1.000,50 €", "f: difference", 200),
        ("number", "75", "100", "f: ratio", 0.75),
        ("number", "0", "100", "f: ratio", np.nan),
        ("code", "ab-123", "AB 123", "f: edits apart", 0),
        ("list", "John Smith; Jack Smith; Red", "Smith, Jack | red | Slim", "f: values, number shared", 2),
        ("text", "Sony KX-TG9 phone", "kxtg9 handset", "f: model numbers, share of one side", 1),
        ("text", "Sony KX-TG9 phone", "Sony AB-123 phone", "f: model numbers, share of one side", 0),
    ],
)
def test_comparator_returns_expected_value(kind, a, b, name, expected):
    assert compute_attributes((kind, [a, b]))[name] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("kind", FIELD_KINDS)
@pytest.mark.parametrize("missing_value", [None, " "])
def test_missing_values_give_nan_attributes(kind, missing_value):
    assert np.isnan(list(compute_attributes((kind, [missing_value, missing_value, "Ann 1990-01-02"])).values())).all()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(FIELD_KINDS),
    st.lists(st.text(max_size=20) | st.text("ab 019-/.,;@\0", max_size=14), min_size=2, max_size=2),
)
def test_attributes_are_finite_and_symmetric_for_any_text(kind, values):
    forward, backward = compute_attributes((kind, values)), compute_attributes((kind, values), pair=(1, 0))
    assert not any(value in (np.inf, -np.inf) for value in forward.values())
    assert forward == pytest.approx(backward, nan_ok=True)


def test_exact_match_weights_rare_name_above_common_name():
    names = ("person", ["Philomene"] * 2 + ["Smith"] * 50)
    rare, common, different = (compute_attributes(names, pair=p)["f: same and rare"] for p in ((0, 1), (2, 3), (0, 2)))
    assert rare > common > different == 0


def test_region_size_uses_population_table_then_record_counts():
    towns, name = ("place", ["Topeka", "TOPEKA"] + ["Leeds"] * 8), "f: size of the shared region (log10)"
    populations = {"topeka": 1000.0, "New York": 9000.0}
    assert compute_attributes(towns)[name] == pytest.approx(np.log10(2))
    assert compute_attributes(towns, regions=populations)[name] == pytest.approx(3)
    assert compute_attributes(towns, pair=(2, 3), regions=populations)[name] == pytest.approx(np.log10(8000))
    assert compute_attributes(towns, pair=(0, 2), regions=populations)[name] == NO_SHARED_REGION


def test_swap_comparator_detects_swapped_name_fields():
    attributes = compute_attributes(("person", ["Ann", "Lee"]), ("person", ["Lee", "Ann"]))
    assert (attributes["f and g: swapped"], attributes["f: same and rare"]) == (2, 0)
    assert attributes["all names: words, cosine"] == pytest.approx(1)


def test_title_model_number_matches_description_of_other_record():
    attributes = compute_attributes(
        ("text", ["phone KX-TG9", "cordless handset"]), ("prose", [None, "the new kx tg9 ..."])
    )
    assert attributes["title: model numbers that the other record lacks, share, one side"] <= 0.4


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        *(
            (text, "19900314", "19900314")
            for text in (
                *("1990-03-14", "1990/3/14", "19900314", "14031990", "14.3.90", "03/14/1990", "14-Mar-90"),
                *("March 14th, 1990", "14. März 1990", "1990 Mar 14", "1990-03-14T10:30:00"),
            )
        ),
        ("03/04/1990", "19900403", "19900304"),
        ("1/2/03", "20030201", "20030102"),
        ("Mar 1990", "19900300", "19900300"),
        ("1990", "19900000", "19900000"),
        *((text, None, None) for text in ("0000-00-00", "9999-12-31", "soon", "9" * 20)),
    ],
)
def test_parse_dates_accepts_mixed_formats(text, first, second):
    assert dates.parse_dates(pl.Series([text])).row(0) == (first, second)


def test_parse_number_accepts_mixed_formats():
    expected = {"1,234": 1234, "1,234,567": 1234567, "12,5": 12.5, "1 234.5": 1234.5, "-.5": -0.5, "1e3": 1000}
    expected |= {"1.234.567": 1234567, "0,125": 0.125, "NaN": None, "1e999": None, "free": None}
    assert pl.select(normalization.parse_number(pl.lit(pl.Series(list(expected))))).to_series().to_list() == [
        *expected.values()
    ]


def test_omission_weights_are_fitted_from_matches():
    titles = EncodedColumn.from_series(
        pl.Series(["x upgrade sale", "x upgrade", "y upgrade sale", "y upgrade", "x sale", "x z"])
    )
    left, right = fit_omission_weights(titles, np.int32([0, 2]), np.int32([1, 3]), is_symmetric=False)
    assert left["sale"] == pytest.approx(-np.log(2.5 / 3.5), abs=1e-3)
    assert left["upgrade"] == pytest.approx(-np.log(0.5 / 3.5), abs=1e-3)
    comparator = create_omission_comparator("f", titles, [[left, right]], np.zeros(6, np.int32), is_symmetric=False)
    total_weight = left["sale"] + left["upgrade"]
    assert comparator.compute(np.int32([0]), np.int32([5]))[:, 0] == pytest.approx(
        [total_weight, left["upgrade"], DEFAULT_OMISSION_WEIGHT, DEFAULT_OMISSION_WEIGHT]
    )
