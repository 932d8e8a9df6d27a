"""The acquisition loop, with a real store and a search provider that counts its queries."""

import asyncio
import gc
import json
import weakref
from dataclasses import replace
from itertools import pairwise

import pytest

import frugalink
from frugalink.cache import Store
from frugalink.connectors import BadQuery, SearchResult
from frugalink.connectors.mock import Mock
from frugalink.engine.evidence.acquisition_loop import AcquisitionLoop
from frugalink.engine.scheduler import Scheduler
from tests.abbreviation_dataset import ALIASES, TEST_ALIASES, TRAINING_ALIASES, compute_f1, get_links, make_datasets
from tests.servers.wiki import WikiServer, make_alias_pages


@pytest.mark.parametrize("classifier", ["adtree", "svm"])
def test_f1_increases_with_budget(classifier, trained, link, search, tmp_path):
    scores = []
    for budget in (0, 4, 10, 20, 60):
        search.query_counts.clear()
        result = link(model=trained(classifier), budget=budget, store=tmp_path / str(budget))
        assert search.query_counts.total() == result.summary.spending.spent <= budget
        scores.append(compute_f1(result))
    assert all(later > earlier - 0.01 for earlier, later in pairwise(scores))
    assert scores[0] < 0.87 < 0.95 < scores[-1]


def test_search_discovers_pairs_missed_by_blocking(link):
    baseline, result = link(search=None), link(budget=60)
    discovered = get_links(result) - set(baseline.scores.select("left_id", "right_id").rows())
    assert len(discovered & set(TEST_ALIASES)) >= 10
    assert "never candidates" in baseline.explain(*min(discovered)).why


def test_non_candidate_reset_appears_in_explanation_but_not_in_reasons(link):
    baseline, result = link(search=None), link(budget=60)
    explanation = result.explain(*min(get_links(result) - set(baseline.scores.select("left_id", "right_id").rows())))
    (reset,) = (share for share in explanation.shares if share.reason.startswith("reset to the usual odds"))
    assert reset.value is None
    assert not result.links["reasons"].str.contains("reset").any()


def test_search_improves_f1_without_labels(link):
    assert compute_f1(link(model=None, budget=80)) > compute_f1(link(model=None, search=None)) + 0.08


def test_rerun_and_replay_send_no_requests_and_write_identical_files(link, search, tmp_path):
    def write_outputs(**options):
        link(budget=25, out=tmp_path / "links.csv", scores=tmp_path / "scores.csv", **options)
        return (tmp_path / "links.csv").read_bytes(), (tmp_path / "scores.csv").read_bytes()

    first = write_outputs()
    link(budget=100, fp_cost=5000)  # Another job adds to the store meanwhile.
    search.query_counts.clear()
    assert write_outputs() == write_outputs(replay=True) == first
    assert not search.query_counts


def test_larger_budget_resumes_job(link, search):
    assert link(budget=10).summary.spending.ending == "budget"
    spending = link(budget=18).summary.spending
    assert (spending.spent, spending.requests, search.query_counts.total(), max(search.query_counts.values())) == (
        18,
        8,
        18,
        1,
    )


def test_responses_of_other_jobs_cost_nothing(link, search):
    link(budget=60)
    search.query_counts.clear()
    other_result = link(TEST_ALIASES[:100], budget=0)
    assert not search.query_counts
    assert compute_f1(other_result, TEST_ALIASES[:100]) > 0.95


def test_replay_reports_cache_miss_count(link, search):
    result = link(budget=12, replay=True)
    assert (result.summary.spending.lacking, search.query_counts.total()) == (12, 0)
    assert "lacked 12 results" in str(result.summary)


def test_acquisition_stops_when_price_exceeds_benefit(link, tmp_path):
    costs = (0.05, 5, 500)
    spendings = [link(fp_cost=cost, store=tmp_path / str(cost)).summary.spending for cost in costs]
    assert {spending.ending for spending in spendings} == {"settled"}
    assert 0 == spendings[0].spent < spendings[1].spent < spendings[2].spent < len(TEST_ALIASES)


def test_planner_limits_requests_to_uninformative_provider(link, tmp_path):
    class EmptyProvider(Mock):
        async def search(self, query):
            return SearchResult((), 0, False)

    forecast_spend = link(search=EmptyProvider(), dry_run=True, fp_cost=2).summary.spending.forecast.spend
    assert link(search=EmptyProvider(), fp_cost=2).summary.spending.spent < 0.8 * forecast_spend


def test_dry_run_forecasts_queries_without_sending_or_writing(link, search, tmp_path):
    before = link(budget=30, daily_quota=10, dry_run=True, out=tmp_path / "links.csv").summary
    forecast = before.spending.forecast
    assert not search.query_counts
    assert not (tmp_path / "links.csv").exists()
    assert (forecast.spend, forecast.days) == (30, 3)
    result = link(budget=30)
    assert set(forecast.first_queries) <= set(map(search.render, search.query_counts))
    assert result.summary.expected_errors < forecast.expected_errors < 0.6 * before.expected_errors


def test_training_respects_budget_and_reuses_responses(search, tmp_path):
    def train_model(**options):
        return frugalink.train(
            *make_datasets(TRAINING_ALIASES),
            matches=TRAINING_ALIASES,
            search=search,
            budget=40,
            price=2,
            store=tmp_path,
            **options,
        )

    assert train_model(dry_run=True).summary.spending.forecast.spend <= 40
    assert not search.query_counts
    first = train_model().model.to_json()
    assert 15 <= search.query_counts.total() <= 20
    search.query_counts.clear()
    assert train_model().model.to_json() == first
    assert not search.query_counts


