"""Schema matching: find the left and right columns that hold the same property."""

import math

import polars as pl

from frugalink.records.column_hints import get_hints, normalize_column_name
from frugalink.records.kind_inference import infer_kind

type ColumnPair = tuple[str, str]

SAMPLE_CELL_COUNT = 400_000
# Two columns must share this many tokens, and this fraction of the smaller vocabulary.
MIN_SHARED_TOKENS, MIN_SHARED_FRACTION = 3, 0.25
# An additional part of a composite column must have this fraction of its tokens in the composite and in no other part.
MIN_NEW_FRACTION = 0.4
_KINDS_BY_HINT = frozendict(given="person", family="person", birth="date", postcode="place", address="address")
_SERIAL_NUMBER_REGEX = r"^\D*(\d{1,18})$"


def match_by_name(left_names: list[str], right_names: list[str]) -> list[ColumnPair]:
    """Pair the column names that differ at most in case and punctuation."""
    names_by_key = {normalize_column_name(name): name for name in right_names}
    return [
        (name, name if name in right_names else names_by_key[key])
        for name in left_names
        if (key := normalize_column_name(name)) in names_by_key
    ]


def match_by_values(left: pl.DataFrame, right: pl.DataFrame) -> list[ColumnPair]:
    """Pair columns greedily by token overlap. A composite column, such as a full name, pairs with each of its parts."""
    if not left.width or not right.width:
        return []
    left_tokens, right_tokens = _build_vocabularies(left), _build_vocabularies(right)
    similarities = {}
    for left_name, left_set in left_tokens.items():
        for right_name, right_set in right_tokens.items():
            shared_count = len(left_set & right_set)
            if shared_count >= max(MIN_SHARED_TOKENS, MIN_SHARED_FRACTION * min(len(left_set), len(right_set))):
                similarities[left_name, right_name] = shared_count / math.sqrt(len(left_set) * len(right_set))
    pairs: list[ColumnPair] = []
    for left_name, right_name in sorted(similarities, key=lambda pair: (-similarities[pair], str(pair).casefold())):
        overlapping = [pair for pair in pairs if left_name == pair[0] or right_name == pair[1]]
        covered_tokens = {*(left_tokens[pair[0]] & right_tokens[pair[1]]) for pair in overlapping}
        is_left_matched = any(pair[0] == left_name for pair in overlapping)
        is_right_matched = any(pair[1] == right_name for pair in overlapping)
        part_size = len(right_tokens[right_name] if is_left_matched else left_tokens[left_name])
        new_count = len(left_tokens[left_name] & right_tokens[right_name] - covered_tokens)
        if not overlapping or (is_left_matched != is_right_matched and new_count >= MIN_NEW_FRACTION * part_size):
            pairs.append((left_name, right_name))
    return pairs + _match_by_property(left.drop({pair[0] for pair in pairs}), right.drop({pair[1] for pair in pairs}))


def _match_by_property(left: pl.DataFrame, right: pl.DataFrame) -> list[ColumnPair]:
    """Pair columns that evidently hold the same property. They share few values if few records match."""
    if not left.width or not right.width:
        return []
    left_names, right_names = _group_by_property(left), _group_by_property(right)
    return [
        (names[0], right_names[key][0])
        for key, names in left_names.items()
        if len(names) == len(right_names.get(key, ())) == 1 or (key in ("email", "phone") and key in right_names)
    ]


def _group_by_property(columns: pl.DataFrame) -> dict[str, list[str]]:
    """Return the names of the columns of each recognizable property, fullest first."""
    names_by_property: dict[str, list[str]] = {}
    for column in sorted((column for column in columns if column.count()), key=rank_column):
        hints = get_hints(column.name)
        kind = infer_kind(hints, column)
        keys = [kind] if kind in ("email", "phone") else [hint for hint in hints if _KINDS_BY_HINT.get(hint) == kind]
        if len(keys) == 1 and not hints & {"fax", "other_name"}:
            names_by_property.setdefault(keys[0], []).append(column.name)
    return names_by_property


def rank_column(column: pl.Series) -> tuple[int, str]:
    """Return a sort key that puts the fullest column first."""
    return -column.count(), column.name.casefold()


def sort_parts(parts: pl.DataFrame, composite: pl.Series) -> list[str]:
    """Return the names of `parts` in the order of their tokens in `composite`, but a family name last."""
    if parts.width == 1:
        return parts.columns
    words = composite.drop_nulls().sort().head(SAMPLE_CELL_COUNT // 100).str.to_lowercase().str.extract_all(r"\w+")
    positions = pl.DataFrame(
        {"word": words.explode(), "position": pl.int_ranges(words.list.len(), eager=True).explode()}
    )
    vocabularies = _build_vocabularies(parts)

    def compute_sort_key(name: str) -> tuple[bool, float, str]:
        found = positions.filter(pl.col("word").is_in(vocabularies[name]))["position"].to_numpy()
        return "family" in get_hints(name), found.mean() if len(found) else math.inf, name.casefold()

    return sorted(parts.columns, key=compute_sort_key)


def _build_vocabularies(columns: pl.DataFrame) -> dict[str, set[str]]:
    sample = columns.gather_every(columns.height * columns.width // SAMPLE_CELL_COUNT + 1)
    return {
        column.name: set() if is_serial_number(columns[column.name]) else _extract_tokens(column.drop_nulls())
        for column in sample
    }


def _extract_tokens(values: pl.Series) -> set[str]:
    """Return the words, and the digits of values without words. Short numbers are omitted: they collide at random."""
    values = values.str.slice(0, 200).str.to_lowercase()
    words = values.str.extract_all(r"\w*\p{L}\w*")
    digit_groups = values.filter(words.list.len() == 0).str.extract_all(r"\d+")
    # The last nine digits omit a phone number's prefix. The sorted form matches dates in another component order.
    numbers = pl.concat([digit_groups.list.join("").str.tail(9), digit_groups.list.sort().list.join("")]).unique()
    return {number for number in numbers if len(number) > 4} | {*value_words for value_words in words.to_list()}


def is_serial_number(values: pl.Series) -> bool:
    """Return whether `values` only number the records, as in S01, S02, S04. Two such columns overlap spuriously.

    A number may repeat, as in files that were concatenated.
    """
    if len(values) < 3 or not values.head(1000).str.contains(_SERIAL_NUMBER_REGEX).all(ignore_nulls=False):
        return False
    numbers = values.str.extract(_SERIAL_NUMBER_REGEX).cast(pl.Int64, strict=False).drop_nulls().unique().sort()
    step_count = (numbers.diff() == 1).sum()
    if len(numbers) < 0.9 * len(values):
        return len(numbers) > max(len(values) / 4, 20) and numbers[0] <= 1 and step_count == len(numbers) - 1
    return step_count > len(values) / 3
