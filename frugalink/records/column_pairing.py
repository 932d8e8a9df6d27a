"""Pair the left and right columns, as the user declares or else by schema matching."""

from collections.abc import Mapping

from frugalink.errors import InputError
from frugalink.records.datasets import Datasets
from frugalink.records.kind_inference import FIELD_KINDS
from frugalink.records.schema_matching import ColumnPair, match_by_name, match_by_values
from frugalink.records.table import Table

MAX_FIELDS = 100


def parse_declared_kinds(
    datasets: Datasets, declared_kinds: Mapping[str, str]
) -> tuple[dict[ColumnPair, str], dict[str, str], set[str]]:
    """Return the kinds of declared column pairs, the kinds of columns not yet matched, and the ignored columns."""
    left, right = datasets.left, datasets.right
    pair_kinds, column_kinds, ignored = {}, {}, set()
    for key, kind in declared_kinds.items():
        if kind not in (valid_kinds := (*FIELD_KINDS, "auto", "ignore")):
            raise InputError(f"Unknown field kind {kind!r} for {key!r}. The kinds are {', '.join(valid_kinds)}.")
        is_column_name = key in (*left.column_names, *right.column_names)
        left_name, right_name = (key, "") if is_column_name else _split_declaration(datasets, key)
        right_name = right_name or dict(match_by_name([left_name], right.column_names)).get(left_name, left_name)
        if is_column_name and kind == "ignore":
            ignored |= {left_name, right_name}
            continue
        if is_column_name and not (left_name in left.column_names and right_name in right.column_names):
            column_kinds[left_name] = kind
            continue
        for table, name in ((left, left_name), (right, right_name)):
            if name not in table.column_names:
                raise InputError(format_missing_column(table, name))
        if datasets.is_deduplication and left_name != right_name:
            raise InputError(f"{key!r} pairs two columns, which requires two datasets.")
        if kind == "ignore":
            ignored |= {left_name, right_name}
        else:
            pair_kinds[left_name, right_name] = kind
    return pair_kinds, column_kinds, ignored


def _split_declaration(datasets: Datasets, key: str) -> ColumnPair:
    """Split `key` at the "=" that separates a left column from a right column, since a name may contain "="."""
    splits = [(key[:index], key[index + 1 :]) for index, char in enumerate(key) if char == "="] or [(key, "")]
    left_names, right_names = datasets.left.column_names, datasets.right.column_names
    return max(splits, key=lambda split: (split[0] in left_names) + (split[1] in right_names))


def match_columns(
    datasets: Datasets, left_names: list[str], right_names: list[str], allow_fallback: bool
) -> list[ColumnPair]:
    """Match columns by name, and the remainder by values. `allow_fallback` permits one pair that neither supports."""
    left_non_empty = [name for name in left_names if datasets.left.columns[name].count()]
    right_non_empty = [name for name in right_names if datasets.right.columns[name].count()]
    name_pairs = match_by_name(left_names, right_names)
    if not (left_non_empty and right_non_empty):  # The job will find no candidates, and report the cause.
        return (name_pairs or list(zip(left_names, right_names, strict=False))[:1]) if allow_fallback else []
    left_remaining = [name for name in left_non_empty if name not in {pair[0] for pair in name_pairs}]
    right_remaining = [name for name in right_non_empty if name not in {pair[1] for pair in name_pairs}]
    left_columns = datasets.left.select_columns(left_remaining[:MAX_FIELDS])
    right_columns = datasets.right.select_columns(right_remaining[:MAX_FIELDS])
    pairs = match_by_name(left_non_empty, right_non_empty) + match_by_values(left_columns, right_columns)
    if allow_fallback and not pairs and len(left_non_empty) == len(right_non_empty) == 1:
        return [(left_non_empty[0], right_non_empty[0])]
    return pairs


def check_pairs(datasets: Datasets, pairs: list[ColumnPair], declared_names: set[str]) -> None:
    """Raise InputError if one of `declared_names` is in none of `pairs`, or there are no pairs or too many."""
    if unmatched := declared_names - {*pair for pair in pairs}:
        hint = "Pair two columns with --field LEFT=RIGHT:KIND."
        raise InputError(f"The column {min(unmatched)!r} is empty or has no matching column. {hint}")
    if not pairs:
        schemas = ", and ".join(f"{table.source} has {format_column_names(table)}" for table in datasets.tables)
        hint = "" if datasets.is_deduplication else " Pair two columns with --field LEFT=RIGHT."
        raise InputError(f"There is nothing to compare: {schemas}.{hint}")
    if len(pairs) > MAX_FIELDS:
        raise InputError(
            f"{datasets.left.source} has {len(pairs):,} columns to compare, and the limit is {MAX_FIELDS}."
        )


def format_missing_column(table: Table, name: str) -> str:
    return f"{table.source} has no column {name!r}: it has {format_column_names(table)}."


def format_column_names(table: Table) -> str:
    return ", ".join(map(repr, table.column_names)) or "no columns"
