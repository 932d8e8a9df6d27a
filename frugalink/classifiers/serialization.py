"""The parts of the JSON format that both classifiers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from frugalink.classifiers.base import FLOAT32_MAX, Categories, ClassifierKind
from frugalink.errors import InputError

FORMAT_VERSION = 1


@contextmanager
def translate_parse_errors() -> Iterator[None]:
    """Re-raise the errors of parsing a corrupt classifier as `InputError`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"The classifier is corrupt: missing key {error}.") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The classifier is corrupt: {error}.") from error


def build_header(kind: ClassifierKind, attributes: tuple[str, ...], categories: Categories) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [{"name": name} for name in attributes]
    for attribute_index, names in categories.items():
        entries[attribute_index]["categories"] = list(names)
    return {"kind": kind, "version": FORMAT_VERSION, "attributes": entries}


def parse_header(model: dict[str, Any]) -> tuple[tuple[str, ...], Categories]:
    """Return the attribute names and the categories."""
    entries = parse_list(model["attributes"])
    categories = {
        attribute_index: tuple(map(_parse_string, parse_list(entry["categories"])))
        for attribute_index, entry in enumerate(entries)
        if "categories" in entry
    }
    return tuple(_parse_string(entry["name"]) for entry in entries), categories


def parse_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"expected a list, got {value!r:.40}")
    return value


def parse_number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= FLOAT32_MAX:
        raise ValueError(f"expected a number in the float32 range, got {value!r:.40}")
    return float(value)


def parse_index(value: Any, limit: int, key: str) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise ValueError(f"{key} must be an integer in range({limit}), got {value!r:.40}")
    return value


def _parse_string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected a string, got {value!r:.40}")
    return value
