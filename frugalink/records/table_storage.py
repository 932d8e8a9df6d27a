"""Store a `Table` in one Parquet file, without losing its key column or its original text."""

import io
import json
from pathlib import Path

import polars as pl

from frugalink.records.table import Table, TableOrigin
from frugalink.records.writer import write_atomically

_METADATA_KEY = "frugalink.table"


def write_stored_table(path: Path, table: Table) -> None:
    """Write `table` to `path` atomically. A prefix in each stored column's name gives its role."""
    frame = pl.DataFrame(
        [
            table.ids.alias("id"),
            table.original_ids.alias("original_id"),
            table.row_numbers.alias("row_number"),
            *(column.alias(f"cleaned:{column.name}") for column in table.columns),
            *(column.alias(f"original:{column.name}") for column in table.original_columns),
        ]
    )
    metadata = {"id_column": table.id_column, "is_id_inferred": table.is_id_inferred, "notes": table.notes}
    buffer = io.BytesIO()
    frame.write_parquet(buffer, metadata={_METADATA_KEY: json.dumps(metadata)})
    write_atomically(path, buffer.getvalue())


def read_stored_table(path: Path, source: str, row_count: int | None = None) -> Table:
    """Read the first `row_count` records from `write_stored_table`, or from a file of `id` and cleaned columns."""
    with path.open("rb") as file:
        stored_metadata = pl.read_parquet_metadata(file).get(_METADATA_KEY)
    frame = pl.read_parquet(path, n_rows=row_count, glob=False).rechunk()
    if stored_metadata is None:
        return Table(source, frame["id"], frame.drop("id"))
    metadata = json.loads(stored_metadata)
    id_column = metadata["id_column"]
    original_ids = frame["original_id"].alias(id_column or "id")
    origin = TableOrigin(_select_role(frame, "original:"), original_ids, frame["row_number"])
    columns, notes = _select_role(frame, "cleaned:"), tuple(metadata["notes"])
    return Table(source, frame["id"], columns, id_column, metadata["is_id_inferred"], origin, notes)


def _select_role(frame: pl.DataFrame, prefix: str) -> pl.DataFrame:
    columns = [column for column in frame if column.name.startswith(prefix)]
    return pl.DataFrame([column.alias(column.name.removeprefix(prefix)) for column in columns])
