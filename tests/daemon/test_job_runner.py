"""Which jobs a dying worker fails. A real worker cannot be made to die on one job, so this one is simulated."""

import asyncio
from types import SimpleNamespace

from frugalink.daemon.errors import WorkerDiedError
from frugalink.daemon.job_runner import JobRunner
from frugalink.daemon.schemas import Job


class SimulatedWorker:
    """Dies, with every job that it is running, shortly after it starts a job named "oversized"."""

    def __init__(self):
        self.runs = {}

    def create_proxy(self, on_progress):
        return SimpleNamespace(run_job=self.run_job)

    def kill(self):
        runs, self.runs = self.runs, {}
        for run in runs.values():
            run.set_exception(WorkerDiedError(set(runs)))

    async def run_job(self, job):
        run = self.runs[job.id] = asyncio.get_running_loop().create_future()
        if job.name == "oversized":
            asyncio.get_running_loop().call_soon(self.kill)
        await asyncio.wait([run], timeout=0.02)
        self.runs.pop(job.id, None)
        return run.result() if run.done() else "done"


async def test_only_the_job_that_kills_the_worker_fails():
    runner, names = JobRunner(SimulatedWorker()), ["small", "oversized", "small", "oversized", "small"]
    runs = (runner.run_job(Job(name=name), lambda changes: None) for name in names)
    outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [str, WorkerDiedError, str, WorkerDiedError, str]
