"""`link` and `dedupe`: read the inputs, run the stages of a `LinkageJob`, and write the outputs."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from frugalink.api.inputs import SourceList, check_answer_rows, read_answers, read_datasets, split_sources
from frugalink.api.output_files import OutputFiles
from frugalink.api.results import Result
from frugalink.api.training import TrainingResult
from frugalink.connectors.base import Connector
from frugalink.engine.config import DataSource, FilePath, JobConfig
from frugalink.engine.job import JobState, LinkageJob
from frugalink.engine.model import Model
from frugalink.engine.summary import Progress
from frugalink.errors import InputError
from frugalink.records.concatenation import list_parts
from frugalink.records.table import ROW_NUMBERS
lazy from frugalink.api.index_storage import create_index
lazy from frugalink.api.previous_clusters import attach_clusters
lazy from frugalink.api.survivorship import check_survivorship
lazy from frugalink.engine.register_job import RegisterJob


async def link_async(
    left: DataSource,
    right: DataSource = None,
    *,
    model: TrainingResult | Model | FilePath | None = None,
    search: str | Connector | Sequence[str | Connector] | None = None,
    budget: float | None = None,
    answers: DataSource = None,
    out: FilePath | None = None,
    annotated: FilePath | None = None,
    unmatched: FilePath | None = None,
    scores: FilePath | None = None,
    report: FilePath | None = None,
    index: FilePath | None = None,
    on_wait: Callable[[Result], None] | None = None,
    **options: Any,
) -> Result:
    """Link the records of two datasets.

    Args:
        left: A file path, a pandas or polars frame, or a list of strings or dicts.
        right: The other dataset, in any of those forms. If None, the entries that `lookup` returns.
        model: A trained model or its path. If None, one is fitted without labels.
        search: The providers to query for uncertain pairs, such as "wikipedia".
        budget: The maximum cost of all runs of the job. Required for a remote provider.
        answers: Review labels (left_id, right_id, label), which override the model.
        out: The file to write the links to.
        annotated: The file to write every left row to, with its match.
        unmatched: The file to write the rows without a link to.
        scores: The file to write the match probability of every candidate pair to.
        report: The file to write an HTML report to.
        index: The directory to write a `JobIndex` to, for matching and adding records later.
        on_wait: Called with the result so far, before the job sleeps until a quota resets.
        **options: Any other attribute of `JobConfig`.

    Returns:
        The links, the match probability of every candidate pair, and their explanations.

    Raises:
        InputError: If a file, the model or an option is invalid.
        ProviderError: If a provider is unusable, for example because it rejected the API key.
        StoreError: If the store cannot be read or written.
    """
    config = _build_config(model, search=search, budget=budget, **options)
    paths = {"annotated": annotated, "unmatched": unmatched, "links": out, "scores": scores}
    outputs = OutputFiles(paths, report, index)
    return await _run_job(_create_job(config, right is None, answers), left, right, answers, outputs, on_wait)


async def dedupe_async(
    records: DataSource,
    *other_records: DataSource,
    model: TrainingResult | Model | FilePath | None = None,
    search: str | Connector | Sequence[str | Connector] | None = None,
    budget: float | None = None,
    answers: DataSource = None,
    earlier: DataSource = None,
    out: FilePath | None = None,
    annotated: FilePath | None = None,
    merged: FilePath | None = None,
    crosswalk: FilePath | None = None,
    scores: FilePath | None = None,
    report: FilePath | None = None,
    index: FilePath | None = None,
    on_wait: Callable[[Result], None] | None = None,
    **options: Any,
) -> Result:
    """Cluster the records of one or more datasets by entity.

    Args:
        records: A file path, a pandas or polars frame, a list of strings or dicts, or a list of paths or frames.
        *other_records: Further datasets, which are clustered together with `records`.
        model: A trained model or its path. If None, one is fitted without labels.
        search: The providers to query for uncertain pairs, such as "wikipedia".
        budget: The maximum cost of all runs of the job. Required for a remote provider.
        answers: Review labels (left_id, right_id, label), which override the model.
        earlier: A previous `Result`, or its clusters or annotated table, whose cluster ids are kept.
        out: The file to write the clusters to.
        annotated: The file to write every input row to, with its cluster.
        merged: The file to write one record for each cluster to.
        crosswalk: The file to write the changes since `earlier` to.
        scores: The file to write the match probability of every candidate pair to.
        report: The file to write an HTML report to.
        index: The directory to write a `JobIndex` to, for matching and adding records later.
        on_wait: Called with the result so far, before the job sleeps until a quota resets.
        **options: Any other attribute of `JobConfig`.

    Returns:
        The clusters, the match probability of every candidate pair, and their explanations.

    Raises:
        InputError: If a file, the model or an option is invalid.
        ProviderError: If a provider is unusable, for example because it rejected the API key.
        StoreError: If the store cannot be read or written.
    """
    config = _build_config(model, search=search, budget=budget, **options)
    if crosswalk and earlier is None:
        raise InputError("--crosswalk compares two runs: add --earlier.")
    if isinstance(earlier, Result):
        has_row_numbers = any(part.has_generated_ids for part in list_parts(earlier.state.datasets.left))
        earlier = earlier.annotated if has_row_numbers else earlier.clusters
    paths = {"annotated": annotated, "merged": merged, "clusters": out, "crosswalk": crosswalk, "scores": scores}
    sources = SourceList((records, *other_records)) if other_records else records
    outputs = OutputFiles(paths, report, index)
    return await _run_job(LinkageJob(config), sources, None, answers, outputs, on_wait, earlier)


async def load_result(
    left: DataSource, right: DataSource = None, *, register: bool = False, answers: DataSource = None, **options: Any
) -> Result:
    """Return a job's result on the evidence that the store holds. Sends and writes nothing."""
    job = _create_job(JobConfig.from_options(**options), register, answers)
    return Result(await job.load_cached_evidence(await asyncio.to_thread(_score_sources, job, left, right, answers)))


