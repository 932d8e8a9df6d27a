"""One job in the worker's memory. It runs the stages of `LinkageJob` and caches their result.

Every view, download and summary comes from that one cached result, so they always agree.
"""

import asyncio
import secrets
import shutil
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from frugalink.api.answer_log import Answer, AnswerLog, to_labels
from frugalink.api.results import Result
from frugalink.daemon.schemas import Job, JobChanges
from frugalink.daemon.worker.downloads import get_renderer
from frugalink.daemon.worker.field_scoring import FieldScorer, get_scoring_key
from frugalink.daemon.worker.job_factory import JobFactory, get_job_account
from frugalink.daemon.worker.job_files import JobFiles, write_output
from frugalink.daemon.worker.progress import (
    PROGRESS_CALLBACK,
    ProgressPublisher,
    read_account_totals,
    serialize_spending,
    serialize_summary,
)
from frugalink.daemon.worker.reconciliation import Reconciler
from frugalink.daemon.worker.result_browser import ResultBrowser, ResultIndex
from frugalink.daemon.worker.review import ReviewQueue
from frugalink.engine.job import JobState, LinkageJob
from frugalink.records.datasets import Datasets
from frugalink.records.table import Pairs

type EvidenceStage = Callable[[JobState], Awaitable[JobState]]
MIN_REFRESH_INTERVAL_SECONDS = 1.0
MAX_REFRESH_TIME_FRACTION = 0.1  # Of a run's time.


@dataclass(frozen=True)
class _CachedResult:
    evidence_key: str
    answers: list[Answer]
    result: Result


