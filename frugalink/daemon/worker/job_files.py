"""The files in a job's directory. Their names and contents are format version 1."""

import asyncio
import hashlib
import io
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from frugalink.api.answer_log import Answer, AnswerLog, to_labels
from frugalink.api.previous_clusters import read_clusters
from frugalink.daemon import limits
from frugalink.daemon.config import DaemonConfig
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import Job, JobChanges, Part
from frugalink.daemon.worker.stored_index import StoredIndex
from frugalink.daemon.worker.table_files import read_rows, write_rows
from frugalink.engine.decision.cluster_ids import PreviousClusters
from frugalink.engine.matcher import ScoreCache
from frugalink.records.concatenation import CombinedTable, concatenate_tables
from frugalink.records.datasets import SIDES, Datasets
from frugalink.records.table import Labels, Table
from frugalink.records.table_storage import read_stored_table, write_stored_table
from frugalink.records.writer import write_atomically, write_table

ANSWER_KEY_FORMAT = "Answer(left_id={!r}, right_id={!r}, label={!r})"  # Hashed into output directory names.


class JobFiles:
    def __init__(self, job: Job, config: DaemonConfig) -> None:
        self._directory, self._is_deduplication = config.jobs_directory / job.id, job.is_deduplication
        self.model_path, self._clusters_path = self._directory / "model.json", self._directory / "earlier.csv"
        self.query_log_path, self._score_cache_path = self._directory / "reconciled.txt", self._directory / "memory.npz"
        self.sources_path = self._directory / "sources.json"
        self.stored_index = StoredIndex(self._directory / "index")
        self._datasets: Datasets | None = None

    @cached_property
    def answer_log(self) -> AnswerLog:
        return AnswerLog(self._directory / "answers.csv", is_deduplication=self._is_deduplication)

    @cached_property
    def previous_clusters(self) -> Mapping[str, str]:
        """The cluster id of each record id before the last addition of records."""
        return read_clusters(self._clusters_path) if self._clusters_path.exists() else {}

    def save_previous_clusters(self, ids: pl.Series, clusters: pl.Series) -> None:
        write_table(self._clusters_path, pl.DataFrame({"id": ids, "cluster": clusters}))
        self.previous_clusters = PreviousClusters(ids, clusters)

    def save_tables(self, tables: Sequence[Table], job: Job | None = None) -> JobChanges:
        """Write as Parquet the records that `job` lacks, and return the job's attributes that describe `tables`."""
        record_counts = [len(table) for table in tables]
        if (total := sum(record_counts)) > limits.MAX_JOB_RECORDS:
            raise ApiError(413, f"A job may have at most {limits.MAX_JOB_RECORDS:,} records, got {total:,}.")
        self._directory.mkdir(parents=True, exist_ok=True)
        changes: JobChanges = {"record_counts": record_counts, "source_names": [table.source for table in tables]}
        if isinstance(left := tables[0], CombinedTable):
            for number, part in list(enumerate(left.parts, 1))[len(job.parts) if job else 0 :]:
                write_stored_table(self._directory / f"part-{number}.parquet", part)
            changes["parts"] = [
                Part(name=name, duplicate_free=name in left.duplicate_free) for name in left.source_names
            ]
        else:
            for side, table, first_row in zip(SIDES, tables, job.record_counts if job else (0, 0), strict=False):
                write_rows(self._directory / side, table, first_row)
        self._datasets = Datasets.from_tables(tables) if job else None
        return changes

    async def load_datasets(self, job: Job) -> Datasets:
        """The files are append-only, and only their first `job.record_counts` rows are committed."""

        def read_table(side: str, source_name: str, record_count: int) -> Table:
            if job.parts:
                paths = (self._directory / f"part-{number}.parquet" for number in count(1))
                parts = [read_stored_table(path, part.name) for part, path in zip(job.parts, paths, strict=False)]
                return concatenate_tables(parts, [part.name for part in job.parts if part.duplicate_free])
            return read_rows(self._directory / side, source_name, record_count)

        if (datasets := self._datasets) is None or list(map(len, datasets.tables)) != job.record_counts:
            tables = map(read_table, SIDES, job.source_names, job.record_counts, strict=False)
            datasets = self._datasets = await asyncio.to_thread(Datasets.from_tables, tables)
        return datasets

    def save_score_cache(self, cache: ScoreCache) -> None:
        """Save the field scores, so that only records added later need to be compared."""
        buffer = io.BytesIO()
        np.savez(buffer, sizes=cache.table_sizes, keys=cache.row_keys, log_odds=cache.log_odds)
        write_atomically(self._score_cache_path, buffer.getvalue())

    def load_score_cache(self) -> ScoreCache | None:
        if not self._score_cache_path.exists():
            return None
        with np.load(self._score_cache_path) as stored:
            return ScoreCache(tuple(stored["sizes"].tolist()), stored["keys"], stored["log_odds"])

    def get_training_snapshot_path(self, snapshot_number: int) -> Path:
        return self._directory / f"lesson-{snapshot_number}.csv"

    def save_training_snapshot(self, snapshot_number: int) -> None:
        """Copy the current answers, so that a restart trains the same model."""
        answers = pl.DataFrame(
            self.answer_log.current_answers, dict.fromkeys(("left_id", "right_id", "label"), pl.String), orient="row"
        )
        write_table(self.get_training_snapshot_path(snapshot_number), answers)

    def read_training_labels(self, job: Job, datasets: Datasets) -> Labels | None:
        snapshot = AnswerLog(self.get_training_snapshot_path(job.training_snapshot_number)).current_answers
        labels = to_labels(snapshot, datasets)
        return None if labels is None else replace(labels, is_complete=False)

    def is_training_snapshot_current(self, snapshot_number: int) -> bool:
        """Return whether every answer that trained the model is still a current answer."""
        snapshot = AnswerLog(self.get_training_snapshot_path(snapshot_number)).current_answers
        return {answer for answer in snapshot if answer.label != "unsure"} <= set(self.answer_log.current_answers)

    def get_output_directory(self, evidence_key: str, answers: Sequence[Answer]) -> Path:
        """Return a path named by a hash of all inputs of the outputs, so that they survive a restart."""
        answer_keys = (ANSWER_KEY_FORMAT.format(*answer) for answer in answers)
        digest = hashlib.sha256(f"({evidence_key}, [{', '.join(answer_keys)}])".encode()).hexdigest()[:16]
        return self._directory / "results" / digest


def write_output(path: Path, data: bytes) -> None:
    """Write to a path in `JobFiles.get_output_directory`, and delete stale outputs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    # The previous directory is kept, because the server may be about to send a file from it.
    for stale_directory in sorted(path.parent.parent.iterdir(), key=lambda directory: directory.stat().st_mtime)[:-2]:
        shutil.rmtree(stale_directory, ignore_errors=True)
