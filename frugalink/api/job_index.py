"""Match and add records against a finished job, from the directory that `index=` wrote."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frugalink.api.index_storage import read_job, write_job
from frugalink.engine.config import DataSource, FilePath
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.indexed_job import IndexedJob
from frugalink.engine.matcher.index_directory import IndexDirectory, Manifest, get_key_version
from frugalink.errors import InputError
from frugalink.records.datasets import SIDES, Side
from frugalink.records.reader import read_table
from frugalink.records.schema_matching import match_by_name
from frugalink.records.table import ROW_NUMBERS, Pairs, Table

_MATCH_COLUMNS = ("id", "cluster", "probability", "is_match")


class JobIndex:
    """A finished job on disk, with its model, threshold, rules, answers and evidence. It sends no request.

    The object is a snapshot: it sees what other processes have added only after its own next `add`.

    Args:
        path: The directory that `link` or `dedupe` wrote with `index=`.

    Raises:
        InputError: If `path` is not an index, or is corrupt.
    """

    def __init__(self, path: FilePath) -> None:
        self._directory = directory = IndexDirectory(path)
        directory.read_manifest()  # Reports a missing directory more clearly than the lock.
        with directory.lock(is_exclusive=False):
            self._manifest: Manifest = directory.read_manifest()
            self._job = read_job(directory, self._manifest)
        if self._manifest["index"]["key_version"] != get_key_version():
            # Store the rebuilt keys. A read-only index is rebuilt each time that it is opened.
            with suppress(InputError), directory.lock(is_exclusive=True):
                if directory.read_manifest() == self._manifest:
                    self._manifest = write_job(directory, self._job, self._manifest["added_files"])

    @property
    def is_deduplication(self) -> bool:
        """Whether `dedupe` wrote the index."""
        return self._job.datasets.is_deduplication

    @property
    def record_counts(self) -> list[int]:
        """The number of records in each dataset."""
        return [len(table) for table in self._job.datasets.tables]

    @property
    def clusters(self) -> pl.DataFrame:
        """id and cluster of every record."""
        if not self.is_deduplication:
            raise InputError("link gives links, not clusters.")
        return pl.DataFrame({"id": self._job.datasets.left.ids, "cluster": self._job.records["cluster"]})

    @property
    def links(self) -> pl.DataFrame:
        """left_id, right_id and probability of every link."""
        if self.is_deduplication:
            raise InputError("dedupe gives clusters, not links.")
        return _format_links(self._job, self._job.links)

    def match(self, record: Mapping[str, Any] | str, *, side: Side = "left", limit: int = 5) -> pl.DataFrame:
        """Find the indexed records that `record` may match. Nothing is stored.

        Args:
            record: The value of each column; an omitted one is missing. A string, if the job compares one column.
            side: For `link`, the dataset whose columns `record` has. Its matches are in the other dataset.
            limit: The maximum number of rows.

        Returns:
            id, probability, is_match and the columns of each candidate, best first. For `dedupe`, the best
            candidate of each cluster, with `cluster`.

        Raises:
            InputError: If `record` has a column that the dataset lacks, or none that the job compares.
        """
        job, table_index = self._job, self._get_table_index(side)
        if not isinstance(record, Mapping | str):
            raise InputError(f"record must be a dict or a string, got {type(record).__name__}.")
        if limit < 1:
            raise InputError(f"limit must be at least 1, got {limit}.")
        source = [record if isinstance(record, str) else dict(record)]
        table = _check_columns(job, read_table(source, "the record", id_column=ROW_NUMBERS), table_index, is_query=True)
        state, indices = job.match_record(table, table_index)
        query = len(state.datasets.left) - 1 if table_index == 0 else len(indices) - 1
        pairs, resolver = state.scores.pairs, state.resolver
        mask = (pairs.left == query) | (pairs.right == query)
        pairs = pairs[mask]
        others = pairs.left + pairs.right - query
        other_table = state.datasets.tables[-1 - table_index]
        rows = others - (0 if table_index else state.datasets.right_offset)
        candidates = pl.DataFrame({"id": other_table.ids.gather(rows)})
        if isinstance(resolver, ClusterResolver):
            candidates = candidates.with_columns(job.records["cluster"].gather(indices[others]))
            is_match = resolver.cluster_labels[others] == resolver.cluster_labels[query]
        else:
            is_match = np.isin(pairs.keys, resolver.linked_pairs.keys)
        candidates = candidates.with_columns(
            *other_table.columns[rows].rename(lambda name: f"{name} (input)" if name in _MATCH_COLUMNS else name),
            probability=state.scores.probability[mask],
            is_match=is_match,
        ).sort("is_match", "probability", "id", descending=[True, True, False])
        if self.is_deduplication:
            candidates = candidates.unique("cluster", keep="first", maintain_order=True)
        leading_names = [name for name in _MATCH_COLUMNS if name in candidates.columns]
        return pl.DataFrame([*candidates.select(leading_names), *candidates.drop(leading_names)]).head(limit)

    def add(
        self, records: DataSource, *, side: Side = "left", sheet: str | None = None, header_row: int | None = None
    ) -> pl.DataFrame:
        """Add `records` to the job, update the decisions that they affect, and store the index atomically.

        Args:
            records: A file path, a frame or a list, with the dataset's key column and compared columns.
            side: For `link`, the dataset to add to.
            sheet: The sheet to read from a workbook. Default: detected.
            header_row: The row number of the header, or 0 if there is none. Default: detected.

        Returns:
            The changes. For `dedupe`: id, cluster and previous_cluster of each new record, and of each record whose
            cluster changed. For `link`: left_id, right_id, probability and change, which is "added" or "removed".

        Raises:
            InputError: If a column is missing, an id is already in use, or the index cannot be written.
        """
        directory, table_index = self._directory, self._get_table_index(side)
        id_column = self._job.datasets.tables[table_index].id_column or ROW_NUMBERS
        table = read_table(records, "the new records", id_column=id_column, sheet=sheet, header_row=header_row)
        with directory.lock(is_exclusive=True):
            manifest = directory.read_manifest()
            previous = self._job if manifest == self._manifest else read_job(directory, manifest)
            added_files = list(manifest["added_files"])
            if table.has_generated_ids and len(table) and isinstance(records, str | os.PathLike):
                digest = hashlib.sha256(f"{side}:{table.columns.write_csv()}".encode()).hexdigest()
                if digest in added_files:  # Without keys, nothing else reveals a repeated command.
                    raise InputError(f"{table.source}: a file with the same records was already added to this index.")
                added_files.append(digest)
            table = _assign_ids(previous.datasets.tables[table_index], table)
            job, indices = previous.add_records(
                _check_columns(previous, table, table_index, is_query=False), table_index
            )
            self._manifest, self._job = write_job(directory, job, added_files, manifest), job
        if not self.is_deduplication:
            added = job.links.join(previous.links, "row_key", how="anti").with_columns(change=pl.lit("added"))
            removed = previous.links.join(job.links, "row_key", how="anti").with_columns(change=pl.lit("removed"))
            return _format_links(job, pl.concat([added, removed]).sort("row_key"))
        previous_clusters = previous.records["cluster"].extend_constant(None, len(table))
        changes = self.clusters.with_columns(previous_cluster=previous_clusters)[indices]
        return changes.filter(pl.col("cluster").ne_missing(pl.col("previous_cluster")))

    def _get_table_index(self, side: Side) -> int:
        sides = SIDES[: len(self._job.datasets.tables)]
        if side not in sides:
            raise InputError(f"side must be {' or '.join(map(repr, sides))} for this job, got {side!r}.")
        return sides.index(side)


def _assign_ids(existing: Table, table: Table) -> Table:
    """Row numbers continue after those of `existing`. Keys must be new."""
    ids = table.ids
    if existing.has_generated_ids:
        last_number = int(existing.ids[-1]) if len(existing) else 0
        ids = (table.row_numbers + last_number).cast(pl.String).alias("id")
    elif len(used_ids := existing.ids.filter(existing.ids.is_in(ids.implode()))):
        raise InputError(
            f"{table.source}: the index already has {len(used_ids):,} of these ids, such as {used_ids[0]!r}. "
            "To change or remove records, run the job again."
        )
    return Table(table.source, ids, table.columns, table.id_column)


def _check_columns(job: IndexedJob, table: Table, table_index: int, is_query: bool) -> Table:
    """Return `table`. A query may omit compared columns but has no unknown one, which would be a typo."""
    existing = job.datasets.tables[table_index]
    compared = list(dict.fromkeys(*field.get_columns(SIDES[table_index]) for field in job.index.matcher.fields))
    if len(compared) == 1 and table.column_names == ["name"]:  # A list of strings.
        return replace(table, columns=table.columns.rename({"name": compared[0]}))
    names, hint = dict(match_by_name(existing.column_names, table.column_names)), ", ".join(compared)
    missing = [name for name in compared if name not in names]
    unknown = [name for name in table.column_names if name not in (*names.values(), existing.id_column)]
    if is_query and unknown:
        raise InputError(f"{existing.source} has no column {unknown[0]!r}. The job compares: {hint}.")
    if missing and (not is_query or missing == compared):
        raise InputError(f"{table.source}: the column {missing[0]!r} is missing. The job compares: {hint}.")
    return table


def _format_links(job: IndexedJob, links: pl.DataFrame) -> pl.DataFrame:
    rows, datasets = Pairs.from_keys(links["row_key"].to_numpy()), job.datasets
    ids = pl.DataFrame(
        {"left_id": datasets.left.ids.gather(rows.left), "right_id": datasets.right.ids.gather(rows.right)}
    )
    return ids.hstack(links.drop("row_key").with_columns(pl.col("probability").round(6)))