class JobSession:
    """Everything cached here can be recomputed from the job's files and the store."""

    def __init__(self, job: Job, factory: JobFactory, scoring_semaphore: asyncio.Semaphore) -> None:
        self._factory, self.files = factory, JobFiles(job, factory.config)
        self._field_scorer = FieldScorer(self.files, factory, scoring_semaphore)
        self.review_queue, self.reconciler = ReviewQueue(self.files), Reconciler(self.files, factory)
        self._browser = ResultBrowser()
        self._cached: _CachedResult | None = None
        self._run_key: str | None = None  # Replaces the evidence key while a run acquires evidence.
        self._links_before_training: dict[int, Pairs | None] = {}  # By the number of the new training snapshot.
        self._result_lock, self._run_lock = asyncio.Lock(), asyncio.Lock()

    async def run_job(self, job: Job, publisher: ProgressPublisher) -> JobChanges:
        """Run `job` to completion, waiting for quotas to reset. If cancelled, store in-flight responses first."""
        async with self._run_lock:
            await asyncio.to_thread(self._factory.get_sources(job).record_sources, job)
            state = await self._field_scorer.get_state(
                job, on_wait=lambda: publisher.publish_changes(state="running", stage="comparing fields")
            )
            publisher.publish_changes(state="running")
            answers = self.files.answer_log.current_answers
            evidence_stage: EvidenceStage = self._create_evidence_job(job).load_cached_evidence
            if job.list_sources():
                evidence_stage = partial(self._acquire_evidence, job, publisher)
            state = await _run_with_answers(job, evidence_stage, state, answers)
            publisher.publish_changes(state="running", stage="writing", waiting_until=None)
            job = job.model_copy(update={"state": "done", "spent": (state.spending or job).spent})
            async with self._result_lock:
                self._run_key = _get_evidence_key(job)  # Other calls still carry the running job.
                result = (await self._cache_result(job, self._run_key, answers, state)).result
            try:
                if job.model_origin == "learned":
                    await asyncio.to_thread(state.model.save, self.files.model_path)
                await asyncio.to_thread(lambda: self.files.save_score_cache(state.problem.scorer.export_score_cache()))
                if job.index and not job.task:
                    await asyncio.to_thread(self.files.stored_index.load_index, state.model, state.datasets)
                await self.render_output(job, "clusters.csv" if state.datasets.is_deduplication else "links.csv")
            finally:
                self._run_key = None
            totals = {"spent": job.spent, "cache_hit_count": state.spending.cache_hits if state.spending else 0}
            return totals | {"spending": serialize_spending(result)}

    async def forecast_spend(self, job: Job) -> Result:
        state, answers = await self._field_scorer.get_state(job), self.files.answer_log.current_answers
        return Result(await _run_with_answers(job, self._create_evidence_job(job).forecast_spend, state, answers))

    async def get_result(self, job: Job) -> Result:
        """Return the result under the stored evidence and the current answers. No request is sent."""
        async with self._result_lock:
            return (await self._update_result(job)).result

    async def render_output(self, job: Job, file_name: str) -> Path:
        """Return the path of the output `file_name`, and write the file unless it is up to date."""
        render = get_renderer(job, file_name)
        async with self._result_lock:
            answers = self.files.answer_log.current_answers
            if (path := self.files.get_output_directory(self._get_result_key(job), answers) / file_name).exists():
                return path
            cached = await self._update_result(job)
        path = self.files.get_output_directory(cached.evidence_key, cached.answers) / file_name
        await asyncio.to_thread(lambda: write_output(path, render(cached.result)))
        return path

    async def save_cluster_ids(self, job: Job) -> None:
        """Save the current clusters, so that their ids are preserved when records are added."""
        result = await self.get_result(job)
        ids, clusters = result.state.datasets.ids, result.clusters["cluster"]
        await asyncio.to_thread(self.files.save_previous_clusters, ids, clusters)

    async def get_datasets(self, job: Job) -> Datasets:
        """Return the records that answers can name, which include a register's entries."""
        return (await self.get_result(job)).state.datasets if job.task else await self.files.load_datasets(job)

    async def get_result_index(self, job: Job) -> ResultIndex:
        return await asyncio.to_thread(self._browser.get_index, await self.get_result(job))

    async def get_linked_pairs(self, job: Job) -> Pairs | None:
        """Return None if the job has no results yet."""
        return (await self.get_result(job)).state.resolver.linked_pairs if job.summary else None

    async def edit_answers(self, job: Job, edit: Callable[[AnswerLog], object]) -> JobChanges:
        """Apply `edit` to the answer log. A model that was trained on a changed or removed answer is replaced."""
        is_trained = job.training_snapshot_number > 0
        links = await self.get_linked_pairs(job) if is_trained else None
        await asyncio.to_thread(edit, self.files.answer_log)
        changes: JobChanges = {"answer_count": len(self.files.answer_log.current_answers)}
        if is_trained and not self.files.is_training_snapshot_current(job.training_snapshot_number):
            changes |= await self.save_training_snapshot(job, links)
        return changes

    async def save_training_snapshot(self, job: Job, previous_links: Pairs | None) -> JobChanges:
        """Select the current answers for training. The next result is compared with `previous_links`."""
        snapshot_number = job.training_snapshot_number + 1
        self._links_before_training = {snapshot_number: previous_links}
        await asyncio.to_thread(self.files.save_training_snapshot, snapshot_number)
        return {"training_snapshot_number": snapshot_number, "model_origin": "learned", "learning": None}

    async def _acquire_evidence(self, job: Job, publisher: ProgressPublisher, state: JobState) -> JobState:
        account = get_job_account(job)

        async def refresh_result() -> None:
            async with self._result_lock:
                self._run_key = secrets.token_hex(8)
                await self._update_result(job)

        async def refresh_continuously() -> None:
            delay = MIN_REFRESH_INTERVAL_SECONDS
            while await publisher.progress_event.wait():
                await asyncio.sleep(delay)
                publisher.progress_event.clear()
                start_time = time.monotonic()
                await refresh_result()
                publisher.publish_changes(**read_account_totals(self._factory.config.store_directory, account))
                delay = max((time.monotonic() - start_time) / MAX_REFRESH_TIME_FRACTION, MIN_REFRESH_INTERVAL_SECONDS)

        refresh_task = asyncio.create_task(refresh_continuously())
        try:
            await refresh_result()
            with self._factory.dispatcher.keep_queue_positions(account):
                return await self._create_evidence_job(job, progress=publisher.publish_progress).acquire_evidence(state)
        finally:
            refresh_task.cancel()
            self._run_key = None
            publisher.publish_changes(**read_account_totals(self._factory.config.store_directory, account))

    async def _update_result(self, job: Job) -> _CachedResult:
        """The caller holds `_result_lock`."""
        answers, key = self.files.answer_log.current_answers, self._get_result_key(job)
        if self._cached and self._cached.evidence_key == key:
            if self._cached.answers == answers:
                return self._cached
            return await self._cache_result(job, key, answers, await _apply_answers(self._cached.result.state, answers))
        state = await self._field_scorer.get_state(job)
        if job.state == "draft" and not job.task:
            state = await _apply_answers(state, answers)
        else:
            state = await _run_with_answers(job, self._create_evidence_job(job).load_cached_evidence, state, answers)
        return await self._cache_result(job, key, answers, state)

    async def _cache_result(self, job: Job, key: str, answers: list[Answer], state: JobState) -> _CachedResult:
        """Make `state` the job's result, and publish its summary. The caller holds `_result_lock`."""

        def build_result() -> tuple[Result, JobChanges]:
            # Files of an earlier process may differ, for example if another job has added to the store since.
            shutil.rmtree(self.files.get_output_directory(key, answers), ignore_errors=True)
            result = Result(state, self.files.previous_clusters, job.survivorship)
            return result, {"summary": serialize_summary(result)}

        result, changes = await asyncio.to_thread(build_result)
        self._cached = _CachedResult(key, answers, result)
        if (before := self._links_before_training.pop(job.training_snapshot_number, None)) is not None:
            after = state.resolver.linked_pairs
            kept_count = int(np.isin(after.keys, before.keys).sum())
            counts = {"added": len(after) - kept_count, "removed": len(before) - kept_count}
            changes["learning"] = {"answers": len(answers), **counts}
        if job.state != "draft":
            PROGRESS_CALLBACK.get()(changes)
        return self._cached

    def _get_result_key(self, job: Job) -> str:
        return self._run_key or _get_evidence_key(job)

    def _create_evidence_job(self, job: Job, **overrides: Any) -> LinkageJob:
        left_count, right_count = job.covered_record_counts
        return self._factory.create_evidence_job(job, get_job_account(job), (left_count, right_count), **overrides)


async def _run_with_answers(job: Job, stage: EvidenceStage, state: JobState, answers: list[Answer]) -> JobState:
    if job.task:  # The answers name entries, which exist only after the stage.
        return await _apply_answers(await stage(state), answers)
    return await stage(await _apply_answers(state, answers) if answers else state)


async def _apply_answers(state: JobState, answers: list[Answer]) -> JobState:
    return await asyncio.to_thread(lambda: state.apply_answers(to_labels(answers, state.datasets)))


def _get_evidence_key(job: Job) -> str:
    """Return all inputs of the result except the answers. The text is hashed into the names of output directories."""
    values: list[Any] = [get_scoring_key(job), job.search, float(job.spent), job.state == "done" and [job.budget]]
    if any(later_values := [job.lookup, job.judge, job.threshold, job.source_revision, job.survivorship]):
        values.append(later_values)
    return repr(tuple(values))
