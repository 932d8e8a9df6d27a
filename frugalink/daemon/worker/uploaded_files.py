"""Read uploaded datasets and models. Messages name the client's file and never the temporary one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import count

import numpy as np
import polars as pl

from frugalink.daemon import limits
from frugalink.daemon.errors import ApiError
from frugalink.daemon.schemas import JsonObject, Upload
from frugalink.engine.model import Model
from frugalink.errors import InputError
from frugalink.records.concatenation import CombinedTable, concatenate_tables
from frugalink.records.datasets import SIDES, Datasets
from frugalink.records.format_dispatch import read_raw_table
from frugalink.records.preview import preview_file
from frugalink.records.raw_table import OptionRequiredError, RawTable
from frugalink.records.reader import build_table
from frugalink.records.table import ROW_NUMBERS, Table, TableOrigin

MAX_PREVIEW_COLUMNS, MAX_PREVIEW_CELL_LENGTH = 30, 80


def preview_upload(upload: Upload) -> JsonObject:
    options = upload.options
    preview = preview_file(
        upload.path, sheet=options.sheet, header_row=options.header_row, max_rows=limits.MAX_FILE_ROWS
    )
    rows = [[cell and cell[:MAX_PREVIEW_CELL_LENGTH] for cell in row[:MAX_PREVIEW_COLUMNS]] for row in preview.rows]
    problem = preview.problem and preview.problem.replace(str(upload.path), upload.name)
    return asdict(replace(preview, rows=rows, problem=problem))


def read_uploaded_datasets(uploads: Mapping[str, Upload], existing: Datasets | None = None) -> Datasets:
    """Return the uploaded records, added to `existing` if that is given. `left-2`, `left-3`... are further files."""
    left_uploads = [upload for key, upload in uploads.items() if key.startswith("left")]
    if existing is not None and len(existing.tables) == 1 and "right" in uploads:
        raise InputError("This job has one dataset, so new records must be sent as `left`.")
    if existing is not None and isinstance(existing.left, CombinedTable):
        return Datasets((_combine_uploads(left_uploads, existing.left.parts, existing.left.duplicate_free),))
    if len(left_uploads) > 1:
        if existing is not None or "right" in uploads:
            raise InputError("Only the deduplication of several files takes more than one `left`.")
        return Datasets((_combine_uploads(left_uploads),))
    tables = {} if existing is None else dict(existing.iter_tables())
    tables |= {side: _read_table(uploads[side], tables.get(side)) for side in SIDES if side in uploads}
    return Datasets((tables["left"], tables["right"]) if "right" in tables else (tables["left"],))


def _combine_uploads(uploads: list[Upload], parts: Sequence[Table] = (), duplicate_free: Sequence[str] = ()) -> Table:
    tables, duplicate_free = list(parts), list(duplicate_free)
    for upload in uploads:
        table, used_names = _read_table(upload), {table.source for table in tables}
        if same := next((other for other in tables if other.original_columns.equals(table.original_columns)), None):
            raise ApiError(409, f"{upload.name} has the same records as {same.source}, which the job already has.")
        names = (upload.name if number == 1 else f"{upload.name} ({number})" for number in count(1))
        tables.append(replace(table, source=next(name for name in names if name not in used_names)))
        duplicate_free += [tables[-1].source] * bool(upload.options.duplicate_free)
    return concatenate_tables(tables, duplicate_free)


def _read_table(upload: Upload, existing: Table | None = None) -> Table:
    """Return the uploaded records, appended to `existing` if that is given."""
    with _rename_upload_in_errors(upload):
        options = upload.options
        raw_table = read_raw_table(
            upload.path, upload.name, max_rows=limits.MAX_FILE_ROWS, sheet=options.sheet, header_row=options.header_row
        )
        id_column = options.id if existing is None else _select_id_column(raw_table, existing)
        table = build_table(replace(raw_table, source=upload.name), id_column=id_column)
    if not len(table):
        raise InputError(f"{upload.name} has no records.")
    notes = tuple(note.replace(str(upload.path), upload.name) for note in table.notes)
    table = replace(table, notes=notes, is_id_inferred=False)  # The job's answers always use these ids.
    return table if existing is None else _append_records(existing, table)


def read_uploaded_model(upload: Upload, is_deduplication: bool) -> Model:
    with _rename_upload_in_errors(upload):
        model = Model.load(upload.path)
    if (model.task == "dedupe") != is_deduplication:
        raise InputError(f"{upload.name} was trained on {'two datasets' if is_deduplication else 'one dataset'}.")
    return model


@contextmanager
def _rename_upload_in_errors(upload: Upload) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = f"{error.problem} Set `{error.option}`." if isinstance(error, OptionRequiredError) else str(error)
        raise InputError(message.replace(str(upload.path), upload.name)) from None


def _select_id_column(raw_table: RawTable, existing: Table) -> str:
    """Added records have the job's key column. Only a column called `id` is optional."""
    if existing.id_column is not None and existing.id_column.lower() != "id":
        return existing.id_column
    is_ordinary_column = any(name.lower() == "id" for name in existing.column_names)
    return ROW_NUMBERS if is_ordinary_column or raw_table.find_column("id") is None else "id"


def _append_records(existing: Table, added: Table) -> Table:
    if unknown_columns := set(added.column_names) - set(existing.column_names):
        raise InputError(f"{added.source} has the column {min(unknown_columns)!r}, which is not in {existing.source}.")
    columns, ids = pl.concat([existing.columns, added.columns], how="diagonal"), added.ids
    row_numbers = added.row_numbers + existing.row_numbers[-1]
    if added.has_generated_ids:  # Row numbers continue from the last existing one.
        if _repeats_rows(columns.hash_rows().to_numpy(), len(existing)):
            raise ApiError(409, f"The job already has the records of {added.source}, so they were not added again.")
        last_id = existing.ids.cast(pl.Int64, strict=False).fill_null(0).clip(len(existing)).max()
        ids = (ids.cast(pl.Int64) + last_id).cast(pl.String)
    if len(duplicate_ids := existing.ids.filter(existing.ids.is_in(ids.implode()))):
        raise InputError(f"{added.source}: the job already has a record with the id {duplicate_ids[0]!r}.")
    added_originals = added.original_columns
    if existing.id_column is not None:
        added_originals = added_originals.drop(added.id_column or []).with_columns(ids.alias(existing.id_column))
    originals = pl.concat([existing.original_columns, added_originals], how="diagonal")
    ids = pl.concat([existing.ids, ids])
    origin = TableOrigin(originals, ids, pl.concat([existing.row_numbers, row_numbers]))
    return replace(existing, ids=ids, columns=columns, origin=origin)


def _repeats_rows(row_hashes: np.ndarray, existing_count: int) -> bool:
    """Return whether the added rows already occur consecutively. One row counts only if it repeats the last."""
    existing, added = row_hashes[:existing_count], row_hashes[existing_count:]
    return added[0] == existing[-1] if len(added) == 1 else added.tobytes() in existing.tobytes()
