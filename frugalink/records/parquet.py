"""Read Parquet: one file, or a directory of parts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from frugalink.errors import InputError
from frugalink.records.raw_table import RawTable, check_size


def list_parquet_parts(directory: Path) -> list[Path]:
    parts = [
        part
        for part in directory.rglob("*.parquet")
        if part.is_file() and not any(name.startswith((".", "_")) for name in part.relative_to(directory).parts)
    ]
    if not parts:
        raise InputError(f"{directory} is a directory without .parquet files. Pass a file or Parquet parts.")
    # Natural sort order: writers do not zero-pad part numbers, and part 10 must follow part 2.
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def _scan_part(part: Path, root: Path) -> pl.LazyFrame:
    """Scan `part`, and add the Hive partition columns in its path below `root`, as in `country=FR/`."""
    names = (name.partition("=") for name in part.relative_to(root).parts[:-1])
    return pl.scan_parquet(part, glob=False).with_columns(
        pl.lit(unquote(value).removeprefix("__HIVE_DEFAULT_PARTITION__")).alias(column)
        for column, equals, value in names
        if equals
    )


@contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def count_parquet_rows(part: Path) -> int:
    """Return the row count in the metadata of `part`."""
    with _translate_errors(str(part)):
        return int(pl.scan_parquet(part, glob=False).select(pl.len()).collect().item())


def read_parquet(source: str, parts: Sequence[Path], max_rows: int | None) -> RawTable:
    with _translate_errors(source):
        lazy_frame = pl.concat([_scan_part(part, Path(source)) for part in parts], how="diagonal_relaxed")
        check_size(source, lazy_frame.select(pl.len()).collect().item(), len(lazy_frame.collect_schema()), max_rows)
        frame = lazy_frame.collect().drop("__index_level_0__", "__null_dask_index__", strict=False)
    return RawTable.from_columns(source, frame.columns, frame.get_columns())
