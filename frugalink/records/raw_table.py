"""The cells of a file or data frame as named text columns, before ids are assigned."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any, Literal

import polars as pl

from frugalink.errors import InputError

MAX_BYTES = 4 << 30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CELL_LENGTH = 1_000_000  # In characters.
LIST_SEPARATOR = "; "
MAX_CELLS_PER_VALUE = 50  # Empty cells take memory too, so a large table that is sparser than this is rejected.
MAX_SPARSE_CELLS = 2_000_000  # A table of at most this many cells may be arbitrarily sparse.


class OptionRequiredError(InputError):
    """The input is ambiguous, and the value of `option` resolves that. `problem` omits the command-line `hint`."""

    def __init__(self, problem: str, option: Literal["sheet", "header_row", "id"], hint: str) -> None:
        super().__init__(problem, option, hint)
        self.problem, self.option, self.hint = problem, option, hint

    def __str__(self) -> str:
        return f"{self.problem} {self.hint}"


@dataclass(frozen=True, eq=False)
class RawTable:
    """Columns of stripped text, in which an empty cell is null. Empty rows are retained."""

    source: str
    cells: pl.DataFrame
    first_row: int = 1  # The row number of the first row of `cells`, as an editor or a spreadsheet displays it.
    original_columns: Mapping[str, pl.Series] = field(default_factory=dict)  # Those that differ from `cells`.
    header_row: int | None = None  # 0 if there is no header. None if the format names its columns.
    sheet: str | None = None
    index_column: str | None = None  # The column that holds the index of a pandas frame.
    notes: tuple[str, ...] = ()

    @classmethod
    def from_columns(
        cls, source: str, names: Sequence[Any], columns: Sequence[pl.Series], first_row: int = 1
    ) -> RawTable:
        """Normalize `columns` and their `names`. A column with neither a name nor a value is dropped."""
        check_size(source, len(columns[0]) if columns else 0, len(columns))
        cells = pl.DataFrame([cast_to_text(column).alias(str(index)) for index, column in enumerate(columns)])
        cells = cells.rechunk()  # Before any other frame refers to the chunks, so that all frames share one copy.
        lengths, stripped = pl.all().str.len_bytes(), pl.all().str.strip_chars()
        needs_stripping = cells.select(((stripped.str.len_bytes() < lengths) | (lengths == 0)).any())
        stripped_names = [column.name for column in needs_stripping if column.item()]
        cells = cells.with_columns(pl.col(stripped_names).str.strip_chars().replace("", None))
        columns_by_name: dict[str, pl.Series] = {}
        original_columns = {}
        for number, (raw_name, original, column) in enumerate(zip(names, columns, cells, strict=True), 1):
            name = " ".join((to_text(raw_name) or "").lstrip("\ufeff").split())
            if not name and column.null_count() == len(column):
                continue
            name = name or f"column {number}"
            if name in columns_by_name:
                raise InputError(f"{source}: duplicate column name {name!r}. Rename or remove one of the columns.")
            columns_by_name[name] = column
            if original.dtype != pl.String or column.name in stripped_names:
                original_columns[name] = original.alias(name)
        raw_table = cls(source, pl.DataFrame(columns_by_name), first_row, original_columns)
        for name, column in columns_by_name.items():
            if (column.str.len_bytes() > MAX_CELL_LENGTH).any():  # Unlike characters, bytes need no counting.
                is_too_long = column.str.len_chars() > MAX_CELL_LENGTH
                raw_table.check_rows(is_too_long, f"{name!r} is over {MAX_CELL_LENGTH:,} characters long.")
        return raw_table

    def get_original_column(self, name: str) -> pl.Series:
        """Return the column `name` in the dtype of the input, with its whitespace."""
        return self.original_columns.get(name, self.cells[name])

    def find_column(self, *names: str) -> pl.Series | None:
        """Return the column that has one of `names`, ignoring case, spaces, hyphens and underscores."""
        keys = {normalize_name(name) for name in names}
        matches = [name for name in self.cells.columns if normalize_name(name) in keys]
        if len(matches) > 1:
            raise InputError(f"{self.source}: both {matches[0]!r} and {matches[1]!r} match {names[0]!r}. Rename one.")
        return self.cells[matches[0]] if matches else None

    @property
    def non_empty_mask(self) -> pl.Series:
        """For each row, whether it has at least one value."""
        if not self.cells.width:
            return pl.Series(dtype=pl.Boolean)
        return self.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()

    def check_rows(self, invalid_mask: pl.Series, message: str, values: pl.Series | None = None) -> None:
        """Raise InputError for the first row in `invalid_mask`. Its item of `values` replaces `{}` in `message`."""
        if len(rows := invalid_mask.arg_true()):
            message = message if values is None else message.replace("{}", repr(values[rows[0]]), 1)
            count_note = f" ({len(rows):,} rows have this error.)" if len(rows) > 1 else ""
            raise InputError(f"{self.source}, row {self.first_row + rows[0]}: {message}{count_note}")


def check_size(source: str, row_count: int, column_count: int, max_rows: int | None = None) -> None:
    if row_count > (limit := max_rows or MAX_ROWS):
        raise InputError(f"{source} has {row_count:,} rows, and the limit is {limit:,}. Split the input.")
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def is_too_sparse(cell_count: int, value_count: int) -> bool:
    """Return whether a table of `cell_count` cells would take far more memory than its `value_count` values need."""
    return cell_count > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * value_count)


def to_text(value: Any) -> str | None:
    """Convert any Python value to the text of a cell, or to None if it is missing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return " ".join(filter(None, map(to_text, value.values())))
    if isinstance(value, Iterable):
        parts = filter(None, map(to_text, value))
        return LIST_SEPARATOR.join(sorted(parts) if isinstance(value, set | frozenset) else parts)
    if type(value).__name__ == "NAType" or value != value:  # pandas' NA, NaN and NaT
        return None
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    # One missing value turns an integer column into floats, and the id 7 must not become "7.0".
    return str(value).removesuffix(".0")


def to_text_column(values: Iterable[Any]) -> pl.Series:
    texts = [to_text(value) for value in values]
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # A lone surrogate, as in text that was truncated inside an emoji.
        return pl.Series([text and text.encode(errors="ignore").decode() for text in texts], dtype=pl.String)


def cast_to_text(column: pl.Series) -> pl.Series:
    """Apply `to_text` to `column`, without a Python loop for the common dtypes."""
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_integer() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Null, pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if dtype == pl.List(pl.String):
        return column.list.join(LIST_SEPARATOR)
    return to_text_column(column.to_list())


def normalize_name(name: str) -> str:
    """Remove the differences of case, spaces, hyphens and underscores between column names."""
    return re.sub(r"[ _-]", "", name.lower())
