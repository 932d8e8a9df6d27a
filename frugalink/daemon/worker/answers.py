"""List a job's answers, and find what an edit replaces."""

import polars as pl

from frugalink.api.answer_log import Answer
from frugalink.daemon.schemas import AnswerChange, JsonObject
from frugalink.daemon.worker.result_browser import ResultIndex, serialize_record
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.table import Table


class AnswerLookup:
    """The label of each answered pair. In deduplication, pairs are unordered."""

    def __init__(self, answers: list[Answer], is_deduplication: bool) -> None:
        self._labels = {(left_id, right_id): label for left_id, right_id, label in answers}
        if is_deduplication:
            self._labels |= {(right_id, left_id): label for left_id, right_id, label in answers}

    def get_answer(self, left_id: str, right_id: str) -> AnswerChange:
        return left_id, right_id, self._labels.get((left_id, right_id))


def validate_answer_ids(datasets: Datasets, changes: list[AnswerChange]) -> None:
    """Raise `InputError` unless each of `changes` that has a label names two records."""
    labelled = [change for change in changes if change[2] is not None]
    find_rows(datasets.left, [left_id for left_id, _, _ in labelled])
    find_rows(datasets.right, [right_id for _, right_id, _ in labelled])
    if datasets.is_deduplication and (ids := [left_id for left_id, right_id, _ in labelled if left_id == right_id]):
        raise InputError(f"{ids[0]!r} is one record. Name two.")


def find_rows(table: Table, record_ids: list[str]) -> list[int]:
    """Return the row of each of `record_ids`, or raise `InputError`."""
    rows = table.ids.is_in(pl.Series(record_ids, dtype=pl.String).implode()).arg_true()
    rows_by_id = dict(zip(table.ids.gather(rows), rows, strict=True))
    if unknown_ids := [record_id for record_id in record_ids if record_id not in rows_by_id]:
        raise InputError(f"{table.source} has no record with the id {unknown_ids[0]!r}.")
    return [rows_by_id[record_id] for record_id in record_ids]


def search_answers(index: ResultIndex, answers: list[Answer], text: str, page: slice) -> JsonObject:
    """Return a `page` of the `answers` that have a record matching `text`, newest first."""
    state, ranks = index.result.state, index.search.rank_records(text)
    left_rows = find_rows(state.datasets.left, [answer.left_id for answer in answers])
    right_rows = find_rows(state.datasets.right, [answer.right_id for answer in answers])
    right_indices = (state.datasets.right_offset + row for row in right_rows)
    rows = zip(left_rows, right_indices, answers, strict=True)
    matching = [(left, right, answer.label) for left, right, answer in rows if ranks[left] or ranks[right]][::-1]
    serialized = [
        {"left": serialize_record(state, left), "right": serialize_record(state, right), "label": label}
        for left, right, label in matching[page]
    ]
    return {"answers": serialized, "total": len(matching)}
