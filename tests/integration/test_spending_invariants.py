"""A stateful property test that interleaves jobs, crashes, provider faults, clock changes and edits of the input.

Each run has its own event loop and connection to the store, as a process has. The test advances a loop by a few
iterations at a time, so a crash can fall between any two steps of the scheduler. The oracle is the provider's own log.
"""

import asyncio
import random
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from frugalink.api.inputs import read_datasets
from frugalink.api.store import verify
from frugalink.cache import Store
from frugalink.cache.store import SECONDS_PER_DAY
from frugalink.connectors import BadQuery, Quota, Throttled, Unavailable
from frugalink.engine.config import JobConfig, JobContext
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.job_account import open_job_account
from frugalink.engine.job_id import compute_job_id
from frugalink.engine.scheduler import Clock, Provider, ProviderResponse, ScheduledRequest, Scheduler
from frugalink.errors import StoreError

BUDGET, DAILY_QUOTA, MAX_COST = 20, 9, 2
START_TIME = 1_804_000_000.0  # 15:06 UTC, so that the test's short delays never reach midnight.
SHARED_NAMES = [f"shared {index}" for index in range(4)]
RESULTS = ["success"] * 5 + ["unavailable", "throttled", "bad query", "unusable"]
INDICES = st.integers(0, 99)


class ManualClock(Clock):
    time = START_TIME

    def get_time(self):
        return self.time

    async def sleep(self, seconds):
        await asyncio.sleep(0)
        self.time += min(seconds, 0.2)


@dataclass(eq=False)
class Run:
    job_index: int
    loop: asyncio.AbstractEventLoop
    store: Store
    scheduler: Scheduler
    task: asyncio.Task = None
    charged_count: int = 0

    def has_unsent_charge(self):
        return self.charged_count > self.scheduler.request_count

    def advance(self, iteration_count):
        previous_count = self.store.ledger.count_requests("api")
        for _ in range(iteration_count):
            self.loop.call_soon(self.loop.stop)
            self.loop.run_forever()
        self.charged_count += self.store.ledger.count_requests("api") - previous_count


@dataclass(eq=False)
class Attempt:
    run: Run
    key: str
    future: asyncio.Future


class SpendingMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.store = Store(Path(self.temporary_directory.name, "store"))
        self.clock, self.runs, self.attempts = ManualClock(), [], []
        # Two jobs that have a minority of their records, and so of their requests, in common.
        self.names = [[*SHARED_NAMES, *(f"{prefix} {index}" for index in range(12))] for prefix in ("north", "south")]
        self.edit_count, self.accounts, self.billed_costs = 0, [set(), set()], [0, 0]
        self.counts_by_day, self.count_since_day_advanced = Counter(), 0
        self.responding_runs = {}  # By key: the run that received the response.
        self.reported_keys = set()  # Those that a scheduler has returned a response for.

    @initialize()
    def start_first_run(self):
        self.start_run(job_index=0, edit="none", sets_quota=True)

    @precondition(lambda self: len(self.runs) < 3)
    @rule(
        job_index=st.integers(0, 1),
        edit=st.sampled_from(["none", "shuffle", "space", "replace", "append"]),
        sets_quota=st.booleans(),
    )
    def start_run(self, job_index, edit, sets_quota):
        names, store = self.edit_names(job_index, edit), Store(self.store.path)
        datasets = read_datasets([{"name": name} for name in names], None)
        job_id = compute_job_id(datasets, ["link"], ["api"], [], [])
        records = RecordIndex(datasets, names)
        account = open_job_account(store, records, ["link"], job_id, [Provider("api")], JobConfig(), JobContext()).name
        self.accounts[job_index].add(account)

        def handle_outcome(outcome):
            if outcome.is_successful:
                self.reported_keys.add(outcome.value)

        options = {"clock": self.clock, "rng": random.Random(0), "on_outcome": handle_outcome}
        run = Run(job_index, asyncio.new_event_loop(), store, Scheduler(store, account, BUDGET, **options))
        provider = Provider("api", quotas=(Quota(DAILY_QUOTA),) if sets_quota else (), concurrency=3)
        requests = [self.make_request(run, provider, name.strip()) for name in names]
        run.task = run.loop.create_task(run.scheduler.send_requests(requests))
        self.runs.append(run)
        run.advance(12)

    def edit_names(self, job_index, edit):
        names, self.edit_count = self.names[job_index], self.edit_count + 1
        if edit == "shuffle":
            random.Random(self.edit_count).shuffle(names)
        elif edit == "space":
            names[0] += " "
        elif edit == "replace":
            names[-1] = f"new {self.edit_count}"
        elif edit == "append":
            names.append(f"new {self.edit_count}")
        return list(names)

    def make_request(self, run, provider, key):
        async def fetch():
            assert key not in self.responding_runs, "paid for twice"
            assert key not in [attempt.key for attempt in self.attempts], "in flight twice"
            self.counts_by_day[self.clock.time // SECONDS_PER_DAY] += 1
            self.count_since_day_advanced += 1
            self.billed_costs[run.job_index] += get_max_cost(key) or 1  # Until the provider responds.
            self.attempts.append(attempt := Attempt(run, key, run.loop.create_future()))
            return await attempt.future

        return ScheduledRequest(provider, key, fetch, max_cost=get_max_cost(key))

    @precondition(lambda self: self.attempts)
    @rule(results=st.lists(st.sampled_from(RESULTS), min_size=1, max_size=6), index=INDICES, steps=st.integers(0, 20))
    def respond(self, results, index, steps):
        for result in results:
            if not self.attempts:
                break
            attempt = self.attempts.pop(index % len(self.attempts))
            cost = 0.5 if get_max_cost(attempt.key) else None
            if cost and result in ("success", "unusable", "throttled"):
                self.billed_costs[attempt.run.job_index] -= MAX_COST - cost * (result != "throttled")
            if result == "success":
                self.responding_runs[attempt.key] = attempt.run
                attempt.future.set_result(ProviderResponse(attempt.key, cost=cost))
            elif result == "unusable":
                attempt.future.set_result(ProviderResponse(None, cost=cost, error=BadQuery("truncated")))
            else:
                errors = {"unavailable": Unavailable, "throttled": Throttled, "bad query": BadQuery}
                attempt.future.set_exception(errors[result](result))
            attempt.run.advance(steps)

    @precondition(lambda self: self.runs)
    @rule(index=INDICES, steps=st.integers(1, 40))
    def advance_run(self, index, steps):
        run = self.runs[index % len(self.runs)]
        run.advance(steps)
        if run.task.done():
            self.end_run(run)

    @precondition(lambda self: self.runs)
    @rule(index=INDICES)
    def stop_run(self, index):
        self.runs[index % len(self.runs)].scheduler.stop()

    @precondition(lambda self: self.runs)
    @rule(index=INDICES)
    def crash_run(self, index):
        run = self.runs[index % len(self.runs)]
        received_keys = [key for key, responding_run in self.responding_runs.items() if responding_run is run]
        lost_keys = [key for key in received_keys if self.store.get_entry("api", key) is None]
        assert len(lost_keys) + sum(attempt.run is run for attempt in self.attempts) <= 3
        for key in lost_keys:
            del self.responding_runs[key]
        self.end_run(run)

    def end_run(self, run):
        """Discard `run` without letting it write again."""

        def refuse_transaction():
            raise StoreError("the process has ended")

        if run.task.done():
            run.task.result()  # Raises the failed assertions of `fetch`.
            assert all(self.store.get_entry("api", key) for key, other in self.responding_runs.items() if other is run)
        assert not isinstance(run.scheduler._fatal_error, AssertionError), run.scheduler._fatal_error
        run.store.transaction = refuse_transaction
        run.loop.set_exception_handler(lambda loop, context: None)
        while tasks := asyncio.all_tasks(run.loop):
            for task in tasks:
                task.cancel()
            run.advance(3)
        run.loop.close()
        run.store.close()
        self.runs.remove(run)
        self.attempts = [attempt for attempt in self.attempts if attempt.run is not run]

    @rule(days=st.sampled_from([1, 1, 1, 2, 365, -1, -2, -365, None]))
    def change_clock(self, days):
        """Move the clock by `days`, or back to the start."""
        for run in self.runs:  # A request is sent within milliseconds of its charge.
            while run.has_unsent_charge():
                run.advance(1)
        new_time = START_TIME if days is None else self.clock.time + days * SECONDS_PER_DAY
        if new_time // SECONDS_PER_DAY > self.clock.time // SECONDS_PER_DAY:
            self.count_since_day_advanced = 0
        self.clock.time = new_time

    @invariant()
    def check_budgets(self):
        for accounts, billed_cost in zip(self.accounts, self.billed_costs, strict=True):
            assert len(accounts) <= 1
            assert billed_cost <= sum(map(self.store.get_spent, accounts)) <= BUDGET
        assert not self.accounts[0] & self.accounts[1]

    @invariant()
    def check_quota(self):
        assert max(self.count_since_day_advanced, 0, *self.counts_by_day.values()) <= DAILY_QUOTA

    @invariant()
    def check_reported_responses_are_stored(self):
        assert all(self.store.get_value("api", key) == key for key in self.reported_keys)

    def teardown(self):
        try:
            while self.runs:
                self.end_run(self.runs[0])
            costs = Counter()
            for entry in self.store.ledger.iter_entries():
                costs[entry.account] += entry.price
            assert all(self.store.get_spent(account) == cost for account, cost in costs.items())
            assert verify(self.store.path) == []
            # Whatever the clock has shown, a day on which nothing was sent has its whole quota.
            self.clock.time = START_TIME - 5000 * SECONDS_PER_DAY
            Scheduler(self.store, "probe", 1, clock=self.clock).get_remaining_requests(Provider("api"))
            self.clock.time += SECONDS_PER_DAY
            scheduler = Scheduler(self.store, "probe", 1, clock=self.clock)
            assert scheduler.get_remaining_requests(Provider("api", quotas=(Quota(DAILY_QUOTA),))) == DAILY_QUOTA
        finally:
            self.store.close()
            self.temporary_directory.cleanup()


def get_max_cost(key):
    """Half of the requests have a variable cost."""
    return MAX_COST if int(key[-1]) % 2 else None


def test_spending_invariants(monkeypatch):
    monkeypatch.setattr("frugalink.engine.scheduler.scheduler.POLL_SECONDS", 0)
    options = settings(
        derandomize=True, deadline=None, database=None, max_examples=30, stateful_step_count=50, phases=[Phase.generate]
    )
    run_state_machine_as_test(SpendingMachine, settings=options)