def _build_config(model: TrainingResult | Model | FilePath | None, **options: Any) -> JobConfig:
    return JobConfig.from_options(model=model.model if isinstance(model, TrainingResult) else model, **options)


def _create_job(config: JobConfig, is_register_job: bool, answers: DataSource) -> LinkageJob:
    return RegisterJob(config, read_answers=partial(read_answers, answers)) if is_register_job else LinkageJob(config)


def _score_sources(job: LinkageJob, left: DataSource, right: DataSource, answers: DataSource) -> JobState:
    datasets = read_datasets(left, right, job.config)
    if type(job) is not LinkageJob:  # The answers of a `RegisterJob` name entries, which are not known yet.
        return job.score_fields(datasets)
    if datasets.is_deduplication:
        check_survivorship(datasets.left, job.config.survivorship)
    state = job.score_fields(datasets, read_answers(answers, datasets))
    if job.config.id != ROW_NUMBERS:
        check_answer_rows(answers, state.problem)
    return state


async def _run_job(
    job: LinkageJob,
    left: DataSource,
    right: DataSource,
    answers: DataSource,
    outputs: OutputFiles,
    on_wait: Callable[[Result], None] | None,
    earlier: DataSource = None,
) -> Result:
    def handle_wait(state: JobState) -> None:
        outputs.write_result(result := create_result(state))
        if on_wait:
            on_wait(result)

    config = job.config
    outputs = outputs.add_project_paths(config)
    outputs.check_paths(config, [*split_sources(left), right, answers])
    config.emit_progress(Progress("comparing fields"))
    state = await asyncio.to_thread(_score_sources, job, left, right, answers)
    previous_clusters = {} if earlier is None else await asyncio.to_thread(attach_clusters, earlier, state)
    create_result = partial(Result, previous_clusters=previous_clusters, survivorship=config.survivorship)
    if config.dry_run:
        return create_result(await job.forecast_spend(state))
    result = create_result(await job.acquire_evidence(state, handle_wait))
    config.emit_progress(Progress("writing"))
    await asyncio.to_thread(outputs.write_result, result)
    if outputs.index:
        config.emit_progress(Progress("indexing"))
        await asyncio.to_thread(create_index, outputs.index, result.state, config.rules)
    return result
