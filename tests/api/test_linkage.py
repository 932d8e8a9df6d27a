"""Inputs, models, outputs and explanations, through the public API."""

import json
import math
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import frugalink
from tests.abbreviation_dataset import TEST_ALIASES, TRAINING_ALIASES, get_links, make_datasets

ABBREVIATIONS = ["CPU", "NASA", "WHO", "XYZ"]
EXPANSIONS = ["World Health Organization", "central processing unit", "National Aeronautics and Space Administration"]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda names: [{"name": name} for name in names],
        lambda names: pd.DataFrame({"name": names}),
        lambda names: pl.DataFrame({"name": names}),
    ],
)
def test_every_input_type_gives_equal_links(convert, trained):
    assert get_links(frugalink.link(convert(ABBREVIATIONS), convert(EXPANSIONS), model=trained())) == {
        ("1", "2"),
        ("2", "3"),
        ("3", "1"),
    }


async def test_blocking_function_works_inside_event_loop(trained):
    blocking = frugalink.link(ABBREVIATIONS, EXPANSIONS, model=trained())
    assert blocking.links.equals((await frugalink.link_async(ABBREVIATIONS, EXPANSIONS, model=trained())).links)


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize("with_search", [True, False])
def test_disjoint_datasets_give_no_links_and_a_diagnosis(with_model, with_search, trained, tmp_path):
    options = {"model": trained() if with_model else None, "search": "mock" if with_search else None}
    result = frugalink.link(["qqq"], ["www"], out=tmp_path / "links.csv", report=tmp_path / "r.html", **options)
    assert (tmp_path / "links.csv").read_text().startswith("left_id,right_id,probability,left_name,right_name")
    assert result.links.is_empty()
    assert result.summary.notes or result.summary.candidates


@pytest.mark.parametrize(("cardinality", "link_count"), [("one-to-one", 1), ("many-to-one", 2), ("many-to-many", 2)])
def test_declared_cardinality_is_enforced(cardinality, link_count, trained):
    result = frugalink.link(
        ["NASA", "N.A.S.A.", "CPU"], EXPANSIONS[2:], model=trained(), cardinality=cardinality, fn_cost=300, fp_cost=100
    )
    assert len(result.links) == link_count


@pytest.mark.parametrize("classifier", ["adtree", "svm"])
def test_contributions_sum_to_output_probability(classifier, link, trained):
    result = link(model=trained(classifier), budget=30)
    for left, right, probability in (
        result.scores.select("left_id", "right_id", "probability").sample(25, seed=1).rows()
    ):
        explanation = result.explain(left, right)
        assert 1 / (1 + math.exp(-sum(contribution.log_odds for contribution in explanation.shares))) == pytest.approx(
            probability, abs=1e-7
        )
        assert explanation.linked == ((left, right) in get_links(result))


def test_explanation_shows_snippets_and_winning_candidate(link):
    result = link(budget=60)
    left, right = result.links.filter(evidence="found").row(0)[:2]
    linked = result.explain(left, right)
    assert left in linked.snippets[0].snippet
    assert right in linked.snippets[0].snippet
    competitor_id = result.scores.filter(pl.col("left_id") == left, pl.col("right_id") != right)["right_id"][0]
    assert f"A competing candidate won: {left} ({left}) is linked to {right}" in result.explain(left, competitor_id).why
    with pytest.raises(frugalink.InputError, match="no record with the id 'nobody'"):
        result.explain("nobody", right)


def test_saved_model_gives_equal_result(link, trained, search, tmp_path):
    trained().save(tmp_path / "model.json")
    assert link(model=tmp_path / "model.json", budget=20, store=tmp_path / "other").scores.equals(
        link(budget=20).scores
    )


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (lambda model: "not JSON", "not JSON"),
        (lambda model: json.dumps([1]), "not a frugalink model"),
        (lambda model: json.dumps(model | {"version": 2}), "unsupported format version"),
        (lambda model: json.dumps(model | {"rivalry": 3}), "corrupt"),
        (lambda model: json.dumps(model | {"task": "dedupe"}), "trained on one dataset"),
    ],
)
def test_invalid_model_is_rejected_before_any_request(corrupt_model, message, link, trained, search, tmp_path):
    (tmp_path / "model.json").write_text(corrupt_model(trained().to_json()))
    with pytest.raises(frugalink.InputError, match=message):
        link(model=tmp_path / "model.json")
    assert not search.query_counts


def test_model_for_other_fields_reports_missing_column(trained):
    with pytest.raises(frugalink.InputError, match="the left dataset has no column 'name'"):
        frugalink.link([{"title": "CPU", "year": "1"}], EXPANSIONS, model=trained())


def test_output_cannot_replace_input(trained, tmp_path):
    (tmp_path / "left.csv").write_text("name\nCPU\n")
    with pytest.raises(frugalink.InputError, match="already an input"):
        frugalink.link(tmp_path / "left.csv", EXPANSIONS, model=trained(), out=tmp_path / "left.csv")
    assert (tmp_path / "left.csv").read_text() == "name\nCPU\n"


@pytest.mark.parametrize(
    "option", [{"budget": -1}, {"budget": math.nan}, {"fp_cost": 0}, {"cardinality": "1:1"}, {"pages": True}]
)
def test_out_of_range_options_are_rejected(option):
    with pytest.raises(frugalink.InputError):
        frugalink.link(ABBREVIATIONS, EXPANSIONS, **option)


def test_target_precision_raises_threshold_or_reports_required_labels():
    def train_model(precision):
        return frugalink.train(*make_datasets(TRAINING_ALIASES), matches=TRAINING_ALIASES, precision=precision)

    assert "are required" in train_model(0.9999).summary.notes[-1]
    links = get_links(frugalink.link(*make_datasets(TEST_ALIASES), model=train_model(0.95).model))
    assert len(links & set(TEST_ALIASES)) >= 0.95 * len(links) > 50


def test_report_is_self_contained_and_escapes_names(link):
    page = link([*TEST_ALIASES[:6], ("<script>", "<img src=x> script")], budget=5).report()
    assert "&lt;img src=x&gt;" in page
    assert not any(part in page for part in ("<script", "<img", "<link", "href="))
    assert "Expected errors against spend" in page


def test_exports_exist_and_are_imported_lazily():
    assert all(getattr(frugalink, name) for name in frugalink.__all__)
    script = "import sys, frugalink, frugalink.cli; print({'numpy', 'polars', 'aiohttp'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
