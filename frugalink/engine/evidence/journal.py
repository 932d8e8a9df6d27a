"""The write-ahead journal of a job's rounds, from which the same command resumes or repeats its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from frugalink.cache import Store
from frugalink.engine.evidence.evidence_set import EvidenceRequest
from frugalink.engine.evidence.value_of_information import ProbabilityChanges
from frugalink.errors import StoreError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Round:
    requests: list[EvidenceRequest]  # Those that got a response.
    changes: ProbabilityChanges
    spent: float  # By the whole job, at the end of the round.
    expected_errors: float


class Journal:
    """If `is_read_only`, new entries are applied in memory only."""

    def __init__(self, store: Store, name: str, is_read_only: bool) -> None:
        self._store, self._name, self._is_read_only = store, name, is_read_only
        self.rounds: list[Round] = []
        self.planned_requests: list[EvidenceRequest] = []  # Of a round that has begun and not ended.
        self.finished_budget: float | None = None  # The budget with which the job finished, if it has.
        for entry in store.read_journal(name):
            self._apply_entry(entry)

    def begin_round(self, requests: list[EvidenceRequest]) -> None:
        self._append_entry({"planned": _serialize_requests(requests)})

    def end_round(self, round_: Round) -> None:
        totals = {"yields": round_.changes, "spent": round_.spent, "errors": round_.expected_errors}
        self._append_entry({"bought": _serialize_requests(round_.requests), **totals})

    def finish_job(self, budget: float) -> None:
        self._append_entry({"done": str(budget)})  # A string, because JSON has no infinity.

    def sum_changes(self) -> ProbabilityChanges:
        totals: dict[str, tuple[float, float]] = {}
        for action_name, (expected, observed) in (*round_.changes.items() for round_ in self.rounds):
            total_expected, total_observed = totals.get(action_name, (0.0, 0.0))
            totals[action_name] = total_expected + expected, total_observed + observed
        return totals

    def _append_entry(self, entry: dict[str, Any]) -> None:
        entry["version"] = FORMAT_VERSION
        if not self._is_read_only:
            self._store.append_journal_entry(self._name, entry)
        self._apply_entry(entry)

    def _apply_entry(self, entry: dict[str, Any]) -> None:
        if entry["version"] != FORMAT_VERSION:
            raise StoreError(f"Job {self._name} has unsupported format version {entry['version']}. Upgrade frugalink.")
        self.planned_requests = _parse_requests(entry.get("planned", ()))
        self.finished_budget = float(entry["done"]) if "done" in entry else None
        if "bought" in entry:
            requests = _parse_requests(entry["bought"])
            self.rounds.append(Round(requests, entry["yields"], entry["spent"], entry["errors"]))


def _serialize_requests(requests: list[EvidenceRequest]) -> list[Any]:
    return [(request.type_name, request.provider_name, request.key, request.record_indices) for request in requests]


def _parse_requests(rows: Iterable[Any]) -> list[EvidenceRequest]:
    return [EvidenceRequest(type_name, provider, key, tuple(indices)) for type_name, provider, key, indices in rows]
