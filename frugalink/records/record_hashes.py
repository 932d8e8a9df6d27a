"""Content hashes, which identify the records of a table without a key column after its rows have moved."""

import hashlib
import json
from collections.abc import Iterable

import polars as pl

from frugalink.errors import InputError
from frugalink.records.table import Table


def hash_values(values: Iterable[str | None]) -> str:
    """Hash one record, independently of column order. Answers files store this hash."""
    return "h" + hashlib.sha256(json.dumps(sorted(filter(None, values))).encode()).hexdigest()[:12]


def hash_record(table: Table, record_id: str) -> str | None:
    """Return the hash of the record `record_id`, or None if there is no such record."""
    row_index = table.ids.index_of(record_id)
    return None if row_index is None else hash_values(table.columns.row(row_index))


def reattach_ids(table: Table, ids: pl.Series, hashes: pl.Series, source: str) -> pl.Series:
    """Return the current id of each record that had one of `ids` and `hashes` when `source` was written.

    Raises:
        InputError: If no record of `table` has one of `hashes`.
    """
    references = [reference for reference in dict.fromkeys(zip(ids, hashes, strict=True)) if reference[1]]
    moved = [(record_id, digest) for record_id, digest in references if hash_record(table, record_id) != digest]
    if not moved:
        return ids
    used_ids = {record_id for record_id, _ in set(references) - set(moved)}
    ids_by_hash: dict[str, list[str]] = {digest: [] for _, digest in moved}
    for record_id, row in zip(table.ids, table.columns.iter_rows(), strict=True):
        ids_by_hash.get(hash_values(row), []).append(record_id)
    new_ids = {}
    for record_id, digest in moved:
        if not (equal_ids := ids_by_hash[digest]):
            raise InputError(
                f"{source} refers to row {record_id} of {table.source}, but that record has been changed or removed. "
                "Delete its answers, or restore it. A key column avoids this."
            )
        # Identical rows are interchangeable, but two references must not become one.
        new_ids[record_id, digest] = next((other for other in equal_ids if other not in used_ids), equal_ids[0])
        used_ids.add(new_ids[record_id, digest])
    return pl.Series(ids.name, [new_ids.get(reference, reference[0]) for reference in zip(ids, hashes, strict=True)])
