"""Find the header in the rows of a sheet or a delimited file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import polars as pl

from frugalink.records.column_names import is_column_name, resembles_column_name
from frugalink.records.raw_table import OptionRequiredError, RawTable

type Row = Sequence[str | None]

HEAD_ROWS = 50  # The header is searched for in this many rows.
_SAMPLE_ROWS = 1_000  # A possible header is compared with this many rows below it.
_RARE_SHAPE_SHARE = 0.05
_DATA_PATTERN = re.compile(r".*(?:\S@\S+\.\w|://|\d\D?\d\D?\d).*|[\W\d]*\d[\W\d]*", re.DOTALL)
_PERIOD_PATTERNS = (re.compile(r"\D*(?:\d\D+)?(?:19|20)\d\d"), re.compile(r"\d+([-/.])\d\d?\1\d+"))
_UNIT_PATTERN = re.compile(r"\D{1,12}")


def split_header(source: str, grid: pl.DataFrame, header_row: int | None = None, first_row: int = 1) -> RawTable:
    """Name the columns of `grid` by its header, and drop the rows down to the header.

    Args:
        source: The name of the input in error messages.
        grid: Text columns, whose rows may include a title, a header and records.
        header_row: The row number of the header, 0 if there is none, or None to detect it.
        first_row: The row number of the first row of `grid`.

    Returns:
        The rows below the header.

    Raises:
        OptionRequiredError: If the row `header_row` is empty, or the detected header may be a record.
    """
    non_empty_columns = [column for column in grid if column.null_count() < len(column)]
    if not non_empty_columns:
        return RawTable(source, pl.DataFrame())
    notes: tuple[str, ...] = ()
    if header_row is None:
        sample = grid.head(HEAD_ROWS + _SAMPLE_ROWS).select(pl.all().str.strip_chars().replace("", None)).rows()
        if len(non_empty_columns) == 1:
            header_row = _detect_single_column_header(source, sample, first_row)
        else:
            header_row = _detect_header(source, sample, first_row)
        if header_row and (names := _merge_header_rows(sample[header_row - first_row :])):
            notes = (f"Rows {header_row} and {header_row + 1} are both read as the header.",)
            header_row += 1
    if header_row == 0:
        columns = non_empty_columns if len(non_empty_columns) == 1 else grid.get_columns()
        default_names = ["name"] if len(columns) == 1 else [None] * len(columns)
        return replace(RawTable.from_columns(source, default_names, columns, first_row), header_row=0)
    index = header_row - first_row
    if not (0 <= index < len(grid) and any(grid.row(index))):
        problem = f"{source}, row {header_row}: the header row is empty."
        raise OptionRequiredError(problem, "header_row", "Correct --header-row.")
    columns = _blank_units_row(_blank_repeated_headers(grid[index + 1 :], grid.row(index))).get_columns()
    raw_table = RawTable.from_columns(source, names if notes else grid.row(index), columns, header_row + 1)
    return replace(raw_table, header_row=header_row, notes=notes)


def find_header(rows: Sequence[Row]) -> int:
    """Return the index of the header among a file's first `rows`. Titles and notes fill fewer cells than the header."""
    row_values = [[cell.strip().lower() for cell in row if cell and cell.strip()] for row in rows]
    max_width = max(map(len, row_values), default=0)
    for index, cells in enumerate(row_values[:5]):
        has_id_column = len(cells) > 1 and {"id", "left_id"} & set(cells)
        if has_id_column and not any(map(is_column_name, chain(*row_values[:index]))):
            return index
    for index, (row, cells) in enumerate(zip(rows, row_values, strict=True)):
        if not cells or (cells[0].startswith("# ") and len(cells[0]) > 20):
            continue
        has_index_column = not row[0] and len(cells) == max_width - 1  # As written by pandas and R.
        if len(cells) > max_width / 2 or has_index_column or {"id", "name"} & set(cells):
            return index
    return 0


def is_evident_header(row: Row) -> bool:
    """Return whether most cells of `row` resemble column names."""
    cells = [cell for cell in row if cell]
    return sum(map(resembles_column_name, cells)) > len(cells) / 2


def _detect_header(source: str, rows: Sequence[Row], first_row: int) -> int:
    index = find_header(rows[:HEAD_ROWS])
    if not _merge_header_rows(rows[index:]) and _may_be_record(rows[index], rows[index + 1 :]):
        raise _build_missing_header_error(source, rows[index], first_row + index)
    return first_row + index


def _detect_single_column_header(source: str, rows: Sequence[Row], first_row: int) -> int:
    """Return the header's row number, or 0 if it is a list of names: "Acme Ltd" is one, and "IBM" above "NASA"."""
    values = [next(filter(None, row), None) for row in rows]
    index = next((index for index, value in enumerate(values) if value), 0)
    for later_index, (previous, value) in enumerate(pairwise(values[:8]), 1):
        if value and is_column_name(value) and (not previous or previous.startswith("#")):
            index = later_index
            break
    first, *rest = [value for value in values[index:] if value] or [""]
    if is_column_name(first) or "_" in first:
        return first_row + index
    if not first.isalpha() or (first.isupper() and 2 * sum(map(str.isupper, rest)) > len(rest)):
        return 0
    if resembles_column_name(first) or len(first) == 1 or (first.islower() and not any(map(str.islower, rest))):
        return first_row + index
    raise _build_missing_header_error(source, [first], first_row + index)


