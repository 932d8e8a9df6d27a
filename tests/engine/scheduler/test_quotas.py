"""Quotas and rate limits across days, clock changes, jobs and threads."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress, pairwise
from time import monotonic
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.api.store import release, show
from frugalink.connectors import Capabilities, Query, Quota, QuotaSpent, ReportedQuota
from frugalink.engine.project import ProviderConfig
from frugalink.engine.scheduler import Provider, ProviderResponse, ScheduledRequest, Scheduler, create_provider
from frugalink.engine.sources.search.provider import open_search_provider
from tests.servers.loopback import StubResponse

TIMEZONES = ["UTC", "America/Los_Angeles", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]


def with_quotas(requests, *quotas):
    return [replace(request, provider=replace(request.provider, quotas=quotas)) for request in requests]


def count_fetched(outcomes):
    return sum(outcome.status == "fetched" for outcome in outcomes)


async def send_across_quota_resets(scheduler, requests):
    """Send `requests`, waiting whenever the quota is exhausted. Return their final outcomes, in any order."""
    final_outcomes = []
    while True:
        outcomes = await scheduler.send_requests(requests)
        final_outcomes += [outcome for outcome in outcomes if outcome.status != "quota_exhausted"]
        is_blocked = [outcome.status == "quota_exhausted" for outcome in outcomes]
        if not (requests := list(compress(requests, is_blocked))):
            return final_outcomes
        await scheduler.wait_for_quota([requests[0].provider])


@settings(derandomize=True, deadline=None)
@given(st.integers(1_700_000_000, 1_900_000_000), st.sampled_from(TIMEZONES), st.integers(1, 31))
def test_quota_window_is_local_day_or_month(timestamp, timezone, reset_day):
    def to_date(timestamp):
        return datetime.fromtimestamp(timestamp, ZoneInfo(timezone)).date()

    start, end = Quota(1, "day", timezone).get_window(timestamp)
    assert to_date(start - 1) < to_date(start) == to_date(timestamp) == to_date(end - 1) < to_date(end)
    start, end = Quota(1, "month", timezone, reset_day).get_window(timestamp)
    assert start <= timestamp < end < start + 32 * 86_400
    for boundary in (start, end):
        is_last_day_of_month = to_date(boundary + 86_400 + 7200).day == 1
        assert to_date(boundary - 1) < to_date(boundary)
        assert to_date(boundary).day == reset_day or (is_last_day_of_month and to_date(boundary).day < reset_day)


async def test_daily_quota_is_used_exactly_for_thirty_days(store, wiki, make_requests, clock):
    """Daylight saving time starts in Los Angeles on the 14th, and the job runs in three schedulers."""
    timezone, request_counts, reset_times = ZoneInfo("America/Los_Angeles"), Counter(), []
    wiki.on_request = lambda _: request_counts.update([datetime.fromtimestamp(clock.get_time(), timezone).date()])
    requests = with_quotas(make_requests(range(300)), Quota(10, timezone=timezone.key))
    for request_count in (95, 203, 300):
        scheduler = Scheduler(store, "job", 300, clock=clock, on_wait=lambda _, time: reset_times.append(time))
        outcomes = await send_across_quota_resets(scheduler, requests[:request_count])
        assert [outcome.is_successful for outcome in outcomes] == [True] * request_count
    assert {date.day: count for date, count in request_counts.items()} == dict.fromkeys(range(1, 31), 10)
    expected_times = [f"{day:02} 00:00" for day in range(2, 31)]
    assert [f"{time.astimezone(timezone):%d %H:%M}" for time in reset_times] == expected_times


async def test_daily_and_monthly_quotas_both_apply(store, wiki, make_requests, clock):
    request_counts = Counter()
    wiki.on_request = lambda _: request_counts.update([f"{datetime.fromtimestamp(clock.get_time(), UTC):%m-%d}"])
    requests = with_quotas(make_requests(range(12)), Quota(4), Quota(10, "month", reset_day=15))
    await send_across_quota_resets(Scheduler(store, "job", 99, clock=clock), requests)
    assert request_counts == {"03-01": 4, "03-02": 4, "03-03": 2, "03-15": 2}


async def test_setting_clock_back_does_not_reset_quota(store, make_requests, clock):
    requests = make_requests(range(50), daily_quota=10)

    async def run_job(request_count):
        return count_fetched(await Scheduler(store, "job", 99, clock=clock).send_requests(requests[:request_count]))

    assert await run_job(6) == 6
    clock.set_time("2027-02-27T09:00Z")
    assert await run_job(50) == 4
    clock.set_time("2027-03-01T10:00Z")
    assert await run_job(50) == 0
    scheduler = Scheduler(store, "job", 99, clock=clock)
    assert scheduler.get_remaining_requests(requests[0].provider) == 0
    assert f"{scheduler.get_quota_reset_time(requests[0].provider):%m-%d %H:%M}" == "03-02 00:00"
    clock.set_time("2027-03-02T00:01Z")
    assert await run_job(50) == 10


@pytest.mark.parametrize("is_quota_reported", [False, True])
async def test_clock_once_a_year_ahead_closes_provider_for_one_day_at_most(store, clock, is_quota_reported):
    async def fetch():
        return ProviderResponse(1, ReportedQuota(0, 3600) if is_quota_reported else None)

    provider = Provider("api", quotas=(Quota(1),))
    fetched_counts = []
    for time in ("2028-03-01T09:00Z", "2027-03-01T09:00Z", "2027-03-02T09:00Z", "2027-03-03T09:00Z"):
        clock.set_time(time)
        requests = [ScheduledRequest(provider, f"{time} {index}", fetch) for index in range(3)]
        fetched_counts.append(count_fetched(await Scheduler(store, "job", 99, clock=clock).send_requests(requests)))
    assert fetched_counts == [1, 0, 1, 1]
    assert [usage.day for usage in show(store.path).spending] == ["2027-03-02", "2027-03-03", "2028-03-01"]


async def test_release_stops_counting_requests_dated_in_the_future(store, make_requests, clock):
    requests = make_requests(range(30), daily_quota=10)
    await Scheduler(store, "job", 99).send_requests(requests[:3])
    clock.time = datetime.now(UTC).timestamp() + 365 * 86_400
    await Scheduler(store, "job", 99, clock=clock).send_requests(requests)
    assert show(store.path).providers[0].quota_left == 0
    release(requests[0].provider.name, store.path)
    assert count_fetched(await Scheduler(store, "job", 99).send_requests(requests)) == 7


async def test_stored_quota_binds_until_it_is_changed(store, make_requests, clock):
    async def run_job(**options):
        scheduler = Scheduler(store, "job", 99, clock=clock)
        return count_fetched(await scheduler.send_requests(make_requests(range(30), **options))), scheduler.list_notes()

    assert await run_job(daily_quota=10) == (10, [])
    fetched_count, [note] = await run_job()
    assert fetched_count == 0
    assert "limited to 10 requests a day" in note
    assert await run_job(daily_quota=12) == (2, [])
    clock.set_time("2027-03-02T09:00Z")
    assert (await run_job())[0] == 12
    release(make_requests([0])[0].provider.name, store.path, forget_limits=True)
    assert await run_job() == (6, [])


def test_stored_limit_overrides_only_a_looser_default(store):
    def get_limits(default_limit, **options):
        defaults = Capabilities(rate=default_limit, quota=Quota(default_limit))
        provider = create_provider("api", ProviderConfig(**options), defaults)
        provider = Scheduler(store, "job", 1).get_effective_provider(provider)
        return provider.rate, {quota.period: quota.limit for quota in provider.quotas}

    assert get_limits(5) == (5, {"day": 5})
    assert get_limits(50) == (50, {"day": 50})  # A default is not stored: an API key may raise it.
    assert get_limits(50, rate=9, daily_quota=8, monthly_quota=70) == (9, {"day": 8, "month": 70})
    assert get_limits(50) == (9, {"day": 8, "month": 70})
    assert get_limits(5) == (5, {"day": 5, "month": 70})
    assert get_limits(50, rate=99) == (99, {"day": 8, "month": 70})


@pytest.mark.parametrize("job_count", [1, 3])
async def test_requests_are_evenly_spaced(store, clock, job_count):
    """Only a lower bound is checked, which a slow machine cannot violate."""
    send_times = []

    async def fetch():
        send_times.append(monotonic())

    def make_requests(job_index):
        return [ScheduledRequest(Provider("api", rate=10), f"{job_index} {index}", fetch) for index in range(4)]

    schedulers = [Scheduler(store, "job", 99, clock=clock) for _ in range(job_count)]
    await asyncio.gather(*(scheduler.send_requests(make_requests(index)) for index, scheduler in enumerate(schedulers)))
    charge_times = [entry.charged_at for entry in store.ledger.iter_entries()]
    assert len(charge_times) == 4 * job_count
    assert min(later - earlier for earlier, later in pairwise(charge_times)) >= 0.1
    assert job_count > 1 or min(later - earlier for earlier, later in pairwise(send_times)) >= 0.095


async def test_requests_near_midnight_count_on_both_days(store, make_requests, clock):
    requests = make_requests(range(3), daily_quota=10)
    clock.set_time("2027-03-01T23:59:59Z")
    scheduler = Scheduler(store, "job", 99, clock=clock)
    await scheduler.send_requests(requests)
    clock.set_time("2027-03-02T08:00Z")
    assert scheduler.get_remaining_requests(requests[0].provider) == 7


async def test_job_without_quota_counts_towards_quota_of_other_jobs(store, make_requests, clock):
    await Scheduler(store, "first", 99, clock=clock).send_requests(make_requests(range(7)))
    requests = make_requests(range(7, 20), daily_quota=10)
    outcomes = await Scheduler(store, "second", 99, clock=clock).send_requests(requests)
    assert [outcome.status for outcome in outcomes] == ["fetched"] * 3 + ["quota_exhausted"] * 10


def test_jobs_on_threads_share_quota_and_rate_limit(store, wiki):
    async def run_job(job_index):
        search_provider = open_search_provider(wiki.spec, store, rate=30, daily_quota=45)
        requests = [search_provider.build_request(Query((f"name{job_index}x{index}",))) for index in range(40)]
        outcomes = await Scheduler(store, f"job{job_index}", 99).send_requests(requests)
        await search_provider.close()
        return count_fetched(outcomes)

    with ThreadPoolExecutor(4) as executor:
        fetched_count = sum(executor.map(lambda job_index: asyncio.run(run_job(job_index)), range(4)))
    assert fetched_count == len(wiki.received_queries) == 45
    charge_times = [entry.charged_at for entry in store.ledger.iter_entries()]
    assert min(later - earlier for earlier, later in zip(charge_times, charge_times[32:], strict=False)) >= 1


async def test_retry_after_delays_every_job(store, wiki, make_requests, clock):
    start_time, delays = clock.get_time(), []
    wiki.handler = lambda _: StubResponse({}, 429, {"Retry-After": "90"})
    await Scheduler(store, "first", 1, clock=clock).send_requests(make_requests([1]))
    wiki.handler, wiki.on_request = wiki.handle_search, lambda _: delays.append(clock.get_time() - start_time)
    await Scheduler(store, "second", 9, clock=clock).send_requests(make_requests([2]))
    assert delays == [pytest.approx(90)]


async def test_long_retry_after_exhausts_quota_until_release(store, wiki, make_requests):
    requests = make_requests(range(5))
    wiki.handler = lambda _: StubResponse({}, 429, {"Retry-After": "7200"})
    for _ in range(2):
        outcomes = await Scheduler(store, "job", 9).send_requests(requests)
        assert {outcome.status for outcome in outcomes} == {"quota_exhausted"}
    assert len(wiki.requests) == 1
    wiki.handler = wiki.handle_search
    release(requests[0].provider.name, store.path)
    assert count_fetched(await Scheduler(store, "job", 9).send_requests(requests)) == 5


@pytest.mark.parametrize("is_quota_reported", [True, False])
async def test_scheduler_waits_for_unconfigured_server_quota(store, clock, is_quota_reported):
    served_counts, rejected_counts = Counter(), Counter()

    async def fetch():
        day, second = divmod(clock.get_time(), 86_400)
        if served_counts[day] == 20:
            rejected_counts[day] += 1
            raise QuotaSpent("quota exhausted")
        served_counts[day] += 1
        reported_quota = ReportedQuota(20 - served_counts[day], 86_400 - second)
        for _ in range(served_counts[day] % 3 * 4):  # Responses arrive out of order.
            await asyncio.sleep(0)
        return ProviderResponse("found", reported_quota if is_quota_reported else None)

    requests = [ScheduledRequest(Provider("api"), str(index), fetch) for index in range(50)]
    assert count_fetched(await send_across_quota_resets(Scheduler(store, "job", 99, clock=clock), requests)) == 50
    assert list(served_counts.values()) == [20, 20, 10]
    assert max(rejected_counts.values(), default=0) <= (0 if is_quota_reported else 8)
