"""Look-ups in a simulated register, with and without a right dataset."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

import frugalink
from frugalink.connectors.lookup import EntryDetails
from frugalink.connectors.lookup.function import LookupFunction
from frugalink.engine.sources import factory
from tests.simulated_register import generate_firms


@pytest.fixture
def firms():
    return generate_firms()


@pytest.fixture(scope="module")
def baseline():
    firms = generate_firms()
    return frugalink.link(firms.suppliers, firms.firms)


@pytest.fixture
def link(firms, tmp_path):
    return lambda **options: frugalink.link(
        firms.suppliers, options.pop("right", firms.firms), **{"lookup": firms.look_up, "store": tmp_path} | options
    )


def test_lookups_link_former_names_with_fewer_requests_than_records(firms, link, baseline):
    result = link(budget=75)
    assert firms.compute_f1(baseline) < 0.85
    assert firms.compute_f1(result) > 0.98
    assert len(firms.calls) == len(set(firms.calls)) == result.summary.spending.spent <= 75


def test_explanation_shows_entry_and_sums_to_log_odds(link):
    result = link(budget=75)
    explanation = result.explain("S3", "F3")
    assert (explanation.linked, explanation.evidence, explanation.snippets[0].url) == (True, "found", "F3")
    assert "city: Town 3" in explanation.snippets[0].snippet
    assert max(explanation.shares, key=lambda share: share.log_odds).reason == "evidence: lookup: same entry"
    assert explanation.probability == pytest.approx(result.links.filter(left_id="S3")["probability"].item(), abs=1e-5)


def test_dry_run_replay_and_larger_budget(firms, link):
    forecast = link(budget=30, dry_run=True).summary.spending.forecast
    assert (forecast.spend, firms.calls) == (30, [])
    links = link(budget=30).links
    assert any(query.endswith(firms.calls[0]) for query in forecast.first_queries)
    assert link(budget=30, replay=True).links.equals(links)
    assert link(budget=50).summary.spending.requests == 20
    assert len(set(firms.calls)) == len(firms.calls) == 50


def test_daily_quota_ends_run(firms, link):
    assert link(budget=75, daily_quota=10, wait=False).summary.spending.ending == "quota"
    assert len(firms.calls) == 10


def test_ignored_column_is_not_sent(firms, link):
    for record in firms.suppliers:
        record |= {"secret": "x", "country": "FR"}
    records = []
    link(lookup=lambda record: records.append(record) or [], fields={"secret": "ignore"}, budget=3, right=None)
    assert {frozenset(record) for record in records} == {frozenset(["id", "name", "country"])}


def test_register_that_shows_neither_alias_nor_score_is_trusted(firms, link):
    def get_owner(record):
        best = firms.look_up(record)[0]
        return [{"id": best["id"], "name": best["name"]}] if best["score"] >= 3 else []

    assert firms.compute_f1(link(lookup=get_owner, budget=80)) > 0.97


@pytest.mark.parametrize("entry_count", [0, 1, 5])
def test_useless_register_is_dropped_and_does_no_harm(firms, link, baseline, entry_count):
    calls = []

    def get_random_firms(record):
        calls.append(record)
        return random.Random(record["name"]).sample(firms.firms, entry_count)

    assert firms.compute_f1(link(lookup=get_random_firms, budget=200)) >= firms.compute_f1(baseline) - 0.005
    assert len(calls) <= 32
    assert firms.compute_f1(link(lookup=[get_random_firms, firms.look_up], budget=110, job="both")) > 0.97


def test_cheaper_of_two_equal_registers_gets_most_requests(firms, link, tmp_path):
    (path := tmp_path / "register.jsonl").write_text("\n".join(map(json.dumps, firms.entries)))
    (project := tmp_path / "frugalink.toml").write_text(
        f'[providers.expensive]\nconnector = "local:{path}"\nprice = 5\n'
    )
    counts = link(
        lookup=["expensive", firms.look_up], project=project, budget=70, store=tmp_path / "store"
    ).summary.spending.by_source
    assert counts["lookup 2"] > 50 > 5 > counts.get("lookup", 0)


def test_details_are_requested_after_their_lookup_and_reused(firms, link, monkeypatch, tmp_path):
    """The right dataset has the former names, which only an entry's details show."""
    entries, events = {entry["id"]: entry for entry in firms.entries}, []
    right = [
        {"id": firm["id"], "name": entries[firm["id"]]["aliases"][0]} if index % 2 else firm
        for index, firm in enumerate(firms.firms)
    ]
    firms.suppliers = [
        {"id": left_id, "name": entries[right_id]["name"]} for left_id, right_id in sorted(firms.matches)
    ]

    def look_up(record):
        found = [
            {"id": entry["id"], "name": entry["name"]} for entry in firms.entries if entry["name"] == record["name"]
        ]
        events.extend(("lookup", entry["id"]) for entry in found)
        return found

    class DetailedRegister(LookupFunction):
        supports_details = True

        async def look_up(self, query):
            return replace(await super().look_up(query), has_details=True)

        async def fetch_details(self, entry_id):
            assert ("lookup", entry_id) in events
            events.append(("details", entry_id))
            return EntryDetails(tuple(entries[entry_id]["aliases"]))

    monkeypatch.setattr(factory, "open_lookup", lambda function, **settings: DetailedRegister(function))
    result = link(right=right, lookup=look_up, budget=300)
    assert firms.compute_f1(result) > 0.97
    assert max(Counter(events).values()) == 1
    assert link(right=right, lookup=look_up, budget=0, job="other").links.equals(result.links)


