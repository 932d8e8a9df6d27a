"""Run jobs in the worker, and decide which of them is at fault when the worker dies."""

import asyncio
from contextlib import ExitStack
from datetime import UTC, datetime

from frugalink.daemon.errors import WorkerDiedError
from frugalink.daemon.rpc import ProgressCallback, WorkerClient
from frugalink.daemon.schemas import Job, JobChanges

MAX_SOLE_DEATHS = 3  # In one run of a job. A job that exhausts memory must not be retried forever.
DEATHS_BEFORE_ISOLATION = 2
MAX_SLEEP_SECONDS = 60  # The monotonic clock stops while the machine is suspended.


class JobRunner:
    """A death counts against a job only if no other job was being computed.

    Jobs that were busy at several deaths run one at a time, so that the next death identifies the one at fault.
    """

    def __init__(self, worker: WorkerClient) -> None:
        self._worker, self._isolation_lock = worker, asyncio.Lock()

    async def run_job(self, job: Job, on_progress: ProgressCallback) -> JobChanges:
        """Run `job` to its end. `on_progress` must apply its changes to `job`."""
        death_count = sole_death_count = 0
        while True:
            try:
                return await self._run_once(job, on_progress, is_isolated=death_count >= DEATHS_BEFORE_ISOLATION)
            except WorkerDiedError as error:
                death_count += job.id in error.busy_job_ids
                sole_death_count += error.busy_job_ids == {job.id}
                if sole_death_count == MAX_SOLE_DEATHS:
                    raise
            if job.waiting_until:
                await _sleep_until(job.waiting_until)
            on_progress({"state": "queued", "stage": None, "waiting_until": None})

    async def _run_once(self, job: Job, on_progress: ProgressCallback, is_isolated: bool) -> JobChanges:
        with ExitStack() as isolation:
            if is_isolated:
                await self._isolation_lock.acquire()
                isolation.callback(self._isolation_lock.release)

            def handle_progress(changes: JobChanges) -> None:
                on_progress(changes)
                if job.state == "waiting":
                    isolation.close()

            return await self._worker.create_proxy(handle_progress).run_job(job)


async def _sleep_until(time: datetime) -> None:
    while (remaining_seconds := (time - datetime.now(UTC)).total_seconds()) > 0:  # noqa: ASYNC110
        await asyncio.sleep(min(remaining_seconds, MAX_SLEEP_SECONDS))
