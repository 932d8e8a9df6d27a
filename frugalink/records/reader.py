"""Read a table of records from a file, a data frame or a Python list."""

import os
from typing import Any

import polars as pl

from frugalink.errors import InputError
from frugalink.records.format_dispatch import read_raw_table
from frugalink.records.key_column import KeySelection, select_key
from frugalink.records.raw_table import RawTable, cast_to_text
from frugalink.records.serial_dates import convert_serial_dates
from frugalink.records.table import Table, TableOrigin

_INVISIBLE_REGEX = r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\ufeff]"
_NO_BREAK_SPACE_REGEX = r"[\u00a0\u2007\u202f]"
_ERROR_VALUE_REGEX = r"^#(?:N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|ERROR!)$"
_PLACEHOLDER_REGEX = r"(?i)^[(\[<]?(?:n/a|unknown|not (?:known|given|available|applicable)|no name|tb[acd])[)\]>]?$"


def read_table(
    source: Any,
    name: str = "the left dataset",
    *,
    id_column: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
) -> Table:
    """Read the records of a file, a data frame or a list.

    Args:
        source: A path, a pandas or polars frame, or a list of dicts or names. A `Table` is returned unchanged.
        name: Identifies `source` in error messages, unless it is a path.
        id_column: The key column, or `ROW_NUMBERS`. By default `id`, else an evident key, else row numbers.
        sheet: The sheet to read, if `source` is a workbook. By default the only one that holds a table.
        header_row: The row number of the header in a sheet or a text file, or 0 for none. By default it is detected.

    Returns:
        The records with their ids and cleaned values.

    Raises:
        InputError: If `source` is unreadable, ambiguous or over a limit, or `id_column` is not a key.
    """
    if isinstance(source, Table):
        return source
    raw_table = read_raw_table(source, name, sheet=sheet, header_row=header_row)
    # An empty row is layout in a file, but a record in a list or a data frame.
    return build_table(raw_table, not isinstance(source, str | os.PathLike), id_column=id_column)


def build_table(raw_table: RawTable, keep_empty_rows: bool = False, *, id_column: str | None = None) -> Table:
    """Assign ids and clean the values. `keep_empty_rows` does not apply if a key column is named or called `id`."""
    if not raw_table.cells.width:
        raise InputError(f"{raw_table.source} is empty.")
    key = select_key(raw_table, id_column, keep_empty_rows)
    columns = raw_table.cells.drop(key.excluded_columns).filter(key.record_mask).rechunk()
    if not columns.width:
        message = f"has only the column {key.excluded_columns[0]!r}, so there is nothing to compare."
        raise InputError(f"{raw_table.source} {message}")
    if columns.width > 1 and _is_saved_index(columns.to_series()):
        columns = columns[:, 1:]
    columns, date_notes = convert_serial_dates(_clean_columns(columns))
    origin = _build_origin(raw_table, key)
    ids = origin.row_numbers.cast(pl.String) if key.name is None else raw_table.cells[key.name].filter(key.record_mask)
    notes = (*raw_table.notes, *key.notes, *date_notes)
    return Table(raw_table.source, ids.alias("id"), columns, key.name, key.is_inferred, origin, notes)


def _build_origin(raw_table: RawTable, key: KeySelection) -> TableOrigin:
    columns = pl.DataFrame([cast_to_text(raw_table.get_original_column(name)) for name in raw_table.cells.columns])
    row_numbers = (key.record_mask.arg_true().cast(pl.Int64) + 1).alias("id")
    ids = row_numbers if key.name is None else raw_table.get_original_column(key.name).filter(key.record_mask)
    return TableOrigin(columns.filter(key.record_mask), ids, row_numbers)


def _clean_columns(columns: pl.DataFrame) -> pl.DataFrame:
    # One parallel scan of all columns lets most values skip cleaning.
    pattern = f"{_INVISIBLE_REGEX}|{_NO_BREAK_SPACE_REGEX}|{_ERROR_VALUE_REGEX}|{_PLACEHOLDER_REGEX}"
    masks = columns.select(pl.all().str.contains(pattern))
    return columns.with_columns(_clean_rows(columns[mask.name], mask.arg_true()) for mask in masks if mask.any())


def _clean_rows(column: pl.Series, rows: pl.Series) -> pl.Series:
    values = column.gather(rows)
    cleaned = _nullify_placeholders(_clean_values(values))
    return column if cleaned.equals(values) else column.clone().scatter(rows, cleaned)


def _is_saved_index(column: pl.Series) -> bool:
    """Detect the unnamed first column in which pandas and R save row numbers. It does not describe the records."""
    is_unnamed = column.name in ("column 1", "Unnamed: 0")
    return is_unnamed and column.str.contains(r"^\d+$").all() and column.is_unique().all()


def _clean_values(column: pl.Series) -> pl.Series:
    """Remove invisible characters and spreadsheet error values. This is never applied to ids."""
    cleaned = column.str.replace_all(f"{_INVISIBLE_REGEX}|{_ERROR_VALUE_REGEX}", "")
    return cleaned.str.replace_all(_NO_BREAK_SPACE_REGEX, " ").str.strip_chars().replace("", None)


def _nullify_placeholders(column: pl.Series) -> pl.Series:
    """A single "Unknown" may be a title. A repeated one is a missing value, which must not agree or be searched for."""
    is_placeholder = column.str.contains(_PLACEHOLDER_REGEX)
    if is_placeholder.sum() < 2:
        return column
    is_repeated = column.filter(is_placeholder).str.to_lowercase().is_duplicated()
    return column.clone().scatter(is_placeholder.arg_true().filter(is_repeated), None)
