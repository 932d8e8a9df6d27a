"""Read and sample tables that may be partitioned over a Dask cluster. Without a scheduler, Dask is not imported."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from frugalink.records.datasets import Datasets
from frugalink.records.reader import read_table
from frugalink.records.table import Table
lazy from frugalink.records import dask_table


def read_table_lazily(
    source: Any, name: str, scheduler_address: str | None, *, id_column: str | None = None, **options: Any
) -> Table:
    """Like `read_table`, but the workers at `scheduler_address` read a directory and keep its columns."""
    if scheduler_address and isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        return dask_table.DirectoryTable(Path(source).expanduser(), scheduler_address, id_column)
    return read_table(source, name, id_column=id_column, **options)


def apply_to_sample[Result](
    function: Callable[[Datasets], Result], datasets: Datasets, scheduler_address: str | None
) -> Result:
    """Return `function(datasets)`. If a table is partitioned, a worker calls it on a bounded sample instead."""
    if scheduler_address and any(isinstance(table, dask_table.PartitionedTable) for table in datasets.tables):
        return dask_table.run_on_sample(function, datasets, scheduler_address)
    return function(datasets)
