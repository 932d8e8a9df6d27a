"""Fields: the left and right columns to compare, and their kinds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from frugalink.errors import InputError
from frugalink.parallel import map_parallel
from frugalink.records.column_pairing import check_pairs, format_missing_column, match_columns, parse_declared_kinds
from frugalink.records.column_screening import Column, screen_columns
from frugalink.records.datasets import SIDES, Datasets, Side
from frugalink.records.hash_sorting import argsort_hashes
from frugalink.records.kind_inference import (
    ALTERNATIVE_KINDS,
    FIELD_KINDS,
    NAME_KINDS,
    SAMPLE_SIZE,
    FieldKind,
    NameRole,
    infer_kind,
    infer_name_role,
)
from frugalink.records.placeholders import find_placeholders, remove_placeholders
from frugalink.records.schema_matching import match_by_name
from frugalink.records.sibling_columns import ColumnGroup, group_parts, group_siblings
from frugalink.records.table import Table

ATTRIBUTE_VERSION = 2
MAX_LISTED_PLACEHOLDERS = 5
MAX_PLACEHOLDER_SAMPLE_SIZE = 1_000_000


@dataclass(frozen=True)
class Field:
    """One property of the records: its columns, and how their values are read and compared.

    Attributes:
        left: The name of the left column.
        right: The name of the right column.
        kind: Selects the comparators.
        role: The part of a person's name that the field holds.
        extra_left: Further left columns. They hold alternative values if `kind` is one of ALTERNATIVE_KINDS, such as
            a second email address, and otherwise the later parts of the value, such as a family name.
        extra_right: Further right columns.
        synonyms: The canonical form of each term.
        placeholders: The values that count as missing in the current datasets. A model does not store them.
        version: Version 1, that of older models, compares raw values and has no conflict attributes.
        label: Names the field in attribute names. The default is "left=right", or "left" if the two are equal.
    """

    left: str
    right: str
    kind: FieldKind
    role: NameRole | None = None
    extra_left: tuple[str, ...] = ()
    extra_right: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = frozendict()
    placeholders: frozenset[str] = frozenset()
    version: int = ATTRIBUTE_VERSION
    label: str = ""

    def __post_init__(self) -> None:
        if not self.label:
            object.__setattr__(self, "label", self.left if self.left == self.right else f"{self.left}={self.right}")

    @property
    def has_alternatives(self) -> bool:
        return self.kind in ALTERNATIVE_KINDS and bool(self.extra_left or self.extra_right)

    def get_columns(self, side: Side) -> tuple[str, ...]:
        """Return the names of all columns of the field on this `side`."""
        return (self.left, *self.extra_left) if side == "left" else (self.right, *self.extra_right)


@dataclass(frozen=True)
class Schema:
    """The fields to compare, in the order of the left columns, and the reason for each column that was left out."""

    fields: tuple[Field, ...]
    excluded: dict[str, str]  # By field label.

    @property
    def notes(self) -> list[str]:
        """The lines that explain the fields in a summary."""
        reasons = ", ".join(f"{label} ({reason})" for label, reason in self.excluded.items())
        exclusion_note = f"Left out because they carry no identity: {reasons}. To compare one, use --field NAME:auto."
        return [exclusion_note] * bool(reasons) + describe_fields(self.fields)


def describe_fields(fields: Sequence[Field]) -> list[str]:
    """Return a line for each field with several columns on one side, and a line about placeholders."""
    notes = []
    for field in fields:
        if field.extra_left or field.extra_right:
            separator = " or " if field.has_alternatives else " + "
            left, right = (separator.join(field.get_columns(side)) for side in SIDES)
            notes.append(f"The field {field.label} compares {left} with {right}.")
    if marked := [field for field in fields if field.placeholders]:
        values = sorted({*field.placeholders for field in marked})[:MAX_LISTED_PLACEHOLDERS]
        labels = ", ".join(field.label for field in marked)
        notes.append(f"Placeholders in {labels}, counted as missing: {', '.join(map(repr, values))}.")
    return notes


def infer_fields(datasets: Datasets, declared_kinds: Mapping[str, str] | None = None) -> tuple[Field, ...]:
    """Return the fields of `infer_schema`."""
    return infer_schema(datasets, declared_kinds).fields


def infer_schema(
    datasets: Datasets, declared_kinds: Mapping[str, str] | None = None, synonyms: Mapping[str, str] | None = None
) -> Schema:
    """Decide which columns of `datasets` to compare, and how.

    Args:
        datasets: The records.
        declared_kinds: Maps "column" or "left_column=right_column" to a field kind, "auto" or "ignore". A declared
            column is compared even if it seems to carry no identity.
        synonyms: The canonical form of each term.

    Returns:
        The fields, and the columns that carry no identity.

    Raises:
        InputError: A declaration is invalid, or there are no fields or more than MAX_FIELDS.
    """
    declared_pairs, column_kinds, ignored = parse_declared_kinds(datasets, declared_kinds or {})
    left_names, right_names = (
        [name for name in table.column_names if name not in ignored | {pair[index] for pair in declared_pairs}]
        for index, table in enumerate((datasets.left, datasets.right))
    )
    pairs = match_columns(datasets, left_names, right_names, allow_fallback=not declared_pairs)
    kinds = {pair: column_kinds.get(pair[0]) or column_kinds.get(pair[1]) for pair in pairs} | declared_pairs
    check_pairs(datasets, list(kinds), set(column_kinds))

    distinct = Datasets(tuple(map(_drop_repeated_rows, datasets.tables)))  # type: ignore[arg-type]
    groups = [
        _assign_kind(distinct, ColumnGroup([left], [right]), kind) for (left, right), kind in declared_pairs.items()
    ]
    inferred = map_parallel(
        lambda group: _assign_kind(distinct, group, kinds[group.left[0], group.right[0]]), group_parts(distinct, pairs)
    )
    fields = [
        _create_field(distinct, group) for group in groups + group_siblings(distinct, inferred, left_names, right_names)
    ]
    left_order, right_order = datasets.left.column_names, datasets.right.column_names
    fields.sort(key=lambda field: (left_order.index(field.left), right_order.index(field.right)))

    declared_names = {*pair for pair in declared_pairs} | column_kinds.keys()
    columns = {field: _read_column(distinct, field, declared_names) for field in mark_placeholders(fields, datasets)}
    reasons = screen_columns(list(columns.values()), distinct.right_offset) if all(map(len, datasets.tables)) else {}
    fields = [replace(field, synonyms=frozendict(synonyms or {})) for field in columns if columns[field] not in reasons]
    if len(fields) == 1 and fields[0].kind == "category" and "category" not in kinds.values():
        fields = [replace(fields[0], kind="name")]  # The only field names the records, however often it repeats.
    return Schema(
        tuple(fields), {field.label: reasons[column] for field, column in columns.items() if column in reasons}
    )


def _drop_repeated_rows(table: Table) -> Table:
    """Keep two of each group of identical rows: they show a duplicate, and more would distort the statistics."""
    hashes = table.columns.hash_rows().to_numpy()
    order = argsort_hashes(hashes)
    hashes = hashes[order]
    if not len(extra_rows := order[1:-1][hashes[:-2] == hashes[2:]]):
        return table
    is_kept = pl.repeat(True, len(table), eager=True).scatter(extra_rows, False)
    return Table(table.source, table.ids.filter(is_kept), table.columns.filter(is_kept), id_column=table.id_column)


def _assign_kind(datasets: Datasets, group: ColumnGroup, declared_kind: str | None) -> ColumnGroup:
    if declared_kind in FIELD_KINDS:
        return replace(group, kind=declared_kind)
    values = _read_values(datasets, group)
    return replace(group, kind=infer_kind(group.hints, values)) if values.count() else group


def _create_field(datasets: Datasets, group: ColumnGroup) -> Field:
    role = infer_name_role(group.hints, _read_values(datasets, group)) if group.kind == "person" else None
    return Field(group.left[0], group.right[0], group.kind, role, tuple(group.left[1:]), tuple(group.right[1:]))


def _read_values(datasets: Datasets, group: ColumnGroup, placeholders: Collection[str] = ()) -> pl.Series:
    """Return one value for each record: its parts joined, or its first alternative."""
    sides = []
    for names, table in zip((group.left, group.right), datasets.tables, strict=False):
        columns = [remove_placeholders(column, placeholders) for column in table.select_columns(names)]
        is_alternative = group.kind in ALTERNATIVE_KINDS
        sides.append(pl.select(pl.coalesce(columns)).to_series() if is_alternative else join_values(columns))
    return pl.concat(sides)


def _read_column(datasets: Datasets, field: Field, declared_names: set[str]) -> Column:
    group = ColumnGroup(field.get_columns("left"), field.get_columns("right"), field.kind)
    is_key = field.left == datasets.left.id_column or field.right == datasets.right.id_column
    is_declared = bool(declared_names & {field.left, field.right})
    return Column(_read_values(datasets, group, field.placeholders), field.kind, group.hints, is_key, is_declared)


def sort_fields(fields: Sequence[Field]) -> list[Field]:
    """Return `fields` in the order of their attributes, which since version 2 is independent of the column order."""
    return sorted(fields, key=lambda field: field.label.casefold() if field.version > 1 else "")


def join_values(columns: Sequence[pl.Series], separator: str = " ") -> pl.Series:
    """Join the values of each record. The result is null if all of them are."""
    if len(columns) == 1:
        return columns[0]
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
    return frame.select(pl.concat_str(pl.all(), separator=separator, ignore_nulls=True).replace("", None)).to_series()


def bind_fields(fields: Sequence[Field], datasets: Datasets) -> tuple[Field, ...]:
    """Return a model's `fields` with the column names and the placeholders of `datasets`.

    Raises:
        InputError: A column is absent, even in another letter case or with other punctuation.
    """
    return mark_placeholders(check_fields(fields, datasets), datasets)


def check_fields(fields: Sequence[Field], datasets: Datasets) -> list[Field]:
    """Return `fields` with the column names of `datasets`, or raise InputError as `bind_fields` does."""

    def resolve_names(table: Table, names: Sequence[str]) -> tuple[str, ...]:
        actual_names = dict(match_by_name(list(names), table.column_names))
        if missing_names := [name for name in names if name not in actual_names]:
            problem = format_missing_column(table, missing_names[0])
            raise InputError(f"The model compares the column {missing_names[0]!r}, but {problem}")
        return tuple(actual_names[name] for name in names)

    def resolve_field(field: Field) -> Field:
        left = resolve_names(datasets.left, field.get_columns("left"))
        right = resolve_names(datasets.right, field.get_columns("right"))
        return replace(field, left=left[0], right=right[0], extra_left=left[1:], extra_right=right[1:])

    return [resolve_field(field) for field in fields]


def mark_placeholders(fields: Sequence[Field], datasets: Datasets) -> tuple[Field, ...]:
    """Return `fields` with the placeholders that `datasets` have in them."""
    if fields[0].version == 1:
        return tuple(fields)
    step = len(datasets) // MAX_PLACEHOLDER_SAMPLE_SIZE + 1

    def read_slots(field: Field) -> list[pl.Series]:
        """Return the first columns of both sides as one, then the second columns, and so on."""
        sides = [
            table.select_columns(field.get_columns(side)).gather_every(step) for side, table in datasets.iter_tables()
        ]
        renamed = [frame.rename({name: str(index) for index, name in enumerate(frame.columns)}) for frame in sides]
        return pl.concat(renamed, how="diagonal").get_columns()

    slots = dict(zip(fields, map_parallel(read_slots, fields), strict=True))
    name_fields = [field for field in fields if field.kind in NAME_KINDS]

    def mark_field(field: Field) -> Field:
        name_columns = [slots[other][0] for other in name_fields if other != field]
        return replace(
            field, placeholders=frozenset({*find_placeholders(slot, field.kind, name_columns) for slot in slots[field]})
        )

    return tuple(map_parallel(mark_field, fields))


def get_record_names(datasets: Datasets, fields: Sequence[Field]) -> list[str]:
    """Return the name to display and to search for, by record index. A record without a name gets ""."""
    return [*_build_names(table, get_name_fields(fields), side) for side, table in datasets.iter_tables()]


def get_name_fields(fields: Sequence[Field]) -> list[Field]:
    """Return the fields whose values form the name of a record."""
    for field in fields:
        if field.kind == "person":
            return [person_field for person_field in fields if person_field.kind == "person"]
        if field.kind in ("name", "organisation", "text"):
            return [field]
    return [fields[0]]


def _build_names(table: Table, name_fields: Sequence[Field], side: Side) -> list[str]:
    columns = table.select_columns(list(dict.fromkeys(*field.get_columns(side) for field in name_fields)))
    parts = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
    # Prefer a full-name column: concatenating it with its parts would repeat every word.
    first_part, *other_parts = sorted(parts, key=lambda part: not _is_full_name(part, parts))
    full_name = pl.col(first_part.name) if _is_full_name(first_part, parts) else pl.lit(None)
    joined = pl.concat_str([part.name for part in (first_part, *other_parts)], separator=" ", ignore_nulls=True)
    return parts.select(pl.coalesce(full_name, joined).fill_null("").str.strip_chars()).to_series().to_list()


def _is_full_name(column: pl.Series, parts: pl.DataFrame) -> bool:
    """Return whether most values of `column` contain the value of another column of `parts`."""
    sample = column.head(SAMPLE_SIZE)
    return any(
        sample.str.contains(part.head(SAMPLE_SIZE), literal=True).sum() > 0.7 * sample.count()  # type: ignore[arg-type]
        for part in parts
        if part.name != column.name
    )
