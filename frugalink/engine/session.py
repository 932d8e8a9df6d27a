"""Open a job's store, evidence sources and scheduler, and run one evidence stage with them.

In each function, `identity` is what distinguishes the job apart from its records and sources: see `compute_job_id`.
"""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from frugalink.cache import Store
from frugalink.engine.config import JobConfig, JobContext
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.evidence.acquisition_loop import AcquisitionLoop
from frugalink.engine.evidence.acquisition_state import AcquisitionState
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.evidence_set import EvidenceRequest, EvidenceSet
from frugalink.engine.evidence.executor import RequestExecutor
from frugalink.engine.evidence.journal import Journal
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.scoring import list_trained_sources
from frugalink.engine.evidence.snapshot import EvidenceSnapshot
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.evidence.value_of_information import ValueEstimator
from frugalink.engine.inference.pair_scores import PairScores
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.engine.job_account import JobAccount, check_budget, open_job_account
from frugalink.engine.job_id import compute_job_id
from frugalink.engine.model import Model
from frugalink.engine.scheduler import Scheduler
from frugalink.engine.sources.factory import open_sources
from frugalink.engine.summary import Forecast, Progress, Spending, StopReason
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.table import Labels
lazy from frugalink.engine.evidence.svm_benefit import SvmValueEstimator
lazy from frugalink.engine.evidence.training import fit_evidence_model
lazy from frugalink.engine.evidence.training_sample import TrainingSampler

FORECAST_QUERY_COUNT = 10


async def acquire_evidence(
    problem: LinkageProblem,
    model: Model,
    costs: ErrorCosts,
    config: JobConfig,
    context: JobContext,
    identity: Any,
    on_wait: Callable[[EvidenceSnapshot], None] | None = None,
) -> EvidenceSnapshot:
    """Acquire evidence in rounds. Before each wait for a quota, `on_wait` gets the results so far, on a thread."""
    async with _open_session(problem, model, config, context, identity) as session:
        loop = await asyncio.to_thread(session.create_loop, costs)

        def handle_round() -> None:
            session.uncertain_pair_count = loop.state.posterior.scores.count_uncertain_pairs()
            session.emit_progress()

        def handle_wait() -> None:
            if on_wait:  # The loop continues to add to its own evidence set.
                evidence = loop.state.sources.create_evidence(loop.state.evidence.responses.items())
                state = loop.state.update_posterior(evidence=evidence)
                on_wait(replace(session.create_snapshot(loop, "quota"), state=state))

        session.executor.on_wait = handle_wait
        return session.create_snapshot(loop, await session.executor.run_shielded(loop.run(handle_round)))


async def forecast_spend(
    problem: LinkageProblem, model: Model, costs: ErrorCosts, config: JobConfig, context: JobContext, identity: Any
) -> EvidenceSnapshot:
    """Return the evidence in the store, with a forecast of what `acquire_evidence` would add."""
    async with _open_session(problem, model, replace(config, dry_run=True), context, identity) as session:
        loop = await asyncio.to_thread(session.create_loop, costs)
        await loop.load_cached_evidence()
        first_batch = await asyncio.to_thread(loop.plan_round)
        batch = await asyncio.to_thread(loop.plan_batch, session.executor.scheduler.remaining_budget)
        forecast = session.build_forecast(first_batch.requests, batch.requests, loop.state.forecast_errors(batch))
        return session.create_snapshot(loop, "settled", forecast)


async def load_cached_evidence(
    problem: LinkageProblem, model: Model, costs: ErrorCosts, config: JobConfig, context: JobContext, identity: Any
) -> EvidenceSnapshot:
    """Return the evidence in the journal and the store. Nothing is sent or written."""
    async with _open_session(problem, model, replace(config, replay=True), context, identity) as session:
        loop = await asyncio.to_thread(session.create_loop, costs)
        if not (is_finished := loop.is_finished(budget=0)):  # A finished job ignores what other jobs added later.
            await loop.load_cached_evidence()
        return session.create_snapshot(loop, await loop.find_stop_reason(is_finished))


