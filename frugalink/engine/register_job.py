"""A linkage job without a right dataset: it links each record to an entry of a register."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frugalink.connectors.lookup import Entry
from frugalink.engine import session
from frugalink.engine.config import JobConfig
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.snapshot import EvidenceSnapshot
from frugalink.engine.job import JobState, LinkageJob
from frugalink.engine.matcher import ScoreCache
from frugalink.engine.sources.lookup.source import LookupSource
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.fields import get_name_fields, get_record_names, infer_fields
from frugalink.records.table import Labels, Table

SOURCE_NAME, NAME_COLUMN, ALIASES_COLUMN = "the register", "name", "aliases"


@dataclass(frozen=True)
class RegisterJob(LinkageJob):
    """Each evidence stage has two steps, which share one budget.

    The first looks up the records. The second is an ordinary linkage of the records with the entries that were
    returned, in which details, searches and verdicts may be acquired.

    Attributes:
        read_answers: Returns the review labels for given datasets. They name entries, so they are read in step two.
    """

    read_answers: Callable[[Datasets], Labels | None] | None = None

    def score_fields(
        self, datasets: Datasets, answers: Labels | None = None, score_cache: ScoreCache | None = None
    ) -> JobState:
        """Return the state of `datasets.left` before any look-up: its right dataset is empty."""
        if not self.config.lookup:
            raise InputError("link takes two datasets, or one and --lookup. To find duplicates in one, use dedupe.")
        left = Datasets((datasets.left,))
        names = get_record_names(left, infer_fields(left, _get_left_kinds(self.config)))
        entries = _build_entry_table(names, {})
        config = replace(self._configure_fields(datasets.left, entries), model=None, scheduler=None)
        state = LinkageJob(config, self.context).score_fields(Datasets((datasets.left, entries)))
        return replace(state, model=replace(state.model, blocking_miss_probability=np.zeros((2, 2))), notes=[])

    async def load_cached_evidence(self, state: JobState) -> JobState:
        return await self._link_entries(await self._lookup_job._run_session(session.load_cached_evidence, state))

    async def forecast_spend(self, state: JobState) -> JobState:
        return await self._link_entries(await self._lookup_job._run_session(session.forecast_spend, state))

    async def acquire_evidence(self, state: JobState, on_wait: Callable[[JobState], None] | None = None) -> JobState:
        def handle_wait(evidence: EvidenceSnapshot) -> None:
            if on_wait:
                on_wait(asyncio.run(self._link_entries(state.with_evidence(evidence))))

        state = await self._lookup_job._run_session(session.acquire_evidence, state, handle_wait)
        is_interrupted = state.spending is None or state.spending.ending in ("quota", "stopped")
        return await self._link_entries(state, on_wait, may_acquire=not is_interrupted)

    @property
    def _lookup_job(self) -> LinkageJob:
        options = {"search": (), "pages": False, "judge": (), "resources": (), "benefit": "expected-cost"}
        return LinkageJob(replace(self.config, model=None, **options), self.context)  # type: ignore[arg-type]

    async def _link_entries(
        self, state: JobState, on_wait: Callable[[JobState], None] | None = None, may_acquire: bool = False
    ) -> JobState:
        """Run step two on the `state` after step one."""
        lookups, left = state.evidence, state.datasets.left
        assert lookups is not None
        entries = _build_entry_table(lookups.state.evidence.records.names[: len(left)], _collect_entries(lookups))
        if not len(entries):
            return state
        config = self._configure_fields(left, entries)
        job, datasets = LinkageJob(config, replace(self.context, account=lookups.account)), Datasets((left, entries))
        answers = self.read_answers(datasets) if self.read_answers else None
        state = await asyncio.to_thread(job.score_fields, datasets, answers)
        if may_acquire:
            handle_wait = (lambda state: on_wait(_merge_steps(lookups, state, True))) if on_wait else None
            return _merge_steps(lookups, await job.acquire_evidence(state, handle_wait), True)
        return _merge_steps(lookups, await job.load_cached_evidence(state), False)

    def _configure_fields(self, left: Table, entries: Table) -> JobConfig:
        """Pair the name columns, and omit the declared kinds of columns that the entries lack."""
        left_kinds = _get_left_kinds(self.config)
        name_field = get_name_fields(infer_fields(Datasets((left,)), left_kinds))[0]
        fields = {
            key: kind
            for key, kind in self.config.fields.items()
            if (kind == "ignore" or key.rpartition("=")[2] in entries.column_names)
            and key.partition("=")[0] != name_field.left
        }
        fields[f"{name_field.left}={NAME_COLUMN}"] = name_field.kind
        if self.config.model is not None:
            fields = dict(self.config.fields)
        return replace(self.config, fields=fields, cardinality=self.config.cardinality or "many-to-one")


def _get_left_kinds(config: JobConfig) -> dict[str, str]:
    return {key.partition("=")[0]: kind for key, kind in config.fields.items()}


def _collect_entries(lookups: EvidenceSnapshot) -> dict[str, dict[str, Entry]]:
    """Return the entries by source name and id, each as the look-up that ranked it highest returned it."""
    entries: dict[str, dict[str, Entry]] = {}
    for source in lookups.state.sources.sources:
        if isinstance(source, LookupSource):
            results = source.get_entry_index(lookups.state.evidence).results
            listings = [(rank, index) for index, result in results.items() for rank in range(len(result.entries))]
            ranked = (results[index].entries[rank] for rank, index in sorted(listings, reverse=True))
            entries[source.name] = dict(sorted({entry.id: entry for entry in ranked}.items()))
    return entries


def _build_entry_table(left_names: Sequence[str], entries: dict[str, dict[str, Entry]]) -> EntryTable:
    """An id that an earlier register also uses gets the name of its source as a prefix."""
    records: dict[str, dict[str, str | None]] = {}
    rows: dict[str, dict[str, int]] = {name: {} for name in entries}
    for source_name, source_entries in entries.items():
        for entry_id, entry in source_entries.items():
            rows[source_name][entry_id] = len(records)
            fields = {**entry.fields, **({ALIASES_COLUMN: "; ".join(entry.aliases)} if entry.aliases else {})}
            record_id = f"{source_name}: {entry_id}" if entry_id in records else entry_id
            records[record_id] = {name: value or None for name, value in fields.items()} | {NAME_COLUMN: entry.name}
    schema = dict.fromkeys([NAME_COLUMN, *(*record for record in records.values())], pl.String)
    columns = pl.DataFrame(list(records.values()), schema).drop("id", strict=False)
    return EntryTable(SOURCE_NAME, pl.Series("id", list(records), pl.String), columns, left_names=left_names, rows=rows)


def _merge_steps(lookups: EvidenceSnapshot, state: JobState, has_acquired: bool) -> JobState:
    """Add the requests and failures of step one to the `state` after step two."""
    evidence, first = state.evidence, lookups.spending
    assert evidence is not None
    spending = replace(first, by_source=evidence.spending.by_source)
    if has_acquired:
        second = evidence.spending
        spending = replace(
            spending,
            spent=second.spent,
            requests=first.requests + second.requests,
            cache_hits=first.cache_hits + max(second.cache_hits - sum(first.by_source.values()), 0),
            ending=first.ending if second.ending == "settled" else second.ending,
            failed=first.failed + second.failed,
            failed_attempts=first.failed_attempts + second.failed_attempts,
            failed_cost=first.failed_cost + second.failed_cost,
            lacking=first.lacking + second.lacking,
            without_evidence=first.without_evidence + second.without_evidence,
            last_error=second.last_error or first.last_error,
            resets_at=second.resets_at,
        )
    failed_mask = evidence.failed_record_mask.copy()
    failed_mask[np.flatnonzero(lookups.failed_record_mask)] = True
    return state.with_evidence(replace(evidence, spending=spending, failed_record_mask=failed_mask))
