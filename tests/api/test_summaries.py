"""The summary and notes of a run."""

from pathlib import Path

import pytest

import frugalink
from tests.abbreviation_dataset import TEST_ALIASES, make_datasets

PEOPLE = [
    {"id": "a", "name": "John Smith Jr.", "born": "1985-03-04"},
    {"id": "b", "name": "John Smith Sr.", "born": "1955-07-21"},
    {"id": "c", "name": "John Smith Jr", "born": "4 March 1985"},
    {"id": "d", "name": "Mary Okafor", "born": "1970-12-25"},
    {"id": "e", "name": "Mary Okafor", "born": "25.12.1970"},
    {"id": "f", "name": "Wei Zhang", "born": "1990-09-09"},
]


def test_summary_names_unused_columns_and_generated_ids():
    left = [{"firm": name, "note": "paid"} for name in ("Acme Widgets", "Baker Sons", "Oxfam")]
    right = [{"id": f"r{row['firm']}", "company": row["firm"], "status": "active"} for row in left]
    summary = frugalink.link(left, right).summary
    assert (summary.not_compared, summary.numbered) == (["note", "status"], ["the left dataset"])
    assert "Not compared: note, status\nThere is no key column in the left dataset" in str(summary)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"search": None, "budget": 5}, "No evidence is acquired without --search, --lookup or --judge."),
        ({"search": None, "dry_run": True}, "Dry run: nothing was written."),
        ({"search": None, "fields": {"name": "person"}}, "those given are not used"),
        ({"search": "mock", "budget": 1}, "simulated"),
    ],
)
def test_ineffective_options_get_a_note(options, note, link):
    assert note in str(link(**options).summary)


def test_replay_with_cache_misses_is_not_reported_as_complete(link):
    text = str(link(replay=True, budget=5).summary)
    assert "The store lacked" in text
    assert "worth its price" not in text


def test_lowered_budget_is_not_reported_as_overspend(link):
    link(budget=10)
    assert "Spent 10 in earlier runs" in str(link(budget=3).summary)


def test_empty_dataset_gives_no_requests_and_no_expected_errors(link, trained, search, tmp_path):
    left, _ = make_datasets(TEST_ALIASES)
    (empty := tmp_path / "empty.csv").write_text("id,name\n")
    summary = frugalink.link(left, empty, model=trained(), search=search, store=tmp_path).summary
    assert (summary.spending, summary.expected_errors) == (None, 0)


def test_output_cannot_replace_corpus(link, tmp_path):
    (corpus := tmp_path / "pages.jsonl").write_text('{"text": "iron (Fe)"}\n')
    with pytest.raises(frugalink.InputError, match="already an input"):
        link(search=f"local:{corpus}", out=corpus)


def test_explanation_shows_records_and_category_names():
    model = frugalink.train(PEOPLE, matches=[("a", "c"), ("d", "e")], classifier="svm").model
    explanation = frugalink.dedupe(PEOPLE, model=model).explain("a", "b")
    assert str(explanation).startswith("a  John Smith Jr.  1985-03-04\nb  John Smith Sr.  1955-07-21\n")
    assert {contribution.reason: contribution.value for contribution in explanation.shares}[
        "name: suffix"
    ] == "different"


def test_link_reasons_are_plain_statements(link):
    reasons = link(budget=20).links["reasons"].str.split("; ").explode()
    assert {"abbreviated name", "supported by evidence"} <= set(reasons)
    assert set(reasons) <= {"abbreviated name", "similar name", "different name", "supported by evidence"}


def test_results_are_valid_inputs_of_later_calls():
    trained = frugalink.train(PEOPLE, matches=[("a", "c"), ("d", "e")])
    assert repr(trained) == str(trained.summary)
    earlier = frugalink.dedupe(PEOPLE[2:], model=trained)
    assert frugalink.dedupe(PEOPLE, model=trained, earlier=earlier).clusters["cluster"][0] == "c"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "5"}, "must be a number"),
        ({"fields": ["name"]}, "maps each column to its kind"),
        ({"search": Path("pages")}, "local:PATH"),
        ({"resources": [print]}, "@frugalink.resource"),
        ({"answers": [("a", "b", 1), ("b", "c", 1), ("c", "a", 0)]}, "chain of matches"),
    ],
)
def test_invalid_option_types_are_rejected(options, message):
    with pytest.raises(frugalink.InputError, match=message):
        frugalink.dedupe(PEOPLE, **options)