async def train_evidence_model(
    problem: LinkageProblem, model: Model, labels: Labels, config: JobConfig, context: JobContext, identity: Any
) -> tuple[Model, list[PairScores] | None, Spending]:
    """Acquire a training sample. Return `model` fitted to it, its held-out scores at each stage, and the spending."""
    async with _open_session(problem, model, config, context, identity) as session:
        executor, held_out_scores = session.executor, None
        labelled_mask = labels.get_labels(problem.candidates) >= 0
        sampler = TrainingSampler(problem, executor, labelled_mask, np.random.default_rng(config.seed))
        await executor.run_shielded(sampler.acquire_sample())
        if config.dry_run:
            forecast = session.build_forecast(list(executor.failures), executor.failures)
            return model, None, session.summarize_spending(sampler.evidence, "settled", forecast)
        if sampler.evidence.responses:
            session.emit_progress("learning from the evidence")
            model, held_out_scores = await asyncio.to_thread(
                fit_evidence_model, problem, model, labels, sampler, config.classifier
            )
        stop_reason: StopReason = "settled" if executor.scheduler.remaining_budget >= 1 else "budget"
        stop_reason = stop_reason if sampler.is_complete else executor.interruption_reason
        return model, held_out_scores, session.summarize_spending(sampler.evidence, stop_reason)


@dataclass(eq=False)
class _Session:
    problem: LinkageProblem
    model: Model
    config: JobConfig
    context: JobContext
    account: JobAccount
    executor: RequestExecutor
    uncertain_pair_count: int | None = None

    def emit_progress(self, stage: str = "buying evidence", waiting_until: datetime | None = None) -> None:
        if self.config.progress:
            scheduler = self.executor.scheduler
            counts = scheduler.request_count, scheduler.cache_hit_count, self.uncertain_pair_count
            self.config.progress(Progress(stage, scheduler.spent, self.config.budget, *counts, waiting_until))

    def create_loop(self, costs: ErrorCosts) -> AcquisitionLoop:
        """Resume the job from its journal."""
        executor, sources = self.executor, self.executor.sources
        trained_sources = list_trained_sources(sources, self.model)
        if names := [source.name for source in sources.sources if not (source.prior or source in trained_sources)]:
            raise InputError(f"The model lacks source {names[0]!r}, which has no prior. Train with it.")
        journal = Journal(
            executor.scheduler.store, self.account.journal_name, self.config.replay or self.config.dry_run
        )
        evidence = sources.create_evidence()
        for request in (*round_.requests for round_ in journal.rounds):
            executor.scheduler.cache_hit_count += executor.load_response(evidence, request) and not self.config.dry_run
        estimator_type = SvmValueEstimator if self.config.benefit == "svm" else ValueEstimator
        estimator = estimator_type(sources, self.model, costs)
        state = AcquisitionState(self.problem, estimator, evidence, self.context.covered_record_counts)
        return AcquisitionLoop(state, executor, journal)

    def create_snapshot(
        self, loop: AcquisitionLoop, stop_reason: StopReason, forecast: Forecast | None = None
    ) -> EvidenceSnapshot:
        spending = self.summarize_spending(loop.state.evidence, stop_reason, forecast)
        if self.config.replay and not forecast:
            spending = replace(spending, lacking=spending.lacking + loop.count_missing_responses())
        failed_mask = np.zeros(len(self.problem.datasets), bool)
        failed_mask[[*request.record_indices for request in self.executor.list_failed_requests("failed")]] = True
        error_curve = [(round_.spent, round_.expected_errors) for round_ in loop.journal.rounds]
        failures = frozenset(self.executor.failures)
        return EvidenceSnapshot(
            loop.state, spending, error_curve, loop.journal.sum_changes(), failures, failed_mask, self.account.name
        )

    def summarize_spending(
        self, evidence: EvidenceSet, stop_reason: StopReason, forecast: Forecast | None = None
    ) -> Spending:
        executor, scheduler = self.executor, self.executor.scheduler
        failed = executor.list_failed_requests("failed")
        providers = (executor.sources.providers[name] for name in executor.get_unavailable_names())
        reset_time = min(filter(None, map(scheduler.get_quota_reset_time, providers)), default=None)
        return Spending(
            spent=scheduler.spent,
            budget=self.config.budget,
            requests=scheduler.request_count,
            cache_hits=scheduler.cache_hit_count,
            ending=stop_reason,
            by_source=dict(Counter(request.type_name for request in evidence.responses)),
            failed=len(failed),
            lacking=len(executor.list_failed_requests("cache_miss")),
            without_evidence=[*{self.problem.names[i]: None for request in failed for i in request.record_indices}],
            last_error=executor.failures[failed[-1]].error if failed else None,
            resets_at=reset_time.astimezone().isoformat(" ", "minutes") if reset_time else None,
            forecast=forecast,
            job=self.account.name,
            failed_attempts=scheduler.failed_attempt_count,
            failed_cost=scheduler.failed_attempt_cost,
            spending_notes=[*self.account.notes, *scheduler.list_notes()],
        )

    def build_forecast(
        self,
        first_requests: Sequence[EvidenceRequest],
        requests: Collection[EvidenceRequest],
        errors: float | None = None,
    ) -> Forecast:
        sources = self.executor.sources
        counts = Counter(request.provider_name for request in requests)
        days = [0.0]
        for name, count in counts.items():
            provider = self.executor.scheduler.get_effective_provider(sources.providers[name])
            daily_limits = [quota.limit / (1 if quota.period == "day" else 30) for quota in provider.quotas]
            days += [count / limit for limit in (*daily_limits, 86_400 * (provider.rate or math.inf)) if limit]
        queries = [*source.describe_requests(sources.records) for source in sources.sources if source.providers]
        queries += [
            sources.sources_by_type[request.type_name].format_request(sources.records, request)
            for request in first_requests[:FORECAST_QUERY_COUNT]
        ]
        return Forecast(queries, sum(map(sources.get_price, requests), 0.0), max(days), errors)


