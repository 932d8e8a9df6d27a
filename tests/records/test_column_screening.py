"""Columns without identity, placeholders and sibling columns, on simulated people."""

import random
import string
import uuid

import polars as pl
import pytest

import frugalink
from frugalink.records.datasets import Datasets
from frugalink.records.fields import infer_schema
from frugalink.records.reader import read_table

GIVEN_NAMES = ["Anna", "Carlos", "David", "Emma", "Fatima", "Hans", "Ivan", "Julia", "Linda", "Mark", "Olga", "Peter"]
PERSON_COLUMNS = ["first_name", "last_name", "dob", "email", "gender"]
GENERATORS = {
    "unique identifiers": lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
    "timestamps": lambda rng: f"2024-03-{rng.randint(10, 28)}T{rng.randint(10, 23)}:{rng.randint(10, 59)}:07Z",
    "file names": lambda rng: rng.choice(["crm.csv", "shop.xlsx"]),
    "constant": lambda rng: "active",
    "digits": lambda rng: str(rng.randrange(10**6)),
    "fractions": lambda rng: f"{rng.random():.4f}",
    "colours": lambda rng: rng.choice(["red", "green", "blue"]),
    "words": lambda rng: generate_word(rng),
    "dates": lambda rng: f"20{rng.randint(10, 24)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}",
}


def generate_word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=8))


def generate_people(seed=0):
    """Return two frames of 120 people. The first 60 of each are the same people, some with a typo."""
    rng, people = random.Random(seed), []
    for index in range(180):
        dob = f"{rng.randint(1940, 2000)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}"
        email = f"{generate_word(rng)}@example.org"
        people.append([f"p{index}", rng.choice(GIVEN_NAMES), generate_word(rng), dob, email, rng.choice("fm")])
    copies = [[*row[:2], row[2][: rng.choice([7, 8])], *row[3:]] for row in people[:60]]
    return [
        pl.DataFrame(rows, schema=["id", *PERSON_COLUMNS], orient="row")
        for rows in (people[:120], copies + people[120:])
    ]


def add_column(frames, generate_value, name="extra"):
    rng = random.Random(1)
    return [frame.with_columns(pl.Series(name, [generate_value(rng) for _ in range(len(frame))])) for frame in frames]


def concatenate_frames(frames):
    return [pl.concat(frames).drop("id")]


def get_schema(frames, declared_kinds=None):
    return infer_schema(Datasets(tuple(map(read_table, frames))), declared_kinds)


def get_links(frames, **options):
    links = frugalink.link(*frames, **options).links
    return {
        (left, right): probability for left, right, probability in links["left_id", "right_id", "probability"].rows()
    }


@pytest.mark.parametrize("arrange", [list, concatenate_frames])
@pytest.mark.parametrize("content", GENERATORS)
def test_irrelevant_column_is_excluded_with_reason(content, arrange):
    schema = get_schema(arrange(add_column(generate_people(), GENERATORS[content])))
    is_recognized = content in ("unique identifiers", "timestamps", "file names", "constant")
    assert schema.excluded == {"extra": content if is_recognized else "unrelated to the other columns"}
    assert [field.label for field in schema.fields] == PERSON_COLUMNS


def test_declared_column_is_never_excluded():
    assert not get_schema(add_column(generate_people(), GENERATORS["digits"]), {"extra": "auto"}).excluded


def test_sequential_column_is_compared_only_if_it_is_a_shared_key():
    left, right = generate_people()
    keyed = [frame.with_columns(customer_id=pl.col("id").str.slice(1)).drop("id") for frame in (left, right)]
    assert not get_schema(keyed).excluded
    numbered = [frame.drop("id").with_row_index("customer_id", 1) for frame in (left, right.reverse())]
    assert get_schema(numbered).excluded == {"customer_id": "row numbers"}
    assert get_schema([pl.concat(numbered)]).excluded == {"customer_id": "row numbers"}
    assert "customer_id (row numbers)" in str(frugalink.link(*numbered).summary)


def test_column_that_distinguishes_variants_is_kept():
    rng = random.Random(0)
    products = [generate_word(rng) for _ in range(40)]
    catalogue = pl.DataFrame({"name": products}).join(pl.DataFrame({"size": ["small", "medium", "large"]}), how="cross")
    assert not get_schema([catalogue]).excluded
    assert not get_schema([catalogue, catalogue.reverse()]).excluded


