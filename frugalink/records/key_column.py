"""Select the column that identifies the records."""

from dataclasses import dataclass

import polars as pl

from frugalink.records.column_names import is_counter_name, is_key_name
from frugalink.records.raw_table import OptionRequiredError, RawTable
from frugalink.records.table import ROW_NUMBERS

_MAX_KEY_LENGTH = 100
_TOTAL_LABELS = ("total", "totals", "grand total")


@dataclass(frozen=True, eq=False)
class KeySelection:
    """The key column of a `RawTable`, and the rows that are records."""

    name: str | None  # None selects row numbers.
    record_mask: pl.Series
    excluded_columns: list[str]  # These do not describe the records: a key called `id`, and a pandas index.
    is_inferred: bool = False
    notes: tuple[str, ...] = ()


def select_key(raw_table: RawTable, id_column: str | None, keep_empty_rows: bool) -> KeySelection:
    """Select `id_column` or, if that is None, the column `id`, else an evident key, else row numbers.

    Raises:
        InputError: If `id_column` does not exist, or has a missing or duplicate value.
    """
    non_empty_mask = raw_table.non_empty_mask
    default_mask = non_empty_mask | keep_empty_rows
    id_columns = [column for column in raw_table.cells if column.name.lower() == "id"]
    id_keys = [column for column in id_columns if is_key(column, _exclude_totals(raw_table, column, non_empty_mask))]
    excluded = [column.name for column in id_keys] + ([raw_table.index_column] if raw_table.index_column else [])
    if id_column == ROW_NUMBERS:
        return KeySelection(None, default_mask, excluded)
    if id_column is not None or id_keys:
        column = _get_column(raw_table, id_column or "id", prefer_exact=id_column is not None)
        record_mask = _exclude_totals(raw_table, column, non_empty_mask)
        if not any(column.name == key.name for key in id_keys):
            _check_ids(raw_table, column, record_mask)
        return KeySelection(column.name, record_mask, excluded)
    reason = f"The column {id_columns[0].name!r} has missing or repeated values. " if id_columns else ""
    for column in _list_evident_keys(raw_table):
        if is_key(column, record_mask := _exclude_totals(raw_table, column, default_mask)):
            notes = (f"{reason}The column {column.name!r} identifies the records.",)
            return KeySelection(column.name, record_mask, excluded, is_inferred=True, notes=notes)
    if not id_columns:
        return KeySelection(None, default_mask, excluded)
    return KeySelection(None, default_mask, excluded, True, (f"{reason}Row numbers identify the records.",))


def is_key(column: pl.Series, record_mask: pl.Series) -> bool:
    """Return whether `column` has a different value in each row of `record_mask`."""
    values = column.filter(record_mask)
    return not values.has_nulls() and values.n_unique() == len(values)


def _get_column(raw_table: RawTable, name: str, prefer_exact: bool) -> pl.Series:
    is_exact = prefer_exact and name in raw_table.cells.columns
    column = raw_table.cells[name] if is_exact else raw_table.find_column(name)
    if column is None:
        names = ", ".join(raw_table.cells.columns[:20])
        problem = f"{raw_table.source} has no key column {name!r}. Its columns are {names}."
        raise OptionRequiredError(problem, "id", "If the datasets name their keys differently, pass --id LEFT=RIGHT.")
    return column


def _list_evident_keys(raw_table: RawTable) -> list[pl.Series]:
    """Return the columns whose names and values are like those of a key, the most likely one first."""
    columns = [
        column
        for index, column in enumerate(raw_table.cells)
        if is_key_name(column.name, is_first=index == 0)
        and not (column.str.len_chars() > _MAX_KEY_LENGTH).any()
        and column.str.contains(r"^\D*\s\D*$").sum() <= len(column) / 2  # Phrases are not identifiers.
    ]
    return sorted(columns, key=lambda column: is_counter_name(column.name)) if raw_table.cells.width > 1 else []


def _exclude_totals(raw_table: RawTable, ids: pl.Series, record_mask: pl.Series) -> pl.Series:
    """Remove from `record_mask` a last row of a sheet or a text file that has "Total" instead of an id."""
    if raw_table.header_row is None or not record_mask.any():
        return record_mask
    last_index = record_mask.arg_true()[-1]
    text_cells = [cell for cell in raw_table.cells.row(last_index) if cell and any(map(str.isalpha, cell))]
    is_totals = len(text_cells) == 1 and text_cells[0].lower().rstrip(":") in _TOTAL_LABELS
    if is_totals and ids[last_index] in (None, text_cells[0]):
        return record_mask.clone().scatter(last_index, False)
    return record_mask


def _check_ids(raw_table: RawTable, ids: pl.Series, record_mask: pl.Series) -> None:
    raw_table.check_rows(ids.is_null() & record_mask, f"the record has no id in {ids.name!r}.")
    if not is_key(ids, record_mask):
        is_duplicate = ~ids.is_first_distinct() & record_mask
        first_occurrence = raw_table.first_row + (ids == ids.filter(is_duplicate)[0]).arg_true()[0]
        raw_table.check_rows(is_duplicate, f"the id {{}} is a duplicate of the one in row {first_occurrence}.", ids)
