"""The best candidates of one record, and why each won or lost."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from frugalink.api.explanation import Explanation, Record, explain_pair
from frugalink.api.output_tables import get_linked_mask
from frugalink.engine.job import JobState
from frugalink.engine.summary import format_count, format_names
from frugalink.errors import InputError
from frugalink.records.datasets import SIDES, Side


@dataclass(frozen=True)
class RecordExplanation:
    """A `record`, a one-sentence `summary` of its outcome, and its `candidates`, the linked ones first."""

    record: Record
    summary: str
    candidates: list[Explanation]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `explain --record --json` prints."""
        candidates = [candidate.to_json() for candidate in self.candidates]
        return {"record": asdict(self.record), "summary": self.summary, "candidates": candidates}

    def format_text(self, details: bool = False) -> str:
        """Return the summary and each candidate's explanation, with the attributes of each field if `details`."""
        sections = [f"{self.record}\n{self.summary}"]
        for number, candidate in enumerate(self.candidates, 1):
            sections.append(f"Candidate {number}\n{candidate.format_text(details)}")
        return "\n\n".join(sections)

    def __str__(self) -> str:
        return self.format_text()


def find_record(state: JobState, id_or_name: str, side: Side | None = None) -> int:
    """Return the index of the record with this id, else with this name, else with this text in its name."""
    if side not in (None, *SIDES):
        raise InputError(f"side must be left or right, got {side!r}.")
    datasets, names = state.datasets, pl.Series(state.problem.names, dtype=pl.String)
    lower_names, text = names.str.to_lowercase(), id_or_name.strip().lower()
    table_indices = range(len(datasets.tables)) if side is None or datasets.is_deduplication else [SIDES.index(side)]
    for mask in (datasets.ids == id_or_name, lower_names == text, lower_names.str.contains(text, literal=True)):
        for table_index in table_indices:
            indices = np.flatnonzero(mask.to_numpy() & (datasets.table_indices == table_index)).tolist()
            if len(indices) == 1:
                return indices[0]
            if indices:
                records = format_names([f"{datasets.ids[index]} ({names[index]})" for index in indices], 10)
                raise InputError(f"Several records are called {id_or_name!r}. Give one of their ids: {records}.")
    raise InputError(f"No record has the id or name {id_or_name!r}.")


def explain_record(state: JobState, record_index: int, limit: int) -> RecordExplanation:
    pairs = state.scores.pairs
    indices = np.flatnonzero((pairs.left == record_index) | (pairs.right == record_index))
    is_linked = get_linked_mask(state)[indices]
    unconstrained_log_odds = state.scores.field_log_odds[indices] + state.scores.evidence_log_odds[indices]
    best_indices = indices[np.lexsort((-unconstrained_log_odds, ~is_linked))][:limit]
    summary = "No other record is similar enough to be a candidate."
    if len(indices):
        summary = f"Linked to {is_linked.sum() or 'none'} of its {format_count(len(indices), 'candidate')}."
    candidates = [explain_pair(state, pairs[index : index + 1]) for index in best_indices]
    return RecordExplanation(Record.from_index(state.datasets, state.problem.names, record_index), summary, candidates)
