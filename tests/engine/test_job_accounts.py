"""Which runs share a budget. Requests are counted at the simulated provider."""

import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frugalink
from frugalink.api import store as store_api
from frugalink.cache.sketch import compute_sketch, estimate_containment
from frugalink.connectors.mock import Mock
from tests.abbreviation_dataset import TEST_ALIASES, TRAINING_ALIASES

ALIASES = [*TEST_ALIASES, *TRAINING_ALIASES]
LEFT, RIGHT = map(list, zip(*TEST_ALIASES, strict=True))
OTHER_LEFT = [short_name for short_name, _ in TRAINING_ALIASES if short_name not in LEFT]
BUDGET = 6


@pytest.fixture
def run_link(tmp_path):
    """Return a function that links two datasets in one store, and returns the request count and the spending."""

    def run_link(left=LEFT, right=RIGHT, **options):
        mock = Mock(ALIASES)
        defaults = {"search": mock, "budget": BUDGET, "store": tmp_path / "store", "fp_cost": 9000}
        spending = frugalink.link(left, right, **defaults | options).summary.spending
        return mock.query_counts.total(), spending

    return run_link


@pytest.mark.parametrize(
    "changes",
    [
        {"left": [f"{LEFT[0]} x", *LEFT[1:]]},
        {"left": sorted(LEFT, reverse=True), "right": [name.upper() for name in sorted(RIGHT)]},
        {"left": RIGHT, "right": LEFT},
        {"left": LEFT[:15]},
        {"left": [*LEFT, *OTHER_LEFT[:10]]},
        {"left": [{"name": name, "checked": "yes"} for name in LEFT], "right": [{"name": name} for name in RIGHT]},
        {"context": "simulated", "fn_cost": 7000},
    ],
    ids=["edited", "sorted", "swapped", "subset", "extended", "column added", "other options"],
)
def test_run_on_mostly_the_same_records_continues_budget(run_link, changes):
    request_count, first_spending = run_link()
    assert (request_count, first_spending.spending_notes) == (BUDGET, [])
    request_count, spending = run_link(**changes)
    assert (request_count, spending.spent, spending.job) == (0, BUDGET, first_spending.job)
    assert f"mostly those of job {first_spending.job}" in "\n".join(spending.format_lines())


def test_continued_job_reuses_evidence_and_spends_only_a_raise(run_link):
    run_link()
    request_count, spending = run_link(LEFT[::-1], budget=BUDGET + 2)
    assert (request_count, spending.spent, spending.cache_hits) == (2, BUDGET + 2, BUDGET)


def test_new_list_against_same_reference_list_has_own_budget(run_link):
    run_link()
    request_count, spending = run_link(OTHER_LEFT)
    assert (request_count, spending.spent, spending.spending_notes) == (BUDGET, BUDGET, [])


def test_named_job_has_own_budget_whatever_its_records(run_link, tmp_path):
    first_job = run_link()[1].job
    assert run_link(job="second")[0] == BUDGET
    assert run_link(OTHER_LEFT, job="second")[0] == 0
    assert run_link(LEFT[1:])[1].job == first_job
    assert {usage.job for usage in store_api.show(tmp_path / "store").spending} == {first_job, "second"}
    with pytest.raises(frugalink.InputError, match="--job must be"):
        run_link(job=" ")


@pytest.mark.parametrize("job", [None, "named"])
def test_training_has_own_budget(run_link, tmp_path, job):
    def train(left):
        options = {"search": Mock(ALIASES), "budget": BUDGET, "store": tmp_path / "store", "job": job}
        sides = [[{"id": name, "name": name} for name in names] for names in (left, RIGHT)]
        return frugalink.train(*sides, matches=TEST_ALIASES, **options).summary.spending

    spending = train(LEFT)
    assert spending.requests > 0
    assert train(LEFT[::-1]).job == spending.job
    assert run_link(job=job)[0] == BUDGET


def test_export_carries_budget_of_edited_job(run_link, tmp_path):
    run_link()
    store_api.export_to(tmp_path / "export.jsonl.gz", tmp_path / "store")
    store_api.import_from(tmp_path / "export.jsonl.gz", tmp_path / "other store")
    assert run_link(LEFT[::-1], store=tmp_path / "other store")[0] == 0


def test_replay_does_not_wait_for_stored_quota(run_link):
    assert run_link(daily_quota=3, wait=False)[1].ending == "quota"
    request_count, spending = run_link(replay=True, wait=False)
    assert (request_count, spending.cache_hits, spending.resets_at) == (0, 3, None)
    assert spending.ending != "quota"


def test_run_cannot_omit_price_of_earlier_run(run_link):
    assert run_link(price=2)[0] == BUDGET / 2
    with pytest.raises(frugalink.InputError, match="Pass --price 2"):
        run_link(budget=2 * BUDGET)
    assert run_link(price=1, budget=BUDGET + 1)[0] == run_link(budget=BUDGET + 2)[0] == 1


def test_budget_with_price_zero_is_refused(run_link, tmp_path):
    with pytest.raises(frugalink.InputError, match="cannot limit requests whose price is 0"):
        run_link(price=0)
    assert store_api.show(tmp_path / "store").spending == []


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(100, 3000), st.integers(0, 3000), st.floats(0, 1))
def test_sketch_estimates_containment(size, extra_size, fraction):
    texts = [f"record {index}" for index in range(size)]
    shared_count = round(size * fraction)
    other_texts = [*random.Random(0).sample(texts, shared_count), *(f"other {index}" for index in range(extra_size))]
    tolerance = 0 if max(size, len(other_texts)) < 512 else 0.25
    estimate = estimate_containment(
        *(compute_sketch([pl.Series(each, dtype=pl.String)], len(each)) for each in (texts, other_texts))
    )
    assert estimate == pytest.approx(shared_count / size, abs=tolerance + 1e-9)
