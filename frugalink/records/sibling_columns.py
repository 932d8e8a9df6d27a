"""Group the columns that form one field: the parts of a composite value, or siblings such as email and email2."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from frugalink.records.column_hints import get_hints, normalize_column_name
from frugalink.records.datasets import Datasets
from frugalink.records.kind_inference import ALTERNATIVE_KINDS, FieldKind, infer_kind
from frugalink.records.schema_matching import ColumnPair, rank_column, sort_parts

MAX_SIBLING_COUNT = 5  # Each value is compared with each, which takes quadratic time.
# A column with a much lower fraction of distinct values is another property, such as a sales agent's email address.
MIN_RELATIVE_DISTINCTNESS = 0.5


@dataclass(frozen=True)
class ColumnGroup:
    """The names of the left and the right columns of one field."""

    left: Sequence[str]
    right: Sequence[str]
    kind: FieldKind = "text"

    @property
    def hints(self) -> frozenset[str]:
        return frozenset({*get_hints(name) for name in (*self.left, *self.right)})


def group_parts(datasets: Datasets, pairs: Sequence[ColumnPair]) -> list[ColumnGroup]:
    """Return a group for each of `pairs`, but only one for all pairs that share a composite column."""
    groups: list[tuple[list[str], list[str]]] = []
    for left, right in pairs:
        if group := next((group for group in groups if group[0] == [left]), None):
            group[1].append(right)
        elif group := next((group for group in groups if group[1] == [right]), None):
            group[0].append(left)
        else:
            groups.append(([left], [right]))
    frames = ((datasets.left.select_columns(left), datasets.right.select_columns(right)) for left, right in groups)
    return [ColumnGroup(sort_parts(a, b.to_series()), sort_parts(b, a.to_series())) for a, b in frames]


def group_siblings(
    datasets: Datasets, groups: Sequence[ColumnGroup], left_names: Sequence[str], right_names: Sequence[str]
) -> list[ColumnGroup]:
    """Merge the `groups` that are siblings, and extend them by their unmatched siblings among the named columns.

    Email addresses are siblings, and so are phone numbers other than fax numbers. Codes are siblings only if their
    column names differ in a final number.
    """
    left, right = datasets.left.columns, datasets.right.columns
    unmatched_left = [left[name] for name in left_names if not any(name in group.left for group in groups)]
    unmatched_right = [right[name] for name in right_names if not any(name in group.right for group in groups)]
    remaining, merged = sorted(groups, key=lambda group: rank_column(left[group.left[0]])), []
    while remaining:
        group = remaining.pop(0)
        if (kind := group.kind) in ALTERNATIVE_KINDS:
            first_left, first_right = left[group.left[0]], right[group.right[0]]
            siblings = [
                other
                for other in remaining
                if other.kind == kind and _is_sibling(first_left, left[other.left[0]], kind)
            ]
            members = [group, *siblings[: MAX_SIBLING_COUNT - 1]]
            remaining = [other for other in remaining if other not in members]
            left_columns = [*member.left for member in members] + _list_siblings(first_left, unmatched_left, kind)
            right_columns = [*member.right for member in members] + _list_siblings(first_right, unmatched_right, kind)
            group = ColumnGroup(left_columns[:MAX_SIBLING_COUNT], right_columns[:MAX_SIBLING_COUNT], kind)
        merged.append(group)
    return merged


def _list_siblings(first: pl.Series, columns: Sequence[pl.Series], kind: FieldKind) -> list[str]:
    return [
        column.name
        for column in sorted(columns, key=rank_column)
        if _is_sibling(first, column, kind) and infer_kind(get_hints(column.name), column) == kind
    ]


def _is_sibling(first: pl.Series, second: pl.Series, kind: FieldKind) -> bool:
    stems = {normalize_column_name(column.name).rstrip("0123456789") for column in (first, second)}
    is_fax = {"fax" in get_hints(column.name) for column in (first, second)}
    if (kind == "code" and len(stems) > 1) or len(is_fax) > 1 or not (first.count() and second.count()):
        return False
    low, high = sorted(column.drop_nulls().n_unique() / column.count() for column in (first, second))
    # Numbered columns may hold unrelated codes, so codes must also have a similar length.
    short, long = sorted(column.drop_nulls().str.len_chars().to_numpy().mean() for column in (first, second))
    return low >= MIN_RELATIVE_DISTINCTNESS * high and (kind != "code" or short >= max(0.9 * long, 6))
