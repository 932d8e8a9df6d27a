"""Link reconciliation queries to a job's right dataset, as if they were records of its left dataset.

Each query is scored alone, so that its result does not depend on its batch. Only acquisition is shared, since one
request can cover several queries.
"""

import asyncio
import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from frugalink.classifiers.base import Scores
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import RECORD_TYPE, Job, JsonObject
from frugalink.daemon.worker.evidence_rows import EvidenceRowFinder
from frugalink.daemon.worker.job_factory import JobFactory, get_reconciliation_account
from frugalink.daemon.worker.job_files import JobFiles
from frugalink.engine.indexed_job import append_records
from frugalink.engine.inference.pair_scores import UNCERTAIN_LOG_ODDS
from frugalink.engine.job import JobState, LinkageJob
from frugalink.engine.matcher import ScoreCache
from frugalink.engine.matcher.blocking_index import BlockingIndex
from frugalink.engine.model import Model
from frugalink.errors import FrugalinkError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field, get_name_fields, get_record_names
from frugalink.records.table import Indices, Pairs, Table

type QueryRecord = dict[str, str | None]
ACQUISITION_TIME_FRACTION = 0.6  # Of the deadline. The remainder is for scoring the evidence that has arrived.
DEFAULT_LIMIT, MAX_LIMIT, MAX_DESCRIPTION_LENGTH = 5, 50, 200
CARDINALITY = "many-to-one"  # Several queries may denote the same record.
MAX_SCANNED_RECORD_COUNT = 3000  # Each query's evidence is matched with all records of a dataset up to this size.
MIN_ROW_COUNT = 100  # Of a larger dataset, so that evidence is also acquired for queries without a candidate.


@dataclass(frozen=True, eq=False)
class _ScoredQuery:
    record: QueryRecord
    candidate_rows: Indices  # In the right dataset.
    log_odds: Scores
    copy_rows: Indices  # The exact duplicates of the candidates.


