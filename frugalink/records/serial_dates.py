"""Convert the day numbers that a spreadsheet exports for dates without a date format."""

from datetime import date

import polars as pl

from frugalink.records.column_names import is_date_name

_EPOCH_OFFSET = (date(1970, 1, 1) - date(1899, 12, 30)).days  # Serial 0 of the 1900 date system, from March 1900 on.
_MIN_SERIAL, _MAX_SERIAL = 61, 73_050  # 1900-03-01 and 2099-12-31.
_SERIAL_REGEX = r"^([1-9]\d{0,8})(?:[.,]\d+)?$"
_MIN_EVIDENT_SERIAL = 10_000  # A smaller number may be a year, or a month and a day.


def convert_serial_dates(columns: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Convert serials to ISO dates in each column that is named like a date and whose numbers are mostly serials.

    Returns:
        The columns, and a note for each converted one.
    """
    notes = []
    for name in filter(is_date_name, columns.columns):
        column = columns[name]
        if not column.str.contains(_SERIAL_REGEX).any():  # Much faster than extraction.
            continue
        serials = column.str.extract(_SERIAL_REGEX).cast(pl.Int32)
        is_year = serials.is_between(1800, 2100)
        if serials.is_between(_MIN_EVIDENT_SERIAL, _MAX_SERIAL).sum() <= (~is_year).sum() / 2:
            continue
        is_serial = (serials.is_between(_MIN_SERIAL, _MAX_SERIAL) & ~is_year).fill_null(False)
        dates = (serials.clip(0, _MAX_SERIAL) - _EPOCH_OFFSET).cast(pl.Date).cast(pl.String)
        columns = columns.with_columns(dates.zip_with(is_serial, column))
        index = is_serial.arg_true()[0]
        notes.append(f"The column {name!r} holds spreadsheet day numbers: {column[index]} is read as {dates[index]}.")
    return columns, notes
