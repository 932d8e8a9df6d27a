"""Serialize frames as an Excel workbook in which text stays text."""

import io
from collections.abc import Mapping
from datetime import datetime

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from frugalink.errors import InputError

MAX_ROWS, MAX_CELL_LENGTH, MAX_COLUMN_WIDTH = 1_048_575, 32_767, 45  # The first two are Excel's limits.


def to_xlsx_bytes(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    """Return a workbook with one sheet for each name and frame of `sheets`."""
    buffer = io.BytesIO()
    with Workbook(buffer, {"constant_memory": True, "nan_inf_to_errors": True}) as workbook:
        workbook.set_properties({"created": datetime(2000, 1, 1)})  # Equal frames give equal bytes.
        for name, frame in sheets.items():
            # Excel keeps only 15 digits of a number, so a longer integer id is written as text.
            columns = [column if _is_native(column) else column.cast(pl.String) for column in frame]
            _check_limits(name, columns)
            _write_sheet(workbook, workbook.add_worksheet(name), pl.DataFrame(columns))
    return buffer.getvalue()


def _is_native(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return bool((column.cast(pl.Float64).abs() < 1e15).all())
    return column.dtype.is_float() or column.dtype == pl.Boolean


def _check_limits(name: str, columns: list[pl.Series]) -> None:
    for column in columns:
        if len(column) > MAX_ROWS:
            raise InputError(f"{name} has {len(column):,} rows, and Excel's limit is {MAX_ROWS:,}. Write .csv instead.")
        if column.dtype == pl.String and (column.str.len_chars() > MAX_CELL_LENGTH).any():
            limit = f"Excel's limit of {MAX_CELL_LENGTH:,} characters"
            raise InputError(f"A value of {column.name!r} in {name} exceeds {limit}. Write .csv instead.")


def _write_sheet(workbook: Workbook, sheet: Worksheet, frame: pl.DataFrame) -> None:
    bold, text_format = workbook.add_format({"bold": True}), workbook.add_format({"num_format": "@"})

    def write_text(row_index: int, column_index: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would insert such a string as raw XML.
            sheet.write_rich_string(row_index, column_index, text[0], text_format, text[1:], text_format)
        else:
            sheet.write_string(row_index, column_index, text, text_format)

    writers = [write_text if dtype == pl.String else sheet.write for dtype in frame.dtypes]
    sheet.set_row(0, None, bold)
    for index, column in enumerate(frame.head(1000).cast(pl.String)):
        width = max(len(column.name) + 4, *column.str.len_chars().drop_nulls(), 0)
        sheet.set_column(index, index, min(width + 1, MAX_COLUMN_WIDTH))
        sheet.write_string(0, index, column.name.replace("<r>", "<r> "), bold)
    for row_index, row in enumerate(frame.iter_rows(), 1):
        for column_index, value in enumerate(row):
            if value is not None:
                writers[column_index](row_index, column_index, value)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, frame.height, frame.width - 1)