class Reconciler:
    def __init__(self, files: JobFiles, factory: JobFactory) -> None:
        self._files, self._factory = files, factory
        self._query_log: set[str] | None = None  # "DIGEST@BUDGET" of each query that acquisition was run for.
        self._acquisition: asyncio.Task[None] | None = None
        self._row_finder: EvidenceRowFinder | None = None

    async def load_model(self) -> Model:
        if not self._files.model_path.exists():
            raise ApiError(409, "Reconciliation is available once the job is done.")
        return await asyncio.to_thread(Model.load, self._files.model_path)

    async def reconcile_queries(self, job: Job, queries: dict[str, JsonObject], may_spend: bool) -> JsonObject:
        deadline = time.monotonic() + ACQUISITION_TIME_FRACTION * self._factory.config.reconcile_deadline_seconds
        model = await self.load_model()
        datasets, fields = await self._files.load_datasets(job), model.matcher.fields
        index, right = await asyncio.to_thread(self._files.stored_index.load_index, model, datasets), datasets.right
        records = {query_id: _build_record(query, fields) for query_id, query in queries.items()}
        digests = {query_id: _hash_record(record) for query_id, record in records.items()}
        id_rows = {query_id: right.ids.index_of(query["query"]) for query_id, query in queries.items()}
        distinct_records = {digests[query_id]: record for query_id, record in records.items() if any(record.values())}
        eligible = {digests[query_id] for query_id, row in id_rows.items() if row is None}
        if not (job.list_sources() and job.reconcile_budget and may_spend):
            eligible = set()
        new_records = {digest: record for digest, record in distinct_records.items() if digest in eligible}
        evidence_job = self._create_evidence_job(job, model)
        scored: dict[str, _ScoredQuery] = {}
        states: dict[str, JobState] = {}
        has_sources, is_large = evidence_job.config.has_sources, len(right) > MAX_SCANNED_RECORD_COUNT

        async def build_state(digest: str, extra_rows: Sequence[int]) -> JobState:
            query = scored[digest]
            rows = np.concatenate([query.candidate_rows, query.copy_rows, np.array(extra_rows, np.int32)])
            return await self._build_state(job, model, {digest: query}, np.unique(rows))

        async def score_separately() -> None:
            for digest, record in distinct_records.items():
                scored.update(await asyncio.to_thread(_score_queries, model, index, {digest: record}))
                states[digest] = await build_state(digest, range(len(right) if has_sources and not is_large else 0))

        await asyncio.gather(self._acquire_evidence(job, model, index, new_records, deadline), score_separately())
        if states and has_sources:
            if is_large:  # Evidence can name records that are not candidates.
                batch = await self._run_stage(job, model, scored, evidence_job.load_cached_evidence)
                for digest, rows in _list_evidence_rows(*batch).items():
                    states[digest] = await build_state(digest, rows)
            states = {digest: await evidence_job.load_cached_evidence(state) for digest, state in states.items()}

        def build_result(query_id: str) -> JsonObject:
            candidates = _list_candidates(states[digests[query_id]]) if digests[query_id] in states else []
            if (row := id_rows[query_id]) is not None:
                candidates = _prepend_identified_record(candidates, right, row, fields)
            return {"result": candidates[: queries[query_id]["limit"] or DEFAULT_LIMIT]}

        return await asyncio.to_thread(lambda: {query_id: build_result(query_id) for query_id in queries})

    async def stop_acquisition(self) -> None:
        """Cancel the current acquisition, and wait until its in-flight responses are stored."""
        if self._acquisition:
            if not self._acquisition.cancelling():  # A second cancellation would abandon those responses.
                self._acquisition.cancel()
            await asyncio.wait([self._acquisition])

    async def _run_stage(
        self, job: Job, model: Model, queries: dict[str, _ScoredQuery], stage: Callable[[JobState], Awaitable[JobState]]
    ) -> tuple[JobState, Indices]:
        """Return the result of an evidence `stage`, and the rows of the right dataset that it includes.

        Of a large dataset those are only the candidates, and the stage is repeated while evidence names further rows.
        """
        right = (await self._files.load_datasets(job)).right
        if len(right) <= MAX_SCANNED_RECORD_COUNT:
            rows = np.arange(len(right), dtype=np.int32)
            return await stage(await self._build_state(job, model, queries, rows)), rows
        if (finder := self._row_finder) is None or finder.right is not right:
            finder = self._row_finder = EvidenceRowFinder(right, self._factory.config.store_directory)
        rows = np.arange(MIN_ROW_COUNT, dtype=np.int32)
        rows = np.unique(np.concatenate([rows, *(query.candidate_rows for query in queries.values())]))
        while True:
            state = await stage(await self._build_state(job, model, queries, rows))
            extended_rows = np.union1d(rows, await asyncio.to_thread(finder.find_rows, state))
            if len(extended_rows) == len(rows):
                return state, rows
            rows = extended_rows

    async def _build_state(self, job: Job, model: Model, queries: dict[str, _ScoredQuery], rows: Indices) -> JobState:
        """Return the state that links `queries` to the sorted `rows` of the right dataset."""
        right = Datasets(((await self._files.load_datasets(job)).right,)).select_records(rows).left
        records = {digest: query.record for digest, query in queries.items()}
        datasets = Datasets((_build_query_table(records), right))
        right_rows = np.concatenate([query.candidate_rows for query in queries.values()])
        pairs = Pairs(
            np.repeat(np.arange(len(queries), dtype=np.int32), [len(query.log_odds) for query in queries.values()]),
            np.searchsorted(rows, right_rows).astype(np.int32),
        )
        log_odds = np.concatenate([query.log_odds for query in queries.values()])
        scores = ScoreCache((len(queries), len(right)), pairs.keys, log_odds)
        scoring_job = self._factory.create_scoring_job(job, model=model, fields=None, cardinality=CARDINALITY)
        return await asyncio.to_thread(scoring_job.score_fields, datasets, score_cache=scores)

    def _create_evidence_job(self, job: Job, model: Model) -> LinkageJob:
        options: dict[str, Any] = {"model": model, "fields": None, "cardinality": CARDINALITY, "wait": False}
        # The right dataset has had the job's own budget, so evidence is acquired only for the queries.
        account, covered = get_reconciliation_account(job), (0, job.record_counts[1])
        return self._factory.create_evidence_job(job, account, covered, budget=job.reconcile_budget, **options)

    async def _acquire_evidence(
        self, job: Job, model: Model, index: BlockingIndex, records: dict[str, QueryRecord], deadline: float
    ) -> None:
        """Acquire for one batch at a time, and only for new queries, so that a repeated query costs nothing."""
        if not records:
            return
        while self._acquisition and not self._acquisition.done():
            if not (await asyncio.wait([self._acquisition], timeout=deadline - time.monotonic()))[0]:
                return
        if self._query_log is None:
            log_path = self._files.query_log_path
            self._query_log = set(log_path.read_text().split()) if log_path.exists() else set()
        # Entries include the budget, so that a changed budget makes a query eligible again.
        entries = {digest: f"{digest}@{job.reconcile_budget}" for digest in records}
        new_records = {digest: record for digest, record in records.items() if entries[digest] not in self._query_log}
        if not new_records or time.monotonic() > deadline:
            return
        self._query_log.update(entries.values())

        async def run_acquisition() -> None:
            await asyncio.to_thread(self._append_to_query_log, [entries[digest] for digest in new_records])
            queries = await asyncio.to_thread(_score_queries, model, index, new_records)
            with self._factory.dispatcher.keep_queue_positions(get_reconciliation_account(job)):
                await self._run_stage(job, model, queries, self._create_evidence_job(job, model).acquire_evidence)

        task = self._acquisition = asyncio.create_task(run_acquisition())
        await asyncio.wait([task], timeout=deadline - time.monotonic())
        if task.done():
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, FrugalinkError):
                raise error
        elif not task.cancelling():
            task.cancel()  # In-flight responses are still stored, for later queries.

    def _append_to_query_log(self, entries: list[str]) -> None:
        with self._files.query_log_path.open("a") as log_file:
            print(*entries, file=log_file, flush=True)
            os.fsync(log_file.fileno())