@pytest.mark.parametrize(("column", "placeholder"), [("dob", "1911-11-11"), ("email", "front.desk@example.org")])
def test_frequent_value_of_unrelated_records_is_placeholder(column, placeholder):
    is_replaced = pl.int_range(pl.len()) % 5 == 0
    value = pl.when(is_replaced).then(pl.lit(placeholder)).otherwise(column).alias(column)
    fields = get_schema([frame.with_columns(value) for frame in generate_people()]).fields
    assert {field.label: field.placeholders for field in fields if field.placeholders} == {column: {placeholder}}


def test_values_of_large_entity_are_not_placeholders():
    people = generate_people()[0].drop("id")
    variants = pl.concat([people[0].with_columns(pl.col("last_name") + letter) for letter in string.ascii_lowercase])
    assert not any(field.placeholders for field in get_schema([pl.concat([people, variants])]).fields)


def test_conventional_placeholders_need_no_frequency():
    columns = {
        "email": ["Test@Test.com", "tess@example.org"],
        "dob": ["01/01/1900", "01/01/1990"],
        "phone": ["(999) 999-9999", "(219) 821-8900"],
    }
    fields = get_schema([pl.DataFrame(columns)]).fields
    assert [field.placeholders for field in fields] == [{values[0]} for values in columns.values()]


def test_value_matches_any_sibling_column_but_not_shared_contact():
    left, right = generate_people()
    right = right.with_columns(
        email=pl.col("last_name") + "@work.example", email2="email", agent_email=pl.col("gender") + "@sales.example"
    )
    field = get_schema([left, right]).fields[3]
    assert (field.get_columns("left"), field.get_columns("right")) == (("email",), ("email", "email2"))


def test_column_name_with_equals_sign_can_be_paired():
    left, right = pl.DataFrame({"a=b": ["x"], "a": ["y"]}), pl.DataFrame({"c=d": ["z"], "e": ["w"]})
    [field] = get_schema([left, right], {"a=b=c=d": "code"}).fields
    assert (field.left, field.right, field.kind) == ("a=b", "c=d", "code")


@pytest.mark.parametrize("seed", range(3))
def test_links_are_invariant_to_column_order_header_case_and_irrelevant_column(seed):
    frames, rng = generate_people(seed), random.Random(seed)
    changed = add_column(frames, rng.choice(list(GENERATORS.values())))
    changed = [frame.select(rng.sample(frame.columns, frame.width)) for frame in changed]
    changed = [frame.rename(rng.choice([str.upper, str.title])) for frame in changed]
    expected = get_links(frames)
    assert expected.keys() == {(f"p{index}", f"p{index}") for index in range(60)}
    assert get_links(changed) == pytest.approx(expected, abs=1e-6)


def test_stored_model_accepts_other_header_case_and_finds_new_placeholders(tmp_path):
    frames, path = generate_people(), tmp_path / "model.json"
    frugalink.link(*frames).model.save(path)
    renamed = [frame.rename(str.upper) for frame in frames]
    assert get_links(renamed, model=path) == get_links(frames, model=path)
    result = frugalink.link(*(frame.with_columns(DOB=pl.lit("1900-01-01")) for frame in renamed), model=path)
    assert "counted as missing: '1900-01-01'" in str(result.summary)
    result.model.save(path)
    assert get_links(frames, model=path) == get_links(renamed, model=path)


def test_synonyms_of_project_file_are_applied_and_stored_in_model(tmp_path):
    (project := tmp_path / "frugalink.toml").write_text('[synonyms]\n"big blue" = "IBM"\n')
    names = ["Big Blue", "Acme Tools", "Zenith Radio"], ["Kite Foods", "IBM", "Acme Tools"]
    frugalink.link(*names, project=project).model.save(path := tmp_path / "model.json")
    assert get_links(names, model=path).keys() == {("1", "2"), ("2", "3")}


def test_identical_rows_have_no_random_pairs_to_test_against():
    frame = pl.DataFrame({"name": ["Acme", "Acme"], "source": ["crm.csv", "crm.csv"]})
    assert get_schema([frame]).fields[0].label == "name"
