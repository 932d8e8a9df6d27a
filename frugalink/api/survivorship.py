"""Merge the records of each cluster into one, by a survivorship rule for each column."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from frugalink.api.output_tables import avoid_collisions
from frugalink.attributes.dates import parse_dates
from frugalink.errors import InputError
from frugalink.parallel import map_parallel
from frugalink.records.concatenation import CombinedTable
from frugalink.records.table import Indices, Table

DEFAULT_RULE, ALL_COLUMNS = "most-frequent", "*"
RULE_SYNTAX = "most-frequent, longest, first, newest:COLUMN or source:NAME,NAME"


def check_survivorship(table: Table, rules: Mapping[str, str]) -> None:
    """Raise `InputError` if `rules` name a column, a rule or a source that does not exist."""
    for column_name, rule in rules.items():
        kind, _, argument = rule.partition(":")
        for name in [column_name] * (column_name != ALL_COLUMNS) + [argument] * (kind == "newest"):
            if name not in table.column_names:
                columns = ", ".join(table.column_names)
                raise InputError(f"The survivorship rule for {column_name!r} names no column {name!r}, only {columns}.")
        if kind == "source":
            source_names = table.source_names if isinstance(table, CombinedTable) else ()
            if unknown := set(argument.split(",")) - set(source_names):
                raise InputError(f"{rule}: {min(unknown)!r} is not one of the files: {', '.join(source_names)}.")
        elif kind != "newest" and rule not in ("most-frequent", "longest", "first"):
            raise InputError(f"There is no survivorship rule {rule!r}. Choose from {RULE_SYNTAX}.")


def merge_records(table: Table, labels: Indices, cluster_ids: pl.Series, rules: Mapping[str, str]) -> pl.DataFrame:
    """Return one row for each cluster: its surviving values, and in `COLUMN_from` the record id of each.

    Args:
        table: The records.
        labels: For each record, the index of the first record of its cluster.
        cluster_ids: For each record, the id of its cluster.
        rules: The rule for each column name, or for "*". A missing value never survives beside another value.
    """
    check_survivorship(table, rules)
    texts = table.aligned_original_columns if isinstance(table, CombinedTable) else table.original_columns
    sizes = np.bincount(labels, minlength=len(labels))
    first_indices, member_indices = np.flatnonzero(sizes), np.flatnonzero(sizes[labels] > 1)
    member_labels = labels[member_indices]

    def select_survivors(name: str) -> tuple[pl.Series, pl.Series]:
        rule = rules.get(name, rules.get(ALL_COLUMNS, DEFAULT_RULE))
        values = table.columns[name].gather(member_indices)
        priorities = [
            values.is_not_null().to_numpy(),
            *_compute_priorities(table, rule, values, member_indices, labels),
        ]
        is_leading = np.ones(len(member_indices), bool)
        for priority in (*priorities, -member_indices):
            best = np.full(len(labels), np.iinfo(np.int64).min)
            np.maximum.at(best, member_labels[is_leading], priority[is_leading].astype(np.int64))
            is_leading &= priority == best[member_labels]
        survivors = np.arange(len(labels))
        survivors[member_labels[is_leading]] = member_indices[is_leading]
        survivors = survivors[first_indices]
        text = texts[name].gather(survivors)
        return text, table.ids.gather(survivors).set(text.is_null(), None)

    names = [name for name in table.column_names if name != table.id_column]
    selections = map_parallel(select_survivors, names)
    leading = [cluster_ids.gather(first_indices).alias("cluster"), pl.Series("cluster_size", sizes[first_indices])]
    origins = [ids.alias(f"{name}_from") for name, (_, ids) in zip(names, selections, strict=True)]
    values = avoid_collisions(pl.DataFrame([text for text, _ in selections]), [c.name for c in (*leading, *origins)])
    return pl.DataFrame([*leading, *values, *origins])


def _compute_priorities(
    table: Table, rule: str, values: pl.Series, indices: np.ndarray, labels: Indices
) -> list[np.ndarray]:
    """Return integer sort keys for the `values` of the records at `indices`. The highest wins, key by key."""
    kind, _, argument = rule.partition(":")
    lengths = values.str.len_chars().fill_null(0).to_numpy()
    if kind == "most-frequent":
        keys = pl.DataFrame({"key": values.hash().to_numpy() + labels[indices].astype(np.uint64)})
        return [keys.select(pl.len().over("key")).to_series().to_numpy(), lengths]
    if kind == "newest":
        return [_rank_dates(table.columns[argument]).gather(indices).to_numpy()]
    if kind == "source" and isinstance(table, CombinedTable):
        preferred = argument.split(",")
        ranks = dict(zip(preferred, range(len(preferred), 0, -1), strict=True))
        return [table.sources.gather(indices).replace_strict(ranks, default=0).to_numpy()]
    return [lengths] if kind == "longest" else []


def _rank_dates(texts: pl.Series) -> pl.Series:
    """Rank dates and times chronologically, with missing ones lowest."""
    dates = parse_dates(texts)
    is_ambiguous = (dates["first"] != dates["second"]).fill_null(False)
    leading = texts.str.extract_groups(r"^(\d\d?)\D(\d\d?)\D\d").struct.unnest().cast(pl.Int32)
    is_day_first, is_month_first = ((column > 12).any() for column in leading)
    if texts.count() and not dates["first"].count():
        raise InputError(f"newest:{texts.name} needs dates, and {texts.drop_nulls()[0]!r} is not one.")
    if is_ambiguous.any() and is_day_first == is_month_first:
        example = texts.filter(is_ambiguous)[0]
        raise InputError(f"newest:{texts.name}: the day of {example!r} is ambiguous. Write the dates as 2024-12-31.")
    time = texts.str.extract_groups(r"(?i)(\d\d?):(\d\d(?::\d\d)?)\S*\s*([ap])?").struct.unnest()
    hour, period = time["1"].cast(pl.Int32), time["3"].str.to_lowercase()
    hour = (hour % 12 + 12 * (period == "p").cast(pl.Int32)).fill_null(hour)
    keys = pl.DataFrame({"date": dates["second" if is_month_first else "first"], "hour": hour, "rest": time["2"]})
    return keys.to_struct().rank("dense")
