"""Concatenate several tables into one, to deduplicate across files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
import polars as pl

from frugalink.errors import InputError
from frugalink.records.fields import join_values
from frugalink.records.schema_matching import ColumnPair, is_serial_number, match_by_name, match_by_values
from frugalink.records.table import Table


@dataclass(frozen=True, eq=False)
class CombinedTable(Table):
    """The rows of `parts`, with their columns aligned. An id has the form "SOURCE:ID"."""

    parts: tuple[Table, ...] = ()
    source_names: tuple[str, ...] = ()
    duplicate_free: tuple[str, ...] = ()  # The sources that hold each entity at most once.
    column_maps: tuple[dict[str, list[str]], ...] = ()  # For each part, its columns behind each aligned column.

    @cached_property
    def sources(self) -> pl.Series:
        """The source name of each record."""
        part_indices = np.repeat(np.arange(len(self.parts)), [len(part) for part in self.parts])
        return pl.Series("source", self.source_names).gather(part_indices)

    @property
    def original_ids(self) -> pl.Series:
        return pl.concat([part.original_ids.to_frame("id") for part in self.parts], how="vertical_relaxed").to_series()

    @property
    def original_columns(self) -> pl.DataFrame:
        return pl.concat([part.original_columns for part in self.parts], how="diagonal")

    @property
    def aligned_original_columns(self) -> pl.DataFrame:
        """The columns of `columns`, with the text of the input."""
        frames = zip((part.original_columns for part in self.parts), self.column_maps, strict=True)
        return pl.concat([_join_columns(frame, column_map) for frame, column_map in frames], how="diagonal")


def concatenate_tables(
    tables: Sequence[Table], duplicate_free: Collection[str] = (), declared_pairs: Sequence[ColumnPair] = ()
) -> CombinedTable:
    """Align the columns of `tables` by `declared_pairs`, by name and then by values, and concatenate the rows.

    `duplicate_free` holds source names or paths.
    """
    names = _name_sources(tables)
    names_by_reference = {table.source: name for table, name in zip(tables, names, strict=True)} | dict(
        zip(names, names, strict=True)
    )
    if unknown := set(duplicate_free) - names_by_reference.keys():
        raise InputError(f"--duplicate-free {min(unknown)} is not one of the inputs: {', '.join(names)}.")
    columns, column_maps = pl.DataFrame(), list[dict[str, list[str]]]()
    for table in tables:
        # A key is compared only if another file has it too, and it does not just number the rows.
        is_shared = sum(table.id_column in other.column_names for other in tables) > 1
        is_compared = is_shared and not is_serial_number(table.ids)
        frame = table.columns if is_compared else table.columns.drop(table.id_column or "", strict=False)
        column_maps.append({name: [name] for name in frame.columns})
        for previous_names, new_names in _group_pairs(_match_columns(columns, frame, declared_pairs)):
            name = new_names[0] if len(previous_names) > 1 else previous_names[0]
            for column_map in column_maps[:-1]:
                _merge_entries(column_map, previous_names, name)
            _merge_entries(column_maps[-1], new_names, name)
        frames = (_join_columns(part.columns, mapping) for part, mapping in zip(tables, column_maps, strict=False))
        columns = pl.concat(frames, how="diagonal", rechunk=True)
    ids = pl.concat(f"{name}:" + table.ids for name, table in zip(names, tables, strict=True)).alias("id")
    notes = [f"{name}: {note}" for name, table in zip(names, tables, strict=True) for note in table.notes] + [
        f"{source}: {' + '.join(input_names)} is compared as {name}."
        for source, column_map in zip(names, column_maps, strict=True)
        for name, input_names in column_map.items()
        if input_names != [name]
    ]
    return CombinedTable(
        " + ".join(names),
        ids,
        columns,
        notes=tuple(notes),
        parts=tuple(tables),
        source_names=names,
        duplicate_free=tuple(names_by_reference[reference] for reference in duplicate_free),
        column_maps=tuple(column_maps),
    )


def list_parts(table: Table) -> tuple[Table, ...]:
    return table.parts if isinstance(table, CombinedTable) else (table,)


def _name_sources(tables: Sequence[Table]) -> tuple[str, ...]:
    """Return the file names, or the paths if two files have the same name."""
    paths = tuple(table.source for table in tables)
    for names in (tuple(PurePath(path).name for path in paths), paths):
        if len(set(names)) == len(names):
            return names
    raise InputError(f"{next(path for path in paths if paths.count(path) > 1)} is given twice.")


def _match_columns(previous: pl.DataFrame, new: pl.DataFrame, declared_pairs: Sequence[ColumnPair]) -> list[ColumnPair]:
    def drop_paired(frame: pl.DataFrame, side: int) -> pl.DataFrame:
        return frame.drop({pair[side] for pair in pairs})

    either_order = (*(pair, pair[::-1]) for pair in declared_pairs)
    pairs = [(left, right) for left, right in either_order if left in previous.columns and right in new.columns]
    pairs += match_by_name(drop_paired(previous, 0).columns, drop_paired(new, 1).columns)
    pairs += match_by_values(drop_paired(previous, 0), drop_paired(new, 1))
    return sorted(pairs, key=lambda pair: (previous.columns.index(pair[0]), new.columns.index(pair[1])))


def _group_pairs(pairs: list[ColumnPair]) -> list[tuple[list[str], list[str]]]:
    """Group the pairs that share a column, such as a full name and its parts."""
    groups: list[tuple[list[str], list[str]]] = []
    for pair in pairs:
        group = next((group for group in groups if pair[0] in group[0] or pair[1] in group[1]), None)
        if group is None:
            groups.append(group := ([], []))
        for names, name in zip(group, pair, strict=True):
            names += [name] * (name not in names)
    return groups


def _merge_entries(column_map: dict[str, list[str]], names: list[str], merged_name: str) -> None:
    if input_names := [*column_map.pop(name, []) for name in names]:
        column_map[merged_name] = input_names


def _join_columns(frame: pl.DataFrame, column_map: dict[str, list[str]]) -> pl.DataFrame:
    return pl.DataFrame(
        [join_values([frame[part] for part in parts]).alias(name) for name, parts in column_map.items()]
    )
