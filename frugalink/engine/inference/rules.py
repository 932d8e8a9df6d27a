"""The user's hard constraints: columns that must not conflict, columns that always link, and duplicate-free files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.equality import to_canonical_form
from frugalink.engine.project import MatchRules
from frugalink.errors import InputError
from frugalink.log_odds import Floats
from frugalink.records.concatenation import CombinedTable
from frugalink.records.datasets import Datasets
from frugalink.records.fields import Field
from frugalink.records.placeholders import remove_placeholders
from frugalink.records.schema_matching import match_by_name
from frugalink.records.table import Indices, Pairs

MAX_PAIRS_PER_VALUE = 1_000_000


@dataclass(frozen=True, eq=False)
class RuleConstraints:
    """A conflict overrides a must-link pair, and a review label overrides both."""

    # Of shape (record_count, rule_count), with -1 for a missing value. Records conflict if two codes differ.
    codes: Indices
    must_link: Pairs  # Sorted by key.

    def find_conflicts(self, pairs: Pairs) -> NDArray[np.bool_]:
        left, right = self.codes[pairs.left], self.codes[pairs.right]
        return np.any((left != right) & (left >= 0) & (right >= 0), axis=1)

    def split_groups(self, representatives: Indices) -> Indices:
        """Split each group of exact duplicates by its codes, and return the first record of each record's group."""
        groups = np.column_stack([representatives, self.codes])
        _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True, axis=0)
        return first_indices[group_indices].astype(np.int32)

    def merge_codes(self, representatives: Indices) -> Indices:
        """Return `codes`, with the highest code of each group at the index of its representative."""
        codes = self.codes.copy()
        np.maximum.at(codes, representatives, self.codes)
        return codes

    def split_conflicting_groups(self, representatives: Indices) -> Indices:
        """As `split_groups`, but keep a group whose codes differ only by missing values."""
        has_conflict = (self.codes >= 0) & (self.codes != self.merge_codes(representatives)[representatives])
        is_split = np.isin(representatives, representatives[has_conflict.any(axis=1)])
        return np.where(is_split, self.split_groups(representatives), representatives)

    def apply_rules(self, pairs: Pairs, log_odds: Floats) -> None:
        """Set the `log_odds` of the constrained `pairs`, which include `must_link`, to +inf or -inf."""
        log_odds[pairs.find_keys(self.must_link.keys)[0]] = np.inf
        log_odds[self.find_conflicts(pairs)] = -np.inf


def build_constraints(datasets: Datasets, fields: Sequence[Field], rules: MatchRules) -> RuleConstraints | None:
    """Return the constraints of `rules` and of the duplicate-free files of `datasets`, or None if there are none."""
    codes = [_encode_column(datasets, fields, name) for name in rules.must_not_conflict]
    if isinstance(table := datasets.left, CombinedTable):  # Any two records of such a file conflict.
        codes += [np.where(table.sources == name, np.arange(len(table)), -1) for name in table.duplicate_free]
    keys = [
        _pair_equal_codes(datasets, _encode_column(datasets, fields, name), name).keys for name in rules.always_link
    ]
    if not (codes or keys):
        return None
    must_link = Pairs.from_keys(np.unique(np.concatenate([np.empty(0, np.int64), *keys])))
    return RuleConstraints(np.array(codes, np.int32).reshape(len(codes), len(datasets)).T.copy(), must_link)


def _encode_column(datasets: Datasets, fields: Sequence[Field], reference: str) -> NDArray[np.int64]:
    """Return a code for each record's value in the column `reference` ("NAME" or "LEFT=RIGHT"), or -1."""
    field = next((field for field in fields if reference in (field.label, field.left, field.right)), None)
    names = [field.left, field.right] if field else reference.split("=")
    columns = []
    for name, table in zip((names[0], names[-1]), datasets.tables, strict=False):
        if not (matches := match_by_name([name], [*table.column_names, table.id_column or ""])):
            raise InputError(f"The rule for {reference!r} needs a column {name!r} in {table.source}.")
        name = matches[0][1]
        columns.append(table.select_columns([name]).to_series() if name in table.column_names else table.ids)
    values = remove_placeholders(pl.concat(columns), field.placeholders if field else frozenset())
    canonical_values = to_canonical_form(values, field.kind if field else "code").replace("", None)
    return canonical_values.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()


def _pair_equal_codes(datasets: Datasets, codes: NDArray[np.int64], reference: str) -> Pairs:
    """In deduplication, pairing each record with the first of its code is enough to connect them all."""
    records = pl.DataFrame({"code": codes}).with_row_index().cast({"index": pl.Int32}).filter(pl.col("code") >= 0)
    if datasets.is_deduplication:
        left, right = records.unique("code", keep="first"), records.filter(~pl.col("code").is_first_distinct())
    else:
        left, right = (
            records.filter(pl.col("index") < datasets.right_offset),
            records.filter(pl.col("index") >= datasets.right_offset),
        )
        counts = left["code"].value_counts().join(right["code"].value_counts(), "code").cast(pl.Int64)
        if (counts["count"] * counts["count_right"] > MAX_PAIRS_PER_VALUE).any():
            raise InputError(f"always_link: one value of {reference!r} would give over {MAX_PAIRS_PER_VALUE:,} links.")
    pairs = left.join(right, "code")
    return Pairs(pairs["index"].to_numpy(), pairs["index_right"].to_numpy())
