"""Batched progress events, from a running job to the server."""

import asyncio
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from frugalink.api.results import Result
from frugalink.cache import Store
from frugalink.daemon.rpc import ProgressCallback
from frugalink.daemon.schemas import JobChanges, JsonObject
from frugalink.engine.summary import Progress

PROGRESS_CALLBACK: ContextVar[ProgressCallback] = ContextVar("progress_callback")  # Set for each RPC task.
BATCH_INTERVAL_SECONDS = 0.1
# The keys of `Summary.to_json()` that job.json stores under "summary" and under "spending".
SUMMARY_KEYS = ("records", "fields", "cardinality", "candidates", "links", "clusters", "in_doubt", "expected_errors")
REMARK_KEYS = ("notes", "not_compared", "numbered")
SPENDING_KEYS = ("spent", "budget", "requests", "cache_hits", "ending", "by_source", "spending_notes")
SPENDING_DETAIL_KEYS = ("failed", "lacking", "without_evidence", "last_error", "resets_at", "forecast")


def serialize_summary(result: Result) -> JsonObject:
    """Return the job's `summary` value. This computes the summary, so call it in a thread."""
    values = result.summary.to_json()
    return {key: values[key] for key in SUMMARY_KEYS + REMARK_KEYS}


def serialize_spending(result: Result) -> JsonObject | None:
    values = result.summary.to_json()
    return {key: values[key] for key in SPENDING_KEYS + SPENDING_DETAIL_KEYS} if result.summary.spending else None


def read_account_totals(store_directory: Path, account: str) -> JobChanges:
    with Store(store_directory) as store:
        count, cost = store.ledger.get_failures(account)
        return {"spent": store.get_spent(account), "failed_attempt_count": count, "failed_attempt_cost": cost}


class ProgressPublisher:
    """Collects changes to a `Job` from any thread, and sends them to the current RPC's caller in batches."""

    def __init__(self) -> None:
        self._callback, self._loop = PROGRESS_CALLBACK.get(), asyncio.get_running_loop()
        self._pending_changes: JobChanges = {}
        self.progress_event = asyncio.Event()  # Set at each progress event of the engine.

    def publish_changes(self, **changes: Any) -> None:
        self._loop.call_soon_threadsafe(self._enqueue_changes, changes)

    def publish_progress(self, progress: Progress) -> None:
        self._loop.call_soon_threadsafe(self.progress_event.set)
        self.publish_changes(
            state="waiting" if progress.waiting_until else "running",
            stage="waiting for the provider" if progress.waiting_until else progress.stage,
            waiting_until=progress.waiting_until,
            spent=progress.spent,
            cache_hit_count=progress.cache_hits,
        )

    async def flush_changes(self) -> None:
        await asyncio.sleep(0)
        self._send_batch()

    def _enqueue_changes(self, changes: JobChanges) -> None:
        if not self._pending_changes:
            self._loop.call_later(BATCH_INTERVAL_SECONDS, self._send_batch)
        self._pending_changes |= changes

    def _send_batch(self) -> None:
        if self._pending_changes:
            self._callback(self._pending_changes)
            self._pending_changes = {}
