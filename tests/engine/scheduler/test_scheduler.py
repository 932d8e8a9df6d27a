"""Budgets, ordering, failures and stopping. Requests are counted at the server."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import pytest

from frugalink.cache import Store
from frugalink.cache.claims import RequestClaims
from frugalink.connectors import BadQuery, Query, Throttled, Unavailable
from frugalink.engine.scheduler import DirectDispatcher, Provider, ProviderResponse, ScheduledRequest, Scheduler
from frugalink.engine.sources.search.provider import open_search_provider
from frugalink.errors import InputError, ProviderError, StoreError
from tests.servers.loopback import DROP_CONNECTION, LoopbackServer, StubResponse

PROVIDER = Provider("api")


def count_statuses(outcomes):
    return Counter(outcome.status for outcome in outcomes)


def make_constant_request(key, value):
    async def fetch():
        return value

    return ScheduledRequest(PROVIDER, key, fetch)


def make_failing_request(key, error):
    async def fetch():
        raise error

    return ScheduledRequest(PROVIDER, key, fetch)


async def test_duplicate_and_cached_requests_are_not_charged(store, wiki, make_requests):
    requests = make_requests([*range(20), *range(20)])
    first_outcomes = await Scheduler(store, "first", 100).send_requests(requests)
    scheduler = Scheduler(store, "second", 0)
    cached_outcomes = await DirectDispatcher().dispatch_requests(scheduler, requests[:20], 1.0)
    assert [outcome.value for outcome in cached_outcomes] == [outcome.value for outcome in first_outcomes[:20]]
    assert [outcome.value["total"] for outcome in cached_outcomes] == [1, 0] * 10
    assert (len(wiki.received_queries), store.get_spent("first")) == (20, 20)
    assert (scheduler.spent, scheduler.cache_hit_count) == (0, 20)


async def test_budget_applies_across_runs_in_request_order(store, wiki, make_requests):
    requests = make_requests(range(30), price=0.1)
    for _ in range(2):
        scheduler = Scheduler(store, "job", 1.2)
        outcomes = await scheduler.send_requests(requests)
        assert [outcome.is_successful for outcome in outcomes] == [True] * 12 + [False] * 18
        assert (len(wiki.received_queries), scheduler.spent, scheduler.remaining_budget) == (12, 1.2, 0)
    outcomes = await Scheduler(store, "job", 2).send_requests(requests)
    assert count_statuses(outcomes) == {"cached": 12, "fetched": 8, "over_budget": 10}


async def test_request_is_charged_before_it_is_sent(store, wiki, make_requests):
    is_charged = []
    wiki.on_request = lambda request_count: is_charged.append(store.get_spent("job") >= request_count)
    await Scheduler(store, "job", 50).send_requests(make_requests(range(40)))
    assert is_charged == [True] * 40


async def test_replay_sends_nothing_and_reports_cache_misses(store, wiki, make_requests):
    requests = make_requests(range(5))
    await Scheduler(store, "job", 3).send_requests(requests)
    outcomes = await Scheduler(store, "job", 9, replay=True).send_requests(requests)
    assert count_statuses(outcomes) == {"cached": 3, "cache_miss": 2}
    assert len(wiki.received_queries) == 3


async def test_retries_complete_all_requests_and_charge_every_attempt(store, wiki, make_requests, clock):
    wiki.fault_rate = 0.2
    scheduler = Scheduler(store, "job", 999, clock=clock)
    outcomes = await scheduler.send_requests(make_requests(range(300)))
    assert [outcome.value["total"] for outcome in outcomes] == [1, 0] * 150
    assert len(wiki.successful_queries) == 300
    assert store.get_spent("job") == len(list(store.ledger.iter_entries())) == len(wiki.received_queries) > 350
    failures = scheduler.failed_attempt_count, scheduler.failed_attempt_cost
    assert failures == store.ledger.get_failures("job") == (len(wiki.received_queries) - 300,) * 2


async def test_variable_cost_is_reserved_and_then_settled(store):
    reserved_amounts = []

    async def fetch():
        reserved_amounts.append(store.get_spent("job"))
        await asyncio.sleep(0)
        return ProviderResponse("verdict", cost=1)

    requests = [ScheduledRequest(PROVIDER, str(index), fetch, max_cost=4) for index in range(20)]
    outcomes = await Scheduler(store, "job", 12).send_requests(requests)
    # The ninth request starts with 8 spent. After it, the remaining 3 cannot cover a maximum of 4.
    assert count_statuses(outcomes) == {"fetched": 9, "over_budget": 11}
    assert (reserved_amounts[0], max(reserved_amounts), store.get_spent("job")) == (4, 12, 9)
    assert [entry.price for entry in store.ledger.iter_entries()] == [1] * 9


@pytest.mark.parametrize(
    ("first_result", "failed_cost", "status"),
    [
        (Throttled("not processed"), 0, "fetched"),
        (Unavailable("timeout, which may have been billed"), 4, "fetched"),
        (ProviderResponse(None, cost=3, error=BadQuery("truncated")), 3, "failed"),
    ],
)
async def test_failed_attempt_of_variable_cost_is_charged_what_it_may_have_cost(
    store, clock, first_result, failed_cost, status
):
    results = [first_result, ProviderResponse("verdict", cost=1)]

    async def fetch():
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    scheduler = Scheduler(store, "job", 99, clock=clock)
    [outcome] = await scheduler.send_requests([ScheduledRequest(PROVIDER, "key", fetch, max_cost=4)])
    assert (outcome.status, scheduler.failed_attempt_count, scheduler.failed_attempt_cost) == (status, 1, failed_cost)
    assert scheduler.spent == failed_cost + len(store.list_keys("api")) == failed_cost + (status == "fetched")


def test_concurrent_jobs_pay_once_for_the_same_requests(store, wiki):
    async def run_job(job_index):
        with Store(store.path) as own_store:
            search = open_search_provider(wiki.spec, own_store, rate=10_000)
            requests = [search.build_request(Query((f"name{index}",))) for index in range(30)]
            barrier.wait()
            outcomes = await Scheduler(own_store, f"job{job_index}", 99).send_requests(requests)
            await search.close()
        return [outcome.value["total"] for outcome in outcomes]

    barrier = threading.Barrier(3)
    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(lambda index: asyncio.run(run_job(index)), range(3))) == [[1, 0] * 15] * 3
    assert sum(store.get_spent(f"job{index}") for index in range(3)) == len(wiki.received_queries) == 30
    assert not list((store.path / "leases").iterdir())


async def test_claim_of_suspended_process_times_out(store, monkeypatch):
    monkeypatch.setattr("frugalink.engine.scheduler.scheduler.CLAIM_TIMEOUT_SECONDS", 0.05)
    with closing(RequestClaims(store, "api")) as claims:
        claims.claim_requests({"key"})
        [outcome] = await Scheduler(store, "job", 1).send_requests([make_constant_request("key", 1)])
    assert outcome.status == "fetched"


async def test_concurrency_reaches_but_never_exceeds_limit(store):
    in_flight_count = max_in_flight_count = 0

    async def fetch():
        nonlocal in_flight_count, max_in_flight_count
        in_flight_count += 1
        max_in_flight_count = max(max_in_flight_count, in_flight_count)
        await asyncio.sleep(0.002)
        in_flight_count -= 1

    requests = [ScheduledRequest(PROVIDER, str(index), fetch) for index in range(40)]
    await Scheduler(store, "job", 99).send_requests(requests)
    assert max_in_flight_count == 8


async def test_request_waits_for_its_dependencies(store):
    async def add_values(*values):
        return sum(values)

    two, failing_request = make_constant_request("two", 2), make_failing_request("failing", BadQuery("no"))
    four = ScheduledRequest(PROVIDER, "four", add_values, (two, two))
    six = ScheduledRequest(PROVIDER, "six", add_values, (two, four))
    blocked_request = ScheduledRequest(PROVIDER, "blocked", add_values, (two, failing_request))
    scheduler = Scheduler(store, "job", 99)
    six_outcome, blocked_outcome = await scheduler.send_requests([six, blocked_request])
    assert (six_outcome.value, blocked_outcome.status, blocked_outcome.error, scheduler.spent) == (6, "failed", "no", 4)


async def test_fetched_value_equals_cached_value(store):
    requests = [make_constant_request("null", None), make_constant_request("tuple", {1: (2, 3)})]
    for status in ("fetched", "cached"):
        outcomes = await Scheduler(store, "job", 9).send_requests(requests)
        assert [(outcome.status, outcome.value) for outcome in outcomes] == [(status, None), (status, {"1": [2, 3]})]
    with pytest.raises(InputError, match="not JSON"):
        await Scheduler(store, "job", 9).send_requests([make_constant_request("set", {1})])


async def test_authentication_failure_costs_one_request(store, wiki, make_requests):
    wiki.handler = lambda _: StubResponse({}, 401)
    with pytest.raises(ProviderError, match="authentication failed"):
        await Scheduler(store, "job", 99).send_requests(make_requests(range(50)))
    assert len(wiki.requests) == 1


@pytest.mark.parametrize(("http_status", "expected_request_count"), [(500, 8), (429, 8), (400, 20)])
async def test_circuit_breaker_opens_and_recovers(
    store, wiki, make_requests, clock, http_status, expected_request_count
):
    requests = make_requests(range(100))
    provider, scheduler = requests[0].provider, Scheduler(store, "job", 999, clock=clock)
    wiki.handler = lambda _: StubResponse({}, http_status)
    outcomes = await scheduler.send_requests(requests)
    assert (len(wiki.requests), outcomes[-1].status) == (expected_request_count, "paused")
    assert f"HTTP {http_status}" in outcomes[-1].error
    assert not store.list_keys(provider.name)

    open_durations = []
    for _ in range(3):  # Each open period is longer, and ends with a single probe request.
        start_time = clock.get_time()
        await scheduler.wait_for_quota([provider])
        open_durations.append(round(clock.get_time() - start_time))
        await scheduler.send_requests(requests)
    assert (open_durations, len(wiki.requests)) == ([60, 120, 240], expected_request_count + 3)

    wiki.handler = wiki.handle_search
    await scheduler.wait_for_quota([provider])
    assert count_statuses(await scheduler.send_requests(requests)) == {"fetched": 100}


async def test_circuit_breaker_opens_after_two_timeouts(store, clock):
    async def simulate_timeout():
        clock.time += 15
        raise Unavailable("timeout")

    scheduler = Scheduler(store, "job", 99, clock=clock)
    outcomes = await scheduler.send_requests(
        ScheduledRequest(PROVIDER, str(index), simulate_timeout) for index in range(9)
    )
    assert count_statuses(outcomes) == {"paused": 9}
    assert scheduler.spent == 2


async def test_always_failing_request_does_not_block_others(store, clock):
    scheduler = Scheduler(store, "job", 999, clock=clock)
    valid_requests = [make_constant_request(str(index), index) for index in range(300)]
    outcomes = await scheduler.send_requests([make_failing_request("failing", Unavailable("no")), *valid_requests])
    assert (count_statuses(outcomes), scheduler.spent) == ({"failed": 1, "fetched": 300}, 308)


async def test_network_errors_of_resource_are_retried_without_leaking_api_key(store, clock):
    async def fetch():
        async with aiohttp.request("POST", f"{server.url}/?key=canary", raise_for_status=True) as response:
            return await response.json()

    request = ScheduledRequest(PROVIDER, "a", fetch)
    for response in (StubResponse({}, 500), DROP_CONNECTION):
        with LoopbackServer(lambda _, response=response: response) as server:
            [outcome] = await Scheduler(store, "job", 99, clock=clock).send_requests([request])
        assert (outcome.is_successful, len(server.requests)) == (False, 8)
        assert "canary" not in outcome.error


async def test_exception_in_fetch_is_raised_after_other_responses_are_stored(store):
    async def fetch_slowly():
        await asyncio.sleep(0.02)
        return "response"

    slow_request = ScheduledRequest(PROVIDER, "slow", fetch_slowly)
    requests = [make_constant_request("a", 1), slow_request, make_failing_request("bug", KeyError("x"))]
    with pytest.raises(KeyError):
        await Scheduler(store, "job", 9).send_requests(requests)
    assert store.get_value("api", "slow") == "response"


async def test_stop_completes_requests_in_flight(store, wiki, make_requests):
    requests, scheduler = make_requests(range(100)), Scheduler(store, "job", 999)
    wiki.on_request = lambda request_count: request_count >= 20 and scheduler.stop()
    outcomes = await scheduler.send_requests(requests)
    sent_count = len(wiki.received_queries)
    assert 20 <= sent_count < 28
    assert count_statuses(outcomes) == {"fetched": sent_count, "stopped": 100 - sent_count}
    assert len(store.list_keys(requests[0].provider.name)) == scheduler.spent == sent_count


async def test_stop_from_another_thread_interrupts_wait_for_quota(store, make_requests):
    requests = make_requests(range(9), daily_quota=4)
    scheduler = Scheduler(store, "job", 99, on_wait=lambda *_: threading.Timer(0.02, scheduler.stop).start())
    assert count_statuses(await scheduler.send_requests(requests)) == {"fetched": 4, "quota_exhausted": 5}
    await asyncio.wait_for(scheduler.wait_for_quota([requests[0].provider]), 20)
    assert count_statuses(await scheduler.send_requests(requests)) == {"cached": 4, "stopped": 5}


async def test_full_disk_stops_scheduler_and_preserves_stored_responses(store):
    execute_sql = store.key_value_store._cache._sql  # max_page_count applies only to the connection that sets it.
    execute_sql(f"PRAGMA max_page_count = {execute_sql('PRAGMA page_count').fetchone()[0] + 40}")
    requests, outcomes = [make_constant_request(str(index), "x" * 3000) for index in range(200)], []
    scheduler = Scheduler(store, "job", 999, on_outcome=outcomes.append)
    with pytest.raises(StoreError, match="disk is full"):
        await scheduler.send_requests(requests)
    fetched_count = count_statuses(outcomes)["fetched"]
    assert 0 < fetched_count <= scheduler.request_count <= fetched_count + 8
    store.close()
    with Store(store.path) as reopened_store:
        outcomes = await Scheduler(reopened_store, "job", 999).send_requests(requests)
    assert count_statuses(outcomes) == {"cached": fetched_count, "fetched": 200 - fetched_count}
