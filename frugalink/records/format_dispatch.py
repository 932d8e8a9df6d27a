"""Detect the format of an input (a file, a data frame or a list) and read it as a `RawTable`."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
lazy import gzip

import polars as pl

from frugalink.errors import InputError
from frugalink.records.delimited import decode_sample, read_delimited
from frugalink.records.raw_table import MAX_BYTES, RawTable, check_size, is_too_sparse, to_text_column
from frugalink.text_decoding import BinaryFileError, convert_to_utf8
lazy from frugalink.records import file_extensions, workbooks
lazy from frugalink.records.json_records import parse_json_records
lazy from frugalink.records.parquet import list_parquet_parts, read_parquet

_FORMATS_HINT = "Pass a CSV, Excel, Parquet or JSON file, or a text file with one name per line."
_JSON_RECORD_PATTERN = re.compile(r'\s*+\[?\s*+\{\s*+"[^"\n]*+"\s*+:')
_MARKUP_PATTERN = re.compile(
    r"\s*(<\?xml|<!doctype|<!--|<(?:svg|html|head|meta|body|table)(?=[\s>])|\{\\rtf|%PDF-|%!PS|BEGIN:VCARD)",
    re.IGNORECASE,
)


def read_raw_table(
    source: Any,
    name: str,
    positional_names: Sequence[str] = ("name",),
    max_rows: int | None = None,
    *,
    sheet: str | None = None,
    header_row: int | None = None,
) -> RawTable:
    """Read the cells of a file, a data frame or a list.

    Args:
        source: A path, a pandas or polars frame, or an iterable of rows.
        name: Identifies `source` in error messages, unless it is a path.
        positional_names: The column names for rows that are tuples or scalars.
        max_rows: A stricter limit on the rows of a file, which are counted before they are converted.
        sheet: The sheet to read, if `source` is a workbook.
        header_row: The row number of the header in a sheet or a text file, or 0 for none.

    Returns:
        The named columns as text.

    Raises:
        InputError: If `source` is unreadable, ambiguous or over a limit.
    """
    if header_row is not None and header_row < 0:
        raise InputError(f"header_row must be a row number, or 0 if there is no header, got {header_row}.")
    if isinstance(source, str | os.PathLike):
        try:
            return _read_path(Path(source).expanduser(), max_rows, sheet, header_row)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror or error}.") from None
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return RawTable.from_columns(name, source.columns, source.get_columns())
    if hasattr(source, "iloc") and hasattr(source, "columns"):  # pandas, which need not be installed
        return _convert_pandas_frame(name, source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        return _convert_rows(name, list(source), positional_names)
    raise InputError(f"{name} must be a path, a data frame or a list, not {type(source).__name__}.")


def _convert_pandas_frame(source: str, frame: Any) -> RawTable:
    index_name = frame.index.name
    has_named_index = isinstance(index_name, str) and index_name not in frame.columns
    if has_named_index:
        frame = frame.reset_index()
    columns = [_convert_pandas_column(column) for _, column in frame.items()]
    raw_table = RawTable.from_columns(source, list(frame.columns), columns)
    return replace(raw_table, index_column=raw_table.cells.columns[0] if has_named_index else None)


def _convert_pandas_column(column: Any) -> pl.Series:
    """Keep the dtypes that a key column can have, other than text."""
    values = column.to_numpy()
    is_numeric = values.dtype.kind in "iu" or (values.dtype == "float64" and column.dtype == "float64")
    return pl.Series(values) if is_numeric else to_text_column(column.tolist())


def _convert_rows(source: str, rows: Sequence[Any], positional_names: Sequence[str] = ("name",)) -> RawTable:
    records: list[Mapping[Any, Any]] = []
    for number, row in enumerate(rows, 1):
        if hasattr(row, "_asdict"):
            row = row._asdict()
        if not isinstance(row, Mapping):
            values = list(row) if isinstance(row, Iterable) and not isinstance(row, str | bytes) else [row]
            if len(values) > len(positional_names):
                raise InputError(
                    f"{source}, row {number}: {len(values)} values without names. "
                    f"Pass only {', '.join(positional_names)}, or a dict."
                )
            row = dict(zip(positional_names, values, strict=False))
        records.append(row)
    names = list(dict.fromkeys(name for record in records for name in record))
    check_size(source, len(records), len(names))
    if is_too_sparse(len(records) * len(names), sum(map(len, records))):
        raise InputError(f"{source} has {len(names):,} different keys, and nearly every record lacks most of them.")
    columns = [to_text_column(record.get(name) for record in records) for name in names]
    return RawTable.from_columns(source, names, columns)


def list_sheets(path: Path) -> list[str]:
    """Return the names of the visible sheets that have a value, or an empty list if `path` is not a workbook."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        if not _is_workbook(path.suffix.lower(), file.read(8)):
            return []
    return workbooks.list_sheets(str(path), _read_bytes(path, is_compressed=False))


def _is_workbook(suffix: str, data: bytes) -> bool:
    return suffix in file_extensions.WORKBOOK or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def _read_path(path: Path, max_rows: int | None, sheet: str | None, header_row: int | None) -> RawTable:
    source = str(path)
    workbook_path, separator, path_sheet = source.rpartition("#")
    if separator and workbook_path.lower().endswith(file_extensions.WORKBOOK) and not path.exists():
        path, sheet = Path(workbook_path), path_sheet
    if path.is_dir():
        return read_parquet(source, list_parquet_parts(path), max_rows)
    is_compressed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_compressed else path).suffix.lower()
    if suffix in file_extensions.PARQUET:
        return read_parquet(source, [path], max_rows)
    data = _read_bytes(path, is_compressed)
    if not data:
        return RawTable(source, pl.DataFrame())
    if _is_workbook(suffix, data) and not _MARKUP_PATTERN.match(data[:100].decode("utf-8-sig", errors="replace")):
        return workbooks.read_workbook(source, data, sheet, header_row, max_rows)
    try:
        data = convert_to_utf8(source, data)
    except BinaryFileError as error:
        raise InputError(f"{error} {_FORMATS_HINT}") from None
    if markup := _MARKUP_PATTERN.match(decode_sample(data)):
        raise InputError(f"{source} is a document that starts with {markup[1]!r}, not a table. {_FORMATS_HINT}")
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if data.startswith(b"```"):  # A Markdown code fence, as copied from a chat or a README.
        data = b"\n" + data.decode().partition("\n")[2].rstrip().removesuffix("```").encode()
    if suffix in file_extensions.JSON or _JSON_RECORD_PATTERN.match(decode_sample(data)):
        return _convert_rows(source, parse_json_records(source, data.decode(), suffix, max_rows))
    return read_delimited(source, data, suffix, header_row, max_rows)


def _read_bytes(path: Path, is_compressed: bool) -> bytes:
    if path.is_file():
        if not is_compressed and path.stat().st_size <= MAX_BYTES:
            return path.read_bytes()
        for _ in _iter_chunks(path, is_compressed):  # Check the decompressed size first, without holding it in memory.
            pass
    return b"".join(_iter_chunks(path, is_compressed))


def _iter_chunks(path: Path, is_compressed: bool) -> Iterator[bytes]:
    size_error = InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB. Split it, or use Parquet.")
    if path.stat().st_size > MAX_BYTES:
        raise size_error
    size = 0
    try:
        with gzip.open(path) if is_compressed else path.open("rb") as file:
            while chunk := file.read(1 << 20):
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise size_error
                yield chunk
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be decompressed: {error}.") from None
