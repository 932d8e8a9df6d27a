"""The blocking index in a job's directory. It is derived data, which is built when it is first needed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from frugalink.engine.indexed_job import MAX_GROWTH_FACTOR, append_records, build_index
from frugalink.engine.matcher import ScoreCache
from frugalink.engine.matcher.blocking_index import BlockingIndex
from frugalink.engine.matcher.index_directory import IndexDirectory
from frugalink.engine.matcher.local_backend import get_table_sizes
from frugalink.engine.model import Model
from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.table import Table


class StoredIndex:
    """Its methods block, so call them on a thread."""

    def __init__(self, path: Path) -> None:
        self._directory = IndexDirectory(path)

    def load_index(self, model: Model, datasets: Datasets) -> BlockingIndex:
        """Map the index of `datasets` into memory. Build it first if it is absent, stale or corrupt."""
        with self._directory.lock(is_exclusive=True, create=True):
            if (index := self._read_index(model, datasets)) is None:
                self._write_index(model, index := build_index(model, datasets))
            return self._read_index(model, datasets) or index

    def extend_scores(self, model: Model, datasets: Datasets, scores: ScoreCache) -> ScoreCache:
        """Add the scores of the rows that `datasets` have beyond `scores.table_sizes`, and index those rows."""
        sizes = list(zip(datasets.tables, scores.table_sizes, strict=False))
        # Comparing all records at once is cheaper than indexing the minority that has been scored.
        if scores.table_sizes == get_table_sizes(datasets) or len(datasets) > MAX_GROWTH_FACTOR * sum(
            scores.table_sizes
        ):
            return scores
        index = self.load_index(model, Datasets.from_tables(_slice_table(table, 0, size) for table, size in sizes))
        for table_index, (table, size) in enumerate(sizes):
            if size < len(table):
                index, new_scores = append_records(model, index, _slice_table(table, size, len(table)), table_index)
                scores = scores.merge_scores(new_scores)
        with self._directory.lock(is_exclusive=True):
            self._write_index(model, index)
        return scores

    def _read_index(self, model: Model, datasets: Datasets) -> BlockingIndex | None:
        with suppress(InputError):
            manifest = self._directory.read_manifest()
            is_outgrown = len(datasets) > MAX_GROWTH_FACTOR * manifest["index"]["initial_record_count"]
            if manifest["inputs"] == _describe_inputs(model, datasets) and not is_outgrown:
                return self._directory.read_index(manifest["index"], model.matcher, datasets)
        return None

    def _write_index(self, model: Model, index: BlockingIndex) -> None:
        inputs = _describe_inputs(model, index.datasets)
        self._directory.commit_manifest({"inputs": inputs, "index": self._directory.write_index(index)})


def _describe_inputs(model: Model, datasets: Datasets) -> list[Any]:
    """Return what the index depends on. A job's tables are append-only, so their sizes identify them."""
    matcher = model.matcher.to_json()
    settings = [matcher.get(key) for key in ("version", "fields", "synonyms")]
    return [*settings, model.collapses_duplicates, *get_table_sizes(datasets)]


def _slice_table(table: Table, start: int, stop: int) -> Table:
    return Table(table.source, table.ids[start:stop], table.columns[start:stop], table.id_column)