def test_failing_details_are_given_up_and_lookups_continue(firms, link, monkeypatch):
    class FailingDetails(LookupFunction):  # Its `fetch_details` raises.
        supports_details = True

        async def look_up(self, query):
            return replace(await super().look_up(query), has_details=True)

    del firms.firms[::2]
    monkeypatch.setattr(factory, "open_lookup", lambda function, **settings: FailingDetails(function))
    result, firm_ids = link(budget=400), {firm["id"] for firm in firms.firms}
    assert 0 < result.summary.spending.failed <= 24
    assert set(result.links["left_id", "right_id"].rows()) >= {pair for pair in firms.matches if pair[1] in firm_ids}


def test_dedupe_joins_records_that_resolve_to_one_entry(firms, tmp_path):
    result = frugalink.dedupe(firms.suppliers + firms.firms, lookup=firms.look_up, budget=200, store=tmp_path)
    clusters = dict(result.clusters.select("id", "cluster").rows())
    assert sum(clusters[left] == clusters[right] for left, right in firms.matches) >= 0.97 * len(firms.matches)
    assert len(set(clusters.values())) >= len(clusters) - len(firms.matches)


def test_namesakes_are_not_joined_by_their_common_entry(firms, tmp_path):
    rng = random.Random(0)
    records = [
        {"id": f"{index}{branch}{copy}", "name": firm["name"], **values}
        for index, firm in enumerate(firms.firms[:60])
        for branch in "ab"[: 1 + index % 2]
        for values in [{"phone": f"020 {rng.randrange(10**7, 10**8)}", "email": f"{rng.randrange(10**6)}@example.org"}]
        for copy in range(1 + index % 3 // 2)
    ]
    (path := tmp_path / "register.jsonl").write_text("\n".join(map(json.dumps, firms.entries)))
    result = frugalink.dedupe(records, lookup=f"local:{path}", store=tmp_path / "store")
    assert result.summary.clusters == frugalink.dedupe(records).summary.clusters


def test_model_uses_lookups_with_and_without_training_on_them(firms, link, tmp_path):
    other = generate_firms(seed=1)
    options = {"matches": sorted(other.matches), "store": tmp_path / "training"}
    with_lookups = frugalink.train(other.suppliers, other.firms, lookup=other.look_up, budget=300, **options).model
    without_lookups = frugalink.train(other.suppliers, other.firms, **options).model
    assert "lookup: rank" in with_lookups.evidence_classifier.attributes
    for index, model in enumerate((with_lookups, without_lookups)):
        assert firms.compute_f1(link(model=model, budget=80, store=tmp_path / str(index))) > 0.97


def test_training_accepts_detail_requests_without_record_indices(firms, monkeypatch, tmp_path):
    class DetailedRegister(LookupFunction):
        supports_details = True

        async def look_up(self, query):
            return replace(await super().look_up(query), has_details=True)

        async def fetch_details(self, entry_id):
            return EntryDetails((), {})

    monkeypatch.setattr(factory, "open_lookup", lambda function, **settings: DetailedRegister(function))
    right = firms.firms[::2]
    matches = sorted(pair for pair in firms.matches if pair[1] in {firm["id"] for firm in right})
    result = frugalink.train(firms.suppliers, right, matches=matches, lookup=firms.look_up, budget=600, store=tmp_path)
    assert result.summary.spending.by_source["lookup details"] > 0
    assert result.model.evidence_classifier is not None


def test_link_without_right_dataset_returns_entries(firms, link):
    firms.suppliers.append({"id": "copy", "name": firms.suppliers[0]["name"].upper()})
    firms.matches.add(("copy", "F0"))
    result = link(right=None, budget=1000)
    spending = result.summary.spending
    assert firms.compute_f1(result) == 1
    assert (len(firms.calls), spending.requests, spending.cache_hits, spending.ending) == (150, 150, 0, "settled")
    row = result.links.filter(left_id="S3").row(0, named=True)
    assert (row["right_id"], row["right_name"], row["right_city"]) == ("F3", firms.entries[3]["name"], "Town 3")
    assert result.explain("S3", "F3").snippets[0].url == "F3"
    assert link(right=None, budget=1000).links.equals(result.links)
    assert len(firms.calls) == 150


def test_link_without_right_dataset_keeps_budget_and_resumes(firms, link):
    assert link(right=None, budget=1000, dry_run=True).summary.spending.forecast.spend == 150
    assert link(right=None, budget=40).summary.spending.ending == "budget"
    assert link(right=None, budget=40).summary.spending.requests == 0
    assert link(right=None, budget=100).summary.spending.requests == 60
    assert len(set(firms.calls)) == len(firms.calls) == 100


def test_link_without_right_dataset_asks_second_register_for_the_rest(firms, link):
    def look_up_half(record):
        return [entry for entry in firms.look_up(record) if int(entry["id"][1:]) % 2]

    result = link(right=None, lookup=[look_up_half, firms.look_up], budget=1000)
    assert result.summary.links >= len(firms.matches)
    assert result.summary.spending.requests < 220


@pytest.mark.parametrize("record_count", [1, 3])
def test_link_without_right_dataset_handles_few_records_and_no_entries(firms, link, record_count):
    del firms.suppliers[record_count:]
    assert link(right=None, budget=10).links["right_id"].to_list() == ["F0", "F1", "F2"][:record_count]
    assert link(right=None, lookup=lambda record: [], budget=10).summary.links == 0
