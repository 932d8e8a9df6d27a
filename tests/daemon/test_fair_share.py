import asyncio
import itertools
from collections import Counter

import pytest

from frugalink.cache import Store
from frugalink.connectors import Quota
from frugalink.daemon.worker.fair_share import FairShareDispatcher
from frugalink.engine.scheduler import Provider, ScheduledRequest, Scheduler


async def run_competing_jobs(store, benefits, quotas, budget=1000):
    """Run jobs that send in rounds, with a planning delay between rounds. Return the account of each request."""
    dispatcher, provider = FairShareDispatcher(), Provider("p", quotas=quotas, concurrency=3)
    senders, in_flight_count, max_in_flight_count = [], 0, 0

    async def run_job(account, benefit_per_request):
        async def fetch_response():
            nonlocal in_flight_count, max_in_flight_count
            senders.append(account)
            in_flight_count += 1
            max_in_flight_count = max(max_in_flight_count, in_flight_count)
            await asyncio.sleep(0.001)
            in_flight_count -= 1

        scheduler, numbers = Scheduler(store, account, budget), itertools.count()
        with dispatcher.keep_queue_positions(account):
            while True:
                requests = [ScheduledRequest(provider, f"{account} {next(numbers)}", fetch_response) for _ in range(8)]
                outcomes = await dispatcher.dispatch_requests(scheduler, requests, benefit_per_request)
                if not all(outcome.is_successful for outcome in outcomes):
                    return
                await asyncio.sleep(0.01)

    await asyncio.gather(*(run_job(account, benefit) for account, benefit in benefits.items()))
    assert max_in_flight_count <= provider.concurrency
    return senders


def make_request(provider, key):
    return ScheduledRequest(provider, key, lambda: asyncio.sleep(0, key))


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


async def test_scarce_quota_is_shared_by_benefit_without_starvation(store):
    benefits = {"low": 0.001, "medium": 20, "high": 50}
    request_counts = Counter(await run_competing_jobs(store, benefits, (Quota(150, "month"),)))
    assert request_counts.total() == 150
    assert dict(request_counts) == pytest.approx({"high": 100, "medium": 40, "low": 10}, abs=5)


@pytest.mark.parametrize("quotas", [(), (Quota(1000),)])
async def test_sufficient_quota_is_shared_regardless_of_benefit(store, quotas):
    senders = await run_competing_jobs(store, {"low": 0.001, "high": 50}, quotas, budget=40)
    assert Counter(senders) == {"low": 40, "high": 40}
    assert senders[:40].count("low") >= 16


async def test_idle_job_is_skipped_after_timeout(store):
    timestamps = itertools.count(step=6)
    dispatcher, provider = FairShareDispatcher(get_time=lambda: next(timestamps)), Provider("p", quotas=(Quota(50),))
    await dispatcher.dispatch_requests(Scheduler(store, "idle", 100), [make_request(provider, "idle 0")], 100)
    requests = [make_request(provider, f"active {number}") for number in range(10)]
    outcomes = await dispatcher.dispatch_requests(Scheduler(store, "active", 100), requests, 1)
    assert [outcome.status for outcome in outcomes] == ["fetched"] * 10


async def test_mixed_batch_uses_each_providers_queue_and_keeps_request_order(store):
    limited, unlimited = Provider("limited", quotas=(Quota(2),), concurrency=1), Provider("unlimited")
    requests = [make_request(provider, str(index)) for index, provider in enumerate([limited, unlimited] * 3)]
    outcomes = await FairShareDispatcher().dispatch_requests(Scheduler(store, "job", 100), requests, 1)
    assert [outcome.value for outcome in outcomes] == ["0", "1", "2", "3", None, "5"]
    assert outcomes[4].status == "quota_exhausted"
