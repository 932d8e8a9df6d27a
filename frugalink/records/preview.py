"""Describe a file, so that a user can choose its sheet, header row and key column."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from frugalink.errors import InputError
from frugalink.records.format_dispatch import list_sheets, read_raw_table
from frugalink.records.key_column import is_key
from frugalink.records.raw_table import OptionRequiredError, RawTable
from frugalink.records.reader import build_table


@dataclass(frozen=True)
class FilePreview:
    """The first rows of a file, and how it is read with the given choices."""

    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None
    rows: list[list[str | None]] = field(default_factory=list)  # From row 1, so titles and the header are included.
    header_row: int | None = None  # 0 if there is no header. None if the format names its columns, or if ambiguous.
    column_names: list[str] = field(default_factory=list)
    id_column: str | None = None
    id_candidates: list[str] = field(default_factory=list)  # The columns that are complete and unique.
    record_count: int = 0
    problem: str | None = None  # Why the file cannot be read with these choices.


def preview_file(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    row_count: int = 10,
    max_rows: int | None = None,
) -> FilePreview:
    """Read `path` as `read_table` does, but report an invalid or ambiguous file in `FilePreview.problem`.

    Args:
        path: The file.
        sheet: The sheet to show. By default the detected one, or else the first.
        header_row: The row number of the header, or 0 for none. By default it is detected.
        row_count: The number of rows to show.
        max_rows: A stricter limit on the rows of the file.

    Returns:
        Whatever could be determined.
    """
    preview = FilePreview(sheet=sheet, header_row=header_row)
    with contextlib.suppress(InputError, OSError):  # Reading the file reports the same error.
        preview = replace(preview, sheets=list_sheets(Path(path)))
    try:
        raw_table = read_raw_table(path, "", max_rows=max_rows, sheet=sheet, header_row=header_row)
        preview = _describe_table(preview, raw_table)
    except InputError as error:
        is_ambiguous = isinstance(error, OptionRequiredError)
        if is_ambiguous and sheet is None and preview.sheets:
            first_sheet = _find_default_sheet(path, preview.sheets, max_rows)
            return preview_file(path, sheet=first_sheet, header_row=header_row, row_count=row_count, max_rows=max_rows)
        preview = replace(preview, problem=error.problem if isinstance(error, OptionRequiredError) else str(error))
    with contextlib.suppress(InputError):
        grid = read_raw_table(path, "", max_rows=max_rows and max_rows + 1, sheet=preview.sheet, header_row=0)
        head = [grid.cells.columns] if grid.header_row is None else [[None] * grid.cells.width] * (grid.first_row - 1)
        preview = replace(preview, rows=[list(row) for row in [*head, *grid.cells.head(row_count).rows()][:row_count]])
    return preview


def _find_default_sheet(path: str | os.PathLike[str], sheets: list[str], max_rows: int | None) -> str:
    try:
        return read_raw_table(path, "", max_rows=max_rows, header_row=0).sheet or sheets[0]
    except InputError:
        return sheets[0]


def _describe_table(preview: FilePreview, raw_table: RawTable) -> FilePreview:
    table = build_table(raw_table)
    record_mask = raw_table.non_empty_mask.clear(len(raw_table.cells)).fill_null(False)
    record_mask = record_mask.scatter(table.row_numbers - 1, True)
    return replace(
        preview,
        sheet=raw_table.sheet,
        header_row=raw_table.header_row,
        column_names=raw_table.cells.columns,
        id_column=table.id_column,
        id_candidates=[column.name for column in raw_table.cells if is_key(column, record_mask)],
        record_count=len(table),
    )
