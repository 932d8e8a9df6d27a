"""The answers file: review labels, with undo. It is valid input for `--answers` and `train --matches`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

import numpy as np
import polars as pl

from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.labels import get_pair_ids, parse_labels, read_label_table, read_labels, resolve_pair_ids
from frugalink.records.record_hashes import hash_record
from frugalink.records.table import Labels, Pairs
from frugalink.records.writer import check_writable, write_table

ReviewLabel = Literal["match", "no match", "unsure"]
VERSION = "1"
# A superseded row has no label, so readers skip it. `overruled` keeps its label for undo.
COLUMNS = ("left_id", "right_id", "label", "overruled", "answered_at", "version")
type Row = dict[str, str | None]


class Answer(NamedTuple):
    left_id: str
    right_id: str
    label: ReviewLabel


class AnswerLog:
    """Each change is on disk before the call returns. If `is_deduplication`, pairs are unordered.

    With `datasets`, an answer about numbered rows also stores their content hashes, and follows them if they move.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, is_deduplication: bool = False, datasets: Datasets | None = None
    ) -> None:
        self._datasets = datasets
        self.path, self._is_deduplication = Path(path).expanduser(), is_deduplication
        check_writable(self.path)
        self._rows = self._read_rows()

    @property
    def current_answers(self) -> list[Answer]:
        """The latest answer for each pair, oldest first."""
        return [_to_answer(row) for row in self._rows if row["label"]]

    def add_answer(self, left_id: str, right_id: str, label: ReviewLabel) -> None:
        self.update_answers([(left_id, right_id, label)])

    def update_answers(self, changes: Iterable[tuple[str, str, ReviewLabel | None]]) -> None:
        """Apply all `changes` or none. A label supersedes the pair's answer; None removes it with its history."""
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        new_rows: dict[object, Row] = {}
        for left_id, right_id, label in changes:
            if label not in (*get_args(ReviewLabel), None):
                raise InputError(f"label must be match, no match or unsure, got {label!r}.")
            row: Row = dict(zip(COLUMNS, (left_id, right_id, label, None, timestamp, VERSION), strict=True))
            if (datasets := self._datasets) and any(table.has_generated_ids for table in datasets.tables):
                row["left_hash"] = hash_record(datasets.left, left_id)
                row["right_hash"] = hash_record(datasets.right, right_id)
            new_rows[self._get_pair_key(row)] = row
        rows = []
        for row in self._read_rows():  # Another process may have added answers.
            if (new_row := new_rows.get(self._get_pair_key(row))) is None:
                rows.append(row)
            elif new_row["label"]:
                rows.append(row | {"label": None, "overruled": row["label"] or row.get("overruled")})
        rows += [row for row in new_rows.values() if row["label"]]
        if self._is_deduplication:
            _check_transitivity([_to_answer(row) for row in rows if row["label"]])
        self._write_rows(rows)

    def undo_answer(self) -> Answer | None:
        """Remove and return the last answer, and restore the one that it superseded."""
        rows = self._read_rows()
        labelled_indices = [index for index, row in enumerate(rows) if row["label"]]
        if not labelled_indices:
            return None
        last_row = rows.pop(labelled_indices[-1])
        for row in reversed(rows):
            if row.get("overruled") and self._get_pair_key(row) == self._get_pair_key(last_row):
                row["label"], row["overruled"] = row["overruled"], None
                break
        self._write_rows(rows)
        return _to_answer(last_row)

    def _get_pair_key(self, row: Row) -> object:
        ids = row["left_id"], row["right_id"]
        return frozenset(ids) if self._is_deduplication else ids

    def _read_rows(self) -> list[Row]:
        """The file may be the user's own, with other spellings of the labels and with further columns."""
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        table = read_label_table(self.path)
        left, right = resolve_pair_ids(table, self._datasets) if self._datasets else get_pair_ids(table)
        labels = table.find_column("label")
        if labels is None:
            raise InputError(f"{self.path} has no column 'label', so answers cannot be added to it.")
        if (versions := table.find_column("version")) is not None:
            table.check_rows(versions != VERSION, "unsupported format version {}. Upgrade frugalink.", versions)
        is_labelled, is_match, _ = parse_labels(table)
        cells = table.cells.with_columns(left, right).rename(
            {left.name: "left_id", right.name: "right_id", labels.name: "label"}
        )
        label = pl.when(is_match).then(pl.lit("match")).when(is_labelled).then(pl.lit("no match"))
        label = label.when(labels.is_not_null()).then(pl.lit("unsure"))
        return cells.with_columns(label=label).filter(table.non_empty_mask).to_dicts()

    def _write_rows(self, rows: list[Row]) -> None:
        write_table(self.path, pl.DataFrame(rows, dict.fromkeys([*COLUMNS, *(*row for row in rows)], pl.String)))
        self._rows = rows


def to_labels(answers: Sequence[Answer], datasets: Datasets) -> Labels | None:
    """Return the must-link and cannot-link constraints among `answers`, or None if there are no answers."""
    return read_labels(answers, datasets) if answers else None


def to_answered_pairs(answers: Sequence[Answer], datasets: Datasets) -> Pairs:
    """Return the pairs of all `answers`, the unsure ones included."""
    labels = to_labels([answer._replace(label="match") for answer in answers], datasets)
    return labels.pairs if labels else Pairs.from_keys(np.empty(0, np.int64))


def _to_answer(row: Row) -> Answer:
    return Answer(str(row["left_id"]), str(row["right_id"]), cast(ReviewLabel, row["label"]))


def _check_transitivity(answers: list[Answer]) -> None:
    """No clustering satisfies both a chain of matches and a non-match between its endpoints."""
    components: dict[str, set[str]] = defaultdict(set)
    for left_id, right_id, label in answers:
        if label == "match":
            component = components[left_id] | components[right_id] | {left_id, right_id}
            components.update(dict.fromkeys(component, component))
    for left_id, right_id, label in answers:
        if label == "no match" and right_id in components[left_id]:
            raise InputError(
                f"That contradicts earlier answers: {left_id} and {right_id} would be no match, "
                "and yet be joined by matches. Undo or change one of them first."
            )
