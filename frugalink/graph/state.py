"""The state of a local search: the selected vertices, and the marginal benefit of each vertex.

Selecting or deselecting a vertex updates only its incident instances. `marginal_benefit` and `synergy` are therefore
always current, and evaluating a move rarely needs a table lookup.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from frugalink.graph.benefit import Incidence
from frugalink.graph.sparse import Indices
from frugalink.jit import non_allocating_kernel

ZERO = cast(int, np.int64(0))  # For a literal 0, numba would compile another specialization of the callee.
EPSILON = 1e-9  # Sums are updated incrementally, so smaller values are rounding error.


class GraphArrays(NamedTuple):
    """A `ResourceGraph` as kernel input."""

    cost: NDArray[np.float64]
    acquired: NDArray[np.bool_]
    type_of: NDArray[np.int16]
    parent_starts: Indices
    parents: Indices
    child_starts: Indices
    children: Indices


class SearchState(NamedTuple):
    """Mutable arrays, indexed by vertex except for `tournament_tree` and `move`."""

    is_selected: NDArray[np.bool_]  # Acquired, or in the plan.
    marginal_benefit: NDArray[np.float64]  # The benefit with the vertex minus the benefit without it.
    synergy: NDArray[np.float64]  # Its share of the benefit that also requires other unselected vertices.
    propagated_benefit: NDArray[np.float64]  # From its descendants, in the initial state.
    priority: NDArray[np.float64]  # An upper estimate of its benefit-cost ratio.
    tournament_tree: NDArray[np.float64]  # The maximum priority of each block of vertices, and a tree above those.
    is_popped: NDArray[np.bool_]  # Its priority has been lowered.
    is_marked: NDArray[np.bool_]  # In the move under construction.
    move: Indices  # A buffer whose prefix holds the vertices of that move.


@non_allocating_kernel
def accumulate_benefits(incidence: Incidence, state: SearchState, instances: Indices, sign: float) -> None:
    """Add (`sign` = 1) or subtract (-1) the terms of `instances` in their vertices' marginal benefit and synergy."""
    starts, vertices, bits, tables = incidence.vertex_starts, incidence.vertices, incidence.bits, incidence.tables
    is_selected, marginal_benefit, synergy = state.is_selected, state.marginal_benefit, state.synergy
    for instance in instances:
        row, scale = incidence.table_indices[instance], incidence.scale[instance]
        start, end = starts[instance], starts[instance + 1]
        mask = redundant_bits = available_bits = 0
        for k in range(start, end):
            available_bits |= bits[k]
            if is_selected[vertices[k]]:
                redundant_bits |= mask & bits[k]
                mask |= bits[k]
        current = tables[row, mask]
        # The joint gain of all unset bits beyond the sum of their individual gains. It is divided equally.
        surplus, unset_count, remaining_bits = tables[row, available_bits] - current, 0, available_bits & ~mask
        while remaining_bits:
            surplus -= tables[row, mask | remaining_bits & -remaining_bits] - current
            unset_count += 1
            remaining_bits &= remaining_bits - 1
        for k in range(start, end):
            if is_selected[vertices[k]]:
                reduced_mask = mask & ~(bits[k] & ~redundant_bits)
                marginal_benefit[vertices[k]] += sign * scale * (current - tables[row, reduced_mask])
            elif bits[k] & ~mask:
                new_mask = mask | bits[k]
                gain = tables[row, new_mask] - current
                marginal_benefit[vertices[k]] += sign * scale * gain
                share, remaining_bits = scale * surplus / unset_count, available_bits & ~new_mask
                while remaining_bits:
                    lowest_bit = remaining_bits & -remaining_bits
                    interaction = tables[row, new_mask | lowest_bit] - tables[row, mask | lowest_bit] - gain
                    share = max(share, 0.5 * scale * interaction)
                    remaining_bits ^= lowest_bit
                if share > 0:
                    synergy[vertices[k]] += sign * share


@non_allocating_kernel
def toggle_vertex(incidence: Incidence, state: SearchState, vertex: int) -> float:
    """Select `vertex`, or deselect it if it is selected. Return the change in benefit."""
    change = -state.marginal_benefit[vertex] if state.is_selected[vertex] else state.marginal_benefit[vertex]
    instances = incidence.instances[incidence.instance_starts[vertex] : incidence.instance_starts[vertex + 1]]
    accumulate_benefits(incidence, state, instances, -1.0)
    state.is_selected[vertex] = not state.is_selected[vertex]
    accumulate_benefits(incidence, state, instances, 1.0)
    return change


@non_allocating_kernel
def extend_move(graph: GraphArrays, state: SearchState, vertex: int, move_size: int) -> tuple[int, float]:
    """Append `vertex` to the move, with its unselected ancestors or, if it is selected, its planned descendants.

    Return the new size of the move and the cost of the appended vertices.
    """
    is_selected, is_marked, move = state.is_selected, state.is_marked, state.move
    if is_marked[vertex]:
        return move_size, 0.0
    starts, neighbors = (
        (graph.child_starts, graph.children) if is_selected[vertex] else (graph.parent_starts, graph.parents)
    )
    is_marked[vertex], move[move_size] = True, vertex
    queue_end, cost = move_size + 1, 0.0
    while move_size < queue_end:
        current = move[move_size]
        move_size += 1
        cost += graph.cost[current]
        for k in range(starts[current], starts[current + 1]):
            neighbor = neighbors[k]
            if is_selected[neighbor] == is_selected[vertex] and not (is_marked[neighbor] or graph.acquired[neighbor]):
                is_marked[neighbor], move[queue_end] = True, neighbor
                queue_end += 1
    return queue_end, cost


@non_allocating_kernel
def clear_marks(state: SearchState, start: int, end: int) -> None:
    """Unmark the vertices of `state.move[start:end]`. They stay in the buffer until the next move overwrites it."""
    for k in range(start, end):
        state.is_marked[state.move[k]] = False


@non_allocating_kernel
def evaluate_move(incidence: Incidence, state: SearchState, move_size: int) -> float:
    """Return the exact change in benefit that applying the move would cause."""
    is_selected, move, tables = state.is_selected, state.move, incidence.tables
    change, is_unmodified = 0.0, True
    for vertex in move[:move_size]:
        start, end = incidence.instance_starts[vertex], incidence.instance_starts[vertex + 1]
        if is_unmodified:  # No mask has changed yet, so the cached marginal benefit is valid.
            change += -state.marginal_benefit[vertex] if is_selected[vertex] else state.marginal_benefit[vertex]
            is_unmodified = start == end
        else:
            for instance in incidence.instances[start:end]:
                old_mask = new_mask = 0
                for k in range(incidence.vertex_starts[instance], incidence.vertex_starts[instance + 1]):
                    incident_vertex = incidence.vertices[k]
                    old_mask |= incidence.bits[k] if is_selected[incident_vertex] else 0
                    new_mask |= incidence.bits[k] if is_selected[incident_vertex] != (incident_vertex == vertex) else 0
                row = incidence.table_indices[instance]
                change += incidence.scale[instance] * (tables[row, new_mask] - tables[row, old_mask])
        is_selected[vertex] = not is_selected[vertex]
    for vertex in move[:move_size]:
        is_selected[vertex] = not is_selected[vertex]
    return change
