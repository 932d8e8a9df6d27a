"""Select the links with the lowest expected cost under a cardinality constraint."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, eye_array, hstack
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from frugalink.engine.inference.belief_propagation import Cardinality, get_constrained_sides
from frugalink.log_odds import Floats, to_probability
from frugalink.records.table import Pairs


def select_links(
    pairs: Pairs, log_odds: Floats, threshold_log_odds: float, cardinality: Cardinality
) -> NDArray[np.bool_]:
    """Return a mask of the pairs to link. A review label (infinite `log_odds`) overrides `cardinality`."""
    is_linked, is_must_link = log_odds > threshold_log_odds, log_odds == np.inf
    constrained_sides = list(compress((pairs.left, pairs.right), get_constrained_sides(cardinality)))
    for records in constrained_sides:
        is_linked &= is_must_link | ~np.isin(records, records[is_must_link])
    unlabelled_indices = np.flatnonzero(is_linked & ~is_must_link)
    has_conflict = np.zeros(len(unlabelled_indices), bool)
    for records in constrained_sides:
        has_conflict |= np.bincount(records[unlabelled_indices])[records[unlabelled_indices]] > 1
    conflict_indices = unlabelled_indices[has_conflict]
    if len(conflict_indices):
        gains = to_probability(log_odds[conflict_indices]) - to_probability(threshold_log_odds)
        vertices = [np.unique(records[conflict_indices], return_inverse=True)[1] for records in constrained_sides]
        is_linked[conflict_indices] = _solve_assignment(vertices, gains)
    return is_linked


def _solve_assignment(vertices: list[NDArray[np.intp]], gains: Floats) -> NDArray[np.bool_]:
    """Return a mask of the maximum-weight matching. `vertices` has one array for each constrained side."""
    rows, columns = vertices if len(vertices) == 2 else (vertices[0], np.arange(len(gains)))
    # Each row has a dummy column, which represents no match.
    weights = hstack([csr_array((1 + gains, (rows, columns))), eye_array(rows.max() + 1)], format="csr")
    _, assigned_columns = min_weight_full_bipartite_matching(weights, maximize=True)
    return assigned_columns[rows] == columns
