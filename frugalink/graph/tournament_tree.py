"""A priority queue of unselected vertices by benefit-cost ratio, so that no search step scans the graph.

The queue is a tournament tree over blocks of vertices. With `n` blocks, node `n + b` holds the maximum priority of
block `b`, node `k` the maximum of nodes `2k` and `2k + 1`, and node 1 the overall maximum. Priorities are upper
estimates: one is raised as soon as its vertex's benefit increases, and corrected lazily when it reaches the root.
A priority of zero means that the vertex's benefit does not exceed its cost.
"""

from frugalink.graph.benefit import Incidence
from frugalink.graph.benefit_propagation import compute_propagated_benefit
from frugalink.graph.sparse import Indices
from frugalink.graph.state import (
    EPSILON,
    ZERO,
    GraphArrays,
    SearchState,
    clear_marks,
    evaluate_move,
    extend_move,
    toggle_vertex,
)
from frugalink.jit import non_allocating_kernel

BLOCK_SIZE = 32


@non_allocating_kernel
def raise_priorities(graph: GraphArrays, state: SearchState, vertices: Indices) -> None:
    """Raise the priorities of `vertices` to a fast estimate that includes their parents but no other ancestors."""
    tree, block_count = state.tournament_tree, len(state.tournament_tree) // 2
    for vertex in vertices:
        gain = state.marginal_benefit[vertex] + state.synergy[vertex] + state.propagated_benefit[vertex]
        cost = graph.cost[vertex]
        # Branchless, because this condition defeats the branch predictor.
        is_profitable = (gain > cost + EPSILON) & (not state.is_selected[vertex])
        for k in range(graph.parent_starts[vertex], graph.parent_starts[vertex + 1]):
            parent = graph.parents[k]
            if not state.is_selected[parent]:
                gain += state.marginal_benefit[parent]
                cost += graph.cost[parent]
        priority = state.priority[vertex] = max(state.priority[vertex], is_profitable * gain / (cost + EPSILON))
        node = block_count + vertex // BLOCK_SIZE
        while node and tree[node] < priority:
            tree[node] = priority
            node >>= 1


@non_allocating_kernel
def _set_priority(state: SearchState, vertex: int, priority: float) -> None:
    state.priority[vertex], state.is_popped[vertex] = priority, True
    tree, block = state.tournament_tree, vertex // BLOCK_SIZE
    for block_priority in state.priority[block * BLOCK_SIZE : (block + 1) * BLOCK_SIZE]:
        priority = max(priority, block_priority)
    node = len(tree) // 2 + block
    while node and tree[node] != priority:
        tree[node] = priority
        priority = max(priority, tree[node ^ 1])
        node >>= 1


@non_allocating_kernel
def pop_best_vertex(
    graph: GraphArrays, incidence: Incidence, state: SearchState, use_surrogate: bool, min_priority: float
) -> int:
    """Remove and return the vertex of highest priority, or return -1 if no priority exceeds `min_priority`.

    With `use_surrogate`, a vertex's gain includes its synergy and its propagated benefit.
    """
    tree, block_count = state.tournament_tree, len(state.tournament_tree) // 2
    while tree[1] > min_priority:
        node = 1
        while node < block_count:
            node = 2 * node + (tree[2 * node] < tree[2 * node + 1])
        vertex = (node - block_count) * BLOCK_SIZE
        while state.priority[vertex] < tree[1]:
            vertex += 1
        _set_priority(state, vertex, 0.0)
        if state.is_selected[vertex]:
            continue
        move_size, cost = extend_move(graph, state, vertex, ZERO)
        clear_marks(state, ZERO, move_size)
        gain = evaluate_move(incidence, state, move_size)
        if use_surrogate:
            gain += state.synergy[vertex] + compute_propagated_benefit(graph, state, vertex)
        if gain > graph.cost[vertex] + EPSILON:
            priority = gain / (cost + EPSILON)
            if priority > min_priority and priority >= tree[1] * (1 - EPSILON):
                return vertex
            _set_priority(state, vertex, priority)
    return -1


@non_allocating_kernel
def apply_move(graph: GraphArrays, incidence: Incidence, state: SearchState, move_size: int) -> float:
    """Toggle the vertices of the move and raise the affected priorities. Return the change in benefit."""
    change, starts = 0.0, incidence.vertex_starts
    for vertex in state.move[:move_size]:
        change += toggle_vertex(incidence, state, vertex)
    raise_priorities(graph, state, state.move[:move_size])
    for vertex in state.move[:move_size]:
        raise_priorities(graph, state, graph.children[graph.child_starts[vertex] : graph.child_starts[vertex + 1]])
        for instance in incidence.instances[incidence.instance_starts[vertex] : incidence.instance_starts[vertex + 1]]:
            raise_priorities(graph, state, incidence.vertices[starts[instance] : starts[instance + 1]])
    return change