def test_search_fails_over_to_next_cheapest_provider_after_quota(link, tmp_path):
    with WikiServer(make_alias_pages(ALIASES)) as cheap, WikiServer(make_alias_pages(ALIASES)) as expensive:
        (tmp_path / "project.toml").write_text(
            'search = ["expensive", "cheap"]\n'
            f'[providers.cheap]\nconnector = "{cheap.spec}"\nprice = 0.5\ndaily_quota = 8\nrate = 1000\n'
            f'[providers.expensive]\nconnector = "{expensive.spec}"\nprice = 2\nrate = 1000\n'
        )
        spending = link(search=None, project=tmp_path / "project.toml", budget=20).summary.spending
    assert (len(cheap.received_queries), len(expensive.received_queries), spending.spent) == (8, 8, 20)


def test_remote_provider_requires_budget(link):
    with WikiServer([]) as wiki, pytest.raises(frugalink.InputError, match="--budget"):
        link(search=wiki.spec)
    assert not wiki.received_queries


def test_every_query_includes_context(link, search):
    link(budget=5, context="simulated")
    assert {query.context for query in search.query_counts} == {("simulated",)}


def test_queries_are_not_batched_without_boolean_operators(link, search):
    search.capabilities = replace(search.capabilities, supports_boolean_operators=False)
    link(budget=20)
    assert search.query_counts.total() == 20
    assert not any(query.any_of for query in search.query_counts)


def test_missing_name_is_not_searched_or_linked(search, tmp_path):
    left, right = (
        [*side, {"id": "blank", "name": " "}, {"id": "dash", "name": "--"}] for side in make_datasets(TEST_ALIASES[:30])
    )
    result = frugalink.link(left, right, search=search, store=tmp_path)
    assert search.query_counts
    assert all(term.strip(" -") for query in search.query_counts for term in (*query.all_of, *query.any_of))
    assert "blank" not in {*pair for pair in get_links(result)}


def test_failed_request_is_reported_and_retried_in_next_run(link, search):
    original_search = search.search

    async def reject_fourth_query(query):
        if len(search.query_counts) == 3:
            search.query_counts[query] += 1
            raise BadQuery("not today")
        return await original_search(query)

    search.search = reject_fourth_query
    result = link(budget=20)
    failed_names = result.summary.spending.without_evidence
    assert result.summary.spending.failed == 1
    assert "not today" in str(result.summary)
    failed_pairs = result.scores.filter(evidence="failed")
    assert len(failed_pairs) > 0
    assert all(
        left in failed_names or right in failed_names
        for left, right in failed_pairs.select("left_id", "right_id").rows()
    )
    assert link(budget=60).scores.filter(evidence="failed").is_empty()


def test_answers_constrain_links_and_get_no_requests(link, search):
    (a, b), (c, d) = TEST_ALIASES[:2]
    answers = [(left, right, True) for left, right in [(a, d), *TEST_ALIASES[2:]]] + [(c, b, False)]
    result = link(answers=answers)
    assert get_links(result) == {(a, d), *TEST_ALIASES[2:]}
    assert {term for query in search.query_counts for term in (*query.all_of, *query.any_of)} <= {b, c}
    assert result.explain(c, b).why == "Not linked, as a person decided."


def test_search_improves_deduplication(search, tmp_path):
    def make_records(aliases):
        return [record for side in make_datasets(aliases) for record in side]

    options = {"search": search, "store": tmp_path}
    model = frugalink.train(make_records(TRAINING_ALIASES), matches=TRAINING_ALIASES, budget=500, **options).model
    assert "smaller: hit count" in model.evidence_classifier.attributes

    def count_clusters(**options):
        clusters = dict(frugalink.dedupe(make_records(TEST_ALIASES), model=model, **options).clusters.rows())
        return sum(clusters[short] == clusters[long] for short, long in TEST_ALIASES), len(set(clusters.values()))

    (before, _), (after, cluster_count) = (
        count_clusters(),
        count_clusters(budget=100, store=tmp_path / "new", search=search),
    )
    assert after > max(before + 20, 0.85 * len(TEST_ALIASES))
    assert cluster_count > 0.95 * len(TEST_ALIASES)


async def test_cancelled_job_stores_in_flight_responses(trained, tmp_path):
    slow_search = Mock(ALIASES, latency=0.2)
    job = asyncio.create_task(
        frugalink.link_async(*make_datasets(TEST_ALIASES), model=trained(), search=slow_search, store=tmp_path)
    )
    while slow_search.query_counts.total() < 3:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    with Store(tmp_path) as store:
        assert len(store.list_keys(slow_search.name)) == slow_search.query_counts.total()


def test_progress_reports_spend_and_uncertain_pair_count(link):
    events = []
    summary = link(budget=20, progress=events.append).summary
    round_events = [progress for progress in events if progress.in_doubt is not None]
    assert (round_events[0].spent, round_events[-1].spent, round_events[-1].in_doubt) == (0, 20, summary.in_doubt)
    assert json.loads(json.dumps(summary.to_json()))["spent"] == 20


def test_result_does_not_keep_loop_scheduler_or_store_alive(link, trained, monkeypatch):
    trained()
    references = []
    for cls in (AcquisitionLoop, Scheduler, Store):

        def record_instance(self, *args, initialize=cls.__init__, **kwargs):
            references.append(weakref.ref(self))
            initialize(self, *args, **kwargs)

        monkeypatch.setattr(cls, "__init__", record_instance)
    result = link(budget=10)
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert result.state.evidence.forecast_error_curve()
