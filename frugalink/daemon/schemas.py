"""The job record, which is both the HTTP representation and job.json, and the options that clients may set.

Each alias is a key of format version 1. Renaming an attribute must not change it. A key with `exclude_if` is
omitted while it is empty.
"""

import secrets
from datetime import UTC, datetime
from operator import not_
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from frugalink.engine.inference.belief_propagation import Cardinality

FORMAT_VERSION = 1
JobStatus = Literal["draft", "queued", "running", "waiting", "paused", "done", "failed", "cancelled"]
ModelOrigin = Literal["learned", "kept", "given"]  # Trained by the job, trained and then frozen, or uploaded.
SourceKind = Literal["search", "lookup", "judge"]
SOURCE_KINDS: tuple[SourceKind, ...] = get_args(SourceKind)
ACTIVE_STATES = ("queued", "running", "waiting")
TERMINAL_STATES = ("done", "failed", "cancelled")
RECORD_TYPE = {"id": "record", "name": "Record"}  # The only entity type of the reconciliation service.
ShortString = Annotated[str, Field(max_length=300)]
ProviderNames = ShortString | Annotated[list[ShortString], Field(max_length=10)] | None
Budget = Annotated[float, Field(ge=0, le=1e12)]
ErrorCost = Annotated[float, Field(gt=0, le=1e12)]
type JsonObject = dict[str, Any]
type AnswerChange = tuple[str, str, Any]  # Two record ids and a label. None removes the answer.
type JobChanges = dict[str, Any]  # New values of `Job` attributes, by attribute name.


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class JobOptions(StrictModel):
    """The options of `link` and `dedupe` that a client may set."""

    name: ShortString = Field("", alias="name")
    search: ProviderNames = Field(None, alias="search", description="One or more names from /providers.")
    lookup: ProviderNames = Field(None, alias="lookup", exclude_if=not_, description="Registers, from /providers.")
    judge: ProviderNames = Field(None, alias="judge", exclude_if=not_, description="Judges, from /providers.")
    budget: Budget | None = Field(None, alias="budget", description="The spending limit over all runs of the job.")
    reconcile_budget: Budget = Field(0, alias="reconcile_budget", description="The spending limit of reconciliation.")
    fp_cost: ErrorCost | None = Field(None, alias="fp_cost")
    fn_cost: ErrorCost | None = Field(None, alias="fn_cost")
    threshold: float | None = Field(None, alias="threshold", exclude_if=not_, gt=0, lt=1)
    context: list[ShortString] = Field([], alias="context", max_length=10)
    fields: dict[ShortString, ShortString] = Field({}, alias="fields", max_length=2000)
    synonyms: dict[ShortString, ShortString] = Field({}, alias="synonyms", exclude_if=not_)
    rules: dict[Literal["must_not_conflict", "always_link"], list[ShortString]] = Field(
        {}, alias="rules", exclude_if=not_
    )
    survivorship: dict[ShortString, ShortString] = Field({}, alias="survivorship", exclude_if=not_)
    cardinality: Cardinality | None = Field(None, alias="cardinality")
    seed: int = Field(0, alias="seed", ge=0, lt=2**31)
    index: bool = Field(
        False, alias="index", exclude_if=not_, description="Build the blocking index in the run, not at its first use."
    )

    def list_sources(self) -> list[tuple[SourceKind, str]]:
        """Return the kind and the name of each selected provider."""
        values = ((kind, getattr(self, kind) or []) for kind in SOURCE_KINDS)
        return [(kind, name) for kind, value in values for name in ([value] if isinstance(value, str) else value)]


class Part(StrictModel):
    """One of several files that are deduplicated together."""

    name: str = Field(alias="name")
    duplicate_free: bool = Field(alias="duplicate_free")


class Job(JobOptions):
    version: int = Field(FORMAT_VERSION, alias="version")
    id: str = Field(default_factory=lambda: secrets.token_hex(6), alias="id")
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC), alias="created")
    state: JobStatus = Field("draft", alias="state")
    task: Literal["link"] | None = Field(
        None, alias="task", exclude_if=not_, description="Set if `right` is a register."
    )
    source_names: list[str] = Field([], alias="sources", description="The name of each dataset.")
    parts: list[Part] = Field([], alias="parts", exclude_if=not_, description="The files, if `left` is several.")
    record_counts: list[int] = Field([], alias="records", description="The record count of each dataset.")
    covered_record_counts: list[int] = Field([0, 0], alias="served", description="Counts before the last addition.")
    model_origin: ModelOrigin = Field("learned", alias="model", description="Adding records freezes a model as `kept`.")
    training_snapshot_number: int = Field(0, alias="lesson", description="How often the model was retrained.")
    learning: dict[str, int] | None = Field(
        None, alias="learning", exclude_if=not_, description="The links that the last retraining added and removed."
    )
    source_revision: int = Field(0, alias="revision", exclude_if=not_, description="How often the providers changed.")
    answer_count: int = Field(0, alias="answers")
    stage: str | None = Field(None, alias="stage")
    spent: float = Field(0, alias="spent")
    failed_attempt_count: int = Field(0, alias="failed_attempts", exclude_if=not_, description="Over all runs.")
    failed_attempt_cost: float = Field(0, alias="failed_cost", exclude_if=not_, description="Their part of `spent`.")
    cache_hit_count: int = Field(0, alias="cache_hits")
    waiting_until: datetime | None = Field(None, alias="waiting_until")
    summary: dict[str, Any] | None = Field(None, alias="summary", description="Metrics of the current results.")
    spending: dict[str, Any] | None = Field(None, alias="spending", description="The last run's spend and stop reason.")
    error: str | None = Field(None, alias="error")

    @property
    def is_deduplication(self) -> bool:
        return len(self.record_counts) == 1 and not self.task


class ReadOptions(StrictModel):
    """How an uploaded file is read. An omitted option is detected."""

    id: ShortString | None = Field(default=None, description="The key column, or `row-number`.")
    sheet: ShortString | None = Field(default=None, description="The sheet of a workbook.")
    header_row: int | None = Field(default=None, ge=0, le=10_000, description="The header's row number, or 0 for none.")
    duplicate_free: bool | None = Field(default=None, description="This one of several files has no duplicates.")


class Upload(NamedTuple):
    path: Path
    name: str  # The client's file name, for messages.
    options: ReadOptions = ReadOptions()