@asynccontextmanager
async def _open_session(
    problem: LinkageProblem, model: Model, config: JobConfig, context: JobContext, identity: Any
) -> AsyncIterator[_Session]:
    is_offline = config.replay or config.dry_run
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store(config.store, max_age_days=config.project.max_age_days))
        parameters = model.effect_model.source_parameters if model.effect_model else {}
        opened = await open_sources(stack, store, config, parameters, context.read_only_sources)
        records = await asyncio.to_thread(RecordIndex.from_problem, problem, config.fields, config.model is not None)
        sources = await asyncio.to_thread(SourceSet, records, opened.sources, opened.read_only_names)
        providers, names = sources.writable_providers, (opened.search_names, opened.other_names)
        check_budget(providers.values(), config, context)
        job_id, _ = await asyncio.gather(
            asyncio.to_thread(compute_job_id, problem.datasets, identity, *names, config.context),
            asyncio.to_thread(sources.get_discovery_mask),  # Builds the sources' indexes of the records meanwhile.
        )
        if isinstance(entries := problem.datasets.right, EntryTable):  # Only the left dataset identifies the job.
            records = RecordIndex(Datasets((problem.datasets.left,)), entries.left_names)
        account = await asyncio.to_thread(
            open_job_account, store, records, identity, job_id, providers.values(), config, context
        )
        scheduler = Scheduler(
            store,
            account.name,
            math.inf if config.budget is None else config.budget,
            replay=is_offline,
            on_wait=lambda provider_name, until: session.emit_progress(f"waiting for {provider_name}", until),
            on_outcome=lambda outcome: session.emit_progress(),
        )
        executor = RequestExecutor(sources, scheduler, context.dispatcher, config.wait, context.is_unattended)
        session = _Session(problem, model, config, context, account, executor)
        if stop := config.stop:
            stop.callback = scheduler.stop
            stack.callback(setattr, stop, "callback", None)
            if stop.is_requested:
                scheduler.stop()
        yield session
