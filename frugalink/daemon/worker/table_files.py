"""An append-only table on disk: STEM.parquet, and STEM-from-ROW.parquet for the records of each addition."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import polars as pl

from frugalink.records.table import Table, TableOrigin
from frugalink.records.table_storage import read_stored_table, write_stored_table


def write_rows(stem: Path, table: Table, first_row: int) -> None:
    """Write the rows of `table` from `first_row` on. This replaces any uncommitted addition."""
    if first_row == 0:
        write_stored_table(_get_path(stem, 0), table)
    elif first_row < len(table):
        origin = TableOrigin(table.original_columns[first_row:], table.ids[first_row:], table.row_numbers[first_row:])
        added = replace(table, ids=origin.ids, columns=table.columns[first_row:], origin=origin)
        write_stored_table(_get_path(stem, first_row), added)


def read_rows(stem: Path, source: str, row_count: int) -> Table:
    """Read the first `row_count` rows. Any further ones were never committed."""
    starts = (int(path.stem.rpartition("-")[2]) for path in stem.parent.glob(f"{stem.name}-from-*.parquet"))
    bounds = [0, *sorted(start for start in starts if start < row_count), row_count]
    tables = [read_stored_table(_get_path(stem, start), source, end - start) for start, end in pairwise(bounds)]
    if len(tables) == 1:
        return tables[0]
    ids = pl.concat((table.ids for table in tables), rechunk=True)
    originals = pl.concat((table.original_columns for table in tables), how="diagonal")
    origin = TableOrigin(originals, ids, pl.concat(table.row_numbers for table in tables))
    return replace(
        tables[-1], ids=ids, columns=pl.concat((table.columns for table in tables), rechunk=True), origin=origin
    )


def _get_path(stem: Path, first_row: int) -> Path:
    return stem.with_name(f"{stem.name}-from-{first_row}.parquet" if first_row else f"{stem.name}.parquet")
