"""Measure a workbook's sheets before they are loaded, because fastexcel allocates every cell up to the farthest."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

import polars as pl

from frugalink.errors import InputError
from frugalink.records.raw_table import MAX_BYTES, OptionRequiredError, is_too_sparse

MAX_CELLS = 100_000_000
_CHUNK_BYTES = 1 << 22
# The start tag of a cell that has content. A cell that has only formatting is not allocated.
_CELL_REGEX = r"""<(?:\w+:)?c\s(?:[^>]*\s)?r=["'][A-Z]{1,3}\d{1,9}["'](?:[^>]*[^/>])?>\s*<[^/]"""
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class _Extent:
    """The smallest range that starts at A1 and covers the values of a sheet."""

    row_count: int = 0
    column_count: int = 0
    value_count: int = 0

    def include(self, row: int, column: int, value_count: int) -> None:
        self.row_count, self.column_count = max(self.row_count, row), max(self.column_count, column)
        self.value_count += value_count


def check_sheet_extent(source: str, data: bytes, sheet_name: str | None) -> None:
    """Check the sheet `sheet_name` of an .xlsx or .ods workbook or, if that is None, every sheet.

    Raises:
        InputError: If the workbook is too large, or a sheet spans far more cells than it has values.
    """
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{source} is over the limit of {MAX_BYTES >> 30} GiB when decompressed.")
        if not {"content.xml", "xl/workbook.xml", "xl/workbook.bin"} & set(map(str.lower, archive.namelist())):
            raise InputError(f"{source} is a ZIP archive or another document, not a workbook. Pass the table itself.")
        # An OpenDocument workbook is loaded whole, whichever sheet is requested.
        is_ods = "content.xml" in archive.namelist()
        for name, extent in _measure_ods(archive) if is_ods else _measure_xlsx(archive, sheet_name):
            cell_count = extent.row_count * extent.column_count
            if cell_count <= MAX_CELLS and not is_too_sparse(cell_count, extent.value_count):
                continue
            problem = (
                f"{source}: the sheet {name!r} extends to {_format_column(extent.column_count)}{extent.row_count}, "
                f"which is {cell_count:,} cells for {extent.value_count:,} values. "
                "Delete stray cells far from the table (Ctrl+End finds them), or save it as CSV."
            )
            if is_ods or sheet_name is not None:
                raise InputError(problem)
            raise OptionRequiredError(problem, "sheet", "If the records are in another sheet, pass --sheet.")


def _measure_xlsx(archive: zipfile.ZipFile, sheet_name: str | None) -> Iterator[tuple[str, _Extent]]:
    part_names = {name.lower(): name for name in archive.namelist()}
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= part_names.keys():
        return
    relationships = ElementTree.fromstring(archive.read(part_names["xl/_rels/workbook.xml.rels"]))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    for sheet in ElementTree.fromstring(archive.read(part_names["xl/workbook.xml"])).iterfind(".//{*}sheet"):
        relationship_id = next((value for key, value in sheet.attrib.items() if key.endswith("}id")), None)
        target = str(PurePosixPath("/xl", targets.get(relationship_id, ""))).lower().removeprefix("/")
        if sheet_name in (None, sheet.get("name")) and target in part_names:
            with archive.open(part_names[target]) as part:
                yield sheet.get("name", ""), _measure_xlsx_sheet(part)


def _measure_xlsx_sheet(part: IO[bytes]) -> _Extent:
    """Scan the cells, since the declared dimension is often absent or wrong."""
    extent, remainder = _Extent(), b""
    while chunk := part.read(_CHUNK_BYTES):
        rows, separator, next_remainder = chunk.rpartition(b"row>")
        if not separator:
            rows, next_remainder = chunk, chunk[-1000:]
        text, remainder = (remainder + rows).decode(errors="replace"), next_remainder
        tags = pl.Series([text]).str.extract_all(_CELL_REGEX).explode(empty_as_null=False)
        if len(tags):
            references = tags.str.extract(r"""\sr=["']([A-Z]+\d+)""")
            last_row = references.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64).to_numpy().max()
            last_column = max(map(_parse_column, references.str.strip_chars_end("0123456789").unique()))
            extent.include(int(last_row), last_column, len(tags))
    return extent


def _measure_ods(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Extent]]:
    extent, row_number = _Extent(), 0
    with archive.open("content.xml") as part:
        for _, element in ElementTree.iterparse(part):
            if element.tag == f"{_ODS_TABLE}table-row":
                row_repeats, column_number = _get_repeat_count(element, "rows"), 0
                row_number += row_repeats
                for cell in element:
                    column_number += _get_repeat_count(cell, "columns")
                    if any(key.endswith("}value-type") for key in cell.attrib):
                        extent.include(row_number, column_number, 1)
                element.clear()
            elif element.tag == f"{_ODS_TABLE}table":
                yield element.get(f"{_ODS_TABLE}name", ""), extent
                extent, row_number = _Extent(), 0


def _get_repeat_count(element: ElementTree.Element, axis: str) -> int:
    count = element.get(f"{_ODS_TABLE}number-{axis}-repeated", "")
    return int(count) if count.isdecimal() else 1


def _parse_column(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**position for position, letter in enumerate(reversed(letters)))


def _format_column(number: int) -> str:
    return _format_column((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
