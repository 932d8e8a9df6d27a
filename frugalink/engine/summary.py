"""Progress events and the final summary of a run. Field names are the documented keys of `--json`."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

type StopReason = Literal["settled", "budget", "quota", "stopped"]


@dataclass(frozen=True)
class Progress:
    """A progress event.

    Attributes:
        stage: The current stage, in words.
        spent: The cost of all runs of the job.
        budget: The job's budget, or None if it has none.
        requests: The number of requests sent in this run.
        cache_hits: The number of responses read from the store in this run.
        in_doubt: The number of pairs with a match probability between 0.1 and 0.9.
        waiting_until: The time at which an exhausted quota resets, while the job waits for it.
    """

    stage: str
    spent: float = 0.0
    budget: float | None = None
    requests: int = 0
    cache_hits: int = 0
    in_doubt: int | None = None
    waiting_until: datetime | None = None


@dataclass(frozen=True)
class Forecast:
    """The predicted course of a run, from the trained effect model or else from each source's prior."""

    first_queries: list[str]
    spend: float
    days: float
    expected_errors: float | None = None  # After `spend`.

    def format_lines(self) -> list[str]:
        duration = f", over {format_count(round(self.days, 1), 'day')}" if self.days >= 0.1 else ""
        errors = "" if self.expected_errors is None else f", leaving {self.expected_errors:,.1f} errors"
        spend = f"A run should spend about {round(self.spend, 2):,.10g}{duration}{errors}."
        queries = ["Its first queries:", *(f"  {query}" for query in self.first_queries)]
        return [f"Dry run: nothing was sent or written. {spend}", *(queries if self.first_queries else ())]


@dataclass(frozen=True)
class Spending:
    """`spent` covers all runs of the job; `requests` and `cache_hits` cover this run."""

    spent: float
    budget: float | None
    requests: int
    cache_hits: int
    ending: StopReason
    by_source: dict[str, int] = field(default_factory=dict)  # The number of responses in use.
    failed: int = 0
    lacking: int = 0  # Cache misses in a replay.
    without_evidence: list[str] = field(default_factory=list)  # Names of the records of failed requests.
    last_error: str | None = None
    resets_at: str | None = None
    forecast: Forecast | None = None
    job: str | None = None  # The ledger account, as `frugalink store` lists it.
    failed_attempts: int = 0  # In this run, including those whose retry succeeded.
    failed_cost: float = 0.0
    spending_notes: list[str] = field(default_factory=list)

    def format_lines(self) -> list[str]:
        if self.forecast:
            return [*self.forecast.format_lines(), *self.spending_notes]
        budget = "" if self.budget is None else f" of {self.budget:,.10g}"
        if self.budget is not None and self.spent > self.budget:
            budget = f" in earlier runs, which is more than this run's budget of {self.budget:,.10g}"
        counts = f"{format_count(self.requests, 'request')} and {format_count(self.cache_hits, 'cache hit')}"
        stop_reason, *other_lines = self.format_outcome()
        return [f"Spent {self.spent:,.10g}{budget}: {counts} in this run. {stop_reason}", *other_lines]

    def format_outcome(self) -> list[str]:
        """Return the stop reason, and then any failures and notes."""
        stop_reason = {
            "settled": "No further request is worth its price.",
            "budget": "The budget is used up.",
            "quota": f"A provider is unavailable until {self.resets_at or 'later'}. The same command resumes the job.",
            "stopped": "Stopped early. The same command resumes the job.",
        }[self.ending]
        if self.lacking:
            stop_reason = f"The store lacked {format_count(self.lacking, 'result')}."
        lines = [stop_reason]
        if self.failed_attempts:
            lines.append(
                f"{format_count(self.failed_attempts, 'attempt')} failed, at a cost of {self.failed_cost:,.10g}."
            )
        if self.failed:
            lines.append(f"{format_count(self.failed, 'request')} never succeeded ({self.last_error}).")
            lines.append(f"Evidence is missing for: {format_names(self.without_evidence, 5)}.")
        return lines + self.spending_notes


@dataclass(frozen=True)
class Summary:
    """The counts of a run. docs/reference.md describes each field; `str()` gives the command's output."""

    records: list[int]  # The size of each dataset.
    fields: dict[str, str]
    cardinality: str
    candidates: int
    links: int | None = None
    clusters: int | None = None
    in_doubt: int | None = None
    expected_errors: float | None = None
    spending: Spending | None = None
    notes: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)  # Columns that belong to no field.
    numbered: list[str] = field(default_factory=list)  # Datasets whose ids are row numbers.

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        summary = asdict(self)
        return (summary.pop("spending") or {}) | summary

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:,}" for size in self.records)
        lines = [
            "Fields: " + ", ".join(f"{name} ({kind})" for name, kind in self.fields.items()),
            *([f"Not compared: {format_names(self.not_compared, 10)}"] if self.not_compared else []),
            *(
                f"There is no key column in {source}, so its ids are row numbers. Name one with --id."
                for source in self.numbered
            ),
            f"{sizes} record{'s' * (self.records != [1])}, {format_count(self.candidates, 'candidate pair')}"
            + (f", {self.cardinality}." if len(self.records) == 2 else "."),
        ]
        if self.in_doubt is not None:
            output = (self.links or 0, "link") if self.clusters is None else (self.clusters, "cluster")
            counts = f"{format_count(*output)}; {format_count(self.in_doubt, 'pair')} in doubt"
            lines.append(f"{counts}; about {self.expected_errors:,.1f} errors expected.")
        return "\n".join([*lines, *(self.spending.format_lines() if self.spending else ()), *self.notes])


def format_names(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def format_count(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
