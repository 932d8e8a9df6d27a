"""Propagate benefit from the leaves to the roots, which have no direct benefit (Tan and Kan's Definition 7).

Each unselected child divides its net benefit equally among its unselected parents. A parent weights its best child
by PROPAGATION_FACTOR and the others by AGGREGATION_FACTOR times that. There are two differences from the paper. A
child with a negative net benefit propagates nothing, since acquiring it is optional. A child with zero cost has a
weight of 1, since it will be acquired.
"""

import numpy as np
from numpy.typing import NDArray

from frugalink.graph.state import GraphArrays, SearchState
from frugalink.jit import non_allocating_kernel

PROPAGATION_FACTOR = 0.5  # The paper's lambda.
AGGREGATION_FACTOR = 0.1  # The paper's beta.
MAX_CHILDREN_TO_RESCORE = 128  # With more children, recomputing the propagated benefit costs more than it gains.


@non_allocating_kernel
def _compute_shares(net_benefit: float, cost: float, unselected_count: int) -> tuple[float, float]:
    """Return what a child propagates to each unselected parent: a base share, and a bonus if it is the best child."""
    share = net_benefit / max(unselected_count, 1)
    if cost == 0:
        return share, 0.0
    return PROPAGATION_FACTOR * AGGREGATION_FACTOR * share, PROPAGATION_FACTOR * (1 - AGGREGATION_FACTOR) * share


@non_allocating_kernel
def propagate_benefits(graph: GraphArrays, state: SearchState, max_bonuses: NDArray[np.float64]) -> None:
    """Fill `state.propagated_benefit`. `max_bonuses` is a scratch buffer that is all zero before and after.

    Children push to their parents, because that reads memory sequentially.
    """
    for reverse_index in range(len(max_bonuses) - 1, -1, -1):
        child = np.uint32(reverse_index)
        if max_bonuses[child]:
            state.propagated_benefit[child] += max_bonuses[child]
            max_bonuses[child] = 0
        start, end = graph.parent_starts[child], graph.parent_starts[child + 1]
        if start == end or state.is_selected[child]:
            continue
        benefit = state.marginal_benefit[child] + state.synergy[child] + state.propagated_benefit[child]
        unselected_count = 0
        for k in range(start, end):
            unselected_count += not state.is_selected[graph.parents[k]]
        share, bonus = _compute_shares(max(benefit - graph.cost[child], 0.0), graph.cost[child], unselected_count)
        for k in range(start, end):
            parent = graph.parents[k]
            state.propagated_benefit[parent] += share
            max_bonuses[parent] = max(max_bonuses[parent], bonus)


@non_allocating_kernel
def compute_propagated_benefit(graph: GraphArrays, state: SearchState, vertex: int) -> float:
    """Recompute the propagated benefit of `vertex` from the current benefits of its children."""
    children = graph.children[graph.child_starts[vertex] : graph.child_starts[vertex + 1]]
    if len(children) > MAX_CHILDREN_TO_RESCORE:
        return state.propagated_benefit[vertex]
    share_sum = max_bonus = 0.0
    for child in children:
        benefit = state.marginal_benefit[child] + state.synergy[child] + state.propagated_benefit[child]
        net_benefit = benefit - graph.cost[child]
        if net_benefit > 0 and not state.is_selected[child]:
            unselected_count = 0
            for parent in graph.parents[graph.parent_starts[child] : graph.parent_starts[child + 1]]:
                unselected_count += not state.is_selected[parent]
            share, bonus = _compute_shares(net_benefit, graph.cost[child], unselected_count)
            share_sum += share
            max_bonus = max(max_bonus, bonus)
    return share_sum + max_bonus
