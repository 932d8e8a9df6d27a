"""Convert between pairs of records and cluster labels."""

import numpy as np
from numpy.typing import NDArray

from frugalink.errors import InputError
from frugalink.jit import kernel
from frugalink.records.table import Indices, Pairs

MAX_IMPLIED_PAIRS = 100_000_000


def find_connected_components(record_count: int, pairs: Pairs) -> Indices:
    """Return, for each record, the lowest record index in its component of the graph whose edges are `pairs`."""
    parents = np.arange(record_count, dtype=np.int32)
    # One array type for all callers, so that the kernel is compiled once.
    left, right = (np.require(side, np.int32, ["C", "W"]) for side in (pairs.left, pairs.right))
    _merge_components(left, right, parents)
    return parents


def list_cluster_pairs(cluster_labels: NDArray[np.integer], source: str = "The clusters") -> Pairs:
    """Return every pair of records with equal `cluster_labels`, sorted by key. `source` names the input in errors."""
    order = np.argsort(cluster_labels, kind="stable").astype(np.int32)
    ranks = np.argsort(order)
    # For each record, the number of records of its cluster that have a higher index.
    pair_counts = np.searchsorted(cluster_labels[order], cluster_labels, side="right") - ranks - 1
    if (pair_count := pair_counts.sum()) > MAX_IMPLIED_PAIRS:
        raise InputError(
            f"{source}: {pair_counts.max() + 1:,} records are in one cluster, and {pair_count:,} pairs are implied. "
            f"The limit is {MAX_IMPLIED_PAIRS:,}."
        )
    right_ranks = np.arange(pair_count) + np.repeat(ranks + 1 - (np.cumsum(pair_counts) - pair_counts), pair_counts)
    return Pairs(np.repeat(np.arange(len(cluster_labels), dtype=np.int32), pair_counts), order[right_ranks])


@kernel
def _merge_components(left: Indices, right: Indices, parents: Indices) -> None:
    """Run union-find with path halving, and replace each of `parents` with its root. No parent exceeds its child."""
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            parents[b] = parents[parents[b]]
            b = parents[b]
        parents[max(a, b)] = min(a, b)
    for record in range(len(parents)):
        parents[record] = parents[parents[record]]
