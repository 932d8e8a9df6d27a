"""The job state machine. Each transition is saved before it is acknowledged, so a restart resumes from it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from frugalink.daemon import limits
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.job_repository import JobRepository
from frugalink.daemon.job_runner import JobRunner
from frugalink.daemon.rpc import AnswerEdit, WorkerClient
from frugalink.daemon.schemas import (
    ACTIVE_STATES,
    SOURCE_KINDS,
    AnswerChange,
    Job,
    JobChanges,
    JobOptions,
    JsonObject,
    Upload,
)
from frugalink.errors import FrugalinkError, InputError, StoreError

logger = logging.getLogger("frugalink")
RESTARTING_OPTIONS = {"budget", "threshold", *SOURCE_KINDS}
OPTIONS_MUTABLE_AFTER_START = {"name", "survivorship", "reconcile_budget", *RESTARTING_OPTIONS}
STATE_ATTRIBUTES = ("state", "stage", "waiting_until")


class JobManager:
    def __init__(self, config: DaemonConfig) -> None:
        self.worker = WorkerClient(config, self._handle_job_progress)
        self._runner, self._repository = JobRunner(self.worker), JobRepository(config.jobs_directory)
        self.jobs = {job.id: job for job in self._repository.load_jobs()}
        self.is_draining = False
        self._providers: dict[str, JsonObject] = {}
        self._tasks: dict[str, set[asyncio.Task[None]]] = {}
        self._change_events: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def load_providers(self) -> None:
        """Start the worker, and raise if it cannot open a provider."""
        await self.worker.proxy.check_providers()
        providers = await self.worker.proxy.list_providers()
        self._providers = {provider["name"]: provider for provider in providers}

    def resume_active_jobs(self) -> None:
        """Resume the jobs that were active when the daemon last exited."""
        for job in self.jobs.values():
            if job.state in ACTIVE_STATES:
                self._apply_changes(job, {"state": "queued", "stage": None, "waiting_until": None})
                self._start_task(job, self._run_job(job))

    async def drain_jobs(self) -> None:
        """Store in-flight responses and stop the worker. Active jobs stay active on disk, for the next start."""
        self.is_draining = True
        for job_id in list(self._change_events):
            self._notify_subscribers(job_id)
        await asyncio.gather(*(self._stop_job(self.jobs[job_id]) for job_id in list(self._tasks)))
        await self.worker.close()

    def get_job(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise ApiError(404, f"There is no job with the id {job_id!r}.")
        return self.jobs[job_id]

    async def create_job(
        self, options: JobOptions, uploads: Mapping[str, Upload], should_start: bool, links_to_register: bool = False
    ) -> Job:
        if len(self.jobs) >= limits.MAX_STORED_JOBS:
            raise ApiError(429, f"The limit of {limits.MAX_STORED_JOBS:,} stored jobs is reached. Delete a job first.")
        job = Job.model_validate(options.model_dump(include=set(JobOptions.model_fields)))
        job.task = "link" if links_to_register else None
        self._validate_job(job, should_start)
        self._validate_budget_has_effect(job)
        try:
            self._apply_changes(job, await self.worker.proxy.create_job(job, uploads, should_start))
            self._validate_job(job, should_start)  # The queue may have filled during the call.
            job.state = "queued" if should_start else "draft"
            self.jobs[job.id] = job
            await (self._restart_job(job) if should_start else self._save_changes(job))
        except FrugalinkError:
            self.jobs.pop(job.id, None)
            await self._repository.delete_job(job)
            raise
        return job

    async def update_job(self, job: Job, changes: JobChanges, required_state: str | None = None) -> None:
        allowed_states = [required_state] if required_state else ["draft", "paused", "done", "failed", *ACTIVE_STATES]
        if changes.keys() == {"name"} and not required_state:
            allowed_states = []
        async with self._lock_job(job, "be changed", *allowed_states):
            changes = {name: value for name, value in changes.items() if value != getattr(job, name)}
            is_unstarted = job.state == "draft" or (job.state == "failed" and not job.summary)
            if not is_unstarted:
                if immutable_options := changes.keys() - OPTIONS_MUTABLE_AFTER_START:
                    raise ApiError(409, f"{min(immutable_options)} cannot be changed once a job has started.")
                _validate_budget_change(job, changes)
            changed_job, affects_results = job.model_copy(update=changes), bool(changes.keys() & RESTARTING_OPTIONS)
            should_restart = job.state in ("done", *ACTIVE_STATES) and affects_results
            if is_unstarted or affects_results:
                self._validate_job(changed_job, should_restart)
            if changes.keys() & {"budget", *SOURCE_KINDS}:
                self._validate_budget_has_effect(changed_job)
            if "budget" in changes:
                changes["covered_record_counts"] = [0, 0]  # A larger budget applies to all records.
            if not is_unstarted and set(changed_job.list_sources()) != set(job.list_sources()):
                changes["source_revision"] = job.source_revision + 1
            await (self._restart_job(job, **changes) if should_restart else self._save_changes(job, **changes))
            if affects_results and not should_restart:
                self._start_task(job, self._refresh_summary(job))

    async def resume_job(self, job: Job) -> None:
        async with self._lock_job(job, "be resumed", "draft", "paused", "failed", *ACTIVE_STATES):
            if job.state not in ACTIVE_STATES:
                self._validate_job(job, should_run=True)
                await self._restart_job(job)

    async def pause_job(self, job: Job) -> None:
        async with self._lock_job(job, "be paused", "paused", *ACTIVE_STATES):
            await self._stop_job(job, state="paused")
            self._start_task(job, self._refresh_summary(job))

    async def cancel_job(self, job: Job) -> None:
        async with self._lock_job(job, "be cancelled", "draft", "paused", "failed", "cancelled", *ACTIVE_STATES):
            await self._stop_job(job, state="cancelled")
            self._start_task(job, self._refresh_summary(job))

    async def delete_job(self, job: Job, required_state: str | None = None) -> None:
        async with self._lock_job(job, f"be deleted as a {required_state}", *filter(None, [required_state])):
            await self._stop_job(job, state="cancelled")
            del self.jobs[job.id]
            await self.worker.proxy.evict_job(job)
            await self._repository.delete_job(job)

    async def add_records(self, job: Job, uploads: Mapping[str, Upload], changes: JobChanges) -> None:
        async with self._lock_job(job, "accept more records", "done"):
            _validate_budget_change(job, changes)
            self._validate_job(job, should_run=True)
            await self._restart_job(job, **changes, **await self.worker.proxy.add_records(job, uploads))

    async def retrain_model(self, job: Job) -> None:
        async with self._lock_job(job, "be retrained", "done", "paused", *ACTIVE_STATES):
            if job.model_origin == "given":
                raise ApiError(409, "This job's model was uploaded, so it cannot be retrained.")
            self._validate_job(job, should_run=job.state != "paused")
            await self._apply_edit(job, await self.worker.proxy.snapshot_answers(job))

    async def edit_answers(self, job: Job, edit: Callable[[], Awaitable[AnswerEdit]]) -> list[AnswerChange]:
        """Call `edit`, which changes the answers in the worker, and return the answers that it replaced."""
        async with self._lock_job(job):
            previous_answers, changes = await edit()
            await self._apply_edit(job, changes)
            return previous_answers

    @contextmanager
    def subscribe_to_changes(self, job: Job) -> Iterator[asyncio.Event]:
        """Yield an event that is set whenever `job` changes."""
        if sum(map(len, self._change_events.values())) >= limits.MAX_EVENT_STREAMS:
            raise ApiError(429, f"The limit of {limits.MAX_EVENT_STREAMS} open event streams is reached.")
        change_event = asyncio.Event()
        self._change_events[job.id].add(change_event)
        try:
            yield change_event
        finally:
            self._change_events[job.id].remove(change_event)
            if not self._change_events[job.id]:
                del self._change_events[job.id]

    def _validate_job(self, job: Job, should_run: bool) -> None:
        for kind, name in job.list_sources():
            if name not in (names := [key for key, provider in self._providers.items() if provider["kind"] == kind]):
                available = ", ".join(names) or f"none, as the daemon was started without --{kind}"
                raise InputError(f"There is no provider {name!r}. Available providers: {available}.")
            if should_run and self._providers[name]["remote"] and self._providers[name]["price"] and job.budget is None:
                raise InputError(f"The remote provider {name!r} requires a budget. Set what this job may spend.")
        is_enqueued = should_run and job.state not in ACTIVE_STATES
        if is_enqueued and sum(other.state in ACTIVE_STATES for other in self.jobs.values()) >= limits.MAX_ACTIVE_JOBS:
            raise ApiError(429, f"The limit of {limits.MAX_ACTIVE_JOBS} active jobs is reached. Retry later.")

    def _validate_budget_has_effect(self, job: Job) -> None:
        providers = [self._providers[name] for _, name in job.list_sources()]
        is_free = not any(provider["price"] for provider in providers)
        if job.budget is not None and is_free and any(provider["remote"] for provider in providers):
            raise InputError("A budget cannot limit requests whose price is 0. Omit it to send as many as are useful.")

    @asynccontextmanager
    async def _lock_job(self, job: Job, action: str = "", *allowed_states: str) -> AsyncIterator[None]:
        """Hold the job's lock. Raise if it was deleted, or if `allowed_states` is given and lacks its state."""
        async with self._locks.setdefault(job.id, asyncio.Lock()):
            self.get_job(job.id)
            if allowed_states and job.state not in allowed_states:
                raise ApiError(409, f"The job is {job.state}, so it cannot {action}.")
            yield

    async def _apply_edit(self, job: Job, changes: JobChanges) -> None:
        """Save `changes` to the answers or the training snapshot, and bring the results up to date."""
        # An active run planned its requests under the previous answers, and only a run saves a retrained model.
        if job.state in ACTIVE_STATES or (job.state == "done" and "training_snapshot_number" in changes):
            await self._restart_job(job, **changes)
        else:
            await self._save_changes(job, **changes)
            await self._refresh_summary(job)

    async def _restart_job(self, job: Job, **changes: Any) -> None:
        """Cancel any current run and start a new one. The worker first completes the in-flight requests."""
        for task in self._tasks.get(job.id, ()):
            task.cancel()
        try:
            await self._save_changes(job, **changes, state="queued", stage=None, waiting_until=None, error=None)
        except StoreError as error:
            self._apply_changes(job, {"state": "failed", "error": str(error)})
            raise
        self._start_task(job, self._run_job(job))

    async def _stop_job(self, job: Job, **changes: Any) -> None:
        tasks = list(self._tasks.get(job.id, ()))
        for task in tasks:
            task.cancel()
        await self._save_changes(job, **changes, stage=None, waiting_until=None)
        if tasks:
            await asyncio.wait(tasks)
            await self._save_changes(job)  # `spent` now includes the requests that were in flight.

    def _start_task(self, job: Job, coroutine: Coroutine[Any, Any, None]) -> None:
        if self.is_draining:
            return coroutine.close()

        def remove_task(task: asyncio.Task[None]) -> None:
            self._tasks[job.id].remove(task)
            if not self._tasks[job.id]:
                del self._tasks[job.id]

        task = asyncio.create_task(coroutine)
        self._tasks.setdefault(job.id, set()).add(task)
        return task.add_done_callback(remove_task)

    async def _run_job(self, job: Job) -> None:
        task = asyncio.current_task()

        def handle_progress(changes: JobChanges) -> None:
            ignored = STATE_ATTRIBUTES if task and task.cancelling() else ()  # This run is superseded.
            self._apply_changes(job, {name: value for name, value in changes.items() if name not in ignored})

        try:
            final_changes = {**await self._runner.run_job(job, handle_progress), "state": "done"}
        except FrugalinkError as error:
            final_changes = {"state": "failed", "error": str(error)}
        logger.info("Job %s ended with state=%s, spent=%g.", job.id, final_changes["state"], job.spent)
        await self._save_changes(job, **final_changes, stage=None, waiting_until=None)

    async def _refresh_summary(self, job: Job) -> None:
        if job.summary:
            with suppress(FrugalinkError):  # The summary stays unchanged, and a download reports the same error.
                await self.worker.proxy.refresh_summary(job)

    def _handle_job_progress(self, job: Job, changes: JobChanges) -> None:
        """Any call that recomputes a job's results publishes their summary."""
        if job.id in self.jobs and any(getattr(job, name) != value for name, value in changes.items()):
            self._apply_changes(job, changes)
            self._start_task(job, self._save_changes(job))

    async def _save_changes(self, job: Job, **changes: Any) -> None:
        self._apply_changes(job, changes)
        await self._repository.save_job(job)

    def _apply_changes(self, job: Job, changes: JobChanges) -> None:
        for name, value in changes.items():
            setattr(job, name, value)
        self._notify_subscribers(job.id)

    def _notify_subscribers(self, job_id: str) -> None:
        for change_event in self._change_events.get(job_id, ()):
            change_event.set()


def _validate_budget_change(job: Job, changes: JobChanges) -> None:
    budget, minimum = changes.get("budget", job.budget), job.spent if job.budget is None else job.budget
    if budget is not None and budget < minimum:
        raise ApiError(409, f"Once started, budget must be at least {minimum:g}, got {budget:g}. Pause to spend less.")
