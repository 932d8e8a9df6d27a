"""Read ground truth and clerical review labels from pairs of record ids."""

from typing import Any

import numpy as np
import polars as pl

from frugalink.errors import InputError
from frugalink.parallel import map_parallel
from frugalink.records.datasets import Datasets
from frugalink.records.format_dispatch import read_raw_table
from frugalink.records.raw_table import RawTable
from frugalink.records.record_hashes import reattach_ids
from frugalink.records.table import Indices, Labels, Pairs, Table
lazy from frugalink.records.connected_components import find_connected_components, list_cluster_pairs

_MATCH_LABELS = ("1", "true", "yes", "y", "t", "match", "same")
_NON_MATCH_LABELS = ("0", "false", "no", "n", "f", "non-match", "nonmatch", "no match", "distinct", "different")
_UNSURE_LABELS = ("unsure", "unknown", "skip", "?")


def read_labels(source: Any, datasets: Datasets, *, check_transitivity: bool = False) -> Labels:
    """Read `left_id,right_id` as all the matches or, with a `label` column, as the only labelled pairs.

    In deduplication, `check_transitivity` rejects a non-match whose records are connected by a chain of matches.
    Training tolerates such labels, but must-link and cannot-link constraints do not.
    """
    if isinstance(source, Labels):
        return source
    return build_labels(read_label_table(source), datasets, check_transitivity=check_transitivity)


def read_label_table(source: Any) -> RawTable:
    return read_raw_table(source, "the matches", ("left_id", "right_id", "label"))


def build_labels(raw_table: RawTable, datasets: Datasets, *, check_transitivity: bool = False) -> Labels:
    """Validate `raw_table` and convert it to labels, as described in `read_labels`."""
    is_labelled, is_match, is_complete = parse_labels(raw_table)
    pairs = find_pairs(raw_table, datasets)
    is_self_pair = pl.Series(pairs.left == pairs.right) & is_labelled
    message = "the record {} is labelled as a non-match with itself."
    raw_table.check_rows(is_self_pair & ~is_match, message, get_pair_ids(raw_table)[0])
    keys, labelled_mask, match_mask = pairs.keys, (is_labelled & ~is_self_pair).to_numpy(), is_match.to_numpy()
    match_keys, non_match_mask = keys[labelled_mask & match_mask], labelled_mask & ~match_mask
    message = "the pair is labelled as a non-match, but another row labels it as a match."
    raw_table.check_rows(pl.Series(non_match_mask) & pl.Series(keys).is_in(pl.Series(match_keys).implode()), message)
    if datasets.is_deduplication and (is_complete or check_transitivity):
        components = find_connected_components(len(datasets), Pairs.from_keys(match_keys))
        message = "the pair is labelled as a non-match, but a chain of matches in other rows connects it."
        raw_table.check_rows(pl.Series(non_match_mask & (components[pairs.left] == components[pairs.right])), message)
        if is_complete:  # Take the transitive closure.
            implied_pairs = list_cluster_pairs(components, raw_table.source)
            return Labels(implied_pairs, np.ones(len(implied_pairs), bool), is_complete)
    labelled_keys = np.unique(keys[labelled_mask])
    return Labels(Pairs.from_keys(labelled_keys), np.isin(labelled_keys, match_keys), is_complete)


def find_pairs(raw_table: RawTable, datasets: Datasets) -> Pairs:
    """Return the pair of each row, with `left <= right`. The pair of an empty row is arbitrary."""
    left_ids, right_ids = resolve_pair_ids(raw_table, datasets)
    sides = (left_ids, datasets.left), (right_ids, datasets.right)
    left, right = map_parallel(lambda side: find_row_indices(raw_table, *side), sides)
    return Pairs.from_unordered(left, right + np.int32(datasets.right_offset))


def resolve_pair_ids(raw_table: RawTable, datasets: Datasets) -> tuple[pl.Series, pl.Series]:
    """Return the current ids of each row's records. Row numbers that come with content hashes follow their rows."""

    def resolve_side(side: str, ids: pl.Series, table: Table) -> pl.Series:
        hashes = raw_table.find_column(f"{side}_hash")
        if hashes is not None and table.has_generated_ids:
            return reattach_ids(table, ids, hashes, raw_table.source)
        return table.resolve_ids(ids, raw_table.source)

    left_ids, right_ids = get_pair_ids(raw_table)
    if datasets.is_deduplication and raw_table.find_column("left_hash") is None:  # Both columns use one kind of id.
        ids = datasets.left.resolve_ids(pl.concat([left_ids, right_ids]), raw_table.source)
        return ids[: len(left_ids)], ids[len(left_ids) :].alias(right_ids.name)
    return resolve_side("left", left_ids, datasets.left), resolve_side("right", right_ids, datasets.right)


def get_pair_ids(raw_table: RawTable) -> tuple[pl.Series, pl.Series]:
    """Return the columns `left_id` and `right_id`, which every non-empty row must fill."""
    left_ids, right_ids = raw_table.find_column("left_id"), raw_table.find_column("right_id")
    if not raw_table.cells.width:
        raise InputError(f"{raw_table.source} is empty.")
    if left_ids is None or right_ids is None:
        raise InputError(
            f"{raw_table.source} has no column {'left_id' if left_ids is None else 'right_id'!r}. "
            f"It requires left_id and right_id, and has {', '.join(raw_table.cells.columns[:20])}."
        )
    for ids in (left_ids, right_ids):
        raw_table.check_rows(ids.is_null() & raw_table.non_empty_mask, f"{ids.name!r} is missing.")
    return left_ids, right_ids


def parse_labels(raw_table: RawTable) -> tuple[pl.Series, pl.Series, bool]:
    """Return a mask of the labelled rows, a mask of the matches, and whether the table lists all matches."""
    labels, decisive_labels = raw_table.find_column("label", "is_match", "match"), _MATCH_LABELS + _NON_MATCH_LABELS
    if labels is None:
        for column in raw_table.cells:  # Ignoring a misnamed label column would turn its non-matches into matches.
            values = column.drop_nulls().str.to_lowercase()
            is_id = column.name.lower().endswith("id")
            if not is_id and values.is_in(_NON_MATCH_LABELS).any() and values.is_in(decisive_labels).all():
                message = f"the column {column.name!r} looks like labels. Rename it to 'label', or remove it."
                raise InputError(f"{raw_table.source}: {message}")
        return raw_table.non_empty_mask, raw_table.non_empty_mask, True
    values = labels.str.normalize("NFKC").str.to_lowercase()
    values = values.str.replace(r"^([01])(?:[.,]0*)?(?:e\+?0+)?$", "$1").fill_null("?")
    is_invalid = ~values.is_in(decisive_labels + _UNSURE_LABELS)
    raw_table.check_rows(is_invalid, "the label {} is not 1 (match) or 0 (no match).", labels)
    return ~values.is_in(_UNSURE_LABELS), values.is_in(_MATCH_LABELS), False


def find_row_indices(raw_table: RawTable, ids: pl.Series, table: Table) -> Indices:
    """Return the row in `table` of each of `ids`, a column of `raw_table`. A null id gives row 0."""
    rows = ids.replace_strict(table.ids, np.arange(len(table)), default=None, return_dtype=pl.Int32)
    hint = f" Its ids look like {table.ids[0]!r}." if len(table) else ""
    message = f"the id {{}} in {ids.name!r} is not in {table.source}.{hint}"
    raw_table.check_rows(rows.is_null() & ids.is_not_null(), message, ids)
    return rows.fill_null(0).to_numpy()
