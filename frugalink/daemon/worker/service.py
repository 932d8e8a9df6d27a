"""The RPC methods, and an LRU cache of job sessions. Each call carries the current `Job`, so no state is essential."""

import asyncio
import gc
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from frugalink.api.answer_log import COLUMNS
from frugalink.api.explanation import Explanation
from frugalink.api.results import Result
from frugalink.cache import Store
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.rpc import AnswerEdit
from frugalink.daemon.schemas import AnswerChange, Job, JobChanges, JsonObject, Upload
from frugalink.daemon.worker.answers import AnswerLookup, search_answers, validate_answer_ids
from frugalink.daemon.worker.field_description import describe_fields
from frugalink.daemon.worker.job_factory import JobFactory, get_reconciliation_account
from frugalink.daemon.worker.job_files import JobFiles
from frugalink.daemon.worker.job_session import JobSession
from frugalink.daemon.worker.progress import PROGRESS_CALLBACK, ProgressPublisher, serialize_spending, serialize_summary
from frugalink.daemon.worker.providers import ProviderCatalog
from frugalink.daemon.worker.record_details import describe_record
from frugalink.daemon.worker.regrouping import list_join_answers, list_split_answers
from frugalink.daemon.worker.review import serialize_explanation
from frugalink.daemon.worker.uploaded_files import preview_upload, read_uploaded_datasets, read_uploaded_model
from frugalink.engine.config import JobConfig
from frugalink.records.fields import check_fields, infer_fields
from frugalink.records.writer import write_atomically

MAX_CONCURRENT_SCORING_JOBS = 3
MAX_CACHED_SESSIONS, MAX_CACHED_RECORDS = 8, 500_000  # Idle jobs stay in memory for review, within these limits.
LARGE_RECORD_COUNT = 10_000


