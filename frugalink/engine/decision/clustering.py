"""Average-linkage clustering of scored pairs."""

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.neighbours import build_adjacency
from frugalink.jit import kernel
from frugalink.log_odds import Floats, to_probability
from frugalink.records.connected_components import find_connected_components
from frugalink.records.table import Indices, Pairs

# Blocking yields only some pairs of a large cluster, so this many links per record count as full support.
FULL_SUPPORT_LINK_COUNT = 2
MAX_LOG_ODDS = 25.0  # Higher log-odds give probabilities too close to 1 to be averaged.
RULE_LOG_ODDS = 1e300  # A must-link constraint that yields to a conflict of codes.


def cluster_records(
    record_count: int, pairs: Pairs, log_odds: Floats, threshold_log_odds: float, codes: Indices | None = None
) -> Indices:
    """Return the cluster label of each record: the lowest record index in its cluster.

    In descending order of `log_odds`, two clusters merge if the mean probability of the pairs between them exceeds
    the threshold. Unscored pairs count as zero, so one false positive cannot chain two clusters. Log-odds of +inf
    are must-link constraints. Log-odds of -inf are cannot-link constraints, unless must-links connect the records.
    Only log-odds of +inf join two different values of a column of `codes`, in which -1 is a missing value.
    `pairs` must be distinct.
    """
    is_link = (log_odds > threshold_log_odds) | (log_odds == np.inf)
    links = pairs[np.flatnonzero(is_link)]
    components = find_connected_components(record_count, links)
    # No cluster spans two components of the links, and a clique without codes is one cluster.
    sizes, link_counts = (
        np.bincount(labels, minlength=record_count) for labels in (components, components[links.left])
    )
    is_clique = 2 * link_counts == sizes * (sizes - 1)
    codes = np.empty((record_count, 0), np.int32) if codes is None else codes.copy()
    is_clique[components[np.nonzero(codes >= 0)[0]]] = False
    is_resolved = is_clique[components]
    indices = np.flatnonzero(~is_resolved[pairs.left])
    indices = indices[components[pairs.left[indices]] == components[pairs.right[indices]]]
    pairs, log_odds, link_indices = pairs[indices], log_odds[indices], np.flatnonzero(is_link[indices])

    starts, neighbours, pair_indices = build_adjacency(pairs.left, pairs.right, record_count)
    probability = np.where(log_odds == -np.inf, -np.inf, to_probability(log_odds))[pair_indices]
    links = pairs[link_indices[np.argsort(-log_odds[link_indices], kind="stable")]]
    must_link_counts = int((log_odds == np.inf).sum()), int((log_odds >= RULE_LOG_ODDS).sum())
    threshold = float(to_probability(min(threshold_log_odds, MAX_LOG_ODDS)))
    labels = _merge_clusters(
        links.left, links.right, must_link_counts, starts, neighbours, probability, threshold, codes
    )
    return np.where(is_resolved, components, labels)


@kernel
def _merge_clusters(
    left: Indices,
    right: Indices,
    must_link_counts: tuple[int, int],  # Of +inf, and of RULE_LOG_ODDS or more.
    starts: NDArray[np.int64],
    neighbours: Indices,
    probability: Floats,
    threshold: float,
    codes: Indices,
) -> Indices:
    record_count = len(starts) - 1
    labels, sizes = np.arange(record_count, dtype=np.int32), np.ones(record_count, np.int64)
    next_member = labels.copy()  # The members of a cluster form a circular linked list.
    # Each cluster's last rejected merge and its combined size, to skip the other links between the same clusters.
    rejected_label, rejected_size = np.full(record_count, -1, np.int32), np.zeros(record_count, np.int64)
    has_merged = True
    while has_merged:
        has_merged = False
        for link in range(len(left)):
            small, large = labels[left[link]], labels[right[link]]
            if (sizes[small], small) > (sizes[large], large):
                small, large = large, small
            combined_size = sizes[small] + sizes[large]
            if small == large or (rejected_label[small] == large and rejected_size[small] == combined_size):
                continue
            probability_sum, scored_count, member = 0.0, 0, small
            for _ in range(sizes[small]):
                for edge in range(starts[member], starts[member + 1]):
                    if labels[neighbours[edge]] == large:
                        probability_sum, scored_count = probability_sum + probability[edge], scored_count + 1
                member = next_member[member]
            expected_count = max(scored_count, sizes[small] * min(sizes[large], FULL_SUPPORT_LINK_COUNT))
            has_conflict = False
            for rule in range(codes.shape[1]):
                small_code, large_code = codes[small, rule], codes[large, rule]
                has_conflict |= small_code >= 0 and large_code >= 0 and small_code != large_code
            is_too_weak = link >= must_link_counts[1] and probability_sum <= threshold * expected_count
            if is_too_weak or (has_conflict and link >= must_link_counts[0]):
                rejected_label[small], rejected_size[small] = large, combined_size
                continue
            for _ in range(sizes[small]):
                labels[member], member = large, next_member[member]
            next_member[small], next_member[large] = next_member[large], next_member[small]
            for rule in range(codes.shape[1]):
                codes[large, rule] = max(codes[small, rule], codes[large, rule])
            sizes[large], has_merged = combined_size, True
    first_member = np.full(record_count, -1, np.int32)
    for record in range(record_count):
        if first_member[labels[record]] < 0:
            first_member[labels[record]] = record
        labels[record] = first_member[labels[record]]
    return labels
