"""The clusters of a previous run: read them, attach them to today's records, and report what changed."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from frugalink.engine.config import DataSource
from frugalink.engine.decision.cluster_ids import PreviousClusters
from frugalink.engine.job import JobState
from frugalink.errors import InputError
from frugalink.records.concatenation import CombinedTable, list_parts
from frugalink.records.format_dispatch import read_raw_table
from frugalink.records.raw_table import RawTable
from frugalink.records.table import Table

CHANGES = ("unchanged", "changed", "new", "merged", "split", "retired")
MAX_UNSUPPORTED_FRACTION = 0.05


def read_clusters(source: DataSource) -> PreviousClusters:
    """Return the cluster id of each record id, from a table with the columns id and cluster."""
    return PreviousClusters(*read_raw_table(source, "the earlier clusters").cells.select("id", "cluster").drop_nulls())


def attach_clusters(source: DataSource, state: JobState) -> dict[str, str]:
    """Return the previous cluster id of each record id, including those of records that have since been removed.

    `source` holds clusters or annotated records. Annotated records without a key are matched by content.
    """
    previous, table = read_raw_table(source, "the earlier clusters", ("id", "cluster")), state.datasets.left
    clusters, sources = previous.find_column("cluster"), previous.find_column("source")
    parts = list_parts(table)
    ids = previous.find_column("id")
    if ids is None and all(part.id_column in previous.cells.columns for part in parts):
        ids = previous.cells.select(pl.coalesce(str(part.id_column) for part in parts)).to_series()
    has_content = clusters is not None and any(name in previous.cells.columns for name in table.column_names)
    if clusters is None or (ids is None and not has_content):
        raise InputError(f"{previous.source} needs the columns id and cluster.")
    uses_row_numbers = any(part.has_generated_ids for part in parts)
    if ids is None or (uses_row_numbers and has_content):
        return _to_mapping(_match_by_content(previous, table), clusters)
    if isinstance(table, CombinedTable):
        if sources is None:
            raise InputError(f"{previous.source} needs the column source, because this job has several files.")
        ids = sources + ":" + ids
    elif table.is_id_inferred and ids[:1].to_list() == ["1"]:  # Version 0.1 wrote row numbers for this table.
        are_keys = ids.is_in(table.ids.implode()).sum() > len(ids) / 2
        if not (are_keys and _is_consistent(_to_mapping(ids, clusters), state)):
            ids, uses_row_numbers = ids.replace(table.row_numbers.cast(pl.String), table.ids), True
    mapping = _to_mapping(ids, clusters)
    if uses_row_numbers and not _is_consistent(mapping, state):
        raise InputError(
            f"{previous.source} names records by row number, and the rows of {table.source} no longer fit its "
            "clusters, so rows were sorted, inserted or removed. Pass the earlier run's --annotated file as --earlier: "
            "it is matched by content."
        )
    return mapping


def build_crosswalk(ids: pl.Series, clusters: pl.Series, previous_clusters: Mapping[str, str]) -> pl.DataFrame:
    """Return previous_cluster, cluster, change and record_count, for each previous and current cluster that overlap."""
    changes, unchanged_ids = _compare_clusters(ids, clusters, previous_clusters)
    old, new = pl.col("previous_cluster"), pl.col("cluster")
    unchanged = unchanged_ids.value_counts(name="record_count")
    unchanged = unchanged.select(old, old.alias("cluster"), pl.lit("unchanged").alias("change"), "record_count")
    return pl.concat([unchanged, changes]).sort(old, new, nulls_last=True)


def describe_changes(ids: pl.Series, clusters: pl.Series, previous_clusters: Mapping[str, str]) -> str:
    """Count the clusters of each change: previous clusters for "split" and "retired", else current ones."""
    changes, unchanged_ids = _compare_clusters(ids, clusters, previous_clusters)
    counts = {
        change: changes.filter(change=change)[0:, 0 if change in ("split", "retired") else 1].n_unique()
        for change in CHANGES
    }
    counts["unchanged"] += unchanged_ids.hash().n_unique()
    return f"Clusters since the earlier run: {', '.join(f'{count:,} {change}' for change, count in counts.items())}."


def _compare_clusters(
    ids: pl.Series, clusters: pl.Series, previous_clusters: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the crosswalk of the clusters whose records or id changed, and the cluster of each other record."""
    previous = PreviousClusters.from_mapping(previous_clusters)
    records = pl.DataFrame({"id": ids, "cluster": clusters})
    if previous.is_prefix_of(ids):
        records = records.with_columns(previous.align_clusters(ids))
    else:
        records = pl.DataFrame([previous.ids, previous.clusters]).join(records, "id", how="full")
    old, new = pl.col("previous_cluster"), pl.col("cluster")
    # Most clusters keep their records and their id, and need none of the window expressions below.
    moved = records.filter(old.ne_missing(new))
    is_changed = old.is_null() | old.is_in(pl.concat([moved["previous_cluster"], moved["cluster"]]).implode())
    changed_mask = records.select(is_changed).to_series()
    is_overlap = old.is_not_null() & new.is_not_null()
    rows = records.filter(changed_mask).group_by(old, new).len("record_count")
    rows = rows.with_columns(
        successor_count=is_overlap.sum().over(old),
        predecessor_count=is_overlap.sum().over(new),
        is_unchanged=(pl.len().over(old) == 1) & (pl.len().over(new) == 1),
    )
    change = (
        pl.when(old.is_null()).then(pl.when(pl.col("predecessor_count") == 0).then(pl.lit("new")))
        .when(new.is_null()).then(pl.when(pl.col("successor_count") == 0).then(pl.lit("retired")))
        .when(pl.col("successor_count") > 1).then(pl.lit("split"))
        .when(pl.col("predecessor_count") > 1).then(pl.lit("merged"))
        .when("is_unchanged").then(pl.lit("unchanged"))
        .otherwise(pl.lit("changed"))
    )  # fmt: skip
    crosswalk = rows.select(old, new, change.alias("change"), "record_count").drop_nulls("change")
    return crosswalk, records["previous_cluster"].filter(~changed_mask)