def _score_queries(model: Model, index: BlockingIndex, records: dict[str, QueryRecord]) -> dict[str, _ScoredQuery]:
    first_row, queries = len(index.datasets.left), {}
    index, scores = append_records(model, index, _build_query_table(records), 0)
    pairs, offset = scores.get_pairs(index.datasets), np.int32(index.datasets.right_offset)
    for row, (digest, record) in enumerate(records.items(), first_row):
        candidates, log_odds = pairs.right[pairs.left == row], scores.log_odds[pairs.left == row]
        queries[digest] = _ScoredQuery(record, candidates - offset, log_odds, index.list_copies(candidates) - offset)
    return queries


def _build_query_table(records: dict[str, QueryRecord]) -> Table:
    schema = dict.fromkeys(next(iter(records.values())), pl.String)
    return Table("the queries", pl.Series("id", list(records)), pl.DataFrame(list(records.values()), schema))


def _list_query_columns(fields: Sequence[Field]) -> list[str]:
    return [*field.get_columns("left") for field in fields]


def _build_record(query: JsonObject, fields: Sequence[Field]) -> QueryRecord:
    record: QueryRecord = dict.fromkeys(_list_query_columns(fields))
    for query_property in query["properties"]:
        for field in fields:
            if query_property["pid"] in (field.left, field.right):
                record[field.left] = query_property["v"] or None
    # If a name spans several columns, the query text is split over those that no property has filled.
    if empty_columns := [field.left for field in get_name_fields(fields) if record[field.left] is None]:
        record.update(zip(empty_columns, query["query"].strip().rsplit(None, len(empty_columns) - 1), strict=False))
    return record


def _hash_record(record: QueryRecord) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:24]


def _list_evidence_rows(state: JobState, right_rows: Indices) -> dict[str, list[int]]:
    """Return, by query id, the rows of the right dataset that evidence supports. `state` has `right_rows`."""
    pairs, rows = state.scores.pairs[state.scores.evidence_log_odds > 0], defaultdict(list)
    for query_index, right_index in zip(pairs.left.tolist(), pairs.right.tolist(), strict=True):
        rows[state.datasets.ids[query_index]].append(right_rows[right_index - state.datasets.right_offset])
    return rows


def _list_candidates(state: JobState) -> list[JsonObject]:
    scores, datasets = state.scores, state.datasets
    # Clients apply a match without review, so an uncertain link is not reported as a match.
    match_log_odds = max(state.costs.threshold_log_odds, UNCERTAIN_LOG_ODDS)
    candidates = []
    for rank, pair_index in enumerate(np.argsort(-scores.posterior_log_odds, kind="stable")[:MAX_LIMIT].tolist()):
        right_index = int(scores.pairs.right[pair_index])
        entity = _build_entity(datasets, right_index, state.problem.names[right_index])
        is_match = bool(rank == 0 and scores.posterior_log_odds[pair_index] > match_log_odds)
        candidates.append(entity | {"score": round(100 * float(scores.probability[pair_index]), 4), "match": is_match})
    return candidates


def _prepend_identified_record(
    candidates: list[JsonObject], table: Table, row: int, fields: Sequence[Field]
) -> list[JsonObject]:
    """The query is the id of `row`. A row number, or an id that is also another record's name, is no certain match."""
    record = Table(table.source, table.ids.slice(row, 1), table.columns.slice(row, 1))
    datasets = Datasets((record,))
    name = get_record_names(
        datasets, [replace(field, left=field.right, extra_left=field.extra_right) for field in fields]
    )[0]
    others = [candidate for candidate in candidates if candidate["id"] != table.ids[row]]
    is_match = table.ids[row] != str(row + 1) and not any(candidate["match"] for candidate in others)
    entity = _build_entity(datasets, 0, name) | {"score": 100, "match": is_match}
    return [entity, *(candidate | {"match": False} for candidate in others)]


def _build_entity(datasets: Datasets, record_index: int, name: str) -> JsonObject:
    details = (value for value in datasets.get_record(record_index).values() if value and value not in name)
    record_id, description = datasets.ids[record_index], ", ".join(details)[:MAX_DESCRIPTION_LENGTH]
    return {"id": record_id, "name": name or record_id, "description": description, "type": [RECORD_TYPE]}
