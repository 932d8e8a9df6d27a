"""Write output files atomically, with protection against CSV formula injection."""

import io
import os
import secrets
import shutil
from pathlib import Path

import polars as pl

from frugalink.errors import InputError
from frugalink.parallel import map_parallel
from frugalink.records import file_extensions
lazy from frugalink.records.workbook_writer import to_xlsx_bytes

# A cell that a spreadsheet would evaluate is escaped with a leading apostrophe. So is a cell that already looks
# escaped, which makes `unescape_formulas` an exact inverse.
_FORMULA_REGEX = r"^'*(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER_REGEX = r"^[+-]?[0-9]+(?:\.[0-9]+)?$"


def write_table(path: str | os.PathLike[str], frame: pl.DataFrame) -> None:
    """Write `frame` as Excel, Parquet, JSON Lines, JSON or TSV according to the extension of `path`, or else as CSV."""
    check_writable(path)
    suffix = Path(path).suffix.lower()
    if is_workbook(path):
        data = to_xlsx_bytes({"table": frame})
    elif suffix in file_extensions.PARQUET:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        data = buffer.getvalue()
    elif suffix in file_extensions.JSON:
        data = (frame.write_json() if suffix == ".json" else frame.write_ndjson()).encode()
    else:
        data = to_csv_bytes(frame, "\t" if suffix == ".tsv" else ",")
    write_atomically(path, data)


def is_workbook(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def to_csv_bytes(frame: pl.DataFrame, separator: str = ",") -> bytes:
    """Serialize `frame` as UTF-8 CSV, with formulas escaped in both the cells and the header."""
    columns = map_parallel(_escape_formulas, frame.get_columns())
    names = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    buffer = io.BytesIO()
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(buffer, separator=separator)
    return buffer.getvalue()


def _escape_formulas(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    is_formula = cells.str.contains(_FORMULA_REGEX)
    if not is_formula.any():
        return cells
    return ("'" + cells).zip_with(is_formula & ~cells.str.contains(_NUMBER_REGEX), cells)


def unescape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Reverse the escaping of `to_csv_bytes` in the text columns of `frame`."""
    has_apostrophe = frame.select(pl.all().str.starts_with("'").any())
    cells = pl.nth([index for index, column in enumerate(has_apostrophe) if column.item()])
    is_escaped = cells.str.starts_with("'") & cells.str.contains(_FORMULA_REGEX)
    return frame.with_columns(pl.when(is_escaped).then(cells.str.slice(1)).otherwise(cells))


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise InputError if `path` cannot be written, so that a job fails before it does any work."""
    target = Path(path).expanduser()
    if target.suffix.lower() in (*file_extensions.WORKBOOK, ".gz") and not is_workbook(path):
        raise InputError(f"{path}: {target.suffix} output is not supported. Use .xlsx or .csv.")
    if target.is_dir():
        raise InputError(f"{path} is a directory. Pass a file path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path} cannot be written: it is read-only.")
    if _is_stream(target):
        return
    directory = target.resolve().parent
    if not directory.is_dir():
        raise InputError(f"{path} cannot be written: the directory {directory} does not exist.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: the directory {directory} is read-only.")


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file at `path` with `data`, so that a crash leaves either the old file or the new file."""
    target = Path(path).expanduser()
    try:
        if _is_stream(target):
            target.write_bytes(data)
        else:
            _replace_file(target.resolve(), data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


def _is_stream(target: Path) -> bool:
    """Detect a pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return target.exists() and not target.is_file() and not target.is_dir()


def _replace_file(target: Path, data: bytes) -> None:
    temporary_path = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, temporary_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