def _build_missing_header_error(source: str, row: Row, row_number: int) -> OptionRequiredError:
    cells = ", ".join(repr(cell[:30]) for cell in [cell for cell in row if cell][:3])
    return OptionRequiredError(
        f"{source}, row {row_number}: this looks like a record ({cells}), so the header row may be missing.",
        "header_row",
        f"Pass --header-row 0 if there is no header, or --header-row {row_number} if this row is the header.",
    )


def _may_be_record(row: Row, later_rows: Sequence[Row]) -> bool:
    """Return whether `row` is more like `later_rows` than like a header."""
    cells = [cell for cell in row if cell]
    if not cells or cells[:2] == ["0", "1"] or any(is_column_name(cell) and "@" not in cell for cell in cells[:1]):
        return False  # "0, 1, 2" is the default header of pandas.
    votes: Counter[str] = Counter()
    for index, cell in enumerate(row):
        if cell:
            votes[_classify_cell(cell, [value for later_row in later_rows if (value := later_row[index])])] += 1
    value_score = votes["data"] + votes["repeated"] / 2  # A column "Active" may also have the value "Active".
    if votes["name"] or value_score:
        return value_score >= votes["name"]
    return votes["unusual"] < len(cells) / 2


def _classify_cell(cell: str, values: Sequence[str]) -> str:
    """Classify `cell` above `values`: a column "name", "data", "repeated", or else "unusual" or "usual" in form."""
    head = values[:HEAD_ROWS]
    if resembles_column_name(cell) and 2 * sum(map(resembles_column_name, head)) <= len(head):
        return "name"
    if _DATA_PATTERN.fullmatch(cell):
        if not values or (_is_data_column(values, 0.5) and _has_same_data_format(cell, values)):
            return "data"
        if _is_data_column(values):
            return "unusual"
    elif _is_data_column(values):
        return "name"
    if cell in values:
        return "repeated"
    shape = _get_shape(cell)
    shape_count = sum(_get_shape(value) == shape for value in values)
    return "unusual" if len(cell) == 1 or shape_count <= _RARE_SHAPE_SHARE * len(values) else "usual"


def _is_data_column(values: Sequence[str], min_share: float = 0.9) -> bool:
    """Return whether `values` are numbers, dates, codes or addresses, which a column name is not."""
    return bool(values) and sum(bool(_DATA_PATTERN.fullmatch(value)) for value in values) >= min_share * len(values)


def _has_same_data_format(cell: str, values: Sequence[str]) -> bool:
    """A year or a date above a column of other numbers is a column name."""
    pattern = next((pattern for pattern in _PERIOD_PATTERNS if pattern.fullmatch(cell)), None)
    return pattern is None or 2 * sum(bool(pattern.fullmatch(value)) for value in values) >= len(values)


def _get_shape(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), " " in cell, any(map(str.isdigit, cell))


def _merge_header_rows(rows: Sequence[Row]) -> list[str | None]:
    """Return the column names if the first two `rows` are both header rows, or else an empty list."""
    if len(rows) < 3 or not is_evident_header(rows[1]) or is_evident_header(rows[2]):
        return []
    upper, lower = rows[:2]
    lower_cells = [cell for cell in lower if cell]
    if len(lower_cells) < 2 or any(map(_DATA_PATTERN.fullmatch, lower_cells)):
        return []
    if all(upper) and len(set(upper)) == len(upper) and is_evident_header(upper):
        # The upper row is a complete header, so the lower one may be a record unless all of it is names.
        return (
            list(upper)
            if all(map(resembles_column_name, lower_cells)) and any(map(is_column_name, lower_cells))
            else []
        )
    groups = pl.Series(upper, dtype=pl.String).forward_fill()  # Only the first cell of a merged range has a value.
    return [
        f"{group} {name}" if group and name and lower.count(name) > 1 else name or cell
        for group, cell, name in zip(groups, upper, lower, strict=True)
    ]


def _blank_repeated_headers(grid: pl.DataFrame, header: Row) -> pl.DataFrame:
    """Empty each row that repeats `header`, as in files that were concatenated."""
    names = {column: name for column, name in zip(grid.columns, header, strict=True) if name}
    is_header = pl.all_horizontal(pl.col(column).eq_missing(name) for column, name in names.items())
    if len(names) < 2 or not grid.select(is_header.any()).item():
        return grid
    return grid.select(pl.when(~is_header).then(pl.all()))


def _blank_units_row(grid: pl.DataFrame) -> pl.DataFrame:
    """Empty the first row if all that it has is short text, such as "$" or "(kg)", above columns of numbers."""
    first, *rest = grid.head(HEAD_ROWS).rows() or [()]
    is_unit = [
        _UNIT_PATTERN.fullmatch(cell) and _is_number_column([value for row in rest if (value := row[index])])
        for index, cell in enumerate(first)
        if cell
    ]
    if not is_unit or not all(is_unit) or first[0]:
        return grid
    return pl.concat([grid.clear(1), grid[1:]], rechunk=True)


def _is_number_column(values: Sequence[str]) -> bool:
    return _is_data_column(values) and not any(map(str.isalpha, "".join(values)))
