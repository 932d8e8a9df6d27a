"""Read Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from xml.etree.ElementTree import ParseError

import polars as pl
lazy import fastexcel

from frugalink.errors import InputError
from frugalink.records.header import HEAD_ROWS, find_header, is_evident_header, split_header
from frugalink.records.raw_table import OptionRequiredError, RawTable, check_size
from frugalink.records.sheet_extent import check_sheet_extent

_MAX_NOTE_ROWS, _MAX_NOTE_COLUMNS = 10, 2
_NOTE_SHEET_PATTERN = re.compile(r"info(?:rmation)?|notes?|read ?me|about|meta ?data|cover|instructions", re.IGNORECASE)


def read_workbook(
    source: str, data: bytes, sheet: str | None, header_row: int | None = None, max_rows: int | None = None
) -> RawTable:
    """Read `sheet` or, if that is None, the only visible sheet that contains a table."""
    with _translate_errors(source):
        sheets = _load_sheets(source, data, sheet)
        if not sheets:
            return RawTable(source, pl.DataFrame())
        selected = sheets[0] if len(sheets) == 1 else _select_table_sheet(source, sheets)
        check_size(source, selected.height - 1, selected.width, max_rows)
        grid = pl.DataFrame(selected).select(pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    raw_table = split_header(source, grid, header_row)
    notes = (f"The records are read from the sheet {selected.name!r}.",) if len(sheets) > 1 else ()
    return replace(raw_table, sheet=selected.name, notes=notes + raw_table.notes)


def list_sheets(source: str, data: bytes) -> list[str]:
    """Return the names of the visible sheets that have a value, or of all sheets if one is too large to load."""
    with _translate_errors(source):
        try:
            return [sheet.name for sheet in _load_sheets(source, data, None)]
        except OptionRequiredError:
            return fastexcel.read_excel(data).sheet_names


@contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(f"{source} cannot be read as a workbook: {str(error).splitlines()[0]}") from None


def _load_sheets(source: str, data: bytes, sheet_name: str | None) -> list[fastexcel.ExcelSheet]:
    """Load `sheet_name` or, if that is None, every visible sheet. Empty sheets are left out."""
    check_sheet_extent(source, data, sheet_name)
    workbook = fastexcel.read_excel(data)
    if sheet_name is not None and sheet_name not in workbook.sheet_names:
        problem = f"{source}: no such sheet as {sheet_name!r}. The sheets are {', '.join(workbook.sheet_names)}."
        raise OptionRequiredError(problem, "sheet", "Pass one of them as --sheet.")
    sheets = [
        workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in ([sheet_name] if sheet_name is not None else workbook.sheet_names)
    ]
    return [sheet for sheet in sheets if sheet.height and (sheet_name or sheet.visible == "visible")]


def _select_table_sheet(source: str, sheets: list[fastexcel.ExcelSheet]) -> fastexcel.ExcelSheet:
    tables = [sheet for sheet in sheets if not _is_note(sheet)]
    if len(tables) == 1 and not _NOTE_SHEET_PATTERN.fullmatch(tables[0].name):
        return tables[0]
    raise OptionRequiredError(
        f"{source} has several sheets: {', '.join(sheet.name for sheet in sheets)}.",
        "sheet",
        f"Select one with --sheet, or as in '{source}#{sheets[0].name}'.",
    )


def _is_note(sheet: fastexcel.ExcelSheet) -> bool:
    """Return whether `sheet` is a few lines of text or of labelled values, without a header."""
    if sheet.height > _MAX_NOTE_ROWS or sheet.width > _MAX_NOTE_COLUMNS:
        return False
    rows = pl.DataFrame(sheet).head(HEAD_ROWS).rows()
    return bool(_NOTE_SHEET_PATTERN.fullmatch(sheet.name)) or not is_evident_header(rows[find_header(rows)])
