"""The field scores of one job, which are computed once for each scoring key."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pydantic_core import to_json

from frugalink.daemon.schemas import Job, JobChanges
from frugalink.daemon.worker.job_factory import JobFactory, get_job_account
from frugalink.daemon.worker.job_files import JobFiles
from frugalink.engine.job import JobState
from frugalink.engine.model import Model
from frugalink.records.datasets import Datasets


class FieldScorer:
    """`semaphore` limits how many jobs are scored at a time."""

    def __init__(self, files: JobFiles, factory: JobFactory, semaphore: asyncio.Semaphore) -> None:
        self._files, self._factory, self._semaphore, self._lock = files, factory, semaphore, asyncio.Lock()
        self._tasks: dict[str, asyncio.Task[JobState]] = {}  # Only the latest, by its scoring key.

    async def get_state(self, job: Job, on_wait: Callable[[], None] | None = None) -> JobState:
        """Return the state without evidence or answers. Scoring cannot be interrupted, so it outlives its caller."""
        async with self._lock:
            if (key := get_scoring_key(job)) not in self._tasks:
                await self._semaphore.acquire()
                self._tasks = {key: asyncio.create_task(self._score_fields(job))}
                self._tasks[key].add_done_callback(partial(self._finish_scoring, key))
            task = self._tasks[key]
        if on_wait and not task.done():
            on_wait()
        state = await asyncio.shield(task)
        config = self._factory.create_scoring_job(job).config
        return replace(state, costs=config.get_error_costs(state.model.threshold_log_odds))

    def _finish_scoring(self, key: str, task: asyncio.Task[JobState]) -> None:
        self._semaphore.release()
        if task.exception() and self._tasks.get(key) is task:
            self._tasks = {}

    async def _score_fields(self, job: Job) -> JobState:
        return await asyncio.to_thread(self._compute_state, job, await self._files.load_datasets(job))

    def _compute_state(self, job: Job, datasets: Datasets) -> JobState:
        files, scoring_job = self._files, self._factory.create_scoring_job(job)
        if job.task:  # The entries are scored later, once they have been looked up.
            return self._factory.create_evidence_job(job, get_job_account(job), (0, 0)).score_fields(datasets)
        if job.model_origin != "learned":
            if (scores := files.load_score_cache()) is not None:
                scores = files.stored_index.extend_scores(Model.load(files.model_path), datasets, scores)
            return scoring_job.score_fields(datasets, score_cache=scores)
        if job.state == "done" and job.summary:  # Training again would be slower, and could differ after an upgrade.
            scoring_job = self._factory.create_scoring_job(job, model=files.model_path, fields=None)
            state = scoring_job.score_fields(datasets, score_cache=files.load_score_cache())
            return replace(state, notes=job.summary["notes"])
        if (labels := files.read_training_labels(job, datasets)) is None:
            return scoring_job.score_fields(datasets)
        # The snapshot only trains the model. The current answers, which may be more, constrain the result.
        return scoring_job.score_fields(datasets, labels).apply_answers(None)


def get_scoring_key(job: Job) -> str:
    """Return all inputs of `score_fields`, as JSON. The text is hashed into the names of output directories."""
    values: JobChanges = {"fp_cost": job.fp_cost, "fn_cost": job.fn_cost, "fields": job.fields}
    values |= {"cardinality": job.cardinality, "seed": job.seed, "records": job.record_counts}
    values |= {name: value for name, value in (("rules", job.rules), ("synonyms", job.synonyms)) if value}
    return to_json(values | {"model": job.model_origin, "lesson": job.training_snapshot_number}).decode()
