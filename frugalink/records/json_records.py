"""Parse records from JSON and JSON Lines."""

import json
import re
from typing import Any

import numpy as np

from frugalink.errors import InputError
from frugalink.records.raw_table import check_size

_CHUNK_LENGTH = 1 << 20
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{},'))


def parse_json_records(source: str, text: str, suffix: str, max_rows: int | None = None) -> list[Any]:
    """Parse `text` as JSON Lines or as one array. Numbers remain strings, so that a long id is not rounded."""
    parse = json.JSONDecoder(parse_int=str, parse_float=lambda number: number.removesuffix(".0")).decode
    has_record_per_line = suffix in (".jsonl", ".ndjson") or re.match(r"\s*\{.*\}\s*\n\s*\{", text)
    is_document = bool(re.match(r"\s*\[", text)) or not has_record_per_line
    check_size(source, _count_array_items(text) if is_document else text.count("\n"), 1, max_rows)

    rows = []
    for index, line in enumerate([text] if is_document else text.split("\n")):
        try:
            rows.append(parse(line) if line.strip() else {})
        except json.JSONDecodeError as error:
            hint = "The file must contain one record per line, or one array of records."
            raise InputError(f"{source}, line {index + error.lineno}: invalid JSON ({error.msg}). {hint}") from None
        except RecursionError:
            raise InputError(f"{source}, line {index + 1}: the values are nested too deeply.") from None
    return _unwrap_records(rows[0]) if is_document else rows


def _count_array_items(text: str) -> int:
    """Count the items of the arrays that are the document `text` or its direct members, without parsing them."""
    item_depth = (1, int(bool(re.match(r"\s*\{", text))))  # The nesting in arrays and in objects.
    comma_count, is_in_string, array_depth, object_depth, escape = 0, 0, 0, 0, b""
    for start in range(0, len(text), _CHUNK_LENGTH):
        chunk = (escape + text[start : start + _CHUNK_LENGTH].encode()).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        codes = np.frombuffer(b" " + chunk.translate(None, _NON_STRUCTURAL_BYTES), np.uint8).copy()
        in_string_mask = (np.cumsum(codes == ord('"')) + is_in_string) % 2
        codes[in_string_mask == 1] = 0
        array_depths = array_depth + np.cumsum(codes == ord("[")) - np.cumsum(codes == ord("]"))
        object_depths = object_depth + np.cumsum(codes == ord("{")) - np.cumsum(codes == ord("}"))
        is_item_level = (array_depths == item_depth[0]) & (object_depths == item_depth[1])
        comma_count += int(np.count_nonzero(is_item_level & (codes == ord(","))))
        is_in_string, array_depth, object_depth = in_string_mask[-1], array_depths[-1], object_depths[-1]
    return comma_count + 1


def _unwrap_records(document: Any) -> list[Any]:
    """Return the records of a JSON `document`, which may be wrapped as in `{"count": 2, "data": [...]}`."""
    if isinstance(document, dict):
        arrays = [value for value in document.values() if isinstance(value, list)]
        return arrays[0] if len(arrays) == 1 and not {"id", "name"} & document.keys() else [document]
    return document if isinstance(document, list) else [document]
