"""Refuse an output path that would damage a store or replace a file of another kind."""

import os
import re
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal
lazy import sqlite3

from frugalink.errors import InputError

type OutputKind = Literal["table", "model", "classifier", "export", "html", "image"]

_HEAD_SIZE = 4096
_SIGNATURES = {
    "database": rb"SQLite format 3\0",
    "export": rb'\{"format": "frugalink-evidence"',
    "model": rb'\s*\{\s*"format":\s*"frugalink model"',
    "classifier": rb'\s*\{\s*"kind":\s*"(adtree|svm)"',
    "html": rb"(?i)\s*<(!doctype )?html",
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|\s*(<\?xml[^>]*>\s*)?<(!DOCTYPE )?svg",
    "table": rb"PAR1",
    "document": rb"%PDF-",
}
# Identifies an earlier result under an extension that says nothing.
_RESULT_HEADER_PATTERN = rb"([^\n]*,)?(left_id|right_id|cluster|probability)[,\r\n]"
_KINDS_BY_EXTENSION = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx"), "table"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".svg": "image",
}
_DESCRIPTIONS = {
    "database": "a database",
    "export": "an export of a store",
    "model": "a model",
    "classifier": "a classifier",
    "html": "an HTML page",
    "image": "an image",
    "table": "a table",
    "document": "a PDF document",
    "unknown": "a file of another kind",
}


def check_output_path(
    path: str | os.PathLike[str], kind: OutputKind | None = None, store: str | os.PathLike[str] | None = None
) -> None:
    """Check that writing to `path` destroys nothing but an earlier output of the same kind.

    Args:
        path: The output file.
        kind: What will be written. Default: inferred from the extension, where .json admits a table or a model.
        store: The directory of the job's store, which may not exist yet.

    Raises:
        InputError: If `path` is inside a store, or is a non-empty file whose content is not of `kind`.
    """
    target = Path(path).expanduser().resolve()
    store_directory = Path(store).expanduser().resolve() if store else None
    for directory in target.parents:
        if directory == store_directory or _contains_store(directory):
            raise InputError(f"{path} is inside the store {directory}. Choose a path outside it.")
    if not (target.is_file() and target.stat().st_size):
        return
    extension = target.suffix.lower()
    output_kind, existing_kind = kind or _KINDS_BY_EXTENSION.get(extension, "table"), _detect_kind(target)
    if existing_kind != output_kind and not (kind is None and extension == ".json" and existing_kind == "model"):
        raise InputError(
            f"{path} is {_DESCRIPTIONS[existing_kind]}, and would be replaced by {_DESCRIPTIONS[output_kind]}. "
            "Choose another name, or delete the file first."
        )


def _contains_store(directory: Path) -> bool:
    """Other programs also name a file cache.db, so look for the store's version key."""
    if not (path := directory / "cache.db").is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            statement = "SELECT 1 FROM Cache WHERE key > 'version\x1f' AND key < 'version '"
            return connection.execute(statement).fetchone() is not None
    except sqlite3.Error as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB)  # No such table.


def _detect_kind(path: Path) -> str:
    head = b""
    with suppress(OSError, zlib.error), path.open("rb") as file:
        if (head := file.read(_HEAD_SIZE)).startswith(b"\x1f\x8b"):
            head = zlib.decompressobj(wbits=31).decompress(head, _HEAD_SIZE)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return kind
    default_kind = "table" if re.match(_RESULT_HEADER_PATTERN, head) else "unknown"
    return _KINDS_BY_EXTENSION.get(path.suffix.lower(), default_kind)
