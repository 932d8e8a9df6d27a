"""Tables whose columns are partitioned over the workers of a Dask cluster. The coordinator holds only the ids."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.records.column_names import is_key_name
from frugalink.records.dask_cluster import (
    Bounds,
    Cluster,
    Task,
    concatenate_rows,
    connect_cluster,
    create_task,
    embed_value,
    fetch_rows,
    split_rows,
)
from frugalink.records.datasets import Datasets
from frugalink.records.fields import MAX_PLACEHOLDER_SAMPLE_SIZE
from frugalink.records.parquet import count_parquet_rows, list_parquet_parts, read_parquet
from frugalink.records.raw_table import RawTable, normalize_name
from frugalink.records.reader import build_table
from frugalink.records.table import ROW_NUMBERS, Indices, Table


class PartitionedTable(Table):
    """Each of `partitions` is a data frame of the rows between two consecutive `bounds`."""

    cluster: Cluster
    partitions: list[Task]
    bounds: Bounds

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)  # Table is frozen, and its constructor requires `columns`.

    @cached_property
    def columns(self) -> pl.DataFrame:
        return self.select_columns(self.column_names)

    def select_rows(self, rows: Indices) -> Table:
        return SelectedTable(self, rows)

    def map_columns(
        self, function: Callable[[pl.DataFrame], NDArray[Any]], column_names: Sequence[str], rows: Indices | None = None
    ) -> NDArray[Any]:
        row_sets = [None] * len(self.partitions) if rows is None else split_rows(rows, self.bounds)
        tasks = [
            create_task(map_partition, embed_value(function), partition, embed_value(column_names), row_set)
            for partition, row_set in zip(self.partitions, row_sets, strict=True)
        ]
        return np.concatenate(self.cluster.run_tasks(tasks))


class DirectoryTable(PartitionedTable):
    """A directory of Parquet parts. Columns that the coordinator needs are read from disk, even without a cluster."""

    _directory: Path
    _part_groups: list[list[Path]]  # The parts of each partition.
    _column_names: list[str]

    def __init__(self, directory: Path, scheduler_address: str, id_column: str | None = None) -> None:
        root = directory.resolve()  # A worker has another working directory.
        parts, cluster = list_parquet_parts(root), connect_cluster(scheduler_address)
        groups = _group_parts(parts, cluster)
        reads = [create_task(read_partition, root, group, id_column) for group in groups]
        frames, summaries = cluster.persist_tasks([read[0] for read in reads], [read[1] for read in reads])
        row_counts, name_lists, key_frames = zip(*cluster.run_tasks(summaries), strict=True)
        # A column is a key only if it is unique across all partitions.
        keys = pl.concat(key_frames, how="diagonal_relaxed")
        raw_keys = RawTable.from_columns(str(directory), keys.columns, keys.get_columns())
        attributes = dict(vars(build_table(raw_keys, id_column=id_column)))
        del attributes["columns"]
        names = [name for name in dict.fromkeys(*names for names in name_lists) if name.lower() != "id"]
        partitions = [create_task(align_columns, frame, embed_value(names)) for frame in frames]
        attributes |= {"_directory": root, "_part_groups": groups, "_column_names": names}
        super().__init__(**attributes, cluster=cluster, partitions=partitions, bounds=np.cumsum([0, *row_counts]))

    @property
    def original_columns(self) -> pl.DataFrame:
        return pl.concat((self._read_group(parts).original_columns for parts in self._part_groups), how="diagonal")

    @property
    def column_names(self) -> list[str]:
        return self._column_names

    def select_columns(self, column_names: Sequence[str]) -> pl.DataFrame:
        return pl.concat(align_columns(self._read_group(parts).columns, column_names) for parts in self._part_groups)

    def _read_group(self, parts: Sequence[Path]) -> Table:
        return build_table(read_parquet(str(self._directory), parts, None), id_column=ROW_NUMBERS)


class SelectedTable(PartitionedTable):
    """The distinct `rows` of `table`, in their order, shuffled into as many partitions."""

    _table: PartitionedTable
    _rows: Indices

    def __init__(self, table: PartitionedTable, rows: Indices) -> None:
        bounds = np.arange(len(table.bounds)) * len(rows) // len(table.partitions)
        chunks = [embed_value(rows[start:end].astype(np.int32)) for start, end in pairwise(bounds)]
        row_sets = [create_task(list_source_rows, chunk, table.bounds) for chunk in chunks]
        fetched = zip(fetch_rows(table.partitions, row_sets), chunks, strict=True)
        partitions = [create_task(restore_order, *arguments) for arguments in fetched]
        attributes = {"source": table.source, "ids": table.ids.gather(rows), "_table": table, "_rows": rows}
        super().__init__(**attributes, cluster=table.cluster, partitions=partitions, bounds=bounds)

    @property
    def column_names(self) -> list[str]:
        return self._table.column_names

    def select_columns(self, column_names: Sequence[str]) -> pl.DataFrame:
        return self._table.select_columns(column_names)[self._rows]


def compute_bounds(row_count: int, cluster: Cluster) -> Bounds:
    """Split `row_count` rows into partitions. An empty table has one."""
    return np.append(np.arange(0, max(row_count, 1), cluster.get_partition_size(row_count)), row_count)


def run_on_sample[Result](function: Callable[[Datasets], Result], datasets: Datasets, scheduler_address: str) -> Result:
    """Call `function` on a worker, with the evenly spaced records that `mark_placeholders` would read."""
    step, samples = len(datasets) // MAX_PLACEHOLDER_SAMPLE_SIZE + 1, []
    for table in datasets.tables:
        if isinstance(table, PartitionedTable):
            offsets = zip(table.partitions, (-table.bounds % step).tolist(), strict=False)
            chunks = [create_task(sample_rows, partition, step, offset) for partition, offset in offsets]
        else:
            chunks = [embed_value(table.columns.gather_every(step))]
        samples.append(create_task(build_sample_table, table.source, table.id_column, chunks))
    task = create_task(call_on_tables, embed_value(function), samples)
    return connect_cluster(scheduler_address).run_tasks([task])[0]


def read_partition(
    directory: Path, parts: Sequence[Path], id_column: str | None
) -> tuple[pl.DataFrame, tuple[int, list[str], pl.DataFrame]]:
    """Return the columns of `parts`, and for the coordinator their row count, their names and the possible keys."""
    raw_table = read_parquet(str(directory), parts, None)
    columns = build_table(raw_table, id_column=ROW_NUMBERS).columns
    return columns, (len(columns), columns.columns, _select_possible_keys(raw_table, id_column))


def align_columns(columns: pl.DataFrame, column_names: Sequence[str]) -> pl.DataFrame:
    """Select `column_names`. One that `columns` lacks is null."""
    nulls = pl.Series([], dtype=pl.String).extend_constant(None, len(columns))
    return pl.DataFrame([columns.get_column(name, default=nulls.alias(name)) for name in column_names])


def map_partition(
    function: Callable[[pl.DataFrame], NDArray[Any]], columns: pl.DataFrame, names: Sequence[str], rows: Indices | None
) -> NDArray[Any]:
    return _wrap_columns("", None, columns).map_columns(function, names, rows)


def list_source_rows(rows: Indices, bounds: Bounds) -> list[Indices]:
    return split_rows(np.sort(rows), bounds)


def restore_order(columns: pl.DataFrame, rows: Indices) -> pl.DataFrame:
    """Reorder `columns`, which holds `rows` in ascending order, to the order of `rows`."""
    return columns[pl.Series(rows).rank("ordinal") - 1]


def sample_rows(columns: pl.DataFrame, step: int, offset: int) -> pl.DataFrame:
    return columns.gather_every(step, offset)


def build_sample_table(source: str, id_column: str | None, chunks: Sequence[pl.DataFrame]) -> Table:
    return _wrap_columns(source, id_column, concatenate_rows(chunks))


def call_on_tables[Result](function: Callable[[Datasets], Result], tables: Sequence[Table]) -> Result:
    return function(Datasets.from_tables(tables))


def _wrap_columns(source: str, id_column: str | None, columns: pl.DataFrame) -> Table:
    """Return a table of `columns` for a function that does not read ids."""
    return Table(source, pl.repeat(None, len(columns), eager=True), columns, id_column)


def _group_parts(parts: Sequence[Path], cluster: Cluster) -> list[list[Path]]:
    """Group consecutive `parts` into partitions, by the row counts in their metadata."""
    row_counts = np.array([count_parquet_rows(part) for part in parts])
    indices = (np.cumsum(row_counts) - (row_counts + 1) // 2) // cluster.get_partition_size(int(row_counts.sum()))
    return [[part for _, part in group] for _, group in groupby(zip(indices, parts, strict=True), lambda item: item[0])]


def _select_possible_keys(raw_table: RawTable, id_column: str | None) -> pl.DataFrame:
    """Return the columns that can supply ids, and a last column that is null only in the empty rows."""
    names = [
        name
        for index, name in enumerate(raw_table.cells.columns)
        if is_key_name(name, is_first=index == 0) or normalize_name(name) == normalize_name(id_column or "")
    ]
    marker = raw_table.non_empty_mask.cast(pl.Int8).replace(0, None).alias("(other columns)")
    return pl.DataFrame([*map(raw_table.get_original_column, names), marker])