def _match_by_content(previous: RawTable, table: Table) -> pl.Series:
    """Return the current id of each previous row. A removed or edited record gets an id that no record has."""
    current = table.original_columns.select(pl.all().str.strip_chars().replace("", None))
    renamed = {f"{name} (input)": name for name in current.columns if f"{name} (input)" in previous.cells.columns}
    previous_rows = previous.cells.drop(renamed.values(), strict=False).rename(renamed)
    names = [name for name in current.columns if name in previous_rows.columns]

    def build_keys(frame: pl.DataFrame) -> pl.DataFrame:
        keys = pl.DataFrame({"content": pl.DataFrame([frame[name] for name in names]).hash_rows()})
        return keys.with_columns(occurrence=pl.int_range(pl.len()).over("content"))

    ids = build_keys(previous_rows).join(
        build_keys(current).with_columns(id=table.ids), ["content", "occurrence"], how="left", maintain_order="left"
    )
    return ids.select(pl.coalesce("id", pl.format("\0{}", pl.int_range(pl.len())))).to_series()


def _is_consistent(previous_clusters: Mapping[str, str], state: JobState) -> bool:
    """Return whether nearly every record of a previous cluster still resembles another record of that cluster."""
    table, pairs = state.datasets.left, state.scores.pairs
    clusters = table.ids.replace_strict(previous_clusters, default=None, return_dtype=pl.String)
    labels, is_supported = clusters.rank("dense").fill_null(0).to_numpy(), np.zeros(len(table), bool)
    supporting_pairs = pairs[(labels[pairs.left] == labels[pairs.right]) & (state.scores.probability > 0.01)]
    is_supported[supporting_pairs.left] = is_supported[supporting_pairs.right] = True
    is_clustered = (labels > 0) & (np.bincount(labels)[labels] > 1)
    return (is_clustered & ~is_supported).sum() <= MAX_UNSUPPORTED_FRACTION * is_clustered.sum()


def _to_mapping(ids: pl.Series, clusters: pl.Series) -> dict[str, str]:
    return {record_id: cluster for record_id, cluster in zip(ids, clusters, strict=True) if record_id and cluster}