class WorkerService:
    """Implements `WorkerApi`. Each method holds its session in a local variable, which keeps the session alive."""

    def __init__(self, config: DaemonConfig, catalog: ProviderCatalog) -> None:
        self._config, self._catalog, self._factory = config, catalog, JobFactory(config, catalog.sources)
        self._scoring_semaphore = asyncio.Semaphore(MAX_CONCURRENT_SCORING_JOBS)
        self._sessions: WeakValueDictionary[str, JobSession] = WeakValueDictionary()
        self._recent_sessions: OrderedDict[str, tuple[JobSession, int]] = OrderedDict()  # With their record counts.

    async def check_providers(self) -> None:
        JobConfig.from_options(project=self._config.project, **self._config.provider_limits)  # Validates the limits.
        if self._catalog.errors:
            raise self._catalog.errors[0]

    async def list_providers(self) -> list[JsonObject]:
        return self._catalog.describe_providers()

    async def preview_upload(self, upload: Upload) -> JsonObject:
        return await asyncio.to_thread(preview_upload, upload)

    async def drain_requests(self) -> None:
        await asyncio.gather(*(session.reconciler.stop_acquisition() for session in list(self._sessions.values())))

    async def create_job(self, job: Job, uploads: Mapping[str, Upload], should_start: bool) -> JobChanges:
        """Validate and save `uploads`. A draft need not have any field to compare yet."""

        def save_uploads() -> JobChanges:
            datasets, files = read_uploaded_datasets(uploads), JobFiles(job, self._config)
            is_deduplication = datasets.is_deduplication and not job.task
            model = read_uploaded_model(uploads["model"], is_deduplication) if "model" in uploads else None
            if model and not job.task:
                check_fields(model.matcher.fields, datasets)
            elif should_start and not job.task:
                infer_fields(datasets, job.fields)
            changes = files.save_tables(datasets.tables)
            if model:
                model.save(files.model_path)
                changes["model_origin"] = "given"
            return changes | {"name": job.name or " and ".join(changes["source_names"])[:300]}

        return await asyncio.to_thread(save_uploads)

    async def add_records(self, job: Job, uploads: Mapping[str, Upload]) -> JobChanges:
        session = self._get_session(job)
        datasets = await asyncio.to_thread(read_uploaded_datasets, uploads, await session.files.load_datasets(job))
        if job.is_deduplication:
            check_fields((await session.get_result(job)).state.problem.fields, datasets)
            await session.save_cluster_ids(job)
        changes = await asyncio.to_thread(session.files.save_tables, datasets.tables, job)
        is_frozen = job.model_origin == "learned" and not job.task
        return changes | {
            "covered_record_counts": [*job.record_counts, 0][:2],
            "model_origin": "kept" if is_frozen else job.model_origin,
        }

    async def snapshot_answers(self, job: Job) -> JobChanges:
        session = self._get_session(job)
        if not session.files.answer_log.current_answers:
            raise ApiError(409, "There are no answers to learn from yet.")
        return await session.save_training_snapshot(job, await session.get_linked_pairs(job))

    async def run_job(self, job: Job) -> JobChanges:
        session, publisher = self._get_session(job), ProgressPublisher()
        try:
            return await session.run_job(job, publisher)
        finally:
            await publisher.flush_changes()

    async def refresh_summary(self, job: Job) -> None:
        session = self._get_session(job)
        PROGRESS_CALLBACK.get()({"summary": await asyncio.to_thread(serialize_summary, await session.get_result(job))})

    async def evict_job(self, job: Job) -> None:
        self._recent_sessions.pop(job.id, None)
        if session := self._sessions.get(job.id):
            await session.reconciler.stop_acquisition()

    async def describe_fields(self, job: Job) -> JsonObject:
        """Return the columns with example values, and the fields or the reason why none could be inferred."""
        session = self._get_session(job)
        datasets = await session.files.load_datasets(job)
        model_path = None if job.model_origin == "learned" or job.task else session.files.model_path
        return await asyncio.to_thread(describe_fields, datasets, job.fields, model_path)

    async def forecast_spend(self, job: Job) -> JsonObject:
        session = self._get_session(job)
        result = await session.forecast_spend(job)
        summary = await asyncio.to_thread(serialize_summary, result)
        if forecast := (serialize_spending(result) or {}).get("forecast"):
            forecast["first_queries"] = [*map(self._catalog.rename_providers, forecast["first_queries"])]
        return {"forecast": forecast, "summary": summary}

    async def get_output_path(self, job: Job, file_name: str) -> Path:
        session = self._get_session(job)
        if file_name == "answers.csv":
            if not (path := session.files.answer_log.path).exists():
                write_atomically(path, ",".join(COLUMNS).encode() + b"\n")
            return path
        if file_name != "model.json":
            return await session.render_output(job, file_name)
        if not session.files.model_path.exists():
            raise ApiError(409, "model.json is available once the job is done.")
        return session.files.model_path

    async def get_review_pairs(self, job: Job, strategy: str, pair_count: int) -> list[JsonObject]:
        session = self._get_session(job)
        result = await session.get_result(job)
        explanations = await session.review_queue.get_pairs(job, result, strategy, pair_count)
        return await asyncio.to_thread(list, map(self._create_serializer(result), explanations))

    async def explain_pair(self, job: Job, left_id: str, right_id: str) -> JsonObject:
        session = self._get_session(job)
        result = await session.get_result(job)
        return await asyncio.to_thread(lambda: self._create_serializer(result)(result.explain(left_id, right_id)))

    async def list_results(self, job: Job, view: str, text: str, order: str, page: slice) -> JsonObject:
        index = await self._get_session(job).get_result_index(job)
        return await asyncio.to_thread(index.list_rows, view, text, order, page)

    async def list_records(self, job: Job, side: str, text: str, page: slice) -> JsonObject:
        index = await self._get_session(job).get_result_index(job)
        return await asyncio.to_thread(index.list_records, side, text, page)

    async def describe_record(self, job: Job, side: str, record_id: str, included_id: str | None) -> JsonObject:
        session = self._get_session(job)
        result, answers = await session.get_result(job), session.files.answer_log.current_answers
        serializer = self._create_serializer(result)
        return await asyncio.to_thread(describe_record, result, answers, side, record_id, included_id, serializer)

    async def list_answers(self, job: Job, text: str, page: slice) -> JsonObject:
        session = self._get_session(job)
        index, answers = await session.get_result_index(job), session.files.answer_log.current_answers
        return await asyncio.to_thread(search_answers, index, answers, text, page)

    async def change_answers(self, job: Job, changes: list[AnswerChange]) -> AnswerEdit:
        session = self._get_session(job)
        await asyncio.to_thread(validate_answer_ids, await session.get_datasets(job), changes)
        lookup = AnswerLookup(session.files.answer_log.current_answers, job.is_deduplication)
        previous_answers = [lookup.get_answer(left_id, right_id) for left_id, right_id, _ in changes]
        return AnswerEdit(previous_answers, await session.edit_answers(job, lambda log: log.update_answers(changes)))

    async def undo_answer(self, job: Job) -> AnswerEdit:
        session = self._get_session(job)
        if not (answers := session.files.answer_log.current_answers):
            raise ApiError(409, "There is no answer to undo.")
        return AnswerEdit([answers[-1]], await session.edit_answers(job, lambda log: log.undo_answer()))

    async def regroup_records(self, job: Job, action: str, record_ids: list[str]) -> AnswerEdit:
        session = self._get_session(job)
        state, answers = (await session.get_result(job)).state, session.files.answer_log.current_answers
        if action == "split":
            return await self.change_answers(job, await asyncio.to_thread(list_split_answers, state, record_ids))
        return await self.change_answers(job, await asyncio.to_thread(list_join_answers, state, answers, record_ids))

    async def list_reconciliation_properties(self, job: Job) -> list[str]:
        session = self._get_session(job)
        return list(dict.fromkeys(field.right for field in (await session.reconciler.load_model()).matcher.fields))

    async def get_reconciliation_spend(self, job: Job) -> float:
        with Store(self._config.store_directory) as store:
            return store.get_spent(get_reconciliation_account(job))

    async def reconcile_queries(self, job: Job, queries: dict[str, JsonObject], may_spend: bool) -> JsonObject:
        session = self._get_session(job)
        return await session.reconciler.reconcile_queries(job, queries, may_spend)

    def _create_serializer(self, result: Result) -> Callable[[Explanation], JsonObject]:
        fields = result.state.problem.fields
        return partial(serialize_explanation, fields=fields, rename_providers=self._catalog.rename_providers)

    def _get_session(self, job: Job) -> JobSession:
        """A session lives while it is in the LRU cache or a call holds it."""
        session = self._sessions.get(job.id) or JobSession(job, self._factory, self._scoring_semaphore)
        recent = self._recent_sessions
        self._sessions[job.id], recent[job.id] = session, (session, sum(job.record_counts))
        recent.move_to_end(job.id)
        while len(recent) > MAX_CACHED_SESSIONS or (
            len(recent) > 1 and sum(record_count for _, record_count in recent.values()) > MAX_CACHED_RECORDS
        ):
            if recent.popitem(last=False)[1][1] > LARGE_RECORD_COUNT:
                gc.collect()  # Its arrays are in reference cycles, and the collector counts objects, not bytes.
        return session
