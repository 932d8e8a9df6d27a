"""Convert the loosely typed values that registers return to entries."""

import math
from collections.abc import Mapping
from typing import Any

from frugalink.connectors.lookup.base import Entry, EntryDetails

VALUE_SEPARATOR = "; "
ALIAS_KEYS = frozenset(("alias", "aliases", "synonym", "synonyms", "other names", "alternative names", "altlabel"))


def parse_entry(item: Mapping[str, Any]) -> Entry:
    """Convert a dict with `id` and `name`, optionally `score` and `match`, and any other aliases and fields.

    Raises:
        ValueError: If `id` or `name` is missing, or `score` is not a number.
    """
    fields = dict(item)
    entry_id, name = fields.pop("id", None), VALUE_SEPARATOR.join(list_texts(fields.pop("name", None)))
    if entry_id is None or not str(entry_id) or not name:
        raise ValueError("an entry requires `id` and `name`")
    score = fields.pop("score", None)
    score = None if score is None or not math.isfinite(float(score)) else float(score)
    is_match = fields.pop("match") if isinstance(fields.get("match"), bool) else None
    return Entry(str(entry_id), name, score, is_match=is_match).with_details(parse_details(fields))


def parse_details(item: Mapping[str, Any]) -> EntryDetails:
    """Split the non-empty values of `item` into aliases, which are recognized by their key, and fields."""
    aliases: list[str] = []
    fields = {}
    for key, value in item.items():
        texts = list_texts(value)
        if str(key).lower().replace("_", " ") in ALIAS_KEYS:
            # In a table, or in a service that wraps one, a single value holds all aliases.
            aliases += list_texts(texts[0].replace("|", ";").split(";")) if len(texts) == 1 else texts
        elif texts:
            fields[str(key)] = VALUE_SEPARATOR.join(texts)
    return EntryDetails(tuple(dict.fromkeys(aliases)), fields)


def list_texts(value: Any) -> list[str]:
    """Return the non-empty scalars in `value`, which may be nested, as text."""
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        return [text for part in (value.values() if isinstance(value, Mapping) else value) for text in list_texts(part)]
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    text = "" if is_missing else " ".join(str(value).encode(errors="replace").decode().split())
    return [text] if text else []
