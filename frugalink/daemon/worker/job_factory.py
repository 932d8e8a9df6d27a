"""Build the engine's `LinkageJob` from a stored `Job` and the operator's configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.schemas import Job
from frugalink.daemon.worker.fair_share import FairShareDispatcher
from frugalink.daemon.worker.job_files import JobFiles
from frugalink.daemon.worker.job_sources import JobSources, Source
from frugalink.engine.config import JobConfig, JobContext
from frugalink.engine.job import LinkageJob
from frugalink.engine.register_job import RegisterJob
from frugalink.errors import InputError


@dataclass(frozen=True)
class JobFactory:
    """In each method, `overrides` are `JobConfig` options that replace those of `job`."""

    config: DaemonConfig
    offered_sources: Mapping[str, Source]
    dispatcher: FairShareDispatcher = field(default_factory=FairShareDispatcher)

    def create_scoring_job(self, job: Job, **overrides: Any) -> LinkageJob:
        """Return a job for `score_fields`. It has no provider, so its result can be cached across provider changes."""
        return LinkageJob(self._build_config(job, overrides))

    def create_evidence_job(self, job: Job, account: str, covered: tuple[int, int], **overrides: Any) -> LinkageJob:
        """Return a job for the evidence stages. It charges `account`, and `covered` is its `covered_record_counts`."""
        if (sources := self.get_sources(job).build_options(job)) is None:
            if job.task:
                raise InputError("A job without a right dataset needs a register. Select one.")
            return self.create_scoring_job(job, **overrides)
        options = sources.options | {"store": self.config.store_directory, "context": job.context or None}
        options |= {"budget": job.budget, **self.config.provider_limits, **overrides}
        context = JobContext(
            account,
            self.dispatcher,
            covered_record_counts=covered,
            is_unattended=True,
            read_only_sources=sources.read_only_sources,
            revision=job.source_revision,
        )
        config = self._build_config(job, options)
        if job.task:
            return RegisterJob(config, context, partial(JobFiles(job, self.config).read_training_labels, job))
        return LinkageJob(config, context)

    def get_sources(self, job: Job) -> JobSources:
        path = JobFiles(job, self.config).sources_path
        return JobSources(path, get_job_account(job), self.config, self.offered_sources)

    def _build_config(self, job: Job, overrides: dict[str, Any]) -> JobConfig:
        model_path = JobFiles(job, self.config).model_path
        options: dict[str, Any] = {"fields": job.fields} if job.model_origin == "learned" else {"model": model_path}
        options |= {"fp_cost": job.fp_cost, "fn_cost": job.fn_cost, "cardinality": job.cardinality, "seed": job.seed}
        options |= {
            "rules": job.rules,
            "synonyms": job.synonyms,
            "threshold": job.threshold,
            "project": self.config.project,
        }
        return JobConfig.from_options(**options | overrides)


def get_job_account(job: Job) -> str:
    return f"job-{job.id}"


def get_reconciliation_account(job: Job) -> str:
    return f"job-{job.id}-reconciling"
