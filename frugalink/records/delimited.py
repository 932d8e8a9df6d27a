"""Read delimited text: CSV with any common separator, TSV, and plain text with one name per line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from frugalink.errors import InputError
from frugalink.records import file_extensions
from frugalink.records.column_names import is_column_name
from frugalink.records.header import HEAD_ROWS, find_header, split_header
from frugalink.records.raw_table import MAX_CELL_LENGTH, RawTable, check_size, is_too_sparse
from frugalink.records.writer import unescape_formulas

_SEPARATORS = ",\t;|"
_SAMPLE_LENGTH = 1 << 18


def read_delimited(
    source: str, data: bytes, suffix: str, header_row: int | None = None, max_rows: int | None = None
) -> RawTable:
    """Parse `data`, the UTF-8 content of a file with the extension `suffix`. The options are as in `read_raw_table`."""
    line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # Faster than `bytes.count`.
    check_size(source, line_count - 1, 1, max_rows)
    first_row = 1
    if declaration := re.match(r'"?sep=([,;|:\t])"?\r?\n', decode_sample(data)):  # Excel's separator declaration.
        data, first_row = data[declaration.end() :], 2
    sample = decode_sample(data)
    title_line_count = max((header_row or 0) - first_row, 0)
    separator = declaration[1] if declaration else _detect_separator(sample.split("\n", title_line_count)[-1], suffix)
    if separator is None:
        return _read_single_column(source, data.decode(), suffix, header_row)
    head = _parse_head(sample, separator, title_line_count + HEAD_ROWS)
    width = max(map(len, head), default=1)
    check_size(source, row_count=0, column_count=width)
    if is_too_sparse(line_count * width, len(data)):
        raise InputError(f"{source} has {width:,} columns, but nearly all of its rows are empty or much shorter.")
    grid = _parse_strictly(data, separator, width)
    if grid is None:
        grid = _parse_leniently(source, data.decode(), separator, width, first_row)
    raw_table = split_header(source, unescape_formulas(grid) if b"'" in data else grid, header_row, first_row)
    header_width = max(map(len, head[: raw_table.first_row - first_row][-2:]), default=width)
    for number in range(header_width + 1, width + 1):
        if f"column {number}" in raw_table.cells.columns:
            raw_table.check_rows(raw_table.cells[f"column {number}"].is_not_null(), _format_extra_cells(separator))
    return raw_table


def decode_sample(data: bytes) -> str:
    """Return the first _SAMPLE_LENGTH characters of the UTF-8 `data`."""
    return data[: 4 * _SAMPLE_LENGTH].decode(errors="ignore")[:_SAMPLE_LENGTH]


def _format_extra_cells(separator: str) -> str:
    return f"the row has more cells than the header. Quote any value that contains {separator!r}."


def _iter_rows(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _parse_head(sample: str, separator: str, row_count: int = HEAD_ROWS) -> list[list[str]]:
    return list(islice(_iter_rows(sample, separator), row_count))


def _detect_separator(sample: str, suffix: str) -> str | None:
    """Return the separator that splits the first rows most consistently, or None if they are one column."""
    first_line = sample.lstrip().partition("\n")[0].strip().strip('"')
    if is_column_name(first_line) and not set(first_line) & set(_SEPARATORS) and len(first_line.split()) == 1:
        return None
    scores = {}
    for separator in _SEPARATORS:
        head = _parse_head(sample, separator)
        rows = [row for row in head if any(row)]
        header_index = find_header(head)
        if not rows or len(head[header_index]) < 2:
            continue
        widths = Counter(len(row) for row in head[header_index:] if any(row))
        width, count = max(widths.items(), key=lambda item: item[1], default=(0, 0))
        consistency = count / max(widths.total(), 1)
        has_header = any(map(is_column_name, head[header_index]))
        # A separator that does not split the first line may be part of the values.
        is_plausible = len(rows[0]) > 1 or not all(map(any, head[:header_index])) or (width > 2 and consistency == 1)
        if suffix in file_extensions.DELIMITED or separator == "\t":
            is_accepted = has_header or (is_plausible and (width > 1 or separator == ","))
        else:  # A text file of "Smith, John" lines is one column, unless it has a header.
            is_accepted = has_header and consistency > 0.8
        if is_accepted:
            scores[separator] = (has_header, len(head[header_index]) == width, consistency, width)
    return max(scores, key=scores.__getitem__, default=None)


def _read_single_column(source: str, text: str, suffix: str, header_row: int | None) -> RawTable:
    lines = pl.Series([text.rstrip()]).str.split("\n").explode(empty_as_null=True).str.strip_chars()
    if suffix in file_extensions.DELIMITED:
        if lines.str.contains(r'^"(?:[^"]|"")*$').any():  # A quoted value spans multiple lines.
            grid = _parse_leniently(source, text, "\0", 1, 1)
        else:
            unquoted = lines.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"', literal=True)
            grid = unquoted.fill_null(lines).replace("", None).to_frame()
        return split_header(source, unescape_formulas(grid), header_row)
    if header_row is not None:
        return split_header(source, lines.replace("", None).to_frame(), header_row)
    header_row = int(lines[0].lower() in ("name", "names"))
    return replace(RawTable.from_columns(source, ["name"], [lines[header_row:]], header_row + 1), header_row=header_row)


def _parse_strictly(data: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """Parse `data` with polars (the fast path). Return None if its quoting or row widths violate RFC 4180."""
    if b'"' in data and not _has_valid_quoting(data, separator):
        return None
    schema = {f"column_{index}": pl.String for index in range(width)}
    try:
        return pl.read_csv(data, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=False)
    except pl.exceptions.PolarsError:
        return None


def _has_valid_quoting(data: bytes, separator: str) -> bool:
    """Return whether each pair of quotes opens at the start of a cell and closes at its end, or is an escaped quote."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_delimiter = np.isin(np.arange(256), list(f'"\r\n{separator}'.encode()))
    adjacent_codes = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and bool(is_delimiter[adjacent_codes].all())


def _parse_leniently(source: str, text: str, separator: str, width: int, first_row: int) -> pl.DataFrame:
    """Parse `text` with the slower csv module, which accepts `5" disk` and `a, "b"` and locates an invalid row."""
    rows: list[list[str | None]] = []
    has_unclosed_quote = _detect_unclosed_quote(text, separator)
    try:
        for row in _iter_rows(text, separator, strict=has_unclosed_quote):
            if any(map(str.strip, row[width:])):
                raise InputError(f"{source}, row {first_row + len(rows)}: {_format_extra_cells(separator)}")
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
    except csv.Error as error:
        message = f"a quote is opened and not closed ({error})."
        if not has_unclosed_quote and "field limit" in str(error):
            message = f"a cell is over {MAX_CELL_LENGTH:,} characters long."
        raise InputError(f"{source}, row {first_row + len(rows)}: {message}") from None
    return pl.DataFrame(rows, schema={str(index): pl.String for index in range(width)}, orient="row")


def _detect_unclosed_quote(text: str, separator: str) -> bool:
    """Return whether a quoted cell extends into the following rows and has no closing quote at the end of a cell."""
    separator = re.escape(separator)
    pattern = re.compile(rf'(?<![^\n{separator}]) *+"((?:[^"]++|"")*+)(" *+(?![^\r\n{separator}]))?')
    return any(not cell[2] and ("\n" in cell[1] or cell.end() == len(text)) for cell in pattern.finditer(text))
