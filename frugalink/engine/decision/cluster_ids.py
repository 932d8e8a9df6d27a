"""Cluster ids that stay stable from one run to the next."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.encoding import EncodedColumn
from frugalink.log_odds import Floats
from frugalink.records.table import Indices, Pairs

STABILITY_LOG_ODDS = 3.0  # Refitting a model to a slightly different file rarely moves a pair further.


class PreviousClusters(Mapping[str, str]):
    """The cluster id of each of the distinct record `ids`, as two columns instead of Python objects."""

    def __init__(self, ids: pl.Series, clusters: pl.Series) -> None:
        self.ids, self.clusters = ids.alias("id"), clusters.alias("previous_cluster")

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, str]) -> PreviousClusters:
        if isinstance(mapping, PreviousClusters):
            return mapping
        return cls(pl.Series(list(mapping), dtype=pl.String), pl.Series(list(mapping.values()), dtype=pl.String))

    def __getitem__(self, record_id: str) -> str:
        if (row := self.ids.index_of(record_id)) is None:
            raise KeyError(record_id)
        return self.clusters[row]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def is_prefix_of(self, ids: pl.Series) -> bool:
        """Return whether `ids` are the previous records, in order, and then new ones."""
        return self.ids.equals(ids[: len(self)])

    def align_clusters(self, ids: pl.Series) -> pl.Series:
        """Return the previous cluster id of each of `ids`, or null for a new record."""
        if self.is_prefix_of(ids):
            return self.clusters.extend_constant(None, len(ids) - len(self))
        return ids.replace_strict(self.ids, self.clusters, default=None).alias(self.clusters.name)


def compute_stability_offsets(pairs: Pairs, ids: pl.Series, previous_clusters: Mapping[str, str]) -> Floats:
    """Return the log-odds to add to `pairs`, so that a previous decision near the threshold stands."""
    clusters = PreviousClusters.from_mapping(previous_clusters).align_clusters(ids)
    hashes, is_known = clusters.hash().to_numpy(), clusters.is_not_null().to_numpy()
    offsets = np.where(hashes.take(pairs.left) == hashes.take(pairs.right), STABILITY_LOG_ODDS, -STABILITY_LOG_ODDS)
    return offsets * (is_known.take(pairs.left) & is_known.take(pairs.right))


def assign_cluster_ids(
    labels: Indices,
    ids: pl.Series,
    previous_clusters: Mapping[str, str] = frozendict(),
    reserved_ids: pl.Series | None = None,
) -> pl.Series:
    """Return the cluster id of each record: the minimum of the `ids` in its cluster, independent of row order.

    `previous_clusters` maps record ids to the cluster ids of a previous run. Each of those cluster ids stays with
    the cluster that contains most of its records. No other cluster gets one of `reserved_ids`, by default those ids.
    """
    if not previous_clusters and reserved_ids is None:
        return _find_min_ids(labels, ids)
    previous = PreviousClusters.from_mapping(previous_clusters)
    clusters = previous.align_clusters(ids).alias("cluster")
    rows = _find_changed_records(labels, EncodedColumn.from_series(clusters).codes)
    changed = pl.DataFrame({"min_id": _find_min_ids(labels[rows], ids.gather(rows)), "cluster": clusters.gather(rows)})
    overlaps = changed.drop_nulls().group_by("min_id", "cluster").len()
    cluster_ids, used_ids = dict[str, str](), set[str]()  # By minimum id.
    for min_id, cluster_id, _ in overlaps.sort("len", "cluster", "min_id", descending=[True, False, False]).rows():
        if min_id not in cluster_ids and cluster_id not in used_ids:
            cluster_ids[min_id] = cluster_id
            used_ids.add(cluster_id)
    new_ids = pl.Series(sorted(set(changed["min_id"]) - cluster_ids.keys()), dtype=pl.String)
    reserved_ids = previous.clusters if reserved_ids is None else reserved_ids
    used_ids.update(reserved_ids.filter(reserved_ids.is_in(new_ids.implode()) | reserved_ids.str.ends_with("'")))
    for min_id in new_ids:
        cluster_id = min_id
        while cluster_id in used_ids:
            cluster_id += "'"
        cluster_ids[min_id] = cluster_id
        used_ids.add(cluster_id)
    return clusters.scatter(rows, pl.Series([cluster_ids[min_id] for min_id in changed["min_id"]], dtype=pl.String))


def _find_min_ids(labels: Indices, ids: pl.Series) -> pl.Series:
    clusters = pl.LazyFrame({"label": labels, "id": ids}).group_by("label").agg(pl.col("id").min()).collect()
    rows_by_label = np.empty(labels.max(initial=0) + 1, np.uint32)  # Several times faster than a window expression.
    rows_by_label[clusters["label"].to_numpy()] = np.arange(len(clusters))
    return clusters["id"].rechunk().gather(rows_by_label[labels]).alias("cluster")


def _find_changed_records(labels: Indices, previous_labels: Indices) -> NDArray[np.intp]:
    """Return the records whose cluster is not exactly a previous one. A previous label of 0 marks a new record."""
    is_changed = previous_labels == 0
    for groups, values in ((previous_labels, labels), (labels, previous_labels)):
        any_values, has_change = np.zeros((2, groups.max(initial=0) + 1), np.int32)
        any_values[groups] = values
        has_change[groups[is_changed | (any_values.take(groups) != values)]] = True
        is_changed = has_change.take(groups) > 0
    return np.flatnonzero(is_changed)
