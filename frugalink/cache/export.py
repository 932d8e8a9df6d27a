"""Export and import a store's responses and jobs as gzipped JSON Lines, a format that cannot execute code.

The ledger is not exported, because the importing user has a separate quota.
"""

import gzip
import json
import math
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

from frugalink.cache.key_value_store import KEY_SEPARATOR
from frugalink.cache.maintenance import TRANSACTION_BATCH_SIZE
from frugalink.cache.store import Store
from frugalink.errors import InputError, StoreError

HEADER = {"format": "frugalink-evidence", "version": 1}
END_MARKER = {"end": True}
MAX_LINE_BYTES = 128 * 2**20


def export_file(store: Store, path: Path) -> Counter[str]:
    """Write `store` to `path` atomically. Return the counts of "results" and "jobs" written."""
    counts: Counter[str] = Counter()
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temporary_path.open("wb") as file:
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed_file:
                for record in _iter_store_records(store, counts):
                    compressed_file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        temporary_path.unlink(missing_ok=True)
    return counts


def import_file(store: Store, path: Path) -> Counter[str]:
    """Add the records that `store` lacks. Return the counts of new "results" and "jobs", and of those "present"."""
    for _ in _read_records(path):  # Validate the whole file first, so that an invalid file adds nothing.
        pass
    counts: Counter[str] = Counter()
    for batch in batched(_read_records(path), TRANSACTION_BATCH_SIZE, strict=False):
        with store.transaction():
            for record in batch:
                counts[_import_job(store, record) if "job" in record else _import_response(store, record)] += 1
    return counts


def _iter_store_records(store: Store, counts: Counter[str]) -> Iterator[dict[str, Any]]:
    yield HEADER
    # Jobs come first, so that the file has every response that the journal of a running job refers to.
    job_ids = {key[1] for prefix in ("spent", "journal", "records") for key in store.key_value_store.scan_keys(prefix)}
    for job_id in sorted(job_ids):
        counts["jobs"] += 1
        record = {"job": job_id, "spent": store.get_spent(job_id), "journal": store.read_journal(job_id)}
        keys = store.key_value_store.scan_keys("records", job_id)
        descriptions = {key[2]: store.key_value_store.get_value(key) for key in keys}
        yield record | {"records": descriptions} if descriptions else record
    for _, provider_name, *key_parts in store.key_value_store.scan_keys("result"):
        key = KEY_SEPARATOR.join(key_parts)
        if entry := store.get_entry(provider_name, key):
            counts["results"] += 1
            yield {"provider": provider_name, "key": key, "at": entry.stored_at, "value": entry.value}
    yield END_MARKER


def _import_response(store: Store, record: dict[str, Any]) -> str:
    if store.get_entry(record["provider"], record["key"]):
        return "present"
    store.put_value(record["provider"], record["key"], record["value"], record["at"])
    return "results"


def _import_job(store: Store, record: dict[str, Any]) -> str:
    """Fast-forward the job's journal. A local journal that has diverged from the imported one is left unchanged."""
    job_id, imported_journal, local_journal = record["job"], record["journal"], store.read_journal(record["job"])
    for run_id, description in record.get("records", {}).items():
        if store.key_value_store.get_value(key := ("records", job_id, run_id)) is None:
            store.key_value_store.set_value(key, description)
    has_diverged = imported_journal[: len(local_journal)] != local_journal
    if has_diverged or (local_journal == imported_journal and store.get_spent(job_id) >= record["spent"]):
        return "present"
    for entry in imported_journal[len(local_journal) :]:
        store.append_journal_entry(job_id, entry)
    store.ledger.set_spent(job_id, max(store.get_spent(job_id), record["spent"]))
    return "jobs"


def _read_records(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with gzip.open(path) as file:
            records = map(json.loads, iter(lambda: file.readline(MAX_LINE_BYTES), b""))
            header = next(records, None)
            if not isinstance(header, dict) or header.get("format") != HEADER["format"]:
                raise ValueError(f"line 1 is not a {HEADER['format']} header")
            if header != HEADER:
                raise ValueError(f"unsupported format version {header.get('version')!r}. Upgrade frugalink")
            record = None
            for line_number, record in enumerate(records, 2):
                if _is_valid_record(record):
                    yield record
                elif record != END_MARKER:
                    raise ValueError(f"line {line_number} is neither a result nor a job")
            if record != END_MARKER:
                raise ValueError("the file is truncated")
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read as an export of a store: {reason}.") from None


def _is_valid_record(record: Any) -> bool:
    match record:
        case {"job": str(name), "spent": int(number) | float(number), "journal": list()}:
            descriptions = record.get("records", {})
            if not (isinstance(descriptions, dict) and all(map(_is_valid_description, descriptions.items()))):
                return False
        case {"provider": str(name), "key": str(key), "at": int(number) | float(number), "value": _}:
            key.encode()  # Raises UnicodeEncodeError on a lone surrogate, which SQLite cannot store.
            if "job" in record:
                return False
        case _:
            return False
    return name.isprintable() and 0 <= number < math.inf


def _is_valid_description(item: tuple[str, Any]) -> bool:
    match item:
        case run_id, {"training": bool(), "providers": list(names), "sketches": list(datasets)}:
            return run_id.isprintable() and _is_nested_list(names, 1, str) and _is_nested_list(datasets, 3, int)
    return False


def _is_nested_list(value: Any, depth: int, element_type: type) -> bool:
    if not depth:
        return isinstance(value, element_type)
    return isinstance(value, list) and all(_is_nested_list(element, depth - 1, element_type) for element in value)
